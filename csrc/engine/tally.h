// Works on a tally: the cells that users' own kernels add to, through <gpureduce/tally.h>.
#pragma once

#include "engine/engine.h"

// This repeats the head of the cells, which may be on a GPU. The strides are in words.
typedef struct {
    const gr_array *cells;
    gr_type type;
    gr_shape shape;
    int64_t copies, copy_stride, plane_stride;
    // The caller did not name the stream of its kernels, so the work is ordered with all streams.
    bool on_any_stream;
} gr_tally;

// `dtype` may be GR_DEFAULT_DTYPE, and `out` may be NULL.
bool gr_infer_tally(const gr_tally *tally, gr_dtype dtype, const gr_array *out,
                    gr_result_spec *spec, gr_error *error);

// The execution's device must be that of the cells, and so must that of another tally. Unless a
// graph captures it, a merge or a sum that `checks` waits to hear of faults, and fails before it
// writes anything.
bool gr_sum_tally(const gr_execution *execution, const gr_tally *tally, const gr_result_spec *spec,
                  const gr_array *result, bool checks, gr_error *error);
bool gr_merge_tally(const gr_execution *execution, const gr_tally *from, const gr_tally *into,
                    gr_error *error);
bool gr_clear_tally(const gr_execution *execution, const gr_tally *tally, gr_error *error);
