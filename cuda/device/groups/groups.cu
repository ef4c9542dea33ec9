// The walk for grouped reductions. A block takes a tile of neighbouring outputs (lanes), and its
// layers of lanes take turns down one stretch of the labelled axis.
#include "acc/group_rounding.h"
#include "device/acc/enclosures.cuh"
#include "device/groups/cache.cuh"
#include "device/load/batch.cuh"

GR_INLINE int64_t plus(int64_t a, int64_t b) {
    return a + b;
}

GR_INLINE gr_wide plus(gr_wide a, gr_wide b) {
    return gr_wide_add(a, b);
}

// A thread sums a run of elements that fall in one cell by itself, which keeps sorted or skewed
// labels from queueing at the cache.
template <class Cache, class Sum>
struct Run {
    static constexpr uint32_t NO_CELL = ~0U;
    uint32_t cell = NO_CELL;
    Sum sum = {};

    GR_METHOD void end(const Cache &cache) const {
        if (cell != NO_CELL)
            cache.add(cell, sum);
    }

    GR_METHOD void add(const gr_args &args, const Cache &cache, uint32_t word, uint32_t group,
                       Sum more) {
        const uint32_t next = word * args.groups.window + group;
        if (next != cell)
            end(cache);
        sum = next != cell ? more : plus(sum, more);
        cell = next;
    }
};

// One thread's additions. GR_TYPES as the type leaves it to the recipe, which may ask for squares.
template <class Cache, gr_type TYPE>
struct Adder {
    static constexpr gr_slot_kind KIND = Cache::KIND;
    Cache cache;
    bool counts;
    Run<Cache, int64_t> bin = {};
    Run<Cache, gr_wide> limbs[KIND == GR_SLOT_STATE && TYPE == GR_TYPES ? 3 : 1] = {};
    uint32_t words = 0; // for gr_groups.words_in_use

    GR_METHOD void add_digit(const gr_args &args, uint32_t group, gr_digit digit) {
        words |= gr_bit_of_word(digit.word);
        bin.add(args, cache, digit.word, group, digit.value);
    }

    // A term of zero may lie past the state's end.
    GR_METHOD void add_term(const gr_args &args, int run, uint32_t group, const gr_term &term) {
        const gr_wide value =
            gr_wide_add(gr_wide_shifted(term.digit[0], 0), gr_wide_shifted(term.digit[1], 32));
        if ((term.digit[0] | term.digit[1] | term.digit[2]) != 0)
            limbs[run].add(args, cache, term.word, group, {value.low, value.high + term.digit[2]});
    }

    GR_METHOD void add_to_state(const gr_args &args, uint32_t group, gr_type type, uint64_t bits) {
        const gr_factor factor = gr_factor_of(type, bits);
        add_term(args, 0, group, gr_term_of_factor(factor, {0, 0, gr_lowest_exponent(type)}));
        if constexpr (TYPE == GR_TYPES) {
            if (!gr_has_two_sums(&args.recipe))
                return;
            const gr_deposit square =
                gr_deposit_of_product(factor, factor, gr_second_sum(&args.recipe));
            add_term(args, 1, group, square.term[0]);
            add_term(args, 2, group, square.term[1]);
        }
    }

    GR_METHOD void add(const gr_args &args, uint32_t group, uint64_t bits) {
        const gr_type type = TYPE == GR_TYPES ? args.recipe.x_type : TYPE;
        if (KIND == GR_SLOT_COUNT || (KIND >= GR_SLOT_BINS && counts))
            cache.count(group);
        if constexpr (KIND == GR_SLOT_EXTREME)
            cache.select(group, gr_extreme_of_element(&args.recipe, bits));
        else if constexpr (KIND == GR_SLOT_BINS)
            add_digit(args, group,
                      gr_digit_of_float(&args.groups, gr_narrow_value(type, (uint32_t)bits)));
        else if constexpr (KIND == GR_SLOT_STATE)
            add_to_state(args, group, type, bits);
    }

