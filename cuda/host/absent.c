// This file takes the place of its folder in a build without CUDA.
#include "host/gpu.h"

// The build passes its reason, because pip hides what it prints.
#ifndef GR_WHY_NO_CUDA
#define GR_WHY_NO_CUDA "no reason was given"
#endif

static bool absent(gr_error *error) {
    return GR_FAIL(error, GR_CUDA_ERROR, "gpureduce was built without CUDA: %s", GR_WHY_NO_CUDA);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter)

bool gr_gpu_count(int *count, gr_error *error) {
    return absent(error);
}

bool gr_gpu_open(int ordinal, gr_error *error) {
    return absent(error);
}

bool gr_gpu_probe(int ordinal, gr_error *error) {
    return absent(error);
}

int gr_gpu_current(void) {
    return 0;
}

bool gr_gpu_locate(gr_span span, void *stream, gr_location *found, gr_error *error) {
    return absent(error);
}

bool gr_gpu_run(const gr_job *job, int ordinal, const gr_streams *owners, gr_driver *drive,
                gr_error *error) {
    return absent(error);
}

bool gr_gpu_allocate(int ordinal, void *stream, gr_caller *caller, int64_t bytes, char **memory,
                     gr_error *error) {
    return absent(error);
}

void gr_gpu_release(int ordinal, void *stream, gr_caller *caller, char *memory) {}

bool gr_gpu_new_array(int ordinal, void *stream, int64_t bytes, bool zeros, char **memory,
                      gr_error *error) {
    return absent(error);
}

void gr_gpu_drop_array(int ordinal, char *memory, int64_t bytes, bool was_lent) {}

bool gr_gpu_order(int ordinal, void *earlier, void *later, gr_error *error) {
    return absent(error);
}

bool gr_gpu_follow_all(int ordinal, void *stream, bool waits, gr_error *error) {
    return absent(error);
}

bool gr_gpu_precede_all(int ordinal, void *stream, bool waits, gr_error *error) {
    return absent(error);
}

bool gr_gpu_take_flag(int ordinal, uint32_t **flag, gr_error *error) {
    return absent(error);
}

void gr_gpu_return_flag(uint32_t *flag) {}

bool gr_gpu_is_capturing(int ordinal, void *stream, bool *captured, gr_error *error) {
    return absent(error);
}

bool gr_gpu_mark(int ordinal, void *stream, void **mark, gr_error *error) {
    return absent(error);
}

void gr_gpu_await(int ordinal, void *mark) {}

bool gr_gpu_synchronize(int ordinal, void *stream, gr_error *error) {
    return absent(error);
}

void gr_gpu_set_compile_mode(gr_compile_mode mode) {}

void gr_gpu_find_compiler_in(const char *lines) {}

void gr_gpu_stop_compiling(void) {}

int gr_gpu_compiled_kernels(void) {
    return 0;
}

void gr_gpu_imitate_small(bool imitates) {}

void gr_gpu_plan_as_large(bool as_large) {}

bool gr_gpu_exact_outputs(int ordinal, int64_t *count, gr_error *error) {
    return absent(error);
}

// NOLINTEND(misc-unused-parameters, readability-non-const-parameter)
