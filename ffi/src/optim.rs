//! Optimisers
//!
//! An optimiser is a function that takes one step, so a callback can call it and be compiled. Its inputs
//! are n parameters, their n gradients, the rate, and its state. Its outputs are the next parameters and
//! the next state. A state is the `DC_I64` count of steps, and then m arrays like each parameter. All of
//! it starts as zeros. A complex parameter counts as two real ones, and integers stay as they are.

use dualcast::optim::{Adam, Decayed, Optimizer, Sgd, clip_by_norm};
use dualcast::{Array, Result, Tree};

use crate::argument;
use crate::array::{self, operation_many};
use crate::function::{Function, function};
use crate::handle::{dc_array, dc_function};
use crate::status::{dc_status, ensure};

/// Gradient descent, with decoupled weight decay. Its m is 1 with a momentum, and 0 without.
#[unsafe(no_mangle)]
pub extern "C" fn dc_sgd(n_parameters: usize, momentum: f64, decay: f64) -> dc_function {
    function("dc_sgd", || {
        stepping(Decayed::new(Sgd::with_momentum(momentum)?, decay)?, n_parameters)
    })
}

/// Adam, which is AdamW with a `decay`. Its m is 2. The usual numbers are 0.9, 0.999 and 1e-8.
#[unsafe(no_mangle)]
pub extern "C" fn dc_adam(
    n_parameters: usize,
    beta1: f64,
    beta2: f64,
    epsilon: f64,
    decay: f64,
) -> dc_function {
    function("dc_adam", || {
        stepping(Decayed::new(Adam::new(beta1, beta2, epsilon)?, decay)?, n_parameters)
    })
}

/// Writes `n_arrays` + 1 outputs: the arrays, scaled down so that their norm together is at most `limit`,
/// and that norm before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_clip_by_norm(
    arrays: *const dc_array,
    n_arrays: usize,
    limit: f64,
    outputs: *mut dc_array,
) -> dc_status {
    // SAFETY: the pointer rule.
    unsafe {
        operation_many("dc_clip_by_norm", outputs, n_arrays.saturating_add(1), || {
            Ok(clip_by_norm(&array::list(arrays, n_arrays, "arrays")?, limit)?.leaves())
        })
    }
}

fn stepping(optimizer: impl Optimizer + Send + Sync + 'static, count: usize) -> Result<Function> {
    let (count, each) =
        (argument::count(count, "parameters")?, optimizer.blank(&0.0.into()).leaves().len());
    Function::new((2 + each) * count + 2, (1 + each) * count + 1, move |x| {
        let (rate, steps, memory) = (&x[2 * count], &x[2 * count + 1], &x[2 * count + 2..]);
        let (mut parameters, mut memories) = (Vec::new(), Vec::new());
        for (at, parameter) in x[..count].iter().enumerate() {
            let own = &memory[at * each..][..each];
            let (parameter, own) = step(&optimizer, [parameter, &x[count + at], rate, steps], own)?;
            parameters.push(parameter);
            memories.extend(own);
        }
        Ok((parameters, steps + 1, memories).leaves())
    })
}

/// For one parameter, whose memory has its own type.
fn step(
    optimizer: &impl Optimizer,
    [parameter, gradient, rate, steps]: [&Array; 4],
    memory: &[Array],
) -> Result<(Array, Vec<Array>)> {
    let dtype = parameter.dtype()?;
    if !dtype.is_float() {
        return Ok((parameter.clone(), memory.into()));
    }
    if dtype.is_complex() {
        let part = |part: fn(&Array) -> Array| {
            step(
                optimizer,
                [&part(parameter), &part(gradient), rate, steps],
                &Vec::from_iter(memory.iter().map(part)),
            )
        };
        return part(Array::re)?.zip_leaves(&part(Array::im)?, |re, im| re.with_im(im));
    }
    ensure!(
        steps.dtype()? == dualcast::DType::I64 && steps.shape()?.is_empty(),
        Type,
        "the count of steps must be one DC_I64"
    );
    let state =
        optimizer.init(parameter)?.with_leaves([std::slice::from_ref(steps), memory].concat())?;
    let (parameter, state) = optimizer.update(parameter, gradient, &state, rate)?;
    Ok((parameter, state.leaves().split_off(1)))
}
