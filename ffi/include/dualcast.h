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

/* -------------------------------------------------------------------------------------------------
 * Statuses and messages
 * ---------------------------------------------------------------------------------------------- */

// `DC_OK`, or what sort of thing went wrong. Later versions may add codes.
typedef int32_t dc_status;

// Success.
#define DC_OK 0

// A null pointer, a freed handle, an unknown constant, a wrong buffer length or the like.
#define DC_ERROR_ARGUMENT 1

// Shapes that do not fit each other or the operation.
#define DC_ERROR_SHAPE 2

// An axis that is out of range or repeated.
#define DC_ERROR_AXIS 3

// An element type that the operation does not take.
#define DC_ERROR_TYPE 4

// Operands on different devices.
#define DC_ERROR_DEVICE 5

// An index that is out of range.
#define DC_ERROR_INDEX 6

// An array that was read, or kept, while it only stood for a traced input.
#define DC_ERROR_TRACING 7

// A derivative that no rule gives.
#define DC_ERROR_RULE 8

// A size, count, rank or depth of nesting that is too large.
#define DC_ERROR_LIMIT 9

// Host or device memory ran out.
#define DC_ERROR_OUT_OF_MEMORY 10

// A driver, card or library is missing.
#define DC_ERROR_UNAVAILABLE 11

// A driver or library reported a failure.
#define DC_ERROR_BACKEND 12

// A callback of yours failed.
#define DC_ERROR_CALLBACK 13

// A bug in this library. Please report it, with the message.
#define DC_ERROR_INTERNAL 14

// A file could not be read or written.
#define DC_ERROR_IO 15

// A file is damaged, or of another format.
#define DC_ERROR_FORMAT 16

// Another rank has failed or ended, or the ranks disagree about a collective.
#define DC_ERROR_COLLECTIVE 17

// Why this thread's latest status other than `DC_OK` was returned, in UTF-8; or "" before any.
// The text stays valid until the thread's next such status.
const char *dc_message(void);

// The library's version, such as "0.1.1".
const char *dc_version(void);

/* -------------------------------------------------------------------------------------------------
 * Handles and scopes
 * ---------------------------------------------------------------------------------------------- */

// A handle to an immutable array, or to the error that kept it from being made.
typedef struct dc_array {
  // Opaque. Zero is the null handle.
  uint64_t id;
} dc_array;

// A handle to a function from a fixed number of arrays to a fixed number of arrays, or to the
// error that kept it from being made.
typedef struct dc_function {
  // Opaque. Zero is the null handle.
  uint64_t id;
} dc_function;

// An owner of handles, on one thread.
typedef struct dc_scope {
  // Opaque.
  uint64_t id;
} dc_scope;

// Opens a scope, which owns the handles that this thread gets until it is closed. Scopes nest.
dc_scope dc_scope_open(void);

// Frees a scope's handles, and closes it along with any scope that was left open within it.
dc_status dc_scope_close(dc_scope scope);

// The status that an array carries. This runs no pending work, whose faults only a read can find.
dc_status dc_check(dc_array x);

// A second handle to the same array, which no scope owns: it lasts until `dc_free`.
dc_array dc_keep(dc_array x);

// Makes the handle `target` stand for the array `value`, or for its error, whose status is
// returned. The handle keeps its owner, so this is how a result leaves a loop's scope. Arrays that
// were built on its old value are not affected.
dc_status dc_assign(dc_array target, dc_array value);

// Frees a handle now, whether or not a scope owns it. Freeing the null handle does nothing.
dc_status dc_free(dc_array x);

// `dc_check` for a function.
dc_status dc_function_check(dc_function f);

// `dc_keep` for a function.
dc_function dc_function_keep(dc_function f);

// `dc_free` for a function.
dc_status dc_function_free(dc_function f);

// How many handles are not yet freed, over all threads: a way to find leaks.
size_t dc_live_handles(void);

/* -------------------------------------------------------------------------------------------------
 * Devices
 * ---------------------------------------------------------------------------------------------- */

// A sort of device.
typedef int32_t dc_device_kind;

// The CPU. The environment variable `RAYON_NUM_THREADS` sets how many threads it uses.
#define DC_DEVICE_CPU 0

// A CUDA card.
#define DC_DEVICE_CUDA 1

// Where arrays live and work runs. It is a plain value, with nothing to free. All zeros is the
// CPU.
typedef struct dc_device {
  // `DC_DEVICE_CPU` or `DC_DEVICE_CUDA`.
  dc_device_kind kind;
  // Which card; 0 for the CPU.
  int32_t ordinal;
} dc_device;

// The CPU.
dc_device dc_device_cpu(void);

// The first CUDA card if it can be used, or else the CPU. Opening "cuda" tells why it cannot.
dc_device dc_device_best(void);

// Opens "cpu", "cuda", "cuda:N" or "best". The message says which of the driver, the card or a
// library is missing.
dc_status dc_device_open(const char *name, dc_device *device);

// The hardware, as text.
dc_status dc_device_name(dc_device device, char *text, size_t capacity, size_t *length);

// Something that a device counts, over all threads and since the process began.
typedef int32_t dc_counter;

// Steps run: fused kernels, matrix products, FFTs and the like.
#define DC_COUNTER_LAUNCHES 0

// Times that many steps were submitted at once, as one CUDA graph.
#define DC_COUNTER_GRAPH_REPLAYS 1

// Kernels compiled. One that was found in a cache does not count.
#define DC_COUNTER_COMPILATIONS 2

// Bytes copied from the host to the device. Zero for the CPU.
#define DC_COUNTER_BYTES_TO_DEVICE 3

// Bytes copied from the device to the host. Zero for the CPU.
#define DC_COUNTER_BYTES_TO_HOST 4

// Bytes that arrays and running computations hold now.
#define DC_COUNTER_LIVE_BYTES 5

// The most bytes that have been live since `dc_device_reset_peak`.
#define DC_COUNTER_PEAK_BYTES 6

// Bytes that are free, but kept for reuse.
#define DC_COUNTER_POOLED_BYTES 7

// Reads a counter. Subtract two readings to measure the work between them.
dc_status dc_device_counter(dc_device device, dc_counter counter, uint64_t *value);

// Sets the peak to the bytes that are live now.
dc_status dc_device_reset_peak(dc_device device);

// Gives back the memory that is kept for reuse. Arrays are not affected.
dc_status dc_device_release_memory(dc_device device);

/* -------------------------------------------------------------------------------------------------
 * Arrays in and out
 * ---------------------------------------------------------------------------------------------- */

// The type of an array's elements.
typedef int32_t dc_dtype;

// `float`.
#define DC_F32 1

// `double`.
#define DC_F64 2

// A complex number as two `float`s, the real part first.
#define DC_C64 3

// A complex number as two `double`s, the real part first.
#define DC_C128 4

// `int64_t`.
#define DC_I64 5

// One byte, in which anything but zero is true.
#define DC_BOOL 6

// An array with a copy of `data`, whose elements are in row-major order. `n_bytes` must be just
// what the shape and the type need.
dc_array dc_array_new(const void *data,
                      size_t n_bytes,
                      const int64_t *shape,
                      size_t rank,
                      dc_dtype dtype,
                      dc_device device);

// A number, as a 0-d array. It joins operands on any device, and it is *weak*: it takes their
// precision, so that it never turns `DC_F32` into `DC_F64`.
dc_array dc_scalar(double value);

// `dc_scalar` for a complex number.
dc_array dc_scalar_complex(double re, double im);

// `dc_scalar` for an integer.
dc_array dc_scalar_int(int64_t value);

// The same array on another device. Derivatives go the way back.
dc_array dc_to(dc_array x, dc_device device);

// `x` with the type and on the device of `model`. Unlike a cast, it is weak if `model` is.
dc_array dc_convert_like(dc_array x, dc_array model);

// Runs the work behind an array, and copies its elements to `data` in row-major order. `dtype` is
// the array's own type, or a floating-point type that holds it without loss. `n_bytes` must be
// just what the elements take in that type.
dc_status dc_read(dc_array x, dc_dtype dtype, void *data, size_t n_bytes);

// Reads the one element of a real, integer or boolean array of size 1, as the nearest `double`.
dc_status dc_item(dc_array x, double *value);

// Reads an array as text, for people.
dc_status dc_format(dc_array x, char *text, size_t capacity, size_t *length);

// The number of axes.
dc_status dc_get_rank(dc_array x, size_t *rank);

// The length of each axis. `rank` must be the array's.
dc_status dc_get_shape(dc_array x, int64_t *shape, size_t rank);

// The number of elements.
dc_status dc_get_size(dc_array x, size_t *size);

// The type of the elements.
dc_status dc_get_dtype(dc_array x, dc_dtype *dtype);

// Where the elements are.
dc_status dc_get_device(dc_array x, dc_device *device);

// Starts the pending work behind some arrays, as one plan, and copies nothing to the host. The CPU
// finishes it before this returns, and a GPU goes on with it.
dc_status dc_eval(const dc_array *arrays, size_t n_arrays);

// `dc_eval`, and then waits until the devices have finished.
dc_status dc_wait(const dc_array *arrays, size_t n_arrays);

/* -------------------------------------------------------------------------------------------------
 * Your own functions
 * ---------------------------------------------------------------------------------------------- */

// Computes `outputs` from `inputs`, in the numbers given to `dc_function_new`.
//
// It runs in a scope of its own, so it frees nothing. It sets every output and returns `DC_OK`: an
// error that an output carries goes on to the caller. Or it returns the status of a call that
// failed, or of `dc_fail`. It must not be left by `longjmp` or by an exception.
typedef dc_status (*dc_callback)(const dc_array *inputs, dc_array *outputs, void *payload);

// Fails a callback with a message of your own: `return dc_fail("no convergence");`.
dc_status dc_fail(const char *message);

// Frees a payload.
typedef void (*dc_destructor)(void *payload);

// A function that runs `callback` with `payload`, on whichever thread needs its results.
//
// Functions that are made from this one, and arrays that they return, may hold it after its handle
// is freed. When the last of them goes, `destructor` is called, once and on any thread, even if
// this call failed. It may be null.
dc_function dc_function_new(dc_callback callback,
                            size_t n_inputs,
                            size_t n_outputs,
                            void *payload,
                            dc_destructor destructor);

