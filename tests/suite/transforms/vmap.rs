//! `vmap` equals a loop.

use dualcast::*;

use super::assert_fails;
use crate::common::{MODES, array, assert_alike, assert_close, device, noise, vector};

type Pair = (Array, Array);
type Function = fn(&Array, &Array) -> Array;

/// Whole numbers below 3, which depend on `x`.
fn indices(x: &Array) -> Array {
    (x.abs() * 2.99).floor().cast(DType::I64)
}

/// Functions of two 3×4 matrices, which between them use each primitive.
const FUNCTIONS: &[(&str, Function)] = &[
    ("broadcast", |a, b| a.sin() * b.slice(0) + a.slice((0, 0))),
    ("outputs", |a, b| {
        let [sum, product] = broadcast_many([a, b], |[a, b]| [a + b, a * b]);
        sum.sum_axes(0) * product
    }),
    ("iota", |a, b| a * Array::arange(4, DType::F64, &device()) + b.ones_like()),
    ("detach", |a, b| a.stop_gradient() * a * b),
    ("reshape", |a, b| a.reshape([2, 6]) * b.flatten().slice(..6)),
    ("expand", |a, b| a.slice((.., ..1)).broadcast_to([2, 3, 4]) * b.sum().broadcast_to([4])),
    ("permute", |a, b| a.reshape([3, 2, 2]).permute([2, 0, 1]) * b.transpose().reshape([2, 3, 2])),
    ("slice", |a, b| a.slice((Slice::step(.., -2), 1..3)) * b.slice((-1, Slice::step(.., 3)))),
    ("overlay", |a, b| Array::concat(&[a.set_slice((1.., 0), b.slice((0, ..2))), b.clone()], 1)),
    ("reduce", |a, b| a.max_axes(Keep(1)) * b.sum_axes(0) + a.min() * b.prod_axes(0)),
    ("scan", |a, b| a.cumsum(0) * b.cumprod(1)),
    ("matmul", |a, b| a.matmul(b.transpose()).matmul(a.slice((.., 0)))),
    ("stacked matmul", |a, b| a.reshape([2, 3, 2]).matmul(b.reshape([2, 6]))),
    ("fft", |a, b| (a * b.cis()).fft(0).ifft([0, 1])),
    ("real fft", |a, b| (a.rfft(FftAxes::new([1, 0]).lengths([4, 5])) * b.mean()).irfft(4, 0)),
    ("gather", |a, b| a.gather(0, indices(b)) + a.take(1, indices(&b.slice(0)))),
    ("scatter", |a, b| a.scatter_add(1, indices(b), a * b)),
    ("argmax", |a, b| a.argmax(0) * b.softmax(1)),
    ("transfer", |a, b| (a.to(&Device::cpu()).sum() * b).to(&Device::cpu()).sin().to(&device())),
    ("checkpoint", |a, b| checkpoint(|a| (a * b).sin(), a).into()),
    ("custom", |a, b| {
        let rule = |saved: &Saved<Pair, Array>, (da, db): &Pair| da * &saved.result + db;
        Custom::new(|(a, b): &Pair| a * b).tangent(rule).call(&(a.clone(), b.clone())).into()
    }),
    ("opaque", |a, b| {
        let product = Opaque::new(|(a, _): &Pair| a.clone(), |(a, b): &Pair| a * b);
        Array::from(product.call(&(a.stop_gradient(), b.stop_gradient()))) * a * b
    }),
];

fn batches(batch: &[usize]) -> Pair {
    let shape = [batch, &[3, 4]].concat();
    (noise(1, &shape, DType::F64), noise(2, &shape, DType::F64))
}

fn by_loop(f: impl Fn(&Pair) -> Array, (a, b): &Pair) -> Array {
    let members = (0..a.shape().unwrap()[0]).map(|index| f(&(a.slice(index), b.slice(index))));
    Array::stack(&Vec::from_iter(members), 0)
}

fn by_vmap(f: impl Fn(&Pair) -> Array, x: &Pair) -> Array {
    vmap(f, x).into()
}

fn for_each_function(check: impl Fn(Function)) {
    for (name, f) in FUNCTIONS {
        println!("{name}");
        check(*f);
    }
}

fn side_by_side(gradient: Result<Pair>) -> Array {
    gradient.map(|(da, db)| Array::stack(&[da, db], -1)).into()
}

#[test]
fn each_primitive_maps_as_a_loop_whichever_operands_have_the_batch() {
    let (x, shared) = (batches(&[2]), noise(3, [3, 4], DType::F64));
    for_each_function(|f| {
        let forms: [&dyn Fn(&Pair) -> Array; 3] =
            [&|(a, b)| f(a, b), &|(a, _)| f(a, &shared), &|(_, b)| f(&shared, b)];
        for form in forms {
            assert_alike(&by_vmap(form, &x), &by_loop(form, &x), 1e-13);
        }
    });
}

