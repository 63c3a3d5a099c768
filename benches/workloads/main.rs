//! Times the workloads as `benches/peers/run.py` times the peers, and prints the same JSON lines.

mod basic;
mod everyday;
mod further;
mod loops;
mod matrices;
mod networks;
mod solvers;
mod workload;

use std::time::Instant;

use clap::Parser;
use dualcast::*;
use serde_json::json;
use workload::{Make, Workload};

/// The parameters, the data, and a training step's velocities.
type Arguments = (Vec<Array>, Vec<Array>, Vec<Array>);
/// The value, the gradients or the new velocities, which equal them, and any new parameters.
type Outcome = (Array, Vec<Array>, Vec<Array>);

const GROUPS: &[(&str, &[(&str, Make)])] = &[
    ("basic", basic::ALL),
    ("everyday", everyday::ALL),
    ("further", further::ALL),
    ("loops", loops::ALL),
    ("matrices", matrices::ALL),
    ("solvers", solvers::ALL),
    ("networks", networks::ALL),
];

/// Slow workloads get fewer calls and bursts, to keep a burst and all of them near these times.
const BURST_SECONDS: f64 = 0.04;
const TOTAL_SECONDS: f64 = 0.6;

#[derive(Parser)]
struct Options {
    /// `cpu` or `cuda`.
    #[arg(default_value = "best")]
    device: Device,
    /// The workloads or groups to run; all of them if none is named.
    #[arg(value_parser = known_names())]
    names: Vec<String>,
    /// Calls `value_and_grad` directly, without `compile`.
    #[arg(long)]
    uncompiled: bool,
    /// Prints each plan and its kernels, instead of timing it.
    #[arg(long)]
    plan: bool,
    /// Times some workloads at two sizes, of which the second is ten times the first.
    #[arg(long)]
    scaling: bool,
    /// Times a wave of 512 × 512 over 1,000 and over 100,000 steps, which need checkpoints.
    #[arg(long)]
    long_wave: bool,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn workloads() -> impl Iterator<Item = (&'static str, &'static str, Make)> {
    GROUPS.iter().flat_map(|&(group, all)| all.iter().map(move |&(name, make)| (group, name, make)))
}

fn known_names() -> Vec<&'static str> {
    GROUPS.iter().map(|&(group, _)| group).chain(workloads().map(|(_, name, _)| name)).collect()
}

struct Measurement {
    first_call_seconds: f64,
    seconds: f64,
    /// The most memory held during one call, over that of the inputs and the gradients.
    peak_ratio: f64,
    /// The number of steps in the plan.
    steps: usize,
    outcome: Outcome,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let (device, gpu) = (&options.device, options.device.cuda_ordinal().is_some());
    if options.scaling {
        return scaling(&options, gpu);
    }
    if options.long_wave {
        return long_wave(device);
    }
    let is_wanted =
        |name: &str| options.names.is_empty() || options.names.iter().any(|wanted| wanted == name);
    for (_, name, make) in
        workloads().filter(|(group, name, _)| is_wanted(group) || is_wanted(name))
    {
        let workload = make(gpu).on(device)?;
        if options.plan {
            let Workload { loss, params, data, .. } = workload;
            let plan = plan(|(p, d)| value_and_grad(|p| loss(p, d), p), &(params, data))?;
            println!("{name}\n{plan}");
            plan.kernels().iter().for_each(|kernel| println!("\n{kernel}"));
            continue;
        }
        let Measurement { first_call_seconds, seconds, peak_ratio, steps, outcome } =
            measure(workload, &options)?;
        let (value, gradients, _) = outcome;
        let squares =
            gradients.iter().map(|gradient| gradient.cast(DType::F64).abs2().sum().item::<f64>());
        let row = json!({
            "workload": name,
            "peer": if options.uncompiled { "dualcast-uncompiled" } else { "dualcast" },
            "device": if gpu { "cuda" } else { "cpu" },
            "seconds": seconds,
            "first_call_seconds": first_call_seconds,
            "value": value.item::<f64>()?,
            "grad_norm": squares.sum::<Result<f64>>()?.sqrt(),
            "peak_ratio": peak_ratio,
            "steps": steps,
        });
        println!("{row}");
    }
    Ok(())
}