// Calls a function. Both counts must be the function's own. If it fails, each output carries the
// error, so the status can be left for a later read.
dc_status dc_call(dc_function f,
                  const dc_array *inputs,
                  size_t n_inputs,
                  dc_array *outputs,
                  size_t n_outputs);

// `dc_call` for a function with one output, in a form that nests.
dc_array dc_apply(dc_function f, const dc_array *inputs, size_t n_inputs);

// Makes a scalar function into one kernel, which is differentiated by dual numbers.
//
// `f` comes straight from `dc_function_new`. Its callback runs once for each call, on handles that
// stand for one element of each input, and only the elementwise operations take those. It branches
// with `dc_select`. Its numbers are arguments of the kernel, so new values compile nothing. The
// inputs, and any arrays that it captures, broadcast to the shape of every output.
dc_function dc_fuse(dc_function f);

// The steps that a call would run, as text for people. The function is traced as by `dc_compile`.
dc_status dc_plan(dc_function f,
                  const dc_array *inputs,
                  size_t n_inputs,
                  char *text,
                  size_t capacity,
                  size_t *length);

// The CUDA C++ of the fused kernels in `dc_plan`, one after another. It needs no GPU.
dc_status dc_plan_cuda_source(dc_function f,
                              const dc_array *inputs,
                              size_t n_inputs,
                              char *text,
                              size_t capacity,
                              size_t *length);

/* -------------------------------------------------------------------------------------------------
 * Transforms
 *
 * Each makes a function from a function, so they compose in any order, and callbacks may call
 * them. `f` has n inputs and m outputs. Its first `n_active` inputs, called k below, are
 * differentiated, and the rest are constants. Integers and booleans get derivatives of zero.
 * ---------------------------------------------------------------------------------------------- */

// How elementwise work is differentiated. The modes agree up to rounding.
typedef int32_t dc_mode;

// By dual numbers held in registers, with all other operations in reverse. The usual choice.
#define DC_MODE_MIXED 0

// By dual numbers that the forward kernel writes to memory, and that the pullback reads.
#define DC_MODE_STORED_DUALS 1

// By one adjoint for each scalar operation, without dual numbers.
#define DC_MODE_REVERSE 2

// By tangents through the whole program: one for each real number in the active inputs.
#define DC_MODE_FORWARD 3

// From n inputs to the k gradients of `f`'s first output, which is a real scalar loss L.
//
// A gradient has its input's shape, type and device. At a + ib it is dL/da + i dL/db. The callback
// may read arrays and branch on their values.
dc_function dc_grad(dc_function f, size_t n_active, dc_mode mode);

// `dc_grad`, from n inputs to `f`'s m outputs and then the k gradients, computed together.
dc_function dc_value_and_grad(dc_function f, size_t n_active, dc_mode mode);

// From n inputs and then k tangents, to `f`'s m outputs and then their m tangents.
dc_function dc_jvp(dc_function f, size_t n_active, dc_mode mode);

// `dc_call`, which also makes a `pullback`: a function from the outputs' m cotangents to the
// active inputs' k. It can be called any number of times, and keeps the values that it needs
// alive.
dc_status dc_vjp(dc_function f,
                 size_t n_active,
                 dc_mode mode,
                 const dc_array *inputs,
                 size_t n_inputs,
                 dc_array *outputs,
                 size_t n_outputs,
                 dc_function *pullback);

// From n inputs to one matrix, whose [i, j] is the slope of number i of the outputs in number j of
// the active inputs, both counted as by `dc_ravel`. `DC_MODE_MIXED` chooses rows or columns by
// shape, `DC_MODE_FORWARD` makes it by columns, and the other modes by rows.
dc_function dc_jacobian(dc_function f, size_t n_active, dc_mode mode);

// `dc_jacobian` of `dc_grad`: from n inputs to the square matrix of the loss's second derivatives.
dc_function dc_hessian(dc_function f, size_t n_active, dc_mode mode);

// From n inputs and then k directions, to the Hessian times those, as k arrays. It costs about as
// much as two gradients.
dc_function dc_hvp(dc_function f, size_t n_active, dc_mode mode);

// Checks `f`'s derivatives at these inputs against central differences, in double precision. A
// mismatch is `DC_ERROR_RULE`. Choose a small point away from kinks: `f` runs twice for each
// number.
dc_status dc_gradcheck(dc_function f, size_t n_active, const dc_array *inputs, size_t n_inputs);

// Runs the loss `f` and its gradient slowly, and writes a line of text for each place where a
// convention or a slip may have given a plausible, wrong number. A clean loss gives no text.
//
// A line names the operation, and reports the first NaN or Inf, a zero that beat an infinite slope,
// a kink or a tie that was hit exactly, a differentiated value that was read to the host, or an
// active input that gets no gradient. Every intermediate value is kept, so audit a small case.
dc_status dc_audit(dc_function f,
                   size_t n_active,
                   const dc_array *inputs,
                   size_t n_inputs,
                   char *text,
                   size_t capacity,
                   size_t *length);

// `f`, traced once for each set of input shapes, types and devices, and then replayed.
//
// While it is traced its arrays have no values to read, and whatever it takes from its payload is
// frozen: pass a rate or a step count as an input. Arrays that it captures get their gradients.
dc_function dc_compile(dc_function f);

// `dc_compile` with one kernel for each scalar operation: a baseline to measure fusion against.
dc_function dc_compile_unfused(dc_function f);

// `f` at each index of the first axis of its first `n_mapped` inputs, with the results stacked.
// The other inputs serve every index. `f` is traced, so it cannot read values.
dc_function dc_vmap(dc_function f, size_t n_mapped);

// `f`, for which a pullback keeps only the inputs and recomputes the rest. `f` is traced, so it
// cannot read values.
dc_function dc_checkpoint(dc_function f);

// How far a GPU may round the factors of 32-bit products and convolutions.
typedef int32_t dc_precision;

// Not at all, as when nothing is asked.
#define DC_PRECISION_FULL 0

// To TensorFloat-32.
#define DC_PRECISION_TF32 1

// To bfloat16.
#define DC_PRECISION_BF16 2

// `f`, with `precision` allowed in its products and their derivatives. Arrays keep their types.
dc_function dc_allow_precision(dc_function f, dc_precision precision);

// `f` with your own derivative rules. Its last `n_residuals` outputs are only for the rules: the
// new function returns the r = m - `n_residuals` before them.
//
// Each rule takes `f`'s n inputs, then its m outputs, and then its seeds, in which it is linear.
// `tangent` maps the active inputs' k tangents to r, and `adjoint` maps r cotangents to k. Either
// may be `DC_NO_FUNCTION`, and is then the transpose of the other. Rules are array code, so higher
// derivatives follow from them. It is an error for `f` to capture an array being differentiated.
dc_function dc_custom(dc_function f,
                      size_t n_active,
                      size_t n_residuals,
                      dc_function tangent,
                      dc_function adjoint);

// Makes `f`, which reads its inputs' values, work where functions are traced: it runs when its
// results are needed, on inputs that were moved to the CPU.
//
// `declare` takes the same inputs, and returns any arrays with the outputs' shapes, types and
// devices; their elements are never computed. `f` must be pure, since it may be skipped or run
// again. It has no derivative until `dc_custom` gives it one.
dc_function dc_opaque(dc_function declare, dc_function f);

// `dc_opaque` that leaves the inputs on their devices, for a function with kernels of its own.
dc_function dc_opaque_on_device(dc_function declare, dc_function f);

/* -------------------------------------------------------------------------------------------------
 * Loops and branches
 *
 * Each makes a function, as a transform does, and every transform applies to it. A `step` maps its
 * first inputs, the carries, to their next values. A carry keeps its shape and type, but a weak
 * number takes the type and device of what is added to it. Inputs that are neither carried nor
 * scanned serve every step. They get their gradients, as do arrays that a callback captures.
 *
 * Steps, conditions and branches are traced: their callbacks do not run once for each step, and
 * cannot read values.
 * ---------------------------------------------------------------------------------------------- */

// A handle to the options of a loop, or to the error that kept them from being made.
//
// The null handle, `DC_LOOP_DEFAULT`, stands for the defaults. Options are immutable, so a setter
// returns a new handle. A loop copies its options, or carries their error.
typedef struct dc_loop {
  // Opaque. Zero is the null handle.
  uint64_t id;
} dc_loop;

// Is told how many steps of a loop are `done`. It runs in a scope of its own, and must not be left
// by `longjmp` or by an exception.
typedef void (*dc_progress)(int64_t done, void *payload);

// Carries a state along the first axis of some sequences, which all have one length there.
//
// `step` maps `n_carries` carries, one slice of each of `n_sequences` sequences, and any further
// inputs, to the next carries and any further outputs. The new function takes the first carries,
// the whole sequences and the further inputs. It returns the last carries, and then the further
// outputs, each stacked along a new first axis.
dc_function dc_scan(dc_function step, size_t n_carries, size_t n_sequences, dc_loop options);

// Applies `step` so many times. Each of its outputs is a carry. The new function takes the first
// carries and any further inputs, and returns the last carries.
dc_function dc_iterate(int64_t steps, dc_function step, dc_loop options);

// `dc_iterate` for as long as `condition` holds, which maps the inputs of `step` to one `DC_BOOL`.
//
// It is differentiable in every mode, with no bound on its steps. Under `dc_vmap` each member
// stops at its own step. `dc_loop_limit` makes a loop that does not end an error.
dc_function dc_while_loop(dc_function condition, dc_function step, dc_loop options);

// From one `DC_BOOL` and then the inputs of a branch, to the outputs of `then` if it is true, and
// else to those of `otherwise`. Both must return the same shapes and types.
//
// Unlike with `dc_select`, only one branch's work runs. Under `dc_vmap`, the branch that a member
// does not take cannot make it fail, hang, or get a NaN in a derivative.
dc_function dc_cond(dc_function then, dc_function otherwise);

// `options` with which a scan goes from the last slice to the first. Each output stays in its
// slice's place.
dc_loop dc_loop_reverse(dc_loop options);

// `options` with which it is `DC_ERROR_LIMIT` to need more than this many steps.
dc_loop dc_loop_limit(dc_loop options, int64_t steps);

