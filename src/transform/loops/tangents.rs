//! Forward mode through a loop: one loop that carries tangents beside the values.

use super::record::{Operands, repeat};
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Recurrence, Through, places};
use crate::ops::rules::{Derivatives, Mode};
use crate::transform::tape::Tape;
use crate::transform::trace::replay;

/// The results' tangents in each of some directions. `seed` gives an operand's in one direction.
/// It is called again within the body, so a constant that it makes is a constant there.
///
/// The new loop also has all the results of the old one, which lets the planner drop that.
pub(super) fn push(
    recurrence: &Recurrence,
    operands: &[Array],
    mode: Mode,
    directions: usize,
    seed: &dyn Fn(usize, usize) -> Option<Array>,
) -> Result<Vec<Derivatives>> {
    let (carries, sequences) = (recurrence.carries, recurrence.sequence_places());
    let mut extended = Operands::of(recurrence, operands);
    let (mut reach, mut active) = (Vec::new(), vec![false; operands.len()]);
    for direction in 0..directions {
        let seeds: Derivatives = (0..operands.len()).map(|at| seed(direction, at)).collect();
        let given: Vec<bool> = seeds.iter().map(Option::is_some).collect();
        let (inputs, outputs) = recurrence.reached(&given, Through::Derivatives);
        for at in places(&inputs[..sequences.end]) {
            let tangent = seeds[at].clone().unwrap_or_else(|| operands[at].zeros_like());
            let group = if at < carries { &mut extended.carries } else { &mut extended.sequences };
            group.push(tangent.converted_like(operands[at].meta()?));
        }
        active.iter_mut().zip(&inputs).for_each(|(any, own)| *any |= own);
        reach.push((inputs, outputs));
    }

    let results = repeat(&recurrence.control, &extended, |mut step| {
        let mut carried = step.carries.split_off(carries).into_iter();
        let mut sliced = step.sequences.split_off(sequences.len()).into_iter();
        let body = |inputs| replay(&recurrence.body, inputs);
        let (mut next, tape) = Tape::record(mode, &step.all(), &active, body)?;
        let mut stacked = next.split_off(carries);
        for (direction, (inputs, outputs)) in reach.iter().enumerate() {
            let tangent = |at: usize| match at {
                _ if !inputs[at] => None,
                _ if at < carries => carried.next(),
                _ if at < sequences.end => sliced.next(),
                _ => seed(direction, at),
            };
            let tangents = tape.results.fill(tape.push((0..inputs.len()).map(tangent).collect())?);
            for at in places(outputs) {
                if at < carries { &mut next } else { &mut stacked }.push(tangents[at].clone());
            }
        }
        Ok([next, stacked].concat())
    })?;

    let (carried, stacked) = results.split_at(extended.carries.len());
    let mut carried = carried[carries..].iter().cloned();
    let mut stacked = stacked[recurrence.body.outputs.len() - carries..].iter().cloned();
    let direction = |(_, outputs): &(Vec<bool>, Vec<bool>)| {
        let tangent = |at: usize| match at {
            _ if !outputs[at] => None,
            _ if at < carries => carried.next(),
            _ => stacked.next(),
        };
        (0..outputs.len()).map(tangent).collect()
    };
    Ok(reach.iter().map(direction).collect())
}
