//! Takes steps by any method, up to an outcome.

use super::control::{Control, Verdict};
use super::explicit::{DORMAND_PRINCE, RUNGE_KUTTA};
use super::probe::Probe;
use super::{Field, Ode, rosenbrock};
use crate::solve::{Outcome, RUNNING, first_of};
use crate::{Array, Result, Tree, cond, while_loop};

/// One step's start, where the field is `slope`, and its signed length. The times are `F64`.
pub(super) struct Step<'a> {
    pub field: &'a Field,
    pub t: &'a Array,
    pub y: &'a Array,
    pub slope: &'a Array,
    pub length: &'a Array,
    /// Whether any time lies within a step.
    pub interpolates: bool,
}

impl Step<'_> {
    /// The field at `y`, this share of the way through the step.
    pub fn field_at(&self, share: f64, y: &Array) -> Result<Array> {
        self.field.call(&(self.t + share * self.length, y.clone()))
    }
}

/// What a method makes of a step.
pub(super) struct Trial {
    pub y: Array,
    pub slope: Array,
    /// An estimate, and the power of the length that it grows with.
    pub error: Option<(Array, f64)>,
    /// The terms of a [`Piece`] after the first two.
    pub bends: Vec<Array>,
}

/// `Σ weights·terms`, over the weights that are not zero.
pub(super) fn combined(weights: &[f64], terms: &[Array]) -> Array {
    let products = weights.iter().zip(terms).filter(|(weight, _)| **weight != 0.0);
    products.map(|(&weight, term)| weight * term).reduce(|a, b| a + b).expect("some weight counts")
}

/// The states within one step: `a + θ·(b + (1 − θ)·(c + θ·(d + …)))` at the share θ of its length.
#[derive(Tree)]
pub(super) struct Piece {
    pub start: Array,
    pub length: Array,
    terms: Vec<Array>,
}

impl Piece {
    pub fn at(&self, time: &Array) -> Array {
        let share = ((time - &self.start) / &self.length).convert_like(&self.terms[0]);
        let factors = [share.clone(), 1.0 - share];
        let (last, rest) = self.terms.split_last().expect("a piece has terms");
        rest.iter()
            .enumerate()
            .rev()
            .fold(last.clone(), |inner, (at, term)| term + &factors[at % 2] * inner)
    }
}

/// How far the steps have come.
#[derive(Tree)]
pub(super) struct Walk {
    pub t: Array,
    pub y: Array,
    slope: Array,
    /// The last step, if any time lies within one.
    pub piece: Option<Piece>,
    /// The event's function.
    level: Option<Array>,
    /// The next step's, without its sign.
    length: Array,
    /// The largest size that each element has had.
    peak: Array,
    probe: Option<Probe>,
    pub steps: Array,
    pub code: Array,
}

pub(super) struct Stepper<'a> {
    pub control: Control,
    field: &'a Field,
    pub event: Option<&'a Field>,
    interpolates: bool,
    pub end: Array,
}

impl<'a> Stepper<'a> {
    pub fn new(
        options: Ode,
        field: &'a Field,
        event: Option<&'a Field>,
        times: &Array,
    ) -> Result<Self> {
        let (start, end, interpolates) =
            (times.slice(0), times.slice(-1), times.size()? > 2 || event.is_some());
        let span = (&end - &start).stop_gradient();
        let control = Control { options, start, direction: span.sign(), span: span.abs() };
        Ok(Self { control, field, event, interpolates, end })
    }

    pub fn begin(&self, y: &Array, is_ordered: &Array) -> Result<Walk> {
        let at = (self.control.start.clone(), y.clone());
        let (slope, Ode { is_fixed, is_stiff, .. }) =
            (self.field.call(&at)?.stop_gradient(), self.control.options);
        let probe = if is_fixed { None } else { Probe::new(self.field, &self.control.start, y)? };
        let first = self.control.first(&y.stop_gradient(), &slope);
        let length = probe
            .iter()
            .fold(first, |first, probe| first.minimum(self.control.resolved(probe, &0.0.into())));
        let terms = vec![y.zeros_like(); if is_fixed || is_stiff { 4 } else { 5 }];
        let piece = Piece {
            start: self.control.start.clone(),
            length: self.control.direction.clone(),
            terms,
        };
        Ok(Walk {
            t: self.control.start.clone(),
            y: y.clone(),
            slope,
            piece: self.interpolates.then_some(piece),
            level: self
                .event
                .map(|event| Ok::<_, crate::Error>(event.call(&at)?.stop_gradient()))
                .transpose()?,
            length,
            probe,
            peak: y.stop_gradient().abs(),
            steps: Array::scalar(0),
            code: first_of([(!is_ordered, Outcome::Invalid)]),
        })
    }

