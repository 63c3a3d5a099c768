//! Finds an event within the step that crossed it.

use super::Field;
use super::stepper::Piece;
use crate::error::ensure;
use crate::solve::Linear;
use crate::{Array, IntoTree, Result, TracedFn, Tree, Unravel, iterate};

pub(super) fn flattened<Y: Tree, E: IntoTree<Tree = Array>>(
    event: impl FnOnce(&Array, &Y) -> E,
    like: &(Array, Array),
    unravel: &Unravel<Y>,
) -> Result<Field> {
    let flat = |(t, y): &(Array, Array)| {
        let level = event(t, &unravel.call(y)?).into_tree()?;
        let (shape, dtype) = (level.shape()?, level.dtype()?);
        ensure!(shape.is_empty(), Shape, "an event must be one number, but has shape {shape:?}");
        ensure!(
            dtype.is_float() && !dtype.is_complex(),
            Type,
            "an event must be a real number that changes its sign, but is {dtype}"
        );
        Ok(level.convert_like(y))
    };
    TracedFn::new(flat, like)
}

/// The time within `piece` at which `event` is zero, by bisection, if it `has_crossed`.
pub(super) fn locate(event: &Field, piece: &Piece, has_crossed: &Array) -> Result<Array> {
    let level = |time: &Array| event.call(&(time.clone(), piece.at(time)));
    let before = level(&piece.start)?.sign();
    let halve = |(time, reach): &(Array, Array)| {
        let middle = time + 0.5 * reach;
        Ok(((level(&middle)? * &before).gt(0.0).select(middle, time), 0.5 * reach))
    };
    let (time, reach) = iterate(
        f64::MANTISSA_DIGITS as usize,
        halve,
        &(piece.start.clone(), piece.length.clone()),
    )?;
    let time = (time + reach).unsqueeze(0);
    let residual = |time: &Array| Ok(has_crossed.select(level(&time.squeeze(0))?, time));
    Ok(Linear::dense().attach(TracedFn::new(residual, &time)?, None, &time)?.squeeze(0))
}
