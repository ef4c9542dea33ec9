// What one thread loads before it adds anything: enough bytes in flight to keep memory busy.
#ifndef GR_DEVICE_LOAD_BATCH_CUH
#define GR_DEVICE_LOAD_BATCH_CUH

#include "device/load/addresses.cuh"
#include "device/load/elements.cuh"

// How an accumulator wants its inputs: as the bits of one type, or through the generic loader.
template <class ElementBits, bool TAKES_Y, bool IS_GENERIC = false>
struct Inputs {
    using Word = ElementBits;
    static constexpr bool HAS_Y = TAKES_Y;
    static constexpr bool GENERIC = IS_GENERIC;
};

template <bool TAKES_Y>
using AnyInputs = Inputs<uint64_t, TAKES_Y, true>;

// What an accumulator is handed: bits, which count only if `keep`.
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

// PACKS packs of N elements, from the places that `Items` finds (device/positions.cuh).
template <class In, int N, int PACKS>
struct Batch {
    using Word = typename In::Word;
    static constexpr uint32_t FULL_PACK = (1U << N) - 1;
    static_assert(N * PACKS <= 64 && (N == 1 || !In::GENERIC));

    Pack<Word, N> x[PACKS], y[PACKS];
    uint32_t keep[(N * PACKS + 31) / 32] = {}; // one bit an element

    // Of the pack, and of any after it that share its word.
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

    // Hands `take` the number and the contents of each element, as one that counts.
    template <class Take>
    GR_METHOD void for_all(Take take) const {
        GR_UNROLL
        for (int i = 0; i < N * PACKS; i++)
            take(i, Element<Word>{x[i / N][i % N], y[i / N][i % N], true, 0});
    }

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

    template <class Items>
    GR_METHOD void load_as_x(const gr_args &args, int role, const Items &items) {
        load_operand<false>(args, role, items, x);
    }

    template <class Items>
    GR_METHOD void load_unmasked(const gr_args &args, const Items &items) {
        load_operand<true>(args, GR_X, items, x);
        if (In::HAS_Y && args.operand[GR_Y].data) {
            load_operand<false>(args, GR_Y, items, y);
        } else {
            GR_UNROLL
            for (int p = 0; p < PACKS; p++)
                y[p].fill((Word)args.immediate);
        }
    }

    template <class Items>
    GR_METHOD void load(const gr_args &args, const Items &items) {
        load_unmasked(args, items);
        if (args.masked) {
            GR_NO_UNROLL
            for (int role = GR_WHERE; role < GR_INPUTS; role++)
                if (args.operand[role].data)
                    apply_mask(args, role, items);
            if (sizeof(Word) > 1 && args.recipe.skips_nan)
                skip_nan(args);
        }
    }

  private:
    GR_METHOD void skip_nan(const gr_args &args) {
        const Word magnitude = (Word)((In::GENERIC ? gr_sign_bit(args.recipe.x_type)
                                                   : (uint64_t)1 << (8 * sizeof(Word) - 1)) -
                                      1);
        const Word infinity =
            (Word)(In::GENERIC ? gr_infinity_bits(args.recipe.x_type) : args.keys.infinity);
        GR_UNROLL
        for (int i = 0; i < N * PACKS; i++)
            if ((Word)(x[i / N][i % N] & magnitude) > infinity)
                keep[i / 32] &= ~(1U << i % 32);
    }

    template <class Items>
    GR_METHOD void apply_mask(const gr_args &args, int role, const Items &items) {
        Pack<uint8_t, N> mask[PACKS];
        load_operand<false>(args, role, items, mask);
        uint32_t set[sizeof keep / 4] = {};
        GR_UNROLL
        for (int p = 0; p < PACKS; p++) {
            GR_UNROLL
            for (int w = 0; w < mask[p].WORDS; w++) {
                // The top bit of each nonzero byte, then the four of them gathered by one multiply.
                uint32_t word = mask[p].word[w];
                uint32_t nonzero = (((word & 0x7F7F7F7F) + 0x7F7F7F7F) | word) & 0x80808080;
                uint32_t bits = N == 1 ? word != 0 : nonzero * 0x00204081 >> 28 & FULL_PACK;
                set[p * N / 32] |= bits << (p * N % 32 + 4 * w);
            }
        }
        GR_UNROLL
        for (int w = 0; w < (int)(sizeof keep / 4); w++)
            keep[w] &= role == GR_WHERE ? set[w] : ~set[w];
    }

    template <bool IS_X, class Bits, class Items>
    GR_METHOD void load_operand(const gr_args &args, int role, const Items &items,
                                Pack<Bits, N> (&packs)[PACKS]) const {
        const gr_kernel_operand &operand = args.operand[role];
        const char *address[PACKS];
        items.template find<IS_X>(args, role, address);

        if constexpr (In::GENERIC && sizeof(Bits) == 8) {
            uint64_t bits[PACKS];
            load_any(operand, address, bits);
            GR_UNROLL
            for (int p = 0; p < PACKS; p++)
                packs[p].fill(bits[p]);
        } else if (N > 1 && !IS_X && operand.repeats) {
            GR_UNROLL
            for (int p = 0; p < PACKS; p++)
                packs[p].fill(Items::ALL_VALID || kept_elements(p) ? load_element<Bits>(address[p])
                                                                   : 0);
        } else {
            GR_UNROLL
            for (int p = 0; p < PACKS; p++) {
                packs[p].fill(0);
                if constexpr (IS_STREAM<Items>)
                    load_streamed<sizeof(Bits) * N>(packs[p].word, address[p]);
                else if (Items::ALL_VALID || kept_elements(p))
                    packs[p].load(address[p]);
            }
        }
    }
};

#endif
