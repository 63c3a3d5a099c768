//! Strides, groups, overhanging windows, and windows that are not finite.

use dualcast::nn::*;
use dualcast::*;

use super::{assert_relative, check};
use crate::common::{array, vector};

fn line(elements: &[f64]) -> Array {
    vector(elements).unsqueeze(1)
}

fn halving() -> Sliding {
    Sliding::default().stride(2)
}

#[test]
fn a_strided_convolution_has_slopes_of_its_operands_shapes() {
    let (x, k) = (line(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]), array([2.0, -1.0, 3.0], [1, 1, 3]));
    let loss = |x: &Array, k: &Array| conv(x, k, &halving()) * line(&[1.0, 10.0]);
    check(|x| loss(x, &k), &x, 179.0, &[2.0, -1.0, 23.0, -10.0, 30.0, 0.0]);
    check(|k| loss(&x, k), &k, 179.0, &[31.0, 42.0, 53.0]);
}

#[test]
fn groups_and_a_stride_work_together() {
    let (x, k) = (
        array([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0], [2, 4]),
        array([1.0, 2.0, 3.0, -1.0], [2, 1, 2]),
    );
    let loss =
        |x: &Array, k: &Array| conv(&x.transpose(), k, &halving().groups(2)) * vector([1.0, 10.0]);
    check(|x| loss(x, &k), &x, 236.0, &[1.0, 2.0, 1.0, 2.0, 30.0, -10.0, 30.0, -10.0]);
    check(|k| loss(&x, k), &k, 236.0, &[4.0, 6.0, 120.0, 140.0]);
}

#[test]
fn a_transposed_convolution_keeps_its_stride_in_its_adjoint() {
    let (x, k) = (line(&[1.0, 2.0]), array([3.0, 4.0, 5.0], [1, 1, 3]));
    let loss = |x: &Array, k: &Array| {
        conv_transpose(x, k, [5], &halving()) * line(&[1.0, 2.0, 3.0, 4.0, 5.0])
    };
    check(|x| loss(x, &k), &x, 126.0, &[26.0, 50.0]);
    check(|k| loss(&x, k), &k, 126.0, &[7.0, 10.0, 13.0]);
}

#[test]
fn an_overhanging_window_has_one_divisor_both_ways() {
    let (x, third) = (line(&[3.0, 6.0, 9.0, 1.0, 2.0, 3.0, 8.0]), 1.0 / 3.0);
    let slope = [third, third, third, third, third, third, 1.0];
    check(|x| mean_pool(x, [3], &Sliding::default().overhanging()), &x, 16.0, &slope);
}

#[test]
fn max_pooling_keeps_nan_and_splits_a_window_of_infinities() {
    let (low, nan, pool) =
        (f64::NEG_INFINITY, f64::NAN, |x: &Array| max_pool(x, [2], &Sliding::default()));
    assert_relative(&pool(&line(&[low, low, 1.0, 2.0])), &[low, 2.0], 0.0);
    check(pool, &line(&[low, low, 1.0, 2.0]), low, &[0.5, 0.5, 0.0, 1.0]);
    let x = line(&[1.0, nan, 5.0, 6.0]);
    assert_relative(&pool(&x), &[nan, 6.0], 0.0);
    let as_max = grad(|x| x.reshape([2, 2]).max_axes(1).sum(), &x).unwrap();
    check(pool, &x, nan, &as_max.to_vec::<f64>().unwrap());
}
