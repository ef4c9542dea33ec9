// These are the arguments of the kernels that find many quantiles at once (device/lines/many.cu).
#pragma once

#include "kernel_args.h"

enum {
    // A block's shared memory holds cells, or as many bytes of keys. Each 32 are followed by a gap.
    GR_SORTED_BYTES = 4 << GR_CELL_BITS_OF_SPLIT,
    GR_SKEWED_BYTES = GR_SORTED_BYTES + GR_SORTED_BYTES / GR_WARP,
    GR_FEWEST_SORTED_KEYS = 8,         // that a line is padded to
    GR_BATCH_FRACTIONS = 2 * GR_BLOCK, // that share the passes over a line too long to sort
    GR_RANKS = 2 * GR_BATCH_FRACTIONS, // of their neighbours
    GR_MANY_BLOCKS = 4,                // that a multiprocessor holds
    GR_UPLOADED_FRACTIONS = 500,       // that fit a kernel's argument
};

// This is what the passes so far have found. A candidate is a key that starts with one of the
// prefixes, which are distinct and in order.
typedef struct {
    uint32_t known; // bits of each prefix
    uint32_t prefixes, candidates;
    uint32_t count, has_nan;   // of the line
    uint32_t gathered;         // candidates, in the last pass
    uint32_t rank[GR_RANKS];   // among the candidates
    uint64_t prefix[GR_RANKS]; // or words of 32 bits, if the keys are
} gr_many_searches;

typedef struct {
    uint32_t output, batch;
    uint32_t steps, unused; // as in a gr_long_line
    gr_many_searches searches;
    uint64_t cells[GR_SKEWED_BYTES / 8];
} gr_shared_line;

typedef struct {
    gr_args job;
    const double *fractions; // or NULL, if the job holds them all
    uint32_t sorted_length;  // a power of two, or 0. No longer line is sorted together with others.
    gr_shared_line *shared;  // in place of the lines of the job's gr_long_lines
    uint32_t *finished_parts;
} gr_quantile_args;

typedef struct {
    double *to;
    uint32_t count;
    double fraction[GR_UPLOADED_FRACTIONS];
} gr_upload_args;
