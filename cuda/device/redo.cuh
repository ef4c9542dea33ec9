// The exact pass: a block sums outputs in doubt again, into integer states in shared memory.
//
// The states, usually one for each lane of a warp, are interleaved word by word, so that a warp's
// atomics never meet. They serve different outputs, or the same one and are added up at the end.
#ifndef GR_DEVICE_REDO_CUH
#define GR_DEVICE_REDO_CUH

#include "device/batch.cuh"
#include "device/merge.cuh"

GR_INLINE void shared_add(int64_t *word, int64_t value) {
    uint32_t *halves = reinterpret_cast<uint32_t *>(word);
    add_in_halves(&halves[0], &halves[1], value);
}

// Adds this thread's share of one output's range: the elements `first`, `first + step` and so on.
template <class Total>
GR_INLINE void add_exactly(const gr_args &args, uint32_t output, Range range, uint32_t first,
                           uint32_t step, int64_t *state, int lanes) {
    constexpr int ITEMS = Total::HAS_Y ? 4 : 8;
    const gr_recipe recipe = args.recipe;
    const auto add = [&](const gr_term &term) {
        GR_UNROLL
        for (int digit = 0; digit < GR_TERM_DIGITS; digit++)
            if (term.digit[digit] != 0)
                shared_add(&state[(term.word + digit) * lanes], term.digit[digit]);
    };
    Origins<1> origins = {{output}, {0}};
    origins.place(args);
    uint32_t count = 0;

    for (uint32_t at = range.begin + first; at < range.end; at += ITEMS * step) {
        Scattered<ITEMS, 1> items = {origins, {}};
        Batch<AnyInputs<Total::HAS_Y>, 1, ITEMS> batch;
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            items.position[i] = least(at + i * step, range.end - 1);
            batch.keep_elements(i, at + i * step < range.end);
        }
        batch.load(args, items);
        count += batch.kept_count();

        GR_NO_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            if (batch.kept_elements(i))
                Total::add_terms(recipe, batch.x[0][0], batch.y[0][0], add);
            // Moving the elements down keeps them in registers without unrolling this loop.
            GR_UNROLL
            for (int next = 1; next < ITEMS; next++) {
                batch.x[next - 1] = batch.x[next];
                batch.y[next - 1] = batch.y[next];
            }
        }
    }
    shared_add(&state[GR_COUNT_WORD * lanes], count);
}

// Moves up to `count` of the lowest set bits out of `bits`.
GR_INLINE uint32_t take_lowest(uint32_t &bits, int count) {
    const uint32_t before = bits;
    GR_NO_UNROLL
    for (; count > 0 && bits != 0; count--)
        bits &= bits - 1;
    return before ^ bits;
}

// The position of the n-th lowest set bit.
GR_INLINE uint32_t nth_one(uint32_t bits, uint32_t n) {
    take_lowest(bits, (int)n);
    return count_ones((bits & (0 - bits)) - 1);
}

// Splitting a limb keeps what any one block adds to a word of a global state below 2^33.
GR_INLINE void add_word_atomically(const gr_recipe &recipe, int64_t *state, int word,
                                   int64_t value) {
    const gr_section second = gr_second_section(&recipe);
    const gr_section section = word < second.start ? gr_first_section(&recipe) : second;
    bool splits = word >= section.start + GR_FIRST_LIMB && word + 1 < section.start + section.words;
    add_term_atomically(state,
                        {word, {splits ? (uint32_t)value : value, splits ? value >> 32 : 0}});
}

// Sums the outputs `first` + (the bits of `mask`) at once. Afterwards state i holds the sum of the
// i-th of them, for a block to round or to add to a global state.
template <class Total>
GR_INLINE void sum_exactly(const gr_args &args, uint32_t first, uint32_t mask, Range range,
                           int words, int lanes) {
    int64_t *states = shared_array<int64_t>();
    const uint32_t thread = thread_index();
    const uint32_t outputs = count_ones(mask);
    // Whole warps, for the shuffles.
    const uint32_t slots = (words * lanes + GR_WARP - 1) / GR_WARP * GR_WARP;
    uint32_t width = 1;
    while (width < outputs)
        width *= 2;

    sync_block();
    for (uint32_t i = thread; i < slots; i += GR_BLOCK)
        states[i] = 0;
    sync_block();
    if (thread % width < outputs)
        add_exactly<Total>(args, first + nth_one(mask, thread % width), range, thread / width,
                           GR_BLOCK / width, states + thread % lanes, lanes);
    sync_block();
    for (uint32_t i = thread; i < slots; i += GR_BLOCK) {
        int64_t word = states[i];
        for (uint32_t distance = width; distance < (uint32_t)lanes; distance *= 2)
            word += shuffle_words<2>(word, distance);
        states[i] = word;
    }
    sync_block();
}

