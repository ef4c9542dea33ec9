// Reads DLPack: both kinds of capsule, and the C exchange table.
#include "python/dlpack.h"

#include "python/functions.h"
#include "python/readers.h"

static const char table_name[] = "dlpack_exchange_api";

static bool read_type(const gr_dl_tensor *tensor, gr_view *view) {
    enum { COMPLEX = 5 };
    if (tensor->lanes == 1 && tensor->bits % 8 == 0 && tensor->code < strlen(GR_DL_KINDS) &&
        gr_view_set_type(view, GR_DL_KINDS[tensor->code], tensor->bits / 8))
        return true;
    if (tensor->code == COMPLEX)
        return gr_refuse_type(view, PyUnicode_FromFormat("complex%d", tensor->bits));
    return gr_refuse_type(view, PyUnicode_FromFormat("DLPack code %d (%d lanes of %d bits)",
                                                     tensor->code, tensor->lanes, tensor->bits));
}

static bool read_tensor(const gr_dl_tensor *tensor, gr_view *view) {
    bool on_gpu = tensor->device_type == GR_DL_CUDA || tensor->device_type == GR_DL_CUDA_MANAGED;
    if (!on_gpu && tensor->device_type != GR_DL_CPU && tensor->device_type != GR_DL_CUDA_HOST)
        return GR_RAISE(PyExc_TypeError,
                        "%s is on a device (DLPack type %d) that is neither a CPU nor a CUDA GPU",
                        view->array.name, (int)tensor->device_type);
    if (tensor->ndim < 0 || tensor->ndim > GR_MAX_DIMS || (tensor->ndim > 0 && !tensor->shape))
        return GR_RAISE(PyExc_ValueError, "%s is malformed: it needs a shape of 0 to 64 dimensions",
                        view->array.name);
    if (!read_type(tensor, view))
        return false;
    view->array.data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    view->array.device = !on_gpu ? GR_CPU : tensor->device_id < 0 ? GR_ANY_GPU : tensor->device_id;
    view->array.shape.ndim = tensor->ndim;
    for (int d = 0; d < view->array.shape.ndim; d++) {
        view->array.shape.extent[d] = tensor->shape[d];
        // Modulo 2^64: CuPy divides a negative stride in bytes as if it were unsigned.
        if (tensor->strides)
            view->array.stride[d] = (int64_t)((uint64_t)tensor->strides[d] *
                                              (uint64_t)gr_dtype_size(view->array.dtype));
    }
    if (!tensor->strides)
        gr_set_dense_strides(&view->array);
    return true;
}

// The capsule is never marked as used, so its own destructor releases the tensor when we let go.
bool gr_view_of_capsule(PyObject *capsule, void *stream, gr_view *view) {
    const gr_dl_tensor *tensor = NULL;
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const gr_dl_versioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (managed->major != 1)
            return GR_RAISE(PyExc_TypeError, "%s speaks DLPack %u, and gpureduce only DLPack 1",
                            view->array.name, (unsigned)managed->major);
        // Writing to a copy would lose the result.
        view->array.read_only = (managed->flags & (GR_DL_READ_ONLY | GR_DL_IS_COPY)) != 0;
        tensor = &managed->tensor;
    } else if (PyCapsule_IsValid(capsule, "dltensor")) {
        tensor = &((const gr_dl_managed *)PyCapsule_GetPointer(capsule, "dltensor"))->tensor;
    } else {
        return GR_RAISE(PyExc_TypeError, "%s.__dlpack__() gave %R, not an unused DLPack capsule",
                        view->array.name, capsule);
    }
    view->array.stream = stream;
    return read_tensor(tensor, view) && gr_view_accept(view, capsule, false);
}

PyObject *gr_py_table_is_usable(PyObject *module, PyObject *args) {
    PyObject *capsule = NULL;
    if (!PyArg_ParseTuple(args, "O", &capsule))
        return NULL;
    const gr_dl_table *table =
        PyCapsule_IsValid(capsule, table_name) ? PyCapsule_GetPointer(capsule, table_name) : NULL;
    return PyBool_FromLong(table && table->major == 1 && table->describe && table->current_stream);
}

bool gr_view_of_table(PyObject *capsule, PyObject *object, PyObject *refuse, gr_view *view) {
    const gr_dl_table *table = PyCapsule_GetPointer(capsule, table_name);
    gr_dl_tensor tensor;
    if (!table)
        return false;
    if (table->describe(object, &tensor) != 0) {
        PyErr_Clear();
        return (!refuse ||
                gr_succeeded(PyObject_CallFunction(refuse, "Os", object, view->array.name))) &&
               GR_RAISE(PyExc_TypeError,
                        "%s is not plain strided memory of a type and device that DLPack describes",
                        view->array.name);
    }
    return read_tensor(&tensor, view) &&
           (!gr_view_on_gpu(view) || table->current_stream(tensor.device_type, tensor.device_id,
                                                           &view->array.stream) == 0) &&
           gr_view_accept(view, object, false);
}
