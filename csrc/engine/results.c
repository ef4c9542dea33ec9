// Sends results through a temporary when a back end cannot write them to `out`. A back end makes
// plain aligned stores while it still reads, so `out` must be aligned, in native byte order, within
// the back end's reach and apart from the inputs.
#include "engine/results.h"

#include <stdlib.h>

#include "engine/operations.h"
#include "plan/overlap.h"
#include "plan/plan.h"
#include "plan/segments.h"
#include "plan/terms.h"

// Results that cannot be written directly pass through a temporary, this much at a time.
enum { TEMPORARY_BYTES = 32 << 20 };

// Results may have axes that the inputs lack. This adds them as the last kept dimensions, so that
// the kept space covers every result. hide_result_axes undoes it.
static void show_result_axes(gr_job *job) {
    if (job->result_axis.exists)
        gr_add_dim(&job->kept, job->result_axis.length)->stride[GR_OUT] = job->result_axis.step;
    if (job->task == GR_GROUP)
        gr_add_dim(&job->kept, job->groups.spec.size)->stride[GR_OUT] = job->group_step;
}

static void hide_result_axes(gr_job *job) {
    if (job->task == GR_GROUP)
        job->group_step = job->kept.dim[--job->kept.ndim].stride[GR_OUT];
    if (job->result_axis.exists)
        job->result_axis.step = job->kept.dim[--job->kept.ndim].stride[GR_OUT];
}

static bool has_result_axes(const gr_job *job) {
    return job->task == GR_GROUP || job->result_axis.exists;
}

static bool overwrites_input(const gr_job *writer, const gr_job *reader, int input) {
    const gr_terms *terms = reader->operand[input].terms;
    for (int source = 0; terms && source < terms->sources; source++) {
        GR_COPY_JOB(shown, reader);
        gr_show_source(&shown, input, source);
        if (gr_operands_may_overlap(writer, GR_OUT, &shown, input))
            return true;
    }
    return !terms && gr_operands_may_overlap(writer, GR_OUT, reader, input);
}

static bool overwrites_list(const gr_job *writer, const gr_list *list, int64_t length) {
    GR_NEW_JOB(reader, 0, 0);
    reader.operand[GR_VALUES] = list->operand;
    gr_add_dim(&reader.kept, length)->stride[GR_VALUES] = list->stride;
    gr_plan(&reader);
    return list->operand.data && overwrites_input(writer, &reader, GR_VALUES);
}

static bool overwrites_inputs(const gr_job *writer, const gr_job *reader) {
    const gr_members *members = reader->members;
    for (int i = 0; members && i < GR_LISTS; i++)
        if (overwrites_list(writer, &members->list[i],
                            i == GR_OFFSETS ? reader->groups.spec.size + 1 : members->entries))
            return true;
    for (int input = GR_FIRST_INPUT; input < reader->operands; input++)
        if (reader->operand[input].data && !(input == GR_VALUES && reader->works_in_place) &&
            overwrites_input(writer, reader, input))
            return true;
    return false;
}

static bool cannot_write_directly(const gr_job *job, int device) {
    if (gr_ends_in_states(job) || gr_space_size(&job->kept) == 0)
        return false;
    return !gr_is_native(job, GR_OUT) ||
           (device == GR_CPU && job->operand[GR_OUT].place == GR_ON_DEVICE) ||
           overwrites_inputs(job, job);
}

static bool needs_temporary(const gr_job *job, int device) {
    if (!has_result_axes(job))
        return cannot_write_directly(job, device);
    GR_COPY_JOB(shown, job);
    show_result_axes(&shown);
    return cannot_write_directly(&shown, device);
}

static bool overwrites_later_slabs(const gr_job *job, const gr_cut *cut) {
    for (int64_t index = 0; index + 1 < cut->slabs; index++) {
        GR_SLAB(earlier, job, cut, index);
        for (int64_t next = index + 1; next < cut->slabs; next++) {
            GR_SLAB(later, job, cut, next);
            if (overwrites_inputs(&earlier, &later))
                return true;
        }
    }
    return false;
}

// Cuts between outputs, unless one slab's results would destroy another's inputs. Results with
// axes of their own stay whole. A label in a later slab could be refused with `out` half written.
static void cut_for_temporary(const gr_job *job, gr_cut *cut) {
    gr_cut_job(job, &(gr_limits){.outputs = TEMPORARY_BYTES / job->operand[GR_OUT].size}, cut);
    if (has_result_axes(job) || (overwrites_inputs(job, job) && overwrites_later_slabs(job, cut)))
        gr_cut_job(job, &(gr_limits){0}, cut);
}

int64_t gr_temporary_bytes(const gr_job *job, int device) {
    if (!needs_temporary(job, device))
        return 0;
    gr_cut cut;
    cut_for_temporary(job, &cut);
    GR_SLAB(slab, job, &cut, 0);
    show_result_axes(&slab);
    return gr_space_size(&slab.kept) * slab.operand[GR_OUT].size;
}

// Points the job's result at new memory, for items of `size` bytes.
static bool aim_at_temporary(const gr_runner *runner, int device, gr_job *job, int size,
                             gr_error *error) {
    gr_operand *out = &job->operand[GR_OUT];
    gr_caller *caller = job->caller;
    const int64_t bytes = gr_lay_out_per_output(job, GR_OUT, size);
    if (out->place == GR_ON_DEVICE && device != GR_CPU)
        return gr_gpu_allocate(runner->gpu, job->stream, caller, bytes, &out->data, error);
    if (caller && caller->has_room && !caller->has_room(caller, bytes, error))
        return false;
    out->place = GR_ON_HOST;
    out->data = malloc((size_t)bytes);
    return out->data || GR_FAIL(error, GR_MEMORY_ERROR, "no memory for a temporary copy of out");
}

