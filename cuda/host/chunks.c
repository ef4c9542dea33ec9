// The exact pass reads ranges of the rows of a matrix. So all memory is described to it as one
// matrix, whose rows share one state, and a chunk is a range that starts in one of the rows.
#include "host/arguments.h"
#include "host/tasks.h"

enum {
    ROW_BYTES = 1 << 30,
    ORIGIN = 8, // the address of the matrix, since a null one means that an operand is absent
};

bool gr_launch_chunks(const gr_launcher *self) {
    const gr_job *job = self->slab;
    gr_kernel kernel;
    if (!gr_load(self, GR_ADD_CHUNKS_KERNEL, GR_TYPES, &kernel))
        return false;
    gr_chunk_args args = {.count = (uint32_t)job->chunks->count};
    const int size = job->operand[GR_VALUES].size;
    gr_describe_slab(self->device, job, &args.reduction);
    gr_slab_args *slab = &args.reduction.slab;
    slab->operand[GR_VALUES].data = gr_pointer_of(ORIGIN);
    slab->kept.step[0][GR_VALUES] = ROW_BYTES;
    slab->kept.step[0][GR_OUT] = 0;
    slab->reduced.step[0][GR_VALUES] = size;
    int64_t work = 0;
    for (int c = 0; c < job->chunks->count; c++) {
        const uintptr_t offset = (uintptr_t)job->chunks->data[c] - ORIGIN;
        args.chunk[c] = (gr_chunk_place){(uint32_t)(offset / ROW_BYTES),
                                         (uint32_t)(offset % ROW_BYTES) / (uint32_t)size,
                                         (uint32_t)job->chunks->length[c]};
        work += job->chunks->length[c] + GR_CHUNK_COST;
    }
    const int64_t turns = gr_ceil_div(gr_ceil_div(work, kernel.resident_blocks), GR_CHUNK_COST);
    args.share = (uint64_t)gr_max(turns * GR_CHUNK_COST, 1);
    return gr_queue(self, &kernel, gr_ceil_div(work, (int64_t)args.share), 1, &args);
}
