// These are the functions of gpureduce._core. gpureduce/_core.pyi has their signatures.
#pragma once

#include "python/call.h"

// Python gives each function its module, which none of them needs.
#pragma GCC diagnostic ignored "-Wunused-parameter"

// These take the arguments of a reduction.
// clang-format off
#define GR_REDUCING_FUNCTIONS(X) \
    X(reduce) X(reduce_to_states) X(sort_labels) X(check) \
    X(reduce_unless_frames) X(add_to_expansions)

// These visit the engine or a GPU, and so are given a new call, which is cleared afterwards.
#define GR_VISITING_FUNCTIONS(X) \
    X(copy) X(copy_beside) X(copy_into) X(edges_beside) X(take) X(round_states) X(merge_states) \
    X(round_states_onto) X(sum_tally) X(merge_tally) X(clear_tally) X(export_dlpack) \
    X(gpu_count) X(check_gpu) X(new_array) X(order) X(synchronize) X(wait_for_gpu) X(mark) \
    X(exact_outputs) X(merge_expansions) X(widen_expansions) X(reduce_chunks) \
    X(covariance) X(round_covariances)

#define GR_OTHER_FUNCTIONS(X) \
    X(describe) X(explanations) X(swap_explanations) X(evaluate) \
    X(table_is_usable) X(round_densities) X(save_states) X(merge_saved) X(state_words) \
    X(expansion_levels) X(count_digits) X(begin_search) X(round_quantile) \
    X(drop_array) X(wait_for_mark) X(find_compiler_in) X(compiled_kernels) \
    X(get_num_threads) X(set_num_threads) X(work_alone) X(instruction_sets) \
    X(force_group_plan) X(imitate_small_gpu) X(plan_as_large) \
    X(add_chunks) X(number_beside) X(xla_handlers) X(tally_layout) X(available_memory)
// clang-format on

#define GR_DECLARE(name)                                                                           \
    PyObject *gr_py_##name(PyObject *module, PyObject *const *args, Py_ssize_t count,              \
                           PyObject *keywords);
GR_REDUCING_FUNCTIONS(GR_DECLARE)
#undef GR_DECLARE

#define GR_DECLARE(name) PyObject *gr_py_##name(gr_call *call, PyObject *args);
GR_VISITING_FUNCTIONS(GR_DECLARE)
#undef GR_DECLARE

#define GR_DECLARE(name) PyObject *gr_py_##name(PyObject *module, PyObject *args);
GR_OTHER_FUNCTIONS(GR_DECLARE)
#undef GR_DECLARE
