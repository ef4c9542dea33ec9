// Makes tiles: straight from the caller's memory where it is already dense and native, and
// otherwise gathered, converted and masked into the workspace.
#ifndef GR_CPU_TILES_H
#define GR_CPU_TILES_H

#include "cpu/workspace.h"
#include "plan/job.h"

typedef struct {
    const gr_job *job;
    const gr_loops *loops;
    gr_workspace *space;
    gr_dim along, down; // the strides within a tile's row, and from row to row
    bool by_rows;
    gr_type type[GR_INPUTS];  // as the loops see them
    bool dense[GR_INPUTS];    // rows can be read where they are, as the operand's own type
    bool packs;               // some input goes through the workspace
    int64_t ahead[GR_INPUTS]; // for a tile that is read where it is
    uint64_t neutral[GR_INPUTS];
    gr_key_masks keys;
    // What each packed buffer holds: a broadcast operand is packed once for many tiles.
    struct {
        const char *source;
        int rows, width;
    } held[GR_INPUTS];
} gr_tiler;

void gr_tiler_init(gr_tiler *tiler, const gr_job *job, const gr_loops *loops, gr_workspace *space,
                   const gr_dim *along, const gr_dim *down, bool by_rows);

// The exact pass takes 64-bit integers as they are, where the first takes doubles.
void gr_tiler_choose_types(gr_tiler *tiler, bool exact);

// The tile whose first element is `offset` bytes into each operand. With a mask, `kept` becomes a
// tile of its bytes.
void gr_make_tile(gr_tiler *tiler, const int64_t offset[GR_OPERANDS], int rows, int width,
                  gr_tile *tile, gr_tile *kept);

#endif
