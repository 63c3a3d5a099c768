//! Running out of memory, passing a limit, and what comes after a failure.

use std::panic::{AssertUnwindSafe, catch_unwind};

use dualcast::*;

use crate::common::*;

#[track_caller]
fn assert_all_is_well() {
    let slope = grad(|x| x.rfft(0).abs2().sum(), &vector([1.0, 2.0, 4.0])).unwrap();
    assert_close(&slope, [10.0, 13.0, 19.0], 1e-14);
}

#[track_caller]
fn assert_out_of_memory<T>(outcome: Result<T>) {
    assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::OutOfMemory));
    assert_all_is_well();
}

#[test]
fn an_absurd_size_is_out_of_memory() {
    // It empties the caches, which would slow the other tests down.
    alone(|| {
        // More bytes than a process can address.
        const LEN: usize = 1 << 26;
        let small = vector([1.0, 2.0]);
        let huge = |x: &Array| x.slice(0).broadcast_to([LEN, LEN]).sin();
        let (column, row) =
            (small.broadcast_to([LEN, 2]), small.unsqueeze(1).broadcast_to([2, LEN]));
        assert_out_of_memory(huge(&small).to_vec::<f64>());
        assert_out_of_memory(eval(&Array::zeros([LEN, LEN], DType::F32, &device())));
        assert_out_of_memory(eval(&column.matmul(row)));
        assert_out_of_memory(eval(&small.fft(FftAxes::new(0).lengths([LEN * LEN / 4]))));
        assert_out_of_memory(grad(|x| huge(x).cumsum(0).abs2().sum(), &small));
        assert_out_of_memory(compile(huge).call(&small));

        let modest = &small * 2.0;
        assert_out_of_memory(eval(&(modest.clone(), huge(&modest))));
        assert_close(&modest, [2.0, 4.0], 0.0);
    });
}

#[test]
fn a_full_device_is_an_error_until_arrays_are_dropped() {
    alone(|| {
        assert_all_is_well();
        let len = if device() == Device::cpu() { 16 << 20 } else { 1 << 30 };
        if device() == Device::cpu() && !cap_address_space(512 << 20) {
            return println!("skipped: this system has no cap on memory");
        }
        let block = |len: usize| Array::ones([len], DType::F32, &device());
        let mut held = Vec::new();
        let (refused, error) = loop {
            assert!(held.len() < 256, "the memory never ran out");
            let next = block(len);
            match wait(&next) {
                Ok(()) => held.push(next),
                Err(error) => break (next, error),
            }
        };
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
        assert!(held.len() >= 3, "only {} blocks fitted", held.len());

        // The pool keeps the dropped blocks, and must give them up for one of another size.
        held.truncate(held.len() - 3);
        wait(&block(2 * len)).unwrap();
        wait(&refused).unwrap();
        assert_eq!(refused.slice(-1).item::<f32>().unwrap(), 1.0);
        assert_all_is_well();
    });
}

#[test]
fn a_plain_loop_that_runs_out_of_memory_is_an_error() {
    alone(|| {
        if device() != Device::cpu() || !cap_address_space(256 << 20) {
            return println!("skipped: this needs a cap on the CPU's memory");
        }
        let x = Array::ones([1 << 20], DType::F32, &device());
        let states = |x: &Array| {
            let states = std::iter::successors(Some(x.clone()), |x| Some(x.roll(0, 1).sin()));
            states.take(6000).collect::<Vec<_>>()
        };
        assert_out_of_memory(eval(&states(&x)));
        assert_out_of_memory(grad(|x| states(x).pop().unwrap().sum(), &x));
        assert_all_is_well();
    });
}

/// Lets the process map only this many more bytes, and says whether it could.
fn cap_address_space(_more: u64) -> bool {
    // Each thread maps a stack and a heap when it starts.
    rayon::broadcast(|_| std::hint::black_box(vec![0_u8; 64]));
    #[cfg(target_os = "linux")]
    rlimit::Resource::AS.set(status("VmSize").unwrap() + _more, rlimit::INFINITY).unwrap();
    cfg!(target_os = "linux")
}