    // Of a kernel's own type of float. It is not counted.
    GR_METHOD void add_finite(const gr_args &args, uint32_t group, uint64_t bits) {
        if constexpr (KIND == GR_SLOT_BINS) {
            add_digit(args, group, gr_digit_of_finite(&args.groups, (uint32_t)bits));
        } else {
            const gr_long_digit digit = gr_long_digit_of_finite(bits);
            limbs[0].add(args, cache, digit.word, group, digit.value);
        }
    }

    // The whole block must call it.
    GR_METHOD void end(const gr_args &args) const {
        if constexpr (KIND == GR_SLOT_BINS)
            bin.end(cache);
        if constexpr (KIND == GR_SLOT_STATE)
            for (const auto &run : limbs)
                run.end(cache);
        cache.flush();
        if (KIND != GR_SLOT_BINS || !args.groups.words_in_use)
            return;
        uint32_t of_warp = words;
        for (uint32_t distance = 1; distance < GR_WARP; distance *= 2)
            of_warp |= shuffle_xor(of_warp, distance);
        if (thread_index() % GR_WARP == 0)
            atomic_or(args.groups.words_in_use, of_warp);
    }
};

template <gr_type TYPE>
struct BitsOf {
    using Word = uint64_t;
};

template <>
struct BitsOf<GR_INT32> {
    using Word = uint32_t;
};

template <>
struct BitsOf<GR_FLOAT32> : BitsOf<GR_INT32> {};

template <gr_type TYPE>
using InputOf = Inputs<typename BitsOf<TYPE>::Word, false, TYPE == GR_TYPES>;

template <gr_type LABEL>
GR_INLINE uint64_t group_of(const gr_groups &groups, uint64_t bits, bool *stray) {
    if constexpr (LABEL == GR_INT32) { // of fewer than 2^31 groups
        *stray = (uint32_t)bits >= (uint32_t)groups.size;
        return (uint32_t)bits - (uint32_t)groups.first;
    } else if constexpr (LABEL == GR_TYPES) {
        return gr_group_of_label(&groups, groups.edges.bits != nullptr, groups.label_type, bits,
                                 stray);
    } else {
        return gr_group_of_label(&groups, LABEL >= GR_FLOAT16, LABEL, bits, stray);
    }
}

GR_NOINLINE void report_stray(const gr_args &args, uint32_t position) {
    uint64_t complement =
        ~((uintptr_t)address_of(args, GR_POSITIONS, 0, position) + args.first_rank);
    if (complement > (uint64_t)load_fresh(reinterpret_cast<int64_t *>(args.groups.fault)))
        atomic_max(args.groups.fault, complement);
}

// The row of a label, and whether that takes no closer look. What is in no bin gets the spare row.
template <gr_type LABEL>
GR_INLINE bool find_plain_group(const gr_groups &groups, uint64_t bits, uint32_t &group) {
    if constexpr (LABEL < GR_FLOAT16) {
        group = (uint32_t)bits;
        return bits < groups.window;
    } else {
        const uint64_t guess = gr_guess_bin(&groups.edges, gr_real_value(LABEL, bits));
        group = guess >> 32 == 0 ? least((uint32_t)guess >> GR_GUESS_BITS, groups.window)
                                 : groups.window;
        return gr_guess_is_clear(&groups.edges, guess);
    }
}

