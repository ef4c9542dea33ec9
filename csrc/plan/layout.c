// Lays arrays out as a job. Until the job is planned, each of its spaces has one dimension for each
// axis, in the arrays' order.
#include "plan/layout.h"

void gr_broadcast_elementwise(const gr_shape *shape, gr_broadcast *broadcast) {
    gr_copy_shape(&broadcast->shape, shape);
    broadcast->reduced = 0;
    memset(broadcast->is_moved, 0, sizeof broadcast->is_moved);
}

void gr_lay_out_dims(gr_job *job, const gr_broadcast *broadcast) {
    for (int axis = 0; axis < broadcast->shape.ndim; axis++)
        gr_add_dim(gr_is_reduced(broadcast, axis) ? &job->reduced : &job->kept,
                   broadcast->shape.extent[axis]);
}

static gr_dim *dim_of_axis(gr_job *job, const gr_broadcast *broadcast, int axis) {
    const int reduced_before =
        __builtin_popcountll(broadcast->reduced & (((uint64_t)1 << axis) - 1));
    return gr_is_reduced(broadcast, axis) ? &job->reduced.dim[reduced_before]
                                          : &job->kept.dim[axis - reduced_before];
}

gr_operand gr_operand_of(const gr_array *array) {
    return (gr_operand){.data = array->data,
                        .terms = (const gr_terms *)array->expression,
                        .size = gr_type_size(gr_type_of(array)),
                        .place = array->expression     ? GR_COMPUTED
                                 : gr_is_on_gpu(array) ? GR_ON_DEVICE
                                                       : GR_ON_HOST,
                        .swapped = array->swapped};
}

void gr_lay_out_input(gr_job *job, const gr_broadcast *broadcast, gr_role role,
                      const gr_array *array, const int8_t *axis_of) {
    const int operand = gr_add_operand(job, role, gr_operand_of(array));
    for (int array_axis = 0; array_axis < array->shape.ndim; array_axis++) {
        const int axis =
            axis_of ? axis_of[array_axis] : broadcast->shape.ndim - array->shape.ndim + array_axis;
        if (array->shape.extent[array_axis] != 1)
            dim_of_axis(job, broadcast, axis)->stride[operand] = array->stride[array_axis];
    }
}

void gr_lay_out_result(gr_job *job, const gr_broadcast *broadcast, gr_role role,
                       const gr_array *array, bool keepdims) {
    gr_add_operand(job, role, gr_operand_of(array));
    for (int axis = 0, kept = 0; axis < broadcast->shape.ndim; axis++) {
        if (!gr_is_reduced(broadcast, axis)) {
            job->kept.dim[kept].stride[role] = array->stride[keepdims ? axis : kept];
            kept++;
        }
    }
}

void gr_lay_out_grouped_result(gr_job *job, const gr_broadcast *broadcast, const gr_array *array) {
    const int group_axis = gr_group_axis(broadcast);
    gr_add_operand(job, GR_OUT, gr_operand_of(array));
    for (int d = 0; d < job->kept.ndim; d++)
        job->kept.dim[d].stride[GR_OUT] = array->stride[d + (d >= group_axis)];
    job->group_step = array->stride[group_axis];
}

void gr_lay_out_positions(gr_job *job, const gr_part *part) {
    char *origin = (char *)GR_POSITION_ORIGIN;
    int64_t step = 1;
    for (int d = job->reduced.ndim - 1; d >= 0; d--) {
        job->reduced.dim[d].stride[GR_POSITIONS] = step;
        origin += part ? part->start[d] * step : 0;
        step *= part ? part->whole[d] : job->reduced.dim[d].extent;
    }
    gr_add_operand(job, GR_POSITIONS, gr_operand_at(origin, GR_NOWHERE, 0));
}

void gr_lay_out_complex_parts(gr_job *job) {
    gr_dim *parts = gr_add_dim(&job->kept, 2);
    parts->stride[GR_VALUES] = job->operand[GR_VALUES].size;
    parts->stride[GR_OUT] = job->operand[GR_OUT].size;
    parts->stride[GR_CARRY_INS] = job->operand[GR_CARRY_INS].size;
}

static void split_parts(gr_job *job, int input) {
    gr_dim *parts = gr_add_dim(&job->kept, 2);
    parts->stride[input] = job->operand[input].size /= 2;
    parts->stride[GR_OUT] = job->operand[GR_OUT].size /= 2;
}

void gr_lay_out_joined_parts(gr_job *job) {
    if (job->recipe.joins_x)
        split_parts(job, GR_VALUES);
    if (job->recipe.joins_y)
        split_parts(job, GR_WEIGHTS);
}
