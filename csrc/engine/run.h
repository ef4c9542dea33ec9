// This is gr_run without the checks of integer results. The recipe is the result spec's, as
// engine/checks.c has completed it.
#pragma once

#include "engine/engine.h"

bool gr_run_recipe(const gr_request *request, const gr_result_spec *spec, const gr_recipe *recipe,
                   const gr_execution *execution, const gr_array *const results[GR_MOST_RESULTS],
                   gr_error *error);
