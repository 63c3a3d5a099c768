//! Products, norms, variances, sums of exponentials and positions of extremes.

use std::f64::consts::LN_2;

use dualcast::DType::{Bool, C64, C128, F32, F64, I64};
use dualcast::*;

use super::{assert_maps, by_lines};
use crate::common::{MODES, array, assert_close, device, elements, noise, noise_values, vector};

const INF: f64 = f64::INFINITY;

type Line<'a> = &'a [Complex64];

fn squares(line: Line) -> f64 {
    line.iter().map(|z| z.norm_sqr()).sum()
}

fn variance(line: Line, correction: usize) -> f64 {
    let mean = line.iter().sum::<Complex64>() / line.len() as f64;
    line.iter().map(|z| (z - mean).norm_sqr()).sum::<f64>() / (line.len() - correction) as f64
}

fn exponentials(line: Line) -> Complex64 {
    line.iter().map(|z| z.exp()).sum()
}

type Reduction = (fn(&Array) -> Array, fn(&Array, Vec<isize>) -> Array, fn(Line) -> Complex64);

const REDUCTIONS: [Reduction; 7] = [
    (|x| x.prod(), |x, axes| x.prod_axes(axes), |line| line.iter().product()),
    (|x| x.norm(), |x, axes| x.norm_axes(axes), |line| squares(line).sqrt().into()),
    (|x| x.var(), |x, axes| x.var_axes(axes), |line| variance(line, 0).into()),
    (|x| x.std(), |x, axes| x.std_axes(axes), |line| variance(line, 0).sqrt().into()),
    (|x| x.sample_var(), |x, axes| x.sample_var_axes(axes), |line| variance(line, 1).into()),
    (|x| x.sample_std(), |x, axes| x.sample_std_axes(axes), |line| variance(line, 1).sqrt().into()),
    (|x| x.logsumexp(), |x, axes| x.logsumexp_axes(axes), |line| exponentials(line).ln()),
];

/// Every operation here that has a derivative, along the last axis.
fn all_along_rows(x: &Array) -> Array {
    let reduced = REDUCTIONS.map(|(_, some, _)| some(x, vec![-1]));
    let parts = [Array::stack(&reduced, -1), x.cumprod(-1), x.softmax(-1), x.log_softmax(-1)];
    Array::concat(&parts, -1)
}

#[test]
fn reductions_match_plain_loops() -> Result<()> {
    for (dtype, tolerance) in [(F64, 1e-14), (C128, 1e-14), (F32, 2e-6)] {
        // Near 1, so that products are too.
        let x = 1.0 + 0.3 * noise(1, [2, 7, 3], dtype);
        for (all, some, reference) in REDUCTIONS {
            assert_close(&all(&x), [reference(&elements(&x))], tolerance);
            let middle = some(&x, vec![-2]);
            assert_eq!((middle.shape()?, middle.dtype()?.real()), (&[2, 3][..], dtype.real()));
            assert_close(&middle, by_lines(&x, 1, |line| vec![reference(line)]), tolerance);
        }
    }
    Ok(())
}

#[test]
fn reductions_take_several_axes_and_keep_them() -> Result<()> {
    let x = 1.0 + 0.3 * noise(2, [3, 2, 5], F64);
    let rows = x.permute([1, 0, 2]).reshape([2, 15]);
    for (_, some, reference) in REDUCTIONS {
        assert_close(
            &some(&x, vec![2, 0]),
            by_lines(&rows, 1, |line| vec![reference(line)]),
            1e-14,
        );
    }
    let axes = Keep([0, 2]);
    for kept in [x.prod_axes(axes), x.norm_axes(axes), x.var_axes(axes), x.logsumexp_axes(axes)] {
        assert_eq!(kept.shape()?, [1, 2, 1]);
    }
    Ok(())
}

