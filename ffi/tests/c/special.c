// Special functions, discrete ones, and draws with parameters. The references are mpmath's.

#include <math.h>

#include "check.h"

static void special_functions_have_their_values(void) {
    dc_array x = VECTOR(0.625);
    EQUALS(dc_lgamma(x), 0.36082949548894017);
    EQUALS(dc_digamma(x), -1.4527087645765666);
    EQUALS(dc_erfinv(x), 0.627307347788559);
    EQUALS(dc_erfcx(x), 0.5568138808733625);
    EQUALS(dc_ndtr(x), 0.7340144709512995);
    EQUALS(dc_log_ndtr(x), -0.3092265353694572);
    EQUALS(dc_ndtri(x), 0.31863936396437514);
    EQUALS(dc_bessel_i0(x), 1.1000664643793856);
    EQUALS(dc_bessel_i1(x), 0.32800917274924984);
    EQUALS(dc_bessel_i0e(x), 0.5888231471895448);
    EQUALS(dc_bessel_i1e(x), 0.1755706583730957);
    EQUALS(dc_bessel_j0(x), 0.9047022230027635);
    EQUALS(dc_bessel_j1(x), 0.297487552361326);
    EQUALS(dc_sinc(x), 0.4705279821459223);
    EQUALS(dc_polygamma(x, 2), -8.86858138215968);
    EQUALS(dc_logaddexp(x, dc_scalar(2)), log(exp(0.625) + exp(2)));
    EQUALS(dc_xlogy(VECTOR(0, 2), VECTOR(0, 3)), 0, 2 * log(3));
}

static void discrete_functions_round_and_wrap_as_numpy_does(void) {
    dc_array a = INDICES(-7, 7), b = INDICES(2, -2);
    EQUALS(dc_floor_divide(a, b), -4, -4);
    EQUALS(dc_remainder(a, b), 1, -1);
    EQUALS(dc_rem_euclid(a, b), 1, 1);
    EQUALS(dc_shl(a, INDICES(2, 64)), -28, 0);
    EQUALS(dc_shr(a, INDICES(1, 1)), -4, 3);
    CARRIES(dc_shl(VECTOR(1), b), DC_ERROR_TYPE, "takes I64");
    EQUALS(dc_round_ties_even(VECTOR(2.5, 3.5)), 2, 4);
    EQUALS(dc_is_infinite(VECTOR(-INFINITY, NAN)), 1, 0);
    EQUALS(dc_is_sign_negative(VECTOR(-0.0, 0.0)), 1, 0);
    EQUALS(dc_eq(dc_next_after(VECTOR(1), dc_scalar(2)), dc_scalar(nextafter(1, 2))), 1);
}

// Each tolerance is about five standard errors of the mean of 1,000 draws.
static void check_mean(dc_array draws, double mean, double tolerance) {
    dc_array error = dc_abs(dc_sub(dc_mean(draws), dc_scalar(mean)));
    EQUALS(dc_lt(error, dc_scalar(tolerance)), 1);
}

static void draws_have_their_means(void) {
    dc_array key = dc_key_new(1), one = dc_scalar(1), four = VECTOR(4);
    check_mean(dc_random_gamma(key, four, DC_INTS(1000), DC_F32, device), 4, 0.32);
    check_mean(dc_random_log_gamma(key, one, DC_INTS(1000), DC_F64, device), -0.5772, 0.2);
    check_mean(dc_random_beta(key, one, four, DC_INTS(1000), DC_F64, device), 0.2, 0.026);
    check_mean(dc_random_poisson(key, four, DC_INTS(1000), device), 4, 0.32);
    CARRIES(dc_random_poisson(key, VECTOR(1, 2), DC_INTS(3), device), DC_ERROR_SHAPE, "broadcast");
}

void test_special(void) {
    RUN(special_functions_have_their_values);
    RUN(discrete_functions_round_and_wrap_as_numpy_does);
    RUN(draws_have_their_means);
}
