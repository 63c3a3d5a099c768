// The operations that are not elementwise, against values worked out by hand.

#include <math.h>

#include "check.h"

static dc_array matrix(void) {
    return dc_reshape(VECTOR(1, 2, 3, 6, 5, 4), DC_INTS(2, -1));
}

static void constructors_make_what_they_say(void) {
    EQUALS(dc_zeros(DC_INTS(2), DC_F64, device), 0, 0);
    EQUALS(dc_ones(NULL, 0, DC_I64, device), 1);
    EQUALS(dc_full(DC_INTS(2), dc_scalar(2.5), DC_F64, device), 2.5, 2.5);
    EQUALS(dc_zeros_like(VECTOR(7, 8)), 0, 0);
    EQUALS(dc_ones_like(VECTOR(7, 8)), 1, 1);
    EQUALS(dc_arange(3, DC_I64, device), 0, 1, 2);
    EQUALS(dc_linspace(1, 2, 3, DC_F64, device), 1, 1.5, 2);
    EQUALS(dc_eye(2, DC_F64, device), 1, 0, 0, 1);
}

static void reductions_take_all_axes_or_some(void) {
    const double e = exp(1), row = log(e + e * e + e * e * e);
    const struct {
        dc_array (*all)(dc_array);
        dc_array (*some)(dc_array, const int64_t *, size_t, bool);
        double whole, first_row, second_row;
    } cases[] = {
        {dc_sum, dc_sum_axes, 21, 6, 15},
        {dc_mean, dc_mean_axes, 3.5, 2, 5},
        {dc_max, dc_max_axes, 6, 3, 6},
        {dc_min, dc_min_axes, 1, 1, 4},
        {dc_prod, dc_prod_axes, 720, 6, 120},
        {dc_norm, dc_norm_axes, sqrt(91), sqrt(14), sqrt(77)},
        {dc_var, dc_var_axes, 17.5 / 6, 2.0 / 3, 2.0 / 3},
        {dc_sample_var, dc_sample_var_axes, 3.5, 1, 1},
        {dc_std, dc_std_axes, sqrt(17.5 / 6), sqrt(2.0 / 3), sqrt(2.0 / 3)},
        {dc_sample_std, dc_sample_std_axes, sqrt(3.5), 1, 1},
        {dc_logsumexp, dc_logsumexp_axes, row + log1p(exp(3)), row, row + 3},
    };
    dc_array x = matrix();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        EQUALS(cases[i].all(x), cases[i].whole);
        EQUALS(cases[i].some(x, DC_INTS(-1), false), cases[i].first_row, cases[i].second_row);
        SHAPE(cases[i].some(x, DC_INTS(0), false), 3);
        SHAPE(cases[i].some(x, DC_INTS(0), true), 1, 3);
    }
}

static void operations_along_an_axis_follow_it(void) {
    dc_array x = matrix(), logits = VECTOR(0, log(3));
    EQUALS(dc_argmax(x, 1), 2, 0);
    EQUALS(dc_argmin(x, 1), 0, 2);
    EQUALS(dc_cumsum(x, 1), 1, 3, 6, 6, 11, 15);
    EQUALS(dc_cumprod(x, 0), 1, 2, 3, 6, 10, 12);
    EQUALS(dc_softmax(logits, 0), 0.25, 0.75);
    EQUALS(dc_log_softmax(logits, 0), log(0.25), log(0.75));
    EQUALS(dc_matmul(x, VECTOR(1, 10, 100)), 321, 456);
}

static void axes_are_rearranged(void) {
    dc_array x = matrix();
    SHAPE(dc_flatten(x), 6);
    SHAPE(dc_unsqueeze(x, 1), 2, 1, 3);
    SHAPE(dc_squeeze(dc_unsqueeze(x, 0), 0), 2, 3);
    SHAPE(dc_permute(dc_unsqueeze(x, 0), DC_INTS(1, 2, 0)), 2, 3, 1);
    SHAPE(dc_swap_axes(dc_unsqueeze(x, 0), 0, -1), 3, 2, 1);
    EQUALS(dc_transpose(x), 1, 6, 2, 5, 3, 4);
    EQUALS(dc_broadcast_to(VECTOR(1, 2), DC_INTS(2, 2)), 1, 2, 1, 2);
    EQUALS(dc_flip(x, DC_INTS(0)), 6, 5, 4, 1, 2, 3);
    EQUALS(dc_roll(x, 1, 2), 2, 3, 1, 5, 4, 6);
}

static void arrays_are_joined_and_cut(void) {
    dc_array a = VECTOR(1, 2), b = VECTOR(3, 4), parts[2];
    EQUALS(dc_pad(a, 0, 1, 2, dc_scalar(9)), 9, 1, 2, 9, 9);
    EQUALS(dc_concat(DC_ARRAYS(a, b), 0), 1, 2, 3, 4);
    EQUALS(dc_stack(DC_ARRAYS(a, b), 1), 1, 3, 2, 4);
    OK(dc_split(matrix(), -2, NULL, parts, 2));
    EQUALS(parts[1], 6, 5, 4);
    OK(dc_split(matrix(), 1, (const int64_t[]){1, 2}, parts, 2));
    EQUALS(parts[1], 2, 3, 5, 4);
    EQUALS(dc_ravel(DC_ARRAYS(dc_with_im(a, b), b)), 1, 3, 2, 4, 3, 4);
    OK(dc_unravel(VECTOR(5, 6, 7, 8), DC_ARRAYS(a, b), parts));
    EQUALS(parts[1], 7, 8);
}

