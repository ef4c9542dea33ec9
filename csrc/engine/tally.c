// A sum first merges the copies of a small tally into one, in scratch, and then rounds each cell.
#include "engine/tally.h"

#include <stdlib.h>

#include "engine/results.h"
#include "reducers/tally_cells.h"

enum { WORD = sizeof(int64_t) };

// The planes of a tally, or of the scratch that stands in for them.
typedef struct {
    int64_t *start;
    int64_t stride;
} planes;

static int64_t *head_of(const gr_tally *tally) {
    return (int64_t *)tally->cells->data;
}

static planes planes_of(const gr_tally *tally) {
    return (planes){head_of(tally) + GR_TALLY_HEAD, tally->plane_stride};
}

static gr_operand words_at(const gr_runner *runner, int64_t *first) {
    return gr_operand_at(first, runner->execution->device == GR_CPU ? GR_ON_HOST : GR_ON_DEVICE,
                         WORD);
}

static bool run(const gr_runner *runner, gr_job *job, gr_error *error) {
    gr_ready_job(runner, job);
    return gr_run_job(runner, runner->execution->device, job, error);
}

static bool clear_words(const gr_runner *runner, int64_t *first, int64_t count, gr_error *error) {
    GR_NEW_JOB(job, 1, 0);
    job.task = GR_FILL;
    job.operand[GR_OUT] = words_at(runner, first);
    gr_add_dim(&job.kept, count)->stride[GR_OUT] = WORD;
    return run(runner, &job, error);
}

// Adds every copy of `from` to the first of `into`.
static bool merge(const gr_runner *runner, const gr_tally *from, planes into, int64_t *faults,
                  gr_error *error) {
    GR_NEW_JOB(job, 2, 0);
    job.task = GR_MERGE_TALLY;
    job.recipe.x_type = from->type;
    job.tally.faults = faults;
    job.tally.stride = from->plane_stride;
    job.tally.out_stride = into.stride;
    job.operand[GR_VALUES] = words_at(runner, planes_of(from).start);
    job.operand[GR_OUT] = words_at(runner, into.start);
    gr_dim *cells = gr_add_dim(&job.kept, gr_shape_size(&from->shape));
    cells->stride[GR_VALUES] = cells->stride[GR_OUT] = WORD;
    gr_add_dim(&job.kept, from->copies)->stride[GR_VALUES] = from->copy_stride * WORD;
    return run(runner, &job, error);
}

static bool explain_faults(int64_t tag, int64_t faults, gr_error *error) {
    if (tag != GR_TALLY_THIS_LAYOUT)
        return GR_FAIL(error, GR_VALUE_ERROR,
                       "the tally's cells were overwritten, and it cannot be used again; only "
                       "atomic adds and clear() may change them");
    if (faults & GR_TALLY_OTHER_LAYOUT)
        return GR_FAIL(error, GR_VALUE_ERROR,
                       "a kernel expected another layout of the tally's cells, and its adds are "
                       "lost; compile it again with this release of gpureduce, without its cache");
    if (faults & GR_TALLY_BAD_INDEX)
        return GR_FAIL(error, GR_INDEX_ERROR,
                       "an add's index was out of range for the tally; clear() starts it afresh");
    return faults == 0 || GR_FAIL(error, GR_VALUE_ERROR, "merges have overflowed the tally");
}

static bool check_faults(const gr_runner *runner, const gr_tally *tally, gr_error *error) {
    const gr_execution *execution = runner->execution;
    bool captured = false;
    if (execution->device != GR_CPU &&
        !gr_gpu_is_capturing(execution->device, execution->stream, &captured, error))
        return false;
    int64_t found[2] = {0};
    GR_NEW_JOB(job, 1, 0);
    job.task = GR_COPY;
    job.operand[GR_VALUES] = words_at(runner, head_of(tally) + GR_TALLY_TAG);
    job.operand[GR_OUT] = gr_operand_at(found, GR_ON_HOST, WORD);
    gr_dim *both = gr_add_dim(&job.kept, 2);
    both->stride[GR_VALUES] = (int64_t)(GR_TALLY_FAULTS - GR_TALLY_TAG) * WORD;
    both->stride[GR_OUT] = WORD;
    return captured || (run(runner, &job, error) && explain_faults(found[0], found[1], error));
}

static bool round_cells(const gr_runner *runner, const gr_tally *tally, planes cells,
                        const gr_result_spec *spec, const gr_array *result, bool checks,
                        gr_error *error) {
    GR_NEW_JOB(job, tally->shape.ndim, 0);
    job.task = GR_ROUND_TALLY;
    job.recipe = spec->recipe;
    job.tally = (gr_tally_planes){.head = head_of(tally), .stride = cells.stride};
    job.operand[GR_VALUES] = words_at(runner, cells.start);
    job.operand[GR_OUT] = gr_operand_of(result);
    int64_t stride = WORD;
    for (int axis = tally->shape.ndim - 1; axis >= 0; axis--) {
        gr_dim *dim = gr_add_dim(&job.kept, tally->shape.extent[axis]);
        dim->stride[GR_VALUES] = stride;
        dim->stride[GR_OUT] = result->stride[axis];
        stride *= dim->extent;
    }
    gr_ready_job(runner, &job);
    return (!checks || check_faults(runner, tally, error)) &&
           gr_compute_results(runner, &job, true, error) &&
           (!gr_is_complex(result->dtype) || gr_clear_imaginary_parts(runner, &job, error));
}

