//! Lowers each primitive to lazy expressions, or to a step of its own.

mod products;

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::Fusion;
use super::expressions::Load;
use super::flatten::{Entry, Flat};
use super::fusion::Fuser;
use super::layout::{collapse, trimmed};
use super::open_kernel::Request;
use super::schedule::{Schedule, Work};
use super::step;
use super::{Indexed, Layout, Sink, SinkKind, SlotId, Source, Step, View};
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::graph::{
    Fft, FftKind, Gather, Meta, Overlay, Primitive, Reduction, Region, Roll, Scan, ScatterAdd,
};
use crate::scalar::program::{Id, Op, Parts, Program};
use crate::shape::{self, count};

/// A view is pushed into an expression that others use too only if it has at most this many nodes.
const CHEAP_EXPRESSION: usize = 4;

/// Arithmetic on numbers is repeated in the GPU kernels that need it, up to this many nodes. Beyond
/// that, the CPU does it.
const MAX_NUMBER_EXPRESSION: usize = 48;

/// The widest packed dual that a kernel writes as one struct. Wider ones go field by field.
const MAX_PACKED_FIELDS: usize = 17;

/// The schedule that computes `flat`, and the slot of each output. The inputs' slots come first.
pub(super) fn lower(flat: &Flat, fusion: Fusion) -> (Schedule, Vec<SlotId>) {
    let values = vec![Parts::new(); flat.values.len()];
    let mut lowering =
        Lowering { flat, fuser: Fuser::new(fusion), values, products: FxHashSet::default() };
    for input in 0..flat.inputs {
        let slot = lowering.slot(lowering.meta(input));
        lowering.values[input] = lowering.read(slot, lowering.meta(input));
    }
    for entry in &flat.entries {
        lowering.fuser.schedule.call = entry.origin;
        for (value, parts) in (entry.first..).zip(lowering.entry(entry)) {
            lowering.values[value] = parts;
            lowering.fuser.bound_new_expressions(lowering.meta(value).device);
            if flat.values[value].is_stored {
                lowering.in_slot(value);
            }
        }
    }
    let outputs = flat.outputs.iter().map(|&output| lowering.in_slot(output)).collect();
    (lowering.fuser.schedule, outputs)
}

struct Lowering<'f> {
    flat: &'f Flat,
    fuser: Fuser,
    /// Each value as expressions that broadcast to its shape.
    values: Vec<Parts>,
    /// The values that a matrix product wrote to a slot of their own.
    products: FxHashSet<usize>,
}

