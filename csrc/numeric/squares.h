// Keeps a running Σ(x - shift)² in two doubles, with a bound on its error known in advance.
//
// Such a bound alone could never prove a tie. But all the elements are multiples of some power of
// two, their grain, so every value on the way is a multiple of its square. So is the error, and an
// error smaller than that is none.
#pragma once

#include "numeric/enclosure.h"

// What is known of the grain. All zeros before the first element.
typedef struct {
    uint64_t bits;     // of every element, or-ed together
    uint64_t smallest; // the greatest -2 · bits, which belongs to the smallest nonzero magnitude
} gr_grain;

GR_INLINE gr_grain gr_grain_merge(gr_grain a, gr_grain b) {
    gr_grain grain = {a.bits | b.bits, a.smallest > b.smallest ? a.smallest : b.smallest};
    return grain;
}

GR_INLINE gr_grain gr_grain_of(double value) {
    gr_grain grain = {gr_bits_of_double(value), 0 - 2 * gr_bits_of_double(value)};
    return grain;
}

// A lower bound on the square of the grain. `least` is 1 for integers, and otherwise 0.
GR_INLINE double gr_grain_squared(gr_grain grain, double least) {
    uint64_t significands = grain.bits | (uint64_t)1 << 52;
    double binade = gr_double_of_bits((0 - grain.smallest) >> 53 << 52);
    // The lowest set bit, over 2^52. Not all vector units convert 64-bit integers.
    uint64_t unit = gr_bits_of_double(1);
    double lowest = gr_double_of_bits(unit + (significands & (0 - significands))) - 1;
    double size = binade * lowest;
    return grain.smallest == 0 ? (double)INFINITY : size > least ? size * size : least;
}

typedef struct {
    double head, tail;
} gr_squares;

// A double may not hold a 64-bit integer, but two hold its halves. They are built from their bits,
// since not all vector units convert such integers.
GR_INLINE gr_pair64 gr_halves_of_integer(bool is_signed, uint64_t bits) {
    const uint64_t upper = (bits >> 32) ^ (is_signed ? 0x80000000 : 0);
    gr_pair64 halves = {gr_double_of_bits(gr_bits_of_double(0x1p84) | upper) -
                            (is_signed ? 0x1p84 + 0x1p63 : 0x1p84),
                        gr_double_of_bits(gr_bits_of_double(0x1p52) | (bits & 0xFFFFFFFF)) -
                            0x1p52};
    return halves;
}

// Returns the exact distance of such an integer from a shift, which is an integer too.
GR_INLINE gr_pair64 gr_distance_of_halves(gr_pair64 halves, double shift) {
    const double upper = (shift + 0x1.8p84) - 0x1.8p84;
    return gr_two_sum64(halves.high - upper, halves.low - (shift - upper));
}

// The distance comes from gr_two_sum64.
GR_INLINE gr_squares gr_squares_add(gr_squares sum, gr_pair64 distance) {
    double head = fma(distance.high, distance.high, sum.head);
    // The head only grows, which makes `of_head` exact.
    double added = head - sum.head;
    double of_head = sum.head - (head - added);
    double of_square = fma(distance.high, distance.high, -added);
    double tail = fma(2 * distance.high, distance.low, sum.tail + (of_head + of_square));
    gr_squares next = {head, tail};
    return next;
}

// A step adds under 2^-50 of the final head to the tail, and rounds there four times.
// A head that overflowed is left infinite; reducers/moments.h tells that from a true infinity.
GR_INLINE gr_enclosure gr_squares_enclosure(gr_squares sum, double steps, double grain_squared) {
    double error_bound = sum.head * ((steps + 2) * (steps + 2) * 0x1p-102) + 0x1p-1022;
    return gr_enclosure_of(sum.head, sum.tail, 2 * error_bound < grain_squared ? 0 : error_bound);
}
