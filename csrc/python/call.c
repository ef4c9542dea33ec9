#define _POSIX_C_SOURCE 200809L
#include "python/call.h"

#include <time.h>

#include "cpu/cpu.h"
#include "host/gpu.h"
#include "plan/comparison.h"
#include "plan/plan.h"

void gr_call_init(gr_call *call) {
    static const char *const names[GR_VIEWS] = {"a",        "y",   "where", "the mask",
                                                "the mask", "out", "out"};
    for (int role = 0; role < GR_VIEWS; role++)
        gr_view_init(&call->view[role], names[role]);
    call->out_is_given = call->holds_states = false;
    gr_job_init(&call->job);
}

void gr_call_clear(gr_call *call) {
    for (int role = 0; role < GR_VIEWS; role++)
        gr_view_clear(&call->view[role]);
}

// The first view on a GPU, or NULL; all others must be on the same one.
static bool find_resident(const gr_call *call, const gr_view **resident) {
    *resident = NULL;
    for (const gr_view *view = call->view; view < call->view + GR_VIEWS; view++) {
        if (!gr_view_on_gpu(view))
            continue;
        if (!*resident)
            *resident = view;
        if (view->ordinal != (*resident)->ordinal)
            return GR_RAISE(PyExc_ValueError, "%s is on cuda:%d, but %s is on cuda:%d",
                            (*resident)->name, (*resident)->ordinal, view->name, view->ordinal);
    }
    return true;
}

static bool settle(gr_call *call, int ordinal, const char *reason) {
    call->ordinal = ordinal == GR_ANY_GPU ? gr_gpu_current() : ordinal;
    call->reason = reason;
    return true;
}

static bool choose_for_host_data(gr_call *call, int requested) {
    if (requested != GR_ANY_DEVICE)
        return settle(call, requested, "device= says so");
    if (!gr_read_default_device(&requested))
        return false;
    const bool is_set = requested != GR_ANY_DEVICE;
    if (requested == GR_CPU)
        return settle(call, GR_CPU, "GPUREDUCE_DEVICE says so");
    if (!is_set && call->job.strategy == GR_AUTO)
        return settle(call, GR_CPU, "the data is on the host, and reading it beats uploading it");
    settle(call, is_set ? requested : GR_ANY_GPU,
           is_set ? "GPUREDUCE_DEVICE says so" : "strategy= names a CUDA kernel");
    gr_error error;
    return gr_gpu_open(call->ordinal, &error) ||
           settle(call, GR_CPU, "the GPU that was preferred cannot be used");
}

bool gr_choose_device(gr_call *call, int requested) {
    const gr_view *resident = NULL;
    if (!find_resident(call, &resident))
        return false;
    if (!resident)
        return choose_for_host_data(call, requested);
    if (!call->job.stream)
        call->job.stream = resident->stream;
    if (requested == GR_CPU && resident == &call->view[GR_OUT])
        return settle(call, GR_CPU, "device= says so");
    if (requested == GR_CPU)
        return GR_RAISE(PyExc_ValueError, "device='cpu' cannot read %s, which is on cuda:%d",
                        resident->name, resident->ordinal);
    if (requested >= 0 && requested != resident->ordinal)
        return GR_RAISE(PyExc_ValueError, "device='cuda:%d' cannot reach %s, which is on cuda:%d",
                        requested, resident->name, resident->ordinal);
    return settle(call, resident->ordinal, "an array is there already");
}

bool gr_stay_with_operands(gr_call *call) {
    const gr_view *resident = NULL;
    return find_resident(call, &resident) &&
           gr_choose_device(call, resident ? GR_ANY_DEVICE : GR_CPU);
}

// Gives the reduced elements their logical positions, which count in C order.
static void lay_out_positions(gr_job *job) {
    job->operand[GR_POSITIONS] =
        (gr_operand){.data = (char *)GR_POSITION_ORIGIN, .place = GR_NOWHERE};
    int64_t step = 1;
    for (int d = job->reduced.ndim - 1; d >= 0; d--) {
        job->reduced.dim[d].stride[GR_POSITIONS] = step;
        step *= job->reduced.dim[d].extent;
    }
}

