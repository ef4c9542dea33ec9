// An execution says where and how work runs: the device, the stream and the threads.
#pragma once

#include "cpu/loops.h"
#include "plan/array.h"

typedef struct {
    // The caller sets these, and gr_prepare settles those that it leaves open.
    int device;        // may be GR_ANY_DEVICE or GR_ANY_GPU
    void *stream;      // NULL stands for that of the first array on a GPU
    gr_caller *caller; // or NULL
    gr_report *report; // if set, gr_run describes its work there and does none of it

    const char *reason; // why that device, for people
    bool has_settings;  // `loops` and `force_exact` are set, so the environment is not read
    int threads;
    const gr_loops *loops;
    bool force_exact;
} gr_execution;

// What gr_prepare does with host data when no device is asked for.
typedef enum {
    GR_FOLLOW_SETTING, // GPUREDUCE_DEVICE decides, and without it the CPU is used
    GR_PREFER_GPU,     // GPUREDUCE_DEVICE decides, and without it any usable GPU is used
    GR_STAY_ON_HOST,   // the work is not worth moving
} gr_host_data_rule;

// Any of the `inputs`, and `out`, may be NULL. This reads the environment, so no other thread may
// be changing it.
bool gr_prepare(gr_execution *execution, const gr_array *const *inputs, int count,
                const gr_array *out, gr_host_data_rule rule, gr_error *error);

// Says in the execution's report which device was chosen, and why.
void gr_report_device(const gr_execution *execution);
