//! Linear algebra
//!
//! Matrices are the last two axes, and leading axes are a batch. A diagonal's `offset` is 0 for the
//! main one, positive above it, and negative below.
//!
//! A right-hand side `b` of one axis is a vector. A matrix that is singular, not positive definite or
//! not finite gives NaN for that member alone.

use std::slice::from_ref;

use dualcast::Keep;

use crate::argument::{self, position};
use crate::array::{operation, operation_many, operations};
use crate::handle::{dc_array, dc_function};
use crate::status::dc_status;

operations! {
    /// The conjugate transpose of each matrix.
    dc_adjoint(x: dc_array) => x.get()?.adjoint();
    /// Each matrix with zeros above a diagonal.
    dc_tril(x: dc_array, offset: i64) => x.get()?.tril(position(offset));
    /// Each matrix with zeros below a diagonal.
    dc_triu(x: dc_array, offset: i64) => x.get()?.triu(position(offset));
    /// A diagonal of each matrix.
    dc_diagonal(x: dc_array, offset: i64) => x.get()?.diagonal(position(offset));
    /// For each vector along the last axis, the smallest square matrix that has it as a diagonal.
    dc_diag_embed(x: dc_array, offset: i64) => x.get()?.diag_embed(position(offset));
    /// The lower triangle L of each matrix's Hermitian part, which is L times its adjoint.
    dc_cholesky(a: dc_array) => a.get()?.cholesky();
    /// The solution x of `a` x = `b`.
    dc_solve(a: dc_array, b: dc_array) => a.get()?.solve(b.get()?);
    /// `dc_solve` with each matrix's lower triangle.
    dc_solve_lower(a: dc_array, b: dc_array) => a.get()?.solve_lower(b.get()?);
    /// `dc_solve` with each matrix's upper triangle.
    dc_solve_upper(a: dc_array, b: dc_array) => a.get()?.solve_upper(b.get()?);
    /// `dc_solve` with the matrix whose `dc_cholesky` is `factor`.
    dc_cholesky_solve(factor: dc_array, b: dc_array) => factor.get()?.cholesky_solve(b.get()?);
    /// The inverse of each matrix.
    dc_inv(a: dc_array) => a.get()?.inv();
    /// The determinant of each matrix.
    dc_det(a: dc_array) => a.get()?.det();
    /// For each matrix, the count of singular values that are not lost in rounding.
    dc_matrix_rank(a: dc_array) => a.get()?.matrix_rank();
    /// The pseudo-inverse of each matrix, at its `dc_matrix_rank`.
    dc_pinv(a: dc_array) => a.get()?.pinv();
    /// The shortest x that brings `a` x nearest to `b`.
    dc_lstsq(a: dc_array, b: dc_array) => a.get()?.lstsq(b.get()?);
    /// The exponential of each matrix.
    dc_expm(a: dc_array) => a.get()?.expm();
    /// Each matrix to an integer power, which may be negative.
    dc_matrix_power(a: dc_array, exponent: i64) => a.get()?.matrix_power(exponent);
    /// For each matrix, the largest sum of moduli in a column (`p` = 1) or in a row (infinity), or
    /// its largest singular value (2). A negative `p` gives the smallest.
    dc_matrix_norm(a: dc_array, p: f64) => a.get()?.matrix_norm(p);
}

/// The `p`-norm along some axes. `p` may be infinite, and 0 counts the elements that are not zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_vector_norm(
    x: dc_array,
    p: f64,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_vector_norm", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.vector_norm(p, Keep(axes)) } else { x.vector_norm(p, axes) })
    })
}

/// Writes 2 outputs: the sign of each determinant, and the logarithm of its modulus.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_slogdet(a: dc_array, outputs: *mut dc_array) -> dc_status {
    // SAFETY: the pointer rule.
    unsafe {
        operation_many("dc_slogdet", outputs, 2, || Ok(<[_; 2]>::from(a.get()?.slogdet()).into()))
    }
}

/// Writes 2 outputs: Q with orthonormal columns, and the upper triangle R, whose diagonal is real and
/// not negative.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_qr(a: dc_array, outputs: *mut dc_array) -> dc_status {
    // SAFETY: the pointer rule.
    unsafe { operation_many("dc_qr", outputs, 2, || Ok(<[_; 2]>::from(a.get()?.qr()).into())) }
}

/// Writes 2 outputs: the ascending eigenvalues of each matrix's Hermitian part, and its eigenvectors as
/// columns. The vectors of tied values have derivatives that are NaN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_eigh(a: dc_array, outputs: *mut dc_array) -> dc_status {
    // SAFETY: the pointer rule.
    unsafe { operation_many("dc_eigh", outputs, 2, || Ok(<[_; 2]>::from(a.get()?.eigh()).into())) }
}

/// Writes 3 outputs: U, the descending singular values, and the adjoint of V. There are as many values
/// as a matrix's shorter side is long.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_svd(a: dc_array, outputs: *mut dc_array) -> dc_status {
    // SAFETY: the pointer rule.
    unsafe { operation_many("dc_svd", outputs, 3, || Ok(<[_; 3]>::from(a.get()?.svd()).into())) }
}

/// Each matrix's Hermitian part with its eigenvalues mapped by `f`, which has one input and one output
/// and works on each value alone. First derivatives are right at tied values too.
#[unsafe(no_mangle)]
pub extern "C" fn dc_map_eigenvalues(a: dc_array, f: dc_function) -> dc_array {
    operation("dc_map_eigenvalues", || {
        let f = f.get()?;
        f.expect(1, 1)?;
        Ok(a.get()?.map_eigenvalues(|x| f.call(from_ref(x)).map(|mut y| y.remove(0)).into()))
    })
}
