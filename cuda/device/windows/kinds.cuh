// These are the ways in which a thread keeps the totals of rolling windows. Each kind has
//
//     Total                              of which all zeros is that of no elements
//     Total begin(plan, outset, middle)  readies it for a tile, and returns the middle's total
//     Total add(total, cell)             see RealCells
//     Total merge(total, total)
//     Word quickly<...>(plan, total, divisor, ...)   rounds with no branch, in the usual cases
//     gr_result slowly(plan, total, count, framed)   rounds all that the total proves
//
// `quickly` gives a Word that rounds to the results' type as the window does, or GR_UNPROVED. It is
// told whether the finalizer is the kind's SECOND one, and whether that type is narrower than a
// Word. A kind that is precise enough for the total of a tile has keep(total, gr_window_total) too.
#pragma once

#include "device/reducers/enclosures.cuh"
#include "device/windows/elements.cuh"

// This is a gr_survey in the making. In each word the greatest wins, and the shift goes by its
// rank.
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
        const bool is_finite = x << 1 < (Word)gr_infinity_bits(STAGED_TYPE<Word>) << 1;
        const Word size = is_finite ? x << 1 >> 1 : 0;
        Word lowest = 0;
        if constexpr (sizeof(Word) == 4)
            lowest = word_of<Word>(gr_lowest_bit32(real_in(size)));
        else
            lowest = word_of<Word>(gr_lowest_bit64(real_in(size)));
        *this = merge(*this, {x, (Word)~lowest, size, is_finite ? its_rank : 0});
    }

    GR_METHOD gr_survey found() const {
        return {real_in(shift), rank ? real_in((Word)~not_grain) : INFINITY, real_in(largest)};
    }
};

// What a tile's windows start from, besides their middle.
struct Outset {
    gr_survey survey;
    bool is_in_all; // the shift is in every window
};

// What a variance needs of its tile. It lies in memory, since only the rare paths read all of it.
struct Framed {
    gr_window_frame frame;
    gr_precision precision;
    gr_spread_error error;
    bool holds_shift;

    GR_METHOD gr_deviations begin(const gr_window_args &plan, Outset outset,
                                  const gr_window_total *middle, gr_precision of_kind) {
        const gr_recipe *recipe = &plan.reduction.recipe;
        const int32_t in_middle = middle ? middle->count : 0;
        gr_deviations sums = {};
        frame = in_middle > 0 ? gr_frame_of_middle(recipe, *middle, outset.survey, &sums)
                              : gr_window_frame_of(recipe->x_type == GR_FLOAT64, outset.survey);
        precision = of_kind;
        error = gr_spread_error_of(&frame, in_middle + plan.reach + plan.tiles.length, precision);
        holds_shift = outset.is_in_all || in_middle > 0;
        return sums;
    }

    GR_METHOD gr_result round(const gr_recipe &recipe, gr_deviations sums, int32_t count) const {
        return gr_round_deviations(&recipe, &frame, sums, count, precision, holds_shift);
    }
};

// What the rounding needs of a tile, which is nothing for most kinds.
struct Scaling {
    gr_spread_error error;
    double unit;
};

// The quotient is exact if a double holds it, and is otherwise on its own side of every tie.
GR_INLINE double quotient_of(double dividend, gr_window_divisor divisor) {
    const double near = dividend * divisor.inverse;
    return fma(fma(-near, divisor.value, dividend), divisor.inverse, near);
}

// Takes the float to which both ends round. If its low bits are zeros, it may be a tie of a 16-bit
// type, so it moves one place towards the ends, unless they are just that.
GR_INLINE uint32_t off_the_tie(float near, Bounds ends) {
    const uint32_t bits = gr_bits_of_float(near);
    const double size = fabsf(near);
    const bool is_beyond = (fabs(ends.lower) > size) & (fabs(ends.upper) > size);
    const bool is_within = (fabs(ends.lower) < size) & (fabs(ends.upper) < size);
    const bool is_exact = (fabs(ends.lower) == size) & (fabs(ends.upper) == size);
    return (bits & 0xFFF) != 0 || is_exact ? bits
           : is_beyond                     ? bits + 1
           : is_within                     ? bits - 1
                                           : (uint32_t)GR_UNPROVED;
}

