//! Random programs over all operations, on which every way of computing must agree.
//!
//! `DUALCAST_TEST_PROGRAMS` says how many to run, and `DUALCAST_TEST_SEED` the seed of the first.
//! A failure prints its program and its seed.

mod dice;
mod generate;
mod steps;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use dualcast::*;

use self::dice::{Dice, stored};
use self::generate::Program;
use crate::common::{MODES, device, elements, inner};

fn largest(numbers: &[Complex64]) -> f64 {
    numbers.iter().map(|z| z.norm()).fold(0.0, f64::max)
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
            assert!((a - b).norm() <= bound, "{what}, array {number}, element {index}: {a} ≠ {b}");
        }
    }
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
struct Trial<'p> {
    program: &'p Program,
    inputs: &'p [Array],
    /// The loss is the inner product of these with the outputs.
    weights: Vec<Array>,
    outputs: Vec<Array>,
    /// The gradient, and then the loss.
    slopes: Vec<Array>,
}

impl<'p> Trial<'p> {
    fn new(program: &'p Program, dice: &mut Dice) -> Self {
        let outputs: Vec<Array> =
            program.outputs.iter().map(|&n| program.values[n].clone()).collect();
        let (inputs, weights) = (&program.values[..program.inputs], like(dice, &outputs));
        let mut trial = Self { program, inputs, weights, outputs, slopes: Vec::new() };
        trial.slopes = trial.slopes(Mode::Reverse, inputs).unwrap();
        trial
    }

    fn slopes(&self, mode: Mode, inputs: &[Array]) -> Result<Vec<Array>> {
        let (device, precision) = (inputs[0].device()?, inputs[0].dtype()?.real());
        let loss = |x: &Vec<Array>| {
            let term =
                |(y, w): (Array, &Array)| (y * placed(w, precision, &device).conj()).re().sum();
            self.program
                .run(x)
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
    fn check_against_differences(&self, dice: &mut Dice) {
        // Shares of the nudges that the program is known to be smooth under. The longer one serves
        // where large terms cancel inside a transform, and their rounding drowns the shorter.
        const STEPS: [f64; 2] = [3e-8, 3e-7];
        let direction = like(dice, self.inputs);
        let shifted = |by: f64| {
            let inputs = self.inputs.iter().zip(&direction).map(|(x, v)| x + by * v);
            self.program.run(&inputs.collect::<Vec<_>>())
        };
        let differences = |step: f64| {
            let pairs = shifted(step).into_iter().zip(shifted(-step));
            let difference = |(a, b): (Array, Array)| (a.cast(DType::C128) - b) / (2.0 * step);
            let differences: Vec<Array> = pairs.map(difference).collect();
            eval(&differences).map(|()| differences).unwrap()
        };
        let (_, tangents) =
            jvp(|x| self.program.run(x), &self.inputs.to_vec(), &direction).unwrap();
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

    /// The device under test agrees with the CPU, however it is asked.
    fn check_on_device(&self, dice: &mut Dice) {
        let (program, precision) = (self.program, self.program.precision);
        let tolerance = if precision == DType::F32 { 1e-3 } else { 1e-9 };
        let on_device = |arrays: &[Array]| {
            let arrays: Vec<Array> =
                arrays.iter().map(|x| placed(x, precision, &device())).collect();
            eval(&arrays).map(|()| arrays).unwrap()
        };
        let x = on_device(self.inputs);
        assert_agree("fused and step by step", &program.run(&x), &self.outputs, tolerance);

        let count: usize = x.iter().map(|x| x.size().unwrap()).sum();
        let modes = &MODES[..if count <= 100 && x.len() <= 4 { 4 } else { 3 }];
        for &mode in modes {
            let slopes = self.slopes(mode, &x).unwrap();
            assert_agree(&format!("{mode:?} mode"), &slopes, &self.slopes, tolerance);
            for (slope, x) in slopes.iter().zip(&x) {
                assert_eq!(slope.dtype().unwrap(), x.dtype().unwrap());
                assert_eq!(slope.device().unwrap(), device());
            }
        }

        let mode = dice.pick(modes);
        let all = |x: &Vec<Array>| Ok([program.run(x), self.slopes(mode, x)?].concat());
        let expected = [&*self.outputs, &self.slopes].concat();
        let (compiled, other) = (compile(all), on_device(&like(dice, self.inputs)));
        // The other inputs may be out of the domain. They must leave no trace in the replay.
        compiled.call(&other).unwrap();
        assert_agree(
            &format!("compiled {mode:?}"),
            &compiled.call(&x).unwrap(),
            &expected,
            tolerance,
        );
        let unfused = compiled.unfused().call(&x).unwrap();
        assert_agree(&format!("unfused {mode:?}"), &unfused, &expected, tolerance);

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

/// Prints a seed's program if it fails.
fn passes(seed: u64) -> bool {
    let (mut dice, mut generated) = (Dice::new(seed), None);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let trial = Trial::new(generated.insert(Program::generate(&mut dice)), &mut dice);
        trial.check_on_device(&mut dice);
        trial.check_against_differences(&mut dice);
    }));
    if outcome.is_err() {
        let program = generated.map_or("It failed while it was grown.".into(), |p| p.to_string());
        eprintln!("DUALCAST_TEST_SEED={seed} DUALCAST_TEST_PROGRAMS=1 fails:\n{program}\n");
    }
    outcome.is_ok()
}

#[test]
fn every_way_of_computing_a_random_program_agrees() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    // A GPU compiles each new kernel.
    let count = setting("DUALCAST_TEST_PROGRAMS", if device() == Device::cpu() { 200 } else { 16 });
    let first = setting("DUALCAST_TEST_SEED", 0);
    let (next, failures) = (AtomicU64::new(first), AtomicU64::new(0));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for seed in seeds.take_while(|&seed| seed < first + count && failures.load(Relaxed) < 8) {
            failures.fetch_add(u64::from(!passes(seed)), Relaxed);
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(failures.into_inner(), 0, "some programs failed");
    println!("{count} programs passed on {}, from seed {first}", device());
}
