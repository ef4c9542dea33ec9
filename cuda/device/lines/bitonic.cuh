// A block sorts keys in shared memory with Batcher's bitonic network. A thread holds 16 keys at a
// time, and takes them through four of its steps.
#pragma once

#include "device/load/addresses.cuh"

// The gaps put threads on different banks when each takes many neighbouring items.
GR_INLINE uint32_t skewed(uint32_t index) {
    return index + index / GR_WARP;
}

constexpr uint32_t HELD_BITS = 4, HELD = 1 << HELD_BITS;

// Sorts each `length` of the first `total` keys. Both are powers of two, and `total` is at least
// HELD. The whole block calls this, which starts and ends with a barrier.
template <class Word>
GR_NOINLINE void sort_keys(uint32_t total, uint32_t length) {
    for (uint32_t level = 1; 1U << level <= length; level++) {
        // Every other stretch is sorted downwards, by sorting its complements.
        const uint32_t descends = (1U << level) & (length - 1);
        for (uint32_t top = level, low = 0; top > 0; top = low) {
            low = greatest(top, HELD_BITS) - HELD_BITS;
            sync_block();
            GR_NO_UNROLL
            for (uint32_t nth = thread_index(); nth < total / HELD; nth += GR_BLOCK) {
                const uint32_t first = nth >> low << low << HELD_BITS | (nth & ((1U << low) - 1));
                Word *keys = shared_array<Word>() + skewed(first);
                const auto turned = [&](uint32_t i, Word key) {
                    return (first | i << low) & descends ? ~key : key;
                };
                Word key[HELD];
                GR_UNROLL
                for (uint32_t i = 0; i < HELD; i++)
                    key[i] = turned(i, keys[skewed(i << low)]);
                GR_UNROLL
                for (int bit = HELD_BITS - 1; bit >= 0; bit--) {
                    if (low + bit >= top)
                        continue;
                    GR_UNROLL
                    for (uint32_t i = 0; i < HELD; i++) {
                        if (const uint32_t other = i | 1U << bit; other != i) {
                            const Word lower = least(key[i], key[other]);
                            key[other] = greatest(key[i], key[other]);
                            key[i] = lower;
                        }
                    }
                }
                GR_UNROLL
                for (uint32_t i = 0; i < HELD; i++)
                    keys[skewed(i << low)] = turned(i, key[i]);
            }
        }
    }
    sync_block();
}
