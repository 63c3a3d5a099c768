//! The collectives for arrays of which each rank has its share along an axis.

use super::World;
use super::packing::label;
use crate::error::ensure;
use crate::{Array, Result, Tree, shape};

/// A leaf, and one of its axes.
struct Along {
    leaf: Array,
    shape: Vec<usize>,
    axis: usize,
}

impl Along {
    fn each(x: &impl Tree, axis: isize) -> Result<Vec<Self>> {
        let along = |leaf: Array| {
            let shape = leaf.shape()?.to_vec();
            Ok(Self { axis: shape::axis(axis, &shape)?, shape, leaf })
        };
        x.leaves().into_iter().map(along).collect()
    }

    fn len(&self) -> usize {
        self.shape[self.axis]
    }

    fn with_len(&self, len: usize) -> Vec<usize> {
        let mut shape = self.shape.clone();
        shape[self.axis] = len;
        shape
    }

    fn slice(&self, range: std::ops::Range<usize>) -> Array {
        self.leaf.slice_axis(self.axis as isize, range)
    }
}

impl World {
    /// The leaves, each of which must be this rank's share of `len` along `axis`.
    fn shares(self, x: &impl Tree, axis: isize, len: usize) -> Result<Vec<Along>> {
        let (leaves, rank, due) = (Along::each(x, axis)?, self.rank(), self.share(len).len());
        for Along { shape, axis, .. } in &leaves {
            ensure!(
                shape[*axis] == due,
                Shape,
                "rank {rank}'s share of {len} is {due} long, but axis {axis} of shape {shape:?} is not"
            );
        }
        Ok(leaves)
    }

    /// Sends each leaf's `piece` for each rank, gets one of this `shape` from each, and `joins` those.
    fn among_all<T: Tree>(
        self,
        (x, label): (&T, String),
        piece: impl Fn(usize, usize) -> Array,
        shape: impl Fn(usize, usize) -> Vec<usize>,
        join: impl Fn(&[Array]) -> Array,
    ) -> Result<T> {
        let (ranks, leaves) = (0..self.size(), 0..x.leaves().len());
        let sends =
            ranks.clone().map(|rank| (rank, leaves.clone().map(|at| piece(at, rank)).collect()));
        let receives = ranks.map(|rank| (rank, leaves.clone().map(|at| shape(at, rank)).collect()));
        let arrived = self.routed(&label, &Vec::from_iter(sends), &Vec::from_iter(receives))?;
        x.with_leaves(Vec::from_iter(arrived.iter().map(|pieces| join(pieces))))
    }

    /// All ranks' [shares](Self::share) of an `axis` of length `len`, joined on every rank.
    #[track_caller]
    pub fn all_gather<T: Tree>(self, x: &T, axis: isize, len: usize) -> Result<T> {
        self.together("all_gather", || {
            let own = self.shares(x, axis, len)?;
            let wholes = Vec::from_iter(own.iter().map(|each| each.with_len(len)));
            self.among_all(
                (x, label(&format!("an all-gather along axis {axis}"), x, &wholes)?),
                |at, _| own[at].leaf.clone(),
                |at, rank| own[at].with_len(self.share_of(rank, len).len()),
                |pieces| Array::concat(pieces, axis),
            )
        })
    }

    /// This rank's [share](Self::share) along `axis` of the sum of all ranks' trees.
    #[track_caller]
    pub fn reduce_scatter<T: Tree>(self, x: &T, axis: isize) -> Result<T> {
        self.together("reduce_scatter", || {
            let own = Along::each(x, axis)?;
            let wholes = Vec::from_iter(own.iter().map(|each| each.shape.clone()));
            self.among_all(
                (x, label(&format!("a reduce-scatter along axis {axis}"), x, &wholes)?),
                |at, rank| own[at].slice(self.share_of(rank, own[at].len())),
                |at, _| own[at].with_len(self.share(own[at].len()).len()),
                |pieces| Array::stack(pieces, 0).sum_axes(0),
            )
        })
    }

    /// From [shares](Self::share) of the axis `from`, whose whole length is `len`, to shares of the axis
    /// `to` of the same arrays.
    #[track_caller]
    pub fn all_to_all<T: Tree>(self, x: &T, from: isize, len: usize, to: isize) -> Result<T> {
        self.together("all_to_all", || {
            let (own, next) = (self.shares(x, from, len)?, Along::each(x, to)?);
            let differ = own.iter().zip(&next).all(|(a, b)| a.axis != b.axis);
            ensure!(differ, Axis, "the axes {from} and {to} must differ");
            let wholes = Vec::from_iter(own.iter().map(|each| each.with_len(len)));
            let shape = |at: usize, rank| {
                let mut shape = own[at].with_len(self.share_of(rank, len).len());
                shape[next[at].axis] = self.share(next[at].len()).len();
                shape
            };
            self.among_all(
                (x, label(&format!("an all-to-all from axis {from} to {to}"), x, &wholes)?),
                |at, rank| next[at].slice(self.share_of(rank, next[at].len())),
                shape,
                |pieces| Array::concat(pieces, from),
            )
        })
    }

    /// Each leaf between the last `width` slices along `axis` of the rank before, and the first of the
    /// rank after. The first and the last rank are neighbours, as on a periodic grid.
    #[track_caller]
    pub fn with_periodic_halos<T: Tree>(self, x: &T, axis: isize, width: usize) -> Result<T> {
        self.together("with_periodic_halos", || self.between_neighbours(x, axis, width, true))
    }

    /// [`with_periodic_halos`](Self::with_periodic_halos), with zeros beyond the first and the last rank.
    #[track_caller]
    pub fn with_halos<T: Tree>(self, x: &T, axis: isize, width: usize) -> Result<T> {
        self.together("with_halos", || self.between_neighbours(x, axis, width, false))
    }

    fn between_neighbours<T: Tree>(
        self,
        x: &T,
        axis: isize,
        width: usize,
        wraps: bool,
    ) -> Result<T> {
        let (own, rank, size) = (Along::each(x, axis)?, self.rank(), self.size());
        for Along { shape, axis, .. } in &own {
            let fits = width <= shape[*axis];
            ensure!(fits, Shape, "a halo of {width} is wider than axis {axis} of shape {shape:?}");
        }
        let (before, after) = ((rank + size - 1) % size, (rank + 1) % size);
        let starts = own.iter().map(|each| each.slice(0..width)).collect();
        let ends = own.iter().map(|each| each.slice(each.len() - width..each.len())).collect();
        let shapes = Vec::from_iter(own.iter().map(|each| each.with_len(width)));
        let what = format!(
            "an exchange of {}halos along axis {axis}",
            if wraps { "periodic " } else { "" }
        );
        // One rank may be both neighbours, and then gets what it is sent in order.
        let (sends, receives) = (
            [(before, starts), (after, ends)],
            [(after, shapes.clone()), (before, shapes.clone())],
        );
        let arrived = self.routed(&label(&what, x, &shapes)?, &sends, &receives)?;
        let joined = |(each, halos): (&Along, &Vec<Array>)| {
            let halo = |at: usize, is_outside: bool| {
                if is_outside && !wraps { halos[at].zeros_like() } else { halos[at].clone() }
            };
            Array::concat(&[halo(1, rank == 0), each.leaf.clone(), halo(0, after == 0)], axis)
        };
        x.with_leaves(Vec::from_iter(own.iter().zip(&arrived).map(joined)))
    }
}
