// Loops, branches and windows, against values and derivatives worked out by hand.

#include "check.h"

#define NUMBER(value) dc_sum(VECTOR(value))

static const dc_mode MODES[] = {DC_MODE_MIXED, DC_MODE_STORED_DUALS, DC_MODE_REVERSE,
                                DC_MODE_FORWARD};

// Horner's rule: from p, a coefficient a and t, to p t + a and the old p.
CALLBACK(horner) {
    (void)payload;
    out[0] = dc_add(dc_mul(in[0], in[2]), in[1]);
    out[1] = in[0];
    return DC_OK;
}

CALLBACK(product) {
    if (payload) ++*(int *)payload;
    out[0] = dc_mul(in[0], in[1]);
    return DC_OK;
}

CALLBACK(exceeds_one) {
    (void)payload;
    out[0] = dc_gt(in[0], dc_scalar(1));
    return DC_OK;
}

// Multiplies x by a rate until it is at most 1.
static dc_function shrink(dc_loop options) {
    return dc_while_loop(FUNCTION(exceeds_one, 2, 1), FUNCTION(product, 2, 1), options);
}

static void a_scan_has_its_values_and_gradients_in_every_mode(void) {
    // 5 t³ + t² + 2 t + 3 at t = 2, whose slope is 15 t² + 2 t + 2.
    dc_function f = dc_scan(FUNCTION(horner, 3, 2), 1, 1, DC_LOOP_DEFAULT);
    dc_array in[] = {NUMBER(5), VECTOR(1, 2, 3), NUMBER(2)}, out[5];
    for (int i = 0; i < 4; i++) {
        OK(dc_call(dc_value_and_grad(f, 3, MODES[i]), in, 3, out, 5));
        EQUALS(dc_ravel(out, 5), 51, 5, 11, 24, 8, 4, 2, 1, 66);
    }
}

static void a_reversed_scan_leaves_each_output_in_its_place(void) {
    // 5 t³ + 3 t² + 2 t + 1 at t = 2, whose slope is 15 t² + 6 t + 2.
    dc_function f = dc_scan(FUNCTION(horner, 3, 2), 1, 1, dc_loop_reverse(DC_LOOP_DEFAULT));
    dc_array in[] = {NUMBER(5), VECTOR(1, 2, 3), NUMBER(2)}, out[5];
    OK(dc_call(dc_value_and_grad(f, 3, DC_MODE_MIXED), in, 3, out, 5));
    EQUALS(dc_ravel(out, 5), 57, 28, 13, 5, 8, 1, 2, 4, 74);
}

static void a_scan_may_have_several_sequences_and_no_carry(void) {
    dc_function f = dc_scan(dc_fuse(FUNCTION(product, 2, 1)), 0, 2, DC_LOOP_DEFAULT);
    EQUALS(dc_apply(f, DC_ARRAYS(VECTOR(1, 2), VECTOR(3, 4))), 3, 8);
    CARRIES(dc_apply(f, DC_ARRAYS(VECTOR(1, 2), VECTOR(3))), DC_ERROR_SHAPE, "has length 1");
    CARRIES(dc_apply(f, DC_ARRAYS(VECTOR(1, 2), NUMBER(3))), DC_ERROR_SHAPE, "0-d");
}

static void an_iteration_is_traced_once_and_has_second_derivatives(void) {
    // x r¹⁰ at x = 3 and r = 2.
    int calls = 0;
    dc_function f = dc_iterate(10, dc_function_new(product, 2, 1, &calls, NULL), DC_LOOP_DEFAULT);
    dc_array in[] = {NUMBER(3), NUMBER(2)};
    EQUALS(dc_apply(f, in, 2), 3072);
    CHECK(calls == 1);
    EQUALS(dc_apply(dc_compile(dc_hessian(f, 2, DC_MODE_MIXED)), in, 2), 0, 5120, 5120, 69120);
}

