// The CUDA back end, as the binding sees it. Streams are CUstream handles. Nothing here touches
// the driver before its first call, and every call is thread-safe.
#ifndef GR_HOST_GPU_H
#define GR_HOST_GPU_H

#include "core/error.h"
#include "core/job.h"

#define GR_LEGACY_STREAM ((void *)1)
#define GR_PER_THREAD_STREAM ((void *)2)

// Fails, naming the cause, if there is no GPU to use.
bool gr_gpu_count(int *count, gr_error *error);

// Also fails if this build has no code for the GPU.
bool gr_gpu_is_usable(int ordinal, gr_error *error);

// The GPU of this thread's current context, or 0.
int gr_gpu_current(void);

// Which GPU can read `span`. Memory that CUDA does not know is a GR_VALUE_ERROR, unless `stream` is
// being captured: what a graph allocates does not exist yet. `ordinal` is then left as it is.
bool gr_gpu_locate(gr_span span, void *stream, int *ordinal, gr_error *error);

// The streams that a job's operands belong to. The job runs after what they hold, and what they get
// later runs after the job.
typedef struct {
    int count;
    void *stream[GR_OPERANDS];
} gr_streams;

// The job must be planned. With no stream of its own (NULL) it runs on a private one.
// Host operands are done with on return; work on device operands is only queued.
bool gr_gpu_run(const gr_job *job, int ordinal, const gr_streams *owners, gr_error *error);
bool gr_gpu_explain(const gr_job *job, int ordinal, gr_report *report, gr_error *error);

// Both take effect in the order of `stream`.
bool gr_gpu_allocate(int ordinal, void *stream, int64_t bytes, bool zeros, char **memory,
                     gr_error *error);
// Memory that is `shared` may be in use on any stream, so the whole GPU is waited for first.
void gr_gpu_free(int ordinal, void *stream, char *memory, bool shared);

bool gr_gpu_order(int ordinal, void *earlier, void *later, gr_error *error);

// A mark is reached when the work now queued on the stream ends. It is NULL during graph capture.
// Waiting for a mark sleeps, and uses it up.
bool gr_gpu_mark(int ordinal, void *stream, void **mark, gr_error *error);
void gr_gpu_await(int ordinal, void *mark);

bool gr_gpu_synchronize(int ordinal, void *stream, gr_error *error);

// For tests: how often an output has taken the exact pass since the first call of this function.
bool gr_gpu_redone(int ordinal, int64_t *count, gr_error *error);

#endif
