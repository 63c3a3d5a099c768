//! Compares the modes of differentiation in time and in peak memory, on each device present.
//!
//! Each variant is compiled, and computes the loss and all its gradients. The exception is
//! `forward_one_direction`, which computes the loss and one directional derivative.

#[path = "workloads/basic.rs"]
#[allow(dead_code, reason = "the other benchmark uses the rest")]
mod basic;
#[path = "workloads/workload.rs"]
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

fn variants(Workload { loss, .. }: &Workload) -> [(&'static str, Step<'_>); 5] {
    let gradient =
        |mode: Mode| compile(move |(p, d): &Arguments| mode.value_and_grad(|p| loss(p, d), p));
    let along_itself = compile(|(p, d): &Arguments| {
        jvp(|p| loss(p, d), p, p).map(|(value, slope)| (value, vec![slope]))
    });
    [
        ("mixed", gradient(Mode::Mixed)),
        ("stored_duals", gradient(Mode::StoredDuals)),
        ("reverse_fused", gradient(Mode::Reverse)),
        ("reverse_unfused", gradient(Mode::Reverse).unfused()),
        ("forward_one_direction", along_itself),
    ]
}

fn compare(criterion: &mut Criterion, device: &Device, case: &str, workload: Workload) {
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

fn main() {
    let criterion = &mut Criterion::default()
        .sample_size(10)
        .nresamples(2000)
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .configure_from_args();
    for device in [Ok(Device::cpu()), Device::cuda(0)].into_iter().flatten() {
        let powers = if device == Device::cpu() { [12, 17, 22] } else { [12, 18, 24] };
        for len in powers.map(|power| 1 << power) {
            compare(criterion, &device, &format!("swish/{len}"), basic::swish(len));
            compare(criterion, &device, &format!("hmlstm/{len}"), basic::hmlstm(len / 1024, 1024));
            compare(
                criterion,
                &device,
                &format!("rfft_abs/{len}"),
                basic::rfft_abs(len / 4096, 4096),
            );
        }
        for width in WIDTHS {
            compare(
                criterion,
                &device,
                &format!("width/{width}"),
                wide(width, 1 << (powers[2] - 2)),
            );
        }
    }
}
