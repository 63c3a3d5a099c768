// Small jobs around cuSOLVER's and cuBLAS's calls, on words of any type. Those calls heed no guard, and
// trust their addresses and pivots, so these jobs heed none either.

enum Chore : u64 {
    // Fills a table with the addresses of members that lie `stride` words apart.
    POINT,
    // Packs the first `width` words of lines that lie `stride` words apart.
    COPY,
    // Makes 64-bit pivots of 32-bit ones.
    WIDEN,
    // Puts NaN in each member whose status is not 0, so that the host need not wait for those.
    FAIL,
    // Makes pivots of `stride` words, from 1 to `width`, of 64-bit ones that nothing may have written.
    CLAMP,
};

struct Arguments {
    const u32* from;
    u32* to;
    Chore chore;
    u64 count, width, stride;
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments a, Guard) {
    enter(nullptr);
    u64* const wide = reinterpret_cast<u64*>(a.to);
    for (u64 i = u64(blockIdx.x) * THREADS + threadIdx.x; i < a.count; i += u64(gridDim.x) * THREADS) {
        if (a.chore == POINT) wide[i] = reinterpret_cast<u64>(a.from + i * a.stride);
        if (a.chore == COPY) a.to[i] = a.from[i / a.width * a.stride + i % a.width];
        if (a.chore == WIDEN) wide[i] = a.from[i];
        if (a.chore == FAIL && a.from[i] != 0) a.to[i * a.stride] = 0x7ff80000;
        if (a.chore == CLAMP) {
            const u32 pivot = min(max(a.from[2 * i], 1u), u32(a.width));
            if (a.stride == 1) a.to[i] = pivot;
            if (a.stride == 2) wide[i] = pivot;
        }
    }
}
