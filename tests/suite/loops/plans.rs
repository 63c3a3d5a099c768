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

fn peak_of(work: impl FnOnce()) -> u64 {
    let before = device().counters().live_bytes;
    device().reset_peak();
    work();
    device().counters().peak_bytes - before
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
        assert!(peak_of(|| drop(slope(usize::MAX, true))) > 1000 * state);
        for (states, is_counted) in [(100, true), (40, true), (16, false)] {
            let peak = peak_of(|| {
                assert_alike(&slope((states * state) as usize, is_counted), &expected, 1e-12)
            });
            assert!(peak < (states + 24) * state, "{} states for {states}", peak / state);
        }
        assert!(peak_of(|| drop(iterate(1009, step, &p).unwrap())) <= 4 * state);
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
