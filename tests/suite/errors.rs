//! Bad input gives an error that names the operation, what was wrong and the user's line.

use dualcast::*;

use crate::common::*;

#[track_caller]
fn assert_error(error: Error, kind: ErrorKind, words: &[&str]) {
    let (text, here) = (error.to_string(), std::panic::Location::caller());
    assert_eq!(error.kind(), kind, "{text}");
    assert!(text.starts_with(&format!("{}: ", words[0])), "{text}");
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
    assert!(text.contains(&format!("{}:{}:", here.file(), here.line())), "{text}");
}

/// The error must come through later operations, from the line of this call.
#[track_caller]
fn refused(array: Array, kind: ErrorKind, words: &[&str]) {
    assert_error((array.abs().sum() + 1.0).to_vec::<f64>().unwrap_err(), kind, words);
}

fn matrix() -> Array {
    noise(1, [2, 3], DType::F64)
}

#[test]
fn bad_shapes_are_refused() {
    let (x, kind) = (matrix(), ErrorKind::Shape);
    refused(Array::new([1.0; 5], [2, 3]), kind, &["Array::new", "[2, 3]", "5"]);
    refused(&x + x.transpose(), kind, &["add", "[2, 3]", "[3, 2]"]);
    refused(x.gt(0).select(&x, x.flatten()), kind, &["select", "[2, 3]", "[6]"]);
    refused(broadcast([&x, &x.flatten()], |[a, _]| a), kind, &["broadcast", "[6]"]);
    refused(x.reshape([4, -1]), kind, &["reshape", "[2, 3]", "[4, -1]"]);
    refused(x.reshape([-1, -1]), kind, &["reshape", "only one"]);
    refused(x.slice(..0).reshape([0, -1]), kind, &["reshape", "ambiguous"]);
    refused(x.squeeze(0), kind, &["squeeze", "[2, 3]"]);
    refused(x.broadcast_to([3]), kind, &["broadcast_to", "[2, 3]", "[3]"]);
    refused(x.set_slice(0, &x), kind, &["set_slice", "[2, 3]", "[3]"]);
    refused(x.add_slice(0, x.flatten()), kind, &["add_slice", "[6]", "[3]"]);
    refused(x.matmul(&x), kind, &["matmul", "3 columns", "2 rows"]);
    refused(x.matmul(2.0), kind, &["matmul", "[]"]);
    refused(x.slice(..0).max(), kind, &["max", "empty"]);
    refused(x.irfft(0, -1), kind, &["irfft", "0 points"]);
    refused(x.gather(0, Array::scalar(0)), kind, &["gather", "[2, 3]"]);
    assert_error(x.item::<f64>().unwrap_err(), kind, &["item", "[2, 3]"]);
}

#[test]
fn bad_axes_are_refused() {
    let (x, kind) = (matrix(), ErrorKind::Axis);
    refused(x.sum_axes(2), kind, &["sum_axes", "axis 2", "[2, 3]"]);
    refused(x.mean_axes([0, -2]), kind, &["mean_axes", "twice"]);
    refused(x.max_axes(usize::MAX), kind, &["max_axes", "out of range"]);
    refused(x.cumsum(isize::MIN), kind, &["cumsum", "out of range"]);
    refused(x.permute([0]), kind, &["permute", "[2, 3]"]);
    refused(x.flatten().transpose(), kind, &["transpose", "[6]"]);
    refused(x.unsqueeze(3), kind, &["unsqueeze", "axis 3"]);
    refused(x.slice((0, 0, 0)), kind, &["slice", "too many"]);
    refused(x.fft(-3), kind, &["fft", "axis -3"]);
    refused(x.rfft(()), kind, &["rfft", "at least one"]);
    refused(x.sum().ifft(0), kind, &["ifft", "[]"]);
}

