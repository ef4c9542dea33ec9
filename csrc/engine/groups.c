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

// The table costs time for each element and for each word, and sorting for each label. Exact
// squares cost the table more than sorting does, at any size.
static bool sorting_is_faster(const gr_backend *backend, const gr_job *job) {
    enum { MOST_GROWTH = 5 }; // by then every access misses the cache
    const gr_group_costs *costs = &backend->group_costs;
    const gr_slot_format slot = gr_slot_format_of(job);
    const double labels = (double)gr_space_size(&job->reduced);
    const double columns = (double)gr_space_size(&job->kept);
    const double words = (double)job->groups.spec.size * columns * slot.words;
    const double groups = fmin((double)job->groups.spec.size, labels);
    const double label = costs->label * fmin(1 + costs->growth * groups, MOST_GROWTH);
    // Values that the sorted plan would have to pack first gain nothing from it.
    const bool is_at_hand = gr_is_at_hand(backend, job, GR_VALUES);
    const double saved = is_at_hand ? costs->element[slot.kind] : 0;
    return (is_at_hand && job->recipe.traits.squares) ||
           saved * labels * columns + costs->word * words > label * labels + costs->start;
}

static bool sorts(const gr_backend *backend, const gr_job *job) {
    if (!fits_table(job))
        return true;
    // A count of labels is the first step of sorting them, and a density needs all bins at once.
    if (!gr_has(job, GR_VALUES) || job->groups.spec.density)
        return false;
    const gr_group_plan forced = gr_forced_group_plan();
    return forced == GR_FASTER_PLAN || forced == GR_SCATTER_PLAN ? sorting_is_faster(backend, job)
                                                                 : forced == GR_SORTED_PLAN;
}

static bool drive_best_plan(gr_backend *backend, const gr_job *job, gr_error *error) {
    const gr_group_plan forced = gr_forced_group_plan();
    const double cost = gr_scatter_cost(backend, job);
    const double labels = (double)gr_space_size(&job->reduced), columns = (double)gr_space_size(&job->kept);
    const double size = (double)job->groups.spec.size;
    const double rival = backend->memory == GR_ON_HOST ? (sorts(backend, job) ? 15000 * labels + 900 * labels * columns + 8000 * size * columns : 2000 * labels * columns + 4000 * size * columns * gr_slot_format_of(job).words)
    : sorts(backend, job) ? 4e7 + 55 * labels + 2.5 * labels * columns + 4 * size * columns : 1e7 + (size * columns > 2048 ? job->recipe.x_type == GR_FLOAT64 ? 40 : 15 : 5) * labels * columns + 8 * size * columns * gr_slot_format_of(job).words;
    if (forced == GR_SCATTER_PLAN ? cost < INFINITY : forced == GR_FASTER_PLAN && cost < rival)
        return gr_drive_scatter(backend, job, error);
    return (sorts(backend, job) ? gr_drive_segments : gr_drive_table)(backend, job, error);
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
