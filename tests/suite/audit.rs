//! The audit finds each kind of doubt, at the user's line, and has none about a clean loss.

use dualcast::FindingKind::*;
use dualcast::optim::Lbfgs;
use dualcast::*;

use crate::common::*;

const INF: f64 = f64::INFINITY;

/// Asserts that an audit of `loss` finds just these doubts, all on the line of the call.
#[track_caller]
fn finds<X: Tree, R: IntoTree<Tree = Array>>(
    loss: impl FnOnce(&X) -> R,
    x: &X,
    expected: &[(FindingKind, &str)],
) -> Vec<Finding> {
    let (findings, caller) = (audit(loss, x).unwrap(), std::panic::Location::caller());
    let found: Vec<_> = findings.iter().map(|found| (found.kind(), found.operation())).collect();
    assert_eq!(found, expected, "{findings:#?}");
    for place in findings.iter().map(Finding::location) {
        assert_eq!((place.file(), place.line()), (caller.file(), caller.line()), "{findings:#?}");
    }
    findings
}

#[test]
fn the_plausible_numbers_of_the_conventions_are_found() {
    let matern = |r: Array| (1.0 + 3.0_f64.sqrt() * &r) * (-(3.0_f64.sqrt()) * r).exp();
    finds(|x| matern(x.norm()), &vector([0.0]), &[(Kink, "norm")]);
    finds(|x| x.sqrt().cos().sum(), &vector([0.0, 1.0]), &[(ZeroBeatInfinity, "sqrt")]);

    let (x, cut) = (vector([1.0, 2.0]), [(HostRead, "to_vec"), (NoGradient, "audit")]);
    finds(|x| Ok(Array::new(x.to_vec::<f64>()?, [2]).sum()), &x, &cut);

    let start = (Array::scalar(1), Array::scalar(1.0));
    let loss = |(a, b): &(Array, Array)| (a - 3.0).abs2() + (b - 2.0).abs2();
    let minimum = Lbfgs::default().minimize(|x| value_and_grad(loss, x), &start).unwrap();
    assert_eq!(minimum.point.0.item::<i64>().unwrap(), 1);
    let found = finds(loss, &start, &[(NoGradient, "audit")]);
    assert_eq!(found[0].message(), "the input 0 gets no gradient: it is I64, and not a float");
}

#[test]
fn only_the_first_bad_number_is_named() {
    let x = vector([-1.0, 2.0, 3.0]);
    let found = finds(|x| x.ln().sin().sum(), &x, &[(NotFinite, "ln")]);
    assert_eq!(found[0].message(), "its result is NaN, at 1 of 3 elements");
    assert!(
        found[0].to_string().starts_with("ln: its result is NaN, at 1 of 3 elements (at tests")
    );
    finds(|x| (x * 400.0).exp().sum(), &x, &[(NotFinite, "exp")]);
    finds(|x| (x * vector([1.0, -1.0, 1.0]).sqrt()).sum(), &x, &[(NotFinite, "sqrt")]);

    let data = vector([1.0, f64::NAN, 1.0]);
    let found = finds(|x| (x * &data).sum(), &x, &[(NotFinite, "mul")]);
    assert_eq!(found[0].message(), "it was given NaN, at 1 of 3 elements");
    let data = vector([0.0, INF, 0.0]);
    finds(|x| (x + &data).sum(), &x, &[(NotFinite, "add")]);

    let found = finds(|x| x.sqrt().sum(), &vector([0.0, 4.0]), &[(NotFinite, "sqrt")]);
    assert_eq!(found[0].message(), "its derivative is infinite, at 1 of 2 elements");
}

#[test]
fn a_zero_slope_that_beats_an_infinite_cotangent_is_found() {
    let both = [(NotFinite, "sqrt"), (ZeroBeatInfinity, "abs2")];
    finds(|x| x.abs2().sum().sqrt(), &vector([0.0, 0.0]), &both);
    let z = complex([(0.0, 0.0)], [1]);
    finds(|z| z.sqrt().cos().re().sum(), &z, &[(ZeroBeatInfinity, "sqrt")]);
}

#[test]
fn kinks_and_ties_count_only_where_they_are_hit() {
    let x = vector([0.0, 1.5, 1.5]);
    finds(|x| x.abs().sum(), &x, &[(Kink, "abs")]);
    finds(|x| x.relu().sum(), &x, &[(Kink, "relu")]);
    finds(|x| x.max(), &x, &[(Kink, "max")]);
    finds(|x| x.min(), &x, &[]);
    finds(|x| x.clamp(-1.0, 1.5).sum(), &x, &[(Kink, "clamp")]);
    finds(|x| x.hypot(0.0).sum(), &x, &[(Kink, "hypot")]);
    finds(|x| (x + x.round()).sum(), &x, &[(Kink, "round")]);
    finds(|x| x.gt(1.5).select(x, 0.0).sum(), &x, &[(Kink, "gt")]);
    finds(|x| x.slice(1..).std(), &x, &[(Kink, "std")]);
    finds(|x| x.abs().slice(1..).sum(), &x, &[]);
    let found = finds(|x| broadcast([x], |[x]| x.sin().abs()).sum(), &x, &[(Kink, "broadcast")]);
    assert!(found[0].message().starts_with("in abs, a kink"), "{found:?}");
}

