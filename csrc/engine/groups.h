// Runs a GR_GROUP job, in as many passes as keep its table within a budget.
#ifndef GR_ENGINE_GROUPS_H
#define GR_ENGINE_GROUPS_H

#include "plan/slabs.h"

// The most that one table takes. The CPU's threads share it among their copies.
#define GR_TABLE_BUDGET ((int64_t)176 << 20)

bool gr_drive_groups(gr_backend *backend, const gr_job *job, gr_error *error);

// The first GR_ADD_TO_GROUPS job, for explain(); says how many passes there are.
void gr_report_groups(const gr_backend *backend, const gr_job *job, gr_job *first,
                      gr_report *report);

// Whether the host hands the job something, or waits for something, besides its operands.
static inline bool gr_groups_need_host(const gr_job *job) {
    return job->groups.raises || job->groups.edges.bits;
}

// Makes the groups the kept space's last dimension, and undoes that. Other jobs stay as they are.
void gr_show_groups(gr_job *job);
void gr_hide_groups(gr_job *job);

// Describes `bins` + 1 edges, which stay the caller's.
gr_edges gr_edges_of(const uint64_t *bits, gr_type type, int64_t bins);

#endif
