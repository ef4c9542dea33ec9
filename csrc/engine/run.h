// These are gr_run and gr_explain without the checks of integer results. The recipe is the
// outline's, as engine/checks.c has completed it.
#pragma once

#include "engine/engine.h"

bool gr_run_recipe(const gr_request *request, const gr_outline *outline, const gr_recipe *recipe,
                   const gr_execution *execution, const gr_array *const results[GR_MOST_RESULTS],
                   gr_error *error);
bool gr_explain_recipe(const gr_request *request, const gr_outline *outline,
                       const gr_recipe *recipe, const gr_execution *execution,
                       const gr_array *const results[GR_MOST_RESULTS], gr_report *report,
                       gr_error *error);
