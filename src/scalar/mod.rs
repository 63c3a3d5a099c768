//! Functions of single numbers, and their derivatives by dual numbers.

pub(crate) mod builder;
mod generic;
pub(crate) mod integer;
pub(crate) mod program;
pub(crate) mod real;
pub(crate) mod table;

pub use generic::{Mask, Scalar};
