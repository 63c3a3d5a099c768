//! Bad input to a loop names its leaf and its line, and leaves the device usable.

use dualcast::*;

use crate::common::*;

#[derive(Tree, Clone)]
struct State {
    position: Array,
    rest: Vec<Array>,
    #[tree(constant)]
    is_first: bool,
}

/// `result` must be the error of a call on the caller's line.
#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, message: &str) {
    let Err(error) = result else { panic!("it did not fail") };
    assert_eq!((error.kind(), error.message()), (kind, message));
    let (blamed, here) = (error.location().unwrap(), std::panic::Location::caller());
    assert_eq!(blamed.file(), here.file());
    assert!(blamed.line().abs_diff(here.line()) <= 3, "{error}");
}

#[test]
fn a_carry_that_changes_is_named() {
    let start = State { position: vector([1.0, 2.0]), rest: vec![], is_first: true };
    let changed = |change: fn(&mut State)| {
        move |state: &State| {
            let mut next = state.clone();
            change(&mut next);
            next
        }
    };
    let found = iterate(2, changed(|s| s.position = s.position.sum()), &start);
    assert_fails(
        found,
        ErrorKind::Shape,
        "the carry `position` has shape [2] before a step, but [] after it",
    );
    let found = iterate(2, changed(|s| s.position = s.position.cast(DType::F32)), &start);
    assert_fails(
        found,
        ErrorKind::Type,
        "the carry `position` is F64 before a step, but F32 after it: cast it",
    );
    let found = iterate(2, changed(|s| s.rest.push(s.position.clone())), &start);
    let message = "the carry has one structure before a step and another after it: the leaf `rest.0` is not expected";
    assert_fails(found, ErrorKind::Structure, message);
    let found = iterate(2, changed(|s| s.is_first = false), &start);
    let message = "the carry has one constant field or variant before a step and another after it: make it an array";
    assert_fails(found, ErrorKind::Structure, message);
    let found = iterate(2, |i| i + 0.5, &Array::scalar(0));
    assert_fails(
        found,
        ErrorKind::Type,
        "the carry is I64 before a step, but F64 after it: cast it",
    );
}

#[test]
fn a_condition_is_one_bool_and_branches_agree() {
    let x = vector([1.0, 2.0]);
    let found = while_loop(|x| x.gt(0.0), |x| x - 1.0, &x);
    let message = "a condition must be one Bool, but this has shape [2]: take its max() or min(), or use vmap";
    assert_fails(found, ErrorKind::Shape, message);
    let found = cond(&x.sum(), Array::sin, Array::cos, &x);
    assert_fails(found, ErrorKind::Type, "a condition must be Bool, but this is F64: compare it");
    let found = cond(&x.sum().gt(0.0), |x| (x.clone(), x.sum()), |x| (x.clone(), x.clone()), &x);
    assert_fails(
        found,
        ErrorKind::Shape,
        "the result `1` has shape [] in the first branch, but [2] in the second",
    );
}

#[test]
fn sequences_have_one_length() {
    let keep = |carry: &Array, _: &(Array, Array)| (carry.clone(), ());
    let found = scan(keep, &vector([1.0]), &(vector([1.0, 2.0]), vector([1.0])));
    assert_fails(
        found,
        ErrorKind::Shape,
        "the sequence `1` has length 1, but the sequence `0` has 2",
    );
    let found = scan(keep, &vector([1.0]), &(vector([1.0]), Array::scalar(1.0)));
    assert_fails(
        found,
        ErrorKind::Shape,
        "the sequence `1` is 0-d: capture it in the closure instead",
    );
    let found = scan(|carry, ()| (carry.clone(), ()), &vector([1.0]), &());
    assert_fails(found, ErrorKind::Structure, "there is no array to scan along: use iterate");
}

#[test]
fn a_bad_index_in_one_step_is_an_error_in_small_and_large_loops() {
    for width in [1, 1000] {
        let table = noise(1, [5, width], DType::F64);
        let read = |steps| {
            let step = |(i, x): &(Array, Array)| (i + 1, x.roll(0, 1) + table.take(0, i));
            let found = iterate(steps, step, &(Array::scalar(0), table.slice(0)));
            if steps > 5 {
                return assert_fails(
                    found,
                    ErrorKind::Index,
                    "index 5 is out of range for an axis of length 5",
                );
            }
            assert!(found.unwrap().1.sum().item::<f64>().unwrap().is_finite());
        };
        read(9);
        read(5);
        let write =
            |(i, b): &(Array, Array)| (i + 1, b.set_slice_at(0, i, b.slice(..2).roll(1, 1)));
        let found = iterate(5, write, &(Array::scalar(0), table.clone()));
        assert_fails(found, ErrorKind::Index, "index 5 is out of range for an axis of length 5");
    }
}

