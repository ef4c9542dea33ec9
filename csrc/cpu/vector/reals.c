// The first pass over float32 and float64 tiles.
//
// A tile is first summed with plain double additions. Its terms have at most 27 significant bits (a
// float64 is split in two), so those additions are nearly always exact, and the processor's inexact
// flag proves it. A tile that raised the flag is added again, element by element, into estimates.
#include "core/float_mode.h"
#include "cpu/vector/vector.h"

GR_INLINE double upper_half(double x) {
    return gr_double_of_bits(gr_bits_of_double(x) & ~(((uint64_t)1 << 27) - 1));
}

#define UPPER_HALF(x, y, relations) upper_half(GR_ELEMENT(x, y, relations))
#define LOWER_HALF(x, y, relations) (GR_ELEMENT(x, y, relations) - upper_half(x))

GR_DEFINE_TILE_SUM(sum_float32, float, double, 1, GR_ELEMENT, GR_ELEMENT)
GR_DEFINE_TILE_SUM(sum_float64, double, double, 2, UPPER_HALF, LOWER_HALF)

typedef struct {
    double *head, *tail, *slack;
} estimates;

GR_INLINE gr_estimate get(estimates all, int i) {
    return gr_estimate_of(all.head[i], all.tail[i], all.slack[i]);
}

GR_INLINE void set(estimates all, int i, gr_estimate estimate) {
    all.head[i] = estimate.head;
    all.tail[i] = estimate.tail;
    all.slack[i] = estimate.slack;
}

static void add_values(estimates all, const char *values, gr_type type, int count) {
    if (type == GR_FLOAT32) {
        GR_SIMD
        for (int i = 0; i < count; i++)
            set(all, i, gr_estimate_add(get(all, i), ((const float *)values)[i]));
        return;
    }
    GR_SIMD
    for (int i = 0; i < count; i++) {
        gr_estimate value = gr_estimate_of_double(((const double *)values)[i]);
        gr_estimate sum = gr_estimate_add(get(all, i), value.head);
        set(all, i, gr_estimate_of(sum.head, sum.tail, sum.slack + value.slack));
    }
}

static gr_estimate estimate_row(const char *row, gr_type type, int width) {
    enum { SPREAD = 32 };
    double fields[3][SPREAD] = {{0}};
    estimates spread = {fields[0], fields[1], fields[2]};
    for (int i = 0; i < width; i += SPREAD)
        add_values(spread, row + (ptrdiff_t)i * gr_type_size(type), type,
                   width - i < SPREAD ? width - i : SPREAD);
    for (int half = SPREAD / 2; half > 0; half /= 2) {
        GR_SIMD
        for (int i = 0; i < half; i++)
            set(spread, i, gr_estimate_merge(get(spread, i), get(spread, i + half)));
    }
    return get(spread, 0);
}

static void add_carefully(estimates all, const gr_tile *tile) {
    for (int row = 0; row < tile->rows; row++) {
        const char *values = GR_ROW(char, tile, x, row);
        if (tile->by_rows)
            set(all, row,
                gr_estimate_merge(get(all, row), estimate_row(values, tile->x_type, tile->width)));
        else
            add_values(all, values, tile->x_type, tile->width);
    }
}

// An infinite upper half may come from a NaN whose payload is all in its lower half.
static bool any_huge(const double *upper, int count) {
    int64_t huge = 0;
    GR_SIMD_REDUCE(huge)
    for (int i = 0; i < count; i++)
        huge += fabs(upper[i]) > GR_LARGEST_HEAD;
    return huge != 0;
}

void GR_FOR_ISA(gr_add_reals)(gr_lanes *lanes, const gr_tile *tile) {
    estimates all = {lanes->head, lanes->tail, lanes->slack};
    const int count = gr_tile_lanes(tile);
    const bool split = tile->x_type == GR_FLOAT64;
    double upper[GR_LANE_ROOM];
    double lower[GR_LANE_ROOM];

    gr_clear_inexact();
    if (split)
        sum_float64(tile, upper, lower);
    else
        sum_float32(tile, upper, NULL);

    if (gr_inexact_raised() || (split && any_huge(upper, count))) {
        add_carefully(all, tile);
    } else if (split) {
        GR_SIMD
        for (int i = 0; i < count; i++) {
            gr_pair sum = gr_two_sum(upper[i], lower[i]);
            set(all, i, gr_estimate_merge(get(all, i), gr_estimate_of(sum.high, sum.low, 0)));
        }
    } else {
        GR_SIMD
        for (int i = 0; i < count; i++)
            set(all, i, gr_estimate_add(get(all, i), upper[i]));
    }
}

GR_INLINE int round_lanes(gr_finish finish, gr_type type, const gr_lanes *lanes, int count,
                          void *results, uint8_t *proved) {
    // As wide as the doubles it is computed from: bytes here would stretch the whole loop's
    // vectors.
    int64_t marks[GR_LANES];
    GR_SIMD
    for (int i = 0; i < count; i++) {
        gr_estimate sum = gr_estimate_of(lanes->head[i], lanes->tail[i], lanes->slack[i]);
        gr_result result = type == GR_FLOAT32 ? gr_quick_float32(finish, sum, lanes->count[i])
                                              : gr_quick_float64(finish, sum, lanes->count[i]);
        if (type == GR_FLOAT32)
            ((uint32_t *)results)[i] = (uint32_t)result.bits;
        else
            ((uint64_t *)results)[i] = result.bits;
        marks[i] = result.proved;
    }
    int done = 0;
    GR_SIMD_REDUCE(done)
    for (int i = 0; i < count; i++) {
        proved[i] = (uint8_t)marks[i];
        done += (int)marks[i];
    }
    return done;
}

int GR_FOR_ISA(gr_round_reals)(const gr_recipe *recipe, const gr_lanes *lanes, int count,
                               void *results, uint8_t *proved) {
    bool mean = recipe->finish == GR_MEAN;
    if (recipe->result_type == GR_FLOAT32)
        return mean ? round_lanes(GR_MEAN, GR_FLOAT32, lanes, count, results, proved)
                    : round_lanes(GR_TOTAL, GR_FLOAT32, lanes, count, results, proved);
    if (recipe->result_type == GR_FLOAT64)
        return mean ? round_lanes(GR_MEAN, GR_FLOAT64, lanes, count, results, proved)
                    : round_lanes(GR_TOTAL, GR_FLOAT64, lanes, count, results, proved);
    memset(proved, 0, (size_t)count);
    return 0;
}
