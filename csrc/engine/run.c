// Turns a request into a job, and runs or explains it. A plain copy takes the same way.
#include "engine/engine.h"

#include "engine/initial.h"
#include "engine/results.h"
#include "plan/plan.h"
#include "plan/segments.h"
#include "reducers/complex.h"

bool gr_prepare_request(const gr_request *request, gr_execution *execution, gr_error *error) {
    const gr_array *inputs[] = {request->argument[0],    request->argument[1],
                                request->argument[2],    request->where,
                                request->missing[0],     request->missing[1],
                                request->missing[2],     request->groups.offsets,
                                request->groups.indices, request->groups.initial};
    // Sorted labels stay where they were sorted, so no setting should move them.
    const gr_host_data_rule rule = request->operation->axes == GR_LABELS_ALONE ? GR_STAY_ON_HOST
                                   : request->strategy == GR_AUTO              ? GR_FOLLOW_SETTING
                                                                               : GR_PREFER_GPU;
    return gr_prepare(execution, inputs, sizeof inputs / sizeof inputs[0], request->out, rule,
                      error);
}

static void lay_out_inputs(const gr_request *request, const gr_broadcast *broadcast,
                           gr_runner *runner, gr_job *job) {
    gr_lay_out_dims(job, broadcast);
    if (request->where)
        gr_lay_out_input(job, broadcast, GR_WHERE, request->where, NULL);
    gr_note_array(runner, request->where);
    for (int i = 0; i < GR_MOST_ARGUMENTS && request->argument[i]; i++) {
        const gr_role role = request->operation->argument[i].role;
        const int8_t *axis_of = broadcast->is_moved[i] ? broadcast->axis_of[i] : NULL;
        gr_note_array(runner, request->argument[i]);
        gr_note_array(runner, request->missing[i]);
        if (gr_lies_along_entries(request, i) || (role == GR_LABELS && request->groups.offsets))
            continue;
        gr_lay_out_input(job, broadcast, role, request->argument[i], axis_of);
        if (request->missing[i])
            gr_lay_out_input(job, broadcast, GR_MISSING, request->missing[i], axis_of);
    }
}

static gr_list list_of(const gr_array *array) {
    if (!array)
        return (gr_list){0};
    const bool is_repeated = array->shape.ndim == 0 || array->shape.extent[0] == 1;
    return (gr_list){gr_operand_of(array), is_repeated ? 0 : array->stride[0], gr_type_of(array)};
}

static void list_members(const gr_request *request, const gr_job *job, gr_runner *runner,
                         gr_members *members) {
    const gr_array *indices = request->groups.indices;
    *members = (gr_members){
        .list = {[GR_OFFSETS] = list_of(request->groups.offsets), [GR_INDICES] = list_of(indices)},
        .entries = 1};
    for (int i = 0; i < GR_MOST_ARGUMENTS; i++) {
        if (gr_lies_along_entries(request, i)) {
            members->list[GR_ENTRY_WEIGHTS] = list_of(request->argument[i]);
            members->list[GR_ENTRY_MASK] = list_of(request->missing[i]);
        }
    }
    for (int d = 0; d < job->reduced.ndim; d++)
        members->entries *= request->part ? request->part->whole[d] : job->reduced.dim[d].extent;
    if (indices)
        members->entries = indices->shape.extent[0];
    gr_note_array(runner, request->groups.offsets);
    gr_note_array(runner, indices);
}

static void lay_out_groups(const gr_request *request, gr_job *job) {
    const gr_group_options *options = &request->groups;
    const gr_array *labels = request->argument[gr_argument_with(request->operation, GR_LABELS)];
    job->task = GR_GROUP;
    job->keeps_states = request->makes_states;
    job->groups.spec = (gr_grouping){.size = options->size,
                                     .label_type = gr_type_of(labels),
                                     .raises = options->raises && !options->offsets,
                                     .guards_out = request->out != NULL,
                                     .density = options->density,
                                     .edges = gr_edges_of(options)};
}

