//! What must hold over many calls, and across threads.

use std::f64::consts::TAU;

use dualcast::*;

use crate::common::*;

/// Plans and scale arrays are cached, so memory grows at first. The last half must add little.
fn transforms_of_every_length(longest: usize) {
    alone(|| {
        let round_trip = |x: &Array| x.rfft(0).irfft(x.size().unwrap(), 0).sum();
        let run = |lengths: std::ops::RangeInclusive<usize>| {
            for len in lengths {
                let ones = vector(vec![1.0; len]);
                let mode = MODES[len % 4];
                if mode == Mode::Forward {
                    assert_close(&jvp(round_trip, &ones, &ones).unwrap().1, [len as f64], 1e-13);
                    continue;
                }
                let (y, slope) = mode.value_and_grad(round_trip, &ones).unwrap();
                assert_close(&y, [len as f64], 1e-13);
                assert_alike(&slope, &ones, 1e-12);
            }
            Footprint::now()
        };
        let halfway = run(2..=longest / 2);
        run(longest / 2..=longest).assert_within(16 << 20, 32 << 20, halfway);
    });
}

#[test]
fn transforms_of_200_lengths_are_right() {
    transforms_of_every_length(200);
}

#[test]
#[ignore = "long"]
fn fft_plans_do_not_pile_up() {
    transforms_of_every_length(5000);
}

fn squares(calls: usize) {
    alone(|| {
        let x = vector([3.0]);
        assert_flat(calls, |_| assert_eq!((&x * &x).item::<f64>().unwrap(), 9.0));
        assert_flat(calls, |call| {
            let slope = MODES[call % 4].grad(|x| (x * x).sum(), &x).unwrap();
            assert_eq!(slope.item::<f64>().unwrap(), 6.0);
        });
    });
}

#[test]
fn graphs_do_not_pile_up_over_10_000_calls() {
    squares(10_000);
}

#[test]
#[ignore = "long"]
fn graphs_do_not_pile_up_over_a_million_calls() {
    squares(1_000_000);
}

fn heat(steps: usize) {
    alone(|| {
        const POINTS: usize = 64;
        let wave = |n: usize| (TAU * n as f64 / (POINTS - 1) as f64).sin();
        let mut u = vector((0..POINTS).map(wave).collect::<Vec<_>>());
        let (inside, rate) = (Slice::range(1, -1), 1e-3);
        assert_flat(steps, |_| {
            let curvature = u.slice(2..) - 2.0 * u.slice(inside) + u.slice(..-2);
            u = u.add_slice(inside, rate * curvature);
        });
        let decay = 1.0 - 2.0 * rate * (1.0 - (TAU / (POINTS - 1) as f64).cos());
        let expected: Vec<f64> = (0..POINTS).map(|n| wave(n) * decay.powi(steps as i32)).collect();
        assert_close(&u, expected, 1e-10);
    });
}

#[test]
fn a_short_unread_loop_holds_flat_memory() {
    // A GPU needs a longer warm-up, in which it captures its graphs.
    heat(if device() == Device::cpu() { 5000 } else { 40_000 });
}

#[test]
#[ignore = "long"]
fn an_unread_loop_of_100_000_steps_holds_flat_memory() {
    heat(100_000);
}

#[test]
fn reading_in_mid_loss_leaves_the_gradient_alone() -> Result<()> {
    let loss = |x: &Array| {
        let square = x * x;
        assert_eq!(square.to_vec::<f64>()?, [1.0, 4.0]);
        let mut y = &square * x;
        while y.sum().item::<f64>()? < 30.0 {
            y *= 2.0;
        }
        Ok(y.sum())
    };
    for mode in MODES {
        assert_close(&mode.grad(loss, &vector([1.0, 2.0]))?, [12.0, 48.0], 0.0);
        let curvature = mode.grad(|x| Ok(mode.grad(loss, x)?.sum()), &vector([1.0, 2.0]))?;
        assert_close(&curvature, [24.0, 48.0], 0.0);
    }
    Ok(())
}

#[test]
fn a_worker_thread_may_build_and_read_part_of_a_loss() -> Result<()> {
    let loss = |x: &Array| {
        let work = || {
            let square = x * x;
            eval(&square).map(|()| square)
        };
        Ok((std::thread::scope(|scope| scope.spawn(work).join().unwrap())? * x).sum())
    };
    for mode in MODES {
        assert_close(&mode.grad(loss, &vector([1.0, 2.0]))?, [3.0, 12.0], 0.0);
    }
    Ok(())
}

#[test]
fn a_new_number_compiles_nothing() {
    alone(|| {
        let x = vector([1.0, 2.0]);
        eval(&x).unwrap();
        let before = device().counters().compilations;
        for c in 1..=10_000 {
            assert_eq!((f64::from(c) * &x).sum().item::<f64>().unwrap(), f64::from(3 * c));
        }
        assert!(device().counters().compilations - before <= 1);
        for mode in MODES {
            let slope = |c: f64| mode.grad(|x| broadcast([x], |[x]| c * x).sum(), &x).unwrap();
            assert_close(&slope(1.0), [1.0; 2], 0.0);
            let warm = device().counters().compilations;
            (2..100).for_each(|c| assert_close(&slope(c.into()), [f64::from(c); 2], 0.0));
            assert_eq!(device().counters().compilations, warm);
        }
    });
}

#[test]
fn threads_share_plans_and_pending_nodes() {
    let energy = compile(|x: &Array| x.rfft(0).abs2().sum());
    for round in 0..20 {
        let x = vector([2.0, 4.0, 8.0]) * 0.5;
        let barrier = std::sync::Barrier::new(8);
        let work = |k: f64, mode: Mode| {
            barrier.wait();
            let (y, slope) = mode.value_and_grad(|x| (k * x).rfft(0).abs2().sum(), &x).unwrap();
            assert_close(&y, [56.0 * k * k], 1e-14);
            assert_close(&slope, [10.0, 13.0, 19.0].map(|slope| slope * k * k), 1e-14);
            assert_close(&energy.call(&(k * &x)).unwrap(), [56.0 * k * k], 1e-14);
        };
        std::thread::scope(|scope| {
            for k in 1..=8 {
                scope.spawn(move || work(k as f64, MODES[(k + round) % 4]));
            }
        });
    }
}

#[test]
fn dropping_a_compiled_function_leaves_no_error_behind() -> Result<()> {
    for round in 1..=3 {
        let step = compile(|x: &Array| grad(|x| x.matmul(x).rfft(-1).abs2().sum(), x));
        let x = noise(round, [8, 8], DType::F32);
        let results = (0..4).map(|_| step.call(&x)).collect::<Result<Vec<_>>>()?;
        drop((step, results, x));
        assert_close(&(vector([1.0, 2.0]) * round).sum(), [3.0 * round as f64], 0.0);
    }
    Ok(())
}
