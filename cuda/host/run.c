// The GPU back end orders a job's stream with those of its operands, and then runs its slabs.
#include "host/gpu.h"

#include "host/computed.h"
#include "host/kernel_cache.h"
#include "host/launch.h"
#include "host/nvrtc.h"
#include "host/scratch.h"
#include "host/staging.h"
#include "host/tasks.h"
#include "host/terms.h"
#include "host/tuning.h"
#include "plan/flag.h"
#include "plan/plan.h"
#include "plan/segments.h"
#include "plan/slabs.h"

typedef struct {
    gr_backend backend;
    gr_device *device;
    CUstream stream;
    gr_caller *caller;
    gr_scratch scratch;        // one allocation at a time may be the stream's kept buffer
    const char *why_not_fused; // if the job has terms; NULL when its kernels compute them
    // NULL if the job has terms, and compiled kernels are to take the slabs that have one.
    const char *why_interpreted;
} gpu_backend;

static bool hand_to_driver(gr_device *device, const gr_job *job, gr_driver *drive,
                           const char *why_interpreted, gr_error *error);

// These are fitted to `python -m benchmarks.plans cuda` on an H200.
static const gr_group_costs group_costs = {.packed_byte = 1,
                                           .table = {.pass = {50e6, 190e6},
                                                     .word = 5.8,
                                                     .near_slots = {4096, 4096, 4096, 1200, 1200},
                                                     .element = {4, 8, 4.3, 5.7, 39},
                                                     .far_element = {8, 4.2, 7.5, 24, 24}},
                                           .sorted = {.start = 65e6,
                                                      .label = 14,
                                                      .far_label = 38,
                                                      .group = 38,
                                                      .missed_row = 12,
                                                      .byte = 0.25,
                                                      .element = {0.3, 1.7},
                                                      .output = {3, 17}}};

static bool run_slabs(gr_device *device, const gr_job *job, const gr_cut *cut,
                      gr_slab_launcher *launch, gr_error *error) {
    if (gr_needs_staging(job))
        return gr_run_staged(device, job, cut, launch, error);
    for (int64_t index = 0; index < cut->slabs; index++) {
        GR_SLAB(slab, job, cut, index);
        if (!launch(&(gr_launcher){device, &slab, error}))
            return false;
    }
    return true;
}

static bool describe_slab(gr_device *device, const gr_job *job, const gr_cut *cut,
                          gr_slab_launcher *launch, gr_error *error) {
    GR_SLAB(slab, job, cut, 0);
    GR_COPY_JOB(packed, &slab);
    if (gr_needs_staging(&slab)) {
        gr_report_line(job->report,
                       "copies: between host and GPU, by %d thread(s), "
                       "through at most %d pinned buffers of %d MiB",
                       gr_staging_threads(job, cut), GR_RING_BUFFERS, GR_BUFFER_BYTES >> 20);
        _Alignas(GR_STAGED_ALIGNMENT) static char nowhere;
        gr_pack_slab(&slab, &(gr_ring_buffer){.pinned = &nowhere, .device = &nowhere}, &packed,
                     &(gr_packing){0});
        gr_plan(&packed);
    }
    return launch(&(gr_launcher){device, &packed, error});
}

static bool run_usual_slabs(gr_device *device, const gr_job *job, const gr_cut *cut,
                            gr_error *error) {
    return (job->report ? describe_slab : run_slabs)(device, job, cut, gr_launch_slab, error);
}

// Launches the slab's compiled kernel if `launches`, unless none is ready. A plan takes much of a
// thread's stack, so it is gone before the interpreter starts.
GR_NOINLINE bool try_compiled(const gr_launcher *self, bool launches, gr_lookup *found) {
    gr_compiled_plan plan;
    *found = (gr_lookup){.why_not = gr_plan_compiled(self->device, self->slab, &plan)};
    if (!found->why_not &&
        !gr_look_up_kernel(self->device, self->slab, &plan.key, found, self->error))
        return false;
    if (!found->kernel || !launches)
        return true;
    if (self->slab->report)
        gr_report_line(self->slab->report, "formula: compiled");
    gr_fit_compiled(self->slab, found->kernel, &plan);
    return gr_launch_compiled(self, &plan);
}

