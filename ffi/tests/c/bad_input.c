// Each mistake gives a status and a message that speaks of C, and the library goes on working.

#include "check.h"

CALLBACK(sums) {
    (void)payload;
    out[0] = dc_sum(in[0]);
    return DC_OK;
}

static void an_error_travels_with_arrays_and_names_the_call_that_made_it(void) {
    dc_array bad = dc_add(VECTOR(1, 2), VECTOR(1, 2, 3)), target = dc_scalar(0), out[2];
    const char *words = "dc_add: shapes [2] and [3] do not broadcast";
    double value;
    FAILS(dc_item(dc_sum(dc_rfft(dc_sin(bad), 0)), &value), DC_ERROR_SHAPE, words);
    FAILS(dc_call(dc_value_and_grad(FUNCTION(sums, 1, 1), 1, 0), &bad, 1, out, 2), DC_ERROR_SHAPE,
          words);
    CARRIES(out[1], DC_ERROR_SHAPE, words);
    FAILS(dc_assign(target, bad), DC_ERROR_SHAPE, words);
    CARRIES(target, DC_ERROR_SHAPE, words);
    OK(dc_assign(target, dc_scalar(2)));
    EQUALS(target, 2);
}

static void each_sort_of_mistake_has_its_status(void) {
    dc_array x = VECTOR(1, 2), out[65];
    dc_device card;
    double values[2];
    CARRIES(dc_sum_axes(x, DC_INTS(INT64_MIN), false), DC_ERROR_AXIS, "dc_sum_axes: axis");
    CARRIES(dc_at(x, 0, 2), DC_ERROR_INDEX, "dc_at: index 2");
    CARRIES(dc_slice_axis(x, 0, (dc_range){0, 1, 0}), DC_ERROR_ARGUMENT, "step");
    CARRIES(dc_erf(dc_cis(x)), DC_ERROR_TYPE, "dc_erf: ");
    CARRIES(dc_random_uniform(x, DC_INTS(2), DC_F32, device), DC_ERROR_TYPE, "key");
    FAILS(dc_read(x, DC_F32, values, 8), DC_ERROR_TYPE, "dc_read: cannot read F64");
    FAILS(dc_item(x, values), DC_ERROR_SHAPE, "use dc_read");
    FAILS(dc_item(dc_scalar_complex(1, 2), values), DC_ERROR_TYPE, "use dc_read");
    FAILS(dc_item(dc_take(x, 0, INDICES(2)), values), DC_ERROR_INDEX, "out of range");
    FAILS(dc_split(x, 0, NULL, out, 3), DC_ERROR_SHAPE, "3 equal parts");
    FAILS(dc_split(x, 0, NULL, NULL, 0), DC_ERROR_SHAPE, "0 equal parts");
    FAILS(dc_split(x, -2, NULL, out, 2), DC_ERROR_AXIS, "dc_split: axis -2");
    FAILS(dc_key_split(dc_key_new(0), out, SIZE_MAX), DC_ERROR_LIMIT, "`outputs`");
    FAILS(dc_device_open("abacus", &card), DC_ERROR_ARGUMENT, "unknown device");
    FAILS(dc_device_open("cuda:999", &card), DC_ERROR_UNAVAILABLE, "dc_device_open: ");
}

