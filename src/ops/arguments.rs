//! The forms in which operations take axes, lengths and lists of arrays.

use crate::array::Array;
use crate::error::Result;
use crate::shape::{self, Shape, Strides};

/// One integer, or an array, slice, `Vec` or tuple of them; `()` is none. The trait is sealed.
///
/// The integers may be `i32`, `i64`, `isize` or `usize`. A tuple of up to six may mix those.
pub trait Integers: sealed::Integers {}

impl<T: sealed::Integers> Integers for T {}

/// A Rust array or a `Vec`, of arrays or of references to them. The trait is sealed.
pub trait Arrays: sealed::Arrays {
    /// The same collection, of owned arrays.
    type Owned: AsMut<[Array]>;

    #[doc(hidden)]
    fn into_owned(self) -> Self::Owned;
}

impl<T: Into<Array>, const N: usize> Arrays for [T; N] {
    type Owned = [Array; N];

    fn into_owned(self) -> [Array; N] {
        self.map(Into::into)
    }
}

impl<T: Into<Array>> Arrays for Vec<T> {
    type Owned = Vec<Array>;

    fn into_owned(self) -> Vec<Array> {
        self.into_iter().map(Into::into).collect()
    }
}

/// The axes of a reduction: [`Integers`], or the same inside [`Keep`]. The trait is sealed.
pub trait Axes: sealed::Axes {}

impl<T: sealed::Axes> Axes for T {}

/// Keeps the reduced axes with length 1, so that the result broadcasts against its operand.
///
/// ```
/// use dualcast::*;
///
/// let x = Array::new([1.0, 3.0, 2.0, 6.0], [2, 2]);
/// let centred = &x - x.mean_axes(Keep(-1));
/// assert_eq!(centred.to_vec::<f64>()?, [-1.0, 1.0, -2.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keep<A>(pub A);

/// The axes of a reduction, checked against a shape.
pub(crate) struct Reduced {
    pub axes: Shape,
    /// The operand's shape with length 1 on those axes.
    pub kept: Shape,
    /// The shape that the user asked for.
    pub result: Shape,
}

impl Reduced {
    pub fn new(axes: impl Axes, shape: &[usize]) -> Result<Self> {
        let (axes, keeps) = axes.into_axes();
        Ok(Self::along(shape::axes(&axes, shape)?, shape, keeps))
    }

    pub fn all(shape: &[usize]) -> Self {
        Self::along((0..shape.len()).collect(), shape, false)
    }

    fn along(axes: Shape, shape: &[usize], keeps: bool) -> Self {
        let length = |axis: usize| if axes.contains(&axis) { 1 } else { shape[axis] };
        let kept = (0..shape.len()).map(length).collect();
        let result =
            (0..shape.len()).filter(|axis| keeps || !axes.contains(axis)).map(length).collect();
        Self { axes, kept, result }
    }

    /// How many elements of an operand of this shape go into each result.
    pub fn count(&self, shape: &[usize]) -> usize {
        self.axes.iter().map(|&axis| shape[axis]).product()
    }
}

pub(super) mod sealed {
    use super::{Keep, Strides};

    pub trait Integer: Copy {
        /// Saturates, so that a value too large stays out of range.
        fn widen(self) -> isize;
    }

    pub trait Integers {
        fn into_list(self) -> Strides;
    }

    pub trait Arrays {}

    impl<T, const N: usize> Arrays for [T; N] {}

    impl<T> Arrays for Vec<T> {}

    pub trait Axes {
        /// The axes, and whether they are kept.
        fn into_axes(self) -> (Strides, bool);
    }

    macro_rules! integers {
        ($($rust:ty),*) => {$(
            impl Integer for $rust {
                fn widen(self) -> isize {
                    (self as i128).clamp(isize::MIN as i128, isize::MAX as i128) as isize
                }
            }

            impl Integers for $rust {
                fn into_list(self) -> Strides {
                    [self].into_list()
                }
            }
        )*};
    }
    integers!(i32, i64, isize, usize);

    impl Integers for () {
        fn into_list(self) -> Strides {
            Strides::new()
        }
    }

    macro_rules! tuples {
        ($last:ident) => {};
        ($first:ident $($rest:ident)+) => {
            impl<$first: Integer, $($rest: Integer),+> Integers for ($first, $($rest),+) {
                #[expect(non_snake_case, reason = "each field has its type's name")]
                fn into_list(self) -> Strides {
                    let ($first, $($rest),+) = self;
                    [$first.widen(), $($rest.widen()),+].into_list()
                }
            }
            tuples!($($rest)+);
        };
    }
    tuples!(A B C D E F);

    impl<T: Integer> Integers for &[T] {
        fn into_list(self) -> Strides {
            self.iter().map(|n| n.widen()).collect()
        }
    }

    impl<T: Integer, const N: usize> Integers for [T; N] {
        fn into_list(self) -> Strides {
            self[..].into_list()
        }
    }

    impl<T: Integer, const N: usize> Integers for &[T; N] {
        fn into_list(self) -> Strides {
            self[..].into_list()
        }
    }

    impl<T: Integer> Integers for Vec<T> {
        fn into_list(self) -> Strides {
            self[..].into_list()
        }
    }

    impl<T: Integer> Integers for &Vec<T> {
        fn into_list(self) -> Strides {
            self[..].into_list()
        }
    }

    impl<T: Integers> Axes for T {
        fn into_axes(self) -> (Strides, bool) {
            (self.into_list(), false)
        }
    }

    impl<T: Integers> Axes for Keep<T> {
        fn into_axes(self) -> (Strides, bool) {
            (self.0.into_list(), true)
        }
    }
}
