//! Dual numbers as plain data, and the chain rule that carries their partials through the table.

use std::mem::offset_of;
use std::{array, fmt};

use bytemuck::{Pod, Zeroable};

use super::number::{Layered, Number, placed};
use super::real::{Compare, Real, Term};
use super::table::{Binary, Unary};

/// A value and its partial derivatives in `N` directions.
///
/// `T` is `f32`, `f64`, or another `Dual` for higher derivatives. The type is plain data with the
/// layout of its twin in `kernels/dual.cuh`. It is a [`Float`](num_traits::Float), so it works
/// inside [`Complex`](num_complex::Complex), and a [`Scalar`](super::Scalar).
///
/// ```
/// use dualcast::Dual;
///
/// let [x, y] = Dual::variables([3.0, 4.0]);
/// let z = 2.0 * x.hypot(y) + 1.0;
/// assert_eq!(z.value, 11.0);
/// assert_eq!(z.partials, [1.2, 1.6]);
/// ```
///
/// - Comparisons look at values only. `is_zero` and `is_one` ask for the exact identities, with no
///   partials, because generic code uses them to skip work, as `Complex::sqrt` does on the axes.
/// - In the chain rule an exact zero beats Inf and NaN, so one infinite slope leaves the other
///   partials alone. The price is that `sqrt(x)²` has slope 0 at 0.
/// - An operator takes an `f32` or an `f64` on its right and an `f64` on its left, and rounds it to
///   the dual's precision.
/// - `to_f64` and its relatives read the value. `NumCast::from` a dual would drop its partials
///   unseen, and does not compile.
/// - Nothing records which derivative a `Dual` belongs to. [`derivative`](super::derivative) and
///   its relatives do, and are the safe way to nest.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Dual<T, const N: usize> {
    /// The number itself.
    pub value: T,
    /// Its derivative in each direction.
    pub partials: [T; N],
}

// SAFETY: every field is a `T`, for which all zeros is valid.
unsafe impl<T: Zeroable, const N: usize> Zeroable for Dual<T, N> {}
// SAFETY: the struct is `repr(C)` and holds N + 1 `T`s and nothing else, so it has no padding and
// any bits are valid.
unsafe impl<T: Pod, const N: usize> Pod for Dual<T, N> {}

const _: () = {
    const fn is_packed<T, const N: usize>() -> bool {
        size_of::<Dual<T, N>>() == (N + 1) * size_of::<T>()
            && align_of::<Dual<T, N>>() == align_of::<T>()
            && offset_of!(Dual<T, N>, value) == 0
            && offset_of!(Dual<T, N>, partials) == size_of::<T>()
    }
    assert!(is_packed::<f32, 1>() && is_packed::<f32, 2>() && is_packed::<f32, 16>());
    assert!(is_packed::<f64, 0>() && is_packed::<f64, 1>() && is_packed::<f64, 3>());
    assert!(is_packed::<Dual<f32, 2>, 3>() && is_packed::<Dual<f64, 1>, 1>());
};

impl<T: Number, const N: usize> Dual<T, N> {
    /// A dual from its parts.
    #[inline(always)]
    pub const fn new(value: T, partials: [T; N]) -> Self {
        Self { value, partials }
    }

    /// A dual whose partials are all zero.
    #[inline(always)]
    pub fn constant(value: T) -> Self {
        Self::new(value, [T::zero(); N])
    }

    /// `N` independent variables: each has slope 1 in its own direction and 0 in the others.
    #[inline]
    pub fn variables(values: [T; N]) -> [Self; N] {
        array::from_fn(|index| Self::seeded(values[index], index, 0))
    }

    /// Variable `index`, where the directions are those of the `N` variables from `first` on.
    #[inline]
    pub(super) fn seeded(value: T, index: usize, first: usize) -> Self {
        Self::new(value, array::from_fn(|k| if first + k == index { T::one() } else { T::zero() }))
    }

