//! Cross-entropy on a chain of dense and recurrent layers, trained with Adam.

use dualcast::nn::{Dense, Lstm, LstmState, cross_entropy, logit_cross_entropy};
use dualcast::optim::{Adam, Optimizer, State};
use dualcast::*;

use super::assert_on;
use super::reference::{assert_as_in_pytorch, seeded};
use crate::common::{alone, device, noise};

#[derive(Clone, Tree)]
struct Chain {
    input: Dense,
    lstms: [Lstm; 2],
    output: Dense,
    /// Trained too, and shared by all samples.
    initial: [LstmState; 2],
}

impl Chain {
    fn new(dtype: DType) -> Self {
        let (device, [a, b, c, d]) = (device(), Key::new(3).split());
        let lstms =
            [Lstm::new(&b, 128, 256, dtype, &device), Lstm::new(&c, 256, 128, dtype, &device)];
        Self {
            input: Dense::new(&a, 728, 128, dtype, &device),
            output: Dense::new(&d, 128, 10, dtype, &device),
            initial: lstms.each_ref().map(|lstm| lstm.zero_state([])),
            lstms,
        }
    }

    fn logits(&self, samples: &Array) -> Array {
        let layers = self.lstms.iter().zip(&self.initial);
        let features = self.input.apply(samples).sigmoid();
        self.output.apply(&layers.fold(features, |x, (lstm, state)| lstm.step(&x, state).hidden))
    }
}

#[derive(Tree)]
struct Data {
    samples: Array,
    classes: Array,
    weight: Array,
}

impl Data {
    fn new(dtype: DType) -> Self {
        Self {
            samples: noise(50, [100, 728], dtype),
            classes: Array::arange(100, DType::I64, &device()) * 7 % 10,
            weight: noise(51, [10], dtype) + 1.5,
        }
    }

    fn weighted_loss(&self, chain: &Chain) -> Result<Array> {
        let targets = self.classes.one_hot(10, self.weight.dtype()?);
        Ok(cross_entropy(&chain.logits(&self.samples).softmax(-1), &targets, &self.weight))
    }

    fn logit_loss(&self, chain: &Chain) -> Result<Array> {
        Ok(logit_cross_entropy(&chain.logits(&self.samples), &self.classes))
    }
}

/// Forward mode is left out, since it would take a tangent for each of 686,000 parameters.
#[test]
fn both_cross_entropies_have_pytorchs_gradients() -> Result<()> {
    let (chain, data) = (seeded(30, &Chain::new(DType::F64)), Data::new(DType::F64));
    eval(&chain)?;
    for mode in [Mode::Mixed, Mode::StoredDuals, Mode::Reverse] {
        let weighted = mode.value_and_grad(|chain| data.weighted_loss(chain), &chain)?;
        assert_as_in_pytorch("chain/weighted", &weighted, 1e-11);
        let plain = mode.value_and_grad(|chain| data.logit_loss(chain), &chain)?;
        assert_as_in_pytorch("chain/logits", &plain, 1e-11);
    }
    Ok(())
}

#[test]
fn adam_follows_pytorchs_path() -> Result<()> {
    let (mut chain, data) = (seeded(30, &Chain::new(DType::F64)), Data::new(DType::F64));
    let (adam, mut losses) = (Adam::default(), Vec::new());
    let mut state = adam.init(&chain)?;
    for _ in 0..4 {
        let (loss, gradient) = value_and_grad(|chain| data.weighted_loss(chain), &chain)?;
        (chain, state) = adam.update(&chain, &gradient, &state, 1e-3)?;
        losses.push(loss);
    }
    assert_as_in_pytorch("chain/adam", &(Array::stack(&losses, 0), chain), 1e-10);
    Ok(())
}

/// Trains in f32, by steps that are compiled and steps that are not.
fn train(loss: fn(&Data, &Chain) -> Result<Array>) -> Result<()> {
    let (mut chain, data, adam) = (Chain::new(DType::F32), Data::new(DType::F32), Adam::default());
    let mut state = adam.init(&chain)?;
    wait(&data)?;
    let step = |(chain, state): &(Chain, State<Adam>)| {
        let (loss, gradient) = value_and_grad(|chain| loss(&data, chain), chain)?;
        assert_on(&gradient, &device());
        Ok((loss, adam.update(chain, &gradient, state, 3e-3)?))
    };
    let (compiled, mut losses) = (compile(step), Vec::new());

    let host_work = || {
        let (host, card) = (Device::cpu().counters(), device().counters());
        (host.launches, card.bytes_to_device, card.bytes_to_host)
    };
    wait(&(chain.clone(), state.clone()))?;
    let before = host_work();
    for n in 0..16 {
        let (loss, next) =
            if n < 2 { step(&(chain, state)) } else { compiled.call(&(chain, state)) }?;
        losses.push(loss);
        (chain, state) = next;
    }
    wait(&chain)?;
    if device() == Device::cpu() {
        eprintln!("not checked: that the host stays idle, which takes a GPU");
    } else {
        assert_eq!(host_work(), before, "(launches on the host, bytes up, bytes down)");
    }

    let losses = Array::stack(&losses, 0).to_vec::<f32>()?;
    assert!(losses[15] < 0.5 * losses[0], "the losses are {losses:?}");
    Ok(())
}

#[test]
fn the_weighted_loss_falls_and_no_cotangent_is_made_on_the_host() {
    alone(|| train(Data::weighted_loss).unwrap());
}

#[test]
fn the_loss_on_logits_falls_and_no_cotangent_is_made_on_the_host() {
    alone(|| train(Data::logit_loss).unwrap());
}
