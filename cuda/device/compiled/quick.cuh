// These are the QUICK forms of some instructions. They leave out the branches and the selections
// that serve only rare operands, such as infinities. Each gives the instruction's own bits, or else
// fails a check, and its terms are then computed again.
#pragma once

#include "device/intrinsics.cuh"
#include "expr/instructions.h"

// The checks of some terms. Those of ranges share a running maximum, at one instruction each.
class Checks {
    static constexpr uint32_t RANGE = 228U << 23;
    bool all_hold = true;
    uint32_t farthest = 0;

    GR_METHOD void require_in_range(uint32_t distance) {
        farthest = distance > farthest ? distance : farthest;
    }

  public:
    GR_METHOD void require(bool condition) {
        all_hold &= condition;
    }

    // It must lie in [2^-101, 2^127). Its root is then fit to divide by.
    GR_METHOD void require_fit_for_root(float a) {
        require_in_range(gr_bits_of_float(a) - gr_bits_of_float(0x1p-101F));
    }

    // Its magnitude must lie in [2^-57, 2^57).
    GR_METHOD void require_fit_to_divide(float a) {
        require_in_range(2 * gr_bits_of_float(a) - 2 * gr_bits_of_float(0x1p-57F));
    }

    GR_METHOD bool pass() const {
        return all_hold & (farthest < RANGE);
    }
};

// Whether the condition holds for any of the warp's threads that are here together.
GR_INLINE bool for_any_neighbour(bool condition) {
#ifdef __CUDACC__
    return __any_sync(__activemask(), condition) != 0;
#else
    return condition;
#endif
}

// A GPU divides, and takes a root, by refining an estimate. These two take the same steps.
GR_INLINE float refined_quotient(float a, float b) {
#ifdef __CUDACC__
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b));
    inverse = fmaf(inverse, fmaf(inverse, -b, 1), inverse);
    const float near = a * inverse;
    return fmaf(inverse, fmaf(near, -b, a), near);
#else
    return a / b;
#endif
}

GR_INLINE float quick_sqrt_f32(float a, float, Checks &checks) {
    checks.require_fit_for_root(a);
#ifdef __CUDACC__
    float inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(a));
    const float near = a * inverse;
    return fmaf(fmaf(-near, near, a), 0.5F * inverse, near);
#else
    return sqrtf(a);
#endif
}

GR_INLINE float quick_root_into_f32(float a, float b, Checks &checks) {
    checks.require_fit_to_divide(b);
    return refined_quotient(b, a);
}

GR_INLINE float quick_divide_into_f32(float a, float b, Checks &checks) {
    checks.require_fit_to_divide(a);
    return quick_root_into_f32(a, b, checks);
}

GR_INLINE float quick_divide_f32(float a, float b, Checks &checks) {
    return quick_divide_into_f32(b, a, checks);
}

// These two have results that are normal numbers, so they need no clamp, and scale in one step.
GR_INLINE float quick_exp_f32(float a, float, Checks &checks) {
    checks.require(fabsf(a) < 86);
    const gr_integer32 k = gr_round_product32(a, GR_LOG2_E_F32);
    const float r = fmaf(k.value, -GR_LN2_LOW_F32, fmaf(k.value, -GR_LN2_HIGH_F32, a));
    return gr_add_to_exponent32(gr_reduced_exp32(r), k.bits);
}

GR_INLINE double quick_exp_f64(double a, double, Checks &checks) {
    checks.require((uint32_t)(gr_bits_of_double(a) >> 32) << 1 < 0x4085E000U << 1); // |a| < 700
    const gr_integer64 k = gr_round_product64(a, GR_LOG2_E_F64);
    const gr_pair64 reduced = gr_reduced_expm1_64(a, 0, k.value);
    const gr_pair64 sum = gr_fast_two_sum64(1, reduced.high);
    return gr_add_to_exponent64(sum.high + (sum.low + reduced.low), k.bits);
}

// This is gr_split_for_log32, for a normal number.
GR_INLINE gr_log_argument32 split_normal(float a) {
    const uint32_t bits = gr_bits_of_float(a);
    const uint32_t k = (uint32_t)((int32_t)(bits - gr_bits_of_float(GR_SQRT_HALF_F32)) >> 23);
    return {gr_float_of_bits(gr_bits_of_float(GR_SHIFTER_F32) + k) - GR_SHIFTER_F32,
            gr_float_of_bits(bits - (k << 23)) - 1};
}

GR_INLINE float quick_log_f32(float a, float, Checks &checks) {
    checks.require((a >= 0x1p-126F) & (a < INFINITY));
    const gr_log_argument32 split = split_normal(a);
    return gr_log_of_parts32(split.k, split.f, -0.0F);
}

// What 1 + a loses is zero, or else no less than 2^-25.
GR_INLINE float quick_log1p_f32(float a, float, Checks &checks) {
    checks.require((a > -1) & (a < 0x1p59F));
    const gr_pair32 sum = gr_fast_two_sum32(fmaxf(a, 1), fminf(a, 1));
    const gr_log_argument32 split = split_normal(sum.high);
    const float correction = refined_quotient(split.k == 0 ? 0 : sum.low, sum.high);
    return copysignf(gr_log_of_parts32(split.k, split.k == 0 ? a : split.f, correction), a);
}

GR_INLINE float quick_wave(float a, uint32_t ahead, Checks &checks) {
    checks.require(fabsf(a) < 0x1p17F);
    return gr_sine_of_angle32(gr_reduce_usual_angle32(fabsf(a)), ahead);
}

GR_INLINE float quick_sin_f32(float a, float, Checks &checks) {
    const uint32_t sign = gr_bits_of_float(a) & 0x80000000U;
    return gr_float_of_bits(gr_bits_of_float(quick_wave(a, 0, checks)) ^ sign);
}

GR_INLINE float quick_cos_f32(float a, float, Checks &checks) {
    return quick_wave(a, 1, checks);
}
