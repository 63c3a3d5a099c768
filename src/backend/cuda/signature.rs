//! All that a fused kernel's text depends on. Sizes, alignment and numbers' values are not in it.

use std::sync::Arc;

use crate::plan::{Kernel, Layout, SinkKind, Source};
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Instruction, Kind, Op, Output, Program};
use crate::scalar::table::{Binary, Unary};
use crate::shape::count;

/// Below this, positions and offsets fit 32 bits, with room for lanes and strides past the end.
const NARROW_LIMIT: usize = 1 << 30;

/// An operand's stride along the last axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Stride {
    Zero,
    Unit,
    Any,
}

impl Stride {
    pub fn of(layout: &Layout) -> Self {
        match layout.strides.last() {
            Some(0) => Self::Zero,
            Some(1) => Self::Unit,
            _ => Self::Any,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Input {
    Array(Stride),
    Number,
    Index,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Signature {
    pub program: Arc<Program>,
    pub rank: usize,
    /// One bit for each axis.
    pub reduced: u32,
    /// Whether offsets need 64 bits.
    pub wide: bool,
    pub inputs: Vec<Input>,
    /// With whether a stored output has stride 1 along the last axis.
    pub outputs: Vec<(SinkKind, bool)>,
}

impl Signature {
    pub fn of(kernel: &Kernel) -> Self {
        let input = |source: &Source| match source {
            Source::Array(view) => Input::Array(Stride::of(&view.layout)),
            Source::Number(_) => Input::Number,
            Source::Index(_) => Input::Index,
            _ => unreachable!("the planner makes no other"),
        };
        let span = |layout: &Layout| {
            let reach = |(&n, s): (&usize, &isize)| (n - 1).saturating_mul(s.unsigned_abs());
            kernel.dims.iter().zip(&layout.strides).map(reach).fold(0, usize::saturating_add)
        };
        let read = kernel.sources.iter().filter_map(|source| match source {
            Source::Array(view) => Some(&view.layout),
            Source::Index(layout) => Some(layout),
            _ => None,
        });
        let layouts = read.chain(kernel.sinks.iter().map(|sink| &sink.view.layout));
        let is_unit = |layout| Stride::of(layout) == Stride::Unit;
        Self {
            program: kernel.program.clone(),
            rank: kernel.dims.len(),
            reduced: kernel.reduced.iter().rev().fold(0, |bits, &on| bits << 1 | u32::from(on)),
            wide: layouts.map(span).fold(count(&kernel.dims), usize::max) >= NARROW_LIMIT,
            inputs: kernel.sources.iter().map(input).collect(),
            outputs: (kernel.sinks.iter())
                .map(|sink| (sink.kind, sink.kind == SinkKind::Store && is_unit(&sink.view.layout)))
                .collect(),
        }
    }

    /// How many positions a thread takes at once. More keep more loads in flight, but each costs
    /// registers for its operands and one more copy of the scalar function to compile.
    pub fn lanes(&self) -> usize {
        let program = &self.program;
        let varies = |input: &Input| !matches!(input, Input::Number | Input::Array(Stride::Zero));
        let inputs = self.inputs.iter().zip(&program.inputs).filter(|(input, _)| varies(input));
        let sizes = inputs.map(|(_, dtype)| dtype.size()).chain(program.outputs.iter().map(size));
        let (widest, bytes) = sizes.fold((0, 0), |(most, sum), n| (n.max(most), sum + n));
        let length: usize = program.instructions.iter().map(machine_length).sum();
        let fits =
            |&lanes: &usize| lanes * widest <= 32 && lanes * bytes <= 256 && lanes * length <= 2400;
        [4, 2].into_iter().find(fits).unwrap_or(1)
    }
}

/// The bytes of one element of an output.
pub(super) fn size(output: &Output) -> usize {
    output.dtype.real().size() * output.parts.len()
}

/// Roughly how many machine instructions this one becomes.
fn machine_length(&Instruction { op, kind }: &Instruction) -> usize {
    let in_single = match op {
        Op::Input { .. } | Op::Literal(_) => return 0,
        Op::Unary(Unary::Neg | Unary::Abs | Unary::Sign, _) => return 1,
        Op::Unary(Unary::Sin | Unary::Cos | Unary::Tan, _) => 80,
        Op::Binary(Binary::Pow | Binary::Atan2 | Binary::Rem, ..) => 80,
        Op::Bitwise(Bitwise::Threefry, ..) => 80,
        Op::Unary(..) | Op::Binary(Binary::Div | Binary::Hypot, ..) => 16,
        _ => return 2,
    };
    if kind == Kind::F64 { 3 * in_single } else { in_single }
}