#[test]
fn inputs_without_a_gradient_are_named_unless_frozen() {
    let x = (vector([1.0]), vector([2.0]), Frozen(vector([3.0])), vector([4.5]));
    let none = [(NoGradient, "audit"); 2];
    let found = finds(|(a, _, _, d)| (a * d.stop_gradient()).sum(), &x, &none);
    assert!(found[0].message().starts_with("the input 1 gets no gradient"), "{found:?}");
    assert!(found[1].message().starts_with("the input 3 gets no gradient"), "{found:?}");
}

#[test]
fn doubts_are_found_inside_every_transform() {
    let (x, kink) = (vector([0.0, 1.0]), [(Kink, "abs")]);
    finds(|x| Ok(vmap(|x| x.abs(), x)?.sum()), &x, &kink);
    finds(|x| checkpoint(|x| x.abs().sum(), x), &x, &kink);
    finds(|x| Ok(iterate(4, |x| (x - 0.5).abs(), x)?.sum()), &x, &kink);
    finds(|x| Ok(scan(|c, x| (c + x, (c - 1.0).abs()), &x.sum(), x)?.1.sum()), &x, &kink);
    let (one, more) = (vector([2.0]), |x: &Array| x.sum().gt(0.25));
    finds(|x| Ok(while_loop(more, |x| (x - 1.0).abs(), x)?.sum()), &one, &kink);
    finds(|x| Ok(cond(&more(x), |x| x.abs(), |x| x.ln(), x)?.sum()), &x, &kink);
    finds(|x| Ok(vmap(|x| iterate(2, |x| (x - 1.0).abs(), x), x)?.sum()), &x, &kink);
    finds(|x| Ok(grad(|x| x.abs().powi(3).sum(), x)?.sum()), &x, &[(Kink, "grad")]);

    let (compiled, line) = (compile(|x: &Array| x.abs().sum()), line!());
    compiled.call(&x).unwrap().item::<f64>().unwrap();
    assert_eq!(audit(|x| compiled.call(x), &x).unwrap()[0].location().line(), line);
}

#[test]
fn a_clean_loss_has_no_findings() {
    let x = vector([0.0, -1.0, 2.0, 2.0]);
    finds(|x| x.gt(0.5).select(x.ln() + x.sqrt(), x.abs2()).sum(), &x, &[]);
    finds(|x| x.abs().lt(0.5).select(x.abs2(), x.abs()).sum(), &x, &[]);
    finds(|x| x.sqrt().take(0, Array::new([2], [1]).to(&device())).sum(), &x, &[]);
    finds(|x| x.var() + x.std() + x.norm() + x.prod() + x.logsumexp() + x.mean(), &x, &[]);
    finds(|x| (x.rfft(0) / (x.slice(1..) + Complex64::I)).abs2().cumsum(0).sum(), &x, &[]);
    finds(|x| Ok(x.sum() * x.stop_gradient().max().item::<f64>()?), &x, &[]);
    finds(|x| Ok(vmap(|x| cond(&x.gt(0.5), |x| x.ln(), |x| 3.0 * x, x), x)?.sum()), &x, &[]);

    let (mask, class) = (vector([0.0, -INF, 0.0, 0.0]), Array::scalar(2).to(&device()));
    finds(|x| nn::logit_cross_entropy(&(x + &mask), &class), &x, &[]);
    finds(|x| (x + &mask).softmax(0).matmul(x), &x, &[]);

    let root = Custom::new(|x: &Array| x.abs().sqrt()).tangent(|_, tangent| tangent.clone());
    finds(|x| Ok(root.call(x)?.sum()), &x, &[]);

    let lstm = nn::Lstm::new(&Key::new(0), 2, 3, DType::F64, &device());
    let inputs = noise(1, [4, 2, 2], DType::F64);
    finds(|lstm| lstm.apply(&inputs, &lstm.zero_state([2])).0.abs2().mean(), &lstm, &[]);
}

#[test]
fn elements_that_do_not_move_with_the_inputs_raise_no_doubt() {
    let x = vector([0.5, -1.0, 2.0, -3.0]);
    finds(|x| x.relu().sqrt().sum(), &x, &[]);
    finds(|x| x.gt(0.0).select(x, 0.0).sqrt().sum(), &x, &[]);
    finds(|x| x.abs().pad(0, 1, 1, 0.0).sqrt().sum(), &x, &[]);
    finds(|x| (x * vector([1.0, 0.0, 0.0, 1.0])).relu().relu().abs().sum(), &x, &[]);
    finds(|x| (x - 1.0).relu().reshape([2, 2]).max_axes(-1).sum(), &x, &[]);
    finds(|x| (x.unsqueeze(0).sin() - x.unsqueeze(1).cos()).abs().sum(), &x, &[]);
    finds(|x| (x.unsqueeze(0) - x.unsqueeze(1)).abs().sum(), &x, &[]);
    let mask = array([0.0, 0.0, -INF, -INF], [2, 2]);
    finds(|x| (x.reshape([2, 2]) + &mask).logsumexp_axes(-1).logsumexp(), &x, &[]);

    finds(|x| x.matmul(x).sqrt(), &vector([0.0, 0.0]), &[(NotFinite, "sqrt")]);
}

