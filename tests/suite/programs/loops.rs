//! Loops and branches as steps, each in two forms: the library's, and unrolled.

use std::sync::Arc;

use dualcast::*;

use super::bodies::{Body, within};
use super::dice::Dice;
use super::kinds::Takes::Any;
use super::kinds::{self, Kind, kind};
use super::program::{Flow, Program, block};
use super::propose::{Proposer, Step};
use super::scale::Scale;

/// The most loops and branches that lie within each other.
const MAX_NESTING: usize = 3;

pub fn loops() -> Vec<Kind> {
    vec![
        kind("scan", Any, scan_step),
        kind("iterate", Any, iterate_step),
        kind("while_loop", Any, while_step),
        kind("cond", Any, cond_step),
        kind("vmap of a loop", Any, vmap_step),
    ]
}

pub fn draw(dice: &mut Dice) -> &'static Kind {
    kinds::named(dice.pick(&[
        "scan",
        "scan",
        "iterate",
        "while_loop",
        "while_loop",
        "cond",
        "vmap of a loop",
    ]))
}

/// A counter, and then the other carries.
type State = Vec<Array>;

/// What a body sees, by the numbers of the values around it. Its inputs are the captured values, a
/// slice of each sequence, and the [`State`].
#[derive(Clone, Debug)]
struct Frame {
    steps: usize,
    captured: Vec<usize>,
    /// A value and the axis to go along. Without one, the slices are multiples of the value.
    sequences: Vec<(usize, Option<isize>)>,
    carries: Vec<usize>,
}

impl Frame {
    fn draw(p: &mut Proposer<'_>, sequences: usize) -> Option<Self> {
        if p.scale.nesting == MAX_NESTING {
            return None;
        }
        // The longest are cut into chunks of chunks, with remainders, when memory is short.
        let choices: &[usize] = match p.scale.nesting {
            0 if p.scale.elements <= 1000 => &[0, 1, 2, 2, 3, 3, 4, 5, 5, 6, 7, 11, 19],
            _ => &[0, 1, 2, 2, 2, 3, 3, 3],
        };
        let steps = p.dice.pick(choices);
        let any = |p: &mut Proposer<'_>| p.dice.below(p.values.len());
        let mut captured: Vec<usize> = (0..p.dice.below(3)).map(|_| any(p)).collect();
        captured.extend(p.counter());
        let sequence = |_| {
            let value = any(p);
            let axis = p.shape(value).iter().position(|&len| len >= steps.max(1));
            (value, axis.filter(|_| !p.dice.one_in(3)).map(|axis| axis as isize))
        };
        let sequences = (0..sequences).map(sequence).collect();
        let mut carries: Vec<usize> = (0..p.dice.below(3)).map(|_| any(p)).collect();
        carries.push(p.x);
        Some(Self { steps, captured, sequences, carries })
    }

    fn start(&self, values: &[Array]) -> State {
        let counter = values[self.carries[0]].device().map(|on| Array::zeros([], DType::I64, &on));
        [counter.into()]
            .into_iter()
            .chain(self.carries.iter().map(|&at| values[at].clone()))
            .collect()
    }

    fn sequences(&self, values: &[Array], steps: usize) -> Vec<Array> {
        let one = |&(value, axis): &(usize, Option<isize>)| match (&values[value], axis) {
            (x, Some(axis)) => x.swap_axes(0, axis).slice(..steps),
            (x, None) => {
                let multiples: Vec<Array> = (0..=steps).map(|n| x * (n as f64).cos()).collect();
                Array::stack(&multiples, 0).slice(1..)
            }
        };
        self.sequences.iter().map(one).collect()
    }

    fn inputs(&self, values: &[Array], slices: &[Array], state: &[Array]) -> Vec<Array> {
        self.captured.iter().map(|&at| &values[at]).chain(slices).chain(state).cloned().collect()
    }

    fn first_inputs(&self, values: &[Array]) -> Vec<Array> {
        self.inputs(values, &slices(&self.sequences(values, 1), 0), &self.start(values))
    }

