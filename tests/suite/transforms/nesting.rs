//! Transforms in every order, around e^(2x + 3w), whose derivatives are multiples of itself.

use std::sync::Arc;

use dualcast::*;

use crate::common::{array, assert_close};

type Pair = (Array, Array);
type Function = Arc<dyn Fn(&Array, &Array) -> Result<Array> + Send + Sync>;
type Wrapper = (&'static str, f64, fn(Function) -> Function);

/// Each wraps a function, and multiplies it by its number: 2 for a slope in x, and 3 for one in w.
const WRAPPERS: [Wrapper; 15] = [
    ("grad x", 2.0, |f| Arc::new(move |x, w| grad(|x| f(x, w), x))),
    ("stored w", 3.0, |f| Arc::new(move |x, w| Mode::StoredDuals.grad(|w| f(x, w), w))),
    ("forward w", 3.0, |f| Arc::new(move |x, w| Mode::Forward.grad(|w| f(x, w), w))),
    ("reverse both", 5.0, |f| {
        Arc::new(move |x, w| {
            let (dx, dw) = Mode::Reverse.grad(|(x, w)| f(x, w), &(x.clone(), w.clone()))?;
            Ok(dx + dw)
        })
    }),
    ("jvp w", 3.0, |f| Arc::new(move |x, w| Ok(jvp(|w| f(x, w), w, &w.ones_like())?.1))),
    ("pullback on a thread", 2.0, |f| {
        Arc::new(move |x, w| {
            let (y, back) = vjp(|x| f(x, w), x)?;
            std::thread::spawn(move || back.call(&y.ones_like())).join().unwrap()
        })
    }),
    ("compile", 1.0, |f| {
        let compiled = compile(move |(x, w): &Pair| f(x, w));
        Arc::new(move |x, w| compiled.call(&(x.clone(), w.clone())))
    }),
    ("compile x", 1.0, |f| Arc::new(move |x, w| compile(|x| f(x, w)).call(x))),
    ("checkpoint x", 1.0, |f| Arc::new(move |x, w| checkpoint(|x| f(x, w), x))),
    ("checkpoint nothing", 1.0, |f| Arc::new(move |x, w| checkpoint(|()| f(x, w), &()))),
    ("vmap x", 2.0, |f| Arc::new(move |x, w| Ok(vmap(|x| f(x, w), &x.broadcast_to([2]))?.sum()))),
    ("eval", 1.0, |f| Arc::new(move |x, w| f(x, w).and_then(|y| eval(&y).map(|()| y)))),
    ("tangent rule", 1.0, |f| {
        let custom = Custom::new(move |(x, w): &Pair| f(&x.stop_gradient(), w))
            .tangent(|saved, (dx, dw)| &saved.result * (2.0 * dx + 3.0 * dw));
        Arc::new(move |x, w| custom.call(&(x.clone(), w.clone())))
    }),
    ("residual", 1.0, |f| {
        let custom = Custom::with_residuals(move |(x, w): &Pair| f(x, w).map(|y| (y.clone(), y)))
            .adjoint(|saved, dy| (2.0 * &saved.residuals * dy, 3.0 * &saved.residuals * dy));
        Arc::new(move |x, w| custom.call(&(x.clone(), w.clone())))
    }),
    ("opaque", 1.0, |f| {
        let opaque = Opaque::new(|(x, _): &Pair| x.clone(), move |(x, w)| f(x, w)).on_device();
        let custom = Custom::new(move |pair| opaque.call(pair))
            .adjoint(|saved, dy| (2.0 * &saved.result * dy, 3.0 * &saved.result * dy));
        Arc::new(move |x, w| custom.call(&(x.clone(), w.clone())))
    }),
];

/// Checks every `stride`-th way to nest `depth` wrappers.
fn nestings(depth: u32, stride: usize) {
    let (x, w, choices) = (array([0.5], []), array([-0.25], []), WRAPPERS.len());
    for number in (0..choices.pow(depth)).step_by(stride) {
        let mut f: Function = Arc::new(|x, w| Ok((2.0 * x + 3.0 * w).exp()));
        let (mut expected, mut names) = (0.25_f64.exp(), Vec::new());
        for place in 0..depth {
            let (name, factor, wrap) = WRAPPERS[number / choices.pow(place) % choices];
            (f, expected) = (wrap(f), expected * factor);
            names.push(name);
        }
        println!("from the inside: {names:?}");
        assert_close(&f(&x, &w).unwrap(), [expected], 1e-14);
    }
}

#[test]
fn any_two_transforms_nest() {
    nestings(2, 1);
}

#[test]
#[ignore = "long"]
fn three_to_five_transforms_nest() {
    nestings(3, 1);
    nestings(4, 37);
    nestings(5, 1009);
}
