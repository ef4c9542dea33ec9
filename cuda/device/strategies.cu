// The four classic cures for the race in `out[0] += x[i]`, written to be read rather than timed.
//
// Float additions depend on their order, and atomics have none. So each element becomes a `term`,
// a few integers to add to the words of an exact state (numeric/limbs.h). Integer additions
// commute, and all four kernels give the same bits.
//
// Block (tile, split) works on output `tile`, and on one stretch of its elements. The states start
// as zeros, and are rounded by a later kernel. No strategy divides, so none counts its elements.
#include "device/load/loader.cuh"
#include "device/walk/merge.cuh"

// What element `position` of this block's output adds: nothing, if it is masked.
GR_INLINE gr_term term_at(const gr_args &args, uint32_t position) {
    Batch<uint64_t, 1, 1> batch;
    batch.keep_elements(0, 1);
    const Scattered<1> element(origin_for(args, tile_index()), position, 1, position + 1);
    ArrayLoader<uint64_t, GR_COMPARED, true>::load(args, element, batch);
    return batch.kept_elements(0) ? gr_term_of_element(&args.recipe, batch.x[0][0], batch.y[0][0])
                                  : gr_term{};
}

GR_INLINE int64_t *state_of(const gr_args &args, uint32_t split) {
    size_t index = (size_t)split * args.slab.kept.size + tile_index();
    return args.partials.states + index * args.recipe.state_words;
}

// Runs `position` over this thread's elements. Neighbouring threads read neighbouring ones.
#define FOR_EACH_POSITION()                                                                        \
    for (uint32_t position = range_of_block(args).begin + thread_index();                          \
         position < range_of_block(args).end; position += GR_BLOCK)

// "atomic": every element goes straight to global memory. Right, and slow: all threads queue at
// the same few addresses.
GR_KERNEL(gr_strategy_atomic, 2) {
    FOR_EACH_POSITION ()
        add_term_atomically(state_of(args, 0), term_at(args, position));
}

// "thread": each thread sums many elements on its own, and joins the queue once.
GR_KERNEL(gr_strategy_thread, 2) {
    int64_t thread_sum[GR_MOST_SUM_WORDS] = {};
    FOR_EACH_POSITION ()
        gr_add_term(thread_sum, term_at(args, position));

    for (int word = 0; word < args.recipe.state_words; word++)
        if (thread_sum[word] != 0)
            atomic_add(&state_of(args, 0)[word], thread_sum[word]);
}

// "shared": each block has a queue of its own, in shared memory, and joins the global one once.
GR_KERNEL(gr_strategy_shared, 2) {
    GR_SHARED int64_t of_block[GR_MOST_SUM_WORDS];
    const int word = (int)thread_index();
    const bool owns_word = word < args.recipe.state_words;
    if (owns_word)
        of_block[word] = 0;
    sync_block(); // nobody adds before the zeros are there

    FOR_EACH_POSITION ()
        add_term_atomically(of_block, term_at(args, position));
    sync_block(); // nobody reads before the last add

    if (owns_word && of_block[word] != 0)
        atomic_add(&state_of(args, 0)[word], of_block[word]);
}

// The sum of every thread's `value`, in thread 0.
GR_INLINE int64_t sum_over_block(int64_t value) {
    for (uint32_t distance = GR_WARP / 2; distance > 0; distance /= 2)
        value += shuffle_words<2>(value, distance);

    GR_SHARED int64_t of_warp[GR_BLOCK / GR_WARP];
    if (thread_index() % GR_WARP == 0)
        of_warp[thread_index() / GR_WARP] = value;
    sync_block();
    for (uint32_t half = GR_BLOCK / GR_WARP / 2; half > 0; half /= 2) {
        if (thread_index() < half)
            of_warp[thread_index()] += of_warp[thread_index() + half];
        sync_block();
    }
    return thread_index() == 0 ? of_warp[0] : 0;
}

// "tree": no atomics and no queue. Threads pair up within warps, warps within the block, and each
// block writes a state of its own...
GR_KERNEL(gr_strategy_tree, 2) {
    int64_t thread_sum[GR_MOST_SUM_WORDS] = {};
    FOR_EACH_POSITION ()
        gr_add_term(thread_sum, term_at(args, position));

    for (int word = 0; word < args.recipe.state_words; word++) {
        int64_t sum = sum_over_block(thread_sum[word]);
        if (thread_index() == 0)
            state_of(args, split_index())[word] = sum;
    }
}

// ...and a second launch, one block an output, adds those up. Blocks cannot wait for one another,
// so the end of the first launch is the barrier.
GR_KERNEL(gr_strategy_tree_of_blocks, 2) {
    for (int word = 0; word < args.recipe.state_words; word++) {
        int64_t thread_sum = 0;
        for (uint32_t split = thread_index(); split < args.grid.splits; split += GR_BLOCK)
            thread_sum += state_of(args, split)[word];
        int64_t sum = sum_over_block(thread_sum);
        if (thread_index() == 0)
            state_of(args, 0)[word] = sum;
    }
}