    /// The counter's place among a body's inputs.
    fn counter(&self) -> usize {
        self.captured.len() + self.sequences.len()
    }

    fn body(&self, p: &mut Proposer<'_>, stacked: usize) -> Option<Program> {
        let (scale, inputs) = (p.scale.inner(p.dice), self.first_inputs(p.values));
        Body::grown(p, &scale, &inputs)?.returning(self.counter() + 1..inputs.len(), stacked)
    }

    fn condition(&self, p: &mut Proposer<'_>, level: f64) -> Option<Program> {
        let scale = Scale { steps: p.dice.pick(&[0, 0, 1]), ..p.scale.inner(p.dice) };
        Body::grown(p, &scale, &self.first_inputs(p.values))?.testing(self.counter(), level)
    }

    /// The next state, and the values to be stacked.
    fn advance(
        &self,
        body: &Program,
        (values, flow): (&[Array], Flow<'_>),
        slices: &[Array],
        state: &[Array],
    ) -> (State, Vec<Array>) {
        let mut next = body.run(&self.inputs(values, slices, state), flow);
        next.insert(0, &state[0] + 1);
        let stacked = next.split_off(state.len());
        (next, stacked)
    }

    fn holds(
        &self,
        condition: &Program,
        values: &[Array],
        flow: Flow<'_>,
        state: &[Array],
    ) -> Array {
        condition.run(&self.inputs(values, &[], state), flow).remove(0)
    }

    /// A step whose value is one of `count` results, plus some of the others. The rest are unused.
    fn into_step(
        self,
        dice: &mut Dice,
        heading: String,
        programs: &[(&str, &Program)],
        count: usize,
        results: impl Fn(&Self, &[Array], Flow<'_>) -> Result<Vec<Array>> + Send + Sync + 'static,
    ) -> Step {
        let main = count - 1 - dice.below((count - 1).max(1));
        let others: Vec<usize> = (0..count).filter(|&at| at != main && !dice.one_in(3)).collect();
        let listing = |&(name, program): &(&str, &Program)| {
            block(&format!("{name}, with the outputs {:?}", program.outputs), program.listing())
        };
        let heading = format!("result {main} plus the results {others:?} of {heading} in {self:?}");
        let text = block(&heading, programs.iter().map(listing));
        let steps = programs.iter().flat_map(|(_, program)| &program.steps);
        let depth = steps.map(|step| step.depth).max().unwrap_or(0);
        let sliced = self.sequences.iter().map(|(value, _)| value);
        let operands = self.captured.iter().chain(sliced).chain(&self.carries).copied().collect();
        let apply = move |values: &[Array], flow: Flow<'_>| {
            let total = |all: Vec<Array>| {
                let add = |sum: Array, &at: &usize| 0.5 * within(&all[at], &sum) + sum;
                others.iter().fold(all[main].clone(), add)
            };
            results(&self, values, flow).map(total).into()
        };
        Step { text, apply: Arc::new(apply), operands, depth }
    }
}

fn slices(sequences: &[Array], index: usize) -> Vec<Array> {
    sequences.iter().map(|xs| xs.slice(index)).collect()
}

/// The body's last `count` outputs, from the rows of them that its runs gave.
fn stacked(
    body: &Program,
    count: usize,
    rows: &[Vec<Array>],
    beside: &Array,
) -> Result<Vec<Array>> {
    let like = body.arrays(&body.outputs[body.outputs.len() - count..]);
    let column = |(at, like): (usize, &Array)| match rows {
        [] => Ok(Array::zeros([&[0], like.shape()?].concat(), like.dtype()?, &beside.device()?)),
        _ => Ok(Array::stack(&rows.iter().map(|row| row[at].clone()).collect::<Vec<_>>(), 0)),
    };
    like.iter().enumerate().map(column).collect()
}

fn selected(mask: &Array, then: &[Array], otherwise: &[Array]) -> Vec<Array> {
    then.iter().zip(otherwise).map(|(a, b)| mask.select(a, b)).collect()
}

/// `state` where `is_due`, and elsewhere NaNs and an index out of range. A step or a branch that is
/// not due must leave no trace of those, even if it runs for the other members of a batch.
fn trapped(state: &State, is_due: &Array) -> State {
    let poison = |x: &Array| match x.dtype() {
        Ok(dtype) if dtype.is_float() => x * is_due.select(1.0, f64::NAN),
        _ => x.clone(),
    };
    let mut state: State = state.iter().map(poison).collect();
    state[0] = state[0].reshape([1]).take(0, is_due.select(0, 7));
    state
}

/// Options that must change no result, and their text.
fn options(dice: &mut Dice, steps: usize) -> (Loop, String) {
    let mut options = Loop::default();
    if dice.one_in(2) {
        options = options.memory(dice.pick(&[0, 0, 100, 1000]));
    }
    if dice.one_in(4) {
        options = options.limit(steps + dice.below(2));
    }
    let text = format!("{options:?}");
    if dice.one_in(10) {
        (options.progress(|_| ()), text + " with progress")
    } else {
        (options, text)
    }
}

fn scan_step(p: &mut Proposer<'_>) -> Option<Step> {
    let (sequences, count, is_reversed) = (1 + p.dice.below(2), p.dice.below(3), p.dice.one_in(2));
    let frame = Frame::draw(p, sequences)?;
    let (body, (options, text)) = (frame.body(p, count)?, options(p.dice, frame.steps));
    let (options, name) =
        if is_reversed { (options.reverse(), "reversed scan") } else { (options, "scan") };
    let (shown, results) = (body.clone(), 1 + frame.carries.len() + count);
    let run = move |frame: &Frame, values: &[Array], flow: Flow<'_>| {
        let (mut state, xs) = (frame.start(values), frame.sequences(values, frame.steps));
        let step = |state: &State, slices: &Vec<Array>| {
            frame.advance(&body, (values, flow), slices, state)
        };
        if let Flow::Primitive = flow {
            return options.scan(step, &state, &xs).map(|(state, ys)| [state, ys].concat());
        }
        let mut rows = vec![Vec::new(); frame.steps];
        for done in 0..frame.steps {
            let index = if is_reversed { frame.steps - 1 - done } else { done };
            (state, rows[index]) = step(&state, &slices(&xs, index));
        }
        let ys = stacked(&body, count, &rows, &state[0])?;
        Ok([state, ys].concat())
    };
    Some(frame.into_step(p.dice, format!("{name} by {text}"), &[("body", &shown)], results, run))
}

