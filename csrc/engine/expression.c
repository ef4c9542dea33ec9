// Compiles an expression's formula, broadcasts its arrays, and describes its terms as an array.
#include "engine/expression.h"

#include "expr/compile.h"
#include "plan/layout.h"

static bool broadcast_into(gr_shape *shape, const gr_array *array, gr_error *error) {
    const int added = array->shape.ndim - shape->ndim;
    for (int array_axis = (int)gr_max(added, 0); array_axis < array->shape.ndim; array_axis++) {
        const int64_t extent = array->shape.extent[array_axis];
        if (extent != 1 && shape->extent[array_axis - added] != 1 &&
            extent != shape->extent[array_axis - added])
            return gr_refuse_shape(error, GR_VALUE_ERROR, array, "which does not broadcast with",
                                   shape);
    }
    for (int array_axis = array->shape.ndim - 1; array_axis >= 0; array_axis--) {
        const int64_t before = array_axis >= added ? shape->extent[array_axis - added] : 1;
        shape->extent[array_axis - gr_min(added, 0)] =
            before == 1 ? array->shape.extent[array_axis] : before;
    }
    shape->ndim = (int)gr_max(shape->ndim, array->shape.ndim);
    return true;
}

// The terms live where the first array on a GPU does.
static bool take_device(gr_array *result, const gr_array *array, gr_error *error) {
    if (!gr_is_on_gpu(array))
        return true;
    if (!gr_is_on_gpu(result)) {
        result->device = array->device;
        result->stream = array->stream;
    }
    return array->device == result->device ||
           GR_FAIL(error, GR_VALUE_ERROR, "%s is computed from arrays on cuda:%d and on cuda:%d",
                   result->name, result->device, array->device);
}

static bool lay_out(gr_expression *self, gr_array *result, gr_error *error) {
    gr_terms *terms = &self->terms;
    const gr_shape *shape = &result->shape;
    terms->ndim = shape->ndim;
    for (int axis = 0; axis < shape->ndim; axis++) {
        terms->dim[axis] = (gr_term_dim){.extent = shape->extent[axis]};
        for (int s = 0; s < terms->sources; s++) {
            const gr_array *array = self->array[s];
            const int array_axis = axis - (shape->ndim - array->shape.ndim);
            if (array_axis >= 0 && array->shape.extent[array_axis] != 1)
                terms->dim[axis].stride[s] = array->stride[array_axis];
        }
    }
    return (gr_can_be_counted(shape) && gr_lay_out_terms(terms, &result->data, result->stride)) ||
           GR_FAIL(error, GR_VALUE_ERROR, "%s has too many terms to be counted", result->name);
}

bool gr_make_expression(gr_expression *self, gr_formula formula, const gr_array *const *arrays,
                        int count, gr_array *result, gr_error *error) {
    GR_ASSERT(count >= 1 && count <= GR_MOST_SOURCES);
    gr_type types[GR_MOST_SOURCES];
    self->terms = (gr_terms){.program = &self->program, .sources = count, .dim = self->dim};
    result->device = GR_CPU;
    for (int s = 0; s < count; s++) {
        const gr_array *array = self->array[s] = arrays[s];
        if (gr_is_complex(array->dtype))
            return GR_FAIL(error, GR_TYPE_ERROR, "map takes no complex numbers");
        if (!broadcast_into(&result->shape, array, error) || !take_device(result, array, error))
            return false;
        types[s] = gr_type_of(array);
        self->terms.source[s] = gr_operand_of(array);
    }
    if (!gr_compile(formula, types, count, &self->program, error))
        return false;
    result->expression = self;
    result->dtype = self->program.type;
    result->read_only = true;
    return lay_out(self, result, error);
}

bool gr_join_masks(gr_expression *self, const gr_array *const *masks, int count,
                   const gr_shape *shape, gr_array *result, gr_error *error) {
    gr_node node[2 * GR_MOST_SOURCES];
    int nodes = 0;
    for (int s = 0; s < count; s++) {
        node[nodes++] = (gr_node){GR_OP_source, GR_BOOL, {(uint16_t)s}, 0};
        if (s > 0) {
            node[nodes] = (gr_node){
                GR_OP_bitwise_or, GR_BOOL, {(uint16_t)(nodes - 2), (uint16_t)(nodes - 1)}, 0};
            nodes++;
        }
    }
    gr_copy_shape(&result->shape, shape);
    return gr_make_expression(self, (gr_formula){node, nodes}, masks, count, result, error);
}
