// This is the part of XLA's foreign function interface that the handlers need, so that the build
// needs no JAX. tests/frameworks/test_xla.py compares it with JAX's own header.
#pragma once

#include <stddef.h>
#include <stdint.h>

// XLA drops old versions of its interface in time, so this is the newest that the tests have seen.
enum { GR_FFI_MAJOR = 0, GR_FFI_MINOR = 3, GR_FFI_METADATA = 1 };
enum { GR_FFI_INVALID_ARGUMENT = 3, GR_FFI_RESOURCE_EXHAUSTED = 8, GR_FFI_INTERNAL = 13 };
enum { GR_FFI_ARRAY = 1, GR_FFI_STRING = 4 };

// Each row has XLA's name and number of a type, and ours.
// clang-format off
#define GR_FFI_TYPES(X) \
    X(PRED, 1, GR_BOOL) X(S8, 2, GR_INT8) X(S16, 3, GR_INT16) X(S32, 4, GR_INT32) \
    X(S64, 5, GR_INT64) X(U8, 6, GR_UINT8) X(U16, 7, GR_UINT16) X(U32, 8, GR_UINT32) \
    X(U64, 9, GR_UINT64) X(F16, 10, GR_FLOAT16) X(F32, 11, GR_FLOAT32) X(F64, 12, GR_FLOAT64) \
    X(C64, 15, GR_COMPLEX64) X(BF16, 16, GR_BFLOAT16) X(C128, 18, GR_COMPLEX128)
// clang-format on

typedef struct gr_ffi_error gr_ffi_error;
typedef struct gr_ffi_extension gr_ffi_extension;

// Most structs begin with this.
typedef struct {
    size_t size;
    gr_ffi_extension *extension;
} gr_ffi_head;

typedef struct {
    gr_ffi_head head;
    int major, minor;
} gr_ffi_version;

typedef struct {
    size_t size;
    gr_ffi_version version;
    uint32_t traits;
} gr_ffi_metadata;

struct gr_ffi_extension {
    size_t size;
    int kind;
    gr_ffi_extension *next;
    gr_ffi_metadata *metadata; // only if the kind is GR_FFI_METADATA
};

typedef struct {
    gr_ffi_head head;
    const char *message;
    int code;
} gr_ffi_failure;

typedef struct {
    gr_ffi_head head;
    void *context;
    void *stream;
} gr_ffi_stream_query;

typedef struct {
    gr_ffi_head head;
    gr_ffi_version version;
    const void *internal;
    gr_ffi_error *(*make_error)(gr_ffi_failure *);
    void (*unused[3])(void);
    gr_ffi_error *(*get_stream)(gr_ffi_stream_query *);
} gr_ffi_api;

typedef struct {
    gr_ffi_head head;
    int type;
    void *data;
    int64_t ndim;
    const int64_t *extent;
} gr_ffi_buffer;

typedef struct {
    gr_ffi_head head;
    int64_t count;
    const int *kinds;
    gr_ffi_buffer *const *buffer;
} gr_ffi_buffers;

typedef struct {
    const char *text;
    size_t length;
} gr_ffi_string;

typedef struct {
    int type;
    size_t length;
    const void *data;
} gr_ffi_array;

// The attributes are sorted by name.
typedef struct {
    gr_ffi_head head;
    int64_t count;
    const int *kinds;
    gr_ffi_string *const *names;
    void *const *value;
} gr_ffi_attributes;

// This is XLA's call frame: all that a handler is given.
typedef struct {
    gr_ffi_head head;
    const gr_ffi_api *api;
    void *context;
    int stage;
    gr_ffi_buffers arguments, results;
    gr_ffi_attributes attributes;
} gr_ffi_frame;
