//! How element types meet, and the types of gradients.

use dualcast::DType::{Bool, C64, C128, F32, F64, I64};
use dualcast::*;

use crate::common::{MODES, assert_close, device, vector};

const TYPES: [DType; 6] = [Bool, I64, F32, F64, C64, C128];

fn ones(dtype: DType) -> Array {
    Array::ones([2], dtype, &device())
}

#[test]
fn types_promote_upwards() -> Result<()> {
    let sums = [
        [I64, I64, F32, F64, C64, C128],
        [I64, I64, F32, F64, C64, C128],
        [F32, F32, F32, F64, C64, C128],
        [F64, F64, F64, F64, C128, C128],
        [C64, C64, C64, C128, C64, C128],
        [C128; 6],
    ];
    for (left, row) in TYPES.into_iter().zip(sums) {
        let found = TYPES.map(|right| ones(left) + ones(right));
        eval(&found)?;
        for (found, expected) in found.iter().zip(row) {
            assert_eq!(found.dtype()?, expected, "with {left} on the left");
            assert_close(found, [2.0; 2], 0.0);
        }
    }
    Ok(())
}

#[test]
fn numbers_take_the_other_operands_precision() -> Result<()> {
    let (x, rate) = (ones(F32), Array::scalar(0.1));
    let singles = [
        0.1 * &x,
        &x / 3,
        x.powf(2.5_f64),
        &rate * &x,
        (&rate * 2.0).exp() * &x,
        x.gt(0).select(0.1, 0.2) * &x,
        (ones(I64) / 3) * &x,
        x.set_slice(0, 0.1),
        x.mean(),
        broadcast([&x, &rate], |[x, rate]| 0.1 * x + rate),
        compile(|(x, rate): &(Array, Array)| x * rate).call(&(x.clone(), rate.clone()))?,
    ];
    for (case, single) in singles.iter().enumerate() {
        assert_eq!(single.dtype()?, F32, "case {case}");
    }
    assert_eq!((&x * Complex64::I).dtype()?, C64);
    assert_eq!((ones(F64) * 0.1_f32).dtype()?, F64);
    assert_eq!((ones(I64) * 0.5).dtype()?, F64);
    assert_eq!((&x * Array::new([0.1], [])).dtype()?, F64);
    assert_eq!((&x * rate.cast(F64)).dtype()?, F64);
    assert_eq!((ones(F64) * 0.1).to_vec::<f64>()?, [0.1; 2]);
    Ok(())
}

#[test]
fn a_compiled_function_tells_weak_arguments_from_strong_ones() -> Result<()> {
    let scale = compile(|rate: &Array| rate * ones(F32));
    assert_eq!(scale.call(&Array::scalar(0.5))?.dtype()?, F32);
    assert_eq!(scale.call(&Array::new([0.5], []))?.dtype()?, F64);
    let halve = compile(|rate: &Array| rate * 0.5);
    assert_eq!((halve.call(&Array::scalar(0.5))? * ones(F32)).dtype()?, F32);
    Ok(())
}

#[test]
fn a_gradient_has_its_leafs_type_and_device() -> Result<()> {
    let mut leaves = TYPES.map(ones).to_vec();
    leaves.push(Array::scalar(1.0));
    let loss = |x: &Vec<Array>| x.iter().fold(Array::scalar(3.0), |y, x| y * x).re().sum();
    for mode in MODES {
        let slopes = mode.grad(loss, &leaves)?;
        for (slope, leaf) in slopes.iter().zip(&leaves) {
            assert_eq!((slope.dtype()?, slope.device()?), (leaf.dtype()?, leaf.device()?));
        }
        slopes[..2].iter().for_each(|slope| assert_close(slope, [0.0; 2], 0.0));
        slopes[2..6].iter().for_each(|slope| assert_close(slope, [3.0; 2], 0.0));
        assert_close(&slopes[6], [6.0], 0.0);
    }
    Ok(())
}

#[test]
fn integers_keep_all_their_bits() -> Result<()> {
    let large = (1_i64 << 60) + 1;
    let x = Array::new([large, -7], [2]).to(&device());
    assert_eq!((&x * 3 - 1).to_vec::<i64>()?, [3 * large - 1, -22]);
    assert_eq!((&x % 4).to_vec::<i64>()?, [1, -3]);
    assert_eq!(x.abs().sum().item::<i64>()?, large + 7);
    assert_eq!(x.max().item::<i64>()?, large);
    assert_eq!(x.cumsum(0).to_vec::<i64>()?, [large, large - 7]);
    assert_eq!(x.eq(large - 1).to_vec::<bool>()?, [false; 2]);
    Ok(())
}

#[test]
fn casts_convert_as_rust_does() -> Result<()> {
    let numbers = [-2.7, 0.0, 0.1, 1e30, f64::NEG_INFINITY, f64::NAN];
    let x = vector(numbers);
    assert_eq!(x.cast(I64).to_vec::<i64>()?, numbers.map(|x| x as i64));
    assert_eq!(x.cast(Bool).to_vec::<bool>()?, numbers.map(|x| x != 0.0));
    assert_close(&x.cast(F32).cast(F64), numbers.map(|x| x as f32 as f64), 0.0);
    Ok(())
}

#[test]
fn integer_overflow_wraps_and_a_zero_divisor_does_not_trap() -> Result<()> {
    let x = Array::new([i64::MIN, i64::MAX], [2]).to(&device());
    assert_eq!((&x + 1).to_vec::<i64>()?, [i64::MIN + 1, i64::MIN]);
    assert_eq!((-&x).abs().to_vec::<i64>()?, [i64::MIN, i64::MAX]);
    assert_eq!(x.abs().sum().item::<i64>()?, -1);
    assert_eq!((&x % Array::scalar(-1)).to_vec::<i64>()?, [0, 0]);
    assert_eq!((&x % 0).to_vec::<i64>()?, [0, 0]);
    Ok(())
}

#[test]
fn an_inverse_real_transform_of_weak_numbers_is_weak() -> Result<()> {
    let signal = Array::new([4, 0, 0], [3]).to(&device()).irfft(4, 0);
    assert_eq!((signal * Array::scalar(2.0).cast(DType::F32)).to_vec::<f32>()?, [2.0; 4]);
    Ok(())
}
