//! Gamma, beta and Poisson draws. Seeds are fixed, and statistical bounds are five standard errors.

use std::f64::consts::PI;

use dualcast::DType::{F32, F64, I64};
use dualcast::*;

use crate::common::{MODES, assert_alike, assert_close, complex, device, vector};

const DRAWS: usize = 4096;

/// Asserts that the mean of each row of `DRAWS` numbers is about as expected.
#[track_caller]
fn assert_means(draws: &Array, expected: &[f64]) {
    let draws = draws.to_vec::<f64>().unwrap();
    assert_eq!(draws.len(), DRAWS * expected.len());
    for (row, expected) in draws.chunks(DRAWS).zip(expected) {
        let mean = row.iter().sum::<f64>() / DRAWS as f64;
        let error = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>().sqrt() / DRAWS as f64;
        assert!((mean - expected).abs() <= 5.0 * error, "{mean} ± {error} is not {expected}");
    }
}

/// A row of `DRAWS` copies of each number.
fn rows(numbers: &[f64]) -> Array {
    vector(numbers).unsqueeze(1).broadcast_to([numbers.len(), DRAWS])
}

fn log_gamma(a: &Array) -> Array {
    Key::new(1).log_gamma(a, a.shape().unwrap(), F64, &device())
}

#[test]
fn gamma_draws_have_their_distributions() {
    // Each shape has a distribution function in closed form, which makes its draws uniform.
    let g = Key::new(0).gamma(vector([0.5, 1.0, 3.0]).unsqueeze(1), [3, DRAWS], F64, &device());
    let [half, one, three] = [0, 1, 2].map(|row| g.slice(row));
    let tail = (-&three).exp() * (1.0 + &three + 0.5 * three.abs2());
    let u = Array::stack(&[half.sqrt().erf(), (-one).exp(), tail], 0);
    for p in [0.01, 0.2, 0.5, 0.8, 0.99] {
        assert_means(&u.lt(p).cast(F64), &[p; 3]);
    }
    let a = rows(&[0.1, 40.0, 1e12]);
    let standard = (log_gamma(&a).exp() - &a) / a.sqrt();
    assert_means(&standard, &[0.0; 3]);
    assert_means(&standard.abs2(), &[1.0; 3]);
}

#[test]
fn derivatives_of_gamma_draws_are_unbiased_to_third_order() {
    // The mean of ln g is ψ(a). Its derivatives at ½, 1 and 3 come from ζ(2), ζ(3) and ζ(4).
    let (a, zeta) =
        (rows(&[0.5, 1.0, 3.0]), [PI * PI / 6.0, 1.2020569031595942, PI.powi(4) / 90.0]);
    for (order, factor) in [(1, 1.0), (2, -2.0), (3, 6.0)] {
        let (zeta, power) = (zeta[order - 1], f64::from(2 << order));
        let expected = [(power - 1.0) * zeta, zeta, zeta - 1.0 - 1.0 / power].map(|x| factor * x);
        assert_means(&super::derivative(order, &log_gamma, &a), &expected);
    }
}

#[test]
fn slopes_are_the_same_in_every_mode_and_under_every_transform() -> Result<()> {
    let (key, a) = (Key::new(2), vector([0.3, 2.0, 30.0]));
    let draw = |key: &Key, a: &Array| key.gamma(a, [3], F64, &device());
    let both = |mode: Mode, key: &Key, a: &Array| mode.grad(|a| draw(key, a).sum(), a);
    let expected = both(Mode::Mixed, &key.fold_in(1), &a)?;
    assert!(expected.min().item::<f64>()? > 0.0);
    for mode in MODES {
        assert_alike(&both(mode, &key.fold_in(1), &a)?, &expected, 1e-14);
    }
    let compiled = compile(|(key, a): &(Key, Array)| both(Mode::Mixed, key, a));
    assert_alike(&compiled.call(&(key.fold_in(1), a.clone()))?, &expected, 1e-14);
    let keys = key.fold_in(Array::arange(2, I64, &device()));
    let batch = vmap(|key| both(Mode::Mixed, key, &a), &keys)?;
    assert_alike(&batch.slice(1), &expected, 1e-14);
    for mode in [Mode::Reverse, Mode::Forward] {
        let total = |a: &Array| {
            Ok(scan(|sum, key| (sum + draw(key, a), ()), &a.zeros_like(), &keys)?.0.sum())
        };
        assert_alike(&mode.grad(total, &a)?, &batch.sum_axes(0), 1e-14);
    }
    Ok(())
}