#[test]
fn bad_positions_and_options_are_refused() {
    let x = matrix();
    refused(x.slice(2), ErrorKind::Index, &["slice", "index 2", "length 2"]);
    refused(x.slice(..=usize::MAX), ErrorKind::Index, &["slice", "length 2"]);
    refused(x.slice_axis(1, Slice::range(2, 1)), ErrorKind::Index, &["slice_axis"]);
    refused(x.slice(Slice::step(.., 0)), ErrorKind::Argument, &["slice", "step"]);
    refused(x.fft(FftAxes::new(0).lengths([2, 2])), ErrorKind::Argument, &["fft"]);
    assert_close(&x.slice(Slice::step(.., isize::MIN)), elements(&x.slice(1)), 0.0);
}

#[test]
fn bad_types_are_refused() {
    let (x, kind) = (matrix(), ErrorKind::Type);
    let z = x.cis();
    refused(z.relu(), kind, &["relu", "C128", "re()"]);
    refused(z.lt(1.0), kind, &["lt", "C128"]);
    refused(z.max(), kind, &["max", "no order"]);
    refused(z.rfft(0), kind, &["rfft", "use fft"]);
    refused(z.cast(DType::F64), kind, &["cast", "imaginary"]);
    refused(x.select(1.0, 2.0), kind, &["select", "Bool", "F64"]);
    refused(&x & &x, kind, &["bitand", "F64"]);
    refused(!&x, kind, &["not", "F64"]);
    refused(x.gather(0, &x), kind, &["gather", "I64"]);
    refused(x.gt(0).matmul(x.gt(0).transpose()), kind, &["matmul", "Bool"]);
    refused(broadcast([&z], |[z]| z.erf() + 1.0), kind, &["erf", "C128"]);
    assert_error(x.to_vec::<f32>().unwrap_err(), kind, &["to_vec", "F64", "F32"]);
}

#[test]
fn a_loss_must_be_a_real_scalar() {
    let (x, shape, ty) = (matrix(), ErrorKind::Shape, ErrorKind::Type);
    for mode in MODES {
        assert_error(mode.grad(|x| x.sin(), &x).unwrap_err(), shape, &["grad", "[2, 3]"]);
        assert_error(mode.grad(|x| x.cis().sum(), &x).unwrap_err(), ty, &["grad", "re()"]);
        assert_error(mode.grad(|x| x.gt(0).sum(), &x).unwrap_err(), ty, &["grad", "I64"]);
        assert_error(mode.grad(|x| x.matmul(x), &x).unwrap_err(), shape, &["matmul"]);
    }
}

#[test]
fn tangents_and_cotangents_must_match_their_arrays() {
    let (x, flat, shape) = (matrix(), matrix().flatten(), ErrorKind::Shape);
    assert_error(jvp(|x| x.sin(), &x, &flat).unwrap_err(), shape, &["jvp", "[6]"]);
    let (_, back) = vjp(|x| x.sin(), &x).unwrap();
    assert_error(back.call(&flat).unwrap_err(), shape, &["pullback", "[6]"]);
    assert_error(back.call(&x.cis()).unwrap_err(), ErrorKind::Type, &["pullback"]);
    let error = jvp(|x| x[0].sin(), &vec![x.clone()], &vec![x.clone(), x]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Structure);
}