static bool round_copies(const gr_runner *runner, const gr_tally *tally, const gr_result_spec *spec,
                         const gr_array *result, bool checks, gr_error *error) {
    const gr_execution *on = runner->execution;
    const int64_t words = (1 + gr_bins_of_cell(tally->type)) * tally->copy_stride;
    char *scratch = on->device == GR_CPU ? malloc((size_t)words * WORD) : NULL;
    if (on->device == GR_CPU && !scratch)
        return GR_FAIL(error, GR_MEMORY_ERROR, "no memory to merge the copies of a tally");
    if (!scratch &&
        !gr_gpu_allocate(on->device, on->stream, on->caller, words * WORD, &scratch, error))
        return false;
    const planes merged = {(int64_t *)scratch, tally->copy_stride};
    const bool ok = clear_words(runner, merged.start, words, error) &&
                    merge(runner, tally, merged, head_of(tally) + GR_TALLY_FAULTS, error) &&
                    round_cells(runner, tally, merged, spec, result, checks, error);
    if (on->device == GR_CPU)
        free(scratch);
    else
        gr_gpu_release(on->device, on->stream, on->caller, scratch);
    return ok;
}

bool gr_infer_tally(const gr_tally *tally, gr_dtype dtype, const gr_array *out,
                    gr_result_spec *spec, gr_error *error) {
    spec->natural = (gr_dtype)tally->type;
    spec->recipe = gr_default_recipe(gr_find_operation("sum"), tally->type, tally->type);
    spec->results = 1;
    gr_copy_shape(&spec->shape, &tally->shape);
    if (!gr_set_result_type(spec, dtype, "dtype", error))
        return false;
    if (out && !gr_same_shape(&out->shape, &tally->shape))
        return gr_refuse_shape(error, GR_VALUE_ERROR, out, "but the tally has shape",
                               &tally->shape);
    return !out || (gr_set_result_type(spec, out->dtype, "the type of out", error) &&
                    gr_check_writable(out, error));
}

// Puts a call after all the work on its GPU, and says whether it `did`. A graph has its own order.
static bool follow_all(const gr_execution *execution, const gr_tally *tally, bool waits, bool *did,
                       gr_error *error) {
    bool captured = false;
    *did = execution->device != GR_CPU && tally->on_any_stream;
    if (*did && !gr_gpu_is_capturing(execution->device, execution->stream, &captured, error))
        return false;
    *did &= !captured;
    return !*did || gr_gpu_follow_all(execution->device, execution->stream, waits, error);
}

static bool precede_all(const gr_execution *execution, bool waits, gr_error *error) {
    return gr_gpu_precede_all(execution->device, execution->stream, waits, error);
}

bool gr_sum_tally(const gr_execution *execution, const gr_tally *tally, const gr_result_spec *spec,
                  const gr_array *result, bool checks, gr_error *error) {
    gr_runner runner = gr_runner_for(execution);
    gr_note_array(&runner, tally->cells);
    gr_note_array(&runner, result);
    bool follows = false;
    const bool ok = follow_all(execution, tally, checks, &follows, error) &&
                    (tally->copies > 1 ? round_copies(&runner, tally, spec, result, checks, error)
                                       : round_cells(&runner, tally, planes_of(tally), spec, result,
                                                     checks, error)) &&
                    (!follows || precede_all(execution, checks, error));
    return gr_end_call(&runner, ok, error);
}

bool gr_merge_tally(const gr_execution *execution, const gr_tally *from, const gr_tally *into,
                    gr_error *error) {
    gr_runner runner = gr_runner_for(execution);
    gr_note_array(&runner, from->cells);
    gr_note_array(&runner, into->cells);
    bool follows = false;
    const bool ok = follow_all(execution, into, true, &follows, error) &&
                    check_faults(&runner, from, error) &&
                    merge(&runner, from, planes_of(into), head_of(into) + GR_TALLY_FAULTS, error) &&
                    (!follows || precede_all(execution, true, error));
    return gr_end_call(&runner, ok, error);
}

bool gr_clear_tally(const gr_execution *execution, const gr_tally *tally, gr_error *error) {
    gr_runner runner = gr_runner_for(execution);
    gr_note_array(&runner, tally->cells);
    const int64_t count = tally->cells->shape.extent[0] - GR_TALLY_FAULTS;
    bool follows = false;
    const bool ok = follow_all(execution, tally, true, &follows, error) &&
                    clear_words(&runner, head_of(tally) + GR_TALLY_FAULTS, count, error) &&
                    (!follows || precede_all(execution, true, error));
    return gr_end_call(&runner, ok, error);
}
