//! Discrete cosine transforms, each from one FFT.
//!
//! Type I is the FFT of the mirrored signal. The others take Makhoul's order of the samples, the
//! even ones and then the odd ones backwards, which turns the sum into an FFT of the same length
//! between factors of modulus 1.

use std::f64::consts::{PI, SQRT_2};

use super::fft::{FftAxes, Norm};
use super::slice::Slice;
use crate::array::Array;
use crate::error::{Result, ensure};
use crate::graph::{Meta, Region};
use crate::shape;

/// The type of a discrete cosine transform, with its sums `y[k]` over n samples `x[j]` as
/// [`Norm::Backward`] leaves them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DctKind {
    /// `2 Σ x[j]·cos(πjk / (n − 1))`, in which the first and the last term are halved. It needs two
    /// samples.
    I,
    /// `2 Σ x[j]·cos(π(2j + 1)k / 2n)`: the usual one.
    #[default]
    II,
    /// `2 Σ x[j]·cos(πj(2k + 1) / 2n)`, in which the first term is halved.
    III,
    /// `2 Σ x[j]·cos(π(2j + 1)(2k + 1) / 4n)`.
    IV,
}

impl Array {
    /// The discrete cosine transform along one axis or several, as SciPy's `dct` and `dctn`.
    ///
    /// A [`Norm`] counts 2n points for an axis of length n, or 2(n − 1) for type I, and
    /// [`Norm::Ortho`] makes the transform orthogonal. A complex array's parts go separately.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([3.0, 3.0, 3.0, 3.0], [4]);
    /// let axes = FftAxes::new(-1).norm(Norm::Ortho);
    /// let y = x.dct(DctKind::II, axes.clone());
    /// assert!((y.slice(0).item::<f64>()? - 6.0).abs() < 1e-14);
    /// assert!((y.idct(DctKind::II, axes) - x).norm().item::<f64>()? < 1e-14);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn dct(&self, kind: DctKind, axes: impl Into<FftAxes>) -> Self {
        Self::operation("dct", [self], |_| self.cosine_transform(kind, &axes.into(), Norm::Forward))
    }

    /// The inverse of [`dct`](Self::dct) with the same type and norm.
    #[track_caller]
    pub fn idct(&self, kind: DctKind, axes: impl Into<FftAxes>) -> Self {
        let kind = match kind {
            DctKind::II => DctKind::III,
            DctKind::III => DctKind::II,
            DctKind::I | DctKind::IV => kind,
        };
        Self::operation("idct", [self], |_| {
            self.cosine_transform(kind, &axes.into(), Norm::Backward)
        })
    }

    /// `dividing` is the norm under which this direction divides by the number of points.
    fn cosine_transform(&self, kind: DctKind, options: &FftAxes, dividing: Norm) -> Result<Self> {
        let meta = self.meta()?;
        if meta.dtype().is_complex() {
            let part = |part: Self| part.cosine_transform(kind, options, dividing);
            return Ok(part(self.re())?.with_im(part(self.im())?));
        }
        let axes = shape::axes(&options.axes, &meta.shape)?;
        let lengths = options.resolve_lengths(&axes, &meta.shape, None)?;
        ensure!(
            kind != DctKind::I || !lengths.contains(&1),
            Shape,
            "type I needs at least 2 points"
        );
        let mut shape = meta.shape.clone();
        axes.iter().zip(&lengths).for_each(|(&axis, &len)| shape[axis] = len);
        shape::check(&shape, meta.dtype().complex())?;

        let last = shape.len() - 1;
        let mut x = self.retyped(meta.ty.float()).resized(&shape);
        for (axis, len) in axes.into_iter().zip(lengths) {
            let points = 2.0 * (len - usize::from(kind == DctKind::I)) as f64;
            let (scale, edge) = match options.norm {
                Norm::Ortho => (points.sqrt().recip(), SQRT_2),
                norm if norm == dividing => (points.recip(), 1.0),
                _ => (1.0, 1.0),
            };
            let lines = x.with_axis_moved(axis, last);
            let lines = Lines { meta: lines.meta()?, x: &lines, len, scale, edge };
            let y = match kind {
                DctKind::I => lines.first(),
                DctKind::II => lines.second(),
                DctKind::III => lines.third(),
                DctKind::IV => lines.fourth(),
            };
            x = y.with_axis_moved(last, axis);
        }
        Ok(x)
    }
}

