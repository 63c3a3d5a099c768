//! Adds up what a value's users hand back to it.

use crate::array::Array;
use crate::graph::{Meta, Region};

/// The most pieces that wait for each other. Each new one is compared with them all.
const MAX_PIECES: usize = 256;

type Pieces = Vec<(Region, Array)>;

/// A sum of whole cotangents, and of pieces that came through slices. Disjoint pieces go into one
/// array together, so that taking n slices costs one pass in the pullback and not n.
#[derive(Default)]
pub(super) struct Cotangent {
    whole: Option<Array>,
    pieces: Option<Box<(Meta, Pieces)>>,
}

impl Cotangent {
    pub fn add(&mut self, term: Array) {
        self.whole = Some(match self.whole.take() {
            Some(whole) => whole + term,
            None => term,
        });
    }

    /// Adds `piece` on one region of the value, which `meta` describes.
    pub fn add_piece(&mut self, meta: &Meta, region: &Region, piece: Array) {
        if let Some((_, pieces)) = self.pieces.as_deref_mut() {
            if let Some((_, sum)) = pieces.iter_mut().find(|(known, _)| known == region) {
                return *sum += piece;
            }
            if pieces.len() < MAX_PIECES && pieces.iter().all(|(known, _)| known.avoids(region)) {
                return pieces.push((region.clone(), piece));
            }
        }
        self.gather_pieces();
        self.pieces = Some(Box::new((meta.clone(), vec![(region.clone(), piece)])));
    }

    fn gather_pieces(&mut self) {
        if let Some((meta, pieces)) = self.pieces.take().map(|boxed| *boxed) {
            self.add(Array::filled(&meta, 0.0).overlaid(pieces));
        }
    }

    /// The sum, or `None` for zero.
    pub fn take(&mut self) -> Option<Array> {
        self.gather_pieces();
        self.whole.take()
    }
}
