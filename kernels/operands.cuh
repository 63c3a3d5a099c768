// The operands of a fused kernel, as one thread holds them. `operand[lane]` is what the scalar
// function takes or sets, and the other methods are the stages of sweep.cuh.

// What an operand is reduced over.
enum Scope { NONE, AXES, WHOLE };

struct Operand {
    static constexpr Scope SCOPE = NONE;
    template <bool ALIGNED> DEVICE void load(const Pack&) {}
    template <bool ALIGNED> DEVICE void store(const Pack&) {}
    DEVICE void absorb(int) {}
};

// A pack's elements, aligned so that they move in as few accesses as possible.
template <typename T, int BYTES = sizeof(T) * LANES>
struct alignas(BYTES % 16 == 0 ? 16 : BYTES & -BYTES) Lanes {
    T lane[LANES];
};

template <typename T>
struct Number : Operand {
    T value;

    DEVICE Number(const Value<T>& argument) { memcpy(&value, argument.words, sizeof(T)); }
    DEVICE T operator[](int) const { return value; }
};

struct Index : Operand {
    const Ramp ramp;
    i64 values[LANES];

    DEVICE Index(const Ramp& ramp) : ramp(ramp) {}
    DEVICE i64 operator[](int lane) const { return values[lane]; }

    template <bool ALIGNED>
    DEVICE void load(const Pack& pack) {
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            values[lane] = ramp.origin + ramp.layout.offset<ANY>(pack, lane);
        }
    }
};

template <typename T, Stride STRIDE>
struct Array : Operand {
    const View view;
    Lanes<T> values;

    DEVICE Array(const View& view) : view(view) {}
    DEVICE T& operator[](int lane) { return values.lane[STRIDE == ZERO ? 0 : lane]; }

    DEVICE T* address(const Pack& pack, int lane) const {
        return static_cast<T*>(view.data) + view.layout.offset<STRIDE>(pack, lane);
    }
};

template <typename T, Stride STRIDE>
struct Load : Array<T, STRIDE> {
    using Array<T, STRIDE>::Array;

    template <bool ALIGNED>
    DEVICE void load(const Pack& pack) {
        if constexpr (ALIGNED && STRIDE == UNIT) {
            this->values = *reinterpret_cast<const Lanes<T>*>(this->address(pack, 0));
        } else {
#pragma unroll
            for (int lane = 0; lane < (STRIDE == ZERO ? 1 : LANES); ++lane) {
                (*this)[lane] = ALIGNED || pack.live[lane] ? *this->address(pack, lane) : T{};
            }
        }
    }
};

template <typename T, Stride STRIDE>
struct Store : Array<T, STRIDE> {
    using Array<T, STRIDE>::Array;

    template <bool ALIGNED>
    DEVICE void store(const Pack& pack) {
        if constexpr (ALIGNED && STRIDE == UNIT) {
            *reinterpret_cast<Lanes<T>*>(this->address(pack, 0)) = this->values;
        } else {
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) {
                if (ALIGNED || pack.live[lane]) *this->address(pack, lane) = (*this)[lane];
            }
        }
    }
};

// Combines an output along the reduced axes, or over the whole domain.
template <typename Op, typename T, Scope OVER>
struct Reduce : Operand {
    static constexpr Scope SCOPE = OVER;
    // Lanes have their own results where they lie along a kept axis.
    static constexpr int RESULTS = OVER == AXES && !is_reduced(LAST) ? LANES : 1;

    const View view;
    T latest;
    T results[RESULTS];
    T* partials;

    DEVICE Reduce(const View& view) : view(view) {}
    DEVICE T& operator[](int) { return latest; }
    DEVICE void absorb(int lane) { Op::add(results[lane % RESULTS], latest); }
    DEVICE void merge(Team team) { combine<Op>(results, team); }

    DEVICE void reset() {
#pragma unroll
        for (int i = 0; i < RESULTS; ++i) Op::reset(results[i]);
    }

    // Takes room for `count` partial results from `scratch`, and may fill number `index`.
    DEVICE void deposit(char*& scratch, u32 count, u32 index, bool fill) {
        partials = reinterpret_cast<T*>(scratch);
        scratch += (count * sizeof(results) + 15) / 16 * 16;
        if (!fill) return;
#pragma unroll
        for (int i = 0; i < RESULTS; ++i) partials[index * RESULTS + i] = results[i];
    }

    DEVICE void collect(u32 index) {
#pragma unroll
        for (int i = 0; i < RESULTS; ++i) Op::add(results[i], partials[index * RESULTS + i]);
    }

    DEVICE void write(const Pack& pack) {
#pragma unroll
        for (int i = 0; i < RESULTS; ++i) {
            const Offset offset = OVER == WHOLE ? 0 : view.layout.offset<ANY>(pack, i);
            if (i == 0 || pack.live[i]) static_cast<T*>(view.data)[offset] = results[i];
        }
    }
};
