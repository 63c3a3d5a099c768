//! All that a fused kernel's text depends on. Numbers' values are not in it. Nor are sizes and
//! alignment, but for the class that a row's length falls in, and which strides of a stencil are equal.

use std::sync::Arc;

use super::aliases::{Aliases, aliases};
use super::operands::{InputKind, MAX_LANES, Operands, Stride, jumps};
use super::phases::Phases;
use super::row_shape::RowShape;
use super::sizes::{THREADS, UNROLLED_COST};
use crate::plan::cost::CUDA;
use crate::plan::{Kernel, Layout, Source};
use crate::scalar::program::Program;
use crate::shape::count;

/// Below this, positions and offsets fit 32 bits, with room for lanes and strides past the end.
const NARROW_LIMIT: usize = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Signature {
    pub program: Arc<Program>,
    pub rank: usize,
    /// One bit for each axis.
    pub reduced: u32,
    /// Whether offsets need 64 bits.
    pub wide: bool,
    pub operands: Operands,
    pub(super) aliases: Vec<Aliases>,
    /// How many positions make up a pack.
    pub lanes: usize,
    pub rows: Option<(RowShape, Phases)>,
}

impl Signature {
    pub fn of(kernel: &Kernel) -> Self {
        let levels = if kernel.has_rows() { kernel.levels() } else { Vec::new() };
        let operands = Operands::of(kernel, &levels);
        let rows = kernel.has_rows().then(|| {
            let phases = Phases::new(&kernel.program, &operands, levels);
            (RowShape::new(kernel, &operands, &phases), phases)
        });
        let lanes = match &rows {
            Some((shape, _)) => shape.lanes,
            None => flat_lanes(&kernel.program, &operands),
        };
        let read = kernel.sources.iter().filter_map(Source::layout);
        let layouts = read.chain(kernel.sinks.iter().map(|sink| &sink.view.layout));
        let spans = layouts.map(|layout| span(&kernel.dims, layout));
        Self {
            program: kernel.program.clone(),
            rank: kernel.dims.len(),
            reduced: kernel.reduced.iter().rev().fold(0, |bits, &on| bits << 1 | u32::from(on)),
            wide: spans.fold(count(&kernel.dims), usize::max) >= NARROW_LIMIT,
            aliases: aliases(kernel, &operands),
            operands,
            lanes,
            rows,
        }
    }

    pub fn threads(&self) -> usize {
        self.rows.as_ref().map_or(THREADS, |(shape, _)| shape.threads)
    }
}

/// A bound on how far `layout` strays from its offset.
fn span(dims: &[usize], layout: &Layout) -> usize {
    let reach = |(&n, stride): (&usize, &isize)| (n - 1).saturating_mul(stride.unsigned_abs());
    let jumps = jumps(layout).map(isize::unsigned_abs);
    dims.iter().zip(&layout.strides).map(reach).chain(jumps).fold(0, usize::saturating_add)
}

/// More lanes keep more loads in flight, but each costs registers for its operands and one more copy
/// of the scalar function.
fn flat_lanes(program: &Program, Operands { inputs, outputs }: &Operands) -> usize {
    let varying = inputs.iter().filter(|input| {
        !matches!(input.kind, InputKind::Number | InputKind::Load { stride: Stride::Zero, .. })
    });
    let records = varying.map(|input| (input.size, input.fields.len()));
    let records = records.chain(outputs.iter().map(|output| (output.size, output.fields.len())));
    let (widest, bytes) =
        records.fold((0, 0), |(most, sum), (size, fields)| (size.max(most), sum + size * fields));
    let cost: usize = program.instructions.iter().map(|&each| CUDA.cost(each)).sum();
    let fits = |&lanes: &usize| {
        lanes * widest <= 32 && lanes * bytes <= 256 && lanes * cost <= UNROLLED_COST
    };
    [MAX_LANES, 2].into_iter().find(fits).unwrap_or(1)
}
