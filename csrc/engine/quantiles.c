// Splits a job of quantiles into batches of as many fractions as one selection takes.
#include "engine/drivers.h"

#include "engine/selection.h"

// The driver of segments has scratch for one result of each group, so it takes the fractions one by
// one, unless the back end writes them all in place.
bool gr_drive_quantiles(gr_backend *backend, const gr_job *job, gr_error *error) {
    const bool has_groups = job->task == GR_GROUP;
    const bool takes_all =
        backend->takes_all_fractions && job->operand[GR_OUT].place == backend->memory;
    const int64_t together = takes_all    ? gr_max(job->result_axis.length, 1)
                             : has_groups ? 1
                                          : GR_MOST_FRACTIONS;
    for (int64_t first = 0; first < (job->report ? 1 : job->result_axis.length);
         first += together) {
        GR_COPY_JOB(batch, job);
        gr_take_fractions(&batch, first, together);
        if (!(has_groups ? gr_drive_segments : gr_select_from_lines)(backend, &batch, error))
            return false;
    }
    return true;
}
