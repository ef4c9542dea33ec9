// The slab driver: runs a job of any size on a back end that takes slabs of a limited size.
#ifndef GR_PLAN_SLABS_H
#define GR_PLAN_SLABS_H

#include "base/error.h"
#include "plan/cut.h"

// The exact states that one job may hold at a time.
#define GR_STATE_BUDGET ((int64_t)64 << 20)

typedef struct gr_backend gr_backend;

struct gr_backend {
    gr_limits limits;
    bool interleaves_slots; // a table of groups has word 0 of every slot, then word 1, and so on
    gr_place memory;        // where its states live
    // Runs every slab of the cut. Slabs share outputs only in a job that adds to states or groups.
    bool (*run)(gr_backend *self, const gr_job *job, const gr_cut *cut, gr_error *error);
    bool (*allocate_zeros)(gr_backend *self, int64_t bytes, char **memory, gr_error *error);
    void (*release)(gr_backend *self, char *memory);
};

bool gr_drive(gr_backend *backend, const gr_job *job, gr_error *error);

// Cuts the job to the back end's limits, and runs the slabs as they are.
bool gr_run_slabs(gr_backend *backend, const gr_job *job, gr_error *error);

// As gr_drive, but always by way of exact states.
bool gr_drive_through_states(gr_backend *backend, const gr_job *job, gr_error *error);

// The first slab as the back end will get it, for explain(); says how the job is cut.
void gr_report_slabs(const gr_backend *backend, const gr_job *job, gr_job *first,
                     gr_report *report);

int gr_state_bytes(const gr_recipe *recipe);

#endif
