// A slab takes one kernel, or two or three if blocks share its outputs. This file lays out the
// scratch between them and queues them in turn.
#include "host/launch.h"

#include "host/arguments.h"
#include "host/fold.h"
#include "host/launch_config.h"
#include "host/tasks.h"
#include "host/terms.h"
#include "host/tuning.h"

enum {
    // The blocks on one multiprocessor merge this many partials in little more time than a
    // single block takes.
    PARTIALS_PER_PROCESSOR = 8 * GR_BLOCK,
    STRATEGY_ELEMENTS_PER_THREAD = 16,
};

static bool launch_spread(const gr_launcher *self, const gr_kernel *kernel, int64_t tiles,
                          int64_t splits, const gr_args *args, const gr_divisor *spread) {
    if (!kernel->is_fused)
        return gr_queue(self, kernel, tiles, splits, args);
    gr_fused_args fused = {.reduction = *args, .spread = *spread};
    gr_describe_fusion(self->device, self->slab, &fused);
    return gr_queue(self, kernel, tiles, splits, &fused);
}

static bool launch(const gr_launcher *self, const gr_kernel *kernel, int64_t tiles, int64_t splits,
                   const gr_args *args) {
    return launch_spread(self, kernel, tiles, splits, args, &(gr_divisor){0});
}

static bool launch_first_stage(const gr_launcher *self, const gr_launch_config *config) {
    return launch_spread(self, &config->kernel, config->tiles, config->args.grid.splits,
                         &config->args, &config->spread);
}

static bool load_and_launch(const gr_launcher *self, gr_kernel_id id, int64_t tiles,
                            const gr_args *args) {
    gr_kernel kernel;
    return gr_load(self, id, GR_TYPES, &kernel) && launch(self, &kernel, tiles, 1, args);
}

static bool launch_per_output(const gr_launcher *self, const gr_job *job, gr_kernel_id id) {
    gr_args args;
    gr_describe_slab(self->device, job, &args);
    return load_and_launch(self, id, gr_ceil_div(args.slab.kept.size, GR_BLOCK), &args);
}

// A copy is a cast between like types, and a fill is a copy with no source.
static bool launch_move(const gr_launcher *self) {
    gr_args args;
    gr_describe_slab(self->device, self->slab, &args);
    if (self->slab->task != GR_CAST)
        args.recipe.x_type = args.recipe.result_type;
    return load_and_launch(self, GR_MOVE_KERNEL, gr_ceil_div(args.slab.kept.size, GR_BLOCK), &args);
}

// If the temporaries must be in scratch, only as many blocks run as that has room for.
static bool launch_evaluation(const gr_launcher *self) {
    const int lane_bytes = gr_lane_bytes(self->slab);
    gr_kernel kernel;
    if (!gr_load(self, GR_EVALUATE_KERNEL, lane_bytes == 4 ? GR_INT32 : GR_INT64, &kernel))
        return false;
    gr_evaluate_args args = {0};
    gr_describe_evaluation(self->slab, &args);
    int64_t tiles = gr_ceil_div(args.size, GR_TEMPORARY_BYTES / lane_bytes);
    if (!gr_spills_temporaries(self->device, self->slab))
        return gr_queue(self, &kernel, tiles, 1, &args);

    args.spilled = (uint32_t)gr_program_of(self->slab)->temporaries;
    const int64_t block_bytes = (int64_t)args.spilled * GR_TEMPORARY_BYTES;
    tiles = gr_min(gr_min(tiles, kernel.resident_blocks), GR_TERM_SCRATCH_BYTES / block_bytes);
    gr_scratch scratch;
    if (!gr_take_launch_scratch(self, tiles * block_bytes, "the formula's intermediate values",
                                &scratch))
        return false;
    args.scratch = scratch.memory;
    const bool ok = gr_queue(self, &kernel, tiles, 1, &args);
    gr_return_launch_scratch(self, &scratch);
    return ok;
}

