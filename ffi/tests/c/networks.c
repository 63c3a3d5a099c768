// Convolution, optimisers and files.

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

#define LINE(...) dc_reshape(VECTOR(__VA_ARGS__), DC_INTS(-1, 1))

static void windows_slide_with_their_options(void) {
    const int64_t one = 1, two = 2, three = 3, five = 5;
    dc_array x = LINE(1, 2, 3, 4, 5), k = dc_reshape(VECTOR(3, 4, 5), DC_INTS(1, 1, 3));
    EQUALS(dc_conv(x, k, &two, &one, NULL, 1, 1), 14, 38, 32);
    EQUALS(dc_conv(x, k, NULL, NULL, &two, 1, 1), 40);
    EQUALS(dc_conv_transpose(LINE(1, 2), k, &five, &two, NULL, NULL, 1, 1), 3, 4, 11, 8, 10);
    EQUALS(dc_max_pool(x, &two, NULL, NULL, NULL, 1, false), 2, 4);
    EQUALS(dc_mean_pool(x, &three, NULL, NULL, NULL, 1, true), 2, 4.5);
    EQUALS(dc_resize(LINE(0, 4), DC_INTS(4), DC_RESAMPLING_LINEAR), 0, 1, 3, 4);
    CARRIES(dc_conv(x, k, NULL, NULL, NULL, 1, 2), DC_ERROR_SHAPE, "2 groups");
}

static void optimisers_step_and_remember(void) {
    dc_array x = VECTOR(8), g = VECTOR(2), zero = VECTOR(0), rate = dc_scalar(0.5), out[4];
    dc_function sgd = dc_sgd(1, 0.5, 0.5);
    OK(dc_call(sgd, DC_ARRAYS(x, g, rate, dc_scalar_int(0), zero), out, 3));
    OK(dc_call(sgd, DC_ARRAYS(out[0], g, rate, out[1], out[2]), out, 3));
    EQUALS(out[0], 5 * 0.75 - 1.5);
    EQUALS(out[1], 2);

    // Adam's first step is the rate, in each part.
    dc_array z = dc_with_im(x, x), dz = dc_with_im(g, dc_neg(g)), blank = dc_zeros_like(z);
    dc_function adam = dc_adam(1, 0.9, 0.999, 1e-30, 0);
    OK(dc_call(adam, DC_ARRAYS(z, dz, rate, dc_scalar_int(0), blank, blank), out, 4));
    EQUALS(dc_re(out[0]), 7.5);
    EQUALS(dc_im(out[0]), 8.5);
    FAILS(dc_call(sgd, DC_ARRAYS(x, g, rate, rate, zero), out, 3), DC_ERROR_TYPE, "count of steps");
    FAILS(dc_function_check(dc_adam(1, 2, 0.9, 1, 0)), DC_ERROR_ARGUMENT, "beta1");

    OK(dc_clip_by_norm(DC_ARRAYS(VECTOR(6), VECTOR(8)), 5, out));
    EQUALS(out[1], 4);
    EQUALS(out[2], 10);
}

static void arrays_come_back_from_files(void) {
    char path[] = "/tmp/dualcast-XXXXXX", text[16];
    CHECK(close(mkstemp(path)) == 0);
    const char *names[] = {"w", "b", "w"};
    dc_array out[2];
    size_t length;
    for (dc_archive format = DC_ARCHIVE_SAFETENSORS; format <= DC_ARCHIVE_NPZ_COMPRESSED; format++) {
        OK(dc_save(path, format, names, DC_ARRAYS(VECTOR(1, 2), VECTOR(format))));
        FAILS(dc_save(path, format, names, DC_ARRAYS(VECTOR(1), VECTOR(2), VECTOR(3))),
              DC_ERROR_ARGUMENT, "same name");
        OK(dc_contents(path, format, text, sizeof text, &length));
        CHECK(strcmp(text, "b\nw\n") == 0);
        OK(dc_load(path, format, names + 1, out, 2));
        EQUALS(out[0], format);
        EQUALS(out[1], 1, 2);
    }
    CARRIES(dc_load_npy(path), DC_ERROR_FORMAT, ".npz");
    OK(dc_save_npy(path, VECTOR(7)));
    EQUALS(dc_load_npy(path), 7);
    CHECK(remove(path) == 0);
    FAILS(dc_load(path, DC_ARCHIVE_NPZ, names, out, 1), DC_ERROR_IO, path);
}

CALLBACK(squares) {
    (void)payload;
    out[0] = dc_matmul(in[0], in[0]);
    return DC_OK;
}

static void a_function_may_allow_less_precision(void) {
    dc_array x = dc_reshape(VECTOR(1, 2, 3, 4), DC_INTS(2, 2));
    dc_function f = FUNCTION(squares, 1, 1);
    EQUALS(dc_apply(dc_allow_precision(f, DC_PRECISION_TF32), DC_ARRAYS(x)), 7, 10, 15, 22);
    CARRIES(dc_apply(dc_allow_precision(f, 9), DC_ARRAYS(x)), DC_ERROR_ARGUMENT, "dc_precision");
}

void test_networks(void) {
    RUN(a_function_may_allow_less_precision);
    RUN(windows_slide_with_their_options);
    RUN(optimisers_step_and_remember);
    RUN(arrays_come_back_from_files);
}
