// These load the inputs of a scatter's Elements (elements.cuh). Each has
//
//     IS_VECTOR                                  whether there is only one column
//     X_TYPE, Y_TYPE                             of the factors, or GR_TYPES if the recipe tells
//     load_labels(args, elements)
//     load_factor(args, operand, elements, bits)
//     apply_masks(args, elements)                takes the slots of the elements that are left out
//     group_of(spec, label)
#pragma once

#include "device/load/addresses.cuh"
#include "device/load/elements.cuh"
#include "scatter_args.h"

constexpr uint32_t NO_SLOT = ~0U;

GR_INLINE gr_type known_or(gr_type known, gr_type given) {
    return known != GR_TYPES ? known : given;
}

GR_CONSTANT bool is_narrow_real(gr_type type) {
    return type == GR_FLOAT16 || type == GR_BFLOAT16 || type == GR_FLOAT32;
}

// The products of narrow floats are exact, and never out of range.
template <class Loader>
constexpr bool IS_NARROW = is_narrow_real(Loader::X_TYPE) && is_narrow_real(Loader::Y_TYPE);

template <class Word, int COUNT>
GR_INLINE void load_each(const char *const (&address)[COUNT], uint64_t (&bits)[COUNT]) {
    GR_UNROLL
    for (int i = 0; i < COUNT; i++)
        bits[i] = load_once<Word>(address[i]);
}

// Loads any native array.
struct StridedArray {
    template <class Elements, int COUNT>
    GR_INLINE void load(const gr_args &args, int operand, const Elements &elements,
                        uint64_t (&bits)[COUNT]) {
        const gr_slab_args &slab = args.slab;
        int64_t offset[COUNT] = {};
        if (!Elements::IS_VECTOR && slab.kept.size > 1)
            locate(slab.kept, operand, elements.column, offset);
        const char *address[COUNT];
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            address[i] = slab.operand[operand].data + offset[i] +
                         elements.row[i] * slab.reduced.step[0][operand];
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
};

// The inputs have any types, and `Input` loads each.
template <class Input = StridedArray>
struct AnyArrays {
    static constexpr bool IS_VECTOR = false;
    static constexpr gr_type X_TYPE = GR_TYPES, Y_TYPE = GR_TYPES;

    template <class Elements>
    GR_INLINE void load_labels(const gr_args &args, Elements &elements) {
        Input::load(args, GR_LABELS, elements, elements.label);
    }

    template <class Elements, int COUNT>
    GR_INLINE void load_factor(const gr_args &args, int operand, const Elements &elements,
                               uint64_t (&bits)[COUNT]) {
        Input::load(args, operand, elements, bits);
    }

    template <class Elements>
    GR_INLINE void apply_masks(const gr_args &args, Elements &elements) {
        GR_NO_UNROLL
        for (int mask = GR_FIRST_LISTED; mask < args.slab.operands; mask++) {
            uint64_t bytes[Elements::SIZE];
            Input::load(args, mask, elements, bytes);
            GR_UNROLL
            for (int i = 0; i < Elements::SIZE; i++)
                elements.slot[i] |=
                    (bytes[i] != 0) == args.slab.operand[mask].is_missing ? NO_SLOT : 0;
        }
    }

    GR_INLINE uint64_t group_of(const gr_grouping &spec, uint64_t label) {
        return gr_has_edges(&spec.edges) ? gr_bin_of(&spec.edges, spec.size, spec.label_type, label)
                                         : gr_integer_value(spec.label_type, label);
    }
};

// The factors are dense vectors of TYPE, and the labels one of int32 or int64.
template <gr_type TYPE, class Word>
struct DenseVectors : AnyArrays<> {
    static constexpr bool IS_VECTOR = true;
    static constexpr gr_type X_TYPE = TYPE, Y_TYPE = TYPE;

    template <class Bits = Word, class Elements, int COUNT>
    GR_INLINE void load_factor(const gr_args &args, int operand, const Elements &elements,
                               uint64_t (&bits)[COUNT]) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            bits[i] = load_once<Bits>(args.slab.operand[operand].data +
                                      (size_t)elements.row[i] * sizeof(Bits));
    }

    template <class Elements>
    GR_INLINE void load_labels(const gr_args &args, Elements &elements) {
        if (args.slab.operand[GR_LABELS].size == 4)
            load_factor<uint32_t>(args, GR_LABELS, elements, elements.label);
        else
            load_factor<uint64_t>(args, GR_LABELS, elements, elements.label);
    }

    // A negative int32 is out of range as it is, since there are fewer than 2^31 groups.
    GR_INLINE uint64_t group_of(const gr_grouping &, uint64_t label) {
        return label;
    }
};
