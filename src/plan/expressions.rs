//! Every lazy value of a plan, as one deduplicated graph of scalar expressions over loads.
//!
//! The forward and backward halves of a gradient meet here: a pullback that recomputes a value
//! gets the very expression that the forward pass made, which is what lets them share a kernel.

use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::trimmed;
use super::{Layout, Source, View};
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::scalar::builder::Builder;
use crate::scalar::program::{Id, Kind, Op, Parts};
use crate::scalar::table::{Binary, Unary};
use crate::shape::{self, Shape};

/// A leaf of an expression.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Load {
    pub source: Source,
    /// The axes along which it varies, aligned to the right as in broadcasting.
    pub shape: Shape,
    pub dtype: DType,
    /// Tells apart loads of the same memory on two sides of a barrier.
    pub epoch: usize,
}

impl Load {
    pub fn layout(&self) -> Option<&Layout> {
        match &self.source {
            Source::Array(View { layout, .. }) | Source::Index(layout) => Some(layout),
            _ => None,
        }
    }
}

/// What evaluating an expression from memory takes.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub instructions: usize,
    /// Loads of arrays and of indices.
    pub arrays: usize,
    pub numbers: usize,
}

impl Size {
    pub fn plus(self, other: Self) -> Self {
        Self {
            instructions: self.instructions + other.instructions,
            arrays: self.arrays + other.arrays,
            numbers: self.numbers + other.numbers,
        }
    }

    pub fn fits(self, limit: Self) -> bool {
        self.instructions <= limit.instructions
            && self.arrays <= limit.arrays
            && self.numbers <= limit.numbers
    }
}

/// Everything between some expressions and memory.
#[derive(Default)]
pub(super) struct Cone {
    /// Operands first.
    pub members: Vec<Id>,
    pub loads: Vec<usize>,
}

pub(super) struct Expressions {
    builder: Builder,
    loads: Vec<Load>,
    known_loads: FxHashMap<Load, usize>,
    /// For each expression, the broadcast of its loads' shapes.
    shapes: Vec<Shape>,
    /// Expressions that some kernel writes to memory, and the loads that read them back.
    stored: FxHashMap<(DeviceId, Id), Id>,
}

