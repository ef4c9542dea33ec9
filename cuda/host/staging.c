// Feeds host data to a GPU. Each thread takes a buffer, packs one slab into it, queues the upload
// and the kernels, and moves on.
#include "host/staging.h"

#include "plan/copy.h"
#include "plan/plan.h"
#include "threads/pool.h"

enum {
    // This many threads are enough to fill the bus. Each needs one buffer to fill while another of
    // its buffers is on the way.
    MOST_THREADS = GR_RING_BUFFERS * 3 / 8,
    // Kernels write results this small straight to pinned memory, which saves a copy's latency.
    DIRECT_RESULT_BYTES = 1024,
    // A copy reads each byte once, so it reads this much straight from there.
    DIRECT_COPY_BYTES = 16 << 10,
};

static bool is_staged(const gr_job *job, int operand) {
    return job->operand[operand].place == GR_ON_HOST;
}

bool gr_needs_staging(const gr_job *job) {
    for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
        if (is_staged(job, operand))
            return true;
    return false;
}

int gr_staging_threads(const gr_job *job, const gr_cut *cut) {
    return (int)gr_min(gr_min(job->threads, MOST_THREADS), cut->slabs);
}

static bool is_input(int operand) {
    return operand >= GR_FIRST_INPUT;
}

// Whether a dimension takes room in the buffer. One that an operand is broadcast along takes none.
// One of length 0 counts for every input, so that the input is empty and is never read.
static bool is_stored(const gr_dim *dim, int operand) {
    return dim->stride[operand] != 0 || (dim->extent == 0 && is_input(operand));
}

int64_t gr_pack_strides(const gr_job *slab, gr_job *packed, int operand) {
    int64_t bytes = slab->operand[operand].size;
    for (int kept = 0, reduced = 0; kept < slab->kept.ndim || reduced < slab->reduced.ndim;) {
        bool takes_kept =
            reduced == slab->reduced.ndim ||
            (kept < slab->kept.ndim &&
             gr_dim_distance(&slab->kept.dim[kept]) < gr_dim_distance(&slab->reduced.dim[reduced]));
        gr_dim *dim = takes_kept ? &packed->kept.dim[kept++] : &packed->reduced.dim[reduced++];
        if (is_stored(dim, operand)) {
            dim->stride[operand] = bytes;
            bytes *= dim->extent;
        }
    }
    return bytes;
}

// Puts an operand at `*used` bytes into the buffer, and returns where it ends.
static int64_t place_operand(const gr_job *slab, const gr_ring_buffer *buffer, int operand,
                             gr_job *packed, gr_packing *packing, int64_t *used) {
    const int64_t end = *used + gr_pack_strides(slab, packed, operand);
    packing->offset[operand] = *used;
    packed->operand[operand].data = buffer->device + *used;
    packed->operand[operand].place = GR_ON_DEVICE;
    packed->operand[operand].swapped = false;
    *used = gr_ceil_div(end, GR_STAGED_ALIGNMENT) * GR_STAGED_ALIGNMENT;
    return end;
}

void gr_pack_slab(const gr_job *slab, const gr_ring_buffer *buffer, gr_job *packed,
                  gr_packing *packing) {
    int64_t used = 0;
    packing->input_bytes = packing->output_bytes = 0;
    for (int input = GR_FIRST_INPUT; input < slab->operands; input++)
        if (is_staged(slab, input))
            packing->input_bytes = place_operand(slab, buffer, input, packed, packing, &used);
    if (slab->task == GR_COPY && is_staged(slab, GR_VALUES) && used <= DIRECT_COPY_BYTES) {
        GR_ASSERT(gr_second_input(slab) == GR_NO_OPERAND && !gr_has_masks(slab));
        packed->operand[GR_VALUES].data = buffer->pinned;
        packing->input_bytes = 0;
    }
    const int64_t outputs_start = used;
    for (int out = GR_OUT; out <= GR_SECOND_OUT; out++)
        if (is_staged(slab, out))
            packing->output_bytes =
                place_operand(slab, buffer, out, packed, packing, &used) - outputs_start;
    GR_ASSERT(slab->report || used <= GR_BUFFER_BYTES);
    for (int out = GR_OUT; out <= GR_SECOND_OUT; out++)
        if (is_staged(slab, out) && packing->output_bytes <= DIRECT_RESULT_BYTES)
            packed->operand[out].data = buffer->pinned + packing->offset[out];
}

static void append_dims(gr_space *to, const gr_space *callers, const gr_space *packed,
                        int operand) {
    bool inward = is_input(operand);
    for (int d = 0; d < callers->ndim; d++) {
        if (!is_stored(&callers->dim[d], operand))
            continue;
        gr_dim *dim = gr_add_dim(to, callers->dim[d].extent);
        dim->stride[inward ? GR_VALUES : GR_OUT] = callers->dim[d].stride[operand];
        dim->stride[inward ? GR_OUT : GR_VALUES] = packed->dim[d].stride[operand];
    }
}

