// Decides whether a matrix is folded, and cuts it into the folded body and the rows left over.
#include "host/fold.h"

#include "host/arguments.h"
#include "host/packs.h"
#include "host/tuning.h"
#include "plan/plan.h"
#include "plan/slabs.h"

int gr_fold_of(const gr_job *slab) {
    const gr_dim *columns = &slab->kept.dim[0];
    const gr_dim *rows = &slab->reduced.dim[0];
    if (slab->task != GR_REDUCE || slab->operand[GR_VALUES].terms || slab->kept.ndim > 1 ||
        slab->reduced.ndim > 1 || gr_walks_rows(slab) || rows->extent < GR_FEWEST_FOLDED_ROWS ||
        !gr_has_typed_kernels(slab))
        return 1;
    int pack = gr_column_pack(slab);
    int64_t size = slab->operand[GR_VALUES].size;
    if (columns->extent * rows->extent * size <= GR_UNSPLIT_BYTES ||
        columns->extent * pack * gr_state_bytes(&slab->recipe) > GR_STATE_BUDGET)
        return 1;
    for (int input = GR_FIRST_INPUT; input < slab->operands; input++) {
        const gr_operand *operand = &slab->operand[input];
        if (gr_is_in_memory(slab, input) &&
            (columns->stride[input] != operand->size ||
             rows->stride[input] != columns->extent * operand->size ||
             (uintptr_t)operand->data % (uintptr_t)(pack * operand->size) != 0))
            return 1;
    }
    int fold = 1;
    while (columns->extent * fold % pack != 0)
        fold *= 2;
    return fold;
}

void gr_fold_slab(const gr_job *slab, int fold, gr_job *body, gr_job *rest) {
    const gr_dim *rows = &slab->reduced.dim[0];
    body->kept.dim[0].extent *= fold;
    body->reduced.dim[0].extent = rows->extent / fold;
    rest->reduced.dim[0].extent = rows->extent % fold;
    for (int operand = 0; operand < GR_MOST_OPERANDS; operand++) {
        body->reduced.dim[0].stride[operand] *= fold;
        if (rows->stride[operand] != 0)
            rest->operand[operand].data += rows->extent / fold * fold * rows->stride[operand];
    }
}

void gr_describe_fold(const gr_job *slab, gr_args *body) {
    if (!gr_has(slab, GR_POSITIONS))
        return;
    body->slab.kept.ndim = 2;
    body->slab.kept.extent[0] = gr_divisor_of(slab->kept.dim[0].extent);
    body->slab.kept.step[1][GR_POSITIONS] = slab->reduced.dim[0].stride[GR_POSITIONS];
}
