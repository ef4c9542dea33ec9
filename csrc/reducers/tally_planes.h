// A job on a tally has the first word of each cell as its element. This says where the rest lies.
#pragma once

#include "base/portable.h"

typedef struct {
    const int64_t *head;        // of the tally that is rounded
    int64_t *faults;            // where a merge records an overflow
    int64_t stride, out_stride; // from one word of a cell to the next, at GR_VALUES and at GR_OUT
} gr_tally_planes;
