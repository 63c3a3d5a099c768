//! Grows a random program that is smooth and well conditioned around its inputs.
//!
//! Each step runs alone on the CPU, and its result goes through the host. That gives values which
//! owe nothing to fusion. Two more runs go alongside, in which every value is nudged one way and
//! the other. A step is kept only if its three results lie close together and on a line, which
//! rules out kinks, jumps, branch cuts, overflow and chaos without knowing any function's domain.

use dualcast::*;

use super::dice::{Dice, stored};
use super::kinds::{self, Kind};
use super::program::Program;
use super::propose::{Proposer, Step};
use super::scale::Scale;
use super::tally::{Outcome, Tally};
use crate::common::elements;

/// The plain run and the two nudged ones.
struct Runs {
    values: [Vec<Array>; 3],
    steps: Vec<Step>,
    /// Well above the rounding errors of the program's precision.
    nudge: f64,
}

impl Runs {
    /// Adds one value to each run, if the three are smooth.
    fn admit(&mut self, dice: &mut Dice, results: [Array; 3]) -> bool {
        let (shape, dtype) = (results[0].shape().unwrap(), results[0].dtype().unwrap());
        let [plain, above, below] = results.each_ref().map(elements);
        let is_smooth = |n: usize| {
            let (spread, curve) = (above[n] - below[n], above[n] + below[n] - 2.0 * plain[n]);
            let [size, spread, curve] = [plain[n], spread, curve].map(|z| z.norm_sqr().sqrt());
            let unit = self.nudge * (1.0 + size);
            size < 1e3 && spread < 200.0 * unit && curve < 3e-3 * unit
        };
        if !(0..plain.len()).all(is_smooth) {
            return false;
        }
        let nudges = dice.numbers(plain.len());
        let runs = self.values.iter_mut().zip([(plain, 0.0), (above, 1.0), (below, -1.0)]);
        for (run, (numbers, sign)) in runs {
            let nudged = numbers.iter().zip(&nudges).map(|(x, by)| x + sign * self.nudge * by);
            let wide = if dtype.is_complex() { DType::C128 } else { DType::F64 };
            let value = stored(&nudged.collect::<Vec<_>>(), shape, wide);
            let exact = || stored(&numbers, shape, wide).cast(dtype);
            run.push(if dtype.is_float() { value } else { exact() });
            eval(&run[run.len() - 1]).unwrap();
        }
        true
    }

    /// Proposes a step of this kind, and adds it if it is fit. A proposal is well typed, so that
    /// an error is the library's fault.
    fn extend(&mut self, dice: &mut Dice, kind: &Kind, scale: &Scale) -> Outcome {
        let Some(step) = Proposer::propose(kind, dice, scale, &self.values[0], &self.steps) else {
            return Outcome::NoOperands;
        };
        let blame = |error: Error| -> ! {
            let read = step.operands.iter().map(|&value| &self.values[0][value]);
            let types: Vec<_> = read.map(|x| (x.dtype().unwrap(), x.shape().unwrap())).collect();
            panic!("{} fails on {types:?}: {error}", step.text)
        };
        let result = (step.apply)(&self.values[0]);
        let shape = result.shape().unwrap_or_else(|error| blame(error));
        if shape.len() > 5 || shape.iter().product::<usize>() > scale.elements {
            return Outcome::TooLarge;
        }
        if result.dtype().unwrap() == DType::Bool && is_close_call(&step, &self.values[0]) {
            return Outcome::NotSmooth;
        }
        let results = [result, (step.apply)(&self.values[1]), (step.apply)(&self.values[2])];
        results.iter().try_for_each(eval).unwrap_or_else(|error| blame(error));
        if !self.admit(dice, results) {
            return Outcome::NotSmooth;
        }
        self.steps.push(step);
        Outcome::Kept
    }
}

/// Whether two operands are equal but for rounding. Nudges only ever part such values, so they
/// would not show that a test for equality may go either way.
fn is_close_call(step: &Step, values: &[Array]) -> bool {
    let &[a, b] = &*step.operands else { return false };
    let gap = (values[a].cast(DType::C128) - &values[b]).abs();
    (gap.gt(0.0) & gap.lt(1e-9)).sum().item::<i64>().is_ok_and(|count| count > 0)
}

impl Program {
    pub fn generate(dice: &mut Dice, scale: &Scale, tally: &mut Tally) -> Self {
        let is_single = dice.one_in(4);
        let (precision, nudge) = if is_single { (DType::F32, 1e-4) } else { (DType::F64, 1e-6) };
        let mut runs = Runs { values: Default::default(), steps: Vec::new(), nudge };
        for number in 0..scale.inputs {
            let (shape, is_complex) = (scale.input_shape(number, dice), dice.one_in(4));
            let input = dice.array(&shape, if is_complex { DType::C128 } else { DType::F64 });
            assert!(runs.admit(dice, [input.clone(), input.clone(), input]));
        }

        for _ in 0..10 * scale.steps {
            let is_last = runs.steps.len() + 1 == scale.steps;
            let kind =
                scale.last.filter(|_| is_last).unwrap_or_else(|| kinds::draw(dice, scale.mix));
            tally.count_step(kind, runs.extend(dice, kind, scale));
            if runs.steps.len() == scale.steps {
                break;
            }
        }

        // What nothing reads is an output, and so are a few values that are read too.
        let Runs { values: [values, ..], steps, .. } = runs;
        let is_read = |value: usize| steps.iter().any(|step| step.operands.contains(&value));
        let outputs =
            (0..values.len()).filter(|&value| !is_read(value) || dice.one_in(12)).collect();
        Self { precision, values, steps, inputs: (0..scale.inputs).collect(), outputs }
    }
}
