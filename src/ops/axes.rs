//! Moving axes, taking one apart, and differences along one.

use smallvec::smallvec;

use super::arguments::Integers;
use crate::array::Array;
use crate::dtype::DType;
use crate::error::{Result, during, ensure};
use crate::shape::{self, Shape};

/// The most arrays that `unstack` makes. Their nodes come from an allocator that aborts.
const MAX_SLICES: usize = 1 << 20;

/// The highest order of differences. Each records a pass, and near this one their weights overflow.
const MAX_ORDER: usize = 1 << 10;

impl Array {
    /// Moves the axes `from` to the places `to`. The other axes keep their order.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let image = Array::zeros([3, 480, 640], DType::F32, &Device::cpu());
    /// assert_eq!(image.move_axes(0, -1).shape()?, [480, 640, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "moveaxis")]
    #[track_caller]
    pub fn move_axes(&self, from: impl Integers, to: impl Integers) -> Self {
        Self::operation("move_axes", [self], |[meta]| {
            let from = shape::axes(&from.into_list(), &meta.shape)?;
            let (to, rank) = (shape::axes(&to.into_list(), &meta.shape)?, meta.shape.len());
            ensure!(from.len() == to.len(), Axis, "axes {from:?} and places {to:?} do not pair up");
            let all = |named: &Shape| -> Shape {
                named.iter().copied().chain((0..rank).filter(|at| !named.contains(at))).collect()
            };
            let mut order: Shape = smallvec![0; rank];
            all(&from).into_iter().zip(all(&to)).for_each(|(axis, place)| order[place] = axis);
            Ok(self.permuted(&order))
        })
    }

    /// The slices along `axis`, without it: the inverse of [`stack`](Self::stack). More than 2²⁰
    /// are an error.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let columns = Array::new([1, 2, 3, 4], [2, 2]).unstack(1)?;
    /// assert_eq!(columns[1].to_vec::<i64>()?, [2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unstack(&self, axis: isize) -> Result<Vec<Self>> {
        during("unstack", || {
            let shape = self.shape()?;
            let len = shape[shape::axis(axis, shape)?];
            ensure!(len <= MAX_SLICES, Limit, "makes at most {MAX_SLICES} arrays, not {len}");
            Ok((0..len).map(|index| self.slice_axis(axis, index)).collect())
        })
    }

    /// The differences `x[i + 1] − x[i]` along `axis`, taken `order` times. Each time shortens the
    /// axis by 1, until it is empty. For a mask, they say where neighbours differ. An order
    /// above 1,024 that leaves elements is an error.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let squares = Array::new([1, 4, 9, 16], [4]);
    /// assert_eq!(squares.diff(0, 1).to_vec::<i64>()?, [3, 5, 7]);
    /// assert_eq!(squares.diff(0, 2).to_vec::<i64>()?, [2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn diff(&self, axis: isize, order: usize) -> Self {
        Self::operation("diff", [self], |[meta]| {
            let len = meta.shape[shape::axis(axis, &meta.shape)?];
            if order >= len || meta.count() == 0 {
                return Ok(self.slice_axis(axis, ..len.saturating_sub(order)));
            }
            ensure!(order <= MAX_ORDER, Limit, "the order is at most {MAX_ORDER}, but is {order}");
            Ok((1..=order).fold(self.clone(), |x, step| {
                let (later, earlier) = (x.slice_axis(axis, 1..), x.slice_axis(axis, ..len - step));
                if meta.dtype() == DType::Bool { later ^ earlier } else { later - earlier }
            }))
        })
    }
}
