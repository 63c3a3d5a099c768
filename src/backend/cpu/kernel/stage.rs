//! One stage of a kernel: a plain program from buffers to buffers and accumulators.

use std::sync::Arc;

use super::bytecode::{Bytecode, lane_size};
use super::reduce::{self, ACCUMULATOR};
use super::routine::BLOCK;
use super::tiling::{Place, Span};
use super::transfer::{copy_lanes, fill_lanes};
use crate::graph::Reduction;
use crate::scalar::program::{Kind, Program};

/// How an input varies over a stage's tile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Feed {
    Scalar,
    /// One element for each line, side by side.
    PerLine,
    /// One line, which serves for all.
    PerLane,
    Tile,
}

#[derive(Clone, Copy)]
pub(super) struct Input {
    pub buffer: usize,
    pub kind: Kind,
    pub feed: Feed,
}

impl Input {
    /// A value of the span `own`, as work over `span` sees it.
    pub fn new(buffer: usize, kind: Kind, own: Span, span: Span) -> Self {
        let feed = match own {
            Span::Neither => Feed::Scalar,
            Span::Both => Feed::Tile,
            Span::Lines if span == Span::Both => Feed::PerLine,
            Span::Lines | Span::Lanes => Feed::PerLane,
        };
        Self { buffer, kind, feed }
    }

    /// Its place for the part of the tile that starts at `lane` and `line`.
    #[inline(always)]
    pub fn at(&self, places: &[Place], lane: usize, line: usize) -> Place {
        let (place, size) = (places[self.buffer], lane_size(self.kind));
        let (step, pitch) = match self.feed {
            Feed::Scalar => (0, 0),
            Feed::PerLine => (0, size as isize),
            Feed::PerLane => (size, 0),
            Feed::Tile => (size, place.pitch),
        };
        Place { address: Place { pitch, ..place }.line(line) + lane * step, pitch }
    }
}

/// What a stage does with a result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Emit {
    Write,
    /// Folds it into accumulators that have this span.
    Fold(Reduction, Span),
}

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub emit: Emit,
    pub kind: Kind,
    pub buffer: usize,
    /// The buffer that takes a fold's result, if each tile starts and finishes it.
    pub result: Option<usize>,
}

impl Output {
    /// Its place for the part of the tile that starts at `lane` and `line`.
    #[inline(always)]
    pub fn at(&self, places: &[Place], lane: usize, line: usize) -> Place {
        let place = places[self.buffer];
        let (step, pitch) = match self.emit {
            Emit::Write => (lane_size(self.kind), place.pitch),
            Emit::Fold(_, Span::Lanes) => (ACCUMULATOR, 0),
            Emit::Fold(_, Span::Lines) => (0, ACCUMULATOR as isize),
            Emit::Fold(..) => (0, 0),
        };
        Place { address: Place { pitch, ..place }.line(line) + lane * step, pitch }
    }
}

/// An operand whose next tile is fetched while a stage computes this one. Otherwise memory would
/// be idle during the arithmetic, and the processor while the next tile arrives.
#[derive(Clone, Copy)]
pub(super) struct Fetch {
    /// Its position among the places.
    pub place: usize,
    /// The bytes from one lane to the next.
    pub size: usize,
}

pub(super) struct Stage {
    pub program: Arc<Program>,
    pub span: Span,
    /// That of its floats, if it can be compiled.
    pub precision: Option<Kind>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    pub bytecode: Bytecode,
}

impl Stage {
    pub fn new(
        program: Program,
        span: Span,
        precision: Option<Kind>,
        inputs: Vec<Input>,
        outputs: Vec<Output>,
    ) -> Self {
        let bytecode = Bytecode::new(&program, |input| inputs[input].feed == Feed::Scalar);
        Self { program: Arc::new(program), span, precision, inputs, outputs, bytecode }
    }

    /// Whether it folds into accumulators of a span that is `wanted`.
    pub fn folds(&self, wanted: impl Fn(Span) -> bool) -> bool {
        self.outputs.iter().any(|output| matches!(output.emit, Emit::Fold(_, kept) if wanted(kept)))
    }

