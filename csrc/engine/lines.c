// What a back end cannot reach as it is goes through scratch, a section at a time.
#include "engine/lines.h"

#include "plan/plan.h"

enum {
    PACKED_BYTES = 64 << 20,
    // The limbs of so many elements can be added up with no carry.
    MOST_ELEMENTS = 1 << 29,
};

// Running sums may be written over their own elements, which an exact pass would need again.
static bool must_pack(const gr_backend *backend, const gr_job *job, int input) {
    return gr_must_pack(backend, job, input) || (input == GR_VALUES && job->works_in_place);
}

int64_t gr_most_line_elements(const gr_backend *backend, const gr_job *job) {
    const gr_operand *out = &job->operand[GR_OUT];
    int64_t bytes = out->place != backend->memory ? out->size : 0;
    for (int input = GR_FIRST_INPUT; input < job->operands; input++)
        bytes +=
            input != GR_CARRY_INS && must_pack(backend, job, input) ? job->operand[input].size : 0;
    return bytes > 0 ? PACKED_BYTES / bytes : MOST_ELEMENTS;
}

// The axis of the results stays the inner one if the lines are.
static bool run_to_scratch(gr_scratch_list *scratch, gr_job *job, gr_driver *run, gr_error *error) {
    gr_operand *out = &job->operand[GR_OUT];
    gr_result_axis *axis = &job->result_axis;
    const bool is_inner = gr_walks_rows(job);
    GR_NEW_JOB(delivery, job->kept.ndim, 0);
    gr_begin_subjob(&delivery, job, GR_COPY);
    delivery.operand[GR_OUT] = *out;
    gr_dim *along = gr_add_dim(&delivery.kept, axis->length);
    along->stride[GR_OUT] = axis->step;
    along->stride[GR_VALUES] = axis->step = out->size * (is_inner ? 1 : gr_space_size(&job->kept));
    int64_t stride = out->size * (is_inner ? axis->length : 1);
    for (gr_dim *dim = job->kept.dim; dim < job->kept.dim + job->kept.ndim; dim++) {
        gr_dim *copied = gr_add_dim(&delivery.kept, dim->extent);
        copied->stride[GR_OUT] = dim->stride[GR_OUT];
        copied->stride[GR_VALUES] = dim->stride[GR_OUT] = stride;
        stride *= dim->extent;
    }
    out->place = scratch->backend->memory;
    if (!gr_add_scratch(scratch, job, gr_space_size(&delivery.kept) * out->size, false, "results",
                        &out->data, error))
        return false;
    delivery.operand[GR_VALUES] = *out;
    gr_plan(&delivery);
    return run(scratch->backend, job, error) &&
           (job->report || scratch->backend->run_subjob(scratch->backend, &delivery, error));
}

bool gr_run_as_lines(gr_backend *backend, gr_job *section, gr_driver *run, gr_error *error) {
    gr_scratch_list scratch = {.backend = backend};
    bool ok = gr_may_continue(section, 0, error);
    for (int input = GR_FIRST_INPUT; ok && input < section->operands; input++)
        if (must_pack(backend, section, input))
            ok = gr_pack_input(&scratch, section, input, error);
    section->reduced.dim[0].extent = gr_space_size(&section->reduced);
    section->reduced.ndim = 1;
    ok = ok && (section->operand[GR_OUT].place == backend->memory
                    ? run(backend, section, error)
                    : run_to_scratch(&scratch, section, run, error));
    gr_release_all(&scratch);
    return ok;
}
