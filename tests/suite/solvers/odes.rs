//! Differential equations.

use dualcast::ErrorKind::{Argument, Shape, Type, Unsolved};
use dualcast::solve::Outcome::*;
use dualcast::solve::{Ode, Solution};
use dualcast::*;

use super::{check, number, reference, refused};
use crate::common::*;

fn tight() -> Ode {
    Ode::default().tolerances(1e-11, 1e-11)
}

fn methods() -> [Ode; 3] {
    [tight(), tight().stiff(), Ode::default().fixed_step(1e-3)]
}

/// y′ = −k·t·y, from `[y₀, k, t₀, …, T]`.
fn bell(ode: Ode, p: &Array) -> Result<Array> {
    ode.solve(|t, y| -p.slice(1) * t * y, &p.slice(0), &p.slice(2..))
}

fn exact_bell(p: &Array) -> Array {
    p.slice(0) * (-0.5 * p.slice(1) * (p.slice(2..).abs2() - p.slice(2).abs2())).exp()
}

#[test]
fn the_end_has_slopes_in_the_start_the_rate_and_the_time() {
    let slope = [0.367879441171, -1.47151776469, 0.0, -0.735758882343];
    for ode in methods() {
        check(|p| Ok(bell(ode, p)?.slice(-1)), &[2.0, 0.5, 0.0, 2.0], 0.735758882343, &slope, 1e-8);
    }
}

#[test]
fn a_field_is_never_asked_outside_its_span() {
    for ode in [tight(), tight().stiff()] {
        let end =
            |p: &Array| ode.solve(|t, _| p.slice(1) * t.sqrt(), &p.slice(0), &vector([0.0, 0.25]));
        check(|p| Ok(end(p)?.slice(1)), &[1.0, 3.0], 1.25, &[1.0, 1.0 / 12.0], 1e-9);
    }
}

#[test]
fn states_between_steps_have_two_derivatives_forwards_and_backwards_in_time() -> Result<()> {
    for times in [[0.3, 0.3, 0.71, 1.1, 1.1, 2.0], [1.0, 0.9, 0.2, 0.0, -1.5, -1.5]] {
        let p = vector([&[2.0, 0.5], &times[..]].concat());
        let curvature = hessian(|p| exact_bell(p).sin().sum(), &p)?;
        for ode in methods() {
            assert_alike(&bell(ode, &p)?, &exact_bell(&p), 1e-9);
            assert_alike(&jacobian(|p| bell(ode, p), &p)?, &jacobian(exact_bell, &p)?, 1e-6);
            for mode in [Mode::Mixed, Mode::Reverse] {
                assert_alike(
                    &mode.hessian(|p| Ok(bell(ode, p)?.sin().sum()), &p)?,
                    &curvature,
                    1e-3,
                );
            }
        }
    }
    Ok(())
}

/// The largest error over many times, and the steps, for y′ = y·cos t.
fn error_and_steps(ode: Ode) -> Result<[f64; 2]> {
    let times = Array::linspace(0.0, 6.0, 97, DType::F64, &device());
    let Solution { value, steps, .. } = ode.run(|t, y| y * t.cos(), &number(1.0), &times)?;
    Ok([(value - times.sin().exp()).abs().max().item()?, steps.item::<i64>()? as f64])
}

#[test]
fn errors_fall_at_each_methods_order() -> Result<()> {
    let (plain, stiff) = (Ode::default(), Ode::default().stiff());
    let adaptive = |ode: Ode| [1e-7, 1e-12].map(|tolerance| ode.tolerances(tolerance, tolerance));
    let fixed = |ode: Ode| [0.1, 0.01].map(|length| ode.fixed_step(length));
    for (pair, order) in
        [(adaptive(plain), 5.0), (adaptive(stiff), 4.0), (fixed(plain), 4.0), (fixed(stiff), 4.0)]
    {
        let [[coarse, few], [fine, many]] = [error_and_steps(pair[0])?, error_and_steps(pair[1])?];
        let found = (coarse / fine).ln() / (many / few).ln();
        println!("{coarse:e} in {few} steps, {fine:e} in {many}: order {found}");
        assert!((order - 0.5..order + 1.0).contains(&found));
    }
    for tolerance in [1e-4, 1e-7, 1e-10] {
        for ode in [plain, stiff] {
            assert!(error_and_steps(ode.tolerances(tolerance, tolerance))?[0] < 100.0 * tolerance);
        }
    }
    Ok(())
}