fn iterate_step(p: &mut Proposer<'_>) -> Option<Step> {
    let frame = Frame::draw(p, 0)?;
    let (body, (options, text)) = (frame.body(p, 0)?, options(p.dice, frame.steps));
    let (shown, results) = (body.clone(), 1 + frame.carries.len());
    let run = move |frame: &Frame, values: &[Array], flow: Flow<'_>| {
        let step = |state: &State| frame.advance(&body, (values, flow), &[], state).0;
        match flow {
            Flow::Primitive => options.iterate(frame.steps, step, &frame.start(values)),
            _ => Ok((0..frame.steps).fold(frame.start(values), |state, _| step(&state))),
        }
    };
    Some(frame.into_step(p.dice, format!("iterate by {text}"), &[("body", &shown)], results, run))
}

/// The counter bounds the steps, so that the loop can be unrolled, and ends on any input.
fn while_step(p: &mut Proposer<'_>) -> Option<Step> {
    let frame = Frame::draw(p, 0)?;
    let level = p.dice.pick(&[-0.5, -0.9, -0.9, -0.98]);
    let (condition, body) = (frame.condition(p, level)?, frame.body(p, 0)?);
    let ((options, text), has_traps) = (options(p.dice, frame.steps), p.dice.one_in(3));
    let (shown, results) = ([condition.clone(), body.clone()], 1 + frame.carries.len());
    let run = move |frame: &Frame, values: &[Array], flow: Flow<'_>| {
        let goes_on =
            |state: &State| state[0].lt(frame.steps) & frame.holds(&condition, values, flow, state);
        let step = |state: &State| frame.advance(&body, (values, flow), &[], state).0;
        let masked = |state: State, _| selected(&goes_on(&state), &step(&state), &state);
        match flow {
            Flow::Primitive if has_traps => {
                let step = |state: &State| step(&trapped(state, &goes_on(state)));
                options.while_loop(goes_on, step, &frame.start(values))
            }
            Flow::Primitive => options.while_loop(goes_on, step, &frame.start(values)),
            _ => Ok((0..frame.steps).fold(frame.start(values), masked)),
        }
    };
    let programs = [("condition", &shown[0]), ("body", &shown[1])];
    let heading = format!("while_loop by {text} (traps: {has_traps})");
    Some(frame.into_step(p.dice, heading, &programs, results, run))
}

