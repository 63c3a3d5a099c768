//! NumPy's `.npz`: a zip archive with one `.npy` file for each array.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::formats::{self, Format};
use super::{file, npy};
use crate::error::{during, ensure, error};
use crate::{Array, Error, Result, Tree, eval};

/// Writes the leaves of `tree` under their names, as `numpy.savez` does. A bare array is `arr_0`.
///
/// ```
/// use std::collections::BTreeMap;
/// use dualcast::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("data.npz");
/// io::save_npz(&path, &BTreeMap::from([("x", Array::new([1.0, 2.0], [2]))]))?;
/// assert_eq!(io::load_npz(&path)?["x"].to_vec::<f64>()?, [1.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn save_npz(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    during("io::save_npz", || write(path.as_ref(), tree, CompressionMethod::Stored))
}

/// [`save_npz`], deflated as by `numpy.savez_compressed`.
#[track_caller]
pub fn save_npz_compressed(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    during("io::save_npz_compressed", || write(path.as_ref(), tree, CompressionMethod::Deflated))
}

fn write(path: &Path, tree: &impl Tree, method: CompressionMethod) -> Result<()> {
    let names = super::distinct_names(tree)?;
    eval(tree)?;
    let members = tree.leaves().iter().map(npy::encode).collect::<Result<Vec<_>>>()?;
    file::replace(path, |draft| {
        let mut archive = ZipWriter::new(File::create(draft)?);
        for (name, member) in names.iter().zip(members) {
            let options = SimpleFileOptions::default().compression_method(method).large_file(true);
            archive.start_file(
                format!("{}.npy", if name.is_empty() { "arr_0" } else { name }),
                options,
            )?;
            member(&mut archive)?;
        }
        Ok(archive.finish().map(drop)?)
    })
}

/// Reads every array of a `.npz` file, compressed or not, to the CPU.
///
/// An archive that claims more than can be allocated is refused before it is unpacked.
#[track_caller]
pub fn load_npz(path: impl AsRef<Path>) -> Result<BTreeMap<String, Array>> {
    during("io::load_npz", || file::read(path.as_ref(), |bytes| parse(bytes, None)))
}

/// [`load_npz`] for the arrays of these names alone, as when others hold text or objects.
#[track_caller]
pub fn load_npz_named(path: impl AsRef<Path>, names: &[&str]) -> Result<BTreeMap<String, Array>> {
    during("io::load_npz_named", || file::read(path.as_ref(), |bytes| parse(bytes, Some(names))))
}

fn damaged(error: impl Display) -> Error {
    error!(Format, "this is not a whole .npz file: {error}")
}

/// The wanted members' numbers and names. The checksums cover neither names nor the directory, so those
/// are checked against each other.
fn members(
    archive: &mut ZipArchive<Cursor<&[u8]>>,
    bytes: &[u8],
    wanted: Option<&[&str]>,
) -> Result<BTreeMap<String, usize>> {
    let from = |start: u64| bytes.get(start as usize..).unwrap_or_default();
    let entries = from(archive.central_directory_start())
        .windows(4)
        .filter(|word| word == b"PK\x01\x02")
        .count();
    ensure!(
        entries == archive.len(),
        Format,
        "the archive's directory is damaged, or has a name twice"
    );
    let (mut found, mut claimed) = (BTreeMap::new(), 0_u128);
    for at in 0..entries {
        let member = archive.by_index_raw(at).map_err(damaged)?;
        let name = member.name().strip_suffix(".npy").unwrap_or(member.name());
        let is_sound = formats::first_name(from(member.header_start())) == Some(member.name_raw());
        ensure!(is_sound, Format, "the archive is damaged: `{name}` has two different names");
        if !member.is_dir() && wanted.is_none_or(|names| names.contains(&name)) {
            found.insert(name.to_owned(), at);
            claimed += u128::from(member.size());
        }
    }
    for &name in wanted.unwrap_or_default() {
        ensure!(found.contains_key(name), Structure, "the file lacks `{name}`");
    }
    let fits = usize::try_from(claimed)
        .is_ok_and(|bytes| Vec::<u8>::new().try_reserve_exact(bytes).is_ok());
    ensure!(
        fits,
        OutOfMemory,
        "the archive claims to unpack to {claimed} bytes, which memory cannot hold"
    );
    Ok(found)
}

fn parse(bytes: &[u8], wanted: Option<&[&str]>) -> Result<BTreeMap<String, Array>> {
    formats::expect(bytes, Format::Npz)?;
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let members = members(&mut archive, bytes, wanted)?;
    let mut unpack = |at: usize| {
        let member = archive.by_index(at).map_err(damaged)?;
        let (size, mut bytes) = (member.size(), Vec::new());
        // One byte more reaches the checksum, and shows a member that is longer than it claims.
        let len = member.take(size + 1).read_to_end(&mut bytes).map_err(damaged)?;
        ensure!(len as u64 == size, Format, "it does not have the {size} bytes that it claims");
        npy::parse(&bytes).map_err(|error| {
            Error::new(
                error.kind(),
                format!("{}; io::load_npz_named can pass over it", error.message()),
            )
        })
    };
    let named = |(name, at): (String, usize)| match unpack(at) {
        Ok(array) => Ok((name, array)),
        Err(error) => Err(file::within(&name, &error)),
    };
    members.into_iter().map(named).collect()
}
