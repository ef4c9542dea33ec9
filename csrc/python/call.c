#include "python/call.h"

#include "core/comparison.h"
#include "core/plan.h"
#include "cpu/cpu.h"
#include "host/gpu.h"

void gr_call_init(gr_call *call) {
    static const char *const names[GR_VIEWS] = {"a", "y", "where", "the mask", "the mask", "out"};
    for (int role = 0; role < GR_VIEWS; role++)
        gr_view_init(&call->view[role], names[role]);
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
    if (requested != GR_ANY_DEVICE)
        return settle(call, requested, "GPUREDUCE_DEVICE says so");
    if (call->job.strategy == GR_AUTO)
        return settle(call, GR_CPU, "the data is on the host, and reading it beats uploading it");
    gr_error error;
    if (gr_gpu_is_usable(gr_gpu_current(), &error))
        return settle(call, GR_ANY_GPU, "strategy= names a CUDA kernel");
    return settle(call, GR_CPU, "there is no usable GPU for the strategy");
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

void gr_lay_out_call(gr_call *call, const int64_t *shape, int ndim, uint64_t reduced,
                     bool keepdims) {
    gr_job *job = &call->job;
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
        if (!is_reduced)
            dim->stride[GR_OUT] = call->view[GR_OUT].strides[out_axis];
        out_axis += !is_reduced || keepdims;
    }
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
    if (job->task == GR_REDUCE && job->recipe.accumulator == GR_COUNT)
        gr_simplify_comparison(job);
    gr_plan(job);
    *loops = NULL;
    return (call->ordinal != GR_CPU && gr_view_on_gpu(&call->view[GR_OUT])) || gr_read_loops(loops);
}

// A back end writes results as it goes, as plain aligned stores to its own side's memory.
static bool needs_temporary(const gr_call *call) {
    const gr_job *job = &call->job;
    if (job->task == GR_COPY || gr_space_size(&job->kept) == 0)
        return false;
    if (!gr_is_native(job, GR_OUT) ||
        (call->ordinal == GR_CPU && gr_view_on_gpu(&call->view[GR_OUT])))
        return true;
    gr_span out = gr_operand_span(job, GR_OUT);
    for (int input = 0; input < GR_INPUTS; input++) {
        if (!job->operand[input].data)
            continue;
        gr_span span = gr_operand_span(job, input);
        if (span.first < out.end && out.first < span.end)
            return true;
    }
    return false;
}

static bool run_on(int ordinal, const gr_job *job, const gr_loops *loops, const gr_streams *owners,
                   gr_error *error) {
    return ordinal == GR_CPU ? gr_cpu_run(job, loops, error)
                             : gr_gpu_run(job, ordinal, owners, error);
}

static bool run_through_temporary(const gr_call *call, const gr_loops *loops,
                                  const gr_streams *owners, gr_error *error) {
    const gr_view *out = &call->view[GR_OUT];
    bool on_gpu = gr_view_on_gpu(out) && call->ordinal != GR_CPU;
    gr_job step;
    gr_job_copy(&step, &call->job);
    int64_t bytes = gr_lay_out_per_output(&step, GR_OUT, out->operand.size);
    char *memory = on_gpu ? NULL : malloc((size_t)bytes);
    if (on_gpu && !gr_gpu_allocate(out->ordinal, step.stream, bytes, &memory, error))
        return false;
    if (!memory)
        return GR_FAIL(error, GR_MEMORY_ERROR, "no memory for a temporary copy of out");
    gr_operand temporary = {memory, on_gpu ? GR_ON_DEVICE : GR_ON_HOST, out->operand.size, false};
    step.operand[GR_OUT] = temporary;
    bool ok = run_on(call->ordinal, &step, loops, owners, error);

    gr_job_copy(&step, &call->job);
    gr_turn_to_outputs(&step, GR_COPY, temporary);
    ok = ok && run_on(out->ordinal, &step, loops, owners, error);
    if (on_gpu)
        gr_gpu_free(out->ordinal, step.stream, memory, false);
    else
        free(memory);
    return ok;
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

bool gr_run_call(gr_call *call) {
    const gr_loops *loops = NULL;
    if (!prepare(call, &loops))
        return false;
    gr_streams owners = {0};
    for (int role = 0; role < GR_VIEWS; role++)
        if (gr_view_on_gpu(&call->view[role]))
            owners.stream[owners.count++] = call->view[role].stream;

    gr_error error;
    PyThreadState *state = PyEval_SaveThread();
    bool ok = needs_temporary(call) ? run_through_temporary(call, loops, &owners, &error)
                                    : run_on(call->ordinal, &call->job, loops, &owners, &error);
    PyEval_RestoreThread(state);
    return ok ? retain_operands(call) : gr_raise(&error);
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
    gr_report_line(&report, "types: %s to %s%s", gr_type_names[recipe->x_type],
                   gr_type_names[recipe->result_type],
                   recipe->force_exact ? ", with the exact pass forced" : "");
    gr_report_plan(&call->job, &report);
    if (needs_temporary(call))
        gr_report_line(&report, "temporary: one the size of out, which cannot be written directly");

    gr_error error;
    if (gr_space_size(&call->job.kept) == 0)
        gr_report_line(&report, "kernel: none, as there are no outputs");
    else if (call->ordinal == GR_CPU)
        gr_cpu_explain(&call->job, loops, &report);
    else if (!gr_gpu_explain(&call->job, call->ordinal, &report, &error))
        return gr_none_if(gr_raise(&error));
    return PyUnicode_FromString(report.text);
}
