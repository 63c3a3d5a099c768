// The domain of a fused kernel, a thread's place in it, and the maps from there to memory.
//
// A thread works on packs of up to LANES positions along the last axis, and holds PACKS of them at
// once. Packs are numbered by an outer index, over the kept axes, and an inner one, over the
// reduced axes.
//
// The generated code defines RANK, LANES, PACKS, the bit mask REDUCED, and the signed and unsigned
// types Offset and Count. src/backend/cuda/launch/fused.rs fills in the structs that are arguments,
// each of which takes whole 8-byte words.

__host__ DEVICE constexpr bool is_reduced(int axis) { return REDUCED >> axis & 1; }

constexpr int LAST = RANK - 1;

// The axis along which neighbouring rows lie.
__host__ DEVICE constexpr int last_kept() {
    int axis = LAST;
    while (axis > 0 && is_reduced(axis)) --axis;
    return axis;
}

struct Axis {
    // Counted in packs on the last axis, and in bands on the one before.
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
    unsigned short aligned;
    // The base-2 logarithm of how many lines make a band. Neighbouring outer indices go across a band
    // first, so that a warp uses whole sectors of a transposed operand too. Nothing is reduced along axes then.
    unsigned short band_bits;
    // The base-2 logarithm of how many threads of a block share an outer index.
    u32 team_bits;
    // One for the whole grid, then one for each of its columns.
    u32* tickets;
};

struct Pack {
    // The position of lane 0, which is in the domain if anything is loaded.
    Offset at[RANK];
    // From one lane to the next.
    Offset step;
    bool aligned;
    // Lanes that are not live write nothing, add nothing and report nothing.
    bool live[LANES];
    // Which of the thread's packs this is.
    int number;

    DEVICE Offset position(int axis, int lane) const {
        return at[axis] + (axis == LAST ? lane * step : 0);
    }

    // Sets the reduced axes from an inner index, or the kept ones from an outer index.
    template <bool INNER>
    DEVICE void move(const Domain& domain, Count index) {
        constexpr u32 AXES = INNER ? REDUCED : ~REDUCED;
        const int bits = REDUCED == 0 && RANK > 1 ? domain.band_bits : 0;
        const Count line = index & ((1 << bits) - 1);
        index >>= bits;
#pragma unroll
        for (int axis = LAST; axis >= 0; --axis) {
            if (is_reduced(axis) != INNER) continue;
            const bool slowest = (AXES & ((1u << axis) - 1)) == 0;
            const Count rest = slowest ? 0 : domain.axes[axis].divide(index);
            at[axis] = index - rest * Count(domain.axes[axis].length);
            if (axis == LAST - 1) at[axis] = at[axis] << bits | line;
            index = rest;
        }
        if (is_reduced(LAST) != INNER) return;
        at[LAST] *= aligned ? LANES : 1;
        step = aligned ? 1 : Offset(domain.axes[LAST].length);
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            live[lane] = lane == 0 || position(LAST, lane) < Offset(domain.last_length);
        }
    }
};

// What is known of a map along the last axis. It is constant, or an aligned pack is one run of
// memory that no edge divides, or nothing is known.
enum Stride { ZERO, DENSE, ANY };

// The edges of a map. Each has two numbers: the first position past it, and its jump.
template <int AXIS>
struct Start {
    static DEVICE Offset jump(const Pack&, int, const Offset*) { return 0; }
    static DEVICE bool admits(const Pack& pack, int lane, const Offset* edge) {
        return pack.position(AXIS, lane) >= edge[0];
    }
};

template <int AXIS>
struct End {
    static DEVICE Offset jump(const Pack&, int, const Offset*) { return 0; }
    static DEVICE bool admits(const Pack& pack, int lane, const Offset* edge) {
        return pack.position(AXIS, lane) < edge[0];
    }
};

template <int AXIS>
struct Jump {
    static DEVICE Offset jump(const Pack& pack, int lane, const Offset* edge) {
        return pack.position(AXIS, lane) >= edge[0] ? edge[1] : 0;
    }
    static DEVICE bool admits(const Pack&, int, const Offset*) { return true; }
};

template <typename... Edges>
struct alignas(8) Layout {
    // The strides, then the numbers of the edges.
    Offset numbers[RANK + 2 * sizeof...(Edges)];

    // DENSE says that the last stride is FIELDS.
    template <Stride STRIDE = ANY, int FIELDS = 1>
    DEVICE Offset offset(const Pack& pack, int lane) const {
        Offset sum = 0;
#pragma unroll
        for (int axis = 0; axis < LAST; ++axis) sum += pack.at[axis] * numbers[axis];
        [[maybe_unused]] const Offset* edge = numbers + RANK;
        ((sum += Edges::jump(pack, lane, edge), edge += 2), ...);
        const Offset stride = STRIDE == ZERO ? 0 : STRIDE == DENSE ? FIELDS : numbers[LAST];
        return sum + pack.position(LAST, lane) * stride;
    }

    DEVICE bool contains(const Pack& pack, int lane) const {
        bool inside = true;
        [[maybe_unused]] const Offset* edge = numbers + RANK;
        ((inside &= Edges::admits(pack, lane, edge), edge += 2), ...);
        return inside;
    }
};

template <typename... Edges>
struct View {
    void* data;
    Layout<Edges...> layout;
};

template <typename... Edges>
struct Ramp {
    i64 origin;
    Layout<Edges...> layout;
};

// An argument that is passed by value.
template <typename T>
struct Value {
    u64 words[(sizeof(T) + 7) / 8];
};

// Where reductions go, and where blocks that share one leave their parts of it.
template <int FIELDS>
struct Results {
    void* partials;
    View<> views[FIELDS];
};
