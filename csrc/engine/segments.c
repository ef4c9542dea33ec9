// Nearly every job is one pass. Others are cut three ways: into sections of their columns, which
// are the outputs of one group; into windows of their groups; and into parts of their elements.
// Only parts share outputs, and they meet in exact states.
#include "engine/drivers.h"

#include "engine/group_table.h"
#include "engine/initial.h"
#include "engine/selection.h"
#include "engine/sort.h"
#include "plan/plan.h"

enum {
    // This is for the states of a pass, or for its results on their way to the host.
    RESULT_BYTES = 32 << 20,
    MOST_OUTPUTS = 1 << 27, // of a pass, each of which has a bit of scratch
    // Where memory is short, a pass takes only this many labels, entries and outputs.
    FRUGAL_COUNT = 1 << 21,
};

typedef struct {
    gr_backend *backend;
    gr_error *error;
    int64_t columns, window; // the most columns and groups of a pass
    int64_t rows, entries;   // the most rows and entries of a pass
    bool has_parts;
    bool needs_states; // each pass adds to states, which are rounded at the end
} passes;

// The groups and the entries that one pass takes.
typedef struct {
    int64_t first_group, groups;
    int64_t first_entry;
} share;

// The labels are left out, since the sort reads them in order, from wherever they are.
static bool must_pack(const gr_backend *backend, const gr_job *job, int input) {
    return input != GR_LABELS && !(input == GR_VALUES && job->fuses) &&
           gr_must_pack(backend, job, input);
}

static bool list_is_at_hand(const gr_backend *backend, const gr_list *list) {
    const gr_operand *operand = &list->operand;
    return operand->place == backend->memory && !operand->swapped &&
           ((uintptr_t)operand->data | (uintptr_t)list->stride) % (uintptr_t)operand->size == 0;
}

static bool selects(const gr_job *job) {
    return gr_is_quantile(job->recipe.finalizer[0]);
}

static int64_t results_of_output(const gr_job *job) {
    return selects(job) ? job->result_axis.length : 1;
}

static void plan_passes(const gr_job *job, bool is_frugal, passes *all) {
    const int64_t rows = gr_max(gr_space_size(&job->reduced), 1);
    const int64_t most = is_frugal ? FRUGAL_COUNT : GR_SLAB_ELEMENTS;
    const bool has_indices = gr_has_list(job->members, GR_INDICES);
    const int64_t entries = has_indices ? job->members->entries : 0;
    int64_t bytes_of_column = 0; // that one row takes when it is packed
    int64_t bytes_of_row = 0;
    for (int input = GR_FIRST_INPUT; input < job->operands; input++)
        if (must_pack(all->backend, job, input))
            *(gr_varies_in(&job->kept, input) ? &bytes_of_column : &bytes_of_row) +=
                job->operand[input].size;
    // With indices, the allowance for each label goes to packing the lists.
    int64_t budget = is_frugal ? GR_PACKED_BYTES / 4
                     : has_indices
                         ? GR_PACKED_BYTES
                         : GR_PACKED_BYTES + GR_PACKED_BYTES_PER_LABEL * gr_min(rows, most);
    // A quantile has no state, so it needs at least one column whole.
    if (selects(job))
        budget = gr_max(budget, (bytes_of_column + bytes_of_row) * gr_min(rows, most));
    all->rows = gr_min(gr_min(rows, most), budget / gr_max(bytes_of_column + bytes_of_row, 1));
    all->rows = bytes_of_column + bytes_of_row == 0 ? gr_min(rows, most) : all->rows;
    all->entries = most;
    all->has_parts = all->rows < rows || all->entries < entries;

    // The walks add only enclosures to their results' cells.
    const gr_recipe *recipe = &job->recipe;
    const bool walk_rounds =
        !recipe->adds_to_out || (recipe->traits.encloses && gr_is_real(recipe->result_type));
    all->needs_states = (all->has_parts || !walk_rounds) && !job->keeps_states;

    const int64_t result_bytes = all->needs_states ? gr_state_bytes(&job->recipe)
                                 : job->operand[GR_OUT].place != all->backend->memory
                                     ? job->operand[GR_OUT].size * results_of_output(job)
                                     : 0;
    // A second pass into the caller's array would cost a copy of it, which is the larger.
    const int64_t listed = recipe->adds_to_out && job->groups.spec.guards_out ? most : MOST_OUTPUTS;
    const int64_t outputs = gr_min(result_bytes > 0 ? RESULT_BYTES / result_bytes : listed, most);
    all->columns = gr_min(gr_space_size(&job->kept), outputs);
    if (bytes_of_column > 0)
        all->columns = gr_min(all->columns, (budget / all->rows - bytes_of_row) / bytes_of_column);
    all->window = gr_min(job->groups.spec.size, outputs / all->columns);
}

