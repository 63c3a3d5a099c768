//! Fits a Gaussian process's hyperparameters to noisy samples of a curve, and plots the posterior.
//!
//! `cargo run --release --example gaussian_process -- [--samples N] [--out FILE]`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, value_parser};
use dualcast::optim::Lbfgs;
use dualcast::*;
use plotters::prelude::*;

const NOISE: f64 = 0.2;
const PLOTTED_POINTS: usize = 300;

/// Fits a Gaussian process to noisy samples of a curve.
#[derive(Parser)]
struct Options {
    /// The SVG to write
    #[arg(long, value_name = "FILE", default_value = "gaussian_process.svg")]
    out: PathBuf,
    /// How many samples to fit
    #[arg(long, default_value_t = 120, value_parser = value_parser!(u16).range(4..))]
    samples: u16,
    /// cpu, cuda or cuda:N [default: the best there is]
    #[arg(long)]
    device: Option<Device>,
}

/// The logarithms of the hyperparameters, which therefore need no bounds.
#[derive(Tree)]
struct Process {
    height: Array,
    length: Array,
    noise: Array,
}

impl Process {
    fn covariance(&self, a: &Array, b: &Array) -> Array {
        let distances = (a.unsqueeze(1) - b) / self.length.exp();
        (2.0 * &self.height - 0.5 * distances.abs2()).exp()
    }

    /// The Cholesky factor of the samples' covariance. It is NaN if rounding leaves that indefinite,
    /// which makes the line search step back.
    fn factor(&self, x: &Array) -> Array {
        let noise = (2.0 * &self.noise).exp() * x.ones_like();
        (self.covariance(x, x) + noise.diag_embed(0)).cholesky()
    }

    /// The negative logarithm of the marginal likelihood, up to a constant.
    fn surprise(&self, x: &Array, y: &Array) -> Array {
        let factor = self.factor(x);
        0.5 * factor.solve_lower(y).abs2().sum() + factor.diagonal(0).ln().sum()
    }

    /// The curve's mean and standard deviation at `points`, given the samples.
    fn posterior(&self, x: &Array, y: &Array, points: &Array) -> (Array, Array) {
        let factor = self.factor(x);
        let shares = factor.solve_lower(self.covariance(x, points));
        let variance = (2.0 * &self.height).exp() - shares.abs2().sum_axes(0);
        (factor.solve_lower(y).matmul(shares), variance.relu().sqrt())
    }
}

fn curve(x: &Array) -> Array {
    x.sin() + 0.5 * (2.3 * x).cos()
}

/// The fitted deviation of the noise, and the share of the curve that lies within the plotted band.
struct Outcome {
    noise: f64,
    coverage: f64,
}

fn main() -> ExitCode {
    match fit(&Options::parse()) {
        Ok(Outcome { noise, coverage }) => {
            println!("noise: {noise:.3}, and truly {NOISE}");
            println!("within two deviations: {:.0}% of the curve", 100.0 * coverage);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn fit(options: &Options) -> Result<Outcome> {
    let cannot_write = |cause: &str| Error::user(format!("{}: {cause}", options.out.display()));
    if !options.out.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg")) {
        return Err(cannot_write("the plot is an SVG, so its name must end in .svg"));
    }
    let device = options.device.clone().unwrap_or_else(Device::best);
    println!("device: {device} ({})", device.name());

    // The samples leave a gap in the middle, where the band must widen.
    let ([places, errors], shape) = (Key::new(0).split(), [options.samples.into()]);
    let x = 8.0 * places.uniform(shape, DType::F64, &device) - 4.0;
    let x = &x + x.sign();
    let y = curve(&x) + NOISE * errors.normal(shape, DType::F64, &device);

    let [height, length, noise] = [0.0; 3].map(Array::scalar);
    let slopes = compile(|process: &Process| value_and_grad(|p| p.surprise(&x, &y), process));
    let found =
        Lbfgs::default().minimize(|p| slopes.call(p), &Process { height, length, noise })?;
    let (process, natural) = (&found.point, |log: &Array| log.exp().item::<f64>());
    println!("{:?} after {} steps, at a loss of {:.3}", found.stop, found.iterations, found.loss);
    println!("height: {:.3}\nlength: {:.3}", natural(&process.height)?, natural(&process.length)?);

    let points = Array::linspace(-6.0, 6.0, PLOTTED_POINTS, DType::F64, &device);
    let (truth, (mean, deviation)) = (curve(&points), process.posterior(&x, &y, &points));
    let line = |x: &Array, y: &Array| -> Result<Line> {
        Ok(x.to_vec()?.into_iter().zip(y.to_vec()?).collect())
    };
    let mut band = line(&points, &(&mean + 2.0 * &deviation))?;
    band.extend(line(&points, &(&mean - 2.0 * &deviation))?.into_iter().rev());
    let (lines, mut svg) = ([band, line(&points, &truth)?, line(&points, &mean)?], String::new());
    plot(&mut svg, line(&x, &y)?, lines).map_err(Error::user)?;
    std::fs::write(&options.out, svg).map_err(|error| cannot_write(&error.to_string()))?;
    println!("wrote {}", options.out.display());

    let coverage = (truth - mean).abs().le(2.0 * deviation).mean().item()?;
    Ok(Outcome { noise: natural(&process.noise)?, coverage })
}

type Line = Vec<(f64, f64)>;

fn plot(
    svg: &mut String,
    samples: Line,
    [band, truth, mean]: [Line; 3],
) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
    let page = SVGBackend::with_string(svg, (720, 400)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .caption("The posterior, with a band of two deviations", ("sans-serif", 22))
        .margin(16)
        .x_label_area_size(36)
        .y_label_area_size(48)
        .build_cartesian_2d(-6.0..6.0, -3.0..3.0)?;
    chart.configure_mesh().max_light_lines(0).x_desc("x").y_desc("y").draw()?;

    chart.draw_series([Polygon::new(band, BLUE.mix(0.15))])?;
    chart.draw_series(samples.into_iter().map(|at| Circle::new(at, 2, BLACK.filled())))?;
    for (name, line, colour) in [("true curve", truth, RED), ("mean", mean, BLUE)] {
        let style = colour.stroke_width(2);
        let swatch = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style);
        chart.draw_series(LineSeries::new(line, style))?.label(name).legend(swatch);
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperRight).background_style(WHITE).draw()?;
    page.present()
}

#[test]
fn the_fit_finds_the_noise_and_its_band_holds_the_curve() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (out, device) = (folder.path().join("gp.svg"), Some(Device::cpu()));
    let Outcome { noise, coverage } = fit(&Options { out: out.clone(), samples: 120, device })?;
    assert!((noise / NOISE - 1.0).abs() < 0.2 && coverage > 0.85, "{noise}, {coverage}");
    assert!(std::fs::read_to_string(out)?.contains("true curve"));
    Ok(())
}
