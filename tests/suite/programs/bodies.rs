//! Grows the random programs that a loop or a branch holds: its body and its condition.

use std::ops::Range;

use dualcast::*;

use super::dice::Dice;
use super::generate::Runs;
use super::program::Program;
use super::propose::{Proposer, Step, joint, step};
use super::scale::Scale;
use super::tally::Tally;
use super::windows;

/// One number of about the elements' size, which depends on each of them and on its place.
fn digest(x: &Array) -> Array {
    let weighted = || {
        let (size, dtype) = (x.size()?, x.dtype()?);
        let dtype = if dtype.is_float() { dtype.real() } else { DType::F64 };
        let weights = Array::arange(size, dtype, &x.device()?).cos().reshape(x.shape()?);
        Ok((x * weights).sum() / (size.max(1) as f64).sqrt())
    };
    Result::into(weighted())
}

/// `x` if it broadcasts to the shape of `other`, and else its digest.
pub fn within(x: &Array, other: &Array) -> Array {
    let (Ok(own), Ok(target)) = (x.shape(), other.shape()) else { return x + other };
    if joint(own, target).is_some_and(|both| both == target) { x.clone() } else { digest(x) }
}

/// `x` with the shape and type of `carry`.
fn conformed(x: &Array, carry: &Array) -> Array {
    let converted = || {
        let (x, dtype) = (within(x, carry), carry.dtype()?);
        let x = match dtype {
            _ if x.dtype()? == dtype => x,
            DType::Bool => x.re().gt(0.1),
            DType::I64 => (2.5 * x.re().sin()).cast(dtype),
            _ if dtype.is_complex() => x.cast(dtype),
            _ => x.re().cast(dtype),
        };
        Ok(x.broadcast_to(carry.shape()?))
    };
    Result::into(converted())
}

/// A body in the making.
pub struct Body<'a> {
    dice: &'a mut Dice,
    scale: &'a Scale,
    runs: Runs,
}

impl<'a> Body<'a> {
    /// Takes the scale's random steps from these inputs.
    pub fn grown(p: &'a mut Proposer<'_>, scale: &'a Scale, inputs: &[Array]) -> Option<Self> {
        let mut runs = Runs::starting_from(inputs, p.precision, p.dice)?;
        runs.grow(p.dice, scale, &mut Tally::default());
        Some(Self { dice: p.dice, scale, runs })
    }

    /// Adds a step whose first operand is `x`, and returns its result.
    fn add(
        &mut self,
        x: usize,
        propose: impl Fn(&mut Proposer<'_>) -> Option<Step>,
    ) -> Option<usize> {
        let step = propose(&mut Proposer::at(x, self.dice, self.scale, &self.runs))?;
        self.runs.add(self.dice, step, usize::MAX).is_kept().then(|| self.runs.plain().len() - 1)
    }

    /// The next value of a carry, which mostly depends on `source`.
    fn next(&mut self, carry: usize, source: usize) -> Option<usize> {
        let updated = match self.dice.below(12) {
            0 => return Some(carry),
            1 | 2 => Some(source),
            3 => self.add(carry, |p| step!(x = p.x, y = source => x + within(y, x))),
            4 => self.add(carry, windows::set_one_slice),
            5 => self.add(carry, windows::move_a_window),
            6 => self.add(carry, windows::add_to_one_slice),
            _ => None,
        };
        let blend = |p: &mut Proposer<'_>| {
            let c = p.number();
            step!(x = p.x, y = source; c => c * x + 0.5 * within(y, x).cos())
        };
        let updated = updated.or_else(|| self.add(carry, blend))?;
        self.add(updated, |p| step!(x = p.x, carry = carry => conformed(x, carry)))
    }

    /// A program that returns the next carries, and then so many values to be stacked.
    pub fn returning(mut self, carries: Range<usize>, stacked: usize) -> Option<Program> {
        // The latest values come first, so that few steps are dead.
        let last = self.runs.plain().len() - 1;
        let sources: Vec<usize> = (0..carries.len() + stacked)
            .map(|n| {
                if n == 0 || self.dice.one_in(2) {
                    last - n.min(last)
                } else {
                    self.dice.below(last + 1)
                }
            })
            .collect();
        let (carried, others) = sources.split_at(carries.len());
        let next = carries.zip(carried).map(|(carry, &source)| self.next(carry, source));
        let outputs = [next.collect::<Option<Vec<_>>>()?, others.to_vec()].concat();
        Some(self.runs.finish(outputs))
    }

    /// A program that returns whether a wave is above `level`. The wave is steep, so that the
    /// members of a batch disagree.
    pub fn testing(mut self, counter: usize, level: f64) -> Option<Program> {
        let mask = self.add(counter, |p| {
            step!(i = p.x, x = p.operand(|_| true)?; c = p.number(), level => {
                (4.0 * digest(x).re() + c * (i + 3)).sin().gt(level)
            })
        })?;
        Some(self.runs.finish(vec![mask]))
    }
}
