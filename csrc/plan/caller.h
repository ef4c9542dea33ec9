// These are the services that the engine's caller may offer while a job runs. Each may be NULL.
#pragma once

#include "base/error.h"

typedef struct gr_caller gr_caller;

struct gr_caller {
    // Is asked between the pieces of a long job, on the caller's thread. Failing stops the job.
    bool (*may_continue)(gr_caller *self, gr_error *error);
    // Is asked, on the caller's thread, before a temporary of any size is made on the host.
    bool (*has_room)(gr_caller *self, int64_t bytes, gr_error *error);
    // These two give scratch on a GPU whose memory the caller's own cache holds. They take effect
    // in the order of `stream`, and may be called from several threads at once. `allocate` returns
    // NULL if it has none to give, and `release` false if the memory is not the caller's.
    char *(*allocate)(gr_caller *self, int ordinal, void *stream, int64_t bytes);
    bool (*release)(gr_caller *self, char *memory);
};
