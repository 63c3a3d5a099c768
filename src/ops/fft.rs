//! Discrete Fourier transforms.
//!
//! The primitive is unscaled and works on the last axes. Padding, cropping, the order of axes and
//! the norm are ordinary operations around it, which undo themselves in a pullback.
//!
//! With w = 1 at DC and (for even n) Nyquist, and 2 elsewhere, the adjoint of R2C is C2R(g / w) and
//! that of C2R is w · R2C(g). So both stay at half size.

use super::arguments::Integers;
use super::elementwise::broadcast;
use super::rules::{Applied, Batch, Linear, Term};
use crate::array::{Array, evaluate};
use crate::backend::memory::{CONSTANTS, ConstantKey};
use crate::dtype::Type;
use crate::error::{Result, ensure};
use crate::graph::{Fft, FftKind, Meta, Primitive};
use crate::scalar::Var;
use crate::scalar::real::Real;
use crate::scalar::table::Binary;
use crate::shape::{self, Shape, Strides};

/// The most axes that one primitive transforms, which is cuFFT's limit.
const MAX_AXES: usize = 3;

/// Where a transform of n points in all puts its scale, by NumPy's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Norm {
    /// The inverse transform divides by n.
    #[default]
    Backward,
    /// Both directions divide by √n.
    Ortho,
    /// The forward transform divides by n.
    Forward,
}

/// The axes of a Fourier transform, with its lengths and its norm. Plain [`Integers`] convert to it.
///
/// ```
/// use dualcast::*;
///
/// let image = Array::ones([3, 5], DType::F32, &Device::cpu());
/// assert_eq!(image.rfft([0, 1]).shape()?, [3, 3]);
/// let padded = image.rfft(FftAxes::new([0, 1]).lengths([4, 8]).norm(Norm::Ortho));
/// assert_eq!(padded.shape()?, [4, 5]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct FftAxes {
    pub(super) axes: Strides,
    lengths: Option<Shape>,
    pub(super) norm: Norm,
}

impl FftAxes {
    /// These axes at their own lengths, with [`Norm::Backward`].
    pub fn new(axes: impl Integers) -> Self {
        Self { axes: axes.into_list(), lengths: None, norm: Norm::default() }
    }

    /// Crops each axis, or pads it with zeros, to these lengths before the transform.
    pub fn lengths(self, lengths: impl AsRef<[usize]>) -> Self {
        Self { lengths: Some(lengths.as_ref().into()), ..self }
    }

    /// Scales by `norm`.
    pub fn norm(self, norm: Norm) -> Self {
        Self { norm, ..self }
    }
}

impl<T: Integers> From<T> for FftAxes {
    fn from(axes: T) -> Self {
        Self::new(axes)
    }
}

impl Array {
    /// The discrete Fourier transform along one axis or several, of any lengths.
    #[track_caller]
    pub fn fft(&self, axes: impl Into<FftAxes>) -> Self {
        Self::operation("fft", [self], |_| self.fourier(FftKind::Forward, axes.into(), None))
    }

    /// The inverse of [`fft`](Self::fft).
    #[track_caller]
    pub fn ifft(&self, axes: impl Into<FftAxes>) -> Self {
        Self::operation("ifft", [self], |_| self.fourier(FftKind::Inverse, axes.into(), None))
    }

