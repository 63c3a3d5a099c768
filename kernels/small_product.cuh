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

// A thread's part in copying a factor's tile to shared memory. Neighbouring threads read neighbouring
// elements, and all of a thread's reads are under way at once.
struct Reader {
    static constexpr int STEP = THREADS / SIDE;
    u32 line, depth;
    const Element* next;
    u64 stride;
    Element held[SIDE];

    __device__ __forceinline__ Reader(const Factor& f, u32 first) : stride(STEP * f.k_stride) {
        line = f.k_stride == 1 ? threadIdx.x / STEP : threadIdx.x % SIDE;
        depth = f.k_stride == 1 ? threadIdx.x % STEP : threadIdx.x / SIDE;
        // A line beyond the last repeats it, and makes results that are not written.
        const u32 own = first + line < f.lines ? first + line : f.lines - 1;
        next = f.data + blockIdx.y * f.batch_stride + own * f.line_stride + depth * f.k_stride;
    }

    __device__ __forceinline__ void read(int left) {
#pragma unroll
        for (int n = 0; n < SIDE; ++n, next += stride) held[n] = int(depth) + n * STEP < left ? *next : Element(0);
    }

    __device__ __forceinline__ void put(Element (*to)[SIDE + 1], int left) const {
#pragma unroll
        for (int n = 0; n < SIDE; ++n) {
            if (n * STEP < left) to[depth + n * STEP][line] = held[n];
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 4) run(const Arguments a, Guard guard) {
    enter(guard);
    __shared__ Element left[DEPTH][SIDE + 1], right[DEPTH][SIDE + 1], sums[PARTS][SIDE][SIDE];
    const u32 m = a.left.lines, n = a.right.lines, k = a.k, across = (n + SIDE - 1) / SIDE;
    const u32 top = blockIdx.x / across * SIDE, side = blockIdx.x % across * SIDE;
    const u32 part = threadIdx.x / (SIDE * SIDE), i = threadIdx.x / SIDE % SIDE, j = threadIdx.x % SIDE;
    const bool writes = part == 0 && top + i < m && side + j < n;
    Element* const place = a.output + (u64(blockIdx.y) * m + top + i) * n + side + j;
    const Element earlier = writes && a.accumulate ? *place : Element(0);

    Reader rows(a.left, top), columns(a.right, side);
    Element sum = 0;
    rows.read(k), columns.read(k);
    for (int rest = k; rest > 0; rest -= DEPTH) {
        __syncthreads();
        rows.put(left, rest), columns.put(right, rest);
        __syncthreads();
        if (rest > DEPTH) rows.read(rest - DEPTH), columns.read(rest - DEPTH);
        const u32 end = rest < DEPTH ? rest : DEPTH;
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
