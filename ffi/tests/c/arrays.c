// Arrays in and out, devices, handles and scopes.

#include <pthread.h>
#include <string.h>

#include "check.h"

static void every_type_comes_back_as_it_went_in(void) {
    const float floats[] = {1.5f, -2, 3, 4};
    const double doubles[] = {0.1, -2, 3, 4};
    const int64_t integers[] = {INT64_MIN, INT64_MAX};
    const bool truths[] = {true, false};
    const struct {
        dc_dtype dtype;
        const void *data;
        size_t n_bytes;
    } cases[] = {
        {DC_F32, floats, 8},    {DC_F64, doubles, 16},  {DC_C64, floats, 16},
        {DC_C128, doubles, 32}, {DC_I64, integers, 16}, {DC_BOOL, truths, 2},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        // One byte in, so that the elements are not aligned.
        union {
            double aligned;
            char bytes[33];
        } in, out;
        size_t n_bytes = cases[i].n_bytes;
        dc_dtype dtype = 0;
        memcpy(in.bytes + 1, cases[i].data, n_bytes);
        dc_array x = dc_array_new(in.bytes + 1, n_bytes, DC_INTS(2), cases[i].dtype, device);
        OK(dc_get_dtype(x, &dtype));
        OK(dc_read(x, dtype, out.bytes + 1, n_bytes));
        CHECK(dtype == cases[i].dtype && !memcmp(out.bytes + 1, cases[i].data, n_bytes));
    }
}

static void any_byte_but_zero_is_true(void) {
    const unsigned char bytes[] = {0, 1, 2, 255};
    EQUALS(dc_sum(dc_array_new(bytes, sizeof bytes, DC_INTS(4), DC_BOOL, device)), 3);
}

static void an_empty_array_needs_no_buffer(void) {
    dc_array empty = dc_array_new(NULL, 0, DC_INTS(3, 0), DC_F32, device);
    OK(dc_read(empty, DC_F32, NULL, 0));
    EQUALS(dc_sum(empty), 0);
}

static void an_array_tells_what_it_is(void) {
    dc_array x = dc_zeros(DC_INTS(2, 3), DC_F32, device);
    size_t rank = 0, size = 0;
    dc_device own = {-1, -1};
    OK(dc_get_rank(x, &rank));
    OK(dc_get_size(x, &size));
    OK(dc_get_device(x, &own));
    CHECK(rank == 2 && size == 6 && own.kind == device.kind && own.ordinal == device.ordinal);
    SHAPE(x, 2, 3);
    OK(dc_get_device(dc_to(x, dc_device_cpu()), &own));
    CHECK(own.kind == DC_DEVICE_CPU);
}

static void numbers_take_their_operands_precision(void) {
    dc_array x = dc_ones(DC_INTS(1), DC_F32, device);
    dc_dtype real = 0, complex = 0;
    double value = 0;
    OK(dc_get_dtype(dc_mul(x, dc_scalar(0.5)), &real));
    OK(dc_get_dtype(dc_mul(x, dc_scalar_complex(0, 1)), &complex));
    OK(dc_item(dc_add(dc_scalar_int(3), dc_scalar_int(4)), &value));
    CHECK(real == DC_F32 && complex == DC_C64 && value == 7);
    OK(dc_get_dtype(dc_convert_like(VECTOR(1), x), &real));
    CHECK(real == DC_F32);
}

static void text_comes_with_its_length(void) {
    char text[256];
    size_t asked = 0, length = 0;
    dc_array x = INDICES(1, 2);
    OK(dc_format(x, NULL, 0, &asked));
    FAILS(dc_format(x, text, asked, &length), DC_ERROR_ARGUMENT, "room");
    OK(dc_format(x, text, asked + 1, NULL));
    CHECK(length == asked && !strcmp(text, "[1 2]"));
    OK(dc_device_name(dc_device_best(), text, sizeof text, &length));
    CHECK(length > 0 && length == strlen(text) && strchr(dc_version(), '.'));
}

