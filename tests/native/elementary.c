// This file exposes the elementary functions as loops over arrays, for tests/elementary_loops.py.
// The loops have the form that the headers are written for, so the compiler vectorises them.
#include "elementary.h"

#define SIMD _Pragma("omp simd")

#define DEFINE_LOOP(name, Real, function)                                                          \
    void name(int64_t count, Real out[restrict], const Real x[restrict]) {                         \
        SIMD for (int64_t i = 0; i < count; i++) out[i] = function(x[i]);                          \
    }

#define DEFINE_ANGLE_LOOP(name, Real, function, usual, is_huge)                                    \
    void name(int64_t count, Real out[restrict], const Real x[restrict]) {                         \
        SIMD for (int64_t i = 0; i < count; i++) out[i] = usual(x[i]);                             \
        for (int64_t i = 0; i < count; i++)                                                        \
            if (is_huge(x[i]))                                                                     \
                out[i] = function(x[i]);                                                           \
    }

#define DEFINE_BINARY_LOOP(name, Real, function)                                                   \
    void name(int64_t count, Real out[restrict], const Real x[restrict], const Real y[restrict]) { \
        SIMD for (int64_t i = 0; i < count; i++) out[i] = function(x[i], y[i]);                    \
    }

DEFINE_LOOP(exp_float32, float, gr_exp32)
DEFINE_LOOP(exp_float64, double, gr_exp64)
DEFINE_LOOP(expm1_float32, float, gr_expm1_32)
DEFINE_LOOP(expm1_float64, double, gr_expm1_64)
DEFINE_LOOP(log_float32, float, gr_log32)
DEFINE_LOOP(log_float64, double, gr_log64)
DEFINE_LOOP(log1p_float32, float, gr_log1p32)
DEFINE_LOOP(log1p_float64, double, gr_log1p64)
DEFINE_LOOP(tanh_float32, float, gr_tanh32)
DEFINE_LOOP(tanh_float64, double, gr_tanh64)
DEFINE_ANGLE_LOOP(sin_float32, float, gr_sin32, gr_usual_sin32, gr_is_huge_angle32)
DEFINE_ANGLE_LOOP(sin_float64, double, gr_sin64, gr_usual_sin64, gr_is_huge_angle64)
DEFINE_ANGLE_LOOP(cos_float32, float, gr_cos32, gr_usual_cos32, gr_is_huge_angle32)
DEFINE_ANGLE_LOOP(cos_float64, double, gr_cos64, gr_usual_cos64, gr_is_huge_angle64)
DEFINE_BINARY_LOOP(pow_float32, float, gr_pow32)
DEFINE_BINARY_LOOP(pow_float64, double, gr_pow64)

// Returns the error in units of the float32 last place of `exact`. A wrong sign, a wrong NaN or a
// wrong infinity is an infinite error.
GR_INLINE double error_in_ulps(float result, double exact) {
    const double binade = gr_double_of_bits(gr_bits_of_double(exact) & 0x7FF0000000000000U);
    const double ulp = gr_clamp64(binade, 0x1p-126, 0x1p127) * 0x1p-23;
    const float rounded = exact == exact ? (float)exact : gr_nan32();
    const uint32_t difference = gr_bits_of_float(result) ^ gr_bits_of_float(rounded);
    const double error = fabs(result - exact) / ulp;
    const bool comparable = (difference >> 31 == 0) & (error == error);
    const double if_finite = comparable ? error : (double)INFINITY;
    const double otherwise = difference == 0 ? 0 : (double)INFINITY;
    return fabsf(rounded) < INFINITY ? if_finite : otherwise;
}

typedef void loop32(int64_t count, float out[restrict], const float x[restrict]);
typedef void loop64(int64_t count, double out[restrict], const double x[restrict]);

// This is what a sweep found in one run of arguments.
typedef struct {
    uint64_t digest;
    double worst_error;
    double worst_argument;
} finding;

enum { BLOCK = 1024 };

static void sweep_block(loop32 *narrow, loop64 *wide, uint32_t first, uint32_t stride,
                        finding *found) {
    float x[BLOCK], results[BLOCK];
    double wide_x[BLOCK], exact[BLOCK], errors[BLOCK];
    for (uint32_t i = 0; i < BLOCK; i++)
        wide_x[i] = x[i] = gr_float_of_bits(first + i * stride);
    narrow(BLOCK, results, x);
    wide(BLOCK, exact, wide_x);
    uint64_t digest = 0;
    for (uint32_t i = 0; i < BLOCK; i++)
        digest += digest_term(first + i * stride, results[i]);
    found->digest += digest;
    for (uint32_t i = 0; i < BLOCK; i++)
        errors[i] = error_in_ulps(results[i], exact[i]);
    for (uint32_t i = 0; i < BLOCK; i++) {
        if (errors[i] > found->worst_error) {
            found->worst_error = errors[i];
            found->worst_argument = wide_x[i];
        }
    }
}

// Compares a float32 loop with its float64 loop on the bit patterns first, first + stride and so
// on, in `runs` runs of `length`, which is a multiple of BLOCK. The findings start as zeros.
void sweep(loop32 *narrow, loop64 *wide, uint32_t first, uint32_t stride, uint32_t runs,
           uint32_t length, finding *findings) {
    for (uint32_t run = 0; run < runs; run++)
        for (uint32_t i = 0; i < length; i += BLOCK)
            sweep_block(narrow, wide, first + (run * length + i) * stride, stride, &findings[run]);
}
