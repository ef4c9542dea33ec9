// What the accumulators that keep enclosures are made of: elements as doubles, and running sums.
#ifndef GR_DEVICE_ACC_ENCLOSURES_CUH
#define GR_DEVICE_ACC_ENCLOSURES_CUH

#include "device/load/batch.cuh"
#include "device/walk/total.cuh"

template <gr_type TYPE, class Word>
GR_INLINE auto real_of(Word bits) {
    if constexpr (TYPE == GR_FLOAT64)
        return gr_double_of_bits(bits);
    else if constexpr (TYPE == GR_FLOAT16)
        return float_of_half(bits);
    else
        return gr_float_of_bits((uint32_t)bits << (TYPE == GR_BFLOAT16 ? 16 : 0));
}

// The kinds of element. A narrow one is read as a float, so that its products are exact in double,
// and nothing overflows there. Zero bits are the value zero.
template <gr_type TYPE, class Bits>
struct Reals {
    using Word = Bits;
    static constexpr bool NARROW = TYPE != GR_FLOAT64;
    static constexpr bool GENERIC = false;

    GR_INLINE auto value(gr_type, Word bits) {
        return real_of<TYPE>(bits);
    }

    // Of a value that the type holds.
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
    static constexpr bool NARROW = false;
    static constexpr bool GENERIC = true;

    GR_INLINE double value(gr_type type, uint64_t bits) {
        return gr_double_of_element(type, bits);
    }
};

// The sum rounded down and the sum rounded up. NaN and infinity take care of themselves.
struct Bounds {
    double lower = 0, upper = 0;

    GR_METHOD void add(double value) {
        lower = add_down(lower, value);
        upper = add_up(upper, value);
    }

    GR_METHOD gr_enclosure enclosure() const {
        return {upper, 0, upper - lower};
    }
};

// The rounded sum, and bounds on its rounding errors.
struct LongSum {
    double head = 0;
    Bounds errors;

    GR_METHOD void add(double value) {
        gr_pair sum = gr_two_sum(head, value);
        head = sum.high;
        errors.add(sum.low);
    }

    // `witness` is the IEEE sum of the terms if any is truly NaN or infinite, and otherwise finite.
    GR_METHOD gr_enclosure enclosure(double witness) const {
        if (!gr_is_finite(witness))
            return {witness, 0, 0};
        if (!(fabs(head) <= GR_LARGEST_HEAD) || !gr_is_finite(errors.upper - errors.lower))
            return {0, 0, (double)INFINITY};
        return {head, errors.upper, errors.upper - errors.lower};
    }
};

struct WideSum {
    LongSum sum;
    double scaled = 0; // cannot overflow

    GR_METHOD void add(double value) {
        sum.add(value);
        scaled = fma(value, 0x1p-64, scaled);
    }

    GR_METHOD gr_enclosure enclosure() const {
        return sum.enclosure(scaled);
    }
};

template <bool NARROW>
struct SumOf : Bounds {};

template <>
struct SumOf<false> : WideSum {};

#endif
