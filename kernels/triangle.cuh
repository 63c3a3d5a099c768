// Solves, in place, with one block on the diagonal of a large lower triangle or of its transpose. Both
// matrices are column-major. Each warp takes a few right-hand sides, and each thread two of their rows.
//
// The generated code defines Element, a real type.

constexpr int SIDE = 2 * WARP, COLUMNS = 4;

struct Arguments {
    const Element* triangle;
    Element* sides;
    u64 rows, columns;
    // The block's rows.
    u64 first, len;
    u64 transposed;
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments a, Guard guard) {
    enter(guard);
    // A transpose is lower too, once both its axes are reversed. The diagonal holds reciprocals.
    __shared__ Element by_column[SIDE][SIDE + 1];
    const int len = a.len, thread = threadIdx.x % WARP;
    const auto turned = [&](int i) { return a.transposed ? len - 1 - i : i; };
    const Element* const corner = a.triangle + (blockIdx.y * a.rows + a.first) * a.rows + a.first;
#pragma unroll
    for (int turn = 0; turn < SIDE * SIDE / THREADS; ++turn) {
        const int i = threadIdx.x % SIDE, j = turn * (THREADS / SIDE) + threadIdx.x / SIDE;
        const Element x = j <= i && i < len ? corner[j * a.rows + i] : 0;
        if (i < len && j < len) (a.transposed ? by_column[turned(i)][turned(j)] : by_column[j][i]) = x;
    }

    const u64 column = (u64(blockIdx.x) * THREADS + threadIdx.x) / WARP * COLUMNS;
    Element* const top = a.sides + (blockIdx.y * a.columns + column) * a.rows + a.first;
    const auto has = [&](int half, int c) { return half * WARP + thread < len && column + c < a.columns; };
    const auto at = [&](int half, int c) { return top + c * a.rows + turned(half * WARP + thread); };
    Element own[2][COLUMNS];
#pragma unroll
    for (int n = 0; n < 2 * COLUMNS; ++n) own[n % 2][n / 2] = has(n % 2, n / 2) ? *at(n % 2, n / 2) : 0;
    __syncthreads();
    if (threadIdx.x < len) by_column[threadIdx.x][threadIdx.x] = 1 / by_column[threadIdx.x][threadIdx.x];
    __syncthreads();

#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll 4
        for (int j = half * WARP; j < min(len, (half + 1) * WARP); ++j) {
#pragma unroll
            for (int c = 0; c < COLUMNS; ++c) {
                const Element x = shuffle(own[half][c], j) * by_column[j][j];
#pragma unroll
                for (int later = half; later < 2; ++later) {
                    const int i = later * WARP + thread;
                    if (i == j) own[later][c] = x;
                    if (i > j && i < len) own[later][c] = fma(-by_column[j][i], x, own[later][c]);
                }
            }
        }
    }
#pragma unroll
    for (int n = 0; n < 2 * COLUMNS; ++n) {
        if (has(n % 2, n / 2)) *at(n % 2, n / 2) = own[n % 2][n / 2];
    }
}
