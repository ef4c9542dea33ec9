// This is what a generated formula (host/generator.c) is written in. The generator makes a struct,
// which the walks of this folder take as `Formula`. It has
//
//     FORM                        a gr_form
//     compute(word, source)       the inputs at one position, from the element of each source there
//
// Each line of `compute` calls an instruction of expr/instructions.h, as the interpreter does.
#pragma once

#include "device/load/batch.cuh"
#include "expr/instructions.h"
#include "form.h"

// The value, the second input, and whether the masks keep them.
using Inputs = Element<uint64_t>;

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

// Tells the compiler a fact about the kernel's argument, so that it drops the other cases. The
// tests' stand-in checks the fact instead.
#ifdef __CUDACC__
#define GR_ASSUME(fact) __builtin_assume(fact)
#else
#define GR_ASSUME(fact) ((fact) ? (void)0 : standin_fault("a false assumption: " #fact))
#endif

// These instructions have a twin in hardware, which differs only in the NaN that it gives.
GR_INLINE uint32_t native_pack_float16(float a, float) {
#ifdef __CUDACC__
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(a));
    return bits;
#else
    return gr_half_of_float(a);
#endif
}

GR_INLINE float native_unpack_float16(uint32_t a, uint32_t) {
    return float_of_half((uint16_t)a);
}

GR_INLINE float native_to_float16(float a, float) {
    return native_unpack_float16(native_pack_float16(a, 0), 0);
}

GR_INLINE float native_to_bfloat16(float a, float) {
#if __CUDA_ARCH__ >= 800
    uint32_t bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(bits) : "f"(a));
    return gr_float_of_bits(bits);
#else
    return gr_instruction_to_bfloat16_f32(a, 0);
#endif
}

GR_INLINE uint32_t native_pack_bfloat16(float a, float) {
    return gr_bits_of_float(native_to_bfloat16(a, 0)) >> 16;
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
