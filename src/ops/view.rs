//! The same elements under another shape or order. These fuse into the kernels that read them.

use super::arguments::Integers;
use super::rules::{Applied, Batch, Linear, Term};
use crate::array::Array;
use crate::error::{ensure, error};
use crate::graph::{Permutation, Primitive};
use crate::shape::{self, Shape};

impl Array {
    /// The same elements, in row-major order, under another shape. One length may be −1, for
    /// whatever is left. Beside a `usize`, that takes a tuple.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [6]);
    /// assert_eq!(x.reshape([-1, 2]).shape()?, [3, 2]);
    /// let rows: usize = 2;
    /// assert_eq!(x.reshape((rows, -1)).shape()?, [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn reshape(&self, shape: impl Integers) -> Self {
        Self::operation("reshape", [self], |[meta]| {
            let (wanted, own) = (shape.into_list(), &meta.shape);
            let open: Shape = (0..wanted.len()).filter(|&axis| wanted[axis] < 0).collect();
            let is_valid = open.len() <= 1 && wanted.iter().all(|&n| n >= -1);
            ensure!(
                is_valid,
                Shape,
                "in shape {wanted:?}, only one length may be negative, and it must be -1"
            );
            let mut shape: Shape = wanted.iter().map(|n| n.unsigned_abs()).collect();
            shape::check(&shape, meta.dtype())?;
            if let Some(&axis) = open.first() {
                let left = meta.count().checked_div(shape::count(&shape));
                shape[axis] = left.ok_or_else(|| {
                    error!(Shape, "the -1 in the empty shape {wanted:?} is ambiguous")
                })?;
            }
            let count = meta.count();
            ensure!(
                shape::count(&shape) == count,
                Shape,
                "the {count} elements of shape {own:?} do not fit {wanted:?}"
            );
            Ok(self.reshaped(&shape))
        })
    }

    /// The elements as one vector.
    pub fn flatten(&self) -> Self {
        self.then(|meta| self.reshaped(&[meta.count()]))
    }

    /// Adds an axis of length 1, which is `axis` in the result.
    #[track_caller]
    pub fn unsqueeze(&self, axis: isize) -> Self {
        Self::operation("unsqueeze", [self], |[meta]| {
            let mut shape = meta.shape.clone();
            let place = shape::wrap(axis, shape.len() + 1);
            shape.insert(
                place.ok_or_else(|| {
                    error!(Axis, "axis {axis} cannot be added to shape {shape:?}")
                })?,
                1,
            );
            Ok(self.reshaped(&shape))
        })
    }

    /// Removes `axis`, which has length 1.
    #[track_caller]
    pub fn squeeze(&self, axis: isize) -> Self {
        Self::operation("squeeze", [self], |[meta]| {
            let mut shape = meta.shape.clone();
            let len = shape.remove(shape::axis(axis, &meta.shape)?);
            ensure!(
                len == 1,
                Shape,
                "axis {axis} of shape {:?} does not have length 1",
                meta.shape
            );
            Ok(self.reshaped(&shape))
        })
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of this array.
    #[track_caller]
    pub fn permute(&self, axes: impl Integers) -> Self {
        Self::operation("permute", [self], |[meta]| {
            let (given, shape) = (axes.into_list(), &meta.shape);
            ensure!(
                given.len() == shape.len(),
                Axis,
                "axes {given:?} do not name each axis of shape {shape:?}"
            );
            Ok(self.permuted(&shape::axes(&given, shape)?))
        })
    }

    /// Exchanges two axes.
    #[track_caller]
    pub fn swap_axes(&self, first: isize, second: isize) -> Self {
        Self::operation("swap_axes", [self], |[meta]| {
            let mut axes: Shape = (0..meta.shape.len()).collect();
            axes.swap(shape::axis(first, &meta.shape)?, shape::axis(second, &meta.shape)?);
            Ok(self.permuted(&axes))
        })
    }

    /// Exchanges the last two axes, and so transposes each matrix of a batch.
    #[track_caller]
    pub fn transpose(&self) -> Self {
        Self::operation("transpose", [self], |_| Ok(self.swap_axes(-2, -1)))
    }

    /// Repeats along new leading axes, and along axes of length 1, to fill `shape`.
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Self {
        Self::operation("broadcast_to", [self], |[meta]| {
            let (own, shape) = (&meta.shape, shape.as_ref());
            let fits = shape::broadcast(own, shape).is_ok_and(|both| *both == *shape);
            ensure!(fits, Shape, "shape {own:?} does not broadcast to {shape:?}");
            Ok(self.expanded(shape))
        })
    }

    /// The same values, as a constant to every transform that differentiates.
    pub fn stop_gradient(&self) -> Self {
        self.then(|meta| Self::record(Primitive::Detach, [self], meta.clone()))
    }

    fn viewed(&self, primitive: Primitive, shape: &[usize]) -> Self {
        self.then(|meta| {
            if *meta.shape == *shape {
                self.clone()
            } else {
                Self::record(primitive, [self], meta.with_shape(shape))
            }
        })
    }

    pub(crate) fn reshaped(&self, shape: &[usize]) -> Self {
        self.viewed(Primitive::Reshape, shape)
    }

    pub(crate) fn expanded(&self, shape: &[usize]) -> Self {
        self.viewed(Primitive::Expand, shape)
    }

    pub(crate) fn permuted(&self, axes: &[usize]) -> Self {
        self.then(|meta| {
            if axes.is_sorted() {
                return self.clone();
            }
            let shape: Shape = axes.iter().map(|&axis| meta.shape[axis]).collect();
            Self::record(
                Primitive::Permute(Permutation(axes.into())),
                [self],
                meta.with_shape(shape),
            )
        })
    }

    /// Undoes [`Self::permuted`].
    pub(crate) fn unpermuted(&self, axes: &[usize]) -> Self {
        self.permuted(&shape::inverse(axes))
    }

    pub(crate) fn with_axis_moved(&self, from: usize, to: usize) -> Self {
        self.then(|meta| {
            let mut axes: Shape = (0..meta.shape.len()).filter(|&axis| axis != from).collect();
            axes.insert(to, from);
            self.permuted(&axes)
        })
    }

    /// A batch with axes of length 1 after the first, so that each member has `rank` axes.
    pub(crate) fn with_member_rank(&self, rank: usize) -> Self {
        self.then(|meta| {
            let mut shape = meta.shape.clone();
            shape.insert_many(1, std::iter::repeat_n(1, rank + 1 - meta.shape.len()));
            self.reshaped(&shape)
        })
    }
}

pub(crate) struct Reshape;

impl Linear for Reshape {
    fn adjoint(&self, call: &Applied, _: usize, cotangent: &Array) -> Term {
        Term::Dense(cotangent.reshaped(&call.operand_meta(0).shape))
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        batch.record_unchanged()
    }
}

pub(crate) struct Expand;

impl Linear for Expand {
    fn adjoint(&self, call: &Applied, _: usize, cotangent: &Array) -> Term {
        Term::Dense(cotangent.summed_to(&call.operand_meta(0).shape))
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        let shape = &batch.results[0].shape;
        batch.operand(0).with_member_rank(shape.len()).expanded(&batch.shape(shape))
    }
}

impl Linear for Permutation {
    fn adjoint(&self, _: &Applied, _: usize, cotangent: &Array) -> Term {
        Term::Dense(cotangent.unpermuted(&self.0))
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        let axes: Shape = std::iter::once(0).chain(self.0.iter().map(|axis| axis + 1)).collect();
        batch.operand(0).permuted(&axes)
    }
}
