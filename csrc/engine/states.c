// Merges and rounds states, each as a job with one output for each state and nothing to reduce.
#include "engine/states.h"

#include "engine/overflow.h"
#include "engine/results.h"
#include "numeric/float_mode.h"
#include "reducers/group_rounding.h"

static void broadcast_states(const gr_array *states, gr_broadcast *broadcast) {
    gr_broadcast_elementwise(&states->shape, broadcast);
    broadcast->shape.ndim--;
}

// Lays out a job from `states` to the `targets`, which are states too if the task merges.
static void lay_out(gr_job *job, gr_runner *runner, const gr_state_kind *kind,
                    const gr_broadcast *broadcast, const gr_array *states,
                    const gr_array *const *targets, int count) {
    runner->streams.holds_states = true;
    gr_lay_out_dims(job, broadcast);
    // The states have the job's axes and then one of words, so they are laid out as a result is.
    gr_lay_out_result(job, broadcast, GR_VALUES, states, false);
    job->operand[GR_VALUES].size = gr_state_bytes(&job->recipe);
    gr_note_array(runner, states);
    for (int i = 0; i < count; i++) {
        gr_lay_out_result(job, broadcast, GR_OUT + i, targets[i], false);
        gr_note_array(runner, targets[i]);
    }
    if (job->task == GR_MERGE_STATES)
        job->operand[GR_OUT].size = gr_state_bytes(&job->recipe);
    if (gr_keeps_parts_apart(kind->operation, kind->x_dtype))
        gr_lay_out_complex_parts(job);
    // States that are to be joined are merged only in their saved form.
    GR_ASSERT(job->task == GR_ROUND_STATES || !gr_joins_parts(&job->recipe));
    job->operand[GR_VALUES].size *= gr_joined_states(&job->recipe);
    job->result_axis =
        (gr_result_axis){gr_is_complex_dot(&job->recipe), 2, job->operand[GR_OUT].size};
    if (kind->expansions) {
        job->task = job->task == GR_ROUND_STATES     ? GR_ROUND_EXPANSIONS
                    : kind->expansions->after.levels ? GR_MERGE_EXPANSIONS
                                                     : GR_WIDEN_EXPANSIONS;
        job->expansions = kind->expansions;
        job->operand[GR_VALUES].size = gr_level_count(kind->expansions) * (int)sizeof(double);
    }
    gr_ready_job(runner, job);
}

bool gr_merge_states(const gr_execution *execution, const gr_state_kind *kind, const gr_array *from,
                     const gr_array *into, gr_error *error) {
    GR_ASSERT(kind->expansions || gr_same_shape(&from->shape, &into->shape));
    gr_broadcast broadcast;
    broadcast_states(from, &broadcast);
    gr_runner runner = gr_runner_for(execution);
    GR_NEW_JOB(job, broadcast.shape.ndim, 0);
    job.task = GR_MERGE_STATES;
    job.recipe = gr_recipe_of_kind(kind);
    lay_out(&job, &runner, kind, &broadcast, from, &into, 1);
    return gr_end_call(&runner, gr_run_job(&runner, execution->device, &job, error), error);
}

// Returns -1 unless the elements fill a range of memory, in any order of the axes.
static int64_t dense_length(const gr_array *array) {
    const int size = gr_dtype_size(array->dtype);
    int64_t length = 1;
    for (bool grew = true; grew;) {
        grew = false;
        for (int axis = 0; axis < array->shape.ndim; axis++) {
            if (array->shape.extent[axis] > 1 && array->stride[axis] == length * size) {
                length *= array->shape.extent[axis];
                grew = true;
            }
        }
    }
    return length == gr_shape_size(&array->shape) ? length : -1;
}

int64_t gr_length_as_chunk(const gr_array *array, const gr_array *target) {
    const bool is_plain = gr_is_on_gpu(target) && array->device == target->device &&
                          !array->expression && !array->swapped && !array->is_foreign &&
                          !gr_is_complex(array->dtype) && gr_is_real(gr_type_of(array)) &&
                          (uintptr_t)array->data % (uintptr_t)gr_dtype_size(array->dtype) == 0;
    const int64_t length = is_plain ? dense_length(array) : -1;
    return length <= GR_LONGEST_CHUNK ? length : -1;
}

