// Transforms of callbacks, against derivatives worked out by hand.

#include <math.h>
#include <string.h>

#include "check.h"

static const dc_mode MODES[] = {DC_MODE_MIXED, DC_MODE_STORED_DUALS, DC_MODE_REVERSE,
                                DC_MODE_FORWARD};

// The sum of c x³, and max x.
CALLBACK(cubes) {
    if (payload) ++*(int *)payload;
    out[0] = dc_sum(dc_mul(in[1], dc_powi(in[0], 3)));
    out[1] = dc_max(in[0]);
    return DC_OK;
}

CALLBACK(energy) {
    (void)payload;
    out[0] = dc_sum(dc_abs2(dc_rfft(in[0], -1)));
    return DC_OK;
}

CALLBACK(sum_of_slopes) {
    dc_function slope = dc_grad(FUNCTION(cubes, 2, 2), 1, *(const dc_mode *)payload);
    out[0] = dc_sum(dc_apply(slope, in, 2));
    return DC_OK;
}

static void every_mode_gives_each_derivative(void) {
    dc_array x = VECTOR(1, 2), c = VECTOR(5, 7), v = VECTOR(1, 10), out[4];
    dc_function f = FUNCTION(cubes, 2, 2), pullback;
    for (int i = 0; i < 4; i++) {
        dc_mode mode = MODES[i];
        OK(dc_call(dc_value_and_grad(f, 2, mode), DC_ARRAYS(x, c), out, 4));
        EQUALS(dc_ravel(out, 4), 61, 2, 15, 84, 1, 8);
        OK(dc_call(dc_jvp(f, 1, mode), DC_ARRAYS(x, c, v), out, 4));
        EQUALS(dc_ravel(out, 4), 61, 2, 855, 10);
        OK(dc_vjp(f, 1, mode, DC_ARRAYS(x, c), out, 2, &pullback));
        EQUALS(out[0], 61);
        EQUALS(dc_apply(pullback, DC_ARRAYS(dc_scalar(1), dc_scalar(0))), 15, 84);
        EQUALS(dc_apply(pullback, DC_ARRAYS(dc_scalar(2), dc_scalar(1))), 30, 169);
        EQUALS(dc_apply(dc_jacobian(f, 1, mode), DC_ARRAYS(x, c)), 15, 84, 0, 1);
        EQUALS(dc_apply(dc_hessian(f, 1, mode), DC_ARRAYS(x, c)), 30, 0, 0, 84);
        EQUALS(dc_apply(dc_hvp(f, 1, mode), DC_ARRAYS(x, c, v)), 30, 840);
        dc_function spectral = dc_grad(FUNCTION(energy, 1, 1), 1, mode);
        EQUALS(dc_apply(spectral, DC_ARRAYS(VECTOR(1, 2, 4, 8))), 14, 28, 26, 52);
    }
}

static void a_callback_may_take_a_gradient_in_any_mode_within_any_other(void) {
    for (int i = 0; i < 16; i++) {
        dc_mode inner = MODES[i % 4];
        dc_function second =
            dc_grad(dc_function_new(sum_of_slopes, 2, 1, &inner, NULL), 1, MODES[i / 4]);
        EQUALS(dc_apply(second, DC_ARRAYS(VECTOR(1, 2), VECTOR(5, 7))), 30, 84);
    }
}

CALLBACK(branches) {
    (void)payload;
    double value;
    dc_status status = dc_item(in[0], &value);
    if (status != DC_OK) return status;
    out[0] = dc_sum(dc_mul(in[0], value > 0 ? in[0] : dc_stop_gradient(in[0])));
    return DC_OK;
}

static void a_callback_may_branch_on_values_unless_it_is_traced(void) {
    dc_function slope = dc_grad(FUNCTION(branches, 1, 1), 1, DC_MODE_MIXED);
    EQUALS(dc_apply(slope, DC_ARRAYS(VECTOR(3))), 6);
    EQUALS(dc_apply(slope, DC_ARRAYS(VECTOR(-3))), -3);
    CARRIES(dc_apply(dc_compile(slope), DC_ARRAYS(VECTOR(3))), DC_ERROR_TRACING, "dc_item: ");
}