#[test]
fn each_primitive_maps_over_every_pairing_of_two_batches() {
    let x = batches(&[2]);
    for_each_function(|f| {
        let mapped = by_vmap(|(a, _)| by_vmap(|(_, b)| f(a, b), &x), &x);
        assert_alike(&mapped, &by_loop(|(a, _)| by_loop(|(_, b)| f(a, b), &x), &x), 1e-13);
    });
}

#[test]
fn each_primitive_maps_inside_a_gradient() {
    let x = batches(&[2]);
    for_each_function(|f| {
        let member = |(a, b): &Pair| f(a, b);
        let mapped = side_by_side(grad(|x| by_vmap(member, x).abs2().sum(), &x));
        let looped = side_by_side(grad(|x| by_loop(member, x).abs2().sum(), &x));
        assert_alike(&mapped, &looped, 1e-11);
    });
}

#[test]
fn each_primitive_maps_around_a_gradient() {
    let x = batches(&[2]);
    for_each_function(|f| {
        let member = |x: &Pair| side_by_side(grad(|(a, b)| f(a, b).abs2().sum(), x));
        assert_alike(&by_vmap(member, &x), &by_loop(member, &x), 1e-11);
    });
}

#[test]
fn an_empty_batch_gives_empty_results_and_zero_gradients() {
    let ((empty, _), shared) = (batches(&[0]), noise(3, [3, 4], DType::F64));
    for_each_function(|f| {
        let (member, mapped) = (f(&shared, &shared), vmap(|a| f(a, &shared), &empty).unwrap());
        assert_eq!(mapped.shape().unwrap(), [&[0], member.shape().unwrap()].concat());
        assert_close::<f64>(&mapped, [], 0.0);
        let slope = grad(|b| Ok(vmap(|a| f(a, b), &empty)?.abs2().sum()), &shared).unwrap();
        assert_close(&slope, [0.0; 12], 0.0);
    });
}

#[test]
fn per_sample_gradients_are_right_in_every_mode() -> Result<()> {
    let (weights, samples) = (vector([1.0, -1.0]), array([1.0, 2.0, 5.0, 3.0], [2, 2]));
    for mode in MODES {
        // The gradient of (w·s)² is 2(w·s)s.
        let slopes = vmap(|s| mode.grad(|w| (w * s).sum().abs2(), &weights), &samples)?;
        assert_close(&slopes, [-2.0, -4.0, 20.0, 12.0], 0.0);
        let total = mode.grad(|w| Ok(vmap(|s| (w * s).sum().abs2(), &samples)?.sum()), &weights)?;
        assert_close(&total, [18.0, 8.0], 0.0);
    }
    Ok(())
}

#[test]
fn results_that_ignore_the_batch_are_repeated() -> Result<()> {
    let shared = vector([7.0, 8.0]);
    let f = |x: &Array| (x.clone(), shared.clone(), Array::scalar(1.5));
    let (same, captured, number) = vmap(f, &vector([1.0, 2.0, 3.0]))?;
    assert_alike(&same, &vector([1.0, 2.0, 3.0]), 0.0);
    assert_alike(&captured, &array([7.0, 8.0, 7.0, 8.0, 7.0, 8.0], [3, 2]), 0.0);
    assert_alike(&number, &vector([1.5; 3]), 0.0);
    Ok(())
}

#[test]
fn a_batch_of_host_numbers_joins_any_device() -> Result<()> {
    let (x, rates) = (vector([1.0, 2.0]), Array::new([3.0, 5.0], [2]));
    assert_close(&vmap(|rate| rate * &x, &rates)?, [3.0, 6.0, 5.0, 10.0], 0.0);
    assert_close(&grad(|r| Ok(vmap(|rate| rate * &x, r)?.sum()), &rates)?, [3.0, 3.0], 0.0);
    Ok(())
}

#[test]
fn each_member_draws_from_its_own_key() -> Result<()> {
    let draw = |number: &Array| Key::new(1).fold_in(number).uniform([3], DType::F64, &device());
    let numbers = Array::arange(2, DType::I64, &Device::cpu());
    let looped = Array::stack(&[0, 1].map(|index| draw(&numbers.slice(index))), 0);
    assert_alike(&vmap(draw, &numbers)?, &looped, 0.0);
    Ok(())
}

#[test]
fn what_cannot_be_mapped_is_a_clear_error() {
    let x = vector([1.0, 2.0]);
    assert_fails(vmap(Array::sin, &x.sum()), ErrorKind::Shape, "0-d");
    assert_fails(
        vmap(|(a, b)| a + b, &(x.clone(), vector([1.0]))),
        ErrorKind::Shape,
        "[2] and [1]",
    );
    assert_fails(vmap(|()| x.clone(), &()), ErrorKind::Structure, "no array");
    assert_fails(vmap(|x| x.item::<f64>().map(Array::scalar), &x), ErrorKind::Tracing, "no value");
    assert_fails(vmap(|x| x.broadcast_to([1; 12]), &x), ErrorKind::Limit, "12 axes");
}
