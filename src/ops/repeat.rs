//! Arrays that repeat the elements of others.

use smallvec::smallvec;

use super::arguments::{Arrays, Integers};
use super::transfer::common_device;
use crate::array::Array;
use crate::dtype::{DType, Type};
use crate::error::{Result, Site, ensure};
use crate::graph::{Gather, Meta};
use crate::shape::{self, Shape};

/// Along which axes of a [`meshgrid`](Array::meshgrid) its vectors run, by NumPy's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MeshIndexing {
    /// Each vector runs along the axis of its own number, as the indices of a matrix do.
    Ij,
    /// The first two change places, so that x runs along the rows of an image. NumPy's default.
    Xy,
}

impl Array {
    /// `value`, converted to this array's type and repeated to fill its shape on its device.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// assert_eq!(Array::new([1.0_f32, 2.0], [2]).full_like(7).to_vec::<f32>()?, [7.0, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn full_like(&self, value: impl Into<Self>) -> Self {
        let value = value.into();
        Self::operation("full_like", [self, &value], |[meta, _]| {
            Ok(value.converted_like(meta).broadcast_to(&meta.shape))
        })
    }

    /// Copies of the whole array side by side, `counts` of them along its last axes. More counts
    /// than axes add leading axes.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1, 2], [2]);
    /// assert_eq!(x.tile(2).to_vec::<i64>()?, [1, 2, 1, 2]);
    /// assert_eq!(x.tile([3, 2]).shape()?, [3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tile(&self, counts: impl Integers) -> Self {
        Self::operation("tile", [self], |[meta]| {
            let (counts, mut shape) = (unsigned(counts)?, meta.shape.clone());
            shape.insert_many(0, (shape.len()..counts.len()).map(|_| 1));
            let mut tiled = self.reshaped(&shape);
            for (axis, &count) in (0..shape.len()).rev().zip(counts.iter().rev()) {
                tiled = tiled.repeated(axis, axis, count)?;
            }
            Ok(tiled)
        })
    }

    /// Each slice along `axis` several times in a row. `counts` is one number for all slices, or
    /// one for each.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1, 2, 3], [3]);
    /// assert_eq!(x.repeat(0, 2).to_vec::<i64>()?, [1, 1, 2, 2, 3, 3]);
    /// assert_eq!(x.repeat(0, [2, 0, 1]).to_vec::<i64>()?, [1, 1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn repeat(&self, axis: isize, counts: impl Integers) -> Self {
        let site = Site::here("repeat");
        Self::operation("repeat", [self], |[meta]| {
            let (axis, counts) = (shape::axis(axis, &meta.shape)?, unsigned(counts)?);
            if let [count] = *counts {
                return self.repeated(axis, axis + 1, count);
            }
            let (len, given) = (meta.shape[axis], counts.len());
            ensure!(given == len, Shape, "{given} counts do not match an axis of length {len}");
            let total = counts.iter().fold(0_usize, |sum, &count| sum.saturating_add(count));
            shape::check(&[total], DType::I64)?;

            // An element of the result comes from the slice after all those that end up to it.
            let counts: Vec<i64> = counts.iter().map(|&count| count as i64).collect();
            let ends = Self::new(counts, [len]).moved(meta.device).cumsum(0);
            let ty = Type::strong(DType::I64);
            let marks = Self::filled(&Meta { shape: smallvec![total + 1], ty, ..*meta }, 0.0);
            let sources = marks.scatter_add(0, ends, 1).slice(..total).cumsum(0);
            self.taken(Gather { axis, wraps: false, are_classes: false, site }, &sources)
        })
    }

    /// The coordinates of all points of the grid that some vectors span: each vector, repeated
    /// along the axes of the others. It takes and returns a Rust array or a `Vec`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (a, b) = (Array::new([1, 2], [2]), Array::new([10, 20, 30], [3]));
    /// let [x, y] = Array::meshgrid([&a, &b], MeshIndexing::Ij);
    /// assert_eq!(x.shape()?, [2, 3]);
    /// assert_eq!((x + y).to_vec::<i64>()?, [11, 21, 31, 12, 22, 32]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn meshgrid<T: Arrays>(vectors: T, indexing: MeshIndexing) -> T::Owned {
        let axis_of = |number: usize, count: usize| {
            if indexing == MeshIndexing::Xy && number < 2 && count > 1 {
                1 - number
            } else {
                number
            }
        };
        let joint = |metas: &[&Meta]| {
            let mut grid: Shape = smallvec![0; metas.len()];
            for (number, Meta { shape, .. }) in metas.iter().enumerate() {
                ensure!(shape.len() == 1, Shape, "takes vectors, but got shape {shape:?}");
                grid[axis_of(number, metas.len())] = shape[0];
            }
            Ok(grid)
        };
        spread("meshgrid", vectors.into_owned(), joint, |number, vector, grid| {
            let (axis, mut line): (_, Shape) =
                (axis_of(number, grid.len()), smallvec![1; grid.len()]);
            line[axis] = grid[axis];
            vector.reshaped(&line)
        })
    }

    /// Each array repeated to fill the shape that they all broadcast to. It takes and returns a
    /// Rust array or a `Vec`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let [column, row] = Array::broadcast_arrays([Array::new([1, 2], [2, 1]), Array::new([3, 4], [2])]);
    /// assert_eq!(column.to_vec::<i64>()?, [1, 1, 2, 2]);
    /// assert_eq!(row.to_vec::<i64>()?, [3, 4, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn broadcast_arrays<T: Arrays>(arrays: T) -> T::Owned {
        let joint = |metas: &[&Meta]| {
            metas.iter().try_fold(Shape::new(), |joint, meta| shape::broadcast(&joint, &meta.shape))
        };
        spread("broadcast_arrays", arrays.into_owned(), joint, |_, array, _| array.clone())
    }

    /// Makes `count` copies along a new axis at `copies`, and merges that with its neighbour `axis`.
    fn repeated(&self, axis: usize, copies: usize, count: usize) -> Result<Self> {
        if count == 1 {
            return Ok(self.clone());
        }
        let (mut merged, mut apart) = (self.meta()?.shape.clone(), self.meta()?.shape.clone());
        merged[axis] = merged[axis].saturating_mul(count);
        apart.insert(copies, count);
        shape::check(&merged, self.dtype()?)?;
        Ok(self.unsqueeze(copies as isize).expanded(&apart).reshaped(&merged))
    }
}

