// These are the settings of the whole process, most of which come from its environment variables.
#pragma once

#include "cpu/loops.h"
#include "plan/array.h"

// Reads "cpu", "cuda" or "cuda:N". `source` names where the text came from.
bool gr_parse_device(const char *text, const char *source, int *device, gr_error *error);

// Gives GR_ANY_DEVICE if GPUREDUCE_DEVICE is not set.
bool gr_default_device(int *device, gr_error *error);

// Gives the loops that GPUREDUCE_ISA names, or else the best that this processor runs.
bool gr_chosen_loops(const gr_loops **loops, gr_error *error);

bool gr_thread_count(int *threads, gr_error *error);
void gr_set_thread_count(int threads);

// Keeps this thread's calls to itself, for a program that has work for all the other processors.
void gr_work_alone(bool alone);

bool gr_exact_pass_is_forced(void);

// Hands GPUREDUCE_COMPILE on to the GPU back end.
bool gr_read_compile_mode(gr_error *error);

typedef enum {
    GR_FASTEST_PLAN,
    GR_TABLE_PLAN,
    GR_SORTED_PLAN,
    GR_SCATTER_PLAN,
    GR_GROUP_PLANS
} gr_group_plan;

// For tests and benchmarks: grouped reductions take this plan wherever it can do the job.
void gr_force_group_plan(gr_group_plan plan);
gr_group_plan gr_forced_group_plan(void);
