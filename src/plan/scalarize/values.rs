//! One member's share of an array: scalars in registers, or a stretch of memory.

use std::rc::Rc;

use smallvec::{SmallVec, smallvec};

use super::{MemberAxes, Scalarizer};
use crate::device_id::DeviceId;
use crate::graph::Meta;
use crate::plan::Layout;
use crate::plan::serial::{Address, Port, Repeat, Role};
use crate::scalar::program::{Id, Kind, Parts};
use crate::scalar::real::Compare;
use crate::scalar::table::Binary;
use crate::shape::{self, Shape, Strides, count};

/// The most elements that are worked on as so many scalars.
pub(super) const MAX_ELEMENTS: usize = 256;
/// The most that are copied by so many statements, and not by a loop.
const MAX_UNROLLED_COPY: usize = 32;

/// A set of the batch's axes.
pub(super) type Mask = u8;

/// An array as a member sees it.
#[derive(Clone)]
pub(super) struct Form {
    pub meta: Meta,
    pub axes: MemberAxes,
    /// The array's shape, divided by the batch's.
    pub shape: Shape,
}

impl Form {
    pub fn members(&self) -> Mask {
        self.axes.iter().flatten().fold(0, |mask, axis| mask | 1 << axis)
    }

    pub fn count(&self) -> usize {
        count(&self.shape)
    }
}

#[derive(Clone)]
pub(super) struct Value {
    pub form: Form,
    /// From the positions of its form to the elements of its backing. It has no edges.
    pub layout: Layout,
    pub backing: Backing,
    /// The axes of the batch that it lacks, and along which it is the sum of the members' values.
    pub summed: Mask,
}

#[derive(Clone)]
pub(super) enum Backing {
    Registers(Rc<[Parts]>),
    /// Each element is its own number, plus this.
    Index(Id),
    Memory(Memory),
}

#[derive(Clone)]
pub(super) struct Memory {
    pub port: usize,
    /// The value is gone once its port has a later one.
    pub version: usize,
    /// Added to every element's number, each times its stride.
    pub indices: SmallVec<[(Id, isize); 2]>,
    /// The depth of the loop whose every step has this memory to itself, if this is all of it.
    pub owner: Option<usize>,
}

/// Every position of `shape`, in row-major order.
pub(super) fn positions(shape: &[usize]) -> impl Iterator<Item = Shape> {
    let strides = shape::row_major(shape);
    (0..count(shape))
        .map(move |at| shape.iter().zip(&strides).map(|(&n, &by)| at / by as usize % n).collect())
}

impl Value {
    pub fn of(form: &Form, elements: Vec<Parts>, summed: Mask) -> Self {
        let (layout, backing) =
            (Layout::row_major(&form.shape), Backing::Registers(elements.into()));
        Self { form: form.clone(), layout, backing, summed }
    }

    pub fn memory(&self) -> Option<&Memory> {
        if let Backing::Memory(memory) = &self.backing { Some(memory) } else { None }
    }

    /// Whether both are the same elements of memory.
    pub fn is_at(&self, place: &Self) -> bool {
        let same = |(a, b): (&Memory, &Memory)| a.port == b.port && a.indices == b.indices;
        self.layout == place.layout && self.memory().zip(place.memory()).is_some_and(same)
    }

    /// The same backing under another form.
    pub fn viewed(&self, form: &Form, layout: Layout) -> Self {
        let mut view = Self { form: form.clone(), layout, ..self.clone() };
        if let Backing::Memory(memory) = &mut view.backing {
            memory.owner = None;
        }
        view
    }

    /// Repeated to fill `form`, as in broadcasting.
    pub fn expanded(&self, form: &Form) -> Self {
        let mut layout = self.layout.clone();
        let strides = layout.strides.iter_mut().zip(&self.form.shape);
        strides.for_each(|(stride, &len)| *stride *= isize::from(len > 1));
        self.viewed(form, layout.with_rank(form.shape.len()))
    }

    /// Moved along `axis` by an index, which is a counter or has been checked. `None` unless this is
    /// in memory, or does not vary along the axis.
    pub fn shifted(&self, axis: usize, index: Id) -> Option<Self> {
        let (mut moved, stride) =
            (self.viewed(&self.form, self.layout.clone()), self.layout.strides[axis]);
        match &mut moved.backing {
            _ if stride == 0 || self.form.shape[axis] == 1 => {}
            Backing::Memory(memory) => memory.indices.push((index, stride)),
            _ => return None,
        }
        Some(moved)
    }

    /// The slice at an index along the first axis, which has `form`.
    pub fn slice_at(&self, index: Id, form: &Form) -> Option<Self> {
        let moved = self.shifted(0, index)?;
        Some(moved.viewed(form, moved.layout.with_rank(form.shape.len())))
    }

