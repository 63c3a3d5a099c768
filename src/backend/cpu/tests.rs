//! Runs hand-built steps, and compares them with plain loops.

use std::cell::Cell;
use std::f64::consts::TAU;
use std::sync::Arc;

use bytemuck::Pod;
use fearless_simd::Level;
use num_complex::Complex64;

use crate::backend::interface::Frame;
use crate::dtype::DType;
use crate::graph::{FftKind, Reduction};
use crate::plan::*;
use crate::scalar::builder::Builder;
use crate::scalar::program::{Id, Output, Program};
use crate::scalar::table::Binary;
use crate::shape::{count, row_major};

thread_local! {
    /// Stands in for the processor's own level.
    pub(super) static LEVEL: Cell<Option<Level>> = const { Cell::new(None) };
}

/// Runs `test` with the vectors that every processor of this kind has, and with each wider sort
/// that this one has.
pub(super) fn at_each_level(test: impl Fn() + Sync) {
    let mut levels = vec![Level::baseline(), Level::new()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(Level::new().as_avx512().and(Level::new().as_avx2()).map(Level::Avx2));
    // With one thread, no task goes to a helper that would keep its own level.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for level in levels {
        pool.install(|| {
            LEVEL.set(Some(level));
            test();
        });
    }
}

/// Runs `step` with one slot for each of `arrays`.
pub(super) fn run<T: Pod>(step: Step, arrays: &mut [&mut Vec<T>]) {
    let bases: Vec<_> = arrays.iter_mut().map(|array| array.as_mut_ptr() as usize).collect();
    let slot = |base| Slot { base, offset: 0, bytes: 0, temporary: false };
    let slots: Vec<_> = (0..bases.len()).map(slot).collect();
    let executable = super::open().prepare(&[step], &slots).unwrap();
    let frame = Frame { slots: &slots, bases: &bases };
    // SAFETY: each test sizes its arrays for its step.
    let outcome = unsafe { executable.run(frame, &mut Default::default()) };
    assert!(outcome.is_ok());
}

pub(super) fn view(slot: SlotId, offset: usize, strides: &[isize]) -> View {
    View { slot, layout: Layout::new(offset as isize, strides) }
}

/// The program whose inputs and outputs all have the type `dtype`.
pub(super) fn program(
    dtype: DType,
    inputs: usize,
    body: impl FnOnce(&Builder, &[Id]) -> Vec<Vec<Id>>,
) -> Arc<Program> {
    let builder = Builder::expanding();
    let parts: Vec<Id> = (0..inputs).flat_map(|index| builder.input(index, dtype)).collect();
    let output = |parts: Vec<Id>| Output { dtype, parts: parts.into() };
    let outputs = body(&builder, &parts).into_iter().map(output).collect();
    Arc::new(builder.finish(&vec![dtype; inputs], outputs).0)
}

/// Small whole numbers, whose sums and products are exact.
fn integers(len: usize, salt: usize) -> Vec<f32> {
    (0..len).map(|i| ((i + salt) * 7919 % 23) as f32 - 11.0).collect()
}

/// Row-major strides that are zero on the axes in the bit set `skipped`.
fn strides_without(dims: &[usize], skipped: usize) -> Vec<isize> {
    let is_kept = |axis: usize| skipped >> axis & 1 == 0;
    let kept: Vec<_> = (0..dims.len()).map(|a| if is_kept(a) { dims[a] } else { 1 }).collect();
    row_major(&kept).iter().enumerate().map(|(a, &s)| if is_kept(a) { s } else { 0 }).collect()
}

