//! Rewrites a kernel that will be compiled, so that more of its work falls to the compiled loops,
//! which know only floats and masks. No result changes.
//!
//! - An operand with edges that most tiles meet would be copied tile by tile. It becomes *pieces*
//!   without jumps instead. These are read in place, beyond their windows, and masks pick among them.
//! - A window is the meeting of one mask for the lanes and one for the lines.
//! - Small integers are compared as floats, and masks are counted in floats.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::geometry::Sides;
use super::native::usual_float;
use super::tiling::{LANES, LINES, Span, Walk};
use crate::dtype::DType;
use crate::graph::Reduction;
use crate::plan::{Edge, EdgeKind, Kernel, Layout, SinkKind, Source, View};
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Id, Instruction, Kind, Literal, Op, Program};
use crate::shape::{Strides, count};

/// The most positions from one meeting with an axis's edges to the next, if masks are to serve.
const MAX_PERIOD: usize = 8192;
const MAX_PIECES: usize = 4;

/// An `f32` holds every integer below this.
const EXACT: usize = 1 << f32::MANTISSA_DIGITS;

/// What a launch must know of a rewritten kernel.
#[derive(Default)]
pub(super) struct Notes {
    /// By source, the layout of each piece without the edges that masks stand for.
    pub pieces: FxHashMap<usize, Layout>,
    /// The sinks that sum floats into an `I64`.
    pub counts: Vec<usize>,
}

/// `None` if there is nothing to gain.
pub(super) fn rewrite(kernel: &Kernel, sides: &Sides) -> Option<(Kernel, Notes)> {
    let Kernel { program, sources, sinks, .. } = kernel;
    let has_edges = sources.iter().filter_map(Source::layout).any(|x| !x.edges.is_empty());
    if !has_edges && program.instructions.iter().all(|x| x.kind != Kind::I64) {
        return None;
    }
    let mut rewriter = Rewriter {
        kernel,
        sides,
        float: usual_float(program)?,
        instructions: Vec::with_capacity(2 * program.instructions.len()),
        spans: Vec::new(),
        sources: sources.clone(),
        inputs: program.inputs.clone(),
        masks: FxHashMap::default(),
        notes: Notes::default(),
    };
    let mut renamed: Vec<Id> = Vec::with_capacity(program.instructions.len());
    for &Instruction { op, kind } in &program.instructions {
        let op = op.map(|id| renamed[id.index()]);
        renamed.push(rewriter.improve(op, kind).unwrap_or_else(|| rewriter.push(op, kind)));
    }
    let mut outputs = program.outputs.clone();
    outputs
        .iter_mut()
        .flat_map(|output| &mut output.parts)
        .for_each(|id| *id = renamed[id.index()]);
    for (number, (sink, output)) in sinks.iter().zip(&mut outputs).enumerate() {
        if let SinkKind::Reduce(how) | SinkKind::Across(how) | SinkKind::Total(how) = sink.kind
            && let Some(count) = rewriter.counted(how, output.parts[0])
        {
            (output.dtype, output.parts[0]) = (rewriter.float.dtype(), count);
            rewriter.notes.counts.push(number);
        }
    }

    let Rewriter { instructions, sources, inputs, notes, .. } = rewriter;
    let mut is_needed = vec![false; instructions.len()];
    outputs.iter().flat_map(|output| &output.parts).for_each(|id| is_needed[id.index()] = true);
    for (value, instruction) in instructions.iter().enumerate().rev() {
        instruction.op.operands().iter().for_each(|id| is_needed[id.index()] |= is_needed[value]);
    }
    let (mut kept, mut renamed) = (Vec::with_capacity(instructions.len()), Vec::<Id>::new());
    for (Instruction { op, kind }, is_needed) in instructions.into_iter().zip(is_needed) {
        renamed.push(Id(kept.len() as u32));
        kept.extend(is_needed.then(|| Instruction { op: op.map(|id| renamed[id.index()]), kind }));
    }
    outputs
        .iter_mut()
        .flat_map(|output| &mut output.parts)
        .for_each(|id| *id = renamed[id.index()]);
    let program = Arc::new(Program::new(inputs, kept, outputs));
    let (dims, reduced) = (kernel.dims.clone(), kernel.reduced.clone());
    Some((Kernel { dims, reduced, program, sources, sinks: sinks.clone() }, notes))
}