fn unsigned(counts: impl Integers) -> Result<Shape> {
    let counts = counts.into_list();
    let least = counts.iter().copied().min().unwrap_or(0);
    ensure!(least >= 0, Argument, "a count cannot be negative, but one is {least}");
    Ok(counts.iter().map(|&count| count as usize).collect())
}

/// Expands the `aligned` form of each array to their `joint` shape. All carry an error of any.
#[track_caller]
fn spread<T: AsMut<[Array]>>(
    name: &'static str,
    mut arrays: T,
    joint: impl FnOnce(&[&Meta]) -> Result<Shape>,
    aligned: impl Fn(usize, &Array, &[usize]) -> Array,
) -> T {
    let (site, list) = (Site::here(name), arrays.as_mut());
    let metas: Result<Vec<&Meta>> = list.iter().map(Array::meta).collect();
    let common = metas.and_then(|metas| {
        let both = joint(&metas).and_then(|shape| Ok((shape, common_device(&metas)?)));
        both.map_err(|error| error.at(site))
    });
    for (number, array) in list.iter_mut().enumerate() {
        *array = match &common {
            Ok((shape, device)) => Array::operation(name, [array], |_| {
                Ok(aligned(number, array, shape).moved(*device).expanded(shape))
            }),
            Err(error) => Err(error.clone()).into(),
        };
    }
    arrays
}
