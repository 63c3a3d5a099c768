//! Einstein sums and the other contractions.

use dualcast::DType::{C128, F64, I64};
use dualcast::*;

use super::{assert_reference, assert_transforms, both, integers, real};
use crate::common::{
    MODES, array, assert_close, device, elements, noise, noise_values, place, positions,
};

#[test]
fn einsum_reads_subscripts_as_numpy_does() {
    let sums: [(&str, &[&[usize]]); 15] = [
        ("ji", &[&[2, 3]]),
        ("ii", &[&[3, 3]]),
        ("iji->ji", &[&[2, 3, 2]]),
        ("iii->i", &[&[2, 2, 2]]),
        ("ba,aC", &[&[2, 3], &[3, 4]]),
        (" i j , j -> i ", &[&[2, 3], &[3]]),
        (",i->", &[&[], &[3]]),
        ("i...i", &[&[2, 3, 2]]),
        ("...ij,...jk", &[&[2, 1, 2, 3], &[3, 3, 2]]),
        ("i...,...i->...", &[&[3, 2], &[2, 1, 3]]),
        ("ij...,j->...i", &[&[2, 3], &[3]]),
        ("ij,ij->i", &[&[2, 1], &[1, 3]]),
        ("ij,jk->ik", &[&[2, 1], &[3, 2]]),
        ("ij,jk->ik", &[&[2, 0], &[0, 2]]),
        ("ab,bc,cd,da", &[&[2, 3], &[3, 4], &[4, 2], &[2, 2]]),
    ];
    for (text, shapes) in sums {
        let operands = shapes.iter().enumerate().map(|(seed, shape)| both(seed, shape));
        assert_reference(&format!("einsum {text} {shapes:?}"), &Array::einsum(text, operands));
    }
}

#[test]
fn random_einsums_equal_their_nested_loops() -> Result<()> {
    const LENGTHS: [usize; 5] = [2, 3, 1, 4, 2];
    for seed in 0..60 {
        let mut draws = noise_values(seed, 100).into_iter();
        let mut below =
            |bound: usize| ((draws.next().unwrap() + 1.0) / 2.0 * bound as f64) as usize;
        let (count, dtype) = ([1, 2, 2, 3, 5, 10][below(6)], [F64, C128, I64][below(3)]);
        let inputs: Vec<Vec<usize>> =
            (0..count).map(|_| (0..below(4) + 1).map(|_| below(5)).collect()).collect();
        let used = |label: &usize| inputs.concat().contains(label);
        let mut output: Vec<usize> = (0..5).filter(used).filter(|_| below(2) == 0).collect();
        let turn = below(output.len());
        output.rotate_left(turn);

        let pick = |of: &[usize], labels: &[usize]| Vec::from_iter(labels.iter().map(|&l| of[l]));
        let operand = |(number, labels): (usize, &Vec<usize>)| {
            let drawn = if dtype == I64 { F64 } else { dtype };
            (2.5 * noise(seed + number as u64, pick(&LENGTHS, labels), drawn)).cast(dtype)
        };
        let operands: Vec<Array> = inputs.iter().enumerate().map(operand).collect();
        let values: Vec<_> = operands.iter().map(elements).collect();
        let shape = pick(&LENGTHS, &output);
        let mut sums = vec![Complex64::ZERO; shape.iter().product()];
        for at in positions(&Vec::from_iter((0..5).map(|l| if used(&l) { LENGTHS[l] } else { 1 })))
        {
            let spot = |labels: &[usize]| place(&pick(&at, labels), &pick(&LENGTHS, labels));
            let factors = values.iter().zip(&inputs).map(|(values, labels)| values[spot(labels)]);
            sums[spot(&output)] += factors.product::<Complex64>();
        }

        let word = |labels: &Vec<usize>| String::from_iter(labels.iter().map(|&l| &"ijklm"[l..=l]));
        let text =
            format!("{}->{}", Vec::from_iter(inputs.iter().map(word)).join(","), word(&output));
        println!("{text} of {dtype}");
        let found = Array::einsum(&text, &operands);
        assert_eq!((found.shape()?, found.dtype()?), (&*shape, dtype));
        assert_close(&found, sums, 1e-11);
    }
    Ok(())
}

#[test]
fn labels_stay_with_their_axes_after_a_diagonal() -> Result<()> {
    let x = Array::arange(12, F64, &device()).reshape([2, 2, 3]);
    let weights = array([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3]);
    assert_close(&Array::einsum("iij->ij", [&x]), [0.0, 1.0, 2.0, 9.0, 10.0, 11.0], 0.0);
    for mode in MODES {
        let loss = |x: &Array| (Array::einsum("iij->ij", [x]) * &weights).sum();
        let (value, slope) = mode.value_and_grad(loss, &x)?;
        assert_close(&value, [160.0], 0.0);
        assert_close(&slope, [1, 2, 3, 0, 0, 0, 0, 0, 0, 4, 5, 6].map(f64::from), 0.0);
    }
    Ok(())
}

#[test]
fn a_short_contraction_has_the_right_slopes() -> Result<()> {
    let x = array([1.0, 2.0, 3.0, 4.0], [2, 2]);
    let operands = [x, Array::arange(8, F64, &device()).reshape([2, 2, 2])];
    assert_close(&Array::einsum("ac,abc->cb", &operands), [12.0, 20.0, 22.0, 34.0], 0.0);
    for mode in MODES {
        let loss = |operands: &[Array; 2]| Array::einsum("ac,abc->cb", operands).sum();
        let (value, [x, y]) = mode.value_and_grad(loss, &operands)?;
        assert_close(&value, [88.0], 0.0);
        assert_close(&x, [2.0, 4.0, 10.0, 12.0], 0.0);
        assert_close(&y, [1.0, 2.0, 1.0, 2.0, 3.0, 4.0, 3.0, 4.0], 0.0);
    }
    Ok(())
}

