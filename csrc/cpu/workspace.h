// A workspace is the memory of one thread's walk. It is large, so it is kept for reuse.
#pragma once

#include "cpu/loops.h"
#include "plan/operand.h"
#include "reducers/segment.h"
#include "reducers/state.h"

enum {
    GR_EXACT_LANES = 128,
    // The room past a state's end lets the exact pass add zero digits without testing them.
    GR_STATE_PADDING = 2 * GR_TERM_DIGITS,
    GR_TILE_BYTES = GR_TILE_ELEMENTS * 8 + 256,
    // A few buffers of terms fit the first cache, and an instruction costs little beside its loop.
    GR_CHUNK_BYTES = 2048,
    GR_PIECE_GROUPS = 8192,
};

// This is for a piece of segments (cpu/segments/segments.h).
typedef struct {
    gr_range entries[GR_PIECE_GROUPS];
    uint16_t by_length[GR_PIECE_GROUPS];
    uint32_t begin[GR_LANES]; // this and `results` belong to one batch of groups
    uint64_t results[GR_LANES];
} gr_segment_scratch;

typedef struct {
    _Alignas(64) gr_lanes lanes;
    _Alignas(64) gr_loop_scratch loops;
    _Alignas(64) char packed[GR_MOST_OPERANDS][GR_TILE_BYTES];
    _Alignas(64) char gathered[GR_TILE_BYTES];
    _Alignas(64) char terms[GR_TERM_BUFFERS * GR_TERM_BLOCK * 8];
    _Alignas(64) char spare_terms[GR_CHUNK_BYTES];
    _Alignas(64) char merged_mask[GR_TILE_ELEMENTS];
    _Alignas(64) uint64_t results[GR_MOST_RESULTS][GR_LANES];
    _Alignas(64) gr_segment_scratch segments;
    uint8_t settled[GR_LANES];
    int64_t states[GR_EXACT_LANES * (GR_MOST_WORDS + GR_STATE_PADDING)];
} gr_workspace;

// One thread reads a job with these.
typedef struct {
    const gr_loops *loops;
    gr_workspace *space;
} gr_reader;

// Takes all that are asked for, or none.
bool gr_take_workspaces(gr_workspace **spaces, int count);
void gr_return_workspaces(gr_workspace **spaces, int count);

// Returns memory that free() takes back, or NULL.
void *gr_allocate_table(int64_t bytes, bool zeros);
