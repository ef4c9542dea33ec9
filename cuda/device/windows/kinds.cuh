// These are the ways in which a thread keeps the totals of rolling windows. Each kind has
//
//     Total                              of which all zeros is that of no elements
//     Total begin(plan, survey, middle)  readies it for a tile, and returns the middle's total
//     Total add(total, staged element)
//     Total merge(total, total)
//     Word round(plan, total, count)     rounds to the results' type as the window does, or is
//                                        GR_UNPROVED
//
// Those that are precise enough for the total of a tile have keep(total, gr_window_total) too.
#pragma once

#include "device/reducers/enclosures.cuh"
#include "device/windows/elements.cuh"

// This is a gr_survey in the making. In each word the greatest wins, and the shift goes by its rank.
template <class Word>
struct Survey {
    static constexpr int WORDS = 3 * sizeof(Word) / 4 + 1;
    Word shift, not_grain, largest;
    uint32_t rank;

    GR_INLINE Survey merge(Survey a, Survey b) {
        return {b.rank > a.rank ? b.shift : a.shift, greatest(a.not_grain, b.not_grain),
                sizeof(Word) == 8 ? greatest(a.largest, b.largest) : 0, greatest(a.rank, b.rank)};
    }

    GR_METHOD void add(Word x, uint32_t its_rank) {
        const Word size = x << 1 >> 1;
        Word lowest = 0;
        if constexpr (sizeof(Word) == 4)
            lowest = word_of<Word>(gr_lowest_bit32(real_in(size)));
        else
            lowest = word_of<Word>(gr_lowest_bit64(real_in(size)));
        if (size < gr_infinity_bits(STAGED_TYPE<Word>))
            *this = merge(*this, {x, ~lowest, size, its_rank});
    }

    GR_METHOD gr_survey found() const {
        return {real_in(shift), rank ? real_in((Word)~not_grain) : INFINITY, real_in(largest)};
    }
};

// What a tile's windows start from, besides their middle.
struct Outset {
    gr_survey survey;
    double first; // of the elements that enter
    int32_t steps;
};

template <class Word>
GR_INLINE Word word_of_result(const gr_recipe &recipe, gr_result result) {
    return result.proved ? word_of<Word>(gr_real_value(recipe.result_type, result.bits))
                         : (Word)GR_UNPROVED;
}

template <class Word>
GR_NOINLINE Word round_sum_slowly(const gr_recipe &recipe, gr_enclosure sum, int32_t count) {
    if (sum.head != sum.head)
        return (Word)gr_nan_bits(STAGED_TYPE<Word>);
    return word_of_result<Word>(recipe, gr_round_window_sum(&recipe, sum, count));
}

// Whether a result that was rounded to float64 can stand for the window in a Word.
template <class Word>
GR_INLINE bool can_round_again(gr_type type, double value) {
    return sizeof(Word) == 8 ? type == GR_FLOAT64 || !gr_may_be_tie(type, value)
                             : type == GR_FLOAT32 && !gr_may_be_tie(GR_FLOAT32, value);
}

// A float whose low bits are not all zero is no tie of a 16-bit type.
GR_INLINE bool is_clear_of_ties(float value) {
    return (gr_bits_of_float(value) & 0xFFF) != 0;
}

GR_NOINLINE double inverse_of(double value) {
    return 1 / value;
}

// Most windows have as many elements as the one before, so their divisor is kept.
struct Divisor {
    int32_t count = -1;
    double n = 0, value = 0, inverse = 0;

    GR_METHOD void set_for_mean(int32_t elements) {
        if (elements != count)
            *this = {elements, (double)elements, (double)elements, inverse_of(elements)};
    }

    GR_METHOD void set_for_variance(int32_t elements, double ddof) {
        if (elements == count)
            return;
        const double degrees = elements * (elements - ddof);
        *this = {elements, (double)elements, degrees, inverse_of(degrees)};
    }

    // The quotient is exact if a double holds it, and is otherwise on its own side of every tie.
    GR_METHOD double of(double dividend) const {
        const double near = dividend * inverse;
        return fma(fma(-near, value, dividend), inverse, near);
    }
};

