//! Random kernels with every kind of source and sink, whose values stay small whole numbers.

use std::panic::Location;
use std::sync::Arc;

use super::oracle::Memory;
use crate::dtype::DType;
use crate::error::Site;
use crate::graph::Reduction;
use crate::plan::*;
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Id, Instruction, Kind, Literal, Op, Output, Program};
use crate::scalar::real::Compare;
use crate::scalar::table::Binary;

/// The largest size of a value that is used again.
const BOUND: i64 = 9;

pub fn check(len: usize, wraps: bool, call: usize) -> Check {
    let site = Site { operation: "take", location: Location::caller() };
    Check { len, wraps, bound: crate::plan::Bound::Axis, call, site }
}

/// A kernel in the making.
#[derive(Default)]
struct Maker {
    state: i64,
    dims: Vec<usize>,
    reduced: Vec<bool>,
    has_rows: bool,
    is_aligned: bool,
    /// The type of most arrays.
    usual: Option<DType>,
    instructions: Vec<Instruction>,
    /// For each instruction, whether it varies along the row.
    is_along: Vec<bool>,
    /// The values that may be used again.
    pool: Vec<Id>,
    sources: Vec<(Source, DType)>,
    sinks: Vec<(Sink, Output)>,
    indices: Vec<Id>,
    slots: Vec<Memory>,
}

/// A kernel over `dims`, and its memory. If it `has_rows`, they run along the reduced axes.
///
/// With a negative seed, arrays start at their slots' starts and have no gaps, as wide loads need.
pub fn kernel(
    seed: i64,
    dims: &[usize],
    reduced: &[bool],
    has_rows: bool,
) -> (Kernel, Vec<Memory>) {
    let (dims, reduced) = (dims.to_vec(), reduced.to_vec());
    let mut maker = Maker { state: seed, dims, reduced, has_rows, ..Maker::default() };
    maker.is_aligned = seed < 0;
    maker.usual = Some(maker.pick(&[DType::F32, DType::F32, DType::F64, DType::C64, DType::I64]));
    (0..1 + maker.below(3)).for_each(|_| maker.load());
    for _ in 0..maker.below(16) {
        match maker.below(12) {
            0 => maker.load(),
            1 => maker.position(),
            2 => maker.look_up(),
            3..=5 if has_rows => maker.phase(),
            _ => maker.compute(),
        }
    }
    (0..1 + maker.below(4)).for_each(|_| maker.sink());
    let Maker { dims, reduced, instructions, sources, sinks, indices, slots, .. } = maker;
    let (sources, inputs) = sources.into_iter().unzip();
    let (mut sinks, mut outputs): (Vec<Sink>, Vec<Output>) = sinks.into_iter().unzip();
    for sink in &mut sinks {
        if let SinkKind::Scatter { index, .. } = &mut sink.kind {
            *index += outputs.len();
        }
    }
    outputs.extend(indices.iter().map(|&id| Output { dtype: DType::I64, parts: [id][..].into() }));
    let program = Arc::new(Program::new(inputs, instructions, outputs));
    (Kernel { dims: dims.into(), reduced: reduced.into(), program, sources, sinks }, slots)
}

impl Maker {
    fn below(&mut self, limit: usize) -> usize {
        self.state = Bitwise::Threefry.value(self.state, 1);
        (self.state as usize >> 1) % limit
    }

