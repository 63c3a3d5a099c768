//! A random program: how it runs, how it prints, and how a failing one shrinks.

use std::fmt;

use dualcast::*;

use super::generate::Vetting;
use super::propose::Step;

/// How a program runs its loops and branches.
#[derive(Clone, Copy)]
pub enum Flow<'a> {
    Primitive,
    /// As Rust loops of a fixed length, and `select`.
    Unrolled,
    /// Unrolled, with each step of a body run alone and checked for smoothness.
    Vetted(&'a Vetting),
}

impl Flow<'_> {
    /// Vetting reads values, which a transform may not allow.
    pub fn traceable(self) -> Self {
        if let Self::Vetted(_) = self { Self::Unrolled } else { self }
    }
}

/// Values are named by their place in `values`.
#[derive(Clone)]
pub struct Program {
    /// `F32` or `F64`: the precision in which it is to be run.
    pub precision: DType,
    /// Some given arrays and then each step's result, on the CPU, in double precision.
    pub values: Vec<Array>,
    pub steps: Vec<Step>,
    /// A step whose result is one of these does not run.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

impl Program {
    pub fn arrays(&self, values: &[usize]) -> Vec<Array> {
        values.iter().map(|&value| self.values[value].clone()).collect()
    }

    /// The step that computes a value, unless that is an input.
    pub fn step(&self, value: usize) -> Option<&Step> {
        let first = self.values.len() - self.steps.len();
        (!self.inputs.contains(&value)).then(|| &self.steps[value - first])
    }

    /// The values that the outputs depend on, in order.
    pub fn live(&self) -> Vec<usize> {
        let mut is_live = vec![false; self.values.len()];
        self.outputs.iter().for_each(|&output| is_live[output] = true);
        for value in (0..is_live.len()).rev() {
            if let Some(step) = is_live[value].then(|| self.step(value)).flatten() {
                step.operands.iter().for_each(|&operand| is_live[operand] = true);
            }
        }
        (0..is_live.len()).filter(|&value| is_live[value]).collect()
    }

    /// The outputs, as pending work.
    pub fn run(&self, inputs: &[Array], flow: Flow<'_>) -> Vec<Array> {
        if let Flow::Vetted(vetting) = flow {
            return vetting.run(self, inputs);
        }
        let mut values = self.values.clone();
        self.inputs.iter().zip(inputs).for_each(|(&value, input)| values[value] = input.clone());
        for value in self.live() {
            if let Some(step) = self.step(value) {
                values[value] = (step.apply)(&values, flow);
            }
        }
        self.outputs.iter().map(|&output| values[output].clone()).collect()
    }

    /// Takes the change if the program then still fails.
    fn attempt(&mut self, fails: impl Fn(&Self) -> bool, change: impl FnOnce(&mut Self)) -> bool {
        let mut smaller = self.clone();
        change(&mut smaller);
        let live = smaller.live();
        smaller.inputs.retain(|input| live.contains(input));
        fails(&smaller).then(|| *self = smaller).is_some()
    }

    /// A part that still fails: with fewer or earlier outputs, and with results made into inputs.
    pub fn shrunk(mut self, fails: impl Fn(&Self) -> bool + Copy) -> Self {
        for output in self.outputs.clone() {
            if self.outputs.len() > 1 {
                self.attempt(fails, |program| program.outputs.retain(|&other| other != output));
            }
        }
        for value in self.live() {
            if self.attempt(fails, |program| program.outputs = vec![value]) {
                break;
            }
        }
        for value in self.live().into_iter().rev() {
            let is_float = self.values[value].dtype().unwrap().is_float();
            if is_float && self.live().contains(&value) && self.step(value).is_some() {
                self.attempt(fails, |program| program.inputs.push(value));
            }
        }
        self
    }
}

/// A heading, and lines under it.
pub fn block(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    lines
        .into_iter()
        .fold(heading.into(), |text, line| text + "\n    " + &line.replace('\n', "\n    "))
}

impl Program {
    /// One entry for each live value.
    pub fn listing(&self) -> Vec<String> {
        let entry = |value: usize| {
            let (array, text) = (&self.values[value], self.step(value).map(|step| &*step.text));
            let (dtype, shape) = (array.dtype().unwrap(), array.shape().unwrap());
            format!("v{value}: {dtype} {shape:?} = {}", text.unwrap_or("an input"))
        };
        self.live().into_iter().map(entry).collect()
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.listing().iter().try_for_each(|entry| writeln!(f, "{entry}"))?;
        write!(f, "in {} precision, with the outputs {:?}", self.precision, self.outputs)
    }
}
