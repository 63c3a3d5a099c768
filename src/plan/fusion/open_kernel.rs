//! A kernel while it can still take on more work.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::request::{Request, Target};
use super::rows::{Rows, complement};
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::plan::cost::Figures;
use crate::plan::expressions::{Cone, Expressions, Load};
use crate::plan::layout::{AxisMask, collapse, sweep_order};
use crate::plan::size::Size;
use crate::plan::{Kernel, Layout, Sink, SinkKind, SlotId, Source};
use crate::scalar::builder::Builder;
use crate::scalar::program::{Id, Kind, Op, Output};
use crate::shape::{Shape, count};

/// The most positions that a kernel treats as a single row, which one thread or warp works through.
const MAX_ONE_ROW: usize = 256;

pub(in crate::plan) struct OpenKernel {
    pub device: DeviceId,
    /// No axis has length 1.
    pub domain: Shape,
    rows: Rows,
    /// The axis along which the first array that it reads in full is closest to contiguous.
    contiguous: Option<usize>,
    builder: Builder,
    /// The plan's expressions that it has in registers, and their names in `builder`.
    members: FxHashMap<Id, Id>,
    /// Each with the value that it is derived from, if any.
    inputs: Vec<(Source, DType, Option<Id>)>,
    /// The plan's loads that are behind the inputs, sorted.
    loads: Vec<usize>,
    /// In terms of `builder`.
    targets: Vec<Target>,
}

/// How a kernel would take on a request.
pub(super) struct Admission {
    rows: Rows,
    /// What it would have to read, sorted.
    pub loads: Vec<usize>,
    /// Loads of what it writes itself, each with the target that has the value.
    forwarded: Vec<(usize, usize)>,
    pub size: Size,
}

impl OpenKernel {
    pub(super) fn new(device: DeviceId, domain: Shape) -> Self {
        let (rows, builder, members, inputs, loads, targets) = Default::default();
        Self { device, domain, rows, contiguous: None, builder, members, inputs, loads, targets }
    }

    pub(super) fn has(&self, id: Id) -> bool {
        self.members.contains_key(&id)
    }

    /// The sets of axes that its rows run along, or still could.
    pub(super) fn possible_rows(&self) -> impl Iterator<Item = AxisMask> {
        let other = self.rows.axes.as_ref().filter(|_| !self.rows.is_fixed).map(complement);
        self.rows.axes.clone().or_else(|| self.one_row()).into_iter().chain(other)
    }

    /// All the axes, if the domain is so small that its totals are best kept in registers.
    fn one_row(&self) -> Option<AxisMask> {
        (2..=MAX_ONE_ROW).contains(&count(&self.domain)).then(|| smallvec![true; self.domain.len()])
    }

    fn is_strided(&self, row: &AxisMask) -> bool {
        self.contiguous.is_some_and(|axis| !row[axis])
    }

    /// Its size with more instructions, loads and targets, the last all in one more slot.
    pub(super) fn size_with(
        &self,
        expressions: &Expressions,
        instructions: usize,
        loads: &[usize],
        targets: usize,
    ) -> Size {
        let new = loads.iter().filter(|load| self.loads.binary_search(load).is_err());
        let all = self.loads.iter().chain(new).copied();
        let slots = self.targets.chunk_by(|a, b| a.sink.view.slot == b.sink.view.slot).count();
        let sinks =
            Size { arrays: slots + 1, fields: self.targets.len() + targets, ..Size::default() };
        Size::of(expressions, self.builder.len() + instructions, all).plus(sinks)
    }

