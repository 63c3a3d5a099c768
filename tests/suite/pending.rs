//! When pending work runs and what it keeps: memory depends on what a program holds, and not on
//! how it is spelled.

use dualcast::*;

use crate::common::*;

const MIB: usize = 1 << 20;

fn stored(seed: u64, len: usize) -> Array {
    let x = Key::new(seed).uniform([len], DType::F32, &device());
    eval(&x).unwrap();
    x
}

fn total_distance(x: &Array) -> f32 {
    (x.unsqueeze(0) - x.unsqueeze(1)).abs2().sqrt().sum().item().unwrap()
}

#[test]
fn the_temporaries_of_a_statement_take_no_memory() {
    alone(|| {
        let x = stored(0, 2000);
        let (total, bytes) = with_peak(|| total_distance(&x));
        assert!(bytes < MIB, "{bytes}");
        assert!((total / 4e6 - 1.0 / 3.0).abs() < 0.01);
        let points = stored(2, 3000).reshape([1000, 3]);
        let gaps = || points.unsqueeze(0) - points.unsqueeze(1);
        assert!(
            with_peak(|| gaps().abs2().sum_axes(-1).sqrt().sum().item::<f32>().unwrap()).1 < MIB
        );
        assert!(with_peak(|| gaps().norm_axes(-1).sum().item::<f32>().unwrap()).1 < MIB);
        let wide = stored(1, 1 << 20);
        assert!(with_peak(|| wide.sin().cos().exp().sum().item::<f32>().unwrap()).1 < MIB);
    });
}

#[test]
fn a_held_formula_is_stored_once_it_has_been_computed_a_few_times() {
    alone(|| {
        let x = stored(0, 1000);
        let kernel = (x.unsqueeze(0) - x.unsqueeze(1)).abs2().exp();
        let reads = [(); 4].map(|()| with_peak(|| kernel.sum().item::<f32>().unwrap()));
        assert_eq!(reads.map(|(_, bytes)| bytes > 3 * MIB), [false, false, true, false]);
        assert!(reads.iter().all(|(total, _)| (total / reads[0].0 - 1.0).abs() < 1e-5));
    });
}

#[test]
fn a_cut_falls_at_a_small_value_whatever_the_count_of_operations() {
    alone(|| {
        for count in (1018..1026).chain(4090..4098) {
            let x = (0..count).fold(stored(0, 1000), |x, _| x + 1e-3);
            let (_, bytes) = with_peak(|| total_distance(&x));
            assert!(bytes < MIB, "{bytes} bytes after {count} operations");
        }
    });
}

#[test]
fn an_unread_total_of_gradients_holds_flat_memory() {
    alone(|| {
        for is_total_first in [false, true] {
            let (mut w, mut total) = (stored(0, 1 << 20), Array::scalar(0.0));
            let start = w.abs2().sum().item::<f64>().unwrap();
            let ((), bytes) = with_peak(|| {
                for _ in 0..60 {
                    let g = grad(|w| w.abs2().sum(), &w).unwrap();
                    if is_total_first {
                        total += g.abs2().sum();
                        w = &w - 0.01 * &g;
                    } else {
                        w = &w - 0.01 * &g;
                        total += g.abs2().sum();
                    }
                }
            });
            assert!(bytes < 64 * MIB, "{bytes}");
            let ratio = 0.98_f64.powi(2);
            assert_close(&total, [4.0 * start * (1.0 - ratio.powi(60)) / (1.0 - ratio)], 1e-4);
        }
    });
}

#[test]
fn a_total_that_is_gathered_inside_transforms_holds_flat_memory() {
    alone(|| {
        let (mut w, mut total) = (stored(0, 1 << 20), Array::scalar(0.0));
        let halve = compile(|(w, g): &(Array, Array)| w - 0.5 * g);
        let start = w.sum().item::<f64>().unwrap();
        let ((), bytes) = with_peak(|| {
            for _ in 0..60 {
                let loss = |w: &Array| {
                    total += w.sum();
                    0.5 * w.abs2().sum()
                };
                let g = grad(loss, &w).unwrap();
                w = halve.call(&(w.clone(), g)).unwrap();
            }
        });
        assert!(bytes < 64 * MIB, "{bytes}");
        assert_close(&total, [2.0 * start], 1e-5);

        let streamed = |p: &Array| {
            let batches = (0..60).map(|_| array(vec![1.0; 1 << 19], [1 << 19]).mean());
            p * batches.fold(Array::scalar(0.0), |total, mean| total + mean)
        };
        let (slope, bytes) = with_peak(|| grad(streamed, &Array::scalar(1.0)).unwrap());
        assert!(bytes < 64 * MIB, "{bytes}");
        assert_close(&slope, [60.0], 0.0);
    });
}

