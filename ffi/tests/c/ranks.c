// Collectives, in a world of any size.

#include "check.h"

static int64_t rank, size;

static dc_array share(dc_array whole, int64_t axis, int64_t len) {
    int64_t start, end;
    OK(dc_world_share(len, &start, &end));
    return dc_slice_axis(whole, axis, (dc_range){start, end, 1});
}

CALLBACK(misfit) {
    (void)payload;
    out[0] = dc_sum(dc_abs2(dc_mul(in[0], in[1])));
    return DC_OK;
}

static void a_shared_weight_gets_the_whole_slope(void) {
    dc_array out[2];
    dc_function both = dc_world_value_and_grad(FUNCTION(misfit, 2, 1), 1);
    OK(dc_call(both, DC_ARRAYS(VECTOR(2), share(VECTOR(1, 2, 3), 0, 3)), out, 2));
    EQUALS(out[0], 56);
    EQUALS(out[1], 56);
}

static void shares_travel(void) {
    dc_array whole = dc_reshape(VECTOR(1, 2, 3, 4, 5, 6, 7, 8, 9, 10), DC_INTS(5, 2)), y;
    dc_array own = share(whole, 0, 5), number = VECTOR((double)rank + 1);
    OK(dc_world_sum(DC_ARRAYS(number), &y));
    EQUALS(y, (double)(size * (size + 1) / 2));
    OK(dc_world_broadcast(DC_ARRAYS(number), size - 1, &y));
    EQUALS(y, (double)size);
    OK(dc_world_reduce_scatter(DC_ARRAYS(VECTOR(1, 2)), 0, &y));
    OK(dc_world_all_gather(DC_ARRAYS(y), 0, 2, &y));
    EQUALS(y, (double)size, 2.0 * (double)size);
    OK(dc_world_all_to_all(DC_ARRAYS(own), 0, 5, 1, &y));
    EQUALS(dc_sum(dc_abs(dc_sub(y, share(whole, 1, 2)))), 0);
    OK(dc_world_with_halos(DC_ARRAYS(number), 0, 1, false, &y));
    EQUALS(y, (double)rank, (double)rank + 1, rank + 1 < size ? (double)rank + 2 : 0);

    dc_array real = dc_world_irfft(dc_world_rfft(own, DC_INTS(5, 2)), DC_INTS(5, 2));
    dc_array complex = dc_world_ifft(dc_world_fft(own, DC_INTS(5, 2)), DC_INTS(5, 2));
    EQUALS(dc_sum(dc_add(dc_abs2(dc_sub(real, own)), dc_abs2(dc_sub(complex, own)))), 0);
}

void test_ranks(void) {
    dc_device own;
    OK(dc_world_rank(&rank));
    OK(dc_world_size(&size));
    OK(dc_world_device(&own));
    CHECK(own.kind == dc_device_best().kind);
    FAILS(dc_world_adopt(0), DC_ERROR_ARGUMENT, "joined a world already");
    RUN(a_shared_weight_gets_the_whole_slope);
    RUN(shares_travel);
}