    /// Interprets the part of a tile that starts at `lane` and `line`.
    ///
    /// # Safety
    /// The places hold that part, and `scratch` holds the bytecode's bytes.
    pub unsafe fn interpret(
        &self,
        places: &[Place],
        scratch: usize,
        [lane, line]: [usize; 2],
        [width, lines]: [usize; 2],
    ) {
        let bytecode = &self.bytecode;
        let most = width.next_multiple_of(BLOCK).min(bytecode.capacity);
        let together = if lines == 1 { 1 } else { bytecode.capacity / most };
        // SAFETY: a register holds `together` lines of `most` lanes, and a place is used in its
        // stead only if it has the same form.
        unsafe {
            let addresses = bytecode.start(scratch, most * together.min(lines));
            for (top, left) in pieces([width, lines], [most, together]) {
                let (width, lines) = (most.min(width - left), together.min(lines - top));
                let (lane, line, padded) = (lane + left, line + top, width.next_multiple_of(BLOCK));
                let register = |value: usize, size: usize| Place {
                    address: scratch + bytecode.registers[value],
                    pitch: (padded * size) as isize,
                };
                let fits = |place: Place, size: usize| {
                    width == padded && (lines == 1 || place.pitch == (width * size) as isize)
                };
                for (input, &value) in self.inputs.iter().zip(&bytecode.inputs) {
                    let (from, size) = (input.at(places, lane, line), lane_size(input.kind));
                    let to = register(value, size);
                    addresses[value] = to.address;
                    match input.feed {
                        Feed::Scalar if !bytecode.varies[value] => {
                            fill_lanes(from.address, to.address, size, BLOCK);
                        }
                        Feed::Scalar | Feed::PerLine => (0..lines)
                            .for_each(|at| fill_lanes(from.line(at), to.line(at), size, padded)),
                        _ if fits(from, size) => addresses[value] = from.address,
                        _ => (0..lines).for_each(|at| {
                            // What was left in the last block could be subnormal, and so be slow.
                            let last = to.line(at) + (padded - BLOCK) * size;
                            fill_lanes(from.line(at), last, size, BLOCK);
                            copy_lanes(from.line(at), to.line(at), width * size);
                        }),
                    }
                }
                let outputs = || self.outputs.iter().zip(&bytecode.outputs);
                for (output, &value) in outputs() {
                    if output.emit == Emit::Write && bytecode.is_computed[value] {
                        let (to, size) = (output.at(places, lane, line), lane_size(output.kind));
                        let to = if fits(to, size) { to } else { register(value, size) };
                        addresses[value] = to.address;
                    }
                }
                bytecode.run(addresses, lines * padded / BLOCK);
                for (output, &value) in outputs() {
                    let (to, size) = (output.at(places, lane, line), lane_size(output.kind));
                    let from = Place { address: addresses[value], ..register(value, size) };
                    match output.emit {
                        Emit::Write if from.address == to.address => {}
                        Emit::Write => (0..lines)
                            .for_each(|at| copy_lanes(from.line(at), to.line(at), width * size)),
                        Emit::Fold(reduction, Span::Lanes) => {
                            let reducer = reduce::select(output.kind, reduction);
                            reducer.down(to.address, from, [width, lines]);
                        }
                        Emit::Fold(reduction, _) => {
                            reduce::select(output.kind, reduction).along(to, from, [width, lines]);
                        }
                    }
                }
            }
        }
    }
}

/// The first line and lane of each piece of at most `most` lanes and lines that makes up `extent`.
#[inline(always)]
pub(super) fn pieces(extent: [usize; 2], most: [usize; 2]) -> impl Iterator<Item = (usize, usize)> {
    let mut next = (0, 0);
    std::iter::from_fn(move || {
        let (top, left) = next;
        next = if left + most[0] < extent[0] { (top, left + most[0]) } else { (top + most[1], 0) };
        (top < extent[1]).then_some((top, left))
    })
}
