// The files that share jobs among threads have this in common.
#pragma once

#include "cpu/workspace.h"
#include "plan/slabs.h"

enum {
    // With no more threads than this, their tiles and partials stay within 256 MiB of scratch.
    GR_MOST_BUSY_THREADS = 64,
    // Waking a thread takes about as long as reading this much.
    GR_BYTES_PER_THREAD = 1 << 20,
    // A plain reduction needs nothing of a thread that comes late, so it can invite more threads.
    GR_BYTES_PER_REDUCING_THREAD = 1 << 18,
    // There are more pieces than threads, so that a slow thread holds up little.
    GR_PIECES_PER_THREAD = 4,
    // A job can be stopped only between pieces, so even a slow one takes well under a second.
    GR_MOST_PIECE_ELEMENTS = 1 << 23,
};

typedef struct {
    gr_backend backend;
    const gr_loops *loops;
    gr_workspace **spaces; // one a thread
} gr_cpu_backend;
