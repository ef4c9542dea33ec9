// Releases the GIL around the engine's work, checks for signals during it, and keeps arrays alive
// until the GPU is done with them.
#define _POSIX_C_SOURCE 200809L
#include "python/call.h"

#include <time.h>

#include "host/gpu.h"

// Taking the GIL may mean waiting for it, so signals are checked only ten times a second.
static bool run_signal_handlers(gr_caller *services, gr_error *error) {
    gr_call *call = (gr_call *)services;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    const double now = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
    const double due = call->next_seconds;
    if (now < due)
        return true;
    call->next_seconds = now + 0.1;
    if (due == 0)
        return true;
    PyEval_RestoreThread(call->thread);
    bool ok = PyErr_CheckSignals() == 0;
    call->thread = PyEval_SaveThread();
    return ok || GR_FAIL(error, GR_CALLER_ERROR, "interrupted");
}

// A given `out` may be a memory map larger than the host's memory, so a copy of it may not fit.
static bool has_room_for_temporary(gr_caller *services, int64_t bytes, gr_error *error) {
    gr_call *call = (gr_call *)services;
    if (bytes <= GR_UNCHECKED_BYTES)
        return true;
    PyEval_RestoreThread(call->thread);
    bool ok = gr_host_has_room((double)bytes, "a temporary copy of out");
    call->thread = PyEval_SaveThread();
    return ok || GR_FAIL(error, GR_CALLER_ERROR, "no room");
}

// A library's current stream belongs to a thread, so only the caller's own thread borrows from the
// library, and only while the engine runs.
static bool can_borrow(const gr_call *call) {
    return pthread_equal(call->own_thread, pthread_self()) && call->thread;
}

// Scratch is an array of bytes that the library of the results makes, and the call keeps.
static char *borrow_scratch(gr_caller *services, int ordinal, void *stream, int64_t bytes) {
    gr_call *call = (gr_call *)services;
    if (!can_borrow(call))
        return NULL;
    PyEval_RestoreThread(call->thread);
    const gr_view *lead = gr_leading_view(call->view, GR_MOST_ARGUMENTS);
    PyObject *made = NULL;
    if (lead && lead->array.device == ordinal && lead->array.stream == stream &&
        PyTuple_GetItem(lead->adapter, GR_STREAM_ORDERED) == Py_True &&
        (call->borrowed || (call->borrowed = PyDict_New())))
        made = PyObject_CallFunction(gr_adapter_function(lead, GR_EMPTY), "O(L)iiK", lead->object,
                                     (long long)bytes, GR_UINT8, ordinal,
                                     (unsigned long long)(uintptr_t)stream);
    PyObject *address = made ? PyTuple_GetItem(made, 1) : NULL;
    char *memory = address && PyDict_SetItem(call->borrowed, address, made) == 0
                       ? PyLong_AsVoidPtr(address)
                       : NULL;
    Py_XDECREF(made);
    PyErr_Clear();
    call->thread = PyEval_SaveThread();
    return memory;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is gr_caller's
static bool return_scratch(gr_caller *services, char *memory) {
    gr_call *call = (gr_call *)services;
    if (!can_borrow(call) || !call->borrowed)
        return false;
    PyEval_RestoreThread(call->thread);
    // The exception of Ctrl-C may be waiting to be raised.
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    PyObject *address = PyLong_FromVoidPtr(memory);
    const bool was_borrowed = address && PyDict_DelItem(call->borrowed, address) == 0;
    Py_XDECREF(address);
    PyErr_Restore(raised[0], raised[1], raised[2]);
    call->thread = PyEval_SaveThread();
    return was_borrowed;
}

void gr_call_init(gr_call *call) {
    static const char *const names[GR_VIEWS] = {"a",        "y",        "weights",  "where",
                                                "the mask", "the mask", "the mask", "offsets",
                                                "indices",  "initial",  "out",      "out"};
    for (int i = 0; i < GR_VIEWS; i++)
        gr_view_init(&call->view[i], names[i]);
    call->services =
        (gr_caller){run_signal_handlers, has_room_for_temporary, borrow_scratch, return_scratch};
    call->own_thread = pthread_self();
    call->thread = NULL;
    call->borrowed = NULL;
    call->execution = (gr_execution){.device = GR_ANY_DEVICE, .caller = &call->services};
    call->next_seconds = 0;
}

void gr_call_clear(gr_call *call) {
    for (int i = 0; i < GR_VIEWS; i++)
        gr_view_clear(&call->view[i]);
    Py_CLEAR(call->borrowed);
}

gr_call *gr_new_call(void) {
    gr_call *call = PyMem_Malloc(sizeof *call);
    if (!call)
        return (gr_call *)PyErr_NoMemory();
    gr_call_init(call);
    return call;
}

void gr_free_call(gr_call *call) {
    gr_call_clear(call);
    PyMem_Free(call);
}

bool gr_prepare_unary(gr_call *call, gr_host_data_rule rule) {
    const gr_array *input = &call->view[GR_X_VIEW].array;
    return gr_check(call, gr_prepare(&call->execution, &input, 1,
                                     gr_array_in(&call->view[GR_RESULT_VIEW]), rule, &call->error));
}

bool gr_announce_write(const gr_view *out) {
    PyObject *will_write = gr_adapter_function(out, GR_WILL_WRITE);
    return !will_write || gr_succeeded(PyObject_CallFunctionObjArgs(will_write, out->object, NULL));
}

// A library that recycles memory in the order of the call's stream cannot hand it out too early.
// The mask of an Expression is computed from those of its arrays, and has no owner.
static bool must_retain(const gr_view *view, void *stream) {
    return gr_view_on_gpu(view) && view->owner &&
           (view->array.stream != stream ||
            PyTuple_GetItem(view->adapter, GR_STREAM_ORDERED) != Py_True);
}

// Makes the list at its first owner, so that most calls need none.
static bool list_owners(const gr_view *views, int count, void *stream, PyObject **owners) {
    bool ok = true;
    for (const gr_view *view = views; ok && view < views + count; view++) {
        if (view->inner)
            ok = list_owners(view->inner, view->inner_views, stream, owners);
        else if (must_retain(view, stream))
            ok = (*owners || (*owners = PyList_New(0))) && PyList_Append(*owners, view->owner) == 0;
    }
    return ok;
}

// Keeps alive, until the queued work ends, the arrays that could otherwise be freed under it.
static bool retain_arrays(const gr_call *call, int ordinal) {
    void *stream = call->execution.stream;
    PyObject *owners = NULL;
    const bool ok =
        list_owners(call->view, GR_VIEWS, stream, &owners) &&
        (!owners || gr_succeeded(PyObject_CallFunction(gr_py.hook.retain, "OiK", owners, ordinal,
                                                       (unsigned long long)(uintptr_t)stream)));
    Py_XDECREF(owners);
    return ok;
}

void gr_enter_engine(gr_call *call) {
    call->thread = PyEval_SaveThread();
}

bool gr_leave_engine(gr_call *call, bool ok) {
    PyEval_RestoreThread(call->thread);
    call->thread = NULL;
    const int ordinal = call->view[GR_RESULT_VIEW].array.device;
    // The engine has waited for work that failed, and for a result on the host.
    if (!ok || ordinal == GR_CPU || retain_arrays(call, ordinal))
        return gr_check(call, ok);
    // Nothing keeps the arrays alive now, so the work must end first.
    PyThreadState *thread = PyEval_SaveThread();
    gr_gpu_synchronize(ordinal, call->execution.stream, &call->error);
    PyEval_RestoreThread(thread);
    return false;
}