fn stirred(x: &Array, steps: usize) -> Array {
    (0..steps).fold(x.clone(), |x, _| x.roll(0, 1).sin())
}

#[test]
fn vmap_and_jvp_of_a_long_plain_loop_drop_each_value_at_its_last_use() {
    alone(|| {
        let x = stored(0, 1 << 14);
        let batch = x.reshape([4, 1 << 12]);
        for steps in [3000, 20_000] {
            let (found, bytes) = with_peak(|| vmap(|x| stirred(x, steps).sum(), &batch).unwrap());
            assert!(bytes < 2 * MIB, "vmap of {steps} steps took {bytes}");
            assert_alike(&found.slice(1), &stirred(&batch.slice(1), steps).sum(), 1e-5);
            let (_, bytes) = with_peak(|| jvp(|x| stirred(x, steps), &x, &x).unwrap());
            assert!(bytes < 2 * MIB, "jvp of {steps} steps took {bytes}");
        }
    });
}

/// On the CPU each new plan of a loop with this body has a kernel that no other has.
#[test]
fn a_plain_loop_repeats_one_plan_whatever_the_depth_of_its_body() {
    alone(|| {
        for depth in [64, 67, 301, 701] {
            let function = |x: Array, place: usize| match (place * place % 7, place) {
                (_, 0) => x.tanh(),
                (0 | 1, _) => x.sin(),
                _ => x.cos(),
            };
            let run = |x, operations| (0..operations).fold(x, |x, n| function(x, n % depth));
            let x = run(stored(0, 8), 16 * depth.max(512) / depth * depth);
            let warm = device().counters().compilations;
            let x = run(x, 40_000);
            assert_eq!(device().counters().compilations, warm, "at depth {depth}");
            assert!(x.sum().item::<f32>().unwrap().is_finite());
        }
    });
}

/// A loop whose statements `seed` chooses and orders. Returns its state and all that it gathered.
fn random_loop(seed: u64, x: &Array, steps: usize, may_read: bool) -> Vec<Array> {
    let dice = noise_values(seed, 16);
    let mut order: Vec<usize> = (0..8).filter(|&kind| kind == 0 || dice[kind] > 0.0).collect();
    order.sort_by(|&a, &b| dice[8 + a].total_cmp(&dice[8 + b]));
    let (mut x, mut field) = (x.clone(), x.zeros_like());
    let (mut total, mut probes) = (Array::scalar(0.0), Vec::new());
    for step in 0..steps {
        for kind in &order {
            match kind {
                0 => x = 0.5 * (x.roll(0, 1) + &x) + 0.01,
                1 => total += x.abs2().mean(),
                2 => field = &field + &x,
                3 => probes.push(x.slice(step % 5)),
                4 => probes.push((&x - 0.5).abs().max()),
                5 => x = &x - 0.01 * grad(|x| x.abs2().sum(), &x).unwrap(),
                6 if may_read && step % 7 == 0 => assert!(x.sum().item::<f32>().unwrap() > 0.0),
                7 if may_read => assert!(total.item::<f64>().unwrap() >= 0.0),
                _ => {}
            }
        }
    }
    [x.mean(), field.mean(), total].into_iter().chain(probes).collect()
}

/// Peaks at `steps` and at ten times as many, with arrays of `len` elements.
fn check_random_loops(seeds: std::ops::Range<u64>, steps: usize, len: usize) {
    alone(|| {
        let (x, mut faults) = (stored(0, len), Vec::new());
        let batch = x.reshape([2, len / 2]);
        for (seed, steps) in seeds.flat_map(|seed| [(seed, steps), (seed, 10 * steps)]) {
            let traced = |x: &Array| random_loop(seed, x, steps, false);
            let ways: [(&str, &dyn Fn() -> Result<()>); 5] = [
                ("no transform", &|| eval(&random_loop(seed, &x, steps, true))),
                ("compile", &|| compile(traced).call(&x).map(drop)),
                ("vmap", &|| eval(&vmap(traced, &batch)?)),
                ("jvp", &|| jvp(traced, &x, &x).map(drop)),
                ("checkpoint", &|| eval(&checkpoint(traced, &x)?)),
            ];
            for (name, way) in ways {
                let ((), bytes) = with_peak(|| way().unwrap());
                let most = 32 * 4 * len + 64 * MIB;
                faults.extend(
                    (bytes > most).then(|| {
                        format!("seed {seed}, {steps} steps, {name}: {} MiB", bytes / MIB)
                    }),
                );
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    });
}

#[test]
fn random_loops_stay_within_what_they_hold_and_a_budget() {
    check_random_loops(0..6, 60, 1 << 16);
}

#[test]
#[ignore = "long"]
fn many_long_random_loops_stay_within_what_they_hold_and_a_budget() {
    check_random_loops(6..40, 300, 1 << 16);
}