static void each_member_of_a_mapped_while_loop_stops_at_its_own_step(void) {
    // x rⁿ at r = 1/2, with n = 3, 1 and 0.
    dc_array in[] = {VECTOR(5, 1.5, 0.75), NUMBER(0.5)}, out[3];
    for (int i = 0; i < 4; i++) {
        dc_function f = dc_value_and_grad(shrink(DC_LOOP_DEFAULT), 2, MODES[i]);
        OK(dc_call(dc_vmap(f, 1), in, 2, out, 3));
        EQUALS(dc_ravel(out, 3), 0.625, 0.75, 0.75, 0.125, 0.5, 1, 3.75, 1.5, 0);
    }
}

static void a_loop_of_no_steps_hands_its_carries_on(void) {
    dc_function scan = dc_scan(FUNCTION(horner, 3, 2), 1, 1, DC_LOOP_DEFAULT);
    dc_array none = dc_array_new(NULL, 0, DC_INTS(0), DC_F64, device), out[3];
    OK(dc_call(scan, DC_ARRAYS(NUMBER(5), none, NUMBER(2)), out, 2));
    EQUALS(out[0], 5);
    SHAPE(out[1], 0);
    dc_function loops[] = {dc_iterate(0, FUNCTION(product, 2, 1), DC_LOOP_DEFAULT),
                           shrink(dc_loop_limit(DC_LOOP_DEFAULT, 0))};
    for (int i = 0; i < 2; i++) {
        dc_function f = dc_value_and_grad(loops[i], 2, DC_MODE_MIXED);
        OK(dc_call(f, DC_ARRAYS(NUMBER(0.5), NUMBER(2)), out, 3));
        EQUALS(dc_ravel(out, 3), 0.5, 1, 0);
    }
}

static void a_loop_may_reach_its_limit_but_not_pass_it(void) {
    dc_loop three = dc_loop_limit(DC_LOOP_DEFAULT, 3), two = dc_loop_limit(three, 2);
    dc_array in[] = {NUMBER(5), NUMBER(0.5)}, out;
    EQUALS(dc_apply(shrink(three), in, 2), 0.625);
    FAILS(dc_call(shrink(two), in, 2, &out, 1), DC_ERROR_LIMIT, "dc_while_loop: ");
    CARRIES(dc_apply(dc_grad(shrink(two), 1, DC_MODE_MIXED), in, 2), DC_ERROR_LIMIT, "while_loop");
    CARRIES(dc_apply(dc_iterate(3, FUNCTION(product, 2, 1), two), in, 2), DC_ERROR_LIMIT,
            "dc_iterate: the loop has 3 steps, and its limit is 2");
}

CALLBACK(logarithm) {
    (void)payload;
    out[0] = dc_ln(in[0]);
    return DC_OK;
}

CALLBACK(triple) {
    (void)payload;
    out[0] = dc_mul(in[0], dc_scalar(3));
    return DC_OK;
}

static void a_branch_that_is_not_taken_puts_no_nan_in_a_gradient(void) {
    dc_function f = dc_cond(FUNCTION(logarithm, 1, 1), FUNCTION(triple, 1, 1));
    dc_array x = VECTOR(0, 2), mask = dc_gt(x, dc_scalar(1)), out[2];
    EQUALS(dc_apply(f, DC_ARRAYS(dc_at(mask, 0, 0), VECTOR(1, 2))), 3, 6);
    EQUALS(dc_apply(f, DC_ARRAYS(dc_at(mask, 0, 1), VECTOR(1))), 0);
    OK(dc_call(dc_vmap(dc_grad(f, 2, DC_MODE_MIXED), 2), DC_ARRAYS(mask, x), out, 2));
    EQUALS(out[1], 3, 0.5);
}

// Sets x[i + 2] to x[i] + x[i + 1], and counts i up.
CALLBACK(fibonacci) {
    (void)payload;
    dc_array next = dc_sum(dc_slice_at(in[0], 0, in[1], 2));
    out[0] = dc_set_slice_at(in[0], 0, dc_add(in[1], dc_scalar_int(2)), next);
    out[1] = dc_add(in[1], dc_scalar_int(1));
    return DC_OK;
}

