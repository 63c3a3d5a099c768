//! The rows of the [rule table](super::table): the name and the docs of each public function.
//!
//! docs/operations.md has the measurements behind the errors that the special functions state.

/// Calls `$then!` with a `Variant method,` row, under its docs, for each function of one argument.
#[doc(hidden)]
#[macro_export]
macro_rules! __unary_functions {
    ($then:ident $($prefix:tt)*) => {
        $then! {
            $($prefix)*
            /// The absolute value, or the modulus of a complex number. Its slope at 0 is 0.
            Abs abs,
            /// The squared absolute value.
            Abs2 abs2,
            /// −1, 0 or 1 by the sign, and NaN for NaN. For a complex number, `z / |z|`.
            Sign sign,
            /// Rounds down.
            Floor floor,
            /// Rounds up.
            Ceil ceil,
            /// Rounds to the nearest integer, with halves away from zero.
            Round round,
            /// Rounds towards zero.
            Trunc trunc,
            /// `1 / x`.
            Recip recip,
            /// The square root.
            Sqrt sqrt,
            /// The cube root.
            Cbrt cbrt,
            /// `eˣ`.
            Exp exp,
            /// `2ˣ`.
            Exp2 exp2,
            /// `eˣ − 1`, accurate near 0.
            ExpM1 exp_m1,
            /// The natural logarithm.
            Ln ln,
            /// The logarithm to base 2.
            Log2 log2,
            /// The logarithm to base 10.
            Log10 log10,
            /// `ln(1 + x)`, accurate near 0.
            Ln1p ln_1p,
            /// The sine.
            Sin sin,
            /// The cosine.
            Cos cos,
            /// The tangent.
            Tan tan,
            /// The inverse sine.
            Asin asin,
            /// The inverse cosine.
            Acos acos,
            /// The inverse tangent.
            Atan atan,
            /// The hyperbolic sine.
            Sinh sinh,
            /// The hyperbolic cosine.
            Cosh cosh,
            /// The hyperbolic tangent.
            Tanh tanh,
            /// The inverse hyperbolic sine.
            Asinh asinh,
            /// The inverse hyperbolic cosine.
            Acosh acosh,
            /// The inverse hyperbolic tangent.
            Atanh atanh,
            /// The error function.
            Erf erf,
            /// `1 − erf(x)`, accurate in the tail.
            Erfc erfc,
            /// The logistic function, `1 / (1 + e⁻ˣ)`.
            Sigmoid sigmoid,
            /// `ln(1 + eˣ)`.
            Softplus softplus,
            /// `x · sigmoid(x)`, also known as SiLU.
            ///
            /// Where the sigmoid is subnormal (below −87 in `f32`, and −708 in `f64`), the error
            /// grows from 4 ulp to about `|x|` ulp.
            Swish swish,
            /// `x · Φ(x)` with the exact normal distribution function Φ.
            ///
            /// Where Φ is subnormal (below −12.9 in `f32`, and −37.5 in `f64`), the error grows
            /// from 4 ulp to about `|x|` ulp.
            Gelu gelu,
            /// `max(x, 0)`. Its slope at 0 is 0.
            Relu relu,
            /// `ln |Γ(x)|`, which is +∞ at the poles. Within 4 ulp, but for `x < 0` only of the
            /// largest of the result, 1 and `lgamma(1 − x)`.
            Lgamma lgamma,
            /// The slope of `lgamma`: ∓∞ at ±0, and NaN at the other poles. Within 4 ulp, but for
            /// `x < 0` only of the largest of the result, 1 and `digamma(1 − x)`.
            Digamma digamma,
            /// The inverse of `erf`: ±∞ at ±1, and NaN beyond. Within 4 ulp.
            Erfinv erfinv,
            /// `exp(x²) · erfc(x)`, without underflow. Within 4 ulp.
            Erfcx erfcx,
            /// The standard normal distribution function Φ. Within 4 ulp.
            Ndtr ndtr,
            /// `ln Φ(x)`, accurate in both tails. Within 4 ulp.
            LogNdtr log_ndtr,
            /// The inverse of Φ: −∞ at 0, +∞ at 1, and NaN beyond. Within 4 ulp.
            Ndtri ndtri,
            /// The modified Bessel function I₀. Within 4 ulp.
            BesselI0 bessel_i0,
            /// The modified Bessel function I₁. Within 4 ulp.
            BesselI1 bessel_i1,
            /// `exp(−|x|) · I₀(x)`, without overflow. Its slope at 0 is 0. Within 4 ulp.
            BesselI0e bessel_i0e,
            /// `exp(−|x|) · I₁(x)`, without overflow. Within 4 ulp.
            BesselI1e bessel_i1e,
            /// The Bessel function J₀. Within 4 ulp of the height of its waves.
            BesselJ0 bessel_j0,
            /// The Bessel function J₁. Within 4 ulp, but for `|x| > 1` only of the height of its waves.
            BesselJ1 bessel_j1,
            /// `sin(πx) / πx`, which is 1 at 0. Within 4 ulp.
            Sinc sinc,
        }
    };
}

/// Calls `$then!` with a `Variant method,` row for each function of two arguments that is not an
/// operator.
#[doc(hidden)]
#[macro_export]
macro_rules! __binary_functions {
    ($then:ident $($prefix:tt)*) => {
        $then! {
            $($prefix)*
            /// Raises this to the power `other`.
            Pow powf,
            /// The angle of the point whose y is this and whose x is `other`.
            Atan2 atan2,
            /// `√(self² + other²)`, without overflow. Its slopes at the origin are 0.
            Hypot hypot,
            /// The smaller of the two, or NaN if either is. A tie splits the slope evenly.
            Minimum minimum,
            /// The larger of the two, or NaN if either is. A tie splits the slope evenly.
            Maximum maximum,
            /// The size of this with the sign of `other`.
            CopySign copysign,
            /// `ln(exp(self) + exp(other))`, without overflow. Equal infinities split the slope evenly.
            LogAddExp logaddexp,
            /// `self · ln(other)`, but 0 where this is 0 and `other` is not NaN. Within 4 ulp.
            Xlogy xlogy,
        }
    };
}

pub(crate) use {__binary_functions as binary_functions, __unary_functions as unary_functions};