// A sum of narrow floats lies between two doubles, which are mostly equal.
struct NarrowSums {
    using Word = uint32_t;
    using Total = Bounds;
    static constexpr bool SUMS = true, SURVEYS = false;
    Divisor divisor;

    GR_METHOD Total begin(const gr_window_args &, Outset, const gr_window_total *middle) const {
        if (!middle)
            return {};
        const gr_enclosure sum = middle->sum;
        if (!gr_is_finite(sum.head))
            return {sum.head, sum.head};
        return {add_down(sum.head, add_down(sum.tail, -2 * sum.error_bound)),
                add_up(sum.head, add_up(sum.tail, 2 * sum.error_bound))};
    }

    GR_METHOD Total add(Total total, Word x) const {
        total.add(real_in(is_there(x) ? x : 0));
        return total;
    }

    GR_INLINE Total merge(Total a, Total b) {
        return {add_down(a.lower, b.lower), add_up(a.upper, b.upper)};
    }

    GR_METHOD Word round(const gr_window_args &plan, Total total, int32_t count) {
        const gr_recipe &recipe = plan.reduction.recipe;
        Total value = total;
        if (recipe.finalizer[0] == GR_MEAN) {
            divisor.set_for_mean(count);
            value = {divisor.of(total.lower), divisor.of(total.upper)};
        }
        // Rounding down makes a zero negative, so the upper end has the sign. Zeros that differ
        // otherwise come from means that underflow.
        const float lower = (float)value.lower;
        const float upper = (float)value.upper;
        bool proved = lower == upper && (upper != 0 || value.lower == value.upper);
        if (recipe.result_type != GR_FLOAT32)
            proved &= is_clear_of_ties(upper) || (upper == value.upper && upper == value.lower);
        return proved ? word_of<Word>(upper)
                      : round_sum_slowly<Word>(recipe, total.enclosure(), count);
    }
};

// A sum of doubles is a head, and bounds on what that lacks.
template <class Bits>
struct WideSums {
    using Word = Bits;
    using Total = LongSum;
    static constexpr bool SUMS = true, SURVEYS = false;
    Divisor divisor;

    GR_METHOD Total begin(const gr_window_args &, Outset, const gr_window_total *middle) const {
        if (!middle)
            return {};
        const gr_enclosure sum = middle->sum;
        const double margin = 2 * sum.error_bound;
        return {sum.head, {add_down(sum.tail, -margin), add_up(sum.tail, margin)}};
    }

    GR_METHOD Total add(Total total, Word x) const {
        total.add(real_in(is_there(x) ? x : 0));
        return total;
    }

    GR_INLINE Total merge(Total a, Total b) {
        a.errors = NarrowSums::merge(a.errors, b.errors);
        a.add(b.head);
        return a;
    }

    GR_INLINE gr_enclosure enclosure_of(Total total) {
        return {total.head, total.errors.upper, total.errors.upper - total.errors.lower};
    }

    GR_METHOD void keep(Total total, gr_window_total &kept) const {
        kept.sum = enclosure_of(total);
    }

    GR_METHOD Word round(const gr_window_args &plan, Total total, int32_t count) {
        const gr_recipe &recipe = plan.reduction.recipe;
        double head = total.head;
        Bounds rest = total.errors;
        bool proved = true;
        if (recipe.finalizer[0] == GR_MEAN) {
            divisor.set_for_mean(count);
            head = (total.head + rest.upper) * divisor.inverse;
            rest = {add_down(fma_down(-head, divisor.n, total.head), rest.lower),
                    add_up(fma_up(-head, divisor.n, total.head), rest.upper)};
            // A rest that is small enough to underflow could still matter to a small mean.
            proved = fabs(head) > 0x1p-900 || (rest.lower == 0 && rest.upper == 0);
            rest = {divisor.of(rest.lower), divisor.of(rest.upper)};
        }
        const double upper = head + rest.upper;
        proved &= head + rest.lower == upper && can_round_again<Word>(recipe.result_type, upper);
        return proved ? word_of<Word>(upper)
                      : round_sum_slowly<Word>(recipe, enclosure_of(total), count);
    }
};

