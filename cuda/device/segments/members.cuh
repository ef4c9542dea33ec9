// Finds the members of a group for the ordinary loader, so that every reducer, mask and type
// works on gathered rows as it does on strided ones.
#pragma once

#include "device/load/loader.cuh"

// These are the Items (load/addresses.cuh) of COUNT entries that lie `step` apart, before `end`.
template <int COUNT>
struct Gathered {
    static constexpr bool ALL_VALID = false;
    Origin origin;
    uint32_t first, step, last;
    uint32_t row[COUNT]; // `rows` or more for one that is skipped

    GR_METHOD Gathered(const gr_args &args, Origin origin, uint32_t first, uint32_t step,
                       uint32_t end)
        : origin(origin), first(first), step(step), last(end - 1) {
        const gr_segments &lists = args.segments.lists;
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            const uint64_t found =
                first + i * step < end ? gr_row_of(&lists, first + i * step) : ~0ULL;
            row[i] = found >> 32 == 0 ? (uint32_t)found : ~0U;
        }
    }

    template <class Word, int N>
    GR_METHOD void keep_members(const gr_args &args, Batch<Word, N, COUNT> &batch) const {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            batch.keep_elements(i, row[i] < args.segments.lists.rows ? batch.FULL_PACK : 0);
    }

    // The generic loader reads even what is skipped, so every address is a valid one.
    template <bool IS_X>
    GR_METHOD void find(const gr_args &args, int operand, const char *(&address)[COUNT]) const {
        const char *start = origin.of<IS_X>(args, operand);
        const bool by_entry = !IS_X && args.slab.operand[operand].by_entry;
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            const uint32_t place = by_entry ? least(first + i * step, last)
                                            : least(row[i], args.segments.lists.rows - 1);
            address[i] = start + place * args.slab.reduced.step[0][operand];
        }
    }
};

GR_INLINE uint32_t column_of(const gr_args &args, uint32_t output) {
    return output - divide(output, args.segments.columns) * args.segments.columns.value;
}
