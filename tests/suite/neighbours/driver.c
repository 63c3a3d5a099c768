// Stands in for NVIDIA's driver, of version VERSION, with one card of compute capability CARD.
// The test adds the functions that are not here, which do nothing.

#include <stdlib.h>

static _Thread_local size_t current;

int cuDriverGetVersion(int *version) { return *version = VERSION, VERSION ? 0 : 34; }
int cuInit(unsigned flags) { return CARD ? 0 : 99999; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDevicePrimaryCtxRetain(size_t *context) { return *context = 1, 0; }
int cuCtxGetCurrent(size_t *context) { return *context = current, 0; }
int cuCtxSetCurrent(size_t context) { return current = context, 0; }
int cuDeviceTotalMem_v2(size_t *bytes) { return *bytes = 1 << 30, 0; }
int cuMemAlloc_v2(void **address, size_t bytes) { return *address = malloc(bytes), !current; }
int cuMemHostAlloc(void **address, size_t bytes) { return *address = malloc(bytes), !current; }

int cuDeviceGetAttribute(int *value, int attribute) {
    return *value = attribute == 75 ? CARD / 10 : attribute == 76 ? CARD % 10 : 1, 0;
}