static bool launch_strategy(const gr_launcher *self) {
    const gr_job *slab = self->slab;
    static const gr_kernel_id kernels[GR_STRATEGIES] = {[GR_ATOMIC] = GR_ATOMIC_KERNEL,
                                                        [GR_THREAD] = GR_THREAD_KERNEL,
                                                        [GR_SHARED] = GR_SHARED_KERNEL,
                                                        [GR_TREE] = GR_TREE_KERNEL};
    gr_kernel kernel;
    if (!gr_load(self, kernels[slab->strategy], GR_TYPES, &kernel))
        return false;
    gr_args args;
    gr_describe_slab(self->device, slab, &args);
    int64_t outputs = args.slab.kept.size;
    gr_split_outputs(&args,
                     gr_min(kernel.resident_blocks / outputs,
                            args.slab.reduced.size / (STRATEGY_ELEMENTS_PER_THREAD * GR_BLOCK)),
                     GR_BLOCK);

    GR_COPY_JOB(states, slab);
    int64_t bytes = gr_lay_out_per_output(&states, GR_VALUES, gr_state_bytes(&slab->recipe));
    bool tree = slab->strategy == GR_TREE;
    gr_scratch scratch;
    if (!gr_take_launch_scratch(self, tree ? bytes * args.grid.splits : bytes, "exact sums",
                                &scratch))
        return false;
    args.partials.states = (int64_t *)scratch.memory;
    states.operand[GR_VALUES].data = scratch.memory;
    bool ok = (tree || gr_clear_launch_scratch(self, &scratch, bytes)) &&
              launch(self, &kernel, outputs, args.grid.splits, &args) &&
              (!tree || load_and_launch(self, GR_TREE_OF_BLOCKS_KERNEL, outputs, &args)) &&
              launch_per_output(self, &states, GR_FINALIZE_STATES_KERNEL);
    gr_return_launch_scratch(self, &scratch);
    return ok;
}

// This is the plan of the kernels after the first, for outputs that several blocks share.
typedef struct {
    gr_args args;
    bool encloses;
    bool in_one_launch;
    int64_t partial_bytes, list_bytes, state_bytes;
} second_stage;

static int64_t list_length(const second_stage *stage) {
    return gr_ceil_div(stage->args.slab.kept.size, stage->in_one_launch ? 1 : GR_BUNCH);
}

static void plan_second_stage(const gr_launcher *self, int64_t partials, second_stage *stage) {
    gr_args *args = &stage->args;
    gr_describe_slab(self->device, self->slab, args);
    int64_t outputs = args->slab.kept.size;
    int64_t threads_per_output = gr_power_of_two_at_least(
        gr_ceil_div(partials, args->recipe.traits.sums == 2 ? 2 : GR_PARTIALS_PER_THREAD));
    stage->encloses = args->recipe.traits.encloses;
    // In one launch, every block does all the merging of its output.
    stage->in_one_launch =
        stage->encloses && outputs <= GR_FEW_OUTPUTS && !gr_has_slow_float64(self->device);
    if (stage->encloses)
        args->ending = GR_TO_PARTIALS;
    args->grid.splits = (uint32_t)partials;
    args->grid.threads_per_output = (uint32_t)gr_min(threads_per_output, GR_BLOCK);
    args->grid.tile_outputs = GR_BLOCK / args->grid.threads_per_output;

    int64_t list_words = 1 + 3 * list_length(stage);
    stage->partial_bytes = outputs * partials * gr_total_bytes(args->recipe.traits);
    stage->list_bytes = stage->encloses ? gr_ceil_div(list_words, 2) * 8 : 0;
    stage->state_bytes = stage->encloses ? outputs * gr_state_bytes(&args->recipe) : 0;
}

static gr_partials lay_out_partials(const second_stage *stage, char *scratch) {
    int64_t bunches = list_length(stage);
    uint32_t *list = (uint32_t *)(scratch + stage->partial_bytes);
    // The combining kernel clears the states that it needs, if it has a launch to itself.
    int64_t clear = stage->list_bytes + (stage->in_one_launch ? stage->state_bytes : 0);
    // What neighbouring threads of the second stage read lies side by side.
    bool by_output = stage->args.grid.threads_per_output >= (uint32_t)GR_PARTIALS_PER_THREAD;
    return (gr_partials){.totals = scratch,
                         .output_step = by_output ? stage->args.grid.splits : 1,
                         .partial_step = by_output ? 1 : stage->args.slab.kept.size,
                         .outputs = gr_divisor_of(stage->args.slab.kept.size),
                         .listed_count = list,
                         .masks = list + 1,
                         .tickets = list + 1 + bunches,
                         .listed = stage->in_one_launch ? NULL : list + 1 + 2 * bunches,
                         .states = (int64_t *)((char *)list + stage->list_bytes),
                         .words_to_clear = (uint32_t)(clear / 4)};
}