static void null_pointers_are_refused(void) {
    dc_array x = VECTOR(1), out;
    dc_function f = FUNCTION(sums, 1, 1), pullback;
    dc_device opened;
    CARRIES(dc_array_new(NULL, 8, DC_INTS(1), DC_F64, device), DC_ERROR_ARGUMENT,
            "`data` is a null");
    CARRIES(dc_zeros(NULL, 1, DC_F64, device), DC_ERROR_ARGUMENT, "`shape` is a null");
    CARRIES(dc_fft_axes(x, NULL, 1, NULL, 0), DC_ERROR_ARGUMENT, "`axes` is a null");
    CARRIES(dc_slice(x, NULL, 1), DC_ERROR_ARGUMENT, "`ranges` is a null");
    CARRIES(dc_apply(f, NULL, 1), DC_ERROR_ARGUMENT, "`inputs` is a null");
    FAILS(dc_read(x, DC_F64, NULL, 8), DC_ERROR_ARGUMENT, "`data` is a null");
    FAILS(dc_item(x, NULL), DC_ERROR_ARGUMENT, "`value` is a null");
    FAILS(dc_get_shape(x, NULL, 1), DC_ERROR_ARGUMENT, "`shape` is a null");
    FAILS(dc_format(x, NULL, 99, NULL), DC_ERROR_ARGUMENT, "`text` is a null");
    FAILS(dc_eval(NULL, 1), DC_ERROR_ARGUMENT, "`arrays` is a null");
    FAILS(dc_call(f, &x, 1, NULL, 1), DC_ERROR_ARGUMENT, "`outputs` is a null");
    FAILS(dc_vjp(f, 1, 0, &x, 1, &out, 1, NULL), DC_ERROR_ARGUMENT, "`pullback` is a null");
    FAILS(dc_vjp(f, 1, 0, &x, 1, NULL, 1, &pullback), DC_ERROR_ARGUMENT, "`outputs` is a null");
    FAILS(dc_function_check(pullback), DC_ERROR_ARGUMENT, "`outputs` is a null");
    FAILS(dc_device_open(NULL, &opened), DC_ERROR_ARGUMENT, "`name` is a null");
    FAILS(dc_device_open("cpu", NULL), DC_ERROR_ARGUMENT, "`device` is a null");
    FAILS(dc_fail(NULL), DC_ERROR_ARGUMENT, "`message` is a null");
}

static void null_stale_and_confused_handles_are_refused(void) {
    dc_array null = {0}, freed = dc_scalar(1);
    OK(dc_free(null));
    OK(dc_free(freed));
    dc_array reuses_its_place = dc_scalar(2);
    CARRIES(dc_sin(null), DC_ERROR_ARGUMENT, "dc_sin: a handle is null");
    CARRIES(dc_sin(freed), DC_ERROR_ARGUMENT, "dc_sin: a handle was freed");
    FAILS(dc_free(freed), DC_ERROR_ARGUMENT, "freed");
    FAILS(dc_assign(null, reuses_its_place), DC_ERROR_ARGUMENT, "null");
    FAILS(dc_function_check(dc_compile(DC_NO_FUNCTION)), DC_ERROR_ARGUMENT,
          "dc_compile: a handle is null");
    FAILS(dc_function_check((dc_function){reuses_its_place.id}), DC_ERROR_ARGUMENT,
          "an array was given");
    CARRIES((dc_array){FUNCTION(sums, 1, 1).id}, DC_ERROR_ARGUMENT, "a function was given");
    FAILS(dc_scope_close((dc_scope){0}), DC_ERROR_ARGUMENT, "dc_scope_close: ");
    EQUALS(reuses_its_place, 2);
}

static void unknown_constants_are_refused(void) {
    dc_array x = VECTOR(1);
    uint64_t value;
    CARRIES(dc_cast(x, 0), DC_ERROR_ARGUMENT, "0 is not a known dc_dtype");
    CARRIES(dc_fft_axes(x, DC_INTS(0), NULL, 3), DC_ERROR_ARGUMENT, "3 is not a known dc_fft_norm");
    CARRIES(dc_apply(dc_grad(FUNCTION(sums, 1, 1), 1, -1), &x, 1), DC_ERROR_ARGUMENT,
            "dc_grad: -1 is not");
    CARRIES(dc_to(x, (dc_device){7, 0}), DC_ERROR_ARGUMENT, "kind 7");
    CARRIES(dc_to(x, (dc_device){DC_DEVICE_CUDA, -1}), DC_ERROR_ARGUMENT, "ordinal -1");
    FAILS(dc_device_counter(device, 99, &value), DC_ERROR_ARGUMENT, "99 is not a known dc_counter");
}

