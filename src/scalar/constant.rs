//! Rust numbers as operands.

use num_complex::{Complex32, Complex64};

use crate::dtype::{DType, Type};

/// A number from a user's code. It reaches kernels as an argument, never as part of their source.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Constant {
    Real(f64),
    Complex(Complex64),
    Integer(i64),
    Bool(bool),
}

impl Constant {
    pub fn ty(self) -> Type {
        Type::weak(match self {
            Self::Real(_) => DType::F64,
            Self::Complex(_) => DType::C128,
            Self::Integer(_) => DType::I64,
            Self::Bool(_) => DType::Bool,
        })
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Real(value) => bytemuck::bytes_of(value),
            Self::Complex(value) => bytemuck::bytes_of(value),
            Self::Integer(value) => bytemuck::bytes_of(value),
            Self::Bool(value) => bytemuck::bytes_of(value),
        }
    }
}

macro_rules! conversions {
    ($($($rust:ty),+ => |$value:ident| $number:expr;)*) => {$($(
        impl From<$rust> for Constant {
            fn from($value: $rust) -> Self {
                $number
            }
        }
    )+)*};
}

conversions! {
    f32 => |value| Self::Real(value.into());
    f64 => |value| Self::Real(value);
    Complex32 => |value| Self::Complex(Complex64::new(value.re.into(), value.im.into()));
    Complex64 => |value| Self::Complex(value);
    i8, i16, i32, u8, u16, u32 => |value| Self::Integer(value.into());
    i64 => |value| Self::Integer(value);
    isize, u64, usize => |value| i64::try_from(value).map_or(Self::Real(value as f64), Self::Integer);
    bool => |value| Self::Bool(value);
}

/// Implements `From` every Rust number for a type that has `fn from_constant(Constant) -> Self`.
macro_rules! from_numbers {
    ($this:ty) => {
        from_numbers!($this: f32, f64, num_complex::Complex32, num_complex::Complex64, bool);
        from_numbers!($this: i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
    };
    ($this:ty: $($rust:ty),*) => {$(
        impl From<$rust> for $this {
            fn from(value: $rust) -> Self {
                Self::from_constant(value.into())
            }
        }
    )*};
}

pub(crate) use from_numbers;
