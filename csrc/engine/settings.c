// Reads the settings from the environment. That happens at each call, so that a program can change
// them. Only the thread count is read once.
#include "engine/settings.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "cpu/cpu.h"
#include "host/gpu.h"
#include "threads/pool.h"

// Returns NULL if it is unset or empty.
static const char *variable(const char *name) {
    const char *value = getenv(name); // NOLINT(concurrency-mt-unsafe)
    return value && *value ? value : NULL;
}

// Returns the number that `text` starts with, if one of `ends` or nothing follows it; otherwise -1.
static int leading_number(const char *text, const char *ends) {
    enum { MOST_DIGITS = 9 };
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= MOST_DIGITS && strchr(ends, text[digits])
               ? (int)strtol(text, NULL, 10)
               : -1;
}

bool gr_parse_device(const char *text, const char *source, int *device, gr_error *error) {
    if (strcmp(text, "cpu") == 0)
        *device = GR_CPU;
    else if (strcmp(text, "cuda") == 0)
        *device = GR_ANY_GPU;
    else if (strncmp(text, "cuda:", 5) != 0 || (*device = leading_number(text + 5, "")) < 0)
        return GR_FAIL(error, GR_VALUE_ERROR, "%s must be 'cpu', 'cuda' or 'cuda:N', not '%s'",
                       source, text);
    return true;
}

bool gr_default_device(int *device, gr_error *error) {
    const char *text = variable("GPUREDUCE_DEVICE");
    *device = GR_ANY_DEVICE;
    return !text || gr_parse_device(text, "GPUREDUCE_DEVICE", device, error);
}

bool gr_chosen_loops(const gr_loops **loops, gr_error *error) {
    const gr_loops *sets[GR_MOST_INSTRUCTION_SETS];
    int count = gr_cpu_instruction_sets(sets);
    const char *wanted = variable("GPUREDUCE_ISA");
    for (int i = 0; i < count; i++) {
        *loops = sets[i];
        if (!wanted || strcmp(wanted, sets[i]->name) == 0)
            return true;
    }
    return GR_FAIL(error, GR_VALUE_ERROR,
                   "GPUREDUCE_ISA is '%s', which this processor does not run; its best is '%s'",
                   wanted, sets[0]->name);
}

static atomic_int thread_count; // 0 until it is first asked for
static _Thread_local bool works_alone;

bool gr_thread_count(int *threads, gr_error *error) {
    if (thread_count == 0) {
        const char *ours = variable("GPUREDUCE_NUM_THREADS");
        const char *openmp = variable("OMP_NUM_THREADS");
        // OpenMP's may be a list. It is not ours to refuse, so a bad one is ignored.
        int cap = ours ? leading_number(ours, "") : openmp ? leading_number(openmp, ",") : -1;
        if (ours && cap < 1)
            return GR_FAIL(error, GR_VALUE_ERROR,
                           "GPUREDUCE_NUM_THREADS must be a positive integer, not '%s'", ours);
        int available = gr_available_processors();
        thread_count = cap >= 1 && cap < available ? cap : available;
    }
    *threads = works_alone ? 1 : thread_count;
    return true;
}

void gr_set_thread_count(int threads) {
    thread_count = threads;
}

void gr_work_alone(bool alone) {
    works_alone = alone;
}

bool gr_exact_pass_is_forced(void) {
    const char *value = variable("GPUREDUCE_FORCE_EXACT");
    return value && strcmp(value, "0") != 0;
}

bool gr_read_compile_mode(gr_error *error) {
    static const char *const names[] = {
        [GR_IN_BACKGROUND] = "background", [GR_BEFORE_CALL] = "wait", [GR_NEVER] = "never"};
    const char *text = variable("GPUREDUCE_COMPILE");
    for (int mode = GR_IN_BACKGROUND; mode <= GR_NEVER; mode++) {
        if (!text || strcmp(text, names[mode]) == 0) {
            gr_gpu_set_compile_mode((gr_compile_mode)mode);
            return true;
        }
    }
    return GR_FAIL(error, GR_VALUE_ERROR,
                   "GPUREDUCE_COMPILE must be 'background', 'wait' or 'never', not '%s'", text);
}

static atomic_int forced_group_plan;

void gr_force_group_plan(gr_group_plan plan) {
    atomic_store(&forced_group_plan, (unsigned)plan < GR_GROUP_PLANS ? (int)plan : GR_FASTEST_PLAN);
}

gr_group_plan gr_forced_group_plan(void) {
    return (gr_group_plan)atomic_load(&forced_group_plan);
}
