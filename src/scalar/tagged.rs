//! The brand that keeps two levels of derivative apart.

use std::fmt;
use std::marker::PhantomData;

use super::dual::Dual;
use super::number::{Layered, Number};
use super::real::{Compare, Real};
use super::table::{Binary, Unary};

/// A number that depends on the input of one call to [`derivative`](super::derivative) or its
/// relatives. It computes as a [`Dual`] does.
///
/// `T` is that input's type and `D` the dual that is stored. The lifetime `'t` is a brand that each
/// call makes anew, so a number can neither leave its closure nor meet one from another call.
/// [`Tagged::lift`] brings in a number from the level outside:
///
/// ```
/// use dualcast::{derivative, scalar::Tagged};
///
/// // x · ∂ᵧ(x + y) is x.
/// let slope = derivative(|x| x * derivative(|y| Tagged::lift(x) + y, x), 3.0);
/// assert_eq!(slope, 1.0);
/// ```
///
/// Untagged duals would add the two perturbations and answer 2. Here that does not compile, whether
/// the inner input is a plain number,
///
/// ```compile_fail
/// # use dualcast::derivative;
/// derivative(|x| x * derivative(|y| x + y, 1.0), 3.0);
/// ```
///
/// or belongs to the outer level,
///
/// ```compile_fail
/// # use dualcast::derivative;
/// derivative(|x| x * derivative(|y| x + y, x), 3.0_f64);
/// ```
///
/// or the outer number goes through a cast, which would drop its partials:
///
/// ```compile_fail
/// # use dualcast::derivative;
/// fn add<T: num_traits::Float, U: num_traits::Float>(y: T, x: U) -> T {
///     y + T::from(x).unwrap()
/// }
/// derivative(|x| x * derivative(|y| add(y, x), 1.0), 3.0);
/// ```
///
/// Nor can a number be kept for a later call:
///
/// ```compile_fail
/// # use dualcast::derivative;
/// let mut kept = None;
/// derivative(|x| *kept.insert(x), 3.0);
/// ```
#[derive(Clone, Copy)]
pub struct Tagged<'t, T, D = Dual<T, 1>> {
    pub(super) dual: D,
    brand: Brand<'t>,
    input: PhantomData<T>,
}

/// Invariant in `'t`, so that no two brands have a common subtype.
type Brand<'t> = PhantomData<fn(&'t ()) -> &'t ()>;

/// A dual of first or second order over `T`.
pub trait Over<T>: Number {
    fn lifted(constant: T) -> Self;
}

impl<T: Number, const N: usize> Over<T> for Dual<T, N> {
    #[inline(always)]
    fn lifted(constant: T) -> Self {
        Self::constant(constant)
    }
}

impl<T: Number, const M: usize, const N: usize> Over<T> for Dual<Dual<T, M>, N> {
    #[inline(always)]
    fn lifted(constant: T) -> Self {
        Self::constant(Dual::constant(constant))
    }
}

impl<T: Number, D: Over<T>> Tagged<'_, T, D> {
    /// A number from outside the closure, as a constant of this level. It keeps its derivatives at
    /// the levels outside.
    #[inline(always)]
    pub fn lift(constant: T) -> Self {
        Self::new(D::lifted(constant))
    }

    #[inline(always)]
    pub(super) fn new(dual: D) -> Self {
        Self { dual, brand: PhantomData, input: PhantomData }
    }
}

impl<T: Number, D: Over<T>> Real for Tagged<'_, T, D> {
    type Truth = bool;

    #[inline(always)]
    fn literal(_: Self, value: f64) -> Self {
        Self::from_plain(value)
    }
    #[inline(always)]
    fn unary(function: Unary, x: Self) -> Self {
        Self::new(D::unary(function, x.dual))
    }
    #[inline(always)]
    fn binary(function: Binary, a: Self, b: Self) -> Self {
        Self::new(D::binary(function, a.dual, b.dual))
    }
    #[inline(always)]
    fn compare(comparison: Compare, a: Self, b: Self) -> bool {
        D::compare(comparison, a.dual, b.dual)
    }
    #[inline(always)]
    fn choose(truth: bool, then: Self, otherwise: Self) -> Self {
        Self::new(D::choose(truth, then.dual, otherwise.dual))
    }
}

impl<T: Number, D: Over<T>> Layered for Tagged<'_, T, D> {
    type Precision = D::Precision;

    #[inline(always)]
    fn from_plain(value: f64) -> Self {
        Self::new(D::from_plain(value))
    }
    #[inline(always)]
    fn plain(x: Self) -> D::Precision {
        D::plain(x.dual)
    }
    #[inline(always)]
    fn plain_mut(x: &mut Self) -> &mut D::Precision {
        D::plain_mut(&mut x.dual)
    }
    #[inline(always)]
    fn is_constant(x: Self) -> bool {
        D::is_constant(x.dual)
    }
    #[inline(always)]
    fn with_constant(function: Binary, which: usize, x: Self, constant: f64) -> Self {
        Self::new(D::with_constant(function, which, x.dual, constant))
    }
}

macro_rules! show_the_dual {
    ($($style:ident),*) => {$(
        impl<T, D: fmt::$style> fmt::$style for Tagged<'_, T, D> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.dual.fmt(f)
            }
        }
    )*};
}
show_the_dual!(Debug, Display, LowerExp);
