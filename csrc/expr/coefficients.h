// This file holds the constants and polynomials of the elementary functions.
// tools/fit_elementary.py writes it, so change that script and run it again. The stated errors are
// those of each formula in exact arithmetic, on the fit's grid.
#pragma once

#include "base/portable.h"

// A constant in parts is their sum. Each rounds what the ones before it leave.
#define GR_LN2_HIGH_F32 (0x1.62e43p-1F)
#define GR_LN2_LOW_F32 (-0x1.05c61p-29F)
#define GR_LOG2_E_F32 (0x1.715476p+0F)
#define GR_SQRT_HALF_F32 (0x1.6a09e6p-1F)
#define GR_HALF_PI_HIGH_F32 (0x1.921fb6p+0F)
#define GR_HALF_PI_MIDDLE_F32 (-0x1.777a5cp-25F)
#define GR_HALF_PI_LOW_F32 (-0x1.ee59dap-50F)
#define GR_TWO_OVER_PI_F32 (0x1.45f306p-1F)
#define GR_LN2_HIGH_F64 (0x1.62e42fefa39efp-1)
#define GR_LN2_LOW_F64 (0x1.abc9e3b39803fp-56)
#define GR_LOG2_E_F64 (0x1.71547652b82fep+0)
#define GR_SQRT_HALF_F64 (0x1.6a09e667f3bcdp-1)
#define GR_HALF_PI_HIGH_F64 (0x1.921fb54442d18p+0)
#define GR_HALF_PI_MIDDLE_F64 (0x1.1a62633145c07p-54)
#define GR_HALF_PI_LOW_F64 (-0x1.f1976b7ed8fbcp-110)
#define GR_TWO_OVER_PI_F64 (0x1.45f306dc9c883p-1)
#define GR_TWELFTH_HIGH_F64 (0x1.5555555555555p-4)
#define GR_TWELFTH_LOW_F64 (0x1.5555555555555p-58)
#define GR_EIGHTIETH_HIGH_F64 (0x1.999999999999ap-7)
#define GR_EIGHTIETH_LOW_F64 (-0x1.999999999999ap-61)

// This is pi/2 in fixed point, with 63 bits after the point.
#define GR_HALF_PI_FIXED 0xC90FDAA22168C235U

// These are the bits of 2/pi, highest first. Word 0 is its integer part.
GR_INLINE uint64_t gr_two_over_pi_word(int index) {
    static const uint64_t words[] = {
        0x0000000000000000U, 0xA2F9836E4E441529U, 0xFC2757D1F534DDC0U, 0xDB6295993C439041U,
        0xFE5163ABDEBBC561U, 0xB7246E3A424DD2E0U, 0x06492EEA09D1921CU, 0xFE1DEB1CB129A73EU,
        0xE88235F52EBB4484U, 0xE99C7026B45F7E41U, 0x3991D639835339F4U, 0x9C845F8BBDF9283BU,
        0x1FF897FFDE05980FU, 0xEF2F118B5A0A6D1FU, 0x6D367ECF27CB09B7U, 0x4F463F669E5FEA2DU,
        0x7527BAC7EBE5F17BU, 0x3D0739F78A5292EAU, 0x6BFB5FB11F8D5D08U, 0x56033046FC7B6BABU,
    };
    return words[index];
}

// This is p in exp(x) = 1 + x + x^2 p(x).
// For x in [-0.3467, 0.3467], the relative error is 2^-28.3.
GR_INLINE float gr_exp_polynomial32(float x) {
    float p = 0x1.6a509p-10F;
    p = fmaf(p, x, 0x1.123978p-7F);
    p = fmaf(p, x, 0x1.5558acp-5F);
    p = fmaf(p, x, 0x1.555492p-3F);
    p = fmaf(p, x, 0x1.fffffcp-2F);
    return p;
}