static bool launch_second_stage(const gr_launcher *self, const second_stage *stage) {
    const gr_args *args = &stage->args;
    int64_t tiles = gr_ceil_div(args->slab.kept.size, args->grid.tile_outputs);
    if (!stage->in_one_launch && !load_and_launch(self, GR_COMBINE_KERNEL, tiles, args))
        return false;
    if (!stage->encloses)
        return true;
    gr_kernel_id id = stage->in_one_launch ? GR_COMBINE_AND_EXACT_KERNEL : GR_EXACT_LISTED_KERNEL;
    if (gr_has_terms(self->slab))
        id = GR_EXACT_TERMS_KERNEL;
    gr_kernel exact;
    if (!gr_load(self, id, GR_TYPES, &exact))
        return false;
    int64_t outputs = args->slab.kept.size;
    int64_t blocks = gr_min(exact.resident_blocks, gr_ceil_div(outputs * args->slab.reduced.size,
                                                               GR_EXACT_ELEMENTS_PER_BLOCK));
    if (!stage->in_one_launch)
        return launch(self, &exact, blocks, 1, args);
    blocks = gr_min(blocks,
                    (int64_t)self->device->processors * PARTIALS_PER_PROCESSOR / args->grid.splits);
    return launch(self, &exact, gr_max(blocks / outputs, 1), outputs, args);
}

static bool launch_to_partials(const gr_launcher *self, gr_launch_config *config,
                               const gr_partials *partials, int fold) {
    gr_interleave_splits(config);
    config->args.ending = GR_TO_PARTIALS;
    config->args.partials = *partials;
    config->args.partials.fold = (uint32_t)fold;
    return launch_first_stage(self, config);
}

// `rest`, if not NULL, reads the rows that a fold left over.
static bool launch_in_stages(const gr_launcher *self, gr_launch_config *body, int fold,
                             gr_launch_config *rest) {
    int64_t body_partials = (int64_t)body->args.grid.splits * fold;
    second_stage stage;
    plan_second_stage(self, body_partials + (rest ? rest->args.grid.splits : 0), &stage);
    gr_scratch scratch;
    if (!gr_take_launch_scratch(self, stage.partial_bytes + stage.list_bytes + stage.state_bytes,
                                "the partial results of blocks that share an output", &scratch))
        return false;
    gr_partials partials = stage.args.partials = lay_out_partials(&stage, scratch.memory);
    bool ok = launch_to_partials(self, body, &partials, fold);
    partials.totals +=
        body_partials * partials.partial_step * gr_total_bytes(stage.args.recipe.traits);
    ok = ok && (!rest || launch_to_partials(self, rest, &partials, 1)) &&
         launch_second_stage(self, &stage);
    gr_return_launch_scratch(self, &scratch);
    return ok;
}

static bool launch_folded(const gr_launcher *self, int fold) {
    GR_COPY_JOB(body_job, self->slab);
    GR_COPY_JOB(rest_job, self->slab);
    gr_fold_slab(self->slab, fold, &body_job, &rest_job);
    bool has_rest = gr_space_size(&rest_job.reduced) > 0;
    gr_launch_config body;
    gr_launch_config rest;
    if (!gr_configure_walk(self->device, &body_job, &body, self->error) ||
        (has_rest && !gr_configure_walk(self->device, &rest_job, &rest, self->error)))
        return false;
    gr_describe_fold(self->slab, &body.args);
    return launch_in_stages(self, &body, fold, has_rest ? &rest : NULL);
}

static bool launch_tuned(const gr_launcher *self) {
    int fold = gr_has_small_columns(self->slab) ? 1 : gr_fold_of(self->slab);
    if (fold > 1)
        return launch_folded(self, fold);
    gr_launch_config config;
    if (!(gr_skips_first_pass(self->slab) ? gr_configure_exact_pass : gr_configure_walk)(
            self->device, self->slab, &config, self->error))
        return false;
    if (gr_needs_second_stage(&config))
        return launch_in_stages(self, &config, 1, NULL);
    if (self->slab->report)
        gr_report_line(self->slab->report, "scratch: none for this kernel");
    return launch_first_stage(self, &config);
}

// A compiled kernel lists its unproved outputs, and the next gives them the exact pass.
static bool launch_listing(const gr_launcher *self, gr_launch_config *config) {
    gr_args *args = &config->args;
    const int64_t bunches = gr_ceil_div(args->slab.kept.size, GR_BUNCH) * args->grid.splits;
    gr_kernel exact;
    gr_scratch scratch;
    if (!gr_load(self, GR_EXACT_TERMS_KERNEL, GR_TYPES, &exact) ||
        !gr_take_launch_scratch(self, 4 * (1 + 2 * bunches), "a list of unproved outputs",
                                &scratch))
        return false;
    uint32_t *list = (uint32_t *)scratch.memory;
    args->partials =
        (gr_partials){.listed_count = list, .masks = list + 1, .listed = list + 1 + bunches};
    const bool ok = gr_clear_launch_scratch(self, &scratch, 4 * (1 + bunches)) &&
                    launch_first_stage(self, config) &&
                    launch(self, &exact, gr_min(exact.resident_blocks, bunches), 1, args);
    gr_return_launch_scratch(self, &scratch);
    return ok;
}

