//! Rust loops that touch a little of a large array in each step.

use dualcast::nn::Lstm;
use dualcast::*;

use super::work;
use crate::common::*;

const WIDTH: usize = 256;

/// A loss of an array with a row for each step, and its gradient in one column of that.
struct Program {
    name: &'static str,
    loss: fn(&Array, usize) -> Array,
    gradient: fn(&[f64]) -> Vec<f64>,
}

fn recurrence(x: &Array, steps: usize, step: fn(&Array, usize) -> Array) -> Array {
    (1..steps).fold(x.clone(), |rows, i| step(&rows, i)).sum()
}

fn total(steps: usize, part: impl Fn(usize) -> Array) -> Array {
    (0..steps).fold(Array::scalar(0.0), |sum, i| sum + part(i).sin().sum())
}

/// Of Σ oᵢ, where o₀ = x₀ and oᵢ = kept·xᵢ + sin oᵢ₋₁.
fn recurrence_gradient(x: &[f64], kept: f64) -> Vec<f64> {
    let mut rows = x.to_vec();
    (1..x.len()).for_each(|i| rows[i] = kept * x[i] + rows[i - 1].sin());
    let mut slopes = vec![1.0; x.len()];
    for i in (1..x.len()).rev() {
        slopes[i - 1] += slopes[i] * rows[i - 1].cos();
        slopes[i] *= kept;
    }
    slopes
}

fn cosines(x: &[f64], uses: impl Fn(usize) -> usize) -> Vec<f64> {
    x.iter().enumerate().map(|(i, x)| uses(i) as f64 * x.cos()).collect()
}

const PROGRAMS: [Program; 7] = [
    Program {
        name: "set_slice",
        loss: |x, n| recurrence(x, n, |o, i| o.set_slice(i, o.slice(i - 1).sin())),
        gradient: |x| recurrence_gradient(x, 0.0),
    },
    Program {
        name: "add_slice",
        loss: |x, n| recurrence(x, n, |o, i| o.add_slice(i, o.slice(i - 1).sin())),
        gradient: |x| recurrence_gradient(x, 1.0),
    },
    Program {
        name: "set_slice_at",
        loss: |x, n| recurrence(x, n, |o, i| o.set_slice_at(0, i, o.take(0, i - 1).sin())),
        gradient: |x| recurrence_gradient(x, 0.0),
    },
    Program {
        name: "scatter_add",
        loss: |x, n| {
            recurrence(x, n, |o, i| {
                let index = Array::full([1, 1], i, DType::I64, &device());
                o.scatter_add(0, index, o.slice(i - 1).sin())
            })
        },
        gradient: |x| recurrence_gradient(x, 1.0),
    },
    Program {
        name: "windows",
        loss: |x, n| total(n - 2, |i| x.slice(i..i + 3)),
        gradient: |x| cosines(x, |i| (i + 1).min(x.len() - i).min(3)),
    },
    Program {
        name: "takes",
        loss: |x, n| total(n, |i| x.take(0, i / 2)),
        gradient: |x| cosines(x, |i| if i < x.len() / 2 { 2 } else { 0 }),
    },
    Program {
        name: "slices and takes",
        loss: |x, n| total(2 * n, |i| if i % 2 == 0 { x.slice(i / 2) } else { x.take(0, i / 2) }),
        gradient: |x| cosines(x, |_| 2),
    },
];

/// The gradient in a factor of all elements, which forward mode can afford too.
fn slope_in_scale(mode: Mode, program: &Program, x: &Array) -> Result<Array> {
    let steps = x.shape()?[0];
    mode.grad(|scale| (program.loss)(&(scale * x), steps), &array([1.0], []))
}

fn expected_gradient(program: &Program, x: &Array) -> Result<Array> {
    let columns = x.transpose().to_vec::<f64>()?;
    let steps = x.shape()?[0];
    let slopes: Vec<f64> = columns.chunks(steps).flat_map(program.gradient).collect();
    Ok(array(slopes, [WIDTH, steps]).transpose())
}

#[test]
fn the_work_of_a_gradient_is_linear_in_the_steps() -> Result<()> {
    for (program, mode) in PROGRAMS.iter().flat_map(|program| MODES.map(|mode| (program, mode))) {
        let work = |steps: usize| {
            let x = noise(1, [steps, WIDTH], DType::F64);
            plan(|x| slope_in_scale(mode, program, x), &x).map(|plan| work(&plan))
        };
        let (short, long) = (work(40)?, work(160)?);
        assert!(long < 5 * short, "{} in {mode:?}: {short} and {long}", program.name);
    }
    Ok(())
}

#[test]
fn the_work_of_a_second_derivative_is_linear_in_the_steps() -> Result<()> {
    for program in &PROGRAMS {
        let work = |steps: usize| {
            let slope = |x: &Array| grad(|x| (program.loss)(x, steps), x);
            let both =
                |x: &Array| Ok((jvp(slope, x, x)?.1, grad(|x| Ok(slope(x)?.abs2().sum()), x)?));
            plan(both, &noise(1, [steps, WIDTH], DType::F64)).map(|plan| work(&plan))
        };
        let (short, long) = (work(40)?, work(160)?);
        assert!(long < 5 * short, "{}: {short} and {long}", program.name);
    }
    Ok(())
}

#[test]
fn a_gradient_over_many_steps_takes_a_few_copies_of_the_array() {
    alone(|| {
        const STEPS: usize = 400;
        let x = noise(1, [STEPS, WIDTH], DType::F64);
        for (program, mode) in PROGRAMS.iter().flat_map(|program| MODES.map(|mode| (program, mode)))
        {
            let expected = expected_gradient(program, &x).unwrap();
            let ((found, peak), expected) = match mode {
                Mode::Forward => {
                    (with_peak(|| slope_in_scale(mode, program, &x)), (expected * &x).sum())
                }
                _ => (with_peak(|| mode.grad(|x| (program.loss)(x, STEPS), &x)), expected),
            };
            assert_alike(&found.unwrap(), &expected, 1e-11);
            let copies = peak / (STEPS * WIDTH * 8);
            println!("{} in {mode:?}: {copies} copies", program.name);
            assert!(copies < 24);
        }
    });
}

#[test]
fn the_gradient_of_an_lstm_takes_memory_and_launches_linear_in_the_steps() {
    alone(|| {
        let lstm = Lstm::new(&Key::new(0), 4, 32, DType::F32, &device());
        for mode in [Mode::Mixed, Mode::StoredDuals, Mode::Reverse] {
            let cost = |steps: usize| {
                let sequence = noise(1, [steps, 4, 4], DType::F32);
                let loss = |lstm: &Lstm| lstm.apply(&sequence, &lstm.zero_state([4])).0.sum();
                let before = device().counters().launches;
                let (_, peak) = with_peak(|| mode.grad(loss, &lstm).unwrap());
                (peak, device().counters().launches - before)
            };
            let (short, long) = (cost(100), cost(400));
            assert!(long.0 < 5 * short.0 && long.1 < 5 * short.1, "{mode:?}: {short:?}, {long:?}");
        }
    });
}
