// An array is strided memory on the host or on a GPU, as the engine's caller describes it.
#pragma once

#include "numeric/dtype.h"
#include "plan/job.h"

// A device is the ordinal of a GPU, or one of these. The last two only ask for one.
enum { GR_CPU = -1, GR_ANY_DEVICE = -2, GR_ANY_GPU = -3 };

typedef struct {
    int ndim;
    int64_t extent[GR_MAX_DIMS];
} gr_shape;

typedef struct gr_expression gr_expression;

typedef struct {
    const char *name; // for messages
    char *data;
    gr_dtype dtype;
    const gr_expression *expression; // NULL, or what computes the elements (engine/expression.h)
    bool swapped;                    // its bytes are not in the machine's order
    bool read_only;
    int device;
    void *stream;    // on a GPU, the stream that its contents are ready on
    bool is_foreign; // its memory belongs to a CUDA context other than the primary one
    gr_shape shape;
    int64_t stride[GR_MAX_DIMS]; // in bytes
} gr_array;

// `array` may be NULL, which is on no GPU.
static inline bool gr_is_on_gpu(const gr_array *array) {
    return array && array->device != GR_CPU;
}

static inline gr_type gr_type_of(const gr_array *array) {
    return gr_part_type(array->dtype);
}

static inline void gr_copy_shape(gr_shape *copy, const gr_shape *shape) {
    copy->ndim = shape->ndim;
    memcpy(copy->extent, shape->extent, (size_t)shape->ndim * sizeof *shape->extent);
}

static inline int64_t gr_shape_size(const gr_shape *shape) {
    int64_t size = 1;
    for (int axis = 0; axis < shape->ndim; axis++)
        size *= shape->extent[axis];
    return size;
}

static inline bool gr_same_shape(const gr_shape *a, const gr_shape *b) {
    return a->ndim == b->ndim &&
           memcmp(a->extent, b->extent, (size_t)a->ndim * sizeof *a->extent) == 0;
}

// Gives the array the strides of C order.
static inline void gr_set_dense_strides(gr_array *array) {
    uint64_t stride = (uint64_t)gr_dtype_size(array->dtype);
    for (int axis = array->shape.ndim - 1; axis >= 0; axis--) {
        array->stride[axis] = (int64_t)stride;
        stride *= (uint64_t)array->shape.extent[axis];
    }
}
