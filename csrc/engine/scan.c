// A long line takes three stages: the exact state of each part, the running sums of those states,
// and then the parts again, each from its carry-in. States add word by word, so the second stage is
// this same driver on a matrix of integers. No part waits for another.
#include "engine/drivers.h"

#include "engine/lines.h"
#include "engine/operations.h"
#include "plan/plan.h"

enum { WORD = sizeof(int64_t) };

// Adds the first `count` stretches of `length` elements, each to its own row of states.
static bool add_to_states(gr_backend *backend, const gr_job *lines, int64_t count, int64_t length,
                          char *states, gr_error *error) {
    GR_COPY_JOB(adding, lines);
    adding.task = GR_ADD_TO_STATES;
    gr_drop_operand(&adding, GR_POSITIONS);
    gr_drop_operand(&adding, GR_CARRY_INS);
    adding.operand[GR_OUT].data = states;
    const int64_t row = gr_lay_out_per_output(&adding, GR_OUT, gr_state_bytes(&adding.recipe));
    gr_dim *parts = gr_add_dim(&adding.kept, count);
    for (int input = GR_FIRST_INPUT; input < adding.operands; input++)
        parts->stride[input] = adding.reduced.dim[0].stride[input] * length;
    parts->stride[GR_OUT] = row;
    adding.reduced.dim[0].extent = length;
    gr_plan(&adding);
    return backend->run_subjob(backend, &adding, error);
}

// Adds the job's carry-ins to dense states.
static bool take_carry_ins(gr_backend *backend, const gr_job *job, char *states, gr_error *error) {
    GR_NEW_JOB(merging, job->kept.ndim, 0);
    gr_begin_subjob(&merging, job, GR_MERGE_STATES);
    merging.recipe = job->recipe;
    merging.operand[GR_VALUES] = job->operand[GR_CARRY_INS];
    merging.operand[GR_OUT] = gr_operand_at(states, backend->memory, 0);
    for (const gr_dim *dim = job->kept.dim; dim < job->kept.dim + job->kept.ndim; dim++)
        gr_add_dim(&merging.kept, dim->extent)->stride[GR_VALUES] = dim->stride[GR_CARRY_INS];
    gr_lay_out_per_output(&merging, GR_OUT, gr_state_bytes(&job->recipe));
    gr_plan(&merging);
    return backend->run_subjob(backend, &merging, error);
}

static bool sum_rows(gr_backend *backend, const gr_job *job, char *from, char *to, int64_t rows,
                     int64_t row_bytes, gr_error *error) {
    GR_NEW_JOB(words, 1, 1);
    gr_begin_subjob(&words, job, GR_SCAN);
    words.recipe = gr_default_recipe(gr_find_operation("cumsum"), GR_INT64, GR_INT64);
    words.operand[GR_VALUES] = gr_operand_at(from, backend->memory, WORD);
    words.operand[GR_OUT] = gr_operand_at(to, backend->memory, WORD);
    words.operand[GR_POSITIONS] = gr_operand_at((char *)GR_POSITION_ORIGIN, GR_NOWHERE, 0);
    gr_dim *across = gr_add_dim(&words.kept, row_bytes / WORD);
    gr_dim *down = gr_add_dim(&words.reduced, rows);
    across->stride[GR_VALUES] = across->stride[GR_OUT] = WORD;
    down->stride[GR_VALUES] = row_bytes;
    down->stride[GR_POSITIONS] = 1;
    words.result_axis = (gr_result_axis){true, rows, row_bytes};
    return gr_drive_scan(backend, &words, error);
}

static bool find_carry_ins(gr_scratch_list *scratch, gr_job *job, gr_error *error) {
    gr_backend *backend = scratch->backend;
    const gr_scan_parts parts = job->scan.parts;
    const int64_t row = gr_space_size(&job->kept) * gr_state_bytes(&job->recipe);
    char *totals = NULL;
    char *carry_ins = NULL;
    if (!gr_add_scratch(scratch, job, row * parts.count, true, "the exact sum of each part",
                        &totals, error) ||
        !gr_add_scratch(scratch, job, row * parts.count, false, "the exact sum before each part",
                        &carry_ins, error))
        return false;
    job->scan.parts.carry_ins = (const int64_t *)carry_ins;
    if (job->report)
        return true;
    GR_NEW_JOB(copy, 0, 0);
    gr_begin_subjob(&copy, job, GR_COPY);
    copy.operand[GR_VALUES] = gr_operand_at(job->scan.carry, backend->memory, WORD);
    copy.operand[GR_OUT] = gr_operand_at(totals, backend->memory, WORD);
    gr_dim *dim = gr_add_dim(&copy.kept, row / WORD);
    dim->stride[GR_VALUES] = dim->stride[GR_OUT] = WORD;
    gr_plan(&copy);
    return (!job->scan.carry || backend->run_subjob(backend, &copy, error)) &&
           add_to_states(backend, job, parts.count - 1, parts.length, totals + row, error) &&
           sum_rows(backend, job, totals, carry_ins, parts.count, row, error);
}

