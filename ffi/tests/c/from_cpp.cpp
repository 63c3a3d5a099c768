// The header and its macros serve C++ too, and a lambda is a callback.

#include <dualcast.h>

int main() {
    dc_scope scope = dc_scope_open();
    auto product = [](const dc_array *in, dc_array *out, void *) -> dc_status {
        out[0] = dc_sum(dc_mul(in[0], in[1]));
        return DC_OK;
    };
    dc_function slope = dc_grad(dc_function_new(product, 2, 1, nullptr, nullptr), 1, DC_MODE_MIXED);
    int64_t rows = 2;
    dc_array ones = dc_ones(DC_INTS(rows++, 3), DC_F64, dc_device_cpu());
    double value = 0;
    dc_item(dc_apply(slope, DC_ARRAYS(dc_scalar(1), ones)), &value);
    bool is_right = value == 6 && rows == 3 && dc_function_check(DC_NO_FUNCTION) != DC_OK;
    is_right = is_right && dc_loop_free(DC_LOOP_DEFAULT) == DC_OK;
    return dc_scope_close(scope) == DC_OK && is_right ? 0 : 1;
}
