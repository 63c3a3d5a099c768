//! The factorisations, solves and sorts that a back end has a library or a kernel for.
//!
//! Every operand and result is a batch of matrices under the same leading axes. They are
//! *column-major*, as LAPACK's: the last two axes are a matrix's columns and then its rows.

use smallvec::{SmallVec, smallvec};

use crate::dtype::DType;

/// The most rows of a matrix, or elements of a sort, for which the planner writes scalar code.
const MAX_UNROLLED: usize = 6;

/// A member whose factorisation fails gets NaN as the first element of its values, or else of its
/// first result. But `Lu` leaves a zero pivot. What lies outside a triangular result is undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Routine {
    /// The lower factor, from the lower triangle.
    Cholesky,
    /// `L` without its unit diagonal below `U`, and the *pivots*: for each row in turn, the row that
    /// it was swapped with, counted from 1.
    Lu,
    /// `Q` and the square `R` of a matrix with no fewer rows than columns.
    Qr,
    /// The vectors and the ascending values, from the lower triangle of a finite matrix.
    Eigh,
    /// `U`, the descending values and `V` of a finite square matrix.
    Svd,
    /// From right-hand sides and the factors. One more operand, the row-major matrix itself, only
    /// carries derivatives, and the planner drops it.
    Solve(Solve),
    /// One column in stable order, and the positions that it came from. Zeros tie, as do NaNs, which come last.
    Sort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Solve {
    pub form: Form,
    /// Whether the matrix is transposed, without conjugating it.
    pub transposed: bool,
}

/// How a solve's matrix is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// As a lower triangle.
    Lower,
    /// As the results of [`Routine::Lu`].
    Lu,
}

/// One member's type, columns and rows.
pub(crate) type Member = (DType, [usize; 2]);

impl Routine {
    /// The operands that a back end gets, given the first.
    pub fn operands(self, first @ (dtype, [_, rows]): Member) -> SmallVec<[Member; 3]> {
        let (square, pivots) = ((dtype, [rows, rows]), (DType::I64, [1, rows]));
        match self {
            Self::Solve(Solve { form: Form::Lower, .. }) => smallvec![first, square],
            Self::Solve(Solve { form: Form::Lu, .. }) => smallvec![first, square, pivots],
            _ => smallvec![first],
        }
    }

    /// The results, given the first operand.
    pub fn results(self, first @ (dtype, [columns, rows]): Member) -> SmallVec<[Member; 3]> {
        let (values, positions) = ((dtype.real(), [1, rows]), (DType::I64, [1, rows]));
        match self {
            Self::Cholesky | Self::Solve(_) => smallvec![first],
            Self::Lu | Self::Sort => smallvec![first, positions],
            Self::Qr => smallvec![first, (dtype, [columns, columns])],
            Self::Eigh => smallvec![first, values],
            Self::Svd => smallvec![first, values, first],
        }
    }

    /// Whether a back end computes the first result over the first operand.
    pub fn is_in_place(self) -> bool {
        !matches!(self, Self::Svd | Self::Sort)
    }

    /// Whether the planner makes scalar code of it, which fuses with the work around it.
    pub fn unrolls(self, rows: usize) -> bool {
        rows <= MAX_UNROLLED && !matches!(self, Self::Eigh | Self::Svd)
    }
}

impl super::Meta {
    /// One matrix of this column-major batch.
    pub fn member(&self) -> Member {
        (self.dtype(), *self.shape.last_chunk().expect("a routine takes matrices"))
    }
}