#[test]
fn running_products_and_softmax_match_plain_loops() {
    let running = |line: Line| (1..=line.len()).map(|n| line[..n].iter().product()).collect();
    let shares = |line: Line| line.iter().map(|z| z.exp() / exponentials(line)).collect();
    let logs = |line: Line| line.iter().map(|z| z - exponentials(line).ln()).collect();
    for (dtype, tolerance) in [(F64, 1e-14), (C64, 2e-6)] {
        let x = 1.0 + 0.3 * noise(3, [2, 7, 3], dtype);
        assert_close(&x.cumprod(1), by_lines(&x, 1, running), tolerance);
        assert_close(&x.softmax(1), by_lines(&x, 1, shares), tolerance);
        assert_close(&x.log_softmax(-2), by_lines(&x, 1, logs), tolerance);
    }
}

#[test]
fn first_and_second_derivatives_match_finite_differences_in_every_mode() -> Result<()> {
    for dtype in [F64, C128] {
        let x = 1.0 + 0.5 * noise(4, [3], dtype);
        gradcheck(all_along_rows, &x)?;
        let loss = |x: &Array| (all_along_rows(x) * noise(5, [16], dtype)).re().sum();
        gradcheck(|x| grad(loss, x), &x)?;
        let checked = (elements(&grad(loss, &x)?), elements(&hessian(loss, &x)?));
        for mode in MODES {
            assert_close(&mode.grad(loss, &x)?, &checked.0, 1e-13);
            assert_close(&mode.hessian(loss, &x)?, &checked.1, 1e-12);
        }
    }
    Ok(())
}

#[test]
fn reductions_map_over_a_batch() -> Result<()> {
    let batch = noise(6, [2, 2, 3], F64);
    assert_maps(all_along_rows, &batch)?;
    assert_maps(|x| Array::concat(&[x.argmax(0), x.argmin(1)], 0), &batch)
}

#[test]
fn reductions_of_no_element_and_of_one_give_their_identities() -> Result<()> {
    let (empty, lone, nan) = (array([], [2, 0]), array([-3.0], []), f64::NAN);
    let of_none = [1.0, 0.0, nan, nan, nan, nan, -INF];
    let of_one = [-3.0, 3.0, 0.0, 0.0, nan, nan, -3.0];
    for (n, (all, some, _)) in REDUCTIONS.into_iter().enumerate() {
        assert_close(&some(&empty, vec![1]), [of_none[n]; 2], 0.0);
        assert_eq!(some(&empty, vec![0]).shape()?, [0]);
        assert_eq!(grad(all, &empty)?.shape()?, [2, 0]);
        assert_close(&all(&lone), [of_one[n]], 0.0);
    }
    for same in [empty.cumprod(1), empty.cumprod(0), empty.softmax(1), empty.log_softmax(0)] {
        assert_eq!((same.shape()?, same.to_vec::<f64>()?), (&[2, 0][..], vec![]));
    }
    assert!(empty.argmax(0).to_vec::<i64>()?.is_empty());
    Ok(())
}

#[test]
fn integers_multiply_as_integers_and_otherwise_count_as_floats() -> Result<()> {
    let x = Array::new([3, -4, 1 << 55 | 1], [3]).to(&device());
    assert_eq!(x.cumprod(0).to_vec::<i64>()?, [3, -12, -12 * (1 << 55 | 1)]);
    assert_eq!(x.prod().item::<i64>()?, -12 * (1 << 55 | 1));
    assert_eq!(x.cast(Bool).prod().item::<i64>()?, 1);
    let x = x.slice(..2);
    assert_close(&x.norm(), [5.0], 0.0);
    assert_close(&x.var(), [12.25], 0.0);
    assert_close(&x.logsumexp(), [(3_f64.exp() + (-4_f64).exp()).ln()], 1e-15);
    assert_close(&x.softmax(0).sum(), [1.0], 1e-15);
    Ok(())
}

