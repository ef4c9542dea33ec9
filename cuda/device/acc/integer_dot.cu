// These kernels sum the products of integers, modulo 2^64.
#include "device/walk/kernels.cuh"

template <class Word, bool ANY_TYPE = false>
struct IntegerDot : Running<GR_INTEGER_DOT, Word, ANY_TYPE> {
    uint64_t sum = 0;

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
        sum += (uint64_t)value(args.recipe.x_type, element.kept_x()) *
               (uint64_t)value(ANY_TYPE ? args.recipe.y_type : args.recipe.x_type, element.y);
    }

    GR_METHOD Total<GR_INTEGER_DOT> total(const gr_args &, uint32_t, uint32_t count) const {
        return {sum, count};
    }
};

using AnyIntegerDot = IntegerDot<uint64_t, true>;

GR_WIDTH_KERNELS(integer_dot, IntegerDot)
GR_ELEMENT_KERNELS(integer_dot_any, AnyIntegerDot)
