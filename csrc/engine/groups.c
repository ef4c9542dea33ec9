// Chooses among the plans of a grouped reduction, and readies what all need.
#include "engine/drivers.h"

#include "engine/group_table.h"
#include "engine/scatter.h"
#include "engine/settings.h"
#include "engine/sort.h"
#include "engine/subjobs.h"
#include "plan/terms.h"

// A slot has no room for a weight or a position, and the key of an integer cannot show that its
// group is empty.
static bool fits_table(const gr_job *job) {
    const gr_recipe *recipe = &job->recipe;
    return !job->members && !recipe->traits.weighs && !recipe->traits.finds_positions &&
           !(recipe->traits.selects && !gr_is_real(recipe->x_type) &&
             (recipe->fills || gr_is_real(recipe->result_type)));
}

static double sorting_cost(const gr_backend *backend, const gr_job *job) {
    // A count of labels is the first step of sorting them, and a density needs all bins at once.
    if (!job->members && (!gr_has(job, GR_VALUES) || job->groups.spec.density))
        return INFINITY;
    const gr_recipe *recipe = &job->recipe;
    const gr_group_costs *costs = backend->group_costs;
    const double labels = (double)gr_space_size(&job->reduced);
    const double columns = (double)gr_space_size(&job->kept);
    const double bytes = labels * columns * job->operand[GR_VALUES].size;
    const double missed = fmax(0, 1 - backend->cache_bytes / bytes) * (1 + recipe->traits.weighs);
    const double size = (double)job->groups.spec.size;
    const double far = fmax(0, 1 - costs->table.near_slots[GR_SLOT_COUNT] / size);
    const bool has_two = recipe->traits.sums == 2;
    const bool packs = !job->fuses && gr_must_pack(backend, job, GR_VALUES);
    return costs->sorted.start +
           labels * (costs->sorted.label + far * costs->sorted.far_label +
                     missed * costs->sorted.missed_row + columns * costs->sorted.element[has_two]) +
           bytes * (costs->sorted.byte + packs * costs->packed_byte) +
           size * (costs->sorted.group +
                   columns * costs->sorted.output[has_two && recipe->finalizer[0] != GR_DOT]);
}

typedef struct {
    gr_group_plan plan;
    double cost;
} choice;

// A test may force a plan, which is then taken wherever it can do the job.
static choice best_plan(const gr_backend *backend, const gr_job *job) {
    const double cost[GR_GROUP_PLANS] = {
        [GR_FASTEST_PLAN] = INFINITY,
        [GR_TABLE_PLAN] = fits_table(job) ? gr_table_cost(backend, job) : INFINITY,
        [GR_SORTED_PLAN] = sorting_cost(backend, job),
        [GR_SCATTER_PLAN] = gr_scatter_cost(backend, job)};
    gr_group_plan best = gr_forced_group_plan();
    if (cost[best] != INFINITY)
        return (choice){best, 0};
    best = cost[GR_TABLE_PLAN] < cost[GR_SORTED_PLAN] ? GR_TABLE_PLAN : GR_SORTED_PLAN;
    best = cost[GR_SCATTER_PLAN] < cost[best] ? GR_SCATTER_PLAN : best;
    return (choice){best, cost[best]};
}

static gr_task task_of(gr_group_plan plan) {
    return plan == GR_SCATTER_PLAN ? GR_SCATTER : GR_REDUCE_SEGMENTS;
}

// A compiled kernel is made for the job as it is now, so its driver must keep that layout. The back
// end plans no subjob of these tasks again.
static const char *why_layout_changes(gr_backend *backend, const gr_job *job) {
    const bool needs_order = job->members || job->recipe.traits.finds_positions;
    if (job->reduced.ndim > 1 || (needs_order && job->reduced.dim[0].stride[GR_POSITIONS] < 0))
        return "the labelled axes do not merge, or run backwards";
    for (int input = GR_FIRST_INPUT; input < job->operands; input++)
        if (!job->operand[input].terms && gr_must_pack(backend, job, input))
            return "an array is on the host, unaligned or byte-swapped";
    return job->task == GR_SCATTER || gr_can_fuse_segments(backend, job)
               ? NULL
               : "the groups take several passes, or exact states";
}

// The sort tells of the inputs that it reads itself.
static void report_terms(const gr_job *job, gr_group_plan plan, const char *why_not_fused) {
    GR_COPY_JOB(shown, job);
    shown.task = task_of(plan);
    if (plan == GR_SORTED_PLAN && !job->members)
        gr_drop_sorted_inputs(&shown);
    gr_report_terms(&shown, why_not_fused);
    if (!why_not_fused)
        gr_report_line(job->report, "formula: compiled");
}

// A table takes terms slab by slab, as a plain reduction does. The other plans read them in any
// order, so they pack them unless a compiled kernel is ready, and that can change which is the
// best.
static bool fuse_if_ready(gr_backend *backend, gr_job *job, choice *best, gr_error *error) {
    GR_COPY_JOB(fused, job);
    fused.fuses = true;
    const choice other = best_plan(backend, &fused);
    fused.task = task_of(other.plan);
    const char *why_not = other.plan == GR_TABLE_PLAN || other.cost > best->cost
                              ? "that is the quicker way here"
                              : why_layout_changes(backend, &fused);
    if (!why_not &&
        !backend->find_fused_kernel(backend, &fused, &job->fused_kernel, &why_not, error))
        return false;
    job->fuses = job->fused_kernel != NULL;
    if (job->fuses)
        *best = other;
    if (job->report && best->plan != GR_TABLE_PLAN)
        report_terms(job, best->plan, why_not);
    return true;
}

static bool drive_best_plan(gr_backend *backend, const gr_job *given, gr_error *error) {
    static gr_driver *const drivers[GR_GROUP_PLANS] = {[GR_TABLE_PLAN] = gr_drive_table,
                                                       [GR_SORTED_PLAN] = gr_drive_segments,
                                                       [GR_SCATTER_PLAN] = gr_drive_scatter};
    choice best = best_plan(backend, given);
    if (!backend->find_fused_kernel || !gr_has_terms(given))
        return drivers[best.plan](backend, given, error);
    GR_COPY_JOB(job, given);
    return fuse_if_ready(backend, &job, &best, error) && drivers[best.plan](backend, &job, error);
}

bool gr_drive_groups(gr_backend *backend, const gr_job *job, gr_error *error) {
    const gr_edges *edges = &job->groups.spec.edges;
    if (!edges->bits || backend->memory == GR_ON_HOST || job->report)
        return drive_best_plan(backend, job, error);
    gr_scratch_list scratch = {.backend = backend};
    gr_list copy = {gr_operand_at((void *)edges->bits, GR_ON_HOST, sizeof *edges->bits),
                    sizeof *edges->bits, GR_UINT64};
    GR_COPY_JOB(working, job);
    bool ok = gr_pack_list(&scratch, job, &copy, job->groups.spec.size + 1, GR_UINT64, error);
    working.groups.spec.edges.bits = (const uint64_t *)copy.operand.data;
    ok = ok && drive_best_plan(backend, &working, error);
    gr_release_all(&scratch);
    return ok;
}