// Both kinds of variance start from this. The slow rounding reads the frame from memory.
struct Framed {
    gr_window_frame frame;
    gr_precision precision;
    bool holds_shift;

    GR_METHOD gr_deviations begin(const gr_window_args &plan, Outset outset,
                                  const gr_window_total *middle, gr_spread_error &error) {
        const gr_recipe *recipe = &plan.reduction.recipe;
        const int32_t in_middle = middle ? middle->count : 0;
        gr_deviations sums = {};
        frame = in_middle > 0 ? gr_frame_of_middle(recipe, *middle, outset.survey, &sums)
                              : gr_window_frame_of(recipe->x_type == GR_FLOAT64, outset.survey);
        holds_shift = outset.first == frame.shift;
        error = gr_spread_error_of(&frame, in_middle + 2 * plan.tiles.length, precision);
        return sums;
    }
};

template <class Word>
GR_NOINLINE Word round_spread_slowly(const gr_recipe &recipe, const Framed *framed,
                                     gr_deviations sums, int32_t count) {
    if (!gr_is_finite(sums.sum.high))
        return (Word)gr_nan_bits(STAGED_TYPE<Word>);
    return word_of_result<Word>(recipe,
                                gr_round_deviations(&recipe, &framed->frame, sums, count,
                                                    framed->precision, framed->holds_shift));
}

// For narrow floats, S and Q are one double each.
struct NarrowSpreads {
    using Word = uint32_t;
    struct Total {
        double sum, squares;
    };
    static constexpr bool SUMS = true, SURVEYS = true;
    Framed *framed;
    Word shift_bits;
    double shift;
    gr_spread_error error;
    Divisor divisor;

    GR_METHOD Total begin(const gr_window_args &plan, Outset outset,
                          const gr_window_total *middle) {
        framed->precision = gr_precision_of_doubles(outset.steps);
        const gr_deviations sums = framed->begin(plan, outset, middle, error);
        shift = framed->frame.shift;
        shift_bits = word_of<Word>(shift);
        return {sums.sum.high, sums.squares.head};
    }

    GR_METHOD Total add(Total total, Word x) const {
        const double distance = real_in(is_there(x) ? x : shift_bits) - shift;
        return {total.sum + distance, fma(distance, distance, total.squares)};
    }

    GR_INLINE Total merge(Total a, Total b) {
        return {a.sum + b.sum, a.squares + b.squares};
    }

    GR_METHOD Word round(const gr_window_args &plan, Total total, int32_t count) {
        const gr_recipe &recipe = plan.reduction.recipe;
        divisor.set_for_variance(count, recipe.ddof);
        const double scaled = divisor.n * total.squares;
        const double doubt = fma(error.share, scaled, error.rest);
        if (doubt == 0)
            return 0;
        double value = fma(-total.sum, total.sum, scaled) * divisor.inverse;
        double margin = doubt * divisor.inverse;
        if (recipe.finalizer[0] == GR_DEVIATION) {
            const double over_root = gr_inverse_root(value);
            value *= over_root;
            margin *= over_root;
        }
        const float upper = (float)(value + margin);
        const bool proved = (float)(value - margin) == upper &&
                            (recipe.result_type == GR_FLOAT32 || is_clear_of_ties(upper));
        return proved ? word_of<Word>(upper)
                      : round_spread_slowly<Word>(recipe, framed,
                                                  {{total.sum, 0}, {total.squares, 0}}, count);
    }
};

template <class Bits>
struct WideSpreads {
    using Word = Bits;
    using Total = gr_deviations;
    static constexpr bool SUMS = true, SURVEYS = true;
    Framed *framed;
    Word shift_bits;
    double shift, unit, ddof;
    gr_spread_error error;
    Divisor divisor;

