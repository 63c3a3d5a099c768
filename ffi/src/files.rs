//! Files
//!
//! Paths and names are UTF-8. A save replaces a file only once the new one is whole. Arrays are loaded to
//! the CPU, with half floats as `DC_F32` and all integers as `DC_I64`.

use std::collections::BTreeMap;
use std::ffi::c_char;

use dualcast::{Array, Result, io};

use crate::argument;
use crate::array::{self, operation, operation_many};
use crate::handle::dc_array;
use crate::status::{dc_status, ensure, error, status};

/// A format that holds arrays by name.
pub type dc_archive = i32;

/// Safetensors, which stores a `DC_C128` array as `DC_F64` with a last axis of 2.
pub const DC_ARCHIVE_SAFETENSORS: dc_archive = 0;
/// NumPy's `.npz`. It reads compressed ones too.
pub const DC_ARCHIVE_NPZ: dc_archive = 1;
/// The same, written compressed.
pub const DC_ARCHIVE_NPZ_COMPRESSED: dc_archive = 2;

type Named = BTreeMap<String, Array>;
type Codec = (fn(String) -> Result<Named>, fn(String, &Named) -> Result<()>);

fn codec(format: dc_archive) -> Result<Codec> {
    let all: [(_, Codec); 3] = [
        (DC_ARCHIVE_SAFETENSORS, (io::load_all, io::save)),
        (DC_ARCHIVE_NPZ, (io::load_npz, io::save_npz)),
        (DC_ARCHIVE_NPZ_COMPRESSED, (io::load_npz, io::save_npz_compressed)),
    ];
    argument::constant(format, &all, "dc_archive")
}

/// # Safety
/// The pointer rule.
unsafe fn texts(names: *const *const c_char, len: usize) -> Result<Vec<String>> {
    // SAFETY: the caller's promise.
    unsafe {
        argument::list(names, len, "names")?
            .into_iter()
            .map(|name| argument::text(name, "a name"))
            .collect()
    }
}

/// Saves `n_arrays` arrays under as many distinct names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_save(
    path: *const c_char,
    format: dc_archive,
    names: *const *const c_char,
    arrays: *const dc_array,
    n_arrays: usize,
) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_save", || unsafe {
        let named: Named = texts(names, n_arrays)?
            .into_iter()
            .zip(array::list(arrays, n_arrays, "arrays")?)
            .collect();
        ensure!(named.len() == n_arrays, Argument, "two arrays have the same name");
        codec(format)?.1(argument::text(path, "path")?, &named)
    })
}

/// Loads the arrays of `n_arrays` names into `outputs`. The file may hold more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_load(
    path: *const c_char,
    format: dc_archive,
    names: *const *const c_char,
    outputs: *mut dc_array,
    n_arrays: usize,
) -> dc_status {
    // SAFETY: the pointer rule.
    unsafe {
        operation_many("dc_load", outputs, n_arrays, || {
            let path = argument::text(path, "path")?;
            let all = codec(format)?.0(path.clone())?;
            let find = |name: &String| {
                all.get(name)
                    .cloned()
                    .ok_or_else(|| error!(Argument, "{path}: the file lacks `{name}`"))
            };
            texts(names, n_arrays)?.iter().map(find).collect()
        })
    }
}

/// The names in a file, in order and with a newline after each, as text in the way of `dc_format`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_contents(
    path: *const c_char,
    format: dc_archive,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_contents", || unsafe {
        let names = codec(format)?.0(argument::text(path, "path")?)?.into_keys();
        argument::write_text(
            &String::from_iter(names.map(|name| name + "\n")),
            text,
            capacity,
            length,
        )
    })
}

/// Saves one array as NumPy's `.npy`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_save_npy(path: *const c_char, x: dc_array) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_save_npy", || io::save_npy(unsafe { argument::text(path, "path") }?, &x.get()?))
}

/// The array of a `.npy` file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_load_npy(path: *const c_char) -> dc_array {
    // SAFETY: the pointer rule.
    operation("dc_load_npy", || io::load_npy(unsafe { argument::text(path, "path") }?))
}
