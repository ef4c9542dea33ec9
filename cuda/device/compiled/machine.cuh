// This is what a generated formula (host/generator.c) is written in. The generator makes a struct,
// which the walks of this folder take as `Formula`. It has
//
//     FORM                                   a gr_form
//     HAS_SECOND                             whether it gives a second input
//     compute<QUICK>(word, source, checks)   the inputs at one position, from each source's element
//
// Each line of `compute` calls an instruction of expr/instructions.h, as the interpreter does.
#pragma once

#include "device/compiled/quick.cuh"
#include "device/load/batch.cuh"
#include "form.h"

struct Inputs {
    uint64_t x = 0, y = 0; // the value, and the second input
    uint64_t label = 0;
    bool keep = true; // no mask leaves them out
};

// All values are held as their bits, zero-extended. The compiler drops what is unused of those.
template <class Number>
GR_INLINE Number as(uint64_t bits) {
    Number number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

template <class Number>
GR_INLINE uint64_t bits_of(Number number) {
    uint64_t bits = 0;
    memcpy(&bits, &number, sizeof number);
    return bits;
}

// A GPU divides zero by a slow route, which holds up the whole warp. Only the sign is needed of it.
template <class Real>
GR_INLINE Real divide_sparing_zero(Real a, Real b) {
    const bool is_zero = (a == 0) & (fabs(b) > 0);
    const Real quotient = (is_zero ? copysign((Real)1, a) : a) / b;
    return is_zero ? copysign((Real)0, quotient) : quotient;
}

template <class Real>
GR_INLINE Real divide_into_sparing_zero(Real a, Real b) {
    return divide_sparing_zero(b, a);
}

// These do what the instructions on 16-bit floats do, in hardware, and differ only in the NaN that
// they give. Their values have the float32 in the lower half as ever, and the 16 bits above it.
template <gr_type TYPE>
GR_INLINE uint64_t unpack(uint64_t bits) {
    const uint16_t own = (uint16_t)bits;
    const float value = TYPE == GR_FLOAT16 ? float_of_half(own) : gr_narrow_value(TYPE, own);
    return bits_of(value) | (uint64_t)own << 32;
}

template <gr_type TYPE>
GR_INLINE uint64_t narrow(uint64_t a) {
    const float value = as<float>(a);
    uint16_t bits = 0;
#if __CUDA_ARCH__ >= 800
    if constexpr (TYPE == GR_BFLOAT16)
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    if constexpr (TYPE == GR_BFLOAT16)
        bits = (uint16_t)gr_bfloat_of_float(value);
#endif
#ifdef __CUDACC__
    if constexpr (TYPE == GR_FLOAT16)
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    if constexpr (TYPE == GR_FLOAT16)
        bits = (uint16_t)gr_half_of_float(value);
#endif
    return unpack<TYPE>(bits);
}

// Stored terms must have our NaN, and those that are reduced may have any.
template <gr_type TYPE, bool IS_STORED>
GR_INLINE uint64_t pack(uint64_t a) {
    return IS_STORED && gr_is_nan(TYPE, a >> 32) ? gr_nan_bits(TYPE) : a >> 32;
}

// A float32 has over twice the digits, so rounding a sum or a product to it first changes nothing.
template <gr_type TYPE>
GR_INLINE uint64_t narrow_fma(uint64_t a, uint64_t b, uint64_t c) {
#if __CUDA_ARCH__ >= 800
    const uint16_t x = a >> 32, y = b >> 32, z = c >> 32;
    uint16_t bits;
    if constexpr (TYPE == GR_FLOAT16)
        asm("fma.rn.f16 %0, %1, %2, %3;" : "=h"(bits) : "h"(x), "h"(y), "h"(z));
    else
        asm("fma.rn.bf16 %0, %1, %2, %3;" : "=h"(bits) : "h"(x), "h"(y), "h"(z));
    return unpack<TYPE>(bits);
#else
    return narrow<TYPE>(bits_of(fmaf(as<float>(a), as<float>(b), as<float>(c))));
#endif
}

template <gr_type TYPE>
GR_INLINE uint64_t narrow_add(uint64_t a, uint64_t b) {
    return narrow_fma<TYPE>(a, unpack<TYPE>(TYPE == GR_FLOAT16 ? 0x3C00 : 0x3F80), b); // 1
}

template <gr_type TYPE>
GR_INLINE uint64_t narrow_subtract_from(uint64_t a, uint64_t b) {
    return narrow_fma<TYPE>(a, unpack<TYPE>(TYPE == GR_FLOAT16 ? 0xBC00 : 0xBF80), b); // -1
}

template <gr_type TYPE>
GR_INLINE uint64_t narrow_subtract(uint64_t a, uint64_t b) {
    return narrow_subtract_from<TYPE>(b, a);
}

template <gr_type TYPE>
GR_INLINE uint64_t narrow_multiply(uint64_t a, uint64_t b) {
    return narrow_fma<TYPE>(a, b, unpack<TYPE>(0x8000)); // adding -0 changes nothing
}

template <gr_type TYPE>
GR_INLINE uint64_t narrow_square(uint64_t a, uint64_t) {
    return narrow_multiply<TYPE>(a, a);
}

// No quotient of 16-bit floats is near a tie without being one, so an estimate decides it. That of
// float16 needs one correction, which is zero or NaN only where the estimate is already right.
template <gr_type TYPE>
GR_INLINE uint64_t narrow_divide(uint64_t a, uint64_t b) {
    const float x = as<float>(a), y = as<float>(b);
    float quotient;
#ifdef __CUDACC__
    if constexpr (TYPE == GR_BFLOAT16) {
        asm("div.full.f32 %0, %1, %2;" : "=f"(quotient) : "f"(x), "f"(y));
    } else {
        float inverse;
        asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(y));
        const float near = x * inverse, corrected = fmaf(fmaf(near, -y, x), inverse, near);
        quotient = fabsf(corrected) > 0 ? corrected : near;
    }
#else
    quotient = x / y;
#endif
    return narrow<TYPE>(bits_of(quotient));
}

template <gr_type TYPE>
GR_INLINE uint64_t narrow_divide_into(uint64_t a, uint64_t b) {
    return narrow_divide<TYPE>(b, a);
}

// The unsigned integer of some bytes.
template <int BYTES>
GR_INLINE auto word_of_size() {
    if constexpr (BYTES == 1)
        return uint8_t{};
    else if constexpr (BYTES == 2)
        return uint16_t{};
    else if constexpr (BYTES == 4)
        return uint32_t{};
    else
        return uint64_t{};
}

template <int BYTES>
using WordOf = decltype(word_of_size<BYTES>());
