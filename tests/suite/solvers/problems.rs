//! Moré, Garbow and Hillstrom's 35 problems, as in reference.py.

use std::f64::consts::TAU;

use dualcast::optim::LeastSquares;
use dualcast::*;

use super::reference;
use crate::common::{assert_alike, vector};

/// 1 to `count`.
fn upto(count: usize) -> Array {
    vector(Vec::from_iter((1..=count).map(|k| k as f64)))
}

fn parts<const N: usize>(x: &Array) -> [Array; N] {
    std::array::from_fn(|at| x.reshape([-1, N as isize]).slice((.., at)))
}

/// The residuals, in any order.
fn residuals(name: &str, x: &Array, y: &Array) -> Vec<Array> {
    let (at, i, t) = (|k: usize| x.slice(k), upto(10), upto(10) / 11.0);
    let decay = |t: &Array, k: usize| (-t * at(k)).exp();
    let padded = x.pad(0, 1, 1, 0.0);
    match name {
        "rosenbrock" | "extended_rosenbrock" => {
            let [a, b] = parts(x);
            vec![10.0 * (b - a.abs2()), 1.0 - a]
        }
        "freudenstein_roth" => {
            let [a, b] = parts(x);
            vec![&a - 13.0 + ((5.0 - &b) * &b - 2.0) * &b, a - 29.0 + ((&b + 1.0) * &b - 14.0) * b]
        }
        "powell_badly_scaled" => vec![1e4 * at(0) * at(1) - 1.0, (-x).exp().sum() - 1.0001],
        "brown_badly_scaled" => vec![at(0) - 1e6, at(1) - 2e-6, at(0) * at(1) - 2.0],
        "beale" => Vec::from_iter((0..3).map(|k| y.slice(k) - at(0) * (1.0 - at(1).powi(k + 1)))),
        "jennrich_sampson" => vec![2.0 + 2.0 * &i - (&i * at(0)).exp() - (i * at(1)).exp()],
        "helical_valley" => {
            let turn = (at(1) / at(0)).atan() / TAU + 0.5 * at(0).lt(0.0);
            vec![10.0 * (at(2) - 10.0 * turn), 10.0 * (at(0).hypot(at(1)) - 1.0), at(2)]
        }
        "bard" => {
            let (u, v) = (upto(15), 16.0 - upto(15));
            vec![y - at(0) - &u / (&v * at(1) + u.minimum(&v) * at(2))]
        }
        "gaussian" => vec![at(0) * decay(&(0.5 * (4.0 - 0.5 * upto(15) - at(2)).abs2()), 1) - y],
        "meyer" => vec![at(0) * (at(1) / (45.0 + 5.0 * upto(16) + at(2))).exp() - y],
        "gulf" => {
            let level = 25.0 + (-50.0 * (&i / 100.0).ln()).powf(2.0 / 3.0);
            vec![(-(level - at(1)).abs().powf(at(2)) / at(0)).exp() - i / 100.0]
        }
        "box" => {
            let t = &i / 10.0;
            vec![decay(&t, 0) - decay(&t, 1) - at(2) * ((-t).exp() - (-i).exp())]
        }
        "powell_singular" | "extended_powell" => {
            let [a, b, c, d] = parts(x);
            let bends = [(&b - 2.0 * &c).abs2(), 10_f64.sqrt() * (&a - &d).abs2()];
            [[a + 10.0 * b, 5_f64.sqrt() * (c - d)], bends].concat()
        }
        "wood" => {
            let ([a, b, c, d], root) = (parts(x), 10_f64.sqrt());
            let valleys = [10.0 * (&b - a.abs2()), 3.0 * root * (&d - c.abs2())];
            [valleys, [1.0 - a, 1.0 - c], [root * (&b + &d - 2.0), (b - d) / root]].concat()
        }
        "kowalik_osborne" => {
            let [y, u] = y.split(0);
            vec![y - at(0) * &u * (&u + at(1)) / (&u * (&u + at(2)) + at(3))]
        }
        "brown_dennis" => {
            let t = upto(20) / 5.0;
            vec![(at(0) + &t * at(1) - t.exp()).abs2() + (at(2) + at(3) * t.sin() - t.cos()).abs2()]
        }
        "osborne1" => {
            let t = 10.0 * (upto(33) - 1.0);
            vec![y - at(0) - at(1) * decay(&t, 3) - at(2) * decay(&t, 4)]
        }
        "biggs" => {
            let t = upto(13) / 10.0;
            let y = (-&t).exp() - 5.0 * (-10.0 * &t).exp() + 3.0 * (-4.0 * &t).exp();
            vec![at(2) * decay(&t, 0) - at(3) * decay(&t, 1) + at(5) * decay(&t, 4) - y]
        }
        "osborne2" => {
            let t = (upto(65) - 1.0) / 10.0;
            let peaks = (-(t.unsqueeze(1) - x.slice(8..)).abs2() * x.slice(5..8)).exp();
            vec![y - at(0) * decay(&t, 4) - peaks.matmul(x.slice(1..4))]
        }
        "watson" => {
            let powers = (upto(29).unsqueeze(1) / 29.0).powf(upto(9) - 1.0);
            let slope = powers.slice((.., ..8)).matmul(upto(8) * x.slice(1..));
            vec![slope - powers.matmul(x).abs2() - 1.0, at(0), at(1) - at(0).abs2() - 1.0]
        }
        "penalty1" => vec![1e-5_f64.sqrt() * (x - 1.0), x.abs2().sum() - 0.25],
        "penalty2" => {
            let (e, small) = ((x / 10.0).exp(), 1e-5_f64.sqrt());
            let gap = &e - (&i / 10.0).exp();
            let terms = [gap.slice(1..) + gap.slice(..-1), e.slice(1..) - (-0.1_f64).exp()];
            [terms.map(|term| small * term), [at(0) - 0.2, i.flip(0).matmul(x.abs2()) - 1.0]]
                .concat()
        }
        "variably_dimensioned" => vec![x - 1.0, i.matmul(x - 1.0), i.matmul(x - 1.0).abs2()],
        "trigonometric" => vec![10.0 - x.cos().sum() + i * (1.0 - x.cos()) - x.sin()],
        "brown_almost_linear" => vec![x.slice(..-1) + x.sum() - 11.0, x.prod() - 1.0],
        "boundary_value" => vec![(x + t + 1.0).powi(3) / 242.0 - padded.diff(0, 2)],
        "integral_equation" => {
            let green = t.minimum(t.unsqueeze(1)) * (1.0 - t.maximum(t.unsqueeze(1)));
            vec![x + green.matmul((x + t + 1.0).powi(3)) / 22.0]
        }
        "broyden_tridiagonal" => {
            vec![(3.0 - 2.0 * x) * x - padded.slice(..-2) - 2.0 * padded.slice(2..) + 1.0]
        }
        "broyden_banded" => {
            let (ones, terms) = (i.outer(&i).ones_like(), x * (1.0 + x));
            vec![x * (2.0 + 5.0 * x * x) + 1.0 - ones.tril(1).triu(-5).matmul(&terms) + terms]
        }
        "linear_full_rank" => vec![x.pad(0, 0, 10, 0.0) - x.sum() / 10.0 - 1.0],
        "linear_rank_1" => vec![upto(20) * i.matmul(x) - 1.0],
        "linear_zeros" => vec![(upto(18) * (i * x).slice(1..9).sum()).pad(0, 1, 1, 0.0) - 1.0],
        "chebyquad" => {
            let mut values = vec![x.ones_like(), 2.0 * x - 1.0];
            (2..=8).for_each(|k| values.push(2.0 * &values[1] * &values[k - 1] - &values[k - 2]));
            let integral = |k: usize| if k % 2 == 1 { 0.0 } else { -1.0 / (k * k - 1) as f64 };
            Vec::from_iter((1..=8).map(|k| values[k].mean() - integral(k)))
        }
        _ => panic!("there is no problem {name}"),
    }
}

