// This is a whole scatter in one launch, for jobs so small that launches take most of their time.
// A block has some columns of every n-th group. It reads all the labels, lists the members of its
// own groups in shared memory, and sums them. So blocks tell one another nothing.
#include "device/load/values.cuh"
#include "device/scatter/elements.cuh"
#include "device/walk/merge.cuh"

constexpr int ITEMS = GR_SCATTER_ITEMS;
using Args = gr_few_labels_args;

struct Sum {
    static constexpr bool HAS_SHIFT = false;
    static constexpr int USED_WORDS = 7;
    gr_enclosure value;
    int32_t count;

    GR_METHOD void merge(const Sum &other) {
        *this = {gr_enclosure_merge(value, other.value), count + other.count};
    }
};
static_assert(sizeof(Sum) == GR_PARTIAL_SUM_BYTES);

// This is the block's shared memory, which host/few_labels.c measures.
struct Lists {
    Sum *partials;
    int64_t *states;
    uint32_t *listed, *long_count;
    uint32_t *words; // of each group: where its members end, times 2^16, plus their number
    uint16_t *members, *long_groups;

    GR_METHOD explicit Lists(const Args &args) {
        partials = shared_array<Sum>();
        states = reinterpret_cast<int64_t *>(partials + GR_WIDE_BLOCK);
        listed = reinterpret_cast<uint32_t *>(states + args.states * words_of_warps(args));
        long_count = listed + 1;
        words = listed + 2;
        members = reinterpret_cast<uint16_t *>(words + args.window);
        long_groups = members + args.reduction.slab.reduced.size;
    }

    GR_INLINE uint32_t words_of_warps(const Args &args) {
        return GR_WIDE_BLOCK / GR_WARP * args.reduction.recipe.state_words;
    }

    GR_METHOD Range entries_of(uint32_t place) const {
        return {(words[place] >> 16) - (words[place] & 0xFFFF), words[place] >> 16};
    }

    GR_METHOD uint32_t row_at(const Args &args, uint32_t entry) const {
        const uint32_t last = args.reduction.slab.reduced.size - 1;
        return least<uint32_t>(members[least(entry, last)], last);
    }

    // The state's words lie a warp apart.
    GR_METHOD int64_t *state_of_warp(const Args &args, uint32_t number) const {
        return states + number * words_of_warps(args) + thread_index() / GR_WARP;
    }
};

// Calls `visit` with the position of each label of this block's, and with its group's place in the
// block. Returns whether any label is out of range.
template <class Visit>
GR_INLINE bool visit_own_labels(const Args &args, Visit visit) {
    const gr_grouping &spec = args.reduction.groups.spec;
    const gr_slab_args &slab = args.reduction.slab;
    const uint32_t rows = slab.reduced.size;
    bool has_bad_label = false;
    GR_NO_UNROLL
    for (uint32_t first = thread_index(); first < rows; first += ITEMS * GR_WIDE_BLOCK) {
        const char *address[ITEMS];
        uint64_t bits[ITEMS];
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++)
            address[i] = slab.operand[GR_LABELS].data + least(first + i * GR_WIDE_BLOCK, rows - 1) *
                                                            slab.reduced.step[0][GR_LABELS];
        load_any(slab.operand[GR_LABELS], address, bits);
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            const auto group = (uint64_t)gr_integer_value(spec.label_type, bits[i]);
            const uint32_t place = divide((uint32_t)group, args.shares);
            if (group >= (uint64_t)spec.size)
                has_bad_label = true;
            else if ((uint32_t)group - place * args.shares.value == split_index() &&
                     first + i * GR_WIDE_BLOCK < rows)
                visit(first + i * GR_WIDE_BLOCK, place);
        }
    }
    return has_bad_label;
}

// This is a counting sort, whose groups come in any order. Returns false at a label that raises.
GR_INLINE bool list_members(const Args &args, const Lists &lists) {
    for (uint32_t word = thread_index(); word < 2 + args.window; word += GR_WIDE_BLOCK)
        lists.listed[word] = 0;
    sync_block();
    const bool has_bad_label = visit_own_labels(
        args, [&](uint32_t, uint32_t place) { atomic_add(lists.words + place, 1U); });
    if (any_in_block(has_bad_label && args.reduction.groups.spec.raises))
        return false;
    for (uint32_t place = thread_index(); place < args.window; place += GR_WIDE_BLOCK) {
        const uint32_t count = lists.words[place];
        if (count > 0)
            lists.words[place] += atomic_add(lists.listed, count) << 16;
        if (count > args.longest)
            lists.long_groups[atomic_add(lists.long_count, 1U)] = (uint16_t)place;
    }
    sync_block();
    // A label may have changed since it was counted, so no entry or member is taken on trust.
    visit_own_labels(args, [&](uint32_t position, uint32_t place) {
        const uint32_t entry = atomic_add(lists.words + place, 1U << 16) >> 16;
        lists.members[least(entry, args.reduction.slab.reduced.size - 1)] = (uint16_t)position;
    });
    sync_block();
    return true;
}

