// Finds NVRTC, and hands it the kernels' headers, which the build embeds.
#include "host/nvrtc.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/driver.h"

enum { OLDEST_MAJOR = 12, MOST_HEADERS = 128, LONGEST_PATH = 4096 };

// Each header is its name and then its text, both ended by a zero. An empty name ends the list.
__asm__(".pushsection .rodata\ngr_headers: .incbin \"headers.bin\"\n.byte 0\n.popsection");
extern const char gr_headers[] __attribute__((visibility("hidden")));

// These are declared here, so that the build needs no header of NVRTC. Each returns 0 on success.
static struct {
    int (*Version)(int *major, int *minor);
    int (*CreateProgram)(void **program, const char *source, const char *name, int headers,
                         const char *const *texts, const char *const *names);
    int (*CompileProgram)(void *program, int count, const char *const *options);
    int (*GetProgramLogSize)(void *program, size_t *size);
    int (*GetProgramLog)(void *program, char *log);
    int (*GetCUBINSize)(void *program, size_t *size);
    int (*GetCUBIN)(void *program, char *image);
    int (*DestroyProgram)(void **program);
} nvrtc;

// This is held while NVRTC runs, and guards all that follows.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *candidates;
static atomic_bool is_closed, is_open, has_failed;
static gr_error failure;

static void hold(void) {
    pthread_mutex_lock(&lock);
}

static void let_go(void) {
    pthread_mutex_unlock(&lock);
}

void gr_set_nvrtc_candidates(const char *lines) {
    const size_t bytes = strlen(lines) + 1;
    hold();
    free(candidates);
    if ((candidates = malloc(bytes)))
        memcpy(candidates, lines, bytes);
    is_open = has_failed = false;
    let_go();
}

bool gr_lacks_nvrtc(void) {
    return has_failed;
}

void gr_close_nvrtc(void) {
    is_closed = true;
    hold();
    let_go();
}

// A fork waits too, so that the child has no copy of NVRTC's locks while they are held.
static void guard_process(void) {
    pthread_atfork(hold, let_go, let_go);
    (void)atexit(gr_close_nvrtc);
}

static bool try_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return false;
#define FIND(name) (*(void **)&nvrtc.name = dlsym(library, "nvrtc" #name))
    int major = 0;
    int minor = 0;
    if (!(FIND(Version) && FIND(CreateProgram) && FIND(CompileProgram) && FIND(GetProgramLogSize) &&
          FIND(GetProgramLog) && FIND(GetCUBINSize) && FIND(GetCUBIN) && FIND(DestroyProgram)) ||
        nvrtc.Version(&major, &minor) != 0 || major < OLDEST_MAJOR)
        return GR_FAIL(&failure, GR_CUDA_ERROR, "%s is not NVRTC %d or newer", path, OLDEST_MAJOR);
#undef FIND
    return major <= gr_cu.version / 1000 ||
           GR_FAIL(&failure, GR_CUDA_ERROR,
                   "NVRTC %d.%d is too new for the driver, which supports CUDA %d", major, minor,
                   gr_cu.version / 1000);
}

static void try_candidates(void) {
    gr_describe_error(&failure, GR_CUDA_ERROR,
                      "NVRTC was not found; pip install 'gpureduce[compile]' brings it");
    for (const char *line = candidates; line && *line && !is_open;) {
        const size_t length = strcspn(line, "\n");
        char path[LONGEST_PATH];
        (void)snprintf(path, sizeof path, "%.*s", (int)length, line);
        is_open = try_library(path);
        line += length + (line[length] != 0);
    }
    has_failed = !is_open;
}

bool gr_open_nvrtc(gr_error *error) {
    if (is_open)
        return true;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_process);
    hold();
    if (!is_open && !has_failed && !is_closed)
        try_candidates();
    const bool ok = is_open;
    *error = failure;
    let_go();
    return ok;
}

static bool create_program(const char *source, void **program) {
    const char *names[MOST_HEADERS];
    const char *texts[MOST_HEADERS];
    int count = 0;
    for (const char *at = gr_headers; *at && count < MOST_HEADERS; count++) {
        names[count] = at;
        texts[count] = at += strlen(at) + 1;
        at += strlen(at) + 1;
    }
    return nvrtc.CreateProgram(program, source, "formula.cu", count, texts, names) == 0;
}

static bool fail_with_log(void *program, gr_error *error) {
    size_t size = 0;
    char *log = nvrtc.GetProgramLogSize(program, &size) == 0 ? calloc(size + 1, 1) : NULL;
    const char *text = log && nvrtc.GetProgramLog(program, log) == 0 ? log : "";
    gr_describe_error(error, GR_CUDA_ERROR, "NVRTC failed: %.*s", (int)strcspn(text, "\n"), text);
    free(log);
    return false;
}

static bool compile(const char *source, int architecture, void **image, gr_error *error) {
    void *program = NULL;
    if (!create_program(source, &program))
        return GR_FAIL(error, GR_CUDA_ERROR, "NVRTC could not start on the formula");
    char target[32];
    (void)snprintf(target, sizeof target, "-arch=sm_%d", architecture);
    // Every operation must be rounded on its own, as in the kernels that nvcc builds.
    const char *const options[] = {target, "-std=c++20", "--fmad=false", "-default-device", "-w"};
    size_t size = 0;
    const bool ok =
        (nvrtc.CompileProgram(program, sizeof options / sizeof *options, options) == 0 &&
         nvrtc.GetCUBINSize(program, &size) == 0 && (*image = malloc(size)) &&
         nvrtc.GetCUBIN(program, *image) == 0) ||
        fail_with_log(program, error);
    nvrtc.DestroyProgram(&program);
    return ok;
}

bool gr_compile_source(const char *source, int architecture, void **image, gr_error *error) {
    *image = NULL;
    if (!gr_open_nvrtc(error))
        return false;
    hold();
    const bool ok = is_open && !is_closed ? compile(source, architecture, image, error)
                                          : GR_FAIL(error, GR_CUDA_ERROR, "NVRTC was closed");
    let_go();
    return ok;
}
