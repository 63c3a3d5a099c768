//! What the planner and the back ends do for speed changes no result, and keeps plans short.

use dualcast::DType::{C64, F32, F64};
use dualcast::*;

use crate::common::{MODES, array, assert_close, device, elements, noise, noise_values, vector};

#[test]
fn a_long_product_with_few_results_adds_every_term() {
    for (dtype, k, tolerance) in [(F64, 1 << 15, 1e-12), (F64, 33_000, 1e-12), (C64, 1 << 15, 2e-4)]
    {
        let (a, b) = (noise(1, [k, 2], dtype), noise(2, [k, 3], dtype));
        let (left, right) = (elements(&a), elements(&b));
        let entry = |at: usize| (0..k).map(|i| left[2 * i + at / 3] * right[3 * i + at % 3]).sum();
        let expected: Vec<Complex64> = (0..6).map(entry).collect();
        assert_close(&a.transpose().matmul(&b), &expected, tolerance);

        let sum = a.transpose().matmul(&b) + (2.0 * &a).transpose().matmul(&b);
        assert_close(&(sum / 3.0), &expected, tolerance);
    }
}

/// The kernel of such rows takes its first request and no other, so it cannot store the terms.
#[test]
fn costly_terms_of_long_strided_rows_can_be_used_again() {
    let (len, costly) = (1337, |x: f64| (0..8).fold(x, |x, _| x.sin().tan()));
    let x = array(vec![0.3; len * 20], [len, 20]);
    eval(&x).unwrap();
    let terms = (0..8).fold(x.transpose(), |x, _| x.sin().tan());
    let total = (&terms * terms.cumsum(1).slice(-1)).mean();
    assert_close(&total, [costly(0.3).powi(2) * (len + 1) as f64 / 2.0], 1e-12);
}

#[test]
fn a_tall_layer_in_single_precision_has_the_gradients_of_the_double_one() -> Result<()> {
    // Large enough for a Hopper card's own kernel, with factors that lie every way, and a sum.
    let loss = |[x, w, v]: &[Array; 3]| (x.matmul(w) + x.matmul(v.transpose())).sin().sum();
    let shapes = [[32_768, 52], [52, 56], [56, 52]];
    let narrow = [0, 1, 2].map(|n| noise(n as _, shapes[n], F32));
    let found = grad(loss, &narrow)?;
    let expected = grad(loss, &narrow.map_leaves(|x| x.cast(F64)))?;
    for (found, expected) in found.iter().zip(&expected) {
        assert!(((found - expected).norm() / expected.norm()).item::<f64>()? < 1e-5);
    }
    Ok(())
}

#[test]
fn a_product_with_a_vector_is_one_kernel_on_either_side_and_under_a_transpose() -> Result<()> {
    let (entries, weights) = (noise_values(1, 40 * 40), noise_values(2, 40));
    let operands = (array(&entries, [40, 40]), vector(&weights));
    let dot =
        |first: usize, step: usize| (0..40).map(|i| entries[first + i * step] * weights[i]).sum();
    let by_rows: Vec<f64> = (0..40).map(|row| dot(40 * row, 1)).collect();
    let by_columns: Vec<f64> = (0..40).map(|column| dot(column, 40)).collect();
    let check = |product: fn(&(Array, Array)) -> Array, expected: &[f64]| {
        assert_close(&product(&operands), expected, 1e-14);
        let plan = plan(product, &operands)?;
        assert_eq!((plan.steps(), plan.kernels().len()), (1, 1), "{plan}");
        Ok::<_, Error>(())
    };
    check(|(a, v)| a.matmul(v), &by_rows)?;
    check(|(a, v)| v.matmul(a), &by_columns)?;
    check(|(a, v)| a.transpose().matmul(v), &by_columns)?;
    check(|(a, v)| v.matmul(a.transpose()), &by_rows)
}