static bool find_fused_kernel(gr_backend *backend, const gr_job *job, const void **kernel,
                              const char **why_not, gr_error *error) {
    const gpu_backend *self = (gpu_backend *)backend;
    gr_lookup found = {.why_not = self->why_interpreted};
    if (!found.why_not && !try_compiled(&(gr_launcher){self->device, job, error}, false, &found))
        return false;
    *kernel = found.kernel;
    *why_not = found.why_not;
    return true;
}

// The interpreter may have to cut the slab further, and so to go through states.
static bool interpret(gr_device *device, const gr_job *slab, const char *why, gr_error *error) {
    return hand_to_driver(device, slab, slab->task == GR_REDUCE ? gr_drive_reduction : gr_run_slabs,
                          why, error);
}

static bool launch_if_compiled(const gr_launcher *self) {
    const gr_job *slab = self->slab;
    gr_lookup found;
    if (!try_compiled(self, true, &found))
        return false;
    if (found.kernel)
        return true;
    if (gr_why_not_fused(self->device, slab))
        return interpret(self->device, slab, found.why_not, self->error);
    if (slab->report)
        gr_report_line(slab->report, "formula: interpreted, because %s", found.why_not);
    return gr_launch_slab(self);
}

static bool run_hot_slabs(gr_device *device, const gr_job *job, const gr_cut *cut,
                          gr_error *error) {
    if (!gr_has_terms(job))
        return run_usual_slabs(device, job, cut, error);
    GR_COPY_JOB(alone, job);
    alone.threads = 1; // only the caller's thread may wait for a kernel
    return (job->report ? describe_slab : run_slabs)(device, &alone, cut, launch_if_compiled,
                                                     error);
}

static bool run(gr_backend *backend, const gr_job *job, const gr_cut *cut, gr_error *error) {
    const gpu_backend *self = (gpu_backend *)backend;
    gr_slab_runner *runner = self->why_interpreted ? run_usual_slabs : run_hot_slabs;
    const bool is_fused = !self->why_not_fused;
    return gr_has_terms(job) && (!is_fused || gr_has_host_sources(job))
               ? gr_run_computed(self->device, job, cut, is_fused, runner, error)
               : runner(self->device, job, cut, error);
}

static bool describe(gr_backend *backend, const gr_job *job, const gr_cut *cut, gr_error *error) {
    const gpu_backend *self = (gpu_backend *)backend;
    // Whether the terms are fused depends on whether their kernel is ready.
    if (gr_has_terms(job) && !self->why_interpreted && !self->why_not_fused) {
        GR_SLAB(slab, job, cut, 0);
        gr_lookup found;
        if (!try_compiled(&(gr_launcher){self->device, &slab, error}, false, &found))
            return false;
        if (!found.kernel)
            return interpret(self->device, &slab, found.why_not, error);
    }
    gr_report_line(job->report, "GPU: %s, sm_%d, %d multiprocessors", self->device->name,
                   self->device->architecture, self->device->processors);
    gr_report_terms(job, self->why_not_fused);
    if (gr_has_terms(job) && self->why_interpreted)
        gr_report_line(job->report, "formula: interpreted, because %s", self->why_interpreted);
    return run(backend, job, cut, error);
}

static void release(gr_backend *backend, char *memory) {
    gpu_backend *self = (gpu_backend *)backend;
    if (memory != self->scratch.memory) {
        gr_release_scratch(self->device, self->stream, self->caller, memory);
        return;
    }
    gr_return_scratch(&self->scratch);
    self->scratch.memory = NULL;
}

static bool take_memory(gpu_backend *self, int64_t bytes, char **memory, gr_error *error) {
    if (self->scratch.memory)
        return gr_allocate_scratch(self->device, self->stream, self->caller, bytes, memory, error);
    gr_scratch taken;
    if (!gr_take_scratch(self->device, self->stream, self->caller, bytes, &taken, error))
        return false;
    self->scratch = taken;
    *memory = taken.memory;
    return true;
}

