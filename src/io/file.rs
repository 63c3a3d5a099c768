//! Reads and replaces whole files, and puts a file's name in its errors.

use std::fs::{self, File};
use std::io;
use std::path::{self, Path, PathBuf};

use crate::{Error, ErrorKind, Result};

/// Hands the file's bytes to `parse`.
pub(super) fn read<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let parsed = fs::read(path).map_err(of_system).and_then(|bytes| parse(&bytes));
    parsed.map_err(|error| naming(path, &error))
}

/// Has `write` fill a new file, which takes the place of `path` only once it is whole and on disk.
pub(super) fn replace(path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        let target = behind_links(path)?;
        let old = fs::metadata(&target).ok();
        if old.as_ref().is_some_and(|old| !old.is_file() || old.permissions().readonly()) {
            return Err(io::Error::other("it is not a file that can be written"));
        }
        let folder = target.parent().unwrap_or(&target);
        let draft = match old {
            // Only its owner can read this one, until it gets the old file's permissions.
            Some(_) => tempfile::NamedTempFile::new_in(folder)?,
            None => tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?,
        };
        let like = old.map_or_else(|| draft.as_file().metadata(), Ok)?;
        let draft = draft.into_temp_path();
        write(&draft)?;
        File::options().write(true).open(&draft)?.sync_all()?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, chown};
            // Only root may give a file away, and only a member may give it to a group.
            _ = chown(&draft, Some(like.uid()), None);
            _ = chown(&draft, None, Some(like.gid()));
        }
        fs::set_permissions(&draft, like.permissions())?;
        Ok(draft.persist(&target)?)
    };
    attempt().map_err(|error| naming(path, &of_system(error)))
}

/// The file that a path leads to, which may not exist yet. Replacing that one keeps the links.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path::absolute(path)?;
    // Linux follows as many.
    for _ in 0..40 {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    Err(io::Error::other("its links lead in a circle"))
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

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_draft_of_a_private_file_is_private() -> Result<()> {
        let private = tempfile::NamedTempFile::new()?;
        replace(private.path(), |draft| {
            assert_eq!(fs::metadata(draft)?.permissions().mode() & 0o077, 0);
            Ok(())
        })
    }
}
