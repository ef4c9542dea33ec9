// Most results are far from a tie, so a value that is only near the true one decides them. These
// functions round such a value with no branch, which lets vector lanes finish many outputs at once.
// What they leave unproved goes on to the full arithmetic of enclosures.
#pragma once

#include "numeric/enclosure.h"

// A value is near if its error bound is at most this share of it. The first is for results
// narrower than float64, of which one in 2,000 is then too close to a tie.
#define GR_NEAR 0x1p-37
#define GR_NEAR_FOR_FLOAT64 0x1p-70

// Rounds to a float type narrower than float64, and proves finite results only. The value is near
// the true one, or else `is_exact` says that it rounds as the true one does.
GR_INLINE gr_result gr_round_near(gr_type type, double value, bool is_exact) {
    const int fraction_bits = gr_fraction_bits(type);
    const int dropped = 52 - fraction_bits;
    const uint64_t half = (uint64_t)1 << (dropped - 1);
    const uint64_t least_normal = (uint64_t)1 << fraction_bits;
    const uint64_t infinity = gr_infinity_bits(type);
    const uint64_t rebias = 1023 * least_normal - (infinity - least_normal) / 2;

    // Adding the least normal number to a smaller one puts its last bit in the usual place.
    const double lift = gr_double_of_bits((rebias + least_normal) << dropped);
    const bool is_small = fabs(value) < lift;
    const uint64_t bits = gr_bits_of_double(fabs(value) + (is_small ? lift : 0));
    const uint64_t rounded = ((bits + half - 1 + (bits >> dropped & 1)) >> dropped) - rebias -
                             (is_small ? least_normal : 0);
    // This counts in the double's last bits, and covers twice the error bound.
    const int64_t doubt = is_exact ? is_small : (int64_t)(2 * GR_NEAR * 0x1p53);
    const bool is_clear = (int64_t)((bits - half + (uint64_t)doubt) & (2 * half - 1)) >= 2 * doubt;
    return gr_result_of(rounded | (gr_bits_of_double(value) >> 63 << (8 * gr_type_size(type) - 1)),
                        is_clear & ((int64_t)rounded < (int64_t)infinity));
}

// The same for float64, from two doubles whose sum is near the true value, which is not negative.
GR_INLINE gr_result gr_round_near_pair(double high, double low) {
    const double margin = high * (4 * GR_NEAR_FOR_FLOAT64);
    const double lower = high + (low - margin);
    return gr_result_of(gr_bits_of_double(lower), lower - (high + (low + margin)) == 0);
}
