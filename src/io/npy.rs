//! Single arrays in NumPy's `.npy` format.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use npyz::{Endianness, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};

use super::elements::{self, Stored};
use super::file;
use super::formats::{self, Format};
use crate::error::{during, ensure, error};
use crate::{Array, DType, Result};

/// Writes `array` to a `.npy` file, which `numpy.load` reads.
///
/// ```
/// use dualcast::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("x.npy");
/// io::save_npy(&path, &Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]))?;
/// assert_eq!(io::load_npy(&path)?.shape()?, [2, 2]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn save_npy(path: impl AsRef<Path>, array: &Array) -> Result<()> {
    during("io::save_npy", || {
        let write = encode(array)?;
        file::replace(path.as_ref(), |draft| write(&mut File::create(draft)?))
    })
}

/// The function that writes an array's whole file.
pub(super) fn encode(
    array: &Array,
) -> Result<impl FnOnce(&mut dyn Write) -> io::Result<()> + use<>> {
    let code = match array.dtype()? {
        DType::F32 => "<f4",
        DType::F64 => "<f8",
        DType::C64 => "<c8",
        DType::C128 => "<c16",
        DType::I64 => "<i8",
        DType::Bool => "|b1",
    };
    let dtype = npyz::DType::Plain(code.parse().expect("the codes are NumPy's"));
    let shape: Vec<u64> = array.shape()?.iter().map(|&len| len as u64).collect();
    let bytes = elements::encode(array)?;
    Ok(move |sink: &mut dyn Write| {
        let header = WriteOptions::new_header_only().dtype(dtype).shape(&shape);
        header.writer(sink).write_header_only()?.write_all(&bytes)
    })
}

/// Reads a `.npy` file of numbers or booleans into a CPU array.
#[track_caller]
pub fn load_npy(path: impl AsRef<Path>) -> Result<Array> {
    during("io::load_npy", || file::read(path.as_ref(), parse))
}

pub(super) fn parse(mut bytes: &[u8]) -> Result<Array> {
    screen_header(bytes)?;
    let header = NpyHeader::from_reader(&mut bytes).map_err(|error| {
        // The parser goes on to quote the header, over several lines.
        let cause = error.to_string();
        error!(Format, "the header is damaged: {}", cause.lines().next().unwrap_or_default())
    })?;
    let npyz::DType::Plain(code) = header.dtype() else {
        return Err(error!(Format, "{RECORDS}"));
    };
    let stored = stored(&code)?;
    let mut shape: Vec<usize> = header.shape().iter().map(|&len| len as usize).collect();
    let (needed, held) = (u128::from(header.len()) * u128::from(code.size_field()), bytes.len());
    ensure!(
        needed == held as u128,
        Format,
        "shape {shape:?} of `{code}` takes {needed} bytes, but the file holds {held} after its header"
    );
    let is_big_endian = code.endianness() == Endianness::Big;
    if header.order() == Order::C {
        return elements::decode(bytes, stored, is_big_endian, &shape);
    }
    shape.reverse();
    let axes = Vec::from_iter((0..shape.len()).rev());
    Ok(elements::decode(bytes, stored, is_big_endian, &shape)?.permute(axes))
}

const RECORDS: &str = "the elements are records, not numbers: save each field as an array";

/// Refuses the headers that `npyz` would trust too far. It allocates as many bytes as a header
/// claims to have, recurses into brackets, and multiplies lengths without a check.
fn screen_header(bytes: &[u8]) -> Result<()> {
    formats::expect(bytes, Format::Npy)?;
    let (claimed, rest) = match bytes.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        Some([_, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => return Err(error!(Format, "this does not start as a .npy file does")),
    };
    let text = rest.get(..claimed as usize).ok_or_else(|| {
        error!(Format, "the header claims {claimed} bytes, but the file holds {}", rest.len())
    })?;
    let text = String::from_utf8_lossy(text);
    // An array of numbers has the header's braces and the shape's parentheses.
    ensure!(text.matches(['{', '(', '[']).count() <= 2, Format, "{RECORDS}");
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let count = words
        .filter(|word| word.starts_with(|c: char| c.is_ascii_digit()))
        .try_fold(1_usize, |count, len| count.checked_mul(len.parse::<usize>().ok()?.max(1)));
    ensure!(count.is_some(), Format, "the header claims an impossible shape");
    Ok(())
}

fn stored(code: &TypeStr) -> Result<Stored> {
    Ok(match (code.type_char(), code.size_field()) {
        (TypeChar::Bool, 1) => Stored::Bool,
        (TypeChar::Int, 1) => Stored::I8,
        (TypeChar::Int, 2) => Stored::I16,
        (TypeChar::Int, 4) => Stored::I32,
        (TypeChar::Int, 8) => Stored::I64,
        (TypeChar::Uint, 1) => Stored::U8,
        (TypeChar::Uint, 2) => Stored::U16,
        (TypeChar::Uint, 4) => Stored::U32,
        (TypeChar::Uint, 8) => Stored::U64,
        (TypeChar::Float, 2) => Stored::F16,
        (TypeChar::Float, 4) => Stored::F32,
        (TypeChar::Float, 8) => Stored::F64,
        (TypeChar::Complex, 8) => Stored::C64,
        (TypeChar::Complex, 16) => Stored::C128,
        _ => return Err(error!(Type, "no array holds NumPy's type `{code}`: use astype first")),
    })
}
