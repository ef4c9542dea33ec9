// Extends the running sums of some lines over a tile, and rounds each prefix. Across columns all of
// that is done in vector lanes. Along a row each addition needs the one before it, so a row of
// float32 is first tried with plain double additions, which the processor's inexact flag proves.
#include "reducers/scan.h"
#include "cpu/vector/enclosures.h"
#include "cpu/vector/results.h"
#include "numeric/float_mode.h"

enum { SHORTEST_PLAIN_ROW = 4 };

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

// Only one addition in four waits for the sum so far.
GR_INLINE void sum_plainly(double *x, int count) {
    double sum = 0;
    int i = 0;
    for (; i + 4 <= count; i += 4) {
        const double two = x[i] + x[i + 1];
        const double three = two + x[i + 2];
        x[i] += sum;
        x[i + 1] = sum + two;
        x[i + 2] = sum + three;
        sum = x[i + 3] = sum + (three + x[i + 3]);
    }
    for (; i < count; i++)
        sum = x[i] += sum;
}

// Extends rows of float32 by the plain sums of their elements. Returns false, with the running sums
// unchanged, unless those were all exact.
static bool extend_rows_plainly(gr_enclosures *restrict sums, gr_enclosures *restrict prefixes,
                                const gr_tile *given) {
    const gr_tile tile = *given;
    gr_clear_inexact();
    for (int row = 0, first = 0; row < tile.rows; row++, first += tile.width) {
        gr_read_ahead(&tile, row, 0, (size_t)tile.width * sizeof(float));
        GR_SIMD
        for (int i = 0; i < tile.width; i++)
            prefixes->head[first + i] = element(&tile, GR_FLOAT32, row, i);
        sum_plainly(prefixes->head + first, tile.width);
    }
    if (gr_inexact_raised())
        return false;
    memset(prefixes->tail, 0, (size_t)tile.rows * (size_t)tile.width * sizeof(double));
    memset(prefixes->error_bound, 0, (size_t)tile.rows * (size_t)tile.width * sizeof(double));
    for (int row = 0, first = 0; row < tile.rows; row++, first += tile.width) {
        const gr_enclosure sum = gr_get_enclosure(sums, row);
        if (sum.head == 0 && sum.tail == 0 && sum.error_bound == 0) {
            sums->head[row] = prefixes->head[first + tile.width - 1];
            continue;
        }
        GR_SIMD
        for (int i = first; i < first + tile.width; i++)
            gr_set_enclosure(prefixes, i, gr_enclosure_add(sum, prefixes->head[i]));
        gr_set_enclosure(sums, row, tightened(gr_get_enclosure(prefixes, first + tile.width - 1)));
    }
    return true;
}

GR_INLINE void extend_reals(gr_enclosures *restrict sums, gr_enclosures *restrict prefixes,
                            const gr_tile *given, gr_type type) {
    const gr_tile tile = *given;
    if (type == GR_FLOAT32 && tile.by_rows && tile.width >= SHORTEST_PLAIN_ROW &&
        extend_rows_plainly(sums, prefixes, &tile))
        return;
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

// Rounding is monotone, so a prefix is proved if both ends of a range around it give one float.
// Returns whether all are proved.
static bool round_to_float32(const gr_enclosures *restrict prefixes, int count,
                             float *restrict results) {
    uint32_t doubts = 0;
    GR_SIMD_REDUCE(|, doubts)
    for (int i = 0; i < count; i++) {
        const gr_enclosure prefix = gr_get_enclosure(prefixes, i);
        const double near = prefix.head + prefix.tail + 0.0;
        const bool is_exact = fabs(prefix.tail) + prefix.error_bound == 0;
        const double margin = fabs(near) * (is_exact ? 0 : 0x1p-50) + 2 * prefix.error_bound;
        const float lower = results[i] = (float)(near - margin);
        const float upper = (float)(near + margin);
        doubts |= (gr_bits_of_float(lower) ^ gr_bits_of_float(upper)) | (lower != upper);
    }
    return doubts == 0;
}

static bool round_to_float64(const gr_enclosures *restrict prefixes, int count,
                             uint64_t *restrict results) {
    int64_t unproved = 0;
    GR_SIMD_REDUCE(+, unproved)
    for (int i = 0; i < count; i++) {
        const gr_result result = gr_enclosure_round_to_double(gr_get_enclosure(prefixes, i));
        results[i] = result.bits;
        unproved += !result.proved;
    }
    return unproved == 0;
}

int GR_FOR_ISA(gr_extend_scan)(gr_lanes *lanes, const gr_tile *tile, const gr_rounding *wanted) {
    if (gr_scan_wraps(wanted->recipe))
        return extend_wrapping(lanes, tile, wanted);
    if (tile->x_type == GR_FLOAT32)
        extend_reals(&lanes->first, &lanes->second, tile, GR_FLOAT32);
    else
        extend_reals(&lanes->first, &lanes->second, tile, GR_FLOAT64);
    const gr_type type = wanted->recipe->result_type;
    if ((type == GR_FLOAT32 && round_to_float32(&lanes->second, wanted->count, wanted->results)) ||
        (type == GR_FLOAT64 && round_to_float64(&lanes->second, wanted->count, wanted->results)))
        return wanted->count;
    // A total needs no count, but is given one.
    static const int32_t counts[GR_LANES];
    return GR_FOR_ISA(gr_round_sums)(wanted, &lanes->second, counts);
}
