//! Every lazy value of a plan, as one deduplicated graph of scalar expressions over loads.
//!
//! The forward and backward halves of a gradient meet here: a pullback that recomputes a value
//! gets the very expression that the forward pass made, which is what lets them share a kernel.

use std::cell::Cell;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::cost::Figures;
use super::layout::trimmed;
use super::reindex::{Moved, Movement, Reindex};
use super::schedule::TaskId;
use super::size::Size;
use super::{Layout, SlotId, Source, Table, View};
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::scalar::builder::Builder;
use crate::scalar::program::{Id, Kind, Op, Parts};
use crate::shape::{self, Shape, Strides, count};

/// An index that does not vary becomes a literal if it is below this, as those along a short axis
/// are. Larger ones stay arguments, so that no kernel's text depends on a long axis.
const MAX_LITERAL_INDEX: isize = 256;

/// What an expression reads: a leaf, or with an operand a check or a lookup.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Load {
    pub source: Source,
    /// The axes along which its layout varies, aligned to the right as in broadcasting.
    pub shape: Shape,
    pub dtype: DType,
    /// Tells apart loads of the same memory on two sides of a barrier.
    pub epoch: usize,
}

impl Load {
    pub fn new(source: Source, shape: &[usize], dtype: DType) -> Self {
        Self { source, shape: shape.into(), dtype, epoch: 0 }
    }

    /// Whether it reads an element of an array for about each of this many positions.
    pub fn is_whole(&self, positions: usize) -> bool {
        matches!(self.source, Source::Array(_)) && count(&self.shape) > positions / 2
    }

    pub fn is_field(&self) -> bool {
        self.source.layout().is_some_and(Layout::is_field)
    }
}

/// Everything between some expressions and memory.
#[derive(Default)]
pub(super) struct Cone {
    /// Operands first.
    pub members: Vec<Id>,
    pub loads: Vec<usize>,
}

struct Facts {
    /// The broadcast of its loads' shapes.
    shape: Shape,
    has_check: bool,
    /// A cheap upper bound on its size when it was made.
    estimate: Size,
    /// The load that reads it back, if some kernel writes it to memory.
    stored: PerDevice<Id>,
    /// The latest kernel to compute it.
    kernel: PerDevice<TaskId>,
    /// The last walk that came by.
    visit: Cell<usize>,
}

/// Only an expression of numbers can be on several devices.
struct PerDevice<T>(SmallVec<[(DeviceId, T); 1]>);

impl<T: Copy> PerDevice<T> {
    fn get(&self, device: DeviceId) -> Option<T> {
        self.0.iter().find(|entry| entry.0 == device).map(|entry| entry.1)
    }

    fn set(&mut self, device: DeviceId, value: T) {
        self.0.retain(|entry| entry.0 != device);
        self.0.push((device, value));
    }
}

pub(super) struct Expressions {
    builder: Builder,
    facts: Vec<Facts>,
    /// Each load, and its *bundle*: the first load with the same slot and strides.
    loads: Vec<(Load, usize)>,
    known_loads: FxHashMap<Load, usize>,
    bundles: FxHashMap<(SlotId, Strides), usize>,
    walks: Cell<usize>,
    /// What expressions have become under each reindexing.
    images: FxHashMap<(DeviceId, Reindex), FxHashMap<Id, Id>>,
}

impl Expressions {
    pub fn new() -> Self {
        let (facts, loads, known_loads, bundles, walks, images) = Default::default();
        Self { builder: Builder::expanding(), facts, loads, known_loads, bundles, walks, images }
    }

    pub fn len(&self) -> usize {
        self.facts.len()
    }

    pub fn op(&self, id: Id) -> Op {
        self.builder.get(id).op
    }

    pub fn kind(&self, id: Id) -> Kind {
        self.builder.kind(id)
    }

    pub fn shape(&self, id: Id) -> &Shape {
        &self.facts[id.index()].shape
    }

    /// Whether an index is checked anywhere within it.
    pub fn has_check(&self, id: Id) -> bool {
        self.facts[id.index()].has_check
    }

    pub fn is_check(&self, id: Id) -> bool {
        self.op(id).input().is_some_and(|load| matches!(self.load(load).source, Source::Checked(_)))
    }

    pub fn load(&self, index: usize) -> &Load {
        &self.loads[index].0
    }

    pub fn bundle(&self, load: usize) -> usize {
        self.loads[load].1
    }

    pub fn push(&mut self, op: Op, kind: Kind) -> Id {
        self.build(|builder| builder.push(op, kind))
    }

    pub fn constant(&mut self, value: f64, dtype: DType) -> Parts {
        let part = self.build(|builder| builder.literal(value, Kind::of(dtype)));
        smallvec![part; dtype.parts()]
    }

