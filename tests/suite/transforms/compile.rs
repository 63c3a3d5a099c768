//! `compile`: when it traces, and that a replay is the function.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dualcast::*;

use super::{assert_fails, nth_derivative};
use crate::common::{MODES, array, assert_alike, assert_close, device, vector};

#[derive(Tree)]
struct Model {
    weights: Array,
    #[tree(constant)]
    is_doubled: bool,
}

#[test]
fn only_a_new_signature_is_traced() -> Result<()> {
    let traces = AtomicUsize::new(0);
    let total = compile(|leaves: &Vec<Array>| {
        traces.fetch_add(1, Relaxed);
        leaves.iter().fold(Array::scalar(0.0), |total, leaf| total + leaf.sum())
    });
    let calls = [
        (vec![vector([1.0, 2.0])], 3.0, 1),
        (vec![vector([3.0, 4.0])], 7.0, 1),
        (vec![vector([1.0, 2.0, 3.0])], 6.0, 2),
        (vec![vector([1.0, 4.0]).cast(DType::F32)], 5.0, 3),
        (vec![vector([1.0, 2.0]), vector([4.0, 8.0])], 15.0, 4),
        (vec![], 0.0, 5),
        (vec![vector([5.0, 6.0])], 11.0, 5),
    ];
    for (leaves, expected, count) in calls {
        assert_close(&total.call(&leaves)?, [expected], 0.0);
        assert_eq!(traces.load(Relaxed), count);
    }
    Ok(())
}

#[test]
fn a_new_rate_is_replayed_in_f32_and_a_new_flag_is_traced() -> Result<()> {
    let traces = AtomicUsize::new(0);
    let step = compile(|(model, rate): &(Model, Array)| {
        traces.fetch_add(1, Relaxed);
        let loss = |m: &Model| m.weights.abs2().sum() * if m.is_doubled { 1.0 } else { 0.5 };
        model.zip_leaves(&grad(loss, model)?, |weights, slope| weights - rate * slope)
    });
    let mut model = Model { weights: vector([64.0]).cast(DType::F32), is_doubled: false };
    for (rate, is_doubled, expected, count) in
        [(0.5, false, 32.0_f32, 1), (0.25, false, 24.0, 1), (0.25, true, 12.0, 2)]
    {
        model = step.call(&(Model { is_doubled, ..model }, Array::scalar(rate)))?;
        assert_alike(&model.weights, &Array::new([expected], [1]), 0.0);
        assert_eq!((traces.load(Relaxed), model.is_doubled), (count, is_doubled));
    }
    Ok(())
}

#[test]
fn weak_and_strong_numbers_have_different_signatures() -> Result<()> {
    let single = Array::ones([2], DType::F32, &device());
    let scale = compile(|factor: &Array| factor * &single);
    assert_eq!(scale.call(&Array::scalar(2.0))?.dtype()?, DType::F32);
    assert_eq!(scale.call(&Array::new([2.0], []))?.dtype()?, DType::F64);
    Ok(())
}

#[test]
fn results_may_be_arguments_captures_constants_or_each_other() -> Result<()> {
    let captured = vector([7.0]);
    let f = compile(|(a, b): &(Array, Array)| {
        let y = a - b;
        [b.clone(), captured.clone(), Array::scalar(2.0), a.ones_like(), y.clone(), y]
    });
    let (x, other) = (vector([5.0]), vector([1.0]));
    assert_close(&f.call(&(x.clone(), x.clone()))?[5], [0.0], 0.0);
    for (found, expected) in f.call(&(x, other))?.iter().zip([1.0, 7.0, 2.0, 1.0, 4.0, 4.0]) {
        assert_close(found, [expected], 0.0);
    }
    Ok(())
}

#[test]
fn later_calls_overwrite_neither_arguments_nor_results() -> Result<()> {
    let step = compile(|x: &Array| (x.rfft(-1).irfft(4, -1) + 1.0).set_slice(0, x.slice(0) - 1.0));
    let mut history = vec![vector([0.0; 4])];
    for index in 0..12 {
        drop(step.call(&vector([100.0; 4]))?);
        history.push(step.call(&history[index])?);
    }
    for (index, x) in history.iter().enumerate() {
        assert_close(x, [-1.0, 1.0, 1.0, 1.0].map(|sign| sign * index as f64), 1e-13);
    }
    Ok(())
}

#[test]
fn each_call_draws_from_its_own_key() -> Result<()> {
    let draw = |key: &Key| key.uniform([4], DType::F32, &device());
    let (compiled, keys) = (compile(draw), Key::new(3).split::<2>());
    let draws = [compiled.call(&keys[0])?, compiled.call(&keys[1])?];
    assert_ne!(draws[0].to_vec::<f32>()?, draws[1].to_vec::<f32>()?);
    draws.iter().zip(&keys).for_each(|(found, key)| assert_alike(found, &draw(key), 0.0));
    Ok(())
}

