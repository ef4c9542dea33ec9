// Rewrites a comparison, without changing its answer, so that the loops for a single type
// can run it.
#pragma once

#include "plan/job.h"

// Puts the larger operand first. A single host value then becomes an immediate of that operand's
// type: "int32 <= 2.5" turns into "int32 <= 2". Call it before gr_plan.
void gr_simplify_comparison(gr_job *job);
