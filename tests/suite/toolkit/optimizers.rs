//! Gradient descent and Adam, and what the optimiser trait does for every rule.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use dualcast::optim::{Adam, Optimizer, Sgd, State};
use dualcast::*;

use super::assert_refused;
use crate::common::{assert_alike, assert_close, device, noise, vector};
use crate::motivating::reference::assert_as_in_pytorch;

type Model = (Array, Array);

fn start() -> Model {
    (noise(80, [3], DType::F64), noise(81, [3], DType::C128))
}

/// Steps at a falling rate.
fn descend<O: Optimizer>(
    optimizer: &O,
    (mut model, mut state): (Model, State<O>),
    steps: usize,
) -> Result<(Model, State<O>)> {
    for _ in 0..steps {
        let gradient = grad(|(x, z)| (x * z * z - 1.0).abs2().sum(), &model)?;
        (model, state) = optimizer.update(&model, &gradient, &state, 0.1 / (state.steps() + 1))?;
    }
    Ok((model, state))
}

#[test]
fn real_and_complex_parameters_take_pytorchs_steps() -> Result<()> {
    fn check(name: &str, optimizer: impl Optimizer) -> Result<()> {
        let (model, _) = descend(&optimizer, (start(), optimizer.init(&start())?), 5)?;
        assert_as_in_pytorch(name, &model, 1e-12);
        Ok(())
    }
    check("sgd", Sgd::default())?;
    check("momentum", Sgd::with_momentum(0.8)?)?;
    check("adam", Adam::default())?;
    check("tuned", Adam::new(0.0, 0.9, 0.01)?)
}

#[test]
fn a_run_that_is_saved_and_loaded_goes_on_as_if_unbroken() -> Result<()> {
    let (adam, folder) = (Adam::default(), tempfile::tempdir()?);
    let (fresh, path) = ((start(), adam.init(&start())?), folder.path().join("run.safetensors"));
    io::save(&path, &descend(&adam, fresh.clone(), 2)?)?;
    let (model, state) = descend(&adam, io::load(&path, &fresh)?, 3)?;
    assert_as_in_pytorch("adam", &model, 1e-12);
    assert_eq!((state.steps().item::<i64>()?, state.steps().device()?), (5, device()));
    Ok(())
}

#[test]
fn leaves_that_are_not_trained_stay_and_take_no_memory() -> Result<()> {
    let counts = Array::new([7_i64], [1]).to(&device());
    let model = (vector([1.0]), Frozen(vector([2.0])), counts, Key::new(5));
    let (adam, gradient) = (Adam::default(), model.map_leaves(Array::ones_like));
    let (stepped, state) = adam.update(&model, &gradient, &adam.init(&model)?, 0.25)?;
    assert_close(&stepped.0, [0.75], 1e-8);
    for (after, before) in stepped.leaves().iter().zip(model.leaves()).skip(1) {
        assert_alike(after, &before, 0.0);
    }
    assert_eq!(state.leaf_names(), ["steps", "memory.0.0", "memory.0.1"]);
    Ok(())
}

#[test]
fn each_parameter_keeps_its_type_its_weakness_and_its_device() -> Result<()> {
    let (single, host) = (noise(1, [2], DType::F32), Array::new([1.0_f32, 2.0], [2]));
    let model = [Array::scalar(2.0), host, single.clone(), noise(2, [2], DType::C64)];
    let (adam, strong_rate) = (Adam::default(), Array::new([0.5], []));
    let gradient = model.map_leaves(|leaf| leaf.ones_like() * &strong_rate);
    let before = (model.clone(), adam.init(&model)?);
    let after = adam.update(&model, &gradient, &before.1, strong_rate)?;
    for (after, before) in after.leaves().iter().zip(before.leaves()) {
        assert_eq!((after.dtype()?, after.device()?), (before.dtype()?, before.device()?));
    }
    for (after, before) in after.0.iter().zip(&model) {
        assert_alike(after, &(before - 0.5), 1e-6);
    }
    assert_eq!((&after.0[0] * single).dtype()?, DType::F32);
    Ok(())
}

