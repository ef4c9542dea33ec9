// Merges the totals of the threads that share an output, and stores each total as a result, in a
// state or as a partial.
#pragma once

#include "device/load/addresses.cuh"
#include "device/load/elements.cuh"
#include "device/walk/total.cuh"

// Returns the value of the lane whose number differs in `lane_mask`. Only the first WORDS 32-bit
// words of it are moved.
template <int WORDS, class T>
GR_INLINE T shuffle_words(T value, uint32_t lane_mask) {
    uint32_t words[WORDS];
    memcpy(words, &value, sizeof words);
    GR_UNROLL
    for (int i = 0; i < WORDS; i++)
        words[i] = shuffle_xor(words[i], lane_mask);
    memcpy((void *)&value, words, sizeof words);
    return value;
}

// Merges the totals of the threads that lie `spacing` apart among each `lanes` neighbours.
template <class Total>
GR_INLINE void merge_lanes(Total &total, uint32_t lanes, uint32_t spacing = 1) {
    if constexpr (Total::HAS_SHIFT) {
        uint64_t proposed = total.proposal();
        GR_NO_UNROLL
        for (uint32_t distance = spacing; distance < lanes; distance *= 2)
            proposed = greatest(proposed, shuffle_words<2>(proposed, distance));
        total.follow(proposed);
    }
    GR_NO_UNROLL
    for (uint32_t distance = spacing; distance < lanes; distance *= 2)
        total.merge(shuffle_words<Total::USED_WORDS>(total, distance));
}

// Merges the totals of each `threads_per_output` neighbouring threads, a power of two, into the
// first of them.
template <class Total>
GR_INLINE void merge_threads_of_output(const gr_args &args, Total &total) {
    merge_lanes(total, least<uint32_t>(args.grid.threads_per_output, GR_WARP));
    if (args.grid.threads_per_output <= GR_WARP)
        return;
    Total *of_warp = shared_array<Total>();
    uint32_t warp = thread_index() / GR_WARP;
    uint32_t warps = args.grid.threads_per_output / GR_WARP;
    if (thread_index() % GR_WARP == 0)
        of_warp[warp] = total;
    sync_block();
    if ((warp & (warps - 1)) == 0) {
        total = of_warp[warp + (thread_index() & (warps - 1))];
        merge_lanes(total, warps);
    }
}

// Writes each of an output's results as `round` gives it. Returns false at one that is unproved.
template <int MOST_RESULTS, class Round>
GR_INLINE bool store_results(const gr_args &args, uint32_t output, Round round,
                             bool writes = true) {
    GR_NO_UNROLL
    for (int i = 0; i < (MOST_RESULTS > 1 ? gr_result_count(&args.recipe) : 1); i++) {
        gr_result result = round(args.recipe.finalizer[i]);
        if (!result.proved)
            return false;
        if (writes)
            store_element(origin_of(args, GR_OUT + i, output), args.slab.operand[GR_OUT].size,
                          result.bits);
    }
    return true;
}

// For tests, a forced exact pass trusts no enclosure.
template <class Total>
GR_INLINE bool is_distrusted(const gr_args &args) {
    return Total::ENCLOSES && args.recipe.force_exact;
}

template <class Total>
GR_INLINE bool store_total(const gr_args &args, uint32_t output, const Total &total,
                           bool writes = true) {
    return !is_distrusted<Total>(args) &&
           store_results<Total::RESULTS>(
               args, output,
               [&](gr_finalizer finalizer) { return total.round(args.recipe, finalizer); }, writes);
}

template <class Total>
GR_NOINLINE bool add_to_state(const gr_args &args, uint32_t output, Total total) {
    return !is_distrusted<Total>(args) &&
           total.add_to(args.recipe, (int64_t *)origin_of(args, GR_OUT, output));
}

template <class Total>
GR_INLINE Total &partial_total(const gr_partials &partials, uint32_t output, uint32_t partial) {
    return reinterpret_cast<Total *>(
        partials.totals)[output * partials.output_step + partial * partials.partial_step];
}

// Ends this block's work on one output. Returns false if it is unproved.
template <class Total>
GR_INLINE bool finalize(const gr_args &args, uint32_t output, const Total &total) {
    if (args.ending == GR_TO_RESULTS)
        return store_total(args, output, total);
    if (args.ending == GR_TO_STATES)
        return add_to_state(args, output, total);
    const gr_partials &partials = args.partials;
    const uint32_t copy = divide(output, partials.outputs);
    partial_total<Total>(partials, output - copy * partials.outputs.value,
                         split_index() * partials.fold + copy) = total;
    return true;
}