fn cond_step(p: &mut Proposer<'_>) -> Option<Step> {
    let frame = Frame { steps: 1, ..Frame::draw(p, 0)? };
    let all = [frame.condition(p, 0.0)?, frame.body(p, 0)?, frame.body(p, 0)?];
    // Only results that are like the arguments are updated in place.
    let (dropped, has_traps) = (p.dice.below(2), p.dice.one_in(3));
    let (shown, results) = (all.clone(), 1 + frame.carries.len() - dropped);
    let run = move |frame: &Frame, values: &[Array], flow: Flow<'_>| {
        let ([condition, first, second], state) = (&all, frame.start(values));
        let mask = frame.holds(condition, values, flow, &state);
        let take = |branch, state: &State| {
            frame.advance(branch, (values, flow), &[], state).0.split_off(dropped)
        };
        match flow {
            Flow::Primitive if has_traps => {
                let otherwise = |x: &State| take(second, &trapped(x, &!&mask));
                cond(&mask, |x| take(first, &trapped(x, &mask)), otherwise, &state)
            }
            Flow::Primitive => cond(&mask, |x| take(first, x), |x| take(second, x), &state),
            _ => Ok(selected(&mask, &take(first, &state), &take(second, &state))),
        }
    };
    let programs = [("condition", &shown[0]), ("then", &shown[1]), ("otherwise", &shown[2])];
    let heading = format!("cond that drops {dropped} of the state (traps: {has_traps})");
    Some(frame.into_step(p.dice, heading, &programs, results, run))
}

/// Maps a program that ends in a loop over the sequences. Unrolled, each member runs alone.
fn vmap_step(p: &mut Proposer<'_>) -> Option<Step> {
    let mut frame = Frame::draw(p, 0).filter(|_| p.scale.nesting + 1 < MAX_NESTING)?;
    frame.steps = p.dice.pick(&[0, 1, 2, 3, 3, 5, 5, 5, 6]);
    let axis = p.axis_where(|len| len >= frame.steps.max(1));
    frame.sequences.push((p.x, axis));
    frame.carries.truncate(1);
    let last =
        Some(kinds::named(p.dice.pick(&["scan", "iterate", "while_loop", "while_loop", "cond"])));
    let scale = Scale { steps: 1 + p.dice.below(2), last, ..p.scale.inner(p.dice) };
    // The member comes last, where a step is most likely to take it from.
    let inputs = |frame: &Frame, values: &[Array], member: &[Array]| {
        frame.inputs(values, &frame.start(values)[1..], member)
    };
    let first = inputs(&frame, p.values, &slices(&frame.sequences(p.values, 1), 0));
    let body = Body::grown(p, &scale, &first)?.returning(0..0, 1)?;
    let shown = body.clone();
    let run = move |frame: &Frame, values: &[Array], flow: Flow<'_>| {
        let batch = frame.sequences(values, frame.steps);
        let one = |member: &Vec<Array>| body.run(&inputs(frame, values, member), flow);
        if let Flow::Primitive = flow {
            return vmap(one, &batch);
        }
        let rows: Vec<_> = (0..frame.steps).map(|index| one(&slices(&batch, index))).collect();
        stacked(&body, 1, &rows, &batch[0])
    };
    Some(frame.into_step(p.dice, "vmap".into(), &[("member", &shown)], 1, run))
}
