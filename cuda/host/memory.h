// This GPU memory is allocated and released in the order of a stream, which makes it safe across
// streams and under graph capture.
#pragma once

#include "host/device.h"

bool gr_allocate(const gr_device *device, CUstream stream, int64_t bytes, char **memory,
                 gr_error *error);
bool gr_allocate_zeros(const gr_device *device, CUstream stream, int64_t bytes, char **memory,
                       gr_error *error);

// All that uses the memory must come before this point of the stream.
void gr_release(const gr_device *device, CUstream stream, char *memory);
