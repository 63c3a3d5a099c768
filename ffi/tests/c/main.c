// Tests the C library. Usage: tests [DEVICE]

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "check.h"

enum { MAX_VALUES = 32 };

dc_device device;
static int tests, checks, failures;
static const char *current = "";

void check(bool holds, const char *what, const char *file, int line) {
    checks++;
    if (!holds) {
        failures++;
        fprintf(stderr, "%s:%d: %s: %s\n", file, line, current, what);
    }
}

void check_status(dc_status found, dc_status wanted, const char *words, const char *file,
                  int line) {
    const char *message = found == DC_OK ? "" : dc_message();
    bool speaks_of_c = found == DC_OK || (!strncmp(message, "dc_", 3) && !strstr(message, ".rs"));
    char what[1024];
    snprintf(what, sizeof what, "status %d \"%s\", not %d \"%s\"", found, message, wanted, words);
    check(found == wanted && strstr(message, words) && speaks_of_c, what, file, line);
}

void check_values(dc_array x, const double *wanted, size_t count, const char *file, int line) {
    double found[MAX_VALUES];
    dc_status status = dc_read(dc_cast(x, DC_F64), DC_F64, found, count * sizeof *found);
    check_status(status, DC_OK, "", file, line);
    for (size_t i = 0; status == DC_OK && i < count; i++) {
        char what[128];
        snprintf(what, sizeof what, "element %zu is %.17g, not %.17g", i, found[i], wanted[i]);
        // A few dozen roundings of a double.
        check(fabs(found[i] - wanted[i]) <= 1e-14 * (1 + fabs(wanted[i])), what, file, line);
    }
}

void check_shape(dc_array x, const int64_t *wanted, size_t rank, const char *file, int line) {
    int64_t found[MAX_VALUES] = {0};
    check_status(dc_get_shape(x, found, rank), DC_OK, "", file, line);
    check(!memcmp(found, wanted, rank * sizeof *found), "the shape differs", file, line);
}

dc_array vector(const double *values, size_t count) {
    return dc_array_new(values, count * sizeof *values, DC_INTS((int64_t)count), DC_F64, device);
}

uint64_t counter(dc_counter which) {
    uint64_t value = 0;
    OK(dc_device_counter(device, which, &value));
    return value;
}

void run(void (*test)(void), const char *name) {
    tests++;
    current = name;
    size_t handles = dc_live_handles();
    dc_scope scope = dc_scope_open();
    test();
    OK(dc_scope_close(scope));
    CHECK(dc_live_handles() == handles);
}

int main(int argc, char **argv) {
    if (dc_device_open(argc > 1 ? argv[1] : "cpu", &device) != DC_OK) {
        fprintf(stderr, "%s\n", dc_message());
        return 1;
    }
    test_arrays();
    test_elementwise();
    test_special();
    test_operations();
    test_order();
    test_linalg();
    test_vocabulary();
    test_transforms();
    test_loops();
    test_networks();
    test_solvers();
    test_ranks();
    test_bad_input();
    printf("%d tests, %d checks, %d failed\n", tests, checks, failures);
    return failures > 0;
}
