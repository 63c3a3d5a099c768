//! Converts between arrays and the bytes of their elements, for both formats.

use half::{bf16, f16};

use crate::error::{ensure, error};
use crate::{Array, Complex32, Complex64, DType, Element, Result};

/// How a file stores one element.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stored {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    C64,
    C128,
}

impl Stored {
    /// In bytes.
    pub fn size(self) -> usize {
        match self {
            Stored::Bool | Stored::I8 | Stored::U8 => 1,
            Stored::I16 | Stored::U16 | Stored::F16 | Stored::Bf16 => 2,
            Stored::I32 | Stored::U32 | Stored::F32 => 4,
            Stored::I64 | Stored::U64 | Stored::F64 | Stored::C64 => 8,
            Stored::C128 => 16,
        }
    }
}

/// A CPU array of the elements in `bytes`, widened to a type that arrays have.
pub(super) fn decode(
    bytes: &[u8],
    stored: Stored,
    is_big_endian: bool,
    shape: &[usize],
) -> Result<Array> {
    let source = Source { bytes, is_big_endian, shape };
    match stored {
        Stored::Bool => source.decode(|[[byte]]| byte != 0),
        Stored::I8 => source.decode(|[n]| i64::from(i8::from_le_bytes(n))),
        Stored::I16 => source.decode(|[n]| i64::from(i16::from_le_bytes(n))),
        Stored::I32 => source.decode(|[n]| i64::from(i32::from_le_bytes(n))),
        Stored::I64 => source.decode(|[n]| i64::from_le_bytes(n)),
        Stored::U8 => source.decode(|[n]| i64::from(u8::from_le_bytes(n))),
        Stored::U16 => source.decode(|[n]| i64::from(u16::from_le_bytes(n))),
        Stored::U32 => source.decode(|[n]| i64::from(u32::from_le_bytes(n))),
        Stored::U64 => {
            let mut largest = 0;
            let array = source.decode(|[n]| {
                largest = largest.max(u64::from_le_bytes(n));
                i64::from_le_bytes(n)
            })?;
            ensure!(i64::try_from(largest).is_ok(), Type, "{largest} is too large for I64");
            Ok(array)
        }
        Stored::F16 => source.decode(|[x]| f16::from_le_bytes(x).to_f32()),
        Stored::Bf16 => source.decode(|[x]| bf16::from_le_bytes(x).to_f32()),
        Stored::F32 => source.decode(|[x]| f32::from_le_bytes(x)),
        Stored::F64 => source.decode(|[x]| f64::from_le_bytes(x)),
        Stored::C64 => {
            source.decode(|[re, im]| Complex32::new(f32::from_le_bytes(re), f32::from_le_bytes(im)))
        }
        Stored::C128 => {
            source.decode(|[re, im]| Complex64::new(f64::from_le_bytes(re), f64::from_le_bytes(im)))
        }
    }
}

struct Source<'a> {
    bytes: &'a [u8],
    is_big_endian: bool,
    shape: &'a [usize],
}

impl Source<'_> {
    /// `element` gets the little-endian bytes of each of an element's parts.
    fn decode<T: Element, const BYTES: usize, const PARTS: usize>(
        &self,
        mut element: impl FnMut([[u8; BYTES]; PARTS]) -> T,
    ) -> Result<Array> {
        let (stored, _) = self.bytes.as_chunks::<BYTES>().0.as_chunks::<PARTS>();
        let mut elements = with_capacity(stored.len())?;
        elements.extend(stored.iter().copied().map(|mut parts| {
            if self.is_big_endian {
                parts.iter_mut().for_each(|part| part.reverse());
            }
            element(parts)
        }));
        let array = Array::new(elements, self.shape);
        array.shape()?;
        Ok(array)
    }
}

/// The elements of `array`, little-endian and in row-major order.
pub(super) fn encode(array: &Array) -> Result<Vec<u8>> {
    fn copy<T: Element>(array: &Array) -> Result<Vec<u8>> {
        let elements = array.to_vec::<T>()?;
        let mut bytes = with_capacity(size_of_val(&*elements))?;
        bytes.extend_from_slice(bytemuck::cast_slice(&elements));
        if cfg!(target_endian = "big") {
            bytes.chunks_mut(T::DTYPE.real().size()).for_each(<[u8]>::reverse);
        }
        Ok(bytes)
    }
    match array.dtype()? {
        DType::F32 => copy::<f32>(array),
        DType::F64 => copy::<f64>(array),
        DType::C64 => copy::<Complex32>(array),
        DType::C128 => copy::<Complex64>(array),
        DType::I64 => copy::<i64>(array),
        DType::Bool => copy::<bool>(array),
    }
}

fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(len).map_err(|_| {
        error!(OutOfMemory, "out of host memory: {} bytes were needed", len * size_of::<T>())
    })?;
    Ok(vector)
}
