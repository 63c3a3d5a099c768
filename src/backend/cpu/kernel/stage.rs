//! One stage of a kernel: a plain program from buffers to buffers and accumulators.

use std::sync::Arc;

use super::native::{MAX_TERMS, Native};
use super::reduce::{self, ACCUMULATOR, Reducer, wide};
use super::routine::BLOCK;
use super::tape::{Tape, lane_size};
use super::tiling::{Place, Span};
use super::transfer::{copy_lanes, fill_lanes};
use crate::backend::cpu::memory::{CACHE_LINE, slice_mut};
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
    fn at(&self, places: &[Place], lane: usize, line: usize) -> Place {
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
    pub tape: Tape,
}

impl Stage {
    pub fn new(
        program: Program,
        span: Span,
        precision: Option<Kind>,
        inputs: Vec<Input>,
        outputs: Vec<Output>,
    ) -> Self {
        let tape = Tape::new(&program, |input| inputs[input].feed == Feed::Scalar);
        Self { program: Arc::new(program), span, precision, inputs, outputs, tape }
    }

    /// Whether it folds into accumulators of a span that is `wanted`.
    pub fn folds(&self, wanted: impl Fn(Span) -> bool) -> bool {
        self.outputs.iter().any(|output| matches!(output.emit, Emit::Fold(_, kept) if wanted(kept)))
    }

