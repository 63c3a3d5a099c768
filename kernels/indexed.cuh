// Gather and scatter-add. The generated code defines Element, RANK and SCATTERS.
//
// A trap would poison the process, so an index that is out of range is skipped and recorded.

// All zero until something goes wrong.
struct Fault {
    // One more than the number of the first step that failed, and its first bad index.
    u64 step;
    i64 index;
    // The complement of the first bad position, so that the first is the greatest.
    u64 position;
};

template <typename T>
struct Strided {
    T* data;
    i64 strides[RANK];

    DEVICE T* at(const u64 (&position)[RANK]) const {
        i64 offset = 0;
#pragma unroll
        for (int axis = 0; axis < RANK; ++axis) offset += i64(position[axis]) * strides[axis];
        return data + offset;
    }
};

struct Arguments {
    u64 dims[RANK], count;
    Strided<Element> dense;
    Strided<const i64> indices;
    Strided<Element> table;
    i64 stride, length;
    u64 wraps, step;
    Fault* fault;
    u32* ticket;

    DEVICE void locate(u64 flat, u64 (&position)[RANK]) const {
#pragma unroll
        for (int axis = RANK - 1; axis > 0; --axis) {
            const u64 rest = flat / dims[axis];
            position[axis] = flat - rest * dims[axis];
            flat = rest;
        }
        position[0] = flat;
    }
};

// Additions to one entry come in any order, and in single precision they flush subnormals to zero.
template <typename T>
DEVICE void accumulate(T* sum, T x) {
    atomicAdd(sum, x);
}

DEVICE void accumulate(i64* sum, i64 x) { atomicAdd(reinterpret_cast<u64*>(sum), u64(x)); }

template <typename T>
DEVICE void accumulate(Complex<T>* sum, Complex<T> x) {
    atomicAdd(&sum->re, x.re);
    atomicAdd(&sum->im, x.im);
}

// Moves one element. `entry` is null if the index is bad.
template <typename T>
DEVICE void transfer(T* dense, T* entry) {
    if constexpr (SCATTERS) {
        if (entry) accumulate(entry, *dense);
    } else {
        *dense = entry ? *entry : T{};
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments a) {
    u64 position[RANK];
    const u64 threads = u64(gridDim.x) * THREADS;
    for (u64 flat = u64(blockIdx.x) * THREADS + threadIdx.x; flat < a.count; flat += threads) {
        a.locate(flat, position);
        const i64 given = *a.indices.at(position);
        const i64 index = given < 0 && a.wraps ? given + a.length : given;
        const bool good = 0 <= index && index < a.length;
        if (!good) atomicMax(&a.fault->position, ~flat);
        transfer(a.dense.at(position), good ? a.table.at(position) + index * a.stride : nullptr);
    }
    if (arrives_last(a.ticket, gridDim.x) && threadIdx.x == 0) {
        if (a.fault->position == 0 || a.fault->step != 0) return;
        a.locate(~a.fault->position, position);
        a.fault->step = a.step + 1;
        a.fault->index = *a.indices.at(position);
    }
}
