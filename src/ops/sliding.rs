//! Sliding windows along an axis, and the sum that puts overlapping windows back.
//!
//! Cut an axis into blocks of one step. The j-th parts of all windows are then consecutive blocks,
//! so a window of a few steps is a few slices. Longer ones are looked up by index.

use crate::array::Array;
use crate::error::{Result, Site, ensure};
use crate::graph::{Gather, Meta};
use crate::shape;

/// The most steps in a window that is made of slices.
const MAX_PARTS: usize = 16;

/// The position of each element of `count` windows, as a matrix with a row for each.
fn positions(count: usize, len: usize, step: usize, like: &Meta) -> Array {
    (Array::iota(count, like.device) * step).unsqueeze(-1) + Array::iota(len, like.device)
}

impl Array {
    /// The windows of `len` consecutive slices along `axis` that start `step` apart, as many as
    /// fit. `axis` then counts the windows, and a new last axis runs along each, as in NumPy's
    /// `sliding_window_view`.
    ///
    /// Windows of over 16 steps are a [`take`](Self::take), so on a GPU the terms of their gradient
    /// come in any order.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 3.0, 4.0, 5.0], [5]);
    /// assert_eq!(x.windows(0, 3, 2).to_vec::<f64>()?, [1.0, 2.0, 3.0, 3.0, 4.0, 5.0]);
    /// assert_eq!(x.windows(0, 2, 1).mean_axes(-1).to_vec::<f64>()?, [1.5, 2.5, 3.5, 4.5]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "sliding_window_view", alias = "unfold")]
    #[track_caller]
    pub fn windows(&self, axis: isize, len: usize, step: usize) -> Self {
        let site = Site::here("windows");
        Self::operation("windows", [self], |[meta]| {
            let (mut shape, axis) = (meta.shape.clone(), shape::axis(axis, &meta.shape)?);
            let (whole, last) = (shape[axis], shape.len());
            ensure!(
                len > 0 && step > 0,
                Argument,
                "the length and the step must be positive, but are {len} and {step}"
            );
            ensure!(
                len <= whole,
                Shape,
                "a window of {len} does not fit an axis of length {whole}"
            );
            let step = step.min(whole);
            let (count, parts) = ((whole - len) / step + 1, len.div_ceil(step));
            if parts > MAX_PARTS {
                let gather = Gather { axis, wraps: false, are_classes: false, site };
                let windows = self.taken(gather, &positions(count, len, step, meta))?;
                return Ok(windows.with_axis_moved(axis + 1, last));
            }

            shape[axis] = (count + parts - 1) * step;
            let padded = self.resized(&shape);
            shape[axis] /= step;
            shape.insert(axis + 1, step);
            let blocks = padded.reshaped(&shape).with_axis_moved(axis + 1, last);
            let part = |part: usize| {
                let width = step.min(len - part * step);
                blocks.slice_axis(axis as isize, part..part + count).slice_axis(-1, ..width)
            };
            Ok(Self::concat(&(0..parts).map(part).collect::<Vec<_>>(), -1))
        })
    }

    /// The adjoint of [`Self::windows`] along the last axis, for at least one window and a step of
    /// at most their length.
    pub(super) fn overlap_added(&self, step: usize, site: Site) -> Result<Self> {
        let meta = self.meta()?;
        let &[ref batch @ .., count, len] = &*meta.shape else {
            unreachable!("windows have two axes")
        };
        let with = |last: &[usize]| [batch, last].concat();
        let (whole, parts) = ((count - 1) * step + len, len.div_ceil(step));
        if parts > MAX_PARTS {
            let gather = Gather { axis: batch.len(), wraps: false, are_classes: false, site };
            return Self::filled(&meta.with_shape(with(&[whole])), 0.0).added(
                gather,
                &positions(count, len, step, meta).flatten(),
                &self.reshaped(&with(&[count * len])),
            );
        }
        let part = |part: usize| {
            let blocks = self.slice_axis(-1, part * step..len.min((part + 1) * step));
            blocks.resized(&with(&[count, step])).pad(-2, part, parts - 1 - part, 0)
        };
        let sum = (1..parts).fold(part(0), |sum, next| sum + part(next));
        Ok(sum.reshaped(&with(&[(count + parts - 1) * step])).slice_axis(-1, ..whole))
    }
}
