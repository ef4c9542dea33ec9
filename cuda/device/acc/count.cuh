// These running values count the pairs of elements that satisfy a comparison.
#ifndef GR_DEVICE_ACC_COUNT_CUH
#define GR_DEVICE_ACC_COUNT_CUH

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

template <class Values>
struct Count : Running<GR_COUNT, typename Values::Word, Values::GENERIC> {
    uint32_t hits = 0;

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

#endif