// Calls `visit` with batches of one column of every `step`-th entry.
template <class Visit>
GR_INLINE void visit_elements(const Args &args, const Lists &lists, uint32_t column, Range entries,
                              uint32_t step, Visit visit) {
    GR_NO_UNROLL
    for (uint32_t first = entries.begin; first < entries.end; first += ITEMS * step) {
        uint32_t rows[ITEMS];
        GR_UNROLL
        for (uint32_t i = 0, entry = first; i < ITEMS; i++, entry += step)
            rows[i] = entry < entries.end ? lists.row_at(args, entry) : NO_SLOT;
        Elements<ITEMS> elements(rows, column);
        elements.load_factors<true>(args.reduction);
        elements.apply_masks(args.reduction);
        visit(elements);
    }
}

// A kernel for one type of narrow floats has no weights and no masks, and results of that type.
template <gr_type TYPE, class Word>
GR_INLINE Sum sum_of(Reals<TYPE, Word>, const Args &args, const Lists &lists, Origin origin,
                     Range entries, uint32_t step) {
    Sum sum = {};
    GR_NO_UNROLL
    for (uint32_t first = entries.begin; first < entries.end; first += 2 * ITEMS * step) {
        Word bits[2 * ITEMS];
        uint32_t count = 0;
        GR_UNROLL
        for (; count < 2 * ITEMS && first + count * step < entries.end; count++)
            bits[count] =
                load_element<Word>(origin.x + lists.row_at(args, first + count * step) *
                                                  args.reduction.slab.reduced.step[0][GR_VALUES]);
        GR_UNROLL
        for (uint32_t i = 0; i < 2 * ITEMS && i < count; i++)
            sum.value = gr_enclosure_add(sum.value, real_of<TYPE>(bits[i]));
        sum.count += (int32_t)count;
    }
    return sum;
}

GR_INLINE Sum sum_of(AnyValues, const Args &args, const Lists &lists, Origin origin, Range entries,
                     uint32_t step) {
    Sum sum = {};
    visit_elements(args, lists, origin.output, entries, step, [&](const Elements<ITEMS> &elements) {
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            if (elements.slot[i] == NO_SLOT)
                continue;
            sum.count++;
            if (args.format.has_products) {
                sum.value = gr_enclosure_merge(sum.value, elements.term<true>(args, i));
            } else {
                const gr_enclosure term = elements.term<false>(args, i);
                sum.value.error_bound += term.error_bound;
                sum.value = gr_enclosure_add(sum.value, term.head);
            }
        }
    });
    return sum;
}

// Returns whether the sum is proved.
template <class Values>
GR_INLINE bool store_sum(const gr_args &args, char *cell, const Sum &sum, uint64_t initial) {
    gr_type type = args.recipe.result_type;
    if constexpr (!Values::GENERIC)
        type = Values::TYPE;
    const gr_result result =
        gr_round_scattered_sum(&args.recipe, type, sum.value, sum.count, initial);
    if (result.proved)
        store_element(cell, gr_type_size(type), result.bits);
    return result.proved;
}

// These three are the steps of the exact pass. The threads of a warp may share the second.
GR_INLINE void clear_state(const gr_args &args, int64_t *state) {
    for (int word = 0; word < args.recipe.state_words; word++)
        state[word * GR_WARP] = 0;
}

GR_NOINLINE void add_exactly(const Args &args, uint32_t column, Range entries, uint32_t step,
                             int64_t *state) {
    visit_elements(args, Lists(args), column, entries, step, [&](const Elements<ITEMS> &elements) {
        GR_NO_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            if (elements.slot[i] == NO_SLOT)
                continue;
            atomic_add(state + GR_COUNT_WORD * GR_WARP, 1);
            for (const gr_term &term :
                 gr_exact_terms_of(&args.reduction.recipe, elements.x[i], elements.y[i]).term)
                for (int digit = 0; digit < GR_TERM_DIGITS; digit++)
                    if (term.digit[digit] != 0)
                        atomic_add(state + (term.word + digit) * GR_WARP, term.digit[digit]);
        }
    });
}

GR_NOINLINE void store_state(const gr_args &args, char *cell, const int64_t *state) {
    store_element(cell, args.slab.operand[GR_OUT].size,
                  gr_round_unproved(&args.recipe, state, GR_WARP, initial_at(args, cell)));
    if (args.exact.counter)
        atomic_add(reinterpret_cast<int64_t *>(args.exact.counter), 1);
}

GR_INLINE uint32_t group_at(const Args &args, uint32_t place) {
    return place * args.shares.value + split_index();
}

