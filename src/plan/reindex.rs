//! Moves elements about without computing them: what a view, a roll or a pad does to a layout.

use super::layout::{Edge, EdgeKind, Layout};
use crate::graph::{Region, Strided};
use crate::scalar::program::Id;
use crate::shape::{Shape, Strides};

/// Each jump is a kernel's argument, and a test at each position.
const MAX_JUMPS: usize = 4;

/// A map from the positions of the shape `to` back to those of `from`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Reindex {
    pub from: Shape,
    pub to: Shape,
    pub how: Movement,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Movement {
    Reshape,
    Permute(Shape),
    Slice(Region),
    Strided(Strided),
    Roll {
        axis: usize,
        shift: usize,
    },
    /// Into the box that starts at this position. What lies around it is of no concern.
    Place(Shape),
    /// Takes the position on `axis` from a checked index. Loads that run along it become lookups.
    Pick {
        axis: usize,
        index: Id,
    },
}

pub(super) enum Moved {
    To(Layout),
    /// No position is left in the window.
    Outside,
    /// No layout can express the result.
    Unfit,
}

impl Moved {
    pub fn layout(self) -> Option<Layout> {
        if let Self::To(layout) = self { Some(layout) } else { None }
    }
}

/// An edge that may lie beyond its axis.
type Loose = (usize, isize, EdgeKind);

impl Reindex {
    pub fn new(from: &[usize], to: &[usize], how: Movement) -> Self {
        Self { from: from.into(), to: to.into(), how }
    }

    pub fn slice(from: &[usize], region: Region) -> Self {
        Self { from: from.into(), to: region.shape.clone(), how: Movement::Slice(region) }
    }

    /// The one layer at `position` on `axis`, which stays with length 1.
    pub fn layer(from: &[usize], axis: usize, position: usize) -> Self {
        Self::slice(from, Region::along(from, axis, position..position + 1))
    }

    /// If the layout `reads_memory`, its window keeps it within the elements that it had.
    pub fn apply(&self, layout: &Layout, reads_memory: bool) -> Moved {
        let layout = layout.with_rank(self.from.len());
        match &self.how {
            Movement::Reshape => {
                layout.reshape(&self.from, &self.to).map_or(Moved::Unfit, Moved::To)
            }
            Movement::Permute(axes) => Moved::To(layout.permute(axes)),
            Movement::Slice(region) => self.sliced(&layout, region),
            Movement::Strided(_) if !layout.edges.is_empty() => Moved::Unfit,
            Movement::Strided(Strided { offset, strides }) => {
                let step = layout.strides[0];
                let strides: Strides = strides.iter().map(|stride| stride * step).collect();
                Moved::To(Layout::new(layout.offset + *offset as isize * step, strides))
            }
            Movement::Roll { axis, shift } => self.rolled(layout, *axis, *shift),
            Movement::Place(start) => self.placed(&layout, start, reads_memory),
            Movement::Pick { axis, .. } if layout.varies(*axis) => Moved::Unfit,
            Movement::Pick { .. } => Moved::To(layout),
        }
    }

    fn sliced(&self, layout: &Layout, Region { start, step, .. }: &Region) -> Moved {
        let shift = |(&start, stride): (&usize, &isize)| start as isize * stride;
        let mut offset =
            layout.offset + start.iter().zip(&layout.strides).map(shift).sum::<isize>();
        let moved = |&Edge { axis, at, kind }: &Edge| {
            let (ahead, step) = (at as isize - start[axis] as isize, step[axis]);
            if step > 0 {
                return (axis, (ahead + step - 1).div_euclid(step), kind);
            }
            // Walking backwards, the positions before the new edge are those past the old one.
            let mirrored = match kind {
                EdgeKind::Start => EdgeKind::End,
                EdgeKind::End => EdgeKind::Start,
                EdgeKind::Jump(by) => {
                    offset += by;
                    EdgeKind::Jump(-by)
                }
            };
            (axis, (-ahead).div_euclid(-step) + 1, mirrored)
        };
        let edges: Vec<Loose> = layout.edges.iter().map(moved).collect();
        let strides: Strides = step.iter().zip(&layout.strides).map(|(a, b)| a * b).collect();
        self.with_edges(Layout::new(offset, strides), edges)
    }

