// The solvers, on problems with closed forms.

#include <math.h>

#include "check.h"

// Of the time, the height, the speed and the gravity.
CALLBACK(fall) {
    (void)payload;
    out[0] = in[2];
    out[1] = dc_neg(in[3]);
    return DC_OK;
}

CALLBACK(height) {
    (void)payload;
    out[0] = in[1];
    return DC_OK;
}

CALLBACK(landing_time) {
    dc_array results[4];
    dc_function solver = *(dc_function *)payload;
    dc_status status =
        dc_call(solver, DC_ARRAYS(VECTOR(0, 0.5, 3), in[0], dc_scalar(0), dc_scalar(10)), results, 4);
    out[0] = results[2];
    return status;
}

static void a_fall_is_solved_by_each_method_and_stops_at_the_ground(void) {
    dc_solver plain = dc_solver_longest_step(DC_SOLVER_DEFAULT, 0.3);
    dc_solver methods[] = {plain, dc_solver_stiff(plain), dc_solver_fixed_step(plain, 0.07)};
    dc_array out[4], start[] = {VECTOR(0, 0.5, 3), dc_scalar(5), dc_scalar(0), dc_scalar(10)};
    for (int k = 0; k < 3; k++) {
        OK(dc_call(dc_ode(FUNCTION(fall, 4, 2), DC_NO_FUNCTION, methods[k]), start, 4, out, 4));
        EQUALS(out[0], 5, 3.75, -40);
        EQUALS(out[3], DC_OUTCOME_SOLVED);
    }
    dc_function solver = dc_ode(FUNCTION(fall, 4, 2), FUNCTION(height, 4, 1), plain);
    OK(dc_call(solver, start, 4, out, 4));
    EQUALS(out[1], 0, -5, -10);
    EQUALS(out[3], DC_OUTCOME_EVENT);
    dc_function time = dc_function_new(landing_time, 1, 1, &solver, NULL);
    EQUALS(dc_apply(dc_grad(time, 1, DC_MODE_MIXED), DC_ARRAYS(dc_scalar(5))), 0.1);

    solver = dc_ode(FUNCTION(fall, 4, 2), DC_NO_FUNCTION, dc_solver_max_steps(plain, 2));
    OK(dc_call(solver, start, 4, out, 4));
    EQUALS(dc_is_nan(out[0]), 0, 1, 1);
    EQUALS(out[3], DC_OUTCOME_EXHAUSTED);
    OK(dc_solver_free(plain));
}

CALLBACK(gaps) {
    (void)payload;
    out[0] = dc_sub(in[0], in[1]);
    return DC_OK;
}

static void a_level_is_fitted_with_its_error(void) {
    dc_array out[5], in[] = {dc_scalar(0), VECTOR(1, 2, 3, 10)}, low = dc_scalar(0), high = dc_scalar(3);
    dc_solver options = dc_solver_tolerances(DC_SOLVER_DEFAULT, 1e-15, 0);
    OK(dc_call(dc_least_squares(FUNCTION(gaps, 2, 1), 1, options), in, 2, out, 5));
    EQUALS(out[0], 4);
    EQUALS(out[1], sqrt(50.0 / 12));
    EQUALS(out[3], 25);
    EQUALS(out[4], DC_OUTCOME_SOLVED);
    // The outlier's slope of 4 outweighs the others' 3 at the bound.
    options = dc_solver_bounds(dc_solver_robust(options, DC_ROBUST_HUBER, 4), &low, &high, 1);
    OK(dc_call(dc_least_squares(FUNCTION(gaps, 2, 1), 1, options), in, 2, out, 5));
    EQUALS(out[0], 3);
    EQUALS(out[3], 22.5);
}

CALLBACK(bowl) {
    (void)payload;
    dc_array squares = dc_abs2(dc_sub(in[0], in[1]));
    out[0] = dc_matmul(squares, VECTOR(1, 30));
    return DC_OK;
}

static bool one_step(int64_t steps, double loss, const dc_array *point, void *payload) {
    SHAPE(point[0], 2);
    *(double *)payload = loss;
    return steps < 1;
}

static void a_descent_keeps_its_bounds_and_can_be_stopped(void) {
    dc_array out[3], in[] = {VECTOR(0.5, 0.5), VECTOR(-1, 2)}, low = dc_scalar(0), high = dc_scalar(1);
    dc_solver options = dc_solver_bounds(DC_SOLVER_DEFAULT, &low, &high, 1);
    OK(dc_call(dc_lbfgs(FUNCTION(bowl, 2, 1), 1, options), in, 2, out, 3));
    EQUALS(out[0], 0, 1);
    EQUALS(out[2], DC_OUTCOME_SOLVED);
    double seen = NAN;
    options = dc_solver_callback(DC_SOLVER_DEFAULT, one_step, &seen, NULL);
    OK(dc_call(dc_lbfgs(FUNCTION(bowl, 2, 1), 1, options), in, 2, out, 3));
    EQUALS(out[1], seen);
    EQUALS(out[2], DC_OUTCOME_INTERRUPTED);
}

static void wrong_options_and_counts_are_refused(void) {
    dc_function f = FUNCTION(bowl, 2, 1);
    dc_solver stiff = dc_solver_stiff(DC_SOLVER_DEFAULT), odd = dc_solver_robust(stiff, 9, 1);
    FAILS(dc_function_check(dc_lbfgs(f, 1, stiff)), DC_ERROR_ARGUMENT, "no use for dc_solver_stiff");
    FAILS(dc_function_check(dc_least_squares(f, 1, odd)), DC_ERROR_ARGUMENT, "dc_robust");
    FAILS(dc_function_check(dc_lbfgs(f, 3, DC_SOLVER_DEFAULT)), DC_ERROR_ARGUMENT, "3 of 2 inputs");
    FAILS(dc_function_check(dc_ode(f, FUNCTION(height, 4, 1), stiff)), DC_ERROR_ARGUMENT, "`event`");
}

void test_solvers(void) {
    RUN(a_fall_is_solved_by_each_method_and_stops_at_the_ground);
    RUN(a_level_is_fitted_with_its_error);
    RUN(a_descent_keeps_its_bounds_and_can_be_stopped);
    RUN(wrong_options_and_counts_are_refused);
}
