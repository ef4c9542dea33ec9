// A grouped sum may have an array of initial elements: one more for each of its results.
#pragma once

#include "engine/engine.h"
#include "plan/job.h"

// This takes the place of gr_run_recipe for such a request.
bool gr_run_from_initial(const gr_request *request, const gr_result_spec *spec,
                         const gr_recipe *recipe, const gr_execution *execution,
                         const gr_array *const results[GR_MOST_RESULTS], gr_error *error);

// Whether the request's job can write to the array with no temporary (engine/results.h).
bool gr_writes_directly(const gr_request *request, const gr_result_spec *spec,
                        const gr_execution *execution, const gr_array *result);

// A plan asks this before it writes results in several passes, each of which may find no memory.
// If the job adds into the caller's array, it fails, and is run again on a copy of that.
bool gr_may_take_passes(const gr_job *job, gr_error *error);
