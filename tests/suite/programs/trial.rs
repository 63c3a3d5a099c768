//! Computes a program and its derivatives in every way, and compares the results.

use std::sync::LazyLock;

use dualcast::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::dice::{Dice, stored};
use super::program::{Flow, Program};
use crate::common::{MODES, device, elements, inner};

fn largest(numbers: &[Complex64]) -> f64 {
    numbers.iter().map(|z| z.norm_sqr()).fold(0.0, f64::max).sqrt()
}

/// Asserts agreement to `tolerance`, relative to 1 plus the largest expected element of each array.
fn assert_agree(what: &str, found: &[Array], expected: &[Array], tolerance: f64) {
    eval(&found.to_vec()).unwrap_or_else(|error| panic!("{what}: {error}"));
    assert_eq!(found.len(), expected.len(), "{what}");
    for (number, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!(found.shape().unwrap(), expected.shape().unwrap(), "{what}, array {number}");
        let (found, expected) = (elements(found), elements(expected));
        let bound = tolerance * (1.0 + largest(&expected));
        for (index, (a, b)) in found.iter().zip(&expected).enumerate() {
            let is_close = (a - b).norm_sqr() <= bound * bound;
            assert!(is_close, "{what}, array {number}, element {index}: {a} ≠ {b}");
        }
    }
}

fn assert_placed_like(slopes: &[Array], inputs: &[Array]) {
    for (slope, x) in slopes.iter().zip(inputs) {
        assert_eq!(slope.dtype().unwrap(), x.dtype().unwrap());
        assert_eq!(slope.device().unwrap(), device());
    }
}

fn assert_threads_change_no_bit(compute: impl Fn() -> Vec<Array> + Sync) {
    static POOLS: LazyLock<[ThreadPool; 2]> =
        LazyLock::new(|| [1, 3].map(|n| ThreadPoolBuilder::new().num_threads(n).build().unwrap()));
    let bits = || {
        let numbers = compute().into_iter().flat_map(|array| elements(&array));
        numbers.map(|z| [z.re, z.im].map(f64::to_bits)).collect::<Vec<_>>()
    };
    assert!(POOLS[0].install(bits) == POOLS[1].install(bits), "1 thread and 3 give other bits");
}

/// Random arrays like these.
fn like(dice: &mut Dice, arrays: &[Array]) -> Vec<Array> {
    let one = |x: &Array| {
        let dtype = Some(x.dtype().unwrap()).filter(|dtype| dtype.is_float());
        dice.array(x.shape().unwrap(), dtype.unwrap_or(DType::F64))
    };
    arrays.iter().map(one).collect()
}

/// A program with a loss, and what the CPU makes of them in double precision.
pub struct Trial<'p> {
    program: &'p Program,
    inputs: Vec<Array>,
    /// The loss is the inner product of these with the outputs.
    weights: Vec<Array>,
    outputs: Vec<Array>,
    /// The gradient, and then the loss. Like the outputs, they come from unrolled loops.
    slopes: Vec<Array>,
}

impl<'p> Trial<'p> {
    pub fn new(program: &'p Program, dice: &mut Dice) -> Self {
        let (inputs, outputs) = (program.arrays(&program.inputs), program.arrays(&program.outputs));
        let weights = like(dice, &outputs);
        let mut trial = Self { program, inputs, weights, outputs, slopes: Vec::new() };
        trial.slopes = trial.slopes(Mode::Reverse, &trial.inputs, Flow::Unrolled).unwrap();
        trial
    }

    fn slopes(&self, mode: Mode, inputs: &[Array], flow: Flow<'_>) -> Result<Vec<Array>> {
        let (device, precision) = (inputs[0].device()?, inputs[0].dtype()?.real());
        let loss = |x: &Vec<Array>| {
            let term =
                |(y, w): (Array, &Array)| (y * placed(w, precision, &device).conj()).re().sum();
            self.program
                .run(x, flow)
                .into_iter()
                .zip(&self.weights)
                .map(term)
                .reduce(|a, b| a + b)
                .unwrap()
        };
        let (loss, mut slopes) = mode.value_and_grad(loss, &inputs.to_vec())?;
        slopes.push(loss);
        Ok(slopes)
    }

