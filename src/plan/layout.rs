//! Index maps: from the positions of a domain to the elements of a slot.

use std::ops::Range;

use smallvec::smallvec;

use super::step::SlotId;
use crate::shape::{self, Shape, Strides};

/// `shape` without its leading axes of length 1, which broadcasting ignores.
pub(super) fn trimmed(shape: &[usize]) -> &[usize] {
    &shape[shape.iter().take_while(|&&n| n == 1).count()..]
}

/// An index map: from a position in a step's domain to `offset + Σ position · strides`, plus the
/// jumps of the edges that the position has passed.
///
/// Its *window* is the box of positions that its other edges leave. Only there need the map stay
/// within an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub offset: isize,
    pub strides: Strides,
    /// Sorted. An axis has at most one start and one end, and the window is not empty.
    pub edges: Vec<Edge>,
}

/// A change in a layout between the positions `at - 1` and `at`, both of which `axis` has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Edge {
    pub axis: usize,
    pub at: usize,
    pub kind: EdgeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum EdgeKind {
    /// The window starts here.
    Start,
    /// The window ends just before here.
    End,
    /// From here on, this is added to the offset.
    Jump(isize),
}

/// Elements of a slot. The layout counts whole elements: complex numbers, or packed duals.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub slot: SlotId,
    pub layout: Layout,
}

impl Layout {
    pub fn new(offset: isize, strides: impl Into<Strides>) -> Self {
        Self { offset, strides: strides.into(), edges: Vec::new() }
    }

    pub fn row_major(shape: &[usize]) -> Self {
        Self::new(0, shape::row_major(shape))
    }

    /// Gives each position its own index on `axis`.
    pub(super) fn positions(rank: usize, axis: usize) -> Self {
        Self::new(0, (0..rank).map(|at| isize::from(at == axis)).collect::<Strides>())
    }

    pub fn edges_on(&self, axis: usize) -> impl Iterator<Item = Edge> {
        self.edges.iter().copied().filter(move |edge| edge.axis == axis)
    }

    pub fn varies(&self, axis: usize) -> bool {
        self.strides[axis] != 0 || self.edges_on(axis).next().is_some()
    }

    /// The window's positions on an axis of length `len`.
    pub fn window(&self, axis: usize, len: usize) -> Range<usize> {
        let find = |kind| self.edges_on(axis).find(|edge| edge.kind == kind).map(|edge| edge.at);
        find(EdgeKind::Start).unwrap_or(0)..find(EdgeKind::End).unwrap_or(len)
    }

    /// What `position` on `axis` adds to the offset.
    pub fn along(&self, axis: usize, position: usize) -> isize {
        let jump = |edge: Edge| match edge.kind {
            EdgeKind::Jump(by) if edge.at <= position => by,
            _ => 0,
        };
        position as isize * self.strides[axis] + self.edges_on(axis).map(jump).sum::<isize>()
    }

    /// Whether this skips elements along every axis, as one field of a packed array does.
    pub(super) fn is_field(&self) -> bool {
        self.edges.is_empty() && self.strides.iter().all(|stride| stride.abs() != 1)
    }

    /// Whether this steps evenly from the end of `inner`, of length `len`, on along `outer`.
    pub fn merges(&self, outer: usize, inner: usize, len: usize) -> bool {
        self.strides[outer] == self.strides[inner] * len as isize
            && self.edges_on(inner).next().is_none()
    }

    /// For a domain of `rank` axes: leading axes are added with stride 0, or dropped.
    pub(super) fn with_rank(&self, rank: usize) -> Self {
        let own = self.strides.len();
        let mut strides: Strides = smallvec![0; rank.saturating_sub(own)];
        strides.extend_from_slice(&self.strides[own.saturating_sub(rank)..]);
        let moved = |&edge: &Edge| Edge { axis: edge.axis + rank - own, ..edge };
        Self { offset: self.offset, strides, edges: self.edges.iter().map(moved).collect() }
    }

    /// Whether this visits the first elements of a slot in order, once each, over `shape`.
    pub(super) fn is_row_major(&self, shape: &[usize]) -> bool {
        let strides = self.with_rank(shape.len()).strides;
        let agrees = |((&n, a), b)| n == 1 || a == b;
        self.offset == 0
            && self.edges.is_empty()
            && shape.iter().zip(strides).zip(shape::row_major(shape)).all(agrees)
    }

