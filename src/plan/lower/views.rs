//! Lowers what only moves elements. Where it can, the movement goes into an expression's loads.

use super::Lowering;
use crate::dtype::DType;
use crate::graph::{Meta, Overlay, Region};
use crate::plan::cost::Figures;
use crate::plan::expressions::Load;
use crate::plan::fusion::{Request, Target};
use crate::plan::layout::trimmed;
use crate::plan::reindex::{Movement, Reindex};
use crate::plan::schedule::TaskId;
use crate::plan::usage::cuts_short_axes;
use crate::plan::{Fusion, Layout, Sink, SinkKind, Source, View};
use crate::scalar::program::{Literal, Op, Parts};
use crate::shape::{self, count};

/// The widest packed dual that a kernel writes as one struct. Wider ones go field by field.
const MAX_PACKED_FIELDS: usize = 17;

/// The most pieces that an expression chooses between: along long axes, where every position
/// computes them all, and along short ones, where the choice folds away.
const MAX_GUARDED_PIECES: usize = 4;
const MAX_UNROLLED_PIECES: usize = 32;

/// The work for each position that a piece may waste before that is worth a launch.
const NEGLIGIBLE_WASTE: f64 = 8.0;

impl Lowering<'_> {
    /// A value under another layout. If no layout can express that, a stored copy can.
    pub(super) fn reindexed(&mut self, value: usize, how: &Reindex) -> Parts {
        let meta = self.meta(value);
        let lazy = self.fuser.expressions.reindex(meta.device, &self.values[value], how);
        lazy.unwrap_or_else(|| {
            let slot = self.in_slot(value);
            let parts = self.read(slot, meta);
            let moved = self.fuser.expressions.reindex(meta.device, &parts, how);
            moved.expect("every movement applies to a row-major array")
        })
    }

    pub(super) fn reshaped(&mut self, value: usize, to: &[usize]) -> Parts {
        let from = &self.meta(value).shape;
        if trimmed(from) == trimmed(to) {
            return self.values[value].clone();
        }
        self.reindexed(value, &Reindex::new(from, to, Movement::Reshape))
    }

    pub(super) fn slice(&mut self, value: usize, region: &Region) -> Parts {
        // A bad index fails all that is built on its lookup, even a slice that leaves it out.
        let whole = &self.meta(value).shape;
        if !self.usage[value].is_tiled {
            self.store_lookups(value, |axis| region.shape[axis] < whole[axis]);
        }
        self.reindexed(value, &Reindex::slice(whole, region.clone()))
    }

    pub(super) fn overlay(
        &mut self,
        Overlay(regions): &Overlay,
        operands: &[usize],
        value: usize,
    ) -> Parts {
        let (result, background) = (self.meta(value), operands[0]);
        let pieces = regions.iter().zip(operands[1..].iter().copied());
        let pieces: Vec<_> = pieces.filter(|(region, _)| count(&region.shape) > 0).collect();
        let covered: usize = pieces.iter().map(|(region, _)| count(&region.shape)).sum();
        let background = (covered < result.count()).then_some(background);
        let is_in_place = self.usage[operands[0]].overwritten_by == Some(value);
        if !is_in_place && self.suits_guards(&pieces, value) {
            return self.guarded(background, &pieces, value);
        }
        let slot = match background {
            Some(background) if is_in_place => self.claimed(background),
            Some(background) => self.in_private_slot(background),
            None => self.slot(result),
        };
        let after = self.fuser.schedule.writers(slot).to_vec();
        for (region, piece) in pieces {
            let part = Reindex::slice(&result.shape, region.clone());
            let layout = part.apply(&Layout::row_major(&result.shape), true).layout();
            self.write(piece, View { slot, layout: layout.expect("it has no edges") }, &after);
        }
        self.read(slot, result)
    }

    /// Whether computing a piece at every position costs more than storing it would.
    fn is_wasteful(&self, piece: usize, overlay: usize) -> bool {
        let (own, whole) = (self.meta(piece), self.meta(overlay));
        let share = own.count() as f64 / whole.count() as f64;
        let waste = self.fuser.cost_of_copy(own.device, &self.values[piece]) as f64 * (1.0 - share);
        self.usage[overlay].is_needed_whole
            && !cuts_short_axes(&whole.shape, &own.shape)
            && waste > Figures::of(own.device).round_trip as f64 * share + NEGLIGIBLE_WASTE
    }

    /// Whether an overlay is better as one expression than as pieces that are written side by side.
    fn suits_guards(&self, pieces: &[(&Region, usize)], value: usize) -> bool {
        let whole = self.meta(value);
        let is_box = |(region, _): &(&Region, usize)| region.step.iter().all(|&step| step == 1);
        let is_short =
            |(region, _): &(&Region, usize)| cuts_short_axes(&whole.shape, &region.shape);
        let is_cheap = |&(_, piece): &(&Region, usize)| !self.is_wasteful(piece, value);
        let suits_long_axes = || {
            pieces.len() <= MAX_GUARDED_PIECES
                && !self.usage[value].needs_memory
                && pieces.iter().all(is_cheap)
        };
        self.fuser.fusion == Fusion::On
            && pieces.iter().all(is_box)
            && (pieces.len() <= 1
                || pieces.len() <= MAX_UNROLLED_PIECES && pieces.iter().all(is_short)
                || suits_long_axes())
    }

    /// An overlay as a choice between its pieces, each of which reads only within its own box.
    fn guarded(
        &mut self,
        background: Option<usize>,
        pieces: &[(&Region, usize)],
        overlay: usize,
    ) -> Parts {
        let whole = self.meta(overlay);
        let mut result = background.map(|value| self.values[value].clone());
        for &(Region { start, shape, .. }, piece) in pieces {
            if self.is_wasteful(piece, overlay) {
                self.store(piece);
            }
            // Around the box, an index would be computed from zeros, and might be out of range.
            self.store_lookups(piece, |axis| shape[axis] < whole.shape[axis]);
            let place = Reindex::new(shape, &whole.shape, Movement::Place(start.clone()));
            let (parts, footprint) = (self.reindexed(piece, &place), place.footprint(start));
            result = Some(match result {
                Some(rest) if !self.reads_zero_around(&parts, &footprint, &rest, whole) => {
                    let inside = Load::new(Source::Inside(footprint), &whole.shape, DType::Bool);
                    let mask = self.fuser.expressions.read(inside)[0];
                    self.select(whole.device, mask, &parts, &rest)
                }
                _ => parts,
            });
        }
        result.expect("an array that is not empty has a piece or a background")
    }

    /// Whether `rest` is zero, and `parts` a load that gives zero outside `footprint` by itself.
    fn reads_zero_around(
        &self,
        parts: &Parts,
        footprint: &Layout,
        rest: &Parts,
        whole: &Meta,
    ) -> bool {
        let expressions = &self.fuser.expressions;
        let Some(Load { source: Source::Array(view), .. }) =
            expressions.as_load(whole.device, parts)
        else {
            return false;
        };
        let layout = view.layout.with_rank(whole.shape.len());
        let is_within = |(axis, &len): (usize, &usize)| {
            let (inner, outer) = (layout.window(axis, len), footprint.window(axis, len));
            outer.start <= inner.start && inner.end <= outer.end
        };
        rest.iter().all(|&id| expressions.op(id) == Op::Literal(Literal(0)))
            && whole.shape.iter().enumerate().all(is_within)
    }

    fn write(&mut self, value: usize, view: View, after: &[TaskId]) {
        let (meta, sink) = (self.meta(value), Sink::new(view, SinkKind::Store));
        let target = Target::new(self.values[value].clone(), meta.dtype(), sink);
        self.fuser.emit(Request::new(meta.device, &meta.shape, target), after);
    }

    pub(super) fn pack(&mut self, fields: &[usize], result: &Meta) -> Parts {
        let shape = &self.meta(fields[0]).shape;
        let parts: Parts = fields.iter().map(|&field| self.values[field][0]).collect();
        if fields.len() <= MAX_PACKED_FIELDS && self.fuser.make_room(result.device, &parts) {
            let slot = self.fuser.store_privately(result.device, shape, parts, result.dtype());
            return self.read(slot, result);
        }
        let (slot, strides) = (self.slot(result), shape::row_major(&result.shape));
        for (offset, &field) in (0..).zip(fields) {
            self.write(
                field,
                View { slot, layout: Layout::new(offset, &strides[..shape.len()]) },
                &[],
            );
        }
        self.read(slot, result)
    }
}
