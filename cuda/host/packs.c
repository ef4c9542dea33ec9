// Decides whether a slab can be read in packs. That needs inputs that are dense along one
// dimension, and that start in step with one another.
#include "host/packs.h"

#include "kernel_args.h"

bool gr_is_in_memory(const gr_job *slab, int input) {
    return gr_has(slab, input) && slab->operand[input].place != GR_IMMEDIATE;
}

// The typed kernels sum the squares of narrow floats in one double.
static bool needs_long_squares(const gr_recipe *recipe) {
    return recipe->traits.squares && recipe->result_type == GR_FLOAT64 &&
           gr_is_real(recipe->x_type) && recipe->x_type != GR_FLOAT64;
}

// Most products of integers are summed by the reducer that wraps.
static bool is_rare(const gr_recipe *recipe) {
    return recipe->traits.weighs && recipe->traits.encloses && !gr_is_real(recipe->x_type);
}

bool gr_has_typed_kernels(const gr_job *slab) {
    return gr_is_native(slab, GR_VALUES) && gr_is_native(slab, GR_COMPARED) &&
           gr_is_native(slab, GR_WEIGHTS) && slab->recipe.x_type == slab->recipe.y_type &&
           !needs_long_squares(&slab->recipe) && !is_rare(&slab->recipe);
}

gr_type gr_kernel_type(const gr_job *slab) {
    gr_type type = slab->recipe.x_type;
    if (!gr_has_typed_kernels(slab))
        return GR_TYPES;
    if (!slab->recipe.traits.reads_bits || !gr_is_real(type))
        return type;
    return type == GR_FLOAT64 ? GR_INT64 : type == GR_FLOAT32 ? GR_INT32 : GR_INT16;
}

int gr_row_pack(const gr_job *slab) {
    return GR_PACK_BYTES / slab->operand[GR_VALUES].size;
}

int gr_column_pack(const gr_job *slab) {
    return (int)gr_min(gr_row_pack(slab), GR_THREAD_COLUMNS);
}

uint64_t gr_phase_differences(const gr_job *slab, const gr_dim *run, int input, int other) {
    int64_t size = slab->operand[input].size;
    int64_t other_size = other < 0 ? 1 : slab->operand[other].size;
    uint64_t bits = (uintptr_t)slab->operand[input].data / (uint64_t)size -
                    (other < 0 ? 0 : (uintptr_t)slab->operand[other].data / (uint64_t)other_size);
    const gr_space *spaces[] = {&slab->kept, &slab->reduced};
    for (int s = 0; s < 2; s++)
        for (const gr_dim *dim = spaces[s]->dim; dim < spaces[s]->dim + spaces[s]->ndim; dim++)
            if (dim != run)
                bits |= (uint64_t)(dim->stride[input] / size -
                                   (other < 0 ? 0 : dim->stride[other] / other_size));
    return bits;
}

bool gr_starts_at_packs(const gr_job *slab, const gr_dim *run, int pack) {
    return (gr_phase_differences(slab, run, GR_VALUES, -1) & (uint64_t)(pack - 1)) == 0;
}

bool gr_can_load_packs(const gr_job *slab, const gr_dim *run, int pack) {
    for (int input = GR_FIRST_INPUT; input < slab->operands; input++) {
        if (!gr_is_in_memory(slab, input) || (input != GR_VALUES && run->stride[input] == 0))
            continue;
        if (run->stride[input] != slab->operand[input].size ||
            (gr_phase_differences(slab, run, input, GR_VALUES) & (uint64_t)(pack - 1)) != 0)
            return false;
    }
    return gr_has_typed_kernels(slab) && run->extent >= pack;
}