#[test]
fn beta_draws_have_their_moments_and_the_slopes_of_their_mean() -> Result<()> {
    let at = (rows(&[0.5, 2.0]), rows(&[0.5, 6.0]));
    let draw = |(a, b): &(Array, Array)| Key::new(3).beta(a, b, [2, DRAWS], F32, &device());
    assert_eq!(draw(&at).dtype()?, F32);
    assert_means(&draw(&at), &[0.5, 0.25]);
    assert_means(&draw(&at).abs2(), &[0.375, 1.0 / 12.0]);
    let (by_a, by_b) = grad(|at| draw(at).sum(), &at)?;
    assert_means(&by_a, &[0.5, 6.0 / 64.0]);
    assert_means(&by_b, &[-0.5, -2.0 / 64.0]);
    Ok(())
}

#[test]
fn poisson_counts_are_the_quantiles_of_the_keys_uniform_numbers() -> Result<()> {
    let (key, rates) = (Key::new(4), [1e-3, 0.7, 19.9, 20.0, 33.3, 1e3, 9e5, 2e6]);
    let shape = [rates.len(), DRAWS];
    let counts = key.poisson(vector(rates).unsqueeze(1), shape, &device()).to_vec::<i64>()?;
    let uniforms = key.uniform(shape, F64, &device()).to_vec::<f64>()?;
    for ((rate, counts), uniforms) in
        rates.into_iter().zip(counts.chunks(DRAWS)).zip(uniforms.chunks(DRAWS))
    {
        // Running sums of the probabilities within 12 deviations, up to a common factor.
        let first = (rate - 12.0 * rate.sqrt()).max(0.0) as i64;
        let (mut sums, mut mass) = (vec![1.0], 1.0);
        for count in first + 1..(rate + 12.0 * rate.sqrt()) as i64 + 20 {
            mass *= rate / count as f64;
            sums.push(sums[sums.len() - 1] + mass);
        }
        let quantile =
            |u: &f64| first + sums.partition_point(|&sum| sum < u * sums[sums.len() - 1]) as i64;
        assert!(counts == Vec::from_iter(uniforms.iter().map(quantile)), "at the rate {rate}");
    }
    Ok(())
}

#[test]
fn parameters_out_of_range_spoil_only_their_own_draws() -> Result<()> {
    let (key, parameters) = (Key::new(5), vector([-0.5, f64::NAN, 0.0, f64::INFINITY]));
    let draws = key.gamma(&parameters, [4], F32, &device());
    assert_close(&draws, [f64::NAN, f64::NAN, 0.0, f64::INFINITY], 0.0);
    assert_close(
        &key.beta(&parameters, 1, [4], F64, &device()),
        [f64::NAN, f64::NAN, 0.0, 1.0],
        0.0,
    );
    assert_eq!(key.poisson(&parameters, [4], &device()).to_vec::<i64>()?, [-1, -1, 0, -1]);
    Ok(())
}

#[test]
fn wrong_shapes_and_types_are_errors_that_name_the_draw() {
    let (key, two, device) = (Key::new(6), vector([1.0, 2.0]), device());
    let cases = [
        (key.gamma(&two, [3], F64, &device), "gamma", ErrorKind::Shape),
        (key.log_gamma(1.0, [3], I64, &device), "log_gamma", ErrorKind::Type),
        (key.beta(1.0, complex([(1.0, 0.0)], [1]), [3], F64, &device), "beta", ErrorKind::Type),
        (key.poisson(&two, [], &device), "poisson", ErrorKind::Shape),
    ];
    for (draws, name, kind) in cases {
        let error = draws.dtype().unwrap_err();
        assert_eq!((error.operation(), error.kind()), (Some(name), kind));
    }
}