// Takes a result that was rounded to float64.
template <class Word, bool NARROWS>
GR_INLINE Word word_if(const gr_window_args &plan, bool proved, double value) {
    if constexpr (sizeof(Word) == 4)
        proved &= !NARROWS && value == value && !gr_may_be_tie(gr_ties_of(GR_FLOAT32), value);
    else if constexpr (NARROWS)
        proved &= !gr_may_be_tie(gr_ties_of(plan.reduction.recipe.result_type), value);
    return proved ? word_of<Word>(value) : (Word)GR_UNPROVED;
}

// The kinds that add share this. Their cells hold the staged elements themselves.
template <class Word, bool SQUARES>
struct RealCells {
    static constexpr bool SUMS = true, SURVEYS = SQUARES;
    static constexpr gr_finalizer SECOND = SQUARES ? GR_DEVIATION : GR_MEAN;
    Word neutral = 0; // the cell that adds nothing

    GR_INLINE Word cell_of(Word x) {
        return x;
    }

    GR_INLINE Word element_in(Word cell) {
        return cell;
    }

    GR_INLINE bool has_element(Word cell) {
        return is_there(cell);
    }
};

// A sum of narrow floats lies between two doubles, which are mostly equal.
struct NarrowSums : RealCells<uint32_t, false> {
    using Word = uint32_t;
    using Total = Bounds;

    GR_METHOD Total begin(const gr_window_args &, Outset, const gr_window_total *middle,
                          Framed &) const {
        if (!middle)
            return {};
        const gr_enclosure sum = middle->sum;
        if (!gr_is_finite(sum.head))
            return {sum.head, sum.head};
        return {add_down(sum.head, add_down(sum.tail, -2 * sum.error_bound)),
                add_up(sum.head, add_up(sum.tail, 2 * sum.error_bound))};
    }

    GR_METHOD Total add(Total total, Word x) const {
        total.add(real_in(x));
        return total;
    }

    GR_INLINE Total merge(Total a, Total b) {
        return {add_down(a.lower, b.lower), add_up(a.upper, b.upper)};
    }

    // Rounding down makes a sum of zero negative, so its sign is that of the upper end. Dividing
    // makes it positive again, and zeros that differ then are those of a mean that underflows.
    template <bool IS_MEAN, bool NARROWS>
    GR_INLINE Word quickly(const gr_window_args &, Total total, gr_window_divisor divisor,
                           Scaling) {
        if constexpr (IS_MEAN)
            total = {quotient_of(total.lower, divisor), quotient_of(total.upper, divisor)};
        const float lower = (float)total.lower;
        const float upper = (float)total.upper;
        bool proved = lower == upper;
        if constexpr (IS_MEAN)
            proved &= gr_bits_of_float(lower) == gr_bits_of_float(upper);
        return !proved   ? (Word)GR_UNPROVED
               : NARROWS ? off_the_tie(upper, total)
                         : word_of<Word>(upper);
    }

    GR_INLINE gr_result slowly(const gr_recipe &recipe, Total total, int32_t count,
                               const Framed *) {
        return gr_round_window_sum(&recipe, total.enclosure(), count);
    }

    GR_INLINE bool is_nan(Total total) {
        return total.upper != total.upper;
    }
};

// A sum of doubles is a head, and bounds on what that lacks.
template <class Bits>
struct WideSums : RealCells<Bits, false> {
    using Word = Bits;
    using Total = LongSum;

    GR_METHOD Total begin(const gr_window_args &, Outset, const gr_window_total *middle,
                          Framed &) const {
        if (!middle)
            return {};
        const gr_enclosure sum = middle->sum;
        const double margin = 2 * sum.error_bound;
        return {sum.head, {add_down(sum.tail, -margin), add_up(sum.tail, margin)}};
    }

