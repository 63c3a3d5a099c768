//! DLPack's structs as they lie in memory, and what their codes stand for.

use std::ffi::c_void;

use dualcast::{DType, Device, Error, Result};

use crate::status::error;

/// Major and minor.
pub(super) const VERSION: [u32; 2] = [1, 0];
pub(super) const READ_ONLY: u64 = 1;
pub(super) const IS_COPIED: u64 = 2;

#[repr(C)]
pub(crate) struct DLManagedTensorVersioned {
    pub(super) version: [u32; 2],
    pub(super) context: *mut c_void,
    pub(super) deleter: Option<unsafe extern "C" fn(*mut Self)>,
    pub(super) flags: u64,
    pub(super) tensor: Tensor,
}

#[repr(C)]
pub(crate) struct DLManagedTensor {
    pub(super) tensor: Tensor,
    pub(super) context: *mut c_void,
    pub(super) deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

#[repr(C)]
pub(super) struct Tensor {
    pub data: *mut c_void,
    pub device: Place,
    pub rank: i32,
    pub dtype: DataType,
    pub shape: *const i64,
    /// In elements, or null for row-major order.
    pub strides: *const i64,
    pub byte_offset: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Place {
    pub kind: i32,
    pub ordinal: i32,
}

const CPU: i32 = 1;
const CUDA: i32 = 2;
const PINNED_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;

impl Place {
    pub fn get(self) -> Result<Device> {
        let Self { kind, ordinal } = self;
        match (kind, usize::try_from(ordinal)) {
            (CPU | PINNED_HOST, _) => Ok(Device::cpu()),
            (CUDA | CUDA_MANAGED, Ok(ordinal)) => Device::cuda(ordinal),
            _ => Err(error!(Device, "DLPack's device ({kind}, {ordinal}) is no CPU or CUDA card")),
        }
    }
}

impl From<Device> for Place {
    fn from(device: Device) -> Self {
        let card = |ordinal| Self { kind: CUDA, ordinal: ordinal as i32 };
        device.cuda_ordinal().map_or(Self { kind: CPU, ordinal: 0 }, card)
    }
}

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub(super) struct DataType {
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
}

const CODES: [(u8, DType); 6] = [
    (0, DType::I64),
    (2, DType::F32),
    (2, DType::F64),
    (5, DType::C64),
    (5, DType::C128),
    (6, DType::Bool),
];

impl DataType {
    fn of((code, dtype): (u8, DType)) -> Self {
        Self { code, bits: 8 * dtype.size() as u8, lanes: 1 }
    }

    pub fn get(self) -> Result<DType> {
        let Self { code, bits, lanes } = self;
        CODES.into_iter().find(|&row| Self::of(row) == self).map(|row| row.1).ok_or_else(|| {
            error!(
                Type,
                "DLPack's type with code {code}, {bits} bits and {lanes} lanes is not one of \
                 float32, float64, complex64, complex128, int64 and bool: convert it first"
            )
        })
    }
}

impl TryFrom<DType> for DataType {
    type Error = Error;

    fn try_from(dtype: DType) -> Result<Self> {
        let row = CODES.into_iter().find(|row| row.1 == dtype);
        row.map(Self::of).ok_or_else(|| error!(Type, "{dtype} has no DLPack type"))
    }
}