    fn rolled(&self, layout: Layout, axis: usize, shift: usize) -> Moved {
        let len = self.from[axis];
        let jumps = layout.edges.iter().filter(|edge| matches!(edge.kind, EdgeKind::Jump(_)));
        if layout.window(axis, len) != (0..len) || jumps.count() >= MAX_JUMPS {
            return Moved::Unfit;
        }
        let moved = |edge: &Edge| {
            let at = if edge.axis == axis { (edge.at + shift) % len } else { edge.at };
            // A jump that lands on position 0 is part of the new offset already.
            (at > 0).then_some((edge.axis, at as isize, edge.kind))
        };
        let back = -layout.along(axis, len - 1) - layout.strides[axis];
        let seam = (axis, shift as isize, EdgeKind::Jump(back));
        let edges = layout.edges.iter().filter_map(moved).chain([seam]).collect();
        let offset = layout.offset + layout.along(axis, len - shift);
        self.with_edges(Layout::new(offset, layout.strides), edges)
    }

    fn placed(&self, layout: &Layout, start: &[usize], reads_memory: bool) -> Moved {
        let moved = |edge: &Edge| (edge.axis, (edge.at + start[edge.axis]) as isize, edge.kind);
        let mut edges: Vec<Loose> = layout.edges.iter().map(moved).collect();
        let mut offset = layout.offset;
        for (axis, &start) in start.iter().enumerate().filter(|&(axis, _)| layout.varies(axis)) {
            offset -= start as isize * layout.strides[axis];
            if reads_memory {
                edges.extend(bounds(axis, start, self.from[axis]));
            }
        }
        self.with_edges(Layout::new(offset, layout.strides.clone()), edges)
    }

    /// The layout with strides of zero whose window is the box that this places elements into.
    pub fn footprint(&self, start: &[usize]) -> Layout {
        let axes = 0..self.to.len();
        let edges = axes.flat_map(|axis| bounds(axis, start[axis], self.from[axis])).collect();
        let flat = Layout::new(0, Strides::from_elem(0, self.to.len()));
        self.with_edges(flat, edges).layout().expect("the box is not empty")
    }

    /// Gives a layout over `self.to` its edges, in their normal form.
    fn with_edges(&self, mut layout: Layout, mut loose: Vec<Loose>) -> Moved {
        loose.sort_unstable();
        for own in loose.chunk_by(|a, b| a.0 == b.0) {
            let (axis, len) = (own[0].0, self.to[own[0].0] as isize);
            let places = |kind| own.iter().filter(move |edge| edge.2 == kind).map(|edge| edge.1);
            let start = places(EdgeKind::Start).fold(0, isize::max);
            let end = places(EdgeKind::End).fold(len, isize::min);
            if start >= end {
                return Moved::Outside;
            }
            let mut keep = |at: isize, kind| {
                layout.edges.extend((0 < at && at < len).then_some(Edge {
                    axis,
                    at: at as _,
                    kind,
                }))
            };
            keep(start, EdgeKind::Start);
            keep(end, EdgeKind::End);
            for together in own.chunk_by(|a, b| a.1 == b.1) {
                let jump = |edge: &Loose| if let EdgeKind::Jump(by) = edge.2 { by } else { 0 };
                match (together[0].1, together.iter().map(jump).sum()) {
                    (at, by) if at <= start => layout.offset += by,
                    (at, by) if at < end && by != 0 => keep(at, EdgeKind::Jump(by)),
                    _ => {}
                }
            }
        }
        layout.edges.sort_unstable();
        Moved::To(layout)
    }
}

fn bounds(axis: usize, start: usize, len: usize) -> [Loose; 2] {
    [(axis, start as isize, EdgeKind::Start), (axis, (start + len) as isize, EdgeKind::End)]
}
