// A crew is 2^bits neighbouring threads of a block, which share a tile of rolling windows.
#pragma once

#include "device/walk/merge.cuh"

// Merges the totals of each so many neighbouring lanes of a warp.
template <class T, class Merge>
GR_INLINE T merged_over(uint32_t lanes, T own, Merge merged) {
    GR_NO_UNROLL
    for (uint32_t distance = 1; distance < lanes; distance *= 2)
        own = merged(own, shuffle_words<T::WORDS>(own, distance));
    return own;
}

struct Crew {
    uint32_t size, lane;

    GR_METHOD explicit Crew(uint32_t bits)
        : size(1U << bits), lane(not_hoisted(thread_index()) & (size - 1)) {}

    // Adds to `found` what leaves in the lanes after this one, and what enters in those before it.
    // That is all that this lane's windows have of other lanes. The whole block must call this.
    template <class T, class Merge>
    GR_METHOD T with_others(T found, T leaving, T entering, Merge merged) const {
        GR_NO_UNROLL
        for (uint32_t distance = 1; distance < size && distance < GR_WARP; distance *= 2) {
            const T leaves = shuffle_words<T::WORDS>(leaving, distance);
            const T enters = shuffle_words<T::WORDS>(entering, distance);
            found = merged(found, lane & distance ? enters : leaves);
            leaving = merged(leaving, leaves);
            entering = merged(entering, enters);
        }
        return size <= GR_WARP ? found : with_other_warps(found, leaving, entering, merged);
    }

    template <class T, class Merge>
    GR_METHOD T all(T own, Merge merged) const {
        own = merged_over(least<uint32_t>(size, GR_WARP), own, merged);
        return size <= GR_WARP ? own : with_other_warps(own, own, own, merged);
    }

    // A barrier must come between two calls for one type.
    template <class T, class Merge>
    GR_METHOD T with_other_warps(T found, T leaving, T entering, Merge merged) const {
        alignas(T) GR_SHARED char words[2 * GR_BLOCK / GR_WARP * sizeof(T)];
        auto *of_warp = reinterpret_cast<T(*)[2]>(words);
        const uint32_t own = thread_index() / GR_WARP;
        if (lane % GR_WARP == 0) {
            of_warp[own][0] = leaving;
            of_warp[own][1] = entering;
        }
        sync_block();
        // Each lane takes one of the crew's warps.
        const uint32_t warps = size / GR_WARP;
        const uint32_t other = own ^ (lane & (warps - 1));
        const T taken = other == own ? T{} : of_warp[other][other < own];
        return merged(found, merged_over(warps, taken, merged));
    }
};
