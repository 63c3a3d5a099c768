//! Products that may round their factors, and those that may not.

use dualcast::nn::{Sliding, conv};
use dualcast::*;

use crate::common::*;

fn square(seed: u64) -> Array {
    noise(seed, [128, 128], DType::F32)
}

/// How many of a plan's products allow TF32, and how many there are.
fn allowing(plan: &Plan) -> [usize; 2] {
    let text = plan.to_string();
    ["Tf32 allowed", "matmul of"].map(|words| text.matches(words).count())
}

fn allowing_in(f: impl Fn(&Array) -> Result<Array> + Send + Sync, x: &Array) -> Result<[usize; 2]> {
    Ok(allowing(&compile(f).plan(x)?))
}

#[test]
fn derivatives_keep_each_products_own_precision() -> Result<()> {
    let [a, b, x] = [1, 2, 3].map(square);
    let loss = |x: &Array| Precision::Tf32.allow(|| x.matmul(&a)).sin().matmul(&b).cos().sum();
    assert_eq!(allowing_in(|x| Ok(loss(x)), &x)?, [1, 2]);
    assert_eq!(allowing_in(|x| grad(loss, x), &x)?, [2, 4]);
    assert_eq!(allowing_in(|x| Ok(jvp(loss, x, &a)?.1), &x)?, [2, 4]);
    assert_eq!(allowing_in(|x| grad(|x| checkpoint(loss, x), x), &x)?[0], 2);
    let many = noise(4, [3, 128, 128], DType::F32);
    assert_eq!(allowing_in(|x| vmap(|x| grad(loss, x), x), &many)?, [2, 4]);

    let inside = |x: &Array| Precision::Full.allow(|| x.matmul(&a)).sin().matmul(&b).cos().sum();
    assert_eq!(allowing_in(|x| Precision::Tf32.allow(|| grad(inside, x)), &x)?, [2, 4]);
    Ok(())
}

#[test]
fn convolutions_take_the_precision_and_doubles_do_not() -> Result<()> {
    for (dtype, expected) in [(DType::F32, [2, 2]), (DType::F64, [0, 2])] {
        let (x, weight) = (noise(1, [4, 16, 16, 16], dtype), noise(2, [32, 16, 3, 3], dtype));
        let layer = |w: &Array| Precision::Tf32.allow(|| conv(&x, w, &Sliding::default()));
        assert_eq!(allowing_in(|w| grad(|w| layer(w).sin().sum(), w), &weight)?, expected);
    }
    Ok(())
}

#[test]
fn a_compiled_function_follows_each_callers_precision() -> Result<()> {
    let (squared, x) = (compile(|x: &Array| x.matmul(x)), square(1));
    for _ in 0..2 {
        assert_eq!(allowing(&Precision::Tf32.allow(|| squared.plan(&x))?), [1, 1]);
        assert_eq!(allowing(&squared.plan(&x)?), [0, 1]);
    }
    Ok(())
}

#[test]
fn the_rules_of_a_solve_stay_in_full_precision() -> Result<()> {
    let [a, b] = [1, 2].map(square);
    let loss = |a: &Array| Precision::Full.allow(|| a.solve(&b).sum());
    let [less, all] = allowing_in(|a| Precision::Tf32.allow(|| grad(loss, a)), &a)?;
    assert!(less == 0 && all > 0, "{less} of {all}");
    Ok(())
}

#[test]
fn a_product_is_as_accurate_as_its_precision_says() -> Result<()> {
    let [a, b] = [1, 2].map(square);
    let exact = a.cast(DType::F64).matmul(b.cast(DType::F64));
    let sizes = a.abs().matmul(b.abs()).cast(DType::F64);
    let sums = 128.0 * epsilon(DType::F32);
    for (precision, bits) in [(Precision::Full, 23), (Precision::Tf32, 10), (Precision::Bf16, 7)] {
        let found = precision.allow(|| a.matmul(&b));
        assert_eq!(found.dtype()?, DType::F32);
        let error = ((found.cast(DType::F64) - &exact).abs() / &sizes).max().item::<f64>()?;
        assert!(error <= 2.0 * 0.5f64.powi(bits) + sums, "{precision:?} is off by {error:e}");
    }
    Ok(())
}
