//! The options of solvers

use std::ffi::c_void;
use std::ops::ControlFlow;
use std::sync::Arc;

use dualcast::optim::{Lbfgs, LeastSquares, Robust};
use dualcast::solve::Ode;
use dualcast::{Array, Result};

use crate::function::{Payload, dc_destructor};
use crate::handle::{self, dc_array};
use crate::registry::{self, Object};
use crate::status::{dc_status, ensure, error, guard, status};
use crate::{argument, array};

/// A handle to the options of a solver, or to the error that kept them from being made.
///
/// The null handle, `DC_SOLVER_DEFAULT`, stands for the defaults. Options are immutable, so a setter
/// returns a new handle. One that a solver has no use for is an error.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct dc_solver {
    /// Opaque. Zero is the null handle.
    pub id: u64,
}

/// A loss that is half a residual's square well below some scale, and grows less beyond it.
pub type dc_robust = i32;

/// Linear beyond the scale.
pub const DC_ROBUST_HUBER: dc_robust = 0;
/// A smooth form of Huber's.
pub const DC_ROBUST_SOFT_L1: dc_robust = 1;
/// Logarithmic beyond the scale.
pub const DC_ROBUST_CAUCHY: dc_robust = 2;

/// Is shown the parameters and the loss after each step, and returns whether to go on. It runs in a
/// scope of its own, and must not be left by `longjmp` or by an exception.
pub type dc_step_callback = Option<
    unsafe extern "C" fn(
        steps: i64,
        loss: f64,
        point: *const dc_array,
        payload: *mut c_void,
    ) -> bool,
>;

/// For `dc_ode`, a step's error stays within `absolute` plus `relative` times the state: 1e-9 and 1e-6
/// unless set. `dc_lbfgs` ends once a step gains at most `relative` times the loss, or no slope is above
/// `absolute`: 0 and 1e-7 unless set. `dc_least_squares` ends once the loss or the parameters change by
/// less than the share `relative`, and ignores `absolute`.
#[unsafe(no_mangle)]
pub extern "C" fn dc_solver_tolerances(
    options: dc_solver,
    relative: f64,
    absolute: f64,
) -> dc_solver {
    setter("dc_solver_tolerances", options, |all| {
        all.ode = all.ode.tolerances(relative, absolute);
        all.fit = all.fit.clone().tolerance(relative);
        all.lbfgs = all.lbfgs.loss_tolerance(relative).tolerance(absolute);
        Ok(None)
    })
}

/// `options` with which a solver gives up after so many steps.
#[unsafe(no_mangle)]
pub extern "C" fn dc_solver_max_steps(options: dc_solver, steps: i64) -> dc_solver {
    setter("dc_solver_max_steps", options, |all| {
        let steps = argument::length(steps, "steps")?;
        (all.ode, all.lbfgs) = (all.ode.max_steps(steps), all.lbfgs.iterations(steps));
        all.fit = all.fit.clone().max_evaluations(steps);
        Ok(None)
    })
}

/// `options` with which `dc_ode` uses an implicit method of order 4, on the field's whole Jacobian.
#[unsafe(no_mangle)]
pub extern "C" fn dc_solver_stiff(options: dc_solver) -> dc_solver {
    for_ode("dc_solver_stiff", options, Ode::stiff)
}

/// `options` with which `dc_ode` takes steps of this length and of order 4, whatever their error.
#[unsafe(no_mangle)]
pub extern "C" fn dc_solver_fixed_step(options: dc_solver, length: f64) -> dc_solver {
    for_ode("dc_solver_fixed_step", options, |ode| ode.fixed_step(length))
}

/// `options` with which `dc_ode` takes no step longer than this.
#[unsafe(no_mangle)]
pub extern "C" fn dc_solver_longest_step(options: dc_solver, length: f64) -> dc_solver {
    for_ode("dc_solver_longest_step", options, |ode| ode.longest_step(length))
}

