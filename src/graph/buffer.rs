//! Memory that holds an evaluated array.

use std::any::Any;
use std::sync::Arc;

/// A row-major array's bytes on some device. They never change once a node holds them.
#[derive(Clone)]
pub(crate) struct Buffer {
    /// A host pointer or a device pointer, aligned to at least 16 bytes.
    pub address: usize,
    /// Keeps the memory alive, and gives it back when dropped.
    pub owner: Arc<dyn Any + Send + Sync>,
}