#[test]
fn one_kernel_stores_and_reduces_for_every_broadcast_and_set_of_axes() {
    let program = program(DType::F32, 2, |builder, x| {
        let y = (builder.term(x[0]) * (builder.term(x[1]) + 2.0)).0.id;
        vec![vec![y], vec![y, x[0], x[1]], vec![y], vec![y], vec![y]]
    });
    let shapes: [&[usize]; 7] =
        [&[3, 2], &[30001, 2], &[64, 10], &[3, 40000], &[150, 1056], &[70, 9, 3], &[40, 5, 513]];
    for dims in shapes {
        let (len, sets) = (count(dims), 1 << dims.len());
        for (repeated, summed) in (0..sets).flat_map(|r| (1..sets - 1).map(move |s| (r, s))) {
            let [dense, second, kept] = [0, repeated, summed].map(|set| strides_without(dims, set));
            let backwards: Vec<_> = dense.iter().map(|stride| -stride).collect();
            let sink = |view, fate| Sink::new(view, fate);
            let kernel = Kernel {
                dims: dims.into(),
                reduced: (0..dims.len()).map(|axis| summed >> axis & 1 == 1).collect(),
                program: program.clone(),
                sources: [view(0, 0, &dense), view(1, 0, &second)].map(Source::Array).into(),
                sinks: vec![
                    sink(view(0, 0, &dense), SinkKind::Store),
                    sink(view(2, len - 1, &backwards), SinkKind::Store),
                    sink(view(3, 0, &kept), SinkKind::Reduce(Reduction::Sum)),
                    sink(view(4, 0, &kept), SinkKind::Reduce(Reduction::Max)),
                    sink(view(5, 0, &vec![0; dims.len()]), SinkKind::Total(Reduction::Sum)),
                ],
            };
            let (a, b, lowest) = (integers(len, 0), integers(len, 5), vec![f32::MIN; len]);
            let mut actual = [a, b, vec![0.0; 3 * len], vec![0.0; len], lowest, vec![0.0]];
            let mut expected = actual.clone();
            let [a, b, packed, sums, peaks, total] = &mut expected;
            let offset = |at: usize, strides: &[isize]| -> usize {
                (0..dims.len())
                    .map(|a| at / dense[a] as usize % dims[a] * strides[a] as usize)
                    .sum()
            };
            for (at, a) in a.iter_mut().enumerate() {
                let (b, group) = (b[offset(at, &second)], offset(at, &kept));
                let y = *a * (b + 2.0);
                packed[3 * (len - 1 - at)..][..3].copy_from_slice(&[y, *a, b]);
                (*a, peaks[group]) = (y, peaks[group].max(y));
                sums[group] += y;
                total[0] += y;
            }
            run(Step::Kernel(kernel), &mut actual.each_mut());
            assert!(actual == expected, "{dims:?}, repeated {repeated:b}, summed {summed:b}");
        }
    }
}

#[test]
fn a_transposed_operand_is_copied_and_summed_along_either_axis() {
    let (height, width) = (70, 160);
    for summed in [1, 2] {
        let kept = strides_without(&[height, width], summed);
        let kernel = Kernel {
            dims: [height, width][..].into(),
            reduced: [summed == 1, summed == 2][..].into(),
            program: program(DType::F32, 1, |_, x| vec![x.to_vec(); 2]),
            sources: vec![Source::Array(view(0, 0, &[1, height as isize]))],
            sinks: vec![
                Sink::new(view(1, 0, &[width as isize, 1]), SinkKind::Store),
                Sink::new(view(2, 0, &kept), SinkKind::Reduce(Reduction::Sum)),
            ],
        };
        let mut actual = [integers(height * width, 0), vec![0.0; height * width], vec![0.0; width]];
        let mut expected = actual.clone();
        for (row, column) in (0..height * width).map(|at| (at / width, at % width)) {
            expected[1][row * width + column] = expected[0][column * height + row];
            expected[2][if summed == 1 { column } else { row }] +=
                expected[0][column * height + row];
        }
        run(Step::Kernel(kernel), &mut actual.each_mut());
        assert!(actual == expected);
    }
}

#[test]
fn complex_elements_meet_a_number_in_place() {
    let program = program(DType::C64, 2, |builder, x| {
        vec![vec![builder.binary(Binary::Mul, x[1], x[2]), builder.binary(Binary::Add, x[0], x[3])]]
    });
    let kernel = Kernel {
        dims: [1500][..].into(),
        reduced: [false][..].into(),
        program,
        sources: vec![Source::Array(view(0, 0, &[1])), Source::Number(1)],
        sinks: vec![Sink::new(view(0, 0, &[1]), SinkKind::Store)],
    };
    let mut z = integers(3000, 0);
    let expected: Vec<_> = z.chunks(2).flat_map(|z| [z[1] * 2.0, z[0] + 3.0]).collect();
    run(Step::Kernel(kernel), &mut [&mut z, &mut vec![2.0, 3.0]]);
    assert_eq!(z, expected);
}

