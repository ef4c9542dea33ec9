// Sorts labels into the members of their groups (plan/segments.h). Our results do not depend on
// order, so an unstable counting sort is enough: count each group, sum the counts, and place.
#pragma once

#include "engine/subjobs.h"
#include "plan/flag.h"

// Sorts the job's labels that name one of `groups` groups, from `first` on, into scratch. The
// job has at most GR_SLAB_ELEMENTS positions, and its reduced dimensions are in their order.
// Masks that hold for all outputs alike are applied here, and removed from the job with the labels.
bool gr_sort_labels(gr_scratch_list *scratch, gr_job *job, int64_t first, int64_t groups,
                    gr_members *members, gr_error *error);

// Closes the flag of a sort, and fails at a bad label. `job` is as it was before the sort.
bool gr_check_label_range(gr_backend *backend, const gr_job *job, gr_flag *flag, bool ok,
                          gr_error *error);

// Runs a GR_SORT_LABELS job.
gr_driver gr_drive_sort;

// Drops the inputs that only the sort reads: the labels, and the masks that hold for all outputs.
void gr_drop_sorted_inputs(gr_job *job);
