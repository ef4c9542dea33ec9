// Finds the slots and the terms of a scatter's elements. Its inputs have one reduced dimension.
// Threads take neighbouring elements, whatever rows those are in.
#pragma once

#include "device/scatter/loaders.cuh"

// These are COUNT elements that lie `step` apart. From `end` on they have no slot.
template <int COUNT, class Loader = AnyArrays<>>
struct Elements {
    static constexpr int SIZE = COUNT;
    static constexpr bool IS_VECTOR = Loader::IS_VECTOR;
    uint32_t row[COUNT], column[COUNT], slot[COUNT];
    uint64_t label[COUNT], x[COUNT], y[COUNT];

    GR_METHOD Elements(const gr_scatter_args &args, uint32_t first, uint32_t step, uint32_t end) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            const uint32_t element = least(first + i * step, end - 1);
            const uint32_t outer = divide(element, args.inner_elements);
            const uint32_t inner = element - outer * args.inner_elements.value;
            row[i] = IS_VECTOR ? element : args.rows_lie_inside ? inner : outer;
            column[i] = IS_VECTOR ? 0 : args.rows_lie_inside ? outer : inner;
            slot[i] = first + i * step < end ? 0 : NO_SLOT;
        }
        Loader::load_labels(args.reduction, *this);
    }

    // These are rows of one column whose group is known. A row of NO_SLOT is left out.
    GR_METHOD Elements(const uint32_t (&rows)[COUNT], uint32_t of_column) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            row[i] = rows[i] == NO_SLOT ? rows[0] : rows[i];
            column[i] = of_column;
            slot[i] = rows[i];
        }
    }

    template <bool HAS_PRODUCTS>
    GR_METHOD void load_factors(const gr_args &args) {
        Loader::load_factor(args, GR_VALUES, *this, x);
        if (HAS_PRODUCTS && args.recipe.traits.weighs) {
            Loader::load_factor(args, GR_WEIGHTS, *this, y);
            return;
        }
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            y[i] = x[i];
    }

    // Returns whether a label is out of range.
    GR_METHOD bool find_slots(const gr_scatter_args &args) {
        const gr_grouping &spec = args.reduction.groups.spec;
        bool has_bad_label = false;
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            const uint64_t found = Loader::group_of(spec, label[i]);
            const bool is_in_range = found < (uint64_t)spec.size;
            has_bad_label |= !is_in_range;
            const uint32_t group = (uint32_t)found - (uint32_t)args.reduction.groups.table.first;
            const uint32_t place = IS_VECTOR ? group
                                   : args.rows_lie_inside
                                       ? column[i] * args.inner_slots.value + group
                                       : group * args.inner_slots.value + column[i];
            slot[i] |= is_in_range && group < args.window ? place : NO_SLOT;
        }
        return has_bad_label;
    }

    // This needs the factors, to leave out NaNs.
    GR_METHOD void apply_masks(const gr_args &args) {
        if (!args.slab.masked)
            return;
        Loader::apply_masks(args, *this);
        const gr_type type = known_or(Loader::X_TYPE, args.recipe.x_type);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            slot[i] |= args.recipe.skips_nan && gr_is_nan(type, x[i]) ? NO_SLOT : 0;
    }

    // An element that has no slot adds zero.
    template <bool IS_PRODUCT, class Args>
    GR_METHOD gr_enclosure term(const Args &args, int i) const {
        const gr_recipe &recipe = args.reduction.recipe;
        const double factor = gr_nearest_double(known_or(Loader::Y_TYPE, recipe.y_type),
                                                slot[i] != NO_SLOT ? y[i] : 0);
        const double other = gr_nearest_double(known_or(Loader::X_TYPE, recipe.x_type),
                                               slot[i] != NO_SLOT ? x[i] : 0);
        if constexpr (IS_NARROW<Loader>)
            return {IS_PRODUCT ? other * factor : factor, 0, 0};
        else if constexpr (IS_PRODUCT)
            return gr_term_of_product(&args.format, other, factor);
        else
            return gr_term_of_value(&args.format, factor);
    }
};

GR_INLINE char *cell_of_slot(const gr_scatter_args &args, uint32_t slot) {
    const uint32_t outer = divide(slot, args.inner_slots);
    const uint32_t inner = slot - outer * args.inner_slots.value;
    return origin_of(args.reduction, GR_OUT, args.rows_lie_inside ? outer : inner) +
           (args.rows_lie_inside ? inner : outer) * args.group_step;
}

GR_INLINE double *plane_of(const gr_scatter_args &args, int word) {
    return args.table + (size_t)word * args.plane;
}
