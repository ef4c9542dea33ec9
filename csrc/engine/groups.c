#include "engine/groups.h"

#include <stdlib.h>

#include "numeric/float_mode.h"
#include "plan/plan.h"

enum {
    // A table that stays in the cache is worth more passes, if each has its own outputs to read...
    CACHED_TABLE_BYTES = 16 << 20,
    // ...and at least this many of them, which lie side by side in memory.
    FEWEST_OUTPUTS = 16,
    WIDEST_SPACING = 24,
    WORD = sizeof(int64_t),
};

void gr_show_groups(gr_job *job) {
    if (job->task == GR_GROUP)
        job->kept.dim[job->kept.ndim++] =
            (gr_dim){job->groups.size, {[GR_OUT] = job->groups.out_stride}};
}

void gr_hide_groups(gr_job *job) {
    if (job->task == GR_GROUP)
        job->groups.out_stride = job->kept.dim[--job->kept.ndim].stride[GR_OUT];
}

gr_edges gr_edges_of(const uint64_t *bits, gr_type type, int64_t bins) {
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    gr_edges edges = {bits,
                      type,
                      GR_GUESS_UNIT / 2,
                      0,
                      gr_nearest_double(type, bits[0]),
                      gr_nearest_double(type, bits[bins]),
                      0};
    edges.scale = (double)bins / (edges.high - edges.low);
    if (edges.scale > 0 && gr_is_finite(edges.scale) && bins <= INT32_MAX) {
        int64_t margin = 0;
        for (int64_t i = 0; i <= bins; i++)
            margin = gr_max(margin,
                            llabs((int64_t)gr_guess_bin(&edges, gr_nearest_double(type, bits[i])) -
                                  i * GR_GUESS_UNIT));
        edges.margin = (uint32_t)gr_min(margin, edges.margin);
        edges.clear_width = (uint32_t)gr_max(GR_GUESS_UNIT - 2 * (int64_t)edges.margin - 1, 0);
    }
    gr_restore_float_mode(&callers);
    return edges;
}

static void choose_slots(gr_job *job) {
    const gr_recipe *recipe = &job->recipe;
    gr_groups *groups = &job->groups;
    // A bin takes 24 bits and its spacing less one, from every element.
    int spacing = gr_leading_zeros((uint64_t)gr_max(gr_space_size(&job->reduced) - 1, 1)) - 24;
    bool narrow = recipe->accumulator == GR_REAL_SUM && recipe->x_type != GR_FLOAT64;
    groups->counts = recipe->finish[0] == GR_MEAN || recipe->accumulator == GR_MOMENTS;
    if (recipe->accumulator == GR_COUNT || gr_selects(recipe)) {
        groups->kind = gr_selects(recipe) ? GR_SLOT_EXTREME : GR_SLOT_COUNT;
        groups->words = 1;
    } else if (narrow && spacing > 0 && !groups->density) {
        groups->kind = GR_SLOT_BINS;
        groups->spacing = (uint32_t)gr_min(spacing, WIDEST_SPACING);
        groups->over_spacing = (1 << 16) / groups->spacing + 1;
        groups->words = GR_FIRST_LIMB + (int)gr_ceil_div(GR_FLOAT32_POSITIONS, groups->spacing);
    } else {
        groups->kind = GR_SLOT_STATE;
        groups->words = gr_state_words(recipe);
    }
}

// A pass takes one section of the outputs, and one window of the groups.
typedef struct {
    gr_cut sections;
    int64_t window, count;
} passes;

static void plan_passes(gr_job *job, passes *all) {
    choose_slots(job);
    int64_t slot_bytes = (int64_t)job->groups.words * WORD;
    int64_t size = gr_max(job->groups.size, 1);
    gr_limits limits = {.outputs = gr_max(CACHED_TABLE_BYTES / slot_bytes / size, FEWEST_OUTPUTS)};
    gr_cut_job(job, &limits, &all->sections);
    for (int d = 0; d < job->kept.ndim; d++)
        slot_bytes *= all->sections.kept[d];
    int64_t windows = gr_ceil_div(size, GR_TABLE_BUDGET / slot_bytes);
    all->window = gr_ceil_div(size, windows);
    all->count = job->groups.size == 0 ? 0 : all->sections.slabs * gr_ceil_div(size, all->window);
}

// Makes `pass` add into a table that has yet to be allocated. Returns its bytes.
static int64_t aim_at_table(const gr_backend *backend, gr_job *pass, int64_t first,
                            int64_t window) {
    gr_groups *groups = &pass->groups;
    int slot_words = backend->interleaves_slots ? 1 : groups->words;
    pass->task = GR_ADD_TO_GROUPS;
    pass->operand[GR_OUT].place = backend->memory;
    groups->first = first;
    groups->window = (uint32_t)window;
    groups->group_stride =
        (uint32_t)(gr_lay_out_per_output(pass, GR_OUT, slot_words * WORD) / WORD);
    groups->word_stride = backend->interleaves_slots ? groups->group_stride * groups->window : 1;
    return gr_space_size(&pass->kept) * window * groups->words * WORD;
}

