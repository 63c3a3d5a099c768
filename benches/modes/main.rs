//! Compares the modes of differentiation in time and in peak memory, on each device present.
//!
//! Each variant is compiled, and computes the loss and all its gradients. The exception is
//! `forward_one_direction`, which computes the loss and one directional derivative.

#[path = "../workloads/basic.rs"]
#[allow(dead_code, reason = "the other benchmark uses the rest")]
mod basic;
mod loops;
#[path = "../workloads/workload.rs"]
#[allow(dead_code, reason = "the other benchmark uses the rest")]
mod workload;

use std::time::{Duration, Instant};

use criterion::Criterion;
use dualcast::*;
use workload::{Workload, noise};

type Arguments = (Vec<Array>, Vec<Array>);
type Step<'w> = Compiled<'w, Arguments, (Array, Vec<Array>)>;

const WIDTHS: [usize; 8] = [1, 2, 3, 4, 6, 8, 12, 16];

/// One broadcast of `width` arrays, in which every intermediate value depends on all so far.
fn wide(width: usize, len: usize) -> Workload {
    let loss = |params: &[Array], _: &[Array]| {
        let chained = broadcast_slice(params, |x| {
            vec![x[1..].iter().fold(x[0].tanh(), |y, &x| (y * x + x).tanh())]
        })?;
        Ok(chained[0].sum())
    };
    Workload::new(loss, (1..=width as u32).map(|salt| noise(salt, [len])).collect::<Vec<_>>(), [])
}

type Variants = for<'w> fn(&'w Workload) -> Vec<(&'static str, Step<'w>)>;

fn gradient(Workload { loss, .. }: &Workload, mode: Mode) -> Step<'_> {
    compile(move |(p, d): &Arguments| mode.value_and_grad(|p| loss(p, d), p))
}

fn of_loops(workload: &Workload) -> Vec<(&'static str, Step<'_>)> {
    let modes = [("mixed", Mode::Mixed), ("duals", Mode::Forward), ("reversed", Mode::Reverse)];
    modes.map(|(name, mode)| (name, gradient(workload, mode))).into()
}

fn of_formulas(workload @ Workload { loss, .. }: &Workload) -> Vec<(&'static str, Step<'_>)> {
    let gradient = |mode| gradient(workload, mode);
    let along_itself = compile(|(p, d): &Arguments| {
        jvp(|p| loss(p, d), p, p).map(|(value, slope)| (value, vec![slope]))
    });
    vec![
        ("mixed", gradient(Mode::Mixed)),
        ("stored_duals", gradient(Mode::StoredDuals)),
        ("reverse_fused", gradient(Mode::Reverse)),
        ("reverse_unfused", gradient(Mode::Reverse).unfused()),
        ("forward_one_direction", along_itself),
    ]
}

fn compare(
    criterion: &mut Criterion,
    device: &Device,
    case: &str,
    workload: Workload,
    variants: Variants,
) {
    let workload = workload.on(device).expect("the inputs fit the device");
    let arguments = (workload.params.clone(), workload.data.clone());
    for (variant, step) in variants(&workload) {
        let (name, mut has_run) = (format!("{device}/{case}/{variant}"), false);
        let run = |calls: u64| {
            let start = Instant::now();
            (1..calls).try_for_each(|_| step.call(&arguments).map(drop))?;
            wait(&step.call(&arguments)?)?;
            Ok::<_, Error>(start.elapsed())
        };
        criterion.bench_function(&name, |bencher| {
            // The first call compiles, which would spoil Criterion's estimate of how long to run.
            if !std::mem::replace(&mut has_run, true) {
                run(1).expect("the workload runs");
                device.reset_peak();
            }
            bencher.iter_custom(|calls| run(calls).expect("the workload runs"));
        });
        if has_run {
            println!("peak {name}: {} bytes", device.counters().peak_bytes);
        }
    }
    device.release_memory();
}

/// Both sides run on the CPU, and must end at the same point.
fn compare_descents(criterion: &mut Criterion) {
    let (start, on_arrays) = ([0.3, -0.2], compile(loops::descents));
    let arrays = || on_arrays.call(&Array::new(start, [2]))?.to_vec::<f64>();
    let scalars = || loops::scalar_descents(std::hint::black_box(start));
    let ends = arrays().expect("the descents run").into_iter().zip(scalars());
    ends.for_each(|(ours, theirs)| assert!((ours - theirs).abs() < 1e-9, "{ours} is not {theirs}"));
    criterion.bench_function("descents/arrays", |bencher| bencher.iter(arrays));
    criterion.bench_function("descents/scalar_duals", |bencher| bencher.iter(scalars));
}

fn main() {
    let criterion = &mut Criterion::default()
        .sample_size(10)
        .nresamples(2000)
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .configure_from_args();
    for device in [Ok(Device::cpu()), Device::cuda(0)].into_iter().flatten() {
        let powers = if device == Device::cpu() { [12, 17, 22] } else { [12, 18, 24] };
        let mut formula =
            |case: String, workload| compare(criterion, &device, &case, workload, of_formulas);
        for len in powers.map(|power| 1 << power) {
            formula(format!("swish/{len}"), basic::swish(len));
            formula(format!("hmlstm/{len}"), basic::hmlstm(len / 1024, 1024));
            formula(format!("rfft_abs/{len}"), basic::rfft_abs(len / 4096, 4096));
        }
        for width in WIDTHS {
            formula(format!("width/{width}"), wide(width, 1 << (powers[2] - 2)));
        }
        let members = if device == Device::cpu() { 1 << 10 } else { 1 << 16 };
        for (kind, parameters) in
            loops::KINDS.into_iter().flat_map(|kind| loops::PARAMETERS.map(|n| (kind, n)))
        {
            let workload = loops::oscillators(kind, parameters, members);
            compare(criterion, &device, &format!("{kind}/{parameters}"), workload, of_loops);
        }
    }
    compare_descents(criterion);
}
