//! Trees in the safetensors format, with one tensor for each leaf.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::elements::{self, Stored};
use super::file;
use super::formats::{self, Format};
use crate::error::{during, ensure, error};
use crate::{Array, Complex64, DType, Device, Error, Result, Tree, eval};

/// Writes the leaves of `tree` to a safetensors file. Two leaves with one name are an error.
///
/// See the [module](super) for an example, and for the format.
#[track_caller]
pub fn save(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    during("io::save", || {
        let (names, leaves) = (distinct_names(tree)?, tree.leaves());
        eval(tree)?;
        let bytes = leaves.iter().map(elements::encode).collect::<Result<Vec<_>>>()?;
        let tensors = leaves.iter().zip(&bytes).map(|(leaf, bytes)| tensor(leaf, bytes));
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        file::replace(path.as_ref(), |draft| {
            safetensors::serialize_to_file(names.iter().zip(tensors), None, draft)
                .map_err(io::Error::other)
        })
    })
}

/// A copy of `like` with the leaves that a safetensors file holds.
///
/// The file must have exactly the names and shapes of `like`. Each leaf takes the device and the
/// precision that it has in `like`, and a weak number such as [`Array::scalar`] stays weak. Real,
/// complex, integer and `Bool` elements do not convert to each other.
#[track_caller]
pub fn load<T: Tree>(path: impl AsRef<Path>, like: &T) -> Result<T> {
    during("io::load", || fill(path.as_ref(), None, like))
}

/// [`load`] from a file that may hold more. A leaf named `a.b` is read from `prefix.a.b`, or from `a.b`
/// if the prefix is empty.
///
/// PyTorch's `Linear` keeps the transpose of a [`Dense`](crate::nn::Dense)'s weight. For a square one the
/// shapes cannot show that, so transpose it yourself.
///
/// ```
/// use dualcast::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// io::save(&path, &(Array::scalar(1.0), [Array::scalar(2.0), Array::scalar(3.0)]))?;
/// assert_eq!(io::contents(&path)?[2].name, "1.1");
/// let [first] = io::load_part(&path, "1", &[Array::scalar(0.0)])?;
/// assert_eq!(first.item::<f64>()?, io::load_all(&path)?["1.0"].item::<f64>()?);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn load_part<T: Tree>(path: impl AsRef<Path>, prefix: &str, like: &T) -> Result<T> {
    during("io::load_part", || fill(path.as_ref(), Some(prefix), like))
}

/// Every tensor of a safetensors file by its name, on the CPU. A `C128` leaf comes as it is stored.
#[track_caller]
pub fn load_all(path: impl AsRef<Path>) -> Result<BTreeMap<String, Array>> {
    let read = |(name, tensor): (&str, TensorView)| {
        let array = stored(tensor.dtype())
            .and_then(|own| elements::decode(tensor.data(), own, false, tensor.shape()));
        Ok((name.to_owned(), array.map_err(|error| file::within(name, &error))?))
    };
    during("io::load_all", || {
        file::read(path.as_ref(), |bytes| parse(bytes)?.iter().map(read).collect())
    })
}

/// One tensor of a safetensors file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its name.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// The format's name for its elements' type, such as `F32` or `BF16`.
    pub stored_as: String,
}

/// What a safetensors file holds, in the order of the names.
#[track_caller]
pub fn contents(path: impl AsRef<Path>) -> Result<Vec<Entry>> {
    let entry = |(name, tensor): (&str, TensorView)| Entry {
        name: name.into(),
        shape: tensor.shape().into(),
        stored_as: tensor.dtype().to_string(),
    };
    let list = |bytes: &[u8]| Ok(Vec::from_iter(parse(bytes)?.iter().map(entry)));
    let mut entries = during("io::contents", || file::read(path.as_ref(), list))?;
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

fn parse(bytes: &[u8]) -> Result<SafeTensors<'_>> {
    SafeTensors::deserialize(bytes).map_err(|error| {
        formats::expect(bytes, Format::Safetensors).err().unwrap_or_else(|| damaged(error))
    })
}

/// With a prefix, the file may hold more than `like`.
fn fill<T: Tree>(path: &Path, prefix: Option<&str>, like: &T) -> Result<T> {
    let prefixed = |name: String| match prefix.map_or("", |prefix| prefix.trim_end_matches('.')) {
        prefix if prefix.is_empty() || name.is_empty() => format!("{prefix}{name}"),
        prefix => format!("{prefix}.{name}"),
    };
    let (names, models) =
        (Vec::from_iter(distinct_names(like)?.into_iter().map(prefixed)), like.leaves());
    models.iter().try_for_each(|model| model.shape().map(drop))?;
    let leaves = file::read(path, |bytes| {
        let tensors = parse(bytes)?;
        expect_names(&tensors, &names, prefix.is_some())?;
        let read = |(name, model): (&String, &Array)| {
            leaf(&tensors.tensor(name).map_err(damaged)?, model)
                .map_err(|error| file::within(name, &error))
        };
        names.iter().zip(&models).map(read).collect::<Result<Vec<_>>>()
    })?;
    eval(&leaves)?;
    like.with_leaves(leaves)
}

