// Preloaded by a test, to count the extension's own allocations and to fail one of them.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's own names for the real functions
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void *memory);
// NOLINTEND(bugprone-reserved-identifier)

// Nothing is watched until the test sets this. The allocation that counts it down to zero fails.
atomic_int calls_to_fault;
atomic_int live_allocations;
bool is_watching;

static bool is_ours(const void *caller) {
    Dl_info found;
    return is_watching && dladdr(caller, &found) && strstr(found.dli_fname, "gpureduce/_core");
}

static bool refuses(const void *caller, bool adds_one) {
    if (!is_ours(caller))
        return false;
    bool fails = atomic_fetch_sub(&calls_to_fault, 1) == 1;
    live_allocations += adds_one && !fails;
    return fails;
}

#define CALLER __builtin_return_address(0)

void *malloc(size_t bytes) {
    return refuses(CALLER, true) ? NULL : __libc_malloc(bytes);
}

void *calloc(size_t count, size_t size) {
    return refuses(CALLER, true) ? NULL : __libc_calloc(count, size);
}

void *aligned_alloc(size_t alignment, size_t bytes) {
    return refuses(CALLER, true) ? NULL : __libc_memalign(alignment, bytes);
}

void *realloc(void *memory, size_t bytes) {
    return refuses(CALLER, !memory) ? NULL : __libc_realloc(memory, bytes);
}

void free(void *memory) {
    live_allocations -= memory && is_ours(CALLER);
    __libc_free(memory);
}
