//! The one error type.

use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;

use crate::scoped;

/// A result whose error is dualcast's [`Error`] unless stated otherwise.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes that do not fit each other or the operation.
    Shape,
    /// An axis that is out of range or repeated.
    Axis,
    /// An element type that the operation does not take.
    Type,
    /// Operands on different devices.
    Device,
    /// An index that is out of range.
    Index,
    /// Some other argument whose value is not allowed.
    Argument,
    /// Two trees whose structures differ.
    Structure,
    /// A value that was read, or kept, while it only stood for a traced argument.
    Tracing,
    /// A derivative that no rule gives.
    Rule,
    /// A size, rank or depth of nesting beyond a documented limit.
    Limit,
    /// Host or device memory ran out.
    OutOfMemory,
    /// A driver, card or library is missing.
    Unavailable,
    /// A driver or library reported a failure.
    Backend,
    /// A file could not be read or written.
    Io,
    /// A file's contents are damaged or of the wrong form.
    Format,
    /// The caller's own error, from [`Error::user`].
    User,
    /// A solver failed.
    Unsolved,
    /// Another rank has failed or ended, or the ranks disagree about a collective.
    Collective,
}

/// An operation's name and the place in the user's code that asked for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    pub operation: &'static str,
    pub location: &'static Location<'static>,
}

thread_local!(static COMPOSITE: Cell<Option<Site>> = const { Cell::new(None) });

impl Site {
    /// The caller's call of `operation`, or else that of the [`composite`] which it is a step of.
    #[track_caller]
    pub fn here(operation: &'static str) -> Self {
        COMPOSITE.get().unwrap_or(Self { operation, location: Location::caller() })
    }

    /// Whether the line is outside this crate's own layers.
    pub fn is_users(self) -> bool {
        const LAYERS: [&str; 10] = [
            "array",
            "ops",
            "transform",
            "linalg",
            "foreign",
            "io",
            "nn",
            "optim",
            "solve",
            "ranks",
        ];
        let own =
            Path::new(self.location.file()).strip_prefix(Path::new(file!()).with_file_name(""));
        !own.is_ok_and(|own| LAYERS.iter().any(|layer| own.starts_with(layer)))
    }
}

/// Runs `body` as one operation, which takes the blame for its steps, even for faults that show
/// only at run time. An error that an operand carries keeps its own site.
#[track_caller]
pub(crate) fn composite<T>(operation: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let site = Site::here(operation);
    blaming(Some(site), body).map_err(|error| error.at(site))
}

/// Runs `body` within the composite at `site`, or outside of any, as a user's own code must.
pub(crate) fn blaming<T>(site: Option<Site>, body: impl FnOnce() -> T) -> T {
    let _restore = scoped::set(&COMPOSITE, site);
    body()
}

type Source = Arc<dyn std::error::Error + Send + Sync>;

/// A failure, with the operation that failed and the line that called it.
///
/// Operators do not return errors. They return an array that carries one, and the first read or
/// transform hands it over:
///
/// ```
/// use dualcast::*;
///
/// let sum = Array::new([1.0, 2.0], [2]) + Array::new([1.0, 2.0, 3.0], [3]);
/// let error = sum.sin().to_vec::<f64>().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Shape);
/// assert!(error.to_string().starts_with("add: shapes [2] and [3] do not broadcast"));
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    site: Option<Site>,
    source: Option<Source>,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), site: None, source: None }))
    }

    /// Carries an error of your own through a transform. [`Error::downcast_ref`] gets it back.
    pub fn user(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let source = Source::from(error.into());
        let message = source.to_string();
        Self(Arc::new(Details { kind: ErrorKind::User, message, site: None, source: Some(source) }))
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The error given to [`Error::user`], if it has type `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.source.as_ref()?.downcast_ref()
    }

    /// The name of the operation that failed, where one is to blame.
    pub fn operation(&self) -> Option<&'static str> {
        self.0.site.map(|site| site.operation)
    }

    /// The call that failed, where one call is to blame.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.site.map(|site| site.location)
    }

    /// The message without the operation and the location.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Names the operation that failed and the caller's line, unless the error has them already.
    #[track_caller]
    #[must_use]
    pub fn during(self, operation: &'static str) -> Self {
        self.at(Site::here(operation))
    }

    pub(crate) fn at(self, site: Site) -> Self {
        if self.0.site.is_some() { self } else { self.moved_to(site) }
    }

    /// Blames `site`, as when a step inside a composite operation fails.
    pub(crate) fn moved_to(mut self, site: Site) -> Self {
        Arc::make_mut(&mut self.0).site = Some(site);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = &self.0.message;
        match self.0.site {
            Some(Site { operation, location }) => {
                write!(f, "{operation}: {message} (at {location})")
            }
            None => f.write_str(message),
        }
    }
}

/// The same as `Display`, because this is what `main` and `unwrap` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_ref()?.source()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string())
    }
}

/// [`Error::during`] for a result, since `map_err` would blame its closure's line.
#[track_caller]
pub(crate) fn during<T>(operation: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    match body() {
        Err(error) => Err(error.during(operation)),
        done => done,
    }
}

/// [`during`] for a `body` that calls both the library and a user's closures. An error stays with its
/// own line only if that is the user's.
#[track_caller]
pub(crate) fn on_behalf<T>(operation: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let site = Site::here(operation);
    let blame = |error: Error| {
        if error.0.site.is_some_and(Site::is_users) { error } else { error.moved_to(site) }
    };
    body().map_err(blame)
}

/// `error!(Shape, "...")` builds an [`Error`] of that kind from a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)+))
    };
}

/// `ensure!(condition, Shape, "...")` returns that error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if let false = $condition {
            return Err($crate::error::error!($kind, $($message)+));
        }
    };
}

pub(crate) use {ensure, error};
