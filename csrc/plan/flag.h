// A flag tells the host of a label that is out of range. The host waits only for the work that
// reads the labels, and what was queued after that runs on while the call returns.
#pragma once

#include "plan/slabs.h"

struct gr_flag {
    uint32_t *word; // in host memory that the back end can write; NULL if the job never raises
    uint32_t is_set;
    void *stream, *mark;
};

// Points the job's table at a new flag. Close the flag afterwards, even if this fails.
static inline bool gr_open_flag(gr_backend *backend, gr_job *job, gr_flag *flag, gr_error *error) {
    const bool raises = job->groups.spec.raises && !job->report;
    *flag = (gr_flag){.word = raises && !backend->open_flag ? &flag->is_set : NULL,
                      .stream = job->stream};
    const bool ok = !raises || !backend->open_flag || backend->open_flag(backend, flag, error);
    job->groups.table.flag = flag->word;
    return ok;
}

// Says that all the work that could set the flag has been queued.
static inline bool gr_mark_flag(gr_backend *backend, gr_flag *flag, gr_error *error) {
    return !flag->word || !backend->mark_flag || backend->mark_flag(flag, error);
}

// Waits for that work, after which `is_set` is final. `ok` says whether the job has succeeded so
// far, and the result whether it still has.
static inline bool gr_close_flag(gr_backend *backend, gr_flag *flag, bool ok, gr_error *error) {
    gr_error later;
    return (!flag->word || !backend->close_flag ||
            backend->close_flag(flag, ok ? error : &later)) &&
           ok;
}