    /// The transform of real data. Of the last of `axes`, with length n, it keeps the `n / 2 + 1`
    /// bins of non-negative frequency.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 4.0, 8.0], [4]);
    /// let spectrum = x.rfft(-1);
    /// assert_eq!(spectrum.re().to_vec::<f64>()?, [15.0, -3.0, -5.0]);
    /// assert_eq!(spectrum.irfft(4, -1).to_vec::<f64>()?, [1.0, 2.0, 4.0, 8.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn rfft(&self, axes: impl Into<FftAxes>) -> Self {
        Self::operation("rfft", [self], |[meta]| {
            ensure!(
                !meta.dtype().is_complex(),
                Type,
                "takes real numbers, but got {}: use fft",
                meta.dtype()
            );
            self.fourier(FftKind::RealToComplex, axes.into(), None)
        })
    }

    /// The inverse of [`rfft`](Self::rfft), whose result has length `len` on the last of `axes`.
    /// As in NumPy, what no real signal could have in its spectrum is ignored.
    #[track_caller]
    pub fn irfft(&self, len: usize, axes: impl Into<FftAxes>) -> Self {
        Self::operation("irfft", [self], |_| {
            self.fourier(FftKind::ComplexToReal, axes.into(), Some(len))
        })
    }

    fn fourier(&self, kind: FftKind, options: FftAxes, real_len: Option<usize>) -> Result<Self> {
        let meta = self.meta()?;
        let axes = shape::axes(&options.axes, &meta.shape)?;
        let lengths = options.resolve_lengths(&axes, &meta.shape, real_len)?;
        let order: Shape =
            (0..meta.shape.len()).filter(|axis| !axes.contains(axis)).chain(axes.clone()).collect();
        let batch = order[..order.len() - axes.len()].iter().map(|&axis| meta.shape[axis]);
        let mut shape: Shape = batch.chain(lengths.clone()).collect();
        shape::check(&shape, meta.dtype().complex())?;

        let points = shape::count(&lengths) as f64;
        let scale = match (options.norm, matches!(kind, FftKind::Inverse | FftKind::ComplexToReal))
        {
            (Norm::Ortho, _) => points.sqrt().recip(),
            (Norm::Backward, true) | (Norm::Forward, false) => points.recip(),
            _ => 1.0,
        };
        let scaled = |x: Self| if scale == 1.0 { x } else { x * scale };
        let len = lengths[lengths.len() - 1];
        if kind == FftKind::ComplexToReal {
            shape[order.len() - 1] = len / 2 + 1;
        }
        let ty = if kind == FftKind::RealToComplex { meta.ty.float() } else { meta.ty.complex() };
        let x = self.retyped(ty).permuted(&order).resized(&shape);

        // The scale goes on the side of the spectrum, where there is nearly always a kernel to join.
        let fft = Fft { kind, axes: axes.len().min(MAX_AXES) };
        let result = match kind {
            FftKind::Forward | FftKind::RealToComplex => {
                scaled(x.transformed(fft, len).beyond_last_axes(FftKind::Forward, axes.len()))
            }
            FftKind::Inverse => scaled(x).beyond_last_axes(kind, axes.len()).transformed(fft, len),
            FftKind::ComplexToReal => x.beyond_last_axes(FftKind::Inverse, axes.len()).to_real(
                fft.axes,
                len,
                Weights::uniform(scale),
            )?,
        };
        Ok(result.unpermuted(&order))
    }

    /// Transforms those of the last `axes` axes that one primitive does not reach.
    fn beyond_last_axes(&self, kind: FftKind, axes: usize) -> Self {
        (MAX_AXES..axes).fold(self.clone(), |x, from_end| {
            let axis = -1 - from_end as isize;
            let last = x.swap_axes(axis, -1);
            let transformed = last.then(|meta| {
                last.transformed(Fft { kind, axes: 1 }, meta.shape[meta.shape.len() - 1])
            });
            transformed.swap_axes(axis, -1)
        })
    }

    /// The primitive, for a last axis of logical length `len`.
    fn transformed(&self, fft: Fft, len: usize) -> Self {
        self.then(|meta| {
            let mut result = meta.clone();
            let last = &mut result.shape[meta.shape.len() - 1];
            (*last, result.ty) = match fft.kind {
                FftKind::RealToComplex => (len / 2 + 1, meta.ty.complex()),
                FftKind::ComplexToReal => (len, meta.ty.real()),
                _ => (len, meta.ty),
            };
            Self::record(Primitive::Fft(fft), [self], result)
        })
    }

    /// C2R of this half spectrum times `weights`.
    fn to_real(&self, axes: usize, len: usize, weights: Weights) -> Result<Self> {
        let meta = self.meta()?;
        let real = weights.array(len, meta)?;
        // cuFFT lets the imaginary parts of DC and Nyquist leak at some sizes, so they are zeroed
        // here. On several axes, that is the back end's job.
        let weighted = if axes == 1 {
            let imaginary = Weights { edge: 0.0, ..weights }.array(len, meta)?;
            broadcast([self, &real, &imaginary], |[z, real, imaginary]| {
                (z.re() * real).with_im(Var::binary(Binary::Chain, z.im(), imaginary))
            })
        } else {
            self * real
        };
        // The scale arrays are strong, but must not make a weak spectrum so.
        Ok(weighted.retyped(meta.ty).transformed(Fft { kind: FftKind::ComplexToReal, axes }, len))
    }
}

