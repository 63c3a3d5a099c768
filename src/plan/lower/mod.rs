//! Lowers each primitive to lazy expressions, or to a step of its own.

mod indexing;
mod loops;
mod matrices;
mod overwrite;
mod products;
mod reductions;
mod views;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::cost::Figures;
use super::expressions::Load;
use super::flatten::{Entry, Flat};
use super::fusion::Fuser;
use super::reindex::{Movement, Reindex};
use super::schedule::{Schedule, TaskId, Work};
use super::usage::Usage;
use super::{Check, Fusion, Layout, SlotId, Source, Step, View, step};
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Fft, FftKind, Meta, Primitive, Roll, Routine, ScatterAdd};
use crate::scalar::program::{Id, Op, Parts, Program};
use crate::scalar::table::Binary;
use crate::shape::count;

/// Arithmetic on numbers is repeated in the GPU kernels that need it, up to this many nodes. Beyond
/// that, the CPU does it.
const MAX_NUMBER_EXPRESSION: usize = 48;

/// The schedule that computes `flat`, and the slot of each output. The inputs' slots come first.
pub(super) fn lower(
    flat: &Flat,
    usage: &[Usage],
    fusion: Fusion,
    is_body: bool,
) -> Result<(Schedule, Vec<SlotId>)> {
    let (values, fuser) = (vec![Parts::new(); flat.metas.len()], Fuser::new(fusion));
    let (products, tables, checks, readers, firsts) = Default::default();
    let mut lowering =
        Lowering { flat, usage, is_body, fuser, values, products, tables, checks, readers, firsts };
    for input in 0..flat.inputs {
        let slot = lowering.slot(lowering.meta(input));
        lowering.values[input] = lowering.read(slot, lowering.meta(input));
    }
    for entry in &flat.entries {
        for (value, parts) in (entry.first..).zip(lowering.entry(entry)?) {
            lowering.define(value, parts);
        }
    }
    let outputs = flat.outputs.iter().map(|&output| lowering.in_slot(output)).collect();
    lowering.fuser.schedule.tokens.extend(flat.token.map(|token| lowering.firsts[&token]));
    Ok((lowering.fuser.schedule, outputs))
}

struct Lowering<'f> {
    flat: &'f Flat,
    usage: &'f [Usage],
    /// Whether this is a step of a loop, whose inputs may be its own to overwrite.
    is_body: bool,
    fuser: Fuser,
    /// Each value as expressions that broadcast to its shape.
    values: Vec<Parts>,
    /// The values that a matrix product wrote to a slot of their own.
    products: FxHashSet<usize>,
    /// The values that a scatter left in a slot of their own, and the tasks that first filled it.
    tables: FxHashMap<usize, (SlotId, Vec<TaskId>)>,
    /// The first call to make each check of each index. Its `call` is 0 in the key.
    checks: FxHashMap<(Id, Check), usize>,
    /// For a slot that will be overwritten, the slots that hold what has been read from it.
    readers: FxHashMap<SlotId, Vec<SlotId>>,
    /// The slot of each value that may be a token: the first result of a replayed loop or of a call on the host.
    firsts: FxHashMap<usize, SlotId>,
}

impl<'f> Lowering<'f> {
    fn define(&mut self, value: usize, parts: Parts) {
        let (&Usage { is_stored, repeats, .. }, device) =
            (&self.usage[value], self.meta(value).device);
        self.values[value] = parts;
        let repeated = || repeats * self.fuser.cost_of_copy(device, &self.values[value]) as f32;
        if is_stored {
            self.in_slot(value);
        } else if repeats > 0.0 && repeated() > Figures::of(device).round_trip as f32 {
            self.store(value);
        }
        self.watch_readers(value);
    }

