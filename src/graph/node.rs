//! Nodes, and the operations that yield them.

use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::buffer::Buffer;
use super::level::{Level, Levels, Mark, Purpose};
use super::notes;
use super::primitive::Primitive;
use crate::device_id::DeviceId;
use crate::dtype::{DType, Type};
use crate::error::{Result, Site};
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
    /// The user's call, if an audit [noted](notes) it.
    pub site: Option<Site>,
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
            node.0.consumers.fetch_sub(1, Ordering::Relaxed);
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

pub(crate) struct WeakNode(Weak<State>);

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
    /// The longest chain of operations that ends here, from the depths that stored values were
    /// given. Those that a transform watches do not count, since they cannot run unasked.
    depth: AtomicUsize,
    /// The serial number of the latest opaque call that this depends on, plus one.
    opaque_until: u64,
    /// How many operands of live operations this is.
    consumers: AtomicUsize,
    /// How many runs have computed this.
    computations: AtomicU8,
}

impl Node {
    fn leaf(meta: Meta, levels: Levels, outcome: OnceLock<Result<Buffer>>) -> Self {
        let (origin, depth, opaque_until, consumers, computations) = Default::default();
        let state =
            State { meta, levels, outcome, origin, depth, opaque_until, consumers, computations };
        Self(Arc::new(state))
    }

    pub fn evaluated(meta: Meta, buffer: Buffer) -> Self {
        Self::leaf(meta, Levels::default(), Ok(buffer).into())
    }

    /// A node without a value, which carries `level` if one is given.
    pub fn placeholder(meta: Meta, level: Option<&Level>) -> Self {
        let mut levels = Levels::default();
        level.into_iter().for_each(|level| levels.add(&level.mark()));
        Self::leaf(meta, levels, OnceLock::new())
    }

    /// A fresh node with this one's value, which also carries `level`.
    pub fn marked(&self, level: &Level) -> Self {
        let results = [self.meta().clone()].into();
        Self::apply_within(
            Primitive::Identity,
            [self.clone()].into_iter().collect(),
            results,
            &[&level.mark()],
        )
        .remove(0)
    }

    /// Records an operation whose operands have been checked.
    pub fn apply(primitive: Primitive, operands: Nodes, results: SmallVec<[Meta; 1]>) -> Nodes {
        Self::apply_within(primitive, operands, results, &[])
    }

    /// The same, and the results also carry these levels. Only floats carry a derivative's.
    pub fn apply_within(
        primitive: Primitive,
        operands: Nodes,
        results: SmallVec<[Meta; 1]>,
        marks: &[&Mark],
    ) -> Nodes {
        let depth = operands.iter().map(Self::depth).max().unwrap_or(0);
        for operand in &operands {
            operand.0.consumers.fetch_add(1, Ordering::Relaxed);
        }
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let opaque_until = if primitive.calls_users_code() {
            serial + 1
        } else {
            operands.iter().map(|node| node.0.opaque_until).max().unwrap_or(0)
        };
        let flow = primitive.traits().flow;
        let (site, siblings) = (notes::site(), OnceLock::new());
        let operation =
            Arc::new(Operation { serial, primitive, operands, results, site, siblings });

        let result = |(index, meta): (usize, &Meta)| {
            let mut levels = Levels::default();
            for (place, operand) in operation.operands.iter().enumerate() {
                let differentiable = flow.links(place, index) && meta.dtype().is_float();
                levels.inherit(&operand.0.levels, differentiable);
            }
            let applies =
                |mark: &&&Mark| mark.purpose() != Purpose::Derivative || meta.dtype().is_float();
            marks.iter().filter(applies).for_each(|mark| levels.add(mark));
            let depth = AtomicUsize::new(depth + usize::from(levels.purposes().next().is_none()));
            Self(Arc::new(State {
                meta: meta.clone(),
                levels,
                outcome: OnceLock::new(),
                origin: Mutex::new(Some((operation.clone(), index))),
                depth,
                opaque_until,
                consumers: AtomicUsize::new(0),
                computations: AtomicU8::new(0),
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

    pub fn consumers(&self) -> usize {
        self.0.consumers.load(Ordering::Relaxed)
    }

    /// The holders that are not operations. Other threads may change both counts at any time.
    pub fn handles(&self) -> usize {
        Arc::strong_count(&self.0).saturating_sub(self.consumers())
    }

    pub fn depth(&self) -> usize {
        self.0.depth.load(Ordering::Relaxed)
    }

    pub fn computations(&self) -> u8 {
        self.0.computations.load(Ordering::Relaxed)
    }

    /// Notes that a run has computed this, stored or not, and that it now counts as `depth` deep.
    pub fn note_computed(&self, depth: usize) {
        self.0.computations.store(self.computations().saturating_add(1), Ordering::Relaxed);
        self.0.depth.store(depth, Ordering::Relaxed);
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

    pub fn is_differentiated(&self) -> bool {
        self.0.levels.purposes().any(|purpose| purpose == Purpose::Derivative)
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
            self.0.levels.retain(|| self.downgrade());
            self.release_operands();
        }
    }

    /// Releases what an evaluated node was computed from, if no transform needs it any more.
    pub(super) fn release_operands(&self) {
        if !self.is_watched() {
            let origin = self.0.origin.lock().take();
            drop(origin);
        }
    }

    pub fn downgrade(&self) -> WeakNode {
        WeakNode(Arc::downgrade(&self.0))
    }
}
