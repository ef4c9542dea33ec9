// NVRTC compiles CUDA source as the program runs. It is opened at first use, and never linked.
#pragma once

#include "base/error.h"

// Names the libraries to try, a line each, and forgets the one in use.
void gr_set_nvrtc_candidates(const char *lines);

// Whether opening it has failed. This never waits.
bool gr_lacks_nvrtc(void);

bool gr_open_nvrtc(gr_error *error);

// Compiles source that includes our headers. The caller frees the image.
bool gr_compile_source(const char *source, int architecture, void **image, gr_error *error);

// Waits for the compilation that is under way, and refuses any other. A process must not exit in
// the middle of one, since NVRTC's destructors would then free what it is using.
void gr_close_nvrtc(void);
