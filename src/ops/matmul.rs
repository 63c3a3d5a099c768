//! Matrix products.

use super::rules::{Applied, Batch, Derivatives, Mode, Rules, Term, Terms, each_active};
use super::transfer::common_meta;
use crate::array::Array;
use crate::error::{Result, ensure, error};
use crate::graph::Primitive;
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
                "takes floats, but got {}: cast first",
                common.dtype()
            );

            let [left, right] = [self, &other].map(|factor| factor.converted_like(&common));
            let left = if a.len() == 1 { left.reshaped(&[1, columns]) } else { left };
            let right = if b.len() == 1 { right.reshaped(&[rows, 1]) } else { right };
            let product = product(&left, &right)?;
            let product = if a.len() == 1 { product.squeeze(-2) } else { product };
            Ok(if b.len() == 1 { product.squeeze(-1) } else { product })
        })
    }
}

fn with_matrix(batch: &[usize], rows: usize, columns: usize) -> Shape {
    batch.iter().copied().chain([rows, columns]).collect()
}

/// The product of batches of matrices that have one type and device.
fn product(left: &Array, right: &Array) -> Result<Array> {
    let (a, b) = (left.shape()?, right.shape()?);
    let (&[ref left_batch @ .., m, k], &[ref right_batch @ .., _, n]) = (a, b) else {
        unreachable!("a factor has two axes")
    };
    // Where one matrix serves the whole batch, one tall product beats many small ones.
    if right_batch.is_empty() && !left_batch.is_empty() {
        let tall = left.reshaped(&[shape::count(left_batch) * m, k]);
        return Ok(product(&tall, right)?.reshaped(&with_matrix(left_batch, m, n)));
    } else if left_batch.is_empty() && !right_batch.is_empty() && n == 1 {
        let rows = right.reshaped(&with_matrix(right_batch, 1, k));
        return Ok(product(&rows, &left.transpose())?.reshaped(&with_matrix(right_batch, m, 1)));
    }
    let batch = shape::broadcast(left_batch, right_batch).map_err(|_| {
        error!(Shape, "the leading axes of shapes {a:?} and {b:?} do not broadcast")
    })?;
    let factors =
        [left.expanded(&with_matrix(&batch, m, k)), right.expanded(&with_matrix(&batch, k, n))];
    Ok(Array::record(
        Primitive::Matmul,
        &factors,
        left.meta()?.with_shape(with_matrix(&batch, m, n)),
    ))
}

pub(crate) struct Matmul;

impl Rules for Matmul {
    fn needs_operand(&self, _: usize) -> bool {
        true
    }

    fn tangents(&self, call: &Applied, _: Mode, tangents: Derivatives) -> Result<Derivatives> {
        let through_left = tangents[0].iter().map(|tangent| product(tangent, &call.operands[1]));
        let through_right = tangents[1].iter().map(|tangent| product(&call.operands[0], tangent));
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
            let term = if operand == 0 { product(seed, &other) } else { product(&other, seed) };
            Term::Dense(term.into())
        }))
    }

    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        Ok(vec![product(&batch.operands[0].0, &batch.operands[1].0)?])
    }
}
