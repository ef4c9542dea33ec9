// In the exact pass, a block reads its unproved outputs again, and sums them into integer states
// in shared memory.
//
// The states are interleaved word by word, one for each lane of a warp or for every other, and the
// two halves of a word are two limbs. So a warp's atomics never meet. States serve different
// outputs, or the same one and are added up at the end.
#pragma once

#include "device/exact/shared_limbs.cuh"
#include "device/load/loader.cuh"
#include "device/walk/merge.cuh"
#include "reducers/in_place.h"

GR_INLINE gr_split32 split_float(uint32_t bits) {
    return gr_split_float32(bits);
}

GR_INLINE gr_split64 split_float(uint64_t bits) {
    return gr_split_float64(bits);
}

// Adds a float32 or a float64, and perhaps its square, straight from its bits. A norm needs only
// that.
template <class Word, bool SQUARES>
GR_INLINE void add_real(const SharedState &state, uint32_t second_start, Word bits,
                        bool only_square = false) {
    constexpr gr_type TYPE = sizeof(Word) == 4 ? GR_FLOAT32 : GR_FLOAT64;
    constexpr int FRACTION = sizeof(Word) == 4 ? 23 : 52;
    const Word magnitude = bits & (Word)(gr_sign_bit(TYPE) - 1);
    if ((uint32_t)(magnitude >> FRACTION) == gr_infinity_bits(TYPE) >> FRACTION) {
        const bool is_nan = gr_is_nan(TYPE, bits);
        const uint32_t word = is_nan ? GR_NAN_WORD : GR_PLUS_INFINITY_WORD;
        atomic_add(state.first + (word + (!is_nan && bits != magnitude)) * state.stride, 1U);
        if constexpr (SQUARES)
            atomic_add(state.first + (second_start + word) * state.stride, 1U);
        return;
    }
    const auto [significand, position, negative] = split_float(bits);
    const Word with_sign = negative ? 0 - significand : significand;
    if (!only_square)
        state.add<FRACTION + 1>(GR_FIRST_LIMB, position,
                                sizeof(Word) == 4 ? (int32_t)with_sign : (int64_t)with_sign);
    if constexpr (SQUARES) {
        constexpr int PART = 53;
        const uint32_t word = second_start + GR_FIRST_LIMB;
        const uint64_t low = (uint64_t)significand * significand;
        state.add<PART>(word, 2 * position, (int64_t)(low & (((uint64_t)1 << PART) - 1)));
        if constexpr (TYPE == GR_FLOAT64)
            state.add<PART>(
                word, 2 * position + PART,
                (int64_t)(gr_multiply_high(significand, significand) << (64 - PART) | low >> PART));
    }
}

// This is the loop for plain floats. It returns the first position that it leaves.
template <class Loader, bool SQUARES, int ITEMS>
GR_INLINE uint32_t add_full_batches(const gr_args &args, Strided<true> items, uint32_t end,
                                    const SharedState &state, uint32_t &count) {
    using Word = typename Loader::Word;
    const uint32_t second_start = args.recipe.sum[1].start;
    GR_NO_UNROLL
    for (; items.position + (ITEMS - 1) * items.step < end; items.position += ITEMS * items.step) {
        Batch<Word, 1, ITEMS> batch;
        Loader::load_unmasked(args, items, batch);
        batch.for_all([&](int, Element<Word> element) {
            if constexpr (sizeof(Word) == 2)
                add_real<uint32_t, SQUARES>(state, second_start,
                                            args.recipe.x_type == GR_FLOAT16
                                                ? gr_bits_of_float(float_of_half(element.x))
                                                : (uint32_t)element.x << 16);
            else
                add_real<Word, SQUARES>(state, second_start, element.x);
        });
        count += ITEMS;
    }
    return items.position;
}

// A thread has few elements of a short output, so smaller batches follow the large ones.
template <class Loader, bool SQUARES>
GR_INLINE uint32_t add_plain_reals(const gr_args &args, Strided<true> items, uint32_t end,
                                   const SharedState &state, uint32_t &count) {
    constexpr int ITEMS = GR_BYTES_IN_FLIGHT / sizeof(typename Loader::Word) / (SQUARES ? 2 : 1);
    items.position = add_full_batches<Loader, SQUARES, ITEMS>(args, items, end, state, count);
    if constexpr (ITEMS > 8)
        return add_full_batches<Loader, SQUARES, 4>(args, items, end, state, count);
    else
        return items.position;
}

