//! Arrays made on their device, from nothing. They are constants to every transform.

use std::sync::Arc;

use smallvec::smallvec;

use crate::array::Array;
use crate::backend::Device;
use crate::device_id::DeviceId;
use crate::dtype::{DType, Type};
use crate::error::ensure;
use crate::graph::{Meta, Primitive};
use crate::scalar::builder::Builder;
use crate::scalar::program::{Kind, Output};

fn meta(shape: &[usize], dtype: DType, device: &Device) -> Meta {
    Meta { shape: shape.into(), ty: Type::strong(dtype), device: device.0 }
}

impl Array {
    /// An array of zeros.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::zeros([2, 3], DType::F32, &Device::best());
    /// assert_eq!(x.to_vec::<f32>()?, [0.0; 6]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn zeros(shape: impl AsRef<[usize]>, dtype: DType, device: &Device) -> Self {
        Self::operation("zeros", [], |[]| {
            Ok(Self::filled(&meta(shape.as_ref(), dtype, device), 0.0))
        })
    }

    /// An array of ones.
    #[track_caller]
    pub fn ones(shape: impl AsRef<[usize]>, dtype: DType, device: &Device) -> Self {
        Self::operation("ones", [], |[]| {
            Ok(Self::filled(&meta(shape.as_ref(), dtype, device), 1.0))
        })
    }

    /// `value`, converted to `dtype` and repeated to fill `shape`.
    #[track_caller]
    pub fn full(
        shape: impl AsRef<[usize]>,
        value: impl Into<Self>,
        dtype: DType,
        device: &Device,
    ) -> Self {
        let value = value.into();
        Self::operation("full", [&value], |_| Ok(value.cast(dtype).to(device).broadcast_to(shape)))
    }

    /// Zeros with this array's shape, type and device.
    pub fn zeros_like(&self) -> Self {
        self.then(|meta| Self::filled(meta, 0.0))
    }

    /// Ones with this array's shape, type and device.
    pub fn ones_like(&self) -> Self {
        self.then(|meta| Self::filled(meta, 1.0))
    }

    /// The vector 0, 1, …, `len` − 1.
    #[track_caller]
    pub fn arange(len: usize, dtype: DType, device: &Device) -> Self {
        Self::operation("arange", [], |[]| Ok(Self::iota(len, device.0).cast(dtype)))
    }

    /// `len` evenly spaced numbers, of which the first is `start` and the last `end`.
    #[track_caller]
    pub fn linspace(start: f64, end: f64, len: usize, dtype: DType, device: &Device) -> Self {
        Self::operation("linspace", [], |[]| {
            ensure!(
                (end - start).is_finite(),
                Argument,
                "the span from {start:?} to {end:?} is not finite"
            );
            let (index, last) = (Self::iota(len, device.0), len.saturating_sub(1).max(1));
            let spaced = index.mul_add((end - start) / last as f64, start);
            Ok(index.eq(last).select(end, spaced).cast(dtype))
        })
    }

    /// The identity matrix of `len` rows.
    #[track_caller]
    pub fn eye(len: usize, dtype: DType, device: &Device) -> Self {
        Self::operation("eye", [], |[]| {
            let index = Self::iota(len, device.0);
            Ok(index.reshaped(&[len, 1]).eq(index).cast(dtype))
        })
    }

    /// The `I64` vector 0, 1, …, `len` − 1.
    pub(crate) fn iota(len: usize, device: DeviceId) -> Self {
        Self::record(
            Primitive::Iota,
            [],
            Meta { shape: smallvec![len], ty: Type::strong(DType::I64), device },
        )
    }

    /// `value` everywhere. It becomes part of kernels' source, so it must not come from a user.
    pub(crate) fn filled(meta: &Meta, value: f64) -> Self {
        let (builder, dtype) = (Builder::default(), meta.dtype());
        let parts = [value, 0.0][..dtype.parts()]
            .iter()
            .map(|&part| builder.literal(part, Kind::of(dtype)))
            .collect();
        let (program, _) = builder.finish(&[], vec![Output { dtype, parts }]);
        Self::record(Primitive::Broadcast(Arc::new(program)), [], meta.clone())
    }
}
