// This file holds what the CPU's and the GPU's loops over the elementary functions share.
#ifndef GR_TESTS_ELEMENTARY_H
#define GR_TESTS_ELEMENTARY_H

#include "expr/exponentials.h"
#include "expr/logarithms.h"
#include "expr/powers.h"
#include "expr/trigonometry.h"

// The digest of a run of results is the sum of these terms. Each is one to one in its result, so a
// single wrong result always shows, and it is not linear, so opposite errors do not cancel.
GR_INLINE uint64_t digest_term(uint32_t argument_bits, float result) {
    uint64_t term = (uint64_t)argument_bits << 32 | gr_bits_of_float(result);
    term *= 0x9E3779B97F4A7C15U;
    term ^= term >> 32;
    return term * 0x9E3779B97F4A7C15U;
}

#endif
