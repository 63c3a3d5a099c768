//! Reading and updating at positions that one or several arrays of indices name.

use smallvec::smallvec;

use super::boundary::{Boundary, filler};
use super::gather::{check_positions, domain};
use super::scatter::{Combine, checked};
use super::transfer::{common_device, common_meta};
use crate::array::Array;
use crate::error::{Result, Site, ensure, error};
use crate::graph::{Gather, Meta};
use crate::shape::{self, Shape};

/// Positions in an array, to read or to update in a copy. [`Array::at`] and [`Array::at_along`]
/// make it.
///
/// Indices are `I64`. Without a [`boundary`](Self::boundary), negative ones count from the end, and
/// one that is out of range is an error, which the read or transform that runs this work returns.
///
/// The values of an update broadcast to the shape that [`get`](Self::get) gives, and their type
/// promotes with the array's.
///
/// ```
/// use dualcast::*;
///
/// let x = Array::new([1.0, 2.0, 3.0], [3]);
/// let (indices, values) = (Array::new([1, 1, 2], [3]), Array::new([9.0, 7.0, 0.0], [3]));
/// let at = x.at(0, [&indices]);
/// assert_eq!(at.get().to_vec::<f64>()?, [2.0, 2.0, 3.0]);
/// assert_eq!(at.set(&values).to_vec::<f64>()?, [1.0, 7.0, 0.0]);
/// assert_eq!(at.add(&values).to_vec::<f64>()?, [1.0, 18.0, 3.0]);
/// assert_eq!(at.max(&values).to_vec::<f64>()?, [1.0, 9.0, 3.0]);
/// assert_eq!(at.min(&values).to_vec::<f64>()?, [1.0, 2.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "this only names positions: read or update them"]
pub struct At {
    array: Array,
    axis: isize,
    indices: Vec<Array>,
    /// Whether the one array of indices has the axes of `array`, as for `gather`.
    is_along: bool,
    boundary: Option<Boundary>,
}

impl Array {
    /// The positions that NumPy writes `x[i, j]` if `axis` is 0, and `x[:, i, j]` if it is 1: an
    /// array of indices for each axis from `axis` on. Those broadcast together, and their shape
    /// replaces the axes that they index. One array names what [`take`](Self::take) reads.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]);
    /// let (rows, columns) = (Array::new([0, 1], [2]), Array::new([1, 0], [2]));
    /// assert_eq!(x.at(0, [&rows, &columns]).get().to_vec::<f64>()?, [2.0, 3.0]);
    /// assert_eq!(x.at(0, [&rows, &columns]).set(0.0).to_vec::<f64>()?, [1.0, 0.0, 0.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn at(&self, axis: isize, indices: impl IntoIterator<Item = impl Into<Self>>) -> At {
        let indices = indices.into_iter().map(Into::into).collect();
        At { array: self.clone(), axis, indices, is_along: false, boundary: None }
    }

    /// The positions that [`gather`](Self::gather) reads, as NumPy's `take_along_axis` and
    /// `put_along_axis`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 5.0, 7.0, 4.0], [2, 2]);
    /// let without_peaks = x.at_along(1, x.argmax(1).unsqueeze(1)).set(0.0);
    /// assert_eq!(without_peaks.to_vec::<f64>()?, [1.0, 0.0, 0.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn at_along(&self, axis: isize, indices: impl Into<Self>) -> At {
        At { is_along: true, ..self.at(axis, [indices]) }
    }
}

/// The same positions, as those of a gather along one axis.
struct Lookup {
    /// The array, with the indexed axes merged.
    table: Array,
    gather: Gather,
    /// They have as many axes as the table.
    indices: Array,
    /// Under [`Boundary::Fill`], which indices were in range. The others have been clamped.
    inside: Option<Array>,
    /// The shape of the gather's result.
    dense: Shape,
    /// The shape in which the user sees those elements.
    visible: Shape,
}