// `options` with which a pullback may keep `n_bytes` of the loop's steps, in place of 1 GiB
// or an eighth of a card's memory, whichever is more. Past
// that, it keeps checkpoints and computes the steps between them again. However small this is, a
// counted loop of n steps needs about 4 n^(1/4) carries, and a `dc_while_loop` 2.
dc_loop dc_loop_memory(dc_loop options, size_t n_bytes);

// `options` with which a loop calls `report` with `payload` as it runs, on any thread. A counted
// loop reports about a hundred times in a pass. A reversed pass counts down, and one from
// checkpoints may repeat steps.
//
// Options, functions and arrays that are made from these may hold the payload. When the last of
// them goes, `destructor` is called, once and on any thread, even if this call failed. It may be
// null.
dc_loop dc_loop_progress(dc_loop options,
                         dc_progress report,
                         void *payload,
                         dc_destructor destructor);

// `dc_free` for options.
dc_status dc_loop_free(dc_loop options);

/* -------------------------------------------------------------------------------------------------
 * The options of solvers
 * ---------------------------------------------------------------------------------------------- */

// A handle to the options of a solver, or to the error that kept them from being made.
//
// The null handle, `DC_SOLVER_DEFAULT`, stands for the defaults. Options are immutable, so a setter
// returns a new handle. One that a solver has no use for is an error.
typedef struct dc_solver {
  // Opaque. Zero is the null handle.
  uint64_t id;
} dc_solver;

// A loss that is half a residual's square well below some scale, and grows less beyond it.
typedef int32_t dc_robust;

// Linear beyond the scale.
#define DC_ROBUST_HUBER 0

// A smooth form of Huber's.
#define DC_ROBUST_SOFT_L1 1

// Logarithmic beyond the scale.
#define DC_ROBUST_CAUCHY 2

// Is shown the parameters and the loss after each step, and returns whether to go on. It runs in a
// scope of its own, and must not be left by `longjmp` or by an exception.
typedef bool (*dc_step_callback)(int64_t steps, double loss, const dc_array *point, void *payload);

// For `dc_ode`, a step's error stays within `absolute` plus `relative` times the state: 1e-9 and 1e-6
// unless set. `dc_lbfgs` ends once a step gains at most `relative` times the loss, or no slope is above
// `absolute`: 0 and 1e-7 unless set. `dc_least_squares` ends once the loss or the parameters change by
// less than the share `relative`, and ignores `absolute`.
dc_solver dc_solver_tolerances(dc_solver options,
                               double relative,
                               double absolute);

// `options` with which a solver gives up after so many steps.
dc_solver dc_solver_max_steps(dc_solver options, int64_t steps);

// `options` with which `dc_ode` uses an implicit method of order 4, on the field's whole Jacobian.
dc_solver dc_solver_stiff(dc_solver options);

// `options` with which `dc_ode` takes steps of this length and of order 4, whatever their error.
dc_solver dc_solver_fixed_step(dc_solver options, double length);

// `options` with which `dc_ode` takes no step longer than this.
dc_solver dc_solver_longest_step(dc_solver options, double length);

// `options` with which `dc_least_squares` gives less weight to residuals beyond `scale`.
dc_solver dc_solver_robust(dc_solver options, dc_robust loss, double scale);

// `options` that keep each of the `n_parameters` parameters of `dc_least_squares` or `dc_lbfgs` within
// two arrays, which broadcast to it and may be infinite.
dc_solver dc_solver_bounds(dc_solver options,
                           const dc_array *lower,
                           const dc_array *upper,
                           size_t n_parameters);

// `options` with which `dc_lbfgs` calls `callback` with `payload`. The destructor is as for
// `dc_loop_progress`.
dc_solver dc_solver_callback(dc_solver options,
                             dc_step_callback callback,
                             void *payload,
                             dc_destructor destructor);

// `dc_free` for options.
dc_status dc_solver_free(dc_solver options);

/* -------------------------------------------------------------------------------------------------
 * Solvers
 *
 * Each makes a function, whose last output is a `DC_I64` that holds a `dc_outcome`. A failure is no
 * error, so that one member of a batch can fail alone: read that output.
 * ---------------------------------------------------------------------------------------------- */

// How a solver ended.
typedef int32_t dc_outcome;

// It met its tolerances.
#define DC_OUTCOME_SOLVED 0

// It met them up to its event, and stopped there.
#define DC_OUTCOME_EVENT 1

// It ran out of steps.
#define DC_OUTCOME_EXHAUSTED 2

// It met NaN, an infinity or a singular matrix that it could not step around.
#define DC_OUTCOME_NOT_FINITE 3

// Its step shrank to nothing, or brought no gain.
#define DC_OUTCOME_STALLED 4

// Times or bounds that were traced are out of order.
#define DC_OUTCOME_INVALID 5

// A callback stopped it.
#define DC_OUTCOME_INTERRUPTED -1

// Solves a differential equation, by default with adaptive steps of order 5. Every transform applies.
//
// `field` maps the time, n states and any further inputs to the n slopes. The new function takes a
// vector of rising or falling times, the states at the first of them, and the further inputs. It
// returns the n states with a new first axis for the times, the time at which it ended, and its
// outcome. All are NaN from a failure on.
//
// Unless it is `DC_NO_FUNCTION`, `event` maps the inputs of `field` to one real number. The solver
// stops where that changes its sign, and later times get the states there.
dc_function dc_ode(dc_function field,
                   dc_function event,
                   dc_solver options);

// Minimises half the sum of the squares of all outputs of `residuals`, in its first `n_parameters`
// inputs, by Levenberg and Marquardt's method. Every transform applies.
//
// The new function takes the same inputs, with the start in the parameters' place. It returns the
// fitted parameters, their standard errors, the covariance of all their elements in order, the loss,
// and its outcome. All but that are NaN if it failed.
dc_function dc_least_squares(dc_function residuals,
                             size_t n_parameters,
                             dc_solver options);

// Minimises the one output of `loss` in its first `n_parameters` inputs, by L-BFGS. It reads values, so
// the new function cannot be traced, and its outputs are constants.
//
// That function takes the same inputs, with the start in the parameters' place. It returns the last
// parameters that it accepted, the loss there, and its outcome.
dc_function dc_lbfgs(dc_function loss,
                     size_t n_parameters,
                     dc_solver options);

/* -------------------------------------------------------------------------------------------------
 * Constructors
 * ---------------------------------------------------------------------------------------------- */

// An array of zeros.
dc_array dc_zeros(const int64_t *shape, size_t rank, dc_dtype dtype, dc_device device);

// An array of ones.
dc_array dc_ones(const int64_t *shape, size_t rank, dc_dtype dtype, dc_device device);

// `value`, converted to `dtype` and repeated to fill a shape.
dc_array dc_full(const int64_t *shape,
                 size_t rank,
                 dc_array value,
                 dc_dtype dtype,
                 dc_device device);

// Zeros with the shape, type and device of `x`.
dc_array dc_zeros_like(dc_array x);

// Ones with the shape, type and device of `x`.
dc_array dc_ones_like(dc_array x);

// The vector 0, 1, ..., `length` - 1.
dc_array dc_arange(int64_t length, dc_dtype dtype, dc_device device);

// `length` evenly spaced numbers from `start` to `end`, with both ends.
dc_array dc_linspace(double start, double end, int64_t length, dc_dtype dtype, dc_device device);

// The identity matrix with `length` rows.
dc_array dc_eye(int64_t length, dc_dtype dtype, dc_device device);

/* -------------------------------------------------------------------------------------------------
 * Elementwise operations
 *
 * Operands broadcast as in NumPy, and types promote upwards. Neighbouring operations merge into
 * one kernel. All of these also take the elements inside `dc_fuse`.
 * ---------------------------------------------------------------------------------------------- */

// `x + other`.
dc_array dc_add(dc_array x, dc_array other);

// `x - other`.
dc_array dc_sub(dc_array x, dc_array other);

// `x * other`.
dc_array dc_mul(dc_array x, dc_array other);

// `x / other`.
dc_array dc_div(dc_array x, dc_array other);

// The remainder of `x / other`, with the sign of `x`.
dc_array dc_rem(dc_array x, dc_array other);

// Logical and of booleans, or bitwise and of integers.
dc_array dc_and(dc_array x, dc_array other);

// Logical or of booleans, or bitwise or of integers.
dc_array dc_or(dc_array x, dc_array other);

// Exclusive or of booleans or of the bits of integers.
dc_array dc_xor(dc_array x, dc_array other);

// Logical not of booleans, or bitwise not of integers.
dc_array dc_not(dc_array x);

// Shifts integers left, and wraps. A count that is negative or over 63 gives 0.
dc_array dc_shl(dc_array x, dc_array count);

// Shifts integers right, and keeps their signs. A count that is negative or over 63 gives 0 or -1.
dc_array dc_shr(dc_array x, dc_array count);

// `-x`.
dc_array dc_neg(dc_array x);

// Raises `x` to an integer power. Unlike other numbers, the exponent is compiled into the kernel.
dc_array dc_powi(dc_array x, int32_t exponent);

// The derivative of `dc_digamma` of that order, which is compiled into the kernel.
dc_array dc_polygamma(dc_array x, uint8_t order);

// Converts to `dtype`. Floats become integers by rounding towards zero and saturating, and
// anything but zero becomes true. Complex numbers convert only to complex types.
dc_array dc_cast(dc_array x, dc_dtype dtype);

// The absolute value, or the modulus of a complex number. Its slope at 0 is 0.
dc_array dc_abs(dc_array x);

// The squared absolute value.
dc_array dc_abs2(dc_array x);

// −1, 0 or 1 by the sign, and NaN for NaN. For a complex number, `z / |z|`.
dc_array dc_sign(dc_array x);

// Rounds down.
dc_array dc_floor(dc_array x);

// Rounds up.
dc_array dc_ceil(dc_array x);

// Rounds to the nearest integer, with halves away from zero.
dc_array dc_round(dc_array x);

// Rounds towards zero.
dc_array dc_trunc(dc_array x);

// `1 / x`.
dc_array dc_recip(dc_array x);

// The square root.
dc_array dc_sqrt(dc_array x);

// The cube root.
dc_array dc_cbrt(dc_array x);

// `eˣ`.
dc_array dc_exp(dc_array x);

// `2ˣ`.
dc_array dc_exp2(dc_array x);

// `eˣ − 1`, accurate near 0.
dc_array dc_exp_m1(dc_array x);

