//! Solves a differential equation by training a network on its residual, and plots the result.
//!
//! `cargo run --release --example pinn -- [--out FILE]`
//!
//! The equation is a damped oscillator's: u″ + 2δ·u′ + ω²·u = 0 on [0, 1], from u = 1 at rest. The
//! loss holds a second derivative, so its gradient is a third.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use dualcast::nn::Dense;
use dualcast::optim::Lbfgs;
use dualcast::*;
use indicatif::{ProgressBar, ProgressStyle};
use plotters::prelude::*;

/// δ and ω.
const DAMPING: f64 = 2.0;
const FREQUENCY: f64 = 20.0;

const WIDTH: usize = 24;
const TRAINING_TIMES: usize = 64;
const PLOTTED_TIMES: usize = 401;

/// Solves a damped oscillator's equation with a physics-informed neural network.
#[derive(Parser)]
struct Options {
    /// The SVG to write
    #[arg(long, value_name = "FILE", default_value = "pinn.svg")]
    out: PathBuf,
    /// The most steps of L-BFGS
    #[arg(long, default_value_t = 1000)]
    steps: usize,
    /// cpu, cuda or cuda:N [default: the best there is]
    #[arg(long)]
    device: Option<Device>,
}

#[derive(Tree)]
struct Network {
    hidden: [Dense; 2],
    output: Dense,
}

impl Network {
    fn new(device: &Device) -> Self {
        let [a, b, c] = Key::new(0).split();
        let layer = |key, inputs, outputs| Dense::new(key, inputs, outputs, DType::F64, device);
        Self { hidden: [layer(&a, 1, WIDTH), layer(&b, WIDTH, WIDTH)], output: layer(&c, WIDTH, 1) }
    }

    /// u at a column of times. Its form meets both initial conditions, whatever the weights.
    fn solution(&self, t: &Array) -> Array {
        let phase = FREQUENCY * t;
        let features = self.hidden.iter().fold(phase.clone(), |x, layer| layer.apply(&x).sin());
        1.0 + phase.tanh().abs2() * self.output.apply(&features)
    }

    /// The mean squared residual. Each u depends on its own time alone, so the gradient of their
    /// sum holds all their derivatives.
    fn loss(&self, t: &Array) -> Result<Array> {
        let velocity = |t: &Array| grad(|t| self.solution(t).sum(), t);
        let acceleration = grad(|t| Ok(velocity(t)?.sum()), t)?;
        let force = acceleration + 2.0 * DAMPING * velocity(t)?;
        Ok((force / FREQUENCY.powi(2) + self.solution(t)).abs2().mean())
    }
}

fn exact(t: &Array) -> Array {
    let ringing = (FREQUENCY.powi(2) - DAMPING.powi(2)).sqrt();
    (-DAMPING * t).exp() * ((ringing * t).cos() + DAMPING / ringing * (ringing * t).sin())
}

fn main() -> ExitCode {
    match solve(&Options::parse()) {
        Ok(error) => {
            println!("largest error: {error:.1e}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Writes the plot, and returns the largest error in it.
fn solve(options: &Options) -> Result<f64> {
    let cannot_write = |cause: &str| Error::user(format!("{}: {cause}", options.out.display()));
    if !options.out.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg")) {
        return Err(cannot_write("the plot is an SVG, so its name must end in .svg"));
    }
    let device = options.device.clone().unwrap_or_else(Device::best);
    println!("device: {device} ({})", device.name());
    let times = |count| Array::linspace(0.0, 1.0, count, DType::F64, &device).unsqueeze(-1);

    let t = times(TRAINING_TIMES);
    let compiled = compile(|network: &Network| value_and_grad(|network| network.loss(&t), network));
    let style = ProgressStyle::with_template("{spinner} evaluation {pos}  {msg}");
    let progress = ProgressBar::no_length().with_style(style.map_err(Error::user)?);
    let objective = |network: &Network| {
        let (loss, gradient) = compiled.call(network)?;
        progress.set_message(format!("loss {:.2e}", loss.item::<f64>()?));
        progress.inc(1);
        Ok((loss, gradient))
    };
    let (lbfgs, start) = (Lbfgs::default().history(30).iterations(options.steps), Instant::now());
    let found = lbfgs.minimize(objective, &Network::new(&device))?;
    progress.finish_and_clear();
    println!(
        "loss: {:.1e} after {} steps, in {:.2?}",
        found.loss,
        found.iterations,
        start.elapsed()
    );

    let t = times(PLOTTED_TIMES);
    let (learnt, exact) = (found.point.solution(&t), exact(&t));
    let mut svg = String::new();
    plot(&mut svg, [t.to_vec()?, learnt.to_vec()?, exact.to_vec()?]).map_err(Error::user)?;
    std::fs::write(&options.out, svg).map_err(|error| cannot_write(&error.to_string()))?;
    println!("wrote {}", options.out.display());
    (learnt - exact).abs().max().item()
}

fn plot(
    svg: &mut String,
    [t, learnt, exact]: [Vec<f64>; 3],
) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
    let page = SVGBackend::with_string(svg, (720, 400)).into_drawing_area();
    page.fill(&WHITE)?;
    let equation = format!("u″ + {}u′ + {}u = 0", 2.0 * DAMPING, FREQUENCY.powi(2));
    let mut chart = ChartBuilder::on(&page)
        .caption(equation, ("sans-serif", 22))
        .margin(16)
        .x_label_area_size(36)
        .y_label_area_size(48)
        .build_cartesian_2d(0.0..1.0, -1.0..1.1)?;
    chart.configure_mesh().max_light_lines(0).x_desc("t").y_desc("u").draw()?;

    let (band, line) = (RGBColor(160, 200, 240).stroke_width(8), BLACK.stroke_width(2));
    for (name, values, style) in [("exact", exact, band), ("network", learnt, line)] {
        let curve = LineSeries::new(t.iter().copied().zip(values), style);
        let swatch = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style);
        chart.draw_series(curve)?.label(name).legend(swatch);
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperRight).background_style(WHITE).draw()?;
    page.present()
}

#[test]
fn a_short_run_comes_near_the_exact_solution() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let options =
        Options { out: folder.path().join("u.svg"), steps: 100, device: Some(Device::cpu()) };
    assert!(solve(&options)? < 0.02);
    assert!(std::fs::read_to_string(&options.out)?.contains("network"));
    Ok(())
}