#[test]
fn a_sum_has_the_same_bits_on_any_number_of_threads() {
    let sum = || {
        let kernel = Kernel {
            dims: [1 << 20][..].into(),
            reduced: [false][..].into(),
            program: program(DType::F64, 1, |_, x| vec![x.to_vec()]),
            sources: vec![Source::Array(view(0, 0, &[1]))],
            sinks: vec![Sink::new(view(1, 0, &[0]), SinkKind::Total(Reduction::Sum))],
        };
        let mut sum = vec![0.0];
        let mut terms = (0..1 << 20).map(|i| f64::from(i).sin()).collect();
        run(Step::Kernel(kernel), &mut [&mut terms, &mut sum]);
        sum[0]
    };
    let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let [one, three, eight] = [1, 3, 8].map(|threads| on(threads).install(sum));
    assert_eq!([one, one], [three, eight]);
    // Σ sin i over 0..n is sin(n / 2)·sin((n − 1) / 2) / sin(1 / 2).
    assert!((one - 524288f64.sin() * 524287.5f64.sin() / 0.5f64.sin()).abs() < 1e-10);
}

#[test]
fn real_transforms_match_the_definition_and_invert_each_other() {
    for (rows, len) in [(1, 1), (2, 2), (3, 4), (1, 6), (5, 7), (4, 70), (3, 64)] {
        let (bins, samples) = (len / 2 + 1, integers(rows * len, 1));
        let samples: Vec<f64> = samples.into_iter().map(f64::from).collect();
        let fft = |kind| {
            let lengths = [rows, len][..].into();
            Step::Fft(Fft { kind, dtype: DType::C128, batch: 1, lengths, input: 0, output: 1 })
        };
        let (mut spectrum, mut back) = (vec![0.0; 2 * rows * bins], vec![0.0; rows * len]);
        run(fft(FftKind::RealToComplex), &mut [&mut samples.clone(), &mut spectrum]);
        for (bin, actual) in bytemuck::cast_slice::<_, Complex64>(&spectrum).iter().enumerate() {
            let turns = |at: usize| {
                (bin / bins * (at / len)) as f64 / rows as f64
                    + (bin % bins * (at % len)) as f64 / len as f64
            };
            let term = |at: usize| samples[at] * Complex64::cis(-TAU * turns(at));
            assert!((actual - (0..rows * len).map(term).sum::<Complex64>()).norm() < 1e-9);
        }
        run(fft(FftKind::ComplexToReal), &mut [&mut spectrum, &mut back]);
        let scale = (rows * len) as f64;
        assert!(back.iter().zip(&samples).all(|(y, x)| (y / scale - x).abs() < 1e-12));
    }
}

#[test]
fn a_single_precision_transform_on_three_axes_turns_an_impulse_into_a_wave() {
    let (lengths, impulse) = ([21, 6, 19], [5, 2, 3]);
    let mut data = vec![0f32; 2 * count(&lengths)];
    data[2 * ((5 * 6 + 2) * 19 + 3)] = 1.0;
    let (kind, dtype) = (FftKind::Inverse, DType::C64);
    let fft = Fft { kind, dtype, batch: 1, lengths: lengths[..].into(), input: 0, output: 0 };
    run(Step::Fft(fft), &mut [&mut data]);
    for (at, z) in data.chunks(2).enumerate() {
        let bin = [at / (6 * 19), at / 19 % 6, at % 19];
        let turns = |axis: usize| (bin[axis] * impulse[axis]) as f64 / lengths[axis] as f64;
        let wave = Complex64::cis(TAU * (0..3).map(turns).sum::<f64>());
        assert!((Complex64::new(z[0].into(), z[1].into()) - wave).norm() < 1e-6);
    }
}

