//! Cuts a kernel's domain into tiles, and finds an operand's elements in each.
//!
//! The domain's axes are shared between two *sides*. Vectors run along the *lanes*, and the other
//! side counts *lines*. A layout's offset is a sum of one term for each side.

use smallvec::{SmallVec, smallvec};

use super::routine::BLOCK;
use crate::plan::{Edge, EdgeKind, Layout};
use crate::shape::{Shape, Strides, count};

/// The numbers of the sides. The third has one position, and stands in where there is no side.
pub(super) const LANES: usize = 0;
pub(super) const LINES: usize = 1;
pub(super) const POINT: usize = 2;

/// The sides along which a value varies. Each comes after those that it contains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Span {
    Neither,
    Lanes,
    Lines,
    Both,
}

impl Span {
    pub fn new(lanes: bool, lines: bool) -> Self {
        [[Self::Neither, Self::Lines], [Self::Lanes, Self::Both]][lanes as usize][lines as usize]
    }

    pub fn of(side: usize) -> Self {
        Self::new(side == LANES, side == LINES)
    }

    pub fn has(self, side: usize) -> bool {
        self as usize >> side & 1 == 1
    }

    pub fn with(self, other: Self) -> Self {
        Self::new(self.has(LANES) || other.has(LANES), self.has(LINES) || other.has(LINES))
    }

    /// The side along which a buffer of such values is contiguous, and the side of its lines.
    #[inline]
    pub fn sides(self) -> [usize; 2] {
        [[POINT, POINT], [LANES, POINT], [LINES, POINT], [LANES, LINES]][self as usize]
    }
}

/// Where a tile of one value is: its first element, and the bytes from one line to the next.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Place {
    pub address: usize,
    pub pitch: isize,
}

impl Place {
    #[inline(always)]
    pub fn line(self, line: usize) -> usize {
        self.address.wrapping_add_signed(line as isize * self.pitch)
    }
}

/// Some of the domain's axes, in row-major order. A tile takes consecutive indices of the *split*
/// axis, each with all of the axes after it.
pub(super) struct Side {
    /// The domain's axis for each of `dims`. A side without any has one of length 1.
    pub axes: Shape,
    pub dims: Shape,
    pub split: usize,
    /// The positions for each index of the split axis.
    unit: usize,
    /// The indices of the split axis in a full tile.
    indices: usize,
    pub tiles: usize,
}

/// One tile's part of a side.
#[derive(Clone, Default)]
pub(super) struct Cut {
    /// Its first index on each axis up to the split one.
    position: Shape,
    /// How many of the side's positions come before it.
    pub first: usize,
    pub len: usize,
    /// How many indices of the split axis it has.
    indices: usize,
}

impl Side {
    /// Splits the last axis that has at least `least` positions from there on, or else the first.
    pub fn new(domain: &[usize], axes: Shape, least: usize) -> Self {
        let dims: Shape =
            if axes.is_empty() { smallvec![1] } else { axes.iter().map(|&a| domain[a]).collect() };
        let split = (0..dims.len()).rfind(|&axis| count(&dims[axis..]) >= least).unwrap_or(0);
        let (unit, tiles) = (count(&dims[split + 1..]), count(&dims[..split]));
        Self { indices: dims[split], axes, dims, split, unit, tiles }
    }

    /// Makes even tiles of about `most` positions, in whole blocks where possible.
    pub fn fit(&mut self, most: usize) {
        let len = self.dims[self.split];
        let whole = BLOCK >> self.unit.trailing_zeros().min(BLOCK.ilog2());
        let whole = if whole * self.unit <= most { whole } else { 1 };
        let most = (most / self.unit / whole * whole).max(1);
        self.indices = len.div_ceil(len.div_ceil(most)).next_multiple_of(whole).min(len);
        self.tiles = count(&self.dims[..self.split]) * len.div_ceil(self.indices);
    }

    pub fn len(&self) -> usize {
        count(&self.dims)
    }

    /// The positions in a full tile.
    pub fn capacity(&self) -> usize {
        self.indices * self.unit
    }

    #[inline]
    pub fn cut(&self, tile: usize) -> Cut {
        let len = self.dims[self.split];
        let mut position = Shape::new();
        let mut start = tile * self.indices;
        let mut first = start;
        if self.split > 0 {
            let across = len.div_ceil(self.indices);
            position = unravel(&self.dims[..self.split], tile / across);
            start = tile % across * self.indices;
            first = tile / across * len + start;
        }
        position.push(start);
        let indices = self.indices.min(len - start);
        Cut { position, first: first * self.unit, len: indices * self.unit, indices }
    }
}

/// Evenly spaced elements of a tile, along one side.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// Its first position in the tile.
    pub start: usize,
    pub len: usize,
    /// Of its first element, or `None` outside the window.
    pub offset: Option<isize>,
}

pub(super) type Runs = SmallVec<[Run; 4]>;

/// One side's term of a layout.
#[derive(PartialEq, Eq)]
pub(super) struct Walk {
    strides: Strides,
    edges: Vec<Edge>,
    /// The first axis that steps evenly through all the axes after it, which have no edges.
    even: usize,
    /// Between neighbours in a run.
    pub step: isize,
    /// Whether a tile that meets no edge is one run.
    pub is_even: bool,
}

