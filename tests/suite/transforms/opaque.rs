//! Host functions as steps of a plan, and a linear solve from another crate.

use std::panic::{AssertUnwindSafe, catch_unwind};

use dualcast::*;
use rsparse::data::Sprs;

use super::assert_fails;
use crate::common::{MODES, array, assert_alike, assert_close, device, vector};

type System = (Array, Array);

/// x with Ax = b. Its adjoint solves Aᵀλ = x̄, and then b̄ = λ and Ā = −λxᵀ.
fn solve(system: &System) -> Result<Array> {
    let on_host = Opaque::new(
        |(_, b): &System| b.zeros_like(),
        |(a, b): &System| {
            let mut x = b.to_vec::<f64>()?;
            let rows = Vec::from_iter(a.to_vec()?.chunks(x.len()).map(Vec::from));
            rsparse::lusol(&Sprs::new_from_vec(&rows), &mut x, -1, 1.0).map_err(Error::user)?;
            Ok(Array::new(x, b.shape()?))
        },
    );
    Custom::new(move |system| on_host.call(system))
        .adjoint(|Saved { argument: (a, _), result: x, .. }, cotangent| {
            let lambda = solve(&(a.transpose(), cotangent.clone()))?;
            Ok((-lambda.unsqueeze(1) * x, lambda))
        })
        .call(system)
}

/// The same for two unknowns, by Cramer's rule.
fn solve_by_formula((a, b): &System) -> Result<Array> {
    let cross = |u: &Array, v: &Array| u.slice(0) * v.slice(1) - u.slice(1) * v.slice(0);
    let (left, right) = (a.slice((.., 0)), a.slice((.., 1)));
    Ok(Array::stack(&[cross(b, &right), cross(&left, b)], 0) / cross(&left, &right))
}

fn system() -> System {
    (array([2.0, 1.0, -1.0, 3.0], [2, 2]), vector([4.0, 5.0]))
}

#[test]
fn a_wrapped_solve_has_the_gradient_of_the_formula_in_every_mode() -> Result<()> {
    assert_close(&solve(&system())?, [1.0, 2.0], 1e-15);
    let expected = grad(|s| Ok(solve_by_formula(s)?.abs2().sum()), &system())?;
    for mode in MODES {
        let (da, db) = mode.grad(|s| Ok(solve(s)?.abs2().sum()), &system())?;
        assert_alike(&da, &expected.0, 1e-14);
        assert_alike(&db, &expected.1, 1e-14);
    }
    Ok(())
}

#[test]
fn a_compiled_hessian_goes_through_a_wrapped_solve() -> Result<()> {
    let compiled = compile(|s: &System| hessian(|s| Ok(solve(s)?.abs2().sum()), s));
    for system in [system(), system().map_leaves(|leaf| leaf + 2.0)] {
        let expected = hessian(|s| Ok(solve_by_formula(s)?.abs2().sum()), &system)?;
        assert_eq!(expected.shape()?, [6, 6]);
        assert_alike(&compiled.call(&system)?, &expected, 1e-13);
    }
    Ok(())
}

#[test]
fn an_error_belongs_to_its_own_results() -> Result<()> {
    let (a, b) = system();
    let singular = (a.ones_like(), b.clone());
    let (faulty, sound) = (solve(&singular)?, solve(&(a, b))?);
    let error = wait(&(faulty.clone(), sound.clone())).unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(rsparse::Error::NoPivot)), "{error}");
    assert_close(&sound, [1.0, 2.0], 1e-15);
    assert_fails(faulty.sum().item::<f64>(), ErrorKind::User, "pivot");

    let compiled = compile(solve);
    assert_fails(compiled.call(&singular), ErrorKind::User, "pivot");
    assert_close(&compiled.call(&system())?, [1.0, 2.0], 1e-15);
    Ok(())
}

#[test]
fn the_call_after_a_panic_works() -> Result<()> {
    let positive = Opaque::new(Array::clone, |x: &Array| {
        assert!(x.item::<f64>()? > 0.0, "the function panics");
        Ok(x.clone())
    });
    let compiled = compile(|x: &Array| Ok(positive.call(&(x + 1.0))? * 2.0));
    assert!(catch_unwind(AssertUnwindSafe(|| compiled.call(&vector([-5.0])))).is_err());
    assert_close(&compiled.call(&vector([2.0]))?, [6.0], 0.0);
    Ok(())
}

#[test]
fn results_take_the_declared_shapes_types_and_devices() -> Result<()> {
    let declare = |x: &Array| (x.argmax(0), vec![x.slice(..2)]);
    let f = Opaque::new(declare, |x: &Array| {
        assert_eq!(x.device()?, Device::cpu());
        Ok((Array::scalar(x.size()?), vec![Array::new(&x.to_vec::<f64>()?[1..], [2])]))
    });
    let (len, rest) = f.call(&vector([1.0, 2.0, 3.0]))?;
    assert_eq!((len.item::<i64>()?, rest[0].device()?), (3, device()));
    assert_close(&rest[0], [2.0, 3.0], 0.0);
    Ok(())
}