// Adds one element of any type to a state.
template <class Total>
GR_INLINE void add_element(const gr_recipe &recipe, const SharedState &state, uint64_t x,
                           uint64_t y) {
    if constexpr (Total::SUMS == 1) {
        const gr_sum_layout only = {0, 0, recipe.sum[0].lowest};
        state.add(gr_term_of_double(gr_real_value(recipe.x_type, x), only));
    } else {
        const gr_factor factor = gr_factor_of(recipe.y_type, Total::WEIGHS ? y : x);
        const gr_term_pair product =
            gr_terms_of_product(gr_factor_of(recipe.x_type, x), factor, recipe.sum[1]);
        state.add(product.term[0]);
        state.add(product.term[1]);
        if (recipe.finalizer[0] != GR_DOT)
            state.add(gr_term_of_factor(factor, recipe.sum[0]));
    }
}

// Adds this thread's share of one output: the elements `at`, `at + step` and so on. Only a TUNED
// pass has the loop for plain floats, which with squares is too long to compile into every walk.
template <class Total, class Loader, bool TUNED>
GR_INLINE void add_exactly(const gr_args &args, uint32_t output, uint32_t at, uint32_t step,
                           uint32_t end, const SharedState &state) {
    constexpr int ITEMS = TUNED ? 4 : 2;
    const gr_recipe recipe = args.recipe;
    const Origin origin = origin_for(args, output);
    uint32_t count = 0;
    if constexpr (TUNED && !Total::WEIGHS && Loader::READS_ARRAYS) {
        using Narrow = typename Loader::template Typed<uint32_t>;
        using Wide = typename Loader::template Typed<uint64_t>;
        using Half = typename Loader::template Typed<uint16_t>;
        if (args.exact.has_plain_reals && gr_type_size(recipe.x_type) == 2)
            at = add_full_batches<Half, Total::SUMS == 2, 8>(args, {origin, at, step}, end, state,
                                                             count);
        else if (args.exact.has_plain_reals)
            at = recipe.x_type == GR_FLOAT32
                     ? add_plain_reals<Narrow, Total::SUMS == 2>(args, {origin, at, step}, end,
                                                                 state, count)
                     : add_plain_reals<Wide, Total::SUMS == 2>(args, {origin, at, step}, end, state,
                                                               count);
    }

    for (; at < end; at += ITEMS * step) {
        Batch<uint64_t, 1, ITEMS> batch;
        batch.keep_within(step, end - at);
        Loader::load(args, Scattered<ITEMS>(origin, at, step, end), batch);
        count += batch.kept_count();

        GR_NO_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            if (batch.kept_elements(i))
                add_element<Total>(recipe, state, batch.x[0][0], batch.y[0][0]);
            // Moving the elements down keeps them in registers without unrolling this loop.
            GR_UNROLL
            for (int next = 1; next < ITEMS; next++) {
                batch.x[next - 1] = batch.x[next];
                batch.y[next - 1] = batch.y[next];
            }
        }
    }
    atomic_add(state.first + GR_COUNT_WORD * state.stride, count);
}

// Moves up to `count` of the lowest set bits out of `bits`.
GR_INLINE uint32_t take_lowest(uint32_t &bits, int count) {
    const uint32_t before = bits;
    GR_NO_UNROLL
    for (; count > 0 && bits != 0; count--)
        bits &= bits - 1;
    return before ^ bits;
}

// Returns the position of the n-th lowest set bit.
GR_INLINE uint32_t nth_one(uint32_t bits, uint32_t n) {
    take_lowest(bits, (int)n);
    return count_ones((bits & (0 - bits)) - 1);
}

// These name the outputs that the bits of a mask stand for: neighbours, or those of a list.
struct Outputs {
    uint32_t first;
    const uint32_t *listed = nullptr; // how far each is from `first`

    GR_METHOD uint32_t nth(uint32_t mask, uint32_t n) const {
        const uint32_t bit = nth_one(mask, n);
        return first + (listed ? listed[bit] : bit);
    }
};

// Splitting a limb keeps what any one block adds to a word of a global state below 2^33.
GR_INLINE void add_word_atomically(const gr_recipe &recipe, int64_t *state, int word,
                                   int64_t value) {
    const gr_sum_layout layout = word < recipe.sum[0].words ? recipe.sum[0] : recipe.sum[1];
    bool splits = word >= layout.start + GR_FIRST_LIMB && word + 1 < layout.start + layout.words;
    add_term_atomically(state,
                        {word, {splits ? (uint32_t)value : value, splits ? value >> 32 : 0}});
}

