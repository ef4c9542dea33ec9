// The host code uses this integer arithmetic for sizes and counts.
#pragma once

#include <stdint.h>

static inline int64_t gr_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t gr_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t gr_power_of_two_at_least(int64_t value) {
    return value <= 1 ? 1 : (int64_t)1 << (64 - __builtin_clzll((uint64_t)value - 1));
}

static inline int64_t gr_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}