    /// How this would compute `request`, whose expressions are `cone`, if it can at any size.
    /// `writes_alone` tells the slots that this kernel, and no other work, writes.
    pub(super) fn admit(
        &self,
        expressions: &Expressions,
        request: &Request,
        cone: &Cone,
        writes_alone: impl Fn(SlotId) -> bool,
    ) -> Option<Admission> {
        if self.domain != request.domain {
            return None;
        }
        let mut rows = self.rows.clone();
        if let Some(axes) = request.targets[0].reduced() {
            rows = rows.reducing(axes)?;
        }
        if let Some(axes) = request.row() {
            // A flat kernel sums down columns faster than one with strided rows does.
            if request.running.is_none() && !rows.is_fixed && self.is_strided(&axes) {
                return None;
            }
            rows = rows.along(axes)?;
            rows.has_running_sums |= request.running.is_some();
        }

        let missing = || cone.members.iter().copied().filter(|&id| !self.has(id));
        let mut loads: Vec<usize> =
            missing().filter_map(|id| expressions.load_of(self.device, id)).collect();
        loads.sort_unstable();
        loads.dedup();
        let is_own =
            |&mut load: &mut usize| expressions.load(load).source.slot().is_some_and(&writes_alone);
        let mut forwarded = Vec::new();
        for load in loads.extract_if(.., is_own) {
            let target = self.target_behind(expressions.load(load))?;
            if let Some(axes) = self.targets[target].reduced() {
                rows = rows.along(axes)?;
            } else if let SinkKind::Total(_) = self.targets[target].sink.kind {
                rows = rows.along(self.one_row()?)?;
            }
            forwarded.push((load, target));
        }

        let is_strided = rows.axes.as_ref().is_some_and(|row| self.is_strided(row));
        let size = self.size_with(expressions, missing().count(), &loads, request.targets.len());
        (self.targets.is_empty() || rows.fit(Figures::of(self.device), &self.domain, is_strided))
            .then_some(Admission { rows, loads, forwarded, size })
    }

    /// The target that writes, at each position or for its row, the element that `load` reads there.
    fn target_behind(&self, load: &Load) -> Option<usize> {
        let (slot, layout) = match (&load.source, load.epoch) {
            (Source::Array(view), 0) => (view.slot, view.layout.with_rank(self.domain.len())),
            (&Source::Number(slot), 0) => {
                (slot, Layout::row_major(&[]).with_rank(self.domain.len()))
            }
            _ => return None,
        };
        self.targets.iter().position(|Target { parts, dtype, sink, .. }| {
            !matches!(sink.kind, SinkKind::Scatter { .. })
                && (sink.view.slot, &sink.view.layout) == (slot, &layout)
                && (*dtype, parts.len()) == (load.dtype, load.dtype.parts())
        })
    }

    pub(super) fn add(
        &mut self,
        expressions: &Expressions,
        cone: &Cone,
        request: Request,
        Admission { rows, loads, forwarded, .. }: Admission,
    ) {
        for &id in &cone.members {
            if self.has(id) {
                continue;
            }
            let (op, kind) = (expressions.op(id), expressions.kind(id));
            let local = match (expressions.in_memory(self.device, id), op) {
                (Some((load, part)), _) => match forwarded.iter().find(|(own, _)| *own == load) {
                    Some(&(_, target)) => self.forward(target, part),
                    None => self.load(expressions.load(load), part, None),
                },
                (None, Op::Derived { index, part, from }) => {
                    self.load(expressions.load(index as usize), part, Some(self.members[&from]))
                }
                (None, op) => self.builder.push(op.map(|operand| self.members[&operand]), kind),
            };
            self.members.insert(id, local);
        }
        for mut target in request.targets {
            target.parts.iter_mut().chain(&mut target.index).for_each(|id| *id = self.members[id]);
            if let Some((_, reverse)) = request.running {
                let sum = |&part: &Id| self.along_row(Source::Running { reverse }, part);
                target.parts = target.parts.iter().map(sum).collect();
            }
            self.targets.push(target);
        }
        self.rows = rows;
        self.loads.extend(loads);
        self.loads.sort_unstable();
        self.loads.dedup();
    }

    fn load(&mut self, load: &Load, part: u8, from: Option<Id>) -> Id {
        if let (Some(layout), None) = (load.source.layout(), self.contiguous)
            && load.is_whole(count(&self.domain))
        {
            let strides = layout.with_rank(self.domain.len()).strides;
            let moving = (0..strides.len()).filter(|&axis| strides[axis] != 0);
            self.contiguous = moving.min_by_key(|&axis| strides[axis].unsigned_abs());
        }
        self.input((load.source.clone(), load.dtype, from), part)
    }

    /// A target's value in registers. If it is a reduction, that very value is what is stored from
    /// now on, so that later kernels see the bits that this one has used.
    fn forward(&mut self, target: usize, part: u8) -> Id {
        let Target { parts, sink, .. } = self.targets[target].clone();
        if let SinkKind::Reduce(reduction) | SinkKind::Total(reduction) = sink.kind {
            let whole = |&part: &Id| self.along_row(Source::Row(reduction), part);
            self.targets[target].parts = parts.iter().map(whole).collect();
            self.targets[target].sink = Sink { kind: SinkKind::Store, per_row: true, ..sink };
        }
        self.targets[target].parts[usize::from(part)]
    }

    fn along_row(&mut self, source: Source, value: Id) -> Id {
        self.input((source, self.builder.kind(value).dtype(), Some(value)), 0)
    }