static void a_compiled_function_is_traced_once_for_each_shape(void) {
    int calls = 0;
    dc_function slope = dc_grad(dc_function_new(cubes, 2, 2, &calls, NULL), 1, DC_MODE_MIXED);
    dc_function compiled = dc_compile(slope);
    EQUALS(dc_apply(compiled, DC_ARRAYS(VECTOR(1, 2), dc_scalar(1))), 3, 12);
    EQUALS(dc_apply(compiled, DC_ARRAYS(VECTOR(3, 4), dc_scalar(2))), 54, 96);
    CHECK(calls == 1);
    EQUALS(dc_apply(compiled, DC_ARRAYS(VECTOR(5), dc_scalar(1))), 75);
    CHECK(calls == 2);

    dc_array in[] = {VECTOR(1, 2), dc_scalar(1)};
    OK(dc_wait(in, 2));
    uint64_t launches = counter(DC_COUNTER_LAUNCHES);
    dc_array unfused = dc_apply(dc_compile_unfused(slope), in, 2);
    CHECK(counter(DC_COUNTER_LAUNCHES) > launches + 1);
    EQUALS(unfused, 3, 12);
}

static void a_plan_can_be_read(void) {
    static char text[1 << 16];
    dc_function f = FUNCTION(energy, 1, 1);
    OK(dc_plan(f, DC_ARRAYS(VECTOR(1, 2, 4, 8)), text, sizeof text, NULL));
    CHECK(strstr(text, "  2. ") != NULL);
    OK(dc_plan_cuda_source(f, DC_ARRAYS(VECTOR(1, 2, 4, 8)), text, sizeof text, NULL));
    CHECK(strstr(text, "__global__") != NULL);
}

static void vmap_maps_some_inputs_and_shares_the_rest(void) {
    dc_function slopes = dc_vmap(dc_grad(FUNCTION(cubes, 2, 2), 1, DC_MODE_MIXED), 1);
    dc_array rows = dc_reshape(VECTOR(1, 2, 3, 4), DC_INTS(2, 2));
    EQUALS(dc_apply(slopes, DC_ARRAYS(rows, VECTOR(1, 10))), 3, 120, 27, 480);
}

static void a_checkpoint_leaves_the_gradient_as_it_is(void) {
    dc_function slope = dc_grad(dc_checkpoint(FUNCTION(cubes, 2, 2)), 1, DC_MODE_MIXED);
    EQUALS(dc_apply(slope, DC_ARRAYS(VECTOR(1, 2), VECTOR(5, 7))), 15, 84);
}

// round(c x), with the residual 10 c.
CALLBACK(rounds) {
    (void)payload;
    out[0] = dc_round(dc_mul(in[1], in[0]));
    out[1] = dc_mul(in[1], dc_scalar(10));
    return DC_OK;
}

CALLBACK(scales_its_seed_by_the_residual) {
    (void)payload;
    out[0] = dc_mul(in[3], in[4]);
    return DC_OK;
}

static void either_custom_rule_serves_both_directions(void) {
    dc_function f = FUNCTION(rounds, 2, 2), rule = FUNCTION(scales_its_seed_by_the_residual, 5, 1);
    dc_function customs[] = {dc_custom(f, 1, 1, rule, DC_NO_FUNCTION),
                             dc_custom(f, 1, 1, DC_NO_FUNCTION, rule)};
    dc_array x = dc_sum(VECTOR(1.4)), c = dc_sum(VECTOR(3)), out[2];
    for (int i = 0; i < 2; i++) {
        EQUALS(dc_apply(dc_grad(customs[i], 1, DC_MODE_MIXED), DC_ARRAYS(x, c)), 30);
        OK(dc_call(dc_jvp(customs[i], 1, DC_MODE_MIXED), DC_ARRAYS(x, c, dc_scalar(2)), out, 2));
        EQUALS(dc_ravel(out, 2), 4, 60);
        FAILS(dc_gradcheck(customs[i], 1, DC_ARRAYS(x, c)), DC_ERROR_RULE, "dc_gradcheck: ");
    }
}

// The C library's sine of one number. It notes where its input was.
CALLBACK(c_sine) {
    double value;
    dc_status status = dc_item(in[0], &value);
    if (status != DC_OK) return status;
    out[0] = dc_scalar(sin(value));
    return dc_get_device(in[0], payload);
}

CALLBACK(like_input) {
    (void)payload;
    out[0] = in[0];
    return DC_OK;
}

CALLBACK(sine_adjoint) {
    (void)payload;
    out[0] = dc_mul(dc_cos(in[0]), in[2]);
    return DC_OK;
}

