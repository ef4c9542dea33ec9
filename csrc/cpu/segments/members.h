// Counts the members of a group, or finds a position among them. Members come in any order, so
// neither fits the loops over tiles, whose positions rise by a fixed step.
#pragma once

#include "cpu/loops.h"
#include "plan/segments.h"

// Takes `columns` columns of one group of a GR_REDUCE_SEGMENTS job, from `origin` on. The first
// column's result or state is at `out`.
void gr_take_members(const gr_job *job, const int64_t origin[GR_MOST_OPERANDS], int columns,
                     gr_range entries, gr_lanes *lanes, char *out);
