//! Matrix products.

use super::rules::{Applied, Batch, Derivatives, Mode, Rules, Term, Terms, each_active};
use super::transfer::common_meta;
use crate::array::Array;
use crate::error::{Result, ensure, error};
use crate::graph::{Precision, Primitive};
use crate::shape::{self, Shape};

impl Array {
    /// The matrix product, as NumPy's `@`: leading axes are a batch, and broadcast. A vector counts
    /// as a row on the left and as a column on the right.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let matrix = Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]);
    /// let vector = Array::new([1.0, -1.0], [2]);
    /// assert_eq!(matrix.matmul(&vector).to_vec::<f64>()?, [-1.0, -1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn matmul(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        Self::operation("matmul", [self, &other], |metas| {
            let [a, b] = metas.map(|meta| &meta.shape);
            ensure!(
                !a.is_empty() && !b.is_empty(),
                Shape,
                "shapes {a:?} and {b:?} must both have an axis: scale with *"
            );
            let (columns, rows) = (a[a.len() - 1], b[b.len().saturating_sub(2)]);
            ensure!(
                columns == rows,
                Shape,
                "shapes {a:?} and {b:?} do not fit: {columns} columns meet {rows} rows"
            );
            let common = common_meta(&metas)?;
            ensure!(
                common.dtype().is_float(),
                Type,
                "takes floats, but got {}: cast to F32 or F64 first",
                common.dtype()
            );

            let [left, right] = [self, &other].map(|factor| factor.converted_like(&common));
            let left = if a.len() == 1 { left.reshaped(&[1, columns]) } else { left };
            let right = if b.len() == 1 { right.reshaped(&[rows, 1]) } else { right };
            let product = product(&left, &right, Precision::allowed())?;
            let product = if a.len() == 1 { product.squeeze(-2) } else { product };
            Ok(if b.len() == 1 { product.squeeze(-1) } else { product })
        })
    }
}

fn with_matrix(batch: &[usize], rows: usize, columns: usize) -> Shape {
    batch.iter().copied().chain([rows, columns]).collect()
}

/// The product of batches of matrices that have one type and device.
fn product(left: &Array, right: &Array, precision: Precision) -> Result<Array> {
    let (a, b) = (left.shape()?, right.shape()?);
    let (&[ref left_batch @ .., m, k], &[ref right_batch @ .., _, n]) = (a, b) else {
        unreachable!("a factor has two axes")
    };
    let batch = shape::broadcast(left_batch, right_batch).map_err(|_| {
        error!(Shape, "the leading axes of shapes {a:?} and {b:?} do not broadcast")
    })?;
    let has_one = |own: &[usize]| shape::count(own) == 1;
    let (along_right, along_left) =
        (shared_axes(right_batch, &batch), shared_axes(left_batch, &batch));
    // Where one matrix serves the whole batch and nothing has to move, one product beats many.
    if !along_right.is_empty() && (has_one(right_batch) || is_worth_stacking([m, k, n])) {
        return stacked(left, right, &batch, &along_right, precision);
    }
    if !along_left.is_empty() && (has_one(left_batch) && n == 1 || is_worth_stacking([n, k, m])) {
        let turned =
            stacked(&transposed(right)?, &left.transpose(), &batch, &along_left, precision)?;
        return transposed(&turned);
    }
    let factors =
        [left.expanded(&with_matrix(&batch, m, k)), right.expanded(&with_matrix(&batch, k, n))];
    Ok(Array::record(
        Primitive::Matmul(precision),
        &factors,
        left.meta()?.with_shape(with_matrix(&batch, m, n)),
    ))
}

/// The axes of `batch` along which a factor with the leading axes `own` is repeated.
fn shared_axes(own: &[usize], batch: &[usize]) -> Shape {
    let missing = batch.len() - own.len();
    let is_shared =
        |&axis: &usize| batch[axis] != 1 && (axis < missing || own[axis - missing] == 1);
    (0..batch.len()).filter(is_shared).collect()
}

/// Whether a right factor that members share outweighs a member's left factor and result, which
/// stacking may have to move. A batched product reads that factor for each member, and its pullback
/// writes a cotangent for each. Tiny ones do both in registers.
fn is_worth_stacking([m, k, n]: [usize; 3]) -> bool {
    const MAX_TINY: usize = 256;
    k * n > MAX_TINY.max(m.saturating_mul(2 * (k + n)))
}

/// The product as one of taller matrices: members that differ only along the `shared` axes of
/// `batch`, and so have one right factor, stack their rows.
fn stacked(
    left: &Array,
    right: &Array,
    batch: &[usize],
    shared: &[usize],
    precision: Precision,
) -> Result<Array> {
    let rank = batch.len();
    let aligned = |own: &[usize]| -> Shape {
        std::iter::repeat_n(1, rank + 2 - own.len()).chain(own.iter().copied()).collect()
    };
    let (a, b) = (aligned(left.shape()?), aligned(right.shape()?));
    let (m, k, n) = (a[rank], a[rank + 1], b[rank + 1]);
    let kept: Shape = (0..rank).filter(|axis| !shared.contains(axis)).collect();
    let order: Shape = kept.iter().chain(shared).copied().chain([rank, rank + 1]).collect();
    let lengths = |of: &[usize], axes: &[usize]| axes.iter().map(|&at| of[at]).collect::<Shape>();

    let rows = shape::count(&lengths(batch, shared)) * m;
    let tall =
        left.reshaped(&a).permuted(&order).reshaped(&with_matrix(&lengths(&a, &kept), rows, k));
    let product =
        product(&tall, &right.reshaped(&with_matrix(&lengths(&b, &kept), k, n)), precision)?;
    Ok(product.reshaped(&lengths(&with_matrix(batch, m, n), &order)).unpermuted(&order))
}

/// Each matrix transposed. A row or a column is only reshaped.
fn transposed(matrices: &Array) -> Result<Array> {
    Ok(match *matrices.shape()? {
        [ref batch @ .., m, n] if m == 1 || n == 1 => matrices.reshaped(&with_matrix(batch, n, m)),
        _ => matrices.transpose(),
    })
}

/// The rules of a product, whose derivatives are products of the same precision.
impl Rules for Precision {
    fn needs_operand(&self, _: usize) -> bool {
        true
    }

    fn tangents(&self, call: &Applied, _: Mode, tangents: Derivatives) -> Result<Derivatives> {
        let through_left =
            tangents[0].iter().map(|tangent| product(tangent, &call.operands[1], *self));
        let through_right =
            tangents[1].iter().map(|tangent| product(&call.operands[0], tangent, *self));
        Ok(vec![through_left.chain(through_right).map(Array::from).reduce(|a, b| a + b)])
    }

    fn adjoints(
        &self,
        call: &Applied,
        _: Mode,
        active: &[bool],
        cotangents: Derivatives,
    ) -> Result<Terms> {
        Ok(each_active(active, &cotangents, |operand, seed| {
            let other = call.operands[1 - operand].conj().transpose();
            let term = if operand == 0 {
                product(seed, &other, *self)
            } else {
                product(&other, seed, *self)
            };
            Term::Dense(term.into())
        }))
    }

    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        Ok(vec![product(&batch.operands[0].0, &batch.operands[1].0, *self)?])
    }
}
