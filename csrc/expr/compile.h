// Turns a formula into a program.
#pragma once

#include "base/error.h"
#include "expr/formula.h"
#include "expr/program.h"

// Refuses a formula that is malformed, that is too long, or that does not fit the sources' types.
bool gr_compile(gr_formula formula, const gr_type *source_types, int sources, gr_program *program,
                gr_error *error);