impl At {
    /// Lets an index beyond its axis stand for what `boundary` puts there. A negative index then
    /// lies before the start, and does not count from the end.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 3.0], [3]);
    /// let at = |boundary| x.at(0, [Array::new([-1, 1, 3], [3])]).boundary(boundary);
    /// assert_eq!(at(Boundary::Clamp).get().to_vec::<f64>()?, [1.0, 2.0, 3.0]);
    /// assert_eq!(at(Boundary::Wrap).get().to_vec::<f64>()?, [3.0, 2.0, 1.0]);
    /// assert_eq!(at(Boundary::Fill(0.0)).get().to_vec::<f64>()?, [0.0, 2.0, 0.0]);
    /// assert_eq!(at(Boundary::Fill(0.0)).set(9.0).to_vec::<f64>()?, [1.0, 9.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn boundary(self, boundary: Boundary) -> Self {
        Self { boundary: Some(boundary), ..self }
    }

    /// The elements at these positions.
    #[track_caller]
    pub fn get(&self) -> Array {
        let site = Site::here("At::get");
        Array::operation_on("At::get", self.operands(), |metas| {
            let Lookup { table, gather, indices, inside, visible, .. } =
                self.lookup(metas, site)?;
            let found = table.gathered(gather, &indices)?;
            let found = match (inside, self.boundary) {
                (Some(inside), Some(Boundary::Fill(value))) => {
                    inside.select(found, filler(value, metas[0])?)
                }
                _ => found,
            };
            Ok(found.reshaped(&visible))
        })
    }

    /// A copy of the array with `values` at these positions. Of several for one position, the last
    /// in row-major order wins, on every device. What is overwritten gets no slope.
    #[doc(alias = "scatter", alias = "put_along_axis")]
    #[track_caller]
    pub fn set(&self, values: impl Into<Array>) -> Array {
        self.update("At::set", Combine::Set, &values.into())
    }

    /// A copy of the array with `values` added at these positions. Those for one position add up;
    /// on a GPU, in an order that may vary.
    #[track_caller]
    pub fn add(&self, values: impl Into<Array>) -> Array {
        self.update("At::add", Combine::Add, &values.into())
    }

    /// A copy of the array in which each element is the largest of itself and the `values` for its
    /// position, or NaN if one of those is. Ties share the slope evenly.
    #[doc(alias = "scatter_max")]
    #[track_caller]
    pub fn max(&self, values: impl Into<Array>) -> Array {
        self.update("At::max", Combine::Max, &values.into())
    }

    /// [`max`](Self::max) for the smallest. NaN wins here too.
    #[doc(alias = "scatter_min")]
    #[track_caller]
    pub fn min(&self, values: impl Into<Array>) -> Array {
        self.update("At::min", Combine::Min, &values.into())
    }

    fn operands(&self) -> impl Iterator<Item = &Array> {
        std::iter::once(&self.array).chain(&self.indices)
    }

    #[track_caller]
    fn update(&self, name: &'static str, combine: Combine, values: &Array) -> Array {
        let site = Site::here(name);
        Array::operation_on(name, self.operands().chain([values]), |metas| {
            let (own, given) = (metas[0], metas[metas.len() - 1]);
            let Lookup { table, gather, indices, inside, dense, visible } =
                self.lookup(&metas[..metas.len() - 1], site)?;
            ensure!(
                domain(table.meta()?, gather.axis, indices.meta()?)?.0 == table.meta()?.shape,
                Shape,
                "indices of shape {:?} reach beyond the other axes of shape {:?}",
                metas[1].shape,
                own.shape
            );
            let common = common_meta(&[own, given])?;
            let values = values.converted_like(&common).broadcast_to(visible).reshaped(&dense);
            let table = table.converted_like(&common);
            let updated = table.scattered(combine, gather, &indices, inside.as_ref(), &values)?;
            Ok(if own.count() == 0 {
                Array::filled(&updated.meta()?.with_shape(own.shape.clone()), 0.0)
            } else {
                updated.reshaped(&own.shape)
            })
        })
    }

    /// `metas` are those of the array and of its indices.
    fn lookup(&self, metas: &[&Meta], site: Site) -> Result<Lookup> {
        let (own, count, device) = (&metas[0].shape, self.indices.len(), common_device(metas)?);
        let axis = shape::axis(self.axis, own)?;
        ensure!(count > 0, Argument, "needs at least one array of indices");
        let lengths = own.get(axis..axis + count).ok_or_else(|| {
            error!(Axis, "{count} arrays of indices from axis {axis} on are too many for {own:?}")
        })?;
        metas[1..].iter().try_for_each(|meta| check_positions("indices", meta.dtype()))?;
        let joint = metas[1..]
            .iter()
            .try_fold(Shape::new(), |joint, meta| shape::broadcast(&joint, &meta.shape))?;

        // Each index is brought into its own axis before they are merged into one.
        let (mut merged, mut inside) = (None::<Array>, None::<Array>);
        for (indices, &len) in self.indices.iter().zip(lengths) {
            let indices = indices.moved(device);
            let (indices, within) = match self.boundary {
                Some(boundary) => boundary.resolve(&indices, len),
                None if count == 1 => (indices, None),
                None => (checked(&indices, len, site)?, None),
            };
            merged = Some(merged.map_or(indices.clone(), |outer| outer * len + indices));
            inside = inside.into_iter().chain(within).reduce(|a, b| a & b);
        }
        let merged = merged.expect("there is an array of indices");
        merged.meta()?;

        let (outer, inner) = (&own[..axis], &own[axis + count..]);
        let mut table = self.array.reshaped(&[outer, &[shape::count(lengths)], inner].concat());
        if inside.is_some() && lengths.contains(&0) {
            // Clamped indices need something to read, which the mask then hides.
            let roomy: Shape = lengths.iter().map(|&len| len.max(1)).collect();
            table = table.resized(&[outer, &[shape::count(&roomy)], inner].concat());
        }
        let mut line: Shape = smallvec![1; outer.len() + 1 + inner.len()];
        line[axis] = shape::count(&joint);
        let line = if self.is_along { joint.clone() } else { line };
        let (indices, inside) = (merged.reshaped(&line), inside.map(|mask| mask.reshaped(&line)));
        let (_, dense) = domain(table.meta()?, axis, indices.meta()?)?;
        let visible =
            if self.is_along { dense.clone() } else { [outer, &joint, inner].concat().into() };
        let gather = Gather { axis, wraps: true, are_classes: false, site };
        Ok(Lookup { table, gather, indices, inside, dense, visible })
    }
}
