// Extends the running sums of some lines over a tile, and rounds each prefix. Along a row, each
// addition needs the one before it, so only the rounding is done in vector lanes. Across columns
// all of it is.
#include "reducers/scan.h"
#include "cpu/vector/enclosures.h"
#include "cpu/vector/results.h"

GR_INLINE double element(const gr_tile *tile, gr_type type, int row, int i) {
    return type == GR_FLOAT32 ? GR_ROW(float, tile, x, row)[i] : GR_ROW(double, tile, x, row)[i];
}

GR_INLINE gr_enclosure extended(gr_enclosure sum, gr_type type, double x) {
    const gr_enclosure value =
        type == GR_FLOAT32 ? gr_enclosure_of(x, 0, 0) : gr_enclosure_of_double(x);
    sum.error_bound += value.error_bound;
    return gr_enclosure_add(sum, value.head);
}

// A small tail loses little. What is not finite stays in the head.
GR_INLINE gr_enclosure tightened(gr_enclosure sum) {
    const gr_pair64 pair = gr_two_sum64(sum.head, gr_is_finite(sum.head) ? sum.tail : 0);
    return gr_enclosure_of(pair.high, pair.low, sum.error_bound);
}

GR_INLINE void extend_reals(gr_enclosures *restrict sums, gr_enclosures *restrict prefixes,
                            const gr_tile *given, gr_type type) {
    const gr_tile tile = *given;
    for (int row = 0, first = 0; row < tile.rows; row++, first += tile.width) {
        gr_read_ahead(&tile, row, 0, (size_t)tile.width * (size_t)gr_type_size(type));
        if (tile.by_rows) {
            gr_enclosure sum = gr_get_enclosure(sums, row);
            for (int i = 0; i < tile.width; i++) {
                sum = extended(sum, type, element(&tile, type, row, i));
                gr_set_enclosure(prefixes, first + i, sum);
            }
            gr_set_enclosure(sums, row, tightened(sum));
            continue;
        }
        GR_SIMD
        for (int i = 0; i < tile.width; i++) {
            const gr_enclosure sum =
                extended(gr_get_enclosure(sums, i), type, element(&tile, type, row, i));
            gr_set_enclosure(sums, i, sum);
            gr_set_enclosure(prefixes, first + i, sum);
        }
    }
}

// Returns a word that is negative if any sum has wrapped around.
GR_INLINE uint64_t extend_integers(uint64_t *restrict sums, uint64_t *restrict prefixes,
                                   const gr_tile *given, bool is_signed) {
    const gr_tile tile = *given;
    uint64_t wraps = 0;
    for (int row = 0; row < tile.rows; row++, prefixes += tile.width) {
        const uint64_t *x = GR_ROW(uint64_t, &tile, x, row);
        if (tile.by_rows) {
            for (int i = 0; i < tile.width; i++) {
                wraps |= gr_overflow_of_add(is_signed, sums[row], x[i], sums[row] + x[i]);
                prefixes[i] = sums[row] += x[i];
            }
            continue;
        }
        for (int i = 0; i < tile.width; i++) {
            wraps |= gr_overflow_of_add(is_signed, sums[i], x[i], sums[i] + x[i]);
            prefixes[i] = sums[i] += x[i];
        }
    }
    return wraps;
}

// Every prefix is a result, so the first that wraps is an overflow.
static int extend_wrapping(gr_lanes *lanes, const gr_tile *tile, const gr_rounding *wanted) {
    const gr_recipe *recipe = wanted->recipe;
    const gr_type type = recipe->result_type;
    const uint64_t *prefixes = lanes->word[1];
    if (!recipe->overflow) {
        extend_integers(lanes->word[0], lanes->word[1], tile, false);
        return GR_FOR_ISA(gr_store_integers)(wanted, prefixes);
    }
    const uint64_t wraps = gr_is_signed_integer(type)
                               ? extend_integers(lanes->word[0], lanes->word[1], tile, true)
                               : extend_integers(lanes->word[0], lanes->word[1], tile, false);
    bool fits = (int64_t)wraps >= 0;
    for (int i = 0; !gr_is_long_integer(type) && i < wanted->count; i++)
        fits &= gr_wide_fits(type, gr_wide_of_integer(GR_INT64, prefixes[i]));
    if (!fits)
        gr_note_overflow(recipe);
    return GR_FOR_ISA(gr_store_integers)(wanted, prefixes);
}

int GR_FOR_ISA(gr_extend_scan)(gr_lanes *lanes, const gr_tile *tile, const gr_rounding *wanted) {
    if (gr_scan_wraps(wanted->recipe))
        return extend_wrapping(lanes, tile, wanted);
    if (tile->x_type == GR_FLOAT32)
        extend_reals(&lanes->first, &lanes->second, tile, GR_FLOAT32);
    else
        extend_reals(&lanes->first, &lanes->second, tile, GR_FLOAT64);
    // A total needs no count, but is given one.
    static const int32_t counts[GR_LANES];
    return GR_FOR_ISA(gr_round_sums)(wanted, &lanes->second, counts);
}
