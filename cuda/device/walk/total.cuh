// First-pass totals: what an accumulator ends as. A total merges with another, and is rounded or
// added to an exact state. One that may doubt also says how the exact pass is done.
#ifndef GR_DEVICE_WALK_TOTAL_CUH
#define GR_DEVICE_WALK_TOTAL_CUH

#include "acc/exact_rounding.h"
#include "device/intrinsics.cuh"
#include "numeric/limbs.h"

GR_INLINE void add_term_atomically(int64_t *state, const gr_term &term) {
    GR_UNROLL
    for (int i = 0; i < GR_TERM_DIGITS; i++)
        if (term.digit[i] != 0)
            atomic_add(&state[term.word + i], term.digit[i]);
}

GR_INLINE bool add_if_exact(int64_t *state, uint32_t count, const gr_deposit &deposit) {
    if (deposit.exact) {
        atomic_add(&state[GR_COUNT_WORD], (int64_t)count);
        add_term_atomically(state, deposit.term[0]);
        add_term_atomically(state, deposit.term[1]);
    }
    return deposit.exact;
}

struct alignas(16) IntegerTotal {
    static constexpr bool ENCLOSES = false;
    static constexpr int RESULTS = 1;
    static constexpr int USED_WORDS = 5;
    gr_wide sum;
    uint32_t count;
    uint32_t unused[3] = {}; // padding would be read without ever being written

    GR_METHOD void merge(const gr_recipe &, const IntegerTotal &other) {
        sum = gr_wide_add(sum, other.sum);
        count += other.count;
    }

    GR_METHOD gr_result round(const gr_recipe &recipe, gr_finish finish) const {
        return {gr_round_integer_total(finish, recipe.result_type, sum, (int32_t)count), true};
    }

    GR_METHOD bool add_to(const gr_recipe &recipe, int64_t *state) const {
        return add_if_exact(state, count, gr_deposit_of_wide(sum, gr_first_sum(&recipe)));
    }
};

struct alignas(16) SelectionTotal {
    static constexpr bool ENCLOSES = false;
    static constexpr int RESULTS = 2;
    static constexpr int USED_WORDS = 4;
    gr_selection selection;
    gr_selection unused; // as padding, these bytes would be copied one by one

    GR_METHOD void merge(const gr_recipe &recipe, const SelectionTotal &other) {
        selection = gr_selection_merge(recipe.accumulator, selection, other.selection);
    }

    GR_METHOD gr_result round(const gr_recipe &recipe, gr_finish finish) const {
        return {gr_round_selection(&recipe, finish, selection), true};
    }

    // No atomic takes both words, so the host gives each state to one thread of a launch.
    GR_METHOD bool add_to(const gr_recipe &recipe, int64_t *state) const {
        gr_state_select(&recipe, state, selection);
        return true;
    }
};

struct alignas(16) RealTotal {
    static constexpr bool ENCLOSES = true;
    static constexpr int RESULTS = 1;
    static constexpr int USED_WORDS = 7;
    gr_enclosure sum;
    uint32_t count, unused = 0;

    GR_METHOD void merge(const gr_recipe &, const RealTotal &other) {
        sum = gr_enclosure_merge(sum, other.sum);
        count += other.count;
    }

    GR_METHOD gr_result round(const gr_recipe &recipe, gr_finish finish) const {
        gr_result quick = {0, false};
        if (recipe.result_type == GR_FLOAT32)
            quick = gr_quick_float32(finish, sum, (int32_t)count);
        else if (recipe.result_type == GR_FLOAT64 && finish == GR_TOTAL)
            quick = gr_enclosure_round_to_double(sum);
        return quick.proved ? quick
                            : gr_round_real_total(finish, recipe.result_type, sum, (int32_t)count);
    }

    GR_METHOD bool add_to(const gr_recipe &recipe, int64_t *state) const {
        return add_if_exact(state, count, gr_deposit_of_enclosure(sum, gr_first_sum(&recipe)));
    }