static bool works_in_place(const gr_job *job) {
    const gr_operand *out = &job->operand[GR_OUT];
    const gr_operand *values = &job->operand[GR_VALUES];
    bool is_same = out->data == values->data && out->size == values->size && !values->terms;
    for (int d = 0; d < gr_dim_count(job); d++) {
        const gr_dim *dim = gr_dim_at(job, d);
        const int64_t stride =
            dim->stride[GR_OUT] + dim->stride[GR_POSITIONS] * job->result_axis.step;
        is_same &= dim->extent == 1 || dim->stride[GR_VALUES] == stride;
    }
    return is_same;
}

static void lay_out_scan(const gr_request *request, const gr_broadcast *broadcast,
                         const gr_array *result, gr_job *job) {
    gr_lay_out_result(job, broadcast, GR_OUT, result, true);
    gr_lay_out_positions(job, NULL);
    const int axis = gr_group_axis(broadcast);
    job->result_axis = (gr_result_axis){true, result->shape.extent[axis], result->stride[axis]};
    job->works_in_place = works_in_place(job);
    if (request->carry_ins) {
        gr_lay_out_result(job, broadcast, (gr_role)GR_CARRY_INS, request->carry_ins, true);
        job->operand[GR_CARRY_INS].size = gr_state_bytes(&job->recipe);
    }
}

// A window's elements are read again after earlier results are written, so it never works in place.
static void lay_out_windows(const gr_request *request, const gr_broadcast *broadcast,
                            const gr_array *result, gr_job *job) {
    lay_out_scan(request, broadcast, result, job);
    job->works_in_place = false;
    job->window = request->window;
}

static void lay_out_totals(const gr_request *request, const gr_broadcast *broadcast, gr_role role,
                           const gr_array *result, gr_job *job) {
    if (gr_makes_groups(request->operation))
        gr_lay_out_grouped_result(job, broadcast, result);
    else
        gr_lay_out_result(job, broadcast, role, result, request->keepdims);
}

// This is not inlined, since its copy of the array would grow the stack of every call.
static __attribute__((noinline)) void lay_out_quantiles(const gr_request *request,
                                                        const gr_broadcast *broadcast,
                                                        const gr_array *result, gr_job *job) {
    const bool has_axis = !request->quantiles.is_bare;
    gr_array each = *result;
    memmove(each.stride, each.stride + has_axis, (GR_MAX_DIMS - 1) * sizeof *each.stride);
    lay_out_totals(request, broadcast, GR_OUT, &each, job);
    job->result_axis =
        (gr_result_axis){true, request->quantiles.count, has_axis ? result->stride[0] : 0};
    job->quantiles.fraction = request->quantiles.fraction;
}

static void lay_out_complex(const gr_request *request, gr_job *job) {
    const gr_recipe *recipe = &job->recipe;
    const gr_dtype x_dtype = request->argument[0]->dtype;
    if (gr_keeps_parts_apart(request->operation, x_dtype)) {
        gr_lay_out_complex_parts(job);
    } else if (gr_joins_parts(recipe)) {
        job->operand[GR_VALUES].size <<= recipe->joins_x;
        job->operand[GR_WEIGHTS].size <<= recipe->joins_y;
        if (request->makes_states) {
            job->operand[GR_OUT].size *= gr_joined_states(recipe);
            gr_lay_out_joined_parts(job);
        } else {
            job->result_axis =
                (gr_result_axis){gr_is_complex_dot(recipe), 2, job->operand[GR_OUT].size};
        }
    } else if (gr_is_complex(x_dtype)) { // the parts are two elements of one output
        gr_add_dim(&job->reduced, 2)->stride[GR_VALUES] = job->operand[GR_VALUES].size;
    }
}

