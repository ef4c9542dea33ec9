// An array has one of the types of numeric/types.h, or one of two complex ones. Arithmetic
// never sees a complex number, only its two parts.
#pragma once

#include "numeric/types.h"

// A gr_type, or one of these.
typedef int gr_dtype;
enum { GR_COMPLEX64 = GR_TYPES, GR_COMPLEX128, GR_DTYPES };

extern const char *const gr_dtype_names[GR_DTYPES];

// NumPy's letter for the kind of type: b, i, u, f or c.
char gr_dtype_kind(gr_dtype dtype);

static inline gr_type gr_part_type(gr_dtype dtype) {
    return dtype == GR_COMPLEX64    ? GR_FLOAT32
           : dtype == GR_COMPLEX128 ? GR_FLOAT64
                                    : (gr_type)dtype;
}

static inline bool gr_is_complex(gr_dtype dtype) {
    return dtype == GR_COMPLEX64 || dtype == GR_COMPLEX128;
}

static inline int gr_dtype_parts(gr_dtype dtype) {
    return gr_is_complex(dtype) ? 2 : 1;
}

static inline int gr_dtype_size(gr_dtype dtype) {
    return gr_dtype_parts(dtype) * gr_type_size(gr_part_type(dtype));
}

// A result fits a type of its own kind or a higher one. The kinds rise from integers to floats
// to complex numbers.
static inline bool gr_dtype_holds_kind(gr_dtype dtype, gr_dtype result) {
    return gr_is_complex(dtype) ||
           (!gr_is_complex(result) && (gr_is_real((gr_type)dtype) || !gr_is_real((gr_type)result)));
}