#[test]
fn results_that_are_not_as_declared_are_an_error() {
    let run = |f: fn(&Array) -> Vec<Array>| {
        wait(&Opaque::new(|x: &Array| vec![x.clone()], f).call(&vector([1.0, 2.0]))?)
    };
    assert_fails(run(|x| vec![x.sum()]), ErrorKind::Shape, "returned shape [], but declared [2]");
    assert_fails(run(|x| vec![x.cast(DType::F32)]), ErrorKind::Type, "returned F32");
    assert_fails(run(|_| vec![]), ErrorKind::Structure, "`0` is missing");
}

#[test]
fn functions_of_one_signature_stay_apart() -> Result<()> {
    let shifted = |by: f64, x: &Array| Opaque::new(Array::clone, move |x: &Array| x + by).call(x);
    let x = vector([1.0]);
    for [a, b] in [[10.0, 100.0], [20.0, 300.0]] {
        assert_close(&(shifted(a, &x)? - shifted(b, &x)?), [a - b], 0.0);
    }
    Ok(())
}

#[test]
fn arrays_that_a_function_keeps_or_returns_are_never_overwritten() -> Result<()> {
    let (table, (sender, kept)) = (Array::new([1.0, 2.0], [2]), std::sync::mpsc::channel());
    let returned = table.clone();
    let f = Opaque::new(Array::clone, move |x: &Array| {
        sender.send(x.clone()).unwrap();
        returned.clone()
    });
    let compiled = compile(|x: &Array| Ok(((f.call(&(x + 1.0))? + x).cumsum(0) + x).cumsum(0)));
    for _ in 0..3 {
        assert_close(&compiled.call(&vector([10.0, 20.0]))?, [21.0, 74.0], 0.0);
    }
    assert_close(&table, [1.0, 2.0], 0.0);
    assert_close(&Array::stack(&Vec::from_iter(kept.try_iter()), 0), [11.0, 21.0].repeat(3), 0.0);
    Ok(())
}

#[test]
fn a_derivative_without_a_rule_is_an_error() -> Result<()> {
    let (f, x) = (Opaque::new(Array::clone, Array::abs2), array([3.0], []));
    for mode in MODES {
        assert_fails(mode.grad(|x| f.call(x), &x), ErrorKind::Rule, "give it one with Custom");
        assert_close(&mode.grad(|x| Ok(x * f.call(&x.stop_gradient())?), &x)?, [9.0], 0.0);
    }
    Ok(())
}

#[test]
fn capturing_an_array_that_is_differentiated_is_an_error() -> Result<()> {
    let x = Array::new([3.0], []);
    let uses: [fn(&Array) -> Result<Array>; 4] = [
        |w| Ok(w.clone()),
        |w| Ok(Array::scalar(w.item::<f64>()?)),
        |w| grad(|w| 0.5 * w.abs2(), w),
        |w| compile(Array::abs).call(w),
    ];
    for copy in uses {
        let capture = |w: Array| Opaque::new(Array::clone, move |_| copy(&w)).call(&x);
        let attempt = grad(|w| Ok(w * capture(w.clone())?), &x);
        assert_fails(attempt, ErrorKind::Rule, "pass that array as an argument");
        assert_close(&grad(|w| Ok(w * capture(w.stop_gradient())?), &x)?, [3.0], 0.0);
        // What a finished transform returned is a constant.
        let (earlier, _) = value_and_grad(Array::abs, &x)?;
        assert_close(&grad(|w| Ok(w * capture(earlier)?), &x)?, [3.0], 0.0);
    }
    Ok(())
}

#[test]
fn a_capture_is_an_error_even_if_no_derivative_needs_the_result() {
    type Derivative<'f> = &'f (dyn Fn(&Array) -> Result<Array> + Sync);
    let (w, data) = (vector([2.0]), vector([3.0]));
    let here = |w: &Array| {
        let captured = w.clone();
        let scale = Opaque::new(Array::zeros_like, move |x: &Array| x * &captured).on_device();
        Ok((scale.call(&data)? + w).sum())
    };
    let on_a_worker =
        |w: &Array| std::thread::scope(|scope| scope.spawn(|| here(w)).join().unwrap());
    let in_checkpoints = |w: &Array| checkpoint(|_| checkpoint(|_| here(w), &data), &data);
    let losses: [Derivative; 3] = [&here, &on_a_worker, &in_checkpoints];
    for (mode, loss) in MODES.into_iter().flat_map(|mode| losses.map(|loss| (mode, loss))) {
        let derivatives: [Derivative; 7] = [
            &|w| mode.grad(loss, w),
            &|w| mode.vjp(loss, w)?.1.call(&data.sum()),
            &|w| Ok(mode.jvp(loss, w, w)?.1),
            &|w| mode.jacobian(loss, w),
            &|w| mode.hessian(loss, w),
            &|w| mode.hvp(loss, w, w),
            &|w| mode.grad(|w| Ok(mode.grad(loss, w)?.sum()), w),
        ];
        for derivative in derivatives {
            assert_fails(derivative(&w), ErrorKind::Rule, "captured");
            assert_fails(compile(derivative).call(&w), ErrorKind::Rule, "captured");
        }
    }
}
