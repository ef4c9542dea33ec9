// These running values find the least and the greatest element.
#pragma once

#include "device/reducers/keys.cuh"
#include "device/walk/kernels.cuh"

template <class Word, bool GENERIC = false>
struct Extremes : Running<GR_EXTREMES, Word, GENERIC> {
    static constexpr bool HEAVY = sizeof(Word) == 1, ROUNDS_QUICKLY = !GENERIC;
    Word highest = 0, lowest = (Word)-1;

    GR_METHOD void add(const gr_args &args, Element<Word> element) {
        Word key = key_of<Word, GENERIC>(args, element.x, false);
        highest = element.keep ? greatest(highest, key) : highest;
        lowest = element.keep ? least(lowest, key) : lowest;
    }

    // This undoes key_of for the element's own width, at which a kernel is typed.
    GR_INLINE gr_result round_to_own_type(const gr_args &args, const Total<GR_EXTREMES> &total) {
        const gr_key_masks &masks = args.slab.keys;
        const auto element_of = [&](uint64_t top) {
            const Word key = (Word)(top >> (64 - 8 * sizeof(Word)));
            return (Word)(key ^ (key & (Word)masks.bias ? (Word)masks.bias
                                                        : (Word)(masks.of_real | masks.bias)));
        };
        const Word highest = element_of(total.value.greatest);
        const Word lowest = element_of(~total.value.not_least);
        const Word magnitude = greatest<Word>(highest & ~masks.bias, lowest & ~masks.bias);
        return {masks.flip ? lowest : highest, magnitude <= (Word)masks.infinity};
    }

    GR_METHOD gr_result round_quickly(const gr_args &args) const {
        const gr_result result = round_to_own_type(args, total(args, 0, 0));
        return {least<Word>((Word)result.bits, (Word)args.slab.keys.largest), result.proved};
    }

    GR_METHOD Total<GR_EXTREMES> total(const gr_args &args, uint32_t, uint32_t) const {
        return {{at_the_top(args, highest), at_the_top(args, (Word)~lowest)}, 0};
    }
};

using AnyExtremes = Extremes<uint64_t, true>;
