//! Reading and replacing regular parts of an array.

use std::ops::{
    Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};

use smallvec::smallvec;

use super::arguments::sealed::Integer;
use super::rules::{Applied, Batch, Linear, Term};
use super::transfer::common_meta;
use crate::array::Array;
use crate::error::{Result, ensure, error};
use crate::graph::{Meta, Overlay, Primitive, Region};
use crate::shape::{self, Shape};

/// What to take along one axis: an index, which drops the axis, or a range.
///
/// Integers and Rust's ranges convert to it. Negative positions count from the end. A position
/// beyond the axis is an error, not clipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Slice(Selection);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Selection {
    Index(isize),
    Range { start: isize, end: Bound<isize>, step: isize },
}

impl Slice {
    /// The range `start..end`, for a negative `end`: Clippy takes `1..-1` for an empty range.
    pub fn range(start: isize, end: isize) -> Self {
        (start..end).into()
    }

    /// Every `step`-th element of a range. A negative step starts from the range's last element.
    pub fn step(range: impl Into<Self>, step: isize) -> Self {
        let (start, end) = match range.into().0 {
            Selection::Index(index) => (index, Bound::Included(index)),
            Selection::Range { start, end, .. } => (start, end),
        };
        Self(Selection::Range { start, end, step })
    }

    fn of_bounds<T: Integer>(range: impl RangeBounds<T>) -> Self {
        let start =
            if let Bound::Included(start) = range.start_bound() { start.widen() } else { 0 };
        Self(Selection::Range { start, end: range.end_bound().map(|end| end.widen()), step: 1 })
    }

    /// The first position, the step and the count, on an axis of length `len`.
    fn resolve(self, len: usize) -> Result<(usize, isize, usize)> {
        let outside = |position| {
            error!(Index, "index {position} is out of range for an axis of length {len}")
        };
        let element = |position| shape::wrap(position, len).ok_or_else(|| outside(position));
        let boundary =
            |position| if position == len as isize { Ok(len) } else { element(position) };
        let (start, end, step) = match self.0 {
            Selection::Index(index) => return Ok((element(index)?, 1, 1)),
            Selection::Range { start, end, step } => (boundary(start)?, end, step),
        };
        let end = match end {
            Bound::Included(last) => element(last)? + 1,
            Bound::Excluded(end) => boundary(end)?,
            Bound::Unbounded => len,
        };
        ensure!(step != 0, Argument, "a slice's step cannot be 0");
        ensure!(
            start <= end,
            Index,
            "a range starts at {start} but ends at {end}: use a negative step to reverse"
        );
        Ok(match (end - start).div_ceil(step.unsigned_abs()) {
            0 => (0, 1, 0),
            count => {
                (if step < 0 { end - 1 } else { start }, if count == 1 { 1 } else { step }, count)
            }
        })
    }
}

macro_rules! slices_from {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Slice {
            fn from(index: $integer) -> Self {
                Self(Selection::Index(index.widen()))
            }
        }
        slices_from!(@ranges $integer: Range, RangeFrom, RangeTo, RangeInclusive, RangeToInclusive);
    )*};
    (@ranges $integer:ty: $($range:ident),*) => {$(
        impl From<$range<$integer>> for Slice {
            fn from(range: $range<$integer>) -> Self {
                Self::of_bounds::<$integer>(range)
            }
        }
    )*};
}
slices_from!(i32, i64, isize, usize);

impl From<RangeFull> for Slice {
    fn from(range: RangeFull) -> Self {
        Self::of_bounds::<isize>(range)
    }
}

/// A [`Slice`] for each of an array's first axes: one alone, a tuple of up to six, or an array,
/// slice or `Vec` of any number. The trait is sealed.
pub trait Slices: sealed::Slices {}

impl<T: sealed::Slices> Slices for T {}

mod sealed {
    use super::Slice;

    pub trait Slices {
        fn into_slices(self) -> Vec<Slice>;
    }

    impl<T: Into<Slice>> Slices for T {
        fn into_slices(self) -> Vec<Slice> {
            vec![self.into()]
        }
    }

    impl Slices for &[Slice] {
        fn into_slices(self) -> Vec<Slice> {
            self.to_vec()
        }
    }

