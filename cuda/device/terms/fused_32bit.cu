// This kernel reduces the terms of a program whose values all fit 32 bits.
#include "device/terms/fused.cuh"

GR_KERNEL_OF(gr_fused_args, gr_fused_32bit, GR_TERM_BLOCKS) {
    walk_terms<uint32_t>(args);
}