    fn build<T>(&mut self, build: impl FnOnce(&Builder) -> T) -> T {
        let built = build(&self.builder);
        for id in (self.facts.len()..self.builder.len()).map(|position| Id(position as u32)) {
            let (op, mut has_check) = (self.op(id), self.is_check(id));
            let mut shape = op.input().map_or_else(Shape::new, |at| self.load(at).shape.clone());
            for operand in op.operands() {
                shape = shape::broadcast(&shape, self.shape(operand)).expect("shapes are checked");
                has_check |= self.has_check(operand);
            }
            let operands = op.operands().into_iter().map(|id| self.facts[id.index()].estimate);
            let estimate = operands.fold(self.own_size(id), Size::plus);
            let (stored, kernel) = (PerDevice(smallvec![]), PerDevice(smallvec![]));
            self.facts.push(Facts {
                shape,
                has_check,
                estimate,
                stored,
                kernel,
                visit: Cell::new(0),
            });
        }
        built
    }

    /// Of `id` without its operands, as an instruction that no kernel has yet.
    pub fn own_size(&self, id: Id) -> Size {
        Size::of(self, Size::NEW_INSTRUCTION, self.op(id).input())
    }

    pub fn estimate(&self, device: DeviceId, id: Id) -> Size {
        self.facts[self.or_stored(device, id).index()].estimate
    }

    pub fn set_estimate(&mut self, id: Id, estimate: Size) {
        self.facts[id.index()].estimate = estimate;
    }

    /// The parts of a load, whose layout may have any rank and any strides on axes of length 1.
    pub fn read(&mut self, load: Load) -> Parts {
        let (dtype, index) = (load.dtype, self.intern(load));
        let Load { source, shape, .. } = self.load(index);
        match *source {
            Source::Inside(_) if shape.is_empty() => self.constant(1.0, dtype),
            Source::Index(Layout { offset: index @ 0..MAX_LITERAL_INDEX, .. })
                if shape.is_empty() =>
            {
                self.constant(index as f64, dtype)
            }
            _ => self.build(|builder| builder.input(index, dtype)),
        }
    }

    /// The parts of a load that is derived from the value `from`.
    pub fn derive(&mut self, load: Load, from: Id) -> Parts {
        let (dtype, index) = (load.dtype, self.intern(load) as u32);
        let part = |part| self.push(Op::Derived { index, part, from }, Kind::of(dtype));
        (0..dtype.parts() as u8).map(part).collect()
    }

    fn intern(&mut self, mut load: Load) -> usize {
        if let Some(layout) = load.source.layout_mut() {
            *layout = layout.with_rank(load.shape.len());
            for (axis, n) in load.shape.iter_mut().enumerate() {
                if *n == 1 || !layout.varies(axis) {
                    (*n, layout.strides[axis]) = (1, 0);
                }
            }
            load.shape = trimmed(&load.shape).into();
            *layout = layout.with_rank(load.shape.len());
        } else {
            load.shape.clear();
        }
        *self.known_loads.entry(load).or_insert_with_key(|load| {
            let index = self.loads.len();
            let key = load.source.slot().zip(load.source.layout().map(|at| at.strides.clone()));
            let bundle = key.map_or(index, |key| *self.bundles.entry(key).or_insert(index));
            self.loads.push((load.clone(), bundle));
            index
        })
    }

    /// Notes that `load` reads `id` back from memory. A check is always made anew, so that the
    /// kernel which uses an index is the one that has seen it to be in range.
    pub fn set_stored(&mut self, device: DeviceId, id: Id, load: Id) {
        if !self.is_leaf(device, id) && !self.is_check(id) {
            self.facts[id.index()].stored.set(device, load);
        }
    }

    /// The load that reads `id` back, or else `id`.
    fn or_stored(&self, device: DeviceId, id: Id) -> Id {
        self.facts[id.index()].stored.get(device).unwrap_or(id)
    }

    /// The latest kernel to compute `id`.
    pub fn kernel(&self, device: DeviceId, id: Id) -> Option<TaskId> {
        self.facts[id.index()].kernel.get(device)
    }

    pub fn set_kernel(&mut self, device: DeviceId, id: Id, task: TaskId) {
        if !self.is_leaf(device, id) {
            self.facts[id.index()].kernel.set(device, task);
        }
    }

    /// The load, and the part of it, that holds `id`, if `id` is a plain load or has been stored.
    pub fn in_memory(&self, device: DeviceId, id: Id) -> Option<(usize, u8)> {
        match self.op(self.or_stored(device, id)) {
            Op::Input { index, part } => Some((index as usize, part)),
            _ => None,
        }
    }

    /// The load, plain or derived, that a kernel makes for `id`.
    pub fn load_of(&self, device: DeviceId, id: Id) -> Option<usize> {
        self.op(self.or_stored(device, id)).input()
    }

    /// The plain load that is exactly `parts`.
    pub fn as_load(&self, device: DeviceId, parts: &[Id]) -> Option<&Load> {
        let (index, _) = self.in_memory(device, parts[0])?;
        let is_part =
            |(part, &id): (usize, &Id)| self.in_memory(device, id) == Some((index, part as u8));
        let load = self.load(index);
        (load.dtype.parts() == parts.len() && parts.iter().enumerate().all(is_part)).then_some(load)
    }

