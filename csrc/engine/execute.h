// Runs a planned job on a back end, with the further jobs that its result may need. No Python is
// touched, so the GIL can be released.
#ifndef GR_ENGINE_EXECUTE_H
#define GR_ENGINE_EXECUTE_H

#include "cpu/loops.h"
#include "host/gpu.h"

enum { GR_CPU = -1 };

typedef struct {
    int ordinal;     // where the job runs, or GR_CPU
    int out_ordinal; // where its results live
    const gr_loops *loops;
    gr_streams owners;
    bool out_is_given;
    bool clears_imaginary; // the job fills the real parts of complex results
} gr_execution;

// The size of the temporary that the results pass through, or 0 if they are written directly.
int64_t gr_temporary_bytes(const gr_job *job, int ordinal);

bool gr_execute(const gr_execution *how, const gr_job *job, gr_error *error);

#endif
