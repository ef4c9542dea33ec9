// This is the CUDA back end, as the engine sees it. Streams are CUstream handles. Nothing here
// touches the driver before its first call, and every call is thread-safe.
#pragma once

#include "expr/program.h"
#include "plan/slabs.h"

#define GR_LEGACY_STREAM ((void *)1)
#define GR_PER_THREAD_STREAM ((void *)2)

// Fails, naming the cause, if there is no GPU to use.
bool gr_gpu_count(int *count, gr_error *error);

// Both also fail if this build has no code for the GPU. Probing leaves no context on it.
bool gr_gpu_open(int ordinal, gr_error *error);
bool gr_gpu_probe(int ordinal, gr_error *error);

// Returns the GPU of this thread's current context, or 0.
int gr_gpu_current(void);

typedef struct {
    int ordinal;
    // It belongs to a context other than the primary one, as PyCUDA's does. Our streams cannot
    // follow that context's, so its work has been waited for.
    bool is_foreign;
} gr_location;

// Finds which GPU can read `span`. Memory that CUDA does not know is a GR_VALUE_ERROR, unless
// `stream` is being captured: what a graph allocates does not exist yet. In that case `found` is
// left as it is.
bool gr_gpu_locate(gr_span span, void *stream, gr_location *found, gr_error *error);

// Three arguments and `where` may be expressions, and groups may bring two arrays.
enum { GR_MOST_STREAMS = GR_MOST_OPERANDS + 4 * GR_MOST_SOURCES + 2 };

// The streams that a job's operands belong to. The job runs after what they hold, and what they get
// later runs after the job.
typedef struct {
    int count;
    void *stream[GR_MOST_STREAMS];
    bool holds_states; // an operand is a reducer's, which a graph could outlive
} gr_streams;

// The job must be planned. With no stream of its own (NULL) it runs on a private one.
// Host operands are done with on return; work on device operands is only queued.
bool gr_gpu_run(const gr_job *job, int ordinal, const gr_streams *owners, gr_driver *drive,
                gr_error *error);

// Memory for the length of one call. Both take effect in the order of `stream`.
bool gr_gpu_allocate(int ordinal, void *stream, gr_caller *caller, int64_t bytes, char **memory,
                     gr_error *error);
void gr_gpu_release(int ordinal, void *stream, gr_caller *caller, char *memory);

// The memory of an array, ready for work on `stream`. Unless it `was_lent` to another library, all
// work on it must have been ordered with the legacy stream by the time that it is dropped.
bool gr_gpu_new_array(int ordinal, void *stream, int64_t bytes, bool zeros, char **memory,
                      gr_error *error);
void gr_gpu_drop_array(int ordinal, char *memory, int64_t bytes, bool was_lent);

bool gr_gpu_order(int ordinal, void *earlier, void *later, gr_error *error);

// These two order a stream with all the others of its GPU, after the work that those hold or before
// the work that they get. With `waits` the host waits instead, which disturbs no graph capture. It
// always does under a driver older than 555.
bool gr_gpu_follow_all(int ordinal, void *stream, bool waits, gr_error *error);
bool gr_gpu_precede_all(int ordinal, void *stream, bool waits, gr_error *error);

// `stream` may be NULL, for none.
bool gr_gpu_is_capturing(int ordinal, void *stream, bool *captured, gr_error *error);

// A flag is a word of pinned host memory, at first zero, which every GPU can write.
bool gr_gpu_take_flag(int ordinal, uint32_t **flag, gr_error *error);
void gr_gpu_return_flag(uint32_t *flag);

// A mark is reached when the work now queued on the stream ends. It is NULL during graph capture.
// Waiting for a mark sleeps, and uses it up. From then on, memory that the waiting thread frees
// cannot ruin another thread's capture.
bool gr_gpu_mark(int ordinal, void *stream, void **mark, gr_error *error);
void gr_gpu_await(int ordinal, void *mark);

// Waits for the work on a stream. One that is being captured has none.
bool gr_gpu_synchronize(int ordinal, void *stream, gr_error *error);

// Waits for the GPU, and counts the outputs that have taken the exact pass since the first call.
bool gr_gpu_exact_outputs(int ordinal, int64_t *count, gr_error *error);

// When formulas are compiled. It holds for the whole process.
typedef enum { GR_IN_BACKGROUND, GR_BEFORE_CALL, GR_NEVER } gr_compile_mode;
void gr_gpu_set_compile_mode(gr_compile_mode mode);

// Names the libraries that may be NVRTC, a line each, in the order in which they are tried.
void gr_gpu_find_compiler_in(const char *lines);

// Waits for the formula that is being compiled, if any. Call it before the process exits.
void gr_gpu_stop_compiling(void);

// Counts the kernels that have been handed to the compiler.
int gr_gpu_compiled_kernels(void);

// Makes every GPU run as one with slow float64 and little shared memory would.
void gr_gpu_imitate_small(bool imitates);

// Gives small jobs the launches of large ones, so that tests can reach those with little data.
void gr_gpu_plan_as_large(bool as_large);
