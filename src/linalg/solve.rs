//! Linear systems, and the Cholesky and LU factors that solve them.

use super::{
    Failures, diagonal, hermitian, identity, real_diagonal, singularity, square, with_rule,
};
use crate::array::Array;
use crate::error::{Result, ensure};
use crate::graph::{Form, Routine, Solve};
use crate::ops::common_meta;

/// Matrices that can be solved with, as the operands of [`Routine::Solve`].
pub(super) struct System(Form, Vec<Array>);

impl System {
    /// Lower triangles without a zero on their diagonal.
    fn lower(triangles: &Array) -> Self {
        Self(Form::Lower, vec![triangles.stop_gradient().transpose(), triangles.clone()])
    }

    /// `A⁻¹·B`.
    pub fn left(&self, b: &Array) -> Result<Array> {
        Ok(b.transpose().solved(Solve { form: self.0, transposed: false }, &self.1)?.transpose())
    }

    /// `B·A⁻¹`.
    fn right(&self, b: &Array) -> Result<Array> {
        b.solved(Solve { form: self.0, transposed: true }, &self.1)
    }

    /// `A⁻ᴴ·B`.
    pub fn left_adjoint(&self, b: &Array) -> Result<Array> {
        Ok(self.right(&b.adjoint())?.adjoint())
    }
}

/// The lower triangles of square matrices, and those that are singular or not finite.
pub(super) fn triangular(a: &Array) -> (System, Failures) {
    let lower = a.tril(0);
    let failures = Failures::any(&diagonal(a).eq(0)).or(&Failures::not_finite(&lower));
    let factor = failures.replace(&lower.stop_gradient()).transpose();
    (System(Form::Lower, vec![factor, lower]), failures)
}

/// The constant factors of square matrices, with their rows swapped.
pub(super) struct Lu {
    packed: Array,
    /// As a row.
    pub pivots: Array,
    /// As [`Routine::Lu`] gives them.
    pub swaps: Array,
    pub singular: Failures,
    pub not_finite: Failures,
}

impl Lu {
    pub fn of(a: &Array) -> Result<Self> {
        let [columns, swaps] = a.stop_gradient().transpose().routine(Routine::Lu)?;
        let (packed, pivots) = (columns.transpose(), diagonal(&columns));
        let system = System(Form::Lu, vec![columns, swaps.clone(), a.stop_gradient()]);
        let singular = singularity::by_lu(&a.stop_gradient(), &packed, &system)?;
        Ok(Self { packed, pivots, swaps, singular, not_finite: Failures::not_finite(a) })
    }
}

/// `A⁻¹·B`, of one type and device.
fn general(a: &Array, b: &Array) -> Result<Array> {
    let Lu { packed, pivots, swaps, singular, not_finite } = Lu::of(a)?;
    let failures = singular.or(&not_finite).or(&Failures::not_finite(&pivots));
    let system = System(Form::Lu, vec![failures.replace(&packed).transpose(), swaps, a.clone()]);
    Ok(failures.spoil(&system.left(b)?))
}

/// Runs `solve` on matrices and right-hand sides of one type, of which a vector is one column.
pub(super) fn with_sides(
    a: &Array,
    b: &Array,
    solve: impl FnOnce(&Array, &Array) -> Result<Array>,
) -> Result<Array> {
    let (left, right) = (a.meta()?, b.meta()?);
    let ((_, rows, _), own, given) = (left.matrices()?, &left.shape, &right.shape);
    ensure!(
        given.get(given.len().saturating_sub(2)) == Some(&rows),
        Shape,
        "matrices of shape {own:?} need right-hand sides of {rows} rows, but got shape {given:?}"
    );
    let ty = common_meta(&[left, right])?.ty.float();
    let (a, b) = (a.retyped(ty), b.retyped(ty));
    if given.len() == 1 { Ok(solve(&a, &b.unsqueeze(1))?.squeeze(-1)) } else { solve(&a, &b) }
}

