// A job is work in the one form that planners, drivers and back ends understand: a task, a list of
// strided operands, and the dimensions that it keeps and reduces. It knows no array library.
#pragma once

#include <stdlib.h>

#include "base/assert.h"
#include "base/bytes.h"
#include "base/integers.h"
#include "plan/caller.h"
#include "plan/chunks.h"
#include "plan/operand.h"
#include "plan/tasks.h"
#include "plan/window.h"
#include "reducers/group_table.h"
#include "reducers/quantile.h"
#include "reducers/scan.h"
#include "reducers/tally_planes.h"

enum {
    GR_MAX_DIMS = 64,
    GR_SPACE_DIMS = GR_MAX_DIMS + 2, // groups, quantiles and the parts of complex numbers add some
};

typedef enum { GR_AUTO, GR_ATOMIC, GR_THREAD, GR_SHARED, GR_TREE, GR_STRATEGIES } gr_strategy;

typedef enum {
    GR_ABSENT,
    GR_ON_HOST,
    GR_ON_DEVICE,
    GR_IMMEDIATE, // the operand is the one value in the job's `immediate`
    GR_NOWHERE,   // the operand is GR_POSITIONS
    GR_COMPUTED,  // the operand's addresses are made up (plan/terms.h)
    GR_GATHERED,  // so are those of a group's members (cpu/load/gather.h)
} gr_place;

typedef struct gr_terms gr_terms;
typedef struct gr_members gr_members;
typedef struct gr_segments gr_segments;
typedef struct gr_gather gr_gather;
typedef struct gr_covariance_job gr_covariance_job;
typedef struct gr_expansion_job gr_expansion_job;
typedef struct gr_flag gr_flag;

typedef struct {
    char *data;
    const gr_terms *terms; // NULL unless it is computed
    int size;              // bytes in an element, or in a state
    uint8_t place;         // a gr_place
    bool swapped;          // its bytes are not in the machine's order
    bool is_missing;       // a listed operand is a GR_MISSING, and not a GR_WHERE
    bool by_entry; // its reduced dimension runs along a list of members, not along positions
} gr_operand;

typedef struct {
    int64_t extent;
    int64_t stride[GR_MOST_OPERANDS]; // in bytes, and zero for an operand that is absent
} gr_dim;

// Once planned, a space has at least one dimension, and dim[0] is its innermost.
typedef struct {
    int ndim, room;
    gr_dim *dim;
} gr_space;

// An axis that the results have and the inputs lack: that of the prefixes, of the quantiles, or of
// the two parts of a complex dot product.
typedef struct {
    bool exists;
    int64_t length, step;
} gr_result_axis;

typedef struct {
    gr_task task;
    gr_recipe recipe;
    gr_strategy strategy;
    int operands; // at least GR_FIRST_LISTED
    gr_operand operand[GR_MOST_OPERANDS];
    uint64_t immediate;
    gr_space kept, reduced;

    gr_groups groups;
    int64_t group_step; // in a GR_GROUP or GR_TAKE job, the bytes from one group to the next
    bool keeps_states;  // the results of groups are states, which start empty
    // A scatter or the walk over segments computes the terms, with this kernel of the back end's.
    bool fuses;
    const void *fused_kernel;
    union {
        const gr_members *members;   // of a GR_GROUP job that has no labels
        const gr_segments *segments; // of a GR_REDUCE_SEGMENTS job
        const gr_chunks *chunks;     // of a job on chunks
        gr_flag *bad_label;          // of a GR_SCATTER job
        const gr_gather *gather;     // of a job whose inputs are GR_GATHERED
        // of a GR_COVARY job
        const gr_covariance_job *covariance;
        // of a job on expansions (reducers/expansions.h)
        const gr_expansion_job *expansions;
    };
    gr_result_axis result_axis;
    bool works_in_place; // each prefix takes the place of its own element
    // NOLINTNEXTLINE(bugprone-tagged-union-member-count)
    union {
        gr_tally_planes tally;
        gr_window window;
        struct {
            gr_scan_parts parts;
            char *carry;  // the state of each line so far, or NULL
            bool goes_on; // a later section will need the carry
        } scan;
        struct {
            const double *fraction; // one for each place along the axis of the results
            gr_radix_pass pass;
        } quantiles;
    };

    void *stream;
    int threads;
    gr_caller *caller; // or NULL
    gr_report *report; // if set, the work is described there and not done
} gr_job;