#[test]
fn a_shape_that_overflows_is_refused_at_once() {
    let (x, big) = (vector([1.0]), 1_usize << 40);
    let tall = x.broadcast_to([big, 1]);
    let refused = [
        Array::zeros([usize::MAX], DType::Bool, &device()),
        Array::ones([big, big], DType::F32, &device()),
        Array::zeros([0, big, big], DType::F32, &device()),
        Array::new([0.0; 0], [1 << 32, 1 << 32]),
        Array::arange(usize::MAX, DType::I64, &device()),
        Array::linspace(0.0, 1.0, usize::MAX, DType::F64, &device()),
        Array::eye(big, DType::F32, &device()),
        x.broadcast_to([big, big]),
        x.reshape([big, big]),
        x.fft(FftAxes::new(0).lengths([usize::MAX])),
        x.irfft(usize::MAX, 0),
        &tall + tall.transpose(),
        tall.matmul(tall.transpose()),
        tall.unsqueeze(-1).matmul(tall.reshape([big, 1, 1, 1])),
        tall.gather(1, Array::zeros([1, big], DType::I64, &device())),
        vmap(|member| member + tall.transpose(), &tall).into(),
    ];
    for (case, array) in refused.iter().enumerate() {
        assert_eq!(array.shape().unwrap_err().kind(), ErrorKind::Limit, "case {case}");
    }
}

#[test]
fn an_array_has_up_to_twelve_axes() -> Result<()> {
    let x = noise(1, [2; 12], DType::F64);
    let reversed: Vec<usize> = (0..12).rev().collect();
    for mode in [Mode::Mixed, Mode::Reverse] {
        let slope = mode.grad(|x| (x * x.permute(&reversed)).sum(), &x)?;
        let known = elements(&x);
        let expected: Vec<_> =
            (0..4096_u16).map(|n| 2.0 * known[usize::from(n.reverse_bits() >> 4)]).collect();
        assert_close(&slope, expected, 1e-15);
    }
    for array in [x.unsqueeze(0), Array::zeros([1; 13], DType::F32, &device())] {
        let error = array.shape().unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.message().contains("12 axes"), "{error}");
    }
    Ok(())
}

