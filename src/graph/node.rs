//! Nodes, and the operations that yield them.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::buffer::Buffer;
use super::level::{Level, Levels, Purpose};
use super::primitive::Primitive;
use crate::device_id::DeviceId;
use crate::dtype::{DType, Type};
use crate::error::Result;
use crate::shape::{self, Shape};

/// Everything about an array but its elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Meta {
    pub shape: Shape,
    pub ty: Type,
    pub device: DeviceId,
}

impl Meta {
    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    pub fn count(&self) -> usize {
        shape::count(&self.shape)
    }

    pub fn bytes(&self) -> usize {
        self.count() * self.dtype().size()
    }

    pub fn with_shape(&self, shape: impl Into<Shape>) -> Self {
        Self { shape: shape.into(), ty: self.ty, device: self.device }
    }

    pub fn with_type(&self, ty: Type) -> Self {
        Self { ty, ..self.clone() }
    }

    /// Whether this is a 0-d CPU array, which joins operands on any device.
    pub fn is_number(&self) -> bool {
        self.device == DeviceId::Cpu && self.shape.is_empty()
    }
}

pub(crate) type Nodes = SmallVec<[Node; 3]>;

static SERIAL: AtomicU64 = AtomicU64::new(0);

/// One application of a primitive.
pub(crate) struct Operation {
    /// Increases with time, so sorting by it puts operands first and keeps the program's order.
    pub serial: u64,
    pub primitive: Primitive,
    pub operands: Nodes,
    pub results: SmallVec<[Meta; 1]>,
    /// The results, if there are several.
    siblings: OnceLock<Vec<WeakNode>>,
}

impl Operation {
    /// No operation so far has this serial number, or a higher one.
    pub fn next_serial() -> u64 {
        SERIAL.load(Ordering::Relaxed)
    }

    /// The results that are still held, if there are several.
    pub fn siblings(&self) -> impl Iterator<Item = Node> {
        self.siblings.get().into_iter().flatten().filter_map(WeakNode::upgrade)
    }
}

/// Unlinks a chain in a loop, since dropping it recursively would overflow the stack.
impl Drop for Operation {
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.operands);
        while let Some(node) = orphans.pop() {
            let origin = Arc::into_inner(node.0).and_then(|state| state.origin.into_inner());
            if let Some(mut operation) =
                origin.and_then(|(operation, _)| Arc::into_inner(operation))
            {
                orphans.append(&mut operation.operands);
            }
        }
    }
}

/// A shared handle to one array's value: evaluated, pending, or a placeholder that has neither an
/// outcome nor an origin.
#[derive(Clone)]
pub(crate) struct Node(Arc<State>);

pub(super) struct WeakNode(Weak<State>);

impl WeakNode {
    pub fn upgrade(&self) -> Option<Node> {
        self.0.upgrade().map(Node)
    }
}

struct State {
    meta: Meta,
    levels: Levels,
    outcome: OnceLock<Result<Buffer>>,
    /// The operation, and which of its results this is. Cleared only after `outcome` is set.
    origin: Mutex<Option<(Arc<Operation>, usize)>>,
    /// The longest chain of pending operations that ends here.
    depth: usize,
    /// The serial number of the latest opaque call that this depends on, plus one.
    opaque_until: u64,
    /// Bytes of evaluated arrays that pending work keeps alive. The first consumer takes the
    /// count over, so that no array is counted twice.
    pinned: AtomicUsize,
}

impl Node {
    fn leaf(meta: Meta, levels: Levels, outcome: OnceLock<Result<Buffer>>) -> Self {
        let pinned = AtomicUsize::new(meta.bytes());
        let origin = Mutex::new(None);
        Self(Arc::new(State { meta, levels, outcome, origin, depth: 0, opaque_until: 0, pinned }))
    }

    pub fn evaluated(meta: Meta, buffer: Buffer) -> Self {
        Self::leaf(meta, Levels::default(), Ok(buffer).into())
    }

    /// A node without a value, which carries `level` if one is given.
    pub fn placeholder(meta: Meta, level: Option<&Level>) -> Self {
        let mut levels = Levels::default();
        level.into_iter().for_each(|level| levels.add(level));
        Self::leaf(meta, levels, OnceLock::new())
    }

    /// A fresh node with this one's value, which also carries `level`.
    pub fn marked(&self, level: &Level) -> Self {
        let results = [self.meta().clone()].into();
        Self::record(
            Primitive::Identity,
            [self.clone()].into_iter().collect(),
            results,
            Some(level),
        )
        .remove(0)
    }

