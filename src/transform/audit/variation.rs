//! Which elements of each value move with the inputs, and which are locally constant: padding, the
//! flat side of a `relu`, a product with a constant zero, or an element less itself. A kink or an
//! infinite slope at those does no harm.
//!
//! A *variation* is a tangent in a random direction, in which every slope that is zero only at this
//! point has been replaced by one that is not. It is zero exactly at the constant elements.

use super::influence::{is_branch, slope};
use super::run::{Run, Step};
use crate::array::Array;
use crate::backend::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Flow, Meta, Primitive};
use crate::ops::Key;
use crate::ops::rules::{Derivatives, Mode};
use crate::scalar::program::Op;
use crate::scalar::table::{Binary, Unary};
use crate::transform::evaluate::eval;
use crate::transform::rules::rules;

/// What counts as an input.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Inputs {
    Audited,
    /// Also the arguments of the derivatives that the loss takes.
    Nested,
}

impl Run {
    /// Each value's variation. `None` stands for zero.
    pub fn variations(&self, inputs: Inputs) -> Result<Derivatives> {
        let mut all: Derivatives = vec![None; self.values.len()];
        for input in (0..self.inputs).filter(|&input| self.is_active[input]) {
            all[input] = Some(random(input, self.values[input].meta()?));
        }
        for step in &self.steps {
            let (primitive, results) = (&step.call.primitive, &step.call.results);
            let given: Derivatives = step.operands.iter().map(|&at| all[at].clone()).collect();
            let moves =
                given.iter().any(Option::is_some) && primitive.traits().flow != Flow::Nothing;
            let is_fresh = match primitive {
                Primitive::Identity => inputs == Inputs::Nested && !moves,
                Primitive::Custom(_) | Primitive::Opaque(_) => moves,
                _ => false,
            };
            let own = if is_fresh {
                let fresh =
                    |(at, meta): (_, &Meta)| meta.dtype().is_float().then(|| random(at, meta));
                step.results.clone().zip(results).map(fresh).collect()
            } else if moves && results.iter().any(|meta| meta.dtype().is_float()) {
                passed_on(step, given)?
            } else {
                continue;
            };
            eval(&own)?;
            step.results.clone().zip(own).for_each(|(at, own)| all[at] = own);
        }
        Ok(all)
    }
}

/// Where a value with this variation is not locally constant.
pub(super) fn moves(variation: &Option<Array>) -> Array {
    variation.as_ref().map_or(Array::scalar(false), |variation| variation.ne(0.0))
}

fn random(seed: usize, meta: &Meta) -> Array {
    let draw = 1.0 + Key::new(seed as u64).uniform(&meta.shape, DType::F32, &Device(meta.device));
    in_all_parts(&draw, meta)
}

fn in_all_parts(real: &Array, meta: &Meta) -> Array {
    if meta.dtype().is_complex() { real.with_im(real.sqrt()) } else { real.clone() }
        .retyped(meta.ty)
}

fn passed_on(step: &Step, given: Derivatives) -> Result<Derivatives> {
    let (call, result) = (&step.call, &step.call.results[0]);
    let exact = |given| rules(&call.primitive).tangents(call, Mode::Reverse, given);
    let size = |at: usize| given[at].as_ref().map_or(Array::scalar(0.0), Array::abs);
    // A weight of its own keeps each step from cancelling another, and the logarithm bounds growth.
    let mixed = |sum: Array| {
        let weight = 1.0 + (step.results.start as f64 * 0.618_033_988_75).fract();
        Ok(vec![Some(in_all_parts(&(weight * sum).ln_1p(), result).expanded(&result.shape))])
    };
    if let Primitive::Matmul(_) = call.primitive {
        let [left, right] = [0, 1].map(|at| call.operands[at].abs() + size(at));
        let [a, b] = [0, 1].map(|at| given[at].as_ref().map(Array::abs));
        let terms = a.map(|a| a.matmul(&right)).into_iter().chain(b.map(|b| left.matmul(b)));
        return mixed(terms.fold(Array::scalar(0.0), |sum, term| sum + term));
    }
    let Some((op, _)) = step.instruction() else { return exact(given) };
    let any_constant = |is_bad: fn(&Array) -> Array| {
        let each = call.operands.iter().zip(&given).map(|(x, own)| is_bad(x) & !moves(own));
        each.fold(Array::scalar(false), |any, own| any | own)
    };
    let is_still = match op {
        Op::Binary(Binary::Add | Binary::Sub, ..) => {
            let is_masked = any_constant(|x| x.abs().eq(f64::INFINITY));
            return Ok(vec![
                exact(given)?.remove(0).map(|own| is_masked.select(own.zeros_like(), own)),
            ]);
        }
        Op::Input { .. } | Op::Cast(_) | Op::Refined(..) | Op::Unary(Unary::Neg, _) => {
            return exact(given);
        }
        _ if is_branch(op) => return exact(given),
        Op::Binary(Binary::Mul | Binary::Chain | Binary::Div, ..) => any_constant(|x| x.eq(0.0)),
        _ => Array::scalar(false),
    };
    let mut sum = None;
    for at in (0..given.len()).filter(|&at| given[at].is_some()) {
        if slope(step, at)?.is_some() {
            sum = Some(sum.unwrap_or(Array::scalar(0.0)) + size(at).moved(result.device));
        }
    }
    sum.map_or(Ok(vec![None]), |sum| mixed(is_still.select(0.0, sum)))
}
