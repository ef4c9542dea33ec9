// This file has the names and kinds of the types, for messages and for array libraries.
#include "numeric/dtype.h"

#define NAME(type, name, kind, size) [type] = (name),
#define KIND(type, name, kind, size) [type] = (kind),

const char *const gr_dtype_names[GR_DTYPES] = {
    [GR_COMPLEX64] = "complex64", [GR_COMPLEX128] = "complex128", GR_TYPE_TABLE(NAME)};

char gr_dtype_kind(gr_dtype dtype) {
    static const char kinds[GR_DTYPES] = {
        [GR_COMPLEX64] = 'c', [GR_COMPLEX128] = 'c', GR_TYPE_TABLE(KIND)};
    return kinds[dtype];
}
