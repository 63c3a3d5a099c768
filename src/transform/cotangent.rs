//! Adds up what a value's users hand back to it.

use crate::array::Array;
use crate::graph::{Gather, Meta, Region};
use crate::ops::ScatterSum;
use crate::ops::rules::Term;

/// The most pieces that wait for each other. Each new one is compared with them all.
const MAX_PIECES: usize = 256;

type Pieces = Vec<(Region, Array)>;

/// A sum of [`Term`]s. Disjoint pieces go into one array together, as do all scatter-adds, so that
/// n slices or gathers cost the pullback one pass over the value and not n.
#[derive(Default)]
pub(super) struct Cotangent {
    whole: Option<Array>,
    pieces: Option<Box<(Meta, Pieces)>>,
    scattered: Option<Box<ScatterSum>>,
    /// Scatters that will add into the rest of the sum, which a loop can then update in place.
    deferred: Option<Vec<(Gather, Array, Array)>>,
    /// What earlier steps of a loop have added up. It joins last, so that it is touched once.
    total: Option<Array>,
}

impl Cotangent {
    pub fn in_place() -> Self {
        Self { deferred: Some(Vec::new()), ..Self::default() }
    }

    pub fn start_from(&mut self, total: Array) {
        self.total = Some(total);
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
            Term::Dense(term) => self.add(term),
            Term::Piece(region, piece) => self.add_piece(meta, *region, piece),
            Term::Scatter { gather, indices, updates } => {
                if let Some(deferred) = &mut self.deferred
                    && (self.whole.is_some() || self.total.is_some())
                {
                    return deferred.push((gather, indices, updates));
                }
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
        if let Some((meta, pieces)) = self.pieces.take().map(|boxed| *boxed) {
            self.add(Array::filled(&meta, 0.0).overlaid(pieces));
        }
    }

    /// The sum, or `None` for zero.
    pub fn take(&mut self) -> Option<Array> {
        self.gather_pieces();
        if let Some(scattered) = self.scattered.take() {
            self.add(scattered.finish());
        }
        if let Some(total) = self.total.take() {
            self.add(total);
        }
        let whole = self.whole.take()?;
        let Some(deferred) = self.deferred.take().filter(|all| !all.is_empty()) else {
            return Some(whole);
        };
        Some(whole.then(|meta| {
            let mut sum = ScatterSum::new(whole.clone(), meta.ty);
            deferred
                .iter()
                .for_each(|(gather, indices, updates)| sum.add(*gather, indices, updates));
            sum.finish()
        }))
    }
}
