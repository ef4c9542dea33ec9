// These definitions let the arithmetic headers compile as C11 for the CPU and as device code for
// the GPU. Those headers assume IEEE 754 doubles, rounding to nearest, no flush to zero, and no
// contraction into fused multiply-adds.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define GR_INLINE static __device__ __forceinline__
#define GR_NOINLINE [[maybe_unused]] static __device__ __noinline__
#define GR_NO_UNROLL _Pragma("unroll 1")
#else
#define GR_INLINE static inline __attribute__((always_inline))
#define GR_NOINLINE static __attribute__((noinline, unused))
#define GR_NO_UNROLL
#endif

// Templates can choose their code by the result of a GR_CONSTANT function.
#ifdef __cplusplus
#define GR_CONSTANT GR_INLINE constexpr
#else
#define GR_CONSTANT GR_INLINE
#endif

#define GR_UNUSED __attribute__((unused))

GR_INLINE uint64_t gr_bits_of_double(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GR_INLINE double gr_double_of_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

GR_INLINE uint32_t gr_bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GR_INLINE float gr_float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

GR_INLINE bool gr_is_finite(double value) {
    return fabs(value) < (double)INFINITY;
}

// `value` must not be zero.
GR_INLINE int gr_leading_zeros(uint64_t value) {
#ifdef __CUDACC__
    return __clzll((long long)value);
#else
    return __builtin_clzll(value);
#endif
}

GR_INLINE uint64_t gr_multiply_high(uint64_t a, uint64_t b) {
#ifdef __CUDACC__
    return __umul64hi(a, b);
#else
    return (uint64_t)((unsigned __int128)a * b >> 64);
#endif
}

// Reverses the low `size` bytes.
GR_INLINE uint64_t gr_swap_bytes(uint64_t bits, int size) {
    bits = (bits & 0x00FF00FF00FF00FFU) << 8 | (bits >> 8 & 0x00FF00FF00FF00FFU);
    bits = (bits & 0x0000FFFF0000FFFFU) << 16 | (bits >> 16 & 0x0000FFFF0000FFFFU);
    return (bits << 32 | bits >> 32) >> (64 - 8 * size);
}
