// The CPU back end.
#ifndef GR_CPU_CPU_H
#define GR_CPU_CPU_H

#include "base/error.h"
#include "cpu/loops.h"
#include "plan/job.h"

enum { GR_MOST_INSTRUCTION_SETS = 3 };

// Those that this processor runs, best first. Returns how many.
int gr_cpu_instruction_sets(const gr_loops *sets[GR_MOST_INSTRUCTION_SETS]);

// The first pass relies on the inexact flag, which Valgrind, for one, does not emulate.
// Where this is false, jobs must force the exact pass.
bool gr_cpu_reports_inexact(void);

// The job must be planned, with all its memory on the host.
bool gr_cpu_run(const gr_job *job, const gr_loops *loops, gr_error *error);
void gr_cpu_explain(const gr_job *job, const gr_loops *loops, gr_report *report);

// How many outputs have taken the exact pass in this process.
int64_t gr_cpu_exact_outputs(void);

#endif
