// These read an element's bits as a number, for each kind of element that has kernels. A NARROW one
// is read as a float, so that its products are exact in a double, and nothing overflows there.
// Zero bits are always the value zero.
#pragma once

#include "device/load/batch.cuh"
#include "reducers/two_sums.h"

template <gr_type TYPE, class Word>
GR_INLINE auto real_of(Word bits) {
    if constexpr (TYPE == GR_FLOAT64)
        return gr_double_of_bits(bits);
    else if constexpr (TYPE == GR_FLOAT16)
        return float_of_half(bits);
    else
        return gr_float_of_bits((uint32_t)bits << (TYPE == GR_BFLOAT16 ? 16 : 0));
}

template <gr_type OWN_TYPE, class Bits>
struct Reals {
    using Word = Bits;
    static constexpr gr_type TYPE = OWN_TYPE;
    static constexpr bool REAL = true;
    static constexpr bool NARROW = TYPE != GR_FLOAT64;
    static constexpr bool GENERIC = false;

    // Rounds a sum or its mean to this type, in the usual cases.
    GR_INLINE gr_result round_quickly(gr_finalizer finalizer, gr_enclosure sum, uint32_t count) {
        if constexpr (sizeof(Word) == 2)
            return gr_quick_16bit(TYPE, finalizer, sum, (int32_t)count);
        else if constexpr (sizeof(Word) == 4)
            return gr_quick_float32(finalizer, sum, (int32_t)count);
        else
            return gr_quick_float64(finalizer, sum, (int32_t)count);
    }

    GR_INLINE auto value(gr_type, Word bits) {
        return real_of<TYPE>(bits);
    }

    // The type must hold the value exactly.
    template <class Real>
    GR_INLINE Word bits_of(Real value) {
        if constexpr (TYPE == GR_FLOAT64)
            return gr_bits_of_double(value);
        else if constexpr (TYPE == GR_FLOAT16)
            return (Word)gr_round_double_to(TYPE, value);
        else
            return (Word)(gr_bits_of_float(value) >> (TYPE == GR_BFLOAT16 ? 16 : 0));
    }
};

template <class Bits>
struct Integers {
    using Word = Bits;
    static constexpr bool REAL = false;
    static constexpr bool NARROW = sizeof(Word) <= 2;
    static constexpr bool GENERIC = false;

    GR_INLINE auto value(gr_type type, Word bits) {
        if constexpr (NARROW)
            return (float)((int32_t)biased(type, bits) - (int32_t)bias_of<Word>(type));
        else if constexpr (sizeof(Word) == 4)
            return (double)biased(type, bits) - (double)bias_of<Word>(type);
        else
            return gr_double_of_element(type == GR_UINT64 ? GR_UINT64 : GR_INT64, bits);
    }
};

struct AnyValues {
    using Word = uint64_t;
    static constexpr bool REAL = false; // that is known only as the kernel runs
    static constexpr bool NARROW = false;
    static constexpr bool GENERIC = true;

    GR_INLINE double value(gr_type type, uint64_t bits) {
        return gr_double_of_element(type, bits);
    }
};