void gr_lay_out_transfer(const gr_job *slab, const gr_job *packed, int operand, gr_operand memory,
                         gr_job *copy) {
    copy->task = GR_COPY;
    copy->stream = slab->stream;
    copy->threads = slab->threads;
    copy->caller = slab->caller;
    copy->report = slab->report;
    copy->operand[is_input(operand) ? GR_VALUES : GR_OUT] = slab->operand[operand];
    copy->operand[is_input(operand) ? GR_OUT : GR_VALUES] = memory;
    append_dims(&copy->kept, &slab->kept, &packed->kept, operand);
    append_dims(&copy->kept, &slab->reduced, &packed->reduced, operand);
    gr_plan(copy);
}

// Copies an input into the pinned buffer, or a result out of it.
static void transfer(const gr_job *slab, const gr_job *packed, int operand, char *pinned) {
    GR_NEW_JOB(copy, gr_dim_count(slab), 0);
    gr_lay_out_transfer(slab, packed, operand,
                        gr_operand_at(pinned, GR_ON_HOST, slab->operand[operand].size), &copy);
    gr_move_on_host(&copy);
}

static bool upload(const gr_device *device, const gr_ring_buffer *buffer, int64_t bytes,
                   CUstream stream, gr_error *error) {
    return bytes == 0 || (GR_CU(error, MemcpyHtoDAsync, gr_device_pointer(buffer->device),
                                buffer->pinned, (size_t)bytes, device->upload_stream) &&
                          GR_CU(error, EventRecord, buffer->last_use, device->upload_stream) &&
                          GR_CU(error, StreamWaitEvent, stream, buffer->last_use, 0));
}

static bool download(const gr_ring_buffer *buffer, const gr_packing *packing, CUstream stream,
                     gr_error *error) {
    int64_t offset = packing->offset[GR_OUT];
    return packing->output_bytes <= DIRECT_RESULT_BYTES ||
           GR_CU(error, MemcpyDtoHAsync, buffer->pinned + offset,
                 gr_device_pointer(buffer->device + offset), (size_t)packing->output_bytes, stream);
}

static bool run_in_buffer(gr_device *device, const gr_job *slab, const gr_ring_buffer *buffer,
                          gr_slab_launcher *launch, gr_error *error) {
    GR_COPY_JOB(packed, slab);
    gr_packing packing;
    gr_pack_slab(slab, buffer, &packed, &packing);
    for (int input = GR_FIRST_INPUT; input < slab->operands; input++)
        if (is_staged(slab, input))
            transfer(slab, &packed, input, buffer->pinned + packing.offset[input]);

    GR_COPY_JOB(planned, &packed);
    gr_plan(&planned);
    bool returns = is_staged(slab, GR_OUT);
    bool ok = upload(device, buffer, packing.input_bytes, slab->stream, error) &&
              launch(&(gr_launcher){device, &planned, error}) &&
              (!returns || download(buffer, &packing, slab->stream, error)) &&
              GR_CU(error, EventRecord, buffer->last_use, slab->stream) &&
              (!returns || GR_CU(error, EventSynchronize, buffer->last_use));
    for (int out = GR_OUT; ok && out <= GR_SECOND_OUT; out++)
        if (is_staged(slab, out))
            transfer(slab, &packed, out, buffer->pinned + packing.offset[out]);
    if (!ok) {
        // The buffer's event may not cover what was queued, and the next taker trusts it.
        gr_cu.StreamSynchronize(device->upload_stream);
        gr_cu.StreamSynchronize(slab->stream);
    }
    return ok;
}

typedef struct {
    int ordinal;
    const gr_job *job;
    const gr_cut *cut;
    gr_slab_launcher *launch;
} staged_job;

static bool stage_slab(void *context, int64_t index, int worker, gr_error *error) {
    const staged_job *self = context;
    if (!gr_may_continue(self->job, worker, error))
        return false;
    GR_SLAB(slab, self->job, self->cut, index);
    gr_context_guard guard;
    if (!gr_enter_device(self->ordinal, &guard, error))
        return false;
    gr_ring_buffer *buffer = NULL;
    bool ok = gr_take_buffer(guard.device, &buffer, error);
    if (ok) {
        ok = run_in_buffer(guard.device, &slab, buffer, self->launch, error);
        gr_return_buffer(guard.device, buffer);
    }
    gr_leave_device(&guard);
    return ok;
}

bool gr_run_staged(const gr_device *device, const gr_job *job, const gr_cut *cut,
                   gr_slab_launcher *launch, gr_error *error) {
    staged_job self = {device->ordinal, job, cut, launch};
    return gr_parallel_for(cut->slabs, gr_staging_threads(job, cut), stage_slab, &self, error);
}
