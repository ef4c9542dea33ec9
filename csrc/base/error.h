// Errors and reports are how the C code speaks to people. A function that can fail returns false,
// and describes the failure in a gr_error.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    GR_TYPE_ERROR,
    GR_VALUE_ERROR,
    GR_AXIS_ERROR,
    GR_INDEX_ERROR,
    GR_OVERFLOW_ERROR,
    GR_MEMORY_ERROR,
    GR_CUDA_ERROR,
    GR_NEEDS_TEMPORARY, // for engine/initial.c alone, and nothing has been written yet
    GR_CALLER_ERROR     // one of the caller's own functions failed, and the caller knows why
} gr_error_kind;

typedef struct {
    gr_error_kind kind;
    char message[480];
    int64_t axis; // of a GR_AXIS_ERROR, with the number of dimensions that it misses
    int ndim;
} gr_error;

__attribute__((format(printf, 3, 4))) void gr_describe_error(gr_error *error, gr_error_kind kind,
                                                             const char *format, ...);

#define GR_FAIL(...) (gr_describe_error(__VA_ARGS__), false)

// What explain() tells people. Text beyond the buffer is dropped.
typedef struct {
    char text[2048];
} gr_report;

__attribute__((format(printf, 2, 3))) void gr_report_line(gr_report *report, const char *format,
                                                          ...);
