// These running values sum floats.
#pragma once

#include "device/load/values.cuh"
#include "device/reducers/enclosures.cuh"
#include "device/walk/kernels.cuh"

template <class Values, bool KEEPS_ERRORS = !Values::NARROW>
struct RealSum : Running<GR_REAL_SUM, typename Values::Word, Values::GENERIC> {
    using Word = typename Values::Word;
    static constexpr bool ROUNDS_QUICKLY = !Values::GENERIC;
    SumOf<!KEEPS_ERRORS> sum;

    GR_METHOD gr_result round_quickly(const gr_args &args) const {
        return Values::round_quickly(args.recipe.finalizer[0], sum.enclosure(),
                                     args.slab.reduced.size);
    }

    GR_INLINE gr_result round_to_own_type(const gr_args &args, const Total<GR_REAL_SUM> &total) {
        return Values::round_quickly(args.recipe.finalizer[0], total.value, total.count);
    }

    GR_METHOD void add(const gr_args &args, Element<Word> element) {
        // An element is never an integer, which spares the generic loader their conversion.
        if constexpr (Values::GENERIC)
            sum.add(gr_real_value(args.recipe.x_type, element.kept_x()));
        else
            sum.add(Values::value(args.recipe.x_type, element.kept_x()));
    }

    GR_METHOD Total<GR_REAL_SUM> total(const gr_args &, uint32_t, uint32_t count) const {
        return {sum.enclosure(), count};
    }
};

// Two floats often add up to a tie, which a third far smaller one decides.
template <class Values>
struct Careful<RealSum<Values, false>> {
    using Kind = RealSum<Values, true>;
};
