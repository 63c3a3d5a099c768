//! Linear algebra
//!
//! Matrices are the last two axes, and leading axes are a batch. A diagonal's `offset` is 0 for the
//! main one, positive above it, and negative below.

use crate::argument::position;
use crate::array::operations;
use crate::handle::dc_array;

operations! {
    /// The conjugate transpose of each matrix.
    dc_adjoint(x: dc_array) => x.get()?.adjoint();
    /// Each matrix with zeros above a diagonal.
    dc_tril(x: dc_array, offset: i64) => x.get()?.tril(position(offset));
    /// Each matrix with zeros below a diagonal.
    dc_triu(x: dc_array, offset: i64) => x.get()?.triu(position(offset));
    /// A diagonal of each matrix.
    dc_diagonal(x: dc_array, offset: i64) => x.get()?.diagonal(position(offset));
    /// For each vector along the last axis, the least square matrix that has it as a diagonal.
    dc_diag_embed(x: dc_array, offset: i64) => x.get()?.diag_embed(position(offset));
}