    GR_METHOD Total begin(const gr_window_args &plan, Outset outset,
                          const gr_window_total *middle) {
        framed->precision = gr_precision_of_pairs(outset.steps);
        const gr_deviations sums = framed->begin(plan, outset, middle, error);
        unit = sizeof(Word) == 8 ? framed->frame.unit : 1;
        shift = framed->frame.shift * gr_inverse_of_power(unit);
        shift_bits = word_of<Word>(framed->frame.shift);
        ddof = gr_ddof_for_exact_degrees(plan.reduction.recipe.ddof, plan.tiles.window);
        return sums;
    }

    GR_METHOD Total add(Total total, Word x) const {
        const double scale = sizeof(Word) == 8 ? gr_inverse_of_power(unit) : 1;
        return gr_deviations_add(total, real_in(is_there(x) ? x : shift_bits), scale, shift);
    }

    GR_INLINE Total merge(Total a, Total b) {
        return gr_deviations_merge(a, b);
    }

    GR_METHOD void keep(Total total, gr_window_total &kept) const {
        const gr_moments_total sums =
            gr_enclose_deviations(&framed->frame, total, kept.count, framed->precision);
        kept.sum = sums.sum;
        kept.squares = sums.squares;
    }

    GR_METHOD Word round(const gr_window_args &plan, Total total, int32_t count) {
        const gr_recipe &recipe = plan.reduction.recipe;
        divisor.set_for_variance(count, ddof);
        const gr_result quick =
            gr_quick_deviations(recipe.finalizer[0] == GR_DEVIATION, total, divisor.n,
                                divisor.value, divisor.inverse, error, unit);
        const double value = gr_double_of_bits(quick.bits);
        return quick.proved && (sizeof(Word) == 8 || value == value) &&
                       can_round_again<Word>(recipe.result_type, value)
                   ? word_of<Word>(value)
                   : round_spread_slowly<Word>(recipe, framed, total, count);
    }
};

// The key of no element is zero, and that of the staged NaN beats every number's.
template <class Bits>
struct Extremes {
    using Word = Bits;
    using Total = Word;
    static constexpr bool SUMS = false, SURVEYS = false;
    static constexpr int KEY_SHIFT = 64 - 8 * sizeof(Word);
    static constexpr Word SIGN = (Word)1 << (8 * sizeof(Word) - 1);

    GR_METHOD Total begin(const gr_window_args &, Outset, const gr_window_total *middle) const {
        return middle ? (Word)(middle->key >> KEY_SHIFT) : 0;
    }

    GR_METHOD Total add(Total total, Word x) const {
        return greatest(total, (Word)(x & SIGN ? ~x : x | SIGN));
    }

    GR_INLINE Total merge(Total a, Total b) {
        return greatest(a, b);
    }

    GR_METHOD void keep(Total total, gr_window_total &kept) const {
        kept.key = (uint64_t)total << KEY_SHIFT;
    }

    GR_METHOD Word round(const gr_window_args &plan, Total key, int32_t) const {
        const Word x = key & SIGN ? key ^ SIGN : ~key;
        const Word sign = (Word)gr_staged_sign(&plan.reduction.recipe, STAGED_TYPE<Word>);
        return x == (Word)gr_nan_bits(STAGED_TYPE<Word>) ? x : x ^ sign;
    }
};

// A total, and how many elements it has.
template <class Kind>
struct Counted {
    static constexpr int WORDS = sizeof(typename Kind::Total) / 4 + 1;
    typename Kind::Total total;
    int32_t count;

    GR_INLINE Counted merge(Counted a, Counted b) {
        return {Kind::merge(a.total, b.total), a.count + b.count};
    }

    GR_METHOD void add(const Kind &kind, typename Kind::Word x) {
        total = kind.add(total, x);
        count += is_there(x);
    }
};

// The frame lies outside its kind, whose other members can then stay in registers.
template <class Kind>
GR_INLINE Kind kind_with(Framed &framed) {
    Kind kind = {};
    if constexpr (Kind::SURVEYS)
        kind.framed = &framed;
    return kind;
}
