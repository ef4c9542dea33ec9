// A reducer's kernels are its running values crossed with the walks and the element types. The
// macros here make them, under the names that the host looks for (host/kernels.c).
#pragma once

#include "device/walk/columns.cuh"
#include "device/walk/rows.cuh"
#include "device/walk/short.cuh"

// This is the base of the first pass's running values, one for each thread and output. Each adds
//     void add(args, element)
//     Total total(args, output, count of the elements kept)
template <gr_reducer REDUCER, class Bits, bool ANY_TYPE = false>
struct Running {
    using Word = Bits;
    using Total = ::Total<REDUCER>;
    using Arrays = ArraysFor<REDUCER, Word, ANY_TYPE>;
    static constexpr bool RANKED = Total::TRAITS.finds_positions; // it reads an element's rank
    // This many blocks fit on a multiprocessor, which caps the registers. Two inputs need more of
    // those, and bring their own bytes in flight.
    static constexpr int ROW_BLOCKS = Total::TRAITS.compares || Total::WEIGHS ? 3 : 4;
    // A HEAVY reducer takes about as long to add as to load, so full batches of a row are worth
    // a loop of their own.
    static constexpr bool HEAVY = false;
    static constexpr bool PREFETCHES = false; // it asks ahead for the next batch, down columns
    // It has round_quickly(args), for an unmasked output and a result of the elements' type.
    static constexpr bool ROUNDS_QUICKLY = false;
    // It has add_bytes(args, x, y, keep), for a word of four one-byte elements and a bit for each.
    static constexpr bool ADDS_BYTES = false;

    // The walks of long outputs call this after each batch, with the most that it can have added.
    GR_METHOD void end_batch(const gr_args &, uint32_t) {}

    // Rounds a total of some elements to their own type. It may leave rare cases unproved.
    GR_INLINE gr_result round_to_own_type(const gr_args &args, const Total &total) {
        return total.round(args.recipe, args.recipe.finalizer[0]);
    }
};

template <class Kind>
struct Tuning {
    static constexpr int ROW_PACK = GR_PACK_BYTES / sizeof(typename Kind::Word);
    static constexpr int COLUMN_PACK = ROW_PACK < GR_THREAD_COLUMNS ? ROW_PACK : GR_THREAD_COLUMNS;
    static constexpr int ELEMENT_BLOCKS = Kind::ROW_BLOCKS > 3 ? 3 : Kind::ROW_BLOCKS;
    static constexpr int COLUMN_BLOCKS = Kind::ROW_BLOCKS > 3 ? 3 : 2;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types

#define GR_COLUMN_KERNEL(name, Kind)                                                               \
    GR_KERNEL(gr_column_elements_##name, Kind::ROW_BLOCKS) {                                       \
        walk_columns<Kind, Kind::Arrays, 1>(args);                                                 \
    }

// These walks load single elements, and are all that the generic loader has.
#define GR_ELEMENT_KERNELS(name, Kind)                                                             \
    GR_COLUMN_KERNEL(name, Kind)                                                                   \
    GR_KERNEL(gr_row_elements_##name, Tuning<Kind>::ELEMENT_BLOCKS) {                              \
        walk_rows<Kind, Kind::Arrays, 1>(args);                                                    \
    }                                                                                              \
    GR_KERNEL(gr_short_##name, Kind::ROW_BLOCKS) {                                                 \
        walk_short<Kind, Kind::Arrays>(args);                                                      \
    }

#define GR_PACK_KERNELS(name, Kind)                                                                \
    GR_KERNEL(gr_row_packs_##name, Kind::ROW_BLOCKS) {                                             \
        walk_rows<Kind, Kind::Arrays, Tuning<Kind>::ROW_PACK>(args);                               \
    }                                                                                              \
    GR_KERNEL(gr_column_packs_##name, Tuning<Kind>::COLUMN_BLOCKS) {                               \
        walk_columns<Kind, Kind::Arrays, Tuning<Kind>::COLUMN_PACK>(args);                         \
    }

#define GR_TYPED_KERNELS(name, ...)                                                                \
    using Kind_##name = __VA_ARGS__;                                                               \
    GR_ELEMENT_KERNELS(name, Kind_##name)                                                          \
    GR_PACK_KERNELS(name, Kind_##name)

#define GR_REAL_KERNELS(name, Kind)                                                                \
    GR_TYPED_KERNELS(name##_float16, Kind<Reals<GR_FLOAT16, uint16_t>>)                            \
    GR_TYPED_KERNELS(name##_bfloat16, Kind<Reals<GR_BFLOAT16, uint16_t>>)                          \
    GR_TYPED_KERNELS(name##_float32, Kind<Reals<GR_FLOAT32, uint32_t>>)                            \
    GR_TYPED_KERNELS(name##_float64, Kind<Reals<GR_FLOAT64, uint64_t>>)

#define GR_WIDTH_KERNELS(name, Kind)                                                               \
    GR_TYPED_KERNELS(name##_8bit, Kind<uint8_t>)                                                   \
    GR_TYPED_KERNELS(name##_16bit, Kind<uint16_t>)                                                 \
    GR_TYPED_KERNELS(name##_32bit, Kind<uint32_t>)                                                 \
    GR_TYPED_KERNELS(name##_64bit, Kind<uint64_t>)
// NOLINTEND(bugprone-macro-parentheses)