#[test]
fn an_absent_device_is_an_error() {
    assert_eq!(Device::cuda(4096).unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!("tpu".parse::<Device>().unwrap_err().kind(), ErrorKind::Argument);
    assert_eq!(Device::fallback_reason().is_some(), Device::best() == Device::cpu());
}

#[test]
#[ignore = "needs a GPU"]
fn only_a_number_joins_another_device() -> Result<()> {
    let (card, kind) = (Device::cuda(0)?, ErrorKind::Device);
    let host = Array::new([1.0, 2.0], [2]);
    let (x, indices) = (host.to(&card), Array::new([0], [1]));
    refused(&x + &host, kind, &["add", "cuda:0", "cpu", "to(&device)"]);
    refused(host.matmul(&x), kind, &["matmul", "cuda:0", "cpu"]);
    refused(x.set_slice(.., &host), kind, &["set_slice", "cuda:0", "cpu"]);
    refused(x.gather(0, indices), kind, &["gather", "cuda:0", "cpu"]);
    let slope = grad(|host| (host.to(&card) * host.sum() * &x).sum(), &host)?;
    assert_eq!((slope.device()?, slope.to_vec::<f64>()?), (Device::cpu(), vec![8.0, 11.0]));
    Ok(())
}

#[test]
fn a_fault_at_run_time_belongs_to_its_descendants_only() {
    let (x, indices) = (vector([1.0, 2.0]), Array::new([0, 2], [2]).to(&device()));
    let parent = &x * 2.0;
    let (faulty, line) = (parent.gather(0, &indices), line!());
    let (child, sibling) = (faulty.exp(), &parent + 1.0);
    assert_eq!(eval(&(sibling.clone(), child.clone())).unwrap_err().kind(), ErrorKind::Index);
    for _ in 0..2 {
        for descendant in [&faulty, &child, &(&child * &sibling)] {
            let error = descendant.to_vec::<f64>().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Index);
            assert_eq!(error.location().unwrap().line(), line);
        }
        assert_close(&sibling, [3.0, 5.0], 0.0);
        assert_close(&parent, [2.0, 4.0], 0.0);
    }
    for mode in MODES {
        let error = mode.grad(|x| x.gather(0, &indices).sum(), &x).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Index);
        assert_close(&mode.grad(|x| x.abs2().sum(), &x).unwrap(), [2.0, 4.0], 0.0);
    }
}

#[test]
fn a_compiled_function_works_again_after_a_bad_index() {
    let pick = compile(|indices: &Array| vector([1.0, 2.0]).gather(0, indices) * 3.0);
    let run = |index: i64| pick.call(&Array::new([index], [1]).to(&device()))?.item::<f64>();
    for _ in 0..3 {
        assert_eq!(run(-3).unwrap_err().kind(), ErrorKind::Index);
        assert_eq!(run(1).unwrap(), 6.0);
    }
}

#[test]
fn a_span_that_is_not_finite_has_no_even_spacing() {
    for (start, end) in [(f64::MIN, f64::MAX), (0.0, f64::INFINITY), (f64::NAN, 1.0)] {
        let spaced = Array::linspace(start, end, 3, DType::F64, &device());
        assert_eq!(spaced.size().unwrap_err().kind(), ErrorKind::Argument);
    }
}

#[test]
fn a_mask_is_not_to_be_cast_to_indices() {
    let (x, kind) = (vector([5.0, 6.0, 7.0]), ErrorKind::Type);
    let mask = x.gt(5.5);
    refused(x.take(0, &mask), kind, &["take", "Bool", "select", "argmax"]);
    refused(x.gather(0, &mask), kind, &["gather", "Bool", "select"]);
    refused(x.scatter_add(0, &mask, 1.0), kind, &["scatter_add", "Bool", "select"]);
    refused(x.slice_at(0, mask.slice(0), 1), kind, &["slice_at", "Bool", "argmax"]);
    refused(x.take(0, 0.1 * &x), kind, &["take", "F64", "round"]);
    assert!(!x.take(0, &mask).size().unwrap_err().message().contains("cast"));
    assert_close(&x.take(0, mask.argmax(0)), [6.0], 0.0);
}

