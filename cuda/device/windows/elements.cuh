// Loads the elements of rolling windows, and stages them (reducers/window.h). A Word holds a float
// if the elements and the results are all floats of up to 32 bits, and otherwise a double.
#pragma once

#include "device/lines/team.cuh"
#include "device/load/values.cuh"
#include "window_args.h"

template <class Word>
constexpr gr_type STAGED_TYPE = sizeof(Word) == 4 ? GR_FLOAT32 : GR_FLOAT64;

template <class Word>
GR_INLINE auto real_in(Word x) {
    return real_of<STAGED_TYPE<Word>>(x);
}

// The Word must hold the value exactly.
template <class Word, class Real>
GR_INLINE Word word_of(Real value) {
    if constexpr (sizeof(Word) == 4)
        return gr_bits_of_float((float)value);
    else
        return gr_bits_of_double(value);
}

template <class Word>
GR_INLINE bool is_there(Word x) {
    if constexpr (sizeof(Word) == 4)
        return x != (Word)GR_NO_ELEMENT;
    else
        return (uint32_t)(x >> 32) != (uint32_t)GR_NO_ELEMENT;
}

// These round a result, which is the positive quiet NaN if it is any.
GR_INLINE uint16_t bfloat16_of(uint32_t bits) {
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

GR_INLINE uint16_t float16_of(uint32_t bits) {
    const float size = fabsf(gr_float_of_bits(bits));
    const uint32_t rebiased = gr_bits_of_float(size) - (112U << 23);
    const uint32_t normal = least((rebiased + 0xFFF + (rebiased >> 13 & 1)) >> 13, 0x7C00U);
    // Beside 0.5, the last place of a float is that of a subnormal float16.
    const uint32_t rounded = size < 0x1p-14F ? gr_bits_of_float(size + 0.5F) & 0x7FF : normal;
    return (uint16_t)(size == size ? rounded | bits >> 31 << 15 : gr_nan_bits(GR_FLOAT16));
}

// The positions of one line that a thread loads: `count` of them, 2^step_bits apart.
struct Places {
    uint32_t line;
    int32_t first;
    uint32_t step_bits;
    int32_t count;
};

// How many of the positions from `first` on, 2^step_bits apart, lie before `end`.
GR_INLINE int32_t steps_before(int32_t end, int32_t first, uint32_t step_bits) {
    return greatest(end - first + (1 << step_bits) - 1, 0) >> step_bits;
}

template <int COUNT>
GR_NOINLINE uint32_t without_masked(const gr_args &args, Places places, uint32_t kept) {
    return apply_masks<COUNT>(args, places.line, kept,
                              [&](int i) { return places.first + (i << places.step_bits); });
}

template <class Word, int COUNT>
GR_NOINLINE void load_converted(const gr_args &args, const char *address, int64_t step,
                                uint32_t kept, Word *x) {
    const gr_type type = args.recipe.x_type;
    with_word_of_size(args.slab.operand[GR_VALUES].size, [&](auto stored) {
        using Stored = decltype(stored);
        if constexpr (sizeof(Word) == 8 || sizeof(Stored) == 2) {
            GR_UNROLL
            for (int i = 0; i < COUNT; i++, address += step)
                x[i] = kept >> i & 1 ? load_element<Stored>(address) : 0;
        }
    });
    if constexpr (sizeof(Word) == 4) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            x[i] = type == GR_FLOAT16 ? word_of<Word>(float_of_half((uint16_t)x[i])) : x[i] << 16;
    } else {
        GR_NO_UNROLL
        for (int i = 0; i < COUNT; i++)
            x[i] = word_of<Word>(gr_window_value(&args.recipe, type, x[i]));
    }
}

// Loading and staging are apart, so that a thread can have the loads of two runs under way.
template <class Word, int COUNT>
struct Run {
    Word x[COUNT];
    uint32_t kept;

    GR_METHOD Run(const gr_window_args &plan, const char *origin, Places places) {
        const gr_args &args = plan.reduction;
        const int32_t begin = least(steps_before(0, places.first, places.step_bits), COUNT);
        const int32_t end = least(steps_before(plan.tiles.elements, places.first, places.step_bits),
                                  least(places.count, COUNT));
        kept = ((1U << end) - 1) >> begin << begin;
        if (args.slab.operands > GR_FIRST_LISTED)
            kept = without_masked<COUNT>(args, places, kept);
        const int64_t stride = args.slab.reduced.step[0][GR_VALUES];
        const int64_t step = stride * (1 << places.step_bits);
        const char *address = origin + places.first * stride;
        if (args.recipe.x_type == STAGED_TYPE<Word>) {
            GR_UNROLL
            for (int i = 0; i < COUNT; i++, address += step)
                x[i] = kept >> i & 1 ? load_element<Word>(address) : (Word)GR_NO_ELEMENT;
        } else {
            Word converted[COUNT];
            load_converted<Word, COUNT>(args, address, step, kept, converted);
            GR_UNROLL
            for (int i = 0; i < COUNT; i++)
                x[i] = kept >> i & 1 ? converted[i] : (Word)GR_NO_ELEMENT;
        }
    }

    // With SUMS, this notes in `is_spoilt` whether the element is huge.
    template <bool SUMS>
    GR_METHOD Word staged(const gr_window_args &plan, int i, bool &is_spoilt) const {
        const gr_recipe *recipe = &plan.reduction.recipe;
        const auto value = real_in(x[i]);
        if constexpr (SUMS && sizeof(Word) == 8)
            is_spoilt |= gr_is_huge(plan.tiles.huge, value);
        const Word sign = (Word)gr_staged_sign(recipe, STAGED_TYPE<Word>);
        const Word nan = (Word)gr_staged_nan(recipe, STAGED_TYPE<Word>);
        if constexpr (SUMS)
            return (value != value) & (kept >> i & 1) ? nan : x[i];
        return value == value ? x[i] ^ sign : kept >> i & 1 ? nan : x[i];
    }
};