#[test]
fn a_compiled_step_is_traced_once_for_all_rates_and_again_for_a_new_flag() -> Result<()> {
    #[derive(Tree)]
    struct Flagged {
        weight: Array,
        #[tree(constant)]
        is_climbing: bool,
    }

    let (adam, traces) = (Adam::default(), AtomicUsize::new(0));
    let step = compile(|(model, state, rate): &(Flagged, State<Adam>, Array)| {
        traces.fetch_add(1, Ordering::Relaxed);
        let loss =
            |model: &Flagged| model.weight.sum() * if model.is_climbing { -1.0 } else { 1.0 };
        adam.update(model, &grad(loss, model)?, state, rate)
    });
    let mut model =
        Flagged { weight: Array::zeros([2], DType::F32, &device()), is_climbing: false };
    let fresh = adam.init(&model)?;
    let mut state = fresh.clone();
    // Under a constant gradient, each of Adam's steps is as long as its rate.
    for (rate, expected) in [(1.0, -1.0), (0.5, -1.5), (0.25, -1.75)] {
        (model, state) = step.call(&(model, state, Array::scalar(rate)))?;
        assert_close(&model.weight, [expected; 2], 1e-6);
    }
    assert_eq!((traces.load(Ordering::Relaxed), model.weight.dtype()?), (1, DType::F32));

    model.is_climbing = true;
    (model, _) = step.call(&(model, fresh, Array::scalar(2.0)))?;
    assert_close(&model.weight, [0.25; 2], 1e-6);
    assert_eq!(traces.load(Ordering::Relaxed), 2);
    Ok(())
}

#[test]
fn a_step_can_be_differentiated_by_its_rate() -> Result<()> {
    // One step down x² takes x to (1 − 2r)·x, where the loss has the slope −4(1 − 2r)·x² in r.
    let (sgd, x) = (Sgd::default(), vector([3.0]));
    let loss = |rate: &Array| Ok(sgd.update(&x, &(2.0 * &x), &sgd.init(&x)?, rate)?.0.abs2().sum());
    assert_close(&grad(loss, &Array::scalar(0.25))?, [-18.0], 1e-15);
    Ok(())
}

#[test]
fn a_state_gradient_or_rate_that_does_not_fit_is_refused() -> Result<()> {
    use ErrorKind::*;
    let (adam, x) = (Adam::default(), vector([1.0, 2.0]));
    let (one, two, short) = (vec![x.clone()], vec![x.clone(); 2], vec![vector([1.0])]);
    for (model, gradient, other, kind, words) in [
        (&one, &two, &one, Structure, "the leaf `1` is not expected"),
        (&one, &short, &one, Shape, "the parameter `0` has shape [2], but its gradient [1]"),
        (&two, &two, &one, Structure, "the state lacks the parameter `1`"),
        (&one, &one, &two, Structure, "the state has `1`, which the model lacks"),
        (&one, &one, &short, Shape, "the state of `0` has the shapes [[1], [1]]"),
    ] {
        let error = adam.update(model, gradient, &adam.init(other)?, 0.1).err();
        let operation =
            if gradient.len() == model.len() { "Optimizer::update" } else { "zip_leaves" };
        assert_refused(error, kind, &format!("{operation}: {words}"));
    }
    let error = adam.update(&x, &x, &adam.init(&x)?, &x).err();
    assert_refused(error, Shape, "Optimizer::update: the rate must be one number");

    let clash = BTreeMap::from([("z", noise(1, [1], DType::C64)), ("z.re", x)]);
    assert_refused(adam.init(&clash).err(), Structure, "Optimizer::init: two parameters are named");
    for error in [
        Adam::new(0.9, 1.0, 1e-8).err(),
        Adam::new(0.9, 0.9, 0.0).err(),
        Sgd::with_momentum(f64::NAN).err(),
    ] {
        assert_eq!(error.map(|error| error.kind()), Some(Argument));
    }
    Ok(())
}
