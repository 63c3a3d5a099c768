//! The five programs that this library exists to run, each against an independent reference.

mod chain;
pub mod reference;

use dualcast::nn::{Dense, Lstm, cross_entropy};
use dualcast::*;

use crate::common::{MODES, assert_alike, assert_close, device, elements, noise};
use reference::{assert_as_in_pytorch, seeded};

#[test]
fn gradients_cross_a_transfer_inside_the_loss() -> Result<()> {
    #[derive(Tree)]
    struct CharRnn {
        lstm: Lstm,
        output: Dense,
    }

    let (device, key) = (device(), Key::new(0));
    let model = CharRnn {
        lstm: Lstm::new(&key, 5, 4, DType::F64, &device),
        output: Dense::new(&key, 4, 5, DType::F64, &device),
    };
    let text = [0_i64, 3, 1, 4, 4, 2, 0].map(|c| Array::new([c], [1]).one_hot(5, DType::F64));
    let arguments = (seeded(10, &model), text[..6].to_vec(), text[1..].to_vec());

    let loss = |(model, inputs, targets): &(CharRnn, Vec<Array>, Vec<Array>)| {
        let mut state = model.lstm.zero_state([1]);
        let mut predict = |x: &Array| {
            state = model.lstm.step(x, &state);
            model.output.apply(&state.hidden).softmax(-1)
        };
        let pairs = inputs.iter().zip(targets);
        let losses =
            pairs.map(|(x, y)| cross_entropy(&predict(&x.to(&device)), &y.to(&device), 1.0));
        losses.reduce(|total, loss| total + loss).unwrap()
    };
    for mode in MODES {
        let (loss, (model, inputs, targets)) = mode.value_and_grad(loss, &arguments)?;
        assert_on(&model, &device);
        assert_on(&(inputs.clone(), targets.clone()), &Device::cpu());
        assert_as_in_pytorch("transfer", &(loss, model, inputs, targets), 1e-12);
    }
    Ok(())
}

#[track_caller]
fn assert_on(tree: &impl Tree, device: &Device) {
    tree.leaves().iter().for_each(|leaf| assert_eq!(leaf.device().unwrap(), *device));
}

/// The pullback of `m` at `x`, applied to `m(x)`.
fn pulled_back(mode: Mode, m: impl Fn(&Array) -> Result<Array>, x: &Array) -> Result<Array> {
    let (y, back) = mode.vjp(m, x)?;
    back.call(&y)
}

fn check_nested_pullbacks(name: &str, activation: impl Fn(&Array) -> Array) -> Result<()> {
    let layer = Dense::new(&Key::new(0), 3, 4, DType::F64, &device());
    let cotangent = noise(29, [2, 3], DType::F64);
    let arguments = seeded(20, &(layer, cotangent.clone()));
    for mode in MODES {
        let f =
            |layer: &Dense, x: &Array| pulled_back(mode, |x| Ok(activation(&layer.apply(x))), x);

        let (y, back) = mode.vjp(|(layer, x)| f(layer, x), &arguments)?;
        assert_as_in_pytorch(&format!("{name}/2"), &(y, back.call(&cotangent)?), 1e-12);

        let (y, back) = mode.vjp(|(layer, x)| pulled_back(mode, |x| f(layer, x), x), &arguments)?;
        assert_as_in_pytorch(&format!("{name}/3"), &(y, back.call(&cotangent)?), 1e-12);
    }
    Ok(())
}

#[test]
fn pullbacks_nest_to_third_order_through_swish() -> Result<()> {
    check_nested_pullbacks("swish", Array::swish)
}

#[test]
fn pullbacks_nest_to_third_order_through_tanh() -> Result<()> {
    check_nested_pullbacks("tanh", Array::tanh)
}

#[test]
fn pullbacks_nest_to_third_order_through_a_users_closure() -> Result<()> {
    let leak = 0.7;
    check_nested_pullbacks("closure", |x| {
        broadcast([x], |[x]| x.gt(0.0).select(x * x.cos(), leak * x.exp_m1()))
    })
}

/// The gradient of Σ c·x is c, which the host makes again outside any transform.
#[test]
fn constants_and_draws_made_inside_a_loss_are_its_gradient() -> Result<()> {
    let key = Key::new(4);
    let makers: [&dyn Fn(&Device) -> Array; 6] = [
        &|device| Array::ones([10], DType::F32, device),
        &|device| Array::zeros([10], DType::F32, device),
        &|device| key.uniform([], DType::F32, device),
        &|device| key.uniform([10], DType::F32, device),
        &|device| key.normal([], DType::F32, device),
        &|device| key.normal([10], DType::F32, device),
    ];
    let x = noise(40, [10], DType::F32);
    for make in makers {
        let factors = make(&Device::cpu()).broadcast_to([10]);
        let total: Complex64 =
            elements(&factors).iter().zip(elements(&x)).map(|(c, x)| c * x).sum();
        for mode in MODES {
            let (loss, gradient) = mode.value_and_grad(|x| (make(&device()) * x).sum(), &x)?;
            assert_on(&gradient, &device());
            assert_alike(&gradient, &factors, 1e-6);
            assert_close(&loss, [total], 1e-5);
        }
    }
    Ok(())
}

#[test]
fn the_magnitudes_of_f32_spectra_have_pytorchs_gradients() -> Result<()> {
    let cases: [(&[usize], &[isize]); 6] = [
        (&[3], &[0]),
        (&[4], &[0]),
        (&[16], &[0]),
        (&[3, 4], &[0]),
        (&[4, 5], &[0, 1]),
        (&[2, 3, 4], &[0, 1, 2]),
    ];
    for (n, (shape, axes)) in cases.into_iter().enumerate() {
        let x = noise(60, shape, DType::F32);
        for mode in MODES {
            let full = mode.value_and_grad(|x| x.fft(axes).abs().sum(), &x)?;
            let half = mode.value_and_grad(|x| x.rfft(axes).abs().sum(), &x)?;
            for (name, result) in [("fft", full), ("rfft", half)] {
                assert_on(&result, &device());
                assert_eq!(result.1.dtype()?, DType::F32);
                assert_as_in_pytorch(&format!("{name}/{n}"), &result, 1e-5);
            }
        }
    }
    Ok(())
}
