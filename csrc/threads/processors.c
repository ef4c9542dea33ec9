#define _GNU_SOURCE
#include "threads/pool.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Reads up to two numbers from the start of a file. What is missing, or a word, reads as 0.
static void read_numbers(const char *path, long numbers[2]) {
    char line[64] = "";
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        (void)fclose(file);
    }
    char *rest = NULL;
    numbers[0] = strtol(line, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

// In processors, rounded up; 0 without a quota.
static long cgroup_quota(void) {
    long quota[2];
    read_numbers("/sys/fs/cgroup/cpu.max", quota);
    if (quota[0] <= 0) {
        long period[2];
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota);
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? (quota[0] + quota[1] - 1) / quota[1] : 0;
}

int gr_available_processors(void) {
    long processors = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        processors = CPU_COUNT(&allowed);
#endif
    long quota = cgroup_quota();
    if (quota > 0 && quota < processors)
        processors = quota;
    return processors < 1 ? 1 : processors > GR_MOST_THREADS ? GR_MOST_THREADS : (int)processors;
}
