// Raises a flag if an index is not below `bound`, once `wrap` is added to a negative one.

struct Arguments {
    const i64* indices;
    u32* raised;
    u64 count, bound, wrap;
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments a, Guard guard) {
    enter(guard);
    for (u64 i = u64(blockIdx.x) * THREADS + threadIdx.x; i < a.count; i += u64(gridDim.x) * THREADS) {
        const i64 index = a.indices[i];
        if (index + (index < 0 ? a.wrap : 0) >= a.bound) *a.raised = 1;
    }
}
