// A stand-in for NVRTC. It hands the source to a function of the tests, which has the host's
// compiler build it. The image is the path of that library, which driver.c opens.
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

enum { ROOM = 4096 };

typedef struct {
    const char *source;
    char result[ROOM]; // the path, or the log
} program;

// Tests set these. The function returns 0, or else it leaves a message in the place of the path.
int (*standin_compile)(const char *source, char *result);
int standin_nvrtc_major = 12;

int nvrtcVersion(int *major, int *minor) {
    *major = standin_nvrtc_major;
    *minor = 0;
    return 0;
}

int nvrtcCreateProgram(program **made, const char *source, const char *name, int headers,
                       const char *const *texts, const char *const *names) {
    if ((*made = calloc(1, sizeof **made)))
        (*made)->source = source;
    return *made == NULL;
}

int nvrtcCompileProgram(program *self, int count, const char *const *options) {
    return standin_compile(self->source, self->result);
}

int nvrtcGetCUBINSize(program *self, size_t *size) {
    *size = ROOM;
    return 0;
}

int nvrtcGetCUBIN(program *self, char *image) {
    memcpy(image, self->result, ROOM);
    return 0;
}

int nvrtcGetProgramLogSize(program *self, size_t *size) {
    return nvrtcGetCUBINSize(self, size);
}

int nvrtcGetProgramLog(program *self, char *log) {
    return nvrtcGetCUBIN(self, log);
}

int nvrtcDestroyProgram(program **self) {
    free(*self);
    return 0;
}

// NOLINTEND(misc-unused-parameters)
