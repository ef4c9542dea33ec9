// This is one thread's part in a grouped reduction.
#pragma once

#include "cpu/load/tiles.h"

// Runs a GR_ADD_TO_GROUPS job, whose table no other thread writes at the same slots. This
// reorders the job's dimensions.
void gr_add_to_groups(gr_job *job, const gr_reader *reader);

// Runs a GR_ROUND_GROUPS or GR_CARRY_GROUPS job.
void gr_finalize_groups(const gr_job *job);

// Runs a GR_WRITE_EDGES job.
void gr_write_spaced_edges(const gr_job *job);

void gr_merge_tables(const gr_groups *groups, int64_t *table, const int64_t *other, int64_t words);
