// A dual number as plain data: the twin of `dualcast::Dual<T, N>`. This header needs no other.

#ifndef DUALCAST_DUAL_CUH
#define DUALCAST_DUAL_CUH

namespace dualcast {
template <typename T, int N>
struct Dual {
    T value;
    T partials[N];
};
}  // namespace dualcast
using dualcast::Dual;

static_assert(sizeof(Dual<float, 1>) == 8 && sizeof(Dual<float, 4>) == 20, "no padding");
static_assert(sizeof(Dual<double, 1>) == 16 && sizeof(Dual<double, 4>) == 40, "no padding");
static_assert(alignof(Dual<float, 3>) == 4 && alignof(Dual<double, 3>) == 8, "aligned as T is");

#endif

// ---- Arithmetic, for your own kernels
//
//     const auto x = dualcast::variable<2>(3.0f, 0), y = dualcast::variable<2>(4.0f, 1);
//     const Dual<float, 2> z = x > 0 ? 2 * hypot(x, y) + 1 : swish(y);
//
// T is float, double or another Dual. Functions have Rust's names (ln, ln_1p, exp_m1, powf, abs)
// and the values and slopes of Rust's duals. For a float or a double, write dualcast::swish(x).
// Either operand may be a plain number, which is rounded to the dual's precision. Comparisons look
// at values only. In the chain rule an exact zero beats Inf and NaN.

#if defined(__CUDACC__) && !defined(DUALCAST_DUAL_ARITHMETIC)
#define DUALCAST_DUAL_ARITHMETIC

#define DUALCAST_INLINE __device__ __forceinline__
#define DUALCAST_ANY template <typename T> DUALCAST_INLINE
#define DUALCAST_DUAL template <typename T, int N> DUALCAST_INLINE

