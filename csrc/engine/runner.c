// Picks the driver and the back end of each job, and waits for the GPU where a call must.
#include "engine/runner.h"

#include "cpu/cpu.h"
#include "engine/drivers.h"
#include "engine/expression.h"
#include "engine/selection.h"
#include "engine/sort.h"
#include "plan/plan.h"

gr_runner gr_runner_for(const gr_execution *execution) {
    return (gr_runner){.execution = execution, .gpu = GR_CPU};
}

void gr_note_array(gr_runner *runner, const gr_array *array) {
    if (!gr_is_on_gpu(array))
        return;
    if (array->expression) {
        for (int s = 0; s < array->expression->terms.sources; s++)
            gr_note_array(runner, array->expression->array[s]);
        return;
    }
    GR_ASSERT(runner->streams.count < GR_MOST_STREAMS &&
              (runner->gpu == GR_CPU || runner->gpu == array->device));
    runner->streams.stream[runner->streams.count++] = array->stream;
    runner->gpu = array->device;
    runner->has_foreign |= array->is_foreign;
}

void gr_ready_job(const gr_runner *runner, gr_job *job) {
    job->stream = runner->execution->stream;
    job->threads = runner->execution->threads;
    job->caller = runner->execution->caller;
    job->recipe.force_exact = runner->execution->force_exact;
    gr_plan(job);
}

static bool drive(gr_backend *backend, const gr_job *job, gr_error *error) {
    if (gr_space_size(&job->kept) == 0 || (job->result_axis.exists && job->result_axis.length == 0))
        return true;
    switch (job->task) {
    case GR_REDUCE: return gr_drive_reduction(backend, job, error);
    case GR_SORT_LABELS: return gr_drive_sort(backend, job, error);
    case GR_GROUP:
        return (job->result_axis.exists ? gr_drive_segments : gr_drive_groups)(backend, job, error);
    case GR_COVARY: return gr_drive_covariance(backend, job, error);
    case GR_ROUND_STATES: return gr_drive_rounding(backend, job, error);
    case GR_SCAN: return gr_drive_scan(backend, job, error);
    case GR_ROLL: return gr_drive_windows(backend, job, error);
    case GR_SELECT: return gr_select_from_lines(backend, job, error);
    default: return gr_run_slabs(backend, job, error);
    }
}

bool gr_run_job(const gr_runner *runner, int device, const gr_job *job, gr_error *error) {
    return device == GR_CPU ? gr_cpu_run(job, runner->execution->loops, drive, error)
                            : gr_gpu_run(job, device, &runner->streams, drive, error);
}

// Nothing keeps a failed call's arrays alive, and another context's later work cannot follow our
// stream. In both cases the host waits for what was queued.
bool gr_end_call(const gr_runner *runner, bool ok, gr_error *error) {
    const bool goes_on = ok || error->kind == GR_NEEDS_TEMPORARY;
    if (runner->gpu == GR_CPU || (goes_on && !runner->has_foreign))
        return ok;
    gr_error later;
    return gr_gpu_synchronize(runner->gpu, runner->execution->stream, ok ? error : &later) && ok;
}
