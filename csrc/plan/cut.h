// Cuts a planned job into a grid of equal boxes, the slabs, each within given limits.
#pragma once

#include "plan/job.h"

// What one slab may hold. Zero means no limit.
typedef struct {
    int64_t elements;
    int64_t outputs;
    int64_t length;     // the elements of one output
    int64_t host_bytes; // of all operands on the host, packed
    int64_t positions;  // from the lowest logical position to the highest
    int dims;           // in each of the two spaces
} gr_limits;

typedef struct {
    int64_t kept[GR_SPACE_DIMS], reduced[GR_SPACE_DIMS]; // a slab's extents
    int64_t parts;                                       // slabs that share each output
    int64_t slabs;
} gr_cut;

void gr_cut_job(const gr_job *job, const gr_limits *limits, gr_cut *cut);

// Cuts so that each slab has all the elements of its outputs. `dims` limits the kept space alone.
void gr_cut_between_outputs(const gr_job *job, int64_t outputs, int dims, gr_cut *cut);

// Declares the planned job of one slab. Which part of its outputs it holds is index % cut->parts.
#define GR_SLAB(name, job, cut, index)                                                             \
    GR_COPY_JOB(name, job);                                                                        \
    gr_narrow_to_slab(&(name), cut, index)

void gr_narrow_to_slab(gr_job *slab, const gr_cut *cut, int64_t index);
