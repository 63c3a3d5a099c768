//! Index arithmetic: what a view does to a layout.

use smallvec::smallvec;

use super::step::SlotId;
use crate::graph::{Region, Strided};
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

    pub fn varies(&self, axis: usize) -> bool {
        self.strides[axis] != 0 || self.edges.iter().any(|edge| edge.axis == axis)
    }

    pub fn row_major(shape: &[usize]) -> Self {
        Self::new(0, shape::row_major(shape))
    }

    /// For a domain of `rank` axes: leading axes are added with stride 0, or dropped.
    pub(super) fn with_rank(&self, rank: usize) -> Self {
        let mut strides: Strides = smallvec![0; rank.saturating_sub(self.strides.len())];
        strides.extend_from_slice(&self.strides[self.strides.len().saturating_sub(rank)..]);
        Self::new(self.offset, strides)
    }

    /// Whether this visits the first elements of a slot in order, once each, over `shape`.
    pub(super) fn is_row_major(&self, shape: &[usize]) -> bool {
        let strides = self.with_rank(shape.len()).strides;
        let agrees = |((&n, a), b)| n == 1 || a == b;
        self.offset == 0 && shape.iter().zip(strides).zip(shape::row_major(shape)).all(agrees)
    }

    pub(super) fn permute(&self, axes: &[usize]) -> Self {
        Self::new(self.offset, axes.iter().map(|&axis| self.strides[axis]).collect::<Strides>())
    }

    pub(super) fn slice(&self, region: &Region) -> Self {
        let shift: isize =
            region.start.iter().zip(&self.strides).map(|(&start, s)| start as isize * s).sum();
        let strides: Strides =
            region.step.iter().zip(&self.strides).map(|(step, stride)| step * stride).collect();
        Self::new(self.offset + shift, strides)
    }

    /// This is the layout of a vector.
    pub(super) fn strided(&self, Strided { offset, strides }: &Strided) -> Self {
        let step = self.strides[0];
        Self {
            offset: self.offset + *offset as isize * step,
            edges: Vec::new(),
            strides: strides.iter().map(|stride| stride * step).collect(),
        }
    }

    /// The same elements in the same order under the shape `to`, if strides can express that.
    pub(super) fn reshape(&self, from: &[usize], to: &[usize]) -> Option<Self> {
        // Runs of evenly spaced elements, innermost last. No new axis may straddle two.
        let mut merged = self.clone();
        let (mut runs, _) = collapse(from, &smallvec![false; from.len()], &mut [&mut merged]);
        let mut strides: Strides = smallvec![0; to.len()];
        for (axis, &n) in to.iter().enumerate().rev().filter(|&(_, &n)| n != 1) {
            if runs.last() == Some(&1) {
                runs.pop();
                merged.strides.pop();
            }
            let (left, stride) = (runs.last_mut()?, merged.strides.last_mut()?);
            if !left.is_multiple_of(n) {
                return None;
            }
            strides[axis] = *stride;
            (*left, *stride) = (*left / n, *stride * n as isize);
        }
        Some(Self::new(self.offset, strides))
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
    // The innermost original axis of each new one.
    let mut innermost = Shape::new();
    for (axis, &n) in dims.iter().enumerate().filter(|&(_, &n)| n != 1) {
        match (lengths.last_mut(), innermost.last_mut()) {
            (Some(length), Some(outer))
                if classes[*outer] == classes[axis]
                    && layouts
                        .iter()
                        .all(|l| l.strides[*outer] == l.strides[axis] * n as isize) =>
            {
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
pub(super) fn sweep_order(dims: &[usize], layouts: &[&mut Layout]) -> Shape {
    let elements = |layout: &Layout| -> usize {
        dims.iter()
            .zip(&layout.strides)
            .filter(|&(_, &stride)| stride != 0)
            .map(|(n, _)| n)
            .product()
    };
    let contiguous = |&axis: &usize| {
        let along =
            layouts.iter().filter(|layout| dims[axis] > 1 && layout.strides[axis].abs() == 1);
        along.fold(0_usize, |total, layout| total.saturating_add(elements(layout)))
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
