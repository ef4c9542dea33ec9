// This file holds the GPU's counterparts of the loops in elementary.c, under the same names.
#include "../elementary.h"

// clang-tidy reads this file as plain C++, which lacks these names.
#ifndef __CUDACC__
#define KERNEL extern "C" void
struct coordinate {
    uint32_t x;
};
extern coordinate blockIdx, blockDim, threadIdx;
#else
#define KERNEL extern "C" __global__ void
#endif

GR_INLINE int64_t global_index() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

#define DEFINE_LOOP(name, Real, function)                                                          \
    KERNEL name(int64_t count, Real out[], const Real x[]) {                                       \
        if (const int64_t i = global_index(); i < count)                                           \
            out[i] = function(x[i]);                                                               \
    }

#define DEFINE_BINARY_LOOP(name, Real, function)                                                   \
    KERNEL name(int64_t count, Real out[], const Real x[], const Real y[]) {                       \
        if (const int64_t i = global_index(); i < count)                                           \
            out[i] = function(x[i], y[i]);                                                         \
    }

// Each thread digests one run of the float32 arguments that `sweep` in elementary.c takes.
#define DEFINE_DIGESTS(name, function)                                                             \
    KERNEL name(int64_t runs, uint64_t out[], int64_t stride, int64_t length) {                    \
        const int64_t run = global_index();                                                        \
        if (run >= runs)                                                                           \
            return;                                                                                \
        uint64_t digest = 0;                                                                       \
        for (int64_t i = run * length; i < (run + 1) * length; i++) {                              \
            const uint32_t bits = (uint32_t)(i * stride);                                          \
            digest += digest_term(bits, function(gr_float_of_bits(bits)));                         \
        }                                                                                          \
        out[run] = digest;                                                                         \
    }

#define DEFINE_KERNELS(name, narrow, wide)                                                         \
    DEFINE_LOOP(name##_float32, float, narrow)                                                     \
    DEFINE_LOOP(name##_float64, double, wide)                                                      \
    DEFINE_DIGESTS(name##_digests, narrow)

DEFINE_KERNELS(exp, gr_exp32, gr_exp64)
DEFINE_KERNELS(expm1, gr_expm1_32, gr_expm1_64)
DEFINE_KERNELS(log, gr_log32, gr_log64)
DEFINE_KERNELS(log1p, gr_log1p32, gr_log1p64)
DEFINE_KERNELS(tanh, gr_tanh32, gr_tanh64)
DEFINE_KERNELS(sin, gr_sin32, gr_sin64)
DEFINE_KERNELS(cos, gr_cos32, gr_cos64)
DEFINE_BINARY_LOOP(pow_float32, float, gr_pow32)
DEFINE_BINARY_LOOP(pow_float64, double, gr_pow64)
