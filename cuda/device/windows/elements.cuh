// Reads and writes the elements of rolling windows. A Word holds a float if the elements and the
// results are all floats of up to 32 bits, and otherwise a double.
#pragma once

#include "device/lines/team.cuh"
#include "device/load/values.cuh"
#include "window_args.h"

template <class Word>
constexpr gr_type STAGED_TYPE = sizeof(Word) == 4 ? GR_FLOAT32 : GR_FLOAT64;

template <class Word>
constexpr Word NAN_WORD = sizeof(Word) == 4 ? 0x7FC00000 : (Word)0x7FF8000000000000;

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

// Whether it is a staged element or a result, and not GR_NO_ELEMENT or GR_UNPROVED.
template <class Word>
GR_INLINE bool is_there(Word x) {
    return (uint32_t)(x >> (8 * sizeof(Word) - 32)) != (uint32_t)GR_NO_ELEMENT;
}

template <class Word>
GR_INLINE Word converted(const gr_recipe &recipe, Word bits) {
    if constexpr (sizeof(Word) == 4)
        return recipe.x_type == GR_FLOAT16 ? word_of<Word>(float_of_half((uint16_t)bits))
                                           : bits << 16;
    else
        return word_of<Word>(gr_window_value(&recipe, recipe.x_type, bits));
}

// Elements above this have no bit that could underflow in a variance, and so need no scale.
constexpr double TINY = 0x1p-396;

GR_INLINE bool is_tiny(double value) {
    return (fabs(value) < TINY) & (value != 0);
}

// This can stand for the survey of elements of which none is tiny.
GR_INLINE gr_survey usual_survey(double shift) {
    return {shift, TINY * 0x1p-53, 0x1p400};
}

// Stages an element that is `kept`. Where a window must be full, one that is not might as well be
// a NaN, and then nothing need be counted.
template <class Word>
GR_INLINE Word staged(const gr_window_args &plan, Word x, bool kept) {
    const gr_recipe &recipe = plan.reduction.recipe;
    const Word missing = plan.needs_all ? NAN_WORD<Word> : (Word)GR_NO_ELEMENT;
    const auto value = real_in(x);
    return !kept              ? missing
           : value == value   ? x ^ (Word)gr_staged_sign(&recipe, STAGED_TYPE<Word>)
           : recipe.skips_nan ? missing
                              : NAN_WORD<Word>;
}

// What is unusual about some elements.
enum : uint32_t { LACKS_ELEMENTS = 1, HAS_TINY = 2, HAS_HUGE = 4 };

template <class Kind, class Word>
GR_INLINE uint32_t oddities_of(const gr_window_args &plan, Word x) {
    uint32_t found = is_there(x) ? 0 : LACKS_ELEMENTS;
    if constexpr (Kind::SUMS && sizeof(Word) == 8) {
        found |= gr_is_huge(plan.tiles.huge, real_in(x)) ? HAS_HUGE : 0;
        found |= Kind::SURVEYS && is_tiny(real_in(x)) ? HAS_TINY : 0;
    }
    return found;
}

// This is true of all that are huge or tiny for the kind, and takes less time to ask.
template <class Kind, class Word>
GR_INLINE bool may_be_out_of_range(const gr_window_args &plan, Word x) {
    if constexpr (Kind::SUMS && sizeof(Word) == 8)
        return (fabs(real_in(x)) > plan.tiles.huge) | (Kind::SURVEYS && is_tiny(real_in(x)));
    return false;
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

// How many of the positions from `first` on, 2^step_bits apart, lie before `end`.
GR_INLINE int32_t steps_before(int32_t end, int32_t first, uint32_t step_bits) {
    return greatest(end - first + (1 << step_bits) - 1, 0) >> step_bits;
}

// Returns a bit for each of the first `count` such positions, which is set if it is in the line.
// The count is below 64.
GR_INLINE uint64_t steps_inside(const gr_window_args &plan, int32_t first, uint32_t step_bits,
                                int32_t count) {
    const int32_t begin = least(steps_before(0, first, step_bits), count);
    const int32_t end = least(steps_before(plan.tiles.elements, first, step_bits), count);
    return (((uint64_t)1 << end) - 1) >> begin << begin;
}