static void windows_follow_a_counter_that_a_loop_carries(void) {
    // From a and b come a + b, a + 2 b and 2 a + 3 b.
    dc_function f = dc_iterate(3, FUNCTION(fibonacci, 2, 2), DC_LOOP_DEFAULT), pullback;
    dc_array x = VECTOR(1, 2, 9, 9, 9), out[2];
    OK(dc_vjp(f, 1, DC_MODE_MIXED, DC_ARRAYS(x, dc_scalar_int(0)), out, 2, &pullback));
    EQUALS(out[0], 1, 2, 3, 5, 8);
    EQUALS(dc_apply(pullback, DC_ARRAYS(VECTOR(0, 0, 0, 0, 1), out[1])), 2, 3, 0, 0, 0);
    FAILS(dc_call(f, DC_ARRAYS(x, dc_scalar_int(1)), out, 2), DC_ERROR_INDEX, "set_slice_at");
}

static void a_window_must_lie_within_its_axis(void) {
    dc_array x = dc_reshape(VECTOR(1, 2, 3, 4, 5, 6), DC_INTS(2, 3)), one = INDICES(1), null = {0};
    EQUALS(dc_slice_at(x, -1, one, 2), 2, 3, 5, 6);
    EQUALS(dc_set_slice_at(x, -1, one, VECTOR(8, 9)), 1, 8, 3, 4, 9, 6);
    FAILS(dc_wait(DC_ARRAYS(dc_slice_at(x, 1, one, 3))), DC_ERROR_INDEX, "slice_at");
    FAILS(dc_wait(DC_ARRAYS(dc_slice_at(x, 1, INDICES(-1), 1))), DC_ERROR_INDEX, "slice_at");
    CARRIES(dc_slice_at(x, 1, one, INT64_MAX), DC_ERROR_INDEX, "dc_slice_at: ");
    CARRIES(dc_slice_at(x, 1, one, -1), DC_ERROR_ARGUMENT, "`len`");
    CARRIES(dc_slice_at(x, 2, one, 1), DC_ERROR_AXIS, "dc_slice_at: ");
    CARRIES(dc_slice_at(x, 1, VECTOR(1), 1), DC_ERROR_TYPE, "dc_slice_at: ");
    CARRIES(dc_slice_at(x, 1, null, 1), DC_ERROR_ARGUMENT, "null");
    CARRIES(dc_set_slice_at(x, 1, INDICES(0, 1), x), DC_ERROR_SHAPE, "dc_set_slice_at: ");
    CARRIES(dc_set_slice_at(x, 1, one, null), DC_ERROR_ARGUMENT, "null");
}

struct watcher {
    int reports, destroyed;
    int64_t last;
};

// It calls the library, and leaves the handles to its scope.
static void watch(int64_t done, void *payload) {
    struct watcher *watcher = payload;
    watcher->reports++;
    watcher->last = done;
    double twice = 0;
    OK(dc_item(dc_mul(dc_scalar((double)done), dc_scalar(2)), &twice));
    CHECK(twice == 2.0 * (double)done);
}

static void destroy(void *payload) {
    ((struct watcher *)payload)->destroyed++;
}

static void progress_is_reported_until_the_last_user_of_its_payload_goes(void) {
    struct watcher watcher = {0};
    dc_loop options = dc_loop_progress(DC_LOOP_DEFAULT, watch, &watcher, destroy);
    dc_function f = dc_iterate(1024, FUNCTION(product, 2, 1), options);
    OK(dc_loop_free(options));
    dc_array in[] = {NUMBER(3), NUMBER(-1)};
    size_t handles = dc_live_handles();
    dc_array result = dc_apply(f, in, 2);
    CHECK(dc_live_handles() == handles + 1);
    EQUALS(result, 3);
    CHECK(watcher.reports >= 50 && watcher.reports <= 200 && watcher.last == 1024);
    CHECK(watcher.destroyed == 0);
    OK(dc_function_free(f));
    OK(dc_free(result));
    CHECK(watcher.destroyed == 1);
}

