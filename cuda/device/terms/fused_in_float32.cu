// This kernel sums float32 terms, or their moments, on a GPU with slow float64.
#include "device/terms/fused.cuh"

GR_KERNEL_OF(gr_fused_args, gr_fused_in_float32, GR_TERM_BLOCKS) {
    walk_terms<uint32_t, KindsInFloat32>(args);
}
