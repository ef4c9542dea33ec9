// The plain struct that carries a call from the binding through the planner to a back end.
#ifndef GR_PLAN_JOB_H
#define GR_PLAN_JOB_H

#include "acc/group_table.h"
#include "base/error.h"
#include "plan/operand.h"

enum {
    GR_MAX_DIMS = 64,
    GR_SPACE_DIMS = GR_MAX_DIMS + 1, // groups, or the two parts of a complex number, are one more
};

typedef enum {
    GR_REDUCE,        // inputs -> results
    GR_ADD_TO_STATES, // inputs -> added into the exact states at GR_OUT
    GR_ROUND_STATES,  // the exact states at GR_X -> results
    GR_MERGE_STATES,  // the exact states at GR_X -> merged into those at GR_OUT
    GR_COPY,          // the elements of GR_X -> GR_OUT
    GR_GROUP,         // inputs -> results for each of `groups`, by way of the three below
    GR_ADD_TO_GROUPS, // inputs -> added into the table at GR_OUT
    GR_CARRY_GROUPS,  // readies the slots at GR_X for more
    GR_ROUND_GROUPS,  // the slots at GR_X -> results
} gr_task;

typedef enum { GR_AUTO, GR_ATOMIC, GR_THREAD, GR_SHARED, GR_TREE, GR_STRATEGIES } gr_strategy;

typedef enum {
    GR_ABSENT,
    GR_ON_HOST,
    GR_ON_DEVICE,
    GR_IMMEDIATE, // GR_Y only: the one value in the job's `immediate`
    GR_NOWHERE,   // GR_POSITIONS only
} gr_place;

typedef struct {
    char *data;
    gr_place place;
    int size;     // bytes in an element, or in a state
    bool swapped; // not in the machine's byte order
} gr_operand;

typedef struct {
    int64_t extent;
    int64_t stride[GR_OPERANDS]; // signed bytes
} gr_dim;

// Once planned, a space has at least one dimension, and dim[0] is its innermost.
typedef struct {
    int ndim;
    gr_dim dim[GR_SPACE_DIMS];
} gr_space;

// Asked between the tasks of a long job, on the caller's thread alone. Failing stops the job.
typedef struct gr_watch {
    bool (*allows)(struct gr_watch *self, gr_error *error);
} gr_watch;

typedef struct {
    gr_task task;
    gr_recipe recipe;
    gr_strategy strategy;
    gr_operand operand[GR_OPERANDS];
    uint64_t immediate;
    void *stream;
    int threads;
    gr_watch *watch; // or NULL
    gr_groups groups;
    gr_space kept, reduced; // last, so that a copy can leave out their unused dimensions
} gr_job;

static inline int64_t gr_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t gr_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t gr_power_of_two_at_least(int64_t value) {
    return value <= 1 ? 1 : (int64_t)1 << (64 - gr_leading_zeros((uint64_t)value - 1));
}

static inline int64_t gr_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

static inline bool gr_has(const gr_job *job, int operand) {
    return job->operand[operand].place != GR_ABSENT;
}

// Whether any element may be left out.
static inline bool gr_is_masked(const gr_job *job) {
    return job->recipe.skips_nan || gr_has(job, GR_WHERE) || gr_has(job, GR_X_MISSING) ||
           gr_has(job, GR_Y_MISSING);
}

// `worker` is as gr_parallel_for gives it.
static inline bool gr_may_go_on(const gr_job *job, int worker, gr_error *error) {
    return worker != 0 || !job->watch || job->watch->allows(job->watch, error);
}

static inline bool gr_ends_in_states(const gr_job *job) {
    return job->task == GR_ADD_TO_STATES || job->task == GR_MERGE_STATES ||
           job->groups.keeps_states;
}

// A job with no operands and no dimensions.
void gr_job_init(gr_job *job);
void gr_job_copy(gr_job *copy, const gr_job *job);

int64_t gr_space_size(const gr_space *space);

// Byte offsets of every operand at a flat position; the count starts at dimension `first`.
void gr_space_locate(const gr_space *space, int first, int64_t position,
                     int64_t offset[GR_OPERANDS]);

// Makes `operand` a dense array of `size`-byte items over the kept space; returns its bytes.
int64_t gr_lay_out_per_output(gr_job *job, int operand, int size);

void gr_drop_operand(gr_job *job, int operand);

// The bytes that an operand touches are [first, end).
typedef struct {
    uintptr_t first, end;
} gr_span;

gr_span gr_operand_span(const gr_job *job, int operand);

// Whether every element's address is a multiple of `alignment`.
bool gr_is_aligned(const gr_job *job, int operand, int alignment);

// Whether the elements can be read or written as a C type: aligned, in the machine's byte order.
bool gr_is_native(const gr_job *job, int operand);

#endif
