// Loads the elements of a scatter, of any types, and finds their slots. Its inputs are native, and
// have one reduced dimension. Threads take neighbouring elements, whatever rows those are in.
#pragma once

#include "device/load/addresses.cuh"
#include "device/load/elements.cuh"
#include "scatter_args.h"

constexpr uint32_t NO_SLOT = ~0U;

// These are COUNT elements that lie `step` apart. From `end` on they have no slot. Unless TYPE is
// GR_TYPES, the factors are dense vectors of that type, and the labels one of int32 or int64.
template <int COUNT, gr_type TYPE = GR_TYPES>
class Elements {
    static constexpr bool IS_PLAIN = TYPE != GR_TYPES;
    uint32_t row[COUNT], column[COUNT];

    template <class Word>
    GR_INLINE void load_each(const char *const (&address)[COUNT], uint64_t (&bits)[COUNT]) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            bits[i] = load_once<Word>(address[i]);
    }

    GR_METHOD void load(const gr_slab_args &slab, int operand, uint64_t (&bits)[COUNT]) const {
        int64_t offset[COUNT] = {};
        if (!IS_PLAIN && slab.kept.size > 1)
            locate(slab.kept, operand, column, offset);
        const char *address[COUNT];
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            address[i] =
                slab.operand[operand].data + offset[i] + row[i] * slab.reduced.step[0][operand];
        const int size = slab.operand[operand].size;
        if (size == 4)
            load_each<uint32_t>(address, bits);
        else if (size == 8)
            load_each<uint64_t>(address, bits);
        else if (size == 2)
            load_each<uint16_t>(address, bits);
        else
            load_each<uint8_t>(address, bits);
    }

    template <class Word>
    GR_METHOD void load_dense(const gr_slab_args &slab, int operand,
                              uint64_t (&bits)[COUNT]) const {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            bits[i] = load_once<Word>(slab.operand[operand].data + (size_t)row[i] * sizeof(Word));
    }

    GR_METHOD void load_factor(const gr_slab_args &slab, int operand,
                               uint64_t (&bits)[COUNT]) const {
        if constexpr (TYPE == GR_FLOAT32)
            load_dense<uint32_t>(slab, operand, bits);
        else if constexpr (TYPE == GR_FLOAT64)
            load_dense<uint64_t>(slab, operand, bits);
        else
            load(slab, operand, bits);
    }

    GR_METHOD uint64_t group_of(const gr_grouping &spec, uint64_t bits) const {
        // A negative int32 is out of range as it is, since there are fewer than 2^31 groups.
        if (IS_PLAIN)
            return bits;
        return gr_has_edges(&spec.edges) ? gr_bin_of(&spec.edges, spec.size, spec.label_type, bits)
                                         : gr_integer_value(spec.label_type, bits);
    }

    GR_INLINE double value_of(gr_type type, uint64_t bits) {
        return gr_nearest_double(IS_PLAIN ? TYPE : type, bits);
    }

  public:
    uint64_t label[COUNT], x[COUNT], y[COUNT];
    uint32_t slot[COUNT];

    GR_METHOD Elements(const gr_scatter_args &args, uint32_t first, uint32_t step, uint32_t end) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            const uint32_t element = least(first + i * step, end - 1);
            const uint32_t outer = divide(element, args.inner_elements);
            const uint32_t inner = element - outer * args.inner_elements.value;
            row[i] = IS_PLAIN ? element : args.rows_lie_inside ? inner : outer;
            column[i] = IS_PLAIN ? 0 : args.rows_lie_inside ? outer : inner;
            slot[i] = first + i * step < end ? 0 : NO_SLOT;
        }
        const gr_slab_args &slab = args.reduction.slab;
        if constexpr (!IS_PLAIN)
            load(slab, GR_LABELS, label);
        else if (slab.operand[GR_LABELS].size == 4)
            load_dense<uint32_t>(slab, GR_LABELS, label);
        else
            load_dense<uint64_t>(slab, GR_LABELS, label);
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
        load_factor(args.slab, GR_VALUES, x);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            y[i] = x[i];
        if (HAS_PRODUCTS && args.recipe.traits.weighs)
            load_factor(args.slab, GR_WEIGHTS, y);
    }

    // Returns whether a label is out of range.
    GR_METHOD bool find_slots(const gr_scatter_args &args) {
        const gr_grouping &spec = args.reduction.groups.spec;
        bool has_bad_label = false;
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            const uint64_t found = group_of(spec, label[i]);
            const bool is_in_range = found < (uint64_t)spec.size;
            has_bad_label |= !is_in_range;
            const uint32_t group = (uint32_t)found - (uint32_t)args.reduction.groups.table.first;
            const uint32_t place = IS_PLAIN ? group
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
        GR_NO_UNROLL
        for (int mask = GR_FIRST_LISTED; mask < args.slab.operands; mask++) {
            uint64_t bytes[COUNT];
            load(args.slab, mask, bytes);
            GR_UNROLL
            for (int i = 0; i < COUNT; i++)
                slot[i] |= (bytes[i] != 0) == args.slab.operand[mask].is_missing ? NO_SLOT : 0;
        }
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            slot[i] |=
                args.recipe.skips_nan && gr_is_nan(IS_PLAIN ? TYPE : args.recipe.x_type, x[i])
                    ? NO_SLOT
                    : 0;
    }

    // An element that has no slot adds zero.
    template <bool IS_PRODUCT, class Args>
    GR_METHOD gr_enclosure term(const Args &args, int i) const {
        const gr_recipe &recipe = args.reduction.recipe;
        const double factor = value_of(recipe.y_type, slot[i] != NO_SLOT ? y[i] : 0);
        const double other = value_of(recipe.x_type, slot[i] != NO_SLOT ? x[i] : 0);
        if constexpr (TYPE == GR_FLOAT32) // whose products are exact, and never out of range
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
