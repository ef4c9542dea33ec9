// The roles of a job's operands. Kernels share this list with the host.
#ifndef GR_PLAN_OPERAND_H
#define GR_PLAN_OPERAND_H

enum {
    GR_X,
    GR_Y,
    // The masks, of bytes. An element counts where GR_WHERE is nonzero and the other two are zero.
    GR_WHERE,
    GR_X_MISSING,
    GR_Y_MISSING,
    GR_OUT,
    GR_SECOND_OUT, // for operations with two results
    GR_POSITIONS,  // no memory: its "address" is GR_POSITION_ORIGIN + the logical position
    GR_OPERANDS,
    GR_INPUTS = GR_OUT,
};

#define GR_POSITION_ORIGIN 1

// One slab has at most this many elements. Positions in it then fit 32 bits, and a limb cannot
// overflow between carries. Byte offsets, and sizes outside a slab, are 64-bit.
#define GR_SLAB_ELEMENTS 0x7FFF0000

#endif
