// XLA calls these from compiled code, with no Python in between. gpureduce/jax.py registers them.
#ifndef GR_XLA_HANDLERS_H
#define GR_XLA_HANDLERS_H

#include "xla/ffi.h"

gr_ffi_error *gr_handle_on_cpu(gr_ffi_frame *frame);
gr_ffi_error *gr_handle_on_gpu(gr_ffi_frame *frame);

#endif
