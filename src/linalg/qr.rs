//! The QR factorisation.

use super::solve::triangular;
use super::{Failures, diagonal, floats, identity, normalized, real_diagonal, with_rule};
use crate::array::Array;
use crate::error::Result;
use crate::graph::Routine;

/// The constant factors of matrices with no fewer rows than columns, and those that are not finite.
pub(super) fn factors(a: &Array) -> Result<([Array; 2], Failures)> {
    let (scaled, scale, failures) = normalized(a)?;
    let [q, r] = scaled.transpose().routine(Routine::Qr)?;
    let pivots = diagonal(&r);
    let signs = pivots.eq(0).select(1, pivots.sign());
    let r = real_diagonal(&(r.transpose() * (scale * signs.adjoint())).triu(0));
    Ok(([q.transpose() * signs, r], failures))
}

/// With `C = dA·R⁻¹`, `Qᴴ·C` is the sum of `Qᴴ·dQ`, which is skew, and of `dR·R⁻¹`, which is upper
/// triangular with a real diagonal.
fn tangents(_: &[Array; 1], [q, r]: &[Array; 2], [da]: &[Array; 1]) -> Result<[Array; 2]> {
    let (system, singular) = triangular(&r.adjoint());
    let c = singular.spoil(&system.left(&da.adjoint())?.adjoint());
    let both = q.adjoint().matmul(&c);
    let upper = (both.adjoint() + both).triu(0) * (1.0 - 0.5 * identity(r).re());
    Ok([c - q.matmul(&upper), upper.matmul(r).triu(0)])
}

impl Array {
    /// `Q` with orthonormal columns and the upper triangle `R`, whose product is each matrix. They
    /// share the shorter of its sides, and `R`'s diagonal is real and not negative.
    ///
    /// Derivatives need the first columns, as many as `Q` has, to be independent.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (q, r) = Array::new([0.0, -2.0], [2, 1]).qr();
    /// assert_eq!((q.to_vec::<f64>()?, r.to_vec::<f64>()?), (vec![0.0, -1.0], vec![2.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn qr(&self) -> (Self, Self) {
        Self::operations("qr", [self], |_| {
            let (a, rows, columns) = floats(self)?;
            let failures = Failures::not_finite(&a);
            let a = failures.withhold(&a);
            let first = a.slice_axis(-1, ..rows.min(columns));
            let (values, _) = factors(&first)?;
            let [q, mut r] = with_rule([first], values, tangents)?;
            if columns > rows {
                r = Self::concat(&[r, q.adjoint().matmul(a.slice_axis(-1, rows..))], -1);
            }
            Ok([q, r].map(|factor| failures.spoil(&factor)))
        })
        .into()
    }
}
