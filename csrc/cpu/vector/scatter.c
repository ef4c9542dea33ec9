// These loops add rows to the slots of a scatter (reducers/scatter.h), and round the slots. Each
// step is done for a whole stretch of elements before the next, so most of them vectorise.
#include "cpu/vector/vector.h"

GR_INLINE void load_rows(double *to, const gr_scattered_rows *rows, gr_factor_rows from,
                         gr_type type) {
    const int size = gr_type_size(type);
    const int columns = rows->columns;
    for (int r = 0; columns == 1 && r < rows->count; r++)
        to[r] = gr_nearest_double(type, gr_load_bits(from.data + from.row[r] * from.pitch, size));
    for (int r = 0; columns > 1 && r < rows->count; r++, to += columns) {
        const char *row = from.data + from.row[r] * from.pitch;
        if (type == GR_FLOAT32 && from.stride == size)
            for (int c = 0; c < columns; c++)
                to[c] = ((const float *)row)[c];
        else
            for (int c = 0; c < columns; c++)
                to[c] = gr_nearest_double(type, gr_load_bits(row + c * from.stride, size));
    }
}

static void load_factors(double *to, const gr_scattered_rows *rows, gr_factor_rows from,
                         gr_type type) {
    if (type == GR_FLOAT64)
        load_rows(to, rows, from, GR_FLOAT64);
    else if (type == GR_FLOAT32)
        load_rows(to, rows, from, GR_FLOAT32);
    else
        load_rows(to, rows, from, type);
}

typedef struct {
    double head[GR_STRETCH], tail[GR_STRETCH], error_bound[GR_STRETCH];
} stretch_of_terms;

GR_INLINE void add_term(double *restrict slot, ptrdiff_t pitch, const stretch_of_terms *terms,
                        int i, bool is_product) {
    gr_enclosure sum = {slot[GR_HEAD * pitch], slot[GR_TAIL * pitch],
                        slot[GR_ERROR_BOUND * pitch] + terms->error_bound[i]};
    sum = is_product ? gr_enclosure_merge(sum, gr_enclosure_of(terms->head[i], terms->tail[i], 0))
                     : gr_enclosure_add(sum, terms->head[i]);
    slot[GR_HEAD * pitch] = sum.head;
    slot[GR_TAIL * pitch] = sum.tail;
    slot[GR_ERROR_BOUND * pitch] = sum.error_bound;
}

GR_INLINE void add_to_sum(const gr_scattered_rows *rows, const double *x, const double *y,
                          bool is_product) {
    const gr_scatter_format format = rows->format;
    const int columns = rows->columns;
    const int count = rows->count;
    stretch_of_terms terms;
    GR_SIMD
    for (int i = 0; i < count * columns; i++) {
        const gr_enclosure term =
            is_product ? gr_term_of_product(&format, x[i], y[i]) : gr_term_of_value(&format, y[i]);
        terms.head[i] = term.head;
        terms.tail[i] = term.tail;
        terms.error_bound[i] = term.error_bound;
    }
    const size_t first = is_product ? (size_t)(format.sums - 1) * GR_SLOT_LEVELS * columns : 0;
    for (int r = 0; columns == 1 && r < count; r++)
        add_term(rows->slots[r] + first, 1, &terms, r, is_product);
    for (int r = 0; columns > 1 && r < count; r++) {
        double *slots = rows->slots[r] + first;
        GR_SIMD
        for (int c = 0; c < columns; c++)
            add_term(slots + c, columns, &terms, r * columns + c, is_product);
    }
}

void GR_FOR_ISA(gr_add_scattered_rows)(const gr_scattered_rows *rows) {
    const gr_recipe *recipe = rows->recipe;
    const int columns = rows->columns;
    const int elements = rows->count * columns;
    double x[GR_STRETCH];
    double weights[GR_STRETCH];
    double *y = recipe->traits.weighs ? weights : x;
    load_factors(x, rows, rows->x, recipe->x_type);
    if (recipe->traits.weighs)
        load_factors(y, rows, rows->y, recipe->y_type);

    // An element that is left out becomes zero.
    const bool is_masked = rows->keep || recipe->skips_nan;
    double counted[GR_STRETCH];
    for (int i = 0; is_masked && i < elements; i++)
        counted[i] = !recipe->skips_nan | (x[i] == x[i]);
    for (int i = 0; rows->keep && i < elements; i++)
        counted[i] = rows->keep[i] ? counted[i] : 0;
    for (int i = 0; is_masked && i < elements; i++) {
        x[i] = counted[i] != 0 ? x[i] : 0;
        y[i] = counted[i] != 0 ? y[i] : 0;
    }
    if (rows->format.has_factors)
        add_to_sum(rows, x, y, false);
    if (rows->format.has_products)
        add_to_sum(rows, x, y, true);
    const size_t counts = (size_t)(rows->format.words - 1) * columns;
    for (int r = 0; rows->format.counts && r < rows->count; r++)
        for (int c = 0; c < columns; c++)
            rows->slots[r][counts + c] += is_masked ? counted[r * columns + c] : 1;
}

GR_INLINE gr_enclosure sum_at(const double *slot, ptrdiff_t pitch) {
    return gr_enclosure_of(slot[GR_HEAD * pitch], slot[GR_TAIL * pitch],
                           slot[GR_ERROR_BOUND * pitch]);
}

GR_INLINE uint32_t round_slots(const gr_scattered_slots *given, uint32_t unproved, gr_type type,
                               bool has_two) {
    const gr_scattered_slots all = *given;
    const gr_recipe recipe = *all.recipe;
    const int size = gr_type_size(type);
    for (int i = 0; i < all.count; i++) {
        double *slot = all.first + i * all.step;
        char *cell = all.out + i * all.out_step;
        const int32_t count =
            all.format.counts ? (int32_t)slot[(all.format.words - 1) * all.pitch] : 1;
        const gr_enclosure first = sum_at(slot, all.pitch);
        const gr_result result =
            has_two ? gr_round_scattered_sums(all.recipe, first,
                                              sum_at(slot + GR_SLOT_LEVELS * all.pitch, all.pitch),
                                              count)
                    : gr_round_scattered_sum(&recipe, type, first, count,
                                             recipe.adds_to_out ? gr_load_bits(cell, size) : 0);
        if (result.proved)
            gr_store_bits(cell, size, result.bits);
        else
            slot[GR_ERROR_BOUND * all.pitch] = gr_mark_of_unproved(unproved++);
    }
    return unproved;
}

uint32_t GR_FOR_ISA(gr_round_scattered_slots)(const gr_scattered_slots *slots, uint32_t unproved) {
    const gr_type type = slots->recipe->result_type;
    return slots->format.sums == 2 ? round_slots(slots, unproved, type, true)
           : type == GR_FLOAT64    ? round_slots(slots, unproved, GR_FLOAT64, false)
           : type == GR_FLOAT32    ? round_slots(slots, unproved, GR_FLOAT32, false)
                                   : round_slots(slots, unproved, type, false);
}
