//! Determinants.

use super::solve::Lu;
use super::{square, with_rule};
use crate::array::Array;
use crate::error::Result;
use crate::ops::{Keep, broadcast_slice};
use crate::scalar::Var;

/// The most rows for which derivatives come from the expansion by minors, which is a polynomial.
const MAX_EXPANDED: usize = 4;

impl Lu {
    /// The pivots, each negated if it was swapped into place.
    fn signed_pivots(&self) -> Result<Array> {
        let meta = self.swaps.meta()?;
        let stays = self.swaps.eq(Array::iota(meta.matrices()?.2, meta.device) + 1);
        Ok(stays.select(&self.pivots, -&self.pivots))
    }
}

/// `tr(B·dA)`, with two last axes of length 1.
fn trace_of_product(b: &Array, da: &Array) -> Array {
    (b.transpose() * da).sum_axes(Keep([-2, -1]))
}

/// The determinant of these columns of the last rows.
fn minor<'t>(elements: &[Var<'t>], len: usize, columns: &[usize]) -> Var<'t> {
    let row = &elements[(len - columns.len()) * len..];
    let term = |at: usize| match [&columns[..at], &columns[at + 1..]].concat()[..] {
        [] => row[columns[at]],
        ref others => row[columns[at]] * minor(elements, len, others),
    };
    (1..columns.len())
        .fold(term(0), |sum, at| if at % 2 == 0 { sum + term(at) } else { sum - term(at) })
}

/// One product for each matrix, of numbers whose modulus is 1. Real ones need only be counted.
fn product_of_signs(signs: &Array) -> Result<Array> {
    if signs.dtype()?.is_complex() {
        return Ok(signs.prod_axes(Keep(-1)));
    }
    let flips = (0.5 - 0.5 * signs).sum_axes(Keep(-1));
    Ok(1.0 - 2.0 * (&flips - 2.0 * (0.5 * &flips).floor()))
}

impl Array {
    /// The determinant of each matrix. It is 0 for one that [`solve`](Self::solve) finds singular,
    /// where its derivatives are right for up to 4 rows, and NaN for more.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let a = Array::new([1.0, 2.0, 2.0, 4.0], [2, 2]);
    /// let (det, cofactors) = value_and_grad(|a| a.det(), &a)?;
    /// assert_eq!((det.item::<f64>()?, cofactors.to_vec::<f64>()?), (0.0, vec![4.0, -2.0, -2.0, 1.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn det(&self) -> Self {
        Self::operation("det", [self], |_| {
            let (a, len) = square(self)?;
            let lu = Lu::of(&a)?;
            let value = lu.signed_pivots()?.prod_axes(Keep(-1)).masked(&!&lu.singular.0);
            let det = if (1..=MAX_EXPANDED).contains(&len) {
                let one = |at: usize| at..at + 1;
                let element = |at| a.slice_axis(-2, one(at / len)).slice_axis(-1, one(at % len));
                let elements: Vec<Self> = (0..len * len).map(element).collect();
                let all: Vec<usize> = (0..len).collect();
                broadcast_slice(&elements, |x| vec![minor(x, len, &all)])?[0].refined(&value)
            } else {
                let [det] = with_rule([a], [value], |[a], [det], [da]| {
                    Ok([trace_of_product(&(det * a.inv()), da)])
                })?;
                det
            };
            Ok(lu.not_finite.spoil(&det).squeeze(-1).squeeze(-1))
        })
    }

    /// The sign of each [determinant](Self::det) and the logarithm of its modulus, which does not
    /// overflow. A singular matrix gives 0 and −∞, and derivatives that are NaN.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (sign, log) = Array::new([0.0, 1e300, 1e300, 0.0], [2, 2]).slogdet();
    /// assert_eq!((sign.item::<f64>()?, log.item::<f64>()?.round()), (-1.0, 1382.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn slogdet(&self) -> (Self, Self) {
        Self::operations("slogdet", [self], |_| {
            let (a, _) = square(self)?;
            let lu = Lu::of(&a)?;
            let (pivots, is_singular) = (lu.signed_pivots()?, &lu.singular.0);
            let sign = product_of_signs(&pivots.sign())?.masked(&!is_singular);
            let log = is_singular.select(f64::NEG_INFINITY, pivots.abs().ln().sum_axes(Keep(-1)));
            let both = with_rule([a], [sign, log], |[a], [sign, _], [da]| {
                let change = trace_of_product(&a.inv(), da);
                let turn = match sign.dtype()?.is_complex() {
                    true => sign * change.re().zeros_like().with_im(change.im()),
                    false => sign.zeros_like(),
                };
                Ok([turn, change.re()])
            })?;
            Ok(both.map(|x| lu.not_finite.spoil(&x).squeeze(-1).squeeze(-1)))
        })
        .into()
    }
}