// The natural logarithm.
dc_array dc_ln(dc_array x);

// The logarithm to base 2.
dc_array dc_log2(dc_array x);

// The logarithm to base 10.
dc_array dc_log10(dc_array x);

// `ln(1 + x)`, accurate near 0.
dc_array dc_ln_1p(dc_array x);

// The sine.
dc_array dc_sin(dc_array x);

// The cosine.
dc_array dc_cos(dc_array x);

// The tangent.
dc_array dc_tan(dc_array x);

// The inverse sine.
dc_array dc_asin(dc_array x);

// The inverse cosine.
dc_array dc_acos(dc_array x);

// The inverse tangent.
dc_array dc_atan(dc_array x);

// The hyperbolic sine.
dc_array dc_sinh(dc_array x);

// The hyperbolic cosine.
dc_array dc_cosh(dc_array x);

// The hyperbolic tangent.
dc_array dc_tanh(dc_array x);

// The inverse hyperbolic sine.
dc_array dc_asinh(dc_array x);

// The inverse hyperbolic cosine.
dc_array dc_acosh(dc_array x);

// The inverse hyperbolic tangent.
dc_array dc_atanh(dc_array x);

// The error function.
dc_array dc_erf(dc_array x);

// `1 − erf(x)`, accurate in the tail.
dc_array dc_erfc(dc_array x);

// The logistic function, `1 / (1 + e⁻ˣ)`.
dc_array dc_sigmoid(dc_array x);

// `ln(1 + eˣ)`.
dc_array dc_softplus(dc_array x);

// `x · sigmoid(x)`, also known as SiLU.
//
// Where the sigmoid is subnormal (below −87 in `DC_F32`, and −708 in `DC_F64`), the error
// grows from 4 ulp to about `|x|` ulp.
dc_array dc_swish(dc_array x);

// `x · Φ(x)` with the exact normal distribution function Φ.
//
// Where Φ is subnormal (below −12.9 in `DC_F32`, and −37.5 in `DC_F64`), the error grows
// from 4 ulp to about `|x|` ulp.
dc_array dc_gelu(dc_array x);

// `max(x, 0)`. Its slope at 0 is 0.
dc_array dc_relu(dc_array x);

// `ln |Γ(x)|`, which is +∞ at the poles. Within 4 ulp, but for `x < 0` only of the
// largest of the result, 1 and `lgamma(1 − x)`.
dc_array dc_lgamma(dc_array x);

// The slope of `lgamma`: ∓∞ at ±0, and NaN at the other poles. Within 4 ulp, but for
// `x < 0` only of the largest of the result, 1 and `digamma(1 − x)`.
dc_array dc_digamma(dc_array x);

// The inverse of `erf`: ±∞ at ±1, and NaN beyond. Within 4 ulp.
dc_array dc_erfinv(dc_array x);

// `exp(x²) · erfc(x)`, without underflow. Within 4 ulp.
dc_array dc_erfcx(dc_array x);

// The standard normal distribution function Φ. Within 4 ulp.
dc_array dc_ndtr(dc_array x);

// `ln Φ(x)`, accurate in both tails. Within 4 ulp.
dc_array dc_log_ndtr(dc_array x);

// The inverse of Φ: −∞ at 0, +∞ at 1, and NaN beyond. Within 4 ulp.
dc_array dc_ndtri(dc_array x);

// The modified Bessel function I₀. Within 4 ulp.
dc_array dc_bessel_i0(dc_array x);

// The modified Bessel function I₁. Within 4 ulp.
dc_array dc_bessel_i1(dc_array x);

// `exp(−|x|) · I₀(x)`, without overflow. Its slope at 0 is 0. Within 4 ulp.
dc_array dc_bessel_i0e(dc_array x);

// `exp(−|x|) · I₁(x)`, without overflow. Within 4 ulp.
dc_array dc_bessel_i1e(dc_array x);

// The Bessel function J₀. Within 4 ulp of the height of its waves.
dc_array dc_bessel_j0(dc_array x);

// The Bessel function J₁. Within 4 ulp, but for `|x| > 1` only of the height of its waves.
dc_array dc_bessel_j1(dc_array x);

// `sin(πx) / πx`, which is 1 at 0. Within 4 ulp.
dc_array dc_sinc(dc_array x);

// Raises `x` to the power `other`.
dc_array dc_powf(dc_array x, dc_array other);

// The angle of the point whose ordinate is `x` and whose abscissa is `other`.
dc_array dc_atan2(dc_array x, dc_array other);

// `√(x² + other²)`, without overflow. Its slopes at the origin are 0.
dc_array dc_hypot(dc_array x, dc_array other);

// The smaller of the two, or NaN if either is. A tie splits the slope evenly.
dc_array dc_minimum(dc_array x, dc_array other);

// The larger of the two, or NaN if either is. A tie splits the slope evenly.
dc_array dc_maximum(dc_array x, dc_array other);

// The size of `x` with the sign of `other`.
dc_array dc_copysign(dc_array x, dc_array other);

// `ln(exp(x) + exp(other))`, without overflow. Equal infinities split the slope evenly.
dc_array dc_logaddexp(dc_array x, dc_array other);

// `x · ln(other)`, but 0 where `x` is 0 and `other` is not NaN. Within 4 ulp.
dc_array dc_xlogy(dc_array x, dc_array other);

// Where `x` is less than `other`.
dc_array dc_lt(dc_array x, dc_array other);

// Where `x` is at most `other`.
dc_array dc_le(dc_array x, dc_array other);

// Where `x` is greater than `other`.
dc_array dc_gt(dc_array x, dc_array other);

// Where `x` is at least `other`.
dc_array dc_ge(dc_array x, dc_array other);

// Where `x` equals `other`.
dc_array dc_eq(dc_array x, dc_array other);

// Where `x` differs from `other`.
dc_array dc_ne(dc_array x, dc_array other);

// Where `x` is NaN.
dc_array dc_is_nan(dc_array x);

// Where `x` is neither infinite nor NaN.
dc_array dc_is_finite(dc_array x);

// Where `x` is infinite, or has an infinite part.
dc_array dc_is_infinite(dc_array x);

// Where the sign bit is set, as it is in −0.
dc_array dc_is_sign_negative(dc_array x);

// Rounds to the nearest integer, with halves to the even one. A complex number has
// each part rounded.
dc_array dc_round_ties_even(dc_array x);

// The exact quotient, rounded down: Python's `//`. An integer divided by 0 gives 0.
dc_array dc_floor_divide(dc_array x, dc_array other);

// What `floor_divide` leaves, which has the sign of `other`: Python's `%`. An integer
// divided by 0 leaves 0.
dc_array dc_remainder(dc_array x, dc_array other);

// The remainder of `x / other` that is not negative. An integer divided by 0 leaves 0.
dc_array dc_rem_euclid(dc_array x, dc_array other);

// The next float after `x` in the direction of `other`. Its slope is 1, and 0 in `other`.
dc_array dc_next_after(dc_array x, dc_array other);

// `then` where the mask `x` is true, and `otherwise` elsewhere. The branch not taken
// adds nothing to a derivative, even if it is infinite or NaN.
dc_array dc_select(dc_array x, dc_array then, dc_array otherwise);

// `dc_minimum(dc_maximum(x, low), high)`.
dc_array dc_clamp(dc_array x, dc_array low, dc_array high);

// `x * factor + term`, rounded once for real floats.
dc_array dc_mul_add(dc_array x, dc_array factor, dc_array term);

// The real part.
dc_array dc_re(dc_array x);

// The imaginary part: zero for a real number.
dc_array dc_im(dc_array x);

// The complex conjugate.
dc_array dc_conj(dc_array x);

// The angle of a complex number, in `[−π, π]`. Its slope at 0 is 0.
dc_array dc_arg(dc_array x);

// `cos x + i sin x`.
dc_array dc_cis(dc_array x);

// The complex number with the real part `x` and the imaginary part `im`.
dc_array dc_with_im(dc_array x, dc_array im);

/* -------------------------------------------------------------------------------------------------
 * Reductions and products
 *
 * With `keep`, the axes that are reduced stay with length 1, so that the result broadcasts against
 * its operand.
 * ---------------------------------------------------------------------------------------------- */

// The sum of all elements. A boolean counts as 0 or 1.
dc_array dc_sum(dc_array x);

// The mean of all elements.
dc_array dc_mean(dc_array x);

// The largest element, or NaN if there is one. Ties share the slope evenly.
dc_array dc_max(dc_array x);

// The smallest element, or NaN if there is one. Ties share the slope evenly.
dc_array dc_min(dc_array x);

// The product of all elements, or 1 if there are none. Its derivatives are right at zeros.
dc_array dc_prod(dc_array x);

// The Euclidean norm of all elements, without overflow. Its slope at 0 is 0.
dc_array dc_norm(dc_array x);

// The variance of all n elements, with the divisor n.
dc_array dc_var(dc_array x);

// The unbiased variance of all n elements, with the divisor n - 1.
dc_array dc_sample_var(dc_array x);

// The square root of `dc_var`.
dc_array dc_std(dc_array x);

// The square root of `dc_sample_var`.
dc_array dc_sample_std(dc_array x);

// The logarithm of the sum of all exponentials, without overflow. An element of minus infinity is
// masked: it adds nothing and has slope 0.
dc_array dc_logsumexp(dc_array x);

// The position of the first largest element along an axis, as `DC_I64`.
dc_array dc_argmax(dc_array x, int64_t axis);

// The position of the first smallest element along an axis, as `DC_I64`.
dc_array dc_argmin(dc_array x, int64_t axis);

// Exponentials, scaled to add up to 1 along an axis, without overflow. Minus infinity gives 0.
dc_array dc_softmax(dc_array x, int64_t axis);

// The logarithm of `dc_softmax`, which stays finite where that underflows.
dc_array dc_log_softmax(dc_array x, int64_t axis);

// The running products along an axis.
dc_array dc_cumprod(dc_array x, int64_t axis);

// The running sums along an axis.
dc_array dc_cumsum(dc_array x, int64_t axis);

// The matrix product, by NumPy's rules for vectors and for batches.
dc_array dc_matmul(dc_array x, dc_array other);

// `dc_sum` along some axes.
dc_array dc_sum_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

// `dc_mean` along some axes.
dc_array dc_mean_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