// The usual batch: full, with no mask, every label plain and every value finite, in the whole warp.
// Any other is left untouched, and false is returned.
template <gr_type LABEL, int ITEMS, class Cache, gr_type VALUE>
GR_INLINE bool add_plain_batch(const gr_args &args, Adder<Cache, VALUE> &adder, Strided<true> items,
                               bool exists) {
    constexpr bool ONLY_LABELS = Cache::KIND == GR_SLOT_COUNT;
    Batch<InputOf<VALUE>, 1, ITEMS> values;
    Batch<InputOf<LABEL>, 1, ITEMS> labels;
    values.load_unmasked(args, items);
    if constexpr (!ONLY_LABELS)
        labels.load_as_x(args, GR_Y, items);
    uint32_t group[ITEMS];
    bool plain = true;
    values.for_all([&](int i, auto element) {
        plain &= find_plain_group<LABEL>(args.groups, ONLY_LABELS ? element.x : labels.x[i][0],
                                         group[i]);
        if constexpr (!ONLY_LABELS)
            plain &= fabs(real_of<VALUE>(element.x)) < INFINITY;
    });
    if (!all_in_warp(plain))
        return false;
    if (exists && (ONLY_LABELS || adder.counts))
        values.for_all([&](int i, auto) { adder.cache.count(group[i]); });
    if constexpr (!ONLY_LABELS)
        values.for_all([&](int i, auto element) {
            sync_warp();
            if (exists)
                adder.add_finite(args, group[i], element.x);
        });
    return true;
}

// Any batch: the items from `position` on that lie less than `room` further.
template <gr_type LABEL, int ITEMS, class Cache, gr_type VALUE, class Items>
GR_INLINE void add_batch(const gr_args &args, Adder<Cache, VALUE> &adder, const Items &items,
                         uint32_t position, uint32_t room) {
    Batch<InputOf<VALUE>, 1, ITEMS> values;
    Batch<InputOf<LABEL>, 1, ITEMS> labels;
    values.keep_within(args.threads_per_output, room);
    labels.keep_within(args.threads_per_output, room);
    labels.load_as_x(args, args.operand[GR_Y].data ? GR_Y : GR_X, items);
    values.load(args, items);
    values.template for_each<false>([&](int i, auto element) {
        sync_warp();
        if (!element.keep)
            return;
        bool stray = false;
        const uint64_t group = group_of<LABEL>(args.groups, labels.x[i][0], &stray);
        if (group < args.groups.window)
            adder.add(args, (uint32_t)group, element.x);
        else if ((LABEL == GR_TYPES || LABEL < GR_FLOAT16) && stray && args.groups.raises)
            report_stray(args, position + i * args.threads_per_output);
    });
}

// Lanes part at the cache, and would stay apart if the warp did not meet before each element. So
// all of them take every turn of these loops.
//
// With types of its own, a kernel takes only slabs that have one reduced dimension.
template <class Cache, gr_type VALUE, gr_type LABEL, int ITEMS>
GR_INLINE void walk_groups(const gr_args &args) {
    let_next_kernel_start();
    const gr_groups &groups = args.groups;
    const uint32_t output =
        tile_index() * args.tile_outputs + (thread_index() & (args.lanes.value - 1));
    const Origin origin = origin_for(args, least(output, args.kept.size - 1));
    int64_t *slots = reinterpret_cast<int64_t *>(origin_of(args, GR_OUT, origin.output));
    Adder<Cache, VALUE> adder = {{args, slots},
                                 groups.counts && (!groups.shares_counts || slots == groups.table)};

    const bool exists = output < args.kept.size;
    const Range range = range_of_block(args);
    const uint32_t layer = thread_index() >> args.lanes.shift;
    constexpr int AT_ONCE = LABEL == GR_TYPES ? ITEMS : ITEMS / 2; // of a batch that is not plain
    GR_NO_UNROLL
    for (uint32_t start = range.begin; start < range.end;
         start += ITEMS * args.threads_per_output) {
        const uint32_t stop = start + ITEMS * args.threads_per_output;
        if constexpr (LABEL != GR_TYPES)
            if (args.has_plain_batches && stop <= range.end &&
                add_plain_batch<LABEL, ITEMS>(
                    args, adder, {origin, start + layer, args.threads_per_output}, exists))
                continue;
        GR_NO_UNROLL
        for (uint32_t part = start; part < least(stop, range.end);
             part += AT_ONCE * args.threads_per_output) {
            const uint32_t at = part + layer;
            const uint32_t room = exists && at < range.end ? range.end - at : 0;
            if constexpr (LABEL == GR_TYPES)
                add_batch<LABEL, AT_ONCE>(
                    args, adder, Scattered<AT_ONCE>(origin, at, args.threads_per_output, range.end),
                    at, room);
            else
                add_batch<LABEL, AT_ONCE>(
                    args, adder, Strided<false>{origin, at, args.threads_per_output}, at, room);
        }
    }
    adder.end(args);
}

