//! Products of vectors and of tensors, and traces.

use super::arguments::Integers;
use super::einsum::factor::{Factor, Labels, set_of};
use super::transfer::common_meta;
use crate::array::Array;
use crate::error::{Result, ensure};
use crate::shape::{self, MAX_RANK, Shape};

impl Array {
    /// The sum of products over `axes` of this array and `other_axes` of `other`, which pair up in
    /// order. The result has this array's remaining axes, and then those of `other`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let a = Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]);
    /// assert_eq!(a.tensordot(&a, 0, 0).to_vec::<f64>()?, [10.0, 14.0, 14.0, 20.0]);
    /// assert_eq!(a.tensordot(&a, [0, 1], [1, 0]).item::<f64>()?, 29.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tensordot(
        &self,
        other: impl Into<Self>,
        axes: impl Integers,
        other_axes: impl Integers,
    ) -> Self {
        let other = other.into();
        Self::operation("tensordot", [self, &other], |metas| {
            let [a, b] = metas.map(|meta| &meta.shape);
            let own = shape::axes(&axes.into_list(), a)?;
            let theirs = shape::axes(&other_axes.into_list(), b)?;
            ensure!(own.len() == theirs.len(), Axis, "axes {own:?} and {theirs:?} do not pair up");
            let left: Labels = (0..a.len()).collect();
            let mut right: Labels = (MAX_RANK..MAX_RANK + b.len()).collect();
            for (&i, &j) in own.iter().zip(&theirs) {
                ensure!(
                    a[i] == b[j],
                    Shape,
                    "axis {i} of shape {a:?} and axis {j} of shape {b:?} differ in length"
                );
                right[j] = i;
            }
            let all = left.iter().zip(a).chain(right.iter().zip(b));
            let (output, shape): (Labels, Shape) =
                all.filter(|(label, _)| !own.contains(label)).map(|(&l, &len)| (l, len)).unzip();

            let common = common_meta(&metas)?;
            let common = common.with_type(common.ty.numeric());
            let left = Factor::new(self.converted_like(&common), left)?;
            let right = Factor::new(other.converted_like(&common), right)?;
            Ok(left.times(&right, set_of(&output))?.aligned(&output)?.reshaped(&shape))
        })
    }

    /// The inner products `Σ conj(self)·other` of the vectors along `axis` of each array. The other
    /// axes broadcast.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let rows = Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]);
    /// assert_eq!(rows.vecdot(Array::new([1.0, 10.0], [2]), -1).to_vec::<f64>()?, [21.0, 43.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn vecdot(&self, other: impl Into<Self>, axis: isize) -> Self {
        let other = other.into();
        Self::operation("vecdot", [self, &other], |[a, b]| {
            vector_len(&a.shape, &b.shape, axis)?;
            if axis < 0 || a.shape.len() == b.shape.len() {
                return Ok((self.conj() * &other).sum_axes(axis));
            }
            Ok((self.conj().move_axes(axis, -1) * other.move_axes(axis, -1)).sum_axes(-1))
        })
    }

    /// The outer products of the vectors along the last axes: `[.., i, j]` is
    /// `self[.., i] · other[.., j]`. Leading axes broadcast, and nothing is conjugated.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (a, b) = (Array::new([1.0, 2.0], [2]), Array::new([3.0, 4.0], [2]));
    /// assert_eq!(a.outer(&b).to_vec::<f64>()?, [3.0, 4.0, 6.0, 8.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn outer(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        Self::operation("outer", [self, &other], |metas| {
            let [a, b] = metas.map(|meta| &meta.shape);
            ensure!(
                !a.is_empty() && !b.is_empty(),
                Shape,
                "shapes {a:?} and {b:?} must both have an axis: scale with *"
            );
            check_other_axes(a, b, -1)?;
            Ok(self.unsqueeze(-1) * other.unsqueeze(-2))
        })
    }

    /// The cross products of the vectors of length 3 along `axis` of each array, and of the result.
    /// The other axes broadcast.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (x, y) = (Array::new([2.0, 0.0, 0.0], [3]), Array::new([0.0, 3.0, 0.0], [3]));
    /// assert_eq!(x.cross(&y, -1).to_vec::<f64>()?, [0.0, 0.0, 6.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cross(&self, other: impl Into<Self>, axis: isize) -> Self {
        let other = other.into();
        Self::operation("cross", [self, &other], |[a, b]| {
            let len = vector_len(&a.shape, &b.shape, axis)?;
            ensure!(len == 3, Shape, "takes vectors of length 3, but axis {axis} has length {len}");
            let [a, b] = [self, &other].map(|x| [0, 1, 2].map(|part| x.slice_axis(axis, part)));
            let minor = |(i, j): (usize, usize)| &a[i] * &b[j] - &a[j] * &b[i];
            Ok(Self::stack(&[(1, 2), (2, 0), (0, 1)].map(minor), axis))
        })
    }

    /// The sum of each matrix's [`diagonal`](Self::diagonal) at this `offset`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let a = Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]);
    /// assert_eq!((a.trace(0).item::<f64>()?, a.trace(1).item::<f64>()?), (5.0, 2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn trace(&self, offset: isize) -> Self {
        Self::operation("trace", [self], |_| Ok(self.diagonal(offset).sum_axes(-1)))
    }
}

/// The length that both shapes have along `axis`, which never broadcasts.
fn vector_len(a: &[usize], b: &[usize], axis: isize) -> Result<usize> {
    let (len, other) = (a[shape::axis(axis, a)?], b[shape::axis(axis, b)?]);
    ensure!(len == other, Shape, "shapes {a:?} and {b:?} differ in the length of axis {axis}");
    check_other_axes(a, b, axis).map(|()| len)
}

fn check_other_axes(a: &[usize], b: &[usize], axis: isize) -> Result<()> {
    let others = |shape: &[usize]| {
        shape::axis(axis, shape).map(|at| [&shape[..at], &shape[at + 1..]].concat())
    };
    let fits = shape::broadcast(&others(a)?, &others(b)?).is_ok();
    ensure!(fits, Shape, "shapes {a:?} and {b:?} do not broadcast outside axis {axis}");
    Ok(())
}
