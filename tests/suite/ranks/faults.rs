//! What goes wrong among several ranks. Each of these ends its world, so `.ci/ranks` runs it alone.

use dualcast::*;

use super::world;
use crate::common::{device, vector};

/// Every rank gets an error with these words, and so does the next collective.
fn assert_refused(outcome: Result<Array>, words: &str) {
    assert!(world().size() > 1, "this takes several ranks");
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
    assert!(world().sum(&vector([1.0])).is_err());
}

#[test]
#[ignore = "needs mpirun"]
fn ranks_that_disagree_on_a_shape_get_an_error() {
    let shape = if world().rank() == 1 { [3, 2] } else { [2, 3] };
    let words = "rank 0 is at a sum of [2, 3] F32 (F32 on a";
    assert_refused(world().sum(&Array::ones(shape, DType::F32, &device())), words);
}

#[test]
#[ignore = "needs mpirun"]
fn ranks_that_disagree_on_a_type_get_an_error() {
    let dtype = if world().rank() == 1 { DType::I64 } else { DType::F64 };
    assert_refused(world().sum(&vector([1.0]).cast(dtype)), "rank 1 is at a sum of [1] I64");
}

#[test]
#[ignore = "needs mpirun"]
fn ranks_that_disagree_on_a_kind_get_an_error() {
    let step =
        |x: &Array| if world().rank() == 1 { world().broadcast(x, 0) } else { world().sum(x) };
    assert_refused(
        iterate(3, step, &vector([1.0])),
        "rank 1 is at a broadcast from rank 0 of [1] F64",
    );
}

#[test]
#[ignore = "needs mpirun"]
fn a_bad_index_in_one_ranks_loop_reaches_them_all() {
    let last = if world().rank() == 1 { 7.0 } else { 1.0 };
    let step = |x: &Array, at: &Array| Ok((world().sum(&(x * x.take(0, at)))?, ()));
    let run = compile(|at: &Array| Ok(scan(step, &vector([1.0, 0.5]), at)?.0));
    assert_refused(run.call(&vector([0.0, 1.0, last]).cast(DType::I64)), "index 7 is out of range");
}

#[test]
#[ignore = "needs mpirun"]
fn an_error_in_one_ranks_loss_reaches_them_all() {
    let loss =
        |x: &Array| if world().rank() == 1 { Err(Error::user("no data")) } else { Ok(x.sum()) };
    assert_refused(world().value_and_grad(loss, &vector([1.0])).map(|both| both.0), "no data");
}

#[test]
#[ignore = "needs mpirun"]
fn a_share_of_the_wrong_length_is_named() {
    let own = Array::ones([if world().rank() == 1 { 3 } else { 2 }], DType::F32, &device());
    assert_refused(world().all_gather(&own, 0, 2 * world().size()), "rank 1's share");
}

#[test]
#[ignore = "needs mpirun"]
fn an_opaque_function_cannot_communicate() {
    let opaque = Opaque::new(Array::zeros_like, |x: &Array| world().sum(x));
    assert_refused(
        opaque.call(&vector([1.0])).and_then(|y| eval(&y).map(|()| y)),
        "cannot communicate",
    );
}

/// A world of one refuses these too, and goes on.
#[test]
fn what_sees_one_rank_alone_cannot_communicate() {
    let (sum, x) = (|x: &Array| world().sum(x), vector([1.0]));
    let rule = Custom::new(Array::clone).adjoint(move |_, cotangent| sum(cotangent));
    let attempts: [&dyn Fn() -> Result<Array>; 7] = [
        &|| Custom::new(sum).adjoint(|_, cotangent| cotangent.clone()).call(&x),
        &|| grad(|x| Ok(rule.call(x)?.sum()), &x),
        &|| solve::Linear::cg().solve(sum, &x),
        &|| solve::Root::default().solve(sum, &x),
        &|| solve::Ode::default().solve(|_, y| sum(y), &x, &vector([0.0, 1.0])),
        &|| optim::LeastSquares::default().minimize(sum, &x).map(|fit| fit.point),
        &|| gradcheck(sum, &x).map(|()| x.clone()),
    ];
    for attempt in attempts {
        let error = attempt().unwrap_err().to_string();
        assert!(error.contains("cannot communicate"), "{error}");
    }
}

#[test]
#[ignore = "needs mpirun"]
fn the_leaf_that_differs_in_a_large_tree_is_named() {
    let len = |at| if at == 70 && world().rank() == 1 { 3 } else { 2 };
    let tree = Vec::from_iter((0..80).map(|at| Array::ones([len(at)], DType::F32, &device())));
    assert_refused(world().sum(&tree).map(|mut all| all.remove(0)), "`70` [3] F32");
}

#[test]
#[ignore = "needs mpirun"]
fn a_failed_rank_ends_the_job_while_the_others_are_busy() {
    assert!(world().rank() != 1, "rank 1 has no data");
    loop {
        std::thread::park();
    }
}

#[test]
#[ignore = "needs mpirun"]
fn a_rank_that_ends_early_leaves_nobody_waiting() {
    if world().rank() != 1 {
        assert_refused(world().sum(&vector([1.0])), "rank 1 has ended");
    }
}

const CHECKPOINT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/killed.safetensors");

/// The launcher ends the first rank while that is saving.
#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs mpirun"]
fn a_killed_rank_ends_the_job() -> Result<()> {
    let save = |step: i64| io::save(CHECKPOINT, &(Array::scalar(step) + checkpoint_shape()));
    if world().rank() == 0 {
        save(1)?;
    }
    eval(&world().sum(&vector([1.0]))?)?;
    match world().rank() {
        0 => (2..).try_for_each(save),
        1 => Ok(signal_hook::low_level::raise(signal_hook::consts::SIGKILL)?),
        _ => eval(&world().sum(&vector([1.0]))?),
    }
}

fn checkpoint_shape() -> Array {
    Array::zeros([1 << 21], DType::I64, &Device::cpu())
}

#[test]
#[ignore = "needs mpirun, to run the test of a killed rank first"]
fn what_a_killed_job_saved_last_is_whole() -> Result<()> {
    let saved = io::load(CHECKPOINT, &checkpoint_shape())?;
    assert!(saved.min().item::<i64>()? > 0 && saved.min().eq(saved.max()).item::<bool>()?);
    Ok(std::fs::remove_file(CHECKPOINT)?)
}