struct Rewriter<'a> {
    kernel: &'a Kernel,
    sides: &'a Sides,
    float: Kind,
    instructions: Vec<Instruction>,
    spans: Vec<Span>,
    /// The kernel's own keep their numbers, even if they fall out of use.
    sources: Vec<Source>,
    inputs: Vec<DType>,
    /// The mask of each window.
    masks: FxHashMap<Vec<Edge>, Id>,
    notes: Notes,
}

impl Rewriter<'_> {
    fn push(&mut self, op: Op, kind: Kind) -> Id {
        let operands = op.operands().into_iter().map(|id| self.spans[id.index()]);
        self.spans.push(match op.input().map(|input| &self.sources[input]) {
            Some(Source::Row(_)) => Span::of(1 - self.sides.row),
            Some(Source::Running { .. }) => Span::Both,
            source => {
                let own = source.and_then(Source::layout).map(|layout| self.sides.span(layout));
                operands.fold(own.unwrap_or(Span::Neither), Span::with)
            }
        });
        self.instructions.push(Instruction { op, kind });
        Id(self.instructions.len() as u32 - 1)
    }

    fn load(&mut self, source: Source, kind: Kind) -> Id {
        self.sources.push(source);
        self.inputs.push(kind.dtype());
        self.push(Op::Input { index: self.sources.len() as u32 - 1, part: 0 }, kind)
    }

    /// A better way to compute `op`, if there is one.
    fn improve(&mut self, op: Op, kind: Kind) -> Option<Id> {
        let (kernel, float) = (self.kernel, self.float);
        match (op, op.input().map(|input| (input, &kernel.sources[input]))) {
            (_, Some((input, Source::Array(view))))
                if kind.is_float() && !self.inputs[input].is_complex() =>
            {
                self.in_pieces(view, kind)
            }
            (_, Some((_, Source::Inside(layout)))) => self.mask(&layout.edges),
            (Op::Derived { from, .. }, Some((input, &Source::Row(how)))) => {
                let row = self.sides.sides[self.sides.row].len();
                let count = self.counted(how, from).filter(|_| row < EXACT)?;
                self.inputs[input] = float.dtype();
                let sum = self.push(op.map(|_| count), float);
                Some(self.push(Op::Cast(sum), kind))
            }
            // Rounding cannot move a large integer past a small one.
            (Op::Compare(comparison, a, b), _) => {
                let spans = [a, b].map(|id| self.spans[id.index()]);
                let is_hoisted =
                    !spans.contains(&Span::Both) && spans[0].with(spans[1]) == Span::Both;
                (is_hoisted && (self.is_small(a) || self.is_small(b))).then(|| {
                    let [a, b] = [a, b].map(|id| self.push(Op::Cast(id), float));
                    self.push(Op::Compare(comparison, a, b), kind)
                })
            }
            _ => None,
        }
    }

    /// Whether `value` is an integer that any float holds exactly.
    fn is_small(&self, value: Id) -> bool {
        match self.instructions[value.index()].op.input().map(|input| &self.sources[input]) {
            Some(Source::Checked(check)) => check.len < EXACT,
            Some(Source::Index(layout)) if layout.edges.is_empty() => {
                let steps = layout.strides.iter().zip(&self.kernel.dims);
                let ends = steps.map(|(stride, &len)| stride.unsigned_abs().saturating_mul(len));
                ends.fold(layout.offset.unsigned_abs(), usize::saturating_add) < EXACT
            }
            _ => false,
        }
    }

    /// `value` as a float, if reducing it so counts a mask.
    fn counted(&mut self, how: Reduction, value: Id) -> Option<Id> {
        let Instruction { op: op @ Op::Cast(mask), kind: Kind::I64 } =
            self.instructions[value.index()]
        else {
            return None;
        };
        let counts = how == Reduction::Sum && self.instructions[mask.index()].kind == Kind::Bool;
        counts.then(|| self.push(op, self.float))
    }

    /// Whether a position is in the window that `edges` leave, if there are any.
    fn mask(&mut self, edges: &[Edge]) -> Option<Id> {
        if edges.is_empty() || self.masks.contains_key(edges) {
            return self.masks.get(edges).copied();
        }
        let is_along = |edge: &Edge| self.sides.sides[LANES].axes.contains(&edge.axis);
        let (along, across): (Vec<Edge>, Vec<Edge>) = edges.iter().copied().partition(is_along);
        let mask = if along.is_empty() || across.is_empty() {
            let strides = Strides::from_elem(0, self.kernel.dims.len());
            self.load(
                Source::Inside(Layout { offset: 0, strides, edges: edges.to_vec() }),
                Kind::Bool,
            )
        } else {
            let op = Op::Bitwise(Bitwise::And, self.mask(&along)?, self.mask(&across)?);
            self.push(op, Kind::Bool)
        };
        self.masks.insert(edges.to_vec(), mask);
        Some(mask)
    }

    /// Whether most tiles meet the edges of `axis`, and share its masks among several lines.
    fn is_masked(&self, axis: usize) -> bool {
        let sides = &self.sides.sides;
        let period = |side: usize, each: usize| {
            let at = sides[side].axes.iter().position(|&own| own == axis)?;
            Some(count(&sides[side].dims[at..]) * each)
        };
        let period = period(LANES, 1).or_else(|| period(LINES, sides[LANES].len()));
        sides[LINES].len() >= 4 && period.is_some_and(|period| period <= MAX_PERIOD)
    }

    fn in_pieces(&mut self, View { slot, layout }: &View, kind: Kind) -> Option<Id> {
        let (masked, edges): (Vec<Edge>, _) =
            layout.edges.iter().partition(|x| self.is_masked(x.axis));
        let plain = Layout { edges, strides: layout.strides.clone(), offset: layout.offset };
        let walk = |side: usize| Walk::new(&self.sides.sides[side], &plain, 1);
        if masked.is_empty() || self.sides.span(&plain) != Span::Both {
            return None;
        }
        // Each piece's shift, and the edges of its window.
        let mut pieces = vec![(0, Vec::new())];
        for own in masked.chunk_by(|a, b| a.axis == b.axis) {
            let (axis, len) = (own[0].axis, self.kernel.dims[own[0].axis]);
            let window = layout.window(axis, len);
            let mut cuts: Vec<usize> = own.iter().map(|edge| edge.at).chain([0, len]).collect();
            cuts.retain(|at| (window.start..=window.end).contains(at));
            cuts.sort_unstable();
            cuts.dedup();
            let narrowed = |(shift, edges): &(isize, Vec<Edge>), ends: &[usize]| {
                let jumps = layout.along(axis, ends[0]) - ends[0] as isize * layout.strides[axis];
                let ends = [(ends[0], EdgeKind::Start), (ends[1], EdgeKind::End)].into_iter();
                let ends =
                    ends.filter(|end| end.0 % len > 0).map(|(at, kind)| Edge { axis, at, kind });
                (shift + jumps, edges.iter().copied().chain(ends).collect())
            };
            pieces =
                pieces.iter().flat_map(|x| cuts.windows(2).map(|ends| narrowed(x, ends))).collect();
        }
        if pieces.len() > MAX_PIECES
            || walk(LANES).step != 1
            || !walk(LANES).is_even
            || !walk(LINES).is_even
        {
            return None;
        }
        let has_window = masked.iter().any(|edge| !matches!(edge.kind, EdgeKind::Jump(_)));
        let mut value = has_window.then(|| self.push(Op::Literal(Literal(0)), kind));
        for (shift, window) in pieces {
            let plain = Layout { offset: plain.offset + shift, ..plain.clone() };
            let mut layout = plain.clone();
            layout.edges.extend(&window);
            layout.edges.sort_unstable();
            self.notes.pieces.insert(self.sources.len(), plain);
            let piece = self.load(Source::Array(View { slot: *slot, layout }), kind);
            value = Some(match value {
                Some(others) => {
                    let mask = self.mask(&window).expect("an edge bounds each piece");
                    self.push(Op::Select(mask, piece, others), kind)
                }
                None => piece,
            });
        }
        value
    }
}
