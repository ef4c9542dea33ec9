// The extremes and their positions make keys of their elements (numeric/keys.h), so that types of
// one width can share kernels.
#pragma once

#include "device/intrinsics.cuh"

// The generic loader's elements are moved to the top of their word, and so are the key masks.
template <class Word, bool GENERIC>
GR_INLINE Word key_of(const gr_args &args, Word bits, bool ranked) {
    if constexpr (GENERIC)
        bits = (args.recipe.x_type == GR_BOOL ? bits != 0 : bits)
               << gr_key_shift(args.recipe.x_type);
    if constexpr (sizeof(Word) == 1)
        return ranked ? gr_ranked_key8(args.slab.keys, bits)
                      : gr_ordered_key8(args.slab.keys, bits);
    else if constexpr (sizeof(Word) == 2)
        return ranked ? gr_ranked_key16(args.slab.keys, bits)
                      : gr_ordered_key16(args.slab.keys, bits);
    else if constexpr (sizeof(Word) == 4)
        return ranked ? gr_ranked_key32(args.slab.keys, bits)
                      : gr_ordered_key32(args.slab.keys, bits);
    else
        return ranked ? gr_ranked_key64(args.slab.keys, bits)
                      : gr_ordered_key64(args.slab.keys, bits);
}

// Slabs of one job may take different kernels, so totals keep the key's own bits alone.
template <class Word>
GR_INLINE uint64_t at_the_top(const gr_args &args, Word key) {
    return (uint64_t)key << (64 - 8 * sizeof(Word)) & ~(uint64_t)0
                                                          << gr_key_shift(args.recipe.x_type);
}
