// What an accumulator is, and the making of its kernels. The host finds them by these names
// (host/kernels.c).
#ifndef GR_DEVICE_WALK_KERNELS_CUH
#define GR_DEVICE_WALK_KERNELS_CUH

#include "device/walk/columns.cuh"
#include "device/walk/rows.cuh"
#include "device/walk/short.cuh"

// The base of the first pass's running values, one for each thread and output. Each adds
//     void add(args, element)
//     Total total(args, output, count of the elements kept)
template <class Word, class EndsAs, int INPUTS = 1, bool GENERIC = false>
struct Accumulator {
    using In = Inputs<Word, INPUTS == 2, GENERIC>;
    using Total = EndsAs;
    static constexpr bool RANKED = false; // whether it reads an element's rank
    // On one multiprocessor, which caps the registers. Two inputs need more of those, and bring
    // their own bytes in flight.
    static constexpr int ROW_BLOCKS = INPUTS == 2 ? 3 : 4;
    // Adding takes about as long as loading: along rows, worth a second loop for full batches.
    static constexpr bool HEAVY = false;
    static constexpr bool PREFETCHES = false; // the next batch, down columns
    // It has round_quickly(args), for an unmasked output and a result of the elements' type.
    static constexpr bool ROUNDS_QUICKLY = false;
};

template <class Kind>
struct Tuning {
    static constexpr int ROW_PACK = GR_PACK_BYTES / sizeof(typename Kind::In::Word);
    static constexpr int COLUMN_PACK = ROW_PACK < GR_THREAD_COLUMNS ? ROW_PACK : GR_THREAD_COLUMNS;
    static constexpr int ELEMENT_BLOCKS = Kind::ROW_BLOCKS > 3 ? 3 : Kind::ROW_BLOCKS;
    static constexpr int COLUMN_BLOCKS = Kind::ROW_BLOCKS > 3 ? 3 : 2;
};

// Walks that load single elements: all that the generic loader has.
#define GR_ELEMENT_KERNELS(name, Kind)                                                             \
    GR_KERNEL(gr_##name##_row_elements, Tuning<Kind>::ELEMENT_BLOCKS) {                            \
        walk_rows<Kind, 1>(args);                                                                  \
    }                                                                                              \
    GR_KERNEL(gr_##name##_column_elements, Kind::ROW_BLOCKS) {                                     \
        walk_columns<Kind, 1>(args);                                                               \
    }                                                                                              \
    GR_KERNEL(gr_##name##_short, Kind::ROW_BLOCKS) {                                               \
        walk_short<Kind>(args);                                                                    \
    }

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define GR_TYPED_KERNELS(name, ...)                                                                \
    using Kind_##name = __VA_ARGS__;                                                               \
    GR_ELEMENT_KERNELS(name, Kind_##name)                                                          \
    GR_KERNEL(gr_##name##_row_packs, Kind_##name::ROW_BLOCKS) {                                    \
        walk_rows<Kind_##name, Tuning<Kind_##name>::ROW_PACK>(args);                               \
    }                                                                                              \
    GR_KERNEL(gr_##name##_column_packs, Tuning<Kind_##name>::COLUMN_BLOCKS) {                      \
        walk_columns<Kind_##name, Tuning<Kind_##name>::COLUMN_PACK>(args);                         \
    }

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

#endif
