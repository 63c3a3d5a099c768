// Contractions, arrays of indices, repeats and the FFT's relatives, against values worked out by
// hand.

#include <math.h>

#include "check.h"

static dc_array matrix(void) {
    return dc_reshape(VECTOR(1, 2, 3, 6, 5, 4), DC_INTS(2, 3));
}

static void contractions_sum_the_right_products(void) {
    dc_array x = matrix(), v = VECTOR(1, 10, 100);
    EQUALS(dc_einsum("ij,j,i", DC_ARRAYS(x, v, VECTOR(1, -1))), -135);
    EQUALS(dc_tensordot(v, x, DC_INTS(0), DC_INTS(1)), 321, 456);
    EQUALS(dc_vecdot(x, VECTOR(1, 10), 0), 61, 52, 43);
    EQUALS(dc_outer(VECTOR(1, 2), v), 1, 10, 100, 2, 20, 200);
    EQUALS(dc_cross(x, VECTOR(0, 0, 1), -1), 2, -1, 0, 5, -6, 0);
    EQUALS(dc_trace(x, 0), 6);
    EQUALS(dc_trace(x, -1), 6);
    EQUALS(dc_trace(x, 2), 3);
    CARRIES(dc_einsum("ij,i", DC_ARRAYS(x, v)), DC_ERROR_SHAPE, "label 'i' has length 2");
    CARRIES(dc_einsum(NULL, DC_ARRAYS(x)), DC_ERROR_ARGUMENT, "`subscripts` is a null pointer");
}

static void indices_read_under_each_boundary(void) {
    dc_array x = matrix(), v = VECTOR(1, 2, 3), beyond = INDICES(-2, 3);
    EQUALS(dc_at_get(x, 0, DC_ARRAYS(INDICES(1, 0), INDICES(-1, 1)), DC_BOUNDARY_NONE, 0), 4, 2);
    EQUALS(dc_at_get(v, 0, DC_ARRAYS(beyond), DC_BOUNDARY_FILL, 9), 9, 9);
    EQUALS(dc_at_along_get(v, 0, beyond, DC_BOUNDARY_CLAMP, 0), 1, 3);
    EQUALS(dc_at_along_get(v, 0, beyond, DC_BOUNDARY_WRAP, 0), 2, 1);
    EQUALS(dc_pad_with(v, 0, 2, 1, DC_BOUNDARY_REFLECT, 0), 3, 2, 1, 2, 3, 2);
    EQUALS(dc_pad_with(v, 0, 2, 1, DC_BOUNDARY_SYMMETRIC, 0), 2, 1, 1, 2, 3, 3);
    EQUALS(dc_sample_linear(x, VECTOR(0.5, 2.5), DC_BOUNDARY_FILL, 10), 6.75);
    EQUALS(dc_windows(VECTOR(1, 2, 3, 4, 5), 0, 3, 2), 1, 2, 3, 3, 4, 5);
    CARRIES(dc_pad_with(v, 0, 1, 1, DC_BOUNDARY_NONE, 0), DC_ERROR_ARGUMENT, "needs a boundary");
    CARRIES(dc_at_along_get(v, 0, beyond, 99, 0), DC_ERROR_ARGUMENT, "not a known dc_boundary");
}

static void updates_combine_as_asked(void) {
    dc_array v = VECTOR(1, 8, 3), at = INDICES(1, 1, 5), values = VECTOR(9, 7, 0);
    EQUALS(dc_at_update(v, 0, DC_ARRAYS(at), DC_BOUNDARY_FILL, DC_UPDATE_SET, values), 1, 7, 3);
    EQUALS(dc_at_update(v, 0, DC_ARRAYS(at), DC_BOUNDARY_FILL, DC_UPDATE_ADD, values), 1, 24, 3);
    EQUALS(dc_at_along_update(v, 0, at, DC_BOUNDARY_CLAMP, DC_UPDATE_MAX, values), 1, 9, 3);
    EQUALS(dc_at_along_update(v, 0, at, DC_BOUNDARY_CLAMP, DC_UPDATE_MIN, values), 1, 7, 0);
    EQUALS(dc_segment_sum(v, 0, INDICES(2, 0, 2), 3), 8, 0, 4);
    CARRIES(dc_at_along_update(v, 0, at, DC_BOUNDARY_WRAP, 4, values), DC_ERROR_ARGUMENT,
            "not a known dc_update");
}

