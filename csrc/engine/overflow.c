#include "engine/overflow.h"

#include "host/gpu.h"

// A long double holds every integer of 64 bits, and rounds larger ones instead of wrapping them.
typedef struct {
    long double least, most;
} range;

static range range_of(gr_type type) {
    const long double sign = (long double)gr_sign_bit(type);
    return type == GR_BOOL              ? (range){0, 1}
           : gr_is_signed_integer(type) ? (range){-sign, sign - 1}
                                        : (range){0, 2 * sign - 1};
}

static range product_of(range a, range b) {
    return (range){fminl(a.least * b.most, a.most * b.least),
                   fmaxl(a.least * b.least, a.most * b.most)};
}

static range range_of_results(const gr_recipe *recipe, int64_t elements) {
    const range counts = {0, (long double)elements};
    if (recipe->traits.compares || gr_gives_positions(recipe))
        return counts;
    const range x = range_of(recipe->x_type);
    if (recipe->traits.selects)
        return x;
    const range sums =
        product_of(recipe->traits.weighs ? product_of(x, range_of(recipe->y_type)) : x, counts);
    const gr_wide bits =
        gr_wide_of_integer(recipe->result_type, recipe->has_initial ? recipe->initial : 0);
    const long double initial = (long double)bits.high * 0x1p64L + (long double)bits.low;
    return (range){sums.least + initial, sums.most + initial};
}

bool gr_may_overflow(const gr_recipe *recipe, int64_t elements) {
    if (gr_is_real(recipe->result_type) || recipe->result_type == GR_BOOL)
        return false;
    if (recipe->adds_to_out)
        return true;
    const range results = range_of_results(recipe, elements);
    const range held = range_of(recipe->result_type);
    return results.least < held.least || results.most > held.most;
}

bool gr_watch_for_overflow(const gr_execution *execution, gr_recipe *recipe, uint32_t *flag,
                           gr_error *error) {
    *flag = 0;
    recipe->overflow = flag;
    if (execution->device == GR_CPU)
        return true;
    bool captured = false;
    if (!gr_gpu_is_capturing(execution->device, execution->stream, &captured, error))
        return false;
    if (captured)
        return GR_FAIL(
            error, GR_VALUE_ERROR,
            "the result could overflow %s, and that check cannot be captured in a graph; "
            "pass dtype=, of a float type, or of an integer type to wrap around",
            gr_dtype_names[recipe->result_type]);
    return gr_gpu_take_flag(execution->device, &recipe->overflow, error);
}

bool gr_refuse_overflow(const gr_recipe *recipe, gr_error *error) {
    return GR_FAIL(error, GR_OVERFLOW_ERROR,
                   "the result does not fit %s; give the input or dtype= a float type to round it, "
                   "or dtype= an integer type to wrap around",
                   gr_dtype_names[recipe->result_type]);
}

bool gr_end_watch(const gr_execution *execution, const gr_recipe *recipe, bool ok,
                  gr_error *error) {
    // Work with no stream is all on host data, and a failed call leaves no work behind.
    if (ok && execution->device != GR_CPU && execution->stream)
        ok = gr_gpu_synchronize(execution->device, execution->stream, error);
    const bool overflows = *recipe->overflow != 0;
    if (execution->device != GR_CPU)
        gr_gpu_return_flag(recipe->overflow);
    return ok && (!overflows || gr_refuse_overflow(recipe, error));
}