    fn entry(&mut self, entry: &Entry) -> Result<SmallVec<[Parts; 1]>> {
        let (operands, results) = (&*entry.call.operands, &*entry.call.results);
        let result = &results[0];
        let mut moved = |how| {
            let how = Reindex::new(&self.meta(operands[0]).shape, &result.shape, how);
            self.reindexed(operands[0], &how)
        };
        let parts = match &entry.call.primitive {
            Primitive::Barrier => return Ok(self.barrier(entry)),
            Primitive::After => {
                let tokens = Vec::from_iter(operands[1..].iter().map(|&token| self.in_slot(token)));
                self.fuser.schedule.tokens.extend(tokens);
                self.values[operands[0]].clone()
            }
            Primitive::Opaque(function) | Primitive::Collective(function) => {
                return Ok(self.opaque(function.number, entry));
            }
            Primitive::Loop(recurrence) => return self.repeat(recurrence, entry),
            _ if result.count() == 0 => {
                return Ok(results.iter().map(|meta| self.zeros(meta)).collect());
            }
            Primitive::Broadcast(program) => {
                return Ok(self.broadcast(program, operands, result.device));
            }
            Primitive::Iota => self.index(Layout::row_major(&result.shape), &result.shape),
            Primitive::Expand => self.values[operands[0]].clone(),
            Primitive::Reshape => self.reshaped(operands[0], &result.shape),
            Primitive::Permute(axes) => moved(Movement::Permute(axes.0.clone())),
            Primitive::Strided(strided) => moved(Movement::Strided(strided.clone())),
            &Primitive::Roll(Roll { axis, shift }) => moved(Movement::Roll { axis, shift }),
            Primitive::Slice(region) => {
                let parts = self.slice(operands[0], region);
                self.copied_out(operands[0], parts, result)
            }
            Primitive::Overlay(overlay) => self.overlay(overlay, operands, entry.first),
            Primitive::Pack => self.pack(operands, result),
            Primitive::Reduce(reduction) => {
                let (parts, domain) = (self.values[operands[0]].clone(), self.meta(operands[0]));
                self.reduce(*reduction, parts, &domain.shape, result)
            }
            Primitive::RunningSum(running) => self.running_sum(*running, operands[0], result),
            &Primitive::Matmul(precision) => self.matmul(operands, entry.first, precision),
            Primitive::Convolution(kind) => self.convolve(kind, operands, result),
            Primitive::Routine(routine) => return Ok(self.routine(*routine, entry)),
            Primitive::Fft(fft) => self.fft(*fft, operands[0], result),
            Primitive::Gather(gather) => {
                let parts = self.gather(*gather, entry);
                self.copied_out(operands[0], parts, result)
            }
            Primitive::ScatterAdd(ScatterAdd(gather)) => self.scatter_add(*gather, entry),
            Primitive::Update(update) => self.update(*update, operands),
            Primitive::Transfer => self.transfer(operands[0], result),
            Primitive::Identity
            | Primitive::Detach
            | Primitive::Custom(_)
            | Primitive::Checkpoint(_) => unreachable!("flattening removes these"),
        };
        Ok(smallvec![parts])
    }

