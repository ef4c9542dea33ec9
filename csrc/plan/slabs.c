// Runs a job's slabs on a back end, directly or by way of exact states.
#include "plan/slabs.h"

#include "plan/layout.h"
#include "plan/plan.h"
#include "reducers/complex.h"

bool gr_run_slabs(gr_backend *backend, const gr_job *job, gr_error *error) {
    gr_cut cut;
    gr_cut_job(job, &backend->limits, &cut);
    if (job->report && cut.slabs > 1)
        gr_report_line(job->report,
                       "pieces: %lld, because the data is too large to take at once; "
                       "the lines below describe the first",
                       (long long)cut.slabs);
    return (job->report ? backend->describe : backend->run)(backend, job, &cut, error);
}

bool gr_drive_rounding(gr_backend *backend, const gr_job *job, gr_error *error) {
    if (!gr_joins_parts(&job->recipe))
        return gr_run_slabs(backend, job, error);
    GR_COPY_JOB(part, job);
    part.task = GR_ROUND_JOINED;
    if (!gr_run_slabs(backend, &part, error))
        return false;
    part.recipe.finalizer[0] = GR_IMAGINARY_DOT;
    part.operand[GR_OUT].data += job->result_axis.step;
    return !job->result_axis.exists || gr_run_slabs(backend, &part, error);
}

static int bytes_of_states(const gr_recipe *recipe) {
    return gr_state_bytes(recipe) * gr_joined_states(recipe);
}

// Reduces some outputs whose states fit the budget, from all of their elements.
static bool reduce_section(gr_backend *backend, gr_job *section, gr_error *error) {
    GR_COPY_JOB(adding, section);
    adding.task = GR_ADD_TO_STATES;
    gr_drop_operand(&adding, GR_SECOND_OUT);
    gr_operand *states = &adding.operand[GR_OUT];
    const int64_t bytes = gr_lay_out_per_output(&adding, GR_OUT, bytes_of_states(&adding.recipe));
    states->place = backend->memory;
    gr_operand joined = *states;
    if (gr_joins_parts(&adding.recipe)) {
        gr_lay_out_joined_parts(&adding);
        gr_plan(&adding);
    }
    if (section->report) {
        gr_report_line(section->report,
                       "scratch: %lld bytes, for exact sums that are rounded at the end",
                       (long long)bytes);
        return gr_run_slabs(backend, &adding, error);
    }
    if (!backend->allocate(backend, bytes, true, &states->data, error))
        return false;
    joined.data = states->data;
    gr_turn_to_outputs(section, GR_ROUND_STATES, joined);
    bool ok = gr_run_slabs(backend, &adding, error) && gr_drive_rounding(backend, section, error);
    backend->release(backend, states->data);
    return ok;
}

bool gr_reduce_through_states(gr_backend *backend, const gr_job *job, gr_error *error) {
    gr_cut sections;
    gr_cut_job(job, &(gr_limits){.outputs = GR_STATE_BUDGET / bytes_of_states(&job->recipe)},
               &sections);
    for (int64_t index = 0; index < (job->report ? 1 : sections.slabs); index++) {
        GR_SLAB(section, job, &sections, index);
        if (!reduce_section(backend, &section, error))
            return false;
    }
    return true;
}

static bool needs_states(const gr_recipe *recipe) {
    // A reducer that encloses nothing has no exact pass, so force_exact tests its states instead.
    // With no exact pass, it also could not always round a total with an initial element.
    const bool rounds_initial =
        recipe->has_initial && recipe->traits.sums > 0 && !gr_scan_wraps(recipe);
    return gr_joins_parts(recipe) ||
           (!recipe->traits.encloses && (recipe->force_exact || rounds_initial));
}

// Slabs that share outputs cannot round them on their own, so they meet in exact states.
bool gr_drive_reduction(gr_backend *backend, const gr_job *job, gr_error *error) {
    gr_cut cut;
    gr_cut_job(job, &backend->limits, &cut);
    if (cut.parts > 1 || needs_states(&job->recipe))
        return gr_reduce_through_states(backend, job, error);
    return job->report ? gr_run_slabs(backend, job, error)
                       : backend->run(backend, job, &cut, error);
}
