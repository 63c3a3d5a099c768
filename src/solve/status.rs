//! How a solver ended, for each member of a batch.

use std::fmt;

use crate::error::{error, on_behalf};
use crate::{Array, Error, ErrorKind, Result, Tree, Unravel, is_transforming};

/// The code of a solver that has no outcome yet.
pub(crate) const RUNNING: i64 = -1;

/// How a solver ended for one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It met its tolerances.
    Solved = 0,
    /// It met them up to its event, and stopped there.
    Event = 1,
    /// It ran out of steps.
    Exhausted = 2,
    /// It met NaN, an infinity or a singular matrix that it could not step around.
    NotFinite = 3,
    /// Its step shrank to nothing, or brought no gain.
    Stalled = 4,
    /// Traced times or bounds are out of order, or a function that must be linear is not.
    Invalid = 5,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Solved => "met its tolerances",
            Self::Event => "stopped at its event",
            Self::Exhausted => "ran out of steps",
            Self::NotFinite => "met NaN, an infinity or a singular matrix",
            Self::Stalled => "stalled: its step shrank to nothing, or brought no gain",
            Self::Invalid => {
                "was given times or bounds out of order, or a function that is not linear"
            }
        })
    }
}

/// The code of the first outcome whose mask holds, or else [`RUNNING`].
pub(crate) fn first_of<const N: usize>(cases: [(Array, Outcome); N]) -> Array {
    let choose = |rest, (holds, outcome): (Array, Outcome)| holds.select(outcome as i64, rest);
    cases.into_iter().rev().fold(Array::scalar(RUNNING), choose)
}

/// An [`Outcome`] for each member. It is a tree, so it can leave any transform.
#[derive(Clone, Debug, Tree)]
pub struct Status {
    pub(crate) code: Array,
}

impl Status {
    /// A mask of the members that were solved, to their end or to their event.
    pub fn succeeded(&self) -> Array {
        self.code.le(Outcome::Event as i64)
    }

    /// Reads the outcomes, in row-major order.
    #[track_caller]
    pub fn outcomes(&self) -> Result<Vec<Outcome>> {
        use Outcome::*;
        let named = |code: i64| {
            let all = [Solved, Event, Exhausted, NotFinite, Stalled, Invalid];
            let found = all.into_iter().find(|&outcome| outcome as i64 == code);
            found.ok_or_else(|| error!(Argument, "{code} is the code of no outcome"))
        };
        self.code.to_vec()?.into_iter().map(named).collect()
    }

    /// Reads the outcomes, and makes the first failure an error of kind [`ErrorKind::Unsolved`].
    #[track_caller]
    pub fn check(&self) -> Result<()> {
        on_behalf("Status::check", || self.first_failure())
    }

    fn first_failure(&self) -> Result<()> {
        let outcomes = self.outcomes()?;
        let mut failures =
            outcomes.iter().enumerate().filter(|(_, o)| **o as i64 > Outcome::Event as i64);
        let Some((member, outcome)) = failures.next() else { return Ok(()) };
        let message = match (outcomes.len(), 1 + failures.count()) {
            (1, _) => format!("the solver {outcome}"),
            (all, failed) => format!(
                "{failed} of {all} members failed; for member {member}, the solver {outcome}"
            ),
        };
        Err(Error::new(ErrorKind::Unsolved, message))
    }

    /// `x`, or NaN for a failure, as is any derivative of it that is used.
    pub(crate) fn spoil(&self, x: &Array) -> Array {
        x * self.succeeded().select(1.0, f64::NAN)
    }
}

/// What a solver found, and how it ended.
#[derive(Clone, Debug, Tree)]
#[non_exhaustive]
pub struct Solution<Y> {
    /// NaN wherever the solver failed.
    pub value: Y,
    /// How it ended.
    pub status: Status,
    /// How many steps it tried, as an `I64`.
    pub steps: Array,
}

impl Solution<Array> {
    pub(super) fn new(value: Array, code: Array, steps: Array) -> Self {
        Self { value, status: Status { code }, steps }
    }

    pub(super) fn unravelled<Y: Tree>(self, unravel: &Unravel<Y>) -> Result<Solution<Y>> {
        let Self { value, status, steps } = self;
        Ok(Solution { value: unravel.call(&value)?, status, steps })
    }
}

impl<Y: Tree> Solution<Y> {
    /// Within a transform the outcome cannot be read, or not without running the solver twice.
    pub(super) fn into_value(self) -> Result<Y> {
        if !is_transforming() {
            crate::eval(&self)?;
            self.status.first_failure()?;
        }
        Ok(self.value)
    }
}
