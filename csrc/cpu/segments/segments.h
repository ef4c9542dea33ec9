// This is one thread's part in a GR_REDUCE_SEGMENTS job.
#pragma once

#include "cpu/load/gather.h"
#include "cpu/walk/walk.h"

// A piece is some groups, and some columns that are neighbours along the first kept dimension.
typedef struct {
    const gr_job *job;
    int64_t origin[GR_MOST_OPERANDS]; // of the first column
    int64_t columns;                  // at most GR_LANES, for a thread of its own
    uint32_t first, groups;           // for such a thread, at most GR_PIECE_GROUPS
} gr_segment_piece;

// Returns whether it has left out a group of more than `longest` entries.
bool gr_reduce_segments(const gr_segment_piece *piece, int64_t longest, const gr_reader *reader,
                        const gr_walk_options *options);

// Makes `job`, a new one, the ordinary reduction of the piece's first group. The job points to
// `gather`, which points to `entries`.
void gr_lay_out_segment(const gr_segment_piece *piece, const gr_range *entries, gr_gather *gather,
                        gr_job *job);
