//! What transforms spare: traces, rows of a Jacobian, and zeros.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dualcast::optim::{Adam, Optimizer, State};
use dualcast::*;

use super::work;
use crate::common::*;

/// How often each of two rounds over `signatures` lengths traces. Each trace alone holds `bytes`.
fn traces_in_two_rounds(signatures: usize, bytes: usize) -> [usize; 2] {
    let traces = AtomicUsize::new(0);
    let step = compile(|x: &Array| {
        traces.fetch_add(1, Relaxed);
        x.sum() + Array::new(vec![0_i64; bytes / 8], [bytes / 8]).slice(0)
    });
    [(); 2].map(|()| {
        for len in 1..=signatures {
            assert_close(&step.call(&vector(vec![1.0; len])).unwrap(), [len as f64], 0.0);
        }
        traces.swap(0, Relaxed)
    })
}

#[test]
fn a_cycle_through_hundreds_of_lengths_is_traced_once() {
    assert_eq!(traces_in_two_rounds(400, 8), [400, 0]);
}

#[test]
fn a_cycle_that_is_too_long_to_keep_is_mostly_kept() {
    let [_, again] = traces_in_two_rounds(1100, 8);
    assert!((1100 - 1024..400).contains(&again), "{again}");
}

#[test]
fn fewer_traces_are_kept_if_they_hold_much_memory() {
    let [_, again] = traces_in_two_rounds(36, 8 << 20);
    assert!(again >= 4, "{again}");
}

#[test]
fn a_jacobian_goes_by_whichever_of_rows_and_columns_are_fewer() -> Result<()> {
    for (rows, columns, best) in [(600, 8, Mode::Forward), (8, 600, Mode::Reverse)] {
        let (matrix, x) = (noise(1, [rows, columns], DType::F64), noise(2, [columns], DType::F64));
        let f = |x: &Array| (&matrix * x.exp()).sum_axes(-1).sin();
        let expected = (&matrix * x.exp()).sum_axes(Keep(-1)).cos() * &matrix * x.exp();
        assert_alike(&jacobian(f, &x)?, &expected, 1e-12);
        let work = |mode: Mode| plan(|x| mode.jacobian(f, x), &x).map(|plan| work(&plan));
        assert!(work(Mode::default())? < 2 * work(best)?);
    }
    Ok(())
}

#[test]
fn a_tall_jacobian_still_takes_adjoint_rules() -> Result<()> {
    let clipped = Custom::new(Array::clone).adjoint(|_, seed| seed.clamp(-1.0, 1.0));
    let both = clipped.clone().tangent(|_, seed| seed.clone());
    let hidden = Opaque::new(Array::clone, Array::clone);
    let inner = Custom::new(Array::clone).adjoint(move |_, seed| hidden.call(seed));
    let outer = Custom::new(Array::clone).tangent(move |_, seed| inner.call(seed));
    let (x, scales) = (vector([1.0]), vector([0.5, 2.0, 3.0]));
    type Function<'f> = &'f dyn Fn(&Array) -> Result<Array>;
    let forms: [(Function, _); 4] = [
        (&|x| clipped.call(x), [0.5, 1.0, 1.0]),
        (&|x| both.call(x), [0.5, 1.0, 1.0]),
        (&|x| checkpoint(|x| iterate(2, |x| clipped.call(x), x), x), [0.5, 1.0, 1.0]),
        (&|x| outer.call(x), [0.5, 2.0, 3.0]),
    ];
    for (f, expected) in forms {
        assert_close(&jacobian(|x| Ok(f(x)? * &scales), &x)?, expected, 0.0);
    }
    Ok(())
}

#[test]
fn a_loop_with_few_parameters_still_takes_adjoint_rules() -> Result<()> {
    let clipped = Custom::new(Array::clone).adjoint(|_, seed| seed.clamp(-1.0, 1.0));
    let loss = |x: &Array| Ok(iterate(5, |x| Ok(3.0 * clipped.call(x)?), x)?.sum());
    for mode in [Mode::Mixed, Mode::StoredDuals, Mode::Reverse] {
        assert_close(&mode.grad(loss, &vector([1.0]))?, [1.0], 0.0);
    }
    Ok(())
}

#[derive(Clone, Tree)]
struct Model {
    trained: Array,
    frozen: Frozen<Array>,
    tokens: Array,
}

const LARGE: usize = 1 << 17;

fn model() -> Model {
    let frozen = Frozen(noise(1, [LARGE], DType::F64));
    let model = Model {
        trained: vector([1.0, 2.0]),
        frozen,
        tokens: Array::arange(LARGE, DType::I64, &device()),
    };
    wait(&model).unwrap();
    model
}

fn loss(model: &Model) -> Array {
    model.trained.abs2().sum() + model.frozen.0.take(0, &model.tokens).sum()
}

#[test]
fn gradients_that_are_known_to_be_zero_take_no_memory() {
    alone(|| {
        let model = model();
        for mode in MODES {
            let slope = |model: &Model| mode.grad(loss, model);
            let compiled = compile(slope);
            let (slopes, peak) = with_peak(|| [slope(&model), compiled.call(&model)]);
            assert!(peak < LARGE, "{mode:?}: {peak}");
            for slope in slopes.map(Result::unwrap) {
                assert_close(&slope.trained, [2.0, 4.0], 0.0);
                assert_eq!(slope.frozen.0.to_vec::<f64>().unwrap(), vec![0.0; LARGE]);
                assert_eq!(slope.tokens.to_vec::<i64>().unwrap(), vec![0; LARGE]);
            }
            let pair = (model.trained.clone(), model.frozen.0.clone());
            let (_, peak) = with_peak(|| mode.grad(|(used, _)| used.sum(), &pair).unwrap());
            assert!(peak < LARGE, "an unused leaf in {mode:?}: {peak}");
        }
    });
}

#[test]
fn an_update_does_not_store_the_zeros_of_a_gradient() {
    alone(|| {
        let (model, adam) = (model(), Adam::default());
        let update = |(model, slope, state): &(Model, Model, State<Adam>)| {
            adam.update(model, slope, state, 0.5)
        };
        let arguments = (model.clone(), grad(loss, &model).unwrap(), adam.init(&model).unwrap());
        let (_, peak) = with_peak(|| {
            for updated in
                [update(&arguments), compile(update).call(&arguments)].map(Result::unwrap)
            {
                wait(&updated).unwrap();
                assert_close(&updated.0.trained, [0.5, 1.5], 1e-8);
            }
        });
        assert!(peak < LARGE, "{peak}");
        let (_, peak) = with_peak(|| wait(&(&model.frozen.0 - &arguments.1.frozen.0)).unwrap());
        assert!(peak < 9 * LARGE, "only the difference is stored, but the peak is {peak}");
    });
}