    GR_METHOD Total add(Total total, Word x) const {
        total.add(real_in(x));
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

    GR_INLINE void keep(Total total, const Framed &, gr_window_total &kept) {
        kept.sum = enclosure_of(total);
    }

    template <bool IS_MEAN, bool NARROWS>
    GR_INLINE Word quickly(const gr_window_args &plan, Total total, gr_window_divisor divisor,
                           Scaling) {
        double head = total.head;
        Bounds rest = total.errors;
        bool proved = true;
        if constexpr (IS_MEAN) {
            head = (total.head + rest.upper) * divisor.inverse;
            rest = {add_down(fma_down(-head, divisor.value, total.head), rest.lower),
                    add_up(fma_up(-head, divisor.value, total.head), rest.upper)};
            // A rest that underflows could still matter to a small mean.
            proved = (fabs(head) > 0x1p-900) | ((rest.lower == 0) & (rest.upper == 0));
            rest = {quotient_of(rest.lower, divisor), quotient_of(rest.upper, divisor)};
        }
        const double upper = head + rest.upper;
        return word_if<Word, NARROWS>(plan, proved & (head + rest.lower == upper), upper);
    }

    GR_INLINE gr_result slowly(const gr_recipe &recipe, Total total, int32_t count,
                               const Framed *) {
        return gr_round_window_sum(&recipe, enclosure_of(total), count);
    }

    GR_INLINE bool is_nan(Total total) {
        return total.head != total.head;
    }
};

// For narrow floats, S and Q are one double each.
struct NarrowSpreads : RealCells<uint32_t, true> {
    using Word = uint32_t;
    struct Total {
        double sum, squares;
    };

    double shift;

    GR_METHOD Total begin(const gr_window_args &plan, Outset outset, const gr_window_total *middle,
                          Framed &framed) {
        const gr_deviations sums = framed.begin(plan, outset, middle, plan.of_doubles);
        shift = framed.frame.shift;
        neutral = word_of<Word>(shift);
        return {sums.sum.high, sums.squares.head};
    }

    GR_METHOD Total add(Total total, Word x) const {
        const double distance = real_in(x) - shift;
        return {total.sum + distance, fma(distance, distance, total.squares)};
    }

    GR_INLINE Total merge(Total a, Total b) {
        return {a.sum + b.sum, a.squares + b.squares};
    }

    template <bool TAKES_ROOT, bool NARROWS>
    GR_INLINE Word quickly(const gr_window_args &, Total total, gr_window_divisor divisor,
                           Scaling scaling) {
        const double scaled = divisor.count * total.squares;
        const double doubt = fma(scaling.error.share, scaled, scaling.error.rest);
        double value = fma(-total.sum, total.sum, scaled) * divisor.inverse;
        double margin = doubt * divisor.inverse;
        if constexpr (TAKES_ROOT) {
            const double over_root = gr_inverse_root(value);
            value *= over_root;
            margin *= over_root;
        }
        const Bounds ends = {value - margin, value + margin};
        const float upper = (float)ends.upper;
        const Word word = NARROWS ? off_the_tie(upper, ends) : word_of<Word>(upper);
        return doubt == 0 ? 0 : (float)ends.lower == upper ? word : (Word)GR_UNPROVED;
    }

    GR_INLINE gr_result slowly(const gr_recipe &recipe, Total total, int32_t count,
                               const Framed *framed) {
        return framed->round(recipe, {{total.sum, 0}, {total.squares, 0}}, count);
    }

    GR_INLINE bool is_nan(Total total) {
        return !gr_is_finite(total.sum);
    }
};

template <class Bits>
struct WideSpreads : RealCells<Bits, true> {
    using Word = Bits;
    using Total = gr_deviations;

    double shift, scale;