// The job has its recipe already. It may point to `members` afterwards.
static void build_job(const gr_request *request, const gr_result_spec *spec,
                      const gr_array *const *results, gr_runner *runner, gr_job *job,
                      gr_members *members) {
    const gr_broadcast *broadcast = &spec->inputs;
    const bool makes_groups = gr_makes_groups(request->operation);
    job->task = request->makes_states ? GR_ADD_TO_STATES : request->operation->task;
    job->strategy = request->strategy;
    lay_out_inputs(request, broadcast, runner, job);
    for (int i = 0; i < (request->makes_states ? 1 : spec->results); i++) {
        if (job->task == GR_SCAN)
            lay_out_scan(request, broadcast, results[i], job);
        else if (job->task == GR_ROLL)
            lay_out_windows(request, broadcast, results[i], job);
        else if (job->task == GR_SELECT)
            lay_out_quantiles(request, broadcast, results[i], job);
        else
            lay_out_totals(request, broadcast, GR_OUT + i, results[i], job);
        gr_note_array(runner, results[i]);
    }
    if (request->makes_states) {
        job->operand[GR_OUT].size = gr_state_bytes(&job->recipe);
        runner->streams.holds_states = true;
    }
    if (request->expansions) {
        job->task = GR_ADD_TO_EXPANSIONS;
        job->expansions = request->expansions;
        job->operand[GR_OUT].size = sizeof(double);
    }
    if (makes_groups)
        lay_out_groups(request, job);
    if (request->groups.offsets) {
        list_members(request, job, runner, members);
        job->members = members;
    }
    if (job->recipe.traits.finds_positions || job->groups.spec.raises || job->members)
        gr_lay_out_positions(job, request->part);
    if (job->recipe.traits.compares && !makes_groups) {
        // A single argument is compared with the job's immediate, which is zero.
        if (!gr_has(job, GR_COMPARED))
            gr_add_operand(job, GR_COMPARED,
                           gr_operand_at(NULL, GR_IMMEDIATE, job->operand[GR_VALUES].size));
        gr_simplify_comparison(job);
    }
    lay_out_complex(request, job);
    gr_ready_job(runner, job);
}

static bool explain_job(const gr_request *request, const gr_result_spec *spec,
                        const gr_runner *runner, gr_job *job, gr_error *error) {
    const gr_execution *execution = runner->execution;
    gr_report *report = job->report = execution->report;
    gr_report_device(execution);
    gr_report_line(report, "types: %s to %s%s", gr_dtype_names[request->argument[0]->dtype],
                   request->makes_states ? "exact partial sums" : gr_dtype_names[spec->dtype],
                   execution->force_exact ? ", with the exact pass forced" : "");
    const char *outputs = job->task == GR_SCAN                  ? "running sum(s) of"
                          : job->task == GR_ROLL                ? "line(s) of windows over"
                          : gr_makes_groups(request->operation) ? "output(s) for each group, from"
                                                                : "output(s) of";
    gr_report_line(report, "plan: %lld %s %lld element(s)", (long long)gr_space_size(&job->kept),
                   outputs, (long long)gr_space_size(&job->reduced));
    gr_report_line(report,
                   "layout: the axes merge into %d kept and %d reduced; memory runs along a %s one",
                   job->kept.ndim, job->reduced.ndim, gr_walks_rows(job) ? "reduced" : "kept");
    const int64_t temporary = gr_temporary_bytes(job, execution->device);
    if (temporary > 0)
        gr_report_line(report,
                       "temporary: %lld bytes, because the result cannot go straight into out",
                       (long long)temporary);
    if (gr_space_size(&job->kept) == 0)
        gr_report_line(report, "kernel: none, because the result is empty");
    return gr_run_job(runner, execution->device, job, error);
}

#define NEW_JOB_FOR(name, broadcast)                                                               \
    GR_NEW_JOB(name, (broadcast)->shape.ndim - __builtin_popcountll((broadcast)->reduced),         \
               __builtin_popcountll((broadcast)->reduced))

