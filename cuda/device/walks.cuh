// Makes an accumulator's kernels. The host finds them by these names (host/kernels.c).
#ifndef GR_DEVICE_WALKS_CUH
#define GR_DEVICE_WALKS_CUH

#include "device/accumulators.cuh"
#include "device/columns.cuh"
#include "device/rows.cuh"

template <class Accumulator>
struct Tuning {
    static constexpr int ROW_PACK = GR_PACK_BYTES / sizeof(typename Accumulator::In::Word);
    static constexpr int COLUMN_PACK = ROW_PACK < GR_THREAD_COLUMNS ? ROW_PACK : GR_THREAD_COLUMNS;
    // Two inputs need more registers, and bring their own bytes in flight.
    static constexpr int BLOCKS = Accumulator::In::HAS_Y ? 3 : 4;
};

// Walks that load single elements: all that the generic loader has.
#define GR_ELEMENT_KERNELS(name, Accumulator)                                                      \
    GR_KERNEL(gr_##name##_row_elements, 3) {                                                       \
        walk_rows<Accumulator, 1>(args);                                                           \
    }                                                                                              \
    GR_KERNEL(gr_##name##_column_elements, Tuning<Accumulator>::BLOCKS - 1) {                      \
        walk_columns<Accumulator, 1>(args);                                                        \
    }

#define GR_TYPED_KERNELS(name, Accumulator)                                                        \
    GR_ELEMENT_KERNELS(name, Accumulator)                                                          \
    GR_KERNEL(gr_##name##_row_packs, Tuning<Accumulator>::BLOCKS) {                                \
        walk_rows<Accumulator, Tuning<Accumulator>::ROW_PACK>(args);                               \
    }                                                                                              \
    GR_KERNEL(gr_##name##_column_packs, Tuning<Accumulator>::BLOCKS - 1) {                         \
        walk_columns<Accumulator, Tuning<Accumulator>::COLUMN_PACK>(args);                         \
    }

#endif
