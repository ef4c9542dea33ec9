// Computed terms take part in a job as an array that has no memory. Each term has a made-up
// address, so jobs are planned and cut as ever. A back end turns that address, and the job's
// strides, into those of the sources.
//
// The made-up array is laid out like its largest source. Where some source cannot step from one
// dimension into the next, the made-up array has a gap. The planner then never merges those two
// dimensions, and so each stride of a job stands for one stride of each source.
#pragma once

#include "expr/program.h"
#include "plan/job.h"

// The made-up address of the first term. It is aligned, and no null pointer.
#define GR_TERMS_ORIGIN 256

typedef struct {
    int64_t extent;
    int64_t made_up;                 // the stride of the made-up array
    int64_t stride[GR_MOST_SOURCES]; // of each source
} gr_term_dim;

struct gr_terms {
    const gr_program *program;
    int sources;
    gr_operand source[GR_MOST_SOURCES];
    int ndim;
    gr_term_dim *dim; // once laid out, the innermost is first
};

// Counts an instruction's own word, and those of its constant.
static inline int gr_words_of_instruction(uint32_t word) {
    const uint32_t fetch = gr_decode_instruction(word).fetch;
    return fetch == GR_FETCH_CONSTANT_64 ? 3 : fetch == GR_FETCH_CONSTANT_32 ? 2 : 1;
}

// Sorts and merges the dimensions, whose extents and source strides are set. Gives the made-up
// array's address, and its stride along each of the dimensions as they were. Returns false if the
// terms are too many to have addresses.
bool gr_lay_out_terms(gr_terms *terms, char **data, int64_t *stride);

// Turns a made-up stride, or an offset from the origin, into that of each source.
void gr_source_offsets(const gr_terms *terms, int64_t offset, int64_t of_source[GR_MOST_SOURCES]);

// Replaces a computed operand by one of its sources.
void gr_show_source(gr_job *job, int operand, int source);

bool gr_has_terms(const gr_job *job);

// Whether a kernel that fuses terms computes this input. The walk over segments takes the others as
// arrays, since they are small beside its values.
static inline bool gr_fuses_input(gr_task task, int input) {
    return task != GR_REDUCE_SEGMENTS || input == GR_VALUES;
}

// Says how the terms of a job are computed, unless it has none. They are fused if
// `why_not_fused` is NULL.
void gr_report_terms(const gr_job *job, const char *why_not_fused);
