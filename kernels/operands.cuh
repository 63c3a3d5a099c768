// The operands of a fused kernel, as one thread holds them.
//
// The generated code loads a pack, then for each lane gets its inputs and puts its outputs, and
// then stores the pack. An operand has one or more fields. Those of an array are neighbours in
// memory, a record, whose address is a multiple of ALIGN bytes. They move together.

#define UNROLL _Pragma("unroll")

// The widest access that tiles `bytes` bytes.
__host__ DEVICE constexpr int widest_access(int bytes) {
    return bytes % 16 == 0 ? 16 : bytes & -bytes;
}

// The fewest elements that fill whole accesses of BYTES.
template <typename T, int BYTES>
struct alignas(BYTES) Chunk {
    static constexpr int LENGTH = BYTES / widest_access(sizeof(T));
    T elements[LENGTH];
};

// Reads N elements, or gives zeros if they are not `present`.
template <int N, int ALIGN, typename T>
DEVICE void read(T* values, const T* address, bool present) {
    using C = Chunk<T, ALIGN>;
    UNROLL for (int i = 0; i < N; i += C::LENGTH) {
        C chunk = {};
        if (present) chunk = *reinterpret_cast<const C*>(address + i);
        UNROLL for (int j = 0; j < C::LENGTH; ++j) values[i + j] = chunk.elements[j];
    }
}

struct Assign {
    template <typename T> static DEVICE void apply(T* address, const T& x) { *address = x; }
};

// Applies Action to N elements from `data + offset` on, in accesses of ALIGN bytes.
//
// Nothing merges the writes of separate instructions before they reach the second-level cache. So
// where each thread has several narrow ones, a warp trades them through shared memory, and
// neighbouring threads write neighbouring elements.
template <typename Action, int N, int ALIGN, bool TRADES, typename T, typename Index>
DEVICE void write(T* data, Index offset, const T* values, bool live) {
    using C = Chunk<T, ALIGN>;
    constexpr int CHUNKS = N / C::LENGTH, BATCH = STAGE_BYTES / sizeof(C);
    C chunks[CHUNKS];
    UNROLL for (int i = 0; i < N; ++i) chunks[i / C::LENGTH].elements[i % C::LENGTH] = values[i];
    if constexpr (TRADES && CHUNKS > 1 && sizeof(C) < 16) {
        if (__activemask() == WHOLE_WARP) {
            C* const traded = stage<C>(threadIdx.x);
            const u32 thread = threadIdx.x % WARP, writers = __ballot_sync(WHOLE_WARP, live);
            UNROLL for (int first = 0; first < CHUNKS; first += BATCH) {
                const int count = min(BATCH, CHUNKS - first);
                UNROLL for (int i = 0; i < count; ++i) traded[thread * count + i] = chunks[first + i];
                __syncwarp();
                UNROLL for (int i = 0; i < count; ++i) {
                    const u32 turn = i * WARP + thread, owner = turn / count;
                    C* const record = reinterpret_cast<C*>(data + shuffle(offset, owner));
                    if (writers >> owner & 1) Action::apply(record + first + turn % count, traded[turn]);
                }
                __syncwarp();
            }
            return;
        }
    }
    UNROLL for (int i = 0; i < CHUNKS; ++i) {
        if (live) Action::apply(reinterpret_cast<C*>(data + offset) + i, chunks[i]);
    }
}

template <typename... Operands>
DEVICE void load(const Pack& pack, Operands&... operands) {
    if (LANES == 1 || pack.aligned) {
        (operands.template load<true>(pack), ...);
    } else {
        (operands.template load<false>(pack), ...);
    }
}

template <typename... Operands>
DEVICE void store(const Pack& pack, Operands&... operands) {
    if (LANES == 1 || pack.aligned) {
        (operands.template store<true>(pack), ...);
    } else {
        (operands.template store<false>(pack), ...);
    }
}

template <typename T>
struct Number {
    T value;

    DEVICE Number(const Value<T>& argument) { memcpy(&value, argument.words, sizeof(T)); }
    DEVICE T get(const Pack&, int, int) const { return value; }
};

// Every index fits a T.
template <typename T, Stride STRIDE, typename... Edges>
struct Index {
    const Ramp<Edges...>& ramp;

