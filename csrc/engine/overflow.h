// Finds the integer results that do not fit their type. Rounding sets a word in host memory
// (gr_recipe), so the check costs no more than the wait for the results.
#pragma once

#include "engine/engine.h"

// Whether some outputs of so many elements, each of the recipe's types, would not fit its result.
bool gr_may_overflow(const gr_recipe *recipe, int64_t elements);

// Gives the recipe its word (`flag`, on the CPU). A graph cannot wait, so capture is refused.
bool gr_watch_for_overflow(const gr_execution *execution, gr_recipe *recipe, uint32_t *flag,
                           gr_error *error);

// Ends the watch. `ok` says whether the work has succeeded so far, and the result whether it still
// has.
bool gr_end_watch(const gr_execution *execution, const gr_recipe *recipe, bool ok, gr_error *error);

bool gr_refuse_overflow(const gr_recipe *recipe, gr_error *error);