#[test]
fn work_that_the_loss_does_not_need_raises_no_doubt() {
    let (x, w) = (array([-1.0, 2.0, 3.0, 4.0], [2, 2]), noise(1, [2, 2], DType::F64));
    finds(|x| x.ln().matmul(&w).slice(1).sum(), &x, &[]);
    finds(|x| x.ln().rfft(-1).slice(1).abs2().sum(), &x, &[]);
    finds(|x| x.sum() * f64::from(!format!("{x}").is_empty()), &x, &[]);

    let x = vector([0.5, 10.0]);
    finds(|x| Ok(vmap(|x| while_loop(|x| x.gt(0.0), |x| x.ln(), x), x)?.sum()), &x, &[]);
    let places = Array::new([0, 1], [2]).to(&device());
    let step = |x: &Array, c: &Array, i: &Array| (c + x.take(0, i), x.take(0, i + 1));
    finds(|x| Ok(scan(|c, i| step(x, c, i), &x.sum(), &places)?.0), &x, &[]);

    let first = |x: &(Array, Array)| Array::stack(&[x.0.clone(), x.1.clone()], 0).slice(0).sum();
    finds(first, &(x.clone(), x), &[(NoGradient, "audit")]);
}

#[test]
fn doubts_are_found_in_a_derivative_that_the_loss_takes_at_constant_points() {
    let (p, at) = (Array::scalar(2.0), vector([0.0]));
    let beaten = [(ZeroBeatInfinity, "grad")];
    finds(|p| Ok(grad(|x| (p * x.sqrt().cos()).sum(), &at)?.sum()), &p, &beaten);
    finds(|p| Ok(grad(|x| (p * x.abs()).sum(), &at)?.sum()), &p, &[(Kink, "grad")]);
    let curved = |p: &Array| Ok(hessian(|x| (-x.norm() / p).exp(), &at)?.sum());
    assert!(audit(curved, &p).unwrap().iter().any(|found| found.kind() == Kink));
    finds(|p| Ok(grad(|x| (p * (x - 1.0).relu().sqrt() + p * x).sum(), &at)?.sum()), &p, &[]);
}

#[test]
fn jumps_and_cuts_are_kinks() {
    let (x, z) = (vector([0.0]), complex([(-1.0, 0.0)], [1]));
    finds(|p| vector([0.0]).powf(p).sum(), &x, &[(Kink, "powf")]);
    finds(|x| x.eq(0.0).select(1.0 + 0.0 * x, x.exp_m1() / x).sum(), &x, &[(Kink, "eq")]);
    finds(|x| x.atan2(-1.0).sum(), &x, &[(Kink, "atan2")]);
    finds(|z| z.ln().im().sum(), &z, &[(Kink, "ln")]);
    finds(|x| (x - 1.0).cast(DType::C128).sqrt().im().sum(), &x, &[]);
}

#[test]
fn an_infinity_is_not_taken_for_nan_nor_missed_in_a_sum_of_terms() {
    let (x, infinite) = (vector([1.0, 2.0]), vector([0.0, INF]));
    finds(|x| (x + &infinite).mean(), &x, &[(NotFinite, "add")]);
    let zero = vector([0.0]).cast(DType::F32);
    finds(|x| (x * 2e38).sum() + (x.sin() * 2e38).sum(), &zero, &[(NotFinite, "audit")]);
}

#[test]
fn an_audit_fails_as_the_gradient_would_and_leaves_nothing_behind() {
    let x = vector([1.0, 2.0]);
    assert_eq!(audit(|x| x.sin(), &x).unwrap_err().kind(), ErrorKind::Shape);
    let bad = |x: &Array| x.take(0, Array::new([7], [1]).to(&device())).sum();
    assert_eq!(audit(bad, &x).unwrap_err().kind(), ErrorKind::Index);
    let endless = |x: &Array| {
        Ok(Loop::default().limit(3).while_loop(|x| x.sum().gt(0.0), |x| x + 1.0, x)?.sum())
    };
    assert_eq!(audit(endless, &x).unwrap_err().kind(), ErrorKind::Limit);

    // Equal calls on different lines are merged again.
    let twice = |x: &Array| (x.matmul(x), x.matmul(x).cos());
    let once = |x: &Array| [x.matmul(x)].map(|y| (y.clone(), y.cos()))[0].clone();
    assert_eq!(plan(twice, &x).unwrap().to_string(), plan(once, &x).unwrap().to_string());
}