static void a_setter_that_fails_destroys_its_payload(void) {
    struct watcher watcher = {0};
    dc_loop failed = dc_loop_progress(DC_LOOP_DEFAULT, NULL, &watcher, destroy);
    CHECK(watcher.destroyed == 1);
    failed = dc_loop_progress(failed, watch, &watcher, destroy);
    CHECK(watcher.destroyed == 2);
    FAILS(dc_function_check(shrink(failed)), DC_ERROR_ARGUMENT, "dc_loop_progress: `report`");
}

static void a_small_budget_changes_the_passes_and_not_the_gradient(void) {
    // x r³² at x = 3 and r = -1. The mixed mode would use duals here, and keep no steps.
    struct watcher ample = {0}, small = {0};
    dc_loop options[] = {dc_loop_progress(DC_LOOP_DEFAULT, watch, &ample, NULL),
                         dc_loop_memory(dc_loop_progress(DC_LOOP_DEFAULT, watch, &small, NULL), 0)};
    for (int i = 0; i < 2; i++) {
        dc_function f = dc_iterate(32, FUNCTION(product, 2, 1), options[i]);
        dc_array out[2];
        OK(dc_call(dc_grad(f, 2, DC_MODE_REVERSE), DC_ARRAYS(NUMBER(3), NUMBER(-1)), out, 2));
        EQUALS(dc_ravel(out, 2), 1, -96);
    }
    CHECK(ample.reports > 0 && ample.last == 0 && small.reports != ample.reports);
}

CALLBACK(gives_up) {
    (void)in, (void)out, (void)payload;
    return dc_fail("no convergence");
}

CALLBACK(reads) {
    (void)payload;
    double value;
    out[0] = in[0];
    return dc_item(in[0], &value);
}

CALLBACK(grows) {
    (void)payload;
    out[0] = dc_mul(in[0], VECTOR(1, 2));
    return DC_OK;
}

static void a_callback_that_fails_fails_its_loop(void) {
    dc_function bad = FUNCTION(gives_up, 1, 1), good = FUNCTION(triple, 1, 1);
    dc_loop plain = DC_LOOP_DEFAULT;
    dc_function loops[] = {dc_scan(bad, 0, 1, plain), dc_iterate(2, bad, plain),
                           dc_while_loop(bad, good, plain),
                           dc_while_loop(FUNCTION(exceeds_one, 1, 1), bad, plain),
                           dc_iterate(2, dc_opaque(good, bad), plain)};
    dc_array x = VECTOR(2), yes = dc_gt(x, dc_scalar(1));
    for (int i = 0; i < 5; i++) {
        CARRIES(dc_apply(loops[i], &x, 1), DC_ERROR_CALLBACK, "no convergence");
    }
    CARRIES(dc_apply(dc_cond(good, bad), DC_ARRAYS(yes, x)), DC_ERROR_CALLBACK, "no convergence");
    CARRIES(dc_apply(dc_iterate(2, FUNCTION(reads, 1, 1), plain), &x, 1), DC_ERROR_TRACING,
            "dc_item: ");
}

static void carries_conditions_and_branches_must_fit(void) {
    dc_function wider = FUNCTION(grows, 1, 1), f = FUNCTION(triple, 1, 1);
    dc_array x = VECTOR(2), yes = dc_gt(x, dc_scalar(1));
    CARRIES(dc_apply(dc_iterate(2, wider, DC_LOOP_DEFAULT), &x, 1), DC_ERROR_SHAPE,
            "dc_iterate: the carry");
    CARRIES(dc_apply(dc_while_loop(f, f, DC_LOOP_DEFAULT), &x, 1), DC_ERROR_TYPE,
            "dc_while_loop: a condition");
    CARRIES(dc_apply(dc_cond(f, f), DC_ARRAYS(x, x)), DC_ERROR_TYPE, "dc_cond: a condition");
    CARRIES(dc_apply(dc_cond(f, wider), DC_ARRAYS(yes, x)), DC_ERROR_SHAPE, "dc_cond: the result");
}

