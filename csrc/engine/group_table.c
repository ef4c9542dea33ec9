// Each pass clears a table, adds the elements to it, checks the labels and rounds the slots.
#include "engine/group_table.h"

#include "engine/initial.h"
#include "engine/subjobs.h"
#include "plan/flag.h"
#include "plan/plan.h"

enum {
    // A table that stays in the cache is worth more passes, if each pass has outputs of its own to
    // read, and enough of them side by side in memory.
    CACHED_TABLE_BYTES = 16 << 20,
    FEWEST_OUTPUTS = 16,
    WIDEST_SPACING = 24,
    WORD = sizeof(int64_t),
    FEWEST_COUNTS_IN_RESULTS = 1 << 16, // a smaller table costs no more than a word for faults does
};

static gr_slot_format slot_format_of(const gr_job *job) {
    const gr_recipe *recipe = &job->recipe;
    gr_slot_format slot = {0};
    // An element adds up to 23 + spacing bits to a bin, so more elements need a narrower spacing.
    int spacing = gr_leading_zeros((uint64_t)gr_max(gr_space_size(&job->reduced) - 1, 1)) - 24;
    bool narrow =
        recipe->traits.sums == 1 && gr_is_real(recipe->x_type) && recipe->x_type != GR_FLOAT64;
    slot.counts = recipe->finalizer[0] == GR_MEAN || recipe->traits.squares ||
                  (recipe->fills && !recipe->traits.selects && !recipe->traits.compares);
    if (recipe->traits.compares || recipe->traits.selects) {
        slot.kind = recipe->traits.selects ? GR_SLOT_EXTREME : GR_SLOT_COUNT;
        slot.words = 1;
    } else if (narrow && spacing > 0 && !job->groups.spec.density) {
        slot.kind = GR_SLOT_BINS;
        slot.spacing = (uint32_t)gr_min(spacing, WIDEST_SPACING);
        slot.over_spacing = (1 << 16) / slot.spacing + 1;
        slot.words = GR_FIRST_LIMB + (int)gr_ceil_div(GR_FLOAT32_POSITIONS, slot.spacing);
    } else {
        slot.kind = GR_SLOT_STATE;
        slot.words = recipe->state_words;
    }
    return slot;
}

// A pass takes some of the outputs, which are one slab of `sections`, and one window of the groups.
typedef struct {
    gr_cut sections;
    int64_t window, count;
} passes;

static void plan_passes(const gr_job *job, passes *all) {
    int64_t slot_bytes = (int64_t)job->groups.slot.words * WORD;
    int64_t size = gr_max(job->groups.spec.size, 1);
    gr_limits limits = {.outputs = gr_max(CACHED_TABLE_BYTES / slot_bytes / size, FEWEST_OUTPUTS)};
    gr_cut_job(job, &limits, &all->sections);
    for (int d = 0; d < job->kept.ndim; d++)
        slot_bytes *= all->sections.kept[d];
    int64_t windows = gr_ceil_div(size, GR_TABLE_BUDGET / slot_bytes);
    all->window = gr_ceil_div(size, windows);
    all->count =
        job->groups.spec.size == 0 ? 0 : all->sections.slabs * gr_ceil_div(size, all->window);
}

// Makes `pass` add into a table that has yet to be allocated. Returns its bytes.
static int64_t aim_at_table(const gr_backend *backend, gr_job *pass, int64_t first,
                            int64_t window) {
    gr_groups *groups = &pass->groups;
    int slot_words = backend->interleaves_slots ? 1 : groups->slot.words;
    pass->task = GR_ADD_TO_GROUPS;
    pass->operand[GR_OUT].place = backend->memory;
    groups->table.first = first;
    groups->table.window = (uint32_t)window;
    groups->table.group_stride =
        (uint32_t)(gr_lay_out_per_output(pass, GR_OUT, slot_words * WORD) / WORD);
    groups->table.word_stride =
        backend->interleaves_slots ? groups->table.group_stride * groups->table.window : 1;
    return gr_space_size(&pass->kept) * window * groups->slot.words * WORD;
}

// Turns `slots`, a copy of the job that the pass was made from, into a job with one output for each
// slot of the pass's table.
static void list_slots(gr_job *slots, const gr_job *pass, gr_task task) {
    const gr_table *table = &pass->groups.table;
    gr_drop_inputs(slots);
    slots->task = task;
    slots->groups = pass->groups;
    slots->reduced.ndim = 0;
    slots->operand[GR_VALUES] = pass->operand[GR_OUT];
    gr_lay_out_per_output(slots, GR_VALUES, slots->operand[GR_VALUES].size);
    gr_dim *dim = gr_add_dim(&slots->kept, table->window);
    dim->stride[GR_VALUES] = (int64_t)table->group_stride * WORD;
    if (task == GR_ROUND_GROUPS) {
        dim->stride[GR_OUT] = pass->group_step;
        slots->operand[GR_OUT].data += table->first * pass->group_step;
    } else {
        gr_drop_operand(slots, GR_OUT);
    }
    // A density needs the number of its bin, to find its width.
    if (pass->groups.spec.density) {
        slots->operand[GR_POSITIONS] =
            gr_operand_at((char *)GR_POSITION_ORIGIN + table->first, GR_NOWHERE, 0);
        dim->stride[GR_POSITIONS] = 1;
    }
    gr_plan(slots);
}

