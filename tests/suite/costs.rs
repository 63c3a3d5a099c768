//! Ordinary programs whose memory and work must stay in proportion to their data.

mod chains;
mod products;
mod steps;
mod transforms;

use dualcast::*;

/// The instructions that a plan's kernels run over all their positions, and the bytes that it may copy.
fn work(plan: &Plan) -> usize {
    let numbers = |text: &str| -> usize {
        text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<usize>).product()
    };
    let cost = |line: &str| {
        let (_, step) = line.split_once(". ")?;
        let kernel = step.split_once("kernel over").and_then(|x| x.1.split_once("instructions"));
        Some(numbers(kernel.or(step.split_once("bytes"))?.0))
    };
    plan.to_string().lines().filter_map(cost).sum()
}
