//! Users' own tangent and adjoint rules.

use dualcast::*;

use super::{Function, assert_fails, nth_derivative};
use crate::common::*;

type Pair = (Array, Array);

/// eˣ with the slope 2eˣ, so that each order of derivative shows whether it took the rule.
fn steep_exp(has_tangent: bool) -> Custom<Array, Array> {
    let rule = |saved: &Saved<Array, Array>, seed: &Array| 2.0 * &saved.result * seed;
    let function = Custom::new(Array::exp);
    if has_tangent { function.tangent(rule) } else { function.adjoint(rule) }
}

#[test]
fn either_rule_serves_every_mode_and_order() -> Result<()> {
    let x = array([0.0], []);
    for exp in [steep_exp(true), steep_exp(false)] {
        let f = |x: &Array| exp.call(x);
        assert_close(&jvp(f, &x, &array([3.0], []))?.1, [6.0], 0.0);
        for outer in MODES {
            assert_close(&nth_derivative(&f, &x, &[outer])?, [2.0], 0.0);
            assert_close(&nth_derivative(&f, &x, &[outer; 3])?, [8.0], 0.0);
            for inner in MODES {
                assert_close(&nth_derivative(&f, &x, &[outer, inner])?, [4.0], 0.0);
            }
        }
    }
    Ok(())
}

#[test]
fn with_both_rules_each_direction_takes_its_own() -> Result<()> {
    let f = Custom::new(Array::clone).tangent(|_, t| 2.0 * t).adjoint(|_, c| 3.0 * c);
    let x = array([1.0], []);
    assert_close(&jvp(|x| f.call(x), &x, &x)?.1, [2.0], 0.0);
    assert_close(&grad(|x| f.call(x), &x)?, [3.0], 0.0);
    Ok(())
}

#[test]
fn rules_survive_compile_vmap_and_checkpoint() -> Result<()> {
    let x = vector([0.0, 0.0]);
    for exp in [steep_exp(true), steep_exp(false)] {
        let compiled = compile(|x: &Array| exp.call(x));
        let forms: [Function; 3] = [&|x| compiled.call(x), &|x| vmap(|x| exp.call(x), x), &|x| {
            checkpoint(|x| exp.call(x), x)
        }];
        for (form, mode) in forms.iter().flat_map(|form| MODES.map(|mode| (form, mode))) {
            let slope = |x: &Array| mode.grad(|x| Ok(form(x)?.sum()), x);
            assert_close(&slope(&x)?, [2.0, 2.0], 0.0);
            assert_close(&mode.grad(|x| Ok(slope(x)?.sum()), &x)?, [4.0, 4.0], 0.0);
        }
    }
    Ok(())
}

#[test]
fn a_complex_rule_is_transposed_with_its_conjugate() -> Result<()> {
    let square = Custom::new(|z: &Array| z * z);
    let forms = [
        square.clone().tangent(|saved, dz| 2.0 * &saved.argument * dz),
        square.adjoint(|saved, cotangent| 2.0 * saved.argument.conj() * cotangent),
    ];
    let [z, weights] = [1, 2].map(|seed| noise(seed, [3], DType::C128));
    for (square, mode) in forms.iter().flat_map(|form| MODES.map(|mode| (form, mode))) {
        let slope = mode.grad(|z| Ok((square.call(z)? * &weights).re().sum()), &z)?;
        assert_alike(&slope, &(2.0 * &z * &weights).conj(), 1e-14);
    }
    Ok(())
}

#[test]
fn rules_take_trees_and_residuals_to_second_order() -> Result<()> {
    // (a sin b, a), which saves cos b.
    let f = Custom::with_residuals(|(a, b): &Pair| (vec![a * b.sin(), a.clone()], b.cos()))
        .adjoint(|Saved { argument: (a, b), residuals: cos, .. }, seeds: &Vec<Array>| {
            (&seeds[0] * b.sin() + &seeds[1], &seeds[0] * a * cos)
        });
    let (x, (sin, cos)) = ((array([3.0], []), array([0.5], [])), 0.5_f64.sin_cos());
    for mode in MODES {
        let slopes = |x: &Pair| mode.grad(|x| Ok(f.call(x)?.remove(0)), x);
        let (da, db) = slopes(&x)?;
        let (dab, dbb) = mode.grad(|x| Ok(slopes(x)?.1), &x)?;
        assert_close(
            &Array::stack(&[da, db, dab, dbb], 0),
            [sin, 3.0 * cos, cos, -3.0 * sin],
            1e-14,
        );
    }
    Ok(())
}