#define REFUSED(f, words) FAILS(dc_function_check(f), DC_ERROR_ARGUMENT, words)

static void wrong_counts_and_handles_are_refused(void) {
    dc_function f = FUNCTION(product, 2, 1), null = DC_NO_FUNCTION;
    dc_loop plain = DC_LOOP_DEFAULT, freed = dc_loop_reverse(plain);
    REFUSED(dc_scan(f, 1, 0, plain), "use dc_iterate");
    REFUSED(dc_scan(f, 1, 2, plain), "2 inputs cannot hold");
    REFUSED(dc_scan(f, SIZE_MAX, 2, plain), "2 inputs cannot hold");
    REFUSED(dc_scan(FUNCTION(product, 3, 1), 2, 1, plain), "1 outputs cannot hold");
    REFUSED(dc_iterate(-1, f, plain), "-1 steps");
    REFUSED(dc_iterate(1, FUNCTION(horner, 1, 2), plain), "`step`");
    REFUSED(dc_while_loop(FUNCTION(exceeds_one, 1, 1), f, plain), "`condition`");
    REFUSED(dc_cond(f, FUNCTION(triple, 1, 1)), "`otherwise`");
    REFUSED(shrink(dc_loop_memory(dc_loop_limit(plain, -1), 0)), "dc_loop_limit: ");

    dc_function nulls[] = {dc_scan(null, 1, 1, plain),    dc_iterate(1, null, plain),
                           dc_while_loop(null, f, plain), dc_while_loop(f, null, plain),
                           dc_cond(null, f),              dc_cond(f, null)};
    for (int i = 0; i < 6; i++) REFUSED(nulls[i], "null");
    CARRIES(dc_apply(shrink(plain), NULL, 2), DC_ERROR_ARGUMENT, "`inputs`");
    REFUSED(shrink((dc_loop){f.id}), "a function was given for loop options");
    REFUSED(shrink((dc_loop){dc_scalar(1).id}), "an array was given for loop options");
    REFUSED((dc_function){freed.id}, "loop options were given for a function");
    CARRIES((dc_array){freed.id}, DC_ERROR_ARGUMENT, "loop options were given for an array");
    OK(dc_loop_free(plain));
    OK(dc_loop_free(freed));
    REFUSED(shrink(freed), "freed");
    FAILS(dc_loop_free(freed), DC_ERROR_ARGUMENT, "freed");
}

void test_loops(void) {
    RUN(a_scan_has_its_values_and_gradients_in_every_mode);
    RUN(a_reversed_scan_leaves_each_output_in_its_place);
    RUN(a_scan_may_have_several_sequences_and_no_carry);
    RUN(an_iteration_is_traced_once_and_has_second_derivatives);
    RUN(each_member_of_a_mapped_while_loop_stops_at_its_own_step);
    RUN(a_loop_of_no_steps_hands_its_carries_on);
    RUN(a_loop_may_reach_its_limit_but_not_pass_it);
    RUN(a_branch_that_is_not_taken_puts_no_nan_in_a_gradient);
    RUN(windows_follow_a_counter_that_a_loop_carries);
    RUN(a_window_must_lie_within_its_axis);
    RUN(progress_is_reported_until_the_last_user_of_its_payload_goes);
    RUN(a_setter_that_fails_destroys_its_payload);
    RUN(a_small_budget_changes_the_passes_and_not_the_gradient);
    RUN(a_callback_that_fails_fails_its_loop);
    RUN(carries_conditions_and_branches_must_fit);
    RUN(wrong_counts_and_handles_are_refused);
}
