// A dual number as plain data: the twin of `dualcast::Dual<T, N>`. This header needs no other.

#ifndef DUALCAST_DUAL_CUH
#define DUALCAST_DUAL_CUH

template <typename T, int N>
struct Dual {
    T value;
    T partials[N];
};

static_assert(sizeof(Dual<float, 1>) == 8 && sizeof(Dual<float, 4>) == 20, "no padding");
static_assert(sizeof(Dual<double, 1>) == 16 && sizeof(Dual<double, 4>) == 40, "no padding");
static_assert(alignof(Dual<float, 3>) == 4 && alignof(Dual<double, 3>) == 8, "aligned as T is");

#endif
