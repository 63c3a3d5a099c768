//! The diagonals and triangles of matrices.

use crate::array::Array;
use crate::error::{Result, error};
use crate::graph::Meta;
use crate::ops::Slice;
use crate::shape::Shape;

/// The longest diagonal that is picked element by element, which needs no matrix in memory.
const MAX_PICKED: usize = 6;

impl Meta {
    /// The leading axes, the rows and the columns.
    pub(crate) fn matrices(&self) -> Result<(&[usize], usize, usize)> {
        match *self.shape {
            [ref batch @ .., rows, columns] => Ok((batch, rows, columns)),
            ref shape => {
                Err(error!(Shape, "takes matrices in its last two axes, but got shape {shape:?}"))
            }
        }
    }

    /// Where a matrix's row, plus `offset`, and its column stand in this relation.
    pub(crate) fn band(&self, relation: Relation, offset: isize) -> Result<Array> {
        let (_, rows, columns) = self.matrices()?;
        let [row, column] = [rows, columns].map(|len| Array::iota(len, self.device));
        // Without a run-time number, the planner can fold a small mask to constants.
        let row = match offset {
            0 => row,
            _ => row + offset.clamp(-(rows as isize), columns as isize),
        };
        Ok(relation(&row.reshaped(&[rows, 1]), column))
    }
}

type Relation = fn(&Array, Array) -> Array;

impl Array {
    /// The conjugate transpose of each matrix.
    #[track_caller]
    pub fn adjoint(&self) -> Self {
        Self::operation("adjoint", [self], |[meta]| {
            meta.matrices().map(|_| self.conj().transpose())
        })
    }

    /// Each matrix with zeros above a diagonal: the main one for an `offset` of 0, a higher one for
    /// a positive `offset`, and a lower one for a negative.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]);
    /// assert_eq!(x.tril(0).to_vec::<f64>()?, [1.0, 0.0, 3.0, 4.0]);
    /// assert_eq!(x.triu(1).to_vec::<f64>()?, [0.0, 2.0, 0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tril(&self, offset: isize) -> Self {
        Self::operation("tril", [self], |[meta]| {
            let kept =
                if offset == -1 { meta.band(Self::gt, 0) } else { meta.band(Self::ge, offset) };
            Ok(self.masked(&kept?))
        })
    }

    /// Each matrix with zeros below a diagonal, which is counted as for [`tril`](Self::tril).
    #[track_caller]
    pub fn triu(&self, offset: isize) -> Self {
        Self::operation("triu", [self], |[meta]| {
            let kept =
                if offset == 1 { meta.band(Self::lt, 0) } else { meta.band(Self::le, offset) };
            Ok(self.masked(&kept?))
        })
    }

    /// A diagonal of each matrix, which is counted as for [`tril`](Self::tril). One beyond the
    /// matrix is empty.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]);
    /// assert_eq!(x.diagonal(0).to_vec::<f64>()?, [1.0, 4.0]);
    /// assert_eq!(x.diagonal(-1).diag_embed(-1).to_vec::<f64>()?, [0.0, 0.0, 3.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn diagonal(&self, offset: isize) -> Self {
        Self::operation("diagonal", [self], |[meta]| {
            let (batch, rows, columns) = meta.matrices()?;
            let (top, left) = (offset.min(0).unsigned_abs(), offset.max(0).unsigned_abs());
            let len = rows.saturating_sub(top).min(columns.saturating_sub(left));
            let flat: Shape = batch.iter().copied().chain([rows * columns]).collect();
            if (1..=MAX_PICKED).contains(&len) {
                let one = |at: usize| at..at + 1;
                let pick = |at| self.slice_axis(-2, top + at).slice_axis(-1, one(left + at));
                return Ok(Self::concat(&(0..len).map(pick).collect::<Vec<_>>(), -1));
            }
            let span = match len {
                0 => 0..0,
                _ => top * columns + left..(top + len - 1) * columns + left + len,
            };
            Ok(self.reshaped(&flat).slice_axis(-1, Slice::step(span, columns as isize + 1)))
        })
    }

    /// For each vector along the last axis, the smallest square matrix that has it as a
    /// [diagonal](Self::diagonal), and zeros elsewhere.
    #[track_caller]
    pub fn diag_embed(&self, offset: isize) -> Self {
        Self::operation("diag_embed", [self], |[meta]| {
            let zero = Self::filled(&meta.with_shape(Shape::new()), 0.0);
            let (before, after) = (offset.max(0).unsigned_abs(), offset.min(0).unsigned_abs());
            let row = if offset == 0 { self.clone() } else { self.pad(-1, before, after, zero) };
            let mut shape = row.meta()?.shape.clone();
            let len = shape.last().ok_or_else(|| error!(Shape, "takes vectors, but got a number"));
            shape.push(*len?);
            Ok(row.unsqueeze(-2).masked(&meta.with_shape(shape).band(Self::eq, offset)?))
        })
    }

    /// This array where `mask` holds, and zero elsewhere.
    pub(crate) fn masked(&self, mask: &Self) -> Self {
        self.then(|meta| mask.select(self, Self::filled(&meta.with_shape(Shape::new()), 0.0)))
    }
}
