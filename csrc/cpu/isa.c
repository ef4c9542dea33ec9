// Finds out what this processor can do: which vector loops it runs, and whether its flags work.
#include "cpu/cpu.h"

#include <stdatomic.h>

#include "numeric/float_mode.h"

extern const gr_loops gr_loops_baseline;

#if defined(__x86_64__) && !defined(GR_BASELINE_ONLY)
extern const gr_loops gr_loops_avx2;
extern const gr_loops gr_loops_avx512;
#endif

int gr_cpu_instruction_sets(const gr_loops *sets[GR_MOST_INSTRUCTION_SETS]) {
    int count = 0;
#if defined(__x86_64__) && !defined(GR_BASELINE_ONLY)
    // Every processor with AVX2 and FMA also has F16C.
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        sets[count++] = &gr_loops_avx512;
    if (avx2)
        sets[count++] = &gr_loops_avx2;
#endif
    sets[count++] = &gr_loops_baseline;
    return count;
}

static bool raises_inexact(void) {
    volatile double sum = 1;
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    sum = sum + 0x1p-60;
    bool reported = gr_inexact_raised();
    gr_restore_float_mode(&callers);
    return reported;
}

bool gr_cpu_reports_inexact(void) {
    static atomic_int known = -1;
    if (known < 0)
        known = raises_inexact();
    return known;
}
