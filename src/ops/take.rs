//! Looking up whole slices by index, and classes as one-hot vectors.

use smallvec::smallvec;

use super::transfer::common_device;
use crate::array::Array;
use crate::dtype::DType;
use crate::error::{Result, Site, ensure};
use crate::graph::Gather;
use crate::shape::{self, Shape};

impl Array {
    /// The slices along `axis` that `indices` name, as NumPy's `take`. The axes of `indices`
    /// replace `axis`.
    ///
    /// Indices are `I64`, and negative ones count from the end. One that is out of range is an
    /// error, on a GPU too, which the read or transform that runs this work returns.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let rows = Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]);
    /// let picked = rows.take(0, Array::new([1, 1, 0], [3]));
    /// assert_eq!(picked.to_vec::<f64>()?, [3.0, 4.0, 3.0, 4.0, 1.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn take(&self, axis: isize, indices: impl Into<Self>) -> Self {
        let (indices, site) = (indices.into(), Site::here("take"));
        Self::operation("take", [self, &indices], |[table, _]| {
            let axis = shape::axis(axis, &table.shape)?;
            self.taken(Gather { axis, wraps: true, are_classes: false, site }, &indices)
        })
    }

    /// For each `I64` class, a vector of length `classes` with 1 at that class and 0 elsewhere,
    /// along a new last axis.
    ///
    /// A class outside `0..classes` is an error, as an index is in [`take`](Self::take).
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let labels = Array::new([2, 0], [2]);
    /// assert_eq!(labels.one_hot(3, DType::F32).to_vec::<f32>()?, [0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn one_hot(&self, classes: usize, dtype: DType) -> Self {
        let site = Site::here("one_hot");
        Self::operation("one_hot", [self], |[meta]| {
            let given = meta.dtype();
            ensure!(
                given == DType::I64,
                Type,
                "classes must be I64, but are {given}: cast labels, or take the argmax of scores"
            );
            // Looking each class up checks it on the device.
            let all = Self::iota(classes, meta.device);
            let checked =
                all.taken(Gather { axis: 0, wraps: false, are_classes: true, site }, self)?;
            Ok(checked.unsqueeze(-1).eq(all).cast(dtype))
        })
    }

    pub(super) fn taken(&self, gather: Gather, indices: &Self) -> Result<Self> {
        let (table, positions, axis) = (self.meta()?, indices.meta()?, gather.axis);
        let mut line: Shape = smallvec![1; table.shape.len()];
        line[axis] = positions.count();
        let indices = indices.moved(common_device(&[table, positions])?).reshaped(&line);
        let shape = [&table.shape[..axis], &positions.shape, &table.shape[axis + 1..]].concat();
        Ok(self.gathered(gather, &indices)?.reshaped(&shape))
    }
}
