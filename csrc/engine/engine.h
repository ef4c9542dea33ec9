// This is the one way into the reductions, and it knows nothing of Python. It is not a public API.
//
// A caller fills in a gr_request, and gr_infer tells it the shape and type of the results. After
// gr_prepare_request has chosen the device, the caller allocates the results as it likes, and
// gr_run fills them. tests/native/engine.c is a complete example.
//
// Work on arrays that live on a GPU is only queued, and the caller keeps them alive until it ends.
// All else is done on return, and a call that fails leaves no work behind.
#pragma once

#include "engine/execution.h"
#include "engine/operations.h"
#include "plan/layout.h"

enum { GR_DEFAULT_DTYPE = -1 };

typedef struct {
    int64_t size;
    bool raises;  // at a label that is out of range, instead of skipping its elements
    bool density; // of a histogram
    // A histogram's size + 1 edges: dense, on the host, and of float64, int64 or uint64.
    const void *edges;
    gr_type edge_type;
    gr_spacing spacing; // the rule that makes the edges, if they are not listed
    // With `offsets`, the labels give only their shape. Group g is then the positions
    // indices[offsets[g]:offsets[g + 1]], or that range itself if there are no `indices`.
    const gr_array *offsets, *indices;
    bool weighs_entries; // the weights lie along the indices, and not along the labels
    // NULL, or one more element for each result of a sum. It broadcasts to the results, whose type
    // must hold it exactly, and it may be `out`.
    const gr_array *initial;
} gr_group_options;

// An integer has no infinity for a result that is too large, and no NaN for an extreme of nothing.
// So a call checks for those two, unless it is told otherwise.
typedef enum {
    GR_USUAL_CHECKS, // a result wraps around if `dtype` or `out` names its type
    GR_ALL_CHECKS,   // a result never wraps, since its named type was not the user's choice
    GR_NO_CHECKS,    // a result always wraps, and an extreme of nothing is its type's identity
} gr_checks;

// A request is one call of an operation. Zero is the default of every option except `dtype`.
typedef struct {
    const gr_operation *operation;
    const gr_array *argument[GR_MOST_ARGUMENTS]; // in the operation's order
    const gr_array *missing[GR_MOST_ARGUMENTS];  // NULL, or bools that are true where one is absent
    const gr_array *where;
    const gr_array *out; // if the result exists already, which then has a say in type and device
    gr_axes axes;
    bool keepdims;
    gr_dtype dtype; // of the results, or GR_DEFAULT_DTYPE
    gr_checks checks;
    double ddof;
    const uint64_t *fill;    // NULL, or the bits of the result of a group with no element
    bool fill_is_nan;        // so the results are floats by default
    const uint64_t *initial; // NULL, or one more element for each output, as gr_recipe has it
    // The quantiles to find, each from 0 to 1, or to 100 `in_percent`. They get the first axis of
    // the results, unless there is one and it `is_bare`.
    struct {
        const double *fraction;
        int64_t count;
        bool is_bare, in_percent;
    } quantiles;
    // This is NULL, or the states that running sums start from, with kept dimensions.
    const gr_array *carry_ins;
    gr_window window; // of a rolling operation
    gr_strategy strategy;
    gr_group_options groups;
    // The inputs are one chunk of many, so they may be empty, and the results are exact states.
    bool makes_states;
    const gr_expansion_job *expansions; // NULL, or what takes the place of those states
    const gr_part *part;                // NULL, or where that chunk lies, if its positions matter
} gr_request;

// Whether an argument lies along the indices of the groups, and so along no axis of the others.
static inline bool gr_lies_along_entries(const gr_request *request, int argument) {
    return request->groups.weighs_entries && request->argument[argument] &&
           request->operation->argument[argument].role == GR_WEIGHTS;
}

// A result spec is what follows from a request before any element is read.
typedef struct {
    gr_broadcast inputs;
    gr_recipe recipe;
    gr_shape shape; // of each result
    gr_dtype dtype;
    gr_dtype natural; // the type that the results have unless another is asked for
    int results;      // how many there are
} gr_result_spec;

