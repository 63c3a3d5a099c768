//! Reading and adding at positions that an array of indices names.

use super::rules::{Applied, Batch, Linear, Term};
use super::transfer::{common_device, common_meta};
use crate::array::Array;
use crate::dtype::{DType, Type};
use crate::error::{Result, Site, ensure, error};
use crate::graph::{Gather, Meta, Primitive, ScatterAdd};
use crate::shape::{self, Shape};

/// The most terms that one element may take in single precision. They are added one by one, so
/// errors grow with their number, until at 2²⁴ equal terms the sum stops growing.
const MAX_NARROW_TERMS: usize = 4096;

impl Array {
    /// Picks along `axis`, as NumPy's `take_along_axis`: for a matrix and axis 1, the result's
    /// `[i, j]` is `self[i, indices[i, j]]`. The other axes broadcast.
    ///
    /// Indices are `I64`, and negative ones count from the end. One that is out of range is an
    /// error, on a GPU too, which the read or transform that runs this work returns.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]);
    /// assert_eq!(x.gather(1, Array::new([1, 0], [2, 1])).to_vec::<f64>()?, [2.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn gather(&self, axis: isize, indices: impl Into<Self>) -> Self {
        let (indices, site) = (indices.into(), Site::here("gather"));
        Self::operation("gather", [self, &indices], |[table, _]| {
            let axis = shape::axis(axis, &table.shape)?;
            self.gathered(Gather { axis, wraps: true, are_classes: false, site }, &indices)
        })
    }

    /// A copy of this array with `updates` added at the positions that [`gather`](Self::gather)
    /// would read. Updates to one position add up; on a GPU, in an order that may vary.
    #[track_caller]
    pub fn scatter_add(
        &self,
        axis: isize,
        indices: impl Into<Self>,
        updates: impl Into<Self>,
    ) -> Self {
        let (indices, updates, site) = (indices.into(), updates.into(), Site::here("scatter_add"));
        Self::operation("scatter_add", [self, &indices, &updates], |[table, positions, values]| {
            let axis = shape::axis(axis, &table.shape)?;
            let (spread, dense) = domain(table, axis, positions)?;
            let (own, given) = (&table.shape, &positions.shape);
            ensure!(
                spread == *own,
                Shape,
                "indices of shape {given:?} reach beyond the other axes of shape {own:?}"
            );
            common_device(&[table, positions, values])?;
            let common = common_meta(&[table, values])?;
            let common = common.with_type(common.ty.numeric());
            let updates = updates.converted_like(&common).broadcast_to(&dense);
            let mut sum = ScatterSum::new(self.converted_like(&common), common.ty);
            sum.add(
                Gather { axis, wraps: true, are_classes: false, site },
                &indices.expanded(&dense),
                &updates,
            );
            Ok(sum.finish())
        })
    }

    pub(super) fn gathered(&self, gather: Gather, indices: &Self) -> Result<Self> {
        let (table, positions) = (self.meta()?, indices.meta()?);
        let (spread, dense) = domain(table, gather.axis, positions)?;
        common_device(&[table, positions])?;
        let operands = [self.expanded(&spread), indices.expanded(&dense)];
        Ok(Self::record(Primitive::Gather(gather), &operands, table.with_shape(dense)))
    }
}

/// A chain of scatter-adds into one table, which is widened to double precision once the terms that
/// one element may have taken pass [`MAX_NARROW_TERMS`].
pub(crate) struct ScatterSum {
    table: Array,
    ty: Type,
    terms: usize,
}

impl ScatterSum {
    /// `ty` is the type of `table`, and of the result.
    pub fn new(table: Array, ty: Type) -> Self {
        Self { table, ty, terms: 0 }
    }

    pub fn add(&mut self, gather: Gather, indices: &Array, updates: &Array) {
        self.terms =
            self.terms.saturating_add(indices.shape().map_or(0, |shape| shape[gather.axis]));
        let widens = self.terms > MAX_NARROW_TERMS && self.ty.dtype.is_float();
        let ty = if widens { self.ty.promote(Type::strong(DType::F64)) } else { self.ty };
        let operands = [&self.table.retyped(ty), indices, &updates.retyped(ty)];
        let primitive = Primitive::ScatterAdd(ScatterAdd(gather));
        self.table = self.table.then(|meta| Array::record(primitive, operands, meta.with_type(ty)));
    }

    pub fn finish(self) -> Array {
        self.table.retyped(self.ty)
    }
}

/// Refuses positions of any type but `I64`. The error calls them `what`.
pub(super) fn check_positions(what: &str, dtype: DType) -> Result<()> {
    let remedy = match dtype {
        DType::I64 => return Ok(()),
        DType::Bool => {
            "a mask names no positions, so choose by it with select, or find its first true with argmax"
        }
        DType::F32 | DType::F64 => "round and then cast, since a cast alone truncates",
        DType::C64 | DType::C128 => "take re(), round and then cast",
    };
    Err(error!(Type, "{what} must be I64, not {dtype}: {remedy}"))
}

/// The shapes of a table and of its indices, once their other axes have broadcast.
pub(super) fn domain(table: &Meta, axis: usize, indices: &Meta) -> Result<(Shape, Shape)> {
    let (own, given) = (&table.shape, &indices.shape);
    check_positions("indices", indices.dtype())?;
    ensure!(
        own.len() == given.len(),
        Shape,
        "indices of shape {given:?} need as many axes as shape {own:?}"
    );
    let mut others = own.clone();
    others[axis] = 1;
    let dense = shape::broadcast(&others, given).map_err(|_| {
        error!(Shape, "shapes {own:?} and {given:?} do not broadcast outside axis {axis}")
    })?;
    ensure!(
        own[axis] > 0 || dense.contains(&0),
        Index,
        "every index is out of range for an axis of length 0"
    );
    let mut spread = dense.clone();
    spread[axis] = own[axis];
    Ok((spread, dense))
}

impl Gather {
    fn with_batch(self) -> Self {
        Self { axis: self.axis + 1, ..self }
    }
}

impl Linear for Gather {
    const INDICES: Option<usize> = Some(1);

    fn adjoint(&self, call: &Applied, _: usize, cotangent: &Array) -> Term {
        Term::Scatter {
            gather: *self,
            indices: call.operands[1].clone(),
            updates: cotangent.clone(),
        }
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        let (table, false) = &batch.operands[0] else {
            return batch.record(Primitive::Gather(self.with_batch()));
        };
        // Folding the batch into the axis keeps a shared table's cotangent at its own size.
        let mut folded = batch.results[0].shape.clone();
        let mut unfolded = folded.clone();
        folded[self.axis] *= batch.size;
        unfolded.insert(self.axis, batch.size);
        let indices = batch.operand(1).with_axis_moved(0, self.axis).reshaped(&folded);
        Array::from(table.gathered(*self, &indices))
            .reshaped(&unfolded)
            .with_axis_moved(self.axis, 0)
    }
}

impl Linear for ScatterAdd {
    const INDICES: Option<usize> = Some(1);

    fn adjoint(&self, call: &Applied, operand: usize, cotangent: &Array) -> Term {
        match operand {
            0 => Term::Table(cotangent.clone()),
            _ => Term::Dense(cotangent.gathered(self.0, &call.operands[1]).into()),
        }
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        batch.record(Primitive::ScatterAdd(Self(self.0.with_batch())))
    }
}
