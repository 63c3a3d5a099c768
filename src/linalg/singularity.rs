//! Tells a singular matrix from its factors, in which rounding has seldom left a zero.
//!
//! A pivot may be no more than the noise of the terms that cancelled in it. But that noise can also come
//! from earlier pivots, so from three rows on, a solve probes the condition too. Both tests are blind
//! to the scales of rows and columns.

use super::solve::System;
use super::{Failures, diagonal};
use crate::array::Array;
use crate::error::Result;
use crate::ops::Keep;

/// A pivot is lost if it is within this many roundings of the terms that cancelled in it.
const ROUNDINGS: f64 = 4.0;

/// A column that no structured matrix is likely to be blind to, with these sizes.
fn probe(sizes: &Array) -> Result<Option<Array>> {
    let meta = sizes.meta()?;
    let rows = meta.matrices()?.1;
    let turns =
        (Array::iota(rows, meta.device) + 1).abs2().retyped(meta.ty) * 0.618_033_988_749_895;
    Ok((rows > 2).then(|| (&turns - turns.floor() - 0.5).unsqueeze(1) * sizes))
}

fn total(x: &Array) -> Array {
    x.sum_axes(Keep([-2, -1]))
}

/// Of constant matrices, their packed LU factors, and the system of those.
pub(super) fn by_lu(a: &Array, packed: &Array, system: &System) -> Result<Failures> {
    let (unit, sizes) = (a.dtype()?.epsilon(), a.abs());
    let noise = ROUNDINGS * unit * (packed.transpose() * packed).abs().triu(1).sum_axes(Keep(-2));
    let lost = Failures::any(&(diagonal(packed).abs().le(&noise) & noise.is_finite()));
    let Some(probe) = probe(&sizes.sum_axes(Keep(-1)))? else { return Ok(lost) };
    // To first order, rounding the matrix can move the sum of the solution's moduli by this much.
    let x = system.left(&probe.retyped(a.meta()?.ty))?;
    let change =
        unit * total(&(system.left_adjoint(&x.sign())?.abs() * sizes * x.abs().transpose()));
    Ok(lost.or(&Failures(change.gt(total(&x.abs())) & change.is_finite())))
}

/// Of the diagonals of Hermitian matrices, their Cholesky factors, and the system of those.
pub(super) fn by_cholesky(sizes: &Array, lower: &Array, system: &System) -> Result<Failures> {
    let noise = ROUNDINGS * sizes.dtype()?.epsilon() * sizes;
    let lost = Failures::any(&!diagonal(lower).abs2().gt(&noise));
    let Some(probe) = probe(&sizes.sqrt().transpose())? else { return Ok(lost) };
    // `xᴴ·A·x` is the squared norm of `half`.
    let half = system.left(&probe.retyped(lower.meta()?.ty))?;
    let x = system.left_adjoint(&half)?;
    Ok(lost.or(&Failures(total(&(noise.transpose() * x.abs2())).gt(total(&half.abs2())))))
}