#[test]
fn stiff_problems_and_their_slopes_agree_with_radau() -> Result<()> {
    let robertson = |y: &Array, k: &Array| {
        let [a, b, c] = [0, 1, 2].map(|at| y.slice(at));
        let [slow, back, fast] = [k.slice(0) * a, k.slice(1) * &b * c, k.slice(2) * b.abs2()];
        Array::stack(&[&back - &slow, slow - back - &fast, fast], 0)
    };
    let van_der_pol = |y: &Array, k: &Array| {
        let (x, v) = (y.slice(0), y.slice(1));
        Array::stack(&[v.clone(), k.slice(0) * (1.0 - x.abs2()) * v - x], 0)
    };
    type Field<'a> = &'a dyn Fn(&Array, &Array) -> Array;
    let fields: [(_, Field<'_>); 2] = [("robertson", &robertson), ("van_der_pol", &van_der_pol)];
    for (name, field) in fields {
        let [start, rates, times, states, slopes] = reference(name);
        let ode = Ode::default().stiff().tolerances(1e-9, 1e-13);
        let solve = |logs: &Array| ode.solve(|_, y| field(y, &logs.exp()), &start, &times);
        // Each is relative to its state, as some are tiny.
        let scale = states.abs() + 1e-9;
        assert_alike(&(solve(&rates.ln())?.flatten() / &scale), &(states / &scale), 1e-6);
        for mode in [Mode::Forward, Mode::Reverse] {
            let found = mode.jacobian(solve, &rates.ln())? / scale.unsqueeze(1);
            assert_alike(&found, &(slopes.reshape(found.shape()?) / scale.unsqueeze(1)), 1e-5);
        }
    }
    Ok(())
}

#[test]
fn an_explicit_method_has_sound_slopes_on_a_mildly_stiff_problem() -> Result<()> {
    let end = |ode: Ode, log: &Array| {
        let field =
            |t: &Array, (x, v): &(Array, Array)| (log.exp() * (t.cos() - x) + v, 1.0 - 0.1 * x * v);
        Ok(ode.solve(field, &(number(2.0), number(0.0)), &vector([0.0, 10.0]))?.0.slice(1))
    };
    let slope = |ode| grad(|log| end(ode, log), &number(7.0));
    for tolerance in [1e-3, 1e-4, 1e-5, 1e-6] {
        let ratio = slope(Ode::default().tolerances(tolerance, 1e-3 * tolerance))?
            / slope(tight().stiff())?;
        assert_close(&ratio, [1.0], 2e-3);
    }
    Ok(())
}

#[test]
fn a_state_at_rest_has_right_slopes() {
    let end = |p: &Array| {
        Ode::default().solve(
            |t, y| p.slice(1) * (9.0 * t).cos() - 4.0 * y,
            &p.slice(0),
            &vector([0.0, 2.0]),
        )
    };
    let forced = (4.0 * 18_f64.cos() + 9.0 * 18_f64.sin() - 4.0 * (-8_f64).exp()) / 97.0;
    check(|p| Ok(end(p)?.slice(1)), &[0.0, 0.0], 0.0, &[(-8_f64).exp(), forced], 1e-9);
}

#[test]
fn a_mode_at_rest_beside_a_slow_state_has_right_slopes() {
    let ends = |ode: Ode, end: f64, start: Array, field: &dyn Fn(&Array) -> Array| {
        let field = |_: &Array, (y, slow): &(Array, Array)| (field(y), -0.01 * slow);
        Ok(ode.solve(field, &(start, number(1.0)), &vector([0.0, end]))?.0.slice((1, 0)))
    };
    for ode in [Ode::default(), Ode::default().stiff()] {
        for end in [1.0_f64, 1000.0] {
            check(
                |k| ends(ode, end, vector([1.0]), &|y| k - y),
                &[1.0],
                1.0,
                &[1.0 - (-end).exp()],
                1e-4,
            );
        }
        check(|a| ends(ode, 10.0, a.clone(), &Array::clone), &[0.0], 0.0, &[10_f64.exp()], 1e-2);
    }
    let spring = |y: &Array| y.flip(0) * vector([1.0, -100.0]);
    check(
        |a| ends(tight(), 10.0, a.clone(), &spring),
        &[0.0, 0.0],
        0.0,
        &[100_f64.cos(), 0.1 * 100_f64.sin()],
        1e-6,
    );
}

#[test]
fn stiff_states_between_steps_meet_the_tolerance() -> Result<()> {
    let (ode, times) =
        (Ode::default().stiff(), Array::linspace(0.0, 10.0, 101, DType::F64, &device()));
    for rate in [1e2, 1e6] {
        assert_alike(
            &ode.solve(|t, y| rate * (t.cos() - y) - t.sin(), &number(1.0), &times)?,
            &times.cos(),
            1e-5,
        );
    }
    // The Jacobian is infinite at the start. With u = √y, t = −2·(u + ln(1 − u)).
    let (u, half) = (0.5_f64, |_: &Array, y: &Array| 1.0 - y.sqrt());
    assert_close(
        &ode.solve(half, &number(0.0), &vector([0.0, -2.0 * (u + (-u).ln_1p())]))?,
        [0.0, 0.25],
        1e-5,
    );
    Ok(())
}

#[test]
fn a_late_time_keeps_its_digits_beside_a_single_precision_state() -> Result<()> {
    let (start, times) = (number(0.0).cast(DType::F32), vector([0.0, 1.0, 2.0]));
    let found = Ode::default().solve(|t, _| (t - 1.7e9).cos(), &start, &(&times + 1.7e9))?;
    assert_alike(&found, &times.sin().cast(DType::F32), 1e-5);
    Ok(())
}

#[test]
fn a_failure_at_the_start_has_no_plausible_slope_and_an_opaque_field_is_solved() -> Result<()> {
    let (ode, span) = (Ode::default(), vector([0.0, 1.0]));
    let end = |k: &Array| Ok(ode.solve(|_, y| k.sqrt() * y, &number(1.0), &span)?.slice(1));
    check(|k| end(&k.sum()), &[-1.0], f64::NAN, &[f64::NAN], 0.0);
    let decay = Opaque::new(Array::zeros_like, |y: &Array| -y);
    assert_close(
        &ode.solve(|_, y| decay.call(y), &number(1.0), &span)?,
        [1.0, (-1_f64).exp()],
        1e-6,
    );
    Ok(())
}

#[test]
fn a_tree_keeps_its_shapes_and_weak_numbers_take_the_fields_type() -> Result<()> {
    let (spin, times) = (noise(1, [2, 3], DType::F32), vector([0.0, 0.5, 1.0]));
    let start = (spin.ones_like().cast(DType::C64), Array::scalar(0), Frozen(spin.clone()));
    let field = |_: &Array, (z, _, rate): &(Array, Array, Frozen<Array>)| {
        (z * &rate.0 * Complex64::I, z.abs2().sum(), rate.clone())
    };
    let (z, total, _) = Ode::default().solve(field, &start, &times)?;
    let angles = times.cast(DType::F32).reshape([3, 1, 1]) * &spin;
    assert_alike(&z, &angles.cos().with_im(angles.sin()), 1e-5);
    assert_alike(&total, &(6.0 * times).cast(DType::F32), 1e-5);
    Ok(())
}

#[test]
fn a_large_state_has_slopes_in_a_captured_matrix() -> Result<()> {
    let (a, start) = (0.2 * noise(1, [20, 20], DType::F64), noise(2, [20, 15], DType::F64));
    let loss = |a: &Array| {
        Ok(tight()
            .solve(|_, y| a.matmul(y), &start, &vector([0.0, 0.4, 1.0]))?
            .slice(2)
            .sin()
            .sum())
    };
    assert_alike(&grad(loss, &a)?, &grad(|a| a.expm().matmul(&start).sin().sum(), &a)?, 1e-8);
    Ok(())
}

#[test]
fn a_batch_of_small_problems_and_its_gradient_are_one_loop_in_one_kernel() -> Result<()> {
    for ode in methods() {
        let spring = |k: &Array| {
            ode.solve(
                |_, (x, v)| (v.clone(), -k * x),
                &(number(1.0), number(0.0)),
                &vector([0.0, 0.5, 1.0]),
            )
        };
        let loss = |k: &Array| Ok(vmap(spring, k)?.0.slice((.., 2)).sum());
        let k = noise(1, [100], DType::F64).exp();
        let steps = plan(|k| value_and_grad(loss, k), &k)?.to_string();
        assert!(steps.matches("serial").count() == 1 && !steps.contains("loop "), "{steps}");
        assert_alike(&grad(loss, &k)?, &grad(|k| k.sqrt().cos().sum(), &k)?, 1e-8);
    }
    Ok(())
}

#[test]
fn an_event_stops_the_states_and_moves_with_the_parameters() -> Result<()> {
    // From a height and a gravity: the time of landing, and the speeds before and after it.
    let exact = |p: &Array| {
        let time = (2.0 * p.slice(0) / p.slice(1)).sqrt();
        Array::concat(&[time.unsqueeze(0), -p.slice(1) * time.minimum(vector([0.0, 0.5, 3.0]))], 0)
    };
    for ode in methods() {
        let drop = |p: &Array| {
            let (start, fall) = ((p.slice(0), number(0.0)), |_: &Array, y: &(Array, Array)| {
                (y.1.clone(), -p.slice(1))
            });
            let found = ode.run_until(
                fall,
                |_, (height, _)| height.clone(),
                &start,
                &vector([0.0, 0.5, 3.0]),
            )?;
            let (time, (_, speeds)) = found.value;
            Ok((Array::concat(&[time.unsqueeze(0), speeds], 0), found.status))
        };
        let p = vector([5.0, 9.0]);
        assert_alike(&drop(&p)?.0, &exact(&p), 1e-11);
        for mode in MODES {
            assert_alike(
                &mode.grad(|p| Ok(drop(p)?.0.sum()), &p)?,
                &grad(|p| exact(p).sum(), &p)?,
                1e-10,
            );
        }
        assert_alike(
            &hessian(|p| Ok(drop(p)?.0.sum()), &p)?,
            &hessian(|p| exact(p).sum(), &p)?,
            1e-9,
        );
        let (both, status) = vmap(drop, &array([5.0, 9.0, 500.0, 9.0], [2, 2]))?;
        assert_eq!(status.outcomes()?, [Event, Solved]);
        assert_close(&both.slice(1), [3.0, 0.0, -4.5, -27.0], 1e-11);
    }
    Ok(())
}

#[test]
fn each_member_of_a_batch_says_how_it_failed() -> Result<()> {
    // The members are sound, blow up at 1, leave the domain at 0.75, oscillate fast, and go nowhere.
    let members = array(
        [
            0.0, 9.0, 0.0, 2.0, 1.0, 9.0, 0.0, 2.0, 0.0, 0.75, 0.0, 2.0, 0.0, 9.0, 1e6, 2.0, 0.0,
            9.0, 0.0, 0.1,
        ],
        [5, 4],
    );
    for ode in [Ode::default(), Ode::default().stiff()] {
        let solve = |p: &Array| {
            let [growth, edge, rate, end] = [0, 1, 2, 3].map(|at| p.slice(at));
            let field = |t: &Array, y: &Array| {
                &growth * y * y + 1e-9 * (&edge - t).sqrt() + &rate * (&rate * t).cos()
            };
            ode.max_steps(5000).run(
                field,
                &number(1.0),
                &Array::concat(&[vector([0.0, 0.5]), end.unsqueeze(0)], 0),
            )
        };
        let found = vmap(solve, &members)?;
        assert_eq!(found.status.outcomes()?, [Solved, Stalled, NotFinite, Exhausted, Invalid]);
        let nan = f64::NAN;
        assert_close(
            &found.value.slice((.., 1..)),
            [1.0, 1.0, 2.0, nan, 1.0, nan, nan, nan, nan, nan],
            1e-5,
        );
        let report = "4 of 5 members failed; for member 1, the solver stalled";
        refused(found.status.check(), Unsolved, report);
        let slopes = grad(|members| Ok(vmap(solve, members)?.value.sum()), &members)?;
        assert_eq!(
            slopes.slice((.., 0)).is_nan().to_vec::<bool>()?[..4],
            [false, true, true, true]
        );
    }
    Ok(())
}

#[test]
fn a_failure_or_a_bad_argument_is_an_error() {
    let (ode, y, span) = (Ode::default(), vector([1.0]), vector([0.0, 2.0]));
    let square = |_: &Array, y: &Array| y * y;
    refused(ode.solve(square, &y, &span), Unsolved, "Ode::solve: the solver stalled");
    refused(ode.fixed_step(0.1).solve(square, &y, &span), Unsolved, "met NaN");
    refused(ode.max_steps(3).solve(square, &y, &span), Unsolved, "ran out of steps");
    refused(ode.solve(square, &(&y * f64::NAN), &span), Unsolved, "met NaN");
    refused(ode.solve(square, &y, &vector([0.0, 2.0, 1.0])), Argument, "rise or fall");
    refused(ode.solve(square, &y, &vector([0.0, f64::NAN])), Argument, "must be finite");
    refused(ode.solve(square, &y, &y), Shape, "at least one more");
    refused(ode.tolerances(-1.0, 1.0).solve(square, &y, &span), Argument, "relative tolerance");
    refused(ode.tolerances(0.1, 0.0).solve(square, &y, &span), Argument, "absolute tolerance");
    refused(tight().solve(square, &y.cast(DType::F32), &span), Argument, "in F32 at least 1.2e-7");
    refused(ode.fixed_step(0.0).solve(square, &y, &span), Argument, "a step must be positive");
    refused(ode.solve(|_, y| y * &span, &y, &span), Shape, "maps shape [1] to [2]");
    refused(ode.run_until(square, |t, _| t.gt(1.0), &y, &span), Type, "changes its sign");
}
