//! Normalisations, attention and losses.

use dualcast::ErrorKind::{Index, Shape, Type};
use dualcast::nn::*;
use dualcast::*;

use super::assert_reference;
use crate::checks::{assert_transforms, fails, real};
use crate::common::*;

fn batch_norm() -> BatchNorm {
    BatchNorm {
        weight: real(1, [4]),
        bias: real(2, [4]),
        ..BatchNorm::new(4, DType::F64, &device())
    }
}

fn heads() -> Attention {
    let [query, key, value, output] =
        [3, 4, 5, 6].map(|seed| Dense { weight: real(seed, [4, 4]), bias: vector([0.0; 4]) });
    Attention { query, key, value, output, heads: 2 }
}

fn classes() -> Array {
    Array::new([1, -100, 3, 0, -100, 3], [2, 3]).to(&device())
}

#[test]
fn normalisations_agree_with_pytorch() {
    let (x, weight, bias) = (real(0, [2, 3, 4]), real(1, [4]), real(2, [4]));
    assert_reference(
        "layer norm",
        &LayerNorm { weight: weight.clone(), bias: Some(bias), epsilon: 1e-5 }.apply(&x),
    );
    assert_reference(
        "rms norm",
        &RmsNorm { weight, ..RmsNorm::new(4, DType::F64, &device()) }.apply(&x),
    );
    let (y, later) = batch_norm().train(&x);
    assert_reference("batch norm", &y);
    assert_reference("batch norm later", &later.apply(&x));
    assert_eq!(later.trained_leaves(), [true, true, false, false]);
}

#[test]
fn attention_agrees_with_pytorch_and_gives_zeros_where_it_sees_nothing() -> Result<()> {
    let (x, context) = (real(0, [2, 3, 4]), real(7, [2, 5, 4]));
    assert_reference("heads", &heads().apply(&x, &context, Some(&real(8, [2, 3, 5]).le(0.3))));
    let mask = real(8, [2, 1, 3, 5]).le(0.3);
    assert_reference("heads", &heads().apply(&x, &context, Some(&mask)));
    assert_reference("biased", &attention(&x, &context, &context.cos(), Some(&real(8, [3, 5]))));
    let blind = |x: &Array| attention(x, x, x, Some(&x.slice((0, .., ..3)).gt(9.0))).sum();
    let (value, slope) = value_and_grad(blind, &x)?;
    assert_close(&(value + slope), [0.0; 24], 0.0);
    Ok(())
}

#[test]
fn losses_agree_with_pytorch() -> Result<()> {
    let (x, loss) = (real(0, [2, 3, 4]), CrossEntropy::default().ignore(-100).smoothing(0.2));
    assert_reference("smoothed", &loss.of_logits(&(3.0 * &x), &classes()));
    assert_reference("smoothed", &loss.of_probabilities(&(3.0 * &x).softmax(-1), &classes()));
    assert_reference(
        "binary",
        &logit_binary_cross_entropy(&(30.0 * &x), &real(3, [2, 3, 4]).abs()),
    );
    // An ignored sample may hold anything.
    let spoilt = x.set_slice((0, 1), f64::NAN);
    assert_alike(
        &grad(|x| loss.of_logits(x, &classes()), &spoilt)?,
        &grad(|x| loss.of_logits(x, &classes()), &x)?,
        1e-15,
    );
    assert_close(&loss.of_logits(&x, &classes().full_like(-100)), [0.0], 0.0);
    let sure = vector([f64::INFINITY, -50.0]);
    assert_close(
        &(logit_binary_cross_entropy(&sure, &sure.gt(0.0)) / (-50_f64).exp()),
        [0.5],
        1e-14,
    );
    Ok(())
}

#[test]
fn layers_work_under_every_transform() -> Result<()> {
    let x = real(0, [2, 3, 4]);
    let like = |x: &Array| (batch_norm(), heads()).map_leaves(|leaf| leaf.convert_like(x));
    assert_transforms(
        |x| like(x).0.train(x).0 + LayerNorm::new(4, x.dtype().unwrap(), &device()).apply(x),
        &x,
    )?;
    assert_transforms(|x| like(x).1.apply(x, x, Some(&real(8, [3, 3]).tril(0).ne(0))), &x)?;
    assert_transforms(
        |x| CrossEntropy::default().ignore(-100).smoothing(0.1).of_logits(x, &classes()),
        &x,
    )
}

#[test]
fn bad_shapes_and_labels_are_named() {
    let (x, loss) = (real(0, [2, 3, 4]), CrossEntropy::default());
    fails(batch_norm().apply(&x.slice((.., .., ..1))), Shape, "BatchNorm::apply: must be last");
    fails(batch_norm().train(&x.slice((0, 0))).0, Shape, "BatchNorm::train: needs two samples");
    fails(attention(&x, &x.transpose(), &x, None), Shape, "attention: need one width");
    fails(attention(&x, &x, &x, Some(&classes().slice(0))), Type, "attention: must be Bool");
    let odd = Attention { heads: 3, ..heads() };
    fails(odd.apply(&x, &x, None), Shape, "Attention::apply: 3 heads");
    fails(loss.of_logits(&x, &classes()), Index, "CrossEntropy::of_logits: -100");
    fails(logit_binary_cross_entropy(&x, &x.slice(0)), Shape, "logit_binary_cross_entropy: but");
}