static void free_temporary(const gr_runner *runner, const gr_job *job) {
    const gr_operand *out = &job->operand[GR_OUT];
    if (out->place == GR_ON_DEVICE)
        gr_gpu_release(runner->gpu, job->stream, job->caller, out->data);
    else
        free(out->data);
}

// Runs a job on the device that holds one of its operands.
static bool run_beside(const gr_runner *runner, const gr_job *job, int operand, gr_error *error) {
    const int device = job->operand[operand].place == GR_ON_DEVICE ? runner->gpu : GR_CPU;
    return gr_run_job(runner, device, job, error);
}

// Reduces a slab into a temporary. `slab` is then turned into the job that copies that to `out`.
static bool run_through_temporary(const gr_runner *runner, gr_job *slab, gr_error *error) {
    const int device = runner->execution->device;
    GR_COPY_JOB(first, slab);
    show_result_axes(&first);
    if (!aim_at_temporary(runner, device, &first, slab->operand[GR_OUT].size, error))
        return false;
    hide_result_axes(&first);
    show_result_axes(slab);
    gr_turn_to_outputs(slab, GR_COPY, first.operand[GR_OUT]);
    bool ok = gr_run_job(runner, device, &first, error) && run_beside(runner, slab, GR_OUT, error);
    free_temporary(runner, &first);
    return ok;
}

static bool run(const gr_runner *runner, const gr_job *job, gr_error *error) {
    if (!needs_temporary(job, runner->execution->device))
        return gr_run_job(runner, runner->execution->device, job, error);
    gr_cut cut;
    cut_for_temporary(job, &cut);
    for (int64_t index = 0; index < cut.slabs; index++) {
        GR_SLAB(slab, job, &cut, index);
        if (!run_through_temporary(runner, &slab, error))
            return false;
    }
    return true;
}

// An output with no element to point at has the position -1, which is then the least of them all.
static bool check_positions(const gr_runner *runner, const gr_job *found, gr_error *error) {
    int64_t least = 0;
    GR_NEW_JOB(check, found->kept.ndim, found->kept.ndim);
    check.recipe = gr_default_recipe(gr_find_operation("min"), GR_INT64, GR_INT64);
    check.operand[GR_VALUES] = found->operand[GR_OUT];
    check.operand[GR_OUT] = gr_operand_at(&least, GR_ON_HOST, sizeof least);
    for (const gr_dim *dim = found->kept.dim; dim < found->kept.dim + found->kept.ndim; dim++)
        gr_add_dim(&check.reduced, dim->extent)->stride[GR_VALUES] = dim->stride[GR_OUT];
    gr_ready_job(runner, &check);
    return run_beside(runner, &check, GR_VALUES, error) &&
           (least >= 0 ||
            GR_FAIL(error, GR_VALUE_ERROR,
                    "a slice has no position to give: all its elements are NaN or masked"));
}

// Finds a slab's positions in a temporary, and checks them. If it `delivers`, the slab then becomes
// their cast to `out`.
static bool try_positions(const gr_runner *runner, gr_job *slab, bool delivers, gr_error *error) {
    const int device = runner->execution->device;
    GR_COPY_JOB(found, slab);
    found.recipe.result_type = GR_INT64;
    if (!aim_at_temporary(runner, device, &found, sizeof(int64_t), error))
        return false;
    slab->recipe.x_type = GR_INT64;
    gr_turn_to_outputs(slab, slab->recipe.result_type == GR_INT64 ? GR_COPY : GR_CAST,
                       found.operand[GR_OUT]);
    bool ok = gr_run_job(runner, device, &found, error) && check_positions(runner, &found, error) &&
              (!delivers || run_beside(runner, slab, GR_OUT, error));
    free_temporary(runner, &found);
    return ok;
}

// `out` is filled only after the check. Positions too many for one temporary are found twice.
static bool find_positions_for_out(const gr_runner *runner, const gr_job *job, gr_error *error) {
    gr_cut cut;
    gr_cut_job(job, &(gr_limits){.outputs = TEMPORARY_BYTES / sizeof(int64_t)}, &cut);
    for (int64_t index = 0; index < cut.slabs; index++) {
        GR_SLAB(slab, job, &cut, index);
        if (!try_positions(runner, &slab, cut.slabs == 1, error))
            return false;
    }
    return cut.slabs == 1 || run(runner, job, error);
}

bool gr_compute_results(const gr_runner *runner, const gr_job *job, bool out_is_given,
                        gr_error *error) {
    const bool may_find_none = job->task == GR_REDUCE && job->recipe.traits.finds_positions &&
                               gr_is_masked(job) && gr_space_size(&job->kept) > 0;
    if (may_find_none && out_is_given)
        return find_positions_for_out(runner, job, error);
    return run(runner, job, error) && (!may_find_none || check_positions(runner, job, error));
}

bool gr_clear_imaginary_parts(const gr_runner *runner, const gr_job *job, gr_error *error) {
    for (int i = 0; i < gr_result_count(&job->recipe); i++) {
        GR_COPY_JOB(fill, job);
        show_result_axes(&fill);
        // Both results have the same strides, as only one can be the caller's own.
        fill.operand[GR_OUT].data = job->operand[GR_OUT + i].data + job->operand[GR_OUT].size;
        fill.immediate = 0;
        gr_drop_operand(&fill, GR_SECOND_OUT);
        gr_turn_to_outputs(&fill, GR_FILL, (gr_operand){0});
        if (!run_beside(runner, &fill, GR_OUT, error))
            return false;
    }
    return true;
}