static void a_c_function_with_its_adjoint_works_under_every_transform(void) {
    dc_device seen = {-1, -1};
    dc_function f = dc_function_new(c_sine, 1, 1, &seen, NULL),
                declare = FUNCTION(like_input, 1, 1);
    dc_function sine =
        dc_custom(dc_opaque(declare, f), 1, 0, DC_NO_FUNCTION, FUNCTION(sine_adjoint, 3, 1));
    dc_array x = dc_sum(VECTOR(1)), out[2];
    OK(dc_call(dc_compile(dc_vmap(dc_value_and_grad(sine, 1, DC_MODE_MIXED), 1)),
               DC_ARRAYS(VECTOR(1, 2)), out, 2));
    EQUALS(dc_ravel(out, 2), sin(1), sin(2), cos(1), cos(2));
    CHECK(seen.kind == DC_DEVICE_CPU);
    OK(dc_gradcheck(sine, 1, &x, 1));
    CARRIES(dc_apply(dc_grad(dc_opaque(declare, f), 1, DC_MODE_MIXED), &x, 1), DC_ERROR_RULE, "");
    seen.kind = -1;
    EQUALS(dc_apply(dc_opaque_on_device(declare, f), &x, 1), sin(1));
    CHECK(seen.kind == device.kind);
}

struct owner {
    dc_array kept;
    int destroyed;
};

static void destroy(void *payload) {
    struct owner *owner = payload;
    owner->destroyed++;
    OK(dc_free(owner->kept));
}

static void a_payload_is_destroyed_once_when_its_last_user_goes(void) {
    struct owner owner = {dc_keep(dc_scalar(1)), 0};
    dc_scope scope = dc_scope_open();
    dc_function compiled =
        dc_function_keep(dc_compile(dc_function_new(like_input, 1, 1, &owner, destroy)));
    OK(dc_scope_close(scope));
    EQUALS(dc_apply(compiled, DC_ARRAYS(VECTOR(2))), 2);
    CHECK(owner.destroyed == 0);
    OK(dc_function_free(compiled));
    CHECK(owner.destroyed == 1);

    owner.kept = (dc_array){0};
    FAILS(dc_function_check(dc_function_new(NULL, 1, 1, &owner, destroy)), DC_ERROR_ARGUMENT,
          "`callback`");
    CHECK(owner.destroyed == 2);
}

static void a_pending_result_holds_a_payload_and_a_cached_plan_does_not(void) {
    struct owner owner = {{0}, 0};
    dc_scope scope = dc_scope_open();
    dc_function f = dc_function_new(like_input, 1, 1, &owner, destroy);
    dc_array pending = dc_keep(dc_apply(dc_opaque(f, f), DC_ARRAYS(VECTOR(2))));
    OK(dc_scope_close(scope));
    CHECK(owner.destroyed == 0);
    OK(dc_eval(&pending, 1));
    OK(dc_free(pending));
    CHECK(owner.destroyed == 1);
}

static void a_call_leaves_only_its_outputs_which_may_overlap_its_inputs(void) {
    dc_function f = FUNCTION(energy, 1, 1);
    dc_array x = VECTOR(1, 2, 4, 8);
    size_t handles = dc_live_handles();
    OK(dc_call(f, &x, 1, &x, 1));
    CHECK(dc_live_handles() == handles + 1);
    EQUALS(x, 295);
}

CALLBACK(cosine_of_root) {
    (void)payload;
    out[0] = dc_sum(dc_cos(dc_sqrt(in[0])));
    return DC_OK;
}

static void an_audit_has_a_line_for_each_doubt(void) {
    dc_function f = FUNCTION(cosine_of_root, 2, 1);
    char text[512];
    size_t length;
    OK(dc_audit(f, 2, DC_ARRAYS(VECTOR(0, 1), VECTOR(2)), text, sizeof text, &length));
    CHECK(strstr(text, "sqrt: a zero beat an infinite slope") == text);
    CHECK(strstr(text, "\naudit: the input 1 gets no gradient") && length == strlen(text));
    OK(dc_audit(f, 1, DC_ARRAYS(VECTOR(3, 1), VECTOR(2)), text, sizeof text, &length));
    CHECK(length == 0 && text[0] == 0);
}

void test_transforms(void) {
    RUN(an_audit_has_a_line_for_each_doubt);
    RUN(every_mode_gives_each_derivative);
    RUN(a_callback_may_take_a_gradient_in_any_mode_within_any_other);
    RUN(a_callback_may_branch_on_values_unless_it_is_traced);
    RUN(a_compiled_function_is_traced_once_for_each_shape);
    RUN(a_plan_can_be_read);
    RUN(vmap_maps_some_inputs_and_shares_the_rest);
    RUN(a_checkpoint_leaves_the_gradient_as_it_is);
    RUN(either_custom_rule_serves_both_directions);
    RUN(a_c_function_with_its_adjoint_works_under_every_transform);
    RUN(a_payload_is_destroyed_once_when_its_last_user_goes);
    RUN(a_pending_result_holds_a_payload_and_a_cached_plan_does_not);
    RUN(a_call_leaves_only_its_outputs_which_may_overlap_its_inputs);
}
