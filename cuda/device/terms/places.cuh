// Finds the elements that one thread's terms are computed from, and loads them.
#pragma once

#include "device/load/addresses.cuh"
#include "device/load/elements.cuh"
#include "term_args.h"

// With memcpy instead, the compiler joins lanes in pairs, and then moves them about in every
// instruction.
template <int N, class Lane>
GR_INLINE void copy_lanes(Lane *to, const Lane *from) {
    GR_UNROLL
    for (int i = 0; i < N; i++)
        to[i] = from[i];
}

template <class Lane, int N>
GR_INLINE void fill_lanes(Lane (&lanes)[N], Lane value) {
    GR_UNROLL
    for (int i = 0; i < N; i++)
        lanes[i] = value;
}

// These are up to N terms of one output, at positions `step` apart. The positions run over DIMS
// dimensions, and the outputs over the rest.
template <int N, int DIMS>
struct Places {
    const gr_term_sources &terms;
    uint32_t output, first, step;
    uint32_t count; // at least 1
    uint32_t ahead; // the item of the next batch that this thread prefetches, or 0

    // Returns the address of one position of the output.
    GR_METHOD char *address_of(const gr_term_array &array, uint32_t position) const {
        int64_t offset = offset_in<0, DIMS>(array, position);
        if constexpr (DIMS < GR_TERM_DIMS)
            offset += offset_in<DIMS, GR_TERM_DIMS>(array, output);
        return array.data + offset;
    }

    // Whether the array's elements for these terms are evenly spaced.
    GR_METHOD bool are_straight(const gr_term_array &array) const {
        return array.is_straight || divide(first, terms.extent[0]) ==
                                        divide(first + (count - 1) * step, terms.extent[0]);
    }

    // Whether one stride leads from each run of the array to the next.
    GR_METHOD bool has_even_runs(const gr_term_array &array) const {
        return DIMS == 2 || (array.step[2] == 0 && array.step[3] == 0);
    }

    // Each of these calls `visit` with the number and the address of every item.
    template <class Visit>
    GR_METHOD void go_straight(const gr_term_array &array, Visit visit) const {
        char *address = address_of(array, first);
        const int64_t stride = step * array.step[0];
        const int items = (int)not_hoisted(count);
        if (ahead != 0)
            prefetch(address + ahead * stride);
        GR_UNROLL
        for (int i = 0; i < N; i++, address += stride)
            if (i < items)
                visit(i, address);
    }

    // The array must have even runs. Each item is a fixed number of runs and elements after the
    // last, and one run more whenever the elements wrap around.
    template <class Visit>
    GR_METHOD void go_across_runs(const gr_term_array &array, Visit visit) const {
        const uint32_t start = not_hoisted(first);
        const int items = (int)not_hoisted(count);
        const uint32_t length = terms.extent[0].value;
        const uint32_t runs = divide(step, terms.extent[0]);
        const int64_t stride = step * array.step[0] + runs * array.step[1];
        char *address = address_of(array, start);
        uint32_t in_run = start - divide(start, terms.extent[0]) * length;
        GR_UNROLL
        for (int i = 0; i < N; i++) {
            if (i < items)
                visit(i, address);
            in_run += step - runs * length;
            const bool wraps = in_run >= length;
            in_run -= wraps ? length : 0;
            address += stride + (wraps ? array.step[1] : 0);
        }
    }

  private:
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
};

// Loads elements of any size, alignment and byte order. It is short because it leaves them in
// memory, where a loop can number them.
template <class Lane, int N, int DIMS>
GR_NOINLINE void load_any_source(Places<N, DIMS> places, const gr_term_array &source, Lane *lanes) {
    constexpr int AT_ONCE = 4;
    const gr_kernel_operand operand = {nullptr, source.size, source.swapped, source.unaligned};
    GR_NO_UNROLL
    for (uint32_t item = 0; item < N; item += AT_ONCE) {
        const char *address[AT_ONCE];
        uint64_t bits[AT_ONCE];
        GR_UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            address[i] = places.address_of(
                source, places.first + least(item + i, places.count - 1) * places.step);
        load_any(operand, address, bits);
        GR_UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            lanes[item + i] = (Lane)bits[i];
    }
}

template <class Word, class Lane, int N>
GR_INLINE auto loading_into(Lane (&lanes)[N]) {
    return [&](int i, const char *address) { lanes[i] = load_element<Word>(address); };
}

template <class Lane, int N, int DIMS>
GR_INLINE bool is_plain(const Places<N, DIMS> &places, const gr_term_array &source) {
    return source.plain_size == sizeof(Lane) && places.count == N;
}

// This is how a source is read at the speed of memory.
template <class Lane, int N, int DIMS>
GR_INLINE void load_plain_source(const Places<N, DIMS> &places, const gr_term_array &source,
                                 Lane (&lanes)[N]) {
    const char *address = source.data + places.first * source.step[0];
    if constexpr (DIMS < GR_TERM_DIMS)
        address += places.output * source.step[DIMS];
    const int64_t stride = places.step * source.step[0];
    // A program waits for each source in turn, so the next batch is brought to the cache.
    if (places.ahead != 0)
        prefetch(address + places.ahead * stride);
    GR_UNROLL
    for (int i = 0; i < N; i++, address += stride)
        lanes[i] = load_element<Lane>(address);
}

// Loads a source's element for each term. The lanes beyond those get anything.
template <class Lane, int N, int DIMS>
GR_INLINE void load_source(const Places<N, DIMS> &places, const gr_term_array &source,
                           Lane (&lanes)[N]) {
    if (is_plain<Lane>(places, source)) {
        load_plain_source(places, source, lanes);
        return;
    }
    const bool is_native = !source.swapped && !source.unaligned;
    const bool is_straight = places.are_straight(source);
    if (is_native && source.size == sizeof(Lane) && (is_straight || places.has_even_runs(source))) {
        if (!is_straight)
            places.go_across_runs(source, loading_into<Lane>(lanes));
        else if (source.step[0] == 0)
            fill_lanes(lanes, load_element<Lane>(places.address_of(source, places.first)));
        else
            places.go_straight(source, loading_into<Lane>(lanes));
    } else if (is_native && is_straight) {
        if (source.size == 1)
            places.go_straight(source, loading_into<uint8_t>(lanes));
        else if (source.size == 2 || sizeof(Lane) == 4)
            places.go_straight(source, loading_into<uint16_t>(lanes));
        else
            places.go_straight(source, loading_into<uint32_t>(lanes));
    } else {
        alignas(GR_PACK_BYTES) Lane loaded[N];
        load_any_source(places, source, loaded);
        copy_lanes<N>(lanes, loaded);
    }
}
