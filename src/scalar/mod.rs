//! Functions of single numbers, and their derivatives by dual numbers.

mod arithmetic;
pub(crate) mod builder;
pub(crate) mod complex;
pub(crate) mod constant;
mod derivative;
pub(crate) mod differentiate;
pub(crate) mod discrete;
#[expect(unsafe_code, reason = "bytemuck cannot derive `Pod` for a generic `repr(C)` struct")]
mod dual;
mod float;
pub(crate) mod function;
mod generic;
pub(crate) mod integer;
pub(crate) mod methods;
mod number;
pub(crate) mod program;
pub(crate) mod real;
mod rows;
pub(crate) mod special;
pub(crate) mod table;
mod tagged;
pub(crate) mod var;

pub use derivative::{derivative, gradient, hessian, jacobian};
pub use dual::Dual;
pub use generic::{Mask, Scalar};
pub use number::Number;
pub use tagged::Tagged;
pub use var::Var;