bool gr_can_fuse_segments(gr_backend *backend, const gr_job *job) {
    passes all = {.backend = backend};
    plan_passes(job, false, &all);
    return !all.has_parts && !all.needs_states && all.columns == gr_space_size(&job->kept);
}

// Readies `length` items of one of the lists, from `first` on.
static bool take_list(gr_scratch_list *scratch, const gr_job *job, int which, int64_t first,
                      int64_t length, gr_list *list, gr_error *error) {
    *list = job->members->list[which];
    list->operand.data += first * list->stride;
    const bool is_usable = list_is_at_hand(scratch->backend, list);
    if (which == GR_ENTRY_WEIGHTS || which == GR_ENTRY_MASK)
        return is_usable || gr_pack_list(scratch, job, list, length, list->type, error);
    const gr_type type = list->type == GR_INT32 ? GR_INT32 : GR_INT64;
    return (is_usable && list->type == type &&
            (list->stride == gr_type_size(type) || length < 2)) ||
           gr_pack_list(scratch, job, list, length, type, error);
}

static gr_integers integers_of(const gr_list *list) {
    return (gr_integers){list->operand.data, list->type == GR_INT64};
}

// Fills in `segments` for one pass over a part, and gives the part what lies along the entries.
static bool find_segments(const passes *all, gr_scratch_list *scratch, gr_job *part, share pass,
                          gr_segments *segments) {
    const gr_members *members = part->members;
    const bool has_indices = gr_has_list(members, GR_INDICES);
    const int64_t rows = gr_space_size(&part->reduced);
    const int64_t entries =
        has_indices ? gr_min(all->entries, members->entries - pass.first_entry) : rows;
    gr_list list;
    if (!take_list(scratch, part, GR_OFFSETS, pass.first_group, pass.groups + 1, &list, all->error))
        return false;
    *segments = (gr_segments){
        .offsets = integers_of(&list),
        .all_entries = members->entries,
        .first_entry = has_indices ? pass.first_entry : gr_first_position(part),
        .first_index = gr_first_position(part) - members->base,
        .groups = (uint32_t)pass.groups,
        .entries = rows > 0 ? (uint32_t)entries : 0,
        .rows = (uint32_t)rows,
        .mean_length = (uint32_t)gr_min(members->entries / part->groups.spec.size, entries),
        .are_sorted = members->are_sorted && rows == members->entries};
    for (int which = GR_INDICES; which < GR_LISTS && segments->entries > 0; which++) {
        if (!gr_has_list(members, which))
            continue;
        if (!take_list(scratch, part, which, pass.first_entry, entries, &list, all->error))
            return false;
        if (which == GR_INDICES) {
            segments->indices = integers_of(&list);
            continue;
        }
        list.operand.by_entry = true;
        const int input =
            gr_add_operand(part, which == GR_ENTRY_MASK ? GR_MISSING : GR_WEIGHTS, list.operand);
        part->reduced.dim[0].stride[input] = list.stride;
    }
    return true;
}

