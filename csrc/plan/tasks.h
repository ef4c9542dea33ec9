// A task is what a job does. Each has a row of traits in plan/tasks.c, and a row in each back end's
// table (cpu/cpu.c and cuda/host/launch.c), unless a driver turns it into others.
#pragma once

#include <stdbool.h>

typedef enum {
    GR_REDUCE,        // reduces the inputs to results
    GR_ADD_TO_STATES, // adds the inputs to the states at GR_OUT
    GR_ROUND_STATES,  // rounds the states at GR_VALUES to results
    GR_MERGE_STATES,  // merges the states at GR_VALUES into those at GR_OUT
    GR_COPY,          // copies the elements of GR_VALUES to GR_OUT
    GR_CAST,          // the same, converting them to the recipe's result type
    GR_FILL,          // sets every element of GR_OUT to the job's immediate
    GR_WRITE_EDGES,   // writes to GR_OUT the edges of a histogram that GR_POSITIONS numbers
    GR_SORT_LABELS,   // sorts labels into offsets at GR_OUT, and into the table's `members`
    GR_GROUP,         // reduces the inputs by group. A driver turns it into the following.
    GR_ADD_TO_GROUPS, // adds the inputs to the table at GR_OUT
    GR_CARRY_GROUPS,  // readies the slots at GR_VALUES for more elements
    GR_ROUND_GROUPS,  // rounds the slots at GR_VALUES to results
    GR_SCAN_COUNTS, // replaces each count at GR_OUT, a dense vector, by the sum of those before it
    GR_REDUCE_SEGMENTS, // reduces the members of each group (plan/segments.h)
    GR_SCATTER,         // reduces the inputs by label, in heads and tails (reducers/scatter.h)
    GR_ROUND_TALLY,     // rounds the cells of a tally at GR_VALUES to results
    GR_MERGE_TALLY,     // adds the cells at GR_VALUES to those at GR_OUT, atomically
    GR_ROUND_JOINED,    // rounds the states of complex numbers' parts, at GR_VALUES, to results
    GR_SCAN,            // writes every running sum of each line (reducers/scan.h)
    GR_ROLL,            // reduces every rolling window of each line (reducers/window.h)
    GR_SELECT,          // finds quantiles (reducers/quantile.h). Long lines take the following.
    GR_COUNT_KEYS,      // adds the digits of keys to the searches at GR_OUT
    GR_NARROW_SEARCHES, // narrows the searches at GR_VALUES; the last pass writes results
    GR_ADD_CHUNKS,      // adds many arrays to the state at GR_OUT (plan/chunks.h)
    GR_REDUCE_CHUNKS,   // reduces each of them to its element of GR_OUT, a dense vector
    GR_COVARY,          // takes a step towards covariances (reducers/covariance/)
    GR_TAKE,            // copies the group of GR_VALUES that each label names to GR_OUT, or zeros

    // These work on expansions (reducers/expansions.h).
    GR_ADD_TO_EXPANSIONS, // adds the inputs to expansions, whose heads are at GR_OUT
    GR_MERGE_EXPANSIONS,  // adds other expansions to them
    GR_WIDEN_EXPANSIONS,  // adds the expansions whose heads are at GR_VALUES to states at GR_OUT
    GR_ROUND_EXPANSIONS,  // rounds them to results
    GR_TASKS
} gr_task;

typedef struct {
    bool ends_in_states;
    bool moves_elements; // and does no more, so it takes any alignment and byte order
    bool only_writes;
    bool needs_whole_outputs;       // so its slabs and pieces are cut only between them
    bool comes_cut;                 // its driver has cut it, and brought its inputs to the back end
    bool reads_groups, reads_tally; // the job's `groups`, and its `tally`
} gr_task_traits;

extern const gr_task_traits gr_tasks[GR_TASKS];

static inline bool gr_has_result_per_element(gr_task task) {
    return task == GR_SCAN || task == GR_ROLL;
}
