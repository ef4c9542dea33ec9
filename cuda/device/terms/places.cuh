// Finds the elements that one thread's terms are computed from, and loads them.
#ifndef GR_DEVICE_TERMS_PLACES_CUH
#define GR_DEVICE_TERMS_PLACES_CUH

#include "device/load/addresses.cuh"
#include "device/load/elements.cuh"
#include "term_args.h"

GR_NOINLINE uint64_t load_bytewise(const char *address, int size, bool swapped) {
    const char *const addresses[1] = {address};
    uint64_t bits[1];
    load_any({nullptr, (uint8_t)size, swapped, true}, addresses, bits);
    return bits[0];
}

// These are up to N terms of one output, at positions `step` apart. The positions run over DIMS
// dimensions, and the outputs over the rest.
template <int N, int DIMS>
struct Places {
    const gr_term_sources &terms;
    uint32_t output, first, step;
    uint32_t count; // at least 1
    uint32_t ahead; // the item of the next batch that this thread prefetches, or 0

    // Calls `visit` with the number and the address of each of the `count` items.
    template <class Visit>
    GR_METHOD void for_each(const gr_term_array &array, Visit visit) const {
        char *origin = origin_of(array);
        if (array.is_straight || is_in_one_run()) {
            char *address = origin + offset_of(array, first);
            const int64_t stride = step * array.step[0];
            GR_UNROLL
            for (int i = 0; i < N; i++, address += stride)
                if (i < (int)count)
                    visit(i, address);
        } else {
            GR_UNROLL
            for (int i = 0; i < N; i++)
                if (i < (int)count)
                    visit(i, origin + offset_of(array, first + i * step));
        }
    }

    // Lanes from `count` on keep what they had.
    template <class Lane>
    GR_METHOD void load(const gr_term_array &source, Lane (&lanes)[N]) const {
        if (source.swapped || source.unaligned) {
            for_each(source, [&](int i, const char *address) {
                lanes[i] = (Lane)load_bytewise(address, source.size, source.swapped);
            });
        } else if (source.size == sizeof(Lane)) {
            load_words<Lane>(source, lanes);
        } else if (source.size == 1) {
            load_words<uint8_t>(source, lanes);
        } else if (source.size == 2) {
            load_words<uint16_t>(source, lanes);
        } else if constexpr (sizeof(Lane) == 8) {
            load_words<uint32_t>(source, lanes);
        }
    }

  private:
    GR_METHOD bool is_in_one_run() const {
        return divide(first, terms.extent[0]) ==
               divide(first + (count - 1) * step, terms.extent[0]);
    }

    template <int FROM, int TO>
    GR_METHOD int64_t offset_in(const gr_term_array &array, uint32_t position) const {
        int64_t offset = position * array.step[FROM];
        GR_UNROLL
        for (int d = FROM + 1; d < TO; d++) {
            position = divide(position, terms.extent[d - 1]);
            offset += position * array.step[d];
        }
        return offset;
    }

    GR_METHOD int64_t offset_of(const gr_term_array &array, uint32_t position) const {
        return offset_in<0, DIMS>(array, position);
    }

    GR_METHOD char *origin_of(const gr_term_array &array) const {
        if constexpr (DIMS < GR_TERM_DIMS)
            return array.data + offset_in<DIMS, GR_TERM_DIMS>(array, output);
        else
            return array.data;
    }

    template <class Word, class Lane>
    GR_METHOD void load_words(const gr_term_array &source, Lane (&lanes)[N]) const {
        if (count < N || !(source.is_straight || is_in_one_run())) {
            for_each(source,
                     [&](int i, const char *address) { lanes[i] = load_element<Word>(address); });
            return;
        }
        const char *address = origin_of(source) + offset_of(source, first);
        const int64_t stride = step * source.step[0];
        if (stride == 0) {
            const Lane only = load_element<Word>(address);
            GR_UNROLL
            for (int i = 0; i < N; i++)
                lanes[i] = only;
            return;
        }
        // A program waits for each source in turn, so the next batch is brought to the cache.
        if (ahead != 0)
            prefetch(address + ahead * stride);
        GR_UNROLL
        for (int i = 0; i < N; i++, address += stride)
            lanes[i] = load_element<Word>(address);
    }
};

#endif
