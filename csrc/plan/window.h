// This says which elements each rolling window has.
#pragma once

#include <stdint.h>

// The window of result i has `length` positions, of which the last is i + lead. Those outside the
// line have no element.
typedef struct {
    int64_t length, lead;
    int64_t min_count; // a window with fewer elements is NaN
} gr_window;

// Within a line, the length of a window may not pass this, so that positions fit 32 bits.
enum { GR_LONGEST_WINDOW = 1 << 29 };

// A window reaches no further than its line does. Cutting it to that changes no result.
static inline gr_window gr_window_within(gr_window window, int64_t line_length) {
    const int64_t reach = line_length > 0 ? line_length - 1 : 0;
    const int64_t lag = window.length - 1 - window.lead;
    window.lead = window.lead < reach ? window.lead : reach;
    window.length = (lag < reach ? lag : reach) + 1 + window.lead;
    window.min_count = window.min_count <= window.length ? window.min_count : window.length + 1;
    return window;
}
