// Drivers use these to get scratch from a back end, and to copy into and out of it. Each copy is a
// subjob, which takes its stream, threads and caller from a job. Within an explanation nothing is
// allocated or copied.
#pragma once

#include "plan/segments.h"
#include "plan/slabs.h"

// Packed inputs may take this much, and more for each label.
enum { GR_PACKED_BYTES = 96 << 20, GR_PACKED_BYTES_PER_LABEL = 20 };

// A list holds allocations of scratch that are released together.
typedef struct {
    gr_backend *backend;
    int count;
    char *memory[GR_MOST_OPERANDS + GR_LISTS];
} gr_scratch_list;

// `purpose` is for explanations.
bool gr_add_scratch(gr_scratch_list *scratch, const gr_job *job, int64_t bytes, bool zeros,
                    const char *purpose, char **memory, gr_error *error);
void gr_release_all(gr_scratch_list *scratch);

// Makes `subjob`, a new job, run as `job` does.
void gr_begin_subjob(gr_job *subjob, const gr_job *job, gr_task task);

// Runs a task on `count` dense words at the job's GR_OUT.
bool gr_run_on_words(gr_backend *backend, const gr_job *job, gr_task task, int64_t count,
                     gr_error *error);

// Waits for one element, and puts its bits into `bits`, which must be zero.
bool gr_read_element(gr_backend *backend, const gr_job *job, gr_operand element, uint64_t *bits,
                     gr_error *error);

// Whether the back end can reach any element of an operand at once, as its C type.
static inline bool gr_is_at_hand(const gr_backend *backend, const gr_job *job, int operand) {
    return job->operand[operand].place == backend->memory && gr_is_native(job, operand);
}

// Whether an input must be packed before a kernel can take its elements one stride apart.
bool gr_must_pack(const gr_backend *backend, const gr_job *job, int input);

// These two copy an input to dense scratch, which then takes its place.
bool gr_pack_input(gr_scratch_list *scratch, gr_job *job, int input, gr_error *error);
bool gr_pack_list(gr_scratch_list *scratch, const gr_job *job, gr_list *list, int64_t length,
                  gr_type type, gr_error *error);