impl Array {
    /// The lower triangle `L` with `L·Lᴴ = A`, for the Hermitian part `A` of each matrix.
    ///
    /// A matrix that is not positive definite, to within rounding, gives NaN.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let l = Array::new([4.0, 2.0, 2.0, 10.0], [2, 2]).cholesky();
    /// assert_eq!(l.to_vec::<f64>()?, [2.0, 0.0, 1.0, 3.0]);
    /// assert_eq!(l.cholesky_solve(Array::new([6.0, 12.0], [2])).to_vec::<f64>()?, [1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cholesky(&self) -> Self {
        Self::operation("cholesky", [self], |_| {
            let a = hermitian(self)?;
            // A Hermitian matrix's transpose is its conjugate.
            let fixed = a.stop_gradient().conj();
            let [columns] = fixed.routine(Routine::Cholesky)?;
            let sizes = diagonal(&self.stop_gradient()).retyped(a.meta()?.ty).re().abs();
            let system = System(Form::Lower, vec![columns.clone(), columns.transpose()]);
            let failures = singularity::by_cholesky(&sizes, &columns, &system)?;
            let lower = failures.replace(&real_diagonal(&columns.transpose().tril(0)));
            let [lower] = with_rule([a], [lower], |_, [l], [da]| {
                // dL = L·Φ(L⁻¹·dA·L⁻ᴴ), where Φ keeps the lower triangle and half of the diagonal.
                let inner = upper_solution(l, &System::lower(l).left(da)?.adjoint())?.adjoint();
                Ok([lower_product(l, &(inner.tril(0) * (1.0 - 0.5 * identity(l).re())))?.tril(0)])
            })?;
            Ok(failures.spoil(&lower))
        })
    }

    /// `A⁻¹·b`, by elimination with partial pivoting. A `b` of one axis is a vector, and any other
    /// holds matrices, whose leading axes broadcast with this array's.
    ///
    /// A matrix that is singular, to within rounding, gives NaN.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let a = Array::new([0.0, 2.0, 4.0, 1.0], [2, 2]);
    /// assert_eq!(a.solve(Array::new([2.0, 9.0], [2])).to_vec::<f64>()?, [2.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn solve(&self, b: impl Into<Self>) -> Self {
        let b = b.into();
        Self::operation("solve", [self, &b], |_| {
            with_sides(self, &b, |a, b| general(&square(a)?.0, b))
        })
    }

    /// [`solve`](Self::solve) with each matrix's lower triangle. The rest is ignored.
    #[track_caller]
    pub fn solve_lower(&self, b: impl Into<Self>) -> Self {
        let b = b.into();
        Self::operation("solve_lower", [self, &b], |_| {
            with_sides(self, &b, |a, b| {
                let (system, failures) = triangular(&square(a)?.0);
                Ok(failures.spoil(&system.left(b)?))
            })
        })
    }

    /// [`solve`](Self::solve) with each matrix's upper triangle. The rest is ignored.
    #[track_caller]
    pub fn solve_upper(&self, b: impl Into<Self>) -> Self {
        let b = b.into();
        Self::operation("solve_upper", [self, &b], |_| {
            with_sides(self, &b, |a, b| {
                let (system, failures) = triangular(&square(a)?.0.transpose());
                Ok(failures.spoil(&system.right(&b.transpose())?.transpose()))
            })
        })
    }

    /// [`solve`](Self::solve) with `L·Lᴴ`, where `L` is each matrix's lower triangle, as
    /// [`cholesky`](Self::cholesky) gives it.
    #[track_caller]
    pub fn cholesky_solve(&self, b: impl Into<Self>) -> Self {
        let b = b.into();
        Self::operation("cholesky_solve", [self, &b], |_| {
            with_sides(self, &b, |a, b| {
                let (system, failures) = triangular(&square(a)?.0);
                Ok(failures.spoil(&system.left_adjoint(&system.left(b)?)?))
            })
        })
    }

    /// The inverse of each matrix, or NaN as for [`solve`](Self::solve).
    #[track_caller]
    pub fn inv(&self) -> Self {
        Self::operation("inv", [self], |_| {
            let (a, _) = square(self)?;
            general(&a, &identity(&a))
        })
    }
}

/// Large triangles are cut in halves, to skip their zero quarters here and in the adjoint. Joining smaller
/// blocks would cost more than it saves.
const MIN_SPLIT: usize = 1024;

/// The upper triangle of `L⁻¹·B`, with anything below it.
fn upper_solution(l: &Array, b: &Array) -> Result<Array> {
    let len = square(l)?.1;
    if len < MIN_SPLIT {
        return System::lower(l).left(b);
    }
    let block = |x: &Array| x.slice_axis(-2, ..len / 2).slice_axis(-1, ..len / 2);
    let corner = System::lower(&block(l)).left(&block(b))?;
    let right = System::lower(l).left(&b.slice_axis(-1, len / 2..))?;
    Ok(Array::concat(&[corner.pad(-2, 0, len - len / 2, 0), right], -1))
}

/// The product of two lower triangular matrices.
fn lower_product(a: &Array, b: &Array) -> Result<Array> {
    let len = square(a)?.1;
    if len < MIN_SPLIT {
        return Ok(a.matmul(b));
    }
    let (first, rest) = (0..len / 2, len / 2..len);
    let corner = |part: &std::ops::Range<usize>| {
        let block = |x: &Array| x.slice_axis(-2, part.clone()).slice_axis(-1, part.clone());
        block(a).matmul(block(b))
    };
    let below = a.slice_axis(-2, rest.clone()).matmul(b.slice_axis(-1, first.clone()));
    let bottom = Array::concat(&[below, corner(&rest)], -1);
    Ok(Array::concat(&[corner(&first).pad(-1, 0, rest.len(), 0), bottom], -2))
}
