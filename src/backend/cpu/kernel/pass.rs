//! Runs a stage over a tile: its compiled loop where that serves, and else the interpreter.

use std::sync::Arc;

use super::bytecode::lane_size;
use super::native::{MAX_TERMS, Native};
use super::reduce::{self, ACCUMULATOR, Reducer, wide};
use super::stage::{Emit, Fetch, Output, Stage, pieces};
use super::tiling::{Place, Span};
use crate::backend::cpu::memory::{CACHE_LINE, slice_mut};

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
        self.stage.bytecode.bytes.max(self.native.as_ref().map_or(0, compiled))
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
