// These running values find the least and the greatest element.
#ifndef GR_DEVICE_ACC_EXTREMES_CUH
#define GR_DEVICE_ACC_EXTREMES_CUH

#include "device/acc/keys.cuh"
#include "device/walk/kernels.cuh"

template <class Word, bool GENERIC = false>
struct Extremes : Running<GR_EXTREMES, Word, GENERIC> {
    static constexpr bool HEAVY = sizeof(Word) == 1;
    Word highest = 0, lowest = (Word)-1;

    GR_METHOD void add(const gr_args &args, Element<Word> element) {
        Word key = key_of<Word, GENERIC>(args, element.x, false);
        highest = element.keep ? greatest(highest, key) : highest;
        lowest = element.keep ? least(lowest, key) : lowest;
    }

    GR_METHOD Total<GR_EXTREMES> total(const gr_args &args, uint32_t, uint32_t) const {
        return {{at_the_top(args, highest), at_the_top(args, (Word)~lowest)}, 0};
    }
};

using AnyExtremes = Extremes<uint64_t, true>;

#endif