template <class Total>
GR_INLINE void store_state(const gr_args &args, uint32_t output, const int64_t *state, int stride) {
    store_results<Total::RESULTS>(args, output, [&](gr_finish finish) {
        return gr_result{Total::round_state(args.recipe, finish, state, stride), true};
    });
}

GR_INLINE void count_redone(const gr_args &args, uint32_t mask) {
    if (args.redone && thread_index() == 0)
        atomic_add(reinterpret_cast<int64_t *>(args.redone), (int64_t)count_ones(mask));
}

// Redoes `range` of the outputs `first` + (the bits of `mask`). The whole block must call it.
// For GR_TO_PARTIALS the sums go to the ledger's states.
template <class Total>
GR_OUTLINE void redo_bunch(const gr_args &args, uint32_t first, uint32_t mask, Range range) {
    const int words = gr_state_words(&args.recipe);
    const int lanes = Total::HAS_Y ? gr_state_lanes(words) : GR_WARP;
    const uint32_t lane = thread_index() % lanes;
    const int64_t *own = shared_array<int64_t>() + lane;
    while (mask != 0) {
        uint32_t now = take_lowest(mask, args.redo_singly ? 1 : lanes);
        sum_exactly<Total>(args, first, now, range, words, lanes);
        if (lane >= count_ones(now))
            continue;
        uint32_t output = first + nth_one(now, lane);
        if (args.ending != GR_TO_RESULTS) {
            int64_t *state = args.ending == GR_TO_STATES
                                 ? (int64_t *)origin_of(args, GR_OUT, output)
                                 : args.ledger.states + (size_t)output * words;
            for (int word = thread_index() / lanes; word < words; word += GR_BLOCK / lanes)
                add_word_atomically(args.recipe, state, word, own[word * lanes]);
        } else if (thread_index() == lane) {
            store_state<Total>(args, output, own, lanes);
        }
    }
}

// Collects the doubts of a block's threads, one mask a bunch. Bit j of `doubts` stands for the
// tile's output `place` + j · `step`.
GR_INLINE const uint32_t *collect_doubts(uint32_t doubts, uint32_t place, uint32_t step) {
    constexpr int BUNCHES = GR_BLOCK * GR_THREAD_COLUMNS / GR_BUNCH;
    GR_SHARED uint32_t masks[BUNCHES];
    if (thread_index() < BUNCHES)
        masks[thread_index()] = 0;
    sync_block();
    for (; doubts != 0; doubts >>= 1, place += step)
        if (doubts & 1)
            atomic_or(&masks[place / GR_BUNCH], 1U << place % GR_BUNCH);
    sync_block();
    return masks;
}

template <class Total>
GR_OUTLINE void redo_tile(const gr_args &args, uint32_t doubts, uint32_t place, uint32_t step) {
    const uint32_t *masks = collect_doubts(doubts, place, step);
    for (uint32_t bunch = 0; bunch * GR_BUNCH < args.tile_outputs; bunch++) {
        count_redone(args, masks[bunch]);
        redo_bunch<Total>(args, tile_index() * args.tile_outputs + bunch * GR_BUNCH, masks[bunch],
                          range_of_block(args));
    }
}

// The end of a first-stage block: it redoes what it owns, or readies the second stage's ledger.
template <class Total>
GR_INLINE void settle_doubts(const gr_args &args, uint32_t doubts, uint32_t place, uint32_t step) {
    if constexpr (Total::MAY_DOUBT) {
        if (args.ending != GR_TO_PARTIALS) {
            if (any_in_block(doubts != 0))
                redo_tile<Total>(args, doubts, place, step);
        } else if (split_index() == 0) {
            for (uint32_t i = tile_index() * GR_BLOCK + thread_index();
                 i < args.ledger.words_to_clear; i += tile_count() * GR_BLOCK)
                args.ledger.doubtful[i] = 0;
        }
    }
}

#endif