static bool run_pass(const passes *all, const gr_job *given, share pass) {
    gr_scratch_list scratch = {.backend = all->backend};
    gr_members sorted;
    gr_segments segments;
    GR_COPY_JOB(part, given);
    gr_order_by_position(&part);
    bool ok = true;
    if (!part.members) {
        ok = gr_sort_labels(&scratch, &part, pass.first_group, pass.groups, &sorted, all->error);
        part.members = &sorted;
        pass.first_group = 0;
    }
    for (int input = GR_FIRST_INPUT; ok && input < part.operands; input++)
        if (must_pack(all->backend, &part, input))
            ok = gr_pack_input(&scratch, &part, input, all->error);
    part.reduced.dim[0].extent = gr_space_size(&part.reduced);
    part.reduced.ndim = 1;
    if (ok && find_segments(all, &scratch, &part, pass, &segments)) {
        part.task = selects(&part) ? GR_SELECT : GR_REDUCE_SEGMENTS;
        part.segments = &segments;
        ok = selects(&part) ? gr_select_from_segments(all->backend, &part, all->error)
                            : all->backend->run_subjob(all->backend, &part, all->error);
    } else {
        ok = false;
    }
    gr_release_all(&scratch);
    return ok;
}

static bool run_parts(const passes *all, gr_job *section, share pass) {
    const int64_t entries =
        gr_has_list(section->members, GR_INDICES) ? section->members->entries : 0;
    gr_order_by_position(section);
    gr_cut parts;
    gr_cut_job(section, &(gr_limits){.length = all->rows}, &parts);
    for (int64_t index = 0; index < parts.slabs; index++) {
        GR_SLAB(part, section, &parts, index);
        for (pass.first_entry = 0; pass.first_entry < gr_max(entries, 1);
             pass.first_entry += all->entries) {
            if (!run_pass(all, &part, pass))
                return false;
            if (section->report)
                return true;
        }
    }
    return true;
}

// Runs the passes of some outputs. They go through scratch if they need states, or if the back end
// cannot reach them.
static bool run_section(const passes *all, gr_job *section, share pass) {
    gr_operand *out = &section->operand[GR_OUT];
    out->data += pass.first_group * section->group_step;
    const bool rounds = all->needs_states;
    if (!rounds && out->place == all->backend->memory)
        return run_parts(all, section, pass);

    GR_COPY_JOB(delivery, section);
    gr_add_dim(&delivery.kept, pass.groups)->stride[GR_OUT] = section->group_step;
    section->keeps_states |= rounds;
    section->group_step = gr_lay_out_per_output(
        section, GR_OUT, rounds ? gr_state_bytes(&section->recipe) : out->size);
    const int64_t bytes = section->group_step * pass.groups;
    if (selects(section)) {
        gr_add_dim(&delivery.kept, section->result_axis.length)->stride[GR_OUT] =
            section->result_axis.step;
        section->result_axis.step = bytes;
    }
    out->place = all->backend->memory;
    gr_scratch_list scratch = {.backend = all->backend};
    bool ok =
        gr_add_scratch(&scratch, section, bytes * results_of_output(section), section->keeps_states,
                       rounds ? "exact states" : "results", &out->data, all->error);
    gr_turn_to_outputs(&delivery, rounds ? GR_ROUND_STATES : GR_COPY, *out);
    ok = ok && run_parts(all, section, pass) &&
         (section->report || all->backend->run_subjob(all->backend, &delivery, all->error));
    gr_release_all(&scratch);
    return ok;
}

static bool run_passes(const passes *all, const gr_job *job) {
    const int64_t size = job->groups.spec.size;
    // The groups take one of a kernel's dimensions.
    const int dims = (int)gr_max(all->backend->limits.dims - 1, 0);
    gr_cut sections;
    gr_cut_between_outputs(job, all->columns, dims, &sections);
    if ((all->window < size || sections.slabs > 1) && !gr_may_take_passes(job, all->error))
        return false;
    for (int64_t first = 0; first < size; first += all->window) {
        for (int64_t index = 0; index < sections.slabs; index++) {
            GR_SLAB(section, job, &sections, index);
            if (!run_section(all, &section, (share){first, gr_min(all->window, size - first), 0}))
                return false;
            if (job->report)
                return true;
        }
    }
    return true;
}

