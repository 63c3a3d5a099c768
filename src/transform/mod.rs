//! Transforms of functions over trees of arrays: derivatives, compiling, batching, loops,
//! checkpoints and users' own rules. They nest in any order.
//!
//! A derivative runs its function once and keeps the operations on a `tape`, where neighbouring
//! broadcasts form a `group`. `sweeps` pushes tangents along the tape, or pulls cotangents back.
//! The other transforms `trace` their function on placeholders, and replay the graph.

mod audit;
mod checkpoint;
mod closure;
mod collective;
mod compile;
mod cotangent;
mod custom;
mod derivative;
mod evaluate;
mod gradcheck;
mod group;
mod inspect;
mod jacobian;
mod loops;
mod nesting;
mod opaque;
mod ravel;
mod recent;
mod rules;
mod sweeps;
mod tape;
mod trace;
mod tree;
mod vmap;

pub use audit::{Finding, FindingKind, audit};
pub use checkpoint::checkpoint;
pub use closure::TracedFn;
pub(crate) use collective::Collective;
pub use compile::{Compiled, compile};
pub use custom::{Custom, Saved};
pub use derivative::{Pullback, grad, jvp, value_and_grad, value_and_grad_with_aux, vjp};
pub use evaluate::{eval, wait};
pub use gradcheck::gradcheck;
pub use inspect::{Kernel, Plan, plan};
pub use jacobian::{hessian, hvp, jacobian};
pub use loops::{Loop, cond, iterate, scan, while_loop};
pub(crate) use nesting::is_transforming;
pub use opaque::Opaque;
pub use ravel::{Unravel, ravel};
pub use tree::{Frozen, IntoTree, Tree, Visitor};
pub use vmap::vmap;
