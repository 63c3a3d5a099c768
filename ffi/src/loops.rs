//! Loops and branches
//!
//! Each makes a function, as a transform does, and every transform applies to it. A `step` maps its
//! first inputs, the carries, to their next values. A carry keeps its shape and type, but a weak
//! number takes the type and device of what is added to it. Inputs that are neither carried nor
//! scanned serve every step. They get their gradients, as do arrays that a callback captures.
//!
//! Steps, conditions and branches are traced: their callbacks do not run once for each step, and
//! cannot read values.

use std::ffi::c_void;

use dualcast::{Array, Loop, Result};

use crate::function::{Function, Payload, dc_destructor, function};
use crate::handle::{self, dc_function};
use crate::registry::{self, Object};
use crate::status::{dc_status, ensure, error, guard, status};

/// A handle to the options of a loop, or to the error that kept them from being made.
///
/// The null handle, `DC_LOOP_DEFAULT`, stands for the defaults. Options are immutable, so a setter
/// returns a new handle. A loop copies its options, or carries their error.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct dc_loop {
    /// Opaque. Zero is the null handle.
    pub id: u64,
}

/// Is told how many steps of a loop are `done`. It runs in a scope of its own, and must not be left
/// by `longjmp` or by an exception.
pub type dc_progress = Option<unsafe extern "C" fn(done: i64, payload: *mut c_void)>;

/// Carries a state along the first axis of some sequences, which all have one length there.
///
/// `step` maps `n_carries` carries, one slice of each of `n_sequences` sequences, and any further
/// inputs, to the next carries and any further outputs. The new function takes the first carries,
/// the whole sequences and the further inputs. It returns the last carries, and then the further
/// outputs, each stacked along a new first axis.
#[unsafe(no_mangle)]
pub extern "C" fn dc_scan(
    step: dc_function,
    n_carries: usize,
    n_sequences: usize,
    options: dc_loop,
) -> dc_function {
    function("dc_scan", || {
        let (step, options) = (step.get()?, options.get()?);
        let (inputs, outputs) = (step.inputs, step.outputs);
        ensure!(n_sequences > 0, Argument, "there is no sequence to scan along: use dc_iterate");
        ensure!(
            n_carries.saturating_add(n_sequences) <= inputs,
            Argument,
            "{inputs} inputs cannot hold {n_carries} carries and {n_sequences} sequences"
        );
        ensure!(
            n_carries <= outputs,
            Argument,
            "{outputs} outputs cannot hold {n_carries} carries"
        );
        Function::new(inputs, outputs, move |x| {
            let (init, rest) = x.split_at(n_carries);
            let (sequences, shared) = rest.split_at(n_sequences);
            let step = |carries: &Vec<Array>, slices: &Vec<Array>| {
                let mut next = step.call(&[carries, slices, shared].concat())?;
                let outputs = next.split_off(n_carries);
                Ok((next, outputs))
            };
            let (last, stacked) = options.scan(step, &init.to_vec(), &sequences.to_vec())?;
            Ok([last, stacked].concat())
        })
    })
}

/// Applies `step` so many times. Each of its outputs is a carry. The new function takes the first
/// carries and any further inputs, and returns the last carries.
#[unsafe(no_mangle)]
pub extern "C" fn dc_iterate(steps: i64, step: dc_function, options: dc_loop) -> dc_function {
    function("dc_iterate", || {
        let (steps, step, options) = (step_count(steps)?, step.get()?, options.get()?);
        let n_carries = carry_count(&step)?;
        Function::new(step.inputs, n_carries, move |x| {
            let (init, shared) = x.split_at(n_carries);
            options.iterate(steps, bind(&step, shared), &init.to_vec())
        })
    })
}

/// `dc_iterate` for as long as `condition` holds, which maps the inputs of `step` to one `DC_BOOL`.
///
/// It is differentiable in every mode, with no bound on its steps. Under `dc_vmap` each member
/// stops at its own step. `dc_loop_limit` makes a loop that does not end an error.
#[unsafe(no_mangle)]
pub extern "C" fn dc_while_loop(
    condition: dc_function,
    step: dc_function,
    options: dc_loop,
) -> dc_function {
    function("dc_while_loop", || {
        let (condition, step, options) = (condition.get()?, step.get()?, options.get()?);
        let n_carries = carry_count(&step)?;
        condition.expect_of("`condition`", step.inputs, 1)?;
        Function::new(step.inputs, n_carries, move |x| {
            let (init, shared) = x.split_at(n_carries);
            let test = bind(&condition, shared);
            let holds = |carries: &Vec<Array>| Ok(test(carries)?.remove(0));
            options.while_loop(holds, bind(&step, shared), &init.to_vec())
        })
    })
}

