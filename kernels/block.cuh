// How threads and blocks combine their values. The order is fixed, so results repeat to the bit.

constexpr int THREAD_BITS = 8;
constexpr int THREADS = 1 << THREAD_BITS;
constexpr int WARP_BITS = 5;

DEVICE void set_greatest(float& x) { x = __uint_as_float(0x7f800000); }
DEVICE void set_greatest(double& x) { x = __longlong_as_double(0x7ff0000000000000); }
DEVICE void set_greatest(i64& x) { x = 0x7fffffffffffffff; }

struct Sum {
    template <typename T> static DEVICE void reset(T& x) { x = T{}; }
    template <typename T> static DEVICE void add(T& x, T y) { x = op::add(x, y); }
};

struct Min {
    template <typename T> static DEVICE void reset(T& x) { set_greatest(x); }
    template <typename T> static DEVICE void add(T& x, T y) { x = op::minimum(x, y); }
};

struct Max {
    // The least integer is one below the negated greatest, and -Inf absorbs the one.
    template <typename T> static DEVICE void reset(T& x) { set_greatest(x), x = -x - 1; }
    template <typename T> static DEVICE void add(T& x, T y) { x = op::maximum(x, y); }
};

template <typename T>
DEVICE T exchange(T x, int distance) {
    return __shfl_xor_sync(0xffffffff, x, distance);
}

template <typename T>
DEVICE Complex<T> exchange(Complex<T> x, int distance) {
    return {exchange(x.re, distance), exchange(x.im, distance)};
}

// The threads of a block whose numbers differ only in bits `low` up to, but not including, `high`.
struct Team {
    int low, high;

    DEVICE u32 size() const { return 1u << (high - low); }
    DEVICE u32 member() const { return (threadIdx.x >> low) & (size() - 1); }
    // Which of the block's teams this is.
    DEVICE u32 number() const {
        return (threadIdx.x >> high << low) | (threadIdx.x & ((1u << low) - 1));
    }
};

// Shared memory for one use at a time.
constexpr int STAGE_BYTES = 32;
DEVICE void* stage() {
    __shared__ Complex<double> memory[THREADS * STAGE_BYTES / sizeof(Complex<double>)];
    return memory;
}

// Leaves each team's combined values with its member 0. The whole block must call this.
template <typename Op, typename T, int N>
DEVICE void combine(T (&values)[N], Team team) {
    static_assert(sizeof(values) <= STAGE_BYTES, "the values fit the stage");
#pragma unroll 1
    for (int bit = team.low; bit < team.high && bit < WARP_BITS; ++bit) {
#pragma unroll
        for (int i = 0; i < N; ++i) Op::add(values[i], exchange(values[i], 1 << bit));
    }
    const int across_warps = team.low > WARP_BITS ? team.low : WARP_BITS;
    if (team.high <= across_warps) return;

    T* const staged = static_cast<T*>(stage()) + threadIdx.x;
#pragma unroll
    for (int i = 0; i < N; ++i) staged[i * THREADS] = values[i];
    __syncthreads();
    if (team.member() == 0) {
#pragma unroll 1
        for (int other = 1 << across_warps; other < 1 << team.high; other += 1 << across_warps) {
#pragma unroll
            for (int i = 0; i < N; ++i) Op::add(values[i], staged[i * THREADS + other]);
        }
    }
    __syncthreads();
}

// Whether this is the last of `blocks` blocks to get here, in which case it sees all that they
// wrote. The ticket starts at zero and wraps back to it. The whole block must call this.
DEVICE bool arrives_last(u32* ticket, u32 blocks) {
    __syncthreads();
    bool last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicInc(ticket, blocks - 1) == blocks - 1;
        if (last) __threadfence();
    }
    return __syncthreads_or(last);
}
