//! Moves arrays between devices, and finds the device on which operands meet.

use super::rules::{Applied, Batch, Linear, Term};
use crate::array::Array;
use crate::backend::Device;
use crate::device_id::DeviceId;
use crate::error::{Result, ensure};
use crate::graph::{Meta, Primitive};

impl Array {
    /// This array on `device`. It is differentiable: a gradient takes the way back.
    #[track_caller]
    pub fn to(&self, device: &Device) -> Self {
        Self::operation("to", [self], |_| Ok(self.moved(device.0)))
    }

    /// This array with the type and on the device of `model`. Unlike a [`cast`](Self::cast), it is
    /// weak if `model` is, so an updated [`Array::scalar`] still never turns `F32` into `F64`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let gain = Array::new([2.0], []).convert_like(&Array::scalar(1.0));
    /// assert_eq!((gain * Array::new([3.0_f32], [1])).to_vec::<f32>()?, [6.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn convert_like(&self, model: &Self) -> Self {
        Self::operation("convert_like", [self, model], |[_, meta]| Ok(self.converted_like(meta)))
    }

    pub(crate) fn moved(&self, device: DeviceId) -> Self {
        self.then(|meta| {
            if meta.device == device {
                return self.clone();
            }
            Self::record(Primitive::Transfer, [self], Meta { device, ..meta.clone() })
        })
    }

    /// This array with the type and on the device of `meta`.
    pub(crate) fn converted_like(&self, meta: &Meta) -> Self {
        self.retyped(meta.ty).moved(meta.device)
    }
}

/// The device that operands share. A 0-d CPU array joins any.
pub(super) fn common_device(operands: &[&Meta]) -> Result<DeviceId> {
    let mut devices = operands.iter().filter(|meta| !meta.is_number()).map(|meta| meta.device);
    let first = devices.next().unwrap_or(DeviceId::Cpu);
    for other in devices {
        ensure!(
            other == first,
            Device,
            "operands are on {first} and {other}: move one with to(&device)"
        );
    }
    Ok(first)
}

/// The first operand's shape, with the type and the device in which all of them meet.
pub(crate) fn common_meta(operands: &[&Meta]) -> Result<Meta> {
    let ty = operands.iter().fold(operands[0].ty, |ty, meta| ty.promote(meta.ty));
    Ok(Meta { shape: operands[0].shape.clone(), ty, device: common_device(operands)? })
}

pub(crate) struct Transfer;

impl Linear for Transfer {
    fn adjoint(&self, call: &Applied, _: usize, cotangent: &Array) -> Term {
        Term::Dense(cotangent.moved(call.operand_meta(0).device))
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        batch.record_unchanged()
    }
}