#[test]
fn products_have_their_derivatives_at_zeros() -> Result<()> {
    for mode in MODES {
        let x = vector([3.0, 0.0, 5.0]);
        let (value, slope) = mode.value_and_grad(|x| x.prod(), &x)?;
        assert_close(&value, [0.0], 0.0);
        assert_close(&slope, [0.0, 15.0, 0.0], 0.0);
        let (value, slope) = mode.value_and_grad(|x| x.cumprod(0).sum(), &x)?;
        assert_close(&value, [3.0], 0.0);
        assert_close(&slope, [1.0, 18.0, 0.0], 0.0);

        let x = vector([0.0, 0.0, 5.0]);
        let pair = |slope| [0.0, slope, 0.0, slope, 0.0, 0.0, 0.0, 0.0, 0.0];
        assert_close(&mode.hessian(|x| x.prod(), &x)?, pair(5.0), 0.0);
        assert_close(&mode.hessian(|x| x.cumprod(0).sum(), &x)?, pair(6.0), 0.0);
        let mixed = |x: &Array| Ok(mode.hessian(|x| x.prod(), x)?.slice((0, 1)));
        assert_close(&mode.grad(mixed, &vector([0.0; 3]))?, [0.0, 0.0, 1.0], 0.0);
    }
    Ok(())
}

#[test]
fn a_long_product_has_its_gradient() -> Result<()> {
    let values: Vec<f64> = noise_values(7, 1003).iter().map(|x| 1.0 + 0.01 * x).collect();
    let product: f64 = values.iter().product();
    let slopes: Vec<f64> = values.iter().map(|x| product / x).collect();
    let forms: [fn(&Array) -> Array; 2] = [|x| x.prod(), |x| x.cumprod(0).slice(-1)];
    for form in forms {
        let (value, slope) = value_and_grad(form, &vector(&values))?;
        assert_close(&value, [product], 1e-13);
        assert_close(&slope, &slopes, 1e-13);
    }
    Ok(())
}

#[test]
fn a_norm_survives_squares_that_overflow_or_underflow() -> Result<()> {
    let tiniest = [f64::from_bits(1), f32::from_bits(1).into()];
    let cases = [(F64, [1e-200, 3e307, tiniest[0]], 1e-15), (F32, [1e-25, 6e37, tiniest[1]], 3e-7)];
    for (dtype, scales, tolerance) in cases {
        for (scale, mode) in scales.into_iter().flat_map(|scale| MODES.map(|mode| (scale, mode))) {
            let x = vector([3.0 * scale, -4.0 * scale]).cast(dtype);
            let (norm, slope) = mode.value_and_grad(|x| x.norm(), &x)?;
            assert_close(&(norm.cast(F64) / scale), [5.0], tolerance);
            assert_close(&slope, [0.6, -0.8], tolerance);
        }
    }
    assert_close(&(vector([1e200, 5e200]).std() / 1e200), [2.0], 1e-15);
    assert_close(&array([INF, 1.0, f64::NAN, 1.0], [2, 2]).norm_axes(1), [INF, f64::NAN], 0.0);
    Ok(())
}

#[test]
fn a_norm_has_its_curvature_at_extreme_scales_and_is_flat_at_zero() -> Result<()> {
    for mode in MODES {
        // (I − uuᵀ) / r, with u = (0.6, 0.8).
        for (dtype, reach, tolerance) in [(F64, 1e190, 1e-14), (F32, 1e23, 2e-6)] {
            for norm in [1.0, reach, 1.0 / reach] {
                let x = vector([0.6 * norm, 0.8 * norm]).cast(dtype);
                let curvature = norm * mode.hessian(|x| x.norm(), &x)?;
                assert_close(&curvature, [0.64, -0.48, -0.48, 0.36], tolerance);
            }
        }
        assert_close(&mode.grad(|x| x.norm(), &vector([0.0; 2]))?, [0.0; 2], 0.0);
        assert_close(&mode.hessian(|x| x.norm(), &vector([0.0; 2]))?, [0.0; 4], 0.0);
        assert_close(&mode.grad(|x| x.std(), &vector([7.0; 2]))?, [0.0; 2], 0.0);
    }
    Ok(())
}

#[test]
fn a_variance_survives_a_large_mean() {
    assert_close(&vector([1e4 - 1.0, 1e4 + 1.0]).cast(F32).var(), [1.0], 0.0);
}

