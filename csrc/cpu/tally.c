// Rounds or merges the cells of a tally one at a time, along each line of the kept space.
#include "cpu/tasks.h"

#include "base/bytes.h"
#include "reducers/tally_cells.h"

void gr_read_tally(const gr_job *job) {
    const gr_dim *line = &job->kept.dim[0];
    const gr_operand *out = &job->operand[GR_OUT];
    for (int64_t first = 0, size = gr_space_size(&job->kept); first < size; first += line->extent) {
        int64_t at[GR_MOST_OPERANDS];
        gr_space_locate(&job->kept, 0, first, at);
        for (int64_t i = 0; i < line->extent; i++) {
            const int64_t *cell = (const int64_t *)(job->operand[GR_VALUES].data + at[GR_VALUES] +
                                                    i * line->stride[GR_VALUES]);
            char *to = out->data + at[GR_OUT] + i * line->stride[GR_OUT];
            if (job->task == GR_MERGE_TALLY)
                gr_merge_cell(job->recipe.x_type, &job->tally, (int64_t *)to, cell);
            else
                gr_store_bits(to, out->size, gr_round_cell(&job->recipe, &job->tally, cell));
        }
    }
}
