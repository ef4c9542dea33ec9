// These loops add rows to the slots of a scatter (reducers/scatter.h), and round the slots. Each
// step is done for a whole stretch of elements before the next, so most of them vectorise.
#include "cpu/vector/vector.h"

enum { CACHED_SLOTS = 1 << 18, LONG_ROW = 8 };

// The arrays are a little longer than a stretch, so that they lie at different places in a page.
typedef double stretch_array[GR_STRETCH + 8];

typedef struct {
    stretch_array x, weights, counted, terms, tails, bounds, before;
    uint32_t slot[GR_STRETCH];
} working_arrays;

GR_INLINE void load_rows(double *restrict to, const gr_scattered_rows *rows, gr_factor_rows from,
                         gr_type type) {
    const int size = gr_type_size(type);
    const int columns = rows->columns;
    const int count = rows->count;
    if (rows->are_neighbours && gr_is_native_real(type) && from.pitch == (int64_t)columns * size &&
        (columns == 1 || from.stride == size)) {
        const char *first = from.data + from.row[0] * from.pitch;
        for (int i = 0; i < count * columns; i++)
            to[i] = type == GR_FLOAT32 ? ((const float *)first)[i] : ((const double *)first)[i];
        gr_prefetch_after(first, (int64_t)count * from.pitch);
        return;
    }
    for (int r = 0; columns == 1 && r < count; r++)
        to[r] = gr_nearest_double(type, gr_load_bits(from.data + from.row[r] * from.pitch, size));
    for (int r = 0; columns > 1 && r < count; r++, to += columns) {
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

// Adds to one level of each element's slot, and leaves in `terms` what that rounded off. Returns
// whether it rounded off anything. Beside a NaN or an infinity every loss is NaN, and goes nowhere.
static bool add_to_level(const gr_scattered_rows *rows, const uint32_t *slot, int word,
                         double *restrict terms) {
    double *level = rows->table + word * rows->plane;
    const int columns = rows->columns < LONG_ROW ? 1 : rows->columns;
    const int count = rows->count * rows->columns / columns;
    double *restrict before = ((working_arrays *)rows->scratch->any)->before;
    // The misses of a large table overlap far better if they are all asked for first.
    for (int r = 0; rows->plane > CACHED_SLOTS && r < count; r++)
        __builtin_prefetch(level + slot[r], 1);
    for (int r = 0; columns == 1 && r < count; r++) {
        before[r] = level[slot[r]];
        level[slot[r]] = before[r] + terms[r];
    }
    for (int r = 0; columns > 1 && r < count; r++) {
        double *restrict words = level + slot[r];
        GR_SIMD
        for (int c = 0; c < columns; c++) {
            before[r * columns + c] = words[c];
            words[c] += terms[r * columns + c];
        }
    }
    uint64_t lost = 0;
    GR_SIMD_REDUCE(|, lost)
    for (int i = 0; i < count * columns; i++) {
        const double low = gr_two_sum64(before[i], terms[i]).low;
        terms[i] = fabs(low) > 0 ? low : 0;
        lost |= gr_bits_of_double(terms[i]);
    }
    return lost != 0;
}

GR_INLINE void add_to_sum(const gr_scattered_rows *rows, const uint32_t *slot, const double *x,
                          const double *y, bool is_product) {
    const gr_scatter_format format = rows->format;
    const int elements = rows->count * rows->columns;
    const int first = is_product ? (format.sums - 1) * GR_SLOT_LEVELS : 0;
    working_arrays *arrays = (working_arrays *)rows->scratch->any;
    double *terms = arrays->terms;
    double *tails = arrays->tails;
    double *bounds = arrays->bounds;
    uint64_t has_tails = 0;
    uint64_t has_bounds = 0;
    GR_SIMD_REDUCE(|, has_tails, has_bounds)
    for (int i = 0; i < elements; i++) {
        const gr_enclosure term =
            is_product ? gr_term_of_product(&format, x[i], y[i]) : gr_term_of_value(&format, y[i]);
        terms[i] = term.head;
        bounds[i] = term.error_bound;
        has_bounds |= gr_bits_of_double(term.error_bound);
        if (is_product) {
            tails[i] = term.tail;
            has_tails |= gr_bits_of_double(term.tail) << 1;
        }
    }
    bool has_lost = add_to_level(rows, slot, first + GR_HEAD, terms) || has_tails;
    for (int i = 0; has_tails && i < elements; i++) {
        const gr_pair64 rest = gr_two_sum64(terms[i], tails[i]);
        terms[i] = rest.high;
        bounds[i] += fabs(rest.low);
    }
    has_lost = has_lost && add_to_level(rows, slot, first + GR_TAIL, terms);
    if (!has_lost && !has_tails && !has_bounds)
        return;
    for (int i = 0; i < elements; i++)
        bounds[i] += fabs(terms[i]);
    add_to_level(rows, slot, first + GR_ERROR_BOUND, bounds);
}

void GR_FOR_ISA(gr_add_scattered_rows)(const gr_scattered_rows *rows) {
    const gr_recipe *recipe = rows->recipe;
    const int columns = rows->columns;
    const int elements = rows->count * columns;
    working_arrays *arrays = (working_arrays *)rows->scratch->any;
    double *x = arrays->x;
    double *y = recipe->traits.weighs ? arrays->weights : x;
    load_factors(x, rows, rows->x, recipe->x_type);
    if (recipe->traits.weighs)
        load_factors(y, rows, rows->y, recipe->y_type);

    // An element that is left out becomes zero.
    const bool is_masked = rows->keep || recipe->skips_nan;
    double *counted = arrays->counted;
    for (int i = 0; is_masked && i < elements; i++)
        counted[i] = !recipe->skips_nan | (x[i] == x[i]);
    for (int i = 0; rows->keep && i < elements; i++)
        counted[i] = rows->keep[i] ? counted[i] : 0;
    for (int i = 0; is_masked && i < elements; i++) {
        x[i] = counted[i] != 0 ? x[i] : 0;
        y[i] = counted[i] != 0 ? y[i] : 0;
    }
    // Short rows are added as single elements.
    uint32_t *each = arrays->slot;
    const uint32_t *slot = columns > 1 && columns < LONG_ROW ? each : rows->slot;
    for (int c = 0; slot == each && c < columns; c++)
        for (int r = 0; r < rows->count; r++)
            each[r * columns + c] = rows->slot[r] + c;
    if (rows->format.has_factors)
        add_to_sum(rows, slot, x, y, false);
    if (rows->format.has_products)
        add_to_sum(rows, slot, x, y, true);
    for (int i = 0; rows->format.counts && !is_masked && i < elements; i++)
        counted[i] = 1;
    if (rows->format.counts)
        add_to_level(rows, slot, rows->format.words - 1, counted);
}

GR_INLINE gr_enclosure sum_at(const double *slot, ptrdiff_t plane) {
    return gr_enclosure_of(slot[GR_HEAD * plane], slot[GR_TAIL * plane],
                           slot[GR_ERROR_BOUND * plane]);
}

// No float result has all of these bits set.
#define UNPROVED UINT64_MAX

// Rounds the sums or the means that need no more than the quick ways.
GR_INLINE void round_quickly(const gr_scattered_slots *slots, gr_type type, gr_finalizer finalizer,
                             uint64_t *restrict results) {
    const gr_scattered_slots all = *slots;
    const double *counts = all.first + (all.format.words - 1) * all.plane;
    GR_SIMD
    for (int i = 0; i < all.count; i++) {
        const gr_enclosure sum = sum_at(all.first + i, all.plane);
        const int32_t count = finalizer == GR_MEAN ? (int32_t)counts[i] : 1;
        const gr_result result = type == GR_FLOAT64 ? gr_quick_float64(finalizer, sum, count)
                                                    : gr_quick_narrow(type, finalizer, sum, count);
        results[i] = result.proved ? result.bits : UNPROVED;
    }
}

GR_INLINE uint32_t round_slots(const gr_scattered_slots *slots, uint32_t unproved, gr_type type) {
    const gr_scattered_slots all = *slots;
    const gr_recipe recipe = *all.recipe;
    const int size = gr_type_size(type);
    uint64_t *quick = all.scratch->any;
    if (!gr_is_native_real(type) || all.format.sums == 2 || recipe.fills || recipe.adds_to_out ||
        recipe.force_exact)
        memset(quick, 0xFF, (size_t)all.count * sizeof *quick);
    else if (recipe.finalizer[0] == GR_MEAN)
        round_quickly(slots, type, GR_MEAN, quick);
    else
        round_quickly(slots, type, GR_TOTAL, quick);
    for (int i = 0; i < all.count; i++) {
        double *slot = all.first + i;
        char *cell = all.out + i * all.out_step;
        gr_result result = {quick[i], quick[i] != UNPROVED};
        if (!result.proved) {
            const int32_t count =
                all.format.counts ? (int32_t)slot[(all.format.words - 1) * all.plane] : 1;
            const gr_enclosure first = sum_at(slot, all.plane);
            result =
                all.format.sums == 2
                    ? gr_round_scattered_sums(all.recipe, first,
                                              sum_at(slot + GR_SLOT_LEVELS * all.plane, all.plane),
                                              count)
                    : gr_round_scattered_sum(&recipe, type, first, count,
                                             recipe.adds_to_out ? gr_load_bits(cell, size) : 0);
        }
        if (result.proved)
            gr_store_bits(cell, size, result.bits);
        else
            slot[GR_ERROR_BOUND * all.plane] = gr_mark_of_unproved(unproved++);
    }
    return unproved;
}

uint32_t GR_FOR_ISA(gr_round_scattered_slots)(const gr_scattered_slots *slots, uint32_t unproved) {
    const gr_type type = slots->recipe->result_type;
    return type == GR_FLOAT64   ? round_slots(slots, unproved, GR_FLOAT64)
           : type == GR_FLOAT32 ? round_slots(slots, unproved, GR_FLOAT32)
                                : round_slots(slots, unproved, type);
}