static bool allocate(gr_backend *backend, int64_t bytes, bool zeros, char **memory,
                     gr_error *error) {
    gpu_backend *self = (gpu_backend *)backend;
    if (!take_memory(self, bytes, memory, error))
        return false;
    if (!zeros ||
        GR_CU(error, MemsetD8Async, gr_device_pointer(*memory), 0, (size_t)bytes, self->stream))
        return true;
    release(backend, *memory);
    return false;
}

static bool has_host_list(const gr_job *job) {
    for (int i = 0; job->task == GR_GROUP && job->members && i < GR_LISTS; i++) {
        const gr_operand *list = &job->members->list[i].operand;
        if (list->place == GR_ON_HOST || gr_has_host_source(list->terms))
            return true;
    }
    return false;
}

// Whether the host hands the job anything, or waits for anything of it.
static bool needs_host(const gr_job *job) {
    return gr_needs_staging(job) || gr_has_host_sources(job) || has_host_list(job) ||
           job->groups.spec.raises || job->groups.spec.edges.bits;
}

static bool open_flag(gr_backend *backend, gr_flag *flag, gr_error *error) {
    return gr_gpu_take_flag(((gpu_backend *)backend)->device->ordinal, &flag->word, error);
}

static double scatter_cost(const gr_backend *backend, const gr_job *job) {
    return gr_gpu_scatter_cost(((const gpu_backend *)backend)->device, job);
}

// The kernels cut a line by themselves.
static int64_t scan_part(GR_UNUSED const gr_backend *backend, const gr_job *job) {
    return gr_min(gr_space_size(&job->reduced), GR_SLAB_ELEMENTS);
}

static gr_selection_plan selection_plan(const gr_backend *backend, const gr_job *job) {
    return gr_gpu_selection_plan(((const gpu_backend *)backend)->device, job);
}

static gr_driver run_subjob;

static bool is_bound_by_copies(const gr_job *job) {
    for (int input = GR_FIRST_INPUT; input < job->operands; input++)
        if (job->operand[input].place == GR_ON_HOST)
            return true;
    const gr_operand *out = &job->operand[GR_OUT];
    return gr_has_host_sources(job) ||
           (out->place == GR_ON_HOST && gr_space_size(&job->kept) * out->size > GR_STAGED_BYTES);
}

// Returns NULL if compiled kernels are worth looking for. The reason may be kept in `failure`.
static const char *reason_to_interpret(const gr_job *job, gr_error *failure) {
    const gr_compile_mode mode = gr_current_compile_mode();
    if (mode == GR_NEVER)
        return "GPUREDUCE_COMPILE is 'never'";
    if (is_bound_by_copies(job))
        return "an array is on the host";
    if ((job->report || gr_lacks_nvrtc()) && !gr_open_nvrtc(failure))
        return failure->message;
    const bool is_small =
        gr_space_size(&job->kept) * gr_space_size(&job->reduced) < GR_FEWEST_COMPILED_TERMS;
    return mode == GR_IN_BACKGROUND && is_small && !gr_plans_as_large() ? "the call is small"
                                                                        : NULL;
}

static bool hand_to_driver(gr_device *device, const gr_job *job, gr_driver *drive,
                           const char *why_interpreted, gr_error *error) {
    gr_limits limits = {
        .elements = GR_SLAB_ELEMENTS, .dims = GR_KERNEL_DIMS, .positions = UINT32_MAX};
    if (needs_host(job))
        limits.host_bytes = GR_STAGED_BYTES;
    // Each staging thread may hold a strategy's states at the same moment.
    if (job->strategy != GR_AUTO)
        limits.outputs = GR_STATE_BUDGET / GR_RING_BUFFERS / gr_state_bytes(&job->recipe);
    gpu_backend gpu = {.backend = {.limits = limits,
                                   .interleaves_slots = true,
                                   .group_costs = &group_costs,
                                   .cache_bytes = gr_useful_cache_bytes(device),
                                   .memory = GR_ON_DEVICE,
                                   .run = run,
                                   .describe = describe,
                                   .run_subjob = run_subjob,
                                   .allocate = allocate,
                                   .release = release,
                                   .open_flag = open_flag,
                                   .mark_flag = gr_gpu_mark_flag,
                                   .close_flag = gr_gpu_close_flag,
                                   .scatter_cost = scatter_cost,
                                   .find_fused_kernel = find_fused_kernel,
                                   .scan_part = scan_part,
                                   .selection_plan = selection_plan},
                       .device = device,
                       .stream = job->stream,
                       .caller = job->caller};
    gr_error failure;
    if (gr_has_terms(job)) {
        gpu.why_interpreted =
            why_interpreted ? why_interpreted : reason_to_interpret(job, &failure);
        gpu.why_not_fused = gr_why_not_fused(device, job);
        if (gpu.why_not_fused && !gpu.why_interpreted)
            gpu.why_not_fused = gr_why_not_compiled(device, job);
        gr_limit_computed(job, !gpu.why_not_fused, &gpu.backend.limits);
    }
    return drive(&gpu.backend, job, error);
}