// `dc_max` along some axes.
dc_array dc_max_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

// `dc_min` along some axes.
dc_array dc_min_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

// `dc_prod` along some axes.
dc_array dc_prod_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

// `dc_norm` along some axes.
dc_array dc_norm_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

// `dc_var` along some axes.
dc_array dc_var_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

// `dc_sample_var` along some axes.
dc_array dc_sample_var_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

// `dc_std` along some axes.
dc_array dc_std_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

// `dc_sample_std` along some axes.
dc_array dc_sample_std_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

// `dc_logsumexp` along some axes.
dc_array dc_logsumexp_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

/* -------------------------------------------------------------------------------------------------
 * Reductions of truth values
 *
 * An element is true unless it is zero. `keep` is as for the other reductions.
 * ---------------------------------------------------------------------------------------------- */

// Whether every element is true. Without elements, it holds.
dc_array dc_all(dc_array x);

// Whether some element is true.
dc_array dc_any(dc_array x);

// How many elements are true, as `DC_I64`.
dc_array dc_count_nonzero(dc_array x);

// `dc_all` along some axes.
dc_array dc_all_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

// `dc_any` along some axes.
dc_array dc_any_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

// `dc_count_nonzero` along some axes.
dc_array dc_count_nonzero_axes(dc_array x, const int64_t *axes, size_t n_axes, bool keep);

/* -------------------------------------------------------------------------------------------------
 * Contractions
 * ---------------------------------------------------------------------------------------------- */

// A sum of products in Einstein's notation, such as "ij,jk->ik", as by NumPy's `einsum`. It takes
// "...", repeated labels and an implicit result, and chooses the order of the products.
dc_array dc_einsum(const char *subscripts, const dc_array *operands, size_t n_operands);

// The sum of products over `axes` of `x` and `other_axes`, which pair up. The result has the
// remaining axes of `x`, and then those of `other`.
dc_array dc_tensordot(dc_array x,
                      dc_array other,
                      const int64_t *axes,
                      size_t n_axes,
                      const int64_t *other_axes,
                      size_t n_other_axes);

// The inner products of the vectors along an axis of each array. `x` is conjugated.
dc_array dc_vecdot(dc_array x, dc_array other, int64_t axis);

// The outer products of the vectors along the last axes. Leading axes broadcast.
dc_array dc_outer(dc_array x, dc_array other);

// The cross products of the vectors of length 3 along an axis of each array.
dc_array dc_cross(dc_array x, dc_array other, int64_t axis);

// The sum of each matrix's diagonal that lies `offset` places above the main one.
dc_array dc_trace(dc_array x, int64_t offset);

/* -------------------------------------------------------------------------------------------------
 * Shapes and axes
 * ---------------------------------------------------------------------------------------------- */

// The same elements in another shape, in which one length may be -1 for whatever fits.
dc_array dc_reshape(dc_array x, const int64_t *shape, size_t rank);

// The elements as one vector.
dc_array dc_flatten(dc_array x);

// Inserts an axis of length 1, which is the result's `axis`.
dc_array dc_unsqueeze(dc_array x, int64_t axis);

// Removes an axis of length 1.
dc_array dc_squeeze(dc_array x, int64_t axis);

// Exchanges two axes.
dc_array dc_swap_axes(dc_array x, int64_t first, int64_t second);

// Exchanges the last two axes, without conjugating.
dc_array dc_transpose(dc_array x);

// The same values, as a constant to every transform that differentiates.
dc_array dc_stop_gradient(dc_array x);

// Moves each element `shift` places up an axis. Those that leave one end enter at the other.
dc_array dc_roll(dc_array x, int64_t axis, int64_t shift);

// Reorders all axes: the result's axis i is `axes[i]` of `x`.
dc_array dc_permute(dc_array x, const int64_t *axes, size_t n_axes);

// Repeats `x` to fill a shape that it broadcasts to.
dc_array dc_broadcast_to(dc_array x, const int64_t *shape, size_t rank);

// Reverses the order of the elements along some axes.
dc_array dc_flip(dc_array x, const int64_t *axes, size_t n_axes);

// Lengthens an axis by `before` and `after` copies of the 0-d array `value`.
dc_array dc_pad(dc_array x, int64_t axis, int64_t before, int64_t after, dc_array value);

// Joins arrays along an axis, the only one in whose length they may differ.
dc_array dc_concat(const dc_array *arrays, size_t n_arrays, int64_t axis);

// Joins arrays of one shape along a new axis, which is the result's `axis`.
dc_array dc_stack(const dc_array *arrays, size_t n_arrays, int64_t axis);

// Cuts an axis into `n_outputs` parts. `lengths` has a length for each, or is null for equal ones.
dc_status dc_split(dc_array x,
                   int64_t axis,
                   const int64_t *lengths,
                   dc_array *outputs,
                   size_t n_outputs);

// The numbers of some arrays as one real vector: each array in row-major order, and each complex
// number as its two parts. Integer and boolean arrays are left out.
dc_array dc_ravel(const dc_array *arrays, size_t n_arrays);

// Undoes `dc_ravel`: writes `n_arrays` outputs like `arrays`, with the numbers of `vector`.
dc_status dc_unravel(dc_array vector, const dc_array *arrays, size_t n_arrays, dc_array *outputs);

/* -------------------------------------------------------------------------------------------------
 * Repeats, grids and differences
 * ---------------------------------------------------------------------------------------------- */

// Along which axes of a grid its vectors run, by NumPy's names.
typedef int32_t dc_mesh_indexing;

// Each vector runs along the axis of its own number.
#define DC_MESH_INDEXING_IJ 0

// The first two change places.
#define DC_MESH_INDEXING_XY 1

// `value`, converted to the type of `x` and repeated to fill its shape on its device.
dc_array dc_full_like(dc_array x, dc_array value);

// The differences x[i + 1] - x[i] along an axis, taken `order` times. For a mask, they say
// where neighbours differ.
dc_array dc_diff(dc_array x, int64_t axis, int64_t order);

// Copies of `x` side by side, `counts` of them along its last axes. More counts than axes add
// leading axes.
dc_array dc_tile(dc_array x, const int64_t *counts, size_t n_counts);

// Each slice along an axis several times in a row, by one count for all slices or one for each.
dc_array dc_repeat(dc_array x, int64_t axis, const int64_t *counts, size_t n_counts);

// Moves some axes to as many `places`. The other axes keep their order.
dc_array dc_move_axes(dc_array x,
                      const int64_t *axes,
                      size_t n_axes,
                      const int64_t *places,
                      size_t n_places);

// Undoes `dc_stack`: writes the slices along an axis, whose length is `n_outputs`.
dc_status dc_unstack(dc_array x, int64_t axis, dc_array *outputs, size_t n_outputs);

// Writes `n_vectors` outputs: each vector, repeated along the axes of the others.
dc_status dc_meshgrid(const dc_array *vectors,
                      size_t n_vectors,
                      dc_mesh_indexing indexing,
                      dc_array *outputs);

// Writes `n_arrays` outputs: each array, repeated to fill the shape that they all broadcast to.
dc_status dc_broadcast_arrays(const dc_array *arrays, size_t n_arrays, dc_array *outputs);

/* -------------------------------------------------------------------------------------------------
 * Slices and indices
 *
 * Negative positions count from the end. A position beyond its axis is an error, not clipped. One
 * in an array of indices is found only when the work runs.
 * ---------------------------------------------------------------------------------------------- */

// Every `step`-th position from `start` up to `end`, without `end`.
typedef struct dc_range {
  // The lowest position.
  int64_t start;
  // One past the highest position, or `DC_END`.
  int64_t end;
  // Not 0. A negative step goes down from the highest position.
  int64_t step;
} dc_range;

// The `end` of a range that goes to the end of its axis.
#define DC_END 9223372036854775807

// A range of each of the first `n_ranges` axes, and all of the others.
dc_array dc_slice(dc_array x, const dc_range *ranges, size_t n_ranges);

// A range of one axis.
dc_array dc_slice_axis(dc_array x, int64_t axis, dc_range range);

// One position on an axis, which is dropped.
dc_array dc_at(dc_array x, int64_t axis, int64_t index);

// The elements at `DC_I64` `indices` along an axis, as by NumPy's `take_along_axis`.
dc_array dc_gather(dc_array x, int64_t axis, dc_array indices);

// The slices along an axis that `DC_I64` `indices` name, as by NumPy's `take`. The axes of
// `indices` replace that axis.
dc_array dc_take(dc_array x, int64_t axis, dc_array indices);

// A copy of `x` with `values` broadcast into the part that `dc_slice` would take.
dc_array dc_set_slice(dc_array x, const dc_range *ranges, size_t n_ranges, dc_array values);

// `dc_set_slice` that adds to what is there.
dc_array dc_add_slice(dc_array x, const dc_range *ranges, size_t n_ranges, dc_array values);

// The `len` slices along an axis from `start` on. That is one `DC_I64` which may be known only
// when the work runs, such as a loop's counter. A window that is not within the axis is an error,
// and a negative `start` is never within it.
dc_array dc_slice_at(dc_array x, int64_t axis, dc_array start, int64_t len);

// A copy of `x` in which `values` replace the window that `dc_slice_at` would read. Their length
// along the axis is the window's, and their other axes broadcast. If they have fewer axes than
// `x`, they are one slice. A loop that carries `x` updates it in place.
dc_array dc_set_slice_at(dc_array x, int64_t axis, dc_array start, dc_array values);

// A copy of `x` with `updates` added where `dc_gather` would read. Updates to one position add up;
// on a GPU, in an order that may vary.
dc_array dc_scatter_add(dc_array x, int64_t axis, dc_array indices, dc_array updates);

// For each `DC_I64` class in `x`, a vector of length `classes` with 1 at that class and 0 elsewhere,
// along a new last axis.
dc_array dc_one_hot(dc_array x,
                    int64_t classes,
                    dc_dtype dtype);

/* -------------------------------------------------------------------------------------------------
 * Order and search
 *
 * Sorts are stable and ascending, with NaN last. Positions are `DC_I64`. A table or a set of knots lies
 * along the last axis: one serves queries of any shape, and a batch takes its queries along theirs.
 * `dc_nonzero`, `dc_filter` and `dc_unique` wait for the length of their result, so they cannot be
 * traced.
 * ---------------------------------------------------------------------------------------------- */

