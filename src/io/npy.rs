//! Single arrays in NumPy's `.npy` format.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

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
    let shape: String = array.shape()?.iter().map(|len| format!("{len}, ")).collect();
    let header = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The elements start at a multiple of 64, after ten bytes, the header and a newline.
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    let len = u16::try_from(width + 1).map_err(|_| error!(Limit, "the array has too many axes"))?;
    let bytes = elements::encode(array)?;
    Ok(move |sink: &mut dyn Write| {
        sink.write_all(&[&b"\x93NUMPY\x01\x00"[..], &len.to_le_bytes()].concat())?;
        sink.write_all(format!("{header:width$}\n").as_bytes())?;
        sink.write_all(&bytes)
    })
}

/// Reads a `.npy` file of numbers or booleans into a CPU array.
#[track_caller]
pub fn load_npy(path: impl AsRef<Path>) -> Result<Array> {
    during("io::load_npy", || file::read(path.as_ref(), parse))
}

pub(super) fn parse(bytes: &[u8]) -> Result<Array> {
    let (text, bytes) = split(bytes)?;
    let Header { code, stored, is_big_endian, is_fortran, mut shape } = Header::parse(&text)?;
    let count = shape.iter().try_fold(1_usize, |count, &len| count.checked_mul(len.max(1)));
    ensure!(count.is_some(), Format, "the header claims an impossible shape");
    let needed = shape.iter().product::<usize>() as u128 * stored.size() as u128;
    let next = usize::try_from(needed).ok().and_then(|len| bytes.get(len..));
    ensure!(
        !next.is_some_and(|next| next.starts_with(b"\x93NUMPY")),
        Format,
        "the file holds several arrays, one after another: save them with numpy.savez"
    );
    ensure!(
        needed == bytes.len() as u128,
        Format,
        "shape {shape:?} of `{code}` takes {needed} bytes, but the file holds {} after its header",
        bytes.len()
    );
    if !is_fortran {
        return elements::decode(bytes, stored, is_big_endian, &shape);
    }
    shape.reverse();
    let axes = Vec::from_iter((0..shape.len()).rev());
    Ok(elements::decode(bytes, stored, is_big_endian, &shape)?.permute(axes))
}

/// The header's text, and the elements.
fn split(bytes: &[u8]) -> Result<(Cow<'_, str>, &[u8])> {
    formats::expect(bytes, Format::Npy)?;
    let (claimed, rest) = match bytes.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        Some([2 | 3, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => {
            return Err(error!(
                Format,
                "this does not start as a .npy file of version 1 to 3 does"
            ));
        }
    };
    let (text, elements) = rest.split_at_checked(claimed as usize).ok_or_else(|| {
        error!(Format, "the header claims {claimed} bytes, but the file holds {}", rest.len())
    })?;
    Ok((String::from_utf8_lossy(text), elements))
}

/// A header is a Python dictionary, with more spellings than the `npyz` crate reads.
struct Header<'a> {
    code: &'a str,
    stored: Stored,
    is_big_endian: bool,
    is_fortran: bool,
    shape: Vec<usize>,
}

impl<'a> Header<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let damaged = |key| error!(Format, "the header is damaged: `{key}` cannot be read");
        let after = |key| {
            let rest = text.split_once(key).and_then(|(_, rest)| rest.strip_prefix(QUOTES));
            let value = rest.and_then(|rest| rest.trim_start().strip_prefix(':'));
            value.map(str::trim_start).ok_or_else(|| damaged(key))
        };
        let records = "the elements are records, not numbers: save each field as an array";
        ensure!(!after("descr")?.starts_with(['[', '(']), Format, "{records}");
        let code = after("descr")?.split(QUOTES).nth(1).ok_or_else(|| damaged("descr"))?;
        let is_fortran = match after("fortran_order")?.split([',', '}']).next().map(str::trim) {
            Some("True") => true,
            Some("False") => false,
            _ => return Err(damaged("fortran_order")),
        };
        let lengths = after("shape")?.strip_prefix(['(', '[']);
        let lengths = lengths.and_then(|rest| rest.split_once([')', ']']));
        let lengths = lengths.ok_or_else(|| damaged("shape"))?.0.trim().split_terminator(',');
        Ok(Header {
            code,
            stored: stored(code)?,
            is_big_endian: code.starts_with('>'),
            is_fortran,
            shape: lengths.map(length).collect::<Result<_>>()?,
        })
    }
}

const QUOTES: [char; 2] = ['\'', '"'];

/// Python 2 wrote an `L` after a long integer.
fn length(text: &str) -> Result<usize> {
    let digits = text.trim().trim_end_matches('L');
    ensure!(!digits.starts_with('-'), Format, "the header claims a negative length");
    digits.parse().map_err(|_| error!(Format, "the header claims an impossible length `{digits}`"))
}

fn stored(code: &str) -> Result<Stored> {
    let refuse = |what| Err(error!(Type, "NumPy's type `{code}` cannot be loaded: {what}"));
    Ok(match code.trim_start_matches(['<', '>', '=', '|']) {
        "b1" | "?" | "bool" | "bool_" => Stored::Bool,
        "i1" | "b" | "int8" | "byte" => Stored::I8,
        "i2" | "h" | "int16" | "short" => Stored::I16,
        "i4" | "i" | "int32" | "intc" => Stored::I32,
        "i8" | "q" | "int64" | "l" | "int" | "int_" | "long" | "longlong" | "p" | "n" | "intp" => {
            Stored::I64
        }
        "u1" | "B" | "uint8" | "ubyte" => Stored::U8,
        "u2" | "H" | "uint16" | "ushort" => Stored::U16,
        "u4" | "I" | "uint32" | "uintc" => Stored::U32,
        "u8" | "Q" | "uint64" | "L" | "uint" | "ulong" | "ulonglong" | "P" | "N" | "uintp" => {
            Stored::U64
        }
        "f2" | "e" | "float16" | "half" => Stored::F16,
        "f4" | "f" | "float32" | "single" => Stored::F32,
        "f8" | "d" | "float64" | "double" | "float" => Stored::F64,
        "c8" | "F" | "complex64" | "csingle" => Stored::C64,
        "c16" | "D" | "complex128" | "complex" | "cdouble" => Stored::C128,
        kind if kind.starts_with(['M', 'm']) || kind.contains("time") => {
            return refuse("these are dates or durations, so use astype('int64') first");
        }
        kind if kind.starts_with(['O', 'o']) => {
            return refuse("these are pickled Python objects, so save each as an array");
        }
        _ => return refuse("use astype first"),
    })
}
