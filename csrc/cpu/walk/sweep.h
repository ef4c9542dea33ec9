// A sweep is the order in which one thread reads a slab. It takes a block of outputs at a time, and
// reads that tile by tile.
#pragma once

#include "cpu/load/tiles.h"

typedef struct {
    const gr_job *job; // with its dimensions in the order of the sweep
    gr_tiler tiler;
    int block;  // outputs swept together, neighbours along job->kept.dim[0]
    int fold;   // rows of a narrow matrix read as one; lane i then belongs to output i % block
    bool stops; // a visitor sets this when it needs no more of these outputs
} gr_sweep;

// This reorders the job's dimensions.
void gr_sweep_init(gr_sweep *sweep, gr_job *job, const gr_reader *reader);

// Returns the most steps of a tile of that many outputs.
int64_t gr_most_steps(const gr_sweep *sweep, int outputs);

// `kept` is NULL without a mask.
typedef void gr_tile_visitor(void *context, const gr_tile *tile, const gr_tile *kept);

// Visits every element of `outputs` outputs, the first of which is `origin` into each operand.
// A folded sweep must take a whole block.
void gr_sweep_outputs(gr_sweep *sweep, const int64_t origin[GR_MOST_OPERANDS], int outputs,
                      gr_tile_visitor *visit, void *context);
