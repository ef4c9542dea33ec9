// A prefix here is the running sum that a thread holds. Each kind has
//     void add(args, x)
//     gr_result extend(args, x), which adds and then rounds
// Those that threads and blocks pass to one another can also be `added`, and published as words.
#pragma once

#include "device/load/values.cuh"
#include "device/reducers/enclosures.cuh"
#include "reducers/scan.h"
#include "scan_args.h"

// No word is all ones, so that its complement is never zero.
struct Words {
    uint64_t word[GR_PUBLISHED_WORDS];
};

// GR_TYPES stands for types that are known only as the kernel runs.
template <gr_type TYPE, class Bits>
struct RealPrefix {
    using Word = Bits;
    static constexpr bool GENERIC = TYPE == GR_TYPES;
    static constexpr bool NARROW = sizeof(Word) < 8;
    LongSum sum;

    GR_INLINE RealPrefix of_carry_in(const gr_args &args, const int64_t *carry_in) {
        const gr_enclosure near = gr_enclose_state(&args.recipe, carry_in);
        const double margin = 2 * near.error_bound;
        return {{near.head, {add_down(near.tail, -margin), add_up(near.tail, margin)}}};
    }

    GR_INLINE bool can_start_from(const gr_args &, const int64_t *) {
        return true;
    }

    GR_INLINE RealPrefix added(RealPrefix a, RealPrefix b) {
        a.sum.errors = {add_down(a.sum.errors.lower, b.sum.errors.lower),
                        add_up(a.sum.errors.upper, b.sum.errors.upper)};
        a.sum.add(b.sum.head);
        return a;
    }

    GR_METHOD Words words() const {
        const auto bits = [](double x) { return least(gr_bits_of_double(x), ~(uint64_t)1); };
        return {{bits(sum.head), bits(sum.errors.lower), bits(sum.errors.upper)}};
    }

    GR_INLINE RealPrefix of_words(Words found) {
        return {{gr_double_of_bits(found.word[0]),
                 {gr_double_of_bits(found.word[1]), gr_double_of_bits(found.word[2])}}};
    }

    GR_INLINE double value_of(const gr_args &args, Word x) {
        if constexpr (GENERIC)
            return gr_double_of_element(args.recipe.x_type, x);
        else
            return real_of<TYPE>(x);
    }

    GR_INLINE bool is_nan(const gr_args &args, Word x) {
        return gr_is_nan(GENERIC ? args.recipe.x_type : TYPE, x);
    }

    // An element that could make the sum overflow, or an integer that no double holds, makes it
    // unknown. So a head that is not finite is always the IEEE answer.
    GR_METHOD void add(const gr_args &args, Word x) {
        const double value = value_of(args, x);
        const bool spoils = !NARROW && (GENERIC && !gr_is_real(args.recipe.x_type)
                                            ? value != value
                                            : fabs(value) > GR_LARGEST_HEAD && gr_is_finite(value));
        if (spoils)
            sum.errors = {-(double)INFINITY, (double)INFINITY};
        else
            sum.add(value);
    }

    // Rounding is monotone, so if the two bounds round alike, the sum does.
    GR_METHOD gr_result extend(const gr_args &args, Word x) {
        add(args, x);
        const gr_type type = GENERIC ? args.recipe.result_type : TYPE;
        if (type == GR_FLOAT64) {
            const double upper = sum.head + sum.errors.upper;
            if (sum.head + sum.errors.lower == upper)
                return {gr_bits_of_double(upper), true};
        } else if (type == GR_FLOAT32) {
            const double lower = add_down(sum.head, sum.errors.lower);
            const double upper = add_up(sum.head, sum.errors.upper);
            // A wider sum that underflows must keep its sign.
            if ((float)lower == (float)upper && (!GENERIC || lower == upper || (float)upper != 0))
                return {gr_bits_of_float((float)upper), true};
        }
        if (sum.head != sum.head)
            return {gr_nan_bits(type), true};
        const double error_bound = sum.errors.upper - sum.errors.lower;
        return gr_round_real_total(GR_TOTAL, type, {sum.head, sum.errors.upper, error_bound}, 1);
    }
};

