// The counts are a table of groups, one word past the start of the offsets. Summing them turns each
// into the start of its group, and placing the members moves that to the group's end. So the same
// words end as the offsets.
#include "engine/sort.h"

#include "engine/group_table.h"
#include "engine/operations.h"
#include "plan/plan.h"

enum { WORD = sizeof(int64_t) };

static void keep_masks(gr_job *job, bool of_outputs) {
    for (int mask = job->operands - 1; mask >= GR_FIRST_LISTED; mask--)
        if (gr_varies_in(&job->kept, mask) != of_outputs)
            gr_remove_mask(job, mask);
}

void gr_drop_sorted_inputs(gr_job *job) {
    keep_masks(job, true);
    gr_drop_operand(job, GR_LABELS);
}

// Leaves `counting`, a copy of `job`, with what the sort reads, and `job` with the rest.
static void take_labels(gr_job *job, gr_job *counting) {
    gr_drop_sorted_inputs(job);
    keep_masks(counting, false);
    gr_drop_operand(counting, GR_VALUES);
    gr_drop_operand(counting, GR_WEIGHTS);
    counting->kept.ndim = 0;
    counting->keeps_states = false;
    const gr_type type = job->groups.spec.label_type;
    counting->recipe = gr_default_recipe(gr_find_operation("Groups"), type, type);
}

// The job has only labels and masks, and its table says which groups to sort and where to.
static bool count_and_place(gr_backend *backend, gr_job *job, gr_error *error) {
    gr_table *table = &job->groups.table;
    int32_t *members = table->members;
    job->task = GR_ADD_TO_GROUPS;
    job->groups.slot = (gr_slot_format){.kind = GR_SLOT_COUNT, .words = 1};
    job->operand[GR_OUT] = gr_operand_at(table->start, backend->memory, WORD);
    job->operand[GR_POSITIONS].data = (char *)GR_POSITION_ORIGIN;
    table->word_stride = table->group_stride = 1;
    table->members = NULL;
    gr_plan(job);
    if (gr_space_size(&job->reduced) == 0)
        return true;
    if (!backend->run_subjob(backend, job, error))
        return false;
    table->members = members;
    table->member_room = (uint32_t)gr_space_size(&job->reduced);
    job->groups.spec.raises = false;
    return table->window == 0 ||
           (gr_run_on_words(backend, job, GR_SCAN_COUNTS, table->window, error) &&
            backend->run_subjob(backend, job, error));
}

bool gr_sort_labels(gr_scratch_list *scratch, gr_job *job, int64_t first, int64_t groups,
                    gr_members *members, gr_error *error) {
    const gr_place memory = scratch->backend->memory;
    const int64_t labels = gr_space_size(&job->reduced);
    char *words = NULL;
    char *indices = NULL;
    if (!gr_add_scratch(scratch, job, (2 + groups) * WORD, true, "offsets", &words, error) ||
        !gr_add_scratch(scratch, job, labels * 4, false, "sorted positions", &indices, error))
        return false;
    *members = (gr_members){
        .list = {[GR_OFFSETS] = {gr_operand_at(words + WORD, memory, WORD), WORD, GR_INT64},
                 [GR_INDICES] = {gr_operand_at(indices, memory, 4), 4, GR_INT32}},
        .entries = labels,
        .base = gr_first_position(job),
        .are_sorted = true};
    GR_COPY_JOB(counting, job);
    take_labels(job, &counting);
    counting.groups.table = (gr_table){.start = (int64_t *)words + 2,
                                       .first = first,
                                       .window = (uint32_t)groups,
                                       .fault = (uint64_t *)words,
                                       .flag = job->groups.table.flag,
                                       .members = (int32_t *)indices};
    return count_and_place(scratch->backend, &counting, error);
}

// The sort cannot tell whether a label out of range has an element that counts, so a pass over
// the labels finds out.
bool gr_check_label_range(gr_backend *backend, const gr_job *job, gr_flag *flag, bool ok,
                          gr_error *error) {
    return gr_close_flag(backend, flag, ok, error) &&
           (!flag->is_set || gr_check_all_labels(backend, job, error));
}

bool gr_drive_sort(gr_backend *backend, const gr_job *job, gr_error *error) {
    const int64_t groups = job->groups.spec.size;
    GR_COPY_JOB(counting, job);
    gr_order_by_position(&counting);
    // The first offset notes a label out of range, and otherwise stays zero.
    counting.groups.table.fault = (uint64_t *)job->operand[GR_OUT].data;
    counting.groups.table.start = (int64_t *)job->operand[GR_OUT].data + 1;
    counting.groups.table.window = (uint32_t)groups;
    GR_COPY_JOB(checked, job);
    checked.groups.table.members = NULL;
    gr_flag flag;
    const bool ok = gr_open_flag(backend, &counting, &flag, error) &&
                    gr_run_on_words(backend, job, GR_FILL, groups + 1, error) &&
                    count_and_place(backend, &counting, error);
    return gr_check_label_range(backend, &checked, &flag, ok, error);
}