#[test]
fn frozen_and_integer_leaves_are_not_differentiated() -> Result<()> {
    type Argument = (Array, Frozen<Array>, Array);
    let f = Custom::new(|(x, Frozen(scale), index): &Argument| (x * scale * index, index.clone()));
    let forms = [
        f.clone().tangent(|Saved { argument: (_, Frozen(scale), index), .. }, (dx, ..)| {
            (dx * scale * index, index.zeros_like())
        }),
        f.adjoint(|Saved { argument: (_, Frozen(scale), index), .. }, (dy, _)| {
            (dy * scale * index, Frozen(scale.ones_like()), index.ones_like())
        }),
    ];
    let index = Array::full([], 5, DType::I64, &device());
    for (f, mode) in forms.iter().flat_map(|form| MODES.map(|mode| (form, mode))) {
        let loss = |(x, s): &Pair| Ok(f.call(&(x.clone(), Frozen(s.clone()), index.clone()))?.0);
        let (dx, ds) = mode.grad(loss, &(array([2.0], []), array([3.0], [])))?;
        assert_close(&Array::stack(&[dx, ds], 0), [15.0, 0.0], 0.0);
    }
    Ok(())
}

#[test]
fn a_rule_may_call_its_function_again() -> Result<()> {
    /// A sine that hides its derivative, and whose rule is sin′(x) = sin(x + π/2).
    fn sine(x: &Array) -> Result<Array> {
        let shifted = |x: &Array| sine(&(x + std::f64::consts::FRAC_PI_2));
        Custom::new(|x: &Array| x.stop_gradient().sin())
            .tangent(move |saved, dx| Ok(shifted(&saved.argument)? * dx))
            .call(x)
    }
    for mode in MODES {
        assert_close(&nth_derivative(&sine, &array([1.0], []), &[mode; 3])?, [-1_f64.cos()], 1e-14);
    }
    Ok(())
}

#[test]
fn a_rule_may_call_a_transform() -> Result<()> {
    let cube = Custom::new(|x: &Array| x.powi(3))
        .adjoint(|saved, cotangent| Ok(cotangent * grad(|x| x.powi(3), &saved.argument)?));
    for mode in MODES {
        let (value, slope) = mode.value_and_grad(|x| cube.call(x), &array([2.0], []))?;
        let curvature = nth_derivative(&|x| cube.call(x), &array([3.0], []), &[mode; 2])?;
        assert_close(&Array::stack(&[value, slope, curvature], 0), [8.0, 12.0, 18.0], 0.0);
    }
    Ok(())
}

#[test]
fn a_rule_that_differentiates_itself_without_end_is_an_error() {
    fn endless(x: &Array) -> Result<Array> {
        Custom::new(Array::clone).adjoint(|saved, _| grad(endless, &saved.argument)).call(x)
    }
    assert_fails(grad(endless, &array([1.0], [])), ErrorKind::Limit, "nest");
}

#[test]
fn the_function_and_its_rule_may_read_values_outside_a_trace() -> Result<()> {
    let read = |x: &Array| x.item::<f64>();
    let square = Custom::new(move |x: &Array| Ok(array([read(x)?.powi(2)], [])))
        .adjoint(move |saved, seed| Ok(array([2.0 * read(&saved.argument)? * read(seed)?], [])));
    assert_close(&grad(|x| Ok(5.0 * square.call(x)?), &array([3.0], []))?, [30.0], 0.0);
    Ok(())
}

