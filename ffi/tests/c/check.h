// What the C tests share. Each test runs in a scope of its own, and must leave no handle behind.

#ifndef CHECK_H
#define CHECK_H

#include <dualcast.h>

// Where the tests put their inputs.
extern dc_device device;

#define RUN(test) run(test, #test)
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) check_status(call, DC_OK, "", __FILE__, __LINE__)
// The call returns this status, with a message that has these words.
#define FAILS(call, status, words) check_status(call, status, words, __FILE__, __LINE__)
#define CARRIES(x, status, words) FAILS(dc_check(x), status, words)
// The array's elements, as doubles, are these.
#define EQUALS(x, ...) check_values(x, DC_LIST_(double, __VA_ARGS__), __FILE__, __LINE__)
#define SHAPE(x, ...) check_shape(x, DC_INTS(__VA_ARGS__), __FILE__, __LINE__)

#define VECTOR(...) vector(DC_LIST_(double, __VA_ARGS__))
#define INDICES(...) dc_cast(VECTOR(__VA_ARGS__), DC_I64)
#define FUNCTION(callback, n_inputs, n_outputs) \
    dc_function_new(callback, n_inputs, n_outputs, NULL, NULL)
#define CALLBACK(name) static dc_status name(const dc_array *in, dc_array *out, void *payload)

void run(void (*test)(void), const char *name);
void check(bool holds, const char *what, const char *file, int line);
void check_status(dc_status found, dc_status wanted, const char *words, const char *file, int line);
void check_values(dc_array x, const double *wanted, size_t count, const char *file, int line);
void check_shape(dc_array x, const int64_t *wanted, size_t rank, const char *file, int line);
dc_array vector(const double *values, size_t count);
uint64_t counter(dc_counter which);

void test_arrays(void);
void test_elementwise(void);
void test_special(void);
void test_operations(void);
void test_order(void);
void test_linalg(void);
void test_vocabulary(void);
void test_transforms(void);
void test_loops(void);
void test_networks(void);
void test_solvers(void);
void test_ranks(void);
void test_bad_input(void);

#endif
