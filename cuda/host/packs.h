// These tell whether a slab can be read in packs, which are several elements in one aligned load.
#pragma once

#include "plan/job.h"

bool gr_is_in_memory(const gr_job *slab, int input);
bool gr_has_typed_kernels(const gr_job *slab);
// Returns the type that names the kernels of a slab of arrays, or GR_TYPES for the generic ones.
gr_type gr_kernel_type(const gr_job *slab);
int gr_row_pack(const gr_job *slab);
int gr_column_pack(const gr_job *slab);

// Tells where an input's runs start within a pack, in elements, and how that moves from run to run.
// Two inputs agree when these differences are all multiples of the pack.
uint64_t gr_phase_differences(const gr_job *slab, const gr_dim *run, int input, int other);

bool gr_starts_at_packs(const gr_job *slab, const gr_dim *run, int pack);

// Whether every input is dense along `run` and in step with the values, or else constant along it.
bool gr_can_load_packs(const gr_job *slab, const gr_dim *run, int pack);