    /// Records an operation whose operands have been checked.
    pub fn apply(primitive: Primitive, operands: Nodes, results: SmallVec<[Meta; 1]>) -> Nodes {
        Self::record(primitive, operands, results, None)
    }

    fn record(
        primitive: Primitive,
        operands: Nodes,
        results: SmallVec<[Meta; 1]>,
        mark: Option<&Level>,
    ) -> Nodes {
        let depth = 1 + operands.iter().map(Self::depth).max().unwrap_or(0);
        let claim = |node: &Self| node.0.pinned.swap(0, Ordering::Relaxed);
        let pinned = operands.iter().map(claim).fold(0, usize::saturating_add);
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let opaque_until = if primitive.has_effects() {
            serial + 1
        } else {
            operands.iter().map(|node| node.0.opaque_until).max().unwrap_or(0)
        };
        let flow = primitive.traits().flow;
        let operation =
            Arc::new(Operation { serial, primitive, operands, results, siblings: OnceLock::new() });

        let result = |(index, meta): (usize, &Meta)| {
            let mut levels = Levels::default();
            for (place, operand) in operation.operands.iter().enumerate() {
                let differentiable = flow.links(place, index) && meta.dtype().is_float();
                levels.inherit(&operand.0.levels, differentiable);
            }
            mark.into_iter().for_each(|level| levels.add(level));
            Self(Arc::new(State {
                meta: meta.clone(),
                levels,
                outcome: OnceLock::new(),
                origin: Mutex::new(Some((operation.clone(), index))),
                depth,
                opaque_until,
                pinned: AtomicUsize::new(pinned / operation.results.len()),
            }))
        };
        let nodes: Nodes = operation.results.iter().enumerate().map(result).collect();
        if nodes.len() > 1 {
            operation.siblings.get_or_init(|| nodes.iter().map(Self::downgrade).collect());
        }
        nodes
    }

    pub fn meta(&self) -> &Meta {
        &self.0.meta
    }

    /// The value or the fault, once there is one.
    pub fn outcome(&self) -> Option<&Result<Buffer>> {
        self.0.outcome.get()
    }

    pub fn origin(&self) -> Option<(Arc<Operation>, usize)> {
        self.0.origin.lock().clone()
    }

    /// Identifies this node for as long as it is held.
    pub fn key(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    pub fn holders(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    pub fn depth(&self) -> usize {
        if self.outcome().is_some() { 0 } else { self.0.depth }
    }

    pub fn pinned_bytes(&self) -> usize {
        self.0.pinned.load(Ordering::Relaxed)
    }

    pub fn has_level(&self, level: &Level) -> bool {
        self.0.levels.contains(level)
    }

    /// Whether a transform that is still running depends on how this node was computed.
    pub fn is_watched(&self) -> bool {
        self.0.levels.purposes().next().is_some()
    }

    /// Whether a running transform watches this node but not `operand`.
    pub fn is_watched_unlike(&self, operand: &Self) -> bool {
        self.0.levels.exceeds(&operand.0.levels)
    }

    /// Whether this depends on a placeholder of a trace that is still running.
    pub fn is_traced(&self) -> bool {
        self.0.levels.purposes().any(|purpose| purpose == Purpose::Trace)
    }

    /// Whether this was being differentiated when the operation `serial` was recorded.
    pub fn was_differentiated_at(&self, serial: u64) -> bool {
        self.0.levels.had_derivative_at(serial)
    }

    /// Whether this depends on an opaque call that was recorded after `level` opened.
    pub fn has_opaque_call_in(&self, level: &Level) -> bool {
        self.0.opaque_until > level.opened()
    }

    /// Sets the outcome, unless another thread was first.
    pub fn settle(&self, outcome: Result<Buffer>) {
        if self.0.outcome.set(outcome).is_ok() {
            self.0.pinned.store(self.meta().bytes(), Ordering::Relaxed);
            self.0.levels.retain(|| self.downgrade());
            self.release_operands();
        }
    }

    /// Lets go of what an evaluated node was computed from, if no transform needs it any more.
    pub(super) fn release_operands(&self) {
        if !self.is_watched() {
            let origin = self.0.origin.lock().take();
            drop(origin);
        }
    }

    fn downgrade(&self) -> WeakNode {
        WeakNode(Arc::downgrade(&self.0))
    }
}
