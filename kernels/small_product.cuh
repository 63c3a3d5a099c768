// A matrix product so small that a call of cuBLAS would cost the host more than the card's work. The
// generated code defines Element, which is real.
//
// A block makes one tile of the result. Each of its elements is summed in PARTS parts, by as many threads.

constexpr int SIDE = 8, PARTS = THREADS / (SIDE * SIDE), DEPTH = THREADS;

// Its lines are the left factor's rows, or the right one's columns.
struct Factor {
    const Element* data;
    u64 lines, batch_stride, line_stride, k_stride;
};

struct Arguments {
    Factor left, right;
    Element* output;
    u64 k, accumulate;
};

// Neighbouring threads read neighbouring elements. Beyond the factor lie zeros.
__device__ __forceinline__ void stage(Element (*to)[SIDE + 1], const Factor& f, u64 member, u32 first, u32 start, u32 k) {
#pragma unroll
    for (u32 e = threadIdx.x; e < SIDE * DEPTH; e += THREADS) {
        const u32 line = f.k_stride == 1 ? e / DEPTH : e % SIDE, depth = f.k_stride == 1 ? e % DEPTH : e / SIDE;
        const u64 offset = member * f.batch_stride + (first + line) * f.line_stride + (start + depth) * f.k_stride;
        to[depth][line] = first + line < f.lines && start + depth < k ? f.data[offset] : Element(0);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments a) {
    __shared__ Element left[DEPTH][SIDE + 1], right[DEPTH][SIDE + 1], sums[PARTS][SIDE][SIDE];
    const u32 m = a.left.lines, n = a.right.lines, k = a.k, across = (n + SIDE - 1) / SIDE;
    const u32 top = blockIdx.x / across * SIDE, side = blockIdx.x % across * SIDE;
    const u32 part = threadIdx.x / (SIDE * SIDE), i = threadIdx.x / SIDE % SIDE, j = threadIdx.x % SIDE;
    const bool writes = part == 0 && top + i < m && side + j < n;
    Element* const place = a.output + (u64(blockIdx.y) * m + top + i) * n + side + j;
    const Element earlier = writes && a.accumulate ? *place : Element(0);

    Element sum = 0;
    for (u32 start = 0; start < k; start += DEPTH) {
        __syncthreads();
        stage(left, a.left, blockIdx.y, top, start, k);
        stage(right, a.right, blockIdx.y, side, start, k);
        __syncthreads();
        const u32 end = k - start < DEPTH ? k - start : DEPTH;
#pragma unroll 8
        for (u32 depth = part; depth < end; depth += PARTS) sum = fma(left[depth][i], right[depth][j], sum);
    }
    sums[part][i][j] = sum;
    __syncthreads();
    if (writes) {
        for (int other = 1; other < PARTS; ++other) sum += sums[other][i][j];
        *place = earlier + sum;
    }
}
