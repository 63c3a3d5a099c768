//! Handles and scopes

use dualcast::{Array, Result};

use crate::element::Value;
use crate::registry::{self, Object};
use crate::status::{dc_status, guard, status};

/// A handle to an immutable array, or to the error that kept it from being made.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct dc_array {
    /// Opaque. Zero is the null handle.
    pub id: u64,
}

/// A handle to a function from a fixed number of arrays to a fixed number of arrays, or to the
/// error that kept it from being made.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct dc_function {
    /// Opaque. Zero is the null handle.
    pub id: u64,
}

/// An owner of handles, on one thread.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct dc_scope {
    /// Opaque.
    pub id: u64,
}

/// Opens a scope, which owns the handles that this thread gets until it is closed. Scopes nest.
#[unsafe(no_mangle)]
pub extern "C" fn dc_scope_open() -> dc_scope {
    dc_scope { id: registry::open(false) }
}

/// Frees a scope's handles, and closes it along with any scope that was left open within it.
#[unsafe(no_mangle)]
pub extern "C" fn dc_scope_close(scope: dc_scope) -> dc_status {
    status("dc_scope_close", || registry::close(scope.id, false))
}

/// The status that an array carries. This runs no pending work, whose faults only a read can find.
#[unsafe(no_mangle)]
pub extern "C" fn dc_check(x: dc_array) -> dc_status {
    status("dc_check", || x.value().map(drop))
}

/// A second handle to the same array, which no scope owns: it lasts until `dc_free`.
#[unsafe(no_mangle)]
pub extern "C" fn dc_keep(x: dc_array) -> dc_array {
    let object = guard("dc_keep", || x.value()).map_or_else(Object::Failed, Object::Value);
    dc_array { id: registry::insert_unscoped(object) }
}

/// Makes the handle `target` stand for the array `value`, or for its error, whose status is
/// returned. The handle keeps its owner, so this is how a result leaves a loop's scope. Arrays that
/// were built on its old value are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn dc_assign(target: dc_array, value: dc_array) -> dc_status {
    status("dc_assign", || {
        let value = guard("dc_assign", || value.value());
        registry::replace(target.id, value.clone().map_or_else(Object::Failed, Object::Value))?;
        value.map(drop)
    })
}

/// Frees a handle now, whether or not a scope owns it. Freeing the null handle does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn dc_free(x: dc_array) -> dc_status {
    status("dc_free", || free(x.id))
}

/// `dc_check` for a function.
#[unsafe(no_mangle)]
pub extern "C" fn dc_function_check(f: dc_function) -> dc_status {
    status("dc_function_check", || f.object().map(drop))
}

/// `dc_keep` for a function.
#[unsafe(no_mangle)]
pub extern "C" fn dc_function_keep(f: dc_function) -> dc_function {
    let object = guard("dc_function_keep", || f.object()).unwrap_or_else(Object::Failed);
    dc_function { id: registry::insert_unscoped(object) }
}

/// `dc_free` for a function.
#[unsafe(no_mangle)]
pub extern "C" fn dc_function_free(f: dc_function) -> dc_status {
    status("dc_function_free", || free(f.id))
}

/// How many handles are not yet freed, over all threads: a way to find leaks.
#[unsafe(no_mangle)]
pub extern "C" fn dc_live_handles() -> usize {
    registry::len()
}

pub(crate) fn free(id: u64) -> Result<()> {
    if id == 0 { Ok(()) } else { registry::remove(id) }
}

impl dc_array {
    pub(crate) fn new(value: Result<Value>) -> Self {
        Self { id: registry::insert(value.map_or_else(Object::Failed, Object::Value)) }
    }

    pub(crate) fn value(self) -> Result<Value> {
        match registry::get(self.id)? {
            Object::Value(value) => Ok(value),
            other => Err(other.given_for("an array")),
        }
    }

    /// The array, which carries no error.
    pub(crate) fn get(self) -> Result<Array> {
        self.value()?.into_array()
    }
}

impl dc_function {
    fn object(self) -> Result<Object> {
        match registry::get(self.id)? {
            function @ Object::Function(_) => Ok(function),
            other => Err(other.given_for("a function")),
        }
    }
}
