// Every copy here is a job of its own, so it may come from the host, or from a formula.
#include "engine/subjobs.h"

#include "plan/plan.h"

bool gr_add_scratch(gr_scratch_list *scratch, const gr_job *job, int64_t bytes, bool zeros,
                    const char *purpose, char **memory, gr_error *error) {
    if (job->report) {
        _Alignas(64) static char nowhere;
        *memory = &nowhere;
        gr_report_line(job->report, "scratch: %lld bytes, for %s", (long long)bytes, purpose);
        return true;
    }
    GR_ASSERT(scratch->count < (int)(sizeof scratch->memory / sizeof *scratch->memory));
    if (!scratch->backend->allocate(scratch->backend, gr_max(bytes, 1), zeros, memory, error))
        return false;
    scratch->memory[scratch->count++] = *memory;
    return true;
}

void gr_release_all(gr_scratch_list *scratch) {
    while (scratch->count > 0)
        scratch->backend->release(scratch->backend, scratch->memory[--scratch->count]);
}

void gr_begin_subjob(gr_job *subjob, const gr_job *job, gr_task task) {
    subjob->task = task;
    subjob->stream = job->stream;
    subjob->threads = job->threads;
    subjob->caller = job->caller;
    subjob->report = job->report;
}

static bool run_copy(gr_backend *backend, gr_job *copy, gr_error *error) {
    gr_plan(copy);
    return copy->report || gr_space_size(&copy->kept) == 0 ||
           backend->run_subjob(backend, copy, error);
}

bool gr_run_on_words(gr_backend *backend, const gr_job *job, gr_task task, int64_t count,
                     gr_error *error) {
    GR_NEW_JOB(subjob, 0, 0);
    gr_begin_subjob(&subjob, job, task);
    subjob.operand[GR_OUT] = job->operand[GR_OUT];
    gr_add_dim(&subjob.kept, count)->stride[GR_OUT] = sizeof(int64_t);
    gr_plan(&subjob);
    return backend->run_subjob(backend, &subjob, error);
}

bool gr_read_element(gr_backend *backend, const gr_job *job, gr_operand element, uint64_t *bits,
                     gr_error *error) {
    GR_NEW_JOB(copy, 0, 0);
    gr_begin_subjob(&copy, job, GR_COPY);
    copy.operand[GR_VALUES] = element;
    copy.operand[GR_OUT] = gr_operand_at(bits, GR_ON_HOST, element.size);
    return run_copy(backend, &copy, error);
}

bool gr_must_pack(const gr_backend *backend, const gr_job *job, int input) {
    return gr_has(job, input) &&
           !(gr_is_at_hand(backend, job, input) && gr_is_flat(&job->reduced, input));
}

bool gr_pack_input(gr_scratch_list *scratch, gr_job *job, int input, gr_error *error) {
    gr_operand *operand = &job->operand[input];
    GR_NEW_JOB(copy, gr_dim_count(job), 0);
    gr_begin_subjob(&copy, job, GR_COPY);
    copy.operand[GR_VALUES] = *operand;
    // Whichever space is the inner one in memory stays so.
    const int first = gr_walks_rows(job) ? job->kept.ndim : 0;
    const bool has_rows = gr_varies_in(&job->reduced, input) || gr_space_size(&job->reduced) == 0;
    int64_t bytes = operand->size;
    for (int i = 0; i < gr_dim_count(job); i++) {
        const int d = (first + i) % gr_dim_count(job);
        gr_dim *dim = gr_dim_at(job, d);
        if (d < job->kept.ndim ? dim->stride[input] == 0 : !has_rows)
            continue;
        gr_dim *copied = gr_add_dim(&copy.kept, dim->extent);
        copied->stride[GR_VALUES] = dim->stride[input];
        copied->stride[GR_OUT] = dim->stride[input] = bytes;
        bytes *= dim->extent;
    }
    *operand = (gr_operand){.size = operand->size,
                            .place = scratch->backend->memory,
                            .is_missing = operand->is_missing};
    if (!gr_add_scratch(scratch, job, bytes, false, "a dense copy of an input", &operand->data,
                        error))
        return false;
    copy.operand[GR_OUT] = *operand;
    return run_copy(scratch->backend, &copy, error);
}

bool gr_pack_list(gr_scratch_list *scratch, const gr_job *job, gr_list *list, int64_t length,
                  gr_type type, gr_error *error) {
    const int size = gr_type_size(type);
    GR_NEW_JOB(copy, 0, 0);
    gr_begin_subjob(&copy, job, list->type == type ? GR_COPY : GR_CAST);
    copy.recipe.x_type = list->type;
    copy.recipe.result_type = type;
    copy.operand[GR_VALUES] = list->operand;
    gr_dim *dim = gr_add_dim(&copy.kept, length);
    dim->stride[GR_VALUES] = list->stride;
    dim->stride[GR_OUT] = size;
    *list = (gr_list){gr_operand_at(NULL, scratch->backend->memory, size), size, type};
    if (!gr_add_scratch(scratch, job, length * size, false, "a dense copy of offsets or indices",
                        &list->operand.data, error))
        return false;
    copy.operand[GR_OUT] = list->operand;
    return run_copy(scratch->backend, &copy, error);
}
