// These running values sum integers. Elements are biased to be unsigned, and the bias is taken off
// the finished total.
#pragma once

#include "device/walk/kernels.cuh"

template <class Word>
struct IntegerSum : Running<GR_INTEGER_SUM, Word> {
    static constexpr bool HEAVY = sizeof(Word) == 1, PREFETCHES = HEAVY;
    int64_t low = 0, high = 0; // the sums of the two 32-bit halves

    GR_METHOD void add(const gr_args &args, Element<Word> element) {
        uint64_t value = element.keep ? biased(args.recipe.x_type, element.x) : 0;
        // A thread has under 2^24 of a slab's elements, so their bytes sum in 32 bits.
        low = sizeof(Word) == 1 ? (uint32_t)(low + value) : low + (uint32_t)value;
        high += (uint32_t)(value >> 32);
    }

    GR_METHOD ::Total<GR_INTEGER_SUM> total(const gr_args &args, uint32_t, uint32_t count) const {
        uint64_t bias = bias_of<Word>(args.recipe.x_type);
        return {gr_wide_add(gr_wide_shifted(high - (int64_t)(bias >> 32) * count, 32),
                            gr_wide_shifted(low - (int64_t)(uint32_t)bias * count, 0)),
                count};
    }
};

struct AnyIntegerSum : Running<GR_INTEGER_SUM, uint64_t, true> {
    gr_wide sum = {0, 0};

    GR_METHOD void add(const gr_args &args, Element<uint64_t> element) {
        sum = gr_wide_add(sum, gr_wide_of_integer(args.recipe.x_type, element.kept_x()));
    }

    GR_METHOD ::Total<GR_INTEGER_SUM> total(const gr_args &, uint32_t, uint32_t count) const {
        return {sum, count};
    }
};
