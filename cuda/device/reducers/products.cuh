// These running values sum weights and products, for dot products and weighted means.
#pragma once

#include "device/load/values.cuh"
#include "device/reducers/enclosures.cuh"
#include "device/walk/kernels.cuh"

template <class Values>
struct Products : Running<GR_PRODUCTS, typename Values::Word, Values::GENERIC> {
    static constexpr int ROW_BLOCKS = 2;
    static constexpr bool ROUNDS_QUICKLY = Values::REAL;
    SumOf<Values::NARROW> weights;
    LongSum products;
    double special = 0; // the sum of the products that have a NaN or an infinite factor

    GR_METHOD void add(const gr_args &args, Element<typename Values::Word> element) {
        const double x = Values::value(args.recipe.x_type, element.kept_x());
        const double y = Values::value(args.recipe.y_type, element.keep ? element.y : 0);
        const double product = x * y;
        if (sums_weights(args))
            weights.add(y);
        products.add(product);
        if constexpr (!Values::NARROW) {
            // The product's own error is exact, unless it underflows.
            Bounds &errors = products.errors;
            errors.lower = add_down(errors.lower, fma_down(x, y, -product));
            errors.upper = add_up(errors.upper, fma_up(x, y, -product));
            special += gr_is_finite(x) && gr_is_finite(y) ? 0 : product;
        }
    }

    GR_INLINE gr_result round_to_own_type(const gr_args &args, const Total<GR_PRODUCTS> &total) {
        if (args.recipe.finalizer[0] != GR_DOT)
            return total.round(args.recipe, args.recipe.finalizer[0]);
        gr_enclosure sum = total.value.products;
        if constexpr (Values::NARROW) {
            // An exact sum of two doubles rounds as one does, if that is rounded to odd.
            const double odd = gr_sum_to_odd(sum.head, sum.tail);
            sum = {odd, 0, gr_is_finite(odd) ? sum.error_bound : 1};
        }
        return Values::round_quickly(GR_TOTAL, sum, 1);
    }

    GR_METHOD gr_result round_quickly(const gr_args &args) const {
        return round_to_own_type(args, total(args, 0, args.slab.reduced.size));
    }

    GR_METHOD Total<GR_PRODUCTS> total(const gr_args &, uint32_t, uint32_t count) const {
        return {{weights.enclosure(), products.enclosure(Values::NARROW ? products.head : special)},
                count};
    }
};

// Narrow products are exact in a double, so two bounds on their sum prove nearly every narrow
// result. That takes two instructions for each, where a tighter enclosure takes nine.
template <class Values>
struct NarrowProducts : Running<GR_PRODUCTS, typename Values::Word, false> {
    Bounds weights, products;

    GR_METHOD void add(const gr_args &args, Element<typename Values::Word> element) {
        const double x = real_of<Values::TYPE>(element.kept_x());
        const double y = real_of<Values::TYPE>(element.keep ? element.y : 0);
        if (sums_weights(args))
            weights.add(y);
        products = {fma_down(x, y, products.lower), fma_up(x, y, products.upper)};
    }

    GR_INLINE gr_result round_to_own_type(const gr_args &args, const Total<GR_PRODUCTS> &total) {
        return sums_weights(args) ? gr_quick_weighted_mean(Values::TYPE, total.value)
                                  : gr_quick_sum(Values::TYPE, GR_TOTAL, total.value.products, 1);
    }

    GR_METHOD Total<GR_PRODUCTS> total(const gr_args &, uint32_t, uint32_t count) const {
        return {{weights.enclosure(), products.enclosure()}, count};
    }
};