// The elements along an axis, sorted.
dc_array dc_sort(dc_array x, int64_t axis);

// The positions that sort the elements along an axis.
dc_array dc_argsort(dc_array x, int64_t axis);

// The median along an axis, which is dropped.
dc_array dc_median(dc_array x, int64_t axis);

// The quantiles along an axis, which the axes of `fractions` replace. They are linear between the
// sorted elements, and NaN for a line that has a NaN or a fraction outside [0, 1].
dc_array dc_quantile(dc_array x, int64_t axis, dc_array fractions);

// The running maxima along an axis.
dc_array dc_cummax(dc_array x, int64_t axis);

// The running minima along an axis.
dc_array dc_cummin(dc_array x, int64_t axis);

// For each query, the first position at which it could enter a table and leave it sorted.
dc_array dc_searchsorted(dc_array table, dc_array queries);

// `dc_searchsorted` for the last such position.
dc_array dc_searchsorted_right(dc_array table, dc_array queries);

// At the points `x`, the piecewise linear function that has `values` at the ascending `knots`,
// and is constant beyond them.
dc_array dc_interp(dc_array x, dc_array knots, dc_array values);

// The positions of the elements that are not zero: a row for each, and a column for each axis.
dc_array dc_nonzero(dc_array x);

// The elements, or slices, where a mask over the first axes of `x` is true.
dc_array dc_filter(dc_array x, dc_array mask);

// Writes 2 outputs: the `count` largest elements along an axis in descending order, and their
// positions.
dc_status dc_top_k(dc_array x, int64_t axis, int64_t count, dc_array *outputs);

// Writes 4 outputs: the distinct elements in ascending order, the row-major position at which each
// first occurs, how often it does, and for each element of `x` its position among them.
dc_status dc_unique(dc_array x, dc_array *outputs);

/* -------------------------------------------------------------------------------------------------
 * Linear algebra
 *
 * Matrices are the last two axes, and leading axes are a batch. A diagonal's `offset` is 0 for the
 * main one, positive above it, and negative below.
 *
 * A right-hand side `b` of one axis is a vector. A matrix that is singular, not positive definite or
 * not finite gives NaN for that member alone.
 * ---------------------------------------------------------------------------------------------- */

// The conjugate transpose of each matrix.
dc_array dc_adjoint(dc_array x);

// Each matrix with zeros above a diagonal.
dc_array dc_tril(dc_array x, int64_t offset);

// Each matrix with zeros below a diagonal.
dc_array dc_triu(dc_array x, int64_t offset);

// A diagonal of each matrix.
dc_array dc_diagonal(dc_array x, int64_t offset);

// For each vector along the last axis, the smallest square matrix that has it as a diagonal.
dc_array dc_diag_embed(dc_array x, int64_t offset);

// The lower triangle L of each matrix's Hermitian part, which is L times its adjoint.
dc_array dc_cholesky(dc_array a);

// The solution x of `a` x = `b`.
dc_array dc_solve(dc_array a, dc_array b);

// `dc_solve` with each matrix's lower triangle.
dc_array dc_solve_lower(dc_array a, dc_array b);

// `dc_solve` with each matrix's upper triangle.
dc_array dc_solve_upper(dc_array a, dc_array b);

// `dc_solve` with the matrix whose `dc_cholesky` is `factor`.
dc_array dc_cholesky_solve(dc_array factor, dc_array b);

// The inverse of each matrix.
dc_array dc_inv(dc_array a);

// The determinant of each matrix.
dc_array dc_det(dc_array a);

// For each matrix, the count of singular values that are not lost in rounding.
dc_array dc_matrix_rank(dc_array a);

// The pseudo-inverse of each matrix, at its `dc_matrix_rank`.
dc_array dc_pinv(dc_array a);

// The shortest x that brings `a` x nearest to `b`.
dc_array dc_lstsq(dc_array a, dc_array b);

// The exponential of each matrix.
dc_array dc_expm(dc_array a);

// Each matrix to an integer power, which may be negative.
dc_array dc_matrix_power(dc_array a, int64_t exponent);

// For each matrix, the largest sum of moduli in a column (`p` = 1) or in a row (infinity), or
// its largest singular value (2). A negative `p` gives the smallest.
dc_array dc_matrix_norm(dc_array a, double p);

// The `p`-norm along some axes. `p` may be infinite, and 0 counts the elements that are not zero.
dc_array dc_vector_norm(dc_array x, double p, const int64_t *axes, size_t n_axes, bool keep);

// Writes 2 outputs: the sign of each determinant, and the logarithm of its modulus.
dc_status dc_slogdet(dc_array a, dc_array *outputs);

// Writes 2 outputs: Q with orthonormal columns, and the upper triangle R, whose diagonal is real and
// not negative.
dc_status dc_qr(dc_array a,
                dc_array *outputs);

// Writes 2 outputs: the ascending eigenvalues of each matrix's Hermitian part, and its eigenvectors as
// columns. The vectors of tied values have derivatives that are NaN.
dc_status dc_eigh(dc_array a,
                  dc_array *outputs);

// Writes 3 outputs: U, the descending singular values, and the adjoint of V. There are as many values
// as a matrix's shorter side is long.
dc_status dc_svd(dc_array a,
                 dc_array *outputs);

// Each matrix's Hermitian part with its eigenvalues mapped by `f`, which has one input and one output
// and works on each value alone. First derivatives are right at tied values too.
dc_array dc_map_eigenvalues(dc_array a,
                            dc_function f);

/* -------------------------------------------------------------------------------------------------
 * Boundaries, and arrays of indices
 *
 * A function that reads beyond a `boundary` also takes the number `fill`, which only
 * `DC_BOUNDARY_FILL` reads.
 * ---------------------------------------------------------------------------------------------- */

// How an axis goes on beyond its ends, here for the elements a b c.
typedef int32_t dc_boundary;

// It does not: an index beyond it is an error, and a negative one counts from its end. This is only
// for `dc_at_get` and its relatives.
#define DC_BOUNDARY_NONE 0

// k k | a b c | k k, where k is `fill` in the array's type. What is written there is dropped.
#define DC_BOUNDARY_FILL 1

// a a | a b c | c c
#define DC_BOUNDARY_CLAMP 2

// b c | a b c | a b
#define DC_BOUNDARY_WRAP 3

// c b | a b c | b a
#define DC_BOUNDARY_REFLECT 4

// b a | a b c | c b
#define DC_BOUNDARY_SYMMETRIC 5

// What an update makes of an element and the values for its position.
typedef int32_t dc_update;

// The last value in row-major order, on every device. What is overwritten gets no slope.
#define DC_UPDATE_SET 0

// Their sum; on a GPU, in an order that may vary.
#define DC_UPDATE_ADD 1

// The largest, or NaN if there is one. Ties share the slope evenly.
#define DC_UPDATE_MAX 2

// The smallest, or NaN if there is one. Ties share the slope evenly.
#define DC_UPDATE_MIN 3

// The elements that NumPy writes x[i, j] if `axis` is 0, and x[:, i, j] if it is 1. There is a
// `DC_I64` array of `indices` for each axis from `axis` on. Those broadcast together, and their
// shape replaces the axes that they index.
dc_array dc_at_get(dc_array x,
                   int64_t axis,
                   const dc_array *indices,
                   size_t n_indices,
                   dc_boundary boundary,
                   double fill);

// A copy of `x` in which `values` update the elements that `dc_at_get` would read, to whose shape
// they broadcast.
dc_array dc_at_update(dc_array x,
                      int64_t axis,
                      const dc_array *indices,
                      size_t n_indices,
                      dc_boundary boundary,
                      dc_update update,
                      dc_array values);

// `dc_gather` with a boundary.
dc_array dc_at_along_get(dc_array x,
                         int64_t axis,
                         dc_array indices,
                         dc_boundary boundary,
                         double fill);

// A copy of `x` in which `values` update the elements that `dc_at_along_get` would read.
dc_array dc_at_along_update(dc_array x,
                            int64_t axis,
                            dc_array indices,
                            dc_boundary boundary,
                            dc_update update,
                            dc_array values);

// The sums of the slices along an axis that have the same one of the `DC_I64` `ids`, which are
// in any order and below `segments`. In the result that axis has length `segments`.
dc_array dc_segment_sum(dc_array x, int64_t axis, dc_array ids, int64_t segments);

// The windows of `len` slices along an axis that start `step` apart. That axis then counts the
// windows, and a new last one runs along each.
dc_array dc_windows(dc_array x, int64_t axis, int64_t len, int64_t step);

// Lengthens an axis by the `before` and `after` elements that `boundary` puts beyond its ends.
dc_array dc_pad_with(dc_array x,
                     int64_t axis,
                     int64_t before,
                     int64_t after,
                     dc_boundary boundary,
                     double fill);

// The grid `x` at `points`, linear along each axis between its nodes. `points` have shape
// [.., count, d], and hold positions along the last d axes of `x`, on which node i lies at i.
// The axes before those broadcast, and the result has shape [.., count].
dc_array dc_sample_linear(dc_array x, dc_array points, dc_boundary boundary, double fill);

/* -------------------------------------------------------------------------------------------------
 * Fourier transforms
 *
 * The short forms take one axis, with `DC_NORM_BACKWARD`. In the forms for several axes, `lengths`
 * is null, or has a length for each axis to be cropped or padded with zeros to.
 * ---------------------------------------------------------------------------------------------- */

// Where a transform of n points in all puts its scale, by NumPy's names.
typedef int32_t dc_fft_norm;

// The inverse transform divides by n.
#define DC_NORM_BACKWARD 0

// Both directions divide by the square root of n.
#define DC_NORM_ORTHO 1

// The forward transform divides by n.
#define DC_NORM_FORWARD 2

// The discrete Fourier transform.
dc_array dc_fft(dc_array x, int64_t axis);

// The inverse of `dc_fft`.
dc_array dc_ifft(dc_array x, int64_t axis);

// The transform of a real array, without the frequencies that symmetry gives: a length n becomes
// n / 2 + 1.
dc_array dc_rfft(dc_array x, int64_t axis);

// The inverse of `dc_rfft`, for a real array of this `length`.
dc_array dc_irfft(dc_array x, int64_t length, int64_t axis);

