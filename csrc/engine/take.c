// Gives each label the elements of its group, which is how a gradient gets back through groups.
#include "engine/engine.h"

#include "engine/runner.h"

bool gr_infer_take(const gr_array *table, const gr_array *labels, int axis, gr_shape *shape,
                   gr_error *error) {
    if (axis < 0 || axis >= table->shape.ndim || labels->shape.ndim != 1)
        return GR_FAIL(error, GR_VALUE_ERROR,
                       "take needs a vector of labels, and an axis for them");
    if (gr_is_complex(table->dtype) || (labels->dtype != GR_INT32 && labels->dtype != GR_INT64))
        return GR_FAIL(error, GR_TYPE_ERROR, "take needs real elements, and int32 or int64 labels");
    if (table->device != labels->device)
        return GR_FAIL(error, GR_VALUE_ERROR, "take needs its labels where the elements are");
    gr_copy_shape(shape, &table->shape);
    shape->extent[axis] = labels->shape.extent[0];
    return true;
}

bool gr_take(const gr_execution *execution, const gr_array *table, const gr_array *labels, int axis,
             const gr_array *to, gr_error *error) {
    gr_runner runner = gr_runner_for(execution);
    gr_note_array(&runner, table);
    gr_note_array(&runner, labels);
    gr_note_array(&runner, to);
    gr_broadcast broadcast;
    gr_broadcast_elementwise(&to->shape, &broadcast);
    broadcast.reduced = (uint64_t)1 << axis;
    GR_NEW_JOB(job, to->shape.ndim - 1, 1);
    job.task = GR_TAKE;
    job.groups.spec.size = table->shape.extent[axis];
    job.group_step = table->stride[axis];
    gr_lay_out_dims(&job, &broadcast);
    // This is a grouped reduction in reverse: the table has the kept axes, and the result has all.
    // A table with no groups may have no address. It is never read, so any array serves for it.
    gr_lay_out_result(&job, &broadcast, GR_VALUES, job.groups.spec.size > 0 ? table : to, true);
    gr_lay_out_input(&job, &broadcast, GR_OUT, to, NULL);
    gr_lay_out_input(&job, &broadcast, GR_LABELS, labels, (const int8_t[]){(int8_t)axis});
    gr_ready_job(&runner, &job);
    if (!gr_is_native(&job, GR_VALUES) || !gr_is_native(&job, GR_LABELS) ||
        job.group_step % job.operand[GR_VALUES].size != 0)
        return GR_FAIL(error, GR_VALUE_ERROR, "take needs aligned arrays in native byte order");
    return labels->shape.extent[0] == 0 ||
           gr_end_call(&runner, gr_run_job(&runner, execution->device, &job, error), error);
}