// Checks the request, and reads no element.
bool gr_infer(const gr_request *request, gr_result_spec *spec, gr_error *error);

bool gr_prepare_request(const gr_request *request, gr_execution *execution, gr_error *error);

// The results have the shape and type in `spec`. If the request makes states, there is one: an
// array of states (engine/states.h) that are all empty. Where an integer result may need refusing,
// this waits for the GPU (see gr_checks_results).
bool gr_run(const gr_request *request, const gr_result_spec *spec, const gr_execution *execution,
            const gr_array *const results[GR_MOST_RESULTS], gr_error *error);

// This is gr_run without the checks of integer results, for a recipe that gr_run has completed from
// the spec's.
bool gr_run_recipe(const gr_request *request, const gr_result_spec *spec, const gr_recipe *recipe,
                   const gr_execution *execution, const gr_array *const results[GR_MOST_RESULTS],
                   gr_error *error);

// Whether gr_run would make one of the checks of gr_checks. It does so only where the shapes and
// the types leave room for doubt, because the host must wait for the answer.
bool gr_checks_results(const gr_request *request, const gr_result_spec *spec);

// Sorts the labels of a request for the operation "Groups" into offsets and indices, as
// gr_group_options has them. The two are dense and where the work runs: size + 1 of int64, and an
// int32 for each label. There are at most GR_SLAB_ELEMENTS labels, and as many groups.
bool gr_sort_request(const gr_request *request, const gr_result_spec *spec,
                     const gr_execution *execution, const gr_array *offsets,
                     const gr_array *indices, gr_error *error);

// A copy keeps the shape. It may convert real elements to a type of their own kind or a higher one.
static inline bool gr_can_copy(const gr_array *from, const gr_array *to) {
    return gr_same_shape(&from->shape, &to->shape) && gr_dtype_holds_kind(to->dtype, from->dtype) &&
           gr_is_complex(to->dtype) == gr_is_complex(from->dtype) && !to->read_only;
}

// The arrays must not overlap, unless `from` is an expression. `of_states` marks a copy from exact
// states, which a graph cannot capture (see engine/states.h).
bool gr_copy(const gr_execution *execution, const gr_array *from, const gr_array *to,
             bool of_states, gr_error *error);

// Sets every element of a real array to the same bits.
bool gr_fill(const gr_execution *execution, uint64_t bits, const gr_array *to, gr_error *error);

// Finds the shape of the result of gr_take, and refuses arguments that gr_take cannot serve.
bool gr_infer_take(const gr_array *table, const gr_array *labels, int axis, gr_shape *shape,
                   gr_error *error);

// Copies the part of `table` that each label names along an axis. A label out of range gets zeros.
bool gr_take(const gr_execution *execution, const gr_array *table, const gr_array *labels, int axis,
             const gr_array *to, gr_error *error);

// Readies the edges of a histogram for the search in numeric/edges.h. Listed edges stay the
// caller's. Options with neither a list nor a spacing give no edges.
gr_edges gr_edges_of(const gr_group_options *bins);

// Writes the edges of equal bins to a vector of the type that their spacing ends in.
bool gr_write_edges(const gr_execution *execution, const gr_group_options *bins, const gr_array *to,
                    gr_error *error);

// Checks that results may be written to the array.
bool gr_check_writable(const gr_array *out, gr_error *error);

// Checks the description of an array that comes from outside: sizes that overflow, a null pointer,
// and GPU memory that is not there. For memory on a GPU it also finds the device and the context,
// unless the description is `trusted`.
bool gr_check_array(gr_array *array, bool trusted, gr_error *error);

// Sets the type of the results to `dtype`, which `source` asks for, if it can hold them. For
// GR_DEFAULT_DTYPE that is their natural type.
bool gr_set_result_type(gr_result_spec *spec, gr_dtype dtype, const char *source, gr_error *error);
