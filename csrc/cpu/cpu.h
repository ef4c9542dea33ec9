// This is the CPU back end, as the engine sees it.
#pragma once

#include "cpu/loops.h"
#include "plan/slabs.h"

enum { GR_MOST_INSTRUCTION_SETS = 3 };

// Lists those that this processor runs, best first, and returns how many there are.
int gr_cpu_instruction_sets(const gr_loops *sets[GR_MOST_INSTRUCTION_SETS]);

static inline const gr_loops *gr_cpu_best_loops(void) {
    const gr_loops *sets[GR_MOST_INSTRUCTION_SETS];
    gr_cpu_instruction_sets(sets);
    return sets[0];
}

// The first pass relies on the inexact flag, which Valgrind, for one, does not emulate.
// Where this is false, jobs must force the exact pass.
bool gr_cpu_reports_inexact(void);

// The job must be planned, with all its memory on the host.
bool gr_cpu_run(const gr_job *job, const gr_loops *loops, gr_driver *drive, gr_error *error);