#[test]
fn transforms_nest_up_to_32_deep() {
    fn nested(depth: usize, x: &Array) -> Result<Array> {
        if depth == 0 { Ok(x.exp()) } else { grad(|x| nested(depth - 1, x), x) }
    }
    let zero = array([0.0], []);
    assert_eq!(nested(33, &zero).unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(nested(usize::MAX, &zero).unwrap_err().kind(), ErrorKind::Limit);
    assert_close(&nested(4, &zero).unwrap(), [1.0], 0.0);

    fn wrapped(depth: usize, x: &Array) -> Result<Array> {
        if depth == 0 { Ok(x.exp()) } else { Ok(vjp(|x| wrapped(depth - 1, x), x)?.0) }
    }
    assert_close(&wrapped(32, &zero).unwrap(), [1.0], 0.0);
}

type Body<'a> = &'a (dyn Fn(&Array) -> Result<Array> + Sync);

const TRANSFORMS: [fn(Body<'_>, &Array) -> Result<Array>; 6] = [
    |f, x| grad(|x| Ok(f(x)?.sum()), x),
    |f, x| Ok(jvp(f, x, x)?.1),
    |f, x| compile(f).call(x),
    |f, x| vmap(f, x),
    |f, x| checkpoint(f, x),
    |f, x| compile(|x: &Array| grad(|x| Ok(vmap(f, x)?.sum()), x)).call(x),
];

#[test]
fn the_next_computation_works_after_a_panic_or_an_error() {
    let x = vector([1.0, 2.0]);
    // More rounds than transforms may nest, in case a failure leaves one open.
    for transform in TRANSFORMS.iter().cycle().take(40) {
        let panics = |_: &Array| std::panic::resume_unwind(Box::new("on purpose"));
        assert!(catch_unwind(AssertUnwindSafe(|| transform(&panics, &x))).is_err());
        let error = transform(&|_| Err(Error::user(std::fmt::Error)), &x).unwrap_err();
        assert_eq!(error.downcast_ref(), Some(&std::fmt::Error));
        assert_all_is_well();
    }
}

#[test]
fn a_compiled_function_whose_trace_panicked_traces_again() {
    let calls = std::sync::atomic::AtomicUsize::new(0);
    let double = compile(|x: &Array| {
        assert!(calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) > 0, "on purpose");
        x * 2.0
    });
    assert!(catch_unwind(AssertUnwindSafe(|| double.call(&vector([1.0])))).is_err());
    assert_close(&double.call(&vector([3.0])).unwrap(), [6.0], 0.0);
}

#[test]
fn a_training_loop_of_10_000_steps_holds_flat_memory() {
    alone(|| {
        let (inputs, truth) = (noise(1, [16, 4], DType::F32), noise(2, [4, 2], DType::F32));
        let targets = inputs.matmul(&truth).tanh();
        let update = |(w, rate): &(Array, Array)| {
            Ok(w - rate * grad(|w| (inputs.matmul(w).tanh() - &targets).abs2().mean(), w)?)
        };
        let compiled = compile(update);
        let mut w = truth.zeros_like();
        assert_flat(10_000, |step| {
            let state = (w.clone(), Array::scalar(1.0 - step as f64 * 1e-5));
            w = if step % 2 == 0 { update(&state) } else { compiled.call(&state) }.unwrap();
        });
        assert_alike(&w, &truth, 1e-4);
    });
}

#[test]
fn results_have_the_same_bits_on_any_number_of_threads() {
    let cpu = |seed, shape: [usize; 2]| noise(seed, shape, DType::F32).to(&Device::cpu());
    let at = (cpu(1, [300, 500]), cpu(2, [500, 70]), cpu(3, [1, 500]));
    let indices = (cpu(4, [300, 1]) * 5.0).cast(DType::I64);
    let loss = |(x, w, b): &(Array, Array, Array)| {
        let y = (x + b).swish();
        let spectrum = y.rfft([0, 1]).abs().mean() + y.flatten().fft(0).abs().mean();
        let rows = y.gather(0, &indices).cumsum(0).sin().mean() + y.max_axes(0).sum();
        y.matmul(w).abs2().mean()
            + y.transpose().matmul(y.slice((.., ..3))).mean()
            + spectrum
            + rows
    };
    let bits = |threads: usize| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let leaves = pool.install(|| value_and_grad(loss, &at)).unwrap().leaves();
        leaves.iter().flat_map(|x| x.to_vec::<f32>().unwrap()).map(f32::to_bits).collect::<Vec<_>>()
    };
    let single = bits(1);
    assert!(single.iter().all(|&bits| f32::from_bits(bits).is_finite()));
    for threads in [2, 3, 8] {
        assert!(bits(threads) == single, "{threads} threads give other bits than one");
    }
}

/// On a card, their addresses take more than the 4,096 bytes that a kernel's arguments may.
#[test]
fn one_formula_may_read_many_arrays() {
    let terms = Vec::from_iter((0..700).map(|n| vector([f64::from(n); 40])));
    let sum = compile(|terms: &Vec<Array>| terms.iter().sum::<Array>());
    for _ in 0..4 {
        assert_close(&sum.call(&terms).unwrap(), [699.0 * 350.0; 40], 0.0);
    }
    assert_close(&Array::stack(&terms, 1).sum_axes(1), [699.0 * 350.0; 40], 0.0);
}
