// Chooses among the plans of a grouped reduction, and readies what all need.
#include "engine/drivers.h"

#include "engine/group_table.h"
#include "engine/scatter.h"
#include "engine/settings.h"
#include "engine/subjobs.h"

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
    return costs->sorted.start +
           labels * (costs->sorted.label + far * costs->sorted.far_label +
                     missed * costs->sorted.missed_row + columns * costs->sorted.element[has_two]) +
           bytes *
               (costs->sorted.byte + gr_must_pack(backend, job, GR_VALUES) * costs->packed_byte) +
           size * (costs->sorted.group +
                   columns * costs->sorted.output[has_two && recipe->finalizer[0] != GR_DOT]);
}

// A test may force a plan, which is then taken wherever it can do the job.
static bool drive_best_plan(gr_backend *backend, const gr_job *job, gr_error *error) {
    static gr_driver *const drivers[GR_GROUP_PLANS] = {[GR_TABLE_PLAN] = gr_drive_table,
                                                       [GR_SORTED_PLAN] = gr_drive_segments,
                                                       [GR_SCATTER_PLAN] = gr_drive_scatter};
    const double cost[GR_GROUP_PLANS] = {
        [GR_FASTEST_PLAN] = INFINITY,
        [GR_TABLE_PLAN] = fits_table(job) ? gr_table_cost(backend, job) : INFINITY,
        [GR_SORTED_PLAN] = sorting_cost(backend, job),
        [GR_SCATTER_PLAN] = gr_scatter_cost(backend, job)};
    gr_group_plan best = gr_forced_group_plan();
    if (cost[best] == INFINITY) {
        best = cost[GR_TABLE_PLAN] < cost[GR_SORTED_PLAN] ? GR_TABLE_PLAN : GR_SORTED_PLAN;
        best = cost[GR_SCATTER_PLAN] < cost[best] ? GR_SCATTER_PLAN : best;
    }
    return drivers[best](backend, job, error);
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
