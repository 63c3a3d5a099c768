//! How loops run: in how many kernels, in which mode, and in how much memory.

use std::sync::{Arc, Mutex};

use dualcast::*;

use super::Flow;
use super::programs::PROGRAMS;
use crate::common::*;

fn count(plan: &Plan, words: &str) -> usize {
    plan.to_string().lines().filter(|line| line.contains(words)).count()
}

#[test]
fn small_states_run_as_kernels_and_go_forwards_once() -> Result<()> {
    // For each program that runs step by step: how many such loops its gradient has.
    let large = [("wave", 2), ("spectral", 2), ("own_rules", 4)];
    for program in PROGRAMS {
        let loss = |p: &Array| (program.loss)(&Flow::primitive(), p);
        let plan = plan(|p| value_and_grad(loss, p), &noise(1, [program.len], DType::F64))?;
        println!("{}:\n{plan}", program.name);
        match large.iter().find(|(name, _)| *name == program.name) {
            Some(&(_, loops)) => assert_eq!(count(&plan, ". loop") + count(&plan, "  loop"), loops),
            None => {
                assert!((1..=2).contains(&count(&plan, "serial")) && count(&plan, "loop ") == 0)
            }
        }
    }
    Ok(())
}

fn orbits(steps: usize, rates: &Array) -> Result<Array> {
    let step = |x: &Array| (x * rates).sin().sum_axes(Keep(-1));
    Ok(iterate(steps, step, &rates.sum_axes(Keep(-1)).ones_like())?.sum())
}

#[test]
fn few_numbers_for_each_member_go_by_duals_and_store_nothing() -> Result<()> {
    let gradient = |mode: Mode, steps, numbers| {
        plan(
            |p| mode.value_and_grad(|p| orbits(steps, p), p),
            &noise(1, [1000, numbers], DType::F32),
        )
    };
    let (short, long) = (gradient(Mode::Mixed, 500, 2)?, gradient(Mode::Mixed, 5000, 2)?);
    assert_eq!(count(&long, "serial kernel over [1000]"), 1);
    assert_eq!(short.to_string(), long.to_string());
    let sources = |plan: &Plan| Vec::from_iter(plan.kernels().iter().map(Kernel::cuda_source));
    assert_eq!(sources(&short), sources(&long));

    for reversed in [gradient(Mode::Reverse, 500, 2)?, gradient(Mode::Mixed, 500, 12)?] {
        assert_eq!(count(&reversed, "serial"), 2);
        assert!(reversed.bytes() > 500 * 1000 * 4);
    }
    Ok(())
}

#[test]
fn a_pullback_keeps_within_its_budget() {
    alone(|| {
        let (p, state) = (0.1 * noise(1, [1024], DType::F64), 8 << 10);
        let step = |x: &Array| (x.roll(0, 1) + &p).sin();
        let slope = |memory: usize, is_counted: bool| {
            let loss = |x: &Array| {
                let options = Loop::default().memory(memory);
                let counted = |(x, i): &(Array, Array)| (step(x), i + 1);
                Ok(match is_counted {
                    true => options.iterate(1009, step, x)?.sum(),
                    false => options
                        .while_loop(|(_, i)| i.lt(1009), counted, &(x.clone(), Array::scalar(0)))?
                        .0
                        .sum(),
                })
            };
            grad(loss, &p).unwrap()
        };
        let expected = slope(usize::MAX, true);
        assert!(with_peak(|| drop(slope(usize::MAX, true))).1 > 1000 * state);
        for (states, is_counted) in [(100, true), (40, true), (16, false)] {
            let ((), peak) =
                with_peak(|| assert_alike(&slope(states * state, is_counted), &expected, 1e-12));
            assert!(peak < (states + 24) * state, "{} states for {states}", peak / state);
        }
        assert!(with_peak(|| drop(iterate(1009, step, &p).unwrap())).1 <= 4 * state);
    });
}

#[test]
fn progress_counts_up_and_then_down() -> Result<()> {
    for len in [1, 1000] {
        let reports = Arc::new(Mutex::new(Vec::new()));
        let log = reports.clone();
        let options = Loop::default().progress(move |done| log.lock().unwrap().push(done));
        let loss = |x: &Array| Ok(options.iterate(1003, |x| x.roll(0, 1).cos(), x)?.sum());
        Mode::Reverse.value_and_grad(loss, &noise(1, [len], DType::F64)).map(drop)?;

        let reports = reports.lock().unwrap();
        let (up, down) =
            reports.split_at(reports.iter().position(|&done| done == 1003).unwrap() + 1);
        assert!((100..200).contains(&up.len()) && up.is_sorted(), "{up:?}");
        assert!(
            down.len() == up.len() && down.iter().rev().is_sorted() && down[down.len() - 1] < 8,
            "{down:?}"
        );
    }
    Ok(())
}

/// One kernel cannot copy a long buffer in each step, and so would give way to a replayed loop.
#[test]
fn a_buffer_stays_in_place_through_branches_and_inner_loops() -> Result<()> {
    const LEN: usize = 2000;
    type State = (Array, Array);
    fn step(x: &Array, (i, b): &State) -> State {
        (i + 1, b.set_slice_at(0, i, (b.take(0, i - 1) + x.take(0, i)).sin()))
    }
    let forms: [fn(&Array, &State) -> Result<State>; 4] = [
        |x, start| iterate(LEN, |state| step(x, state), start),
        |x, start| iterate(LEN / 2, |state| iterate(2, |state| step(x, state), state), start),
        |x, start| iterate(LEN, |s| cond(&s.0.gt(0), |s| step(x, s), State::clone, s), start),
        |x, start| {
            let either = |s: &State| cond(&s.0.le(0), |()| s.1.clone(), |()| step(x, s).1, &());
            iterate(LEN, |s| Ok((&s.0 + 1, either(s)?)), start)
        },
    ];
    let (x, mut slopes) = (noise(1, [LEN + 1], DType::F64), Vec::new());
    for form in forms {
        let loss = |x: &Array| Ok(form(x, &(Array::scalar(1), x.zeros_like()))?.1.sum());
        let plan = plan(|x| value_and_grad(loss, x), &x)?;
        assert!(
            count(&plan, "serial") == 2 && count(&plan, "loop of") == 0 && plan.bytes() < 200 * LEN,
            "{plan}"
        );
        slopes.push(grad(loss, &x)?);
    }
    slopes[1..].iter().for_each(|slope| assert_alike(slope, &slopes[0], 1e-12));
    Ok(())
}

#[test]
fn members_take_little_memory_for_what_they_share() -> Result<()> {
    let means = |x: &Array| Ok(scan(|x, t| (0.999 * x + t, x.mean()), x, x)?.1);
    assert!(plan(means, &noise(1, [10_000], DType::F64))?.bytes() < 1 << 20);
    Ok(())
}