// The limbs of a state take one slab's elements, so a longer job carries them between its slabs.
static bool add_to_table(gr_backend *backend, const gr_job *pass, gr_error *error) {
    if (pass->groups.slot.kind != GR_SLOT_STATE || pass->groups.table.window == 0 ||
        gr_space_size(&pass->reduced) <= GR_SLAB_ELEMENTS)
        return gr_run_slabs(backend, pass, error);
    GR_COPY_JOB(carry, pass);
    list_slots(&carry, pass, GR_CARRY_GROUPS);
    gr_cut cut;
    gr_cut_job(pass, &(gr_limits){.elements = GR_SLAB_ELEMENTS}, &cut);
    for (int64_t index = 0; index < cut.slabs; index++) {
        GR_SLAB(slab, pass, &cut, index);
        if (!gr_run_slabs(backend, &slab, error) || !gr_run_slabs(backend, &carry, error))
            return false;
    }
    return true;
}

// Returns the label at a position. The dimensions need not be in the order of the positions.
static gr_operand label_at(const gr_job *job, int64_t position) {
    GR_COPY_JOB(ordered, job);
    gr_order_by_position(&ordered);
    gr_operand label = ordered.operand[GR_LABELS];
    int64_t rest = position - gr_first_position(&ordered);
    for (int d = ordered.reduced.ndim - 1; d >= 0 && rest > 0; d--) {
        const int64_t *stride = ordered.reduced.dim[d].stride;
        label.data += rest / stride[GR_POSITIONS] * stride[GR_LABELS];
        rest %= stride[GR_POSITIONS];
    }
    return label;
}

static bool check_labels(gr_backend *backend, const gr_job *job, gr_error *error) {
    uint64_t fault = 0;
    if (!gr_read_element(backend, job,
                         gr_operand_at(job->groups.table.fault, backend->memory, WORD), &fault,
                         error))
        return false;
    if (fault == 0)
        return true;
    const int64_t position = (int64_t)~fault;
    uint64_t bits = 0;
    if (!gr_read_element(backend, job, label_at(job, position), &bits, error))
        return false;
    gr_unrounded value = gr_unrounded_of_integer(job->groups.spec.label_type, bits);
    return GR_FAIL(error, GR_INDEX_ERROR,
                   "label %s%llu, at position %lld, is out of range for %lld groups",
                   value.negative ? "-" : "", (unsigned long long)value.significand,
                   (long long)position, (long long)job->groups.spec.size);
}

// A dense vector of int64 counts is its own table, unless a bad label must leave it as it was.
static bool counts_in_results(const gr_backend *backend, const gr_job *job) {
    const gr_grouping *spec = &job->groups.spec;
    return job->groups.slot.kind == GR_SLOT_COUNT && job->recipe.result_type == GR_INT64 &&
           !job->recipe.fills && !job->keeps_states && !spec->density &&
           !(spec->raises && spec->guards_out) && spec->size >= FEWEST_COUNTS_IN_RESULTS &&
           job->operand[GR_OUT].place == backend->memory && gr_space_size(&job->kept) == 1 &&
           job->group_step == WORD;
}

static bool run_pass(gr_backend *backend, const gr_job *section, int64_t first, int64_t window,
                     gr_error *error) {
    GR_COPY_JOB(pass, section);
    const bool rounds = !counts_in_results(backend, section);
    const int64_t bytes = aim_at_table(backend, &pass, first, window) * rounds;
    char *scratch = NULL;
    if (!backend->allocate(backend, bytes + WORD + WORD, true, &scratch, error))
        return false;
    pass.groups.table.fault = (uint64_t *)(scratch + bytes + WORD);
    pass.operand[GR_OUT].data = rounds ? scratch : section->operand[GR_OUT].data + first * WORD;
    pass.groups.table.start = (int64_t *)pass.operand[GR_OUT].data;
    if (backend->interleaves_slots)
        pass.groups.table.words_in_use = (uint32_t *)(scratch + bytes);
    pass.groups.table.shares_counts =
        backend->interleaves_slots && pass.groups.slot.counts && !gr_is_masked(&pass);
    GR_COPY_JOB(slots, section);
    list_slots(&slots, &pass, GR_ROUND_GROUPS);
    // Rounding on a GPU writes nothing after a bad label, so it can be queued before the host waits
    // to check the labels. Results on the host need the check first.
    const bool checks_first =
        slots.operand[GR_OUT].place != backend->memory || backend->memory == GR_ON_HOST;
    gr_flag bad_label;
    bool ok = gr_open_flag(backend, &pass, &bad_label, error) &&
              (rounds || gr_run_on_words(backend, &pass, GR_FILL, window, error)) &&
              add_to_table(backend, &pass, error) && gr_mark_flag(backend, &bad_label, error) &&
              (!rounds || checks_first || gr_run_slabs(backend, &slots, error));
    ok = gr_close_flag(backend, &bad_label, ok, error) &&
         (!bad_label.is_set || check_labels(backend, &pass, error)) &&
         (!rounds || !checks_first || gr_run_slabs(backend, &slots, error));
    backend->release(backend, scratch);
    return ok;
}