bool gr_run_recipe(const gr_request *request, const gr_result_spec *spec, const gr_recipe *recipe,
                   const gr_execution *execution, const gr_array *const results[GR_MOST_RESULTS],
                   gr_error *error) {
    gr_runner runner = gr_runner_for(execution);
    NEW_JOB_FOR(job, &spec->inputs);
    gr_members members;
    job.recipe = *recipe;
    build_job(request, spec, results, &runner, &job, &members);
    if (execution->report)
        return explain_job(request, spec, &runner, &job, error);
    const bool widens =
        gr_is_complex(results[0]->dtype) && !gr_is_complex(spec->natural) && !recipe->adds_to_out;
    bool ok = gr_compute_results(&runner, &job, request->out != NULL, error) &&
              (!widens || gr_clear_imaginary_parts(&runner, &job, error));
    return gr_end_call(&runner, ok, error);
}

bool gr_writes_directly(const gr_request *request, const gr_result_spec *spec,
                        const gr_execution *execution, const gr_array *result) {
    gr_runner runner = gr_runner_for(execution);
    NEW_JOB_FOR(job, &spec->inputs);
    gr_members members;
    job.recipe = spec->recipe;
    build_job(request, spec, &result, &runner, &job, &members);
    return gr_temporary_bytes(&job, execution->device) == 0;
}

bool gr_sort_request(const gr_request *request, const gr_result_spec *spec,
                     const gr_execution *execution, const gr_array *offsets,
                     const gr_array *indices, gr_error *error) {
    gr_runner runner = gr_runner_for(execution);
    NEW_JOB_FOR(job, &spec->inputs);
    job.recipe = spec->recipe;
    lay_out_inputs(request, &spec->inputs, &runner, &job);
    lay_out_groups(request, &job);
    gr_lay_out_positions(&job, NULL);
    job.task = GR_SORT_LABELS;
    job.operand[GR_OUT] = gr_operand_of(offsets);
    job.groups.table.members = (int32_t *)indices->data;
    gr_note_array(&runner, offsets);
    gr_note_array(&runner, indices);
    gr_ready_job(&runner, &job);
    return gr_end_call(&runner, gr_run_job(&runner, execution->device, &job, error), error);
}

bool gr_copy(const gr_execution *execution, const gr_array *from, const gr_array *to,
             bool of_states, gr_error *error) {
    GR_ASSERT(gr_can_copy(from, to));
    gr_broadcast broadcast;
    gr_broadcast_elementwise(&from->shape, &broadcast);
    gr_runner runner = gr_runner_for(execution);
    runner.streams.holds_states = of_states;
    gr_note_array(&runner, from);
    gr_note_array(&runner, to);
    NEW_JOB_FOR(job, &broadcast);
    job.task = from->dtype == to->dtype ? GR_COPY : GR_CAST;
    job.recipe.x_type = gr_type_of(from);
    job.recipe.result_type = gr_type_of(to);
    gr_lay_out_dims(&job, &broadcast);
    gr_lay_out_input(&job, &broadcast, GR_VALUES, from, NULL);
    gr_lay_out_result(&job, &broadcast, GR_OUT, to, false);
    if (gr_is_complex(from->dtype))
        gr_lay_out_complex_parts(&job);
    gr_ready_job(&runner, &job);
    const bool ok = from->expression ? gr_compute_results(&runner, &job, true, error)
                                     : gr_run_job(&runner, execution->device, &job, error);
    return gr_end_call(&runner, ok, error);
}

bool gr_fill(const gr_execution *execution, uint64_t bits, const gr_array *to, gr_error *error) {
    gr_broadcast broadcast;
    gr_broadcast_elementwise(&to->shape, &broadcast);
    gr_runner runner = gr_runner_for(execution);
    gr_note_array(&runner, to);
    NEW_JOB_FOR(job, &broadcast);
    job.task = GR_FILL;
    job.immediate = bits;
    gr_lay_out_dims(&job, &broadcast);
    gr_lay_out_result(&job, &broadcast, GR_OUT, to, false);
    gr_ready_job(&runner, &job);
    return gr_end_call(&runner, gr_run_job(&runner, execution->device, &job, error), error);
}