static void truth_is_what_is_not_zero(void) {
    dc_array x = dc_reshape(VECTOR(0, 2, 0, 0, 5, NAN), DC_INTS(2, 3));
    EQUALS(dc_all(x), 0);
    EQUALS(dc_any(x), 1);
    EQUALS(dc_count_nonzero(x), 3);
    EQUALS(dc_all_axes(x, DC_INTS(0), false), 0, 1, 0);
    EQUALS(dc_any_axes(x, DC_INTS(0), false), 0, 1, 1);
    EQUALS(dc_count_nonzero_axes(x, DC_INTS(1), false), 1, 2);
    SHAPE(dc_count_nonzero_axes(x, DC_INTS(1), true), 2, 1);
}

static void elements_are_repeated_and_rearranged(void) {
    dc_array x = matrix(), v = VECTOR(1, 2), out[3];
    EQUALS(dc_full_like(v, dc_scalar(7)), 7, 7);
    EQUALS(dc_diff(x, 1, 1), 1, 1, -1, -1);
    EQUALS(dc_tile(v, DC_INTS(2)), 1, 2, 1, 2);
    EQUALS(dc_repeat(v, 0, DC_INTS(1, 3)), 1, 2, 2, 2);
    EQUALS(dc_move_axes(x, DC_INTS(0), DC_INTS(-1)), 1, 6, 2, 5, 3, 4);
    OK(dc_unstack(x, 1, out, 3));
    EQUALS(out[2], 3, 4);
    FAILS(dc_unstack(x, 0, out, 3), DC_ERROR_SHAPE, "axis 0 has 2 slices");
    OK(dc_meshgrid(DC_ARRAYS(v, VECTOR(7, 8, 9)), DC_MESH_INDEXING_IJ, out));
    EQUALS(out[0], 1, 1, 1, 2, 2, 2);
    OK(dc_meshgrid(DC_ARRAYS(v, VECTOR(7, 8, 9)), DC_MESH_INDEXING_XY, out));
    EQUALS(out[1], 7, 7, 8, 8, 9, 9);
    OK(dc_broadcast_arrays(DC_ARRAYS(x, VECTOR(7, 8, 9)), out));
    EQUALS(out[1], 7, 8, 9, 7, 8, 9);
    FAILS(dc_broadcast_arrays(DC_ARRAYS(x, v), out), DC_ERROR_SHAPE, "do not broadcast");
}

static void relatives_of_the_fft_give_their_sums(void) {
    dc_array v = VECTOR(1, 2, 3), kernel = VECTOR(1, 2), window = VECTOR(1, 1);
    EQUALS(dc_hfft_axes(v, 4, DC_INTS(0), NULL, DC_NORM_BACKWARD), 8, -2, 0, -2);
    EQUALS(dc_re(dc_ihfft_axes(VECTOR(8, -2, 0, -2), DC_INTS(0), NULL, DC_NORM_BACKWARD)), 1, 2, 3);
    EQUALS(dc_dct_axes(v, 1, DC_INTS(0), NULL, DC_NORM_BACKWARD), 8, -2, 0);
    EQUALS(dc_dct_axes(v, 2, DC_INTS(0), NULL, DC_NORM_BACKWARD), 12, -2 * sqrt(3), 0);
    EQUALS(dc_idct_axes(VECTOR(2, -sqrt(3) / 3, 0), 2, DC_INTS(0), NULL, DC_NORM_FORWARD), 1, 2, 3);
    CARRIES(dc_dct_axes(v, 5, DC_INTS(0), NULL, DC_NORM_ORTHO), DC_ERROR_ARGUMENT, "type of DCT");
    EQUALS(dc_fft_convolve(v, kernel, DC_INTS(0), DC_CONVOLVE_FULL), 1, 4, 7, 6);
    EQUALS(dc_fft_convolve(v, kernel, DC_INTS(0), DC_CONVOLVE_SAME), 1, 4, 7);
    EQUALS(dc_fft_convolve(v, kernel, DC_INTS(0), DC_CONVOLVE_VALID), 4, 7);

    // The frames are 5 1, 1 2, 2 3 and 3 5.
    dc_array spectra = dc_stft(v, window, 1, 2, false, DC_BOUNDARY_FILL, 5);
    EQUALS(dc_re(spectra), 6, 3, 5, 8, 4, -1, -1, -2);
    EQUALS(dc_istft(spectra, 3, window, 1, 2, false), 1, 2, 3);
    SHAPE(dc_stft(v, window, 1, 6, true, DC_BOUNDARY_WRAP, 0), 6, 4);
}

void test_vocabulary(void) {
    RUN(contractions_sum_the_right_products);
    RUN(indices_read_under_each_boundary);
    RUN(updates_combine_as_asked);
    RUN(truth_is_what_is_not_zero);
    RUN(elements_are_repeated_and_rearranged);
    RUN(relatives_of_the_fft_give_their_sums);
}
