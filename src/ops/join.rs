//! Joining, splitting, padding and reordering arrays along their axes.

use super::arguments::Integers;
use super::rules::{Applied, Batch, Linear, Term};
use super::slice::Slice;
use super::transfer::common_meta;
use crate::array::Array;
use crate::error::{Result, Site, ensure};
use crate::graph::{Meta, Primitive, Region, Roll};
use crate::shape;

/// The first array's shape, with the type and the device in which all of them meet.
fn meeting(metas: &[&Meta]) -> Result<Meta> {
    ensure!(!metas.is_empty(), Argument, "needs at least one array");
    common_meta(metas)
}

impl Array {
    /// Joins arrays along `axis`, the only one in whose length they may differ. Their types promote.
    /// For borrowed arrays, write [`concat_iter`](Self::concat_iter)`([&a, &b], axis)`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let parts = [Array::new([1.0, 2.0], [2]), Array::new([3.0], [1])];
    /// assert_eq!(Array::concat(&parts, 0).to_vec::<f64>()?, [1.0, 2.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn concat(arrays: &[Self], axis: isize) -> Self {
        Self::operation_on("concat", arrays, |metas| {
            let (mut whole, first) = (meeting(metas)?, &metas[0].shape);
            let axis = shape::axis(axis, first)?;
            whole.shape[axis] = 0;
            for Meta { shape, .. } in metas {
                let fits = shape.len() == first.len()
                    && (0..shape.len()).all(|other| other == axis || shape[other] == first[other]);
                ensure!(fits, Shape, "shapes {first:?} and {shape:?} differ outside axis {axis}");
                whole.shape[axis] = whole.shape[axis].saturating_add(shape[axis]);
            }
            shape::check(&whole.shape, whole.dtype())?;
            Ok(Self::joined(&whole, axis, arrays.iter().map(|part| part.converted_like(&whole))))
        })
    }

    /// [`concat`](Self::concat) for references, or for an iterator.
    #[track_caller]
    pub fn concat_iter(arrays: impl IntoIterator<Item: Into<Self>>, axis: isize) -> Self {
        Self::concat(&Vec::from_iter(arrays.into_iter().map(Into::into)), axis)
    }

    /// [`stack`](Self::stack) for references, or for an iterator.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (a, b) = (Array::scalar(1.0), Array::scalar(2.0));
    /// assert_eq!(Array::stack_iter([&a, &b], 0).to_vec::<f64>()?, [1.0, 2.0]);
    /// assert_eq!([a, b].iter().sum::<Array>().item::<f64>()?, 3.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn stack_iter(arrays: impl IntoIterator<Item: Into<Self>>, axis: isize) -> Self {
        Self::stack(&Vec::from_iter(arrays.into_iter().map(Into::into)), axis)
    }

    /// Joins arrays of one shape along a new axis, which is `axis` in the result. For borrowed arrays,
    /// write [`stack_iter`](Self::stack_iter)`([&a, &b], axis)`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let columns = [Array::new([1.0, 2.0], [2]), Array::new([3.0, 4.0], [2])];
    /// assert_eq!(Array::stack(&columns, -1).to_vec::<f64>()?, [1.0, 3.0, 2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn stack(arrays: &[Self], axis: isize) -> Self {
        Self::operation_on("stack", arrays, |metas| {
            let (common, first) = (meeting(metas)?, &metas[0].shape);
            for Meta { shape, .. } in metas {
                ensure!(shape == first, Shape, "shapes {first:?} and {shape:?} differ");
            }
            let layer = |array: &Self| array.converted_like(&common).unsqueeze(axis);
            Ok(Self::concat(&arrays.iter().map(layer).collect::<Vec<_>>(), axis))
        })
    }

    /// Cuts `axis` into `N` parts of equal length.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let [_, back] = Array::new([1.0, 2.0, 3.0, 4.0], [4]).split(-1);
    /// assert_eq!(back.to_vec::<f64>()?, [3.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn split<const N: usize>(&self, axis: isize) -> [Self; N] {
        const { assert!(N > 0, "an array splits into at least one part") };
        let checked = Self::operation("split", [self], |[Meta { shape, .. }]| {
            let is_even = shape[shape::axis(axis, shape)?] % N == 0;
            ensure!(
                is_even,
                Shape,
                "axis {axis} of shape {shape:?} has no {N} equal parts: use split_lengths"
            );
            Ok(self.clone())
        });
        let part = |index: usize| {
            let shape = checked.shape()?;
            let len = shape[shape::axis(axis, shape)?] / N;
            Ok(self.slice_axis(axis, index * len..(index + 1) * len))
        };
        std::array::from_fn(|index| part(index).into())
    }

    /// Cuts `axis` into parts of these lengths, which add up to its own.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let parts = Array::new([1.0, 2.0, 3.0], [3]).split_lengths(0, [1, 2])?;
    /// assert_eq!(parts[1].to_vec::<f64>()?, [2.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn split_lengths(&self, axis: isize, lengths: impl AsRef<[usize]>) -> Result<Vec<Self>> {
        let (site, lengths, shape) = (Site::here("split_lengths"), lengths.as_ref(), self.shape()?);
        let parts = || {
            let total = lengths.iter().try_fold(0_usize, |sum, &len| sum.checked_add(len));
            ensure!(
                total == Some(shape[shape::axis(axis, shape)?]),
                Shape,
                "lengths {lengths:?} do not add up to axis {axis} of shape {shape:?}"
            );
            let mut end = 0;
            let part = |&len: &usize| {
                end += len;
                self.slice_axis(axis, end - len..end)
            };
            Ok(lengths.iter().map(part).collect())
        };
        parts().map_err(|error| error.at(site))
    }

    /// Lengthens `axis` by `before` and `after` copies of `value`, a number or a 0-d array.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0], [2]);
    /// assert_eq!(x.pad(0, 1, 2, 0.0).to_vec::<f64>()?, [0.0, 1.0, 2.0, 0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn pad(&self, axis: isize, before: usize, after: usize, value: impl Into<Self>) -> Self {
        let value = value.into();
        Self::operation("pad", [self, &value], |[meta, filler]| {
            let given = &filler.shape;
            ensure!(given.is_empty(), Shape, "the value must be 0-d, but has shape {given:?}");
            let (mut whole, axis) =
                (common_meta(&[meta, filler])?, shape::axis(axis, &meta.shape)?);
            let end = before.saturating_add(meta.shape[axis]);
            whole.shape[axis] = end.saturating_add(after);
            shape::check(&whole.shape, whole.dtype())?;
            let middle = (Region::along(&whole.shape, axis, before..end), self.retyped(whole.ty));
            Ok(value.converted_like(&whole).expanded(&whole.shape).overlaid([middle]))
        })
    }

    /// Reverses the order of the elements along some axes.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]);
    /// assert_eq!(x.flip(0).to_vec::<f64>()?, [3.0, 4.0, 1.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn flip(&self, axes: impl Integers) -> Self {
        Self::operation("flip", [self], |[meta]| {
            let mut slices = vec![Slice::from(..); meta.shape.len()];
            for axis in shape::axes(&axes.into_list(), &meta.shape)? {
                slices[axis] = Slice::step(.., -1);
            }
            Ok(self.slice(&*slices))
        })
    }

    /// Moves each element `shift` places up `axis`. Those that leave one end enter at the other.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 3.0], [3]);
    /// assert_eq!(x.roll(0, 1).to_vec::<f64>()?, [3.0, 1.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn roll(&self, axis: isize, shift: isize) -> Self {
        Self::operation("roll", [self], |[meta]| {
            let axis = shape::axis(axis, &meta.shape)?;
            Ok(match shift.checked_rem_euclid(meta.shape[axis] as isize) {
                None | Some(0) => self.clone(),
                Some(shift) => self.rolled(Roll { axis, shift: shift as usize }),
            })
        })
    }

    fn rolled(&self, roll: Roll) -> Self {
        self.then(|meta| Self::record(Primitive::Roll(roll), [self], meta.clone()))
    }
}

impl Linear for Roll {
    fn adjoint(&self, call: &Applied, _: usize, cotangent: &Array) -> Term {
        let shift = call.results[0].shape[self.axis] - self.shift;
        Term::Dense(cotangent.rolled(Self { shift, ..*self }))
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        batch.operand(0).rolled(Self { axis: self.axis + 1, ..*self })
    }
}
