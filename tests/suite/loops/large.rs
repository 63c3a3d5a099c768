//! Loops with large states: what they need not wait for, and what they leave until their end.

use std::sync::{Arc, Mutex};

use dualcast::*;

use crate::common::*;

/// A counter on the CPU, a place on the device, a field, and a log with room for just 20 steps.
type State = (Array, Array, Array, Array);

/// A step too many would index beyond the log, and its inner loop would never end.
fn relax((i, place, u, log): &State, weights: &Array) -> Result<State> {
    let u = (0.5 * (u.roll(0, 1) + u.matmul(weights))).sin();
    let rest = while_loop(|n| n.ne(19), |n| n + 1, place)?;
    let log = log.set_slice_at(0, place, (u.sum_axes(0) + rest).unsqueeze(0));
    Ok((i + 1, place + 1, u, log))
}

#[test]
fn a_while_loop_ends_with_the_last_step_whose_condition_held() -> Result<()> {
    let weights = 0.1 * noise(1, [200, 200], DType::F64);
    let (u, log) = (noise(2, [300, 200], DType::F64), noise(3, [20, 200], DType::F64));
    let state =
        |first: i64| (Array::scalar(0), Array::scalar(first).to(&device()), u.clone(), log.clone());
    let run = |start: &State| while_loop(|s| s.1.lt(20), |s| relax(s, &weights), start);
    let by_hand = |first| (first..20).try_fold(state(first), |s, _| relax(&s, &weights));
    let agree = |found: &State, expected: &State| {
        let pairs = found.leaves().into_iter().zip(expected.leaves());
        pairs.for_each(|(a, b)| assert_alike(&a.cast(DType::F64), &b.cast(DType::F64), 1e-12));
    };
    for first in [0, 11, 12, 13, 20] {
        agree(&run(&state(first))?, &by_hand(first)?);
    }

    let firsts = Array::new([7, 0, 15], [3]).to(&device());
    let all =
        vmap(|first| run(&(first.zeros_like(), first.clone(), u.clone(), log.clone())), &firsts)?;
    for (member, first) in [7, 0, 15].into_iter().enumerate() {
        let [i, place, u, log] = [&all.0, &all.1, &all.2, &all.3].map(|leaf| leaf.slice(member));
        agree(&(i, place, u, log), &by_hand(first)?);
    }

    let past_the_log =
        |s: &State| relax(&(s.0.clone(), &s.1 % 20, s.2.clone(), s.3.slice(..15)), &weights);
    let failed = while_loop(
        |s| s.2.sum().is_finite(),
        |s| past_the_log(s).map(|t| (t.0, t.1, t.2 + t.3.sum(), s.3.clone())),
        &state(0),
    );
    assert_eq!(failed.and_then(|state| wait(&state)).unwrap_err().kind(), ErrorKind::Index);
    Ok(())
}

#[test]
fn a_batch_that_takes_no_step_runs_nothing_that_it_shares() -> Result<()> {
    let (xs, table) = (0.0 * noise(1, [4, 1000], DType::F64), noise(2, [10], DType::F64));
    let beyond = Array::scalar(99).to(&device());
    let step = |x: &Array| 0.5 * x.sort(0) * table.take(0, &beyond);
    assert_alike(&vmap(|x| while_loop(|x| x.sum().gt(1.0), step, x), &xs)?, &xs, 0.0);
    Ok(())
}

/// Planning it would not end if each level planned those within it twice.
#[test]
fn a_long_chain_of_branches_finds_its_own() -> Result<()> {
    fn from(level: i32, x: &Array) -> Result<Array> {
        match level {
            26 => Ok(-x),
            _ => cond(&x.lt(level), |x| x * level, |x| from(level + 1, x), x),
        }
    }
    assert_close(&from(0, &array([20.5], []))?, [20.5 * 21.0], 0.0);
    Ok(())
}

/// Behind the last condition, a card's libraries get matrices and pivots that no kernel has written.
#[test]
fn a_while_loop_may_sort_factorise_and_report_its_progress() -> Result<()> {
    for shape in [&[40, 40][..], &[3, 20, 20]] {
        let step = |(i, a): &(Array, Array)| {
            let eye = Array::eye(shape[1], DType::F64, &device());
            let gram = a.matmul(a.transpose()) + &eye;
            let solved = (&gram + a.sort(-1)).solve(a) + gram.cholesky().sin();
            (i + 1, 0.1 * (solved + gram.qr().1.abs()).cos())
        };
        let start = (Array::scalar(0).to(&device()), 0.1 * noise(1, shape, DType::F64));
        for steps in [0, 1, 12] {
            let reports = Arc::new(Mutex::new(Vec::new()));
            let log = reports.clone();
            let watched = Loop::default().progress(move |done| log.lock().unwrap().push(done));
            let found = watched.while_loop(|(i, _)| i.lt(steps as i64), step, &start)?;
            let expected = (0..steps).fold(start.clone(), |state, _| step(&state));
            assert_alike(&found.1, &expected.1, 1e-10);
            assert_eq!(*reports.lock().unwrap(), Vec::from_iter(1..=steps));
        }
    }
    Ok(())
}

