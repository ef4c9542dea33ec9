#include "engine/execute.h"

#include <stdlib.h>

#include "cpu/cpu.h"
#include "engine/groups.h"
#include "plan/overlap.h"
#include "plan/plan.h"

// Results that cannot be written directly pass through a temporary, this much at a time.
enum { TEMPORARY_BYTES = 32 << 20 };

static bool overwrites_inputs(const gr_job *writer, const gr_job *reader) {
    for (int input = 0; input < GR_INPUTS; input++)
        if (reader->operand[input].data && gr_operands_may_overlap(writer, GR_OUT, reader, input))
            return true;
    return false;
}

// A back end writes results as it goes, as plain aligned stores to its own side's memory.
static bool cannot_write_directly(const gr_job *job, int ordinal) {
    if (job->task == GR_COPY || gr_ends_in_states(job) || gr_space_size(&job->kept) == 0)
        return false;
    return !gr_is_native(job, GR_OUT) ||
           (ordinal == GR_CPU && job->operand[GR_OUT].place == GR_ON_DEVICE) ||
           overwrites_inputs(job, job);
}

static bool needs_temporary(const gr_job *job, int ordinal) {
    if (job->task != GR_GROUP)
        return cannot_write_directly(job, ordinal);
    gr_job shown;
    gr_job_copy(&shown, job);
    gr_show_groups(&shown);
    return cannot_write_directly(&shown, ordinal);
}

static bool overwrites_later_slabs(const gr_job *job, const gr_cut *cut) {
    for (int64_t index = 0; index + 1 < cut->slabs; index++) {
        gr_job earlier;
        gr_slab(job, cut, index, &earlier);
        for (int64_t next = index + 1; next < cut->slabs; next++) {
            gr_job later;
            gr_slab(job, cut, next, &later);
            if (overwrites_inputs(&earlier, &later))
                return true;
        }
    }
    return false;
}

// Cuts between outputs, unless one slab's results would destroy another's inputs. Groups stay
// whole, as a label in a later slab could be refused when `out` is already half written.
static void cut_for_temporary(const gr_job *job, gr_cut *cut) {
    gr_cut_job(job, &(gr_limits){.outputs = TEMPORARY_BYTES / job->operand[GR_OUT].size}, cut);
    if (job->task == GR_GROUP || (overwrites_inputs(job, job) && overwrites_later_slabs(job, cut)))
        gr_cut_job(job, &(gr_limits){0}, cut);
}

int64_t gr_temporary_bytes(const gr_job *job, int ordinal) {
    if (!needs_temporary(job, ordinal))
        return 0;
    gr_cut cut;
    cut_for_temporary(job, &cut);
    gr_job slab;
    gr_slab(job, &cut, 0, &slab);
    gr_show_groups(&slab);
    return gr_space_size(&slab.kept) * slab.operand[GR_OUT].size;
}

static bool run_on(const gr_execution *how, int ordinal, const gr_job *job, gr_error *error) {
    return ordinal == GR_CPU ? gr_cpu_run(job, how->loops, error)
                             : gr_gpu_run(job, ordinal, &how->owners, error);
}

static int ordinal_of(const gr_execution *how, const gr_operand *result) {
    return result->place == GR_ON_DEVICE ? how->out_ordinal : GR_CPU;
}

// Points the job's result at new memory, for items of `size` bytes.
static bool aim_at_temporary(const gr_execution *how, int ordinal, gr_job *job, int size,
                             gr_error *error) {
    gr_operand *out = &job->operand[GR_OUT];
    int64_t bytes = gr_lay_out_per_output(job, GR_OUT, size);
    if (out->place == GR_ON_DEVICE && ordinal != GR_CPU)
        return gr_gpu_allocate(how->out_ordinal, job->stream, bytes, &out->data, error);
    out->place = GR_ON_HOST;
    out->data = malloc((size_t)bytes);
    return out->data || GR_FAIL(error, GR_MEMORY_ERROR, "no memory for a temporary copy of out");
}

static void free_temporary(const gr_execution *how, const gr_job *job) {
    const gr_operand *out = &job->operand[GR_OUT];
    if (out->place == GR_ON_DEVICE)
        gr_gpu_release(how->out_ordinal, job->stream, out->data);
    else
        free(out->data);
}

static bool run_through_temporary(const gr_execution *how, int ordinal, const gr_job *job,
                                  gr_error *error) {
    gr_job first;
    gr_job_copy(&first, job);
    gr_show_groups(&first);
    if (!aim_at_temporary(how, ordinal, &first, job->operand[GR_OUT].size, error))
        return false;
    gr_job copy;
    gr_job_copy(&copy, job);
    gr_show_groups(&copy);
    gr_hide_groups(&first);
    gr_turn_to_outputs(&copy, GR_COPY, first.operand[GR_OUT]);
    bool ok = run_on(how, ordinal, &first, error) && run_on(how, how->out_ordinal, &copy, error);
    free_temporary(how, &first);
    return ok;
}