/// From one `DC_BOOL` and then the inputs of a branch, to the outputs of `then` if it is true, and
/// else to those of `otherwise`. Both must return the same shapes and types.
///
/// Unlike with `dc_select`, only one branch's work runs. Under `dc_vmap`, the branch that a member
/// does not take cannot make it fail, hang, or get a NaN in a derivative.
#[unsafe(no_mangle)]
pub extern "C" fn dc_cond(then: dc_function, otherwise: dc_function) -> dc_function {
    function("dc_cond", || {
        let (then, otherwise) = (then.get()?, otherwise.get()?);
        otherwise.expect_of("`otherwise`", then.inputs, then.outputs)?;
        Function::new(1 + then.inputs, then.outputs, move |x| {
            dualcast::cond(&x[0], |x| then.call(x), |x| otherwise.call(x), &x[1..].to_vec())
        })
    })
}

/// `options` with which a scan goes from the last slice to the first. Each output stays in its
/// slice's place.
#[unsafe(no_mangle)]
pub extern "C" fn dc_loop_reverse(options: dc_loop) -> dc_loop {
    setter("dc_loop_reverse", || Ok(options.get()?.reverse()))
}

/// `options` with which it is `DC_ERROR_LIMIT` to need more than this many steps.
#[unsafe(no_mangle)]
pub extern "C" fn dc_loop_limit(options: dc_loop, steps: i64) -> dc_loop {
    setter("dc_loop_limit", || Ok(options.get()?.limit(step_count(steps)?)))
}

/// `options` with which a pullback may keep `n_bytes` of the loop's steps, in place of 1 GiB
/// or an eighth of a card's memory, whichever is more. Past
/// that, it keeps checkpoints and computes the steps between them again. However small this is, a
/// counted loop of n steps needs about 4 n^(1/4) carries, and a `dc_while_loop` 2.
#[unsafe(no_mangle)]
pub extern "C" fn dc_loop_memory(options: dc_loop, n_bytes: usize) -> dc_loop {
    setter("dc_loop_memory", || Ok(options.get()?.memory(n_bytes)))
}

/// `options` with which a loop calls `report` with `payload` as it runs, on any thread. A counted
/// loop reports about a hundred times in a pass. A reversed pass counts down, and one from
/// checkpoints may repeat steps.
///
/// Options, functions and arrays that are made from these may hold the payload. When the last of
/// them goes, `destructor` is called, once and on any thread, even if this call failed. It may be
/// null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_loop_progress(
    options: dc_loop,
    report: dc_progress,
    payload: *mut c_void,
    destructor: dc_destructor,
) -> dc_loop {
    let payload = Payload::new(payload, destructor);
    setter("dc_loop_progress", || {
        let options = options.get()?;
        let report = report.ok_or_else(|| error!(Argument, "`report` is a null pointer"))?;
        Ok(options.progress(move |done| {
            // SAFETY: the payload is the callback's own, and lives as long as this closure.
            registry::scoped(|| unsafe { report(done as i64, payload.get()) });
        }))
    })
}

/// `dc_free` for options.
#[unsafe(no_mangle)]
pub extern "C" fn dc_loop_free(options: dc_loop) -> dc_status {
    status("dc_loop_free", || handle::free(options.id))
}

impl dc_loop {
    fn get(self) -> Result<Loop> {
        if self.id == 0 {
            return Ok(Loop::default());
        }
        match registry::get(self.id)? {
            Object::Loop(options) => Ok(options),
            other => Err(other.given_for("loop options")),
        }
    }
}

/// The frame of a function that returns options.
fn setter(name: &'static str, make: impl FnOnce() -> Result<Loop>) -> dc_loop {
    dc_loop { id: registry::insert(guard(name, make).map_or_else(Object::Failed, Object::Loop)) }
}

fn step_count(steps: i64) -> Result<usize> {
    steps.try_into().map_err(|_| error!(Argument, "a loop cannot have {steps} steps"))
}

/// For a step whose outputs are all carries.
fn carry_count(step: &Function) -> Result<usize> {
    let (inputs, outputs) = (step.inputs, step.outputs);
    ensure!(outputs <= inputs, Argument, "`step` returns {outputs} carries, but takes {inputs}");
    Ok(outputs)
}

/// `f` as a function of the carries alone.
fn bind(f: &Function, shared: &[Array]) -> impl Fn(&Vec<Array>) -> Result<Vec<Array>> {
    move |carries| f.call(&[carries, shared].concat())
}