    fn one_in(&mut self, cases: usize) -> bool {
        self.below(cases) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn dtype(&mut self) -> DType {
        use DType::*;
        if self.one_in(4) {
            self.pick(&[F32, F64, C64, C128, I64, Bool])
        } else {
            self.usual.unwrap()
        }
    }

    fn kind(&self, id: Id) -> Kind {
        self.instructions[id.index()].kind
    }

    fn push(&mut self, op: Op, kind: Kind) -> Id {
        let source = op.input().map(|input| &self.sources[input].0);
        let varies =
            |x: &Layout| (0..self.dims.len()).any(|axis| self.reduced[axis] && x.varies(axis));
        self.is_along.push(match source {
            Some(Source::Row(_)) => false,
            Some(Source::Running { .. }) => true,
            _ => {
                source.and_then(Source::layout).is_some_and(varies)
                    || op.operands().iter().any(|id| self.is_along[id.index()])
            }
        });
        self.instructions.push(Instruction { op, kind });
        Id(self.instructions.len() as u32 - 1)
    }

    fn literal(&mut self, value: i64, kind: Kind) -> Id {
        let bits = if kind.is_float() { (value as f64).to_bits() } else { value as u64 };
        self.push(Op::Literal(Literal(bits)), kind)
    }

    fn clamp(&mut self, x: Id, [least, most]: [i64; 2]) -> Id {
        let kind = self.kind(x);
        let (least, most) = (self.literal(least, kind), self.literal(most, kind));
        let x = self.push(Op::Binary(Binary::Maximum, x, least), kind);
        self.push(Op::Binary(Binary::Minimum, x, most), kind)
    }

    fn keep(&mut self, x: Id) {
        let x = if self.kind(x) == Kind::Bool { x } else { self.clamp(x, [-BOUND, BOUND]) };
        self.pool.push(x);
    }

    /// One of the values so far, as `kind`. Unless it `may_vary`, it is constant along the row.
    fn value(&mut self, kind: Kind, may_vary: bool) -> Id {
        let mut pool = self.pool.clone();
        pool.retain(|id| may_vary || !self.is_along[id.index()]);
        let oldest = if self.one_in(2) { pool.len().saturating_sub(2) } else { 0 };
        let x = if pool.is_empty() || self.one_in(30) {
            self.literal(1, kind)
        } else {
            self.pick(&pool[oldest..])
        };
        match self.kind(x) {
            own if own == kind => x,
            own if kind == Kind::Bool => {
                let (limit, comparison) =
                    (self.literal(1, own), self.pick(&[Compare::Lt, Compare::Eq]));
                self.push(Op::Compare(comparison, x, limit), kind)
            }
            _ => self.push(Op::Cast(x), kind),
        }
    }

    /// Adds a source, and returns its parts.
    fn source(&mut self, source: Source, dtype: DType, from: Option<Id>) -> Vec<Id> {
        self.sources.push((source, dtype));
        let index = self.sources.len() as u32 - 1;
        let op =
            |part| from.map_or(Op::Input { index, part }, |from| Op::Derived { index, part, from });
        (0..dtype.parts() as u8).map(|part| self.push(op(part), Kind::of(dtype))).collect()
    }

    fn slot(&mut self, kind: Kind, len: usize) -> SlotId {
        let (least, choices) =
            if kind == Kind::Bool { (0, 2) } else { (-BOUND, 2 * BOUND as usize) };
        // A prime period repeats along no axis.
        let period: Vec<f64> =
            (0..len.min(1009)).map(|_| (self.below(choices) as i64 + least) as f64).collect();
        let mut numbers = period.repeat(len.div_ceil(1009));
        numbers.truncate(len);
        self.slots.push(Memory { kind, numbers });
        self.slots.len() - 1
    }

    /// A layout that steps along the axes that `moves`, over elements `unit` apart, and its extent.
    fn layout(&mut self, moves: &[bool], mut unit: usize) -> (Layout, usize) {
        let mut axes: Vec<usize> = (0..moves.len()).filter(|&axis| moves[axis]).collect();
        if self.one_in(4) {
            axes.reverse();
        }
        let slack = usize::from(!self.is_aligned);
        let mut layout = Layout::new((slack * self.below(2)) as isize, vec![0; moves.len()]);
        for &axis in axes.iter().rev() {
            layout.strides[axis] = unit as isize;
            if self.one_in(10) {
                layout.offset += (unit * (self.dims[axis] - 1)) as isize;
                layout.strides[axis] *= -1;
            }
            unit = unit * self.dims[axis] + slack * usize::from(self.one_in(8));
        }
        (layout, unit + 1)
    }

    /// Usually all the axes, and otherwise each with a chance of one in `cases`.
    fn axes(&mut self, cases: usize) -> Vec<bool> {
        let is_full = self.one_in(cases);
        (0..self.dims.len()).map(|_| is_full || self.one_in(2)).collect()
    }

    fn add_edges(&mut self, layout: &mut Layout, may_jump: bool) {
        for (axis, len) in self.dims.clone().into_iter().enumerate().filter(|x| x.1 > 2) {
            let anywhere = 1 + self.below(len - 1);
            let (at, stride) = (self.pick(&[1, len - 1, anywhere]), layout.strides[axis]);
            let mut add = |at, kind| layout.edges.push(Edge { axis, at, kind });
            match self.below(5) {
                0 => add(at, EdgeKind::Start),
                1 => add(at, EdgeKind::End),
                2 if may_jump && stride != 0 => {
                    add(at, EdgeKind::Jump(-stride * len as isize));
                    layout.offset += stride * (len - at) as isize;
                }
                3 if at > 1 => [(1, EdgeKind::Start), (at, EdgeKind::End)]
                    .into_iter()
                    .for_each(|x| add(x.0, x.1)),
                _ => {}
            }
        }
    }

    fn fields(&mut self) -> usize {
        self.pick(&[1, 1, 1, 1, 2, 3, 4, 9])
    }

    /// A number, or a bundle of an array's fields.
    fn load(&mut self) {
        let (dtype, fields, moves) = (self.dtype(), self.fields(), self.axes(2));
        let (mut layout, len) = self.layout(&moves, fields);
        if self.one_in(3) {
            self.add_edges(&mut layout, true);
        }
        let slot = self.slot(Kind::of(dtype), len * dtype.parts());
        let is_number = self.one_in(10);
        for offset in (layout.offset..).take(fields).collect::<Vec<_>>() {
            let view = View { slot, layout: Layout { offset, ..layout.clone() } };
            let source = if is_number { Source::Number(slot) } else { Source::Array(view) };
            let parts = self.source(source, dtype, None);
            self.pool.extend(parts);
        }
    }

    /// An index, or a test of one.
    fn position(&mut self) {
        let moves = self.axes(4);
        let mut layout = Layout::new(0, vec![0; moves.len()]);
        if self.one_in(2) {
            self.add_edges(&mut layout, false);
            let inside = self.source(Source::Inside(layout), DType::Bool, None)[0];
            return self.keep(inside);
        }
        layout = self.layout(&moves, 1).0;
        let index = self.source(Source::Index(layout), DType::I64, None)[0];
        let (other, comparison) = (
            self.value(Kind::I64, true),
            self.pick(&[Compare::Eq, Compare::Le, Compare::Lt, Compare::Ne]),
        );
        let [a, b] = self.pick(&[[index, other], [other, index]]);
        let test = self.push(Op::Compare(comparison, a, b), Kind::Bool);
        let kept = self.pick(&[test, test, index]);
        self.keep(kept);
    }

    fn compute(&mut self) {
        use Binary::{Add, Chain, Mul, Sub};
        let (kind, may_vary) = (Kind::of(self.dtype()), !self.one_in(4));
        let [a, b] = [0; 2].map(|_| self.value(kind, may_vary));
        let op = match self.below(4) {
            0 => Op::Select(self.value(Kind::Bool, may_vary), a, b),
            _ if kind == Kind::Bool => Op::Bitwise(Bitwise::Xor, a, b),
            1 if kind.is_float() => Op::Binary(Chain, a, b),
            _ => Op::Binary(self.pick(&[Add, Sub, Mul]), a, b),
        };
        let result = self.push(op, kind);
        self.keep(result);
    }

    fn summed_dtype(&mut self) -> DType {
        Some(self.dtype()).filter(|&dtype| dtype != DType::Bool).unwrap_or(DType::F32)
    }

    fn reduction(&mut self) -> Reduction {
        self.pick(&[Reduction::Sum, Reduction::Sum, Reduction::Min, Reduction::Max])
    }

    fn phase(&mut self) {
        let kind = Kind::of(self.summed_dtype());
        let may_run = self.reduced.iter().filter(|&&on| on).count() == 1 && self.one_in(3);
        let source = if may_run {
            Source::Running { reverse: self.one_in(2) }
        } else {
            Source::Row(self.reduction())
        };
        let from = self.value(kind, true);
        let result = self.source(source, kind.dtype(), Some(from))[0];
        // A clamp alone would hide most of a wrong sum.
        let sunk = self.sinks.len();
        self.add_sink(SinkKind::Store, kind.dtype(), 1, !may_run);
        self.sinks[sunk..].iter_mut().for_each(|(_, output)| output.parts.fill(result));
        self.keep(result);
    }

    /// A checked index into an axis of length `len`.
    fn index(&mut self, len: usize, may_vary: bool) -> Id {
        let (index, wraps) = (self.value(Kind::I64, may_vary), self.one_in(2));
        let index = self.clamp(index, [if wraps { -(len as i64) } else { 0 }, len as i64 - 1]);
        self.source(Source::Checked(check(len, wraps, 0)), DType::I64, Some(index))[0]
    }

    /// The view of the first of `fields` fields of a new table, the index's stride, and its length.
    fn table(&mut self, dtype: DType, fields: usize, may_vary: bool) -> (View, isize, usize) {
        let (len, is_inner, is_plain) = (self.pick(&[1, 3, 7]), self.one_in(2), self.one_in(2));
        let mut moves = self.axes(8);
        moves
            .iter_mut()
            .zip(&self.reduced)
            .for_each(|(x, on)| *x &= !is_plain && (may_vary || !on));
        let (layout, extent) = self.layout(&moves, if is_inner { fields * len } else { fields });
        let slot =
            self.slot(Kind::of(dtype), extent * if is_inner { 1 } else { len } * dtype.parts());
        (View { slot, layout }, if is_inner { fields } else { extent } as isize, len)
    }

    fn look_up(&mut self) {
        let (dtype, fields, may_vary) = (self.dtype(), self.fields(), !self.one_in(3));
        let (mut view, stride, len) = self.table(dtype, fields, true);
        let index = self.index(len, may_vary);
        for _ in 0..fields {
            let parts = self.source(
                Source::Lookup(Table { view: view.clone(), stride }),
                dtype,
                Some(index),
            );
            self.pool.extend(parts);
            view.layout.offset += 1;
        }
    }

    fn sink(&mut self) {
        let (reduction, per_row) = (self.reduction(), self.has_rows && self.one_in(3));
        let (dtype, fields) = (self.summed_dtype(), self.fields());
        let reduction = if dtype.is_complex() { Reduction::Sum } else { reduction };
        match self.below(6) {
            0 if self.has_rows => self.add_sink(SinkKind::Across(reduction), dtype, fields, false),
            1 if self.reduced.contains(&true) => {
                self.add_sink(SinkKind::Reduce(reduction), dtype, fields, false)
            }
            2 => self.add_sink(SinkKind::Total(reduction), dtype, 1, per_row),
            3 => {
                let (view, stride, len) = self.table(dtype, fields, !per_row);
                for _ in 0..1 + self.below(2) {
                    let index = self.index(len, !per_row);
                    self.indices.push(index);
                    let kind = SinkKind::Scatter { stride, index: self.indices.len() - 1 };
                    self.add_fields(
                        Sink { view: view.clone(), kind, per_row },
                        dtype,
                        [fields, dtype.parts()],
                    );
                }
            }
            _ => {
                let dtype = self.dtype();
                self.add_sink(SinkKind::Store, dtype, fields, per_row);
            }
        }
    }

    fn add_sink(&mut self, kind: SinkKind, dtype: DType, fields: usize, per_row: bool) {
        let moves = |&is_reduced: &bool| match kind {
            SinkKind::Store => !(per_row && is_reduced),
            SinkKind::Reduce(_) => !is_reduced,
            SinkKind::Across(_) => is_reduced,
            _ => false,
        };
        let moves: Vec<bool> = self.reduced.iter().map(moves).collect();
        let is_dual =
            kind == SinkKind::Store && matches!(dtype, DType::F32 | DType::F64) && self.one_in(6);
        let parts = if is_dual { self.pick(&[2, 3, 6]) } else { dtype.parts() };
        let (layout, len) = self.layout(&moves, fields);
        let view = View { slot: self.slot(Kind::of(dtype), len * parts), layout };
        self.add_fields(Sink { view, kind, per_row }, dtype, [fields, parts]);
    }

    fn add_fields(&mut self, mut sink: Sink, dtype: DType, [fields, parts]: [usize; 2]) {
        for _ in 0..fields {
            let parts = (0..parts).map(|_| self.value(Kind::of(dtype), !sink.per_row)).collect();
            self.sinks.push((sink.clone(), Output { dtype, parts }));
            sink.view.layout.offset += 1;
        }
    }
}
