//! Steps of the solvers, on problems that always have one tame solution.

use dualcast::solve::{Linear, Ode, Root};
use dualcast::*;

use super::kinds::Takes::RealFloats;
use super::kinds::{Kind, kind};
use super::propose::{Proposer, Step, step};

/// Solves for the first few elements of a value, which are made to lie within ±1.
fn on_few(p: &mut Proposer<'_>, solve: fn(&Array) -> Result<Array>) -> Option<Step> {
    let len = Some(p.size().min(p.dice.pick(&[1, 3]))).filter(|&len| len > 0)?;
    step!(x = p.x; len => solve(&x.flatten().slice(..len).sin()).into())
}

pub fn solvers() -> Vec<Kind> {
    let one = |name, solve| kind(name, RealFloats, move |p| on_few(p, solve));
    vec![
        one("Ode", |x| {
            let times = Array::new([0.0, 0.3, 1.0], [3]);
            Ode::default().fixed_step(0.4).solve(|t, y| t * x - y.roll(0, 1).sin(), x, &times)
        }),
        one("Linear::cg", |x| Linear::cg().solve(|y| 2.0 * y + x * (x * y).sum(), &x.cos())),
        one("Linear::gmres", |x| Linear::gmres().solve(|y| 2.0 * y + x * y.roll(0, 1), &x.cos())),
        one("Root", |x| Root::default().solve(|y| y + 0.3 * y.roll(0, 1).sin() - x, x)),
        one("LeastSquares", |x| {
            Ok(optim::LeastSquares::default().minimize(|y| y.sinh() - x - 2.0, &x.cos())?.point)
        }),
    ]
}
