// Finds the bin of a histogram that a value falls in: the last whose lower edge it reaches.
#pragma once

#include "numeric/compare.h"

enum {
    GR_NO_BIN = -1,
    GR_GUESS_BITS = 20, // after the point of a guess
    GR_GUESS_UNIT = 1 << GR_GUESS_BITS,
};

// Equal bins need no list. Edge i is i · step + start, rounded as NumPy's linspace rounds it.
typedef struct {
    double start, step, stop; // the step is zero if the edges are listed, or absent
    double slack;             // the most that the roundings move an edge
    bool steps_in_float32, ends_in_float32;
} gr_spacing;

typedef struct {
    const uint64_t *bits; // NULL, or those of each edge, in ascending order
    gr_type type;         // float64, to which values are rounded first, or a 64-bit integer
    uint32_t margin;      // the farthest that the guess for an edge is from its number
    uint32_t clear_width; // of what that leaves between two edges
    double low, high, scale;
    gr_spacing spacing;
} gr_edges;

GR_INLINE bool gr_has_edges(const gr_edges *edges) {
    return edges->bits || edges->spacing.step > 0;
}

GR_INLINE double gr_lower_edge(const gr_spacing *spacing, double bin) {
    if (spacing->steps_in_float32)
        return (float)bin * (float)spacing->step + (float)spacing->start;
    const double edge = bin * spacing->step + spacing->start;
    return spacing->ends_in_float32 ? (float)edge : edge;
}

GR_INLINE double gr_spaced_edge(const gr_spacing *spacing, int64_t bins, int64_t i) {
    const double stop = spacing->ends_in_float32 ? (float)spacing->stop : spacing->stop;
    return i == bins ? stop : gr_lower_edge(spacing, (double)i);
}

// The same as an element of the array that the caller gets.
GR_INLINE uint64_t gr_bits_of_spaced_edge(const gr_spacing *spacing, int64_t bins, int64_t i) {
    const double edge = gr_spaced_edge(spacing, bins, i);
    return spacing->ends_in_float32 ? gr_bits_of_float((float)edge) : gr_bits_of_double(edge);
}

GR_INLINE uint64_t gr_edge_at(const gr_edges *edges, int64_t bins, int64_t i) {
    return edges->bits ? edges->bits[i]
                       : gr_bits_of_double(gr_spaced_edge(&edges->spacing, bins, i));
}

GR_INLINE double gr_nearest_double(gr_type type, uint64_t bits) {
    if (gr_is_real(type))
        return gr_real_value(type, bits);
    return type == GR_UINT64 ? (double)bits : (double)gr_integer_value(type, bits);
}

// The bin, as if all were equally wide, in fixed point. It never falls as the value rises, so a
// guess that is clear of those for two edges lies between them.
GR_INLINE uint64_t gr_guess_bin(const gr_edges *edges, double value) {
    const double aligner = 0x1.8p52 / GR_GUESS_UNIT;
    return gr_bits_of_double((value - edges->low) * edges->scale + aligner) -
           gr_bits_of_double(aligner);
}

// Whether the guess for a value is never wrong by more than its nearest edge can tell.
GR_INLINE bool gr_guesses_are_near(const gr_edges *edges) {
    return edges->type == GR_FLOAT64 && edges->margin < GR_GUESS_UNIT / 2;
}

// The guesses must be near. Whole numbers and the zeros of a rectifier often lie on edges, where no
// guess is clear, so this has no loop and no call.
GR_INLINE int32_t gr_bin_by_nearest_edge(const gr_edges *edges, int64_t bins, double value) {
    const uint32_t rounded =
        (uint32_t)((gr_guess_bin(edges, value) + GR_GUESS_UNIT / 2) >> GR_GUESS_BITS);
    const int32_t nearest = (int32_t)(rounded < (uint32_t)bins ? rounded : (uint32_t)bins - 1);
    const double edge = edges->bits ? gr_double_of_bits(edges->bits[nearest])
                                    : gr_lower_edge(&edges->spacing, nearest);
    const int32_t bin = nearest - (value < edge);
    const bool is_inside = (value >= edges->low) & (value <= edges->high);
    return is_inside ? bin : GR_NO_BIN;
}

GR_NOINLINE int64_t gr_search_bin(const gr_edges *edges, int64_t bins, gr_type type,
                                  uint64_t bits) {
    const double value = gr_nearest_double(type, bits);
    const bool integral = edges->type != GR_FLOAT64;
    if (integral && (gr_relation(type, bits, edges->type, edges->bits[0]) == GR_LESS ||
                     gr_relation(type, bits, edges->type, edges->bits[bins]) == GR_GREATER))
        return GR_NO_BIN;
    int64_t first = 0;
    int64_t last = bins - 1;
    while (first < last) {
        int64_t middle = last - (last - first) / 2;
        uint64_t edge = gr_edge_at(edges, bins, middle);
        bool below = integral ? gr_relation(type, bits, edges->type, edge) == GR_LESS
                              : value < gr_double_of_bits(edge);
        first = below ? first : middle;
        last = below ? middle - 1 : last;
    }
    return first;
}

// Whether the guess alone tells the bin, or that there is none.
GR_INLINE bool gr_guess_is_clear(const gr_edges *edges, uint64_t guess) {
    return ((uint32_t)guess - edges->margin - 1) % GR_GUESS_UNIT < edges->clear_width;
}

GR_INLINE int64_t gr_bin_of(const gr_edges *edges, int64_t bins, gr_type type, uint64_t bits) {
    const double value = gr_nearest_double(type, bits);
    const uint64_t guess = gr_guess_bin(edges, value);
    if (gr_guess_is_clear(edges, guess) & (guess >> GR_GUESS_BITS < (uint64_t)bins))
        return (int64_t)(guess >> GR_GUESS_BITS);
    if (gr_guesses_are_near(edges))
        return gr_bin_by_nearest_edge(edges, bins, value);
    return value >= edges->low && value <= edges->high ? gr_search_bin(edges, bins, type, bits)
                                                       : GR_NO_BIN;
}
