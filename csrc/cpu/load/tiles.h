// A tiler makes the tiles that the vector loops take. It loads the rows of each input
// (cpu/load/loader.c), and applies the masks to them.
#pragma once

#include "cpu/workspace.h"
#include "plan/job.h"

typedef struct {
    const char *data;
    int64_t pitch; // bytes from one row to the next
} gr_rows;

typedef struct {
    const gr_job *job;
    gr_reader reader;
    int first, second;  // the inputs that are a tile's x and y; the second may be GR_NO_OPERAND
    gr_dim along, down; // the strides within a tile's row, and from row to row
    bool by_rows, is_careful, tests_truth; // as in a gr_tile
    gr_type type[GR_MOST_OPERANDS];        // as the loops see each input
    bool dense[GR_MOST_OPERANDS];          // its rows can be read where they are, as its own type
    bool packs;                            // some input goes through the workspace
    int64_t ahead[GR_MOST_OPERANDS];       // how far to prefetch an input that is read where it is
    uint64_t neutral_x, neutral_y;         // what takes the place of a masked element
    gr_key_masks keys;
    // What each packed buffer holds: a broadcast operand is packed once for many tiles.
    struct {
        const char *source;
        int rows, width;
    } held[GR_MOST_OPERANDS];
} gr_tiler;

static inline gr_type gr_stored_type(const gr_job *job, int input) {
    switch (input) {
    case GR_VALUES: return job->recipe.x_type;
    case GR_COMPARED:
    case GR_WEIGHTS: return job->recipe.y_type;
    case GR_LABELS: return job->groups.spec.label_type;
    default: return GR_BOOL;
    }
}

void gr_tiler_init(gr_tiler *tiler, const gr_job *job, const gr_reader *reader, const gr_dim *along,
                   const gr_dim *down, bool by_rows);

// The exact pass takes 64-bit integers as they are, where the first pass may take doubles.
void gr_tiler_choose_types(gr_tiler *tiler, bool exact);

// Returns dense rows of one input, of the type `tiler->type[input]`, for the tile whose first
// element is `offset` bytes into each operand. Rows that must be gathered or converted go into the
// input's packed buffer.
gr_rows gr_load_rows(gr_tiler *tiler, int input, const int64_t offset[GR_MOST_OPERANDS], int rows,
                     int width);

// Makes the tile whose first element is `offset` bytes into each operand. With a mask, `kept`
// becomes a tile of its bytes.
void gr_make_tile(gr_tiler *tiler, const int64_t offset[GR_MOST_OPERANDS], int rows, int width,
                  gr_tile *tile, gr_tile *kept);