#[test]
fn each_is_solved_as_well_as_by_scipy_in_about_as_many_evaluations() -> Result<()> {
    let (mut ratios, mut faults) = (Vec::new(), Vec::new());
    for line in include_str!("reference.txt").lines().take(35) {
        let name = line.split('|').next().unwrap();
        let [start, data, scipy] = reference(name);
        let first = 0.5 * ravel(&residuals(name, &start, &data))?.0.abs2().sum();
        assert_alike(&first, &scipy.slice(0), 1e-12);
        let fit = LeastSquares::default().minimize(|x| residuals(name, x, &data), &start)?;
        let (loss, count, scipy) = (
            fit.loss.item::<f64>()?,
            fit.evaluations.item::<i64>()? as f64,
            scipy.to_vec::<f64>()?,
        );
        let report = format!(
            "{name}: {:?} at {loss:e} in {count}; SciPy {:e} in {}",
            fit.status.outcomes()?,
            scipy[1],
            scipy[2]
        );
        println!("{report}");
        let is_as_low = loss <= scipy[1] * (1.0 + 1e-6) + 1e-20;
        faults.extend((!is_as_low).then_some(report));
        ratios.push(count / scipy[2]);
    }
    let median = vector(ratios).median(0).item::<f64>()?;
    println!("the median ratio of evaluations is {median}");
    assert!(faults.is_empty() && median <= 1.5, "{faults:#?}");
    Ok(())
}
