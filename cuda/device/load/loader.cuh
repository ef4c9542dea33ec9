// A loader fills a batch from the places that some `Items` find (addresses.cuh). Every walk, and
// the exact pass, takes its loader as a template parameter, and needs this much of it:
//
//     Word                           the bits of one element
//     GENERIC                        whether it takes elements of any type, one at a time
//     READS_ARRAYS                   whether the values lie in memory, for a walk to read by itself
//     load(args, items, batch)       fills a batch, and drops the elements that are left out
//     load_unmasked(...)             the same for a slab that leaves none out
//     Generic                        the loader of the same elements for the exact pass
//     Typed<Word>                    the same for plain floats, if it READS_ARRAYS
#pragma once

#include "device/load/batch.cuh"
#include "reducers/table.h"

// This one loads arrays in memory. SECOND is the role of the second input, or GR_NO_OPERAND.
template <class Bits, int SECOND, bool ANY_TYPE = false>
struct ArrayLoader {
    using Word = Bits;
    static constexpr bool GENERIC = ANY_TYPE;
    static constexpr bool READS_ARRAYS = true;
    using Generic = ArrayLoader<uint64_t, SECOND, true>;
    template <class Other>
    using Typed = ArrayLoader<Other, SECOND>;

    template <int N, int PACKS, class Items>
    GR_INLINE void load_unmasked(const gr_args &args, const Items &items,
                                 Batch<Word, N, PACKS> &batch) {
        static_assert(N == 1 || !GENERIC);
        load_operand<true>(args, GR_VALUES, items, batch, batch.x);
        load_second(args, items, batch);
    }

    template <int N, int PACKS, class Items>
    GR_INLINE void load(const gr_args &args, const Items &items, Batch<Word, N, PACKS> &batch) {
        load_unmasked(args, items, batch);
        apply_masks(args, items, batch);
    }

    // These two also serve a loader that computes the values.
    template <int N, int PACKS, class Items>
    GR_INLINE void load_second(const gr_args &args, const Items &items,
                               Batch<Word, N, PACKS> &batch) {
        const bool is_immediate = SECOND == GR_NO_OPERAND ||
                                  (SECOND == GR_COMPARED && !args.slab.operand[GR_COMPARED].data);
        if (is_immediate) {
            GR_UNROLL
            for (int p = 0; p < PACKS; p++)
                batch.y[p].fill((Word)args.slab.immediate);
        } else if constexpr (SECOND != GR_NO_OPERAND) {
            load_operand<false>(args, SECOND, items, batch, batch.y);
        }
    }

    template <int N, int PACKS, class Items>
    GR_INLINE void apply_masks(const gr_args &args, const Items &items,
                               Batch<Word, N, PACKS> &batch) {
        if (args.slab.masked) {
            GR_NO_UNROLL
            for (int mask = GR_FIRST_LISTED; mask < args.slab.operands; mask++)
                apply_mask(args, mask, items, batch);
            if (sizeof(Word) > 1 && args.recipe.skips_nan)
                batch.template skip_nan<GENERIC>(args);
        }
    }

    // The labels of a grouped reduction take the place of the batch's values.
    template <int PACKS, class Items>
    GR_INLINE void load_labels(const gr_args &args, const Items &items,
                               Batch<Word, 1, PACKS> &batch) {
        load_operand<false>(args, GR_LABELS, items, batch, batch.x);
    }

  private:
    template <int N, int PACKS, class Items>
    GR_INLINE void apply_mask(const gr_args &args, int index, const Items &items,
                              Batch<Word, N, PACKS> &batch) {
        Pack<uint8_t, N> mask[PACKS];
        load_operand<false>(args, index, items, batch, mask);
        uint32_t set[sizeof batch.keep / 4] = {};
        GR_UNROLL
        for (int p = 0; p < PACKS; p++) {
            GR_UNROLL
            for (int w = 0; w < mask[p].WORDS; w++) {
                // This sets the top bit of each nonzero byte, and gathers those four bits
                // with one multiplication.
                uint32_t word = mask[p].word[w];
                uint32_t nonzero = (((word & 0x7F7F7F7F) + 0x7F7F7F7F) | word) & 0x80808080;
                uint32_t bits = N == 1 ? word != 0 : nonzero * 0x00204081 >> 28 & batch.FULL_PACK;
                set[p * N / 32] |= bits << (p * N % 32 + 4 * w);
            }
        }
        GR_UNROLL
        for (int w = 0; w < (int)(sizeof batch.keep / 4); w++)
            batch.keep[w] &= args.slab.operand[index].is_missing ? ~set[w] : set[w];
    }

    template <bool IS_X, class Loaded, int N, int PACKS, class Items>
    GR_INLINE void load_operand(const gr_args &args, int index, const Items &items,
                                const Batch<Word, N, PACKS> &batch,
                                Pack<Loaded, N> (&packs)[PACKS]) {
        const gr_kernel_operand &operand = args.slab.operand[index];
        const char *address[PACKS];
        items.template find<IS_X>(args, index, address);

        if constexpr (GENERIC && sizeof(Loaded) == 8) {
            uint64_t bits[PACKS];
            load_any(operand, address, bits);
            GR_UNROLL
            for (int p = 0; p < PACKS; p++)
                packs[p].fill(bits[p]);
        } else if (N > 1 && !IS_X && operand.repeats) {
            GR_UNROLL
            for (int p = 0; p < PACKS; p++)
                packs[p].fill(Items::ALL_VALID || batch.kept_elements(p)
                                  ? load_element<Loaded>(address[p])
                                  : 0);
        } else {
            GR_UNROLL
            for (int p = 0; p < PACKS; p++) {
                packs[p].fill(0);
                if constexpr (IS_STREAM<Items>)
                    load_streamed<sizeof(Loaded) * N>(packs[p].word, address[p]);
                else if (Items::ALL_VALID || batch.kept_elements(p))
                    packs[p].load(address[p]);
            }
        }
    }
};

// The loader of a reducer's elements, when they are arrays.
template <gr_reducer REDUCER, class Word, bool GENERIC>
using ArraysFor = ArrayLoader<Word,
                              gr_traits_of(REDUCER).compares ? (int)GR_COMPARED
                              : gr_traits_of(REDUCER).weighs ? (int)GR_WEIGHTS
                                                             : (int)GR_NO_OPERAND,
                              GENERIC>;
