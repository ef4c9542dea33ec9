// An integer result must fit its type, and must not be an extreme of nothing. gr_run checks both,
// but only where the shapes and the types leave room for doubt, because the host must wait for
// that.
#pragma once

#include "engine/engine.h"

// Whether gr_run would make one of those checks.
bool gr_checks_results(const gr_request *request, const gr_result_spec *spec);