#[test]
fn a_rule_that_reads_its_seed_is_not_transposed_to_zero() {
    let x = array([3.0], []);
    let doubled =
        |_: &Saved<Array, Array>, seed: &Array| Ok(array([2.0 * seed.item::<f64>()?], []));
    let f = Custom::new(|x: &Array| 2.0 * x);
    let (pulls, pushes) = (f.clone().adjoint(doubled), f.tangent(doubled));
    assert_fails(jvp(|x| pulls.call(x), &x, &x), ErrorKind::Rule, "give it both");
    assert_fails(grad(|x| pushes.call(x), &x), ErrorKind::Rule, "give it both");
}

#[test]
fn an_adjoint_rule_may_clip_its_cotangent() {
    let x = array([3.0], []);
    let clipped = Custom::new(Array::clone).adjoint(|_, cotangent| cotangent.clamp(-1.0, 1.0));
    assert_close(&grad(|x| Ok(5.0 * clipped.call(x)?), &x).unwrap(), [1.0], 0.0);
}

#[test]
fn capturing_an_array_that_is_differentiated_is_an_error() -> Result<()> {
    let scaled = |w: &Array, x: &Array| {
        let (w, slope) = (w.clone(), w.clone());
        Custom::new(move |x: &Array| x * w.abs2()).tangent(move |_, dx| dx * slope.abs2()).call(x)
    };
    let (w, x) = (array([3.0], []), array([2.0], []));
    for mode in MODES {
        assert_close(&mode.grad(|x| scaled(&w, x), &x)?, [9.0], 0.0);
        let compiled = compile(|w: &Array| scaled(w, &x));
        let forms: [Function; 4] =
            [&|w| scaled(w, &x), &|w| scaled(w, w), &|w| compiled.call(w), &|w| {
                checkpoint(|x| scaled(w, x), &x)
            }];
        for form in forms {
            assert_fails(mode.grad(form, &w), ErrorKind::Rule, "pass that array as an argument");
        }
    }
    Ok(())
}

#[test]
fn a_missing_or_unfit_rule_is_an_error() {
    let (f, x) = (Custom::new(Array::sum), vector([1.0, 2.0]));
    assert_close(&f.call(&x).unwrap(), [3.0], 0.0);
    let unfit = f.clone().adjoint(|_, cotangent| cotangent.clone());
    let failing = f.clone().adjoint(|_, _| Err::<Array, _>(Error::user("not here")));
    for mode in MODES {
        assert_fails(mode.grad(|x| f.call(x), &x), ErrorKind::Rule, "neither");
        assert_fails(mode.grad(|x| unfit.call(x), &x), ErrorKind::Shape, "needs [2]");
        assert_fails(mode.grad(|x| failing.call(x), &x), ErrorKind::User, "not here");
    }
}

#[test]
fn a_function_that_iterates_holds_flat_memory() {
    alone(|| {
        // y = x/2 + y/2, whose fixed point is x.
        let iterate = |x: &Array| {
            let mut y = x.zeros_like();
            assert_flat(400, |_| {
                y = 0.5 * (x + &y);
                wait(&y).unwrap();
            });
            y
        };
        let x = noise(1, [4096], DType::F64);
        assert_alike(&Custom::new(iterate).call(&x).unwrap(), &x, 1e-15);
        let solve = Custom::new(move |x: &Array| iterate(&x.stop_gradient()))
            .adjoint(|_, cotangent| cotangent.clone());
        let slope = grad(|x| Ok(solve.call(x)?.abs2().sum()), &x).unwrap();
        assert_alike(&slope, &(2.0 * &x), 1e-15);
    });
}

#[test]
fn a_capture_is_found_beside_an_argument_that_is_constant() {
    let scaled = |w: &Array, x: &Array| {
        let w = w.clone();
        Custom::new(move |x: &Array| x.stop_gradient() * &w).tangent(|_, dx| dx.clone()).call(x)
    };
    let (w, x) = (array([2.0], []), array([3.0], []));
    let compiled = compile(|(w, x): &Pair| scaled(w, x));
    assert_fails(grad(|w| scaled(w, &x), &w), ErrorKind::Rule, "captured");
    assert_fails(grad(|w| compiled.call(&(w.clone(), x.clone())), &w), ErrorKind::Rule, "captured");
    let slope = grad(|x| compiled.call(&(w.clone(), x.clone())), &x).unwrap();
    assert_close(&slope, [1.0], 0.0);
}