static void slices_and_indices_pick_and_place(void) {
    dc_array x = matrix(), v = VECTOR(10, 20, 30);
    const dc_range corner[] = {{1, 2, 1}, {0, DC_END, 2}}, backwards = {1, DC_END, -1};
    EQUALS(dc_slice(x, corner, 2), 6, 4);
    EQUALS(dc_slice_axis(x, -1, backwards), 3, 2, 4, 5);
    EQUALS(dc_at(x, 1, -1), 3, 4);
    SHAPE(dc_at(x, 1, -1), 2);
    EQUALS(dc_set_slice(x, corner, 2, dc_scalar(9)), 1, 2, 3, 9, 5, 9);
    EQUALS(dc_add_slice(x, corner, 2, dc_scalar(9)), 1, 2, 3, 15, 5, 13);
    EQUALS(dc_gather(x, 1, dc_reshape(INDICES(2, 0), DC_INTS(2, 1))), 3, 6);
    EQUALS(dc_take(x, 1, INDICES(2, 0)), 3, 1, 4, 6);
    EQUALS(dc_scatter_add(v, 0, INDICES(2, 2), VECTOR(1, 2)), 10, 20, 33);
    EQUALS(dc_one_hot(INDICES(1), 3, DC_F64), 0, 1, 0);
}

static void fourier_transforms_match_the_definition(void) {
    dc_array x = VECTOR(1, 2, 4, 8), half = dc_with_im(VECTOR(15, -3, -5), VECTOR(0, 6, 0));
    const int64_t two[] = {2};
    EQUALS(dc_im(dc_fft(x, 0)), 0, 6, 0, -6);
    EQUALS(dc_im(dc_ifft(x, 0)), 0, -1.5, 0, 1.5);
    EQUALS(dc_re(dc_rfft(x, -1)), 15, -3, -5);
    EQUALS(dc_irfft(half, 4, -1), 1, 2, 4, 8);
    EQUALS(dc_re(dc_fft_axes(x, DC_INTS(0), two, DC_NORM_BACKWARD)), 3, -1);
    EQUALS(dc_im(dc_ifft_axes(x, DC_INTS(0), NULL, DC_NORM_FORWARD)), 0, -6, 0, 6);
    dc_array square = dc_reshape(x, DC_INTS(2, 2));
    EQUALS(dc_re(dc_rfft_axes(square, DC_INTS(0, 1), NULL, DC_NORM_ORTHO)), 7.5, -2.5, -4.5, 1.5);
    EQUALS(dc_irfft_axes(half, 4, DC_INTS(0), NULL, DC_NORM_ORTHO), 2, 4, 8, 16);
    EQUALS(dc_fftshift(VECTOR(0, 1, -1), DC_INTS(0)), -1, 0, 1);
    EQUALS(dc_ifftshift(VECTOR(-1, 0, 1), DC_INTS(0)), 0, 1, -1);
    EQUALS(dc_fftfreq(4, 0.5, DC_F64, device), 0, 0.5, -1, -0.5);
    EQUALS(dc_rfftfreq(4, 0.5, DC_F64, device), 0, 0.5, 1);
}

// Whether the mean of 4096 draws is within five standard errors of the truth.
static bool has_mean(dc_array draws, double mean, double variance) {
    double found = NAN;
    OK(dc_item(dc_mean(draws), &found));
    return fabs(found - mean) < 5 * sqrt(variance / 4096);
}

static void draws_have_their_distributions(void) {
    dc_array keys[5], logits = dc_broadcast_to(VECTOR(0, log(3)), DC_INTS(4096, 2));
    OK(dc_key_split(dc_key_new(7), keys, 5));
    CHECK(has_mean(dc_random_uniform(keys[0], DC_INTS(4096), DC_F32, device), 0.5, 1.0 / 12));
    CHECK(has_mean(dc_abs2(dc_random_normal(keys[1], DC_INTS(4096), DC_F64, device)), 1, 2));
    CHECK(has_mean(dc_random_bernoulli(keys[2], dc_scalar(0.25), DC_INTS(4096), device), 0.25,
                   0.1875));
    CHECK(has_mean(dc_random_integers(keys[3], 2, 5, DC_INTS(4096), device), 3, 2.0 / 3));
    CHECK(has_mean(dc_random_categorical(keys[4], logits, -1), 0.75, 0.1875));
}

static void keys_depend_on_their_place_and_not_on_their_number(void) {
    dc_array key = dc_key_new(7), few[2], many[100];
    OK(dc_key_split(key, few, 2));
    OK(dc_key_split(key, many, 100));
    EQUALS(dc_eq(few[1], many[1]), 1);
    EQUALS(dc_eq(few[1], few[0]), 0);
    EQUALS(dc_eq(many[99], many[35]), 0);
    EQUALS(dc_eq(dc_key_fold_in(key, dc_scalar_int(1)), dc_key_fold_in(key, dc_scalar_int(2))), 0);
}

void test_operations(void) {
    RUN(constructors_make_what_they_say);
    RUN(reductions_take_all_axes_or_some);
    RUN(operations_along_an_axis_follow_it);
    RUN(axes_are_rearranged);
    RUN(arrays_are_joined_and_cut);
    RUN(slices_and_indices_pick_and_place);
    RUN(fourier_transforms_match_the_definition);
    RUN(draws_have_their_distributions);
    RUN(keys_depend_on_their_place_and_not_on_their_number);
}
