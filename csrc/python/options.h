// The arguments that are not arrays, and the environment variables.
#ifndef GR_PYTHON_OPTIONS_H
#define GR_PYTHON_OPTIONS_H

#include "cpu/loops.h"
#include "engine/operations.h"
#include "python/view.h"

// Beside ordinals and GR_CPU.
enum { GR_ANY_DEVICE = -2, GR_ANY_GPU = -3 };

bool gr_read_device(PyObject *device, int *ordinal);
// GR_ANY_DEVICE if GPUREDUCE_DEVICE is not set.
bool gr_read_default_device(int *ordinal);
bool gr_read_strategy(PyObject *strategy, gr_strategy *chosen);
// NULL for None.
bool gr_read_stream(PyObject *stream, void **handle);
bool gr_read_ddof(PyObject *ddof, double *value);

typedef struct {
    uint64_t reduced; // bit d stands for axis d
    int count;        // of the axes that were named
    int64_t order[GR_MAX_DIMS];
} gr_given_axes;

static inline uint64_t gr_first_axes(int count) {
    return count == 0 ? 0 : ~(uint64_t)0 >> (64 - count);
}

bool gr_read_axis(PyObject *axis, int ndim, int *number);
bool gr_read_axes(const gr_operation *operation, PyObject *axis, int ndim, gr_given_axes *axes);

bool gr_read_loops(const gr_loops **loops);
// Set on a thread whose program has work for all the others.
extern _Thread_local bool gr_works_alone;
bool gr_read_thread_count(int *threads);
bool gr_exact_pass_is_forced(void);

#endif
