// Exports a DeviceArray through DLPack.
#include "python/dlpack.h"

#include "python/arguments.h"
#include "python/functions.h"

typedef struct {
    union { // first, so that a deleter's argument points to this struct
        gr_dl_managed plain;
        gr_dl_versioned versioned;
    };
    PyObject *owner;
    int64_t shape[GR_MAX_DIMS], strides[GR_MAX_DIMS];
} exported;

// Consumers may call this from any thread, and even after Python has shut down.
static void release(exported *self) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(self->owner);
        PyGILState_Release(state);
    }
    free(self);
}

static void delete_plain(gr_dl_managed *self) {
    release((exported *)self);
}

static void delete_versioned(gr_dl_versioned *self) {
    release((exported *)self);
}

// A consumer renames the capsule when it takes the tensor over.
static void destroy_capsule(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    if (name && (strcmp(name, "dltensor") == 0 || strcmp(name, "dltensor_versioned") == 0))
        release(PyCapsule_GetPointer(capsule, name));
}

static gr_dl_tensor describe(const gr_view *view, exported *self) {
    for (int d = 0; d < view->array.shape.ndim; d++) {
        self->shape[d] = view->array.shape.extent[d];
        self->strides[d] = view->array.stride[d] / gr_dtype_size(view->array.dtype);
    }
    const char *kind = strchr(GR_DL_KINDS, gr_kind_letter(view->array.dtype));
    return (gr_dl_tensor){.data = view->array.data,
                          .device_type = GR_DL_CUDA,
                          .device_id = view->array.device,
                          .ndim = view->array.shape.ndim,
                          .code = (uint8_t)(strlen(GR_DL_KINDS) - strlen(kind)),
                          .bits = (uint8_t)(8 * gr_dtype_size(view->array.dtype)),
                          .lanes = 1,
                          .shape = self->shape,
                          .strides = self->strides};
}

static PyObject *capsule_of(const gr_view *view, bool versioned, bool is_copy) {
    exported *self = malloc(sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    gr_dl_tensor tensor = describe(view, self);
    if (versioned)
        self->versioned =
            (gr_dl_versioned){1, 0, NULL, delete_versioned, is_copy ? GR_DL_IS_COPY : 0, tensor};
    else
        self->plain = (gr_dl_managed){tensor, NULL, delete_plain};
    self->owner = Py_NewRef(view->owner);
    PyObject *capsule =
        PyCapsule_New(self, versioned ? "dltensor_versioned" : "dltensor", destroy_capsule);
    if (!capsule)
        release(self);
    return capsule;
}

PyObject *gr_py_export_dlpack(gr_call *call, PyObject *args) {
    PyObject *array = NULL;
    int versioned = 0;
    int is_copy = 0;
    if (!PyArg_ParseTuple(args, "Opp", &array, &versioned, &is_copy))
        return NULL;
    gr_view *view = &call->view[GR_X_VIEW];
    view->array.name = "the array";
    return gr_view_of(array, NULL, view, NULL) ? capsule_of(view, versioned, is_copy) : NULL;
}
