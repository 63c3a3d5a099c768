//! Nested levels, captured and repeated arrays, and unusual layouts.

use dualcast::*;

use super::{assert_relative, check};
use crate::common::{MODES, array, assert_alike, device, vector};

#[test]
fn repeated_indices_add_up() {
    let indices = Array::new([2, 0, 2, 2], [4]).to(&device());
    check(|x| x.gather(0, &indices), &vector([1.0, 2.0, 4.0]), 13.0, &[1.0, 0.0, 3.0]);
}

#[test]
fn inner_and_outer_perturbations_do_not_mix() -> Result<()> {
    type Slope = Box<dyn Fn(&dyn Fn(&Array) -> Array, &Array) -> Array>;
    let by_mode = |mode: Mode| -> Slope { Box::new(move |f, x| mode.grad(f, x).into()) };
    let mut slopes: Vec<Slope> = MODES.map(by_mode).into();
    slopes.push(Box::new(|f, x| jvp(f, x, &x.ones_like()).map(|(_, slope)| slope).into()));
    let three = array([3.0], []);
    for inner in &slopes {
        // The inner derivative is taken at a constant, and at the outer argument itself.
        let at_one = |x: &Array| x * inner(&|y| x + y, &array([1.0], []));
        let at_x = |x: &Array| x * inner(&|y| x + y, x);
        for f in [&at_one as &dyn Fn(&Array) -> Array, &at_x] {
            assert_eq!(f(&three).item::<f64>()?, 3.0);
            for outer in &slopes {
                assert_eq!(outer(f, &three).item::<f64>()?, 1.0);
            }
        }
    }
    assert_eq!(derivative(|x| x * derivative(|y| scalar::Tagged::lift(x) + y, x), 3.0), 1.0);
    Ok(())
}

#[test]
fn a_0_d_weight_gets_its_gradient() -> Result<()> {
    for (mode, w) in
        MODES.into_iter().flat_map(|m| [(m, Array::scalar(3.0)), (m, array([3.0], []))])
    {
        let at = (vector([1.0, 2.0]), w);
        let (y, (dt, dw)) = mode.value_and_grad(|(t, w)| (w * t * t).sum(), &at)?;
        assert_relative(&y, &[15.0], 0.0);
        assert_relative(&dt, &[6.0, 12.0], 0.0);
        assert_relative(&dw, &[5.0], 0.0);
    }
    Ok(())
}

#[test]
fn a_weight_that_a_closure_captures_gets_its_gradient() {
    let t = vector([1.0, 2.0]);
    for w in [Array::scalar(3.0), array([3.0], [])] {
        check(|w| checkpoint(|t| w * t * t, &t).into(), &w, 15.0, &[5.0]);
        check(|w| compile(|t: &Array| w * t * t).call(&t).into(), &w, 15.0, &[5.0]);
        check(|w| vmap(|t| w * t * t, &t).into(), &w, 15.0, &[5.0]);
    }
}

#[test]
fn an_array_that_is_passed_twice_has_two_gradients() -> Result<()> {
    let x = array([3.0], []);
    for mode in MODES {
        let (y, (da, db)) = mode.value_and_grad(|(a, b)| a * b, &(x.clone(), x.clone()))?;
        assert_eq!([y.item::<f64>()?, da.item()?, db.item()?], [9.0, 3.0, 3.0]);
        assert_eq!(mode.grad(|a| a * &x, &x)?.item::<f64>()?, 3.0);
    }
    Ok(())
}

#[test]
fn an_empty_array_does_not_skip_the_sum() -> Result<()> {
    let at = (array([], [3, 0]), array([1.0, 2.0, 3.0], [3, 1]));
    for mode in MODES {
        let (y, (da, db)) = mode.value_and_grad(|(a, b)| (a + b).sum(), &at)?;
        assert_eq!((y.item::<f64>()?, da.shape()?), (0.0, &[3, 0][..]));
        assert_alike(&db, &array([0.0; 3], [3, 1]), 0.0);
    }
    Ok(())
}

#[test]
fn a_strided_cotangent_is_put_in_order() {
    let numbers = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    let loss = |x: &Array| vector(numbers).matmul(x.transpose().flatten());
    check(loss, &array(numbers, [2, 3]), 86.0, &[1.0, 3.0, 5.0, 2.0, 4.0, 6.0]);
}