// This is p in exp(x) = 1 + x + x^2 p(x).
// For x in [-0.3467, 0.3467], the relative error is 2^-39.7.
GR_INLINE double gr_short_exp_polynomial64(double x) {
    double p = 0x1.9e8a552ec6687p-16;
    p = fma(p, x, 0x1.a185828d079bdp-13);
    p = fma(p, x, 0x1.6c18d2872bd1fp-10);
    p = fma(p, x, 0x1.1110a24b45a25p-7);
    p = fma(p, x, 0x1.5555541e7b721p-5);
    p = fma(p, x, 0x1.5555557ddda0cp-3);
    p = fma(p, x, 0x1.000000005dec5p-1);
    return p;
}

// This is p in expm1(x) = x + x^2 / 2 + x^3 p(x).
// For x in [-0.3467, 0.3467], the relative error is 2^-31.1.
GR_INLINE float gr_expm1_polynomial32(float x) {
    float p = 0x1.9e6bbp-13F;
    p = fmaf(p, x, 0x1.6d3a5cp-10F);
    p = fmaf(p, x, 0x1.1112dap-7F);
    p = fmaf(p, x, 0x1.5554f8p-5F);
    p = fmaf(p, x, 0x1.555554p-3F);
    return p;
}

// This is p in expm1(x) = x + x^2 / 2 + x^3 p(x).
// For x in [-0.3467, 0.3467], the relative error is 2^-61.6.
GR_INLINE double gr_expm1_polynomial64(double x) {
    double p = 0x1.1f3524ff6fa1dp-29;
    p = fma(p, x, 0x1.af5d398e72e79p-26);
    p = fma(p, x, 0x1.27e4fb7d52f1ap-22);
    p = fma(p, x, 0x1.71ddf91cfb3d7p-19);
    p = fma(p, x, 0x1.a01a019cd3fdcp-16);
    p = fma(p, x, 0x1.a01a01afa6313p-13);
    p = fma(p, x, 0x1.6c16c16c16dbfp-10);
    p = fma(p, x, 0x1.111111110f6f8p-7);
    p = fma(p, x, 0x1.5555555555558p-5);
    p = fma(p, x, 0x1.5555555555559p-3);
    return p;
}

// This is p in tanh(a) = a + a x p(x) with x = a^2.
// For x in [0, 1], the relative error is 2^-30.9.
GR_INLINE float gr_near_tanh_polynomial32(float x) {
    float p = 0x1.e8c58p-14F;
    p = fmaf(p, x, -0x1.af0a56p-11F);
    p = fmaf(p, x, 0x1.8fa8d6p-9F);
    p = fmaf(p, x, -0x1.18dfe2p-7F);
    p = fmaf(p, x, 0x1.64c0cep-6F);
    p = fmaf(p, x, -0x1.b9f6ep-5F);
    p = fmaf(p, x, 0x1.11103cp-3F);
    p = fmaf(p, x, -0x1.555552p-2F);
    return p;
}

// This is p in tanh(a) = 1 + x p(x) with x = exp(-2 a).
// For x in [0, 0.1354], the relative error is 2^-31.7.
GR_INLINE float gr_far_tanh_polynomial32(float x) {
    float p = 0x1.3939fcp+0F;
    p = fmaf(p, x, -0x1.db943p+0F);
    p = fmaf(p, x, 0x1.fc884ep+0F);
    p = fmaf(p, x, -0x1.ffd436p+0F);
    p = fmaf(p, x, 0x1.fffefep+0F);
    p = fmaf(p, x, -0x1.fffffep+0F);
    return p;
}

// This is p in log1p(x) = x + x^2 p(x).
// For x in [-0.2929, 0.4143], the relative error is 2^-30.3.
GR_INLINE float gr_log_polynomial32(float x) {
    float p = 0x1.1466cp-4F;
    p = fmaf(p, x, -0x1.ddfbc2p-4F);
    p = fmaf(p, x, 0x1.e6c178p-4F);
    p = fmaf(p, x, -0x1.fc29a8p-4F);
    p = fmaf(p, x, 0x1.233b9ep-3F);
    p = fmaf(p, x, -0x1.555c4p-3F);
    p = fmaf(p, x, 0x1.99a476p-3F);
    p = fmaf(p, x, -0x1.000006p-2F);
    p = fmaf(p, x, 0x1.555548p-2F);
    p = fmaf(p, x, -0x1p-1F);
    return p;
}

