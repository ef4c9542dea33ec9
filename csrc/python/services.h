// The module's small functions: GPU memory and streams, threads, and what tests look at.
#ifndef GR_PYTHON_SERVICES_H
#define GR_PYTHON_SERVICES_H

#include "python/binding.h"

// gpureduce/_core.pyi has their signatures.
#define GR_SERVICES(X)                                                                             \
    X(gpu_count)                                                                                   \
    X(check_gpu)                                                                                   \
    X(describe)                                                                                    \
    X(new_array)                                                                                   \
    X(drop_array)                                                                                  \
    X(order)                                                                                       \
    X(synchronize)                                                                                 \
    X(mark)                                                                                        \
    X(wait_for_mark)                                                                               \
    X(get_num_threads)                                                                             \
    X(set_num_threads)                                                                             \
    X(work_alone)                                                                                  \
    X(instruction_sets)                                                                            \
    X(exact_outputs)

#define GR_DECLARE(name) PyObject *gr_py_##name(PyObject *module, PyObject *args);
GR_SERVICES(GR_DECLARE)
#undef GR_DECLARE

#endif
