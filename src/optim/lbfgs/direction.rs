//! The quasi-Newton direction, from the last few steps.

use std::collections::VecDeque;

use super::point::Point;
use crate::solve::dot;
use crate::{Array, Result, eval};

/// A step `s`, and the change `y` of the gradient over it.
#[derive(Clone)]
pub(super) struct Secant {
    s: Array,
    y: Array,
    sy: f64,
    yy: f64,
}

impl Secant {
    pub fn between(from: &Point<'_>, to: &Point<'_>) -> Result<Option<Self>> {
        Self::new(&to.position - &from.position, &to.gradient - &from.gradient)
    }

    /// None unless the loss curves upwards, which keeps the inverse Hessian positive definite.
    fn new(s: Array, y: Array) -> Result<Option<Self>> {
        let products = [dot(&s, &y), dot(&y, &y)];
        eval(&products)?;
        let (sy, yy): (f64, f64) = (products[0].item()?, products[1].item()?);
        Ok((sy > 0.0 && (sy / yy).is_normal()).then_some(Self { s, y, sy, yy }))
    }
}

/// `−H·gradient` by the two-loop recursion, where `H` estimates the inverse Hessian in the parameters
/// that no bound holds. With no history, `H` is such that no parameter moves by more than 1.
pub(super) fn direction(
    here: &Point<'_>,
    steepest: f64,
    history: &VecDeque<Secant>,
) -> Result<Array> {
    let mut q = -&here.gradient;
    let history: Vec<Secant> = match here.limits {
        None => history.iter().cloned().collect(),
        Some(limits) => {
            let is_held = limits.blocks(&here.position, &q);
            eval(&is_held)?;
            let free = |x: &Array| is_held.select(0.0, x);
            q = free(&q);
            let restricted =
                history.iter().map(|Secant { s, y, .. }| Secant::new(free(s), free(y)));
            restricted.filter_map(Result::transpose).collect::<Result<_>>()?
        }
    };
    // Each stage runs by itself, so that the same few plans serve a history of any length.
    let shifted = |q: &Array, along: &Array, amount: &Array| {
        let q = along.mul_add(amount, q);
        eval(&q).map(|()| q)
    };
    let mut shares = Vec::new();
    for Secant { s, y, sy, .. } in history.iter().rev() {
        let share = dot(s, &q) / *sy;
        q = shifted(&q, y, &-&share)?;
        shares.push(share);
    }
    q *= history.last().map_or(steepest.recip(), |last| last.sy / last.yy);
    for (Secant { s, y, sy, .. }, share) in history.iter().zip(shares.iter().rev()) {
        q = shifted(&q, s, &(share - dot(y, &q) / *sy))?;
    }
    Ok(q)
}