    /// `axes` has, for each new axis, an old one. Those that it lacks have no edges.
    pub(super) fn permute(&self, axes: &[usize]) -> Self {
        let moved = |(axis, &old)| self.edges_on(old).map(move |edge| Edge { axis, ..edge });
        Self {
            offset: self.offset,
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
            edges: axes.iter().enumerate().flat_map(moved).collect(),
        }
    }

    /// The same elements in the same order under the shape `to`, if a layout can express that.
    pub(super) fn reshape(&self, from: &[usize], to: &[usize]) -> Option<Self> {
        // Runs of evenly spaced elements, innermost last. No new axis may straddle two.
        let mut merged = self.clone();
        let (mut runs, _) = collapse(from, &smallvec![false; from.len()], &mut [&mut merged]);
        let mut result = Self::new(self.offset, Strides::from_elem(0, to.len()));
        for (axis, &n) in to.iter().enumerate().rev().filter(|&(_, &n)| n != 1) {
            if runs.last() == Some(&1) {
                runs.pop();
            }
            let run = runs.len().checked_sub(1).filter(|&run| runs[run].is_multiple_of(n))?;
            result.strides[axis] = merged.strides[run];
            (runs[run], merged.strides[run]) = (runs[run] / n, merged.strides[run] * n as isize);
            // A run's edges go to the outermost axis that it is split into.
            for edge in merged.edges.iter_mut().filter(|edge| edge.axis == run) {
                match runs[run] {
                    1 => result.edges.push(Edge { axis, ..*edge }),
                    _ => edge.at = edge.at.is_multiple_of(n).then_some(edge.at / n)?,
                }
            }
        }
        result.edges.sort_unstable();
        Some(result)
    }
}

pub(super) type AxisMask = smallvec::SmallVec<[bool; 4]>;

/// Drops axes of length 1 and merges neighbours that every layout steps through evenly and that
/// `classes` does not tell apart. At least one axis remains. Returns the new lengths and classes.
pub(super) fn collapse(
    dims: &[usize],
    classes: &AxisMask,
    layouts: &mut [&mut Layout],
) -> (Shape, AxisMask) {
    let mut lengths = Shape::new();
    // The innermost original axis of each new one. It takes over the edges of the others.
    let mut innermost = Shape::new();
    for (axis, &n) in dims.iter().enumerate().filter(|&(_, &n)| n != 1) {
        match (lengths.last_mut(), innermost.last_mut()) {
            (Some(length), Some(outer))
                if classes[*outer] == classes[axis]
                    && layouts.iter().all(|layout| layout.merges(*outer, axis, n)) =>
            {
                let edges = layouts.iter_mut().flat_map(|layout| &mut layout.edges);
                for edge in edges.filter(|edge| edge.axis == *outer) {
                    (edge.axis, edge.at) = (axis, edge.at * n);
                }
                (*length, *outer) = (*length * n, axis);
            }
            _ => {
                lengths.push(n);
                innermost.push(axis);
            }
        }
    }
    if lengths.is_empty() {
        layouts.iter_mut().for_each(|layout| layout.strides = smallvec![0]);
        return (smallvec![1], smallvec![false]);
    }
    layouts.iter_mut().for_each(|layout| **layout = layout.permute(&innermost));
    (lengths, innermost.iter().map(|&axis| classes[axis]).collect())
}

/// An order for the axes of `dims` whose last is the one along which the most memory is contiguous.
/// Each layout comes with whether an index is added to it, which may differ at every position.
pub(super) fn sweep_order(dims: &[usize], layouts: &[(&Layout, bool)]) -> Shape {
    let elements = |&(layout, is_indexed): &(&Layout, bool)| -> usize {
        let moving = (0..dims.len()).filter(|&axis| is_indexed || layout.strides[axis] != 0);
        moving.map(|axis| dims[axis]).product()
    };
    let contiguous = |&axis: &usize| {
        let along = layouts.iter().filter(|(at, _)| dims[axis] > 1 && at.strides[axis].abs() == 1);
        along.map(elements).fold(0, usize::saturating_add)
    };
    let mut order: Shape = (0..dims.len()).collect();
    // Of equals, this gives the last, so the order changes only for a gain.
    if let Some(best) =
        order.iter().copied().max_by_key(contiguous).filter(|best| contiguous(best) > 0)
    {
        order[best..].rotate_left(1);
    }
    order
}
