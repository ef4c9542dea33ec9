// Splits a job of quantiles into batches of as many fractions as one selection takes.
#include "engine/drivers.h"

#include "engine/selection.h"

// The driver of segments gives each group one result, so it takes the fractions one by one.
bool gr_drive_quantiles(gr_backend *backend, const gr_job *job, gr_error *error) {
    const bool has_groups = job->task == GR_GROUP;
    const int64_t together = has_groups ? 1 : GR_MOST_FRACTIONS;
    for (int64_t first = 0; first < (job->report ? 1 : job->result_axis.length);
         first += together) {
        GR_COPY_JOB(batch, job);
        batch.quantiles.fraction += first;
        batch.operand[GR_OUT].data += first * job->result_axis.step;
        batch.result_axis.length = gr_min(together, job->result_axis.length - first);
        if (!(has_groups ? gr_drive_segments : gr_select_from_lines)(backend, &batch, error))
            return false;
    }
    return true;
}
