// XLA calls these from compiled code, with no Python in between. gpureduce.jax registers them.
#pragma once

#include "base/error.h"
#include "xla/ffi.h"

// This is the first word of a call. Its lowest byte changes whenever the meaning of the other words
// does, since XLA may keep a compiled program across releases.
enum { GR_XLA_WORDS_TAG = 0x786C6103 };

// Reads the environment. It must be called once, before any handler.
bool gr_ready_handlers(gr_error *error);

gr_ffi_error *gr_handle_on_cpu(gr_ffi_frame *frame);
gr_ffi_error *gr_handle_on_gpu(gr_ffi_frame *frame);
