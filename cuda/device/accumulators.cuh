// The first pass's running sums, one per thread and output. Each takes elements as their bits,
// with `keep` false for those that do not count, and ends as a total.
#ifndef GR_DEVICE_ACCUMULATORS_CUH
#define GR_DEVICE_ACCUMULATORS_CUH

#include "device/batch.cuh"
#include "device/totals.cuh"

template <gr_type TYPE, class Word>
GR_INLINE auto real_of(Word bits) {
    if constexpr (TYPE == GR_FLOAT64)
        return gr_double_of_bits(bits);
    else if constexpr (TYPE == GR_FLOAT16)
        return float_of_half(bits);
    else
        return gr_float_of_bits((uint32_t)bits << (TYPE == GR_BFLOAT16 ? 16 : 0));
}

// float32 and narrower: the sum rounded down and the sum rounded up, in double. Nothing overflows
// there, so NaN and infinity take care of themselves.
template <gr_type TYPE, class Word>
struct NarrowRealSum {
    using In = Inputs<Word, false>;
    using Total = RealTotal;
    double lower = 0, upper = 0;

    GR_METHOD void add(const gr_recipe &, Word x, Word, bool keep) {
        double value = keep ? real_of<TYPE>(x) : 0.0F;
        lower = add_down(lower, value);
        upper = add_up(upper, value);
    }

    GR_METHOD Total total(const gr_recipe &, uint32_t count) const {
        return {{upper, 0, upper - lower}, count};
    }
};

// float64: the rounded sum, and its rounding errors summed down and up.
template <class Given>
struct WideRealSum {
    using In = Given;
    using Total = RealTotal;
    double head = 0, lower = 0, upper = 0;
    double scaled = 0; // cannot overflow, so it tells a true NaN or infinity from an overflow

    GR_METHOD void add(const gr_recipe &recipe, uint64_t x, uint64_t, bool keep) {
        double value = gr_real_value(In::GENERIC ? recipe.x_type : GR_FLOAT64, keep ? x : 0);
        gr_pair sum = gr_two_sum(head, value);
        head = sum.high;
        lower = add_down(lower, sum.low);
        upper = add_up(upper, sum.low);
        scaled = fma(value, 0x1p-64, scaled);
    }

    GR_METHOD Total total(const gr_recipe &, uint32_t count) const {
        if (!gr_is_finite(scaled))
            return {{scaled, 0, 0}, count};
        if (!(fabs(head) <= GR_LARGEST_HEAD) || !gr_is_finite(upper - lower))
            return {{0, 0, (double)INFINITY}, count};
        return {{head, upper, upper - lower}, count};
    }
};

// Integers of one width share a kernel: flipping the sign bit maps signed values, in order, onto
// unsigned ones.
template <class Word>
GR_INLINE Word bias_of(const gr_recipe &recipe) {
    return gr_is_signed_integer(recipe.x_type) ? (Word)1 << (8 * sizeof(Word) - 1) : 0;
}

template <class Word>
GR_INLINE Word biased(const gr_recipe &recipe, Word bits) {
    if constexpr (sizeof(Word) == 1)
        bits = least<Word>(bits, recipe.x_type == GR_BOOL ? 1 : 255);
    return bits ^ bias_of<Word>(recipe);
}

template <class Word>
struct WholeSum {
    using In = Inputs<Word, false>;
    using Total = WholeTotal;
    int64_t low = 0, high = 0; // the sums of the two 32-bit halves

    GR_METHOD void add(const gr_recipe &recipe, Word x, Word, bool keep) {
        uint64_t value = keep ? biased(recipe, x) : 0;
        low += (uint32_t)value;
        high += (uint32_t)(value >> 32);
    }

    GR_METHOD Total total(const gr_recipe &recipe, uint32_t count) const {
        uint64_t bias = bias_of<Word>(recipe);
        return {gr_wide_add(gr_wide_shifted(high - (int64_t)(bias >> 32) * count, 32),
                            gr_wide_shifted(low - (int64_t)(uint32_t)bias * count, 0)),
                count};
    }
};

struct AnyWholeSum {
    using In = AnyInputs<false>;
    using Total = WholeTotal;
    gr_wide sum = {0, 0};

    GR_METHOD void add(const gr_recipe &recipe, uint64_t x, uint64_t, bool keep) {
        int64_t value = gr_integer_value(recipe.x_type, keep ? x : 0);
        sum = gr_wide_add(sum, {(uint64_t)value, recipe.x_type == GR_UINT64 ? 0 : value >> 63});
    }

    GR_METHOD Total total(const gr_recipe &, uint32_t count) const {
        return {sum, count};
    }
};

template <gr_type TYPE, class Word>
struct CompareReals : Inputs<Word, true> {
    GR_INLINE int relation(const gr_recipe &, Word x, Word y) {
        return GR_RELATION(real_of<TYPE>(x), real_of<TYPE>(y));
    }
};

template <class Word>
struct CompareWholes : Inputs<Word, true> {
    GR_INLINE int relation(const gr_recipe &recipe, Word x, Word y) {
        return GR_RELATION(biased(recipe, x), biased(recipe, y));
    }
};

struct CompareAny : AnyInputs<true> {
    GR_INLINE int relation(const gr_recipe &recipe, uint64_t x, uint64_t y) {
        return gr_relation(recipe.x_type, x, recipe.y_type, y);
    }
};

template <class Compare>
struct Count {
    using In = Compare;
    using Total = WholeTotal;
    using Word = typename In::Word;
    uint32_t hits = 0;

    GR_METHOD void add(const gr_recipe &recipe, Word x, Word y, bool keep) {
        hits += keep & ((Compare::relation(recipe, x, y) & recipe.relations) != 0);
    }

    GR_METHOD Total total(const gr_recipe &, uint32_t count) const {
        return {{hits, 0}, count};
    }
};

#endif