// A job with one output for each slot of a pass's table, which is its GR_X.
static void list_slots(const gr_job *section, const gr_job *pass, gr_task task, gr_job *slots) {
    const gr_groups *groups = &pass->groups;
    gr_job_copy(slots, section);
    for (int operand = 0; operand < GR_OPERANDS; operand++)
        if (operand != GR_OUT || task != GR_ROUND_GROUPS)
            gr_drop_operand(slots, operand);
    slots->task = task;
    slots->groups = *groups;
    slots->reduced.ndim = 0;
    slots->operand[GR_X] = pass->operand[GR_OUT];
    gr_lay_out_per_output(slots, GR_X, slots->operand[GR_X].size);
    gr_dim *dim = &slots->kept.dim[slots->kept.ndim++];
    *dim = (gr_dim){groups->window, {[GR_X] = (int64_t)groups->group_stride * WORD}};
    if (task == GR_ROUND_GROUPS) {
        dim->stride[GR_OUT] = groups->out_stride;
        slots->operand[GR_OUT].data += groups->first * groups->out_stride;
    }
    if (groups->shares_counts) {
        slots->operand[GR_Y] = slots->operand[GR_X];
        dim->stride[GR_Y] = dim->stride[GR_X];
    }
    if (groups->density) {
        slots->operand[GR_POSITIONS] =
            (gr_operand){.data = (char *)GR_POSITION_ORIGIN + groups->first, .place = GR_NOWHERE};
        dim->stride[GR_POSITIONS] = 1;
    }
    gr_plan(slots);
}

static bool add_to_table(gr_backend *backend, const gr_job *pass, gr_error *error) {
    if (pass->groups.kind != GR_SLOT_STATE || pass->groups.window == 0 ||
        gr_space_size(&pass->reduced) <= GR_SLAB_ELEMENTS)
        return gr_run_slabs(backend, pass, error);
    gr_job carry;
    list_slots(pass, pass, GR_CARRY_GROUPS, &carry);
    gr_cut cut;
    gr_cut_job(pass, &(gr_limits){.elements = GR_SLAB_ELEMENTS}, &cut);
    for (int64_t index = 0; index < cut.slabs; index++) {
        gr_job slab;
        gr_slab(pass, &cut, index, &slab);
        if (!gr_run_slabs(backend, &slab, error) || !gr_run_slabs(backend, &carry, error))
            return false;
    }
    return true;
}

static bool copy_items(gr_backend *backend, const gr_job *like, gr_operand to, gr_operand from,
                       int64_t count, gr_error *error) {
    gr_job copy;
    gr_job_init(&copy);
    copy.stream = like->stream;
    copy.operand[GR_OUT] = to;
    copy.kept.ndim = 1;
    copy.kept.dim[0] = (gr_dim){count, {[GR_OUT] = to.size}};
    gr_turn_to_outputs(&copy, GR_COPY, (gr_operand){from.data, from.place, from.size, false});
    copy.operand[GR_X].swapped = from.swapped;
    return gr_run_slabs(backend, &copy, error);
}

static bool check_labels(gr_backend *backend, const gr_job *job, gr_error *error) {
    uint64_t fault = 0;
    if (job->groups.raises &&
        !copy_items(backend, job, (gr_operand){(char *)&fault, GR_ON_HOST, WORD, false},
                    (gr_operand){(char *)job->groups.fault, backend->memory, WORD, false}, 1,
                    error))
        return false;
    if (fault == 0)
        return true;
    int64_t position = (int64_t)~fault;
    int role = gr_has(job, GR_Y) ? GR_Y : GR_X;
    const int64_t *stride = job->reduced.dim[0].stride;
    gr_operand label = job->operand[role];
    // Labels are 1-D, so positions run up or down by one.
    label.data += (position + GR_POSITION_ORIGIN - (intptr_t)job->operand[GR_POSITIONS].data) *
                  stride[GR_POSITIONS] * stride[role];
    uint64_t bits = 0;
    if (!copy_items(backend, job, (gr_operand){(char *)&bits, GR_ON_HOST, label.size, false}, label,
                    1, error))
        return false;
    gr_unrounded value = gr_unrounded_of_integer(job->groups.label_type, bits);
    return GR_FAIL(error, GR_INDEX_ERROR,
                   "label %s%llu, at position %lld, is out of range for %lld groups",
                   value.negative ? "-" : "", (unsigned long long)value.significand,
                   (long long)(job->groups.origin + position), (long long)job->groups.size);
}