#[test]
fn a_short_branch_with_indices_or_a_loop_is_not_waited_for() {
    alone(|| {
        let u = noise(1, [64, 64], DType::F64);
        // Where the branch is not taken, its indices are out of range, and its loop would never end.
        let rows = [3, 70, 9, 64, 0, 63];
        let visit = |(u, row): &(Array, Array)| {
            let turns = while_loop(|n| n.ne(63), |n| n + 1, row)?;
            let line = (u.take(0, row) + u.slice(0) * turns / 63.0).sin();
            Ok(u.roll(1, 1).set_slice_at(0, row, line.unsqueeze(0)))
        };
        let skip = |(u, _): &(Array, Array)| u.roll(0, 1).cos();
        let scanned = |u: &Array, bound: i64| {
            let step = |u: &Array, row: &Array| {
                Ok((cond(&row.lt(bound), visit, skip, &(u.clone(), row.clone()))?, ()))
            };
            Ok(scan(step, u, &Array::new(rows, [6]).to(&device()))?.0.abs2().sum())
        };
        let by_hand = |u: &Array| {
            let step = |u: Array, row: i64| {
                let state = (u, Array::scalar(row).to(&device()));
                if row < 64 { visit(&state) } else { Ok(skip(&state)) }
            };
            Ok(rows.into_iter().try_fold(u.clone(), step)?.abs2().sum())
        };
        let before = device().counters().bytes_to_host;
        let found = value_and_grad(|u| scanned(u, 64), &u).unwrap();
        wait(&found).unwrap();
        assert_eq!(device().counters().bytes_to_host, before);
        let expected = value_and_grad(by_hand, &u).unwrap();
        assert_alike(&found.0, &expected.0, 1e-12);
        assert_alike(&found.1, &expected.1, 1e-10);

        let row = Array::scalar(64).to(&device());
        let taken = cond(&row.gt(0), |u| u.roll(0, 1) + u.take(0, &row), Array::cos, &u);
        assert_eq!(taken.and_then(|u| wait(&u)).unwrap_err().kind(), ErrorKind::Index);
    });
}

#[test]
fn a_short_branch_in_a_step_is_not_waited_for() {
    alone(|| {
        let (u, signs) = (noise(1, [64, 64], DType::F64), noise(2, [30], DType::F64));
        // The branch that is not taken is NaN.
        let up = |(u, sign): &(Array, Array)| (u.roll(0, 1) * sign.sqrt()).cos();
        let down = |(u, sign): &(Array, Array)| (u.matmul(u) * (-sign).sqrt() / 64.0).sin();
        let scanned = |u: &Array| {
            let step = |u: &Array, sign: &Array| {
                Ok((cond(&sign.gt(0), up, down, &(u.clone(), sign.clone()))?, ()))
            };
            Ok(scan(step, u, &signs)?.0.sum())
        };
        let known = signs.to_vec::<f64>().unwrap();
        let by_hand = |u: &Array| {
            let step = |u: Array, (at, sign): (usize, &f64)| match *sign > 0.0 {
                true => up(&(u, signs.slice(at))),
                false => down(&(u, signs.slice(at))),
            };
            known.iter().enumerate().fold(u.clone(), step).sum()
        };
        let before = device().counters().bytes_to_host;
        let found = value_and_grad(scanned, &u).unwrap();
        wait(&found).unwrap();
        assert_eq!(device().counters().bytes_to_host, before);
        let expected = value_and_grad(by_hand, &u).unwrap();
        assert_alike(&found.0, &expected.0, 1e-12);
        assert_alike(&found.1, &expected.1, 1e-10);
    });
}

#[test]
fn a_weight_takes_one_product_for_all_steps_if_memory_allows() -> Result<()> {
    const STEPS: usize = 12;
    for (dtype, shape) in [(DType::F64, &[3, 40][..]), (DType::C128, &[3, 40]), (DType::F64, &[40])]
    {
        let p = (0.1 * noise(1, [40, 40], dtype), noise(2, [40], dtype));
        let xs = 0.3 * noise(3, [&[STEPS], shape].concat(), dtype);
        let step = |(w, b): &(Array, Array), h: &Array, x: &Array| {
            0.3 * (0.3 * (h.matmul(w) + x + b).sin()).matmul(w)
        };
        let looped = |options: &Loop, p: &(Array, Array)| {
            let each = |h: &Array, x: &Array| (step(p, h, x), h.abs2());
            Ok(options.scan(each, &xs.slice(0), &xs)?.1.sum())
        };
        let unrolled = |p: &(Array, Array)| {
            let each =
                |(h, sum): (Array, Array), at| (step(p, &h, &xs.slice(at)), sum + h.abs2().sum());
            Ok((0..STEPS).fold((xs.slice(0), Array::scalar(0.0)), each).1)
        };
        let twice = |f: &dyn Fn(&(Array, Array)) -> Result<Array>| {
            Ok::<_, Error>((grad(f, &p)?, grad(|p| Ok(grad(f, p)?.0.abs2().sum()), &p)?).leaves())
        };
        let step_bytes = xs.size()? / STEPS * dtype.size();
        for (states, is_deferred) in [(1000, true), (2 * STEPS, false)] {
            let options = Loop::default().memory(states * step_bytes);
            let text = plan(|p| grad(|p| looped(&options, p), p), &p)?.to_string();
            let deep = format!("[40, {}]·", xs.size()? / 40);
            assert_eq!(text.contains(&deep), is_deferred, "{text}");
            for (found, expected) in twice(&|p| looped(&options, p))?.iter().zip(twice(&unrolled)?)
            {
                assert_alike(found, &expected, 1e-11);
            }
        }
    }
    Ok(())
}