fn distinct_names(tree: &impl Tree) -> Result<Vec<String>> {
    let (names, reserved) = (super::distinct_names(tree)?, "__metadata__");
    ensure!(
        names.iter().all(|name| name != reserved),
        Structure,
        "safetensors reserves the name `{reserved}`"
    );
    Ok(names)
}

fn tensor<'a>(leaf: &Array, bytes: &'a [u8]) -> Result<TensorView<'a>> {
    let mut shape = leaf.shape()?.to_vec();
    let dtype = match leaf.dtype()? {
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::C64 => Dtype::C64,
        DType::C128 => {
            shape.push(2);
            Dtype::F64
        }
        DType::I64 => Dtype::I64,
        DType::Bool => Dtype::BOOL,
    };
    Ok(TensorView::new(dtype, shape, bytes).expect("an array's bytes fill its shape"))
}

fn damaged(error: SafeTensorError) -> Error {
    let cause = match error {
        SafeTensorError::HeaderTooSmall => "it is too short to have a header".into(),
        SafeTensorError::HeaderTooLarge | SafeTensorError::InvalidHeaderLength => {
            "its header claims more bytes than it holds".into()
        }
        SafeTensorError::MetadataIncompleteBuffer => {
            "its length is not what its header claims".into()
        }
        other => other.to_string(),
    };
    error!(Format, "this is not a whole safetensors file: {cause}")
}

fn expect_names(tensors: &SafeTensors, names: &[String], is_part: bool) -> Result<()> {
    const SHOWN: usize = 5;
    let held = BTreeSet::from_iter(tensors.names());
    let wanted: BTreeSet<&str> = names.iter().map(String::as_str).collect();
    let sides = [("the file lacks", &wanted - &held), ("the model lacks", &held - &wanted)];
    let faults = sides.iter().filter(|(_, names)| !names.is_empty()).map(|(side, names)| {
        let mut list = Vec::from_iter(names.iter().take(SHOWN).map(|name| format!("`{name}`")));
        list.extend((names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN)));
        format!("{side} {}", list.join(", "))
    });
    ensure!(
        held == wanted || is_part && held.is_superset(&wanted),
        Structure,
        "{}",
        Vec::from_iter(faults).join("; ")
    );
    Ok(())
}

/// The array that `tensor` holds, with the type and the device of `model`.
fn leaf(tensor: &TensorView, model: &Array) -> Result<Array> {
    let (shape, dtype) = (model.shape()?, model.dtype()?);
    let (stored, held) = match (stored(tensor.dtype())?, tensor.shape()) {
        (Stored::F64, [held @ .., 2]) if dtype.is_complex() => (Stored::C128, held),
        other => other,
    };
    let array = elements::decode(tensor.data(), stored, false, held)?;
    let sort = |dtype: DType| (dtype.is_float(), dtype.is_complex(), dtype == DType::Bool);
    ensure!(
        sort(array.dtype()?) == sort(dtype),
        Type,
        "the file has {} elements, but the model has {dtype}",
        tensor.dtype()
    );
    let hint = match (held, shape) {
        ([a, b], [c, d]) if (a, b) == (d, c) => {
            ", which is its transpose: PyTorch's Linear keeps [outputs, inputs], and Dense [inputs, outputs]"
        }
        _ => "",
    };
    ensure!(held == shape, Shape, "the file has shape {held:?}, but the model has {shape:?}{hint}");
    let array = match dtype {
        DType::F64 if is_weak_number(model)? => Array::scalar(array.item::<f64>()?),
        DType::C128 if is_weak_number(model)? => Array::scalar(array.item::<Complex64>()?),
        _ => array.cast(dtype),
    };
    Ok(array.to(&model.device()?))
}

/// Whether a double-precision array is 0-d, and yields to single precision.
fn is_weak_number(array: &Array) -> Result<bool> {
    let sum = array + Array::zeros([], DType::F32, &Device::cpu());
    Ok(sum.shape()?.is_empty() && sum.dtype()?.real() == DType::F32)
}

fn stored(dtype: Dtype) -> Result<Stored> {
    Ok(match dtype {
        Dtype::BOOL => Stored::Bool,
        Dtype::I8 => Stored::I8,
        Dtype::I16 => Stored::I16,
        Dtype::I32 => Stored::I32,
        Dtype::I64 => Stored::I64,
        Dtype::U8 => Stored::U8,
        Dtype::U16 => Stored::U16,
        Dtype::U32 => Stored::U32,
        Dtype::U64 => Stored::U64,
        Dtype::F16 => Stored::F16,
        Dtype::BF16 => Stored::Bf16,
        Dtype::F32 => Stored::F32,
        Dtype::F64 => Stored::F64,
        Dtype::C64 => Stored::C64,
        other => return Err(error!(Type, "no array holds the type {other}")),
    })
}
