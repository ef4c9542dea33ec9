// Finds the processors and the memory that this process may use. Under a container's limits, those
// may be less than what it sees.
#define _GNU_SOURCE
#include "threads/pool.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integers.h"

enum { PATH_BYTES = 4096 };

// Reads up to two numbers from the start of a file. What is missing, or a word, reads as -1.
static void read_numbers(const char *folder, const char *name, long numbers[2]) {
    char path[PATH_BYTES];
    char line[64] = "";
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_BYTES;
    FILE *file = fits ? fopen(path, "re") : NULL;
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        (void)fclose(file);
    }
    char *start = line;
    for (int i = 0; i < 2; i++) {
        char *end = NULL;
        const long number = strtol(start, &end, 10);
        numbers[i] = end == start ? -1 : number;
        start = end;
    }
}

// One limit of a cgroup controller. `read` gives it for a folder, or LONG_MAX if that sets none.
typedef struct {
    const char *controller, *file;
    long (*read)(const char *folder, const char *file);
} limit;

static long read_bytes(const char *folder, const char *file) {
    long bytes[2];
    read_numbers(folder, file, bytes);
    return bytes[0] >= 0 ? bytes[0] : LONG_MAX;
}

// The quota of one cgroup, of version 2 or 1, in processors rounded up; LONG_MAX without one.
static long read_quota(const char *folder, const char *file) {
    long quota[2];
    read_numbers(folder, file, quota);
    if (quota[0] <= 0) {
        long period[2];
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? (quota[0] - 1) / quota[1] + 1 : LONG_MAX;
}

// The least limit of a cgroup and its ancestors, in a mount whose top is the cgroup `root`.
static long inherited_limit(limit wanted, const char *cgroup, const char *root,
                            const char *mount_point) {
    // A container often has only its own part of the tree mounted. If the cgroup is not inside
    // that part, the top of the mount stands for it.
    size_t skipped = strcmp(root, "/") == 0 ? 0 : strlen(root);
    bool inside = strncmp(cgroup, root, skipped) == 0 && cgroup[skipped] == '/';
    char folder[PATH_BYTES];
    if (snprintf(folder, sizeof folder, "%s%s", mount_point, inside ? cgroup + skipped : "") >=
        PATH_BYTES)
        return LONG_MAX;
    char *below_mount = folder + strlen(mount_point);
    long found = wanted.read(folder, wanted.file);
    for (char *slash = NULL; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        found = gr_min(found, wanted.read(folder, wanted.file));
    }
    return found;
}

// Looks in every mount whose line of mountinfo contains `type`. Those of other controllers have
// no such files, so they need not be told apart.
static long mounted_limit(limit wanted, const char *cgroup, const char *type) {
    long found = LONG_MAX;
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    if (!mounts)
        return found;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, mounts) > 0;) {
        if (!strstr(line, type))
            continue;
        enum { ROOT = 3, MOUNT_POINT, FIELDS };
        char *fields[FIELDS];
        char *rest = line;
        for (int i = 0; i < FIELDS; i++)
            fields[i] = strsep(&rest, " ");
        if (fields[ROOT] && fields[MOUNT_POINT])
            found =
                gr_min(found, inherited_limit(wanted, cgroup, fields[ROOT], fields[MOUNT_POINT]));
    }
    free(line);
    (void)fclose(mounts);
    return found;
}

static bool lists(char *controllers, const char *wanted) {
    while (controllers)
        if (strcmp(strsep(&controllers, ","), wanted) == 0)
            return true;
    return false;
}

// The least limit that binds this process; LONG_MAX without one.
static long cgroup_limit(limit wanted) {
    long found = LONG_MAX;
    FILE *memberships = fopen("/proc/self/cgroup", "re");
    if (!memberships)
        return found;
    char *line = NULL;
    // Each line is "number:controllers:cgroup", and that of version 2 lists no controllers.
    for (size_t room = 0; getline(&line, &room, memberships) > 0;) {
        char *rest = line;
        (void)strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *cgroup = strsep(&rest, "\n");
        if (cgroup && controllers[0] == '\0')
            found = gr_min(found, mounted_limit(wanted, cgroup, " - cgroup2 "));
        else if (cgroup && lists(controllers, wanted.controller))
            found = gr_min(found, mounted_limit(wanted, cgroup, " - cgroup "));
    }
    free(line);
    (void)fclose(memberships);
    return found;
}

int gr_available_processors(void) {
    long processors = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        processors = CPU_COUNT(&allowed);
#endif
    processors = gr_min(processors, cgroup_limit((limit){"cpu", "cpu.max", read_quota}));
    return processors < 1 ? 1 : (int)gr_min(processors, GR_MOST_THREADS);
}

static long host_swap(void) {
    static const char label[] = "SwapTotal:";
    long kibibytes = 0;
    FILE *file = fopen("/proc/meminfo", "re");
    if (!file)
        return 0;
    for (char line[128]; fgets(line, sizeof line, file);)
        if (strncmp(line, label, strlen(label)) == 0)
            kibibytes = strtol(line + strlen(label), NULL, 10);
    (void)fclose(file);
    return kibibytes * 1024;
}

static long capped(long bytes, const char *file) {
    return gr_min(bytes, cgroup_limit((limit){"memory", file, read_bytes}));
}

int64_t gr_available_memory(void) {
    const long host = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
    const long memory = capped(capped(host, "memory.max"), "memory.limit_in_bytes");
    // Version 2 limits swap by itself, and version 1 limits its sum with memory.
    return capped(memory + capped(host_swap(), "memory.swap.max"), "memory.memsw.limit_in_bytes");
}