#[test]
fn short_contractions_of_long_batches_are_planned_as_multiply_and_sum() -> Result<()> {
    type Plain = fn(&[Array; 2]) -> Array;
    let cases: [(&str, [&[usize]; 2], Plain); 3] = [
        ("ac,abc->cb", [&[2, 10_000], &[2, 2, 10_000]], |[x, y]| {
            (x.unsqueeze(1) * y).sum_axes(0).transpose()
        }),
        ("abc,adc->bdc", [&[8, 8, 10_000], &[8, 8, 10_000]], |[x, y]| {
            (x.unsqueeze(2) * y.unsqueeze(1)).sum_axes(0)
        }),
        ("cij,cj->ci", [&[10_000, 3, 3], &[10_000, 3]], |[x, y]| (x * y.unsqueeze(1)).sum_axes(2)),
    ];
    for (text, shapes, plain) in cases {
        let operands = shapes.map(|shape| Array::zeros(shape, F64, &device()));
        let planned = |f: &dyn Fn(&[Array; 2]) -> Array| {
            plan(|x| value_and_grad(|x| f(x).abs2().sum(), x), &operands)
        };
        let (ours, theirs) = (planned(&|x| Array::einsum(text, x))?, planned(&plain)?);
        assert_eq!(ours.steps(), ours.kernels().len(), "{text}: {ours}");
        assert!(
            ours.steps() <= theirs.steps() && ours.bytes() <= theirs.bytes(),
            "{ours}\n{theirs}"
        );
    }
    Ok(())
}

#[test]
fn a_large_contraction_is_one_matrix_product() -> Result<()> {
    let operands = [[64, 96], [80, 96]].map(|shape| Array::zeros(shape, F64, &device()));
    let planned = plan(|x| Array::einsum("ik,jk->ij", x), &operands)?;
    assert_eq!((planned.steps(), planned.kernels().len()), (1, 0), "{planned}");
    Ok(())
}

#[test]
fn products_with_a_batch_of_vectors_are_one_matrix_product() -> Result<()> {
    let [matrix, vectors] = [[64, 96], [80, 96]].map(|shape| Array::zeros(shape, F64, &device()));
    let each = |[matrix, vectors]: &[Array; 2]| {
        vmap(|vector: &Array| Array::einsum("ij,j", [matrix, vector]), vectors)
    };
    let planned = plan(each, &[matrix, vectors])?;
    assert_eq!((planned.steps(), planned.kernels().len()), (1, 0), "{planned}");
    Ok(())
}

/// From left to right, or by the first pair that shares a label, a 512×512 product would be stored.
#[test]
fn a_chain_is_multiplied_from_its_thin_end() -> Result<()> {
    for matrices in [2, 5, 11] {
        let letters = "abcdefghijklm";
        let mut terms = Vec::from_iter((0..matrices).map(|at| &letters[at..at + 2]));
        terms.push(&letters[matrices..=matrices]);
        let mut operands = vec![Array::zeros([512, 512], F64, &device()); matrices];
        operands.push(Array::zeros([512], F64, &device()));
        let planned = plan(|x| Array::einsum(&terms.join(","), x), &operands)?;
        assert!(planned.bytes() < 512 * 512, "{planned}");
    }
    Ok(())
}

#[test]
fn two_factors_may_have_more_labels_between_them_than_an_array_has_axes() -> Result<()> {
    for dtype in [I64, F64] {
        let ones = Array::ones([2; 10], dtype, &device());
        let sums = Array::einsum("abcdefghij,defghijklm", [&ones, &ones]);
        assert_eq!(sums.shape()?, [2; 6]);
        assert_close(&sums, [128.0; 64], 0.0);
    }
    Ok(())
}

#[test]
fn masks_and_numbers_promote_in_a_contraction() -> Result<()> {
    let mask = integers([1, 0, 1], [3]).gt(0);
    assert_eq!(Array::einsum("i,i", [&mask, &mask]).item::<i64>()?, 2);
    let operands = [Array::scalar(0.5), mask.cast(DType::F32), mask];
    assert_eq!(Array::einsum(",i,i", operands).item::<f32>()?, 1.0);
    Ok(())
}

#[test]
fn the_named_products_agree_with_numpy() {
    let (a, b) = (both(0, [2, 3, 4]), both(1, [4, 1, 2, 2]));
    assert_reference("tensordot", &a.tensordot(b, [2, 0], [0, -1]));
    assert_reference("tensordot of no axes", &real(0, [2]).tensordot(real(1, [1, 3]), (), ()));
    assert_reference("trace", &a.trace(1));
    let (a, b) = (both(0, [2, 1, 3]), both(1, [2, 3]));
    assert_reference("vecdot", &a.vecdot(&b, -1));
    assert_reference("cross", &a.cross(&b, -1));
    assert_reference("vecdot along first axes", &both(0, [3, 2, 2]).vecdot(both(1, [3, 2]), 0));
    assert_reference("cross along first axes", &real(0, [3, 2, 2]).cross(real(1, [3, 2]), 0));
    assert_reference("outer", &both(0, [2, 3]).outer(both(1, [2])));
}

#[test]
fn contractions_work_under_every_transform() -> Result<()> {
    let x = both(0, [2, 3]);
    assert_transforms(|x| Array::einsum("ij,kj,kl->li", [x, &x.sin(), x]), &x)?;
    assert_transforms(|x| x.outer(x.cross(x.flip(0), 1)).trace(1) * x.vecdot(x.cos(), 1), &x)
}