    fn input(&mut self, input: (Source, DType, Option<Id>), part: u8) -> Id {
        let (dtype, from) = (input.1, input.2);
        let index = self.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        }) as u32;
        let op = from.map_or(Op::Input { index, part }, |from| Op::Derived { index, part, from });
        self.builder.push(op, Kind::of(dtype))
    }

    /// The kernel that fills the slots that are needed, if it fills any.
    pub fn finish(mut self, is_needed: impl Fn(SlotId) -> bool) -> Option<Kernel> {
        self.targets.retain(|target| is_needed(target.sink.view.slot));
        self.targets.first()?;
        let output = |target: &Target| Output { dtype: target.dtype, parts: target.parts.clone() };
        let mut outputs: Vec<Output> = self.targets.iter().map(output).collect();
        let mut indices = Vec::new();
        for target in &mut self.targets {
            if let (SinkKind::Scatter { index, .. }, Some(id)) =
                (&mut target.sink.kind, target.index)
            {
                indices.extend((!indices.contains(&id)).then_some(id));
                *index = outputs.len() + indices.iter().take_while(|&&other| other != id).count();
            }
        }
        outputs
            .extend(indices.iter().map(|&id| Output { dtype: DType::I64, parts: smallvec![id] }));
        let types: Vec<DType> = self.inputs.iter().map(|input| input.1).collect();
        let (program, kept) = self.builder.finish(&types, outputs);
        let mut kernel = Kernel {
            dims: self.domain.clone(),
            reduced: smallvec![false; self.domain.len()],
            program: Arc::new(program),
            sources: kept.into_iter().map(|input| self.inputs[input].0.clone()).collect(),
            sinks: self.targets.iter().map(|target| target.sink.clone()).collect(),
        };
        self.choose_reduced_axes(&mut kernel);
        Some(arranged(kernel))
    }

    /// Work that fixed the rows may have been dropped, so this looks at what is left.
    fn choose_reduced_axes(&self, kernel: &mut Kernel) {
        let reductions: Vec<Option<AxisMask>> = self.targets.iter().map(Target::reduced).collect();
        let inner = self.contiguous.unwrap_or(self.domain.len().saturating_sub(1));
        let chosen = match kernel.has_rows() {
            true => self.rows.axes.as_ref(),
            false => reductions.iter().flatten().max_by_key(|axes| axes[inner]),
        };
        let Some(chosen) = chosen else { return };
        kernel.reduced = chosen.clone();
        for (Sink { kind, .. }, axes) in kernel.sinks.iter_mut().zip(&reductions) {
            if let (SinkKind::Reduce(reduction), Some(axes)) = (*kind, axes)
                && axes != chosen
            {
                *kind = SinkKind::Across(reduction);
            }
        }
    }
}

/// The same kernel with its axes in the order that suits memory, its row last, and merged.
fn arranged(mut kernel: Kernel) -> Kernel {
    let has_rows = kernel.has_rows();
    let Kernel { dims, reduced, sources, sinks, .. } = &mut kernel;
    let read = sources.iter().filter(|source| source.layout().is_some());
    let looks_up = read.map(|source| matches!(source, Source::Lookup(_)));
    let scatters = sinks.iter().map(|sink| matches!(sink.kind, SinkKind::Scatter { .. }));
    let is_indexed: Vec<bool> = looks_up.chain(scatters).collect();
    let read = sources.iter_mut().filter_map(Source::layout_mut);
    let mut layouts: Vec<&mut Layout> =
        read.chain(sinks.iter_mut().map(|sink| &mut sink.view.layout)).collect();
    layouts.iter_mut().for_each(|layout| **layout = layout.with_rank(dims.len()));
    let accesses: Vec<_> = layouts.iter().map(|layout| &**layout).zip(is_indexed).collect();
    let mut order = sweep_order(dims, &accesses);
    order.sort_by_key(|&axis| has_rows && reduced[axis]);
    layouts.iter_mut().for_each(|layout| **layout = layout.permute(&order));
    let (lengths, classes): (Shape, AxisMask) =
        order.iter().map(|&axis| (dims[axis], reduced[axis])).unzip();
    (*dims, *reduced) = collapse(&lengths, &classes, &mut layouts);
    if reduced.iter().all(|&on| on) {
        dims.insert(0, 1);
        reduced.insert(0, false);
        layouts.iter_mut().for_each(|layout| **layout = layout.with_rank(dims.len()));
    }
    kernel
}
