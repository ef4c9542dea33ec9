// A form is all that a compiled kernel knows beforehand, apart from its formula: its types, how its
// sources lie in memory, and how its threads share the work. Addresses, extents and the formula's
// constants are arguments (term_args.h), so that a change in those compiles nothing.
//
// Every field is an int32_t, because the generator writes a form as a plain list of numbers.
#pragma once

#include "term_args.h"

// How the elements of one pack of terms lie in an array.
enum {
    GR_REPEATED, // one element stands for all
    GR_PACKED,   // one aligned load or store moves them
    GR_SPACED,
};

// The walks of device/compiled/.
enum { GR_EVALUATION, GR_REDUCTION, GR_GROUPING, GR_SCATTERING, GR_GATHERING, GR_WALKS };

typedef struct {
    int32_t size;
    int32_t access;
    int32_t steps;     // bit d is set unless step[d] is zero
    int32_t is_dense;  // step[0] is the size
    int32_t is_shared; // all the outputs of a thread read the same elements
} gr_array_form;

typedef struct {
    int32_t walk;
    int32_t blocks; // that must fit on a multiprocessor
    int32_t sources;
    gr_array_form source[GR_MOST_SOURCES];
    gr_array_form out; // of an evaluation

    // A thread's batch is `outputs` by `items` packs of `pack` terms.
    int32_t outputs, items, pack;
    int32_t along_rows;  // packs lie along positions, and otherwise along outputs
    int32_t lanes;       // the threads of an output, along rows
    int32_t length;      // of an output, if it is short and belongs to one thread; otherwise 0
    int32_t is_long;     // nearly all batches are full
    int32_t quick_items; // that are first computed together as in device/compiled/quick.cuh, or 0
    int32_t leader;      // the source whose address says where packs start, or -1 if all are whole
    int32_t sure_items;  // that every batch has, so that they need no test against the end
    int32_t kept_dims, reduced_dims; // a scatter of one column has no kept dimension

    // These repeat parts of the kernel's argument.
    int32_t reducer, finalizer[GR_MOST_RESULTS], x_type, y_type, result_type, relations, skips_nan;
    int32_t has_initial, adds_to_out, ending, label_type;

    int32_t is_typed;       // its running values are those of `x_type`, and not the generic ones
    int32_t in_float32;     // they are those for a GPU with slow float64
    int32_t rounds_quickly; // each output has one result, which needs no call as a rule

    int32_t shared_bytes;
    int32_t has_bins;
    int32_t masks_members; // of segments, or may do so
    int32_t row_packs;     // that a thread takes at once from a tiny group, or 0 if it walks those
    int32_t slot_kind, caches_all, has_values; // of a table of groups
} gr_form;

GR_INLINE int gr_threads_of(const gr_form *form) {
    return form->walk == GR_SCATTERING ? GR_WIDE_BLOCK : GR_BLOCK;
}
