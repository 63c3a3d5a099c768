//! Scatters that set or take extremes, and sums of segments.
//!
//! The one primitive adds. For the others, a stable sort of the indices makes a run of each
//! position's updates, an integer scatter tells the position where its run ends, and a gather
//! fetches what is there: the last update, or the run's extreme. So no two updates race.

use smallvec::smallvec;

use super::gather::{ScatterSum, check_positions};
use super::transfer::common_device;
use crate::array::Array;
use crate::error::{Result, Site, ensure};
use crate::graph::Gather;
use crate::shape::{self, Shape};

/// What a scatter makes of an element and its updates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Combine {
    Set,
    Add,
    Max,
    Min,
}

/// Indices into an axis of length `len`, counted from its start. Looking them up checks them.
pub(super) fn checked(indices: &Array, len: usize, site: Site) -> Result<Array> {
    let gather = Gather { axis: 0, wraps: true, are_classes: false, site };
    Array::iota(len, indices.meta()?.device).taken(gather, indices)
}

impl Array {
    /// The sums of the slices along `axis` that have the same one of `ids`. In the result that axis
    /// has length `segments`, and a segment without slices is 0.
    ///
    /// `ids` are `I64`, in any order, with one for each slice. Their leading axes broadcast to
    /// those before `axis`. One outside `0..segments` is an error, as an index is in
    /// [`take`](Self::take). On a GPU, the order of the terms may vary.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (x, ids) = (Array::new([1.0, 2.0, 4.0], [3]), Array::new([2, 0, 2], [3]));
    /// assert_eq!(x.segment_sum(0, ids, 3).to_vec::<f64>()?, [2.0, 0.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn segment_sum(&self, axis: isize, ids: impl Into<Self>, segments: usize) -> Self {
        let (ids, site) = (ids.into(), Site::here("segment_sum"));
        Self::operation("segment_sum", [self, &ids], |[meta, given]| {
            let (own, axis) = (&meta.shape, shape::axis(axis, &meta.shape)?);
            check_positions("ids", given.dtype())?;
            common_device(&[meta, given])?;
            let (leading, given) = (&own[..=axis], &given.shape);
            ensure!(
                given.last() == leading.last()
                    && shape::broadcast(given, leading).is_ok_and(|both| *both == *leading),
                Shape,
                "ids of shape {given:?} do not name each slice along axis {axis} of shape {own:?}"
            );
            ensure!(
                segments > 0 || meta.count() == 0,
                Index,
                "every id is out of range for 0 segments"
            );
            let mut result = meta.with_type(meta.ty.numeric());
            result.shape[axis] = segments;
            let line: Shape =
                given.iter().copied().chain(own[axis + 1..].iter().map(|_| 1)).collect();
            let gather = Gather { axis, wraps: false, are_classes: false, site };
            Self::filled(&result, 0.0).added(gather, &ids.reshaped(&line), self)
        })
    }

    /// This table with `updates`, which have its type and the shape of the gather's result. Those
    /// outside the mask `inside` are dropped.
    pub(super) fn scattered(
        &self,
        combine: Combine,
        gather: Gather,
        indices: &Self,
        inside: Option<&Self>,
        updates: &Self,
    ) -> Result<Self> {
        let (meta, axis) = (self.meta()?, gather.axis);
        let (len, dtype) = (meta.shape[axis], meta.dtype());
        ensure!(
            !dtype.is_complex() || matches!(combine, Combine::Set | Combine::Add),
            Type,
            "{dtype} numbers have no order: take re(), im() or abs() first"
        );
        match (combine, inside) {
            (Combine::Add, None) => self.added(gather, indices, updates),
            (Combine::Add, Some(inside)) => self.added(gather, indices, &inside.select(updates, 0)),
            _ if updates.size()? == 0 => Ok(self.clone()),
            (_, Some(inside)) => {
                // What is dropped goes to a spare position at the end.
                let mut longer = meta.shape.clone();
                longer[axis] += 1;
                let (table, indices) = (self.resized(&longer), inside.select(indices, len));
                Ok(table.scattered(combine, gather, &indices, None, updates)?.resized(&meta.shape))
            }
            (Combine::Set, None) => {
                let runs = Runs::new(gather, indices, len)?;
                Ok(runs.is_named.select(updates.gathered(gather, &runs.last_updates()?)?, self))
            }
            (Combine::Max, None) => self.extreme(|a, b| a.maximum(b), gather, indices, updates),
            (Combine::Min, None) => self.extreme(|a, b| a.minimum(b), gather, indices, updates),
        }
    }

    /// `indices` broadcast to the shape of `updates`.
    pub(super) fn added(&self, gather: Gather, indices: &Self, updates: &Self) -> Result<Self> {
        let ty = self.meta()?.ty.numeric();
        let mut sum = ScatterSum::new(self.retyped(ty), ty);
        sum.add(gather, &indices.expanded(updates.shape()?), updates);
        Ok(sum.finish())
    }

    /// What `choose` keeps of each element and its updates.
    fn extreme(
        &self,
        choose: Choice,
        gather: Gather,
        indices: &Self,
        updates: &Self,
    ) -> Result<Self> {
        let (meta, table, fixed) = (self.meta()?, self.stop_gradient(), updates.stop_gradient());
        let runs = Runs::new(gather, indices, meta.shape[gather.axis])?;
        let peak = runs.is_named.select(choose(&table, &runs.extremes(choose, &fixed)?), &table);
        if !meta.dtype().is_float() {
            return Ok(peak.retyped(meta.ty));
        }
        // The derivatives are those of the mean of the elements that reach the peak.
        let stays = table.eq(&peak) | table.is_nan();
        let reaches = fixed.eq(peak.gathered(gather, indices)?) | fixed.is_nan();
        let ties = stays.added(gather, indices, &reaches)?;
        let total = stays.select(self, 0).added(gather, indices, &reaches.select(updates, 0))?;
        Ok((total / ties).refined(&peak))
    }
}