bool gr_add_chunks(const gr_execution *execution, const gr_state_kind *kind,
                   const gr_array *const *arrays, int count, const gr_array *state,
                   int64_t *elements, gr_error *error) {
    gr_runner runner = gr_runner_for(execution);
    runner.streams.holds_states = true;
    gr_note_array(&runner, arrays[0]);
    gr_note_array(&runner, state);
    bool ok = true;
    for (gr_dtype dtype = 0; ok && dtype < GR_TYPES; dtype++) {
        gr_chunks chunks = {.count = 0};
        GR_NEW_JOB(job, 0, 0);
        for (int c = 0; c < count; c++) {
            if (arrays[c]->dtype != dtype)
                continue;
            job.operand[GR_VALUES] = gr_operand_of(arrays[c]);
            chunks.data[chunks.count] = arrays[c]->data;
            *elements += chunks.length[chunks.count++] = dense_length(arrays[c]);
        }
        if (chunks.count == 0)
            continue;
        job.task = GR_ADD_CHUNKS;
        job.recipe = gr_default_recipe(kind->operation, dtype, dtype);
        job.operand[GR_OUT] = gr_operand_of(state);
        job.chunks = &chunks;
        gr_ready_job(&runner, &job);
        ok = gr_run_job(&runner, execution->device, &job, error);
    }
    return gr_end_call(&runner, ok, error);
}

bool gr_reduce_chunks(const gr_execution *execution, const gr_state_kind *kind,
                      const gr_chunks *chunks, const gr_array *results, int64_t first,
                      gr_error *error) {
    gr_runner runner = gr_runner_for(execution);
    gr_note_array(&runner, results);
    GR_NEW_JOB(job, 0, 0);
    job.task = GR_REDUCE_CHUNKS;
    job.recipe = gr_recipe_of_kind(kind);
    job.recipe.result_type = gr_type_of(results);
    job.operand[GR_OUT] = gr_operand_of(results);
    job.operand[GR_OUT].data += first * job.operand[GR_OUT].size;
    job.operand[GR_VALUES] = job.operand[GR_OUT];
    job.chunks = chunks;
    gr_ready_job(&runner, &job);
    return gr_end_call(&runner, gr_run_job(&runner, execution->device, &job, error), error);
}

bool gr_infer_rounding(const gr_state_kind *kind, const gr_array *states, gr_dtype dtype,
                       double ddof, gr_result_spec *spec, gr_error *error) {
    broadcast_states(states, &spec->inputs);
    gr_copy_shape(&spec->shape, &spec->inputs.shape);
    spec->recipe = gr_recipe_of_kind(kind);
    spec->recipe.ddof = ddof;
    spec->results = gr_result_count(&spec->recipe);
    spec->natural = gr_natural_dtype(kind->operation, kind->x_dtype, &spec->recipe);
    return gr_set_result_type(spec, dtype, "dtype", error);
}

bool gr_round_states(const gr_execution *execution, const gr_state_kind *kind,
                     const gr_array *states, const gr_result_spec *spec, int64_t elements,
                     const gr_array *const results[GR_MOST_RESULTS], gr_error *error) {
    gr_runner runner = gr_runner_for(execution);
    GR_NEW_JOB(job, spec->shape.ndim, 0);
    job.task = GR_ROUND_STATES;
    job.recipe = spec->recipe;
    uint32_t word = 0;
    const bool checks = elements > 0 && gr_may_overflow(&job.recipe, elements);
    if (checks && !gr_watch_for_overflow(execution, &job.recipe, &word, error))
        return false;
    lay_out(&job, &runner, kind, &spec->inputs, states, results, spec->results);
    const bool widens =
        gr_is_complex(spec->dtype) && !gr_is_complex(spec->natural) && !job.recipe.adds_to_out;
    bool ok = gr_run_job(&runner, execution->device, &job, error) &&
              (!widens || gr_clear_imaginary_parts(&runner, &job, error));
    ok = gr_end_call(&runner, ok, error);
    return checks ? gr_end_watch(execution, &job.recipe, ok, error) : ok;
}

void gr_round_densities(const gr_state_kind *kind, const int64_t *states,
                        const gr_group_options *bins, double *densities) {
    gr_recipe recipe = gr_recipe_of_kind(kind);
    recipe.result_type = GR_FLOAT64;
    int64_t total[GR_MOST_SUM_WORDS] = {0};
    const gr_groups groups = {.spec = {.size = bins->size, .edges = gr_edges_of(bins)},
                              .slot = {.kind = GR_SLOT_STATE},
                              .table = {.word_stride = 1, .total = total}};
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    for (int64_t bin = 0; bin < bins->size; bin++)
        gr_merge_state(&recipe, total, states + bin * recipe.state_words);
    for (int64_t bin = 0; bin < bins->size; bin++)
        densities[bin] = gr_double_of_bits(
            gr_round_density(&recipe, &groups, states + bin * recipe.state_words, bin));
    gr_restore_float_mode(&callers);
}
