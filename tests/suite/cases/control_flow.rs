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

/// No kernel of a step runs over the buffer, and nothing is launched that the plan does not list,
/// as a copy of the buffer would be. Rows of 300 need no copy to be aligned.
#[test]
fn no_step_touches_its_whole_buffer() {
    alone(|| {
        const STEPS: usize = 2000;
        for width in [1, 300] {
            let chain = |x: &Array| geometric(STEPS + 1, width, x);
            let losses: [&dyn Fn(&Array) -> Array; 2] = [&chain, &squares];
            for (loss, x) in
                losses.into_iter().zip([vector([2.0, 1.0]), noise(1, [STEPS, width], DType::F64)])
            {
                let gradient = |x: &Array| Mode::Reverse.value_and_grad(loss, x);
                let plan = plan(gradient, &x).unwrap().to_string();
                println!("{plan}");
                let is_in_step =
                    |line: &&str| line.contains(".   ") && !line.contains("taken over");
                let in_steps: Vec<&str> = plan.lines().filter(is_in_step).collect();
                let is_small = |line: &&str| {
                    ["over [1]", "over [2]", "over [300]", "update of 1"]
                        .iter()
                        .any(|x| line.contains(x))
                };
                assert!(in_steps.iter().all(is_small));

                let before = device().counters();
                device().reset_peak();
                gradient(&x).map(drop).unwrap();
                let after = device().counters();
                // The reversed loop copies each step's saved index, which is not aligned.
                assert!(
                    after.launches - before.launches < ((in_steps.len() + 1) * STEPS + 100) as u64
                );
                assert!(
                    after.peak_bytes - before.live_bytes < ((4 * width + 8) * 8 * STEPS) as u64
                );
            }
        }
    });
}
