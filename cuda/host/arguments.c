// Fills in the argument of a kernel. Kernels cannot afford to divide, so strides and extents are
// put into forms that need no division.
#include "host/arguments.h"

#include "plan/plan.h"

// This is Granlund and Montgomery's round-up method: n / value = (n · magic / 2^32 + n) >> shift.
gr_divisor gr_divisor_of(int64_t value) {
    uint64_t divisor = (uint64_t)gr_max(value, 1);
    uint32_t shift = divisor == 1 ? 0 : (uint32_t)(64 - gr_leading_zeros(divisor - 1));
    uint64_t magic = ((((uint64_t)1 << shift) - divisor) << 32) / divisor + 1;
    return (gr_divisor){(uint32_t)divisor, (uint32_t)magic, shift};
}

// The states are padded, because whole warps clear them and add them up.
int gr_reduction_shared_bytes(const gr_recipe *recipe) {
    int words = recipe->state_words;
    int64_t padded = gr_ceil_div((int64_t)gr_state_lanes(words) * words, GR_WARP) * GR_WARP;
    return (int)gr_max((int64_t)GR_BLOCK * gr_total_bytes(recipe->traits),
                       padded * (int64_t)sizeof(int64_t));
}

static void describe_space(const gr_space *space, gr_kernel_space *axes) {
    axes->ndim = (uint32_t)space->ndim;
    axes->size = (uint32_t)gr_space_size(space);
    for (int d = 0; d < space->ndim; d++) {
        const gr_dim *inner = d > 0 ? &space->dim[d - 1] : NULL;
        if (inner)
            axes->extent[d - 1] = gr_divisor_of(inner->extent);
        for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
            axes->step[d][operand] = space->dim[d].stride[operand] -
                                     (inner ? inner->extent * inner->stride[operand] : 0);
    }
}

void gr_describe_slab(const gr_device *device, const gr_job *slab, gr_args *args) {
    GR_ASSERT(slab->kept.ndim <= GR_KERNEL_DIMS && slab->reduced.ndim <= GR_KERNEL_DIMS &&
              (slab->task == GR_REDUCE_SEGMENTS || slab->task == GR_SELECT ||
               gr_space_size(&slab->kept) * gr_space_size(&slab->reduced) <= GR_SLAB_ELEMENTS));
    *args = (gr_args){
        .recipe = slab->recipe,
        .slab = {.operands = slab->operands,
                 .masked = gr_is_masked(slab),
                 .immediate = slab->immediate,
                 .keys = gr_key_masks_for(&slab->recipe),
                 .run_length = gr_divisor_of(slab->reduced.dim[0].extent)},
        .grid = {.splits = 1},
        .ending = gr_ends_in_states(slab) ? GR_TO_STATES : GR_TO_RESULTS,
        .exact = {.counter =
                      (unsigned long long *)gr_pointer_of(atomic_load(&device->exact_outputs))},
    };
    if (gr_tasks[slab->task].reads_groups)
        args->groups = slab->groups;
    if (gr_tasks[slab->task].reads_tally)
        args->tally = slab->tally;
    describe_space(&slab->kept, &args->slab.kept);
    describe_space(&slab->reduced, &args->slab.reduced);
    args->grid.split_length = args->slab.reduced.size;
    // Along long rows, each output's share of a warp's load is one 32-byte sector.
    bool long_rows = gr_walks_rows(slab) && args->slab.run_length.value >= GR_BLOCK;
    args->exact.together = long_rows ? (uint8_t)gr_type_size(slab->recipe.x_type) : GR_BUNCH;
    args->exact.has_plain_reals = gr_is_real(slab->recipe.x_type) &&
                                  gr_second_input(slab) == GR_NO_OPERAND && !args->slab.masked &&
                                  slab->reduced.ndim == 1 && gr_is_native(slab, GR_VALUES);
    if (gr_has(slab, GR_POSITIONS)) {
        uintptr_t lowest = gr_operand_span(slab, GR_POSITIONS).first;
        args->slab.first_rank = (uint32_t)((uintptr_t)slab->operand[GR_POSITIONS].data - lowest);
        args->slab.operand[GR_POSITIONS].data = gr_pointer_of(lowest - GR_POSITION_ORIGIN);
    }

    for (int index = 0; index < slab->operands; index++) {
        const gr_operand *operand = &slab->operand[index];
        args->slab.operand[index].is_missing = operand->is_missing;
        if (operand->place != GR_ON_DEVICE)
            continue;
        args->slab.operand[index] = (gr_kernel_operand){
            .data = operand->data,
            .size = (uint8_t)operand->size,
            .swapped = operand->swapped,
            .is_missing = operand->is_missing,
            .by_entry = operand->by_entry,
            .unaligned = !gr_is_aligned(slab, index, (int)gr_min(operand->size, 8)),
        };
    }
}

void gr_read_labels_as_values(gr_slab_args *slab) {
    slab->operand[GR_VALUES] = slab->operand[GR_LABELS];
    for (int d = 0; d < GR_KERNEL_DIMS; d++) {
        slab->kept.step[d][GR_VALUES] = slab->kept.step[d][GR_LABELS];
        slab->reduced.step[d][GR_VALUES] = slab->reduced.step[d][GR_LABELS];
    }
}

void gr_raise_keys(gr_args *args) {
    args->slab.keys.bias <<= gr_key_shift(args->recipe.x_type);
    args->slab.keys.infinity <<= gr_key_shift(args->recipe.x_type);
}

void gr_split_outputs(gr_args *args, int64_t splits, int64_t multiple) {
    if (splits <= 1)
        return;
    int64_t each = gr_ceil_div(gr_ceil_div(args->slab.reduced.size, splits), multiple) * multiple;
    args->grid.split_length = args->grid.split_step = (uint32_t)each;
    args->grid.splits = (uint32_t)gr_ceil_div(args->slab.reduced.size, each);
}