impl<'f> Lowering<'f> {
    fn entry(&mut self, entry: &Entry) -> SmallVec<[Parts; 1]> {
        let (operands, results) = (&*entry.call.operands, &*entry.call.results);
        let result = &results[0];
        let from = |lowering: &Self| &lowering.meta(operands[0]).shape;
        smallvec![match &entry.call.primitive {
            Primitive::Barrier => {
                let mut reread = |&value: &usize| {
                    let (slot, meta) = (self.in_slot(value), self.meta(value));
                    self.fuser.read(slot, &meta.shape, meta.dtype(), entry.first)
                };
                return operands[..results.len()].iter().map(&mut reread).collect();
            }
            Primitive::Opaque(_) => {
                let operands = operands.iter().map(|&value| self.in_slot(value)).collect();
                let slots: Vec<SlotId> = results.iter().map(|meta| self.slot(meta)).collect();
                self.fuser.schedule.add(Work::Opaque {
                    function: entry.opaque,
                    operands,
                    results: slots.clone(),
                });
                return slots
                    .into_iter()
                    .zip(results)
                    .map(|(slot, meta)| self.read(slot, meta))
                    .collect();
            }
            _ if result.count() == 0 =>
                return results.iter().map(|meta| self.zeros(meta)).collect(),
            Primitive::Broadcast(program) =>
                return self.broadcast(program, operands, result.device),
            Primitive::Iota => {
                let source = Source::Index(Layout::row_major(&result.shape));
                let load =
                    Load { source, shape: result.shape.clone(), dtype: DType::I64, epoch: 0 };
                self.fuser.schedule.expressions.read(load)
            }
            Primitive::Expand => self.values[operands[0]].clone(),
            Primitive::Reshape => self.reshaped(operands[0], &result.shape),
            Primitive::Permute(axes) =>
                self.viewed(operands[0], &result.shape, |layout| Some(layout.permute(&axes.0))),
            Primitive::Slice(region) =>
                self.viewed(operands[0], &result.shape, |layout| Some(layout.slice(region))),
            Primitive::Strided(strided) =>
                self.viewed(operands[0], &result.shape, |layout| Some(layout.strided(strided))),
            Primitive::Roll(roll) => self.roll(*roll, operands[0], result),
            Primitive::Overlay(overlay) => self.overlay(overlay, operands, result),
            Primitive::Pack => self.pack(operands, result),
            Primitive::Reduce(reduction) => {
                self.reduce(*reduction, self.values[operands[0]].clone(), from(self), result)
            }
            Primitive::Scan(scan) => self.scan(*scan, operands[0], result),
            Primitive::Matmul => self.matmul(operands, entry.first),
            Primitive::Fft(fft) => self.fft(*fft, operands[0], result),
            Primitive::Gather(gather) => self.gather(*gather, operands, result),
            Primitive::ScatterAdd(ScatterAdd(gather)) =>
                self.scatter_add(*gather, operands, result),
            Primitive::Transfer => self.transfer(operands[0], result),
            _ => unreachable!("flattening removes the other primitives"),
        }]
    }

