//! Functions of single numbers, and their derivatives by dual numbers.

mod arithmetic;
pub(crate) mod builder;
mod derivative;
mod dual;
mod float;
mod generic;
pub(crate) mod integer;
mod number;
pub(crate) mod program;
pub(crate) mod real;
pub(crate) mod table;
mod tagged;

pub use derivative::{derivative, gradient, hessian, jacobian};
pub use dual::Dual;
pub use generic::{Mask, Scalar};
pub use number::Number;
pub use tagged::Tagged;
