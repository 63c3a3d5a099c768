//! Reductions that ask which elements are not zero.

use super::arguments::{Axes, Reduced};
use super::reduce::reductions;
use crate::array::Array;
use crate::dtype::DType;
use crate::graph::Reduction;

reductions! {
    /// Whether every element is true, or not zero. NaN is not zero, and without elements it holds.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 0.0, 3.0, 4.0], [2, 2]);
    /// assert!(!x.all().item::<bool>()?);
    /// assert_eq!(x.all_axes(1).to_vec::<bool>()?, [false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    all, all_axes = |x: &Array, _, axes| Ok(count(&x.eq(0), axes).eq(0));
    /// Whether some element is true, or not zero.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// assert!(Array::new([1.0, f64::NAN], [2]).is_nan().any().item::<bool>()?);
    /// # Ok::<(), Error>(())
    /// ```
    any, any_axes = |x: &Array, _, axes| Ok(count(&x.ne(0), axes).gt(0));
    /// How many elements are true, or not zero, as an `I64`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// assert_eq!(Array::new([0.5, 0.0, -2.0], [3]).count_nonzero().item::<i64>()?, 2);
    /// # Ok::<(), Error>(())
    /// ```
    count_nonzero, count_nonzero_axes = |x: &Array, _, axes| Ok(count(&x.ne(0), axes));
}

fn count(mask: &Array, axes: &Reduced) -> Array {
    mask.cast(DType::I64).reduced(Reduction::Sum, &axes.kept).reshaped(&axes.result)
}