// The states take whole warps, for the shuffles that add them up.
GR_INLINE uint32_t padded_words(int words, int lanes) {
    return (words * lanes + GR_WARP - 1) / GR_WARP * GR_WARP;
}

// The whole block calls these two. The first empties the states, and returns this thread's.
GR_INLINE SharedState begin_states(int words, int lanes) {
    const uint32_t thread = thread_index();
    sync_block();
    for (uint32_t i = thread; i < padded_words(words, lanes); i += GR_BLOCK)
        shared_array<int64_t>()[i] = (int64_t)((uint64_t)EMPTY_LIMB << 32 | EMPTY_LIMB);
    sync_block();
    return {shared_array<uint32_t>() + 2 * (thread % lanes) + thread / (GR_WARP / 2) % 2,
            2U * lanes};
}

// The second adds up the states that lie `width` apart.
GR_INLINE void end_states(int words, int lanes, uint32_t width) {
    int64_t *states = shared_array<int64_t>();
    sync_block();
    for (uint32_t i = thread_index(); i < padded_words(words, lanes); i += GR_BLOCK) {
        int64_t word =
            value_of_limb((uint32_t)states[i]) + value_of_limb((uint32_t)(states[i] >> 32));
        for (uint32_t distance = width; distance < (uint32_t)lanes; distance *= 2)
            word += shuffle_words<2>(word, distance);
        states[i] = word;
    }
    sync_block();
}

// Sums the outputs of `mask` at once, each over range_of(output). Afterwards
// state i holds the sum of the i-th of them, for a block to round or to add to a global state.
template <class Total, class Loader, bool TUNED, class RangeOf>
GR_INLINE void sum_exactly(const gr_args &args, Outputs which, uint32_t mask, RangeOf range_of,
                           int words, int lanes) {
    const uint32_t thread = thread_index();
    const uint32_t outputs = count_ones(mask);
    uint32_t width = 1;
    while (width < outputs)
        width *= 2;
    const SharedState state = begin_states(words, lanes);
    if (thread % width < outputs) {
        const uint32_t output = which.nth(mask, thread % width);
        const Range range = range_of(output);
        add_exactly<Total, Loader, TUNED>(args, output, range.begin + thread / width,
                                          GR_BLOCK / width, range.end, state);
    }
    end_states(words, lanes, width);
}

// Only the results of groups can be added to their cells.
template <class Total, bool OF_GROUPS>
GR_INLINE void store_state(const gr_args &args, uint32_t output, const int64_t *state, int stride) {
    store_results<Total::RESULTS>(args, output, [&](gr_finalizer finalizer) {
        if (OF_GROUPS && args.recipe.adds_to_out)
            return gr_result{gr_round_state_onto(&args.recipe, state, stride,
                                                 initial_at(args, origin_of(args, GR_OUT, output))),
                             true};
        return gr_result{Total::SUMS == 2
                             ? gr_round_two_sums(&args.recipe, finalizer, state, stride)
                             : gr_round_one_sum(&args.recipe, finalizer, state, stride),
                         true};
    });
}

GR_INLINE void count_exact_outputs(const gr_args &args, uint32_t mask) {
    if (args.exact.counter && thread_index() == 0)
        atomic_add(reinterpret_cast<int64_t *>(args.exact.counter), (int64_t)count_ones(mask));
}

// Sums the outputs of `mask`, each over range_of(output). It adds each to
// state_of(output), or rounds it if that is NULL. The whole block must call it.
template <class Total, class Loader, bool TUNED, bool OF_GROUPS = false, class RangeOf,
          class StateOf>
GR_INLINE void sum_and_end(const gr_args &args, Outputs which, uint32_t mask, RangeOf range_of,
                           StateOf state_of) {
    const int words = args.recipe.state_words;
    const int lanes = Total::SUMS == 2 ? gr_state_lanes(words) : GR_WARP;
    const uint32_t lane = thread_index() % lanes;
    const int64_t *lane_state = shared_array<int64_t>() + lane;
    while (mask != 0) {
        uint32_t now = take_lowest(mask, least<int>(args.exact.together, lanes));
        sum_exactly<Total, Loader, TUNED>(args, which, now, range_of, words, lanes);
        if (lane >= count_ones(now))
            continue;
        uint32_t output = which.nth(now, lane);
        if (int64_t *state = state_of(output)) {
            GR_NO_UNROLL
            for (int word = thread_index() / lanes; word < words; word += GR_BLOCK / lanes)
                add_word_atomically(args.recipe, state, word, lane_state[word * lanes]);
        } else if (thread_index() == lane) {
            store_state<Total, OF_GROUPS>(args, output, lane_state, lanes);
        }
    }
}