static bool run_pass(gr_backend *backend, const gr_job *section, int64_t first, int64_t window,
                     gr_error *error) {
    gr_job pass;
    gr_job_copy(&pass, section);
    int64_t bytes = aim_at_table(backend, &pass, first, window);
    char *table = NULL;
    if (!backend->allocate_zeros(backend, bytes + WORD + WORD, &table, error))
        return false;
    pass.groups.fault = (uint64_t *)(table + bytes + WORD);
    pass.operand[GR_OUT].data = table;
    pass.groups.table = (int64_t *)table;
    if (backend->interleaves_slots)
        pass.groups.words_in_use = (uint32_t *)(table + bytes);
    pass.groups.shares_counts =
        backend->interleaves_slots && pass.groups.counts && !gr_is_masked(&pass);
    gr_job slots;
    list_slots(section, &pass, GR_ROUND_GROUPS, &slots);
    // Rounding writes nothing after a fault. Unless it is staged, it can be queued before the wait.
    bool checks_first =
        slots.operand[GR_OUT].place != backend->memory || backend->memory == GR_ON_HOST;
    bool ok = add_to_table(backend, &pass, error) &&
              (!checks_first || check_labels(backend, &pass, error)) &&
              gr_run_slabs(backend, &slots, error) &&
              (checks_first || check_labels(backend, &pass, error));
    backend->release(backend, table);
    return ok;
}

// With no window, it only looks at the labels. With one, it adds up all bins.
static bool run_early_pass(gr_backend *backend, const gr_job *job, char *table, int window,
                           gr_error *error) {
    gr_job pass;
    gr_job_copy(&pass, job);
    aim_at_table(backend, &pass, 0, window);
    pass.operand[GR_OUT].data = table;
    pass.groups.table = (int64_t *)table;
    pass.groups.all_in_one = true;
    return add_to_table(backend, &pass, error);
}

// What must be ready before the first pass. `extras` has room for the fault, a slot and the edges.
static bool prepare_passes(gr_backend *backend, gr_job *job, const passes *all, char *extras,
                           gr_error *error) {
    gr_groups *groups = &job->groups;
    groups->fault = (uint64_t *)extras;
    if (groups->edges.bits) {
        gr_operand edges = {extras + (ptrdiff_t)(1 + groups->words) * WORD, backend->memory, WORD,
                            false};
        if (!copy_items(backend, job, edges,
                        (gr_operand){(char *)groups->edges.bits, GR_ON_HOST, WORD, false},
                        groups->size + 1, error))
            return false;
        groups->edges.bits = (const uint64_t *)edges.data;
    }
    // Every label is checked before any result is written.
    if (groups->raises && all->count != 1) {
        if (!run_early_pass(backend, job, extras, 0, error) || !check_labels(backend, job, error))
            return false;
        groups->raises = false;
    }
    if (groups->density) {
        groups->total = (const int64_t *)(extras + WORD);
        if (!run_early_pass(backend, job, extras + WORD, 1, error))
            return false;
    }
    return true;
}

static bool run_passes(gr_backend *backend, const gr_job *job, const passes *all, gr_error *error) {
    for (int64_t index = 0; index < all->count; index++) {
        gr_job section;
        gr_slab(job, &all->sections, index % all->sections.slabs, &section);
        int64_t first = index / all->sections.slabs * all->window;
        if (!run_pass(backend, &section, first, gr_min(all->window, job->groups.size - first),
                      error))
            return false;
    }
    return true;
}

bool gr_drive_groups(gr_backend *backend, const gr_job *job, gr_error *error) {
    gr_job own;
    gr_job_copy(&own, job);
    passes all;
    plan_passes(&own, &all);
    if (!job->groups.edges.bits && (!job->groups.raises || all.count == 1))
        return run_passes(backend, &own, &all, error);
    int64_t words = 1 + own.groups.words + (job->groups.edges.bits ? job->groups.size + 1 : 0);
    char *extras = NULL;
    if (!backend->allocate_zeros(backend, words * WORD, &extras, error))
        return false;
    bool ok = prepare_passes(backend, &own, &all, extras, error) &&
              run_passes(backend, &own, &all, error);
    backend->release(backend, extras);
    return ok;
}

void gr_report_groups(const gr_backend *backend, const gr_job *job, gr_job *first,
                      gr_report *report) {
    gr_job own;
    gr_job_copy(&own, job);
    passes all;
    plan_passes(&own, &all);
    gr_slab(&own, &all.sections, 0, first);
    int64_t bytes = aim_at_table(backend, first, 0, all.window);
    gr_report_line(
        report,
        "groups: %lld, in %lld pass(es), each with a table of %lld bytes: %d word(s) a result",
        (long long)job->groups.size, (long long)all.count, (long long)bytes, own.groups.words);
}
