// A back end runs slabs of a limited size, and a driver turns a job of any size into those. This
// header is the boundary between the two.
#pragma once

#include "plan/cut.h"

// The most memory that one job's states may take at a time, and one table of groups.
#define GR_STATE_BUDGET ((int64_t)64 << 20)
#define GR_TABLE_BUDGET ((int64_t)176 << 20)

// These measured times, in picoseconds, choose the plan of a grouped reduction (engine/groups.c).
// An array of two has one more time for the reducers that keep two sums.
typedef struct {
    double packed_byte;
    struct {
        double pass[2], word;
        double near_slots[GR_SLOT_KINDS + 1]; // that the nearest cache holds
        // An element takes the first time, and the second too if its slot is not near. The last
        // kind of slot is a state with squares.
        double element[GR_SLOT_KINDS + 1], far_element[GR_SLOT_KINDS + 1];
    } table;
    struct {
        double start, label, group;
        double far_label;  // more, if its count is not near
        double missed_row; // to gather a row from beyond the cache
        double byte, element[2], output[2];
    } sorted;
} gr_group_costs;

typedef struct {
    bool takes_whole_lines; // in one GR_SELECT job, if they can be brought to hand
    int cell_bits;          // otherwise, the searches of a line share 2^cell_bits cells
    // If this is not zero, GR_SELECT leaves out any longer group, and the offsets are on the host.
    uint32_t longest_group;
} gr_selection_plan;

typedef struct gr_backend gr_backend;

struct gr_backend {
    gr_limits limits;
    bool interleaves_slots; // a table of groups has word 0 of every slot, then word 1, and so on
    const gr_group_costs *group_costs;
    double cache_bytes; // of the largest cache, as far as it is of use
    gr_place memory;    // where its states and tables live
    // Runs every slab of the cut. Slabs share outputs only in a job that adds to states or groups.
    bool (*run)(gr_backend *self, const gr_job *job, const gr_cut *cut, gr_error *error);
    // Writes to the job's report how it would run the first slab.
    bool (*describe)(gr_backend *self, const gr_job *job, const gr_cut *cut, gr_error *error);
    // Runs or describes a job that a driver has made, within the limits that suit that job.
    bool (*run_subjob)(gr_backend *self, const gr_job *job, gr_error *error);
    bool (*allocate)(gr_backend *self, int64_t bytes, bool zeros, char **memory, gr_error *error);
    void (*release)(gr_backend *self, char *memory);
    // These three serve plan/flag.h, and are NULL on the host.
    bool (*open_flag)(gr_backend *self, gr_flag *flag, gr_error *error);
    bool (*mark_flag)(gr_flag *flag, gr_error *error);
    bool (*close_flag)(gr_flag *flag, gr_error *error);
    // The picoseconds that a GR_GROUP job would take as a GR_SCATTER, or infinity.
    double (*scatter_cost)(const gr_backend *self, const gr_job *job);
    // Looks for a kernel that computes the terms of a GR_SCATTER or GR_REDUCE_SEGMENTS job. If none
    // is ready, `why_not` says so. This is NULL on the host.
    bool (*find_fused_kernel)(gr_backend *self, const gr_job *job, const void **kernel,
                              const char **why_not, gr_error *error);
    // The length of the parts into which running sums are to cut the job's lines.
    int64_t (*scan_part)(const gr_backend *self, const gr_job *job);
    gr_selection_plan (*selection_plan)(const gr_backend *self, const gr_job *job);
};

// A back end readies itself for a planned job, and then hands itself to a driver.
typedef bool gr_driver(gr_backend *backend, const gr_job *job, gr_error *error);

// Cuts the job to the back end's limits, and runs or describes the slabs as they are.
gr_driver gr_run_slabs;

// Runs a GR_REDUCE job, through states if it must.
gr_driver gr_drive_reduction;

// Runs a GR_ROUND_STATES job, of one state for each output or of those that the recipe joins.
gr_driver gr_drive_rounding;

// Runs a GR_REDUCE job by adding its slabs to exact states, and rounding those.
gr_driver gr_reduce_through_states;
