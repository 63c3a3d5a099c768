//! Functions of single numbers, and their derivatives by dual numbers.

pub(crate) mod builder;
pub(crate) mod integer;
pub(crate) mod program;
pub(crate) mod real;
pub(crate) mod table;
