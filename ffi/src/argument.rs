//! Checks C's pointers, counts and integers, and copies through them.
//!
//! Each `unsafe` function here asks for the pointer rule, and takes the argument's name for its
//! error. None makes a reference that outlives it, so a caller's inputs and outputs may overlap.

use std::ffi::{CStr, c_char};
use std::{ptr, slice};

use dualcast::Result;

use crate::status::{ensure, error};

/// The most items in a list. A wild count must meet an error before it meets an allocation.
const MAX_COUNT: usize = 1 << 20;

pub(crate) fn count(count: usize, name: &str) -> Result<usize> {
    ensure!(count <= MAX_COUNT, Limit, "`{name}` has {count} items, but the limit is {MAX_COUNT}");
    Ok(count)
}

/// Refuses a pointer that cannot lead to `count` items.
pub(crate) fn check<T>(items: *const T, count: usize, name: &str) -> Result<()> {
    ensure!(count == 0 || !items.is_null(), Argument, "`{name}` is a null pointer");
    ensure!(count == 0 || items.is_aligned(), Argument, "`{name}` is not aligned for its type");
    Ok(())
}

pub(crate) unsafe fn list<T: Copy>(items: *const T, len: usize, name: &str) -> Result<Vec<T>> {
    check(items, count(len, name)?, name)?;
    // SAFETY: the pointer is aligned and not null, and the pointer rule gives the rest.
    Ok(if len == 0 { Vec::new() } else { unsafe { slice::from_raw_parts(items, len) }.to_vec() })
}

/// A list of lengths.
pub(crate) unsafe fn lengths(items: *const i64, len: usize, name: &str) -> Result<Vec<usize>> {
    // SAFETY: the pointer rule.
    unsafe { list(items, len, name) }?.into_iter().map(|item| length(item, name)).collect()
}

pub(crate) fn length(value: i64, name: &str) -> Result<usize> {
    value.try_into().map_err(|_| error!(Argument, "`{name}` cannot have the length {value}"))
}

/// An axis or a position. It saturates, so that a value too large stays out of range.
pub(crate) fn position(value: i64) -> isize {
    value.clamp(isize::MIN as i64, isize::MAX as i64) as isize
}

/// What a constant stands for, by a table of all that are known.
pub(crate) fn constant<T: Copy>(value: i32, table: &[(i32, T)], type_name: &str) -> Result<T> {
    let row = table.iter().find(|(known, _)| *known == value);
    row.map(|row| row.1).ok_or_else(|| error!(Argument, "{value} is not a known {type_name}"))
}

pub(crate) unsafe fn text(text: *const c_char, name: &str) -> Result<String> {
    check(text, 1, name)?;
    // SAFETY: the pointer is not null, and the pointer rule gives the rest.
    Ok(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

pub(crate) unsafe fn write<T: Copy>(place: *mut T, value: T, name: &str) -> Result<()> {
    // SAFETY: the pointer rule.
    unsafe { write_list(place, &[value], name) }
}

/// The caller has seen to it that `places` has room for `values`.
pub(crate) unsafe fn write_list<T: Copy>(places: *mut T, values: &[T], name: &str) -> Result<()> {
    check(places, values.len(), name)?;
    if !values.is_empty() {
        // SAFETY: the pointer is aligned and not null, and the pointer rule gives the rest.
        unsafe { ptr::copy(values.as_ptr(), places, values.len()) };
    }
    Ok(())
}

/// Hands over text as the header's conventions say.
pub(crate) unsafe fn write_text(
    value: &str,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> Result<()> {
    if !length.is_null() {
        // SAFETY: the pointer rule.
        unsafe { write(length, value.len(), "length") }?;
        if text.is_null() && capacity == 0 {
            return Ok(());
        }
    }
    let bytes = [value.as_bytes(), &[0]].concat();
    let needed = bytes.len();
    ensure!(
        needed <= capacity,
        Argument,
        "the text needs {needed} bytes, but has room for {capacity}"
    );
    // SAFETY: there is room, by the pointer rule.
    unsafe { write_list(text.cast(), &bytes, "text") }
}
