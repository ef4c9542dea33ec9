// The binary layout of DLPack 1.x and of its C exchange table, as far as we use them.
#pragma once

#include "python/binding.h"

enum { GR_DL_CPU = 1, GR_DL_CUDA = 2, GR_DL_CUDA_HOST = 3, GR_DL_CUDA_MANAGED = 13 };
enum { GR_DL_READ_ONLY = 1, GR_DL_IS_COPY = 2 };

// NumPy's kind character for each DLPack type code that we take.
#define GR_DL_KINDS "iuf-Ecb"

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; // strides count elements
    uint64_t byte_offset;
} gr_dl_tensor;

typedef struct gr_dl_managed {
    gr_dl_tensor tensor;
    void *context;
    void (*deleter)(struct gr_dl_managed *self);
} gr_dl_managed;

typedef struct gr_dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct gr_dl_versioned *self);
    uint64_t flags;
    gr_dl_tensor tensor;
} gr_dl_versioned;

typedef struct {
    uint32_t major, minor;
    void *earlier_table;
    void *allocate, *export_managed, *import_managed;
    // The tensor is valid until the object next changes. Both return 0, or set a Python error.
    int (*describe)(void *object, gr_dl_tensor *tensor);
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} gr_dl_table;
