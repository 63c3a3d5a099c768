//! The eigenvalues and eigenvectors of Hermitian matrices, and functions of those matrices.

use super::{
    Failures, diagonal, hermitian, largest, normalized, off_diagonal, over, phases, resolution,
    with_rule,
};
use crate::array::Array;
use crate::error::{Result, blaming, ensure};
use crate::graph::Routine;
use crate::transform::jvp;

/// The values as a row, and vectors of any phase.
fn decomposed(a: &Array) -> Result<([Array; 2], Failures)> {
    let (scaled, scale, failures) = normalized(a)?;
    // A Hermitian matrix's transpose is its conjugate.
    let [vectors, values] = scaled.conj().routine(Routine::Eigh)?;
    let failures = failures.or(&Failures::any(&values.is_nan()));
    let both = with_rule([a.clone()], [values * scale, vectors.transpose()], |_, [w, v], [da]| {
        let turned = v.adjoint().matmul(da.matmul(v));
        let mixing = over(&(w - w.transpose()), &resolution(w, v.meta()?.matrices()?.1)?);
        Ok([diagonal(&turned).re(), v.matmul(turned * off_diagonal(&mixing))])
    })?;
    Ok((both, failures))
}

/// The divided differences of a function between all pairs of a row of `points`, at which it has these
/// values and slopes. Between near points the quotient is mostly rounding, so the slopes stand in.
fn divided_differences(points: &Array, values: &Array, slopes: &Array) -> Result<Array> {
    let (run, rise) = (points - points.transpose(), values - values.transpose());
    let (mean, quotient) = (0.5 * slopes + 0.5 * slopes.transpose(), &rise / &run);
    let (unit, span) = (points.dtype()?.epsilon(), largest(&points.abs()));
    let sizes = values.abs() + points.abs().chain(slopes.abs());
    let miss = (&mean * &run - rise).abs();
    // The mean is as good as the quotient if it is within the quotient's rounding.
    let agrees = miss.le(4.0 * unit * (&sizes + sizes.transpose()));
    // A function may cancel within, and so round more. Between near points, a slope that keeps
    // rising or falling bounds the true quotient, so one beyond those bounds is such noise.
    let is_beyond = (&quotient - &mean).abs().gt(0.5 * (slopes - slopes.transpose()).abs());
    let is_near = run.abs().le(unit.sqrt() * &span);
    let is_noise =
        is_near & is_beyond & miss.le(unit.sqrt() * (largest(&sizes) + &span * mean.abs()));
    let is_mean =
        (agrees & sizes.is_finite() & sizes.transpose().is_finite()) | is_noise | run.eq(0);
    // Far apart, the mean agrees only by chance, and its own derivatives need not.
    let plain = (&is_mean & run.abs().le(unit.cbrt() * span)).select(&mean, &quotient);
    Ok(plain.refined(&is_mean.select(mean, quotient)))
}

impl Array {
    /// The ascending eigenvalues of each matrix's Hermitian part, and its eigenvectors as columns.
    /// Vectors that nothing uses are not computed. A matrix that is not finite gives NaN.
    ///
    /// In each vector, the first element that is within 1% of the largest is real and positive. The
    /// vectors of values that tie, to within rounding, have derivatives that are NaN. For a function
    /// of the matrix, use [`map_eigenvalues`](Self::map_eigenvalues).
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (values, vectors) = Array::new([3.0, 0.0, 0.0, 1.0], [2, 2]).eigh();
    /// assert_eq!(values.to_vec::<f64>()?, [1.0, 3.0]);
    /// assert_eq!(vectors.to_vec::<f64>()?, [0.0, 1.0, 1.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn eigh(&self) -> (Self, Self) {
        Self::operations("eigh", [self], |_| {
            let ([values, vectors], failures) = decomposed(&hermitian(self)?)?;
            Ok([
                failures.spoil(&values).squeeze(-2),
                failures.spoil(&(phases(&vectors)? * vectors)),
            ])
        })
        .into()
    }

    /// `V·f(Λ)·Vᴴ`, from the [eigenvalues and vectors](Self::eigh) of each matrix's Hermitian part.
    ///
    /// `f` must work on each value alone. It may return complex numbers, and capture arrays that are
    /// being differentiated. First derivatives are right at tied values too. Higher ones are NaN there,
    /// and near a tie lose about as many digits as the values share.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let corner = |a: &Array| a.map_eigenvalues(|x| x.sqrt()).slice((0, 1));
    /// let slope = grad(corner, &Array::new([4.0, 0.0, 0.0, 4.0], [2, 2]))?;
    /// assert_eq!(slope.to_vec::<f64>()?, [0.0, 0.125, 0.125, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn map_eigenvalues(&self, f: impl FnOnce(&Self) -> Self) -> Self {
        Self::operation("map_eigenvalues", [self], |_| {
            let a = hermitian(self)?;
            let ([w, v], failures) = decomposed(&a)?;
            let points = w.squeeze(-2);
            let (values, slopes) = jvp(|x| blaming(None, || f(x)), &points, &points.ones_like())?;
            let (own, given) = (points.shape()?, values.shape()?);
            ensure!(own == given, Shape, "the function made shape {given:?} of shape {own:?}");
            let [y, slopes] = [values, slopes].map(|x| x.unsqueeze(-2));
            let y = y.retyped(y.meta()?.ty.promote(w.meta()?.ty));
            let value = (&v * &y).matmul(v.adjoint()).stop_gradient();
            let [mapped] = with_rule([a, y, slopes, w, v], [value], |saved, _, [da, dy, ..]| {
                // Daleckii and Krein's formula. On the diagonal, `dy` has the slope's share.
                let [_, y, slopes, w, v] = saved;
                let weights = off_diagonal(&divided_differences(w, y, slopes)?);
                let turned = v.adjoint().matmul(da.matmul(v));
                Ok([(v.matmul(turned * weights) + v * dy).matmul(v.adjoint())])
            })?;
            Ok(failures.spoil(&mapped))
        })
    }
}
