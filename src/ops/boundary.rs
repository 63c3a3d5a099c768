//! What lies beyond the ends of an axis, and padding with it.

use super::slice::Slice;
use crate::array::Array;
use crate::dtype::DType;
use crate::error::{Result, Site, ensure};
use crate::graph::{Gather, Meta};
use crate::shape;

/// How an axis goes on beyond its ends, here for the elements `a b c`.
///
/// It serves [`Array::pad_with`], [`At::boundary`](super::At::boundary),
/// [`Array::sample_linear`] and [`Stft::boundary`](super::Stft::boundary).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Boundary {
    /// `k k | a b c | k k`, with this number in the array's own type. What is written there is
    /// dropped.
    Fill(f64),
    /// `a a | a b c | c c`: NumPy's `edge` and `clip`.
    Clamp,
    /// `b c | a b c | a b`.
    Wrap,
    /// `c b | a b c | b a`: NumPy's `reflect`, which is `mirror` in `scipy.ndimage`.
    Reflect,
    /// `b a | a b c | c b`: NumPy's `symmetric`, which is `reflect` in `scipy.ndimage`.
    Symmetric,
}

impl Boundary {
    /// The position within an axis of length `len` that each of the `I64` `positions` stands for.
    /// For `Fill` it is the nearest, and comes with a mask of those that were within the axis.
    pub(super) fn resolve(self, positions: &Array, len: usize) -> (Array, Option<Array>) {
        let wrapped = |period: usize| {
            let rest = positions % period.max(1);
            rest.lt(0).select(&rest + period, &rest)
        };
        let mirrored = |period: usize, sum: usize| {
            let phase = wrapped(period);
            phase.minimum(-&phase + sum)
        };
        let last = len.saturating_sub(1);
        match self {
            Self::Fill(_) => (positions.clamp(0, last), Some(positions.ge(0) & positions.lt(len))),
            Self::Clamp => (positions.clamp(0, last), None),
            Self::Wrap => (wrapped(len), None),
            Self::Reflect => (mirrored(2 * last, 2 * last), None),
            Self::Symmetric => (mirrored(2 * len, len + last), None),
        }
    }
}

/// The number of a [`Boundary::Fill`], in the type of `meta`, which must be able to hold it.
pub(super) fn filler(value: f64, meta: &Meta) -> Result<Array> {
    let dtype = meta.dtype();
    let fits = match dtype {
        DType::Bool => value == 0.0 || value == 1.0,
        DType::I64 => value as i64 as f64 == value,
        _ => true,
    };
    ensure!(fits, Type, "{dtype} cannot hold the fill value {value}: cast the array first");
    Ok(Array::from(value).retyped(meta.ty))
}

impl Array {
    /// Lengthens `axis` by the `before` and `after` elements that `boundary` puts beyond its ends.
    /// Those may be more than the axis has.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1, 2, 3], [3]);
    /// assert_eq!(x.pad_with(0, 2, 1, Boundary::Reflect).to_vec::<i64>()?, [3, 2, 1, 2, 3, 2]);
    /// assert_eq!(x.pad_with(0, 0, 4, Boundary::Wrap).to_vec::<i64>()?, [1, 2, 3, 1, 2, 3, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn pad_with(&self, axis: isize, before: usize, after: usize, boundary: Boundary) -> Self {
        let site = Site::here("pad_with");
        Self::operation("pad_with", [self], |[meta]| {
            let (place, mut whole) = (shape::axis(axis, &meta.shape)?, meta.clone());
            let (len, widest) = (meta.shape[place], before.max(after));
            whole.shape[place] = len.saturating_add(before).saturating_add(after);
            shape::check(&whole.shape, whole.dtype())?;

            let part = |range, step| self.slice_axis(axis, Slice::step(range, step));
            let repeated = |at: usize, count: usize| {
                let mut shape = meta.shape.clone();
                shape[place] = count;
                part(at..at + 1, 1).expanded(&shape)
            };
            // Slices fuse into stencils, and have adjoints that scatter nothing.
            let [front, back] = match boundary {
                Boundary::Fill(value) => {
                    return Ok(self.pad(axis, before, after, filler(value, meta)?));
                }
                _ if widest == 0 => return Ok(self.clone()),
                Boundary::Clamp if len > 0 => [repeated(0, before), repeated(len - 1, after)],
                Boundary::Wrap if widest <= len => [part(len - before..len, 1), part(0..after, 1)],
                Boundary::Reflect if widest < len => {
                    [part(1..before + 1, -1), part(len - 1 - after..len - 1, -1)]
                }
                Boundary::Symmetric if widest <= len => {
                    [part(0..before, -1), part(len - after..len, -1)]
                }
                _ => {
                    let shape = &meta.shape;
                    ensure!(len > 0, Shape, "axis {axis} of shape {shape:?} has nothing to repeat");
                    let positions = Self::iota(whole.shape[place], meta.device) - before;
                    let gather = Gather { axis: place, wraps: false, are_classes: false, site };
                    return self.taken(gather, &boundary.resolve(&positions, len).0);
                }
            };
            Ok(Self::joined(&whole, place, [front, self.clone(), back]))
        })
    }
}