// `dc_fft` along several axes.
dc_array dc_fft_axes(dc_array x,
                     const int64_t *axes,
                     size_t n_axes,
                     const int64_t *lengths,
                     dc_fft_norm norm);

// `dc_ifft` along several axes.
dc_array dc_ifft_axes(dc_array x,
                      const int64_t *axes,
                      size_t n_axes,
                      const int64_t *lengths,
                      dc_fft_norm norm);

// `dc_rfft` along several axes, of which the last is halved.
dc_array dc_rfft_axes(dc_array x,
                      const int64_t *axes,
                      size_t n_axes,
                      const int64_t *lengths,
                      dc_fft_norm norm);

// `dc_irfft` along several axes, of which the last gets `length`.
dc_array dc_irfft_axes(dc_array x,
                       int64_t length,
                       const int64_t *axes,
                       size_t n_axes,
                       const int64_t *lengths,
                       dc_fft_norm norm);

// Rolls some axes so that the bin of frequency 0 lies at their centre.
dc_array dc_fftshift(dc_array x, const int64_t *axes, size_t n_axes);

// Undoes `dc_fftshift`, from which it differs on axes of odd length.
dc_array dc_ifftshift(dc_array x, const int64_t *axes, size_t n_axes);

// The frequency of each bin of `dc_fft`, for `length` samples that lie `spacing` apart.
dc_array dc_fftfreq(int64_t length, double spacing, dc_dtype dtype, dc_device device);

// The frequency of each bin of `dc_rfft`, for `length` samples that lie `spacing` apart.
dc_array dc_rfftfreq(int64_t length, double spacing, dc_dtype dtype, dc_device device);

/* -------------------------------------------------------------------------------------------------
 * Transforms built on the FFT
 *
 * `lengths` and `norm` are as for `dc_fft_axes`.
 * ---------------------------------------------------------------------------------------------- */

// Which part of a convolution of n elements with m to keep.
typedef int32_t dc_convolve_mode;

// All n + m - 1 sums.
#define DC_CONVOLVE_FULL 0

// The n in the middle, from sum (m - 1) / 2 on.
#define DC_CONVOLVE_SAME 1

// The |n - m| + 1 in which the shorter operand lies wholly within the longer.
#define DC_CONVOLVE_VALID 2

// The real FFT of a signal with Hermitian symmetry, which has length `len` on the last of `axes`.
// `x` holds its first len / 2 + 1 samples there.
dc_array dc_hfft_axes(dc_array x,
                      int64_t len,
                      const int64_t *axes,
                      size_t n_axes,
                      const int64_t *lengths,
                      dc_fft_norm norm);

// The inverse of `dc_hfft_axes`, from a real spectrum.
dc_array dc_ihfft_axes(dc_array x,
                       const int64_t *axes,
                       size_t n_axes,
                       const int64_t *lengths,
                       dc_fft_norm norm);

// The discrete cosine transform of type `kind`, from 1 to 4, as by SciPy's `dctn`.
dc_array dc_dct_axes(dc_array x,
                     int32_t kind,
                     const int64_t *axes,
                     size_t n_axes,
                     const int64_t *lengths,
                     dc_fft_norm norm);

// The inverse of `dc_dct_axes` with the same type and norm.
dc_array dc_idct_axes(dc_array x,
                      int32_t kind,
                      const int64_t *axes,
                      size_t n_axes,
                      const int64_t *lengths,
                      dc_fft_norm norm);

// The convolution of `x` with `kernel` along some axes, as by SciPy's `fftconvolve`. The operand
// with fewer axes gets leading ones, and the other axes broadcast.
dc_array dc_fft_convolve(dc_array x,
                         dc_array kernel,
                         const int64_t *axes,
                         size_t n_axes,
                         dc_convolve_mode mode);

// The short-time Fourier transform of the last axis, with shape [.., bins, frames]. Frame t is
// centred on sample t * `hop`, multiplied by `window`, and padded with zeros to `fft_len`.
// `boundary` extends the signal by half a window at each end, and then zeros do until the last
// frame is whole. Without `two_sided`, signal and window are real, and bins are as for `dc_rfft`.
dc_array dc_stft(dc_array x,
                 dc_array window,
                 int64_t hop,
                 int64_t fft_len,
                 bool two_sided,
                 dc_boundary boundary,
                 double fill);

// The inverse of `dc_stft`: the first `len` samples of the signal whose frames come nearest to
// these, in least squares. A sample at which all windows are 0 is NaN.
dc_array dc_istft(dc_array x,
                  int64_t len,
                  dc_array window,
                  int64_t hop,
                  int64_t fft_len,
                  bool two_sided);

/* -------------------------------------------------------------------------------------------------
 * Convolution and pooling
 *
 * An array has the shape [..., lengths..., channels], with `n_axes` of those lengths: 1, 2 or 3. A
 * weight has PyTorch's shape. Each list has one number for each of those axes. `stride`, `padding` and
 * `dilation` may be null, for 1 (in a pooling, the window), 0 and 1.
 * ---------------------------------------------------------------------------------------------- */

// Slides `weight`, of shape [outputs, inputs / `groups`, sizes...], over `x` without flipping it.
dc_array dc_conv(dc_array x,
                 dc_array weight,
                 const int64_t *stride,
                 const int64_t *padding,
                 const int64_t *dilation,
                 size_t n_axes,
                 int64_t groups);

// The transpose of `dc_conv` with the same weight and options, from arrays that have these `lengths`.
dc_array dc_conv_transpose(dc_array x,
                           dc_array weight,
                           const int64_t *lengths,
                           const int64_t *stride,
                           const int64_t *padding,
                           const int64_t *dilation,
                           size_t n_axes,
                           int64_t groups);

// The largest element in each window of these `sizes`. If it `overhangs`, a last window may reach beyond
// the end, as with PyTorch's `ceil_mode`.
dc_array dc_max_pool(dc_array x,
                     const int64_t *sizes,
                     const int64_t *stride,
                     const int64_t *padding,
                     const int64_t *dilation,
                     size_t n_axes,
                     bool overhangs);

// `dc_max_pool` for the mean, in which padding does not count.
dc_array dc_mean_pool(dc_array x,
                      const int64_t *sizes,
                      const int64_t *stride,
                      const int64_t *padding,
                      const int64_t *dilation,
                      size_t n_axes,
                      bool overhangs);

// How `dc_resize` finds a value between positions.
typedef int32_t dc_resampling;

// From the nearest position.
#define DC_RESAMPLING_NEAREST 0

// By linear interpolation.
#define DC_RESAMPLING_LINEAR 1

// Stretches `x` to these `lengths`. The outer edges of the first and last cells stay in place.
dc_array dc_resize(dc_array x, const int64_t *lengths, size_t n_axes, dc_resampling resampling);

/* -------------------------------------------------------------------------------------------------
 * Optimisers
 *
 * An optimiser is a function that takes one step, so a callback can call it and be compiled. Its inputs
 * are n parameters, their n gradients, the rate, and its state. Its outputs are the next parameters and
 * the next state. A state is the `DC_I64` count of steps, and then m arrays like each parameter. All of
 * it starts as zeros. A complex parameter counts as two real ones, and integers stay as they are.
 * ---------------------------------------------------------------------------------------------- */

// Gradient descent, with decoupled weight decay. Its m is 1 with a momentum, and 0 without.
dc_function dc_sgd(size_t n_parameters, double momentum, double decay);

// Adam, which is AdamW with a `decay`. Its m is 2. The usual numbers are 0.9, 0.999 and 1e-8.
dc_function dc_adam(size_t n_parameters, double beta1, double beta2, double epsilon, double decay);

// Writes `n_arrays` + 1 outputs: the arrays, scaled down so that their norm together is at most `limit`,
// and that norm before.
dc_status dc_clip_by_norm(const dc_array *arrays,
                          size_t n_arrays,
                          double limit,
                          dc_array *outputs);

/* -------------------------------------------------------------------------------------------------
 * Files
 *
 * Paths and names are UTF-8. A save replaces a file only once the new one is whole. Arrays are loaded to
 * the CPU, with half floats as `DC_F32` and all integers as `DC_I64`.
 * ---------------------------------------------------------------------------------------------- */

// A format that holds arrays by name.
typedef int32_t dc_archive;

// Safetensors, which stores a `DC_C128` array as `DC_F64` with a last axis of 2.
#define DC_ARCHIVE_SAFETENSORS 0

// NumPy's `.npz`. It reads compressed ones too.
#define DC_ARCHIVE_NPZ 1

// The same, written compressed.
#define DC_ARCHIVE_NPZ_COMPRESSED 2

// Saves `n_arrays` arrays under as many distinct names.
dc_status dc_save(const char *path,
                  dc_archive format,
                  const char *const *names,
                  const dc_array *arrays,
                  size_t n_arrays);

// Loads the arrays of `n_arrays` names into `outputs`. The file may hold more.
dc_status dc_load(const char *path,
                  dc_archive format,
                  const char *const *names,
                  dc_array *outputs,
                  size_t n_arrays);

// The names in a file, in order and with a newline after each, as text in the way of `dc_format`.
dc_status dc_contents(const char *path,
                      dc_archive format,
                      char *text,
                      size_t capacity,
                      size_t *length);

// Saves one array as NumPy's `.npy`.
dc_status dc_save_npy(const char *path, dc_array x);

// The array of a `.npy` file.
dc_array dc_load_npy(const char *path);

/* -------------------------------------------------------------------------------------------------
 * Random numbers
 *
 * A key is a 0-d `DC_I64` array, and the same key always gives the same draw: so use each once,
 * and pass it to a compiled function as an input. Uniform, Bernoulli and integer draws have the
 * same bits on every device. Draws are constants to derivatives, and are not fit for cryptography.
 * ---------------------------------------------------------------------------------------------- */

// The key of a seed.
dc_array dc_key_new(uint64_t seed);

// `n_outputs` keys that are independent of each other, and of this key's draws.
dc_status dc_key_split(dc_array key, dc_array *outputs, size_t n_outputs);

// An independent key for each `DC_I64` `number`, such as that of a step. Several numbers give a
// batch of keys, for `dc_vmap`.
dc_array dc_key_fold_in(dc_array key, dc_array number);

// Numbers spread evenly over [0, 1), as `DC_F32` or `DC_F64`.
dc_array dc_random_uniform(dc_array key,
                           const int64_t *shape,
                           size_t rank,
                           dc_dtype dtype,
                           dc_device device);

