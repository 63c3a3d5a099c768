// Overwrites a window of each line in [groups, outer, len, inner] data.
// The generated code defines Element.

struct Arguments {
    Element* table;
    const u64* starts;
    const Element* values;
    u64 outer, len, width, inner;
    // groups * outer * width * inner.
    u64 count;
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments a, Guard guard) {
    enter(guard);
    const u64 threads = u64(gridDim.x) * THREADS, window = a.width * a.inner;
    for (u64 flat = u64(blockIdx.x) * THREADS + threadIdx.x; flat < a.count; flat += threads) {
        const u64 line = flat / window;
        const u64 start = op::minimum(a.starts[line / a.outer], a.len - a.width);
        a.table[(line * a.len + start) * a.inner + flat % window] = a.values[flat];
    }
}
