//! Recovers a picture from the magnitudes of its masked Fourier transforms, by gradient descent.
//!
//! `cargo run --release --example phase_retrieval -- [IMAGE] [--out FILE]`
//!
//! The loss is not convex. With only a few pixels, or only a few that are not black, the descent may
//! end in a wrong minimum, and the relative error then says so.

mod drawing;
mod picture;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use dualcast::*;
use indicatif::{ProgressBar, ProgressStyle};

const MASKS: usize = 8;
const RATE: f64 = 0.9;

/// The steps after which `--stages` shows the estimate.
const STAGES: [u64; 2] = [1, 3];

/// Recovers a picture from the magnitudes of its masked Fourier transforms.
#[derive(Parser)]
struct Options {
    /// A PNG or JPEG, which is read as grey [default: a drawing]
    image: Option<PathBuf>,
    /// The PNG to write
    #[arg(long, value_name = "FILE", default_value = "recovered.png")]
    out: PathBuf,
    /// cpu, cuda or cuda:N [default: the best there is]
    #[arg(long)]
    device: Option<Device>,
    /// Steps of gradient descent
    #[arg(long, default_value_t = 100)]
    steps: u64,
    /// Put early estimates to the left of the result
    #[arg(long)]
    stages: bool,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(error) => {
            println!("relative error: {error:.1e}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// What a detector sees behind each mask: magnitudes, without their phases.
fn measure(picture: &Array, masks: &Array) -> Array {
    (masks * picture).rfft(FftAxes::new([-2, -1]).norm(Norm::Ortho)).abs()
}

/// Writes the recovered picture, and returns its relative error.
fn run(options: &Options) -> Result<f64> {
    let device = options.device.clone().unwrap_or_else(Device::best);
    let truth = match &options.image {
        Some(path) => picture::read(path, &options.out)?.to(&device),
        None => drawing::landscape(&device),
    };
    let (height, width) = (truth.shape()?[0], truth.shape()?[1]);
    println!("device: {device} ({})", device.name());
    println!("picture: {width} x {height}");

    let coins = Key::new(0).bernoulli(0.5, [MASKS, height, width], &device);
    let masks = coins.select(1.0, -1.0).cast(DType::F32);
    let measured = measure(&truth, &masks);
    wait(&(masks.clone(), measured.clone()))?;

    let loss = |x: &Array| (measure(x, &masks) - &measured).abs2().sum() / MASKS;
    let descend = compile(|x: &Array| {
        let (loss, slope) = value_and_grad(loss, x)?;
        Ok((x - RATE * slope, loss))
    });

    let style = ProgressStyle::with_template("{bar:40} step {pos}/{len}  {msg}");
    let progress = ProgressBar::new(options.steps).with_style(style.map_err(Error::user)?);
    let (start, mut shown) = (Instant::now(), Vec::new());
    let mut estimate = Array::full([height, width], 0.5, DType::F32, &device);
    for step in 1..=options.steps {
        let loss;
        (estimate, loss) = descend.call(&estimate)?;
        progress.set_message(format!("loss {:.2e}", loss.item::<f64>()?));
        progress.inc(1);
        if options.stages && STAGES.contains(&step) {
            shown.push(estimate.clone());
        }
    }
    progress.finish_and_clear();
    println!("time: {:.2?} for {} steps", start.elapsed(), options.steps);

    // A picture and its negative have the same magnitudes, but only one of them is made of light.
    let estimate = estimate.sum().lt(0.0).select(-&estimate, &estimate);
    shown.push(estimate.clone());
    picture::write(&options.out, &Array::concat(&shown, 1))?;
    println!("wrote {}", options.out.display());

    // The error of a black picture is relative to one grey level.
    ((estimate - &truth).norm() / truth.norm().maximum(1.0 / 255.0)).item()
}
