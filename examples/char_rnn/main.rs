//! Trains an LSTM to predict the next character of a text, and prints what it writes.
//!
//! `cargo run --release --example char_rnn -- TEXT [--checkpoint FILE]`
//!
//! Run it again to go on from the checkpoint, exactly as if it had not stopped.

mod model;
#[cfg(test)]
mod tests;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use dualcast::nn::LstmState;
use dualcast::optim::{Adam, Optimizer, State};
use dualcast::*;
use indicatif::{ProgressBar, ProgressStyle};

use model::Model;
use text::{LANES, Text};

const RATE: f64 = 0.005;
const STEPS_PER_REPORT: u64 = 250;
const SAMPLE_LENGTH: usize = 300;

/// Trains an LSTM to predict the next character of a text, and prints what it writes.
#[derive(Parser)]
struct Options {
    /// A UTF-8 text file
    text: PathBuf,
    /// Where the run is saved. If the file exists, the run goes on from it
    #[arg(long, value_name = "FILE", default_value = "char_rnn.safetensors")]
    checkpoint: PathBuf,
    /// How many more steps to train. With 0, it only prints a sample
    #[arg(long, default_value_t = 1000)]
    steps: u64,
    /// The width of the LSTM
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    width: u16,
    /// cpu, cuda or cuda:N [default: the best there is]
    #[arg(long)]
    device: Option<Device>,
}

/// All that a checkpoint holds.
#[derive(Tree)]
struct Run {
    /// The character of each token.
    alphabet: Array,
    model: Model,
    optimizer: State<Adam>,
    /// Passes from each window of the text to the next. Gradients do not.
    carried: LstmState,
}

impl Run {
    /// The run that the checkpoint holds, or else a new one.
    fn open(options: &Options, text: &Text, device: &Device) -> Result<Self> {
        let model = Model::new(&Key::new(0), text.alphabet.len(), options.width.into(), device);
        let codes: Vec<i64> = text.alphabet.iter().map(|&letter| letter as i64).collect();
        let fresh = Self {
            alphabet: Array::new(&codes, [codes.len()]),
            optimizer: Adam::default().init(&model)?,
            carried: model.lstm.zero_state([LANES]),
            model,
        };
        if !options.checkpoint.exists() {
            // A path that cannot be written should fail now, and not after training.
            io::save(&options.checkpoint, &fresh)?;
            return Ok(fresh);
        }
        let refuse = |cause: &str| {
            let remedy = "pass the text and --width that made it, or another --checkpoint";
            Error::user(format!("cannot resume: {cause}\n{remedy}"))
        };
        let run = io::load(&options.checkpoint, &fresh).map_err(|error| refuse(error.message()))?;
        if run.alphabet.to_vec::<i64>()? != codes {
            return Err(refuse("the checkpoint knows other characters than the text has"));
        }
        Ok(run)
    }

    /// The run after a step on one window, and the loss before that step.
    fn train(&self, window: &Array, device: &Device) -> Result<(Self, Array)> {
        // The window is on the host until the loss moves it.
        let loss = |model: &Model| model.loss(&window.to(device), &self.carried);
        let ((loss, carried), gradient) = value_and_grad_with_aux(loss, &self.model)?;
        let (model, optimizer) =
            Adam::default().update(&self.model, &gradient, &self.optimizer, RATE)?;
        Ok((Self { alphabet: self.alphabet.clone(), model, optimizer, carried }, loss))
    }
}

fn main() -> ExitCode {
    match train(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", error.message());
            ExitCode::FAILURE
        }
    }
}

fn train(options: &Options) -> Result<()> {
    let device = options.device.clone().unwrap_or_else(Device::best);
    let text = Text::read(&options.text)?;
    let mut run = Run::open(options, &text, &device)?;
    let mut step = run.optimizer.steps().item::<i64>()? as u64;
    let end = step.saturating_add(options.steps);
    println!("device: {device} ({})", device.name());
    println!("text: {} characters of {} kinds", text.tokens.len(), text.alphabet.len());
    println!("starting at step {step}");

    let style = ProgressStyle::with_template("{bar:40} step {pos}/{len}  {msg}");
    let progress = ProgressBar::new(end).with_style(style.map_err(Error::user)?);
    let advance = compile(|(run, window): &(Run, Array)| run.train(window, &device));
    loop {
        let (count, mut total) = (STEPS_PER_REPORT.min(end - step), 0.0);
        for _ in 0..count {
            let loss;
            (run, loss) = advance.call(&(run, text.window(step)))?;
            let bits = loss.item::<f64>()? / std::f64::consts::LN_2;
            (step, total) = (step + 1, total + bits);
            progress.set_message(format!("{bits:.3} bits a character"));
            progress.set_position(step);
        }
        if count > 0 {
            io::save(&options.checkpoint, &run)?;
            let mean = total / count as f64;
            progress.suspend(|| println!("\n== step {step}: {mean:.3} bits a character"));
        }
        let tokens = run.model.sample(text.tokens[0], SAMPLE_LENGTH, &Key::new(step), &device)?;
        progress.suspend(|| println!("{}", text.spell(&tokens)));
        if step == end {
            progress.finish_and_clear();
            println!("\nthe run is in {}", options.checkpoint.display());
            return Ok(());
        }
    }
}