#[test]
fn a_layer_or_a_loss_takes_the_blame_for_its_steps() {
    use nn::{Dense, Embedding, cross_entropy, dropout, logit_cross_entropy};
    let (x, key, index) = (matrix(), Key::new(0), ErrorKind::Index);
    let labels = Array::new([0, 3], [2]).to(&device());
    let words = |name| [name, "class 3", "from 0 to 2"];
    refused(logit_cross_entropy(&x, &labels), index, &words("logit_cross_entropy"));
    refused(cross_entropy(&x, &labels, 1.0), index, &words("cross_entropy"));
    for mode in MODES {
        let (loss, line) = (|x: &Array| logit_cross_entropy(x, &labels), line!());
        let error = compile(|x| mode.grad(loss, x)).call(&x).unwrap_err();
        assert_eq!(error.operation(), Some("logit_cross_entropy"));
        assert_eq!(error.location().unwrap().line(), line);
    }
    let (table, dense) =
        (Embedding { table: x.clone() }, Dense::new(&key, 4, 2, DType::F64, &device()));
    refused(table.apply(&labels), index, &["Embedding::apply", "index 3"]);
    refused(table.apply(&x.gt(0)), ErrorKind::Type, &["Embedding::apply", "Bool"]);
    refused(dense.apply(&x), ErrorKind::Shape, &["Dense::apply", "[2, 3]", "[4, 2]"]);
    let keys = vmap(|_| key.clone(), &x).unwrap();
    refused(dropout(&x, 0.5, &keys), ErrorKind::Shape, &["dropout", "batch"]);
    refused(dense.apply(&x.reshape([5])), ErrorKind::Shape, &["reshape"]);
    refused(x.matmul(&x), ErrorKind::Shape, &["matmul"]);
}

#[test]
fn a_function_that_runs_during_a_layer_keeps_its_own_errors() {
    let lstm = nn::Lstm::new(&Key::new(0), 3, 2, DType::F64, &device());
    let sequence = Opaque::new(Array::clone, |x: &Array| x.matmul(x)).call(&matrix()).unwrap();
    let error = wait(&lstm.apply(&sequence, &lstm.zero_state([])).0).unwrap_err();
    assert_eq!(error.operation(), Some("matmul"));
}

#[test]
fn a_rule_that_cannot_be_transposed_asks_for_the_other() {
    const LINE: u32 = line!() + 3;
    fn halve(x: &Array, rule: fn(Custom<Array, Array>) -> Custom<Array, Array>) -> Result<Array> {
        let function = rule(Custom::new(solver));
        function.call(x)
    }
    fn solver(x: &Array) -> Result<Array> {
        Opaque::new(Array::clone, |x: &Array| 0.5 * x).call(x)
    }
    fn recursive(x: &Array) -> Result<Array> {
        halve(x, |f| f.tangent(|_, seed| recursive(seed)))
    }
    let asks = |error: Error, words: [&str; 2]| {
        let place = error.location().unwrap();
        assert_eq!((error.kind(), place.file(), place.line()), (ErrorKind::Rule, file!(), LINE));
        assert!(words.iter().all(|words| error.message().contains(words)), "{error}");
    };
    let pulls = |x: &Array| halve(x, |f| f.adjoint(|_, seed| solver(seed)));
    let pushes = |x: &Array| halve(x, |f| f.tangent(|_, seed| solver(seed)));
    let x = array([3.0], []);
    for mode in MODES {
        asks(mode.jvp(pulls, &x, &x).unwrap_err(), ["opaque", "add a tangent rule"]);
        asks(mode.grad(|x| halve(x, |f| f), &x).unwrap_err(), ["neither", "give it one"]);
        if mode != Mode::Forward {
            asks(mode.grad(pushes, &x).unwrap_err(), ["opaque", "add an adjoint rule"]);
            asks(mode.grad(recursive, &x).unwrap_err(), ["itself", "add an adjoint rule"]);
        }
        let error = mode.grad(solver, &x).unwrap_err();
        assert_eq!(error.location().unwrap().line(), LINE + 3, "{error}");
    }
    let both = |x: &Array| {
        halve(x, |f| f.tangent(|_, seed| recursive(seed)).adjoint(|_, seed| solver(seed)))
    };
    assert_close(&grad(both, &x).unwrap(), [0.5], 0.0);
    assert_close(&jvp(both, &x, &x).unwrap().1, [1.5], 0.0);
}