    fn element(&self, position: &[usize]) -> isize {
        let steps =
            position.iter().zip(&self.layout.strides).map(|(&at, stride)| at as isize * stride);
        self.layout.offset + steps.sum::<isize>()
    }

    fn address(&self, memory: &Memory, position: &[usize], part: usize) -> Address {
        let parts = self.form.meta.dtype().parts() as isize;
        let indices =
            memory.indices.iter().map(|&(index, stride)| (index, stride * parts)).collect();
        Address {
            port: memory.port,
            offset: self.element(position) * parts + part as isize,
            indices,
        }
    }
}

impl Scalarizer<'_> {
    /// A row-major slot of `shape`, which has the axes of `form`, and then those of the batch that
    /// are `added`.
    fn in_slot(
        &mut self,
        slot: usize,
        form: &Form,
        shape: &[usize],
        added: &[usize],
        role: Role,
    ) -> Value {
        let (all, rank, dtype) = (shape::row_major(shape), form.shape.len(), form.meta.dtype());
        let mut strides: Strides = smallvec![0; self.choice.counts.len()];
        let axes = form.axes.iter().copied().chain(added.iter().copied().map(Some));
        for (axis, member) in axes.enumerate().filter_map(|(axis, member)| Some((axis, member?))) {
            strides[member] =
                all[axis] * (shape[axis] / self.choice.counts[member] * dtype.parts()) as isize;
        }
        self.ports.push(Port { slot, kind: Kind::of(dtype), strides, role });
        self.versions.push(0);
        let owner = (role == Role::Written).then(|| self.code.depth());
        let memory =
            Memory { port: self.ports.len() - 1, version: 0, indices: SmallVec::new(), owner };
        Value {
            form: form.clone(),
            layout: Layout::new(0, &all[..rank]),
            backing: Backing::Memory(memory),
            summed: 0,
        }
    }

    pub(super) fn operand(&mut self, slot: usize, form: &Form) -> Value {
        let is_number = form.meta.is_number() && self.device != DeviceId::Cpu;
        self.in_slot(
            slot,
            form,
            &form.meta.shape,
            &[],
            if is_number { Role::Number(form.meta.bytes()) } else { Role::Read },
        )
    }

    /// The axes of the batch that `form` lacks.
    pub(super) fn lacking(&self, form: &Form) -> Shape {
        (0..self.choice.counts.len()).filter(|axis| form.members() >> axis & 1 == 0).collect()
    }

    /// A new slot for `form`, with a copy for each member that shares it along the axes `repeated`. It
    /// lies as `stored` does, with that one's lacking axes last. Also returns the shape of that.
    fn new_slot(&mut self, form: &Form, stored: &Form, repeated: Mask) -> (Value, Shape) {
        let (counts, bytes) = (&self.choice.counts, form.meta.bytes());
        let copies = |&axis: &usize| if repeated >> axis & 1 == 1 { counts[axis] } else { 1 };
        let all = self.lacking(form).iter().map(copies).fold(bytes, usize::saturating_mul);
        self.repeated_bytes = self.repeated_bytes.saturating_add(all - bytes);
        self.written.push(all);
        // Sizes that are beyond all reason must not overflow before the kernel is refused.
        let added = self.lacking(stored);
        let lengths = added.iter().map(|axis| if self.has_room() { copies(axis) } else { 1 });
        let shape: Shape = stored.meta.shape.iter().copied().chain(lengths).collect();
        let slot = self.operands + self.written.len() - 1;
        let value = self.in_slot(slot, stored, &shape, &added, Role::Written);
        (Value { form: form.clone(), ..value }, shape)
    }

    pub(super) fn result(&mut self, form: &Form, repeated: Mask) -> (Value, Shape) {
        self.new_slot(form, form, repeated)
    }

    /// New memory, in which members are neighbours.
    pub(super) fn scratch(&mut self, form: &Form) -> Value {
        let (meta, shape) = (form.meta.with_shape(form.shape.clone()), form.shape.clone());
        self.new_slot(form, &Form { meta, axes: smallvec![None; shape.len()], shape }, Mask::MAX).0
    }

    pub(super) fn element(&mut self, value: &Value, position: &[usize]) -> Option<Parts> {
        let dtype = value.form.meta.dtype();
        Some(match &value.backing {
            Backing::Registers(elements) => elements[value.element(position) as usize].clone(),
            Backing::Index(first) => {
                let own = self.code.builder.integer(value.element(position) as i64, Kind::I64);
                smallvec![self.code.builder.binary(Binary::Add, *first, own)]
            }
            Backing::Memory(memory) => {
                (memory.version == self.versions[memory.port]).then_some(())?;
                let part = |part| match (
                    value.address(memory, position, part),
                    self.ports[memory.port].role,
                ) {
                    (address, Role::Written) => self.code.load(address, Kind::of(dtype)),
                    (address, _) => self.code.read(address, Kind::of(dtype)),
                };
                (0..dtype.parts()).map(part).collect()
            }
        })
    }

    /// All elements in row-major order, if there are few.
    pub(super) fn elements(&mut self, value: &Value) -> Option<Vec<Parts>> {
        (value.form.count() <= MAX_ELEMENTS && self.has_room()).then_some(())?;
        positions(&value.form.shape).map(|position| self.element(value, &position)).collect()
    }

    pub(super) fn in_registers(&mut self, value: &Value) -> Option<Value> {
        Some(Value::of(&value.form, self.elements(value)?, value.summed))
    }

    /// One member's term of a sum over `to`, from its term of a sum over `from`. Along the axes that
    /// are new, the first member has it all.
    pub(super) fn as_term(&mut self, mut term: Id, from: Mask, to: Mask) -> Id {
        for axis in (0..self.choice.counts.len()).filter(|axis| (to & !from) >> axis & 1 == 1) {
            let (position, builder) = (self.code.position(axis), &self.code.builder);
            let is_first = builder.compare(Compare::Eq, position, builder.integer(0, Kind::I64));
            term = builder.select(is_first, term, builder.literal(0.0, builder.kind(term)));
        }
        term
    }

    /// The [elements](Self::elements) as terms of sums over `summed`.
    pub(super) fn terms(&mut self, value: &Value, summed: Mask) -> Option<Vec<Parts>> {
        let mut elements = self.elements(value)?;
        elements.iter_mut().flatten().for_each(|id| *id = self.as_term(*id, value.summed, summed));
        Some(elements)
    }

    pub(super) fn store(&mut self, element: &[Id], place: &Value, position: &[usize]) {
        let memory = place.memory().expect("a place is in memory");
        for (part, &id) in element.iter().enumerate() {
            self.code.store(id, place.address(memory, position, part));
        }
    }

    /// Writes `value`, as terms of sums over `summed`, to memory of its shape.
    pub(super) fn copy(&mut self, value: &Value, place: &Value, summed: Mask) -> Option<()> {
        let Form { meta, axes, shape } = &value.form;
        let can_step = value.memory().is_some()
            || value.layout.strides.first() == Some(&0)
            || shape.first() == Some(&1);
        if value.form.count() <= MAX_UNROLLED_COPY || !can_step {
            let terms = self.terms(value, summed)?;
            positions(shape)
                .zip(terms)
                .for_each(|(position, term)| self.store(&term, place, &position));
            return Some(());
        }
        let slice = Form { meta: meta.clone(), axes: axes[1..].into(), shape: shape[1..].into() };
        let counter = self.code.open(false);
        self.copy(&value.slice_at(counter, &slice)?, &place.slice_at(counter, &slice)?, summed)?;
        let (carries, body) = Default::default();
        self.code.close(Repeat {
            steps: shape[0],
            counter,
            reverse: false,
            is_guarded: false,
            carries,
            body,
        });
        Some(())
    }

    /// A copy in new memory.
    pub(super) fn copied(&mut self, value: &Value, summed: Mask) -> Option<Value> {
        let place = self.scratch(&value.form);
        self.copy(value, &place, summed)?;
        Some(Value { summed, ..place })
    }

    /// `value` itself if an index can move it along `axis`, or else a copy in memory.
    pub(super) fn indexable(&mut self, value: &Value, axis: usize) -> Option<Value> {
        let is_flat = value.layout.strides[axis] == 0 || value.form.shape[axis] == 1;
        if is_flat || value.memory().is_some() {
            Some(value.clone())
        } else {
            self.copied(value, value.summed)
        }
    }

    /// Memory that holds `value` and may be overwritten: its own, if nothing else will read that.
    pub(super) fn claim(
        &mut self,
        value: &Value,
        is_last_use: bool,
        summed: Mask,
    ) -> Option<Value> {
        let is_free = |memory: &Memory| {
            memory.owner == Some(self.code.depth()) && memory.version == self.versions[memory.port]
        };
        let mut place =
            match is_last_use && summed == value.summed && value.memory().is_some_and(is_free) {
                true => value.clone(),
                false => self.copied(value, summed)?,
            };
        self.renew(&mut place);
        Some(place)
    }

    /// Makes `place` the only value of its port, and the current step's own.
    pub(super) fn renew(&mut self, place: &mut Value) {
        if let Backing::Memory(memory) = &mut place.backing {
            self.versions[memory.port] += 1;
            (memory.version, memory.owner) = (self.versions[memory.port], Some(self.code.depth()));
        }
    }
}