#[test]
fn a_transform_has_the_same_bits_on_any_number_of_threads() {
    let pools = [1, 3, 16].map(|n| rayon::ThreadPoolBuilder::new().num_threads(n).build().unwrap());
    for (batch, lengths) in [(9001, &[3][..]), (1001, &[31]), (3, &[70, 90])] {
        for kind in [FftKind::Forward, FftKind::RealToComplex] {
            let len = 2 * batch * count(lengths);
            let (dtype, lengths) = (DType::C64, lengths.into());
            let step = Step::Fft(Fft { kind, dtype, batch, lengths, input: 0, output: 1 });
            let transform = || {
                let mut arrays = [(0..len).map(|at| (at as f32).sin()).collect(), vec![0.0; len]];
                run(step.clone(), &mut arrays.each_mut());
                arrays
            };
            let [one, others @ ..] = pools.each_ref().map(|pool| pool.install(transform));
            assert!(one[1][0] != 0.0 && others.iter().all(|other| *other == one), "{step:?}");
        }
    }
}

#[test]
fn a_scan_runs_backwards_down_columns() {
    let running = RunningSum {
        dtype: DType::I64,
        outer: 1,
        len: 3,
        inner: 2,
        reverse: true,
        input: 0,
        output: 1,
    };
    let mut sums = vec![0i64; 6];
    run(Step::RunningSum(running), &mut [&mut vec![1, 2, 3, 4, 5, 6], &mut sums]);
    assert_eq!(sums, [9, 12, 8, 10, 5, 6]);
}

#[test]
fn narrower_vectors_give_the_same_kernels_and_transforms() {
    at_each_level(|| {
        a_transposed_operand_is_copied_and_summed_along_either_axis();
        complex_elements_meet_a_number_in_place();
        real_transforms_match_the_definition_and_invert_each_other();
    });
}

#[test]
fn a_zero_beats_an_infinity_in_the_middle_of_a_large_kernel_that_works_in_place() {
    let len = 10_001;
    let kernel = Kernel {
        dims: [len][..].into(),
        reduced: [false][..].into(),
        program: program(DType::F32, 2, |builder, x| {
            let [a, b] = [x[0], x[1]].map(|id| builder.term(id));
            vec![vec![(a + 1.0).0.id], vec![(a.chain(b) + a).0.id]]
        }),
        sources: [0, 1].map(|slot| Source::Array(view(slot, 0, &[1]))).into(),
        sinks: [0, 1].map(|slot| Sink::new(view(slot, 0, &[1]), SinkKind::Store)).into(),
    };
    let (mut a, mut b) = (vec![2f32; len], vec![3f32; len]);
    let mut expected = [vec![3.0; len], vec![8.0; len]];
    (a[5000], b[5000], expected[0][5000], expected[1][5000]) = (0.0, f32::INFINITY, 1.0, 0.0);
    run(Step::Kernel(kernel), &mut [&mut a, &mut b]);
    assert!([a, b] == expected);
}

#[test]
fn room_that_no_machine_has_is_an_error() {
    let error = super::memory::ensure_room(1 << 60, "plan an FFT").unwrap_err();
    assert!(error.to_string().contains("out of memory"), "{error}");
}

#[test]
fn each_task_runs_once_even_in_jobs_within_jobs_and_after_a_panic() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::threads::for_each;

    rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap().install(|| {
        let failing = || for_each(9, |task| if task == 7 { panic!("on purpose") } else { Ok(()) });
        assert!(std::panic::catch_unwind::<_, Result<(), ()>>(failing).is_err());
        assert_eq!(for_each(50, |task| if task % 9 == 8 { Err(task) } else { Ok(()) }), Err(8));
        for tasks in (0..2000).map(|round| 2 + round % 13).chain([70_000]) {
            let runs: Vec<_> = (0..3 * tasks).map(|_| AtomicUsize::new(0)).collect();
            let visit = |at: usize| runs[at].fetch_add(1, Relaxed);
            let inner =
                |task| for_each(3, |part| (visit(3 * task + part) == 0).then_some(()).ok_or(()));
            assert_eq!(for_each(tasks, inner), Ok(()));
            assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
        }
    });
}
