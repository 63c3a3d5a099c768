//! Fits the rates of a predator and its prey to noisy counts of both, and plots the fit.
//!
//! `cargo run --release --example fit_ode -- [--noise SHARE] [--out FILE]`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use dualcast::optim::LeastSquares;
use dualcast::solve::Ode;
use dualcast::*;
use plotters::prelude::*;

const SPAN: f64 = 10.0;
const OBSERVED_TIMES: usize = 41;
const PLOTTED_TIMES: usize = 401;

/// Fits the rates of a predator and its prey to noisy counts of both.
#[derive(Parser)]
struct Options {
    /// The SVG to write
    #[arg(long, value_name = "FILE", default_value = "fit_ode.svg")]
    out: PathBuf,
    /// The deviation of each count's logarithm
    #[arg(long, value_name = "SHARE", default_value_t = 0.1)]
    noise: f64,
    /// cpu, cuda or cuda:N [default: the best there is]
    #[arg(long)]
    device: Option<Device>,
}

/// Lotka and Volterra's model.
#[derive(Tree)]
struct Rates {
    births: Array,
    hunting: Array,
    deaths: Array,
    feeding: Array,
}

impl Rates {
    fn new(rates: [f64; 4]) -> Self {
        let [births, hunting, deaths, feeding] = rates.map(Array::scalar);
        Self { births, hunting, deaths, feeding }
    }

    /// The prey and the predators at `times`, as two rows. There is one of each at first.
    fn populations(&self, times: &Array) -> Result<Array> {
        let field = |_: &Array, [prey, predators]: &[Array; 2]| {
            [
                prey * (&self.births - &self.hunting * predators),
                predators * (&self.feeding * prey - &self.deaths),
            ]
        };
        let one = times.slice(0).ones_like();
        Ok(Array::stack(
            &Ode::default().tolerances(1e-8, 1e-8).solve(field, &[one.clone(), one], times)?,
            0,
        ))
    }
}

fn main() -> ExitCode {
    match fit(&Options::parse()) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Writes the plot, and returns how far each rate is from the truth, in standard errors.
fn fit(options: &Options) -> Result<Vec<f64>> {
    let cannot_write = |cause: &str| Error::user(format!("{}: {cause}", options.out.display()));
    if !options.out.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg")) {
        return Err(cannot_write("the plot is an SVG, so its name must end in .svg"));
    }
    let device = options.device.clone().unwrap_or_else(Device::best);
    println!("device: {device} ({})", device.name());
    let times = |count| Array::linspace(0.0, SPAN, count, DType::F64, &device);

    let (truth, observed) = (Rates::new([1.5, 1.0, 3.0, 1.0]), times(OBSERVED_TIMES));
    let errors = options.noise * Key::new(0).normal([2, OBSERVED_TIMES], DType::F64, &device);
    let counts = truth.populations(&observed)? * errors.exp();

    let solver = LeastSquares::default().bounds(&Rates::new([0.0; 4]), &Rates::new([10.0; 4]));
    let fit_first = |count: usize, start: &Rates| {
        let (times, counts) = (observed.slice(..count), counts.slice((.., ..count)));
        let fit =
            solver.minimize(|rates| Ok((rates.populations(&times)? / &counts).ln()), start)?;
        fit.status.check().map(|()| fit)
    };
    // Over several cycles, a wrong period is a local minimum. So the first cycle gives the start.
    let rough = fit_first(OBSERVED_TIMES / 3, &Rates::new([1.0; 4]))?;
    let fit = fit_first(OBSERVED_TIMES, &rough.point)?;

    let numbers = |rates: &Rates| ravel(rates)?.0.to_vec::<f64>();
    let (found, errors, true_rates) =
        (numbers(&fit.point)?, numbers(&fit.standard_errors)?, numbers(&truth)?);
    let mut misses = Vec::new();
    for (at, name) in truth.leaf_names().iter().enumerate() {
        println!("{name:>8}: {:.3} ± {:.3}, and truly {}", found[at], errors[at], true_rates[at]);
        misses.push((found[at] - true_rates[at]) / errors[at]);
    }

    let lines = |times: &Array, rows: &Array| -> Result<Vec<Line>> {
        let line = |row: &Array| Ok(times.to_vec()?.into_iter().zip(row.to_vec()?).collect());
        rows.unstack(0)?.iter().map(line).collect()
    };
    let (plotted, mut svg) = (times(PLOTTED_TIMES), String::new());
    let curves = lines(&plotted, &fit.point.populations(&plotted)?)?;
    plot(&mut svg, lines(&observed, &counts)?, curves, counts.max().item()?)
        .map_err(Error::user)?;
    std::fs::write(&options.out, svg).map_err(|error| cannot_write(&error.to_string()))?;
    println!("wrote {}", options.out.display());
    Ok(misses)
}

type Line = Vec<(f64, f64)>;

fn plot(
    svg: &mut String,
    counts: Vec<Line>,
    curves: Vec<Line>,
    most: f64,
) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
    let page = SVGBackend::with_string(svg, (720, 400)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .caption("The counts, and the fitted model", ("sans-serif", 22))
        .margin(16)
        .x_label_area_size(36)
        .y_label_area_size(48)
        .build_cartesian_2d(0.0..SPAN, 0.0..1.2 * most)?;
    chart.configure_mesh().max_light_lines(0).x_desc("time").y_desc("population").draw()?;

    for (((name, colour), counts), curve) in
        [("prey", BLUE), ("predators", RED)].into_iter().zip(counts).zip(curves)
    {
        let style = colour.stroke_width(2);
        let swatch = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style);
        chart.draw_series(counts.into_iter().map(|at| Circle::new(at, 3, colour.filled())))?;
        chart.draw_series(LineSeries::new(curve, style))?.label(name).legend(swatch);
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperRight).background_style(WHITE).draw()?;
    page.present()
}

#[test]
fn the_rates_are_within_three_standard_errors_of_the_truth() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (out, device) = (folder.path().join("fit.svg"), Some(Device::cpu()));
    let misses = fit(&Options { out: out.clone(), noise: 0.1, device })?;
    let worst = misses.iter().fold(0.0, |worst, miss| miss.abs().max(worst));
    assert!((0.1..3.0).contains(&worst), "{misses:?}");
    assert!(std::fs::read_to_string(out)?.contains("predators"));
    Ok(())
}
