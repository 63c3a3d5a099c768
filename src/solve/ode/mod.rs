//! Initial value problems: a `scan` over the wanted times, around a `while_loop` of steps.
//!
//! Derivatives go through the steps.

mod control;
mod event;
mod explicit;
mod probe;
mod rosenbrock;
mod stepper;

use self::stepper::{Stepper, Walk};
use super::{Outcome, Solution, Status, check_absolute, check_relative, image_vector, vector_of};
use crate::error::{ensure, on_behalf};
use crate::solve::on_one_rank;
use crate::{Array, DType, ErrorKind, IntoTree, Result, TracedFn, Tree, ravel, scan, vmap};

/// A function of the time and of the state's vector.
type Field = TracedFn<(Array, Array), Array>;

/// Solves `dy/dt = field(t, y)` over a tree of states.
///
/// The default is Dormand and Prince's adaptive method of order 5. The states are differentiable in
/// the start, the times and all that the field captures. Steps are chosen for the states' accuracy,
/// and derivatives come from the same steps.
///
/// ```
/// use dualcast::*;
///
/// let (ode, times) = (solve::Ode::default().tolerances(1e-9, 1e-9), Array::new([0.0, 1.0, 2.0], [3]));
/// let last = |rate: &Array| Ok(ode.solve(|_, y| -rate * y, &Array::scalar(1.0), &times)?.slice(-1));
/// let (y, slope) = value_and_grad(last, &Array::scalar(0.5))?;
/// assert!((y.item::<f64>()? - (-1.0_f64).exp()).abs() < 1e-8);
/// assert!((slope + 2.0 * y).abs().item::<f64>()? < 1e-7);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Ode {
    relative: f64,
    absolute: f64,
    max_steps: usize,
    longest: f64,
    is_fixed: bool,
    is_stiff: bool,
}

impl Default for Ode {
    fn default() -> Self {
        let (relative, absolute, longest) = (1e-6, 1e-9, f64::INFINITY);
        Self { relative, absolute, max_steps: 100_000, longest, is_fixed: false, is_stiff: false }
    }
}

impl Ode {
    /// Keeps each step's estimated error, in the mean square over the elements, within `absolute` plus
    /// `relative` times the element. Unless set, `relative` is 1e-6 and `absolute` 1e-9.
    pub fn tolerances(self, relative: f64, absolute: f64) -> Self {
        Self { relative, absolute, ..self }
    }

    /// The most steps to try, rejected ones included. The default is 100,000.
    pub fn max_steps(self, steps: usize) -> Self {
        Self { max_steps: steps, ..self }
    }

    /// Takes no step longer than this, so as not to pass over a short pulse or a pair of events.
    pub fn longest_step(self, length: f64) -> Self {
        Self { longest: length, is_fixed: false, ..self }
    }

    /// Takes steps of this length, with no control of their error. Unless the problem is
    /// [stiff](Self::stiff), they are the classical Runge-Kutta method's, of order 4.
    pub fn fixed_step(self, length: f64) -> Self {
        Self { longest: length, is_fixed: true, ..self }
    }

    /// Uses Rodas, a linearly implicit method of order 4. Each step forms the field's whole Jacobian by
    /// dual numbers, and factorises it.
    pub fn stiff(self) -> Self {
        Self { is_stiff: true, ..self }
    }

