//! Cuts a kernel's domain into tiles, and finds an operand's elements in each.
//!
//! A tile holds some *rows*: consecutive indices of the *split* axis, each with all of the axes
//! after it. So a long last axis is cut into runs, and short ones are gathered into one tile.

use smallvec::SmallVec;

use super::routine::BLOCK;
use crate::shape::{Shape, Strides, count};

/// Trailing axes with fewer elements than this are too short to make a tile.
pub(super) const SHORT: usize = 128;

/// The axis of `dims` that tiles cut.
pub(super) fn split_axis(dims: &[usize]) -> usize {
    (0..dims.len()).rfind(|&axis| count(&dims[axis..]) >= SHORT).unwrap_or(0)
}

/// The grid of tiles. Its reduced axes come last, so that the tiles of a *group*, which all
/// reduce into the same elements, follow each other.
pub(super) struct Tiling {
    pub split: usize,
    /// The rows in a full tile.
    pub rows: usize,
    /// The domain's axis for each axis of the grid.
    axes: Shape,
    pub grid: Shape,
    /// The last axis of the grid that has several tiles.
    pub fastest: usize,
    /// Where the split axis is in the grid, and its length in the domain.
    cut: (usize, usize),
    pub groups: usize,
    pub group_len: usize,
}

impl Tiling {
    /// Even tiles of at most `capacity` elements, in whole blocks where possible.
    pub fn new(dims: &[usize], reduced: impl Fn(usize) -> bool, capacity: usize) -> Self {
        let split = split_axis(dims);
        let (len, width) = (dims[split], count(&dims[split + 1..]));
        let unit = BLOCK >> width.trailing_zeros().min(BLOCK.ilog2());
        let unit = if unit * width <= capacity { unit } else { 1 };
        let most = capacity / width / unit * unit;
        let rows = len.div_ceil(len.div_ceil(most)).next_multiple_of(unit).min(len);

        let mut axes: Shape = (0..=split).collect();
        axes.sort_by_key(|&axis| reduced(axis));
        let tiles = |&axis: &usize| if axis == split { len.div_ceil(rows) } else { dims[axis] };
        let grid: Shape = axes.iter().map(tiles).collect();
        let (kept, summed) = grid.split_at(axes.partition_point(|&axis| !reduced(axis)));
        let (groups, group_len) = (count(kept), count(summed));
        let cut = (axes.iter().position(|&axis| axis == split).expect("it was listed"), len);
        let fastest = grid.iter().rposition(|&tiles| tiles > 1).unwrap_or(0);
        Self { split, rows, axes, grid, fastest, cut, groups, group_len }
    }

    /// The steps between neighbouring tiles along each axis of the grid, times `size`.
    pub fn strides(&self, strides: &[isize], size: usize) -> Strides {
        let scale = |axis| if axis == self.split { self.rows * size } else { size } as isize;
        self.axes.iter().map(|&axis| strides[axis] * scale(axis)).collect()
    }

    /// Whether the tile at `cursor` is one step along the fastest axis from the one before it.
    #[inline]
    pub fn follows(&self, cursor: &Cursor<'_>) -> bool {
        cursor.position[self.fastest] > 0
    }

    /// The rows in the tile at `cursor`.
    #[inline]
    pub fn rows_at(&self, cursor: &Cursor<'_>) -> usize {
        self.rows.min(self.cut.1 - cursor.position[self.cut.0] * self.rows)
    }
}

/// A position that steps through `dims` in row-major order.
pub(in crate::backend::cpu) struct Cursor<'a> {
    dims: &'a [usize],
    position: Shape,
}

impl<'a> Cursor<'a> {
    pub fn new(dims: &'a [usize], mut index: usize) -> Self {
        let mut position = Shape::from_slice(dims);
        for coordinate in position.iter_mut().rev() {
            (index, *coordinate) = (index / *coordinate, index % *coordinate);
        }
        Self { dims, position }
    }

    #[inline]
    pub fn advance(&mut self) {
        for (coordinate, &len) in self.position.iter_mut().zip(self.dims).rev() {
            *coordinate += 1;
            if *coordinate < len {
                return;
            }
            *coordinate = 0;
        }
    }

    #[inline]
    pub fn offset(&self, strides: &[isize]) -> isize {
        self.position.iter().zip(strides).map(|(&index, stride)| index as isize * stride).sum()
    }
}

/// The offsets of a tile's elements from its first.
#[derive(PartialEq)]
pub(super) enum Pattern {
    /// Evenly spaced.
    Line(isize),
    /// Rows of `width` neighbours, `pitch` apart.
    Runs { pitch: isize, width: usize },
    /// Rows that repeat one element `width` times.
    Repeats { pitch: isize, width: usize },
    /// Rows with any offsets.
    Table { pitch: isize, offsets: Box<[isize]> },
}

impl Pattern {
    /// For rows `pitch` apart, each of which has the axes `dims` and their `strides`.
    pub fn new(pitch: isize, dims: &[usize], strides: &[isize]) -> Self {
        let width = count(dims);
        let mut cursor = Cursor::new(dims, 0);
        let mut next = || (cursor.offset(strides), cursor.advance()).0;
        let offsets: SmallVec<[isize; SHORT]> = (0..width).map(|_| next()).collect();
        let step = offsets.get(1).copied().unwrap_or(pitch);
        let is_even = offsets.iter().zip(0..).all(|(&offset, index)| offset == index * step);
        match step {
            _ if is_even && pitch == width as isize * step => Self::Line(step),
            1 if is_even && width >= 8 => Self::Runs { pitch, width },
            0 if is_even => Self::Repeats { pitch, width },
            _ => Self::Table { pitch, offsets: offsets[..].into() },
        }
    }

    /// Calls `visit` with the index and the offset of each of the first `len` elements, which make
    /// whole rows. Each case is a loop of its own, so that the regular ones are vectorised.
    #[inline(always)]
    pub fn for_each(&self, len: usize, mut visit: impl FnMut(usize, isize)) {
        macro_rules! rows {
            ($pitch:expr, $width:expr, |$column:pat_param| $offset:expr) => {{
                let (mut first, mut start) = (0, 0);
                while first < len {
                    for column in 0..$width {
                        let $column = column;
                        visit(first + column, start + $offset);
                    }
                    (first, start) = (first + $width, start + $pitch);
                }
            }};
        }
        match *self {
            Self::Line(0) => rows!(0, len, |_| 0),
            Self::Line(1) => rows!(0, len, |column| column as isize),
            Self::Line(step) => rows!(0, len, |column| column as isize * step),
            Self::Runs { pitch, width } => rows!(pitch, width, |column| column as isize),
            Self::Repeats { pitch, width } => rows!(pitch, width, |_| 0),
            Self::Table { pitch, ref offsets } => rows!(pitch, offsets.len(), |at| offsets[at]),
        }
    }
}