// One double holds a run of narrow floats all but exactly, so two bounds prove nearly every prefix.
template <gr_type TYPE, class Word>
struct QuickPrefix {
    Bounds sum;

    GR_INLINE QuickPrefix of(RealPrefix<TYPE, Word> start) {
        const LongSum &from = start.sum;
        if (!gr_is_finite(from.head))
            return {{from.head, from.head}};
        return {{add_down(from.head, from.errors.lower), add_up(from.head, from.errors.upper)}};
    }

    GR_INLINE uint32_t bits_of(double value) {
        if constexpr (TYPE == GR_FLOAT32)
            return gr_bits_of_float((float)value);
        else
            return TYPE == GR_FLOAT16 ? half_of_double(value) : bfloat_of_double(value);
    }

    GR_METHOD void add(const gr_args &, Word x) {
        sum.add(real_of<TYPE>(x));
    }

    // A sum that cancels is +0 only when it is rounded up. The bounds are NaN only together.
    GR_METHOD gr_result extend(const gr_args &args, Word x) {
        add(args, x);
        const uint32_t upper = bits_of(sum.upper);
        return {sum.upper == sum.upper ? upper : (uint32_t)gr_nan_bits(TYPE),
                !(sum.lower < sum.upper) || bits_of(sum.lower) == upper};
    }
};

template <gr_type TYPE, class Word>
GR_INLINE auto quick_form_of(RealPrefix<TYPE, Word> start) {
    if constexpr (RealPrefix<TYPE, Word>::NARROW)
        return QuickPrefix<TYPE, Word>::of(start);
    else
        return start;
}

struct IntegerPrefix {
    using Word = uint64_t;
    static constexpr bool GENERIC = true, NARROW = false;
    uint64_t sum = 0;

    GR_INLINE IntegerPrefix of_carry_in(const gr_args &, const int64_t *carry_in) {
        return {gr_wrapped_sum(carry_in)};
    }

    GR_INLINE bool can_start_from(const gr_args &args, const int64_t *carry_in) {
        return !args.recipe.overflow || gr_carry_in_fits(&args.recipe, carry_in);
    }

    GR_INLINE IntegerPrefix added(IntegerPrefix a, IntegerPrefix b) {
        return {a.sum + b.sum};
    }

    GR_METHOD Words words() const {
        return {{(uint32_t)sum, sum >> 32, 0}};
    }

    GR_INLINE IntegerPrefix of_words(Words found) {
        return {found.word[0] | found.word[1] << 32};
    }

    GR_INLINE bool is_nan(const gr_args &, Word) {
        return false;
    }

    GR_METHOD void add(const gr_args &args, Word x) {
        sum += (uint64_t)gr_integer_value(args.recipe.x_type, x);
    }

    // An overflow is left to the exact pass, which tells of it.
    GR_METHOD gr_result extend(const gr_args &args, Word x) {
        const uint64_t before = sum;
        add(args, x);
        if (!args.recipe.overflow)
            return {sum, true};
        const gr_type type = args.recipe.result_type;
        const uint64_t overflow =
            gr_overflow_of_add(gr_is_signed_integer(type), before, sum - before, sum);
        return {sum,
                (int64_t)overflow >= 0 && (gr_is_long_integer(type) ||
                                           gr_wide_fits(type, gr_wide_of_integer(GR_INT64, sum)))};
    }
};

GR_INLINE IntegerPrefix quick_form_of(IntegerPrefix start) {
    return start;
}

// Returns NULL if the line starts from zero.
GR_INLINE const int64_t *carry_in_of(const gr_scan_args &scan, uint32_t line) {
    return scan.carry_ins ? scan.carry_ins + (size_t)line * scan.job.recipe.state_words : nullptr;
}

// Clears `proved` if the first pass cannot start from there.
template <class Prefix>
GR_INLINE Prefix start_of_line(const gr_scan_args &scan, uint32_t line, bool &proved) {
    const int64_t *carry_in = carry_in_of(scan, line);
    if (!carry_in)
        return {};
    proved &= Prefix::can_start_from(scan.job, carry_in);
    return Prefix::of_carry_in(scan.job, carry_in);
}
