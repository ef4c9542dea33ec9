#include "plan/slabs.h"

#include "acc/state.h"
#include "engine/groups.h"
#include "plan/plan.h"

int gr_state_bytes(const gr_recipe *recipe) {
    return gr_state_words(recipe) * (int)sizeof(int64_t);
}

bool gr_run_slabs(gr_backend *backend, const gr_job *job, gr_error *error) {
    gr_cut cut;
    gr_cut_job(job, &backend->limits, &cut);
    return backend->run(backend, job, &cut, error);
}

static void aim_at_states(const gr_backend *backend, gr_job *job, char *states) {
    job->task = GR_ADD_TO_STATES;
    gr_drop_operand(job, GR_SECOND_OUT);
    job->operand[GR_OUT].data = states;
    job->operand[GR_OUT].place = backend->memory;
    gr_lay_out_per_output(job, GR_OUT, gr_state_bytes(&job->recipe));
}

// A section is a set of outputs whose states fit the budget, with all their elements.
static bool run_section(gr_backend *backend, const gr_job *section, gr_error *error) {
    char *states = NULL;
    int64_t bytes = gr_space_size(&section->kept) * gr_state_bytes(&section->recipe);
    if (!backend->allocate_zeros(backend, bytes, &states, error))
        return false;

    gr_job step;
    gr_job_copy(&step, section);
    aim_at_states(backend, &step, states);
    gr_operand sums = step.operand[GR_OUT];
    bool ok = gr_run_slabs(backend, &step, error);

    gr_job_copy(&step, section);
    gr_turn_to_outputs(&step, GR_ROUND_STATES, sums);
    ok = ok && gr_run_slabs(backend, &step, error);
    backend->release(backend, states);
    return ok;
}

static void cut_sections(const gr_job *job, gr_cut *sections) {
    gr_limits limits = {.outputs = GR_STATE_BUDGET / gr_state_bytes(&job->recipe)};
    gr_cut_job(job, &limits, sections);
}

bool gr_drive_through_states(gr_backend *backend, const gr_job *job, gr_error *error) {
    gr_cut sections;
    cut_sections(job, &sections);
    for (int64_t index = 0; index < sections.slabs; index++) {
        gr_job section;
        gr_slab(job, &sections, index, &section);
        if (!run_section(backend, &section, error))
            return false;
    }
    return true;
}

static bool needs_states(const gr_job *job, const gr_cut *cut) {
    // Where there is never a doubt, states are all that there is to force.
    bool forced = job->recipe.force_exact && !gr_encloses(&job->recipe);
    return job->task == GR_REDUCE && (cut->parts > 1 || forced);
}

bool gr_drive(gr_backend *backend, const gr_job *job, gr_error *error) {
    if (gr_space_size(&job->kept) == 0)
        return true;
    if (job->task == GR_GROUP)
        return gr_drive_groups(backend, job, error);
    gr_cut cut;
    gr_cut_job(job, &backend->limits, &cut);
    return needs_states(job, &cut) ? gr_drive_through_states(backend, job, error)
                                   : backend->run(backend, job, &cut, error);
}

void gr_report_slabs(const gr_backend *backend, const gr_job *job, gr_job *first,
                     gr_report *report) {
    gr_job pass;
    if (job->task == GR_GROUP) {
        gr_report_groups(backend, job, &pass, report);
        job = &pass;
    }
    gr_cut cut;
    gr_cut_job(job, &backend->limits, &cut);
    gr_slab(job, &cut, 0, first);
    if (cut.slabs > 1)
        gr_report_line(report, "slabs: %lld, because one holds too little; the first is described",
                       (long long)cut.slabs);
    if (needs_states(job, &cut)) {
        int64_t bytes = gr_space_size(&job->kept) * gr_state_bytes(&job->recipe);
        gr_report_line(report, "states: up to %lld bytes of exact sums, rounded at the end",
                       (long long)gr_min(bytes, GR_STATE_BUDGET));
        aim_at_states(backend, first, NULL);
    }
}
