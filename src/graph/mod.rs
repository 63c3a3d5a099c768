//! The graph that operations record: nodes and primitives, as data.

mod buffer;
mod primitive;

pub(crate) use buffer::Buffer;
pub(crate) use primitive::*;
