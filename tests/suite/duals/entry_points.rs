//! `derivative`, `gradient`, `jacobian` and `hessian`: chunks, nesting and bad closures.

use dualcast::scalar::{Tagged, hessian, jacobian};
use dualcast::{ErrorKind, derivative, gradient};
use num_traits::Float;

/// Lengths on both sides of each boundary of a chunk or a block.
const LENGTHS: [usize; 12] = [0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 25];

/// Distinct small integers, so that every derivative below is exact, even in `f32`.
fn point(length: usize) -> Vec<f64> {
    (0..length).map(|i| i as f64 - 5.0).collect()
}

fn matrix(size: usize, entry: impl Fn(usize, usize) -> f64) -> Vec<Vec<f64>> {
    (0..size).map(|i| (0..size).map(|j| entry(i, j)).collect()).collect()
}

/// (Σ (i + 1)·xᵢ)² + Σ max(xᵢ, 0)³, whose Hessian is dense.
fn loss<T: Float>(x: &[T]) -> T {
    let (mut weighted, mut cubes) = (T::zero(), T::zero());
    for (i, &x) in x.iter().enumerate() {
        weighted = weighted + T::from(i + 1).unwrap() * x;
        if x > T::zero() {
            cubes = cubes + x.powi(3);
        }
    }
    weighted * weighted + cubes
}

fn loss_gradient(x: &[f64]) -> Vec<f64> {
    let weighted: f64 = x.iter().zip(1..).map(|(x, w)| f64::from(w) * x).sum();
    let slope = |(x, w): (&f64, i32)| 2.0 * f64::from(w) * weighted + 3.0 * x.max(0.0).powi(2);
    x.iter().zip(1..).map(slope).collect()
}

fn loss_hessian(x: &[f64]) -> Vec<Vec<f64>> {
    let diagonal = |i: usize, j| if i == j { 6.0 * x[i].max(0.0) } else { 0.0 };
    matrix(x.len(), |i, j| (2 * (i + 1) * (j + 1)) as f64 + diagonal(i, j))
}

#[test]
fn gradients_are_right_at_every_length_in_both_precisions() {
    let narrow = |x: &[f64]| x.iter().map(|&x| x as f32).collect::<Vec<_>>();
    for x in LENGTHS.map(point) {
        assert_eq!(gradient(|x| loss(x), &x), loss_gradient(&x));
        assert_eq!(gradient(|x| loss(x), &narrow(&x)), narrow(&loss_gradient(&x)));
    }
}

#[test]
fn hessians_are_right_at_every_length() {
    for x in LENGTHS.map(point) {
        assert_eq!(hessian(|x| loss(x), &x), loss_hessian(&x));
    }
}

#[test]
fn jacobians_have_a_row_for_each_output_at_every_length() {
    for x in LENGTHS.map(point) {
        let rows = jacobian(|x| vec![loss(x), x.iter().map(|x| x * x).sum()], &x).unwrap();
        assert_eq!(rows, [loss_gradient(&x), x.iter().map(|x| 2.0 * x).collect()]);
        assert!(jacobian(|_| Vec::new(), &x).unwrap().is_empty());
    }
}

#[test]
fn a_function_runs_once_for_each_chunk_or_upper_block() {
    let mut runs = 0..;
    gradient(|x| x[runs.next().unwrap()], &point(17));
    assert_eq!(runs.start, 3);
    let mut runs = 0..;
    hessian(|x| x[runs.next().unwrap()], &point(9));
    assert_eq!(runs.start, 6);
}

#[test]
fn a_jacobian_whose_length_changes_is_an_error() {
    for lengths in [[2, 3], [3, 2], [0, 1]] {
        let mut next = lengths.into_iter();
        let error = jacobian(|x| x[..next.next().unwrap()].to_vec(), &point(9)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Shape);
        let [first, later] = lengths;
        assert!(error.message().contains(&format!("{first} outputs and then {later}")), "{error}");
        assert_eq!(error.location().unwrap().file(), file!());
    }
}

#[test]
fn inner_and_outer_perturbations_stay_apart() {
    let slope = derivative(|x| x * derivative(|y| Tagged::lift(x) + y, Tagged::lift(1.0)), 3.0);
    assert_eq!(slope, 1.0);
    // x · ∂ᵧ(x·y²) at y = x is 2x³.
    assert_eq!(derivative(|x| x * derivative(|y| Tagged::lift(x) * y * y, x), 3.0), 54.0);
    // The Hessian of x·y³ at y = x is 6x².
    assert_eq!(derivative(|x| hessian(|y| Tagged::lift(x) * y[0].powi(3), &[x])[0][0], 3.0), 36.0);
}

#[test]
fn entry_points_nest_in_any_order() {
    let x = point(9);
    assert_eq!(jacobian(|x| gradient(|x| loss(x), x), &x).unwrap(), loss_hessian(&x));
    let third = derivative(|x| derivative(|x| derivative(|x| x.powi(5), x), x), 2.0);
    assert_eq!(third, 240.0);
    let laplacian_slopes = gradient(
        |x| hessian(|x| x[0].powi(3) * x[1], x).iter().enumerate().map(|(i, row)| row[i]).sum(),
        &[2.0, 5.0],
    );
    assert_eq!(laplacian_slopes, [30.0, 12.0]);
}
