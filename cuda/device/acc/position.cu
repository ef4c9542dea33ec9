// Extremes and their positions. Types of one width share a kernel, by way of their keys.
#include "device/acc/enclosures.cuh"
#include "device/walk/kernels.cuh"

// The generic loader's elements are moved to the top of their word, and so are the key masks.
template <class Word, bool GENERIC>
GR_INLINE Word key_of(const gr_args &args, Word bits, bool ranked) {
    if constexpr (GENERIC)
        bits <<= gr_key_shift(args.recipe.x_type);
    if constexpr (sizeof(Word) == 1)
        return ranked ? gr_ranked_key8(args.keys, bits) : gr_ordered_key8(args.keys, bits);
    else if constexpr (sizeof(Word) == 2)
        return ranked ? gr_ranked_key16(args.keys, bits) : gr_ordered_key16(args.keys, bits);
    else if constexpr (sizeof(Word) == 4)
        return ranked ? gr_ranked_key32(args.keys, bits) : gr_ordered_key32(args.keys, bits);
    else
        return ranked ? gr_ranked_key64(args.keys, bits) : gr_ordered_key64(args.keys, bits);
}

// Slabs of one job may take different kernels, so totals keep the key's own bits alone.
template <class Word>
GR_INLINE uint64_t at_the_top(const gr_args &args, Word key) {
    return (uint64_t)key << (64 - 8 * sizeof(Word)) & ~(uint64_t)0
                                                          << gr_key_shift(args.recipe.x_type);
}

template <class Word, bool GENERIC = false>
struct Extremes : Accumulator<Word, SelectionTotal, 1, GENERIC> {
    static constexpr bool HEAVY = sizeof(Word) == 1;
    Word highest = 0, lowest = (Word)-1;

    GR_METHOD void add(const gr_args &args, Element<Word> element) {
        Word key = key_of<Word, GENERIC>(args, element.x, false);
        highest = element.keep ? greatest(highest, key) : highest;
        lowest = element.keep ? least(lowest, key) : lowest;
    }

    GR_METHOD SelectionTotal total(const gr_args &args, uint32_t, uint32_t) const {
        return {{at_the_top(args, highest), at_the_top(args, (Word)~lowest)}, {}};
    }
};

template <class Word, bool GENERIC = false>
struct Position : Accumulator<Word, SelectionTotal, 1, GENERIC> {
    static constexpr bool RANKED = true;
    Word best = 0;
    uint32_t rank = ~0U;

    GR_METHOD void add(const gr_args &args, Element<Word> element) {
        Word key = key_of<Word, GENERIC>(args, element.x, true);
        bool wins = element.keep & ((key > best) | ((key == best) & (element.rank < rank)));
        best = wins ? key : best;
        rank = wins ? element.rank : rank;
    }

    GR_METHOD SelectionTotal total(const gr_args &args, uint32_t output, uint32_t count) const {
        uint64_t position = (uintptr_t)origin_of(args, GR_POSITIONS, output) + rank;
        return {{at_the_top(args, best), count != 0 ? ~position : 0}, {}};
    }
};

// Comparing floats as floats takes half the integer operations that making their keys does.
template <class Values>
struct RealPosition : Accumulator<typename Values::Word, SelectionTotal> {
    using Word = typename Values::Word;
    using Real = decltype(Values::value(GR_FLOAT64, 0));
    static constexpr bool RANKED = true;
    static constexpr bool HEAVY = sizeof(Word) == 4;
    Real best = -(Real)INFINITY; // negated, if the least wins
    uint32_t rank = ~0U, nan_rank = ~0U;

    GR_METHOD void add(const gr_args &args, Element<Word> element) {
        Real value = Values::value(args.recipe.x_type, element.x) * (args.keys.flip ? -1 : 1);
        bool wins = element.keep & ((value > best) | ((value == best) & (element.rank < rank)));
        best = wins ? value : best;
        rank = wins ? element.rank : rank;
        nan_rank = (element.keep & (value != value)) ? least(nan_rank, element.rank) : nan_rank;
    }

    GR_METHOD SelectionTotal total(const gr_args &args, uint32_t output, uint32_t count) const {
        Word key = key_of<Word, false>(args, Values::bits_of(args.keys.flip ? -best : best), true);
        bool has_nan = nan_rank != ~0U;
        Position<Word> same;
        same.best = has_nan ? (Word)-1 : count != 0 ? key : 0;
        same.rank = has_nan ? nan_rank : rank;
        return same.total(args, output, count);
    }
};

using AnyExtremes = Extremes<uint64_t, true>;
using AnyPosition = Position<uint64_t, true>;

GR_WIDTH_KERNELS(extremes, Extremes)
GR_ELEMENT_KERNELS(extremes_any, AnyExtremes)
GR_REAL_KERNELS(position, RealPosition)
GR_WIDTH_KERNELS(position, Position)
GR_ELEMENT_KERNELS(position_any, AnyPosition)