    GR_METHOD Total begin(const gr_window_args &plan, Outset outset, const gr_window_total *middle,
                          Framed &framed) {
        const gr_deviations sums = framed.begin(plan, outset, middle, plan.of_pairs);
        scale = sizeof(Word) == 8 ? gr_inverse_of_power(framed.frame.unit) : 1;
        shift = framed.frame.shift * scale;
        this->neutral = word_of<Word>(framed.frame.shift);
        return sums;
    }

    GR_METHOD Total add(Total total, Word x) const {
        return gr_deviations_add(total, real_in(x), scale, shift);
    }

    GR_INLINE Total merge(Total a, Total b) {
        return gr_deviations_merge(a, b);
    }

    GR_INLINE void keep(Total total, const Framed &framed, gr_window_total &kept) {
        const gr_moments_total sums =
            gr_enclose_deviations(&framed.frame, total, kept.count, framed.precision);
        kept.sum = sums.sum;
        kept.squares = sums.squares;
    }

    template <bool TAKES_ROOT, bool NARROWS>
    GR_INLINE Word quickly(const gr_window_args &plan, Total total, gr_window_divisor divisor,
                           Scaling scaling) {
        const gr_result quick =
            gr_quick_deviations(TAKES_ROOT, total, divisor, scaling.error, scaling.unit);
        return word_if<Word, NARROWS>(plan, quick.proved, gr_double_of_bits(quick.bits));
    }

    GR_INLINE gr_result slowly(const gr_recipe &recipe, Total total, int32_t count,
                               const Framed *framed) {
        return framed->round(recipe, total, count);
    }

    GR_INLINE bool is_nan(Total total) {
        return !gr_is_finite(total.sum.high);
    }
};

// A cell is an ordered key. That of no element is zero, and that of a NaN beats every number's.
template <class Bits>
struct Extremes {
    using Word = Bits;
    using Total = Word;
    static constexpr bool SUMS = false, SURVEYS = false;
    static constexpr Word neutral = 0;
    static constexpr int KEY_SHIFT = 64 - 8 * sizeof(Word);
    static constexpr Word SIGN = (Word)1 << (8 * sizeof(Word) - 1);

    GR_METHOD Total begin(const gr_window_args &, Outset, const gr_window_total *middle,
                          Framed &) const {
        return middle ? (Word)(middle->key >> KEY_SHIFT) : 0;
    }

    GR_INLINE Word cell_of(Word x) {
        return x ^ (Word)((0 - (x >> (8 * sizeof(Word) - 1))) | SIGN);
    }

    GR_INLINE Word element_in(Word key) {
        return key ^ (Word)(((key >> (8 * sizeof(Word) - 1)) - 1) | SIGN);
    }

    GR_INLINE bool has_element(Word key) {
        return key != 0;
    }

    GR_METHOD Total add(Total total, Word key) const {
        return greatest(total, key);
    }

    GR_INLINE Total merge(Total a, Total b) {
        return greatest(a, b);
    }

    GR_INLINE void keep(Total total, const Framed &, gr_window_total &kept) {
        kept.key = (uint64_t)total << KEY_SHIFT;
    }

    // This is all its rounding.
    GR_INLINE Word element_of(const gr_window_args &plan, Total key) {
        const Word x = element_in(key);
        const Word sign = (Word)gr_staged_sign(&plan.reduction.recipe, STAGED_TYPE<Word>);
        return x == (Word)gr_nan_bits(STAGED_TYPE<Word>) ? x : x ^ sign;
    }
};

// A total, and with COUNTS how many elements it has. Without, every cell must have an element.
template <class Kind, bool COUNTS>
struct Counted {
    static constexpr int WORDS = sizeof(typename Kind::Total) / 4 + COUNTS;
    typename Kind::Total total;
    int32_t count;

    GR_INLINE Counted merge(Counted a, Counted b) {
        return {Kind::merge(a.total, b.total), COUNTS ? a.count + b.count : 0};
    }

    GR_METHOD void add(const Kind &kind, typename Kind::Word cell) {
        const bool counts = !COUNTS || Kind::has_element(cell);
        total = kind.add(total, counts ? cell : +kind.neutral);
        count += COUNTS && counts;
    }
};
