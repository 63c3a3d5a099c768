//! Element types, and how they promote.

use std::fmt;

use num_complex::{Complex32, Complex64};

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// [`Complex32`]: two `f32`s.
    C64,
    /// [`Complex64`]: two `f64`s.
    C128,
    /// `i64`.
    I64,
    /// `bool`, one byte each.
    Bool,
}

impl DType {
    /// The bytes that one element takes.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::F32 => 4,
            Self::F64 | Self::C64 | Self::I64 => 8,
            Self::C128 => 16,
        }
    }

    /// Whether this is `C64` or `C128`.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// Whether this is a real or complex floating-point type: one that has derivatives.
    pub const fn is_float(self) -> bool {
        !matches!(self, Self::I64 | Self::Bool)
    }

    /// The type of a complex type's parts. Other types stay as they are.
    pub const fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    /// The gap between 1 and the next number, in the floats that this type computes in.
    pub(crate) fn epsilon(self) -> f64 {
        if self.real() == Self::F32 { f32::EPSILON.into() } else { f64::EPSILON }
    }

    /// The complex type of the same precision.
    pub(crate) const fn complex(self) -> Self {
        match self {
            Self::F32 | Self::C64 => Self::C64,
            _ => Self::C128,
        }
    }

    /// The number of real values in one element.
    pub(crate) const fn parts(self) -> usize {
        if self.is_complex() { 2 } else { 1 }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// An element type, and whether it is *weak*: taken from a Rust number, so that it yields to the
/// precision of whatever it meets. A weak type is held in double precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub dtype: DType,
    pub weak: bool,
}

impl Type {
    pub const BOOL: Self = Self::strong(DType::Bool);

    pub const fn strong(dtype: DType) -> Self {
        Self { dtype, weak: false }
    }

    pub const fn weak(dtype: DType) -> Self {
        Self { dtype, weak: dtype.is_float() }
    }

    /// The type in which two operands meet.
    pub fn promote(self, other: Self) -> Self {
        // Who decides the precision: a strong float, then a weak one, then an integer.
        let rank = |t: Self| match t.dtype.real() {
            DType::Bool => 0,
            DType::I64 => 1,
            _ if t.weak => 2,
            DType::F32 => 3,
            _ => 4,
        };
        let winner = std::cmp::max_by_key(self, other, |t| rank(*t));
        let complex = self.dtype.is_complex() || other.dtype.is_complex();
        if complex { winner.complex() } else { winner }
    }

    /// The type in which a function such as `sin` takes this one.
    pub fn float(self) -> Self {
        self.promote(Self::weak(DType::F64))
    }

    /// The type in which arithmetic takes this one: `Bool` counts as an integer.
    pub fn numeric(self) -> Self {
        self.promote(Self::strong(DType::I64))
    }

    pub fn real(self) -> Self {
        Self { dtype: self.dtype.real(), ..self }
    }

    pub fn complex(self) -> Self {
        Self { dtype: self.dtype.complex(), weak: self.weak || !self.dtype.is_float() }
    }
}

mod sealed {
    pub trait Sealed: bytemuck::NoUninit + bytemuck::Zeroable {}
}

/// A Rust type that arrays hold: `f32`, `f64`, [`Complex32`], [`Complex64`], `i64` or `bool`.
/// The trait is sealed.
pub trait Element: sealed::Sealed + Copy + fmt::Debug + PartialEq + Send + Sync + 'static {
    /// The element type of an array of these.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements!(f32 => F32, f64 => F64, Complex32 => C64, Complex64 => C128, i64 => I64, bool => Bool);