#[test]
fn only_constants_can_be_read_while_tracing() -> Result<()> {
    let x = vector([3.0]);
    let reads_argument = compile(|x: &Array| Ok(x * x.sin().item::<f64>()?));
    assert_fails(reads_argument.call(&x), ErrorKind::Tracing, "branch with select");
    let reads_constant = compile(|y: &Array| Ok(y * (&x + 1.0).item::<f64>()?));
    assert_close(&reads_constant.call(&vector([2.0]))?, [8.0], 0.0);
    Ok(())
}

#[test]
fn an_array_that_escapes_has_no_value() -> Result<()> {
    let escaped = Mutex::new(Vec::new());
    let f = compile(|x: &Array| {
        escaped.lock().unwrap().extend([x.clone(), x + 1.0]);
        x + 1.0
    });
    let x = vector([1.0]);
    assert_close(&f.call(&x)?, [2.0], 0.0);
    for stray in escaped.lock().unwrap().clone() {
        assert_fails((&stray * 2.0).to_vec::<f64>(), ErrorKind::Tracing, "escaped");
        assert_fails(grad(|x| (x * &stray).sum(), &x), ErrorKind::Tracing, "escaped");
        assert_fails(compile(|x: &Array| x + &stray).call(&x), ErrorKind::Tracing, "escaped");
    }
    assert_close(&f.call(&vector([5.0]))?, [6.0], 0.0);
    Ok(())
}

#[test]
fn the_call_after_a_panic_an_error_or_a_fault_works() -> Result<()> {
    let (table, traces) = (vector([10.0, 20.0]), AtomicUsize::new(0));
    let look_up = compile(|index: &Array| match traces.fetch_add(1, Relaxed) {
        0 => panic!("the first trace panics"),
        1 => Err(Error::user("the second fails")),
        _ => Ok(table.gather(0, index)),
    });
    let at = |index: i64| look_up.call(&Array::new([index], [1]).to(&device()));
    assert!(catch_unwind(AssertUnwindSafe(|| at(0))).is_err());
    assert_fails(at(0), ErrorKind::User, "the second fails");
    assert_fails(at(2).and_then(|y| y.to_vec::<f64>()), ErrorKind::Index, "out of range");
    assert_close(&at(1)?, [20.0], 0.0);
    assert_fails(look_up.call(&table.reshape([3])), ErrorKind::Shape, "do not fit");
    Ok(())
}

#[test]
fn derivatives_work_inside_and_around() -> Result<()> {
    let (x, power) = (array([2.0], []), compile(|x: &Array| x.powi(4)));
    for inner in MODES {
        let slope = compile(|x: &Array| inner.grad(|x| power.call(x), x));
        assert_close(&slope.call(&x)?, [32.0], 0.0);
        for outer in MODES {
            assert_close(&nth_derivative(&|x| slope.call(x), &x, &[outer])?, [48.0], 0.0);
        }
    }
    assert_close(&jvp(|x| power.call(x), &x, &x)?.1, [64.0], 0.0);
    Ok(())
}

#[test]
fn vmap_and_checkpoint_work_inside_and_around() -> Result<()> {
    let (rows, energy) = (array([1.0, 2.0, 3.0, 4.0], [2, 2]), compile(|x: &Array| x.abs2().sum()));
    let energies = |rows: &Array| vmap(|row| checkpoint(|row| energy.call(row), row), rows);
    let compiled = compile(|rows: &Array| value_and_grad(|rows| Ok(energies(rows)?.sum()), rows));
    assert_close(&energies(&rows)?, [5.0, 25.0], 0.0);
    let (total, slopes) = compiled.call(&rows)?;
    assert_close(&total, [30.0], 0.0);
    assert_close(&slopes, [2.0, 4.0, 6.0, 8.0], 0.0);
    Ok(())
}

#[test]
fn captured_arrays_get_their_gradients() -> Result<()> {
    let t = vector([1.0, 2.0]);
    for mode in MODES {
        let loss = |w: &Array| {
            let f = compile(|t: &Array| (w.abs2() * t.abs2()).sum());
            Ok(f.call(&t)? + f.call(&(2.0 * &t))?)
        };
        // The loss is 25w².
        assert_close(&mode.grad(loss, &array([3.0], []))?, [150.0], 0.0);
        assert_close(&nth_derivative(&loss, &array([3.0], []), &[mode, mode])?, [50.0], 0.0);
    }
    Ok(())
}

#[test]
fn threads_share_a_function_that_a_struct_holds() {
    struct Filter {
        energy: Compiled<'static, Array, (Array, Array)>,
    }
    let energy = compile(|x: &Array| value_and_grad(|x| x.rfft(-1).abs2().sum(), x));
    let (filter, x) = (&Filter { energy }, &vector([1.0, 2.0, 4.0]));
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || {
                for k in (1..=20).map(|call| f64::from(20 * thread + call)) {
                    let (value, slope) = filter.energy.call(&(k * x)).unwrap();
                    assert_close(&value, [56.0 * k * k], 1e-13);
                    assert_close(&slope, [10.0 * k, 13.0 * k, 19.0 * k], 1e-13);
                }
            });
        }
    });
}