    static constexpr bool HAS_Y = false;

    template <class Add>
    GR_INLINE void add_terms(const gr_recipe &recipe, uint64_t x, uint64_t, Add add) {
        gr_sum_layout layout = {0, 0, gr_lowest_exponent(recipe.x_type)};
        add(gr_term_of_double(gr_real_value(recipe.x_type, x), layout));
    }

    GR_INLINE uint64_t round_state(const gr_recipe &recipe, gr_finish finish, const int64_t *state,
                                   int stride) {
        return gr_round_one_sum(&recipe, finish, state, stride);
    }
};

GR_NOINLINE gr_enclosure squares_about(gr_moments sums, uint32_t count, double shift) {
    return gr_squares_about(sums, count, shift);
}

GR_NOINLINE gr_moments merge_moments(gr_moments a, uint32_t a_count, gr_moments b,
                                     uint32_t b_count) {
    return gr_moments_merge(a, (int32_t)a_count, b, (int32_t)b_count);
}

struct alignas(16) MomentsTotal {
    static constexpr bool ENCLOSES = true;
    static constexpr int RESULTS = 2;
    static constexpr int USED_WORDS = 15;
    gr_moments sums;
    uint32_t count, unused = 0;

    // Merging totals of unlike shifts is slow, so those about to be merged first move to one shift.
    // Each proposes its own, as bits, and zero is no proposal. Any will do.
    GR_METHOD uint64_t proposal() const {
        return count != 0 ? ~gr_bits_of_double(sums.shift) : 0;
    }

    GR_METHOD void follow(uint64_t proposed) {
        const double shift = gr_double_of_bits(~proposed);
        if (proposed != 0 && count != 0 && shift != sums.shift) {
            sums.second = squares_about(sums, count, shift);
            sums.shift = shift;
        }
    }

    GR_METHOD void merge(const gr_recipe &, const MomentsTotal &other) {
        sums = merge_moments(sums, count, other.sums, other.count);
        count += other.count;
    }

    GR_METHOD gr_result round(const gr_recipe &recipe, gr_finish finish) const {
        return gr_round_moments(&recipe, finish, sums, (int32_t)count);
    }

    GR_METHOD bool add_to(const gr_recipe &recipe, int64_t *state) const {
        gr_moments plain = sums;
        return gr_unshift_moments(&recipe, &plain, (int32_t)count) &&
               add_if_exact(state, count,
                            gr_deposit_of_enclosure(plain.first, gr_first_sum(&recipe))) &&
               add_if_exact(state, 0,
                            gr_deposit_of_enclosure(plain.second, gr_second_sum(&recipe)));
    }

    static constexpr bool HAS_Y = true;

    template <class Add>
    GR_INLINE void add_terms(const gr_recipe &recipe, uint64_t x, uint64_t y, Add add) {
        gr_factor factor = gr_factor_of(recipe.y_type, recipe.accumulator == GR_MOMENTS ? x : y);
        gr_deposit product =
            gr_deposit_of_product(gr_factor_of(recipe.x_type, x), factor, gr_second_sum(&recipe));
        add(product.term[0]);
        add(product.term[1]);
        if (recipe.finish[0] != GR_DOT)
            add(gr_term_of_factor(factor, gr_first_sum(&recipe)));
    }

    GR_INLINE uint64_t round_state(const gr_recipe &recipe, gr_finish finish, const int64_t *state,
                                   int stride) {
        return gr_round_two_sums(&recipe, finish, state, stride);
    }
};

template <class Total>
constexpr bool HAS_SHIFT = false;

template <>
inline constexpr bool HAS_SHIFT<MomentsTotal> = true;

static_assert(sizeof(IntegerTotal) == GR_TOTAL_BYTES && sizeof(SelectionTotal) == GR_TOTAL_BYTES &&
              sizeof(RealTotal) == GR_TOTAL_BYTES && sizeof(MomentsTotal) == 2 * GR_TOTAL_BYTES);

#endif
