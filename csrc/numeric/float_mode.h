// Guards the CPU's floating-point mode. Other libraries leave flush-to-zero or another rounding
// mode on, so each task sets the default one and restores the caller's, exception flags included.
#pragma once

#include <stdbool.h>

// Keeps the compiler from moving loads, stores and calls across a change or a test of the mode.
#define GR_COMPILER_BARRIER() __asm__ volatile("" ::: "memory")

#ifdef __x86_64__
// Only the SSE unit is used, and its register is far cheaper to reach than the whole environment.
#include <xmmintrin.h>

typedef unsigned gr_float_mode;

static inline void gr_restore_float_mode(const gr_float_mode *mode) {
    GR_COMPILER_BARRIER();
    _mm_setcsr(*mode);
    GR_COMPILER_BARRIER();
}

static inline void gr_enter_float_mode(gr_float_mode *callers) {
    const gr_float_mode standard = _MM_MASK_MASK;
    *callers = _mm_getcsr();
    gr_restore_float_mode(&standard);
}

static inline bool gr_inexact_raised(void) {
    GR_COMPILER_BARRIER();
    return (_mm_getcsr() & _MM_EXCEPT_INEXACT) != 0;
}

static inline bool gr_underflow_raised(void) {
    GR_COMPILER_BARRIER();
    return (_mm_getcsr() & _MM_EXCEPT_UNDERFLOW) != 0;
}

// This clears underflow too, which is never raised alone.
static inline void gr_clear_inexact(void) {
    if (gr_inexact_raised())
        _mm_setcsr(_MM_MASK_MASK);
    GR_COMPILER_BARRIER();
}
#else
#include <fenv.h>

typedef fenv_t gr_float_mode;

static inline void gr_restore_float_mode(const gr_float_mode *mode) {
    (void)fesetenv(mode);
}

static inline void gr_enter_float_mode(gr_float_mode *callers) {
    (void)fegetenv(callers);
    (void)fesetenv(FE_DFL_ENV);
}

static inline bool gr_inexact_raised(void) {
    return fetestexcept(FE_INEXACT) != 0;
}

static inline bool gr_underflow_raised(void) {
    return fetestexcept(FE_UNDERFLOW) != 0;
}

static inline void gr_clear_inexact(void) {
    (void)feclearexcept(FE_INEXACT | FE_UNDERFLOW);
}
#endif
