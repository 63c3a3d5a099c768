// Stands in for NVRTC of version VERSION. It compiles nothing, and its log says what it was asked for.

#include <stdio.h>
#include <string.h>

static char log_text[99];

int nvrtcVersion(int *major, int *minor) { return *major = VERSION / 10, *minor = VERSION % 10, 0; }
int nvrtcGetNumSupportedArchs(int *count) { return *count = 2, 0; }
int nvrtcGetSupportedArchs(int *known) { return known[0] = 75, known[1] = 90, 0; }
int nvrtcGetProgramLogSize(void *program, size_t *size) { return *size = strlen(log_text) + 1, 0; }
int nvrtcGetProgramLog(void *program, char *log) { return strcpy(log, log_text), 0; }

int nvrtcCompileProgram(void *program, int count, char **options) {
    return snprintf(log_text, sizeof log_text, "NVRTC %d for %s", VERSION, options[0]), 6;
}

#define IDLE(name) int name(void) { return 0; }
IDLE(nvrtcCreateProgram) IDLE(nvrtcDestroyProgram)
IDLE(nvrtcGetCUBIN) IDLE(nvrtcGetCUBINSize) IDLE(nvrtcGetPTX) IDLE(nvrtcGetPTXSize)
