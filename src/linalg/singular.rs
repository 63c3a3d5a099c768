//! The singular value decomposition, and the rank, pseudo-inverse and least squares that it gives.

use super::solve::with_sides;
use super::{
    Failures, diagonal, floats, normalized, off_diagonal, over, phases, qr, resolution, with_rule,
};
use crate::array::Array;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::Routine;

/// The constants `U`, the values as a row, and `V`.
fn decomposed(a: &Array) -> Result<([Array; 3], Failures)> {
    let (_, rows, columns) = a.meta()?.matrices()?;
    if rows < columns {
        let ([v, s, u], failures) = decomposed(&a.adjoint())?;
        return Ok(([u, s, v], failures));
    }
    if rows > columns {
        let ([q, r], failures) = qr::factors(a)?;
        let ([u, s, v], others) = decomposed(&r)?;
        return Ok(([q.matmul(u), s, v], failures.or(&others)));
    }
    let (scaled, scale, failures) = normalized(a)?;
    let [u, s, v] = scaled.transpose().routine(Routine::Svd)?;
    let failures = failures.or(&Failures::any(&s.is_nan()));
    Ok(([u.transpose(), s * scale, v.transpose()], failures))
}

/// The Hermitian part of `Uᴴ·dA·V` turns `U` and `V` together, and its skew part turns them apart.
fn tangents([a]: &[Array; 1], [u, s, v]: &[Array; 3], [da]: &[Array; 1]) -> Result<[Array; 3]> {
    let (_, rows, columns) = a.meta()?.matrices()?;
    let (noise, across) = (resolution(s, rows.max(columns))?, da.matmul(v));
    let turned = u.adjoint().matmul(&across);
    let together = (&turned + turned.adjoint()) * off_diagonal(&over(&(s - s.transpose()), &noise));
    let sums = over(&(s + s.transpose()), &noise);
    let sums = if a.dtype()?.is_complex() { sums } else { off_diagonal(&sums) };
    let apart = (&turned - turned.adjoint()) * sums;
    let (mut du, mut dv) =
        (u.matmul(0.5 * (&together + &apart)), v.matmul(0.5 * (together - apart)));
    // The longer vectors can also leave their span.
    if rows > columns {
        du += (across - u.matmul(&turned)) * over(s, &noise);
    } else if rows < columns {
        dv += (da.adjoint().matmul(u) - v.matmul(turned.adjoint())) * over(s, &noise);
    }
    Ok([du, diagonal(&turned).re(), dv])
}

/// Matrices' constant pseudo-inverses, as `V·diag(weights)·Uᴴ`.
struct Inverse {
    u: Array,
    weights: Array,
    v: Array,
    is_kept: Array,
    failures: Failures,
}

impl Inverse {
    fn of(matrices: &Array) -> Result<Self> {
        let (a, rows, columns) = floats(matrices)?;
        let ([u, s, v], failures) = decomposed(&a)?;
        let is_kept = s.gt(resolution(&s, rows.max(columns))?);
        Ok(Self { u, weights: s.recip().masked(&is_kept), v, is_kept, failures })
    }

    /// With Golub and Pereyra's derivative, which holds at a constant rank and needs no gaps.
    fn as_function_of(&self, a: &Array) -> Result<Array> {
        let value = (&self.v * &self.weights).matmul(self.u.adjoint());
        let [inverse] = with_rule([self.failures.withhold(a)], [value], |[a], [p], [da]| {
            let (_, rows, columns) = a.meta()?.matrices()?;
            // The products are ordered for a tall matrix, so that none has its longer side twice.
            let tall = |x: &Array| if rows < columns { x.adjoint() } else { x.clone() };
            let [a, p, da] = [a, p, da].map(tall);
            let (projection, dah) = (p.matmul(&a), da.adjoint());
            let beyond = p.matmul(p.adjoint()).matmul(&dah - dah.matmul(&a).matmul(&p));
            let within = dah.matmul(p.adjoint());
            let factor = &within - projection.matmul(&within) - p.matmul(&da);
            Ok([tall(&(factor.matmul(&p) + beyond))])
        })?;
        Ok(inverse)
    }
}

impl Array {
    /// `U`, the descending singular values and `Vᴴ`, with each matrix equal to `U·diag(s)·Vᴴ`. There
    /// are as many values as its shorter side is long: pad it with zeros to a square for all vectors.
    ///
    /// Unused vectors, the phases of `V`'s columns, ties and matrices that are not finite are as for
    /// [`eigh`](Self::eigh).
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (u, s, vh) = Array::new([0.0, -2.0], [1, 2]).svd();
    /// assert_eq!((u.item::<f64>()?, s.item::<f64>()?), (-1.0, 2.0));
    /// assert_eq!(vh.to_vec::<f64>()?, [0.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn svd(&self) -> (Self, Self, Self) {
        Self::operations("svd", [self], |_| {
            let (a, ..) = floats(self)?;
            let (values, failures) = decomposed(&a)?;
            let [u, s, v] = with_rule([a], values, tangents)?;
            let phases = phases(&v)?;
            let [u, s, v] = [u * &phases, s, v * phases].map(|factor| failures.spoil(&factor));
            Ok([u, s.squeeze(-2), v.adjoint()])
        })
        .into()
    }

    /// For each matrix, the `I64` count of singular values above `4·√n·ε` of the largest, where `n` is
    /// its longer side. It is −1 for a matrix that is not finite.
    #[track_caller]
    pub fn matrix_rank(&self) -> Self {
        Self::operation("matrix_rank", [self], |_| {
            let Inverse { is_kept, failures, .. } = Inverse::of(self)?;
            let ranks = is_kept.cast(DType::I64).sum_axes(-1);
            Ok(failures.0.squeeze(-1).select(-1, ranks).squeeze(-1))
        })
    }

    /// The pseudo-inverse of each matrix, at its [`matrix_rank`](Self::matrix_rank). Derivatives are
    /// those at that rank, and are right at tied singular values.
    #[track_caller]
    pub fn pinv(&self) -> Self {
        Self::operation("pinv", [self], |_| {
            let inverse = Inverse::of(self)?;
            Ok(inverse.failures.spoil(&inverse.as_function_of(&floats(self)?.0)?))
        })
    }

    /// The shortest `x` that minimises `|A·x − b|`: [`pinv`](Self::pinv) times `b`, with the shapes of
    /// [`solve`](Self::solve).
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (ones, b) = (Array::new([1.0; 4], [4, 1]), Array::new([1.0, 2.0, 3.0, 6.0], [4]));
    /// assert!((ones.lstsq(&b).item::<f64>()? - 3.0).abs() < 1e-14);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn lstsq(&self, b: impl Into<Self>) -> Self {
        let b = b.into();
        Self::operation("lstsq", [self, &b], |_| {
            with_sides(self, &b, |a, b| {
                let inverse @ Inverse { u, weights, v, failures, .. } = &Inverse::of(a)?;
                // Factor by factor, the residual stays small however ill-conditioned the matrix is.
                let stable = (v * weights).matmul(u.adjoint().matmul(b.stop_gradient()));
                Ok(failures.spoil(&inverse.as_function_of(a)?.matmul(b).refined(&stable)))
            })
        })
    }
}