    /// The states at `times`, along a new first axis. The first of those is the time of `start`. The
    /// rest rise or fall from there. Steps end at the last, and pass over the others.
    #[track_caller]
    pub fn solve<Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        field: impl FnMut(&Array, &Y) -> R,
        start: &Y,
        times: &Array,
    ) -> Result<Y> {
        self.on_behalf("Ode::solve", || self.without_event(field, start, times)?.into_value())
    }

    /// [`solve`](Self::solve), with its status. The states before a failure are kept.
    #[track_caller]
    pub fn run<Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        field: impl FnMut(&Array, &Y) -> R,
        start: &Y,
        times: &Array,
    ) -> Result<Solution<Y>> {
        self.on_behalf("Ode::run", || self.without_event(field, start, times))
    }

    /// [`run`](Self::run) until `event`, a real number, changes its sign between the ends of a step.
    ///
    /// The value is the time of that event, or else the last time, and the states. At times beyond the
    /// event, they are the state at the event. Derivatives allow for the event's moving.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (start, times) = ((Array::scalar(5.0), Array::scalar(0.0)), Array::new([0.0, 9.0], [2]));
    /// let fall = |_: &Array, (_, speed): &(Array, Array)| (speed.clone(), Array::scalar(-10.0));
    /// let found = solve::Ode::default().run_until(fall, |_, (height, _)| height.clone(), &start, &times)?;
    /// assert_eq!(found.status.outcomes()?, [solve::Outcome::Event]);
    /// assert!((found.value.0.item::<f64>()? - 1.0).abs() < 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn run_until<Y: Tree, R: IntoTree<Tree = Y>, E: IntoTree<Tree = Array>>(
        self,
        field: impl FnMut(&Array, &Y) -> R,
        event: impl FnOnce(&Array, &Y) -> E,
        start: &Y,
        times: &Array,
    ) -> Result<Solution<(Array, Y)>> {
        on_one_rank("Ode::run_until", || self.on_trees(field, Some(event), start, times))
    }

    /// Explicit steps of a fixed length are the same on all ranks, so their field may communicate.
    #[track_caller]
    fn on_behalf<T>(self, name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.is_fixed && !self.is_stiff {
            on_behalf(name, body)
        } else {
            on_one_rank(name, body)
        }
    }

    fn without_event<Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        field: impl FnMut(&Array, &Y) -> R,
        start: &Y,
        times: &Array,
    ) -> Result<Solution<Y>> {
        let Solution { value: (_, value), status, steps } =
            self.on_trees(field, None::<fn(&Array, &Y) -> Array>, start, times)?;
        Ok(Solution { value, status, steps })
    }

    fn on_trees<Y: Tree, R: IntoTree<Tree = Y>, E: IntoTree<Tree = Array>>(
        self,
        mut field: impl FnMut(&Array, &Y) -> R,
        event: Option<impl FnOnce(&Array, &Y) -> E>,
        start: &Y,
        times: &Array,
    ) -> Result<Solution<(Array, Y)>> {
        let is_ordered = check_times(times)?;
        // The field gets the time as a weak number, which keeps its digits beside any state.
        let time_beside = |y: &Array| Ok::<_, crate::Error>(Array::scalar(0.0).to(&y.device()?));
        let sample = (time_beside(&ravel(start)?.0)?, start.map_leaves(Array::clone));
        let (y, unravel) =
            vector_of(start, &TracedFn::new(|(t, y)| field(t, y), &sample)?.call(&sample)?)?;
        check_relative(self.relative, &y)?;
        check_absolute(self.absolute)?;
        let (length, is_bounded) = (self.longest, self.longest.is_finite() || !self.is_fixed);
        ensure!(length > 0.0 && is_bounded, Argument, "a step must be positive, but is {length}");

        let like = (time_beside(&y)?, y.clone());
        let flat = |(t, y): &(Array, Array)| {
            let y = unravel.call(y)?;
            image_vector(&y, &field(t, &y).into_tree()?)
        };
        let field = TracedFn::new(flat, &like)?;
        let flat = |event| event::flattened(event, &like, &unravel);
        let event = event.map(flat).transpose()?;

        // Time is kept in double precision, so that short steps still add up.
        let times = times.cast(DType::F64).to(&y.device()?);
        let stepper = Stepper::new(self, &field, event.as_ref(), &times)?;
        let Solution { value: (end, states), status, steps } =
            integrate(&stepper, &y, &times, &is_ordered)?;
        let value = (end.convert_like(&like.0), vmap(|state| unravel.call(state), &states)?);
        Ok(Solution { value, status, steps })
    }
}

/// Whether the times are in order. If they can be read, it is an error that they are not.
fn check_times(times: &Array) -> Result<Array> {
    let (shape, dtype) = (times.shape()?, times.dtype()?);
    ensure!(
        shape.len() == 1 && shape[0] >= 2,
        Shape,
        "the times must be a vector of the start's and at least one more, but have shape {shape:?}"
    );
    ensure!(!dtype.is_complex(), Type, "the times must be real, but are {dtype}");
    let times = times.stop_gradient().cast(DType::F64);
    let span = times.slice(-1) - times.slice(0);
    let is_ordered =
        (times.diff(0, 1) * span.sign()).ge(0.0).all() & span.ne(0.0) & span.is_finite();
    match is_ordered.item::<bool>() {
        Err(error) if error.kind() == ErrorKind::Tracing => {}
        read => {
            ensure!(read?, Argument, "the times must be finite and rise or fall, but are {times}")
        }
    }
    Ok(is_ordered)
}

fn integrate(
    stepper: &Stepper<'_>,
    y: &Array,
    times: &Array,
    is_ordered: &Array,
) -> Result<Solution<(Array, Array)>> {
    let (first, later) = (stepper.begin(y, &is_ordered.to(&y.device()?))?, times.slice(1..));
    let (last, mut states) = match &first.piece {
        None => stepper.pass(&first, &stepper.end).map(|last| {
            let states = last.y.unsqueeze(0);
            (last, states)
        })?,
        Some(_) => {
            let visit = |walk: &Walk, time: &Array| {
                let walk = stepper.pass(walk, time)?;
                let state = walk.piece.as_ref().expect("a walk keeps its structure").at(time);
                Ok((walk, state))
            };
            scan(visit, &first, &later)?
        }
    };
    let (status, has_event) =
        (Status { code: last.code.clone() }, last.code.eq(Outcome::Event as i64));
    let is_beyond =
        |end: &Array| ((&later - end) * &stepper.control.direction).gt(0.0).unsqueeze(1);
    let mut end = last.t.clone();
    if let (Some(event), Some(piece)) = (stepper.event, &last.piece) {
        end = has_event.select(event::locate(event, piece, &has_event)?, &end);
        states = is_beyond(&end).select(piece.at(&end), states);
    }
    let is_lost = (is_beyond(&end) | end.eq(&stepper.control.start)) & !status.succeeded();
    // If no step was kept, only the first slope can take NaN to the derivatives.
    let lost = (&states + stepper.first_slope(y)?) * f64::NAN;
    let states = Array::concat(&[y.unsqueeze(0), is_lost.select(lost, states)], 0);
    Ok(Solution { value: (status.spoil(&end), states), status, steps: last.steps })
}
