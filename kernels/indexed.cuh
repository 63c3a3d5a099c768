// The operands that take an index from the program: checks, lookups and scatters.

// A trap would poison the process, so a bad index is recorded and replaced by 0.

struct Bounds {
    Fault* fault;
    u64 first_key;
    u64 length;
    // What is added to a negative index.
    u64 wrap;
};

struct Check {
    const Bounds& bounds;
    const Domain& domain;
    i64 given[LANES];

    DEVICE Check(const Bounds& bounds, const Domain& domain) : bounds(bounds), domain(domain) {}
    DEVICE u64 wrapped(int lane) const { return given[lane] + (given[lane] < 0 ? bounds.wrap : 0); }

    DEVICE i64 get(const Pack&, int lane, int, i64 index) {
        given[lane] = index;
        return wrapped(lane) < bounds.length ? wrapped(lane) : 0;
    }

    // Reporting waits until here, so that no branch comes between the lookups of a pack.
    DEVICE void finish(const Pack& pack) {
        UNROLL for (int lane = 0; lane < LANES; ++lane) {
            if (__builtin_expect(!pack.live[lane] || wrapped(lane) < bounds.length, 1)) continue;
            u64 key = 0;
            UNROLL for (int axis = 0; axis < RANK; ++axis) {
                const int bits = axis == LAST - 1 ? domain.band_bits : 0;
                key *= axis == LAST ? domain.last_length : domain.axes[axis].length << bits;
                key += pack.position(axis, lane);
            }
            report(bounds.fault, bounds.first_key + key, given[lane]);
        }
    }
};

struct Table {
    View<> view;
    i64 stride;

    DEVICE i64 offset(const Pack& pack, int lane, i64 index) const {
        return view.layout.offset(pack, lane) + index * stride;
    }
};

template <typename T, int ALIGN>
struct Lookup {
    const Table& table;

    DEVICE Lookup(const Table& table) : table(table) {}

    // The compiler merges the reads of one chunk.
    DEVICE T get(const Pack& pack, int lane, int field, i64 index) const {
        using C = Chunk<T, ALIGN>;
        const int inside = pack.aligned || pack.live[lane] ? lane : 0;
        const T* const record = static_cast<T*>(table.view.data) + table.offset(pack, inside, index);
        const C chunk = reinterpret_cast<const C*>(record)[field / C::LENGTH];
        return chunk.elements[field % C::LENGTH];
    }
};

// Additions to one element come in any order, and in single precision they flush subnormals to zero.
struct Add {
    template <typename T> static DEVICE void apply(T* sum, T x) { atomicAdd(sum, x); }
    static DEVICE void apply(i64* sum, i64 x) { atomicAdd(reinterpret_cast<u64*>(sum), u64(x)); }

    template <typename T>
    static DEVICE void apply(Complex<T>* sum, Complex<T> x) {
        atomicAdd(&sum->re, x.re);
        atomicAdd(&sum->im, x.im);
    }

    template <typename T, int BYTES>
    static DEVICE void apply(Chunk<T, BYTES>* sum, Chunk<T, BYTES> x) {
        apply(sum->elements, x.elements[0]);
    }
};

template <typename T, int FIELDS, bool PER_ROW>
struct Scatter {
    const Table& table;
    i64 indices[LANES];
    T values[LANES][FIELDS];

    DEVICE Scatter(const Table& table) : table(table) {}
    DEVICE void aim(int lane, i64 index) { indices[lane] = index; }
    DEVICE void put(const Pack&, int lane, int field, T x) { values[lane][field] = x; }

    DEVICE void finish(const Pack& pack) {
        T* const data = static_cast<T*>(table.view.data);
        UNROLL for (int lane = 0; lane < (PER_ROW ? 1 : LANES); ++lane) {
            const i64 offset = table.offset(pack, lane, indices[lane]);
            write<Add, FIELDS, sizeof(T), !PER_ROW>(data, offset, values[lane], pack.live[lane]);
        }
    }
};
