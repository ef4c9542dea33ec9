// This kernel reduces the terms of any program.
#include "device/terms/fused.cuh"

GR_KERNEL_OF(gr_fused_args, gr_fused_64bit, GR_TERM_BLOCKS) {
    walk_terms<uint64_t>(args);
}