fn measure(workload: Workload, options: &Options) -> Result<Measurement> {
    let Workload { loss, params, data, trains } = workload;
    let at_rest: Vec<Array> = params.iter().filter(|_| trains).map(|p| 0.0 * p).collect();
    wait(&at_rest)?;
    let (device, arguments) = (&options.device, (params, data, at_rest));
    let direct = |(params, data, velocities): &Arguments| -> Result<Outcome> {
        let (value, mut slopes) = value_and_grad(|params| loss(params, data), params)?;
        slopes.iter_mut().zip(velocities).for_each(|(slope, velocity)| *slope += 0.9 * velocity);
        let moved = params.iter().zip(&slopes).take(velocities.len()).map(|(p, v)| p - 0.1 * v);
        let moved = moved.collect();
        Ok((value, slopes, moved))
    };
    let compiled = compile(direct);
    let step = || if options.uncompiled { direct(&arguments) } else { compiled.call(&arguments) };
    // A burst is waited for once, as in a training loop.
    let timed = |calls: usize| {
        let start = Instant::now();
        let mut outcome = step()?;
        for _ in 1..calls {
            outcome = step()?;
        }
        wait(&outcome)?;
        Ok(start.elapsed().as_secs_f64() / calls as f64)
    };

    let first_call_seconds = timed(1)?;
    let estimate = timed(1)?.min(timed(1)?);
    let most_calls = if device.cuda_ordinal().is_some() { 20 } else { 1 };
    let calls = ((BURST_SECONDS / estimate) as usize).clamp(1, most_calls);
    let bursts = ((TOTAL_SECONDS / (estimate * calls as f64)) as usize).clamp(5, 15) | 1;
    let mut times: Vec<f64> = (0..bursts).map(|_| timed(calls)).collect::<Result<_>>()?;
    times.sort_by(f64::total_cmp);

    let bytes = |arrays: &[Array]| {
        arrays.iter().map(|a| Ok(a.size()? * a.dtype()?.size())).sum::<Result<usize>>()
    };
    device.reset_peak();
    let outcome = step()?;
    let peak_ratio = device.counters().peak_bytes as f64
        / (bytes(&arguments.leaves())? + bytes(&outcome.1)?) as f64;
    let steps = compiled.plan(&arguments)?.steps();
    Ok(Measurement { first_call_seconds, seconds: times[bursts / 2], peak_ratio, steps, outcome })
}

/// The first call compiles the kernels that the others use.
fn long_wave(device: &Device) -> Result<()> {
    for steps in [1000, 1000, 100_000] {
        let Workload { loss, params, data, .. } = loops::wave(512, steps).on(device)?;
        device.reset_peak();
        let start = Instant::now();
        wait(&value_and_grad(|params| loss(params, &data), &params)?)?;
        let (each, peak) =
            (start.elapsed().as_secs_f64() / steps as f64, device.counters().peak_bytes);
        println!("{}", json!({ "steps": steps, "seconds_a_step": each, "peak_bytes": peak }));
    }
    Ok(())
}

/// The smaller sizes are already beyond the caches, so that both sizes pay for memory alike.
fn scaling(options: &Options, gpu: bool) -> Result<()> {
    let rows = if gpu { 4096 } else { 2048 };
    let cases: [(&str, &dyn Fn(usize) -> Workload); 5] = [
        ("swish", &|times| basic::swish(times * rows * 4096)),
        ("hmlstm", &|times| basic::hmlstm(times * rows, 1024)),
        ("affine_gelu", &|times| basic::affine_gelu(times * rows, 4096)),
        ("rfft_abs", &|times| basic::rfft_abs(times * rows, 4096)),
        ("burgers", &|times| basic::burgers(times * 32)),
    ];
    for (name, make) in cases {
        // Kernels compile once, whatever the size, so neither size should pay for that.
        let [_, small, large] = [2, 1, 10].map(|times| {
            let Measurement { first_call_seconds, seconds, .. } =
                measure(make(times).on(&options.device)?, options)?;
            Ok::<_, Error>((first_call_seconds, seconds))
        });
        let (small, large) = (small?, large?);
        println!(
            "{}",
            json!({ "workload": name, "first_call_ratio": large.0 / small.0, "ratio": large.1 / small.1 })
        );
    }
    Ok(())
}