void gr_lay_out_call(gr_call *call, const int64_t *shape, int ndim, uint64_t reduced,
                     bool keepdims) {
    gr_job *job = &call->job;
    if (job->task == GR_GROUP)
        job->groups.out_stride = call->view[GR_OUT].strides[0];
    for (int role = 0; role < GR_VIEWS; role++)
        job->operand[role] = call->view[role].operand;
    int out_axis = 0;
    for (int axis = 0; axis < ndim; axis++) {
        bool is_reduced = reduced >> axis & 1;
        gr_space *space = is_reduced ? &job->reduced : &job->kept;
        gr_dim *dim = &space->dim[space->ndim++];
        *dim = (gr_dim){.extent = shape[axis]};
        for (int input = 0; input < GR_INPUTS; input++) {
            const gr_view *view = &call->view[input];
            int own_axis = axis - (ndim - view->ndim);
            if (own_axis >= 0 && view->shape[own_axis] != 1)
                dim->stride[input] = view->strides[own_axis];
        }
        for (int out = GR_OUT; !is_reduced && out < GR_VIEWS && gr_has(job, out); out++)
            dim->stride[out] = call->view[out].strides[out_axis];
        if (is_reduced && job->task == GR_GROUP)
            job->groups.out_stride = call->view[GR_OUT].strides[out_axis];
        out_axis += !is_reduced || keepdims;
    }
    if (gr_view_is_complex(&call->view[GR_X]))
        job->kept.dim[job->kept.ndim++] =
            (gr_dim){2, {[GR_X] = job->operand[GR_X].size, [GR_OUT] = job->operand[GR_OUT].size}};
    if ((job->recipe.accumulator == GR_POSITION && job->task <= GR_ADD_TO_STATES) ||
        job->groups.raises)
        lay_out_positions(job);
}

static bool prepare(gr_call *call, const gr_loops **loops) {
    gr_job *job = &call->job;
    if (!gr_read_thread_count(&job->threads))
        return false;
    job->recipe.force_exact = gr_exact_pass_is_forced();
    if (call->ordinal == GR_CPU) {
        static int reports_inexact = -1;
        if (reports_inexact < 0)
            reports_inexact = gr_cpu_reports_inexact();
        job->recipe.force_exact |= !reports_inexact;
    }
    if (job->task <= GR_ADD_TO_STATES && job->recipe.accumulator == GR_COUNT &&
        job->operand[GR_Y].place != GR_IMMEDIATE)
        gr_simplify_comparison(job);
    gr_plan(job);
    *loops = NULL;
    return (call->ordinal != GR_CPU && gr_view_on_gpu(&call->view[GR_OUT])) || gr_read_loops(loops);
}

// A library that recycles memory in the order of the job's stream cannot hand it out too early.
static bool must_retain(const gr_view *view, void *stream) {
    return gr_view_on_gpu(view) &&
           (view->stream != stream || PyTuple_GetItem(view->library, GR_STREAM_ORDERED) != Py_True);
}

// Keeps alive, until the queued work ends, the operands that could otherwise be freed under it.
static bool retain_operands(const gr_call *call) {
    const gr_view *out = &call->view[GR_OUT];
    PyObject *owners = NULL;
    bool ok = true;
    // A result on the host has been waited for.
    for (int role = 0; ok && gr_view_on_gpu(out) && role < GR_VIEWS; role++)
        if (must_retain(&call->view[role], call->job.stream))
            ok = (owners || (owners = PyList_New(0))) &&
                 PyList_Append(owners, call->view[role].owner) == 0;
    if (ok && owners) {
        PyObject *done = PyObject_CallFunction(gr_py.hook.retain, "OiK", owners, out->ordinal,
                                               (unsigned long long)(uintptr_t)call->job.stream);
        ok = done != NULL;
        Py_XDECREF(done);
    }
    Py_XDECREF(owners);
    return ok;
}

typedef struct {
    gr_watch base;
    PyThreadState *thread;
    double next_seconds;
} signal_watch;

