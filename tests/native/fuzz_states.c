// A libFuzzer target for the exact states: their rounding, and the reader of saved ones.
#include <stdlib.h>

#include "base/bytes.h"
#include "numeric/limbs.h"
#include "reducers/exact_rounding.h"
#include "reducers/saved.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

static gr_recipe recipe_of(gr_reducer reducer, gr_type type, gr_type result_type) {
    gr_recipe recipe = {
        .finalizer = {GR_TOTAL}, .x_type = type, .y_type = type, .result_type = result_type};
    gr_set_reducer(&recipe, reducer);
    return recipe;
}

static void add(const gr_recipe *recipe, int64_t *state, double x, double y) {
    const gr_factor factor = gr_factor_of(GR_FLOAT64, gr_bits_of_double(y));
    const gr_term_pair product =
        gr_terms_of_product(gr_factor_of(GR_FLOAT64, gr_bits_of_double(x)), factor, recipe->sum[1]);
    state[GR_COUNT_WORD]++;
    gr_add_term(state, gr_term_of_factor(factor, recipe->sum[0]));
    gr_add_term(state, product.term[0]);
    gr_add_term(state, product.term[1]);
}

static void require_value(const gr_recipe *recipe, gr_finalizer finalizer, const int64_t *state,
                          double right) {
    const double found = gr_double_of_bits(gr_round_state(recipe, finalizer, state));
    REQUIRE(found == right || (isnan(found) && isnan(right)));
}

// The processor rounds one operation correctly, which makes it an oracle.
static void check_against_the_processor(double a, double b, double c, uint32_t count) {
    const gr_recipe recipe = recipe_of(GR_PRODUCTS, GR_FLOAT64, GR_FLOAT64);
    int64_t state[GR_MOST_WORDS] = {0};
    add(&recipe, state, b, a);
    state[GR_COUNT_WORD] = (int64_t)count + 1;
    require_value(&recipe, GR_MEAN, state, a / ((double)count + 1));
    if (gr_is_finite(a) && a != 0)
        require_value(&recipe, GR_WEIGHTED_MEAN, state, b);
    add(&recipe, state, 1, c);
    require_value(&recipe, GR_TOTAL, state, a + c);
    require_value(&recipe, GR_DOT, state, fma(a, b, c));
    memset(state, 0, sizeof state);
    add(&recipe, state, 1, fabs(a));
    require_value(&recipe, GR_NORM, state, sqrt(fabs(a)));
}

// What the first pass proves, the exact pass must give; and so must a state that was saved.
static void check_a_sum(gr_type result_type, const uint8_t *data, size_t size) {
    const gr_recipe recipe = recipe_of(GR_MOMENTS, GR_FLOAT64, result_type);
    int64_t state[GR_MOST_WORDS] = {0};
    gr_enclosure sum = gr_enclosure_of(0, 0, 0);
    for (size_t at = 0; at + sizeof(double) <= size; at += sizeof(double)) {
        const double value = gr_double_of_bits(gr_load_bits((const char *)data + at, sizeof value));
        add(&recipe, state, value, value);
        sum = gr_enclosure_merge(sum, gr_enclosure_of_double(value));
    }
    uint8_t saved[GR_MOST_SAVED_BYTES];
    const uint8_t *end = gr_save_state(&recipe, state, saved);
    int64_t read[GR_MOST_WORDS] = {0};
    REQUIRE(gr_merge_saved_state(&recipe, read, saved, end, INT64_MAX) == end);
    REQUIRE(gr_round_state(&recipe, GR_DEVIATION, read) ==
            gr_round_state(&recipe, GR_DEVIATION, state));
    for (gr_finalizer finalizer = GR_TOTAL; finalizer <= GR_MEAN; finalizer++) {
        gr_result first =
            gr_round_real_total(finalizer, result_type, sum, (int32_t)state[GR_COUNT_WORD]);
        REQUIRE(!first.proved || first.bits == gr_round_state(&recipe, finalizer, read));
    }
}

// Whatever the reader takes must be safe to round and to save again.
static void check_the_reader(gr_type type, gr_type result_type, const uint8_t *data, size_t size) {
    const gr_recipe recipe = recipe_of(GR_MOMENTS, type, result_type);
    int64_t *state = calloc((size_t)recipe.state_words, sizeof *state);
    const uint8_t *end =
        state ? gr_merge_saved_state(&recipe, state, data, data + size, INT64_MAX) : NULL;
    if (end) {
        const gr_finalizer finishes[] = {GR_TOTAL, GR_MEAN, GR_NORM, GR_VARIANCE, GR_DEVIATION};
        for (size_t i = 0; i < sizeof finishes / sizeof *finishes; i++)
            gr_round_state(&recipe, finishes[i], state);
        uint8_t saved[GR_MOST_SAVED_BYTES];
        REQUIRE(gr_save_state(&recipe, state, saved) - saved <= end - data);
    }
    free(state);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct {
        double a, b, c;
        uint32_t count;
        uint8_t type, result;
    } given;
    if (size < sizeof given)
        return 0;
    memcpy(&given, data, sizeof given);
    const gr_type result_type = (gr_type)(GR_FLOAT16 + given.result % 4);
    check_against_the_processor(given.a, given.b, given.c, given.count);
    check_a_sum(result_type, data, size);
    check_the_reader((gr_type)(given.type % GR_TYPES), result_type, data + sizeof given,
                     size - sizeof given);
    return 0;
}