#[test]
fn a_window_must_lie_within_its_axis() {
    let x = vector([1.0, 2.0, 3.0]);
    let outside = |index: i32| format!("index {index} is out of range for an axis of length 3");
    assert_fails(x.slice_at(0, -1, 1).to_vec::<f64>(), ErrorKind::Index, &outside(-1));
    assert_fails(x.slice_at(0, 2, 2).to_vec::<f64>(), ErrorKind::Index, &outside(3));
    assert_fails(
        x.set_slice_at(0, -1, x.slice(1..)).to_vec::<f64>(),
        ErrorKind::Index,
        &outside(-1),
    );
    assert_fails(
        x.slice_at(0, 0, 4).size(),
        ErrorKind::Index,
        "a window of 4 does not fit an axis of length 3",
    );
    assert_fails(
        x.slice_at(0, 0.0, 1).size(),
        ErrorKind::Type,
        "a start must be I64, not F64: round and then cast, since a cast alone truncates",
    );
    assert_close(&x, [1.0, 2.0, 3.0], 0.0);
}

#[test]
fn a_loop_may_reach_its_limit_but_not_pass_it() {
    for len in [1, 1000] {
        let start = (Array::scalar(0), noise(1, [len], DType::F64));
        let step = |(i, x): &(Array, Array)| (i + 1, x.roll(0, 1));
        for (steps, limit) in [(0, 0), (1, 0), (7, 7), (8, 7), (1000, 1000), (1001, 1000)] {
            for options in [Loop::default(), Loop::default().progress(drop)] {
                let message = format!("the condition still holds after the limit of {limit} steps");
                match options.limit(limit).while_loop(|(i, _)| i.lt(steps), step, &start) {
                    found if steps > limit => assert_fails(found, ErrorKind::Limit, &message),
                    found => assert_eq!(found.unwrap().0.item::<i64>().unwrap(), steps as i64),
                }
            }
        }
    }
}

#[test]
fn a_branch_that_is_not_taken_neither_fails_nor_hangs() -> Result<()> {
    let x = vector([1.0, 2.0]);
    let endless = |_: &()| while_loop(|y| y.sum().gt(0.0), |y| y + x.take(0, 7), &x);
    assert_close(&cond(&x.sum().lt(0.0), endless, |()| -&x, &())?, [-1.0, -2.0], 0.0);

    // Each of these would run its work at once, anywhere else.
    let copy = Opaque::new(Array::zeros_like, Array::clone);
    let copy = Custom::new(move |x: &Array| copy.call(x)).tangent(|_, tangent| tangent.clone());
    type Work<'w> = &'w dyn Fn(&Array) -> Result<Array>;
    let eager: [Work<'_>; 4] = [
        &|bad| grad(|y| y.sin().sum(), bad),
        &|bad| grad(|y| Ok(copy.call(y)?.sum()), bad),
        &|bad| compile(Array::sin).call(bad),
        &|bad| Ok((0..1100).fold(bad.clone(), |y, _| y.sin())),
    ];
    for work in eager {
        let f = |x: &Array| {
            Ok(cond(&x.sum().lt(0.0), |()| work(&(x * x.take(0, 7))), |()| -x, &())?.sum())
        };
        assert_close(&f(&x)?, [-3.0], 0.0);
        assert_close(&grad(f, &x)?, [-1.0; 2], 0.0);
    }
    Ok(())
}

#[test]
fn a_gradient_alone_fails_past_the_limit_too() {
    for (mode, limit) in MODES.into_iter().flat_map(|mode| [(mode, 1), (mode, 2)]) {
        let halve =
            |x: &Array| Loop::default().limit(limit).while_loop(|x| x.gt(1.0), |x| 0.5 * x, x);
        assert_eq!(mode.grad(halve, &array([9.0], [])).unwrap_err().kind(), ErrorKind::Limit);
        assert_close(&mode.grad(halve, &array([1.5], [])).unwrap(), [0.5], 0.0);
    }
}
