//! Grows a random program that is smooth and well conditioned around its inputs.
//!
//! Each step runs alone on the CPU, and its result goes through the host. That gives values which
//! owe nothing to fusion. Two more runs go alongside, in which every value is nudged one way and
//! the other. A step is kept only if its three results lie close together and on a line, which
//! rules out kinks, jumps, branch cuts, overflow and chaos without knowing any function's domain.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use dualcast::*;

use super::dice::{Dice, stored};
use super::kinds;
use super::program::{Flow, Program};
use super::propose::{Proposer, Step};
use super::scale::Scale;
use super::tally::{Outcome, Tally};
use crate::common::elements;

/// The plain run and the two nudged ones.
pub struct Runs {
    values: [Vec<Array>; 3],
    pub steps: Vec<Step>,
    pub precision: DType,
}

impl Runs {
    /// `None` if an input is too large, or not finite.
    pub fn starting_from(inputs: &[Array], precision: DType, dice: &mut Dice) -> Option<Self> {
        let mut runs = Self { values: Default::default(), steps: Vec::new(), precision };
        inputs.iter().all(|x| runs.admit(dice, [x.clone(), x.clone(), x.clone()])).then_some(runs)
    }

    pub fn plain(&self) -> &[Array] {
        &self.values[0]
    }

    /// Adds one value to each run, if the three are smooth.
    fn admit(&mut self, dice: &mut Dice, results: [Array; 3]) -> bool {
        let (shape, dtype) = (results[0].shape().unwrap(), results[0].dtype().unwrap());
        // Well above the rounding errors of the program's precision.
        let nudge = if self.precision == DType::F32 { 1e-4 } else { 1e-6 };
        let [plain, above, below] = results.each_ref().map(elements);
        let is_smooth = |n: usize| {
            let (spread, curve) = (above[n] - below[n], above[n] + below[n] - 2.0 * plain[n]);
            let [size, spread, curve] = [plain[n], spread, curve].map(|z| z.norm_sqr().sqrt());
            let unit = nudge * (1.0 + size);
            size < 1e3 && spread < 200.0 * unit && curve < 3e-3 * unit
        };
        if !(0..plain.len()).all(is_smooth) {
            return false;
        }
        let nudges = dice.numbers(plain.len());
        let runs = self.values.iter_mut().zip([(plain, 0.0), (above, 1.0), (below, -1.0)]);
        for (run, (numbers, sign)) in runs {
            let nudged = numbers.iter().zip(&nudges).map(|(x, by)| x + sign * nudge * by);
            let wide = if dtype.is_complex() { DType::C128 } else { DType::F64 };
            let value = stored(&nudged.collect::<Vec<_>>(), shape, wide);
            let exact = || stored(&numbers, shape, wide).cast(dtype);
            run.push(if dtype.is_float() { value } else { exact() });
            eval(&run[run.len() - 1]).unwrap();
        }
        true
    }

    /// Adds a step if it is fit. A step is well typed, so that an error is the library's fault.
    pub fn add(&mut self, dice: &mut Dice, step: Step, most_elements: usize) -> Outcome {
        let blame = |error: Error| -> ! {
            let read = step.operands.iter().map(|&value| &self.values[0][value]);
            let types: Vec<_> = read.map(|x| (x.dtype().unwrap(), x.shape().unwrap())).collect();
            panic!("{} fails on {types:?}: {error}", step.text)
        };
        let vetting = Vetting { precision: self.precision, has_failed: AtomicBool::new(false) };
        let result = (step.apply)(&self.values[0], Flow::Vetted(&vetting));
        let shape = result.shape().unwrap_or_else(|error| blame(error));
        if shape.len() > 5 || shape.iter().product::<usize>() > most_elements {
            return Outcome::TooLarge;
        }
        let is_bool = result.dtype().unwrap() == DType::Bool;
        if vetting.has_failed.into_inner() || is_bool && is_close_call(&step, &self.values[0]) {
            return Outcome::NotSmooth;
        }
        let [above, below] = [1, 2].map(|run| (step.apply)(&self.values[run], Flow::Unrolled));
        let results = [result, above, below];
        results.iter().try_for_each(eval).unwrap_or_else(|error| blame(error));
        if !self.admit(dice, results) {
            return Outcome::NotSmooth;
        }
        self.steps.push(step);
        Outcome::Kept
    }

    /// Proposes steps until as many are kept as the scale asks for.
    pub fn grow(&mut self, dice: &mut Dice, scale: &Scale, tally: &mut Tally) {
        for _ in 0..10 * scale.steps {
            let is_last = self.steps.len() + 1 == scale.steps;
            let kind =
                scale.last.filter(|_| is_last).unwrap_or_else(|| kinds::draw(dice, scale.mix));
            let outcome = match Proposer::propose(kind, dice, scale, self) {
                Some(step) => self.add(dice, step, scale.elements),
                None => Outcome::NoOperands,
            };
            tally.count_step(kind, outcome);
            if self.steps.len() == scale.steps {
                break;
            }
        }
    }

    pub fn finish(self, outputs: Vec<usize>) -> Program {
        let Self { values: [values, ..], steps, precision } = self;
        let inputs = (0..values.len() - steps.len()).collect();
        Program { precision, values, steps, inputs, outputs }
    }
}

/// A body is grown around the values of a loop's first step. This checks it at all the others.
pub struct Vetting {
    precision: DType,
    has_failed: AtomicBool,
}

impl Vetting {
    /// The body's outputs, or after a failure any arrays like them.
    pub fn run(&self, body: &Program, inputs: &[Array]) -> Vec<Array> {
        let checked = || {
            let (dice, live) = (&mut Dice::new(0), body.live());
            let mut runs = Runs::starting_from(inputs, self.precision, dice)?;
            for value in inputs.len()..body.values.len() {
                match body.step(value).filter(|_| live.contains(&value)) {
                    Some(step) => {
                        runs.add(dice, step.clone(), usize::MAX).is_kept().then_some(())?
                    }
                    None => runs.values.iter_mut().for_each(|run| run.push(inputs[0].clone())),
                }
            }
            Some(body.outputs.iter().map(|&output| runs.plain()[output].clone()).collect())
        };
        (!self.has_failed.load(Relaxed)).then(checked).flatten().unwrap_or_else(|| {
            self.has_failed.store(true, Relaxed);
            body.arrays(&body.outputs)
        })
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
        let precision = if dice.one_in(4) { DType::F32 } else { DType::F64 };
        let mut runs = Runs::starting_from(&[], precision, dice).unwrap();
        for number in 0..scale.inputs {
            let (shape, is_complex) = (scale.input_shape(number, dice), dice.one_in(4));
            let input = dice.array(&shape, if is_complex { DType::C128 } else { DType::F64 });
            assert!(runs.admit(dice, [input.clone(), input.clone(), input]));
        }
        runs.grow(dice, scale, tally);

        // What nothing reads is an output, and so are a few values that are read too.
        let is_read = |value: usize| runs.steps.iter().any(|step| step.operands.contains(&value));
        let outputs =
            (0..runs.plain().len()).filter(|&value| !is_read(value) || dice.one_in(12)).collect();
        runs.finish(outputs)
    }
}