static void wrong_lengths_are_refused_and_nothing_is_written(void) {
    double data[3] = {7, 7, 7};
    int64_t shape[2];
    dc_array x = VECTOR(1, 2), out[2];
    dc_function f = FUNCTION(sums, 1, 1);
    CARRIES(dc_array_new(data, 24, DC_INTS(2), DC_F64, device), DC_ERROR_ARGUMENT,
            "takes 16 bytes");
    FAILS(dc_read(x, DC_F64, data, 8), DC_ERROR_ARGUMENT, "takes 16 bytes");
    FAILS(dc_read(x, DC_F64, data, 24), DC_ERROR_ARGUMENT, "takes 16 bytes");
    CHECK(data[0] == 7);
    FAILS(dc_get_shape(x, shape, 2), DC_ERROR_ARGUMENT, "rank 2");
    FAILS(dc_call(f, &x, 1, out, 2), DC_ERROR_ARGUMENT, "maps 1 arrays to 1");
    CARRIES(dc_apply(f, DC_ARRAYS(x, x)), DC_ERROR_ARGUMENT, "maps 1 arrays to 1");
    FAILS(dc_function_check(dc_grad(f, 2, 0)), DC_ERROR_ARGUMENT, "first 2 of 1");
    FAILS(dc_function_check(dc_grad(FUNCTION(sums, 1, 0), 1, 0)), DC_ERROR_ARGUMENT, "no output");
    FAILS(dc_function_check(dc_custom(f, 1, 0, f, f)), DC_ERROR_ARGUMENT, "`tangent` maps");
    FAILS(dc_function_check(dc_custom(f, 1, 2, f, f)), DC_ERROR_ARGUMENT, "2 residuals");
    FAILS(dc_function_check(dc_opaque(FUNCTION(sums, 2, 1), f)), DC_ERROR_ARGUMENT,
          "`declare` maps");
}

static void sizes_that_overflow_are_refused(void) {
    const int64_t huge = INT64_C(1) << 32;
    dc_array x = VECTOR(1);
    CARRIES(dc_array_new("", 0, DC_INTS(huge, huge), DC_F64, device), DC_ERROR_LIMIT, "too large");
    CARRIES(dc_zeros(DC_INTS(huge, huge), DC_F64, device), DC_ERROR_LIMIT, "too large");
    CARRIES(dc_zeros(DC_INTS(-1), DC_F64, device), DC_ERROR_ARGUMENT, "length -1");
    CARRIES(dc_eye(INT64_MAX, DC_F64, device), DC_ERROR_LIMIT, "too large");
    CARRIES(dc_pad(x, 0, INT64_MAX, INT64_MAX, dc_scalar(0)), DC_ERROR_LIMIT, "dc_pad: ");
    CARRIES(dc_irfft(dc_cis(x), INT64_MAX, 0), DC_ERROR_LIMIT, "dc_irfft: ");
    CARRIES(dc_reshape(x, DC_INTS(huge, huge, -1)), DC_ERROR_LIMIT, "too large");
    CARRIES(dc_concat(&x, SIZE_MAX, 0), DC_ERROR_LIMIT, "`arrays`");
    FAILS(dc_function_check(FUNCTION(sums, 1, SIZE_MAX)), DC_ERROR_LIMIT, "`outputs`");
    FAILS(dc_eval(DC_ARRAYS(dc_arange(huge << 18, DC_F64, device))), DC_ERROR_OUT_OF_MEMORY,
          "dc_eval: ");
    EQUALS(dc_neg(x), -1);
}

enum mistake { FAIL, RETURN_42, SET_NOTHING, FREE_OUTPUT, GIVE_VECTOR, CLOSE_OUTER, RECURSE };

struct plot {
    enum mistake mistake;
    dc_scope outer;
    dc_function self;
};