    /// Interprets the part of a tile that starts at `lane` and `line`.
    ///
    /// # Safety
    /// The places hold that part, and `scratch` holds the tape's bytes.
    pub unsafe fn interpret(
        &self,
        places: &[Place],
        scratch: usize,
        [lane, line]: [usize; 2],
        [width, lines]: [usize; 2],
    ) {
        let tape = &self.tape;
        let most = width.next_multiple_of(BLOCK).min(tape.capacity);
        let together = if lines == 1 { 1 } else { tape.capacity / most };
        // SAFETY: a register holds `together` lines of `most` lanes, and a place is used in its
        // stead only if it has the same form.
        unsafe {
            let addresses = tape.start(scratch, most * together.min(lines));
            for (top, left) in pieces([width, lines], [most, together]) {
                let (width, lines) = (most.min(width - left), together.min(lines - top));
                let (lane, line, padded) = (lane + left, line + top, width.next_multiple_of(BLOCK));
                let register = |value: usize, size: usize| Place {
                    address: scratch + tape.registers[value],
                    pitch: (padded * size) as isize,
                };
                let fits = |place: Place, size: usize| {
                    width == padded && (lines == 1 || place.pitch == (width * size) as isize)
                };
                for (input, &value) in self.inputs.iter().zip(&tape.inputs) {
                    let (from, size) = (input.at(places, lane, line), lane_size(input.kind));
                    let to = register(value, size);
                    addresses[value] = to.address;
                    match input.feed {
                        Feed::Scalar if !tape.varies[value] => {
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
                let outputs = || self.outputs.iter().zip(&tape.outputs);
                for (output, &value) in outputs() {
                    if output.emit == Emit::Write && tape.is_computed[value] {
                        let (to, size) = (output.at(places, lane, line), lane_size(output.kind));
                        let to = if fits(to, size) { to } else { register(value, size) };
                        addresses[value] = to.address;
                    }
                }
                tape.run(addresses, lines * padded / BLOCK);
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
fn pieces(extent: [usize; 2], most: [usize; 2]) -> impl Iterator<Item = (usize, usize)> {
    let mut next = (0, 0);
    std::iter::from_fn(move || {
        let (top, left) = next;
        next = if left + most[0] < extent[0] { (top, left + most[0]) } else { (top + most[1], 0) };
        (top < extent[1]).then_some((top, left))
    })
}

/// A stage as one launch runs it.
pub(super) struct Pass {
    pub stage: Arc<Stage>,
    native: Option<Arc<Native>>,
    fetches: Vec<Fetch>,
    /// The most lanes and lines in one call of the compiled loop.
    piece: [usize; 2],
    folds: Vec<Partials>,
    /// The bytes that all the partial results take.
    partial_bytes: usize,
}

/// What the compiled loop leaves of a fold, to be added to its accumulators: a result for each lane
/// or for each line.
struct Partials {
    output: usize,
    keeps_lanes: bool,
    /// For their type, which is wide if they are a line's.
    reducer: &'static dyn Reducer,
    /// In bytes, among all of them.
    offset: usize,
}

impl Pass {
    /// For tiles of at most `extent` lanes and lines.
    pub fn new(
        stage: Arc<Stage>,
        native: Option<Arc<Native>>,
        fetches: Vec<Fetch>,
        [mut width, mut lines]: [usize; 2],
    ) -> Self {
        if let Some(native) = native.as_ref().filter(|_| stage.folds(|kept| kept != Span::Lanes)) {
            width = width.min(native.max_folded_width);
        }
        if stage.folds(|kept| kept == Span::Lanes) {
            lines = lines.min(MAX_TERMS);
        }
        let (mut folds, mut offset) = (Vec::new(), 0);
        for (output, &Output { emit, kind, .. }) in stage.outputs.iter().enumerate() {
            let Emit::Fold(reduction, kept) = emit else { continue };
            let keeps_lanes = kept == Span::Lanes;
            let (kind, len) = if keeps_lanes { (kind, width) } else { (wide(kind), lines) };
            folds.push(Partials {
                output,
                keeps_lanes,
                reducer: reduce::select(kind, reduction),
                offset,
            });
            offset += (len * lane_size(kind)).next_multiple_of(CACHE_LINE) | CACHE_LINE;
        }
        Self { stage, native, fetches, piece: [width, lines], folds, partial_bytes: offset }
    }

    fn argument_count(&self) -> usize {
        self.stage.inputs.len() + self.stage.outputs.len() + self.fetches.len()
    }

    pub fn scratch_bytes(&self) -> usize {
        let compiled = |native: &Arc<Native>| {
            let table = (self.argument_count() * size_of::<Place>()).next_multiple_of(CACHE_LINE);
            native.scratch_bytes.next_multiple_of(CACHE_LINE) + table + self.partial_bytes
        };
        self.stage.tape.bytes.max(self.native.as_ref().map_or(0, compiled))
    }

    /// Computes a tile of `extent` lanes and lines. Data that made the compiled loop give up once
    /// is likely to do so again, which `gave_up` remembers.
    ///
    /// # Safety
    /// The places hold the tile, no output lies over an input, and `scratch` holds
    /// `self.scratch_bytes()`.
    pub unsafe fn run(
        &self,
        places: &[Place],
        scratch: usize,
        extent: [usize; 2],
        gave_up: &mut bool,
    ) {
        let rows = self.folds.iter().filter_map(|fold| {
            let output = &self.stage.outputs[fold.output];
            let Emit::Fold(reduction, kept) = output.emit else { return None };
            let (from, to) = (places[output.buffer].address, places[output.result?].address);
            let len = extent[usize::from(kept == Span::Lines)];
            Some((reduce::select(output.kind, reduction), from, to, len))
        });
        // SAFETY: passed on to the caller.
        unsafe {
            rows.clone().for_each(|(reducer, from, _, len)| reducer.clear(from, len));
            match &self.native {
                Some(native) if !*gave_up => {
                    for (top, left) in pieces(extent, self.piece) {
                        let [width, lines] = self.piece;
                        let piece = [width.min(extent[0] - left), lines.min(extent[1] - top)];
                        let is_narrow = piece[0] < native.min_width;
                        if is_narrow
                            || *gave_up
                            || !self.call(native, places, scratch, [left, top], piece)
                        {
                            *gave_up |= !is_narrow;
                            self.stage.interpret(places, scratch, [left, top], piece);
                        }
                    }
                }
                _ => self.stage.interpret(places, scratch, [0, 0], extent),
            }
            rows.for_each(|(reducer, from, to, len)| reducer.narrow(from, to, len));
        }
    }

    /// Runs the compiled loop on one piece. If it gives up, no accumulator has changed.
    unsafe fn call(
        &self,
        native: &Native,
        places: &[Place],
        scratch: usize,
        [lane, line]: [usize; 2],
        [width, lines]: [usize; 2],
    ) -> bool {
        let Stage { inputs, outputs, .. } = &*self.stage;
        let table = scratch + native.scratch_bytes.next_multiple_of(CACHE_LINE);
        let count = self.argument_count();
        let overlap = width.wrapping_neg() & (native.min_width - 1);
        // SAFETY: the scratch holds the spills, the arguments and the partial results, in turn.
        unsafe {
            let arguments = slice_mut::<Place>(table, count);
            let (sources, rest) = arguments.split_at_mut(inputs.len());
            let (targets, upcoming) = rest.split_at_mut(outputs.len());
            sources.iter_mut().zip(inputs).for_each(|(to, x)| *to = x.at(places, lane, line));
            targets.iter_mut().zip(outputs).for_each(|(to, x)| *to = x.at(places, lane, line));
            let first = (table + count * size_of::<Place>()).next_multiple_of(CACHE_LINE);
            let folds = || self.folds.iter().map(|fold| (fold, first + fold.offset));
            for (fold, address) in folds() {
                if fold.keeps_lanes {
                    fold.reducer.clear_narrow(address, width + overlap);
                }
                targets[fold.output] = Place { address, pitch: ACCUMULATOR as isize };
            }
            for (next, &Fetch { place, size }) in upcoming.iter_mut().zip(&self.fetches) {
                let address = places[place].line(line).wrapping_add(lane * size);
                *next = Place { address, ..places[place] };
            }
            if !native.run(arguments, scratch, [width, lines]) {
                return false;
            }
            let len = |fold: &Partials| if fold.keeps_lanes { width + overlap } else { lines };
            if native.trusts_sums && folds().any(|(x, address)| x.reducer.has_nan(address, len(x)))
            {
                return false;
            }
            for (fold, address) in folds() {
                let (output, partials) = (&outputs[fold.output], Place { address, pitch: 0 });
                let to = output.at(places, lane, line);
                match output.emit {
                    Emit::Fold(_, Span::Neither) => fold.reducer.along(to, partials, [lines, 1]),
                    Emit::Fold(_, Span::Lines) => {
                        fold.reducer.down(to.address, partials, [lines, 1])
                    }
                    _ => {
                        let (size, whole) =
                            (lane_size(output.kind), width + overlap - native.min_width);
                        let last = (address + whole * size) as *mut u8;
                        if overlap > 0 {
                            last.add(overlap * size).copy_to(last, (width - whole) * size);
                        }
                        fold.reducer.down(to.address, partials, [width, 1]);
                    }
                }
            }
        }
        true
    }
}
