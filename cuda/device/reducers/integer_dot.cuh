// These running values sum the products of integers, modulo 2^64.
#pragma once

#include "device/walk/kernels.cuh"

template <class Word, bool ANY_TYPE = false>
struct IntegerDot : Running<GR_INTEGER_DOT, Word, ANY_TYPE> {
    // The engine has no need of the magnitudes of narrower factors.
    static constexpr bool MEASURES = sizeof(Word) >= 4;
    uint64_t sum = 0;
    Word x_magnitudes = 0, y_magnitudes = 0;

    // A negative number gives one less than its magnitude.
    GR_INLINE Word magnitude(gr_type type, int64_t factor) {
        return (Word)(type == GR_UINT64 ? factor : factor ^ factor >> 63);
    }

    GR_INLINE auto value(gr_type type, Word bits) {
        if constexpr (ANY_TYPE)
            return gr_integer_value(type, bits);
        else if constexpr (sizeof(Word) == 8)
            return bits;
        else if constexpr (sizeof(Word) == 4)
            return (int64_t)biased(type, bits) - bias_of<Word>(type);
        else
            return (int32_t)biased(type, bits) - (int32_t)bias_of<Word>(type);
    }

    GR_METHOD void add(const gr_args &args, Element<Word> element) {
        const gr_type x_type = args.recipe.x_type;
        const gr_type y_type = ANY_TYPE ? args.recipe.y_type : x_type;
        const auto x = value(x_type, element.kept_x());
        const auto y = value(y_type, element.y);
        sum += (uint64_t)x * (uint64_t)y;
        if constexpr (MEASURES) {
            x_magnitudes |= magnitude(x_type, (int64_t)x);
            y_magnitudes |= magnitude(y_type, (int64_t)y);
        }
    }

    GR_METHOD Total<GR_INTEGER_DOT> total(const gr_args &, uint32_t, uint32_t count) const {
        return {{sum, gr_bits_of_products(x_magnitudes, y_magnitudes)}, count};
    }
};

using AnyIntegerDot = IntegerDot<uint64_t, true>;
