//! The graph that operations record: nodes and primitives, as data.
//!
//! An [`Operation`] applies a [`Primitive`] to nodes, and yields nodes. A [`Walk`] gathers the
//! operations behind some nodes, and a [`Graph`] is their structure without any data: the key of
//! the plan cache, and what `compile`, `vmap` and `checkpoint` trace into.

mod buffer;
mod convolution;
mod dataflow;
mod hoist;
mod level;
mod node;
pub(crate) mod notes;
mod precision;
mod primitive;
mod recurrence;
mod routine;
mod structure;
mod traits;
mod walk;

pub(crate) use buffer::Buffer;
pub(crate) use convolution::{Convolution, Role, Sweep};
pub(crate) use dataflow::{Loops, Through};
pub(crate) use level::{Level, Mark, Purpose};
pub(crate) use node::{Meta, Node, Nodes, Operation, WeakNode};
pub use precision::Precision;
pub(crate) use primitive::*;
pub(crate) use recurrence::*;
pub(crate) use routine::{Form, Routine, Solve};
pub(crate) use structure::{Call, Graph};
pub(crate) use traits::{Cost, Flow};
pub(crate) use walk::{Visit, Walk};