GR_INLINE int64_t *state_at_out(const gr_args &args, uint32_t output) {
    return args.ending == GR_TO_STATES ? (int64_t *)origin_of(args, GR_OUT, output) : nullptr;
}

// The same for one range of all the outputs. For GR_TO_PARTIALS the sums go to the states in
// scratch.
template <class Total, class Loader, bool TUNED = true>
GR_NOINLINE void exact_pass(const gr_args &args, Outputs which, uint32_t mask, Range range) {
    sum_and_end<Total, Loader, TUNED>(
        args, which, mask, [&](uint32_t) { return range; },
        [&](uint32_t output) {
            return args.ending == GR_TO_PARTIALS
                       ? args.partials.states + (size_t)output * args.recipe.state_words
                       : state_at_out(args, output);
        });
}

// Returns whether this block is the last of `parts` to have added to some states. It then sees what
// the others have added.
GR_INLINE bool is_last_to_finish(uint32_t *ticket, uint32_t parts) {
    fence_device();
    sync_block();
    if (!any_in_block(thread_index() == 0 && atomic_add(ticket, 1U) == parts - 1))
        return false;
    fence_device();
    return true;
}

// Rounds the outputs `first` + (the bits of `mask`), whose states lie side by side from `states`
// on.
template <class Total, bool OF_GROUPS = false>
GR_INLINE void store_states(const gr_args &args, uint32_t first, uint32_t mask,
                            const int64_t *states) {
    const uint32_t thread = thread_index();
    const int words = args.recipe.state_words;
    const int lanes = gr_state_lanes(words);
    const uint32_t lane = thread % lanes;
    int64_t *state = shared_array<int64_t>() + lane;
    while (mask != 0) {
        const uint32_t now = take_lowest(mask, lanes);
        const bool works = lane < count_ones(now);
        const uint32_t place = works ? nth_one(now, lane) : 0;
        for (int word = thread / lanes; works && word < words; word += GR_BLOCK / lanes)
            state[word * lanes] = load_fresh(&states[place * words + word]);
        sync_block();
        if (works && thread == lane)
            store_state<Total, OF_GROUPS>(args, first + place, state, lanes);
        sync_block();
    }
}

// Bit j of `unproved` stands for the tile's output `place` + j · `step`. However scattered they
// are, the unproved outputs are numbered, and take the pass in full bunches.
template <class Total, class Loader>
GR_NOINLINE void exact_pass_over_tile(const gr_args &args, uint32_t unproved, uint32_t place,
                                      uint32_t step) {
    GR_SHARED uint32_t count, listed[GR_BUNCH];
    if (thread_index() == 0)
        count = 0;
    sync_block();
    uint32_t number = unproved != 0 ? atomic_add(&count, count_ones(unproved)) : 0;
    sync_block();
    for (uint32_t start = 0; start < count; start += GR_BUNCH) {
        for (; unproved != 0 && number < start + GR_BUNCH; unproved &= unproved - 1)
            listed[number++ - start] = place + nth_one(unproved, 0) * step;
        const uint32_t mask = ~0U >> (GR_BUNCH - least<uint32_t>(count - start, GR_BUNCH));
        count_exact_outputs(args, mask);
        // The pass starts with a barrier, before it reads the list.
        exact_pass<Total, Loader, Total::SUMS == 1>(
            args, {tile_index() * args.grid.tile_outputs, listed}, mask, range_of_block(args));
        sync_block();
    }
}

// Ends a block of the first stage. It gives the exact pass the unproved outputs that it owns, or
// readies the second stage's list of them.
template <class Total, class Loader>
GR_INLINE void resolve_unproved(const gr_args &args, uint32_t unproved, uint32_t place,
                                uint32_t step) {
    if constexpr (Total::ENCLOSES) {
        if (args.ending != GR_TO_PARTIALS) {
            if (any_in_block(unproved != 0))
                exact_pass_over_tile<Total, typename Loader::Generic>(args, unproved, place, step);
        } else if (split_index() == 0) {
            for (uint32_t i = tile_index() * GR_BLOCK + thread_index();
                 i < args.partials.words_to_clear; i += tile_count() * GR_BLOCK)
                args.partials.listed_count[i] = 0;
        }
    }
}