CALLBACK(blunders) {
    const struct plot *plot = payload;
    dc_scope_open();
    switch (plot->mistake) {
    case FAIL: return dc_fail("no convergence");
    case RETURN_42: return 42;
    case SET_NOTHING: return DC_OK;
    case FREE_OUTPUT: return dc_free(out[0] = dc_sum(in[0]));
    case GIVE_VECTOR: out[0] = in[0]; return DC_OK;
    case CLOSE_OUTER: return dc_scope_close(plot->outer);
    default: return dc_call(plot->self, in, 1, out, 1);
    }
}

static void a_callback_that_goes_wrong_fails_its_caller(void) {
    const struct {
        enum mistake mistake;
        dc_status status;
        const char *words;
    } cases[] = {
        {FAIL, DC_ERROR_CALLBACK, "no convergence"},
        {RETURN_42, DC_ERROR_CALLBACK, "returned 42"},
        {SET_NOTHING, DC_ERROR_CALLBACK, "did not set output 0"},
        {FREE_OUTPUT, DC_ERROR_ARGUMENT, "freed"},
        {GIVE_VECTOR, DC_ERROR_SHAPE, "dc_grad: a loss must be a scalar"},
        {CLOSE_OUTER, DC_ERROR_ARGUMENT, "outside this callback"},
        {RECURSE, DC_ERROR_LIMIT, "nest at most"},
    };
    struct plot plot = {FAIL, dc_scope_open(), {0}};
    plot.self = dc_grad(dc_function_new(blunders, 1, 1, &plot, NULL), 1, DC_MODE_MIXED);
    dc_array x = VECTOR(1, 2);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        plot.mistake = cases[i].mistake;
        CARRIES(dc_apply(plot.self, &x, 1), cases[i].status, cases[i].words);
    }
    plot.mistake = FAIL;
    dc_function late =
        dc_opaque(FUNCTION(sums, 1, 1), dc_function_new(blunders, 1, 1, &plot, NULL));
    dc_array pending = dc_apply(late, &x, 1);
    OK(dc_check(pending));
    FAILS(dc_eval(&pending, 1), DC_ERROR_CALLBACK, "no convergence");
    EQUALS(dc_apply(dc_grad(FUNCTION(sums, 1, 1), 1, DC_MODE_MIXED), &x, 1), 1, 1);
    OK(dc_scope_close(plot.outer));
}

CALLBACK(keeps_its_element) {
    *(dc_array *)payload = dc_keep(in[0]);
    out[0] = dc_erf(in[0]);
    return DC_OK;
}

static void elements_stay_inside_their_fused_function(void) {
    dc_array x = VECTOR(1), kept;
    dc_function fused = dc_fuse(dc_function_new(keeps_its_element, 1, 1, &kept, NULL));
    CARRIES(dc_apply(fused, DC_ARRAYS(dc_cis(x))), DC_ERROR_TYPE, "dc_fuse: erf: ");
    CARRIES(dc_sin(kept), DC_ERROR_TRACING, "after its fused function returned");
    OK(dc_free(kept));
    CARRIES(dc_apply(dc_fuse(FUNCTION(sums, 1, 1)), &x, 1), DC_ERROR_TRACING,
            "dc_sum: only elementwise");
    FAILS(dc_function_check(dc_fuse(fused)), DC_ERROR_ARGUMENT, "fuse first");
}

void test_bad_input(void) {
    RUN(an_error_travels_with_arrays_and_names_the_call_that_made_it);
    RUN(each_sort_of_mistake_has_its_status);
    RUN(null_pointers_are_refused);
    RUN(null_stale_and_confused_handles_are_refused);
    RUN(unknown_constants_are_refused);
    RUN(wrong_lengths_are_refused_and_nothing_is_written);
    RUN(sizes_that_overflow_are_refused);
    RUN(a_callback_that_goes_wrong_fails_its_caller);
    RUN(elements_stay_inside_their_fused_function);
}