// Normal numbers of mean 0 and variance 1. Each part of a complex one has variance 1/2.
dc_array dc_random_normal(dc_array key,
                          const int64_t *shape,
                          size_t rank,
                          dc_dtype dtype,
                          dc_device device);

// Booleans that are true with the probabilities `p`, which broadcast to the shape.
dc_array dc_random_bernoulli(dc_array key,
                             dc_array p,
                             const int64_t *shape,
                             size_t rank,
                             dc_device device);

// Integers spread evenly from `start` up to `end`, without `end`.
dc_array dc_random_integers(dc_array key,
                            int64_t start,
                            int64_t end,
                            const int64_t *shape,
                            size_t rank,
                            dc_device device);

// A `DC_I64` class for each line of `logits` along an axis, with the probabilities of their
// softmax.
dc_array dc_random_categorical(dc_array key, dc_array logits, int64_t axis);

// The `DC_I64` numbers from 0 up to `length`, in a random order.
dc_array dc_random_permutation(dc_array key, int64_t length, dc_device device);

// `count` independent `DC_I64` positions along the last axis of `weights`, with probabilities in
// proportion to them. A line whose weights are negative, not finite or all zero gives its length.
dc_array dc_random_choice(dc_array key, dc_array weights, int64_t count);

// `dc_random_choice` without replacement.
dc_array dc_random_choice_distinct(dc_array key, dc_array weights, int64_t count);

/* -------------------------------------------------------------------------------------------------
 * Gamma, beta and Poisson draws
 *
 * Parameters broadcast to the shape of the draw. Gamma and beta draws are `DC_F32` or `DC_F64`, are
 * NaN where a parameter is negative, and are differentiable in their parameters.
 * ---------------------------------------------------------------------------------------------- */

// Gamma numbers of scale 1 and mean `a`.
dc_array dc_random_gamma(dc_array key,
                         dc_array a,
                         const int64_t *shape,
                         size_t rank,
                         dc_dtype dtype,
                         dc_device device);

// The logarithms of the draws of `dc_random_gamma`, found without underflow.
dc_array dc_random_log_gamma(dc_array key,
                             dc_array a,
                             const int64_t *shape,
                             size_t rank,
                             dc_dtype dtype,
                             dc_device device);

// Beta numbers of mean `a / (a + b)`.
dc_array dc_random_beta(dc_array key,
                        dc_array a,
                        dc_array b,
                        const int64_t *shape,
                        size_t rank,
                        dc_dtype dtype,
                        dc_device device);

// `DC_I64` Poisson counts of mean `rate`, or -1 where that is negative, NaN, or at least 9e18.
dc_array dc_random_poisson(dc_array key,
                           dc_array rate,
                           const int64_t *shape,
                           size_t rank,
                           dc_device device);

/* -------------------------------------------------------------------------------------------------
 * Dual numbers as plain data
 *
 * A value and its partial derivatives, laid out as Rust's `Dual<T, N>` and its twin in CUDA C++. n
 * of them with N partials are also an array of shape `[n, N + 1]`. `DC_DUAL` spells other widths.
 * ---------------------------------------------------------------------------------------------- */

// A `float` and its derivative.
typedef struct dc_dual1_f32 {
  float value;
  float partials[1];
} dc_dual1_f32;

// A `float` and its derivatives in two directions.
typedef struct dc_dual2_f32 {
  float value;
  float partials[2];
} dc_dual2_f32;

// A `double` and its derivative.
typedef struct dc_dual1_f64 {
  double value;
  double partials[1];
} dc_dual1_f64;

// A `double` and its derivatives in two directions.
typedef struct dc_dual2_f64 {
  double value;
  double partials[2];
} dc_dual2_f64;

/* -------------------------------------------------------------------------------------------------
 * DLPack
 *
 * Trades arrays with other libraries, as the versioned tensors of DLPack 1, or as the unversioned ones
 * that JAX uses. Include dlpack.h for their fields. A tensor changes owner as it passes, unlike any
 * other pointer.
 *
 * A `stream` is the other side's `cudaStream_t`, in the card's primary context. Null is the legacy
 * default stream, and on the CPU it is ignored. An event orders the two sides, and the host goes on.
 * ---------------------------------------------------------------------------------------------- */

// An array that reads `tensor` in place, under any strides, after the work that `stream` has been
// given so far. Booleans, and elements whose address is no multiple of their size, are copied.
//
// Evaluation is lazy, so the elements must stay unchanged until the tensor's deleter is called:
// when the array is freed, all that was built on it is evaluated or freed, and the card has
// finished. That happens once, on any thread, and at once if this call fails.
dc_array dc_from_dlpack(struct DLManagedTensorVersioned *tensor, void *stream);

// `dc_from_dlpack` for a copy. The deleter has been called on return, and the memory may change.
dc_array dc_from_dlpack_copy(struct DLManagedTensorVersioned *tensor, void *stream);

// `dc_from_dlpack` for an unversioned tensor.
dc_array dc_from_dlpack_unversioned(struct DLManagedTensor *tensor, void *stream);

// `dc_from_dlpack_copy` for an unversioned tensor.
dc_array dc_from_dlpack_unversioned_copy(struct DLManagedTensor *tensor, void *stream);

// Starts the work behind an array, and describes its memory in a new tensor, or sets that to null
// on failure. The elements are row-major, flagged read-only, and ready for whatever `stream` is
// given from now on.
//
// They last until you call the tensor's deleter, from any thread, whatever becomes of the handle.
// The deleter returns at once. The card's next export or `dc_wait` then waits for all work on it, in
// any stream, and frees the memory.
//
// PyTorch ignores the flag, and a write would change the array and all that is computed from it. Give
// `dc_to_dlpack_copy` to a consumer that may write.
dc_status dc_to_dlpack(dc_array x,
                       void *stream,
                       struct DLManagedTensorVersioned **tensor);

// `dc_to_dlpack` for a copy, which the consumer may overwrite.
dc_status dc_to_dlpack_copy(dc_array x, void *stream, struct DLManagedTensorVersioned **tensor);

// `dc_to_dlpack_copy` for an unversioned tensor. Such a tensor cannot be read-only, so it is never
// shared.
dc_status dc_to_dlpack_unversioned_copy(dc_array x, void *stream, struct DLManagedTensor **tensor);

// The `cudaStream_t` that takes all of this library's work on a device, or null for the CPU.
//
// Give it to a producer that orders streams itself, such as Python's `__dlpack__`. As a `stream`
// above, it asks for no ordering.
dc_status dc_device_stream(dc_device device, void **stream);

/* -------------------------------------------------------------------------------------------------
 * Several processes
 *
 * Differentiable collectives among the ranks of a job that `mpirun` or `srun` started. They need the
 * library's feature `mpi`, without which a process is a world of one. The first of these calls joins the
 * job, and starts MPI if nobody has.
 *
 * The function that is differentiated is the sum of all ranks' losses. All ranks must call the same
 * collectives in the same order. Otherwise, or if one fails or ends, all get `DC_ERROR_COLLECTIVE`, then
 * and at every later collective. Those that take `n_arrays` arrays write as many outputs.
 * ---------------------------------------------------------------------------------------------- */

// Joins the ranks of a live communicator instead of the whole job: pass `MPI_Comm_c2f(communicator)`.
// This must come first. You keep the communicator, and end MPI.
dc_status dc_world_adopt(int32_t communicator);

// This process's number, from 0.
dc_status dc_world_rank(int64_t *rank);

// How many ranks there are.
dc_status dc_world_size(int64_t *size);

// This rank's card, which the ranks of a node take in turn, or the CPU if the node has none.
dc_status dc_world_device(dc_device *device);

// This rank's share of an axis of length `len`. The first ranks get one more if it does not divide.
dc_status dc_world_share(int64_t len, int64_t *start, int64_t *end);

// For parameters that all ranks share and data that they split: from `f`'s inputs to the sum of all
// ranks' first outputs, and its gradients in the first `n_active` inputs.
dc_function dc_world_value_and_grad(dc_function f, size_t n_active);

// The sums of all ranks' arrays. Small ones travel together.
dc_status dc_world_sum(const dc_array *arrays, size_t n_arrays, dc_array *outputs);

// The arrays of the rank `root`. The others' only show their shapes and types.
dc_status dc_world_broadcast(const dc_array *arrays,
                             size_t n_arrays,
                             int64_t root,
                             dc_array *outputs);

// All ranks' shares of an axis of length `len`, joined.
dc_status dc_world_all_gather(const dc_array *arrays,
                              size_t n_arrays,
                              int64_t axis,
                              int64_t len,
                              dc_array *outputs);

// This rank's share along an axis of the sums of all ranks' arrays.
dc_status dc_world_reduce_scatter(const dc_array *arrays,
                                  size_t n_arrays,
                                  int64_t axis,
                                  dc_array *outputs);

// From shares of the axis `from`, whose whole length is `len`, to shares of the axis `to`.
dc_status dc_world_all_to_all(const dc_array *arrays,
                              size_t n_arrays,
                              int64_t from,
                              int64_t len,
                              int64_t to,
                              dc_array *outputs);

// Each array between the last `width` slices along an axis of the rank before, and the first of the
// rank after. Beyond the first and the last rank lie zeros or, if it is `periodic`, each other.
dc_status dc_world_with_halos(const dc_array *arrays,
                              size_t n_arrays,
                              int64_t axis,
                              int64_t width,
                              bool periodic,
                              dc_array *outputs);

// The transform over all axes of a 2-D or 3-D array of this shape. `x` is this rank's share of the
// first axis, and the result is its share of the second.
dc_array dc_world_fft(dc_array x, const int64_t *shape, size_t rank);

// `dc_world_fft` of a real array, with the first n / 2 + 1 bins of the last axis.
dc_array dc_world_rfft(dc_array x, const int64_t *shape, size_t rank);

// The inverse of `dc_world_fft`.
dc_array dc_world_ifft(dc_array x, const int64_t *shape, size_t rank);

// The inverse of `dc_world_rfft`. The shape is the real array's.
dc_array dc_world_irfft(dc_array x, const int64_t *shape, size_t rank);

#ifdef __cplusplus
}
#endif

#endif /* DUALCAST_H */
