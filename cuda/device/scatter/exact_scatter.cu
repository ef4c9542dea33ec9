// This is the exact pass of a scatter. It is always queued, and ends at once if every slot was
// proved. Otherwise it takes the unproved slots in rounds, as many as there are states for. A round
// has three steps: it clears the states, reads all labels again to add those slots' elements, and
// rounds.
//
// The host cannot know how many rounds there are, so they are all in this one launch. Blocks take
// numbered tasks in order, and a task waits for those of the steps before. All of those were taken
// by blocks that are running, so no wait is endless, in whatever order the blocks start.
#include "device/groups/cache.cuh"
#include "device/scatter/elements.cuh"
#include "device/terms/loader.cuh"

enum { CLEAR, ADD, ROUND, STEPS };

// The unproved slots of one round have `count` numbers, from `first` on.
struct Numbers {
    uint32_t first, count;

    GR_METHOD uint32_t place_of(const gr_scatter_args &args, uint32_t slot) const {
        return slot == NO_SLOT
                   ? count
                   : gr_place_of_unproved(plane_of(args, GR_ERROR_BOUND)[slot], first, count);
    }
};

GR_INLINE void clear_states(const gr_args &args, Numbers numbers, uint32_t task) {
    const gr_table &states = args.groups.table;
    const uint32_t words = numbers.count * args.recipe.state_words;
    for (uint32_t i = task * GR_BLOCK + thread_index(); i < words; i += tile_count() * GR_BLOCK)
        states.start[i / numbers.count * states.word_stride + i % numbers.count] = 0;
}

// The pass interprets the inputs that a compiled kernel has computed.
struct ArrayOrTerms {
    template <class Elements, int COUNT>
    GR_INLINE void load(const gr_args &args, int operand, const Elements &elements,
                        uint64_t (&bits)[COUNT]) {
        if (args.slab.operand[operand].data)
            return StridedArray::load(args, operand, elements, bits);
        const auto &fused = reinterpret_cast<const gr_fused_scatter_args &>(args);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            bits[i] = compute_term(fused.formula, operand, elements.column[i], elements.row[i]);
    }
};

using StateCache = Cache<GR_SLOT_STATE, false>;

GR_NOINLINE void add_element(const gr_args &args, const StateCache &cache, uint32_t place,
                             uint64_t x, uint64_t y) {
    const gr_exact_terms terms = gr_exact_terms_of(&args.recipe, x, y);
    if (args.recipe.finalizer[0] == GR_MEAN || args.recipe.traits.squares)
        cache.count(place);
    GR_UNROLL
    for (const gr_term &term : terms.term)
        if (!is_zero(term))
            cache.add(term.word * args.groups.table.window + place, value_of(term));
}

GR_INLINE void add_elements(const gr_scatter_args &args, Numbers numbers, uint32_t task) {
    constexpr int ITEMS = GR_SCATTER_ITEMS;
    const StateCache cache(args.reduction, args.reduction.groups.table.start);
    for (uint32_t start = task * ITEMS * GR_BLOCK; start < args.elements;
         start += tile_count() * ITEMS * GR_BLOCK) {
        Elements<ITEMS, AnyArrays<ArrayOrTerms>> elements(args, start + thread_index(), GR_BLOCK,
                                                          args.elements);
        elements.find_slots(args);
        uint32_t place[ITEMS];
        bool skips_all = true;
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            place[i] = numbers.place_of(args, elements.slot[i]);
            skips_all &= place[i] == numbers.count;
        }
        if (all_in_warp(skips_all))
            continue;
        elements.load_factors<true>(args.reduction);
        elements.apply_masks(args.reduction);
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            if (elements.slot[i] != NO_SLOT && place[i] < numbers.count)
                add_element(args.reduction, cache, place[i], elements.x[i], elements.y[i]);
            sync_warp();
        }
    }
    cache.flush();
}

GR_INLINE void round_states(const gr_scatter_args &args, Numbers numbers, uint32_t task) {
    const gr_args &reduction = args.reduction;
    const gr_table &states = reduction.groups.table;
    for (uint32_t slot = task * GR_BLOCK + thread_index(); slot < args.slots;
         slot += tile_count() * GR_BLOCK) {
        const uint32_t place = numbers.place_of(args, slot);
        if (place == numbers.count)
            continue;
        char *cell = cell_of_slot(args, slot);
        store_element(cell, reduction.slab.operand[GR_OUT].size,
                      gr_round_unproved(&reduction.recipe, states.start + place, states.word_stride,
                                        initial_at(reduction, cell)));
    }
}

// Returns the block's next task, once all that it needs is done; or `tasks` or more at the end.
GR_INLINE uint32_t take_task(gr_scatter_progress *progress, uint32_t tasks) {
    GR_SHARED uint32_t taken;
    if (thread_index() == 0) {
        taken = atomic_add(&progress->tasks_taken, 1U);
        const uint32_t needed = taken < tasks ? taken - taken % tile_count() : 0;
        while (load_shared(&progress->tasks_done) < needed) {
        }
        fence_device();
    }
    sync_block();
    return taken;
}

GR_INLINE void end_task(gr_scatter_progress *progress) {
    fence_device();
    sync_block();
    if (thread_index() == 0)
        atomic_add(&progress->tasks_done, 1U);
}

// Each step has a task for each block.
GR_INLINE void run_rounds(const gr_scatter_args &args) {
    wait_for_earlier_kernel();
    const uint32_t unproved = args.progress->unproved;
    if (unproved == 0)
        return;
    if (args.reduction.exact.counter && output_of_thread() == 0)
        atomic_add(reinterpret_cast<int64_t *>(args.reduction.exact.counter), (int64_t)unproved);
    const uint32_t states = args.reduction.groups.table.window;
    const uint32_t tasks = (unproved + states - 1) / states * STEPS * tile_count();
    for (uint32_t task = 0; (task = take_task(args.progress, tasks)) < tasks;
         end_task(args.progress)) {
        const uint32_t step = task / tile_count();
        const uint32_t first = step / STEPS * states;
        const Numbers numbers = {first, least(states, unproved - first)};
        if (step % STEPS == CLEAR)
            clear_states(args.reduction, numbers, task % tile_count());
        else if (step % STEPS == ADD)
            add_elements(args, numbers, task % tile_count());
        else
            round_states(args, numbers, task % tile_count());
    }
}

GR_KERNEL_OF(gr_fused_scatter_args, gr_exact_scatter, 3) {
    run_rounds(args.scatter);
}