// A thread sums one column of a short group. Unproved threads take turns at their warp's states.
template <class Values>
GR_INLINE void sum_short_groups(const Args &args, const Lists &lists, uint32_t column) {
    const gr_args &reduction = args.reduction;
    const Origin origin = origin_for(reduction, column);
    char *const first_cell = origin_of(reduction, GR_OUT, column);
    GR_NO_UNROLL
    for (uint32_t first = 0; first < args.window; first += GR_WIDE_BLOCK >> args.lane_bits) {
        const uint32_t place = first + (thread_index() >> args.lane_bits);
        const bool exists =
            column < reduction.slab.kept.size && group_at(args, place) < reduction.groups.spec.size;
        const Range entries = exists ? lists.entries_of(place) : Range{};
        const uint32_t length = entries.end - entries.begin;
        char *const cell = first_cell + group_at(args, place) * args.group_step;
        bool is_done = true;
        if (length > 0 && length <= args.longest) {
            const uint64_t initial = initial_at(reduction, cell);
            is_done = store_sum<Values>(reduction, cell,
                                        sum_of(Values{}, args, lists, origin, entries, 1), initial);
        } else if (length == 0 && exists && !reduction.recipe.adds_to_out) {
            store_element(cell, reduction.slab.operand[GR_OUT].size, args.nothing);
        }
        GR_NO_UNROLL
        for (uint32_t number = thread_index() % GR_WARP; !all_in_warp(is_done);
             number -= args.states) {
            if (!is_done && number < args.states) {
                int64_t *state = lists.state_of_warp(args, number);
                clear_state(reduction, state);
                add_exactly(args, column, entries, 1, state);
                store_state(reduction, cell, state);
                is_done = true;
            }
            sync_warp();
        }
    }
}

// The whole block sums a long group, and then each warp ends one of its columns.
template <class Values>
GR_INLINE void sum_long_group(const Args &args, const Lists &lists, uint32_t column,
                              uint32_t place) {
    const gr_args &reduction = args.reduction;
    const uint32_t lanes = 1 << args.lane_bits;
    const uint32_t lane = thread_index() % GR_WARP;
    const uint32_t warp = thread_index() / GR_WARP;
    const Range entries = lists.entries_of(place);
    Sum sum = {};
    if (column < reduction.slab.kept.size)
        sum = sum_of(Values{}, args, lists, origin_for(reduction, column),
                     {entries.begin + thread_index() / lanes, entries.end}, GR_WIDE_BLOCK / lanes);
    merge_lanes(sum, GR_WARP, lanes);
    sync_block();
    lists.partials[lane * GR_WARP + warp] = sum;
    sync_block();
    column = tile_index() * lanes + warp;
    if (warp >= lanes || column >= reduction.slab.kept.size)
        return;
    sum = lists.partials[thread_index()];
    merge_lanes(sum, GR_WARP);
    char *cell = origin_of(reduction, GR_OUT, column) + group_at(args, place) * args.group_step;
    if (all_in_warp(lane != 0 ||
                    store_sum<Values>(reduction, cell, sum, initial_at(reduction, cell))))
        return;
    int64_t *state = lists.state_of_warp(args, 0);
    if (lane == 0)
        clear_state(reduction, state);
    sync_warp();
    add_exactly(args, column, {entries.begin + lane, entries.end}, GR_WARP, state);
    sync_warp();
    if (lane == 0)
        store_state(reduction, cell, state);
}

// Every block sees a label that raises, so nothing is written then.
template <class Values>
GR_INLINE void scatter_few_labels(const Args &args) {
    static_assert(GR_WIDE_BLOCK == GR_WARP * GR_WARP);
    const Lists lists(args);
    if (!list_members(args, lists)) {
        if (tile_index() + split_index() + thread_index() == 0)
            *args.reduction.groups.table.flag = 1;
        return;
    }
    const uint32_t column =
        tile_index() << args.lane_bits | (thread_index() & ((1 << args.lane_bits) - 1));
    sum_short_groups<Values>(args, lists, column);
    GR_NO_UNROLL
    for (uint32_t i = 0; i < *lists.long_count; i++)
        sum_long_group<Values>(args, lists, column, lists.long_groups[i]);
}

#define FEW_LABELS_KERNEL(name, ...)                                                               \
    GR_KERNEL_WITH(GR_WIDE_BLOCK, Args, gr_scatter_few_labels_##name, 1) {                         \
        scatter_few_labels<__VA_ARGS__>(args);                                                     \
    }

FEW_LABELS_KERNEL(float16, Reals<GR_FLOAT16, uint16_t>)
FEW_LABELS_KERNEL(bfloat16, Reals<GR_BFLOAT16, uint16_t>)
FEW_LABELS_KERNEL(float32, Reals<GR_FLOAT32, uint32_t>)
FEW_LABELS_KERNEL(any, AnyValues)
