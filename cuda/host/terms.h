// Decides which kernels can compute a job's terms, and describes the terms to them.
#pragma once

#include "host/device.h"
#include "plan/terms.h"
#include "term_args.h"

// The program of a slab whose values are computed, or NULL.
static inline const gr_program *gr_program_of(const gr_job *slab) {
    const gr_terms *terms = slab->operand[GR_VALUES].terms;
    return terms ? terms->program : NULL;
}

// Returns NULL if the kernels of this job can compute its terms themselves, and otherwise why the
// terms must be stored first. What holds for a job holds for its slabs.
const char *gr_why_not_fused(const gr_device *device, const gr_job *job);

// The type whose running values a fused slab takes, or GR_TYPES for the generic ones.
gr_type gr_fused_kernel_type(const gr_job *slab);

// The width of the machine that computes the slab's terms: 4 or 8.
int gr_lane_bytes(const gr_job *slab);

// The most temporaries that any input's program has.
int gr_temporaries_of(const gr_job *slab);

// Lists the arrays that all the slab's inputs are made of, each once, and puts the inputs' programs
// end to end. Returns the number of those sources, or 0 if a kernel's argument cannot hold them.
int gr_join_inputs(const gr_job *slab, gr_term_sources *terms, uint32_t *word);

// The array in which a GR_COPY slab stores its terms.
gr_term_array gr_describe_out(const gr_job *slab);

// The shared memory of the slab's exact pass, after which come the interpreter's temporaries.
int gr_exact_pass_shared_bytes(const gr_device *device, const gr_job *slab);

// These fill in what concerns the terms.
void gr_describe_evaluation(const gr_job *slab, gr_evaluate_args *args);
void gr_describe_formula(const gr_device *device, const gr_job *slab, gr_formula_args *formula);
void gr_describe_fusion(const gr_device *device, const gr_job *slab, gr_fused_args *args);
