// These are exact sums in shared memory, where only 32-bit atomics are native.
//
// A limb is 32 bits that start at the middle of their range, and what overflows it either way is
// carried to the next at once. So a sum of either sign touches only the limbs that it needs.
#pragma once

#include "device/intrinsics.cuh"

constexpr uint32_t EMPTY_LIMB = 1U << 31;

GR_INLINE int64_t value_of_limb(uint32_t limb) {
    return (int64_t)limb - EMPTY_LIMB;
}

// Returns what is left for the next limb.
GR_INLINE int64_t add_to_limb(uint32_t *limb, int64_t value) {
    return (value + atomic_add(limb, (uint32_t)value)) >> 32;
}

// One state whose words are limbs, `stride` apart.
struct SharedState {
    uint32_t *first;
    uint32_t stride;

    GR_METHOD void add(const gr_term &term) const {
        uint32_t *limb = first + term.word * stride;
        int64_t left = term.digit[0];
        GR_UNROLL
        for (int i = 1; i < GR_TERM_DIGITS; i++, limb += stride)
            left = (left != 0 ? add_to_limb(limb, left) : 0) + term.digit[i];
        carry(limb, left);
    }

    // Adds a value of at most BITS bits and a sign, `position` bits up from the limb at `word`.
    template <int BITS>
    GR_METHOD void add(uint32_t word, uint32_t position, int64_t value) const {
        uint32_t *limb = first + (word + position / 32) * stride;
        const uint32_t shift = position % 32;
        int64_t left = (int64_t)((uint64_t)value << shift);
        if constexpr (BITS > 31) {
            left = add_to_limb(limb, (uint32_t)left) + (value >> (32 - shift));
            limb += stride;
        }
        carry(limb + 2 * stride, add_to_limb(limb + stride, (int32_t)add_to_limb(limb, left)));
    }

    GR_METHOD void carry(uint32_t *limb, int64_t left) const {
        GR_NO_UNROLL
        for (; left != 0; limb += stride)
            left = add_to_limb(limb, left);
    }
};
