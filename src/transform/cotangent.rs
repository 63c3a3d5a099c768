//! Adds up what a value's users hand back to it.

use crate::array::Array;
use crate::graph::{Gather, Meta, Region};
use crate::ops::ScatterSum;
use crate::ops::rules::Term;
use crate::shape;

/// The most pieces that wait for each other. Each new one is compared with them all.
const MAX_PIECES: usize = 256;

/// This many small pieces are padded with zeros and summed, which fuses. Later ones go into a table.
const MAX_PADDED: usize = 8;

type Pieces = Vec<(Region, Array)>;
/// Each with its indices and its updates.
type Scatters = Vec<(Gather, Array, Array)>;

/// A sum of [`Term`]s. Disjoint pieces go into one array together, as do all scatter-adds, and small
/// pieces that overlap are added where they lie. So n slices or gathers cost the pullback one pass
/// over the value and not n.
#[derive(Default)]
pub(super) struct Cotangent {
    whole: Option<Array>,
    /// The end of a chain of small changes, which small terms continue.
    table: Option<Array>,
    pieces: Option<Box<(Meta, Pieces)>>,
    padded: usize,
    scattered: Option<Box<ScatterSum>>,
    /// In a loop, scatters wait to add into the rest of the sum, which can then be updated in place.
    is_in_place: bool,
    waiting: Option<Box<(Meta, Scatters)>>,
    /// What earlier steps of a loop have added up. It joins last, so that it is touched once.
    pub total: Option<Array>,
}

impl Cotangent {
    pub fn in_place() -> Self {
        Self { is_in_place: true, ..Self::default() }
    }

    pub fn add(&mut self, term: Array) {
        self.whole = Some(match self.whole.take() {
            Some(whole) => whole + term,
            None => term,
        });
    }

    /// `meta` describes the value.
    pub fn add_term(&mut self, meta: &Meta, term: Term) {
        match term {
            Term::Table(table) if self.table.is_none() => self.table = Some(table),
            Term::Dense(term) | Term::Table(term) => self.add(term),
            Term::Piece(region, piece) => self.add_piece(meta, *region, piece),
            Term::Scatter { gather, indices, updates }
                if self.is_in_place || self.table.is_some() =>
            {
                let none = || Box::new((meta.clone(), Vec::new()));
                self.waiting.get_or_insert_with(none).1.push((gather, indices, updates));
            }
            Term::Scatter { gather, indices, updates } => {
                let zeros = || Box::new(ScatterSum::new(Array::filled(meta, 0.0), meta.ty));
                self.scattered.get_or_insert_with(zeros).add(gather, &indices, &updates);
            }
        }
    }

    fn add_piece(&mut self, meta: &Meta, region: Region, piece: Array) {
        if let Some((_, pieces)) = self.pieces.as_deref_mut() {
            if let Some((_, sum)) = pieces.iter_mut().find(|(known, _)| *known == region) {
                return *sum += piece;
            }
            if pieces.len() < MAX_PIECES && pieces.iter().all(|(known, _)| known.avoids(&region)) {
                return pieces.push((region, piece));
            }
        }
        self.gather_pieces();
        self.pieces = Some(Box::new((meta.clone(), vec![(region, piece)])));
    }

    fn gather_pieces(&mut self) {
        let Some((meta, pieces)) = self.pieces.take().map(|boxed| *boxed) else { return };
        let covered = pieces.iter().map(|(region, _)| shape::count(&region.shape)).sum();
        let are_small = shape::dwarfs(&meta.shape, covered);
        if let Some(table) = self.table.take_if(|_| are_small) {
            let added =
                |(region, piece): (Region, Array)| (region.clone(), table.region(region) + piece);
            self.table = Some(table.overlaid(pieces.into_iter().map(added)));
            return;
        }
        self.padded += if are_small { pieces.len() } else { 0 };
        let padded = Array::filled(&meta, 0.0).overlaid(pieces);
        if are_small && self.padded > MAX_PADDED {
            self.table = Some(padded);
        } else {
            self.add(padded);
        }
    }

    /// The sum, or `None` for zero.
    pub fn take(&mut self) -> Option<Array> {
        self.gather_pieces();
        let scattered = self.scattered.take().map(|sum| sum.finish());
        for rest in [self.table.take(), scattered, self.total.take()].into_iter().flatten() {
            self.add(rest);
        }
        if let Some((meta, scatters)) = self.waiting.take().map(|boxed| *boxed) {
            let table = self.whole.take();
            let mut sum =
                ScatterSum::new(table.unwrap_or_else(|| Array::filled(&meta, 0.0)), meta.ty);
            scatters
                .iter()
                .for_each(|(gather, indices, updates)| sum.add(*gather, indices, updates));
            self.add(sum.finish());
        }
        self.whole.take()
    }
}
