//! The special functions, the discrete elementwise ones, and gamma, beta and Poisson draws.

mod accuracy;
mod discrete;
mod draws;
mod limits;

use dualcast::*;

/// The derivative of that order of an elementwise function, at each element.
fn derivative(order: usize, f: &dyn Fn(&Array) -> Array, x: &Array) -> Array {
    match order {
        0 => f(x),
        _ => grad(|x| derivative(order - 1, f, x).sum(), x).unwrap(),
    }
}