type Choice = fn(&Array, &Array) -> Array;

/// The updates of a scatter, in the order of their positions. Only the indices are sorted, so that
/// the lines that share them share that work too.
struct Runs {
    gather: Gather,
    /// For each place in that order, the number of its update, and the update's position.
    order: Array,
    sorted: Array,
    /// For each position, whether it has updates, and the place of the last, or else 0.
    is_named: Array,
    ends: Array,
}

impl Runs {
    /// For at least one index into an axis of length `len`.
    fn new(gather: Gather, indices: &Array, len: usize) -> Result<Self> {
        let (indices, axis) = (checked(indices, len, gather.site)?, gather.axis as isize);
        let mut lines = indices.meta()?.clone();
        let count = std::mem::replace(&mut lines.shape[gather.axis], len);
        let places = |count: usize| {
            let mut line: Shape = smallvec![1; lines.shape.len()];
            line[gather.axis] = count;
            Array::iota(count, lines.device).reshaped(&line)
        };
        if count == 1 {
            let is_named = places(len).eq(&indices);
            return Ok(Self {
                gather,
                order: places(1),
                sorted: indices,
                is_named,
                ends: places(1),
            });
        }
        let order = indices.argsort(axis);
        let sorted = indices.gathered(gather, &order)?;
        let is_last = sorted.ne(sorted.slice_axis(axis, 1..).pad(axis, 0, 1, -1));
        let marks = is_last.select(places(count) + 1, 0);
        let after = Array::filled(&lines, 0.0).added(gather, &sorted, &marks)?;
        Ok(Self { gather, order, sorted, is_named: after.gt(0), ends: (after - 1).maximum(0) })
    }

    /// The number of each position's last update.
    fn last_updates(&self) -> Result<Array> {
        self.order.gathered(self.gather, &self.ends)
    }

    /// What `choose` keeps of each position's updates, in a logarithmic number of passes.
    fn extremes(&self, choose: Choice, updates: &Array) -> Result<Array> {
        let (axis, count) = (self.gather.axis as isize, updates.shape()?[self.gather.axis]);
        // Each place holds the extreme of the `window` places that end with it, within its run.
        let (mut best, mut window) = (updates.gathered(self.gather, &self.order)?, 1);
        while window < count {
            let earlier = |x: &Array| x.slice_axis(axis, ..count - window).pad(axis, window, 0, -1);
            best =
                self.sorted.eq(earlier(&self.sorted)).select(choose(&best, &earlier(&best)), &best);
            window *= 2;
        }
        best.gathered(self.gather, &self.ends)
    }
}
