// The domain of a fused kernel, and a thread's place in it.
//
// A thread works on a pack of up to LANES positions along the last axis. Packs are numbered by an
// outer index, over the kept axes, and an inner one, over the reduced axes.
//
// The generated code defines RANK, LANES, the bit mask REDUCED, and the signed and unsigned types
// Offset and Count. src/backend/cuda/fused.rs fills in the structs that are arguments.

__host__ DEVICE constexpr bool is_reduced(int axis) { return REDUCED >> axis & 1; }

constexpr int LAST = RANK - 1;

struct Axis {
    // Counted in packs on the last axis.
    u64 length;
    // For 32-bit n, n / length is (n + the high half of n * multiplier) >> shift.
    u32 multiplier, shift;

    DEVICE u32 divide(u32 n) const { return (__umulhi(n, multiplier) + n) >> shift; }
    DEVICE u64 divide(u64 n) const { return n / length; }
};

struct Domain {
    Axis axes[RANK];
    u64 last_length;
    u64 outer, inner;
    // Whether every pack is whole and aligned, so that its lanes can be neighbours that move
    // together. Otherwise they lie evenly spread, and neighbouring threads coalesce.
    u32 aligned;
    // The base-2 logarithm of how many threads of a block share an outer index.
    u32 team_bits;
    // Where blocks leave partial results for the last one.
    char* scratch;
    // One for the totals, then one for each column of the grid.
    u32* tickets;

    // Neighbouring threads go along the last axis, whether it is reduced or kept.
    DEVICE Team team() const {
        const int bits = REDUCED ? team_bits : 0;
        return is_reduced(LAST) ? Team{0, bits} : Team{THREAD_BITS - bits, THREAD_BITS};
    }
};

struct Pack {
    // The position of lane 0.
    Offset at[RANK];
    // From one lane to the next.
    Offset step;
    bool live[LANES];

    // Sets the reduced axes from an inner index, or the kept ones from an outer index.
    template <bool INNER>
    DEVICE void move(const Domain& domain, Count index) {
        constexpr u32 AXES = INNER ? REDUCED : ~REDUCED;
#pragma unroll
        for (int axis = LAST; axis >= 0; --axis) {
            if (is_reduced(axis) != INNER) continue;
            const bool slowest = (AXES & ((1u << axis) - 1)) == 0;
            const Count rest = slowest ? 0 : domain.axes[axis].divide(index);
            at[axis] = index - rest * Count(domain.axes[axis].length);
            index = rest;
        }
        if (is_reduced(LAST) != INNER) return;
        at[LAST] *= domain.aligned ? LANES : 1;
        step = domain.aligned ? 1 : Offset(domain.axes[LAST].length);
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            live[lane] = lane == 0 || at[LAST] + lane * step < Offset(domain.last_length);
        }
    }
};

// What is known of an operand's stride along the last axis.
enum Stride { ZERO, UNIT, ANY };

struct Layout {
    i64 strides[RANK];

    template <Stride STRIDE>
    DEVICE Offset offset(const Pack& pack, int lane) const {
        Offset sum = 0;
#pragma unroll
        for (int axis = 0; axis < LAST; ++axis) sum += pack.at[axis] * Offset(strides[axis]);
        const Offset stride = STRIDE == ZERO ? 0 : STRIDE == UNIT ? 1 : Offset(strides[LAST]);
        return sum + (pack.at[LAST] + lane * pack.step) * stride;
    }
};

struct View {
    void* data;
    Layout layout;
};

struct Ramp {
    i64 origin;
    Layout layout;
};

// An argument that is passed by value. Like every other, it fills whole 8-byte words.
template <typename T>
struct Value {
    u64 words[(sizeof(T) + 7) / 8];
};