static bool run(const gr_execution *how, int ordinal, const gr_job *job, gr_error *error) {
    if (!needs_temporary(job, ordinal))
        return run_on(how, ordinal, job, error);
    gr_cut cut;
    cut_for_temporary(job, &cut);
    for (int64_t index = 0; index < cut.slabs; index++) {
        gr_job slab;
        gr_slab(job, &cut, index, &slab);
        if (!run_through_temporary(how, ordinal, &slab, error))
            return false;
    }
    return true;
}

static gr_recipe least_of_positions(gr_type result_type) {
    return (gr_recipe){GR_EXTREMES, {GR_LEAST}, GR_INT64, GR_INT64, .result_type = result_type};
}

// An output with no element to point at has the position -1.
static bool check_positions(const gr_execution *how, const gr_job *found, gr_error *error) {
    int64_t least = 0;
    gr_job check;
    gr_job_init(&check);
    check.recipe = least_of_positions(GR_INT64);
    check.stream = found->stream;
    check.threads = found->threads;
    check.operand[GR_X] = found->operand[GR_OUT];
    check.operand[GR_OUT] = (gr_operand){(char *)&least, GR_ON_HOST, sizeof least, false};
    check.reduced.ndim = 1;
    check.reduced.dim[0] = (gr_dim){gr_space_size(&found->kept), {[GR_X] = sizeof least}};
    // The results are dense, but planning may have turned them round.
    check.operand[GR_X].data -=
        (uintptr_t)check.operand[GR_X].data - gr_operand_span(found, GR_OUT).first;
    gr_plan(&check);
    return run_on(how, ordinal_of(how, &check.operand[GR_X]), &check, error) &&
           (least >= 0 ||
            GR_FAIL(error, GR_VALUE_ERROR,
                    "a slice has no position to give: all its elements are NaN or masked"));
}

// Finds the positions in a temporary and checks them. Only if it `delivers` do they reach `out`.
static bool try_positions(const gr_execution *how, const gr_job *job, bool delivers,
                          gr_error *error) {
    gr_job found;
    gr_job_copy(&found, job);
    found.recipe.result_type = GR_INT64;
    if (!aim_at_temporary(how, how->ordinal, &found, sizeof(int64_t), error))
        return false;
    gr_job convert;
    gr_job_copy(&convert, job);
    convert.recipe = least_of_positions(job->recipe.result_type);
    gr_turn_to_outputs(&convert, GR_REDUCE, found.operand[GR_OUT]);
    bool ok = run_on(how, how->ordinal, &found, error) && check_positions(how, &found, error) &&
              (!delivers || run(how, ordinal_of(how, &found.operand[GR_OUT]), &convert, error));
    free_temporary(how, &found);
    return ok;
}

// A refused call must leave the caller's `out` as it was, so that is filled after the check.
// Positions that are too many for one temporary are found twice.
static bool find_positions(const gr_execution *how, const gr_job *job, gr_error *error) {
    if (!how->out_is_given)
        return run(how, how->ordinal, job, error) && check_positions(how, job, error);
    gr_cut cut;
    gr_cut_job(job, &(gr_limits){.outputs = TEMPORARY_BYTES / sizeof(int64_t)}, &cut);
    for (int64_t index = 0; index < cut.slabs; index++) {
        gr_job slab;
        gr_slab(job, &cut, index, &slab);
        if (!try_positions(how, &slab, cut.slabs == 1, error))
            return false;
    }
    return cut.slabs == 1 || run(how, how->ordinal, job, error);
}

// As sums of nothing.
static bool clear_imaginary(const gr_execution *how, const gr_job *job, gr_error *error) {
    gr_job clear;
    gr_job_copy(&clear, job);
    gr_show_groups(&clear);
    clear.strategy = GR_AUTO;
    clear.recipe = (gr_recipe){GR_INTEGER_SUM, {GR_TOTAL}, .result_type = job->recipe.result_type};
    gr_turn_to_outputs(&clear, GR_REDUCE, (gr_operand){.place = job->operand[GR_OUT].place});
    clear.operand[GR_X].size = 1;
    clear.reduced.dim[0].extent = 0;
    char *reals[] = {clear.operand[GR_OUT].data, clear.operand[GR_SECOND_OUT].data};
    gr_drop_operand(&clear, GR_SECOND_OUT);
    bool ok = true;
    for (int i = 0; ok && i < gr_result_count(&job->recipe); i++) {
        clear.operand[GR_OUT].data = reals[i] + clear.operand[GR_OUT].size;
        ok = run(how, how->out_ordinal, &clear, error);
    }
    return ok;
}

bool gr_execute(const gr_execution *how, const gr_job *job, gr_error *error) {
    bool has_outputs = gr_space_size(&job->kept) > 0;
    bool may_find_none = has_outputs && job->task == GR_REDUCE &&
                         job->recipe.accumulator == GR_POSITION && gr_is_masked(job);
    return (may_find_none ? find_positions(how, job, error) : run(how, how->ordinal, job, error)) &&
           (!has_outputs || !how->clears_imaginary || clear_imaginary(how, job, error));
}