GR_NOINLINE bool launch_compiled_evaluation(const gr_launcher *self,
                                            const gr_launch_config *config) {
    gr_evaluate_args args = {0};
    gr_describe_evaluation(self->slab, &args);
    return gr_queue(self, &config->kernel, config->tiles, 1, &args);
}

bool gr_launch_compiled(const gr_launcher *self, gr_compiled_plan *plan) {
    gr_launch_config *config = &plan->config;
    const gr_form *form = &plan->key.form;
    if (form->walk == GR_EVALUATION)
        return launch_compiled_evaluation(self, config);
    if (form->ending == GR_TO_PARTIALS)
        return launch_in_stages(self, config, 1, NULL);
    const bool lists = form->walk == GR_REDUCTION && self->slab->recipe.traits.encloses;
    return lists ? launch_listing(self, config) : launch_first_stage(self, config);
}

static bool launch_reduction(const gr_launcher *self) {
    return (self->slab->strategy == GR_AUTO ? launch_tuned : launch_strategy)(self);
}

static bool launch_copy(const gr_launcher *self) {
    return (gr_program_of(self->slab) ? launch_evaluation : launch_move)(self);
}

static bool launch_groups(const gr_launcher *self) {
    if (self->slab->groups.table.members)
        return gr_launch_placing(self);
    gr_launch_config config;
    return gr_configure_groups(self->device, self->slab, &config, self->error) &&
           launch(self, &config.kernel, config.tiles, config.args.grid.splits, &config.args);
}

static bool launch_group_rounding(const gr_launcher *self) {
    return launch_per_output(self, self->slab,
                             self->slab->groups.spec.density ? GR_ROUND_DENSITIES_KERNEL
                                                             : GR_ROUND_GROUPS_KERNEL);
}

// A task has a function that launches it, or else a kernel with a thread for each output.
static const struct {
    bool (*launch)(const gr_launcher *self);
    gr_kernel_id per_output;
} tasks[GR_TASKS] = {
    [GR_REDUCE] = {.launch = launch_reduction},
    [GR_ADD_TO_STATES] = {.launch = launch_reduction},
    [GR_ADD_CHUNKS] = {.launch = gr_launch_chunks},
    [GR_REDUCE_CHUNKS] = {.launch = gr_launch_chunks},
    [GR_ROUND_STATES] = {.per_output = GR_FINALIZE_STATES_KERNEL},
    [GR_MERGE_STATES] = {.per_output = GR_FINALIZE_STATES_KERNEL},
    [GR_ROUND_JOINED] = {.per_output = GR_ROUND_JOINED_KERNEL},
    [GR_ADD_TO_EXPANSIONS] = {.launch = gr_launch_expansions},
    [GR_MERGE_EXPANSIONS] = {.launch = gr_launch_expansions},
    [GR_WIDEN_EXPANSIONS] = {.launch = gr_launch_expansions},
    [GR_ROUND_EXPANSIONS] = {.launch = gr_launch_expansions},
    [GR_COPY] = {.launch = launch_copy},
    [GR_CAST] = {.launch = launch_move},
    [GR_FILL] = {.launch = launch_move},
    [GR_WRITE_EDGES] = {.per_output = GR_WRITE_EDGES_KERNEL},
    [GR_ADD_TO_GROUPS] = {.launch = launch_groups},
    [GR_CARRY_GROUPS] = {.per_output = GR_CARRY_GROUPS_KERNEL},
    [GR_ROUND_GROUPS] = {.launch = launch_group_rounding},
    [GR_SCAN_COUNTS] = {.launch = gr_launch_count_scan},
    [GR_REDUCE_SEGMENTS] = {.launch = gr_launch_segments},
    [GR_SCATTER] = {.launch = gr_launch_scatter},
    [GR_COVARY] = {.launch = gr_launch_covariance},
    [GR_TAKE] = {.launch = gr_launch_take},
    [GR_ROUND_TALLY] = {.per_output = GR_ROUND_TALLY_KERNEL},
    [GR_MERGE_TALLY] = {.per_output = GR_MERGE_TALLY_KERNEL},
    [GR_SCAN] = {.launch = gr_launch_scan},
    [GR_ROLL] = {.launch = gr_launch_windows},
    [GR_SELECT] = {.launch = gr_launch_selection},
    [GR_COUNT_KEYS] = {.launch = gr_launch_selection},
    [GR_NARROW_SEARCHES] = {.launch = gr_launch_selection},
};

bool gr_launch_slab(const gr_launcher *launcher) {
    const gr_task task = launcher->slab->task;
    GR_ASSERT(tasks[task].launch || tasks[task].per_output);
    return tasks[task].launch ? tasks[task].launch(launcher)
                              : launch_per_output(launcher, launcher->slab, tasks[task].per_output);
}