// This is p in 2 atanh(t / 2) = t + t x p(x) with x = t^2.
// For x in [0, 0.1178], the relative error is 2^-44.9.
GR_INLINE double gr_short_log_polynomial64(double x) {
    double p = 0x1.9114e5809dcd4p-14;
    p = fma(p, x, 0x1.c62b253c417bbp-12);
    p = fma(p, x, 0x1.249411ab30a57p-9);
    p = fma(p, x, 0x1.999996aa16affp-7);
    p = fma(p, x, 0x1.555555561de48p-4);
    return p;
}

// This is p in 2 atanh(t / 2) = t + t x p(x) with x = t^2.
// For x in [0, 0.1178], the relative error is 2^-59.5.
GR_INLINE double gr_log_polynomial64(double x) {
    double p = 0x1.2f04b762f3f97p-18;
    p = fma(p, x, 0x1.39a1d4541af34p-16);
    p = fma(p, x, 0x1.74663d899a719p-14);
    p = fma(p, x, 0x1.c71c52123a17ap-12);
    p = fma(p, x, 0x1.24924941e2dd4p-9);
    p = fma(p, x, 0x1.999999997ff0ep-7);
    p = fma(p, x, 0x1.5555555555592p-4);
    return p;
}

// This is p in 2 atanh(t / 2) = t + t x (1/12 + x / 80 + x^2 p(x)) with x = t^2.
// For x in [0, 0.1178], the relative error is 2^-72.9.
GR_INLINE double gr_long_log_polynomial64(double x) {
    double p = 0x1.e7df5f6887425p-23;
    p = fma(p, x, 0x1.de9e99f850eeep-21);
    p = fma(p, x, 0x1.111dcdbb463ccp-18);
    p = fma(p, x, 0x1.3b137839af1afp-16);
    p = fma(p, x, 0x1.745d17d74bfe5p-14);
    p = fma(p, x, 0x1.c71c71c65a3b3p-12);
    p = fma(p, x, 0x1.24924924927ccp-9);
    return p;
}

// This is p in sin(r) = r + r x p(x) with x = r^2.
// For x in [0, 0.63], the relative error is 2^-32.5.
GR_INLINE float gr_sin_polynomial32(float x) {
    float p = 0x1.7b56ep-19F;
    p = fmaf(p, x, -0x1.a0569ep-13F);
    p = fmaf(p, x, 0x1.111172p-7F);
    p = fmaf(p, x, -0x1.555556p-3F);
    return p;
}

// This is p in sin(r) = r + r x p(x) with x = r^2.
// For x in [0, 0.63], the relative error is 2^-63.2.
GR_INLINE double gr_sin_polynomial64(double x) {
    double p = -0x1.a11fd7db655b8p-41;
    p = fma(p, x, 0x1.610bc889ca506p-33);
    p = fma(p, x, -0x1.ae642f152597fp-26);
    p = fma(p, x, 0x1.71de3a355ee3bp-19);
    p = fma(p, x, -0x1.a01a019fff49ep-13);
    p = fma(p, x, 0x1.111111111106cp-7);
    p = fma(p, x, -0x1.5555555555555p-3);
    return p;
}

// This is p in cos(r) = 1 - x / 2 + x^2 p(x) with x = r^2.
// For x in [0, 0.63], the relative error is 2^-32.7.
GR_INLINE float gr_cos_polynomial32(float x) {
    float p = 0x1.99dd76p-16F;
    p = fmaf(p, x, -0x1.6c0c12p-10F);
    p = fmaf(p, x, 0x1.55554ap-5F);
    return p;
}

// This is p in cos(r) = 1 - x / 2 + x^2 p(x) with x = r^2.
// For x in [0, 0.63], the relative error is 2^-63.7.
GR_INLINE double gr_cos_polynomial64(double x) {
    double p = -0x1.8f8b70e1274abp-37;
    p = fma(p, x, 0x1.1ee9a7a43db13p-29);
    p = fma(p, x, -0x1.27e4f7a4e9c6dp-22);
    p = fma(p, x, 0x1.a01a019c24eb8p-16);
    p = fma(p, x, -0x1.6c16c16c14bcfp-10);
    p = fma(p, x, 0x1.5555555555549p-5);
    return p;
}