/// `options` with which `dc_least_squares` gives less weight to residuals beyond `scale`.
#[unsafe(no_mangle)]
pub extern "C" fn dc_solver_robust(options: dc_solver, loss: dc_robust, scale: f64) -> dc_solver {
    setter("dc_solver_robust", options, |all| {
        let losses = [
            (DC_ROBUST_HUBER, Robust::Huber(scale)),
            (DC_ROBUST_SOFT_L1, Robust::SoftL1(scale)),
            (DC_ROBUST_CAUCHY, Robust::Cauchy(scale)),
        ];
        all.fit = all.fit.clone().robust(argument::constant(loss, &losses, "dc_robust")?);
        Ok(Some(&["dc_least_squares"]))
    })
}

/// `options` that keep each of the `n_parameters` parameters of `dc_least_squares` or `dc_lbfgs` within
/// two arrays, which broadcast to it and may be infinite.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_solver_bounds(
    options: dc_solver,
    lower: *const dc_array,
    upper: *const dc_array,
    n_parameters: usize,
) -> dc_solver {
    setter("dc_solver_bounds", options, |all| {
        // SAFETY: the pointer rule.
        let list = |side, name| unsafe { array::list(side, n_parameters, name) };
        all.bounds = Some([list(lower, "lower")?, list(upper, "upper")?]);
        Ok(Some(&["dc_least_squares", "dc_lbfgs"]))
    })
}

/// `options` with which `dc_lbfgs` calls `callback` with `payload`. The destructor is as for
/// `dc_loop_progress`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_solver_callback(
    options: dc_solver,
    callback: dc_step_callback,
    payload: *mut c_void,
    destructor: dc_destructor,
) -> dc_solver {
    let payload = Payload::new(payload, destructor);
    setter("dc_solver_callback", options, |all| {
        let callback = callback.ok_or_else(|| error!(Argument, "`callback` is a null pointer"))?;
        all.callback = Some(Arc::new(move |steps, loss, point| {
            let goes_on = registry::scoped(|| {
                let handle = |leaf: &Array| dc_array::new(crate::element::Value::of(leaf.clone()));
                let point: Vec<dc_array> = point.iter().map(handle).collect();
                // SAFETY: the payload is the callback's own, and lives as long as this closure.
                unsafe { callback(steps as i64, loss, point.as_ptr(), payload.get()) }
            });
            if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        }));
        Ok(Some(&["dc_lbfgs"]))
    })
}

/// `dc_free` for options.
#[unsafe(no_mangle)]
pub extern "C" fn dc_solver_free(options: dc_solver) -> dc_status {
    status("dc_solver_free", || handle::free(options.id))
}

type Watcher = dyn Fn(usize, f64, &[Array]) -> ControlFlow<()> + Send + Sync;
type Solvers = &'static [&'static str];

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub ode: Ode,
    pub fit: LeastSquares,
    pub lbfgs: Lbfgs,
    pub bounds: Option<[Vec<Array>; 2]>,
    pub callback: Option<Arc<Watcher>>,
    /// The setters so far that serve only some solvers.
    special: Vec<(&'static str, Solvers)>,
}

impl dc_solver {
    fn get(self) -> Result<Arc<Options>> {
        if self.id == 0 {
            return Ok(Arc::default());
        }
        match registry::get(self.id)? {
            Object::Solver(options) => Ok(options.downcast().expect("`setter` stored them")),
            other => Err(other.given_for("solver options")),
        }
    }

    pub(crate) fn of(self, solver: &str) -> Result<Arc<Options>> {
        let options = self.get()?;
        for (setter, solvers) in &options.special {
            ensure!(solvers.contains(&solver), Argument, "has no use for {setter}");
        }
        Ok(options)
    }
}

/// The frame of a function that returns options. `change` names the solvers that it serves, unless all.
fn setter(
    name: &'static str,
    options: dc_solver,
    change: impl FnOnce(&mut Options) -> Result<Option<Solvers>>,
) -> dc_solver {
    let changed = guard(name, || {
        let mut all = Options::clone(&*options.get()?);
        let solvers = change(&mut all)?;
        all.special.extend(solvers.map(|solvers| (name, solvers)));
        Ok(Object::Solver(Arc::new(all)))
    });
    dc_solver { id: registry::insert(changed.unwrap_or_else(Object::Failed)) }
}

fn for_ode(name: &'static str, options: dc_solver, change: impl FnOnce(Ode) -> Ode) -> dc_solver {
    setter(name, options, |all| {
        all.ode = change(all.ode);
        Ok(Some(&["dc_ode"]))
    })
}
