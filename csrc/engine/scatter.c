// This plan for a GR_GROUP job scatters its elements into heads and tails (reducers/scatter.h). The
// exact pass may read any of them again, so they are all brought within the back end's reach first.
#include "engine/scatter.h"

#include "engine/group_table.h"
#include "engine/subjobs.h"
#include "plan/flag.h"
#include "plan/plan.h"

static bool must_pack(const gr_backend *backend, const gr_job *job, int input) {
    return !job->fuses && gr_must_pack(backend, job, input);
}

// Results that the back end cannot reach go through scratch too.
static int64_t bytes_to_pack(const gr_backend *backend, const gr_job *job) {
    const gr_operand *out = &job->operand[GR_OUT];
    int64_t bytes = out->place == backend->memory
                        ? 0
                        : job->groups.spec.size * gr_space_size(&job->kept) * out->size;
    for (int input = GR_FIRST_INPUT; input < job->operands; input++)
        if (must_pack(backend, job, input))
            bytes += job->operand[input].size * gr_space_size(&job->reduced) *
                     (gr_varies_in(&job->kept, input) ? gr_space_size(&job->kept) : 1);
    return bytes;
}

double gr_scatter_cost(const gr_backend *backend, const gr_job *job) {
    const int64_t rows = gr_space_size(&job->reduced);
    const int64_t size = job->groups.spec.size;
    if (!job->recipe.traits.encloses || !gr_is_real(job->recipe.result_type) || job->members ||
        job->keeps_states || job->groups.spec.density || rows == 0 || rows > GR_SLAB_ELEMENTS ||
        size == 0 || size > GR_SLAB_ELEMENTS || gr_space_size(&job->kept) > GR_SLAB_ELEMENTS)
        return INFINITY;
    const int64_t packed = bytes_to_pack(backend, job);
    // The slots and the states leave little of a call's scratch for packing.
    if (packed > GR_PACKED_BYTES / 6 + GR_PACKED_BYTES_PER_LABEL * rows)
        return INFINITY;
    // The spread of a few float64 is often a tie, which only the exact pass proves here.
    const bool has_ties =
        job->recipe.traits.squares && job->recipe.result_type == GR_FLOAT64 && rows / 32 < size;
    return backend->scatter_cost(backend, job) * (has_ties ? 3 : 1) +
           (double)packed * backend->group_costs->packed_byte;
}

// Nothing is written once a label is seen to be out of range.
static bool scatter(gr_backend *backend, gr_job *job, bool *has_bad_label, gr_error *error) {
    gr_flag flag;
    job->bad_label = &flag;
    bool ok = gr_open_flag(backend, job, &flag, error) && backend->run_subjob(backend, job, error);
    ok = gr_close_flag(backend, &flag, ok, error);
    job->bad_label = NULL;
    *has_bad_label = flag.is_set;
    return ok;
}

bool gr_drive_scatter(gr_backend *backend, const gr_job *given, gr_error *error) {
    GR_COPY_JOB(job, given);
    gr_drop_operand(&job, GR_POSITIONS);
    gr_plan(&job);
    if (job.report)
        gr_report_line(job.report, "groups: %lld, scattered into sums of a head and a tail",
                       (long long)job.groups.spec.size);
    gr_scratch_list scratch = {.backend = backend};
    bool ok = true;
    for (int input = GR_FIRST_INPUT; ok && input < job.operands; input++)
        if (must_pack(backend, &job, input))
            ok = gr_pack_input(&scratch, &job, input, error);
    job.reduced.dim[0].extent = gr_space_size(&job.reduced);
    job.reduced.ndim = 1;
    job.task = GR_SCATTER;
    GR_COPY_JOB(delivery, &job);
    gr_operand *out = &job.operand[GR_OUT];
    const bool delivers = out->place != backend->memory;
    if (ok && delivers) {
        gr_add_dim(&delivery.kept, job.groups.spec.size)->stride[GR_OUT] = job.group_step;
        job.group_step = gr_lay_out_per_output(&job, GR_OUT, out->size);
        out->place = backend->memory;
        ok = gr_add_scratch(&scratch, &job, job.group_step * job.groups.spec.size, false, "results",
                            &out->data, error);
        gr_turn_to_outputs(&delivery, GR_COPY, *out);
    }
    bool has_bad_label = false;
    ok = ok && scatter(backend, &job, &has_bad_label, error);
    // The label is no error if all of its elements are left out.
    if (ok && has_bad_label) {
        job.groups.spec.raises = false;
        ok = gr_check_all_labels(backend, given, error) &&
             scatter(backend, &job, &has_bad_label, error);
    }
    ok = ok && (!delivers || job.report || backend->run_subjob(backend, &delivery, error));
    gr_release_all(&scratch);
    return ok;
}
