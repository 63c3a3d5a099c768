//! Linear interpolation between the nodes of a regular grid.

use super::boundary::{Boundary, filler};
use super::transfer::common_meta;
use crate::array::Array;
use crate::dtype::DType;
use crate::error::{Result, Site, ensure, error};
use crate::graph::Gather;
use crate::shape::{self, Shape};

/// A point reads 2 to this power of nodes at most.
const MAX_COORDINATES: usize = 6;

impl Array {
    /// The values of this grid at `points`, linear along each axis between its nodes: bilinear for
    /// an image, and trilinear for a volume. It is SciPy's `map_coordinates` of order 1.
    ///
    /// `points` have shape `[.., count, d]`, and hold real positions along the grid's last `d` axes,
    /// on which node `i` lies at `i`. `d` is from 1 to 6. The axes before those broadcast, and the
    /// result has shape `[.., count]`. Points of shape `[d]` are one point, and add no axis.
    /// `boundary` gives the nodes beyond the grid.
    ///
    /// It is differentiable in the grid and in the points. At a node, the slope along an axis is
    /// that of the next cell, but at the last node that of the cell before it.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let image = Array::new([0.0, 1.0, 4.0, 7.0], [2, 2]);
    /// let points = Array::new([0.5, 0.5, 1.0, 0.25, 9.0, 9.0], [3, 2]);
    /// let values = image.sample_linear(&points, Boundary::Clamp);
    /// assert_eq!(values.to_vec::<f64>()?, [3.0, 4.75, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "map_coordinates", alias = "grid_sample")]
    #[track_caller]
    pub fn sample_linear(&self, points: impl Into<Self>, boundary: Boundary) -> Self {
        let (points, site) = (points.into(), Site::here("sample_linear"));
        Self::operation("sample_linear", [self, &points], |metas| {
            let ([own, given], dtype) = (metas.map(|meta| &meta.shape), metas[1].dtype());
            ensure!(!dtype.is_complex(), Type, "points are real, but got {dtype}");
            let axes = given.last().copied().unwrap_or(0);
            ensure!(
                (1..=own.len().min(MAX_COORDINATES)).contains(&axes),
                Shape,
                "the last axis of points of shape {given:?} must hold from 1 to {MAX_COORDINATES} \
                 coordinates, and no more than the grid of shape {own:?} has axes"
            );
            let (leading, lengths) = own.split_at(own.len() - axes);
            ensure!(!lengths.contains(&0), Shape, "the grid of shape {own:?} has no nodes");
            let batch = &given[..given.len().saturating_sub(2)];
            let rank = shape::broadcast(leading, batch)
                .map_err(|_| {
                    error!(
                        Shape,
                        "the leading axes of shapes {own:?} and {given:?} do not broadcast"
                    )
                })?
                .len();
            let aligned = |batch: &[usize], last: &[usize]| -> Shape {
                std::iter::repeat_n(1, rank - batch.len()).chain([batch, last].concat()).collect()
            };

            let common = common_meta(&metas)?;
            let common = common.with_type(common.ty.float());
            let count = if given.len() == 1 { 1 } else { given[given.len() - 2] };
            let rows = points.retyped(common.ty.real()).reshaped(&aligned(batch, &[count, axes]));
            let cell = |(axis, &len)| Cell::new(&rows.field(axis), len, boundary);
            let grid = Grid {
                nodes: self
                    .retyped(common.ty)
                    .reshaped(&aligned(leading, &[shape::count(lengths)])),
                gather: Gather { axis: rank, wraps: false, are_classes: false, site },
                fill: match boundary {
                    Boundary::Fill(value) => Some(filler(value, &common)?),
                    _ => None,
                },
            };
            let cells: Vec<Cell> = lengths.iter().enumerate().map(cell).collect();
            let values = grid.blended(&cells, None, None)?;
            Ok(if given.len() == 1 { values.squeeze(-1) } else { values })
        })
    }
}

/// The two nodes around each point along one axis.
struct Cell {
    len: usize,
    /// Each node's position, and under [`Boundary::Fill`] whether it is within the axis.
    ends: [(Array, Option<Array>); 2],
    weights: [Array; 2],
}

impl Cell {
    fn new(coordinates: &Array, len: usize, boundary: Boundary) -> Self {
        // Where the grid goes on as a constant, an infinite coordinate is as good as any other.
        let x = match boundary {
            Boundary::Fill(_) | Boundary::Clamp => coordinates.clamp(-2.0, 2.0 * len as f64),
            _ => coordinates.clone(),
        };
        let fixed = x.stop_gradient();
        let floor = fixed.eq(len - 1).select(&fixed - 1.0, fixed.floor());
        let (lower, share) = (floor.cast(DType::I64), x - floor);
        let ends = [&lower, &(&lower + 1)].map(|node| boundary.resolve(node, len));
        Self { len, ends, weights: [1.0 - &share, share] }
    }
}

struct Grid {
    /// The nodes of each member along one last axis.
    nodes: Array,
    gather: Gather,
    fill: Option<Array>,
}

impl Grid {
    /// The interpolation along the axes of `cells`, at the position `outer` on those before them.
    fn blended(
        &self,
        cells: &[Cell],
        outer: Option<Array>,
        inside: Option<Array>,
    ) -> Result<Array> {
        let Some((cell, rest)) = cells.split_first() else {
            let found = self.nodes.gathered(self.gather, &outer.expect("a grid has an axis"))?;
            return Ok(match (inside, &self.fill) {
                (Some(inside), Some(fill)) => inside.select(found, fill),
                _ => found,
            });
        };
        let term = |end: usize| {
            let ((node, within), weight) = (&cell.ends[end], &cell.weights[end]);
            let position = outer.as_ref().map_or(node.clone(), |outer| outer * cell.len + node);
            let inside = inside.iter().chain(within).cloned().reduce(|a, b| a & b);
            let value = self.blended(rest, Some(position), inside)?;
            // A node of weight 0 adds nothing, even if it is infinite or NaN.
            let weighted = |part: Array| {
                let product = weight.chain(part);
                weight.is_nan().select(weight, product)
            };
            Ok(if value.dtype()?.is_complex() {
                weighted(value.re()).with_im(weighted(value.im()))
            } else {
                weighted(value)
            })
        };
        term(0).and_then(|lower: Array| Ok(lower + term(1)?))
    }
}