/// Real signals along a last axis, with the scaling of their transform.
struct Lines<'a> {
    x: &'a Array,
    meta: &'a Meta,
    len: usize,
    scale: f64,
    /// The factor on samples that the sum halves, and the divisor of the matching results.
    edge: f64,
}

impl Lines<'_> {
    /// The numbers 0, 1, … of `count` samples or bins.
    fn numbers(&self, count: usize) -> Array {
        Array::iota(count, self.meta.device)
    }

    /// `exp(iπ·multiples / 4n)`.
    fn turns(&self, multiples: Array) -> Array {
        (multiples * (PI / 4.0 / self.len as f64)).retyped(self.meta.ty).cis()
    }

    /// The samples in Makhoul's order, with `odd` applied to the second half.
    fn reordered(&self, odd: impl FnOnce(Array) -> Array) -> Array {
        let every_other = |first: usize| self.x.slice_axis(-1, Slice::step(first.., 2));
        Array::concat(&[every_other(0), odd(every_other(1).flip(-1))], -1)
    }

    fn first(&self) -> Array {
        let number = self.numbers(self.len);
        let weights = (number.eq(0) | number.eq(self.len - 1)).select(self.edge, 1.0);
        let x = self.x * &weights;
        let mirror = x.slice_axis(-1, Slice::step(1..self.len - 1, -1));
        Array::concat(&[x, mirror], -1).rfft(-1).re() * (self.scale / weights)
    }

    /// With `z[k] = 2·exp(−iπk / 2n)·V[k]`, `y[k]` is `Re z[k]` and `y[n − k]` is `−Im z[k]`.
    fn second(&self) -> Array {
        let bin = self.numbers(self.len / 2 + 1);
        let weights = bin.eq(0).select(2.0 * self.scale / self.edge, 2.0 * self.scale);
        let z = self.reordered(|odd| odd).rfft(-1) * (self.turns(bin * -2) * weights);
        let upper = z.im().slice_axis(-1, Slice::step(1..self.len.div_ceil(2), -1));
        Array::concat(&[z.re(), -upper], -1)
    }

    /// The steps of [`Self::second`], undone.
    fn third(&self) -> Array {
        let (len, bins, last) = (self.len, self.len / 2 + 1, self.meta.shape.len() - 1);
        let bin = self.numbers(bins);
        let weights = bin.eq(0).select(self.scale * self.edge, self.scale);
        let upper = self.x.slice_axis(-1, Slice::step(len + 1 - bins.., -1)).pad(-1, 1, 0, 0);
        let z = self.x.slice_axis(-1, ..bins).with_im(-upper) * (self.turns(bin * 2) * weights);
        let reordered = z.irfft(len, FftAxes::new(-1).norm(Norm::Forward));

        let evens = len.div_ceil(2);
        let halves = [
            (0, evens, reordered.slice_axis(-1, ..evens)),
            (1, len - evens, reordered.slice_axis(-1, Slice::step(evens.., -1))),
        ];
        let place = |(first, count, half): (usize, usize, Array)| {
            let mut region = Region::along(&self.meta.shape, last, first..first + count);
            region.step[last] = if count > 1 { 2 } else { 1 };
            (region, half)
        };
        let pieces = halves.into_iter().filter(|half| half.1 > 0).map(place);
        Array::filled(self.meta, 0.0).overlaid(pieces)
    }

    /// In Makhoul's order with the odd samples negated, the angle is `π(4j + 1)(2k + 1) / 4n`.
    fn fourth(&self) -> Array {
        let number = self.numbers(self.len);
        let spectrum = (self.reordered(|odd| -odd) * self.turns(&number * -4)).fft(-1);
        (spectrum * self.turns(number * -2 - 1)).re() * (2.0 * self.scale)
    }
}