    impl<const N: usize> Slices for [Slice; N] {
        fn into_slices(self) -> Vec<Slice> {
            self.into()
        }
    }

    impl Slices for Vec<Slice> {
        fn into_slices(self) -> Vec<Slice> {
            self
        }
    }

    macro_rules! tuples {
        ($(($($name:ident $index:tt),+))*) => {$(
            impl<$($name: Into<Slice>),+> Slices for ($($name,)+) {
                fn into_slices(self) -> Vec<Slice> {
                    vec![$(self.$index.into()),+]
                }
            }
        )*};
    }
    tuples! {
        (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
        (A 0, B 1, C 2, D 3, E 4, F 5)
    }
}

/// The region that `slices` pick, and its shape without the axes that an index drops.
fn select(slices: &[Slice], shape: &[usize]) -> Result<(Region, Shape)> {
    ensure!(
        slices.len() <= shape.len(),
        Axis,
        "{} slices are too many for shape {shape:?}",
        slices.len()
    );
    let mut region = Region::whole(shape);
    for (axis, slice) in slices.iter().enumerate() {
        (region.start[axis], region.step[axis], region.shape[axis]) = slice.resolve(shape[axis])?;
    }
    let is_kept = |&axis: &usize| !matches!(slices.get(axis), Some(Slice(Selection::Index(_))));
    let visible = (0..shape.len()).filter(is_kept).map(|axis| region.shape[axis]).collect();
    Ok((region, visible))
}

impl Array {
    /// A part of this array, by one [`Slice`] for each of its first axes.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3]);
    /// assert_eq!(x.slice(-1).to_vec::<f64>()?, [4.0, 5.0, 6.0]);
    /// assert_eq!(x.slice((.., 1..)).to_vec::<f64>()?, [2.0, 3.0, 5.0, 6.0]);
    /// assert_eq!(x.slice((0, Slice::step(.., -2))).to_vec::<f64>()?, [3.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn slice(&self, slices: impl Slices) -> Self {
        Self::operation("slice", [self], |[meta]| {
            let (region, visible) = select(&slices.into_slices(), &meta.shape)?;
            Ok(self.region(region).reshaped(&visible))
        })
    }

    /// A part of this array along one axis.
    #[track_caller]
    pub fn slice_axis(&self, axis: isize, slice: impl Into<Slice>) -> Self {
        Self::operation("slice_axis", [self], |[meta]| {
            let mut slices = vec![Slice::from(..); shape::axis(axis, &meta.shape)?];
            slices.push(slice.into());
            Ok(self.slice(&*slices))
        })
    }

    /// A copy of this array in which a part is replaced by `values`, which broadcast to that part.
    #[track_caller]
    pub fn set_slice(&self, slices: impl Slices, values: impl Into<Self>) -> Self {
        let values = values.into();
        Self::operation("set_slice", [self, &values], |metas| {
            let common = common_meta(&metas)?;
            let (region, visible) = select(&slices.into_slices(), &common.shape)?;
            let piece =
                values.converted_like(&common).broadcast_to(visible).reshaped(&region.shape);
            Ok(self.converted_like(&common).overlaid([(region, piece)]))
        })
    }

    /// A copy of this array in which `values` are added to a part, to which they broadcast.
    #[track_caller]
    pub fn add_slice(&self, slices: impl Slices, values: impl Into<Self>) -> Self {
        let (slices, values) = (slices.into_slices(), values.into());
        Self::operation("add_slice", [self, &values], |_| {
            Ok(self.set_slice(&*slices, self.slice(&*slices) + &values))
        })
    }

    pub(crate) fn region(&self, region: Region) -> Self {
        self.then(|meta| {
            if region == Region::whole(&meta.shape) {
                return self.clone();
            }
            let result = meta.with_shape(region.shape.clone());
            Self::record(Primitive::Slice(region), [self], result)
        })
    }

    /// This array with disjoint regions replaced by pieces of their shapes, and of its own type
    /// and device.
    pub(crate) fn overlaid(&self, pieces: impl IntoIterator<Item = (Region, Self)>) -> Self {
        let (regions, pieces): (Vec<Region>, Vec<Self>) = pieces.into_iter().unzip();
        let operands = std::iter::once(self).chain(&pieces);
        self.then(|meta| {
            Self::record(Primitive::Overlay(Overlay(regions.into())), operands, meta.clone())
        })
    }

