//! Linear algebra, as methods of [`Array`].
//!
//! A factorisation's value is a constant that a [routine](crate::graph::Routine) computes. It gets its
//! derivatives from one tangent rule, whose transpose is its adjoint. Rules are written in solves,
//! products and the factors themselves, so they serve any order.
//!
//! A member that cannot be factorised goes on as a harmless matrix, and its results are
//! [spoilt](Failures::spoil) at the end. So it cannot hang a library, nor reach the others' gradients.

mod determinant;
mod eigen;
mod exponential;
mod norms;
mod qr;
mod singular;
mod singularity;
mod solve;

use crate::array::Array;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::ops::Keep;
use crate::shape::Shape;
use crate::transform::Custom;

/// The tangents of results, from the arguments, the results and the arguments' tangents.
type Rule<const N: usize, const M: usize> =
    fn(&[Array; N], &[Array; M], &[Array; N]) -> Result<[Array; M]>;

/// Constant `values` as functions of `arguments`.
fn with_rule<const N: usize, const M: usize>(
    arguments: [Array; N],
    values: [Array; M],
    rule: Rule<N, M>,
) -> Result<[Array; M]> {
    Custom::new(|(_, values): &([Array; N], [Array; M])| values.clone())
        .tangent(move |saved, (tangents, _)| rule(&saved.argument.0, &saved.result, tangents))
        .call(&(arguments, values))
}

/// The members of a batch that have no result: a mask with two last axes of length 1.
#[derive(Clone)]
struct Failures(Array);

impl Failures {
    /// Those for which `mask` holds anywhere in its last two axes.
    fn any(mask: &Array) -> Self {
        Self(largest(&mask.cast(DType::F32)).cast(DType::Bool))
    }

    fn not_finite(matrices: &Array) -> Self {
        Self::any(&!matrices.is_finite())
    }

    fn or(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    /// Matrices with the identity in the place of those that failed.
    fn replace(&self, matrices: &Array) -> Array {
        self.0.select(identity(matrices), matrices)
    }

    /// The same, through which the spoilt cotangents of those still reach their matrices.
    fn withhold(&self, matrices: &Array) -> Array {
        matrices.refined(&self.replace(matrices))
    }

    /// NaN for those that failed, as is any derivative of theirs that is used.
    fn spoil(&self, results: &Array) -> Array {
        results.then(|meta| {
            let is_sound = (!&self.0).retyped(meta.ty.real());
            results * (&is_sound / is_sound.abs())
        })
    }
}

/// Matrices as floats, and their rows and columns.
fn floats(matrices: &Array) -> Result<(Array, usize, usize)> {
    let meta = matrices.meta()?;
    let (_, rows, columns) = meta.matrices()?;
    Ok((matrices.retyped(meta.ty.float()), rows, columns))
}

/// Square matrices as floats, and their rows.
fn square(matrices: &Array) -> Result<(Array, usize)> {
    let ((a, rows, columns), shape) = (floats(matrices)?, matrices.shape()?);
    ensure!(rows == columns, Shape, "takes square matrices, but got shape {shape:?}");
    Ok((a, rows))
}

/// The Hermitian part, `(A + Aᴴ) / 2`.
fn hermitian(matrices: &Array) -> Result<Array> {
    let half = 0.5 * square(matrices)?.0;
    Ok(half.adjoint() + half)
}

/// One matrix of this type and shape, with ones on its diagonal.
fn identity(like: &Array) -> Array {
    like.then(|meta| Array::from(meta.band(Array::eq, 0)).retyped(meta.ty))
}

/// Each matrix's diagonal as a row.
fn diagonal(matrices: &Array) -> Array {
    matrices.diagonal(0).unsqueeze(-2)
}

fn off_diagonal(matrices: &Array) -> Array {
    matrices.then(|meta| matrices.masked(&meta.band(Array::ne, 0).into()))
}

/// Matrices without the imaginary parts that rounding has left on their diagonals.
fn real_diagonal(matrices: &Array) -> Array {
    matrices.then(|meta| match meta.dtype().is_complex() {
        true => Array::from(meta.band(Array::eq, 0)).select(matrices.re(), matrices),
        false => matrices.clone(),
    })
}

/// Each real matrix's largest element, or 0 if it is empty, with two last axes of length 1.
fn largest(matrices: &Array) -> Array {
    matrices.then(|meta| {
        let mut kept = Shape::clone(&meta.shape);
        kept.iter_mut().rev().take(2).for_each(|len| *len = 1);
        matrices.peak(&kept)
    })
}

/// Constant matrices whose largest elements are near 1, so that a library's squares stay in range;
/// the powers of two that they were divided by; and those that are not finite.
fn normalized(matrices: &Array) -> Result<(Array, Array, Failures)> {
    let (a, is_single) = (matrices.stop_gradient(), matrices.dtype()?.real() == DType::F32);
    let (peak, reach) = (largest(&a.abs()), if is_single { 126.0 } else { 1022.0 });
    let failures = Failures(!peak.is_finite());
    let scale = failures.0.select(1.0, peak.log2().floor().clamp(-reach, reach).exp2());
    Ok((failures.replace(&(a / &scale)), scale, failures))
}

/// How near two of a row of eigenvalues or singular values are when rounding can have parted them.
/// `len` is the matrix's longer side.
fn resolution(values: &Array, len: usize) -> Result<Array> {
    let unit = 4.0 * (len as f64).sqrt() * values.dtype()?.epsilon();
    Ok(unit * largest(&values.stop_gradient().abs()))
}

/// `1 / gaps`, or NaN for a gap that may be zero. A zero cotangent beats it.
fn over(gaps: &Array, resolution: &Array) -> Array {
    gaps.abs().gt(resolution).select(gaps.recip(), f64::NAN)
}

/// For each unit column, the factor of modulus 1 that makes its first large element positive. That
/// gives a vector one phase, on every device and in a neighbourhood, which derivatives then follow.
fn phases(vectors: &Array) -> Result<Array> {
    let meta = vectors.meta()?;
    let (_, rows, _) = meta.matrices()?;
    if rows == 0 {
        return Ok(Array::scalar(1.0));
    }
    let sizes = vectors.stop_gradient().abs();
    let row = sizes.ge(0.99 * sizes.max_axes(Keep(-2))).argmax(-2);
    let is_chosen = Array::iota(rows, meta.device).unsqueeze(1).eq(row.unsqueeze(-2));
    Ok(vectors.masked(&is_chosen).sum_axes(Keep(-2)).sign().conj())
}