    #[inline(always)]
    fn negated(mut self) -> [T; N] {
        for partial in &mut self.partials {
            *partial = -*partial;
        }
        self.partials
    }

    /// What this, as argument `which`, adds to the partials of `function(arguments) = value`.
    #[inline(always)]
    fn share(self, function: Binary, which: usize, at: [T; 2], value: T) -> Option<[T; N]> {
        // A nested slope of ±1 has zero partials, whose products no compiler may drop.
        Some(match (function, which) {
            (Binary::Add, _) | (Binary::Sub, 0) => self.partials,
            (Binary::Sub, _) => self.negated(),
            _ => T::chain(function.slope(which, at.map(Term), Term(value))?.0, self.partials),
        })
    }

    #[inline(always)]
    fn with_partials(value: T, partials: Option<[T; N]>) -> Self {
        Self::new(value, partials.unwrap_or([T::zero(); N]))
    }

    /// Writes `(value; partials)`, with the formatter's options applied to each number.
    fn show(
        &self,
        f: &mut fmt::Formatter<'_>,
        number: fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result,
    ) -> fmt::Result {
        f.write_str("(")?;
        number(&self.value, f)?;
        for (index, partial) in self.partials.iter().enumerate() {
            f.write_str(if index == 0 { "; " } else { ", " })?;
            number(partial, f)?;
        }
        f.write_str(")")
    }
}

impl<T: Number, const N: usize> Real for Dual<T, N> {
    type Truth = bool;

    #[inline(always)]
    fn literal(_: Self, value: f64) -> Self {
        Self::from_plain(value)
    }

    #[inline(always)]
    fn unary(function: Unary, x: Self) -> Self {
        let value = T::unary(function, x.value);
        if function == Unary::Neg {
            return Self::new(value, x.negated());
        }
        match function.slope(Term(x.value), Term(value)) {
            Some(slope) => Self::new(value, T::chain(slope.0, x.partials)),
            None => Self::constant(value),
        }
    }

    #[inline(always)]
    fn binary(function: Binary, a: Self, b: Self) -> Self {
        let (at, value) = ([a.value, b.value], T::binary(function, a.value, b.value));
        match (a.share(function, 0, at, value), b.share(function, 1, at, value)) {
            (Some(mut sum), Some(second)) => {
                for k in 0..N {
                    sum[k] += second[k];
                }
                Self::new(value, sum)
            }
            (first, second) => Self::with_partials(value, first.or(second)),
        }
    }

    #[inline(always)]
    fn compare(comparison: Compare, a: Self, b: Self) -> bool {
        T::compare(comparison, a.value, b.value)
    }

    #[inline(always)]
    fn choose(truth: bool, then: Self, otherwise: Self) -> Self {
        if truth { then } else { otherwise }
    }
}

impl<T: Number, const N: usize> Layered for Dual<T, N> {
    type Precision = T::Precision;

    #[inline(always)]
    fn from_plain(value: f64) -> Self {
        Self::constant(T::from_plain(value))
    }

    #[inline(always)]
    fn plain(x: Self) -> T::Precision {
        T::plain(x.value)
    }

    #[inline(always)]
    fn plain_mut(x: &mut Self) -> &mut T::Precision {
        T::plain_mut(&mut x.value)
    }

    #[inline]
    fn is_constant(x: Self) -> bool {
        T::is_constant(x.value) && x.partials.iter().all(T::is_zero)
    }

    #[inline(always)]
    fn with_constant(function: Binary, which: usize, x: Self, constant: f64) -> Self {
        let value = T::with_constant(function, which, x.value, constant);
        let at = placed(which, x.value, T::from_plain(constant));
        Self::with_partials(value, x.share(function, which, at, value))
    }
}

/// Shows `(value; partials)`.
impl<T: Number, const N: usize> fmt::Display for Dual<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.show(f, fmt::Display::fmt)
    }
}

impl<T: Number, const N: usize> fmt::LowerExp for Dual<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.show(f, fmt::LowerExp::fmt)
    }
}
