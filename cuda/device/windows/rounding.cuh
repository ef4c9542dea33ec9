// Rounds the totals of a few windows together. The usual ones, which are full and far from a tie,
// take straight code whose steps can overlap. One branch leads to all else.
#pragma once

#include "device/windows/kinds.cuh"

template <bool VALUE>
struct Truth {
    static constexpr bool IS = VALUE;
};

// Calls function(is_second, narrows), with the two choices of a kind's `quickly` as Truths.
template <class Kind, class Function>
GR_INLINE void with_choices(const gr_recipe &recipe, bool narrows, Function function) {
    const auto with_finalizer = [&](auto of_type) {
        if (recipe.finalizer[0] == Kind::SECOND)
            function(Truth<true>{}, of_type);
        else
            function(Truth<false>{}, of_type);
    };
    if (narrows)
        with_finalizer(Truth<true>{});
    else
        with_finalizer(Truth<false>{});
}

template <class Kind>
GR_INLINE Scaling scaling_of(const Framed &framed) {
    if constexpr (Kind::SURVEYS)
        return {framed.error, framed.frame.unit};
    return {};
}

template <class Kind, class Word = typename Kind::Word>
GR_NOINLINE Word round_alone(const gr_window_args &plan, typename Kind::Total total, int32_t count,
                             const Framed *framed) {
    const gr_recipe &recipe = plan.reduction.recipe;

    const gr_window_divisor divisor = gr_window_divisor_of(Kind::SURVEYS, count, plan.quick_ddof);
    Word word = 0;
    with_choices<Kind>(
        recipe, recipe.result_type != STAGED_TYPE<Word>, [&](auto second, auto narrows) {
            word = Kind::template quickly<decltype(second)::IS, decltype(narrows)::IS>(
                plan, total, divisor, scaling_of<Kind>(*framed));
        });
    if (is_there(word))
        return word;
    const gr_result result = Kind::slowly(recipe, total, count, framed);
    return result.proved ? word_of<Word>(gr_real_value(recipe.result_type, result.bits)) : word;
}

// Returns whether any of the windows stays unproved.
template <class Kind, bool COUNTS, int SIZE, class Word>
GR_INLINE bool round_together(const gr_window_args &plan,
                              const Counted<Kind, COUNTS> (&windows)[SIZE], Scaling scaling,
                              const Framed &framed, Word (&results)[SIZE]) {
    const gr_recipe &recipe = plan.reduction.recipe;
    const auto if_enough = [&](int i, Word word) {
        return COUNTS && windows[i].count < plan.tiles.min_count ? NAN_WORD<Word> : word;
    };
    if constexpr (!Kind::SUMS) {
        GR_UNROLL
        for (int i = 0; i < SIZE; i++)
            results[i] = if_enough(i, Kind::element_of(plan, windows[i].total));
        return false;
    } else {
        // Doubles are seldom rounded to another type, so that is left to `round_alone`.
        const bool narrows = recipe.result_type != STAGED_TYPE<Word>;
        bool is_done = true;
        with_choices<Kind>(recipe, sizeof(Word) == 4 && narrows, [&](auto second, auto of_type) {
            constexpr bool DIVIDES = Kind::SURVEYS || decltype(second)::IS;
            GR_UNROLL
            for (int i = 0; i < SIZE; i++) {
                const Word word =
                    Kind::template quickly<decltype(second)::IS, decltype(of_type)::IS>(
                        plan, windows[i].total, plan.full, scaling);
                const bool is_usual = (!DIVIDES || windows[i].count == plan.tiles.window) &
                                      (sizeof(Word) == 4 || !narrows);
                results[i] = if_enough(i, is_usual ? word : (Word)GR_UNPROVED);
                is_done &= is_there(results[i]);
            }
        });
        if (is_done)
            return false;
        bool is_unproved = false;
        GR_UNROLL
        for (int i = 0; i < SIZE; i++) {
            if (!is_there(results[i]))
                results[i] =
                    Kind::is_nan(windows[i].total)
                        ? NAN_WORD<Word>
                        : round_alone<Kind>(plan, windows[i].total, windows[i].count, &framed);
            is_unproved |= !is_there(results[i]);
        }
        return is_unproved;
    }
}