impl FftAxes {
    /// The logical length of each of `axes`.
    pub(super) fn resolve_lengths(
        &self,
        axes: &[usize],
        shape: &[usize],
        real_len: Option<usize>,
    ) -> Result<Shape> {
        ensure!(!axes.is_empty(), Axis, "needs at least one axis");
        let mut lengths =
            self.lengths.clone().unwrap_or_else(|| axes.iter().map(|&axis| shape[axis]).collect());
        ensure!(
            lengths.len() == axes.len(),
            Argument,
            "lengths {lengths:?} do not match axes {:?}",
            self.axes
        );
        if let Some(len) = real_len {
            let agrees = self.lengths.is_none() || lengths.last() == Some(&len);
            ensure!(
                agrees,
                Argument,
                "lengths {lengths:?} do not end in the result's length, {len}"
            );
            lengths[axes.len() - 1] = len;
        }
        ensure!(
            !lengths.contains(&0),
            Shape,
            "cannot transform 0 points, but the lengths are {lengths:?}"
        );
        Ok(lengths)
    }
}

/// A factor for each bin of a half spectrum.
#[derive(Clone, Copy)]
struct Weights {
    /// At DC, and at Nyquist if the length is even.
    edge: f64,
    interior: f64,
}

impl Weights {
    fn uniform(weight: f64) -> Self {
        Self { edge: weight, interior: weight }
    }

    /// The scale array for `len` points, which is built on the spectrum's device and cached there.
    fn array(self, len: usize, spectrum: &Meta) -> Result<Array> {
        if self.edge == self.interior {
            return Ok(self.edge.into());
        }
        let (device, dtype) = (spectrum.device, spectrum.dtype().real());
        let key = ConstantKey {
            device,
            dtype,
            parameters: [len as u64, self.edge.to_bits(), self.interior.to_bits()],
        };
        if let Some(node) = CONSTANTS.get(&key) {
            return Ok(Array::of(node));
        }
        let bin = Array::iota(len / 2 + 1, device);
        let weights = (bin.eq(0) | (bin * 2).eq(len))
            .select(self.edge, self.interior)
            .retyped(Type::strong(dtype));
        let node = weights.node()?;
        evaluate::buffer(node)?;
        // Small arrays weigh more than their bytes, so that their number is bounded too.
        CONSTANTS.insert(key, node.clone(), node.meta().bytes().max(1 << 18));
        Ok(weights)
    }
}

impl Linear for Fft {
    fn adjoint(&self, call: &Applied, _: usize, cotangent: &Array) -> Term {
        let operand = call.operand_meta(0);
        let signal = if self.kind == FftKind::ComplexToReal { &call.results[0] } else { operand };
        let len = signal.shape[signal.shape.len() - 1];
        let by = |kind| cotangent.transformed(Self { kind, ..*self }, len);
        Term::Dense(match self.kind {
            FftKind::Forward => by(FftKind::Inverse),
            FftKind::Inverse => by(FftKind::Forward),
            FftKind::RealToComplex => {
                cotangent.to_real(self.axes, len, Weights { edge: 1.0, interior: 0.5 }).into()
            }
            FftKind::ComplexToReal => (by(FftKind::RealToComplex)
                * Weights { edge: 1.0, interior: 2.0 }.array(len, operand))
            .retyped(operand.ty),
        })
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        batch.record_unchanged()
    }
}
