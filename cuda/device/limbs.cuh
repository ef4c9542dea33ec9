// Exact sums in shared memory, where only 32-bit atomics are native.
//
// A limb is 32 bits that start at the middle of their range, and what overflows it either way is
// carried to the next at once. So a sum of either sign touches only the limbs that it needs.
#ifndef GR_DEVICE_LIMBS_CUH
#define GR_DEVICE_LIMBS_CUH

#include "device/intrinsics.cuh"

constexpr uint32_t EMPTY_LIMB = 1U << 31;

GR_INLINE int64_t value_of_limb(uint32_t limb) {
    return (int64_t)limb - EMPTY_LIMB;
}

// Returns what is left for the next limb.
GR_INLINE int64_t add_to_limb(uint32_t *limb, int64_t value) {
    return (value + atomic_add(limb, (uint32_t)value)) >> 32;
}

// add(i, value) adds to the i-th limb from the first digit's, and returns what is left.
template <class Add>
GR_INLINE void add_digits(const int64_t (&digit)[GR_TERM_DIGITS], Add add) {
    int64_t left = digit[0];
    GR_UNROLL
    for (int i = 1; i < GR_TERM_DIGITS; i++)
        left = (left != 0 ? add(i - 1, left) : 0) + digit[i];
    GR_NO_UNROLL
    for (int i = GR_TERM_DIGITS - 1; left != 0; i++)
        left = add(i, left);
}

// One state whose words are limbs, `stride` apart.
struct SharedState {
    uint32_t *first;
    uint32_t stride;

    GR_METHOD void add(const gr_term &term) const {
        add_digits(term.digit, [&](int i, int64_t value) {
            return add_to_limb(first + (term.word + i) * stride, value);
        });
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
        left = add_to_limb(limb + stride, (int32_t)add_to_limb(limb, left));
        GR_NO_UNROLL
        for (limb += 2 * stride; left != 0; limb += stride)
            left = add_to_limb(limb, left);
    }
};

#endif