impl Expressions {
    pub fn new() -> Self {
        Self {
            builder: Builder::expanding(),
            loads: Vec::new(),
            known_loads: FxHashMap::default(),
            shapes: Vec::new(),
            stored: FxHashMap::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.shapes.len()
    }

    pub fn op(&self, id: Id) -> Op {
        self.builder.get(id).op
    }

    pub fn kind(&self, id: Id) -> Kind {
        self.builder.kind(id)
    }

    pub fn shape(&self, id: Id) -> &Shape {
        &self.shapes[id.index()]
    }

    pub fn load(&self, index: usize) -> &Load {
        &self.loads[index]
    }

    pub fn push(&mut self, op: Op, kind: Kind) -> Id {
        self.build(|builder| builder.push(op, kind))
    }

    pub fn constant(&mut self, value: f64, dtype: DType) -> Parts {
        let part = self.build(|builder| builder.literal(value, Kind::of(dtype)));
        smallvec::smallvec![part; dtype.parts()]
    }

    pub fn build<T>(&mut self, build: impl FnOnce(&Builder) -> T) -> T {
        let built = build(&self.builder);
        for position in self.shapes.len()..self.builder.len() {
            let shape = match self.op(Id(position as u32)) {
                Op::Input { index, .. } => self.loads[index as usize].shape.clone(),
                op => op.operands().iter().fold(Shape::new(), |shape, operand| {
                    shape::broadcast(&shape, self.shape(*operand))
                        .expect("operations check their shapes")
                }),
            };
            self.shapes.push(shape);
        }
        built
    }

    /// The parts of a load, whose layout may have any rank and any strides on axes of length 1.
    pub fn read(&mut self, mut load: Load) -> Parts {
        if let Source::Array(View { layout, .. }) | Source::Index(layout) = &mut load.source {
            *layout = layout.with_rank(load.shape.len());
            for (n, stride) in load.shape.iter_mut().zip(&mut layout.strides) {
                if *n == 1 || *stride == 0 {
                    (*n, *stride) = (1, 0);
                }
            }
            load.shape = trimmed(&load.shape).into();
            *layout = layout.with_rank(load.shape.len());
        } else {
            load.shape.clear();
        }
        let (dtype, loads) = (load.dtype, &mut self.loads);
        let index = *self.known_loads.entry(load).or_insert_with_key(|load| {
            loads.push(load.clone());
            loads.len() - 1
        });
        self.build(|builder| builder.input(index, dtype))
    }

    /// Notes that `load` reads `id` back from memory.
    pub fn set_stored(&mut self, device: DeviceId, id: Id, load: Id) {
        if !self.is_leaf(device, id) {
            self.stored.insert((device, id), load);
        }
    }

    /// The load, and the part of it, that holds `id`, if `id` is a load or has been stored.
    pub fn in_memory(&self, device: DeviceId, id: Id) -> Option<(usize, u8)> {
        match self.op(*self.stored.get(&(device, id)).unwrap_or(&id)) {
            Op::Input { index, part } => Some((index as usize, part)),
            _ => None,
        }
    }

    /// The load that is exactly `parts`.
    pub fn as_load(&self, device: DeviceId, parts: &[Id]) -> Option<&Load> {
        let (index, _) = self.in_memory(device, parts[0])?;
        let is_part =
            |(part, &id): (usize, &Id)| self.in_memory(device, id) == Some((index, part as u8));
        let load = &self.loads[index];
        (load.dtype.parts() == parts.len() && parts.iter().enumerate().all(is_part)).then_some(load)
    }

    /// Whether `id` needs no computing.
    pub fn is_leaf(&self, device: DeviceId, id: Id) -> bool {
        matches!(self.op(id), Op::Literal(_)) || self.in_memory(device, id).is_some()
    }

    pub fn cone(&self, device: DeviceId, roots: &[Id]) -> Cone {
        let mut cone = Cone::default();
        let mut seen: FxHashSet<Id> = FxHashSet::default();
        let mut stack = roots.to_vec();
        while let Some(id) = stack.pop() {
            if seen.insert(id) {
                cone.members.push(id);
                match self.in_memory(device, id) {
                    Some((load, _)) => cone.loads.push(load),
                    None => stack.extend(self.op(id).operands()),
                }
            }
        }
        cone.members.sort_unstable();
        cone.loads.sort_unstable();
        cone.loads.dedup();
        cone
    }

    /// The size of `instructions` instructions over these loads.
    pub fn size(&self, instructions: usize, loads: impl IntoIterator<Item = usize>) -> Size {
        loads.into_iter().fold(Size { instructions, ..Size::default() }, |size, load| {
            let is_array = self.loads[load].layout().is_some();
            size.plus(Size {
                instructions: 0,
                arrays: is_array.into(),
                numbers: (!is_array).into(),
            })
        })
    }

    /// The rough cost of computing `id` from its operands, in additions.
    pub fn cost(&self, device: DeviceId, id: Id) -> usize {
        use Binary::{Add, Chain, CopySign, Div, Maximum, Minimum, Mul, Sub};
        match self.op(id) {
            _ if self.is_leaf(device, id) => 0,
            Op::Unary(Unary::Neg | Unary::Abs, _) => 1,
            Op::Binary(Add | Sub | Mul | Chain | Minimum | Maximum | CopySign, ..) => 1,
            Op::Unary(Unary::Sqrt, _) | Op::Binary(Div, ..) => 4,
            Op::Unary(..) | Op::Binary(..) => 12,
            Op::Bitwise(crate::scalar::integer::Bitwise::Threefry, ..) => 64,
            _ => 1,
        }
    }

    /// `roots`, over `from`, with the layout of each load changed to one over `to`. Gives `None`
    /// if `change` does for any load.
    pub fn relayout(
        &mut self,
        device: DeviceId,
        roots: &[Id],
        (from, to): (&[usize], &[usize]),
        change: impl Fn(&Layout) -> Option<Layout>,
    ) -> Option<Parts> {
        let cone = self.cone(device, roots);
        let mut loads: FxHashMap<usize, Parts> = FxHashMap::default();
        for index in cone.loads {
            let mut load = Load { shape: to.into(), ..self.loads[index].clone() };
            if let Source::Array(View { layout, .. }) | Source::Index(layout) = &mut load.source {
                *layout = change(&layout.with_rank(from.len()))?;
            }
            loads.insert(index, self.read(load));
        }
        let mut changed: FxHashMap<Id, Id> = FxHashMap::default();
        for id in cone.members {
            let new = match self.in_memory(device, id) {
                Some((load, part)) => loads[&load][usize::from(part)],
                None => self.push(self.op(id).map(|operand| changed[&operand]), self.kind(id)),
            };
            changed.insert(id, new);
        }
        Some(roots.iter().map(|root| changed[root]).collect())
    }
}