    fn meta(&self, value: usize) -> &'f Meta {
        &self.flat.metas[value]
    }

    fn slot(&mut self, meta: &Meta) -> SlotId {
        self.fuser.schedule.slot(meta.device, meta.bytes())
    }

    fn read(&mut self, slot: SlotId, meta: &Meta) -> Parts {
        self.fuser.read(slot, &meta.shape, meta.dtype(), 0)
    }

    fn zeros(&mut self, meta: &Meta) -> Parts {
        self.fuser.expressions.constant(0.0, meta.dtype())
    }

    fn index(&mut self, layout: Layout, shape: &[usize]) -> Parts {
        self.fuser.expressions.read(Load::new(Source::Index(layout), shape, DType::I64))
    }

    fn binary(&mut self, device: DeviceId, function: Binary, a: Id, b: Id) -> Id {
        self.fuser.push(device, Op::Binary(function, a, b), self.fuser.expressions.kind(a))
    }

    fn sum(&mut self, device: DeviceId, a: &[Id], b: &[Id]) -> Parts {
        a.iter().zip(b).map(|(&a, &b)| self.binary(device, Binary::Add, a, b)).collect()
    }

    fn select(&mut self, device: DeviceId, mask: Id, then: &[Id], otherwise: &[Id]) -> Parts {
        let kind = self.fuser.expressions.kind(then[0]);
        let part = |(&a, &b)| self.fuser.push(device, Op::Select(mask, a, b), kind);
        then.iter().zip(otherwise).map(part).collect()
    }

    /// Adds a step that fills `output`, and reads the result.
    fn step(&mut self, step: Step, output: SlotId, result: &Meta) -> Parts {
        self.fuser.schedule.add(Work::Step(result.device, step));
        self.read(output, result)
    }

    /// Where a value lies in its own device's memory, if it does, under a layout without edges.
    fn existing_view(&self, value: usize) -> Option<View> {
        let meta = self.meta(value);
        let load = self.fuser.expressions.as_load(meta.device, &self.values[value])?;
        let rank = meta.shape.len();
        match &load.source {
            Source::Array(view) if view.layout.edges.is_empty() => {
                Some(View { slot: view.slot, layout: view.layout.with_rank(rank) })
            }
            Source::Number(slot) if meta.device == DeviceId::Cpu => {
                Some(View { slot: *slot, layout: Layout::row_major(&[]).with_rank(rank) })
            }
            _ => None,
        }
    }

    /// Makes a value a plain load. It is stored over just the axes along which it varies.
    fn store(&mut self, value: usize) -> View {
        if self.existing_view(value).is_none() {
            let (meta, parts) = (self.meta(value), self.values[value].clone());
            let loads = self.fuser.stored(meta.device, parts, meta.dtype());
            // An expression that is now stored stays itself, so that its kernel can still grow.
            if self.existing_view(value).is_none() {
                self.values[value] = loads;
            }
        }
        self.existing_view(value).expect("it has been stored")
    }

    /// The slot that holds a value, row-major, and nothing else, if there is one.
    fn whole_slot(&self, value: usize) -> Option<SlotId> {
        let meta = self.meta(value);
        let fills = |view: &View| {
            view.layout.is_row_major(&meta.shape)
                && self.fuser.schedule.extent(view.slot).bytes == meta.bytes()
        };
        self.existing_view(value).filter(fills).map(|view| view.slot)
    }

    /// Such a slot, which is made if need be.
    fn in_slot(&mut self, value: usize) -> SlotId {
        if let Some(slot) = self.whole_slot(value) {
            return slot;
        }
        let meta = self.meta(value);
        let slot =
            self.fuser.store(meta.device, &meta.shape, self.values[value].clone(), meta.dtype());
        if self.existing_view(value).is_none_or(|view| view.slot != slot) {
            self.values[value] = self.read(slot, meta);
        }
        slot
    }

    /// A copy of a value that the caller may overwrite.
    fn in_private_slot(&mut self, value: usize) -> SlotId {
        let (meta, parts) = (self.meta(value), self.values[value].clone());
        self.fuser.store_privately(meta.device, &meta.shape, parts, meta.dtype())
    }

    /// A 0-d CPU value as a kernel on another `device` can use it: an expression of numbers.
    fn by_value(&mut self, value: usize, device: DeviceId) -> Parts {
        let expressions = &self.fuser.expressions;
        let cone = expressions.cone(device, &self.values[value]);
        let is_portable =
            |&load: &usize| matches!(expressions.load(load).source, Source::Number(_));
        if cone.members.len() <= MAX_NUMBER_EXPRESSION && cone.loads.iter().all(is_portable) {
            return self.values[value].clone();
        }
        let slot = self.in_slot(value);
        self.read(slot, self.meta(value))
    }

    fn broadcast(
        &mut self,
        program: &Program,
        operands: &[usize],
        device: DeviceId,
    ) -> SmallVec<[Parts; 1]> {
        let mut operand = |&value: &usize| {
            if self.meta(value).device == device {
                self.values[value].clone()
            } else {
                self.by_value(value, device)
            }
        };
        let operands: Vec<Parts> = operands.iter().map(&mut operand).collect();
        let mut values: Vec<Id> = Vec::with_capacity(program.instructions.len());
        for instruction in &program.instructions {
            let id = match instruction.op {
                Op::Input { index, part } => operands[index as usize][usize::from(part)],
                op => self.fuser.push(device, op.map(|id| values[id.index()]), instruction.kind),
            };
            if self.fuser.fusion == Fusion::Off && !self.fuser.expressions.shape(id).is_empty() {
                self.fuser.spill(device, id);
            }
            values.push(id);
        }
        program
            .outputs
            .iter()
            .map(|output| output.parts.iter().map(|id| values[id.index()]).collect())
            .collect()
    }

    fn barrier(&mut self, Entry { call, first, .. }: &Entry) -> SmallVec<[Parts; 1]> {
        let reread = |&value: &usize| {
            let (slot, meta) = (self.in_slot(value), self.meta(value));
            self.fuser.read(slot, &meta.shape, meta.dtype(), *first)
        };
        call.operands[..call.results.len()].iter().map(reread).collect()
    }

    /// Adds the work of an entry that may take a token, and give one.
    fn add_ordered(&mut self, work: Work, Entry { first, token, .. }: &Entry) {
        self.firsts.extend(work.writes().first().map(|&slot| (*first, slot)));
        self.fuser.schedule.add_ordered(work, token.map(|token| self.firsts[&token]));
    }

    fn opaque(&mut self, function: usize, entry: &Entry) -> SmallVec<[Parts; 1]> {
        let Entry { call, origin, .. } = entry;
        let operands = call.operands.iter().map(|&value| self.in_slot(value)).collect();
        let slots: Vec<SlotId> = call.results.iter().map(|meta| self.slot(meta)).collect();
        let results = slots.clone();
        self.add_ordered(Work::Opaque { function, operands, results, call: *origin }, entry);
        slots.into_iter().zip(&call.results).map(|(slot, meta)| self.read(slot, meta)).collect()
    }

    fn fft(&mut self, Fft { kind, axes }: Fft, operand: usize, result: &Meta) -> Parts {
        let (input, logical) = match kind {
            FftKind::ComplexToReal => (self.in_private_slot(operand), result),
            _ => (self.in_slot(operand), self.meta(operand)),
        };
        let (batch, lengths) = logical.shape.split_at(logical.shape.len() - axes);
        let (dtype, output) = (result.dtype().complex(), self.slot(result));
        let fft =
            step::Fft { kind, dtype, batch: count(batch), lengths: lengths.into(), input, output };
        self.step(Step::Fft(fft), output, result)
    }

    fn routine(
        &mut self,
        routine: Routine,
        Entry { call, first, .. }: &Entry,
    ) -> SmallVec<[Parts; 1]> {
        let (meta, is_in_place) = (self.meta(call.operands[0]), routine.is_in_place());
        let operand = |(at, &value): (usize, &usize)| match at == 0 && is_in_place {
            true => self.in_private_slot(value),
            false => self.in_slot(value),
        };
        let operands: Vec<SlotId> = call.operands.iter().enumerate().map(operand).collect();
        let result =
            |(at, meta)| if at == 0 && is_in_place { operands[0] } else { self.slot(meta) };
        let results: Vec<SlotId> = call.results.iter().enumerate().map(result).collect();
        // Eigenvalues, singular values and positions are the second result.
        let wants_vectors = (0..results.len()).any(|at| at != 1 && self.usage[first + at].uses > 0);
        let (dtype, [columns, rows]) = meta.member();
        let (batch, slots) = (meta.count() / (columns * rows), results.clone());
        let step = step::Routines {
            routine,
            dtype,
            batch,
            columns,
            rows,
            wants_vectors,
            operands,
            results,
        };
        self.fuser.schedule.add(Work::Step(meta.device, Step::Routines(step)));
        slots.into_iter().zip(&call.results).map(|(slot, meta)| self.read(slot, meta)).collect()
    }

    fn transfer(&mut self, operand: usize, result: &Meta) -> Parts {
        if self.meta(operand).is_number() {
            return self.by_value(operand, result.device);
        }
        let (from, to) = (self.in_slot(operand), self.slot(result));
        self.fuser.schedule.add(Work::Copy { from, to });
        self.read(to, result)
    }
}
