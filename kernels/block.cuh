// How threads and blocks combine their values. The order is fixed, so results repeat to the bit.
//
// The generated code defines THREAD_BITS, and STAGE_BYTES of shared memory for each thread.

constexpr int THREADS = 1 << THREAD_BITS;
constexpr int WARP_BITS = 5;
constexpr int WARP = 1 << WARP_BITS;
constexpr u32 WHOLE_WARP = 0xffffffff;

DEVICE void set_greatest(float& x) { x = __uint_as_float(0x7f800000); }
DEVICE void set_greatest(double& x) { x = __longlong_as_double(0x7ff0000000000000); }
DEVICE void set_greatest(i64& x) { x = 0x7fffffffffffffff; }

struct Sum {
    template <typename T> static DEVICE void reset(T& x) { x = T{}; }
    template <typename T> static DEVICE void add(T& x, T y) { x = op::add(x, y); }
};

// In Min and Max, -0 is below +0, as in the instructions. Threads meet the same terms in different
// orders, and must all end with one zero.
struct Min {
    template <typename T> static DEVICE void reset(T& x) { set_greatest(x); }
    template <typename T> static DEVICE void add(T& x, T y) {
        x = x == 0 && y == 0 ? -(-x - y) : op::minimum(x, y);
    }
#if __CUDA_ARCH__ >= 800
    static DEVICE void add(float& x, float y) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y)); }
#endif
};

struct Max {
    // The least integer is one below the negated greatest, and -Inf absorbs the one.
    template <typename T> static DEVICE void reset(T& x) { set_greatest(x), x = -x - 1; }
    template <typename T> static DEVICE void add(T& x, T y) {
        x = x == 0 && y == 0 ? x + y : op::maximum(x, y);
    }
#if __CUDA_ARCH__ >= 800
    static DEVICE void add(float& x, float y) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y)); }
#endif
};

// The `x` of the warp's thread whose number differs from this one's in the bits of `mask`.
template <typename T>
DEVICE T exchange(T x, int mask) {
    return __shfl_xor_sync(WHOLE_WARP, x, mask);
}

template <typename T>
DEVICE Complex<T> exchange(Complex<T> x, int mask) {
    return {exchange(x.re, mask), exchange(x.im, mask)};
}

// The `x` of the warp's thread with this number, modulo the size of a warp.
template <typename T>
DEVICE T shuffle(T x, int thread) {
    return __shfl_sync(WHOLE_WARP, x, thread);
}

template <typename T>
DEVICE Complex<T> shuffle(Complex<T> x, int thread) {
    return {shuffle(x.re, thread), shuffle(x.im, thread)};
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

DEVICE char* shared_memory() {
    __shared__ Complex<double> memory[THREADS * STAGE_BYTES / sizeof(Complex<double>)];
    return reinterpret_cast<char*>(memory);
}

// The part of shared memory that the warp of `thread` writes, for one use at a time.
template <typename T>
DEVICE T* stage(u32 thread) {
    return reinterpret_cast<T*>(shared_memory() + thread / WARP * WARP * STAGE_BYTES);
}

// Value number `i` of those that `thread` leaves there.
template <typename T>
DEVICE T& staged(u32 thread, int i = 0) {
    return stage<T>(thread)[i * WARP + thread % WARP];
}

template <typename Op, typename T, int N>
DEVICE void combine_pairs(T (&values)[N], int bit) {
#pragma unroll
    for (int i = 0; i < N; ++i) Op::add(values[i], exchange(values[i], 1 << bit));
}

// Leaves each team's combined values with all its members. The whole block must call this.
template <typename Op, typename T, int N>
DEVICE void combine(T (&values)[N], Team team) {
    if (team.low == 0 && team.high >= WARP_BITS) {
#pragma unroll
        for (int bit = 0; bit < WARP_BITS; ++bit) combine_pairs<Op>(values, bit);
    } else {
#pragma unroll 1
        for (int bit = team.low; bit < min(team.high, WARP_BITS); ++bit) {
            combine_pairs<Op>(values, bit);
        }
    }
    const int split = max(team.low, WARP_BITS);
    if (team.high <= split) return;

    // The members in each warp share out the results of the team's warps, and combine again.
    const u32 warps = 1 << (team.high - split), origin = threadIdx.x & ~((warps - 1) << split);
    const int reader_bits = min(split - team.low, team.high - split);
    const u32 readers = 1 << reader_bits, own = team.member() & (readers - 1);
    constexpr int BATCH = STAGE_BYTES / sizeof(T);
#pragma unroll
    for (int first = 0; first < N; first += BATCH) {
        const int count = min(BATCH, N - first);
#pragma unroll
        for (int i = 0; i < count; ++i) staged<T>(threadIdx.x, i) = values[first + i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < count; ++i) values[first + i] = staged<T>(origin + (own << split), i);
#pragma unroll 1
        for (u32 warp = own + readers; warp < warps; warp += readers) {
#pragma unroll
            for (int i = 0; i < count; ++i) {
                Op::add(values[first + i], staged<T>(origin + (warp << split), i));
            }
        }
        __syncthreads();
    }
#pragma unroll 1
    for (int bit = team.low; bit < team.low + reader_bits; ++bit) combine_pairs<Op>(values, bit);
}

// Returns the sum of `x` over the team's earlier members, or later ones in REVERSE, and sets `all`
// to that over all of them. The whole block must call this.
template <bool REVERSE, typename T>
DEVICE T sum_before(T x, Team team, T& all) {
    const int split = max(team.low, WARP_BITS);
    const u32 rank = REVERSE ? team.size() - 1 - team.member() : team.member();
    const int in_warp = 1 << (min(split, team.high) - team.low), place = rank & (in_warp - 1);
    const int next = REVERSE ? -(1 << team.low) : 1 << team.low;
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        if (distance >= in_warp) break;
        const T earlier = shuffle(x, threadIdx.x - distance * next);
        if (place >= distance) x = op::add(earlier, x);
    }
    const T previous = shuffle(x, threadIdx.x - next);
    T before = place > 0 ? previous : T{};
    all = shuffle(x, threadIdx.x + (in_warp - 1 - place) * next);
    if (team.high <= split) return before;

    const u32 warps = 1 << (team.high - split), origin = threadIdx.x & ~((warps - 1) << split);
    staged<T>(threadIdx.x) = all;
    __syncthreads();
    all = T{};
#pragma unroll 1
    for (u32 warp = 0; warp < warps; ++warp) {
        if (warp == rank >> (split - team.low)) before = op::add(all, before);
        all = op::add(all, staged<T>(origin + ((REVERSE ? warps - 1 - warp : warp) << split)));
    }
    __syncthreads();
    return before;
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
