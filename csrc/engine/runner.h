// A runner sends the jobs of one call to their back ends. It keeps them in order with the streams
// of the call's arrays.
#pragma once

#include "engine/execution.h"
#include "host/gpu.h"

typedef struct {
    const gr_execution *execution;
    gr_streams streams;
    int gpu; // that holds the call's arrays, or GR_CPU if all are on the host
    bool has_foreign;
} gr_runner;

gr_runner gr_runner_for(const gr_execution *execution);

// Every array of the call is noted before the first job runs. `array` may be NULL.
void gr_note_array(gr_runner *runner, const gr_array *array);

// Gives a job the execution's stream, threads and caller, and plans it.
void gr_ready_job(const gr_runner *runner, gr_job *job);

bool gr_run_job(const gr_runner *runner, int device, const gr_job *job, gr_error *error);

// Waits for the GPU if the call must. `ok` says whether it has succeeded so far, and the result
// whether it still has.
bool gr_end_call(const gr_runner *runner, bool ok, gr_error *error);
