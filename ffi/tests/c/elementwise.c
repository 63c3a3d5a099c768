// Elementwise operations against the C library's own, on arrays and inside fused functions.

#include <math.h>
#include <string.h>

#include "check.h"

// Each test is a callback, so that it can run both ways. It adds results, and the values they
// should have, to these lists.
enum { MAX_RESULTS = 48 };
static const double A = 0.625, B = -1.75;
static dc_array results[MAX_RESULTS];
static double wanted[MAX_RESULTS];
static size_t count;

static void expect(dc_array result, double value) {
    results[count] = result;
    wanted[count++] = value;
}

static void functions_of_one_number(dc_array a, dc_array b) {
    expect(dc_abs(b), 1.75);
    expect(dc_abs2(b), B * B);
    expect(dc_sign(b), -1);
    expect(dc_floor(b), -2);
    expect(dc_ceil(a), 1);
    expect(dc_round(b), -2);
    expect(dc_trunc(b), -1);
    expect(dc_recip(a), 1.6);
    expect(dc_sqrt(a), sqrt(A));
    expect(dc_cbrt(b), cbrt(B));
    expect(dc_exp(a), exp(A));
    expect(dc_exp2(a), exp2(A));
    expect(dc_exp_m1(a), expm1(A));
    expect(dc_ln(a), log(A));
    expect(dc_log2(a), log2(A));
    expect(dc_log10(a), log10(A));
    expect(dc_ln_1p(a), log1p(A));
    expect(dc_sin(a), sin(A));
    expect(dc_cos(a), cos(A));
    expect(dc_tan(a), tan(A));
    expect(dc_asin(a), asin(A));
    expect(dc_acos(a), acos(A));
    expect(dc_atan(a), atan(A));
    expect(dc_sinh(a), sinh(A));
    expect(dc_cosh(a), cosh(A));
    expect(dc_tanh(a), tanh(A));
    expect(dc_asinh(a), asinh(A));
    expect(dc_acosh(dc_neg(b)), acosh(-B));
    expect(dc_atanh(a), atanh(A));
    expect(dc_erf(a), erf(A));
    expect(dc_erfc(a), erfc(A));
    expect(dc_sigmoid(a), 1 / (1 + exp(-A)));
    expect(dc_softplus(a), log1p(exp(A)));
    expect(dc_swish(a), A / (1 + exp(-A)));
    expect(dc_gelu(a), A * erfc(-A / sqrt(2)) / 2);
    expect(dc_relu(b), 0);
    expect(dc_powi(b, 3), B * B * B);
    expect(dc_cast(b, DC_I64), -1);
}

static void functions_of_several_numbers(dc_array a, dc_array b) {
    dc_array z = dc_with_im(a, b), yes = dc_gt(a, b), no = dc_lt(a, b);
    expect(dc_add(a, b), A + B);
    expect(dc_sub(a, b), A - B);
    expect(dc_mul(a, b), A * B);
    expect(dc_div(a, b), A / B);
    expect(dc_rem(b, a), fmod(B, A));
    expect(dc_powf(a, b), pow(A, B));
    expect(dc_atan2(a, b), atan2(A, B));
    expect(dc_hypot(a, b), hypot(A, B));
    expect(dc_minimum(a, b), B);
    expect(dc_maximum(a, b), A);
    expect(dc_copysign(a, b), -A);
    expect(dc_mul_add(a, b, dc_scalar(2)), A * B + 2);
    expect(dc_clamp(a, b, dc_scalar(0.5)), 0.5);
    expect(dc_select(no, a, b), B);
    expect(dc_re(z), A);
    expect(dc_im(dc_conj(z)), -B);
    expect(dc_arg(z), atan2(B, A));
    expect(dc_im(dc_cis(a)), sin(A));
    expect(yes, 1);
    expect(no, 0);
    expect(dc_le(a, b), 0);
    expect(dc_ge(a, a), 1);
    expect(dc_eq(a, b), 0);
    expect(dc_ne(a, b), 1);
    expect(dc_is_nan(dc_sqrt(b)), 1);
    expect(dc_is_finite(dc_div(a, dc_scalar(0))), 0);
    expect(dc_and(yes, no), 0);
    expect(dc_or(yes, no), 1);
    expect(dc_xor(yes, yes), 0);
    expect(dc_not(no), 1);
}