    /// The field at the start, which depends on all that the states do.
    pub fn first_slope(&self, y: &Array) -> Result<Array> {
        self.field.call(&(self.control.start.clone(), y.clone()))
    }

    /// Steps until it has passed `time`, or has an outcome.
    pub fn pass(&self, from: &Walk, time: &Array) -> Result<Walk> {
        let goes_on = |walk: &Walk| {
            walk.code.eq(RUNNING) & ((time - &walk.t) * &self.control.direction).ge(0.0)
        };
        while_loop(goes_on, |walk| self.step(walk), from)
    }

    fn step(&self, walk: &Walk) -> Result<Walk> {
        let (Walk { t, y, slope, .. }, options) = (walk, self.control.options);
        // The slack keeps rounding from leaving a sliver for one more step.
        let remaining = &self.end - t;
        let is_last = remaining.stop_gradient().abs().le(1.0001 * &walk.length);
        let length = is_last.select(remaining, &self.control.direction * &walk.length);
        // Computed here, the first slope is no further differentiated operand of the loop.
        let first = |_: &Array| self.field.call(&(t.clone(), y.clone()));
        let slope = &cond(&walk.steps.eq(0), first, Array::clone, slope)?;
        let step = Step {
            field: self.field,
            t,
            y,
            slope,
            length: &length,
            interpolates: self.interpolates,
        };
        let trial = match (options.is_stiff, options.is_fixed) {
            (true, _) => rosenbrock::attempt(&step)?,
            (false, true) => RUNGE_KUTTA.attempt(&step)?,
            (false, false) => DORMAND_PRINCE.attempt(&step)?,
        };
        let peak = walk.peak.maximum(trial.y.stop_gradient().abs());
        let Verdict { is_kept, is_finite, next_length } = self.control.judge(&step, &trial, &peak);
        let probe =
            walk.probe.as_ref().map(|probe| probe.advanced(self.field, t, y)).transpose()?;
        // Only the value is cut, so that the steps still move with a jump.
        let next_length = probe.iter().fold(next_length, |next, probe| {
            let longest =
                self.control.resolved(probe, &(t - &self.control.start).stop_gradient().abs());
            next.stop_gradient().minimum(longest) + (&next - next.stop_gradient())
        });

        let reached = (is_last.select(&self.end, t + &length), trial.y.clone());
        let level = self
            .event
            .map(|event| Ok::<_, crate::Error>(event.call(&reached)?.stop_gradient()))
            .transpose()?;
        let (has_crossed, is_level_lost) = match (&walk.level, &level) {
            (Some(old), Some(new)) => ((old.sign() * new).le(0.0) & old.ne(0.0), new.is_nan()),
            _ => (Array::scalar(false), Array::scalar(false)),
        };
        let is_stuck = match options.is_fixed {
            true => !&is_kept | (t + &length).eq(t),
            false => {
                next_length.le(4.0 * f64::EPSILON * t.stop_gradient().abs() + f64::MIN_POSITIVE)
            }
        };
        let steps = &walk.steps + 1;
        let code = first_of([
            (&is_kept & is_level_lost, Outcome::NotFinite),
            (&is_kept & has_crossed, Outcome::Event),
            (&is_kept & is_last, Outcome::Solved),
            (&is_stuck & !is_finite, Outcome::NotFinite),
            (is_stuck, Outcome::Stalled),
            (steps.ge(options.max_steps), Outcome::Exhausted),
        ]);

        let terms = [vec![y.clone(), &trial.y - y], trial.bends].concat();
        let piece = self.interpolates.then(|| Piece { start: t.clone(), length, terms });
        let (t, y) = reached;
        let ahead = Walk {
            t,
            y,
            slope: trial.slope,
            piece,
            level,
            length: walk.length.clone(),
            peak,
            probe,
            steps: steps.clone(),
            code: code.clone(),
        };
        let behind = Walk { slope: slope.clone(), ..walk.map_leaves(Array::clone) };
        let chosen = ahead.zip_leaves(&behind, |new, old| is_kept.select(new, old))?;
        Ok(Walk { length: next_length, steps, code, ..chosen })
    }
}
