// Runs a job's slabs on a back end, directly or by way of exact states.
#include "plan/slabs.h"

#include "plan/plan.h"

bool gr_run_slabs(gr_backend *backend, const gr_job *job, gr_error *error) {
    gr_cut cut;
    gr_cut_job(job, &backend->limits, &cut);
    if (job->report && cut.slabs > 1)
        gr_report_line(job->report,
                       "slabs: %lld, because one holds too little; the first is described",
                       (long long)cut.slabs);
    return (job->report ? backend->describe : backend->run)(backend, job, &cut, error);
}

// Reduces some outputs whose states fit the budget, from all of their elements.
static bool reduce_section(gr_backend *backend, gr_job *section, gr_error *error) {
    GR_COPY_JOB(adding, section);
    adding.task = GR_ADD_TO_STATES;
    gr_drop_operand(&adding, GR_SECOND_OUT);
    gr_operand *states = &adding.operand[GR_OUT];
    const int64_t bytes = gr_lay_out_per_output(&adding, GR_OUT, gr_state_bytes(&adding.recipe));
    states->place = backend->memory;
    if (section->report) {
        gr_report_line(section->report, "states: %lld bytes of exact sums, rounded at the end",
                       (long long)bytes);
        return gr_run_slabs(backend, &adding, error);
    }
    if (!backend->allocate(backend, bytes, true, &states->data, error))
        return false;
    gr_turn_to_outputs(section, GR_ROUND_STATES, *states);
    bool ok = gr_run_slabs(backend, &adding, error) && gr_run_slabs(backend, section, error);
    backend->release(backend, states->data);
    return ok;
}

bool gr_reduce_through_states(gr_backend *backend, const gr_job *job, gr_error *error) {
    gr_cut sections;
    gr_cut_job(job, &(gr_limits){.outputs = GR_STATE_BUDGET / gr_state_bytes(&job->recipe)},
               &sections);
    for (int64_t index = 0; index < (job->report ? 1 : sections.slabs); index++) {
        GR_SLAB(section, job, &sections, index);
        if (!reduce_section(backend, &section, error))
            return false;
    }
    return true;
}

// Slabs that share outputs cannot round them on their own, so they meet in exact states.
bool gr_drive_reduction(gr_backend *backend, const gr_job *job, gr_error *error) {
    gr_cut cut;
    gr_cut_job(job, &backend->limits, &cut);
    // An accumulator that encloses nothing has no exact pass, so forcing that tests its states.
    if (cut.parts > 1 || (job->recipe.force_exact && !job->recipe.traits.encloses))
        return gr_reduce_through_states(backend, job, error);
    return job->report ? gr_run_slabs(backend, job, error)
                       : backend->run(backend, job, &cut, error);
}
