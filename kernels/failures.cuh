// Puts NaN in the first element of each member whose factorisation failed, so that the host need not
// wait for cuSOLVER's statuses. The generated code defines Element.

struct Arguments {
    const int* statuses;
    Element* results;
    u64 members, stride;
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments a) {
    const u64 threads = u64(gridDim.x) * THREADS;
    for (u64 member = u64(blockIdx.x) * THREADS + threadIdx.x; member < a.members; member += threads) {
        if (a.statuses[member] != 0) a.results[member * a.stride] = __uint_as_float(0x7fc00000);
    }
}