// Taking the GIL may mean waiting for it, so this does so only ten times a second.
static bool run_signal_handlers(gr_watch *base, gr_error *error) {
    signal_watch *self = (signal_watch *)base;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    const double now = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
    const double due = self->next_seconds;
    if (now < due)
        return true;
    self->next_seconds = now + 0.1;
    if (due == 0)
        return true;
    PyEval_RestoreThread(self->thread);
    bool ok = PyErr_CheckSignals() == 0;
    self->thread = PyEval_SaveThread();
    return ok || GR_FAIL(error, GR_INTERRUPTED, "interrupted");
}

static bool wait_for_queued_work(const gr_call *call, gr_error *error) {
    for (const gr_view *view = call->view; view < call->view + GR_VIEWS; view++)
        if (gr_view_on_gpu(view))
            return gr_gpu_synchronize(view->ordinal, call->job.stream, error);
    return true;
}

bool gr_run_call(gr_call *call) {
    const gr_view *out = &call->view[GR_OUT];
    gr_execution how = {.ordinal = call->ordinal,
                        .out_ordinal = out->ordinal,
                        .out_is_given = call->out_is_given,
                        .clears_imaginary =
                            gr_view_is_complex(out) && !gr_view_is_complex(&call->view[GR_X])};
    if (!prepare(call, &how.loops))
        return false;
    // A given `out` may be a memory map of any size.
    if (call->out_is_given && !gr_view_on_gpu(out) &&
        !gr_host_has_room((double)gr_temporary_bytes(&call->job, call->ordinal),
                          "a temporary copy of out"))
        return false;
    how.owners.holds_states = call->holds_states;
    bool has_foreign = false;
    for (int role = 0; role < GR_VIEWS; role++) {
        if (gr_view_on_gpu(&call->view[role]))
            how.owners.stream[how.owners.count++] = call->view[role].stream;
        has_foreign |= call->view[role].is_foreign;
    }

    gr_error error;
    signal_watch watch = {{run_signal_handlers}, PyEval_SaveThread(), 0};
    call->job.watch = &watch.base;
    // Another context's later work cannot follow our stream, so the host waits for it instead.
    bool ok = gr_execute(&how, &call->job, &error) &&
              (!has_foreign || wait_for_queued_work(call, &error));
    call->job.watch = NULL;
    PyEval_RestoreThread(watch.thread);
    if (ok ? retain_operands(call) : gr_raise(&error))
        return true;
    // Nothing keeps a failed call's operands alive, and it may have queued work on them.
    PyThreadState *thread = PyEval_SaveThread();
    wait_for_queued_work(call, &error);
    PyEval_RestoreThread(thread);
    return false;
}

PyObject *gr_explain_call(gr_call *call) {
    const gr_loops *loops = NULL;
    if (!prepare(call, &loops))
        return NULL;
    gr_report report = {""};
    if (call->ordinal == GR_CPU)
        gr_report_line(&report, "device: cpu, because %s", call->reason);
    else
        gr_report_line(&report, "device: cuda:%d, because %s", call->ordinal, call->reason);
    const gr_recipe *recipe = &call->job.recipe;
    gr_report_line(&report, "types: %s to %s%s", gr_type_names[call->view[GR_X].code],
                   gr_type_names[call->view[GR_OUT].code],
                   recipe->force_exact ? ", with the exact pass forced" : "");
    gr_report_plan(&call->job, &report);
    int64_t temporary = gr_temporary_bytes(&call->job, call->ordinal);
    if (temporary > 0)
        gr_report_line(&report, "temporary: %lld bytes, as out cannot be written directly",
                       (long long)temporary);

    gr_error error;
    if (gr_space_size(&call->job.kept) == 0)
        gr_report_line(&report, "kernel: none, as there are no outputs");
    else if (call->ordinal == GR_CPU)
        gr_cpu_explain(&call->job, loops, &report);
    else if (!gr_gpu_explain(&call->job, call->ordinal, &report, &error))
        return gr_none_if(gr_raise(&error));
    return PyUnicode_FromString(report.text);
}
