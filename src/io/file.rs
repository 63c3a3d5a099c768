//! Reads and replaces whole files, and puts a file's name in its errors.

use std::fs::{self, File};
use std::io;
use std::path::{self, Path};

use crate::{Error, ErrorKind, Result};

/// Hands the file's bytes to `parse`.
pub(super) fn read<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let parsed = fs::read(path).map_err(of_system).and_then(|bytes| parse(&bytes));
    parsed.map_err(|error| naming(path, &error))
}

/// Has `write` fill a new file, which takes the place of `path` only once it is whole and on disk.
pub(super) fn replace(path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        // Following links keeps them: it is the file behind a link that is replaced.
        let target = fs::canonicalize(path).or_else(|_| path::absolute(path))?;
        let old = fs::metadata(&target).ok();
        if old.as_ref().is_some_and(|old| !old.is_file() || old.permissions().readonly()) {
            return Err(io::Error::other("it is not a file that can be written"));
        }
        let folder = target.parent().unwrap_or(&target);
        let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        let permissions = old.map_or_else(|| draft.as_file().metadata(), Ok)?.permissions();
        let draft = draft.into_temp_path();
        write(&draft)?;
        File::options().write(true).open(&draft)?.sync_all()?;
        fs::set_permissions(&draft, permissions)?;
        Ok(draft.persist(&target)?)
    };
    attempt().map_err(|error| naming(path, &of_system(error)))
}

fn of_system(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::OutOfMemory => Error::new(ErrorKind::OutOfMemory, error.to_string()),
        _ => error.into(),
    }
}

/// The error of one array within a file.
pub(super) fn within(name: &str, error: &Error) -> Error {
    Error::new(error.kind(), format!("in `{name}`, {}", error.message()))
}

fn naming(path: &Path, error: &Error) -> Error {
    Error::new(error.kind(), format!("{}: {}", path.display(), error.message()))
}