static bool run_subjob(gr_backend *backend, const gr_job *job, gr_error *error) {
    gr_device *device = ((gpu_backend *)backend)->device;
    return gr_tasks[job->task].comes_cut ? gr_launch_slab(&(gr_launcher){device, job, error})
                                         : hand_to_driver(device, job, gr_run_slabs, NULL, error);
}

// Work that a graph captures runs when the graph does, so there is nothing to order it against on
// a stream outside the capture.
static bool keep_streams_to_order(const gr_streams *owners, CUstream of_call, bool captured,
                                  gr_streams *others, gr_error *error) {
    others->count = 0;
    for (int i = 0; i < owners->count; i++) {
        bool wanted = owners->stream[i] != of_call;
        for (int earlier = 0; earlier < others->count; earlier++)
            wanted &= owners->stream[i] != others->stream[earlier];
        if (wanted && captured) {
            if (owners->stream[i] == GR_LEGACY_STREAM)
                continue;
            if (!gr_is_capturing(owners->stream[i], &wanted, error))
                return false;
        }
        if (wanted)
            others->stream[others->count++] = owners->stream[i];
    }
    return true;
}

static bool has_other_stream(const gr_streams *owners, CUstream of_call) {
    for (int i = 0; i < owners->count; i++)
        if (owners->stream[i] != of_call)
            return true;
    return false;
}

static bool run_in_order(gr_device *device, gr_job *job, const gr_streams *owners, gr_driver *drive,
                         gr_error *error) {
    bool staged = needs_host(job);
    bool captured = false;
    if (!job->stream)
        job->stream = device->own_stream;
    else if ((staged || owners->holds_states || has_other_stream(owners, job->stream)) &&
             !gr_is_capturing(job->stream, &captured, error))
        return false;
    if (owners->holds_states && captured)
        return GR_FAIL(error, GR_VALUE_ERROR,
                       "an Accumulator cannot be captured in a graph, whose runs it would not know "
                       "of; use it after the capture");
    if (staged && captured)
        return GR_FAIL(
            error, GR_VALUE_ERROR,
            "a call with an array, a result or a check on the host cannot be captured in a graph");
    // That handle names another stream in each staging thread. The legacy one is ordered with all.
    if (staged && job->stream == GR_PER_THREAD_STREAM)
        job->stream = GR_LEGACY_STREAM;

    gr_streams others;
    if (!keep_streams_to_order(owners, job->stream, captured, &others, error))
        return false;
    for (int i = 0; i < others.count; i++)
        if (!gr_order_streams(others.stream[i], job->stream, error))
            return false;
    bool ok = hand_to_driver(device, job, drive, NULL, error);
    // This is done after a failure too, as some kernels may have been queued.
    gr_error later;
    for (int i = 0; i < others.count; i++)
        ok = gr_order_streams(job->stream, others.stream[i], ok ? error : &later) && ok;
    return ok;
}

bool gr_gpu_run(const gr_job *job, int ordinal, const gr_streams *owners, gr_driver *drive,
                gr_error *error) {
    gr_context_guard guard;
    if (!gr_enter_device(ordinal, &guard, error))
        return false;
    GR_COPY_JOB(working, job);
    bool ok = job->report ? hand_to_driver(guard.device, &working, drive, NULL, error)
                          : run_in_order(guard.device, &working, owners, drive, error);
    gr_leave_device(&guard);
    gr_start_compiling();
    return ok;
}
