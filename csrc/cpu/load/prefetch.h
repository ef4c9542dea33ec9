// These are hints to the processor's caches. They may name any address.
#pragma once

#include "base/portable.h"

// What is not needed soon stops at the second level, which has room for more misses at once.
GR_INLINE void gr_prefetch(const char *start, int64_t offset, int64_t bytes, bool soon) {
    enum { LINE = 64 };
    for (int64_t at = offset; at < offset + bytes; at += LINE) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        const void *line = (const void *)((uintptr_t)start + (uintptr_t)at);
        if (soon)
            __builtin_prefetch(line, 0, 3);
        else
            __builtin_prefetch(line, 0, 2);
    }
}

// Prefetches the `bytes` that follow a burst of as many, since the processor stops reading
// ahead between bursts.
GR_INLINE void gr_prefetch_after(const char *start, int64_t bytes) {
    gr_prefetch(start, bytes, bytes, true);
}
