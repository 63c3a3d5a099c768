//! `checkpoint` changes no derivative, and saves memory.

use dualcast::*;

use super::{assert_fails, nth_derivative};
use crate::common::{MODES, alone, array, assert_alike, assert_close, device, noise, vector};

#[test]
fn derivatives_to_third_order_are_right_in_every_mode() -> Result<()> {
    // x⁶, with one checkpoint inside another that captures x.
    let f = |x: &Array| checkpoint(|x| checkpoint(|y| (y * x).abs2(), &x.abs2()), x);
    let x = array([2.0], []);
    assert_close(&f(&x)?, [64.0], 0.0);
    assert_close(&jvp(f, &x, &x)?.1, [384.0], 0.0);
    for outer in MODES {
        assert_close(&nth_derivative(&f, &x, &[outer])?, [192.0], 0.0);
        assert_close(&nth_derivative(&f, &x, &[outer; 3])?, [960.0], 0.0);
        for inner in MODES {
            assert_close(&nth_derivative(&f, &x, &[outer, inner])?, [480.0], 0.0);
        }
    }
    Ok(())
}

#[test]
fn captured_arrays_get_their_gradients() -> Result<()> {
    let x = (vector([1.0, 2.0]), array([3.0], []));
    for mode in MODES {
        let (dt, dw) = mode.grad(|(t, w)| checkpoint(|t| (w * t.abs2()).sum(), t), &x)?;
        assert_close(&dt, [6.0, 12.0], 0.0);
        assert_close(&dw, [5.0], 0.0);
        let (dt, dw) = mode.grad(|(t, w)| checkpoint(|()| (w * t.abs2()).sum(), &()), &x)?;
        assert_close(&dt, [6.0, 12.0], 0.0);
        assert_close(&dw, [5.0], 0.0);
    }
    Ok(())
}

#[test]
fn results_may_be_unused_repeated_whole_or_untouched() -> Result<()> {
    for mode in MODES {
        let loss = |x: &Array| {
            let f = |x: &Array| {
                let y = x.abs2();
                [y.clone(), y, x.clone(), x.argmax(0), x.sin(), x.stop_gradient()]
            };
            let [y, again, same, index, _, constant] = checkpoint(f, x)?;
            Ok((y + again + same * index + constant).sum())
        };
        assert_close(&mode.grad(loss, &vector([1.0, 2.0, 3.0]))?, [6.0, 10.0, 14.0], 0.0);
    }
    Ok(())
}

#[test]
fn the_recomputation_draws_the_same_mask() -> Result<()> {
    let masked = |x: &Array| {
        let mask = Key::new(5).bernoulli(0.5, [64], &device()).cast(DType::F64);
        ((&mask * x).sum(), mask)
    };
    let ((_, mask), slope) =
        value_and_grad_with_aux(|x| checkpoint(masked, x), &noise(1, [64], DType::F64))?;
    assert!((1.0..64.0).contains(&mask.sum().item::<f64>()?));
    assert_alike(&slope, &mask, 0.0);
    Ok(())
}

#[test]
fn reading_inside_is_an_error_and_reading_between_is_not() -> Result<()> {
    let x = array([3.0], []);
    assert_fails(checkpoint(|x| Ok(x * x.item::<f64>()?), &x), ErrorKind::Tracing, "no value");
    let loss = |x: &Array| {
        let y = checkpoint(Array::abs2, x)?;
        assert_eq!(y.item::<f64>()?, 9.0);
        checkpoint(Array::abs2, &y)
    };
    assert_close(&grad(loss, &x)?, [108.0], 0.0);
    Ok(())
}

/// The energy in the left half of a ring after 2,000 leapfrog steps of the wave equation.
fn wave_energy(speed: &Array, is_checkpointed: bool) -> Result<Array> {
    let step = |(before, now): (Array, Array), _| {
        let curvature = now.roll(0, 1) - 2.0 * &now + now.roll(0, -1);
        let next = 2.0 * &now - before + (0.5 * speed).abs2() * curvature;
        (now, next)
    };
    let stretch = |state: &(Array, Array)| (0..40).fold(state.clone(), step);
    let len = speed.size()?;
    let pulse = (-Array::linspace(-30.0, 30.0, len, DType::F64, &device()).abs2()).exp();
    let mut state = (pulse.clone(), pulse);
    for _ in 0..50 {
        state = if is_checkpointed { checkpoint(stretch, &state)? } else { stretch(&state) };
    }
    Ok(state.1.slice(..len / 2).abs2().sum())
}

#[test]
fn checkpoints_run_a_wave_simulation_in_a_quarter_of_the_memory_of_its_states() {
    alone(|| {
        let speed = 1.0 + 0.1 * noise(1, [1024], DType::F64);
        wait(&speed).unwrap();
        let [(kept, slope), (recomputed, same_slope)] = [false, true].map(|is_checkpointed| {
            device().release_memory();
            device().reset_peak();
            let slope = grad(|speed| wave_energy(speed, is_checkpointed), &speed).unwrap();
            wait(&slope).unwrap();
            (device().counters().peak_bytes, slope)
        });
        println!("peak bytes: {kept} without checkpoints, {recomputed} with them");
        assert!(slope.abs().max().item::<f64>().unwrap() > 0.01);
        assert_alike(&same_slope, &slope, 1e-9);
        // A pullback that recomputes nothing needs at least one array for each step.
        let states = 2000 * 1024 * size_of::<f64>() as u64;
        assert!(kept >= states && 4 * recomputed <= states);
    });
}

#[test]
fn a_constant_inside_needs_no_rule_at_any_order() -> Result<()> {
    let (copy, data) = (Opaque::new(Array::zeros_like, Array::clone), array([5.0], []));
    let f = |x: &Array| checkpoint(|x| Ok(copy.call(&data)? * x.powi(3)), x);
    for mode in MODES {
        assert_close(&nth_derivative(&f, &array([2.0], []), &[mode; 2])?, [60.0], 0.0);
    }
    Ok(())
}