impl Walk {
    /// Its offsets are those of `layout`, times `scale`.
    pub fn new(side: &Side, layout: &Layout, scale: isize) -> Self {
        let mut strides: Strides = side.axes.iter().map(|&a| layout.strides[a] * scale).collect();
        strides.resize(side.dims.len(), 0);
        let own = |edge: &Edge| {
            let axis = side.axes.iter().position(|&axis| axis == edge.axis)?;
            let kind = match edge.kind {
                EdgeKind::Jump(jump) => EdgeKind::Jump(jump * scale),
                kind => kind,
            };
            Some(Edge { axis, at: edge.at, kind })
        };
        let edges: Vec<Edge> = layout.edges.iter().filter_map(own).collect();
        let nests = |axis: usize| {
            strides[axis - 1] == strides[axis] * side.dims[axis] as isize
                && edges.iter().all(|edge| edge.axis != axis)
        };
        let even = (1..strides.len()).rfind(|&axis| !nests(axis)).unwrap_or(0);
        Self { step: strides[strides.len() - 1], is_even: even <= side.split, strides, edges, even }
    }

    pub fn has_edges(&self) -> bool {
        !self.edges.is_empty()
    }

    /// Of the tile's first element, if there are no edges.
    #[inline]
    pub fn offset(&self, cut: &Cut) -> isize {
        cut.position.iter().zip(&self.strides).map(|(&index, stride)| index as isize * stride).sum()
    }

    /// Of the tile's first element, if the tile is in the window and meets no edge. The walk is even.
    #[inline]
    pub fn interior(&self, cut: &Cut) -> Option<isize> {
        let mut offset = self.offset(cut);
        for &Edge { axis, at, kind } in &self.edges {
            let first = cut.position[axis];
            let end = first + if axis + 1 == cut.position.len() { cut.indices } else { 1 };
            match kind {
                EdgeKind::Start if at <= first => {}
                EdgeKind::Jump(jump) if at <= first => offset += jump,
                EdgeKind::End | EdgeKind::Jump(_) if at >= end => {}
                _ => return None,
            }
        }
        Some(offset)
    }

    /// From one tile to the next, along the split axis.
    pub fn advance(&self, side: &Side) -> isize {
        self.strides[side.split] * side.indices as isize
    }

    /// The runs that make up a tile, in order.
    #[inline]
    pub fn runs(&self, side: &Side, cut: &Cut) -> Runs {
        let mut runs = Runs::new();
        match self.is_even.then(|| self.interior(cut)).flatten() {
            None => self.descend(side, cut, 0, 0, &mut runs),
            offset => runs.push(Run { start: 0, len: cut.len, offset }),
        }
        runs
    }

    /// Adds the runs of the axes from `axis` on, where those before it contribute `base`.
    fn descend(&self, side: &Side, cut: &Cut, axis: usize, base: isize, runs: &mut Runs) {
        let (mut from, end, each) = match cut.position.get(axis) {
            Some(&index) if axis < side.split => (index, index + 1, cut.len),
            Some(&index) => (index, index + cut.indices, side.unit),
            None => (0, side.dims[axis], count(&side.dims[axis + 1..])),
        };
        while from < end {
            let (mut to, mut offset, mut is_inside) = (end, base, true);
            for edge in self.edges.iter().filter(|edge| edge.axis == axis) {
                let is_passed = edge.at <= from;
                to = if is_passed { to } else { to.min(edge.at) };
                match edge.kind {
                    EdgeKind::Start => is_inside &= is_passed,
                    EdgeKind::End => is_inside &= !is_passed,
                    EdgeKind::Jump(jump) => offset += if is_passed { jump } else { 0 },
                }
            }
            let at = |index: usize| offset + index as isize * self.strides[axis];
            if !is_inside || axis >= self.even.max(side.split) {
                let start = runs.last().map_or(0, |run| run.start + run.len);
                let offset = is_inside.then(|| at(from));
                runs.push(Run { start, len: (to - from) * each, offset });
            } else {
                (from..to).for_each(|index| self.descend(side, cut, axis + 1, at(index), runs));
            }
            from = to;
        }
    }
}

/// One tile of the domain.
pub(super) struct Tile<'a> {
    pub sides: &'a [Side; 3],
    pub cuts: [Cut; 3],
}

impl<'a> Tile<'a> {
    /// The first one.
    #[inline]
    pub fn new(sides: &'a [Side; 3]) -> Self {
        Self { sides, cuts: [sides[LANES].cut(0), sides[LINES].cut(0), sides[POINT].cut(0)] }
    }

    #[inline]
    pub fn seek(&mut self, side: usize, tile: usize) {
        self.cuts[side] = self.sides[side].cut(tile);
    }

    /// The width and the lines of its values of `span`.
    #[inline]
    pub fn extent(&self, span: Span) -> [usize; 2] {
        let [inner, outer] = span.sides();
        [self.cuts[inner].len, self.cuts[outer].len]
    }

    /// The offset that the domain's `strides` give the position `at` of `side`.
    pub fn offset(&self, side: usize, at: usize, strides: &[isize]) -> isize {
        let Side { axes, dims, .. } = &self.sides[side];
        let position = unravel(dims, self.cuts[side].first + at);
        axes.iter().zip(position).map(|(&axis, index)| index as isize * strides[axis]).sum()
    }
}

/// The position in `dims` that has the number `index`, in row-major order.
fn unravel(dims: &[usize], mut index: usize) -> Shape {
    let mut position = Shape::from_slice(dims);
    for coordinate in position.iter_mut().rev() {
        (index, *coordinate) = (index / *coordinate, index % *coordinate);
    }
    position
}