namespace dualcast {

// A constant of the first argument's type.
DUALCAST_INLINE float like(float, double value) { return float(value); }
DUALCAST_INLINE double like(double, double value) { return value; }
DUALCAST_DUAL Dual<T, N> like(Dual<T, N> x, double value) { return {like(x.value, value), {}}; }

// A dual whose partials are all zero.
template <int N, typename T>
DUALCAST_INLINE Dual<T, N> constant(T value) {
    return {value, {}};
}

// A dual with slope 1 in direction `index`, and 0 in the others.
template <int N, typename T>
DUALCAST_INLINE Dual<T, N> variable(T value, int index) {
    Dual<T, N> x = {value, {}};
    for (int k = 0; k < N; ++k) x.partials[k] = like(value, k == index);
    return x;
}

// The machine functions that CUDA's own library lacks or defines otherwise.
namespace op {
DUALCAST_ANY T sign(T x) { return x > 0 ? T(1) : x < 0 ? T(-1) : x; }
DUALCAST_ANY T minimum(T a, T b) { return a < b || a != a ? a : b; }
DUALCAST_ANY T maximum(T a, T b) { return a > b || a != a ? a : b; }
DUALCAST_ANY T chain(T a, T b) { return (a * b != a * b) & ((a == 0) | (b == 0)) ? T(0) : a * b; }
}  // namespace op

DUALCAST_INLINE double infinity() { return __longlong_as_double(0x7ff0000000000000ll); }

DUALCAST_DUAL Dual<T, N> operator-(Dual<T, N> x) {
    x.value = -x.value;
    for (int k = 0; k < N; ++k) x.partials[k] = -x.partials[k];
    return x;
}

DUALCAST_DUAL Dual<T, N> add(Dual<T, N> a, Dual<T, N> b) {
    a.value += b.value;
    for (int k = 0; k < N; ++k) a.partials[k] += b.partials[k];
    return a;
}

DUALCAST_DUAL Dual<T, N> add(Dual<T, N> a, double b) {
    a.value += like(a.value, b);
    return a;
}

DUALCAST_DUAL Dual<T, N> add(double a, Dual<T, N> b) { return add(b, a); }
template <typename A, typename B> DUALCAST_INLINE auto sub(A a, B b) { return add(a, -b); }

#define DUALCAST_OPERATOR(symbol, name)                                                          \
    DUALCAST_DUAL Dual<T, N> operator symbol(Dual<T, N> a, Dual<T, N> b) { return name(a, b); }  \
    DUALCAST_DUAL Dual<T, N> operator symbol(Dual<T, N> a, double b) { return name(a, b); }      \
    DUALCAST_DUAL Dual<T, N> operator symbol(double a, Dual<T, N> b) { return name(a, b); }      \
    template <typename T, int N, typename B>                                                     \
    DUALCAST_INLINE Dual<T, N>& operator symbol##=(Dual<T, N>& a, B b) { return a = a symbol b; }

DUALCAST_OPERATOR(+, add)
DUALCAST_OPERATOR(-, sub)
DUALCAST_OPERATOR(*, mul)
DUALCAST_OPERATOR(/, div)
DUALCAST_OPERATOR(%, rem)

#define DUALCAST_COMPARISON(symbol)                                                                \
    DUALCAST_DUAL bool operator symbol(Dual<T, N> a, Dual<T, N> b) {                               \
        return a.value symbol b.value;                                                             \
    }                                                                                              \
    DUALCAST_DUAL bool operator symbol(Dual<T, N> a, double b) { return a symbol like(a, b); }     \
    DUALCAST_DUAL bool operator symbol(double a, Dual<T, N> b) { return like(b, a) symbol b; }

DUALCAST_COMPARISON(<)
DUALCAST_COMPARISON(<=)
DUALCAST_COMPARISON(>)
DUALCAST_COMPARISON(>=)
DUALCAST_COMPARISON(==)
DUALCAST_COMPARISON(!=)

// A machine function of one or two plain numbers, from its spellings in float and in double.
#define DUALCAST_SPELL_1(name, single, wide)                \
    DUALCAST_INLINE float name(float x) { return single; }  \
    DUALCAST_INLINE double name(double x) { return wide; }
#define DUALCAST_SPELL_2(name, single, wide)                         \
    DUALCAST_INLINE float name(float a, float b) { return single; }  \
    DUALCAST_INLINE double name(double a, double b) { return wide; }

// A function of a dual, from its slope at x, where its value is y.
#define DUALCAST_RULE_1(name, slope)               \
    DUALCAST_DUAL Dual<T, N> name(Dual<T, N> u) {  \
        const T x = u.value, y = name(x);          \
        return carried(y, slope, u);               \
    }

// A function of two duals, or of a dual and a number, from its slopes at (a, b).
#define DUALCAST_RULE_2(name, by_a, by_b)                                               \
    DUALCAST_DUAL Dual<T, N> name(Dual<T, N> u, Dual<T, N> v) {                         \
        const T a = u.value, b = v.value, y = name(a, b);                               \
        u = add(carried(y, by_a, u), carried(y, by_b, v));                              \
        u.value = y;                                                                    \
        return u;                                                                       \
    }                                                                                   \
    DUALCAST_DUAL Dual<T, N> name(Dual<T, N> u, double v) {                             \
        const T a = u.value, b = like(a, v), y = name(a, b);                            \
        return carried(y, by_a, u);                                                     \
    }                                                                                   \
    DUALCAST_DUAL Dual<T, N> name(double u, Dual<T, N> v) {                             \
        const T b = v.value, a = like(b, u), y = name(a, b);                            \
        return carried(y, by_b, v);                                                     \
    }

// The chain rule: `value`, with `slope` times each partial of `from`.
DUALCAST_DUAL Dual<T, N> carried(T value, T slope, Dual<T, N> from);

// ---- Generated from src/scalar/table.rs by: UPDATE_HEADER=1 cargo test --lib dual_header

DUALCAST_SPELL_1(abs, ::fabsf(x), ::fabs(x))
DUALCAST_SPELL_1(sign, op::sign(x), op::sign(x))
DUALCAST_SPELL_1(floor, ::floorf(x), ::floor(x))
DUALCAST_SPELL_1(ceil, ::ceilf(x), ::ceil(x))
DUALCAST_SPELL_1(round, ::roundf(x), ::round(x))
DUALCAST_SPELL_1(trunc, ::truncf(x), ::trunc(x))
DUALCAST_SPELL_1(sqrt, ::sqrtf(x), ::sqrt(x))
DUALCAST_SPELL_1(cbrt, ::cbrtf(x), ::cbrt(x))
DUALCAST_SPELL_1(exp, ::expf(x), ::exp(x))
DUALCAST_SPELL_1(exp2, ::exp2f(x), ::exp2(x))
DUALCAST_SPELL_1(exp_m1, ::expm1f(x), ::expm1(x))
DUALCAST_SPELL_1(ln, ::logf(x), ::log(x))
DUALCAST_SPELL_1(log2, ::log2f(x), ::log2(x))
DUALCAST_SPELL_1(log10, ::log10f(x), ::log10(x))
DUALCAST_SPELL_1(ln_1p, ::log1pf(x), ::log1p(x))
DUALCAST_SPELL_1(sin, ::sinf(x), ::sin(x))
DUALCAST_SPELL_1(cos, ::cosf(x), ::cos(x))
DUALCAST_SPELL_1(tan, ::tanf(x), ::tan(x))
DUALCAST_SPELL_1(asin, ::asinf(x), ::asin(x))
DUALCAST_SPELL_1(acos, ::acosf(x), ::acos(x))
DUALCAST_SPELL_1(atan, ::atanf(x), ::atan(x))
DUALCAST_SPELL_1(sinh, ::sinhf(x), ::sinh(x))
DUALCAST_SPELL_1(cosh, ::coshf(x), ::cosh(x))
DUALCAST_SPELL_1(tanh, ::tanhf(x), ::tanh(x))
DUALCAST_SPELL_1(asinh, ::asinhf(x), ::asinh(x))
DUALCAST_SPELL_1(acosh, ::acoshf(x), ::acosh(x))
DUALCAST_SPELL_1(atanh, ::atanhf(x), ::atanh(x))
DUALCAST_SPELL_1(erf, ::erff(x), ::erf(x))
DUALCAST_SPELL_1(erfc, ::erfcf(x), ::erfc(x))
DUALCAST_SPELL_2(mul, a * b, a * b)
DUALCAST_SPELL_2(div, a / b, a / b)
DUALCAST_SPELL_2(rem, ::fmodf(a, b), ::fmod(a, b))
DUALCAST_SPELL_2(chain, op::chain(a, b), op::chain(a, b))
DUALCAST_SPELL_2(powf, ::powf(a, b), ::pow(a, b))
DUALCAST_SPELL_2(atan2, ::atan2f(a, b), ::atan2(a, b))
DUALCAST_SPELL_2(hypot, ::hypotf(a, b), ::hypot(a, b))
DUALCAST_SPELL_2(minimum, op::minimum(a, b), op::minimum(a, b))
DUALCAST_SPELL_2(maximum, op::maximum(a, b), op::maximum(a, b))
DUALCAST_SPELL_2(copysign, ::copysignf(a, b), ::copysign(a, b))

DUALCAST_ANY T abs2(T x) { return x * x; }
DUALCAST_ANY T recip(T x) { return like(x, 1.0) / x; }
DUALCAST_ANY T sigmoid(T x) {
    const auto v0 = exp(-abs(x));
    const auto v1 = like(x, 1.0) / (v0 + like(x, 1.0));
    return x < like(x, 0.0) ? (v0 * v1) : v1;
}
DUALCAST_ANY T softplus(T x) { return (x <= like(x, 0.0) ? like(x, 0.0) : x) + ln_1p(exp(-abs(x))); }
DUALCAST_ANY T swish(T x) {
    const auto v0 = exp(-abs(x));
    const auto v1 = like(x, 1.0) / (v0 + like(x, 1.0));
    return chain(x, x < like(x, 0.0) ? (v0 * v1) : v1);
}
DUALCAST_ANY T gelu(T x) {
    const auto v0 = x * like(x, -0.7071067811865476);
    const auto v1 = chain(x, erfc(v0) * like(x, 0.5));
    const auto v2 = floor(x * like(x, 128.0)) * like(x, 0.0078125);
    return abs(x + like(x, 21.0)) < like(x, 20.0) ? copysign(v1 + (v1 * ((((v0 + (v2 * like(x, 0.70703125))) + (like(x, 0.70703125) * (x - v2))) + (x * like(x, 7.55311865475244e-5))) * (v0 + v0))), x) : v1;
}
DUALCAST_ANY T relu(T x) { return x <= like(x, 0.0) ? like(x, 0.0) : x; }
DUALCAST_ANY T bell(T x) {
    const auto v0 = exp(-abs(x));
    const auto v1 = like(x, 1.0) / (v0 + like(x, 1.0));
    return v1 * (v0 * v1);
}

DUALCAST_RULE_1(abs, sign(x))
DUALCAST_RULE_1(abs2, x + x)
DUALCAST_RULE_1(sign, like(x, 0.0))
DUALCAST_RULE_1(floor, like(x, 0.0))
DUALCAST_RULE_1(ceil, like(x, 0.0))
DUALCAST_RULE_1(round, like(x, 0.0))
DUALCAST_RULE_1(trunc, like(x, 0.0))
DUALCAST_RULE_1(recip, -(y * y))
DUALCAST_RULE_1(sqrt, like(x, 0.5) / (y + like(x, 0.0)))
DUALCAST_RULE_1(cbrt, like(x, 1.0) / (y * (y * like(x, 3.0))))
DUALCAST_RULE_1(exp, y)
DUALCAST_RULE_1(exp2, y * like(x, 0.6931471805599453))
DUALCAST_RULE_1(exp_m1, exp(x))
DUALCAST_RULE_1(ln, recip(x))
DUALCAST_RULE_1(log2, like(x, 1.4426950408889634) / x)
DUALCAST_RULE_1(log10, like(x, 0.4342944819032518) / x)
DUALCAST_RULE_1(ln_1p, recip(x + like(x, 1.0)))
DUALCAST_RULE_1(sin, cos(x))
DUALCAST_RULE_1(cos, -sin(x))
DUALCAST_RULE_1(tan, (y * y) + like(x, 1.0))
DUALCAST_RULE_1(asin, like(x, 1.0) / sqrt((like(x, 1.0) - x) * (x + like(x, 1.0))))
DUALCAST_RULE_1(acos, like(x, -1.0) / sqrt((like(x, 1.0) - x) * (x + like(x, 1.0))))
DUALCAST_RULE_1(atan, recip((x * x) + like(x, 1.0)))
DUALCAST_RULE_1(sinh, cosh(x))
DUALCAST_RULE_1(cosh, sinh(x))
DUALCAST_RULE_1(tanh, bell(x + x) * like(x, 4.0))
DUALCAST_RULE_1(asinh, recip(hypot(x, like(x, 1.0))))
DUALCAST_RULE_1(acosh, recip(sqrt(x - like(x, 1.0)) * sqrt(x + like(x, 1.0))))
DUALCAST_RULE_1(atanh, recip((like(x, 1.0) - x) * (x + like(x, 1.0))))
DUALCAST_RULE_1(erf, exp(-abs2(x)) * like(x, 1.1283791670955126))
DUALCAST_RULE_1(erfc, exp(-abs2(x)) * like(x, -1.1283791670955126))
DUALCAST_RULE_1(sigmoid, bell(x))
DUALCAST_RULE_1(softplus, sigmoid(x))
DUALCAST_RULE_1(swish, sigmoid(x) + chain(x, bell(x)))
DUALCAST_RULE_1(gelu, (erfc(x * like(x, -0.7071067811865476)) * like(x, 0.5)) + chain(x, exp(abs2(x) * like(x, -0.5)) * like(x, 0.3989422804014327)))
DUALCAST_RULE_1(relu, x <= like(x, 0.0) ? like(x, 0.0) : like(x, 1.0))
DUALCAST_RULE_1(bell, y * (like(x, 1.0) - (sigmoid(x) * like(x, 2.0))))
DUALCAST_RULE_2(mul,
    b,
    a)
DUALCAST_RULE_2(div,
    recip(b),
    -(y / b))
DUALCAST_RULE_2(rem,
    like(a, 1.0),
    round((y - a) / b))
DUALCAST_RULE_2(chain,
    b,
    a)
DUALCAST_RULE_2(powf,
    chain(b, powf(a, b - like(a, 1.0))),
    chain(y, ln(a == like(a, 0.0) ? (b == like(a, 0.0) ? like(a, 1.0) : a) : a)))
DUALCAST_RULE_2(atan2,
    (b / (hypot(a, b) == like(a, 0.0) ? like(a, infinity()) : hypot(a, b))) / (hypot(a, b) == like(a, 0.0) ? like(a, infinity()) : hypot(a, b)),
    (-a / (hypot(a, b) == like(a, 0.0) ? like(a, infinity()) : hypot(a, b))) / (hypot(a, b) == like(a, 0.0) ? like(a, infinity()) : hypot(a, b)))
DUALCAST_RULE_2(hypot,
    a / (y == like(a, 0.0) ? like(a, infinity()) : y),
    b / (y == like(a, 0.0) ? like(a, infinity()) : y))
DUALCAST_RULE_2(minimum,
    b < a ? like(a, 0.0) : (a == b ? like(a, 0.5) : like(a, 1.0)),
    a < b ? like(a, 0.0) : (a == b ? like(a, 0.5) : like(a, 1.0)))
DUALCAST_RULE_2(maximum,
    a < b ? like(a, 0.0) : (a == b ? like(a, 0.5) : like(a, 1.0)),
    b < a ? like(a, 0.0) : (a == b ? like(a, 0.5) : like(a, 1.0)))
DUALCAST_RULE_2(copysign,
    sign(a) * copysign(like(a, 1.0), b),
    like(a, 0.0))

// ---- End of the generated part

DUALCAST_DUAL Dual<T, N> carried(T value, T slope, Dual<T, N> from) {
    from.value = value;
    for (int k = 0; k < N; ++k) from.partials[k] = chain(slope, from.partials[k]);
    return from;
}

}  // namespace dualcast

#undef DUALCAST_INLINE
#undef DUALCAST_ANY
#undef DUALCAST_DUAL
#undef DUALCAST_OPERATOR
#undef DUALCAST_COMPARISON
#undef DUALCAST_SPELL_1
#undef DUALCAST_SPELL_2
#undef DUALCAST_RULE_1
#undef DUALCAST_RULE_2

#endif