static bool sum_lines(gr_backend *backend, const gr_job *lines, gr_error *error) {
    const int64_t length = lines->reduced.dim[0].extent;
    GR_COPY_JOB(job, lines);
    gr_scan_parts *parts = &job.scan.parts;
    parts->count = (uint32_t)gr_ceil_div(length, parts->length);
    parts->length = (uint32_t)gr_min(parts->length, length);
    parts->carry_ins = (const int64_t *)job.scan.carry;
    if (job.report && parts->count > 1)
        gr_report_line(job.report, "parts: each running sum is cut into %u, of %u elements each",
                       parts->count, parts->length);
    gr_scratch_list scratch = {.backend = backend};
    const bool ok = (parts->count == 1 || find_carry_ins(&scratch, &job, error)) &&
                    backend->run_subjob(backend, &job, error);
    gr_release_all(&scratch);
    return ok && (!job.scan.goes_on || job.report ||
                  add_to_states(backend, lines, 1, length, job.scan.carry, error));
}

// Runs the sections that share some lines in order, and carries each line's state along.
static bool run_along(gr_scratch_list *scratch, const gr_job *job, const gr_cut *cut, int64_t first,
                      gr_error *error) {
    char *carry = NULL;
    for (int64_t part = 0; part < (job->report ? 1 : cut->parts); part++) {
        GR_SLAB(section, job, cut, first + part);
        gr_order_by_position(&section);
        const bool has_carry_ins = gr_has(job, GR_CARRY_INS);
        if (part == 0 && (cut->parts > 1 || has_carry_ins) &&
            (!gr_add_scratch(scratch, job,
                             gr_space_size(&section.kept) * gr_state_bytes(&job->recipe), true,
                             "the exact sum so far", &carry, error) ||
             (has_carry_ins && !take_carry_ins(scratch->backend, &section, carry, error))))
            return false;
        gr_drop_operand(&section, GR_CARRY_INS);
        section.scan.carry = carry;
        section.scan.goes_on = part + 1 < cut->parts;
        section.operand[GR_OUT].data += gr_first_position(&section) * job->result_axis.step;
        section.result_axis.length = gr_space_size(&section.reduced);
        if (!gr_run_as_lines(scratch->backend, &section, sum_lines, error))
            return false;
    }
    return true;
}

bool gr_drive_scan(gr_backend *backend, const gr_job *given, gr_error *error) {
    GR_COPY_JOB(job, given);
    gr_order_by_position(&job);
    const int64_t length = backend->scan_part(backend, &job);
    // Each part has two states, and the last of a line may be nearly empty.
    const int64_t states = GR_STATE_BUDGET / 2 / gr_state_bytes(&job.recipe);
    const bool has_states = gr_space_size(&job.reduced) > length || gr_has(&job, GR_CARRY_INS) ||
                            (backend->limits.dims > 0 && job.reduced.ndim > backend->limits.dims);
    job.scan.parts.length = (uint32_t)length;
    gr_cut cut;
    gr_cut_job(&job,
               &(gr_limits){.elements = gr_min(gr_most_line_elements(backend, &job),
                                               has_states ? states * length : INT64_MAX),
                            .outputs = has_states ? states : 0,
                            .dims = backend->limits.dims},
               &cut);
    for (int64_t first = 0; first < (job.report ? 1 : cut.slabs); first += cut.parts) {
        gr_scratch_list scratch = {.backend = backend};
        const bool ok = run_along(&scratch, &job, &cut, first, error);
        gr_release_all(&scratch);
        if (!ok)
            return false;
    }
    return true;
}