// Runs a pass before the others. With a window of 0 it only checks the labels. With a window of 1
// it adds up all bins, which gives the total that a density is divided by.
static bool run_early_pass(gr_backend *backend, const gr_job *job, char *table, int window,
                           gr_error *error) {
    GR_COPY_JOB(pass, job);
    aim_at_table(backend, &pass, 0, window);
    pass.operand[GR_OUT].data = table;
    pass.groups.table.start = (int64_t *)table;
    pass.groups.table.all_in_one = true;
    return add_to_table(backend, &pass, error);
}

bool gr_check_all_labels(gr_backend *backend, const gr_job *job, gr_error *error) {
    GR_COPY_JOB(check, job);
    gr_drop_operand(&check, GR_WEIGHTS);
    check.groups.slot = (gr_slot_format){.kind = GR_SLOT_COUNT, .words = 1};
    char *fault = NULL;
    if (!backend->allocate(backend, WORD, true, &fault, error))
        return false;
    check.groups.table.fault = (uint64_t *)fault;
    const bool ok =
        run_early_pass(backend, &check, fault, 0, error) && check_labels(backend, &check, error);
    backend->release(backend, fault);
    return ok;
}

static bool run_passes(gr_backend *backend, const gr_job *job, const passes *all, gr_error *error) {
    for (int64_t index = 0; index < all->count; index++) {
        GR_SLAB(section, job, &all->sections, index % all->sections.slabs);
        int64_t first = index / all->sections.slabs * all->window;
        if (!run_pass(backend, &section, first, gr_min(all->window, job->groups.spec.size - first),
                      error))
            return false;
    }
    return true;
}

static bool describe_passes(gr_backend *backend, const gr_job *job, const passes *all,
                            gr_error *error) {
    GR_SLAB(first, job, &all->sections, 0);
    const int64_t bytes = aim_at_table(backend, &first, 0, all->window);
    gr_report_line(
        job->report,
        "groups: %lld, in %lld pass(es), each with a table of %lld bytes: %d word(s) a result",
        (long long)job->groups.spec.size, (long long)all->count, (long long)bytes,
        job->groups.slot.words);
    return gr_run_slabs(backend, &first, error);
}

static bool find_densities(gr_backend *backend, gr_job *job, const passes *all, gr_error *error) {
    char *total = NULL;
    if (!backend->allocate(backend, (int64_t)job->groups.slot.words * WORD, true, &total, error))
        return false;
    job->groups.table.total = (const int64_t *)total;
    const bool ok =
        run_early_pass(backend, job, total, 1, error) && run_passes(backend, job, all, error);
    backend->release(backend, total);
    return ok;
}

double gr_table_cost(const gr_backend *backend, const gr_job *given) {
    GR_COPY_JOB(job, given);
    job.groups.slot = slot_format_of(given);
    passes all;
    plan_passes(&job, &all);
    const gr_group_costs *costs = backend->group_costs;
    const bool squares = job.recipe.traits.squares;
    const int kind = squares ? GR_SLOT_KINDS : (int)job.groups.slot.kind;
    const double size = (double)job.groups.spec.size;
    const double columns = (double)gr_space_size(&job.kept);
    // A thread or a block takes about eight columns at a time.
    const double far = fmax(0, 1 - costs->table.near_slots[kind] / (size * fmin(columns, 8)));
    return (double)all.count * costs->table.pass[squares] +
           size * columns * job.groups.slot.words * costs->table.word +
           (double)gr_space_size(&job.reduced) * columns *
               (ceil(size / (double)all.window) * costs->table.element[kind] +
                far * costs->table.far_element[kind]);
}

bool gr_drive_table(gr_backend *backend, const gr_job *given, gr_error *error) {
    GR_COPY_JOB(job, given);
    job.groups.slot = slot_format_of(given);
    passes all;
    plan_passes(&job, &all);
    if (all.count > 1 && !gr_may_take_passes(&job, error))
        return false;
    if (job.report)
        return describe_passes(backend, &job, &all, error);
    // Every label is checked before any result is written.
    if (job.groups.spec.raises && all.count != 1) {
        if (!gr_check_all_labels(backend, &job, error))
            return false;
        job.groups.spec.raises = false;
    }
    return job.groups.spec.density ? find_densities(backend, &job, &all, error)
                                   : run_passes(backend, &job, &all, error);
}
