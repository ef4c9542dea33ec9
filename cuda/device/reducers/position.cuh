// These running values find the first position of the least or of the greatest element.
#pragma once

#include "device/load/values.cuh"
#include "device/reducers/keys.cuh"
#include "device/walk/kernels.cuh"

template <class Word, bool GENERIC = false>
struct Position : Running<GR_POSITION, Word, GENERIC> {
    Word best = 0;
    uint32_t rank = ~0U;

    GR_METHOD void add(const gr_args &args, Element<Word> element) {
        Word key = key_of<Word, GENERIC>(args, element.x, true);
        bool wins = element.keep & ((key > best) | ((key == best) & (element.rank < rank)));
        best = wins ? key : best;
        rank = wins ? element.rank : rank;
    }

    GR_METHOD Total<GR_POSITION> total(const gr_args &args, uint32_t output, uint32_t count) const {
        uint64_t position = (uintptr_t)origin_of(args, GR_POSITIONS, output) + rank;
        return {{at_the_top(args, best), count != 0 ? ~position : 0}, 0};
    }
};

// Comparing floats as floats takes half the integer operations that making their keys does.
template <class Values>
struct RealPosition : Running<GR_POSITION, typename Values::Word> {
    using Word = typename Values::Word;
    using Real = decltype(Values::value(GR_FLOAT64, 0));
    static constexpr bool HEAVY = sizeof(Word) == 4;
    Real best = -(Real)INFINITY; // negated, if the least wins
    uint32_t rank = ~0U, nan_rank = ~0U;

    GR_METHOD void add(const gr_args &args, Element<Word> element) {
        Real value = Values::value(args.recipe.x_type, element.x) * (args.slab.keys.flip ? -1 : 1);
        bool wins = element.keep & ((value > best) | ((value == best) & (element.rank < rank)));
        best = wins ? value : best;
        rank = wins ? element.rank : rank;
        nan_rank = (element.keep & (value != value)) ? least(nan_rank, element.rank) : nan_rank;
    }

    GR_METHOD Total<GR_POSITION> total(const gr_args &args, uint32_t output, uint32_t count) const {
        Word key =
            key_of<Word, false>(args, Values::bits_of(args.slab.keys.flip ? -best : best), true);
        bool has_nan = nan_rank != ~0U;
        Position<Word> same;
        same.best = has_nan ? (Word)-1 : count != 0 ? key : 0;
        same.rank = has_nan ? nan_rank : rank;
        return same.total(args, output, count);
    }
};

using AnyPosition = Position<uint64_t, true>;

// Finds the first or the last element, among members that come in any order.
struct Ends : Running<GR_POSITION, uint64_t, true> {
    gr_position_total end = {0, 0};

    GR_METHOD void add(const gr_args &args, Element<uint64_t> element) {
        const uint64_t position = (uintptr_t)args.slab.operand[GR_POSITIONS].data + element.rank;
        if (element.keep)
            end = gr_position_merge(
                end, 0, gr_total_of_end(args.recipe.finalizer[0], position, element.x), 0);
    }

    GR_METHOD ::Total<GR_POSITION> total(const gr_args &, uint32_t, uint32_t) const {
        return {end, 0};
    }
};