    /// Whether `id` needs no computing.
    pub fn is_leaf(&self, device: DeviceId, id: Id) -> bool {
        matches!(self.op(id), Op::Literal(_)) || self.in_memory(device, id).is_some()
    }

    pub fn cone(&self, device: DeviceId, roots: &[Id]) -> Cone {
        let mut cone = self.unordered_cone(device, roots);
        cone.members.sort_unstable();
        cone
    }

    /// A cone whose members are in no order.
    pub fn unordered_cone(&self, device: DeviceId, roots: &[Id]) -> Cone {
        let walk = self.walks.replace(self.walks.get() + 1) + 1;
        let is_new = |id: &Id| self.facts[id.index()].visit.replace(walk) != walk;
        let mut members: Vec<Id> = roots.iter().copied().filter(is_new).collect();
        let (mut loads, mut next) = (Vec::new(), 0);
        while let Some(&id) = members.get(next) {
            let op = self.op(self.or_stored(device, id));
            loads.extend(op.input());
            members.extend(op.operands().iter().copied().filter(is_new));
            next += 1;
        }
        loads.sort_unstable();
        loads.dedup();
        Cone { members, loads }
    }

    /// The cost of computing `id` from its operands.
    pub fn cost(&self, device: DeviceId, id: Id) -> usize {
        if self.is_leaf(device, id) { 0 } else { Figures::of(device).cost(self.builder.get(id)) }
    }

    /// `roots` with every load reindexed, unless no layout can express that for one of them.
    pub fn reindex(&mut self, device: DeviceId, roots: &[Id], how: &Reindex) -> Option<Parts> {
        let key = (device, how.clone());
        let mut images = self.images.remove(&key).unwrap_or_default();
        let result = roots.iter().map(|&root| self.image(device, root, how, &mut images)).collect();
        self.images.insert(key, images);
        result
    }

    fn image(
        &mut self,
        device: DeviceId,
        root: Id,
        how: &Reindex,
        images: &mut FxHashMap<Id, Id>,
    ) -> Option<Id> {
        // What does not vary is its own image, and what is stored has that of its load.
        let known = |this: &Self, images: &FxHashMap<Id, Id>, id: Id| match this.shape(id)[..] {
            [] => Some(id),
            _ => images.get(&this.or_stored(device, id)).copied(),
        };
        let mut stack = vec![root];
        while let Some(&top) = stack.last() {
            if known(self, images, top).is_some() {
                stack.pop();
                continue;
            }
            let id = self.or_stored(device, top);
            let (op, image) = (self.op(id), |id| known(self, images, id));
            // The arm that a constant mask rules out is never visited.
            let arm = match op {
                Op::Select(mask, then, otherwise) => image(mask)
                    .and_then(|mask| self.builder.as_literal(mask))
                    .map(|truth| if truth.0 == 0 { otherwise } else { then }),
                _ => None,
            };
            let needed = arm.map_or_else(|| op.operands(), |arm| smallvec![arm]);
            if let Some(missing) = needed.into_iter().find(|&operand| image(operand).is_none()) {
                stack.push(missing);
                continue;
            }
            let result = match arm {
                Some(arm) => image(arm)?,
                None => {
                    let op = op.map(|operand| image(operand).expect("operands come first"));
                    self.moved(op, self.kind(id), how)?
                }
            };
            images.insert(id, result);
        }
        known(self, images, root)
    }

    /// `op`, whose operands have been reindexed, with its own load reindexed too.
    fn moved(&mut self, op: Op, kind: Kind, how: &Reindex) -> Option<Id> {
        let (Op::Input { index, part } | Op::Derived { index, part, .. }) = op else {
            return Some(self.push(op, kind));
        };
        let mut load = Load { shape: how.to.clone(), ..self.load(index as usize).clone() };
        if let (&Movement::Pick { axis, index }, Source::Array(view)) = (&how.how, &load.source)
            && let layout = view.layout.with_rank(how.to.len())
            && layout.edges.is_empty()
            && layout.varies(axis)
        {
            load.source = Source::Lookup(Table::along(View { slot: view.slot, layout }, axis));
            return Some(self.derive(load, index)[usize::from(part)]);
        }
        let reads_memory = load.source.slot().is_some();
        if let Some(layout) = load.source.layout_mut() {
            match how.apply(layout, reads_memory) {
                Moved::To(moved) if moved.edges.is_empty() || op.operands().is_empty() => {
                    *layout = moved;
                }
                Moved::Outside => return Some(self.constant(0.0, kind.dtype())[0]),
                Moved::To(_) | Moved::Unfit => return None,
            }
        }
        let parts = match op {
            Op::Derived { from, .. } => self.derive(load, from),
            _ => self.read(load),
        };
        Some(parts[usize::from(part)])
    }
}