#[test]
fn masked_logits_add_nothing_even_if_all_are_masked() -> Result<()> {
    let nested = |x: &Array| Array::stack(&[x.slice(..2).logsumexp(), x.slice(2)], 0).logsumexp();
    let (x, rows) = (vector([-INF, -INF, 1.0]), array([-INF, -INF, -INF, 2.0], [2, 2]));
    for mode in MODES {
        let (value, slope) = mode.value_and_grad(nested, &x)?;
        assert_close(&value, [1.0], 0.0);
        assert_close(&slope, [0.0, 0.0, 1.0], 0.0);
        assert_close(&mode.hessian(nested, &x)?, [0.0; 9], 0.0);
        assert_close(&mode.grad(|x| x.logsumexp(), &x.slice(..2))?, [0.0; 2], 0.0);
        assert_close(&mode.jacobian(|x| x.softmax(1), &rows)?, [0.0; 16], 0.0);
        assert_close(&mode.grad(|x| x.log_softmax(1).slice((1, 1)), &rows)?, [0.0; 4], 0.0);
    }
    assert_close(&rows.logsumexp_axes(1), [-INF, 2.0], 0.0);
    assert_close(&rows.softmax(1), [0.0, 0.0, 0.0, 1.0], 0.0);
    assert_close(&rows.log_softmax(1), [-INF, -INF, -INF, 0.0], 0.0);
    Ok(())
}

#[test]
fn huge_logits_keep_their_shares() -> Result<()> {
    let x = vector([1e8; 2]).cast(F32);
    for mode in MODES {
        let (value, slope) = mode.value_and_grad(|x| x.logsumexp(), &x)?;
        assert_close(&value, [1e8], 0.0);
        assert_close(&slope, [0.5; 2], 0.0);
        assert_close(&mode.hessian(|x| x.logsumexp(), &x)?, [0.25, -0.25, -0.25, 0.25], 0.0);

        let (value, slope) = mode.value_and_grad(|x| x.logsumexp(), &vector([INF, 1.0]))?;
        assert_close(&value, [INF], 0.0);
        assert_close(&slope, [1.0, 0.0], 0.0);
    }
    assert_close(&x.log_softmax(0), [-LN_2; 2], 1e-7);
    assert_close(&vector([f64::NAN, INF]).logsumexp(), [f64::NAN], 0.0);
    assert_close(&vector([1.0, INF]).softmax(0), [f64::NAN; 2], 0.0);
    Ok(())
}

#[test]
fn a_cross_entropy_and_its_gradient_store_nothing_large_but_the_gradient() -> Result<()> {
    let pair = (noise(8, [64, 100], F32), noise(9, [64, 100], F32));
    let both = |(logits, targets): &(Array, Array)| {
        value_and_grad(|logits| (logits.log_softmax(-1) * targets).sum(), logits)
    };
    let plan = plan(both, &pair)?;
    assert!(plan.steps() <= 6 && plan.bytes() < 2 * 64 * 100 * 4, "{plan}");
    Ok(())
}

#[test]
fn the_first_extreme_wins_and_nan_beats_all() -> Result<()> {
    let nan = f64::NAN;
    let x = array([1.0, 7.0, 7.0, 1.0, INF, nan, -INF, nan, -INF, -INF, -INF, -INF], [3, 4]);
    assert_eq!(x.argmax(1).to_vec::<i64>()?, [1, 1, 0]);
    assert_eq!(x.argmin(-1).to_vec::<i64>()?, [0, 1, 0]);
    assert_eq!(x.cast(F32).argmax(0).to_vec::<i64>()?, [1, 1, 0, 1]);
    let integers = Array::new([1 << 60, 1 << 60 | 1, 0], [3]).to(&device());
    assert_eq!((integers.argmax(0).item::<i64>()?, integers.argmax(0).dtype()?), (1, I64));
    assert_eq!(integers.cast(Bool).argmin(0).item::<i64>()?, 2);
    Ok(())
}
