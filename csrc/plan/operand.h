// A job has a list of operands, each with a role. The host and the kernels both
// use these definitions.
#pragma once

// A job has at most one operand of each of the first roles, at the index that is the role's number,
// so that a kernel finds it at a constant place. Operands of the other roles follow in any number.
typedef enum {
    GR_OUT,
    GR_SECOND_OUT = GR_OUT + 1, // for operations with two results
    GR_POSITIONS, // has no memory: an element's "address" is GR_POSITION_ORIGIN plus its position
    GR_VALUES,
    GR_COMPARED, // the other side of a comparison
    GR_WEIGHTS,  // the other factor of a product
    GR_LABELS,   // the group of each element, or the value that a histogram bins

    GR_WHERE,   // a mask of bytes that is nonzero for the elements that count
    GR_MISSING, // a mask of bytes that is nonzero for those that do not
} gr_role;

enum {
    GR_NO_OPERAND = -1,
    GR_CARRY_INS = GR_COMPARED, // the states that running sums start from, which compare nothing
    GR_FIRST_INPUT = GR_VALUES,
    GR_FIRST_LISTED = GR_WHERE,
    GR_MOST_LISTED = 4, // `where`, and the masks of three arguments
    GR_MOST_OPERANDS = GR_FIRST_LISTED + GR_MOST_LISTED,
};

// This offset keeps the "address" of position 0 from being a null pointer.
#define GR_POSITION_ORIGIN 1

// One slab has at most this many elements. Positions in it then fit 32 bits, and a limb cannot
// overflow between carries. Byte offsets, and sizes outside a slab, are 64-bit.
#define GR_SLAB_ELEMENTS 0x7FFF0000
