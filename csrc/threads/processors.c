// Counts the processors that this process may use. Under a container's quota, those may be fewer
// than the ones that it sees.
#define _GNU_SOURCE
#include "threads/pool.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PATH_BYTES = 4096 };

static long least(long a, long b) {
    return a < b ? a : b;
}

// Reads up to two numbers from the start of a file. What is missing, or a word, reads as 0.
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
    char *rest = NULL;
    numbers[0] = strtol(line, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

// The quota of one cgroup, of version 2 or 1, in processors rounded up; LONG_MAX without one.
static long own_quota(const char *folder) {
    long quota[2];
    read_numbers(folder, "cpu.max", quota);
    if (quota[0] <= 0) {
        long period[2];
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? (quota[0] - 1) / quota[1] + 1 : LONG_MAX;
}

// The least quota of a cgroup and its ancestors, in a mount whose top is the cgroup `root`.
static long inherited_quota(const char *cgroup, const char *root, const char *mount_point) {
    // A container often has only its own part of the tree mounted. If the cgroup is not inside
    // that part, the top of the mount stands for it.
    size_t skipped = strcmp(root, "/") == 0 ? 0 : strlen(root);
    bool inside = strncmp(cgroup, root, skipped) == 0 && cgroup[skipped] == '/';
    char folder[PATH_BYTES];
    if (snprintf(folder, sizeof folder, "%s%s", mount_point, inside ? cgroup + skipped : "") >=
        PATH_BYTES)
        return LONG_MAX;
    char *below_mount = folder + strlen(mount_point);
    long quota = own_quota(folder);
    for (char *slash = NULL; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        quota = least(quota, own_quota(folder));
    }
    return quota;
}

// Looks in every mount whose line of mountinfo contains `type`. Those of other controllers have
// no quota files, so they need not be told apart.
static long mounted_quota(const char *cgroup, const char *type) {
    long quota = LONG_MAX;
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    if (!mounts)
        return quota;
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
            quota = least(quota, inherited_quota(cgroup, fields[ROOT], fields[MOUNT_POINT]));
    }
    free(line);
    (void)fclose(mounts);
    return quota;
}

static bool lists_cpu(char *controllers) {
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

// The least quota that binds this process, in processors; LONG_MAX without one.
static long cgroup_quota(void) {
    long quota = LONG_MAX;
    FILE *memberships = fopen("/proc/self/cgroup", "re");
    if (!memberships)
        return quota;
    char *line = NULL;
    // Each line is "number:controllers:cgroup", and that of version 2 lists no controllers.
    for (size_t room = 0; getline(&line, &room, memberships) > 0;) {
        char *rest = line;
        (void)strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *cgroup = strsep(&rest, "\n");
        if (cgroup && controllers[0] == '\0')
            quota = least(quota, mounted_quota(cgroup, " - cgroup2 "));
        else if (cgroup && lists_cpu(controllers))
            quota = least(quota, mounted_quota(cgroup, " - cgroup "));
    }
    free(line);
    (void)fclose(memberships);
    return quota;
}

int gr_available_processors(void) {
    long processors = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        processors = CPU_COUNT(&allowed);
#endif
    processors = least(processors, cgroup_quota());
    return processors < 1 ? 1 : (int)least(processors, GR_MOST_THREADS);
}
