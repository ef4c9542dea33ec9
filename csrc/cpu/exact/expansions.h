// A state has room for any sum, which is too much for each pixel of an image. Most sums fit an
// expansion instead: three doubles that add up to Σx exactly, and four more for Σx². An output that
// outgrows its expansion is marked, for the caller to move to a state.
#pragma once

#include "cpu/loops.h"

// The expansions of some outputs are a dense matrix with a row for each level.
typedef struct {
    double *level;
    int64_t outputs;
    bool has_squares;
} gr_expansions;

// Each row has one native element for each output, side by side.
typedef struct {
    const char *first;
    int64_t count, pitch;
    gr_type type;
} gr_element_rows;

// Output i has counts[i · step] elements.
typedef struct {
    const int64_t *counts;
    int64_t step;
} gr_counts;

// These two set `after` to `before` plus `more`. They mark the outputs for which that failed, and
// return how many. There must be at least one row.
int64_t gr_add_to_expansions(const gr_loops *loops, gr_expansions before, gr_element_rows more,
                             gr_expansions after, bool *outgrown);
int64_t gr_merge_expansions(const gr_loops *loops, gr_expansions before, gr_expansions more,
                            gr_expansions after, bool *outgrown);

// Adds each expansion to a state of the recipe, and sets that state's count.
void gr_widen_expansions(const gr_recipe *recipe, gr_expansions all, gr_counts counts,
                         int64_t *states);

// Writes each output's first result. Returns false if there is no memory for it.
bool gr_round_expansions(const gr_loops *loops, const gr_recipe *recipe, gr_expansions all,
                         gr_counts counts, char *results);
