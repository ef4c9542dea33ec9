// These running values count the pairs of elements that satisfy a comparison.
#pragma once

#include "device/load/values.cuh"
#include "device/walk/kernels.cuh"

template <class Values>
GR_INLINE int relation_of(Values, const gr_recipe &recipe, Element<typename Values::Word> element) {
    return GR_RELATION(Values::value(recipe.x_type, element.x),
                       Values::value(recipe.x_type, element.y));
}

template <class Word>
GR_INLINE int relation_of(Integers<Word>, const gr_recipe &recipe, Element<Word> element) {
    return GR_RELATION(biased(recipe.x_type, element.x), biased(recipe.x_type, element.y));
}

GR_INLINE int relation_of(AnyValues, const gr_recipe &recipe, Element<uint64_t> element) {
    return gr_relation(recipe.x_type, element.x, recipe.y_type, element.y);
}

// These work on four unsigned bytes at once, and answer in the top bit of each.
constexpr uint32_t TOP_BITS = 0x80808080;

GR_INLINE uint32_t nonzero_bytes(uint32_t x) {
    return ((x & ~TOP_BITS) + ~TOP_BITS) | x;
}

GR_INLINE uint32_t bytes_at_least(uint32_t x, uint32_t y) {
    const uint32_t by_lower_bits = (x | TOP_BITS) - (y & ~TOP_BITS);
    return (x & ~y) | (~(x ^ y) & by_lower_bits);
}

template <class Values>
struct Count : Running<GR_COUNT, typename Values::Word, Values::GENERIC> {
    static constexpr bool ADDS_BYTES = sizeof(typename Values::Word) == 1;
    uint32_t hits = 0;

    GR_METHOD void add_bytes(const gr_args &args, uint32_t x, uint32_t y, uint32_t keep) {
        if (args.recipe.x_type == GR_BOOL) {
            x = nonzero_bytes(x) & TOP_BITS;
            y = nonzero_bytes(y) & TOP_BITS;
        }
        const uint32_t bias = args.recipe.x_type == GR_INT8 ? TOP_BITS : 0;
        const uint32_t not_less = bytes_at_least(x ^ bias, y ^ bias);
        const uint32_t unequal = nonzero_bytes(x ^ y);
        const auto all_if = [&](int relation) {
            return args.recipe.relations & relation ? TOP_BITS : 0;
        };
        const uint32_t hit = (~unequal & all_if(GR_EQUAL)) |
                             (unequal & not_less & all_if(GR_GREATER)) |
                             (~not_less & all_if(GR_LESS));
        // The product moves each bit of `keep` to the top of its byte.
        hits += count_ones(hit & (keep * 0x10204080));
    }

    GR_METHOD void add(const gr_args &args, Element<typename Values::Word> element) {
        hits += element.keep &
                ((relation_of(Values{}, args.recipe, element) & args.recipe.relations) != 0);
    }

    GR_METHOD Total<GR_COUNT> total(const gr_args &, uint32_t, uint32_t count) const {
        return {hits, count};
    }
};

// Counts the members of a group, which are compared with nothing.
struct Members : Running<GR_COUNT, uint64_t, true> {
    using Arrays = ArrayLoader<uint64_t, GR_NO_OPERAND, true>;

    GR_METHOD void add(const gr_args &, Element<uint64_t>) {}

    GR_METHOD ::Total<GR_COUNT> total(const gr_args &, uint32_t, uint32_t count) const {
        return {count, count};
    }
};
