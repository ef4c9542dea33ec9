// This is a small thread pool for both back ends. It starts at first need, and afresh after a fork.
#pragma once

#include <stdint.h>

#include "base/error.h"

enum { GR_MOST_THREADS = 1024 };

// `worker` is below the thread count, and no two running pieces of one call share it.
typedef bool gr_piece_runner(void *context, int64_t index, int worker, gr_error *error);

// Runs pieces 0 to count - 1 on at most `threads` threads, the caller's among them. The first
// failure is reported, and no piece starts after it. Any number of callers may be inside at once.
bool gr_parallel_for(int64_t count, int threads, gr_piece_runner *run, void *context,
                     gr_error *error);

// The processors that this process may use: its affinity mask, capped by its cgroup's quota.
int gr_available_processors(void);

// The bytes of memory and swap that this process may fill: the host's, capped by its cgroups.
int64_t gr_available_memory(void);
