//! Fine-tunes a published ResNet-18 on a folder of pictures, with one subfolder for each class.
//!
//! `cargo run --release --example fine_tune -- WEIGHTS FOLDER [--out FILE]`
//!
//! The weights are `model.safetensors` from <https://huggingface.co/timm/resnet18.a1_in1k>.

mod pictures;
mod resnet;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, value_parser};
use dualcast::nn::{CrossEntropy, Dense};
use dualcast::optim::{Adam, Decayed, Optimizer, Schedule, State, batches, clip_by_norm};
use dualcast::*;
use indicatif::{ProgressBar, ProgressStyle};

use pictures::{Pictures, batch};
use resnet::{FEATURES, Trunk};

/// Fine-tunes a published ResNet-18 on a folder of pictures.
#[derive(Parser)]
struct Options {
    /// model.safetensors of timm/resnet18.a1_in1k
    weights: PathBuf,
    /// JPEG or PNG pictures, in one subfolder for each class
    folder: PathBuf,
    /// The tuned network, with the names of timm's but for the classifier, which has a row for each class
    #[arg(long, value_name = "FILE", default_value = "fine_tuned.safetensors")]
    out: PathBuf,
    /// Passes over the pictures
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    epochs: u16,
    /// Pictures in a step
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    batch: u16,
    /// The peak rate of AdamW
    #[arg(long, default_value_t = 5e-4)]
    rate: f64,
    /// The side in pixels that pictures are cut and scaled to
    #[arg(long, default_value_t = 224, value_parser = value_parser!(u32).range(33..=1024))]
    size: u32,
    /// cpu, cuda or cuda:N [default: the best there is]
    #[arg(long)]
    device: Option<Device>,
}

type Model = (Trunk, Dense);

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(accuracy) => {
            println!("held-out accuracy: {:.1}%", 100.0 * accuracy);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Saves after each pass, and returns the last accuracy.
fn run(options: &Options) -> Result<f64> {
    let (device, size) =
        (options.device.clone().unwrap_or_else(Device::best), options.batch.into());
    if options
        .out
        .canonicalize()
        .is_ok_and(|out| options.weights.canonicalize().is_ok_and(|own| own == out))
    {
        return Err(Error::user("--out would replace the published weights: name another file"));
    }
    let [shapes, head, order] = Key::new(0).split();
    let trunk = io::load_part(&options.weights, "", &Trunk::new(&shapes, DType::F32, &device))?;
    let Pictures { classes, training, held_out } = Pictures::read(&options.folder, options.size)?;
    println!("device: {device} ({})", device.name());
    println!(
        "{} pictures to train on and {} held out, of {}",
        training.len(),
        held_out.len(),
        classes.join(", ")
    );

    let steps = usize::from(options.epochs) * training.len().div_ceil(size);
    let schedule = Schedule::constant(options.rate).warm_up(steps / 10).cosine(steps, 0.0);
    let adamw = Decayed::new(Adam::default(), 0.05)?.matrices_only();
    let step = compile(
        |(model, state, (pictures, labels)): &(Model, State<Decayed<Adam>>, (Array, Array))| {
            let loss = |(trunk, head): &Model| {
                let (features, trunk) = trunk.features(pictures, true);
                (
                    CrossEntropy::default()
                        .smoothing(0.1)
                        .of_logits(&head.apply(&features), labels),
                    trunk,
                )
            };
            let ((loss, trunk), gradient) = value_and_grad_with_aux(loss, model)?;
            let (gradient, _) = clip_by_norm(&gradient, 1.0)?;
            Ok((
                loss,
                adamw.update(
                    &(trunk, model.1.clone()),
                    &gradient,
                    state,
                    schedule.at(state.steps()),
                )?,
            ))
        },
    );
    let hits = compile(|((trunk, head), (pictures, labels)): &(Model, (Array, Array))| {
        head.apply(&trunk.features(pictures, false).0).argmax(-1).eq(labels).sum()
    });

    let mut model = (trunk, Dense::new(&head, FEATURES, classes.len(), DType::F32, &device));
    let (mut state, mut accuracy) = (adamw.init(&model)?, 0.0);
    let style = ProgressStyle::with_template("{bar:40} step {pos}/{len}  {msg}");
    let progress = ProgressBar::new(steps as u64).with_style(style.map_err(Error::user)?);
    let numbers = Array::arange(training.len(), DType::I64, &Device::cpu());
    for epoch in 1..=i64::from(options.epochs) {
        for numbers in batches(&order.fold_in(epoch), &numbers, size)? {
            let chosen = numbers.to_vec::<i64>()?.into_iter().map(|at| &training[at as usize]);
            let loss;
            (loss, (model, state)) =
                step.call(&(model, state, batch(chosen, options.size, &device)))?;
            let loss = loss.item::<f64>()?;
            if !loss.is_finite() {
                return Err(Error::user(format!("the loss became {loss}: try a lower --rate")));
            }
            progress.set_message(format!("loss {loss:.3}"));
            progress.inc(1);
        }
        let count = |part: &[_]| {
            hits.call(&(model.clone(), batch(part.iter(), options.size, &device)))?.item::<i64>()
        };
        accuracy =
            held_out.chunks(size).map(count).sum::<Result<i64>>()? as f64 / held_out.len() as f64;
        io::save(&options.out, &by_name(&model, &classes))?;
        progress.suspend(|| {
            println!("pass {epoch}: {:.1}% of the held-out pictures are right", 100.0 * accuracy)
        });
    }
    progress.finish_and_clear();
    println!("wrote {}", options.out.display());
    Ok(accuracy)
}

/// The file's tensors. Each class's name is that of its number.
fn by_name((trunk, head): &Model, classes: &[String]) -> BTreeMap<String, Array> {
    let mut all: BTreeMap<String, Array> =
        trunk.leaf_names().into_iter().zip(trunk.leaves()).collect();
    all.extend([
        ("fc.weight".into(), head.weight.transpose()),
        ("fc.bias".into(), head.bias.clone()),
    ]);
    all.extend(
        classes.iter().zip(0_i64..).map(|(name, at)| (format!("classes.{name}"), at.into())),
    );
    all
}