    /// Tangents match central differences, and the gradient is their adjoint.
    pub fn check_against_differences(&self, dice: &mut Dice) {
        // Shares of the nudges that the program is known to be smooth under. The longest serves
        // where large terms cancel inside a transform, and their rounding drowns the others. The
        // shortest serves beside a tie of nearly equal slopes, which passes for smooth.
        const STEPS: [f64; 3] = [3e-9, 3e-8, 3e-7];
        let direction = like(dice, &self.inputs);
        let shifted = |by: f64| {
            let inputs = self.inputs.iter().zip(&direction).map(|(x, v)| x + by * v);
            self.program.run(&inputs.collect::<Vec<_>>(), Flow::Primitive)
        };
        let differences = |step: f64| {
            let pairs = shifted(step).into_iter().zip(shifted(-step));
            let difference = |(a, b): (Array, Array)| (a.cast(DType::C128) - b) / (2.0 * step);
            let differences: Vec<Array> = pairs.map(difference).collect();
            eval(&differences).map(|()| differences).unwrap()
        };
        let (_, tangents) =
            jvp(|x| self.program.run(x, Flow::Primitive), &self.inputs, &direction).unwrap();
        let size = self.program.values.iter().map(|x| largest(&elements(x))).fold(100.0, f64::max);
        let gap = |differences: &Vec<Array>| {
            let gaps = differences.iter().zip(&tangents).map(|(a, b)| largest(&elements(&(a - b))));
            gaps.fold(0.0, f64::max)
        };
        let differences =
            STEPS.map(differences).into_iter().min_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap();
        assert_agree("tangents and differences", &tangents, &differences, 2e-7 * size);

        let forward: Vec<f64> =
            tangents.iter().zip(&self.weights).map(|(t, w)| inner(t, w)).collect();
        let backward: f64 = direction.iter().zip(&self.slopes).map(|(v, g)| inner(v, g)).sum();
        let (total, size) =
            (forward.iter().sum::<f64>(), forward.iter().map(|x| x.abs()).sum::<f64>());
        assert!((total - backward).abs() <= 1e-9 * (1.0 + size), "⟨Jv, w⟩ = {total} ≠ {backward}");
    }

    /// The device under test agrees with the CPU, however it is asked. Returns one of the plans.
    pub fn check_on_device(&self, dice: &mut Dice) -> Plan {
        let (program, precision) = (self.program, self.program.precision);
        let tolerance = if precision == DType::F32 { 1e-3 } else { 1e-9 };
        let on_device = |arrays: &[Array]| {
            let arrays: Vec<Array> =
                arrays.iter().map(|x| placed(x, precision, &device())).collect();
            eval(&arrays).map(|()| arrays).unwrap()
        };
        let x = on_device(&self.inputs);
        assert_agree(
            "fused and step by step",
            &program.run(&x, Flow::Primitive),
            &self.outputs,
            tolerance,
        );

        let count: usize = x.iter().map(|x| x.size().unwrap()).sum();
        let modes = &MODES[..if count <= 100 && x.len() <= 4 { 4 } else { 3 }];
        // A GPU compiles every kernel, so there each program takes a sample of the ways.
        let is_cpu = device() == Device::cpu();
        for &mode in if is_cpu { modes } else { &[] } {
            let slopes = self.slopes(mode, &x, Flow::Primitive).unwrap();
            assert_agree(&format!("{mode:?} mode"), &slopes, &self.slopes, tolerance);
            assert_placed_like(&slopes, &x);
        }

        let mode = dice.pick(modes);
        let all = |x: &Vec<Array>| {
            Ok([program.run(x, Flow::Primitive), self.slopes(mode, x, Flow::Primitive)?].concat())
        };
        let expected = [&*self.outputs, &self.slopes].concat();
        let (compiled, other) = (compile(all), on_device(&like(dice, &self.inputs)));
        // The other inputs may be out of the domain. They must leave no trace in the replay.
        compiled.call(&other).unwrap();
        let results = compiled.call(&x).unwrap();
        assert_agree(&format!("compiled {mode:?}"), &results, &expected, tolerance);
        assert_placed_like(&results[self.outputs.len()..], &x);
        if is_cpu {
            assert_threads_change_no_bit(|| compiled.call(&x).unwrap());
        }
        let plan = compiled.plan(&x).unwrap();
        if is_cpu || dice.clone().one_in(8) {
            let unfused = compiled.unfused().call(&x).unwrap();
            assert_agree(&format!("unfused {mode:?}"), &unfused, &expected, tolerance);
        }

        // One member of the batch is `x`. The inputs after the first `mapped` serve all members.
        let (mapped, member) = (1 + dice.below(x.len()), dice.below(3));
        let stack = |(x, other): (&Array, &Array)| {
            Array::stack(&[0, 1, 2].map(|n| if n == member { x.clone() } else { other.clone() }), 0)
        };
        let batch: Vec<Array> = x[..mapped].iter().zip(&other).map(stack).collect();
        let results = vmap(|members| all(&[members, &x[mapped..]].concat()), &batch).unwrap();
        eval(&results).unwrap();
        let results: Vec<Array> = results.iter().map(|batch| batch.slice(member)).collect();
        assert_agree(
            &format!("vmap of {mode:?} over {mapped} inputs"),
            &results,
            &expected,
            tolerance,
        );
        plan
    }
}

/// A CPU array in another precision, and on another device.
fn placed(x: &Array, precision: DType, device: &Device) -> Array {
    let dtype = match (x.dtype().unwrap().is_complex(), precision) {
        (false, real) => real,
        (true, DType::F32) => DType::C64,
        (true, _) => DType::C128,
    };
    stored(&elements(x), x.shape().unwrap(), dtype).to(device)
}
