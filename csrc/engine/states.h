// Works on arrays of exact states (reducers/state.h). Such an array is dense and of int64, and its
// last axis has the words of one output, with one state for each part of a complex number. A graph
// cannot capture work on states, since their owner replaces them without its knowledge.
#pragma once

#include "engine/engine.h"
#include "reducers/complex.h"
#include "reducers/expansions.h"

// A kind names the operation and the input types that some states were made from.
typedef struct {
    const gr_operation *operation;
    gr_dtype x_dtype, y_dtype;
    // If this is not NULL, the states that are read stand for these expansions: each is one word,
    // their head. So do the states that are merged into, if the job has an `after`.
    const gr_expansion_job *expansions;
} gr_state_kind;

static inline gr_recipe gr_recipe_of_kind(const gr_state_kind *kind) {
    return gr_default_recipe(kind->operation, kind->x_dtype, kind->y_dtype);
}

// The length of the last axis.
static inline int gr_words_of_output(const gr_state_kind *kind) {
    const gr_recipe recipe = gr_recipe_of_kind(kind);
    return recipe.state_words * gr_joined_states(&recipe)
           << gr_keeps_parts_apart(kind->operation, kind->x_dtype);
}

bool gr_merge_states(const gr_execution *execution, const gr_state_kind *kind, const gr_array *from,
                     const gr_array *into, gr_error *error);

// Returns the array's number of elements, or -1 unless it is a plain chunk on the target's GPU.
int64_t gr_length_as_chunk(const gr_array *array, const gr_array *target);

// Adds all elements of at most GR_MOST_CHUNKS plain chunks to one state on a GPU, and their number
// to `elements`. The chunks are ready on one stream. Their types may differ if their states do not.
bool gr_add_chunks(const gr_execution *execution, const gr_state_kind *kind,
                   const gr_array *const *arrays, int count, const gr_array *state,
                   int64_t *elements, gr_error *error);

// Reduces each chunk to one of the `results`, from the `first` on. They are a dense vector of
// floats, and the chunks are ready on their stream.
bool gr_reduce_chunks(const gr_execution *execution, const gr_state_kind *kind,
                      const gr_chunks *chunks, const gr_array *results, int64_t first,
                      gr_error *error);

// These two are to states what gr_infer and gr_run are to inputs. `dtype` may be GR_DEFAULT_DTYPE.
bool gr_infer_rounding(const gr_state_kind *kind, const gr_array *states, gr_dtype dtype,
                       double ddof, gr_result_spec *spec, gr_error *error);
// An integer result is checked for overflow if outputs of `elements` allow one. Zero lets it wrap.
bool gr_round_states(const gr_execution *execution, const gr_state_kind *kind,
                     const gr_array *states, const gr_result_spec *spec, int64_t elements,
                     const gr_array *const results[GR_MOST_RESULTS], gr_error *error);

// Rounds the states of all bins of a histogram, on the host, to their densities.
void gr_round_densities(const gr_state_kind *kind, const int64_t *states,
                        const gr_group_options *bins, double *densities);
