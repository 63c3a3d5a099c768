/*
 * dualcast: mixed-mode automatic differentiation of array programs, on the CPU and CUDA.
 *
 * Ownership
 *   A handle that the library gives you belongs to the innermost scope open on your thread, and is
 *   freed when that scope closes. With no scope open, or from `dc_keep`, it is yours until you free
 *   it. Passing a handle or a pointer to the library never gives it away, a DLPack tensor aside.
 *
 * Errors
 *   A function returns either a status or a handle. A handle that could not be made carries its
 *   error, and so does all that is built on it: so calls nest, and one check at the end serves them
 *   all. After a status other than `DC_OK`, `dc_message` says what failed. A null, freed or stale
 *   handle is an error like any other, and no error leaves the library unusable.
 *
 * Arrays
 *   They are immutable and row-major, and negative axes count from the end. Operations are lazy:
 *   work runs when an array is read or evaluated, or when a derivative or a compiled function
 *   returns.
 *
 * Arguments
 *   An operation takes them in the order of its Rust method, and then the places for any results. A
 *   list is a pointer and then its count, and may be null if that is 0. Text is written as UTF-8
 *   and a NUL to `text`, which has room for `capacity` bytes; too few are an error. Its `length`
 *   without the NUL is set either way, unless that pointer is null. With a null `text` and a
 *   `capacity` of 0, only the length is asked for.
 *
 * Threads
 *   Any thread may use or free any handle. Scopes and messages belong to one thread, which should
 *   close its scopes before it ends.
 *
 * This file is generated with cbindgen: UPDATE_HEADER=1 cargo test -p dualcast-ffi --test header
 */

#ifndef DUALCAST_H
#define DUALCAST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * `DC_INTS` and `DC_ARRAYS` spell a list and its count in place, as in
 * `dc_reshape(x, DC_INTS(2, 3))` and `dc_apply(f, DC_ARRAYS(x, y))`. Each item is evaluated once.
 * `DC_NO_FUNCTION` is the null function handle, and `DC_LOOP_DEFAULT` and `DC_SOLVER_DEFAULT` are
 * null options.
 */
#ifdef __cplusplus
#include <initializer_list>
#define DC_LIST_(type, ...) \
    std::initializer_list<type>{__VA_ARGS__}.begin(), \
    (sizeof(dc_items_<type>{__VA_ARGS__}) / sizeof(type))
#define DC_NO_FUNCTION (dc_function{0})
#define DC_LOOP_DEFAULT (dc_loop{0})
#define DC_SOLVER_DEFAULT (dc_solver{0})
extern "C++" {
template <class T> using dc_items_ = T[];
}
#else
#define DC_LIST_(type, ...) \
    (const type[]){__VA_ARGS__}, (sizeof((const type[]){__VA_ARGS__}) / sizeof(type))
#define DC_NO_FUNCTION ((dc_function){0})
#define DC_LOOP_DEFAULT ((dc_loop){0})
#define DC_SOLVER_DEFAULT ((dc_solver){0})
#endif
#define DC_INTS(...) DC_LIST_(int64_t, __VA_ARGS__)
#define DC_ARRAYS(...) DC_LIST_(dc_array, __VA_ARGS__)

/* The type of a dual number with `n` partials, as in `typedef DC_DUAL(float, 3) dual3;`. */
#define DC_DUAL(type, n) struct { type value; type partials[n]; }

/* Defined in DLPack's own header, dlpack.h. */
struct DLManagedTensor;
struct DLManagedTensorVersioned;

#ifdef __cplusplus
extern "C" {
#endif
