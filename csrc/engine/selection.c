// A back end selects from short lines by itself. Long ones take passes of radix selection, each of
// which may read a line in any number of sections, so that scratch stays small.
#include "engine/selection.h"

#include "engine/lines.h"
#include "plan/plan.h"

static bool run_sections(gr_backend *backend, const gr_job *job, const gr_cut *cut,
                         gr_error *error) {
    // The driver of segments has brought all of its inputs to hand.
    if (job->segments)
        return backend->run_subjob(backend, job, error);
    for (int64_t index = 0; index < (job->report ? 1 : cut->slabs); index++) {
        GR_SLAB(section, job, cut, index);
        if (!gr_run_as_lines(backend, &section, backend->run_subjob, error))
            return false;
    }
    return true;
}

// The passes are as few as the cells allow, and then as even as can be, which keeps the cells few.
static gr_radix_pass first_pass(const gr_job *job, int cell_bits, int *later_bits) {
    const int width = 8 * gr_type_size(job->recipe.x_type);
    const int most = cell_bits - __builtin_ctzll(gr_power_of_two_at_least(job->result_axis.length));
    const int later = (int)gr_ceil_div(gr_max(width - cell_bits, 0), most);
    *later_bits = (int)gr_min(most, gr_ceil_div(width, later + 1));
    return (gr_radix_pass){0, width - later * *later_bits, 1, later == 0};
}

static bool run_passes(gr_scratch_list *scratch, const gr_job *lines, int cell_bits,
                       gr_error *error) {
    gr_backend *backend = scratch->backend;
    int later_bits = 0;
    gr_radix_pass pass = first_pass(lines, cell_bits, &later_bits);
    const int64_t cells = gr_max(1 << pass.bits, lines->result_axis.length << later_bits);
    GR_COPY_JOB(counting, lines);
    counting.task = GR_COUNT_KEYS;
    gr_operand *searches = &counting.operand[GR_OUT];
    searches->place = backend->memory;
    const int64_t groups = lines->segments ? lines->segments->groups : 1;
    counting.group_step = gr_lay_out_per_output(
        &counting, GR_OUT, (int)(sizeof(gr_line_searches) + (size_t)cells * sizeof(int64_t)));
    if (!gr_add_scratch(scratch, lines, groups * counting.group_step, true,
                        "the counts that guide the search", &searches->data, error))
        return false;
    GR_COPY_JOB(narrowing, lines);
    if (lines->segments)
        gr_add_dim(&narrowing.kept, groups)->stride[GR_OUT] = lines->group_step;
    gr_turn_to_outputs(&narrowing, GR_NARROW_SEARCHES, *searches);
    // To the packing of inputs, the searches are only words.
    narrowing.operand[GR_VALUES].size = sizeof(int64_t);
    gr_cut sections;
    gr_cut_job(&counting,
               &(gr_limits){.elements = gr_most_line_elements(backend, &counting),
                            .dims = backend->limits.dims},
               &sections);
    if (lines->report)
        gr_report_line(lines->report,
                       "search: %d passes over the data, each closing in on the quantile",
                       1 + (8 * gr_type_size(lines->recipe.x_type) - pass.bits) / later_bits);
    for (;;) {
        counting.quantiles.pass = narrowing.quantiles.pass = pass;
        if (!run_sections(backend, &counting, &sections, error))
            return false;
        if (pass.is_last || lines->report)
            return gr_run_as_lines(backend, &narrowing, backend->run_subjob, error);
        if (!backend->run_subjob(backend, &narrowing, error))
            return false;
        pass.known += pass.bits;
        pass.bits = later_bits;
        pass.searches = (int)lines->result_axis.length;
        pass.is_last = pass.known + pass.bits == 8 * gr_type_size(lines->recipe.x_type);
    }
}

static bool search(gr_backend *backend, const gr_job *lines, int cell_bits, gr_error *error) {
    bool ok = true;
    for (int64_t first = 0; ok && first < (lines->report ? 1 : lines->result_axis.length);
         first += GR_MOST_FRACTIONS) {
        GR_COPY_JOB(batch, lines);
        batch.quantiles.fraction += first;
        batch.operand[GR_OUT].data += first * batch.result_axis.step;
        batch.result_axis.length = gr_min(GR_MOST_FRACTIONS, batch.result_axis.length - first);
        gr_scratch_list scratch = {.backend = backend};
        ok = run_passes(&scratch, &batch, cell_bits, error);
        gr_release_all(&scratch);
    }
    return ok;
}

static int64_t most_searched_lines(gr_selection_plan plan) {
    return GR_STATE_BUDGET / (int64_t)sizeof(int64_t) >> plan.cell_bits;
}

bool gr_select_from_lines(gr_backend *backend, const gr_job *job, gr_error *error) {
    const gr_selection_plan plan = backend->selection_plan(backend, job);
    const int64_t lines = gr_most_line_elements(backend, job) /
                          gr_max(gr_space_size(&job->reduced), job->result_axis.length);
    gr_cut cut;
    if (plan.takes_whole_lines && lines > 0) {
        gr_cut_between_outputs(job, lines, backend->limits.dims, &cut);
        return run_sections(backend, job, &cut, error);
    }
    gr_cut_between_outputs(job, most_searched_lines(plan), backend->limits.dims, &cut);
    for (int64_t index = 0; index < (job->report ? 1 : cut.slabs); index++) {
        GR_SLAB(section, job, &cut, index);
        if (!search(backend, &section, plan.cell_bits, error))
            return false;
    }
    return true;
}

// All threads share a long group, so Ctrl-C can also stop the work between their pieces.
static bool search_long_groups(gr_backend *backend, const gr_job *job, gr_selection_plan plan,
                               gr_error *error) {
    if (job->report || plan.longest_group == 0 || job->segments->entries <= plan.longest_group)
        return true;
    for (uint32_t group = 0; group < job->segments->groups; group++) {
        const gr_range entries = gr_segment_of(job->segments, group);
        if (entries.end - entries.begin <= plan.longest_group)
            continue;
        gr_segments only = *job->segments;
        only.offsets.data += group * (only.offsets.is_wide ? sizeof(int64_t) : sizeof(int32_t));
        only.groups = 1;
        only.mean_length = entries.end - entries.begin;
        GR_COPY_JOB(working, job);
        working.segments = &only;
        working.operand[GR_OUT].data += group * job->group_step;
        if (!search(backend, &working, plan.cell_bits, error))
            return false;
    }
    return true;
}

bool gr_select_from_segments(gr_backend *backend, const gr_job *job, gr_error *error) {
    const gr_selection_plan plan = backend->selection_plan(backend, job);
    const int64_t outputs = gr_space_size(&job->kept) * job->segments->groups;
    if (plan.takes_whole_lines || outputs > most_searched_lines(plan))
        return backend->run_subjob(backend, job, error) &&
               search_long_groups(backend, job, plan, error);
    return search(backend, job, plan.cell_bits, error);
}
