#include "host/staging.h"

#include "host/launch.h"
#include "plan/copy.h"
#include "plan/plan.h"
#include "threads/pool.h"

enum {
    // Enough to fill the bus. Each needs one buffer to fill while another of its buffers is on the
    // way.
    MOST_THREADS = GR_RING_BUFFERS * 3 / 8,
    // Kernels write results this small straight to pinned memory, which saves a copy's latency.
    DIRECT_RESULT_BYTES = 1024,
};

static bool is_staged(const gr_job *job, int operand) {
    return job->operand[operand].place == GR_ON_HOST;
}

bool gr_needs_staging(const gr_job *job) {
    for (int operand = 0; operand < GR_OPERANDS; operand++)
        if (is_staged(job, operand))
            return true;
    return false;
}

int gr_staging_threads(const gr_job *job, const gr_cut *cut) {
    return (int)gr_min(gr_min(job->threads, MOST_THREADS), cut->slabs);
}

// A broadcast dimension is not. An empty one is, so that nothing of an empty input is read.
static bool is_stored(const gr_dim *dim, int operand) {
    return dim->stride[operand] != 0 || (dim->extent == 0 && operand < GR_INPUTS);
}

// Gives `operand` dense strides, in the order of the slab's memory. Returns its bytes.
static int64_t pack_strides(const gr_job *slab, gr_job *packed, int operand) {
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

void gr_lay_out_slab(const gr_job *slab, const gr_ring_buffer *buffer, gr_staged_slab *staged) {
    gr_job_copy(&staged->job, slab);
    staged->input_bytes = staged->output_bytes = 0;
    int64_t used = 0;
    for (int operand = 0; operand < GR_OPERANDS; operand++) {
        if (!is_staged(slab, operand))
            continue;
        int64_t bytes = pack_strides(slab, &staged->job, operand);
        staged->offset[operand] = used;
        staged->job.operand[operand].data = buffer->device + used;
        staged->job.operand[operand].place = GR_ON_DEVICE;
        staged->job.operand[operand].swapped = false;
        if (operand >= GR_OUT)
            staged->output_bytes = used + bytes - staged->offset[GR_OUT];
        else if (bytes > 0)
            staged->input_bytes = used + bytes;
        used += gr_ceil_div(bytes, GR_STAGED_ALIGNMENT) * GR_STAGED_ALIGNMENT;
    }
    for (int out = GR_OUT; out <= GR_SECOND_OUT; out++)
        if (is_staged(slab, out) && staged->output_bytes <= DIRECT_RESULT_BYTES)
            staged->job.operand[out].data = buffer->pinned + staged->offset[out];
}

static void append_dims(gr_space *to, const gr_space *callers, const gr_space *packed,
                        int operand) {
    bool inward = operand < GR_INPUTS;
    for (int d = 0; d < callers->ndim; d++) {
        if (!is_stored(&callers->dim[d], operand))
            continue;
        gr_dim *dim = &to->dim[to->ndim++];
        *dim = (gr_dim){.extent = callers->dim[d].extent};
        dim->stride[inward ? GR_X : GR_OUT] = callers->dim[d].stride[operand];
        dim->stride[inward ? GR_OUT : GR_X] = packed->dim[d].stride[operand];
    }
}

// Copies an input into the buffer's pinned buffer, or an output out of it.
static void transfer(const gr_job *slab, const gr_staged_slab *staged, const gr_ring_buffer *buffer,
                     int operand) {
    bool inward = operand < GR_INPUTS;
    gr_job copy;
    gr_job_init(&copy);
    copy.operand[inward ? GR_X : GR_OUT] = slab->operand[operand];
    copy.operand[inward ? GR_OUT : GR_X] = (gr_operand){
        buffer->pinned + staged->offset[operand], GR_ON_HOST, slab->operand[operand].size, false};
    append_dims(&copy.kept, &slab->kept, &staged->job.kept, operand);
    append_dims(&copy.kept, &slab->reduced, &staged->job.reduced, operand);
    gr_plan(&copy);
    gr_copy_on_host(&copy);
}

static bool upload(const gr_device *device, const gr_ring_buffer *buffer,
                   const gr_staged_slab *staged, gr_error *error) {
    return staged->input_bytes == 0 ||
           (GR_CU(error, MemcpyHtoDAsync, gr_device_pointer(buffer->device), buffer->pinned,
                  (size_t)staged->input_bytes, device->upload_stream) &&
            GR_CU(error, EventRecord, buffer->last_use, device->upload_stream) &&
            GR_CU(error, StreamWaitEvent, staged->job.stream, buffer->last_use, 0));
}

static bool download(const gr_ring_buffer *buffer, const gr_staged_slab *staged, gr_error *error) {
    int64_t offset = staged->offset[GR_OUT];
    return staged->output_bytes <= DIRECT_RESULT_BYTES ||
           GR_CU(error, MemcpyDtoHAsync, buffer->pinned + offset,
                 gr_device_pointer(buffer->device + offset), (size_t)staged->output_bytes,
                 staged->job.stream);
}

static bool run_in_buffer(gr_device *device, const gr_job *slab, const gr_ring_buffer *buffer,
                          gr_error *error) {
    gr_staged_slab staged;
    gr_lay_out_slab(slab, buffer, &staged);
    for (int input = 0; input < GR_INPUTS; input++)
        if (is_staged(slab, input))
            transfer(slab, &staged, buffer, input);

    gr_job packed;
    gr_job_copy(&packed, &staged.job);
    gr_plan(&packed);
    bool returns = is_staged(slab, GR_OUT);
    bool ok = upload(device, buffer, &staged, error) &&
              gr_launch_slab(&(gr_launcher){device, &packed, NULL, error}) &&
              (!returns || download(buffer, &staged, error)) &&
              GR_CU(error, EventRecord, buffer->last_use, slab->stream) &&
              (!returns || GR_CU(error, EventSynchronize, buffer->last_use));
    for (int out = GR_OUT; ok && out <= GR_SECOND_OUT; out++)
        if (is_staged(slab, out))
            transfer(slab, &staged, buffer, out);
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
} staged_job;

static bool stage_slab(void *context, int64_t index, int worker, gr_error *error) {
    const staged_job *self = context;
    if (!gr_may_go_on(self->job, worker, error))
        return false;
    gr_job slab;
    gr_slab(self->job, self->cut, index, &slab);
    gr_context_guard guard;
    if (!gr_enter_device(self->ordinal, &guard, error))
        return false;
    gr_ring_buffer *buffer = NULL;
    bool ok = gr_take_buffer(guard.device, &buffer, error);
    if (ok) {
        ok = run_in_buffer(guard.device, &slab, buffer, error);
        gr_return_buffer(guard.device, buffer);
    }
    gr_leave_device(&guard);
    return ok;
}

bool gr_run_staged(const gr_device *device, const gr_job *job, const gr_cut *cut, gr_error *error) {
    staged_job self = {device->ordinal, job, cut};
    return gr_parallel_for(cut->slabs, gr_staging_threads(job, cut), stage_slab, &self, error);
}
