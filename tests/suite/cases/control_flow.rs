//! Branches under `vmap`, and loops that read and write at run-time offsets.

use dualcast::*;

use super::check;
use crate::common::*;

#[test]
fn an_idle_branch_does_not_poison_the_slope() {
    let f = |x: &Array| vmap(|x| cond(&x.gt(0.5), Array::ln, |x| 3.0 * x, x), x).into();
    check(f, &vector([0.0, 2.0]), std::f64::consts::LN_2, &[3.0, 0.5]);
}

#[test]
fn a_loop_in_a_branch_ends_for_members_that_did_not_take_it() {
    let halve = |x: &Array| while_loop(|x| !(x.gt(0.0) & x.lt(1.0)), |x| 0.5 * x, x);
    let f = |x: &Array| vmap(|x| cond(&x.gt(0.0), halve, |x| -x, x), x).into();
    check(f, &vector([5.0, -3.0]), 3.625, &[0.125, -1.0]);
}

/// The last of b₀ = p, bᵢ = r·bᵢ₋₁, for each of `width` columns, which a roll keeps from being members.
fn geometric(steps: usize, width: usize, x: &Array) -> Array {
    let start = Array::zeros([steps, width], DType::F64, &device()).set_slice(0, x.slice(0));
    let step = |(i, b): &(Array, Array)| {
        (i + 1, b.set_slice_at(0, i, x.slice(1) * b.take(0, i - 1).roll(0, 1)))
    };
    iterate(steps - 1, step, &(Array::scalar(1), start)).map(|(_, b)| b.slice((-1, 0))).into()
}

fn squares(x: &Array) -> Array {
    let step =
        |(i, sum): &(Array, Array)| (i + 1, sum + x.slice_at(0, i, 1).roll(-1, 1).abs2().sum());
    let start = (Array::scalar(0), Array::scalar(0.0));
    x.shape().and_then(|shape| iterate(shape[0], step, &start)).map(|(_, sum)| sum).into()
}

#[test]
fn updates_and_reads_at_run_time_offsets_have_their_slopes() {
    for width in [1, 300] {
        check(|x| geometric(1000, width, x), &vector([2.0, 1.0]), 2.0, &[1.0, 1998.0]);
    }
    check(squares, &vector([1.0, 2.0, 3.0]), 14.0, &[2.0, 4.0, 6.0]);
}

/// A step that passed over its whole buffer would need a second one, or show in the plan.
#[test]
fn no_step_touches_its_whole_buffer() {
    alone(|| {
        let steps = 2000;
        for width in [1, 300] {
            let bytes = (steps * width * 8) as u64;
            let cases: [(&dyn Fn(&Array) -> Array, Array); 2] = [
                (&|x| geometric(steps, width, x), vector([2.0, 1.0])),
                (&squares, noise(1, [steps, width], DType::F64)),
            ];
            for (loss, x) in cases {
                let plan = plan(|x| Mode::Reverse.value_and_grad(loss, x), &x).unwrap().to_string();
                println!("{plan}");
                let in_steps =
                    plan.lines().filter(|line| line.contains(".   ") && line.contains("kernel"));
                assert!(
                    in_steps
                        .into_iter()
                        .all(|line| !line.contains(&steps.to_string()) && !line.contains("600000"))
                );

                let before = device().counters().live_bytes;
                device().reset_peak();
                Mode::Reverse.value_and_grad(loss, &x).map(drop).unwrap();
                let peak = device().counters().peak_bytes - before;
                assert!(
                    peak < 4 * bytes + 64 * steps as u64,
                    "{peak} bytes, for a buffer of {bytes}"
                );
            }
        }
    });
}
