// Products of float matrices on Hopper's double-precision tensor cores. Each term is exact, the sum
// is a double, and the result is rounded once.
//
// A `line` is a row of the left factor or a column of the right one, and a `panel` is 32 lines at 16
// values of k. Each of a block's four warps multiplies one line of panels by another, into 32 x 32
// results. All sizes, strides and offsets are multiples of 4, so floats move in quads.
//
// The generated code defines DOWN, how many warps lie along m, and LEFT_ALONG_K and RIGHT_ALONG_K,
// whether a factor's quads lie along k or across its lines.

constexpr int WARPS = 4, ACROSS = WARPS / DOWN;
constexpr int LINES = 32, DEPTH = 16;
// Two sets of panels are on their way while one is multiplied.
constexpr int STAGES = 3;

struct Matrices {
    float* data;
    i64 group_stride, member_stride;
    // The stride that is not 1.
    i64 leading;

    DEVICE float* start(u32 at, u32 members) const {
        return data + at / members * group_stride + at % members * member_stride;
    }
};

struct Arguments {
    Matrices left, right, output;
    u64 members, m, n, k;
    u64 accumulates;
};

// One quad for each thread of the block.
using Panel = float4[LINES * DEPTH / 4];

// Where a panel keeps a quad. The exclusive or spreads each read over all banks.
template <bool ALONG_K>
DEVICE int place(int line, int k) {
    return ALONG_K ? (line * 4 + k / 4) ^ (line / 16 * 4) : k * 8 + (line / 4 ^ k / 4);
}

// A thread's share of copying a factor to shared memory. What lies beyond the matrix becomes zero.
template <bool ALONG_K, int PANELS>
struct Feed {
    const float* from;
    i64 leading;
    int lines_left, k, to;

    DEVICE Feed(const Matrices& factor, u32 member, u32 members, int first_line, int lines) {
        const int line = ALONG_K ? threadIdx.x / 4 : threadIdx.x % 8 * 4;
        k = ALONG_K ? threadIdx.x % 4 * 4 : threadIdx.x / 8;
        leading = factor.leading;
        lines_left = lines - first_line - line;
        to = place<ALONG_K>(line, k);
        from = factor.start(member, members) +
               (ALONG_K ? (first_line + line) * leading + k : first_line + line + k * leading);
    }

    DEVICE void start_copying(Panel* panels, int depth_left) {
#pragma unroll
        for (int p = 0; p < PANELS; ++p) {
            const u32 target = __cvta_generic_to_shared(&panels[p][to]);
            const float* const source = from + p * LINES * (ALONG_K ? leading : 1);
            const int bytes = p * LINES < lines_left && k < depth_left ? 16 : 0;
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                         :: "r"(target), "l"(source), "r"(bytes) : "memory");
        }
        from += DEPTH * (ALONG_K ? 1 : leading);
    }
};

// A thread's share of a panel: at[line][k], for four lines and four values of k. The tensor cores
// number both otherwise, which does no harm as long as the two factors and the results agree.
struct Patch {
    double at[4][4];
};

template <bool ALONG_K>
DEVICE Patch read(const Panel& panel, int line, int k) {
    Patch patch;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const float4 quad = panel[ALONG_K ? place<true>(line + i, k) : place<false>(line, k + i)];
        const float values[] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
        for (int j = 0; j < 4; ++j) (ALONG_K ? patch.at[i][j] : patch.at[j][i]) = values[j];
    }
    return patch;
}

// A thread's results: at[row][half][column], with a quad in each half of the warp's columns.
struct Sums {
    double at[4][2][4];

    DEVICE void add(const Patch& left, const Patch& right) {
#pragma unroll
        for (int row = 0; row < 4; row += 2) {
#pragma unroll
            for (int column = 0; column < 4; ++column) {
                const double *a = left.at[row], *b = left.at[row + 1], *c = right.at[column];
                asm("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, "
                    "{%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};"
                    : "+d"(at[row][0][column]), "+d"(at[row][1][column]),
                      "+d"(at[row + 1][0][column]), "+d"(at[row + 1][1][column])
                    : "d"(a[0]), "d"(b[0]), "d"(a[1]), "d"(b[1]),
                      "d"(a[2]), "d"(b[2]), "d"(a[3]), "d"(b[3]),
                      "d"(c[0]), "d"(c[1]), "d"(c[2]), "d"(c[3]));
            }
        }
    }
};

DEVICE void store(float4& to, const double (&sums)[4], bool accumulates) {
    if (accumulates) {
        const float4 old = to;
        to = make_float4(sums[0] + old.x, sums[1] + old.y, sums[2] + old.z, sums[3] + old.w);
    } else {
        to = make_float4(sums[0], sums[1], sums[2], sums[3]);
    }
}

extern "C" __global__ void __launch_bounds__(WARPS * 32, 3) run(const Arguments a, Guard guard) {
    enter(guard);
    __shared__ Panel stages[STAGES][DOWN + ACROSS];
    const int m = a.m, n = a.n, k = a.k;
    const u32 down = (m - 1) / (DOWN * LINES) + 1, across = (n - 1) / (ACROSS * LINES) + 1;
    const u32 member = blockIdx.x / across / down;
    const int top = blockIdx.x / across % down * DOWN * LINES;
    const int side = blockIdx.x % across * ACROSS * LINES;

    Feed<LEFT_ALONG_K, DOWN> left(a.left, member, a.members, top, m);
    Feed<RIGHT_ALONG_K, ACROSS> right(a.right, member, a.members, side, n);
    const auto fetch = [&](u32 step) {
        if (step * DEPTH < k) {
            left.start_copying(stages[step % STAGES], k - step * DEPTH);
            right.start_copying(stages[step % STAGES] + DOWN, k - step * DEPTH);
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
    };
#pragma unroll
    for (int step = 0; step < STAGES - 1; ++step) fetch(step);

    const int warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, quad = threadIdx.x % 4 * 4;
    // With the lines dealt so, the four threads of a group store neighbouring quads.
    const int line = group / 2 * 4 + group % 2 * 16;
    Sums sums = {};
#pragma unroll 1
    for (u32 step = 0; step * DEPTH < k; ++step) {
        asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 2) : "memory");
        __syncthreads();
        const Panel* const panels = stages[step % STAGES];
        const Patch rows = read<LEFT_ALONG_K>(panels[warp % DOWN], line, quad);
        const Patch columns = read<RIGHT_ALONG_K>(panels[DOWN + warp / DOWN], line, quad);
        fetch(step + STAGES - 1);
        sums.add(rows, columns);
    }

    const int row = top + warp % DOWN * LINES + line, column = side + warp / DOWN * LINES + quad;
    if (row >= m) return;
    float* const corner = a.output.start(member, a.members) + row * a.output.leading + column;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            float4* const to = reinterpret_cast<float4*>(corner + i * a.output.leading + 16 * half);
            if (column + 16 * half < n) store(*to, sums.at[i][half], a.accumulates);
        }
    }
}