struct table {
    void (*fill)(dc_array, dc_array);
    size_t rows;
};

CALLBACK(fill_table) {
    const struct table *table = payload;
    count = 0;
    table->fill(in[0], in[1]);
    memcpy(out, results, table->rows * sizeof *out);
    return count == table->rows ? DC_OK : dc_fail("the table has another number of rows");
}

static void operations_match_the_c_library_fused_or_not(void) {
    struct table tables[] = {{functions_of_one_number, 38}, {functions_of_several_numbers, 30}};
    for (int i = 0; i < 4; i++) {
        size_t rows = tables[i / 2].rows;
        dc_function f = dc_function_new(fill_table, 2, rows, &tables[i / 2], NULL);
        dc_array out[MAX_RESULTS];
        OK(dc_call(i % 2 ? dc_fuse(f) : f, DC_ARRAYS(VECTOR(A), VECTOR(B)), out, rows));
        OK(dc_eval(out, rows));
        for (size_t row = 0; row < rows; row++) EQUALS(out[row], wanted[row]);
    }
}

CALLBACK(leaky) {
    dc_array x = in[0], slope = dc_scalar(*(const double *)payload);
    out[0] = dc_select(dc_gt(x, dc_scalar(0)), dc_mul(x, x), dc_mul(slope, x));
    return DC_OK;
}

CALLBACK(sum_of) {
    out[0] = dc_sum(dc_apply(*(const dc_function *)payload, in, 1));
    return DC_OK;
}

static void a_fused_value_and_gradient_take_one_kernel_whatever_the_numbers(void) {
    double slope;
    dc_function fused = dc_fuse(dc_function_new(leaky, 1, 1, &slope, NULL));
    dc_function both =
        dc_value_and_grad(dc_function_new(sum_of, 1, 1, &fused, NULL), 1, DC_MODE_MIXED);
    dc_array x = VECTOR(-2, 3), out[2];
    OK(dc_wait(&x, 1));
    for (slope = 0.25; slope < 1; slope += 0.25) {
        uint64_t launches = counter(DC_COUNTER_LAUNCHES),
                 compiled = counter(DC_COUNTER_COMPILATIONS);
        OK(dc_call(both, &x, 1, out, 2));
        CHECK(counter(DC_COUNTER_LAUNCHES) == launches + 1);
        CHECK(slope == 0.25 || counter(DC_COUNTER_COMPILATIONS) == compiled);
        EQUALS(out[0], 9 - 2 * slope);
        EQUALS(out[1], slope, 6);
    }
}

CALLBACK(times_payload) {
    out[0] = dc_mul(in[0], *(const dc_array *)payload);
    return DC_OK;
}

CALLBACK(fuses_with_its_input_captured) {
    (void)payload;
    dc_array captured = in[0];
    dc_function f = dc_fuse(dc_function_new(times_payload, 1, 1, &captured, NULL));
    out[0] = dc_sum(dc_apply(f, DC_ARRAYS(dc_reshape(VECTOR(1, 10), DC_INTS(2, 1)))));
    return DC_OK;
}

static void an_array_that_a_fused_function_captures_broadcasts_and_gets_its_gradient(void) {
    dc_function slope = dc_grad(FUNCTION(fuses_with_its_input_captured, 1, 1), 1, DC_MODE_MIXED);
    EQUALS(dc_apply(slope, DC_ARRAYS(VECTOR(1, 2, 3))), 11, 11, 11);
}

void test_elementwise(void) {
    RUN(operations_match_the_c_library_fused_or_not);
    RUN(a_fused_value_and_gradient_take_one_kernel_whatever_the_numbers);
    RUN(an_array_that_a_fused_function_captures_broadcasts_and_gets_its_gradient);
}
