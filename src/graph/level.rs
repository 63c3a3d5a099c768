//! Levels mark the nodes that depend on a running transform's arguments.
//!
//! A node inherits its operands' open levels, on whichever thread it is built. Once a level is
//! closed, the nodes that carry it are ordinary constants.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::node::{Operation, WeakNode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The arguments are being differentiated. They have values, which may be read.
    Derivative,
    /// The arguments are placeholders, without values.
    Trace,
    /// The arguments are only marked, to tell them from what a closure captures.
    Mark,
}

/// One running transform. Dropping it, even by a panic, closes the level.
pub(crate) struct Level(Arc<Shared>);

/// What puts a level on a node, without keeping that level open.
pub(crate) struct Mark(Arc<Shared>);

impl Mark {
    pub fn purpose(&self) -> Purpose {
        self.0.purpose
    }
}

struct Shared {
    purpose: Purpose,
    /// The serial numbers of the first operations after it opened, and after it closed.
    opened: u64,
    closed: AtomicU64,
    /// Evaluated nodes that keep their operands for this level's sake.
    retaining: Mutex<Vec<WeakNode>>,
}

impl Shared {
    fn is_open(&self) -> bool {
        self.closed.load(Ordering::Acquire) == u64::MAX
    }
}

impl Level {
    pub fn open(purpose: Purpose) -> Self {
        let (opened, closed) = (Operation::next_serial(), AtomicU64::new(u64::MAX));
        Self(Arc::new(Shared { purpose, opened, closed, retaining: Mutex::default() }))
    }

    pub fn mark(&self) -> Mark {
        Mark(self.0.clone())
    }

    pub(super) fn opened(&self) -> u64 {
        self.0.opened
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        self.0.closed.store(Operation::next_serial(), Ordering::Release);
        let retaining = std::mem::take(&mut *self.0.retaining.lock());
        retaining.iter().filter_map(WeakNode::upgrade).for_each(|node| node.release_operands());
    }
}

/// The levels that were open when a node was built.
#[derive(Default)]
pub(super) struct Levels(SmallVec<[Arc<Shared>; 2]>);

impl Levels {
    pub fn add(&mut self, Mark(level): &Mark) {
        if !self.0.iter().any(|known| Arc::ptr_eq(known, level)) {
            self.0.push(level.clone());
        }
    }

    /// Adds the open levels of `other`. Where no derivative can follow, only traces are inherited.
    pub fn inherit(&mut self, other: &Self, differentiable: bool) {
        for level in other.open() {
            let applies = differentiable || level.purpose == Purpose::Trace;
            if applies && !self.0.iter().any(|known| Arc::ptr_eq(known, level)) {
                self.0.push(level.clone());
            }
        }
    }

    pub fn contains(&self, level: &Level) -> bool {
        self.0.iter().any(|known| Arc::ptr_eq(known, &level.0))
    }

    /// Whether some open level is not among `other`.
    pub fn exceeds(&self, other: &Self) -> bool {
        self.open().any(|level| !other.0.iter().any(|known| Arc::ptr_eq(known, level)))
    }

    pub fn purposes(&self) -> impl Iterator<Item = Purpose> {
        self.open().map(|level| level.purpose)
    }

    pub fn had_derivative_at(&self, serial: u64) -> bool {
        let span = |level: &Shared| level.opened..level.closed.load(Ordering::Acquire);
        self.0
            .iter()
            .any(|level| level.purpose == Purpose::Derivative && span(level).contains(&serial))
    }

    /// Asks each open level to release `node`'s operands when it closes.
    pub fn retain(&self, node: impl Fn() -> WeakNode) {
        self.open().for_each(|level| level.retaining.lock().push(node()));
    }

    fn open(&self) -> impl Iterator<Item = &Arc<Shared>> {
        self.0.iter().filter(|level| level.is_open())
    }
}
