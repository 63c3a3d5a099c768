//! Convolution, pooling and resizing.

use dualcast::ErrorKind::{Argument, Shape};
use dualcast::nn::*;
use dualcast::*;

use super::assert_reference;
use crate::checks::{assert_transforms, fails, real};
use crate::common::*;

fn plain() -> Sliding {
    Sliding::default()
}

#[test]
fn each_agrees_with_pytorch() {
    let (line, image, volume) =
        (real(0, [2, 40, 2]), real(1, [2, 6, 7, 4]), real(2, [1, 4, 3, 5, 2]));
    assert_reference(
        "long",
        &conv(&line, &real(3, [1, 2, 18]), &plain().stride(3).dilation(2).padding(1)),
    );
    assert_reference("plain", &conv(&image, &real(4, [2, 4, 3, 3]), &plain().padding(1)));
    let strided = plain().stride([2, 3]).padding([0, 2]).dilation([2, 1]).groups(2);
    assert_reference("strided", &conv(&image, &real(5, [2, 2, 2, 3]), &strided));
    assert_reference(
        "depthwise",
        &conv(&image, &real(6, [8, 1, 3, 2]), &plain().stride(3).groups(4)),
    );
    assert_reference("same", &conv(&volume, &real(7, [1, 2, 2, 3, 4]), &plain().same_padding()));
    let (corner, halving) = (image.slice((..1, ..2, ..3)), plain().stride(2).padding(1));
    assert_reference(
        "transposed",
        &conv_transpose(&corner, &real(8, [4, 1, 3, 2]), [4, 4], &halving.clone().groups(2)),
    );
    assert_reference("max", &max_pool(&image, [3, 3], &halving.clone().overhanging()));
    assert_reference(
        "dilated max",
        &max_pool(&volume, [2; 3], &plain().stride(1).dilation([2, 1, 3])),
    );
    assert_reference("mean", &mean_pool(&image, [3, 2], &halving.overhanging()));
    assert_reference("linear", &resize(&image.slice(..1), [9, 3], Resampling::Linear));
    assert_reference("nearest", &resize(&volume, [3, 4, 2], Resampling::Nearest));
}

#[test]
fn each_works_under_every_transform() -> Result<()> {
    let weight = |x: &Array, shape: [usize; 4]| {
        x.flatten().slice(..shape.iter().product::<usize>()).reshape(shape)
    };
    let (x, wide) = (noise(1, [3, 2, 4], DType::F64), plain().stride([2, 1]).padding(1));
    for x in [&x, &noise(1, [3, 2, 4], DType::C128)] {
        assert_transforms(|x| conv(x, &weight(x, [1, 4, 3, 2]), &wide), x)?;
        assert_transforms(
            |x| conv_transpose(x, &weight(x, [4, 1, 2, 2]), [4, 1], &wide.clone().groups(2)),
            x,
        )?;
    }
    assert_transforms(|x| conv(x, &weight(x, [2, 2, 2, 2]), &plain().groups(2)), &x)?;
    assert_transforms(|x| max_pool(x, [2, 2], &wide) * mean_pool(x, [2, 2], &wide), &x)?;
    assert_transforms(|x| resize(x, [2, 3], Resampling::Linear), &x)
}

#[test]
fn a_window_of_many_taps_is_the_sum_of_its_rows() -> Result<()> {
    let (x, weight) = (noise(1, [2, 12, 25, 2], DType::F64), noise(2, [3, 2, 9, 10], DType::F64));
    let sliding = plain().stride([1, 3]).dilation([1, 2]).padding([0, 2]);
    let by_rows = |x: &Array| {
        let row =
            |k: usize| conv(&x.slice_axis(1, k..k + 4), &weight.slice_axis(2, k..=k), &sliding);
        (1..9).fold(row(0), |sum, k| sum + row(k)).sin().sum()
    };
    let (found, expected) = (
        value_and_grad(|x| conv(x, &weight, &sliding).sin().sum(), &x)?,
        value_and_grad(by_rows, &x)?,
    );
    assert_alike(&ravel(&found)?.0, &ravel(&expected)?.0, 1e-12);
    Ok(())
}

#[test]
fn a_complex_transpose_does_not_conjugate() {
    let [x, y, weight] =
        [&[5, 2][..], &[3, 1], &[1, 2, 3]].map(|shape| noise(1, shape, DType::C128));
    let spread = conv_transpose(&y, &weight, [5], &plain());
    assert_alike(&(spread * &x).sum(), &(conv(&x, &weight, &plain()) * y).sum(), 1e-14);
}

#[test]
fn an_overhanging_window_may_be_longer_than_its_axis_but_starts_within_it() {
    let (x, loose) = (array([1.0, 2.0], [2, 1]), plain().stride(2).overhanging());
    assert_close(&max_pool(&x, [3], &loose), [2.0], 0.0);
    assert_close(&max_pool(&x, [1], &loose), [1.0], 0.0);
    fails(max_pool(&x, [2], &plain().padding(2)), Argument, "max_pool: would leave a window empty");
}

#[test]
fn an_empty_batch_stays_empty() -> Result<()> {
    let (none, weight) = (real(0, [0, 5, 5, 2]), real(1, [3, 2, 3, 3]));
    assert_eq!(conv(&none, &weight, &plain()).shape()?, [0, 3, 3, 3]);
    assert_close(&grad(|weight| conv(&none, weight, &plain()).sum(), &weight)?, [0.0; 54], 0.0);
    Ok(())
}

#[test]
fn bad_shapes_and_options_are_named() {
    let (x, w) = (real(0, [3, 8, 8]), real(1, [4, 3, 2, 2]));
    fails(conv(&x, &w, &plain()), Shape, "conv: takes 3 channels, which must be last");
    let x = x.move_axes(0, -1);
    fails(conv(&x, &w, &plain().groups(3)), Shape, "conv: does not split into 3 groups");
    fails(conv(&x, &w, &plain().stride(0)), Argument, "conv: the stride must be from 1");
    fails(conv(&x, &w, &plain().padding([1; 3])), Argument, "conv: is not for 2 axes");
    fails(conv(&x, &w, &plain().dilation(9)), Shape, "conv: spans 10 does not fit");
    fails(conv(&x.slice(0), &w, &plain()), Shape, "conv: lacks 2 sliding axes");
    fails(conv_transpose(&x, &w, [9, 9], &plain()), Shape, "conv_transpose: shape [8, 8, 4]");
    fails(max_pool(&x, [0], &plain()), Shape, "max_pool: cannot have the shape [0]");
    fails(resize(&x, [1; 4], Resampling::Linear), Shape, "resize: 1 to 3 axes");
}