    fn meta(&self, value: usize) -> &'f Meta {
        &self.flat.values[value].meta
    }

    fn slot(&mut self, meta: &Meta) -> SlotId {
        self.fuser.schedule.slot(meta.device, meta.bytes())
    }

    fn read(&mut self, slot: SlotId, meta: &Meta) -> Parts {
        self.fuser.read(slot, &meta.shape, meta.dtype(), 0)
    }

    fn zeros(&mut self, meta: &Meta) -> Parts {
        self.fuser.schedule.expressions.constant(0.0, meta.dtype())
    }

    /// Adds a step that fills `output`, and reads the result.
    fn step(&mut self, step: Step, output: SlotId, result: &Meta) -> Parts {
        self.fuser.schedule.add(Work::Step(result.device, step));
        self.read(output, result)
    }

    /// Where a value lies in its own device's memory, if it does.
    fn existing_view(&self, value: usize) -> Option<View> {
        let meta = self.meta(value);
        let load = self.fuser.schedule.expressions.as_load(meta.device, &self.values[value])?;
        let rank = meta.shape.len();
        match &load.source {
            Source::Array(view) => {
                Some(View { slot: view.slot, layout: view.layout.with_rank(rank) })
            }
            Source::Number(slot) if meta.device == DeviceId::Cpu => {
                Some(View { slot: *slot, layout: Layout::row_major(&[]).with_rank(rank) })
            }
            _ => None,
        }
    }

    /// A value in memory, under any layout.
    fn in_view(&mut self, value: usize) -> View {
        self.existing_view(value).unwrap_or_else(|| View {
            slot: self.in_slot(value),
            layout: Layout::row_major(&self.meta(value).shape),
        })
    }

    /// A slot that holds a value, row-major, and nothing else.
    fn in_slot(&mut self, value: usize) -> SlotId {
        let meta = self.meta(value);
        let fills = |view: &View| {
            view.layout.is_row_major(&meta.shape)
                && self.fuser.schedule.extent(view.slot).bytes == meta.bytes()
        };
        if let Some(view) = self.existing_view(value).filter(fills) {
            return view.slot;
        }
        let slot =
            self.fuser.store(meta.device, &meta.shape, self.values[value].clone(), meta.dtype());
        // An expression that is now stored stays itself, so that its kernel can still grow.
        if self.existing_view(value).is_none_or(|view| view.slot != slot) {
            self.values[value] = self.read(slot, meta);
        }
        slot
    }

    /// A copy of a value that the caller may overwrite.
    fn in_private_slot(&mut self, value: usize) -> SlotId {
        let meta = self.meta(value);
        self.fuser.store_privately(
            meta.device,
            &meta.shape,
            self.values[value].clone(),
            meta.dtype(),
        )
    }

    /// A 0-d CPU value as a kernel on another `device` can use it: an expression of numbers.
    fn by_value(&mut self, value: usize, device: DeviceId) -> Parts {
        let expressions = &self.fuser.schedule.expressions;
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
            let expressions = &mut self.fuser.schedule.expressions;
            let id = match instruction.op {
                Op::Input { index, part } => operands[index as usize][usize::from(part)],
                op => expressions.push(op.map(|id| values[id.index()]), instruction.kind),
            };
            let varies = !expressions.shape(id).is_empty();
            self.fuser.bound_new_expressions(device);
            if self.fuser.fusion == Fusion::Off && varies {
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

    fn reshaped(&mut self, value: usize, to: &[usize]) -> Parts {
        let from = &self.meta(value).shape;
        if trimmed(from) == trimmed(to) {
            return self.values[value].clone();
        }
        self.viewed(value, to, |layout| layout.reshape(from, to))
    }

    /// A value under another layout. The view goes into the loads of its expression, unless that
    /// would repeat work or cannot be done; then it goes onto a stored copy.
    fn viewed(
        &mut self,
        value: usize,
        to: &[usize],
        change: impl Fn(&Layout) -> Option<Layout>,
    ) -> Parts {
        let meta = self.meta(value);
        let expressions = &mut self.fuser.schedule.expressions;
        let parts = &self.values[value];
        let is_cheap =
            || expressions.cone(meta.device, parts).members.len() <= CHEAP_EXPRESSION * parts.len();
        if (self.flat.values[value].demand <= meta.count() || is_cheap())
            && let Some(parts) =
                expressions.relayout(meta.device, parts, (&meta.shape, to), &change)
        {
            return parts;
        }
        let slot = self.in_slot(value);
        let parts = self.read(slot, meta);
        let viewed = self.fuser.schedule.expressions.relayout(
            meta.device,
            &parts,
            (&meta.shape, to),
            &change,
        );
        viewed.expect("every view applies to a row-major array")
    }

    fn write(&mut self, value: usize, view: View, after: &[usize]) {
        let meta = self.meta(value);
        let (device, domain, parts) = (meta.device, meta.shape.clone(), self.values[value].clone());
        let sink = Sink::new(view, SinkKind::Store);
        self.fuser.emit(Request { device, domain, parts, dtype: meta.dtype(), sink }, after);
    }

    fn overlay(&mut self, Overlay(regions): &Overlay, operands: &[usize], result: &Meta) -> Parts {
        let is_covered =
            regions.iter().map(|region| count(&region.shape)).sum::<usize>() == result.count();
        let slot = if is_covered { self.slot(result) } else { self.in_private_slot(operands[0]) };
        let background = self.fuser.schedule.writers(slot).to_vec();
        for (region, &piece) in regions.iter().zip(&operands[1..]) {
            self.write(
                piece,
                View { slot, layout: Layout::row_major(&result.shape).slice(region) },
                &background,
            );
        }
        self.read(slot, result)
    }

    fn roll(&mut self, Roll { axis, shift }: Roll, operand: usize, result: &Meta) -> Parts {
        let (slot, len) = (self.slot(result), result.shape[axis]);
        for (from, to) in [(len - shift..len, 0..shift), (0..len - shift, shift..len)] {
            let [from, to] = [from, to].map(|range| Region::along(&result.shape, axis, range));
            let parts = self.viewed(operand, &from.shape, |layout| Some(layout.slice(&from)));
            let view = View { slot, layout: Layout::row_major(&result.shape).slice(&to) };
            let (device, dtype, sink) =
                (result.device, result.dtype(), Sink { view, fate: Fate::Store });
            self.fuser.emit(Request { device, domain: to.shape, parts, dtype, sink }, &[]);
        }
        self.read(slot, result)
    }

    fn pack(&mut self, fields: &[usize], result: &Meta) -> Parts {
        let shape = &self.meta(fields[0]).shape;
        let parts: Parts = fields.iter().map(|&field| self.values[field][0]).collect();
        if fields.len() <= MAX_PACKED_FIELDS && self.fuser.make_room(result.device, &parts) {
            let slot = self.fuser.store_privately(result.device, shape, parts, result.dtype());
            return self.read(slot, result);
        }
        let slot = self.slot(result);
        let strides: shape::Strides = shape::row_major(&result.shape)[..shape.len()].into();
        for (offset, &field) in fields.iter().enumerate() {
            self.write(
                field,
                View { slot, layout: Layout::new(offset as isize, strides.clone()) },
                &[],
            );
        }
        self.read(slot, result)
    }

    /// `result` has the rank of `domain`, with length 1 along the axes to reduce.
    fn reduce(
        &mut self,
        reduction: Reduction,
        parts: Parts,
        domain: &[usize],
        result: &Meta,
    ) -> Parts {
        if count(domain) == 0 {
            return self.zeros(result);
        } else if count(domain) == result.count() {
            return parts;
        }
        let slot = self.slot(result);
        let mut layout = Layout::row_major(&result.shape);
        layout
            .strides
            .iter_mut()
            .zip(&result.shape)
            .for_each(|(stride, &n)| *stride *= isize::from(n > 1));
        let fate = if result.count() == 1 {
            SinkKind::Total(reduction)
        } else {
            SinkKind::Reduce(reduction)
        };
        let sink = Sink::new(View { slot, layout }, fate);
        self.fuser.emit(
            Request {
                device: result.device,
                domain: domain.into(),
                parts,
                dtype: result.dtype(),
                sink,
            },
            &[],
        );
        self.read(slot, result)
    }

    fn scan(&mut self, Scan { axis, reverse }: Scan, operand: usize, result: &Meta) -> Parts {
        let (input, output) = (self.in_slot(operand), self.slot(result));
        let (outer, len, inner) =
            (count(&result.shape[..axis]), result.shape[axis], count(&result.shape[axis + 1..]));
        let scan = step::Scan { dtype: result.dtype(), outer, len, inner, reverse, input, output };
        self.step(Step::Scan(scan), output, result)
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

    fn indexed(
        &mut self,
        Gather { axis, wraps, site }: Gather,
        table: (View, &Meta),
        indices: usize,
        mut dense: View,
    ) -> Indexed {
        let (mut table, meta) = table;
        let stride = std::mem::take(&mut table.layout.strides[axis]);
        let (shape, mut indices) = (&self.meta(indices).shape, self.in_view(indices));
        let mut layouts = [&mut table.layout, &mut indices.layout, &mut dense.layout];
        let (dims, _) = collapse(shape, &smallvec![false; shape.len()], &mut layouts);
        Indexed {
            dtype: meta.dtype(),
            dims,
            dense,
            indices,
            table,
            stride,
            len: meta.shape[axis],
            wraps,
            site,
        }
    }

    fn gather(&mut self, gather: Gather, operands: &[usize], result: &Meta) -> Parts {
        let table = (self.in_view(operands[0]), self.meta(operands[0]));
        let slot = self.slot(result);
        let step = self.indexed(
            gather,
            table,
            operands[1],
            View { slot, layout: Layout::row_major(&result.shape) },
        );
        self.step(Step::Gather(step), slot, result)
    }

    fn scatter_add(&mut self, gather: Gather, operands: &[usize], result: &Meta) -> Parts {
        if self.meta(operands[1]).count() == 0 {
            return self.values[operands[0]].clone();
        }
        let updates = self.in_view(operands[2]);
        let slot = self.in_private_slot(operands[0]);
        let table = View { slot, layout: Layout::row_major(&result.shape) };
        let step = self.indexed(gather, (table, result), operands[1], updates);
        self.step(Step::ScatterAdd(step), slot, result)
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