    DEVICE Index(const Ramp<Edges...>& ramp) : ramp(ramp) {}
    DEVICE i64 get(const Pack& pack, int lane, int) const {
        return T(ramp.origin) + T(ramp.layout.template offset<STRIDE>(pack, lane));
    }
};

template <typename... Edges>
struct Inside {
    const Layout<Edges...>& layout;

    DEVICE Inside(const Layout<Edges...>& layout) : layout(layout) {}
    DEVICE bool get(const Pack& pack, int lane, int) const { return layout.contains(pack, lane); }
};

template <typename T, int FIELDS, Stride STRIDE, int ALIGN, typename... Edges>
struct Load {
    static constexpr int RECORDS = STRIDE == ZERO ? 1 : LANES;
    const View<Edges...>& view;
    T values[PACKS][RECORDS * FIELDS];

    DEVICE Load(const View<Edges...>& view) : view(view) {}
    DEVICE T get(const Pack& pack, int lane, int field) const {
        return values[pack.number][lane % RECORDS * FIELDS + field];
    }

    DEVICE const T* address(const Pack& pack, int lane) const {
        return static_cast<T*>(view.data) + view.layout.template offset<STRIDE, FIELDS>(pack, lane);
    }

    template <bool ALIGNED>
    DEVICE void load(const Pack& pack) {
        T* const own = values[pack.number];
        if constexpr (ALIGNED && STRIDE == DENSE && LANES > 1) {
            constexpr int ACCESS = widest_access(sizeof(values[0]));
            read<LANES * FIELDS, ACCESS>(own, address(pack, 0), view.layout.contains(pack, 0));
        } else {
            UNROLL for (int lane = 0; lane < RECORDS; ++lane) {
                const bool present = (ALIGNED || pack.live[lane]) & view.layout.contains(pack, lane);
                read<FIELDS, ALIGN>(own + lane * FIELDS, address(pack, lane), present);
            }
        }
    }

    // Starts to bring a pack into the second-level cache. What neighbouring rows share is there already,
    // and all their requests would queue for the one line.
    DEVICE void prefetch(const Pack& pack) const {
        if (view.layout.numbers[last_kept()] == 0) return;
        if (!pack.live[0] || !view.layout.contains(pack, 0)) return;
        asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address(pack, 0))));
    }
};

template <typename T, int FIELDS, Stride STRIDE, int ALIGN>
struct Store {
    static constexpr int RECORDS = STRIDE == ZERO ? 1 : LANES;
    const View<>& view;
    T values[RECORDS * FIELDS];

    DEVICE Store(const View<>& view) : view(view) {}
    DEVICE void put(const Pack&, int lane, int field, T x) { values[lane * FIELDS + field] = x; }

    template <bool ALIGNED>
    DEVICE void store(const Pack& pack) {
        constexpr bool WHOLE = ALIGNED && STRIDE == DENSE && LANES > 1;
        constexpr int N = WHOLE ? LANES * FIELDS : FIELDS;
        constexpr int ACCESS = WHOLE ? widest_access(sizeof(values)) : ALIGN;
        constexpr bool TRADES = FIELDS > 1 && STRIDE != ZERO;
        UNROLL for (int lane = 0; lane < (WHOLE ? 1 : RECORDS); ++lane) {
            const Offset offset = view.layout.offset<STRIDE, FIELDS>(pack, lane);
            const bool live = pack.live[ALIGNED ? 0 : lane];
            T* const data = static_cast<T*>(view.data);
            write<Assign, N, ACCESS, TRADES>(data, offset, values + lane * FIELDS, live);
        }
    }
};

// What an output is reduced over: the reduced axes, the kept ones, or all.
enum Scope { ALONG, ACROSS, WHOLE };

// A thread's parts of some reductions. It has COPIES of each field, for as many results.
template <typename Op, typename T, int FIELDS, int COPIES>
struct Accumulator {
    T values[COPIES * FIELDS];

    DEVICE void reset() {
        UNROLL for (int i = 0; i < COPIES * FIELDS; ++i) Op::reset(values[i]);
    }

    DEVICE void put(const Pack& pack, int lane, int field, T x) {
        const int copy = (pack.number * LANES + lane) % COPIES;
        if (pack.live[lane]) Op::add(values[copy * FIELDS + field], x);
    }

    DEVICE void merge(Team team) { combine<Op>(values, team); }
};