    /// An array like `meta` from its consecutive stretches along `axis`.
    pub(crate) fn joined(meta: &Meta, axis: usize, pieces: impl IntoIterator<Item = Self>) -> Self {
        let mut end = 0;
        let place = |piece: Self| {
            let len = piece.shape().map_or(0, |shape| shape[axis]);
            end += len;
            (Region::along(&meta.shape, axis, end - len..end), piece)
        };
        Self::filled(meta, 0.0).overlaid(pieces.into_iter().map(place))
    }

    /// Cropped, or padded with zeros, at the end of each axis.
    pub(super) fn resized(&self, shape: &[usize]) -> Self {
        self.then(|meta| {
            let common: Shape =
                meta.shape.iter().zip(shape).map(|(&own, &new)| own.min(new)).collect();
            let cropped = self.region(Region::whole(&common));
            if *common == *shape {
                return cropped;
            }
            Self::filled(&meta.with_shape(shape), 0.0).overlaid([(Region::whole(&common), cropped)])
        })
    }

    /// Real arrays of one shape and type, interleaved along a new last axis.
    pub(super) fn packed(fields: &[Self]) -> Self {
        fields[0].then(|meta| {
            let shape: Shape = meta.shape.iter().copied().chain([fields.len()]).collect();
            Self::record(Primitive::Pack, fields, meta.with_shape(shape))
        })
    }

    /// Undoes [`Self::packed`] for one field.
    pub(super) fn field(&self, field: usize) -> Self {
        self.slice_axis(-1, field)
    }
}

impl Region {
    pub fn whole(shape: &[usize]) -> Self {
        Self {
            start: smallvec![0; shape.len()],
            step: smallvec![1; shape.len()],
            shape: shape.into(),
        }
    }

    /// All of `shape`, but only `range` on `axis`.
    pub fn along(shape: &[usize], axis: usize, range: Range<usize>) -> Self {
        let mut region = Self::whole(shape);
        (region.start[axis], region.shape[axis]) = (range.start, range.len());
        region
    }

    /// Whether two regions are known to share no position: they lie apart, or interleave, on some axis.
    pub fn avoids(&self, other: &Self) -> bool {
        (0..self.shape.len()).any(|axis| {
            let span = |region: &Self| {
                let first = region.start[axis] as isize;
                let last = first + region.step[axis] * (region.shape[axis] as isize - 1);
                (first.min(last), first.max(last))
            };
            let ((low, high), (other_low, other_high), step) =
                (span(self), span(other), self.step[axis]);
            high < other_low
                || other_high < low
                || step == other.step[axis] && (low - other_low) % step != 0
        })
    }

    fn with_batch(&self, size: usize) -> Self {
        let mut region = self.clone();
        region.start.insert(0, 0);
        region.step.insert(0, 1);
        region.shape.insert(0, size);
        region
    }
}

impl Linear for Region {
    fn adjoint(&self, _: &Applied, _: usize, cotangent: &Array) -> Term {
        Term::Piece(Box::new(self.clone()), cotangent.clone())
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        batch.operand(0).region(self.with_batch(batch.size))
    }
}

impl Linear for Overlay {
    fn adjoint(&self, call: &Applied, operand: usize, cotangent: &Array) -> Term {
        if let Some(piece) = operand.checked_sub(1) {
            return Term::Dense(cotangent.region(self.0[piece].clone()));
        }
        let blank = |region: &Region| {
            (region.clone(), Array::filled(&call.results[0].with_shape(region.shape.clone()), 0.0))
        };
        Term::Table(cotangent.overlaid(self.0.iter().map(blank)))
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        batch.record(Primitive::Overlay(Self(
            self.0.iter().map(|region| region.with_batch(batch.size)).collect(),
        )))
    }
}

pub(crate) struct Pack;

impl Linear for Pack {
    fn adjoint(&self, _: &Applied, operand: usize, cotangent: &Array) -> Term {
        Term::Dense(cotangent.field(operand))
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        batch.record_unchanged()
    }
}
