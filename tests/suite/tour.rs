//! The short tour of the library, as its design lays it out.

use dualcast::*;

use crate::common::{assert_close, device};

#[test]
fn the_tour_gives_its_closed_forms() -> Result<()> {
    let device = device();
    let x = Array::new([1.0, 2.0, 4.0, 8.0], [4]).to(&device);
    let (loss, dx) = value_and_grad(|x| x.rfft(-1).abs2().sum(), &x)?;
    assert_eq!(loss.item::<f64>()?, 295.0);
    assert_eq!(dx.to_vec::<f64>()?, [14.0, 28.0, 26.0, 52.0]);
    let cell = |(c, g): &(Array, Array)| {
        broadcast([c, g], |[c, g]| c.gt(0.0).select(c * g.tanh(), 0.5 * g.swish())).sum()
    };
    let (dc, dg) = grad(cell, &(x.clone(), dx))?;
    let curvature = grad(|x| Ok(grad(|x| x.swish().sum(), x)?.abs2().sum()), &x)?;
    let points = [1.0_f64, 2.0, 4.0, 8.0];
    let slopes = [14.0_f64, 28.0, 26.0, 52.0];
    assert_close(&dc, slopes.map(f64::tanh), 1e-14);
    assert_close(&dg, [0, 1, 2, 3].map(|n| points[n] / slopes[n].cosh().powi(2)), 1e-14);
    let twice_slope_times_curvature = |x: f64| {
        let s = 1.0 / (1.0 + (-x).exp());
        2.0 * (s + x * s * (1.0 - s)) * s * (1.0 - s) * (2.0 + x * (1.0 - 2.0 * s))
    };
    assert_close(&curvature, points.map(twice_slope_times_curvature), 1e-13);

    let (y, back) = vjp(|x| x.sin() * x, &x)?;
    let dx = back.call(&y)?;
    let (y, dy) = jvp(|x| x.sin() * x, &x, &dx)?;
    assert_close(&y, points.map(|x| x.sin() * x), 1e-14);
    assert_close(&dy, points.map(|x| (x.cos() * x + x.sin()).powi(2) * x.sin() * x), 1e-13);

    let step = compile(|x: &Array| Ok(x - 0.1 * grad(|x| x.abs2().sum(), x)?));
    let x = step.call(&x)?;
    assert_close(&x, points.map(|x| 0.8 * x), 1e-15);
    Ok(())
}
