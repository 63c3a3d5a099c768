//! Arrays in files: trees as safetensors or NumPy's `.npz`, and single arrays as `.npy`.
//!
//! ```
//! use dualcast::*;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.safetensors");
//! let trained = (Array::new([1.0, 2.0], [2]), Array::scalar(0.5));
//! io::save(&path, &trained)?;
//!
//! let fresh = trained.map_leaves(Array::zeros_like);
//! let (weights, _) = io::load(&path, &fresh)?;
//! assert_eq!(weights.to_vec::<f64>()?, [1.0, 2.0]);
//! # Ok::<(), Error>(())
//! ```
//!
//! A save writes a new file beside the old one and then renames it, so one that fails leaves the
//! old file whole. Only `.npz` has a checksum. In the others, damage to a file's header or length is an error,
//! but a changed element is just another number.
//!
//! # What is written
//!
//! Every later release reads these forms. Elements are little-endian and in row-major order.
//!
//! | [`DType`](crate::DType) | safetensors | `.npy` |
//! | --- | --- | --- |
//! | `F32`, `F64` | `F32`, `F64` | `<f4`, `<f8` |
//! | `C64` | `C64` | `<c8` |
//! | `C128` | `F64`, with a last axis of length 2 for the real and imaginary parts | `<c16` |
//! | `I64` | `I64` | `<i8` |
//! | `Bool` | `BOOL` | `\|b1` |
//!
//! Safetensors has no type for `C128`; `torch.view_as_complex` undoes the extra axis. Each leaf is
//! one tensor, under its name in [`Tree::leaf_names`], such as
//! `layers.0.weight`. A bare array has the empty name. Fields that are not arrays are not stored.
//! A `.npz` file is a zip archive with a member `NAME.npy` for each leaf.
//!
//! # What else is read
//!
//! Half floats (`float16`, `bfloat16`) become `F32`. Integers of any width become `I64`, and a
//! `uint64` that does not fit is an error. A `.npy` file may be big-endian or in Fortran order.
//!
//! # `ndarray`
//!
//! With the feature `ndarray`, an [`Array`](crate::Array) converts `From` any array or view of that
//! crate, and `ndarray::Array` converts `TryFrom<&Array>`. Both copy.

mod elements;
mod file;
mod formats;
#[cfg(feature = "ndarray")]
mod ndarray;
mod npy;
mod npz;
mod safetensors;

pub use self::npy::{load_npy, save_npy};
pub use self::npz::{load_npz, load_npz_named, save_npz, save_npz_compressed};
pub use self::safetensors::{Entry, contents, load, load_all, load_part, save};

use crate::error::ensure;
use crate::{Result, Tree};

fn distinct_names(tree: &impl Tree) -> Result<Vec<String>> {
    let (names, mut seen) = (tree.leaf_names(), std::collections::BTreeSet::new());
    for name in &names {
        ensure!(seen.insert(name), Structure, "two leaves have the name `{name}`: rename one");
    }
    Ok(names)
}
