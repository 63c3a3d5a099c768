//! Solvers
//!
//! Each makes a function, whose last output is a `DC_I64` that holds a `dc_outcome`. A failure is no
//! error, so that one member of a batch can fail alone: read that output.

use std::ops::ControlFlow;
use std::slice::from_ref;

use dualcast::optim::{Minimum, Stop};
use dualcast::solve::{Outcome, Solution};
use dualcast::{Array, Result, Tree, value_and_grad};

use crate::function::{Function, function};
use crate::handle::dc_function;
use crate::solver_options::dc_solver;
use crate::status::ensure;

/// How a solver ended.
pub type dc_outcome = i32;

/// It met its tolerances.
pub const DC_OUTCOME_SOLVED: dc_outcome = 0;
/// It met them up to its event, and stopped there.
pub const DC_OUTCOME_EVENT: dc_outcome = 1;
/// It ran out of steps.
pub const DC_OUTCOME_EXHAUSTED: dc_outcome = 2;
/// It met NaN, an infinity or a singular matrix that it could not step around.
pub const DC_OUTCOME_NOT_FINITE: dc_outcome = 3;
/// Its step shrank to nothing, or brought no gain.
pub const DC_OUTCOME_STALLED: dc_outcome = 4;
/// Times or bounds that were traced are out of order.
pub const DC_OUTCOME_INVALID: dc_outcome = 5;
/// A callback stopped it.
pub const DC_OUTCOME_INTERRUPTED: dc_outcome = -1;

// A `Status` holds these same codes.
const _: () = assert!(
    Outcome::Solved as dc_outcome == DC_OUTCOME_SOLVED
        && Outcome::Event as dc_outcome == DC_OUTCOME_EVENT
        && Outcome::Exhausted as dc_outcome == DC_OUTCOME_EXHAUSTED
        && Outcome::NotFinite as dc_outcome == DC_OUTCOME_NOT_FINITE
        && Outcome::Stalled as dc_outcome == DC_OUTCOME_STALLED
        && Outcome::Invalid as dc_outcome == DC_OUTCOME_INVALID
);

/// Solves a differential equation, by default with adaptive steps of order 5. Every transform applies.
///
/// `field` maps the time, n states and any further inputs to the n slopes. The new function takes a
/// vector of rising or falling times, the states at the first of them, and the further inputs. It
/// returns the n states with a new first axis for the times, the time at which it ended, and its
/// outcome. All are NaN from a failure on.
///
/// Unless it is `DC_NO_FUNCTION`, `event` maps the inputs of `field` to one real number. The solver
/// stops where that changes its sign, and later times get the states there.
#[unsafe(no_mangle)]
pub extern "C" fn dc_ode(
    field: dc_function,
    event: dc_function,
    options: dc_solver,
) -> dc_function {
    function("dc_ode", || {
        let (field, ode) = (field.get()?, options.of("dc_ode")?.ode);
        let (inputs, states) = (field.inputs, field.outputs);
        ensure!(
            states < inputs,
            Argument,
            "{inputs} inputs cannot hold the time and {states} states"
        );
        let event = (event.id != 0).then(|| event.get()).transpose()?;
        event.iter().try_for_each(|event| event.expect_of("`event`", inputs, 1).map(drop))?;
        Function::new(inputs, states + 2, move |x| {
            let (start, shared) = x[1..].split_at(states);
            let call =
                |f: &Function, t: &Array, y: &[Array]| f.call(&[from_ref(t), y, shared].concat());
            let (slopes, start) = (|t: &Array, y: &Vec<Array>| call(&field, t, y), start.to_vec());
            let Some(event) = &event else {
                let Solution { value, status, .. } = ode.run(slopes, &start, &x[0])?;
                let time = status.succeeded().select(x[0].slice(-1), f64::NAN);
                return Ok((value, time, status).leaves());
            };
            let level = |t: &Array, y: &Vec<Array>| Ok(call(event, t, y)?.remove(0));
            let found = ode.run_until(slopes, level, &start, &x[0])?;
            let (time, states) = found.value;
            Ok((states, time, found.status).leaves())
        })
    })
}

/// Minimises half the sum of the squares of all outputs of `residuals`, in its first `n_parameters`
/// inputs, by Levenberg and Marquardt's method. Every transform applies.
///
/// The new function takes the same inputs, with the start in the parameters' place. It returns the
/// fitted parameters, their standard errors, the covariance of all their elements in order, the loss,
/// and its outcome. All but that are NaN if it failed.
#[unsafe(no_mangle)]
pub extern "C" fn dc_least_squares(
    residuals: dc_function,
    n_parameters: usize,
    options: dc_solver,
) -> dc_function {
    function("dc_least_squares", || {
        let (f, options) = (residuals.get()?, options.of("dc_least_squares")?);
        check_parameters(&f, n_parameters)?;
        let solver = options
            .bounds
            .iter()
            .fold(options.fit.clone(), |fit, [lower, upper]| fit.bounds(lower, upper));
        Function::new(f.inputs, 2 * n_parameters + 3, move |x| {
            let (start, data) = x.split_at(n_parameters);
            let fit =
                solver.minimize(|p: &Vec<Array>| f.call(&[p, data].concat()), &start.to_vec())?;
            Ok((fit.point, fit.standard_errors, fit.covariance, fit.loss, fit.status).leaves())
        })
    })
}

/// Minimises the one output of `loss` in its first `n_parameters` inputs, by L-BFGS. It reads values, so
/// the new function cannot be traced, and its outputs are constants.
///
/// That function takes the same inputs, with the start in the parameters' place. It returns the last
/// parameters that it accepted, the loss there, and its outcome.
#[unsafe(no_mangle)]
pub extern "C" fn dc_lbfgs(
    loss: dc_function,
    n_parameters: usize,
    options: dc_solver,
) -> dc_function {
    function("dc_lbfgs", || {
        let (f, options) = (loss.get()?, options.of("dc_lbfgs")?);
        check_parameters(f.expect_of("`loss`", f.inputs, 1)?, n_parameters)?;
        Function::new(f.inputs, n_parameters + 2, move |x| {
            let constants = x.to_vec().map_leaves(Array::stop_gradient);
            let (start, data) = constants.split_at(n_parameters);
            let loss = |p: &Vec<Array>| Ok(f.call(&[p, data].concat())?.remove(0));
            let watch = |now: &Minimum<Vec<Array>>| match &options.callback {
                Some(callback) => callback(now.iterations, now.loss, &now.point),
                None => ControlFlow::Continue(()),
            };
            let descent = options.lbfgs.callback(watch);
            let descent = options
                .bounds
                .iter()
                .fold(descent, |descent, [lower, upper]| descent.bounds(lower, upper));
            let found = descent.minimize(|p| value_and_grad(loss, p), &start.to_vec())?;
            let outcome = match found.stop {
                Stop::Converged => DC_OUTCOME_SOLVED,
                Stop::Exhausted => DC_OUTCOME_EXHAUSTED,
                Stop::Interrupted => DC_OUTCOME_INTERRUPTED,
                _ => DC_OUTCOME_STALLED,
            };
            Ok((found.point, Array::scalar(found.loss), Array::scalar(i64::from(outcome))).leaves())
        })
    })
}

fn check_parameters(f: &Function, count: usize) -> Result<()> {
    let inputs = f.inputs;
    ensure!(
        (1..=inputs).contains(&count),
        Argument,
        "{count} of {inputs} inputs cannot be the parameters"
    );
    Ok(())
}