static void work_is_lazy_and_memory_is_counted(void) {
    dc_array x = dc_arange(1 << 14, DC_F64, device);
    OK(dc_wait(&x, 1));
    uint64_t launches = counter(DC_COUNTER_LAUNCHES), live = counter(DC_COUNTER_LIVE_BYTES);
    dc_array y = dc_neg(x);
    CHECK(counter(DC_COUNTER_LAUNCHES) == launches);
    OK(dc_eval(&y, 1));
    CHECK(counter(DC_COUNTER_LAUNCHES) == launches + 1);
    CHECK(counter(DC_COUNTER_LIVE_BYTES) >= live + (8 << 14));
    OK(dc_free(y));
    CHECK(counter(DC_COUNTER_PEAK_BYTES) >= live + (8 << 14));
    OK(dc_device_release_memory(device));
    OK(dc_device_reset_peak(device));
    CHECK(counter(DC_COUNTER_PEAK_BYTES) <= live && counter(DC_COUNTER_POOLED_BYTES) == 0);
}

static void a_scope_frees_all_but_what_is_kept_or_assigned(void) {
    dc_array total = dc_scalar(1);
    dc_scope outer = dc_scope_open();
    dc_array temporary = dc_scalar(2), kept = dc_keep(temporary);
    dc_scope inner = dc_scope_open();
    OK(dc_assign(total, dc_add(total, temporary)));
    OK(dc_free(dc_scalar(4)));
    OK(dc_scope_close(outer));
    CARRIES(temporary, DC_ERROR_ARGUMENT, "scope has closed");
    FAILS(dc_scope_close(inner), DC_ERROR_ARGUMENT, "closed");
    EQUALS(total, 3);
    EQUALS(kept, 2);
    OK(dc_free(kept));
}

static void *on_another_thread(void *shared) {
    dc_array *x = shared;
    CHECK(!strcmp(dc_message(), ""));
    FAILS(dc_fail("there"), DC_ERROR_CALLBACK, "there");
    *x = dc_neg(*x);
    return NULL;
}

static void threads_share_handles_but_not_messages_or_scopes(void) {
    pthread_t thread;
    dc_array x = VECTOR(5);
    FAILS(dc_fail("here"), DC_ERROR_CALLBACK, "here");
    dc_scope scope = dc_scope_open();
    CHECK(!pthread_create(&thread, NULL, on_another_thread, &x) && !pthread_join(thread, NULL));
    OK(dc_scope_close(scope));
    CHECK(!strcmp(dc_message(), "dc_fail: here"));
    EQUALS(x, -5);
    OK(dc_free(x));
}

static void duals_are_rows_of_an_array(void) {
    const dc_dual2_f64 duals[] = {{1, {2, 3}}, {4, {5, 6}}};
    typedef DC_DUAL(float, 3) dual3;
    EQUALS(dc_at(dc_array_new(duals, sizeof duals, DC_INTS(2, 3), DC_F64, device), 1, 0), 1, 4);
    CHECK(sizeof(dc_dual1_f32) == 8 && sizeof(dual3) == 16 && offsetof(dual3, partials) == 4);
}

static void an_array_goes_out_and_comes_back_by_dlpack(void) {
    struct DLManagedTensorVersioned *tensor;
    struct DLManagedTensor *unversioned;
    void *stream;
    dc_array x = dc_neg(VECTOR(1, 2));
    OK(dc_device_stream(device, &stream));
    OK(dc_to_dlpack(x, stream, &tensor));
    EQUALS(dc_from_dlpack(tensor, stream), -1, -2);
    OK(dc_to_dlpack_copy(x, stream, &tensor));
    EQUALS(dc_from_dlpack(tensor, stream), -1, -2);
    OK(dc_to_dlpack_unversioned_copy(x, stream, &unversioned));
    EQUALS(dc_from_dlpack_unversioned(unversioned, stream), -1, -2);
    OK(dc_to_dlpack_unversioned_copy(x, stream, &unversioned));
    EQUALS(dc_from_dlpack_unversioned_copy(unversioned, stream), -1, -2);
    OK(dc_to_dlpack(x, NULL, &tensor));
    OK(dc_free(x));
    EQUALS(dc_from_dlpack_copy(tensor, NULL), -1, -2);
}

void test_arrays(void) {
    RUN(every_type_comes_back_as_it_went_in);
    RUN(any_byte_but_zero_is_true);
    RUN(an_empty_array_needs_no_buffer);
    RUN(an_array_tells_what_it_is);
    RUN(numbers_take_their_operands_precision);
    RUN(text_comes_with_its_length);
    RUN(work_is_lazy_and_memory_is_counted);
    RUN(a_scope_frees_all_but_what_is_kept_or_assigned);
    RUN(threads_share_handles_but_not_messages_or_scopes);
    RUN(duals_are_rows_of_an_array);
    RUN(an_array_goes_out_and_comes_back_by_dlpack);
}
