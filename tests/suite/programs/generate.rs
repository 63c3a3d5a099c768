//! Grows a random program that is smooth and well conditioned around its inputs.
//!
//! Each step runs alone on the CPU, and its result goes through the host. That gives values which
//! owe nothing to fusion. Two more runs go alongside, in which every value is nudged one way and
//! the other. A step is kept only if its three results lie close together and on a line, which
//! rules out kinks, jumps, branch cuts, overflow and chaos without knowing any function's domain.

use std::fmt;

use dualcast::*;

use super::dice::{Dice, stored};
use super::steps::{Proposer, Step};
use crate::common::elements;

pub struct Program {
    /// `F32` or `F64`: the precision in which it is to be run.
    pub precision: DType,
    pub inputs: usize,
    pub steps: Vec<Step>,
    /// The inputs and then each step's result, on the CPU, in double precision.
    pub values: Vec<Array>,
    pub outputs: Vec<usize>,
}

/// How large a program is, and how likely each size.
struct Scale {
    lengths: Vec<usize>,
    inputs: usize,
    steps: usize,
    elements: usize,
}

impl Scale {
    fn roll(dice: &mut Dice) -> Self {
        let mut lengths = |choices: &[usize]| (0..3).map(|_| dice.pick(choices)).collect();
        let (small, with_empty) = (lengths(&[1, 2, 2, 3, 3, 4, 5]), lengths(&[0, 1, 2, 3]));
        let (medium, large) = (lengths(&[8, 17, 19, 32]), lengths(&[37, 52, 64]));
        let (inputs, steps) = (1 + dice.below(4), 2 + dice.below(12));
        match dice.below(200) {
            // Past the sizes at which the planner stores repeated work, and threads pay.
            0 => Self { lengths: large, inputs: 3, steps: 8, elements: 300_000 },
            // Past the size at which the CPU compiles its loops.
            1..5 => Self { lengths: medium, inputs: 3, steps, elements: 40_000 },
            // Past the most arrays and instructions that one kernel takes.
            5..9 => Self { lengths: small, inputs: 4 + dice.below(40), steps: 150, elements: 200 },
            9..25 => Self { lengths: with_empty, inputs, steps, elements: 400 },
            _ => Self { lengths: small, inputs, steps, elements: 400 },
        }
    }

    /// Inputs broadcast against each other.
    fn shape(&self, dice: &mut Dice) -> Vec<usize> {
        let rank = dice.pick(&[0, 1, 2, 2, 3, 3, 3]);
        self.lengths[3 - rank..].iter().map(|&len| if dice.one_in(5) { 1 } else { len }).collect()
    }
}

/// The plain run and the two nudged ones.
struct Runs {
    values: [Vec<Array>; 3],
    /// Well above the rounding errors of the program's precision.
    nudge: f64,
}

impl Runs {
    /// Adds one value to each run, if the three are smooth.
    fn admit(&mut self, dice: &mut Dice, results: [Array; 3]) -> bool {
        let (shape, dtype) = (results[0].shape().unwrap(), results[0].dtype().unwrap());
        let [plain, above, below] = results.each_ref().map(elements);
        let is_smooth = |n: usize| {
            let (size, curve) = (plain[n].norm(), above[n] + below[n] - 2.0 * plain[n]);
            let unit = self.nudge * (1.0 + size);
            size < 1e3 && (above[n] - below[n]).norm() < 200.0 * unit && curve.norm() < 3e-3 * unit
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
}

/// Whether two operands are equal but for rounding. Nudges only ever part such values, so they
/// would not show that a test for equality may go either way.
fn is_close_call(step: &Step, values: &[Array]) -> bool {
    let &[a, b] = &*step.operands else { return false };
    let gap = (values[a].cast(DType::C128) - &values[b]).abs();
    (gap.gt(0.0) & gap.lt(1e-9)).sum().item::<i64>().is_ok_and(|count| count > 0)
}

impl Program {
    pub fn generate(dice: &mut Dice) -> Self {
        let (scale, is_single) = (Scale::roll(dice), dice.one_in(4));
        let (precision, nudge) = if is_single { (DType::F32, 1e-4) } else { (DType::F64, 1e-6) };
        let mut runs = Runs { values: Default::default(), nudge };
        for _ in 0..scale.inputs {
            let (shape, is_complex) = (scale.shape(dice), dice.one_in(4));
            let input = dice.array(&shape, if is_complex { DType::C128 } else { DType::F64 });
            assert!(runs.admit(dice, [input.clone(), input.clone(), input]));
        }

        let mut steps: Vec<Step> = Vec::new();
        for _ in 0..20 * scale.steps {
            let is_plain = scale.steps > 100 && !dice.one_in(12);
            let mut proposer = Proposer { dice, values: &runs.values[0], steps: &steps };
            let step = if is_plain { proposer.elementwise() } else { proposer.any() };
            let result = (step.apply)(&runs.values[0]);
            let has_room = |shape: &[usize]| {
                let count: usize = shape.iter().product();
                shape.len() <= 5 && count <= scale.elements
            };
            match result.shape() {
                Ok(shape) if has_room(shape) => {}
                Ok(_) => continue,
                Err(error) => {
                    use ErrorKind::{Axis, Index, Shape, Type};
                    assert!(matches!(error.kind(), Axis | Index | Shape | Type), "{error}");
                    continue;
                }
            }
            if result.dtype().unwrap() == DType::Bool && is_close_call(&step, &runs.values[0]) {
                continue;
            }
            let results = [result, (step.apply)(&runs.values[1]), (step.apply)(&runs.values[2])];
            match results.iter().try_for_each(eval) {
                Ok(()) if runs.admit(dice, results) => steps.push(step),
                Ok(()) => {}
                Err(error) => assert_eq!(error.kind(), ErrorKind::Index, "{error}"),
            }
            if steps.len() == scale.steps {
                break;
            }
        }

        // What nothing reads is an output, and so are a few values that are read too.
        let [values, ..] = runs.values;
        let is_read = |value: usize| steps.iter().any(|step| step.operands.contains(&value));
        let outputs =
            (0..values.len()).filter(|&value| !is_read(value) || dice.one_in(12)).collect();
        Self { precision, inputs: scale.inputs, steps, values, outputs }
    }

    /// The outputs, as pending work.
    pub fn run(&self, inputs: &[Array]) -> Vec<Array> {
        let mut values = inputs.to_vec();
        self.steps.iter().for_each(|step| values.push((step.apply)(&values)));
        self.outputs.iter().map(|&output| values[output].clone()).collect()
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, value) in self.values.iter().enumerate() {
            let step = number.checked_sub(self.inputs).map(|step| &*self.steps[step].text);
            let (dtype, shape) = (value.dtype().unwrap(), value.shape().unwrap());
            writeln!(f, "v{number}: {dtype} {shape:?} = {}", step.unwrap_or("an input"))?;
        }
        write!(f, "in {} precision, with the outputs {:?}", self.precision, self.outputs)
    }
}
