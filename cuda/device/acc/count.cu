// These kernels count the pairs of elements that satisfy a comparison.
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

template <class Word>
using IntegerCount = Count<Integers<Word>>;

GR_REAL_KERNELS(count, Count)
GR_WIDTH_KERNELS(count, IntegerCount)
GR_ELEMENT_KERNELS(count_any, Count<AnyValues>)