// A job's dimensions live beside it on the stack, so it is only as large as they need. These macros
// declare a job called `name`, with room for two more kept dimensions and one reduced. A job is
// copied with them, never by assignment.
#define GR_NEW_JOB(name, kept_dims, reduced_dims)                                                  \
    gr_dim name##_dims[(kept_dims) + (reduced_dims) + 3];                                          \
    gr_job name;                                                                                   \
    gr_job_init(&(name), name##_dims, (kept_dims) + 2, (reduced_dims) + 1)
#define GR_COPY_JOB(name, source)                                                                  \
    gr_dim name##_dims[(source)->kept.ndim + (source)->reduced.ndim + 3];                          \
    gr_job name;                                                                                   \
    gr_job_copy(&(name), name##_dims, source)

void gr_job_init(gr_job *job, gr_dim *dims, int kept_room, int reduced_room);
void gr_job_copy(gr_job *copy, gr_dim *dims, const gr_job *job);

static inline gr_operand gr_operand_at(void *data, gr_place place, int size) {
    return (gr_operand){.data = data, .place = place, .size = size};
}

static inline gr_dim *gr_add_dim(gr_space *space, int64_t extent) {
    GR_ASSERT(space->ndim < space->room);
    space->dim[space->ndim] = (gr_dim){.extent = extent};
    return &space->dim[space->ndim++];
}

// These two count through the kept dimensions, and then the reduced ones.
static inline int gr_dim_count(const gr_job *job) {
    return job->kept.ndim + job->reduced.ndim;
}

static inline gr_dim *gr_dim_at(const gr_job *job, int d) {
    return d < job->kept.ndim ? &job->kept.dim[d] : &job->reduced.dim[d - job->kept.ndim];
}

// Returns the operand's index.
int gr_add_operand(gr_job *job, gr_role role, gr_operand operand);

void gr_drop_operand(gr_job *job, int operand);

// Drops a listed operand. Those after it move down.
void gr_remove_mask(gr_job *job, int mask);

// Drops all operands but the results.
void gr_drop_inputs(gr_job *job);

static inline bool gr_has(const gr_job *job, int operand) {
    return job->operand[operand].place != GR_ABSENT;
}

static inline bool gr_has_masks(const gr_job *job) {
    return job->operands > GR_FIRST_LISTED;
}

// Whether no mask leaves out the element `step` along the first reduced dimension from `offset`.
static inline bool gr_masks_keep(const gr_job *job, const int64_t offset[GR_MOST_OPERANDS],
                                 int64_t step) {
    bool keeps = true;
    for (int mask = GR_FIRST_LISTED; mask < job->operands; mask++) {
        const gr_operand *operand = &job->operand[mask];
        keeps &= (operand->data[offset[mask] + step * job->reduced.dim[0].stride[mask]] != 0) !=
                 operand->is_missing;
    }
    return keeps;
}

// The position of the element at which the operands start.
static inline int64_t gr_first_position(const gr_job *job) {
    return (intptr_t)job->operand[GR_POSITIONS].data - GR_POSITION_ORIGIN;
}

// Whether any element may be left out.
static inline bool gr_is_masked(const gr_job *job) {
    return job->recipe.skips_nan || gr_has_masks(job);
}

// The input that is read beside the values, or GR_NO_OPERAND.
static inline int gr_second_input(const gr_job *job) {
    return gr_has(job, GR_COMPARED)  ? GR_COMPARED
           : gr_has(job, GR_WEIGHTS) ? GR_WEIGHTS
           : gr_has(job, GR_LABELS)  ? GR_LABELS
                                     : GR_NO_OPERAND;
}

static inline bool gr_ends_in_states(const gr_job *job) {
    return gr_tasks[job->task].ends_in_states || job->keeps_states;
}

// Whether each label of a GR_TAKE job fills a row: neighbours in the result share their label.
static inline bool gr_takes_rows(const gr_job *job) {
    return llabs(job->kept.dim[0].stride[GR_OUT]) < llabs(job->reduced.dim[0].stride[GR_OUT]);
}

// `first` and `last` find a position too, but their result is the element there.
static inline bool gr_gives_positions(const gr_recipe *recipe) {
    return recipe->traits.finds_positions && !gr_takes_an_end(recipe->finalizer[0]);
}

// Returns what a result's cell on the host holds, if the job adds to that.
static inline uint64_t gr_initial_at(const gr_job *job, const char *cell) {
    return job->recipe.adds_to_out ? gr_load_bits(cell, job->operand[GR_OUT].size) : 0;
}

static inline int gr_state_bytes(const gr_recipe *recipe) {
    return recipe->state_words * (int)sizeof(int64_t);
}

// `worker` is as gr_parallel_for gives it. The caller is asked only on its own thread.
static inline bool gr_may_continue(const gr_job *job, int worker, gr_error *error) {
    gr_caller *caller = job->caller;
    return worker != 0 || !caller || !caller->may_continue || caller->may_continue(caller, error);
}

static inline int64_t gr_space_size(const gr_space *space) {
    int64_t size = 1;
    for (int d = 0; d < space->ndim; d++)
        size *= space->dim[d].extent;
    return size;
}

// Finds the byte offset of every operand at a flat position. The count starts at dimension `first`.
void gr_space_locate(const gr_space *space, int first, int64_t position,
                     int64_t offset[GR_MOST_OPERANDS]);

bool gr_varies_in(const gr_space *space, int operand);

// Makes `operand` a dense array of `size`-byte items over the kept space; returns its bytes.
int64_t gr_lay_out_per_output(gr_job *job, int operand, int size);

// The bytes that an operand touches are [first, end).
typedef struct {
    uintptr_t first, end;
} gr_span;

gr_span gr_operand_span(const gr_job *job, int operand);

// Whether every element's address is a multiple of `alignment`.
bool gr_is_aligned(const gr_job *job, int operand, int alignment);

// Whether the elements can be read or written as a C type: aligned, in the machine's byte order.
bool gr_is_native(const gr_job *job, int operand);
