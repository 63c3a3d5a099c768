//! A kernel while it can still take on more work.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::expressions::{Cone, Expressions, Size};
use super::layout::{AxisMask, collapse, sweep_order};
use super::{Kernel, Layout, Sink, SinkKind, SlotId, Source, View};
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::scalar::builder::Builder;
use crate::scalar::program::{Id, Output, Parts};
use crate::shape::Shape;

/// Expressions that must reach memory.
pub(super) struct Request {
    pub device: DeviceId,
    /// Without leading axes of length 1. The sink's layout has the same rank.
    pub domain: Shape,
    pub parts: Parts,
    pub dtype: DType,
    pub sink: Sink,
}

impl Request {
    /// The axes that a partial reduction runs along.
    fn reduced(&self) -> Option<AxisMask> {
        let axes = self.domain.iter().zip(&self.sink.view.layout.strides);
        matches!(self.sink.kind, SinkKind::Reduce(_))
            .then(|| axes.map(|(&n, &stride)| n > 1 && stride == 0).collect())
    }
}

pub(super) struct Draft {
    pub domain: Shape,
    reduced: Option<AxisMask>,
    builder: Builder,
    /// The plan's expressions that it has in registers, and their names in `builder`.
    members: FxHashMap<Id, Id>,
    loads: Vec<usize>,
    outputs: Vec<(Output, Sink)>,
}

impl Draft {
    pub fn new(domain: Shape) -> Self {
        let (builder, members) = Default::default();
        Self { domain, reduced: None, builder, members, loads: Vec::new(), outputs: Vec::new() }
    }

    pub fn has(&self, id: Id) -> bool {
        self.members.contains_key(&id)
    }

    /// Whether `request` runs over the same positions in a compatible way.
    pub fn suits(&self, request: &Request) -> bool {
        let reductions = self.reduced.as_ref().zip(request.reduced());
        self.domain == request.domain && reductions.is_none_or(|(ours, theirs)| *ours == theirs)
    }

    /// The loads that `cone` needs besides what this has in registers.
    pub fn missing_loads(
        &self,
        expressions: &Expressions,
        device: DeviceId,
        cone: &Cone,
    ) -> Vec<usize> {
        let missing = cone.members.iter().filter(|&&id| !self.has(id));
        let mut loads: Vec<usize> =
            missing.filter_map(|&id| Some(expressions.in_memory(device, id)?.0)).collect();
        loads.sort_unstable();
        loads.dedup();
        loads
    }

    /// Its size after taking on `cone` and one more sink. Sinks count as arrays.
    pub fn size_with(&self, expressions: &Expressions, device: DeviceId, cone: &Cone) -> Size {
        let instructions =
            self.builder.len() + cone.members.iter().filter(|&&id| !self.has(id)).count();
        let new = self
            .missing_loads(expressions, device, cone)
            .into_iter()
            .filter(|l| !self.loads.contains(l));
        let size = expressions.size(instructions, self.loads.iter().copied().chain(new));
        Size { arrays: size.arrays + self.outputs.len() + 1, ..size }
    }

    pub fn add(&mut self, expressions: &Expressions, cone: &Cone, request: Request) {
        for &id in &cone.members {
            if self.has(id) {
                continue;
            }
            let local = match expressions.in_memory(request.device, id) {
                Some((load, part)) => {
                    let index =
                        self.loads.iter().position(|&known| known == load).unwrap_or_else(|| {
                            self.loads.push(load);
                            self.loads.len() - 1
                        });
                    self.builder.input(index, expressions.load(load).dtype)[usize::from(part)]
                }
                None => {
                    let op = expressions.op(id).map(|operand| self.members[&operand]);
                    self.builder.push(op, expressions.kind(id))
                }
            };
            self.members.insert(id, local);
        }
        self.reduced = request.reduced().or(self.reduced.take());
        let parts = request.parts.iter().map(|id| self.members[id]).collect();
        self.outputs.push((Output { dtype: request.dtype, parts }, request.sink));
    }

    /// The kernel that fills the slots that are needed, if it fills any.
    pub fn finish(
        self,
        expressions: &Expressions,
        is_needed: impl Fn(SlotId) -> bool,
    ) -> Option<Kernel> {
        let live = self.outputs.into_iter().filter(|(_, sink)| is_needed(sink.view.slot));
        let (outputs, mut sinks): (Vec<Output>, Vec<Sink>) = live.unzip();
        sinks.first()?;
        let types: Vec<DType> =
            self.loads.iter().map(|&load| expressions.load(load).dtype).collect();
        let (program, kept) = self.builder.finish(&types, outputs);
        let source = |input: usize| expressions.load(self.loads[input]).source.clone();
        let mut sources: Vec<Source> = kept.into_iter().map(source).collect();

        let rank = self.domain.len();
        let reduces = sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Reduce(_)));
        let reduced = self.reduced.filter(|_| reduces).unwrap_or_else(|| smallvec![false; rank]);
        let read = sources.iter_mut().filter_map(|source| match source {
            Source::Array(View { layout, .. }) | Source::Index(layout) => Some(layout),
            _ => None,
        });
        let mut layouts: Vec<&mut Layout> =
            read.chain(sinks.iter_mut().map(|sink| &mut sink.view.layout)).collect();
        layouts.iter_mut().for_each(|layout| **layout = layout.with_rank(rank));
        let order = sweep_order(&self.domain, &layouts);
        layouts.iter_mut().for_each(|layout| **layout = layout.permute(&order));
        let (dims, reduced): (Shape, AxisMask) =
            order.iter().map(|&axis| (self.domain[axis], reduced[axis])).unzip();
        let (dims, reduced) = collapse(&dims, &reduced, &mut layouts);
        Some(Kernel { dims, reduced, program: Arc::new(program), sources, sinks })
    }
}