#[test]
fn a_zero_beats_an_infinite_slope_at_the_end_of_many_products() -> Result<()> {
    // √(x⁶) is |x|³. At 0, the root's infinite slope meets the power's zero.
    let loss = |x: &Array| (0..5).fold(x.clone(), |power, _| power * x).sqrt().sum();
    for mode in MODES {
        assert_close(&mode.grad(loss, &vector([2.0, 0.0, -1.0]))?, [12.0, 0.0, -3.0], 1e-14);
        assert_close(&mode.jvp(loss, &vector([f64::NAN]), &vector([1.0]))?.1, [f64::NAN], 0.0);
    }
    Ok(())
}

#[test]
fn a_scatter_keeps_adding_terms_that_single_precision_would_lose() {
    let indices = Array::zeros([1 << 13], DType::I64, &device());
    for dtype in [F32, C64] {
        let sum = Array::ones([1], dtype, &device()).scatter_add(0, &indices, 2f64.powi(-25));
        assert_eq!(sum.dtype().unwrap(), dtype);
        assert_close(&sum, [1.0 + 2f64.powi(-12)], 0.0);
    }
}

#[test]
fn a_gradient_through_an_rfft_has_one_kernel_between_its_two_transforms() -> Result<()> {
    let plan = plan(|x| value_and_grad(|x| x.rfft(-1).abs().sum(), x), &noise(1, [4, 64], F32))?;
    assert_eq!((plan.steps(), plan.kernels().len()), (3, 1), "{plan}");
    Ok(())
}

#[test]
fn column_sums_join_the_pass_that_makes_their_terms() -> Result<()> {
    let affine = (noise(1, [300, 200], F32), noise(2, [200], F32), noise(3, [200], F32));
    let plan =
        plan(|p| value_and_grad(|(x, scale, bias)| (x * scale + bias).gelu().sum(), p), &affine)?;
    assert_eq!(plan.steps(), 1, "{plan}");
    assert_eq!(plan.bytes(), 4 * (300 * 200 + 200 + 200 + 1));
    Ok(())
}

#[test]
fn a_small_slice_that_is_held_does_not_compute_the_rest() -> Result<()> {
    let ends = Array::arange(1 << 44, DType::F64, &device()).slice(..3);
    assert_eq!(ends.sum().item::<f64>()?, 3.0);
    assert_eq!(ends.to_vec::<f64>()?, [0.0, 1.0, 2.0]);
    Ok(())
}

#[test]
fn the_numbers_of_a_long_loop_reach_its_kernels_once() -> Result<()> {
    let relax = |x: &Array| (0..60).fold(x.clone(), |x, _| 0.5 * x + 0.25);
    let x = vector([0.5, 2f64.powi(60)]);
    assert_eq!(plan(relax, &x)?.steps(), 1);
    assert_close(&compile(relax).call(&x)?, [0.5, 1.5], 1e-15);
    assert_close(&grad(|x| Ok(compile(relax).call(x)?.sum()), &x)?, [0.5f64.powi(60); 2], 0.0);
    Ok(())
}

#[test]
fn a_whole_row_sees_one_zero_when_both_signs_tie() -> Result<()> {
    for (dtype, len) in [(F32, 64), (F64, 64), (F64, 1000)] {
        let zeros = noise(1, [300, len], dtype) * 0.0;
        for extreme in [zeros.max_axes(Keep(-1)), zeros.min_axes(Keep(-1))] {
            let infinities = (extreme.recip() + &zeros).cast(F64).to_vec::<f64>()?;
            assert!(infinities.chunks(len).all(|row| row.iter().all(|&x| x == row[0])));
        }
    }
    Ok(())
}

#[test]
fn a_kernel_writes_over_its_operand_only_in_the_same_type() -> Result<()> {
    let x = noise(1, [128, 128], F64);
    let bytes = |dtype| {
        plan(|x| (x.matmul(x) * 9.0).cast(dtype).take(0, x.argmax(0)), &x).map(|p| p.bytes())
    };
    assert_eq!(bytes(DType::I64)? - bytes(F64)?, 8 * 128 * 128);
    Ok(())
}