#define GROUP_KERNEL(name, blocks, KIND, ...)                                                      \
    GR_KERNEL(gr_group_##name, blocks) {                                                           \
        if (args.cache.holds_all)                                                                  \
            walk_groups<Cache<KIND, true>, __VA_ARGS__>(args);                                     \
        else                                                                                       \
            walk_groups<Cache<KIND, false>, __VA_ARGS__>(args);                                    \
    }

GROUP_KERNEL(counts_any, 4, GR_SLOT_COUNT, GR_TYPES, GR_TYPES, 4)
GROUP_KERNEL(extremes_any, 4, GR_SLOT_EXTREME, GR_TYPES, GR_TYPES, 4)
GROUP_KERNEL(bins_any, 4, GR_SLOT_BINS, GR_TYPES, GR_TYPES, 4)
GROUP_KERNEL(states_any, 3, GR_SLOT_STATE, GR_TYPES, GR_TYPES, 2)
GROUP_KERNEL(counts_int32, 4, GR_SLOT_COUNT, GR_INT32, GR_INT32, 16)
GROUP_KERNEL(counts_int64, 4, GR_SLOT_COUNT, GR_INT64, GR_INT64, 8)
GROUP_KERNEL(counts_float32, 4, GR_SLOT_COUNT, GR_FLOAT32, GR_FLOAT32, 16)
GROUP_KERNEL(counts_float64, 4, GR_SLOT_COUNT, GR_FLOAT64, GR_FLOAT64, 8)
GROUP_KERNEL(bins_int32, 4, GR_SLOT_BINS, GR_FLOAT32, GR_INT32, 8)
GROUP_KERNEL(bins_int64, 4, GR_SLOT_BINS, GR_FLOAT32, GR_INT64, 6)
GROUP_KERNEL(states_int32, 4, GR_SLOT_STATE, GR_FLOAT64, GR_INT32, 6)
GROUP_KERNEL(states_int64, 4, GR_SLOT_STATE, GR_FLOAT64, GR_INT64, 4)

// These have one thread for each slot, which is GR_X. With counts shared, GR_Y has them.
GR_INLINE int64_t *slot_of_thread(const gr_args &args, uint32_t *output) {
    *output = output_of_thread();
    return *output < args.kept.size ? (int64_t *)origin_of(args, GR_X, *output) : nullptr;
}

GR_KERNEL(gr_round_groups, 4) {
    uint32_t output = 0;
    int64_t *slot = slot_of_thread(args, &output);
    wait_for_earlier_kernel();
    if (!slot || (args.groups.raises && *args.groups.fault != 0))
        return;
    const int64_t *counter =
        args.groups.shares_counts ? (int64_t *)origin_of(args, GR_Y, output) : slot;
    if (counter != slot)
        slot[GR_COUNT_WORD] = counter[GR_COUNT_WORD];
    char *out = origin_of(args, GR_OUT, output);
    if (args.ending == GR_TO_STATES)
        gr_state_of_slot(&args.recipe, &args.groups, slot, reinterpret_cast<int64_t *>(out));
    else
        store_element(out, args.operand[GR_OUT].size,
                      gr_round_slot(&args.recipe, &args.groups, slot));
}

GR_KERNEL(gr_round_densities, 2) {
    uint32_t output = 0;
    if (const int64_t *slot = slot_of_thread(args, &output))
        store_element(origin_of(args, GR_OUT, output), args.operand[GR_OUT].size,
                      gr_round_density(&args.recipe, &args.groups, slot,
                                       (intptr_t)origin_of(args, GR_POSITIONS, output)));
}

GR_KERNEL(gr_carry_groups, 4) {
    uint32_t output = 0;
    if (int64_t *slot = slot_of_thread(args, &output))
        gr_carry_state(&args.recipe, slot, args.groups.word_stride);
}
