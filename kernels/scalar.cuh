// Element types, how a kernel starts, and the functions that CUDA's library lacks or defines otherwise.
// Each function has the value that src/scalar/table.rs or src/scalar/integer.rs gives it.

#define DEVICE __device__ __forceinline__

// Marks an argument that may be indexed at run time without being copied.
#if __CUDA_ARCH__ >= 700
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif

using i64 = long long;
using u64 = unsigned long long;
using u32 = unsigned;

// The condition of the loop's step that a launch belongs to, if the host has not read it yet, or null.
using Guard = const bool*;

// Ends a kernel whose guard has failed. It comes before any use of memory: from Hopper on, a kernel may be
// launched while the one before it still runs, and waits here for that one's results.
DEVICE void enter(Guard guard) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
    // Behind a branch that it can see, the compiler may leave a large kernel's maps in local memory.
    asm volatile("{ .reg .pred p; .reg .b16 holds; mov.b16 holds, 1; setp.ne.u64 p, %0, 0;"
                 "  @p ld.global.u8 holds, [%0]; setp.eq.b16 p, holds, 0; @p exit; }" :: "l"(guard) : "memory");
}

template <typename T>
struct alignas(2 * sizeof(T)) Complex {
    T re, im;
};

namespace op {

// Floats.
template <typename T> DEVICE T sign(T x) { return x > 0 ? T(1) : x < 0 ? T(-1) : x; }
template <typename T> DEVICE T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <typename T> DEVICE T maximum(T a, T b) { return a > b || a != a ? a : b; }

// The product of the chain rule, in which an exact zero beats Inf and NaN.
template <typename T>
DEVICE T chain(T a, T b) {
    const T product = a * b;
    return (product != product) & ((a == 0) | (b == 0)) ? T(0) : product;
}

// The hardware's conversion saturates, as Rust's does, but takes NaN to the least integer.
DEVICE i64 to_integer(float x) { return x != x ? 0 : __float2ll_rz(x); }
DEVICE i64 to_integer(double x) { return x != x ? 0 : __double2ll_rz(x); }

// Integers wrap, which C++ promises for unsigned types only.
template <typename T> DEVICE T add(T a, T b) { return a + b; }
DEVICE i64 add(i64 a, i64 b) { return u64(a) + u64(b); }
DEVICE i64 sub(i64 a, i64 b) { return u64(a) - u64(b); }
DEVICE i64 mul(i64 a, i64 b) { return u64(a) * u64(b); }
DEVICE i64 rem(i64 a, i64 b) { return b == 0 || b == -1 ? 0 : a % b; }
DEVICE i64 neg(i64 x) { return sub(0, x); }
DEVICE i64 quotient(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? neg(a) : a / b; }
DEVICE i64 abs(i64 x) { return x < 0 ? neg(x) : x; }
DEVICE i64 shift_right(i64 a, i64 b) { return u64(a) >> (b & 63); }

template <typename T>
DEVICE Complex<T> add(Complex<T> a, Complex<T> b) {
    return {a.re + b.re, a.im + b.im};
}

// Threefry-2x32 with 20 rounds. Word 0 is the low half.
DEVICE i64 threefry(i64 key, i64 counter) {
    const int rotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
    const u32 k0 = u32(key), k1 = u32(u64(key) >> 32);
    const u32 schedule[3] = {k0, k1, k0 ^ k1 ^ 0x1BD11BDA};
    u32 x0 = u32(counter) + k0, x1 = u32(u64(counter) >> 32) + k1;
#pragma unroll
    for (int block = 1; block <= 5; ++block) {
#pragma unroll
        for (int turn = 0; turn < 4; ++turn) {
            const int bits = rotations[(block - 1) % 2][turn];
            x0 += x1;
            x1 = (x1 << bits | x1 >> (32 - bits)) ^ x0;
        }
        x0 += schedule[block % 3];
        x1 += schedule[(block + 1) % 3] + block;
    }
    return u64(x0) | u64(x1) << 32;
}

}  // namespace op
