//! Recovers a map of wave speed from recordings of waves that crossed it, by differentiating
//! through every time step of their simulation.
//!
//! `cargo run --release --example waveform_inversion -- [--steps N] [--out FILE]`
//!
//! Built with `--features mpi` and started by `mpirun`, it splits its shots over the ranks.

mod maps;
mod survey;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, value_parser};
use dualcast::optim::{Adam, Optimizer, State};
use dualcast::ranks::World;
use dualcast::*;
use indicatif::{ProgressBar, ProgressStyle};

use survey::Survey;

const RATE: f64 = 0.08;

/// Recovers a map of wave speed from recordings of waves that crossed it.
#[derive(Parser)]
struct Options {
    /// The PNG to write, with the true map on the left and the recovered one on the right
    #[arg(long, value_name = "FILE", default_value = "wave_speed.png")]
    out: PathBuf,
    /// cpu, cuda or cuda:N [default: this rank's card, or else the CPU]
    #[arg(long)]
    device: Option<Device>,
    /// Steps of the optimiser
    #[arg(long, default_value_t = 40)]
    steps: u64,
    /// How many sources fire, each by itself
    #[arg(long, default_value_t = 6, value_parser = value_parser!(u16).range(1..))]
    shots: u16,
    /// Cells along each side of the map
    #[arg(long, default_value_t = 72, value_parser = value_parser!(u16).range(16..=128))]
    size: u16,
}

/// How far the recovered map is from the recordings, and from the true map.
#[cfg_attr(not(test), expect(dead_code, reason = "only the tests read it"))]
struct Outcome {
    loss: f64,
    relative_error: f64,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// How far a map's recordings of the shots from `sources` are from the true map's.
fn misfit(
    survey: &Survey,
    sources: Array,
    truth: &Array,
) -> Result<impl Fn(&Array) -> Result<Array>> {
    let record = |map: &Array, source: &Array| survey.record(&maps::speed(map), source);
    let observed = (sources.clone(), vmap(|source| record(truth, source), &sources)?);
    Ok(move |map: &Array| {
        let each =
            |(source, heard): &(Array, Array)| Ok((record(map, source)? - heard).abs2().sum());
        Ok(vmap(each, &observed)?.sum())
    })
}

fn run(options: &Options) -> Result<Outcome> {
    let world = World::join()?;
    let device = options.device.clone().or_else(|| world.device().ok()).unwrap_or_else(Device::cpu);
    let (size, shots, leads) = (options.size.into(), options.shots.into(), world.rank() == 0);
    let (truth, mut map) = (maps::phantom(size, &device), maps::start(size, &device));
    let say = |line: String| leads.then(|| println!("{line}"));
    let write = |map: &Array| if leads { maps::write(&options.out, &truth, map) } else { Ok(()) };
    // A path that cannot be written should fail now, and not after the descent.
    write(&map)?;

    let (survey, sources) = (Survey::new(size, &device), survey::ring(shots, size, &device));
    say(format!("device: {device} ({})", device.name()));
    say(format!("ranks: {}", world.size()));
    say(format!("map: {size} x {size}, with {shots} shots of {} time steps", survey.pulse.size()?));
    let loss = misfit(&survey, sources.slice(world.share(shots)), &truth)?;

    // Waves hardly sense the absorbing edges, and Adam would magnify the faint slopes there.
    let (adam, unknown) = (Adam::default(), maps::unknown(size, &device));
    let descend = compile(|(map, state): &(Array, State<Adam>)| {
        let (loss, slope) = world.value_and_grad(&loss, map)?;
        let (map, state) = adam.update(map, &unknown.select(slope, 0.0), state, RATE)?;
        Ok((map.clamp(-1.0, 1.0), state, loss))
    });

    let style = ProgressStyle::with_template("{bar:40} step {pos}/{len}  {msg}");
    let progress = if leads { ProgressBar::new(options.steps) } else { ProgressBar::hidden() };
    let progress = progress.with_style(style.map_err(Error::user)?);
    let (start, mut state) = (Instant::now(), adam.init(&map)?);
    for _ in 0..options.steps {
        let loss;
        (map, state, loss) = descend.call(&(map, state))?;
        progress.set_message(format!("loss {:.2e}", loss.item::<f64>()?));
        progress.inc(1);
    }
    progress.finish_and_clear();
    say(format!("time: {:.2?} for {} steps", start.elapsed(), options.steps));

    write(&map)?;
    let relative_error = ((&map - &truth).norm() / truth.norm()).item()?;
    let loss = world.sum(&loss(&map)?)?.item()?;
    say(format!("wrote {}", options.out.display()));
    say(format!("relative error: {relative_error:.3}\nloss: {loss:.6e}"));
    Ok(Outcome { loss, relative_error })
}
