// A batch is what one thread loads before it adds anything. It puts enough bytes in flight to
// keep memory busy.
#pragma once

#include "device/load/addresses.cuh"
#include "device/load/elements.cuh"

// A reducer is handed the bits of a value and of its second input, which count only if `keep`.
template <class Word>
struct Element {
    Word x, y;
    bool keep;
    uint32_t rank;

    GR_METHOD Word kept_x() const {
        return keep ? x : 0;
    }
};

// Integers of one width share a kernel: flipping the sign bit maps signed values, in order, onto
// unsigned ones.
template <class Word>
GR_INLINE Word bias_of(gr_type type) {
    return gr_is_signed_integer(type) ? (Word)1 << (8 * sizeof(Word) - 1) : 0;
}

template <class Word>
GR_INLINE Word biased(gr_type type, Word bits) {
    if constexpr (sizeof(Word) == 1)
        bits = least<Word>(bits, type == GR_BOOL ? 1 : 255);
    return bits ^ bias_of<Word>(type);
}

// A batch holds PACKS packs of N elements.
template <class Word, int N, int PACKS>
struct Batch {
    static constexpr uint32_t FULL_PACK = (1U << N) - 1;
    static_assert(N * PACKS <= 64);

    Pack<Word, N> x[PACKS], y[PACKS];
    uint32_t keep[(N * PACKS + 31) / 32] = {}; // one bit an element

    // `elements` has a bit for each element of the pack, and of any after it that share its word.
    GR_METHOD void keep_elements(int pack, uint32_t elements) {
        keep[pack * N / 32] |= elements << (pack * N % 32);
    }

    GR_METHOD uint32_t kept_elements(int pack) const {
        return keep[pack * N / 32] >> (pack * N % 32) & FULL_PACK;
    }

    // Of the packs that are `step` positions apart, keeps those that start less than `room` in.
    GR_METHOD void keep_within(uint32_t step, uint32_t room) {
        GR_UNROLL
        for (int p = 0; p < PACKS; p++)
            keep_elements(p, p * step < room ? FULL_PACK : 0);
    }

    // A GENERIC batch has elements of any type in its words.
    template <bool GENERIC>
    GR_METHOD void skip_nan(const gr_args &args) {
        const Word magnitude = (Word)((GENERIC ? gr_sign_bit(args.recipe.x_type)
                                               : (uint64_t)1 << (8 * sizeof(Word) - 1)) -
                                      1);
        const Word infinity =
            (Word)(GENERIC ? gr_infinity_bits(args.recipe.x_type) : args.slab.keys.infinity);
        GR_UNROLL
        for (int i = 0; i < N * PACKS; i++)
            if ((Word)(x[i / N][i % N] & magnitude) > infinity)
                keep[i / 32] &= ~(1U << i % 32);
    }

    // Hands `take` the number and the contents of each element, as one that counts.
    template <class Take>
    GR_METHOD void for_all(Take take) const {
        GR_UNROLL
        for (int i = 0; i < N * PACKS; i++)
            take(i, Element<Word>{x[i / N][i % N], y[i / N][i % N], true, 0});
    }

    // The same, with each element's own `keep`. With SPLITS_FULL a full batch has a loop to itself.
    template <bool SPLITS_FULL, class Take>
    GR_METHOD void for_each(Take take) const {
        if (SPLITS_FULL && kept_count() == N * PACKS) {
            for_all(take);
        } else {
            GR_UNROLL
            for (int i = 0; i < N * PACKS; i++)
                take(i, Element<Word>{x[i / N][i % N], y[i / N][i % N],
                                      (keep[i / 32] & 1U << i % 32) != 0, 0});
        }
    }

    GR_METHOD uint32_t kept_count() const {
        return count_ones(keep[0]) + (N * PACKS > 32 ? count_ones(keep[(N * PACKS - 1) / 32]) : 0);
    }
};
