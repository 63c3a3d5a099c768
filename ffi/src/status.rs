//! Statuses and messages

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use dualcast::{Error, ErrorKind, Result};

/// `DC_OK`, or what sort of thing went wrong. Later versions may add codes.
pub type dc_status = i32;

/// Success.
pub const DC_OK: dc_status = 0;
/// A null pointer, a freed handle, an unknown constant, a wrong buffer length or the like.
pub const DC_ERROR_ARGUMENT: dc_status = 1;
/// Shapes that do not fit each other or the operation.
pub const DC_ERROR_SHAPE: dc_status = 2;
/// An axis that is out of range or repeated.
pub const DC_ERROR_AXIS: dc_status = 3;
/// An element type that the operation does not take.
pub const DC_ERROR_TYPE: dc_status = 4;
/// Operands on different devices.
pub const DC_ERROR_DEVICE: dc_status = 5;
/// An index that is out of range.
pub const DC_ERROR_INDEX: dc_status = 6;
/// An array that was read, or kept, while it only stood for a traced input.
pub const DC_ERROR_TRACING: dc_status = 7;
/// A derivative that no rule gives.
pub const DC_ERROR_RULE: dc_status = 8;
/// A size, count, rank or depth of nesting that is too large.
pub const DC_ERROR_LIMIT: dc_status = 9;
/// Host or device memory ran out.
pub const DC_ERROR_OUT_OF_MEMORY: dc_status = 10;
/// A driver, card or library is missing.
pub const DC_ERROR_UNAVAILABLE: dc_status = 11;
/// A driver or library reported a failure.
pub const DC_ERROR_BACKEND: dc_status = 12;
/// A callback of yours failed.
pub const DC_ERROR_CALLBACK: dc_status = 13;
/// A bug in this library. Please report it, with the message.
pub const DC_ERROR_INTERNAL: dc_status = 14;
/// A file could not be read or written.
pub const DC_ERROR_IO: dc_status = 15;
/// A file is damaged, or of another format.
pub const DC_ERROR_FORMAT: dc_status = 16;
/// Another rank has failed or ended, or the ranks disagree about a collective.
pub const DC_ERROR_COLLECTIVE: dc_status = 17;

/// Why this thread's latest status other than `DC_OK` was returned, in UTF-8; or "" before any.
/// The text stays valid until the thread's next such status.
#[unsafe(no_mangle)]
pub extern "C" fn dc_message() -> *const c_char {
    LATEST.try_with(|latest| latest.borrow().text.as_ptr()).unwrap_or(c"".as_ptr())
}

/// The library's version, such as "0.1.1".
#[unsafe(no_mangle)]
pub extern "C" fn dc_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[derive(Default)]
struct Latest {
    text: CString,
    /// Kept for a callback that passes its status on.
    error: Option<Error>,
}

thread_local! {
    static LATEST: RefCell<Latest> = RefCell::default();
}

/// Takes the error behind this thread's latest status, and leaves its message.
pub(crate) fn take_latest() -> Option<Error> {
    LATEST.try_with(|latest| latest.borrow_mut().error.take()).ok().flatten()
}

/// The frame of a function that returns a status.
pub(crate) fn status(name: &'static str, body: impl FnOnce() -> Result<()>) -> dc_status {
    guard_run(name, body).map_or_else(report, |()| DC_OK)
}

fn report(error: Error) -> dc_status {
    let code = code(&error);
    let text = format!("{}: {}", error.operation().unwrap_or_default(), error.message());
    let text = CString::new(text.replace('\0', " ")).unwrap_or_default();
    // A thread that is ending has nowhere to keep a message, and gets the status alone.
    let _ = LATEST.try_with(|latest| latest.replace(Latest { text, error: Some(error) }));
    code
}

/// Runs `body` so that it cannot unwind. Its error names the C function `name`, unless it names
/// another already.
pub(crate) fn guard<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let blame = |error: Error| match error.operation() {
        Some(operation) if operation.starts_with("dc_") => error,
        _ => Error::new(error.kind(), error.message()).during(name),
    };
    catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|panic| Err(Error::user(Bug::from(panic)).during(name)))
        .map_err(blame)
}

/// [`guard`] for a call that runs other operations' work. Their faults come to light only now, so
/// the message says which operation it was.
pub(crate) fn guard_run<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    // What dualcast calls this very call.
    let is_frame = |inner: &str| {
        let other_names = ["to_vec", "item", "broadcast", "pullback", "value_and_grad"];
        name.contains(inner) || inner.contains(' ') || other_names.contains(&inner)
    };
    let explain = |error: Error| match error.operation() {
        Some(inner) if !inner.starts_with("dc_") && !is_frame(inner) => {
            Error::new(error.kind(), format!("{inner}: {}", error.message()))
        }
        _ => error,
    };
    guard(name, || body().map_err(explain))
}

pub(crate) fn code(error: &Error) -> dc_status {
    match error.kind() {
        ErrorKind::Argument | ErrorKind::Structure => DC_ERROR_ARGUMENT,
        ErrorKind::Shape => DC_ERROR_SHAPE,
        ErrorKind::Axis => DC_ERROR_AXIS,
        ErrorKind::Type => DC_ERROR_TYPE,
        ErrorKind::Device => DC_ERROR_DEVICE,
        ErrorKind::Index => DC_ERROR_INDEX,
        ErrorKind::Tracing => DC_ERROR_TRACING,
        ErrorKind::Rule => DC_ERROR_RULE,
        ErrorKind::Limit => DC_ERROR_LIMIT,
        ErrorKind::OutOfMemory => DC_ERROR_OUT_OF_MEMORY,
        ErrorKind::Unavailable => DC_ERROR_UNAVAILABLE,
        ErrorKind::Collective => DC_ERROR_COLLECTIVE,
        ErrorKind::Io => DC_ERROR_IO,
        ErrorKind::Format => DC_ERROR_FORMAT,
        ErrorKind::Backend => DC_ERROR_BACKEND,
        ErrorKind::User if error.downcast_ref::<Bug>().is_none() => DC_ERROR_CALLBACK,
        _ => DC_ERROR_INTERNAL,
    }
}

/// A panic that was caught.
#[derive(Debug)]
struct Bug(String);

impl From<Box<dyn Any + Send>> for Bug {
    fn from(panic: Box<dyn Any + Send>) -> Self {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        Self(formatted.or(panic.downcast_ref().copied()).unwrap_or("a panic").to_owned())
    }
}

impl fmt::Display for Bug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "internal error: {}", self.0)
    }
}

impl std::error::Error for Bug {}

/// `error!(Shape, "...")` builds an error of that kind from a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        dualcast::Error::new(dualcast::ErrorKind::$kind, format!($($message)+))
    };
}

/// `ensure!(condition, Shape, "...")` returns that error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if let false = $condition {
            return Err($crate::status::error!($kind, $($message)+));
        }
    };
}

pub(crate) use {ensure, error};

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;
    use crate::array::operation;
    use crate::handle::dc_check;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(status("dc_first", || panic!("first")), DC_ERROR_INTERNAL);
        assert_eq!(dc_check(operation("dc_second", || panic!("oops"))), DC_ERROR_INTERNAL);
        // SAFETY: the message is a C string, and no call comes between.
        assert_eq!(unsafe { CStr::from_ptr(dc_message()) }, c"dc_second: internal error: oops");
    }
}
