// This is the argument of the kernels of covariances (device/covariance/).
#pragma once

#include "kernel_args.h"
#include "reducers/covariance/products.h"

enum {
    GR_PATCH_SIDE = 4,    // a thread keeps the sums of a patch of so many entries each way
    GR_STAGE_ITEMS = 8,   // the elements that a thread brings to shared memory at once
    GR_SURVEY_ITEMS = 16, // and that it has under way in a survey
};

typedef struct {
    gr_covariance_job job;
    int32_t split_rows;
    bool rows_lie_inside;   // so neighbouring threads read neighbouring rows of one variable
    int64_t *exact_outputs; // NULL, or where the results of the exact pass are counted
} gr_covariance_args;
