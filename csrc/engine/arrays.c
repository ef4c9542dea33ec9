// Checks the description of an array before anything trusts it, since a wrong one would crash.
#include "engine/engine.h"

#include "host/gpu.h"

// Returns false if the elements, or the bytes that they span, are too many to count.
static bool measure(const gr_array *array, gr_span *span) {
    span->first = (uintptr_t)array->data;
    bool overflows = __builtin_add_overflow(span->first, gr_dtype_size(array->dtype), &span->end);
    for (int d = 0; d < array->shape.ndim; d++) {
        int64_t reach = 0;
        overflows |=
            array->shape.extent[d] < 0 ||
            __builtin_mul_overflow(gr_max(array->shape.extent[d] - 1, 0), array->stride[d], &reach);
        uintptr_t *end = reach < 0 ? &span->first : &span->end;
        overflows |= __builtin_add_overflow(*end, reach, end) && array->data;
    }
    return !overflows && gr_can_be_counted(&array->shape);
}

bool gr_check_array(gr_array *array, bool trusted, gr_error *error) {
    gr_span span;
    if (!measure(array, &span))
        return GR_FAIL(error, GR_VALUE_ERROR,
                       "%s is malformed: its shape or strides are impossible", array->name);
    const int64_t elements = gr_shape_size(&array->shape);
    if (elements > 0 && !array->data)
        return GR_FAIL(error, GR_VALUE_ERROR, "%s has no memory: its data pointer is null",
                       array->name);
    if (!gr_is_on_gpu(array) || trusted)
        return true;
    gr_location found = {array->device, false};
    if (elements > 0 && !gr_gpu_locate(span, array->stream, &found, error)) {
        const gr_error cause = *error;
        return cause.kind == GR_VALUE_ERROR &&
               GR_FAIL(error, GR_VALUE_ERROR, "%s is refused: %s", array->name, cause.message);
    }
    array->device = found.ordinal == GR_ANY_GPU ? gr_gpu_current() : found.ordinal;
    array->is_foreign = found.is_foreign;
    if (found.is_foreign)
        array->stream = GR_LEGACY_STREAM;
    return true;
}