// Sorts all labels at once. The host waits to hear of one out of range only when it must.
static bool sort_and_run(const passes *all, gr_job *job, const gr_job *given) {
    gr_scratch_list scratch = {.backend = all->backend};
    gr_members members;
    gr_flag flag;
    const bool checks_first = job->groups.spec.guards_out;
    bool ok = gr_open_flag(all->backend, job, &flag, all->error) &&
              gr_sort_labels(&scratch, job, 0, job->groups.spec.size, &members, all->error) &&
              gr_mark_flag(all->backend, &flag, all->error);
    job->members = &members;
    ok = ok && (checks_first || run_passes(all, job));
    ok = gr_check_label_range(all->backend, given, &flag, ok, all->error) &&
         (!checks_first || run_passes(all, job));
    job->members = NULL;
    gr_release_all(&scratch);
    return ok;
}

// Where positions are only needed to find the rows again, they are numbered as the rows lie.
static void renumber_rows(gr_job *job) {
    gr_drop_operand(job, GR_POSITIONS);
    gr_plan(job);
    job->operand[GR_POSITIONS] = gr_operand_at((char *)GR_POSITION_ORIGIN, GR_NOWHERE, 0);
    int64_t step = 1;
    for (int d = 0; d < job->reduced.ndim; d++) {
        job->reduced.dim[d].stride[GR_POSITIONS] = step;
        step *= job->reduced.dim[d].extent;
    }
}

static bool drive(gr_backend *backend, const gr_job *given, bool is_frugal, gr_error *error) {
    GR_COPY_JOB(job, given);
    job.fuses &= !is_frugal;
    if (!job.members && !job.recipe.traits.finds_positions)
        renumber_rows(&job);
    gr_order_by_position(&job);
    const gr_dim *rows = &job.reduced.dim[0];
    if (!gr_is_flat(&job.reduced, GR_POSITIONS) ||
        (rows->extent > 1 && rows->stride[GR_POSITIONS] != 1))
        return GR_FAIL(error, GR_VALUE_ERROR, "a chunk must span all labelled axes but the first");
    passes all = {.backend = backend, .error = error};
    plan_passes(&job, is_frugal, &all);
    if (all.has_parts && selects(&job))
        return GR_FAIL(error, GR_VALUE_ERROR,
                       "a quantile of groups takes at most %d labels or indices", GR_SLAB_ELEMENTS);
    const int64_t size = job.groups.spec.size;
    if (job.report)
        gr_report_line(job.report, "groups: %lld, %s, in %s", (long long)size,
                       job.members ? "walked by their offsets" : "sorted by label and then walked",
                       all.has_parts || all.window < size || all.columns < gr_space_size(&job.kept)
                           ? "several passes, of which the first is described"
                           : "one pass");
    if (job.members)
        return run_passes(&all, &job);
    if (!all.has_parts && size <= (is_frugal ? FRUGAL_COUNT : GR_SLAB_ELEMENTS))
        return sort_and_run(&all, &job, given);
    if (job.groups.spec.raises && !job.report && !gr_check_all_labels(backend, given, error))
        return false;
    job.groups.spec.raises = false;
    return run_passes(&all, &job);
}

bool gr_drive_segments(gr_backend *backend, const gr_job *job, gr_error *error) {
    // Results can be written twice, but nothing can be added to them or to states twice.
    return drive(backend, job, false, error) ||
           (error->kind == GR_MEMORY_ERROR && !job->keeps_states && !job->recipe.adds_to_out &&
            !selects(job) && drive(backend, job, true, error));
}
