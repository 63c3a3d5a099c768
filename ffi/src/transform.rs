//! Transforms
//!
//! Each makes a function from a function, so they compose in any order, and callbacks may call
//! them. `f` has n inputs and m outputs. Its first `n_active` inputs, called k below, are
//! differentiated, and the rest are constants. Integers and booleans get derivatives of zero.

use std::ffi::c_char;
use std::sync::Arc;

use dualcast::{Array, Custom, Finding, Frozen, Mode, Opaque, Precision, Result, Saved};

use crate::argument;
use crate::array::{self, operation_many};
use crate::function::{Function, function};
use crate::handle::{dc_array, dc_function};
use crate::status::{dc_status, ensure, guard_run, status};

/// How elementwise work is differentiated. The modes agree up to rounding.
pub type dc_mode = i32;

/// By dual numbers held in registers, with all other operations in reverse. The usual choice.
pub const DC_MODE_MIXED: dc_mode = 0;
/// By dual numbers that the forward kernel writes to memory, and that the pullback reads.
pub const DC_MODE_STORED_DUALS: dc_mode = 1;
/// By one adjoint for each scalar operation, without dual numbers.
pub const DC_MODE_REVERSE: dc_mode = 2;
/// By tangents through the whole program: one for each real number in the active inputs.
pub const DC_MODE_FORWARD: dc_mode = 3;

/// From n inputs to the k gradients of `f`'s first output, which is a real scalar loss L.
///
/// A gradient has its input's shape, type and device. At a + ib it is dL/da + i dL/db. The callback
/// may read arrays and branch on their values.
#[unsafe(no_mangle)]
pub extern "C" fn dc_grad(f: dc_function, n_active: usize, mode: dc_mode) -> dc_function {
    function("dc_grad", || {
        let (f, mode) = (Partial::new(f, n_active)?.with_loss()?, self::mode(mode)?);
        Function::new(f.whole.inputs, n_active, move |x| {
            let (active, call) = f.bind(x);
            mode.grad(|active| Ok(call(active)?.remove(0)), &active)
        })
    })
}

/// `dc_grad`, from n inputs to `f`'s m outputs and then the k gradients, computed together.
#[unsafe(no_mangle)]
pub extern "C" fn dc_value_and_grad(f: dc_function, n_active: usize, mode: dc_mode) -> dc_function {
    function("dc_value_and_grad", || {
        let (f, mode) = (Partial::new(f, n_active)?.with_loss()?, self::mode(mode)?);
        Function::new(f.whole.inputs, f.whole.outputs + n_active, move |x| {
            let (active, call) = f.bind(x);
            let loss = |active: &Vec<Array>| call(active).map(|mut rest| (rest.remove(0), rest));
            let ((loss, rest), gradients) = mode.value_and_grad_with_aux(loss, &active)?;
            Ok([vec![loss], rest, gradients].concat())
        })
    })
}

/// From n inputs and then k tangents, to `f`'s m outputs and then their m tangents.
#[unsafe(no_mangle)]
pub extern "C" fn dc_jvp(f: dc_function, n_active: usize, mode: dc_mode) -> dc_function {
    function("dc_jvp", || {
        let (f, mode) = (Partial::new(f, n_active)?, self::mode(mode)?);
        Function::new(f.whole.inputs + n_active, 2 * f.whole.outputs, move |x| {
            let (x, tangents) = x.split_at(f.whole.inputs);
            let (active, call) = f.bind(x);
            let (y, slopes) = mode.jvp(call, &active, &tangents.to_vec())?;
            Ok([y, slopes].concat())
        })
    })
}

/// `dc_call`, which also makes a `pullback`: a function from the outputs' m cotangents to the
/// active inputs' k. It can be called any number of times, and keeps the values that it needs
/// alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_vjp(
    f: dc_function,
    n_active: usize,
    mode: dc_mode,
    inputs: *const dc_array,
    n_inputs: usize,
    outputs: *mut dc_array,
    n_outputs: usize,
    pullback: *mut dc_function,
) -> dc_status {
    let both = guard_run("dc_vjp", || {
        argument::check(pullback, 1, "pullback")?;
        argument::check(outputs, n_outputs, "outputs")?;
        let f = Partial::new(f, n_active)?;
        f.whole.expect(n_inputs, n_outputs)?;
        // SAFETY: the pointer rule.
        let x = unsafe { array::list(inputs, n_inputs, "inputs") }?;
        let (active, call) = f.bind(&x);
        self::mode(mode)?.vjp(call, &active)
    });
    let y = both.as_ref().map(|(y, _)| y.clone()).map_err(Clone::clone);
    if argument::check(pullback, 1, "pullback").is_ok() {
        let back = function("dc_vjp", || {
            let (_, back) = both?;
            Function::new(n_outputs, n_active, move |cotangents| back.call(&cotangents.to_vec()))
        });
        // SAFETY: the pointer is aligned and not null, and the pointer rule gives the rest.
        unsafe { pullback.write(back) };
    }
    // SAFETY: the pointer rule.
    unsafe { operation_many("dc_vjp", outputs, n_outputs, || y) }
}

/// From n inputs to one matrix, whose [i, j] is the slope of number i of the outputs in number j of
/// the active inputs, both counted as by `dc_ravel`. `DC_MODE_MIXED` chooses rows or columns by
/// shape, `DC_MODE_FORWARD` makes it by columns, and the other modes by rows.
#[unsafe(no_mangle)]
pub extern "C" fn dc_jacobian(f: dc_function, n_active: usize, mode: dc_mode) -> dc_function {
    function("dc_jacobian", || {
        let (f, mode) = (Partial::new(f, n_active)?, self::mode(mode)?);
        Function::new(f.whole.inputs, 1, move |x| {
            let (active, call) = f.bind(x);
            Ok(vec![mode.jacobian(call, &active)?])
        })
    })
}

/// `dc_jacobian` of `dc_grad`: from n inputs to the square matrix of the loss's second derivatives.
#[unsafe(no_mangle)]
pub extern "C" fn dc_hessian(f: dc_function, n_active: usize, mode: dc_mode) -> dc_function {
    function("dc_hessian", || {
        let (f, mode) = (Partial::new(f, n_active)?.with_loss()?, self::mode(mode)?);
        Function::new(f.whole.inputs, 1, move |x| {
            let (active, call) = f.bind(x);
            Ok(vec![mode.hessian(|active| Ok(call(active)?.remove(0)), &active)?])
        })
    })
}

/// From n inputs and then k directions, to the Hessian times those, as k arrays. It costs about as
/// much as two gradients.
#[unsafe(no_mangle)]
pub extern "C" fn dc_hvp(f: dc_function, n_active: usize, mode: dc_mode) -> dc_function {
    function("dc_hvp", || {
        let (f, mode) = (Partial::new(f, n_active)?.with_loss()?, self::mode(mode)?);
        Function::new(f.whole.inputs + n_active, n_active, move |x| {
            let (x, directions) = x.split_at(f.whole.inputs);
            let (active, call) = f.bind(x);
            mode.hvp(|active| Ok(call(active)?.remove(0)), &active, &directions.to_vec())
        })
    })
}

/// Checks `f`'s derivatives at these inputs against central differences, in double precision. A
/// mismatch is `DC_ERROR_RULE`. Choose a small point away from kinks: `f` runs twice for each
/// number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_gradcheck(
    f: dc_function,
    n_active: usize,
    inputs: *const dc_array,
    n_inputs: usize,
) -> dc_status {
    status("dc_gradcheck", || {
        let f = Partial::new(f, n_active)?;
        f.whole.expect(n_inputs, f.whole.outputs)?;
        // SAFETY: the pointer rule.
        let x = unsafe { array::list(inputs, n_inputs, "inputs") }?;
        let (active, call) = f.bind(&x);
        dualcast::gradcheck(call, &active)
    })
}

/// Runs the loss `f` and its gradient slowly, and writes a line of text for each place where a
/// convention or a slip may have given a plausible, wrong number. A clean loss gives no text.
///
/// A line names the operation, and reports the first NaN or Inf, a zero that beat an infinite slope,
/// a kink or a tie that was hit exactly, a differentiated value that was read to the host, or an
/// active input that gets no gradient. Every intermediate value is kept, so audit a small case.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_audit(
    f: dc_function,
    n_active: usize,
    inputs: *const dc_array,
    n_inputs: usize,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> dc_status {
    status("dc_audit", || {
        let f = Partial::new(f, n_active)?.with_loss()?;
        f.whole.expect(n_inputs, f.whole.outputs)?;
        // SAFETY: the pointer rule.
        let x = unsafe { array::list(inputs, n_inputs, "inputs") }?;
        let (active, call) = f.bind(&x);
        let findings = dualcast::audit(|active| Ok(call(active)?.remove(0)), &active)?;
        let line = |finding: &Finding| format!("{}: {}\n", finding.operation(), finding.message());
        let lines: String = findings.iter().map(line).collect();
        // SAFETY: the pointer rule.
        unsafe { argument::write_text(&lines, text, capacity, length) }
    })
}

/// `f`, traced once for each set of input shapes, types and devices, and then replayed.
///
/// While it is traced its arrays have no values to read, and whatever it takes from its payload is
/// frozen: pass a rate or a step count as an input. Arrays that it captures get their gradients.
#[unsafe(no_mangle)]
pub extern "C" fn dc_compile(f: dc_function) -> dc_function {
    function("dc_compile", || compiled(f, true))
}

/// `dc_compile` with one kernel for each scalar operation: a baseline to measure fusion against.
#[unsafe(no_mangle)]
pub extern "C" fn dc_compile_unfused(f: dc_function) -> dc_function {
    function("dc_compile_unfused", || compiled(f, false))
}

/// `f` at each index of the first axis of its first `n_mapped` inputs, with the results stacked.
/// The other inputs serve every index. `f` is traced, so it cannot read values.
#[unsafe(no_mangle)]
pub extern "C" fn dc_vmap(f: dc_function, n_mapped: usize) -> dc_function {
    function("dc_vmap", || {
        let f = Partial::new(f, n_mapped)?;
        Function::new(f.whole.inputs, f.whole.outputs, move |x| {
            let (mapped, call) = f.bind(x);
            dualcast::vmap(call, &mapped)
        })
    })
}

/// `f`, for which a pullback keeps only the inputs and recomputes the rest. `f` is traced, so it
/// cannot read values.
#[unsafe(no_mangle)]
pub extern "C" fn dc_checkpoint(f: dc_function) -> dc_function {
    function("dc_checkpoint", || {
        let f = f.get()?;
        Function::new(f.inputs, f.outputs, move |x| {
            dualcast::checkpoint(|x| f.call(x), &x.to_vec())
        })
    })
}

/// How far a GPU may round the factors of 32-bit products and convolutions.
pub type dc_precision = i32;

/// Not at all, as when nothing is asked.
pub const DC_PRECISION_FULL: dc_precision = 0;
/// To TensorFloat-32.
pub const DC_PRECISION_TF32: dc_precision = 1;
/// To bfloat16.
pub const DC_PRECISION_BF16: dc_precision = 2;

/// `f`, with `precision` allowed in its products and their derivatives. Arrays keep their types.
#[unsafe(no_mangle)]
pub extern "C" fn dc_allow_precision(f: dc_function, precision: dc_precision) -> dc_function {
    const PRECISIONS: [(dc_precision, Precision); 3] = [
        (DC_PRECISION_FULL, Precision::Full),
        (DC_PRECISION_TF32, Precision::Tf32),
        (DC_PRECISION_BF16, Precision::Bf16),
    ];
    function("dc_allow_precision", || {
        let (f, precision) =
            (f.get()?, argument::constant(precision, &PRECISIONS, "dc_precision")?);
        Function::new(f.inputs, f.outputs, move |x| precision.allow(|| f.call(x)))
    })
}

/// `f` with your own derivative rules. Its last `n_residuals` outputs are only for the rules: the
/// new function returns the r = m - `n_residuals` before them.
///
/// Each rule takes `f`'s n inputs, then its m outputs, and then its seeds, in which it is linear.
/// `tangent` maps the active inputs' k tangents to r, and `adjoint` maps r cotangents to k. Either
/// may be `DC_NO_FUNCTION`, and is then the transpose of the other. Rules are array code, so higher
/// derivatives follow from them. It is an error for `f` to capture an array being differentiated.
#[unsafe(no_mangle)]
pub extern "C" fn dc_custom(
    f: dc_function,
    n_active: usize,
    n_residuals: usize,
    tangent: dc_function,
    adjoint: dc_function,
) -> dc_function {
    type Inputs = (Vec<Array>, Frozen<Vec<Array>>);

    fn operands(saved: &Saved<Inputs, Vec<Array>, Vec<Array>>, seeds: &[Array]) -> Vec<Array> {
        let Saved { argument: (active, Frozen(rest)), result, residuals, .. } = saved;
        [active, rest, result, residuals, seeds].concat()
    }

    function("dc_custom", || {
        let f = Partial::new(f, n_active)?.whole;
        let (n, m) = (f.inputs, f.outputs);
        ensure!(n_residuals <= m, Argument, "{m} outputs cannot hold {n_residuals} residuals");
        ensure!(tangent.id != 0 || adjoint.id != 0, Argument, "needs a tangent or an adjoint rule");
        let results = m - n_residuals;
        let mut custom = Custom::with_residuals(move |(active, Frozen(rest)): &Inputs| {
            let mut y = f.call(&[&active[..], rest].concat())?;
            let residuals = y.split_off(results);
            Ok((y, residuals))
        });
        if tangent.id != 0 {
            let rule = tangent.get()?;
            rule.expect_of("`tangent`", n + m + n_active, results)?;
            custom = custom.tangent(move |saved, (seeds, _)| rule.call(&operands(saved, seeds)));
        }
        if adjoint.id != 0 {
            let rule = adjoint.get()?;
            rule.expect_of("`adjoint`", n + m + results, n_active)?;
            custom = custom.adjoint(move |saved, seeds| {
                let zeros = saved.argument.1.0.iter().map(Array::zeros_like).collect();
                Ok((rule.call(&operands(saved, seeds))?, Frozen(zeros)))
            });
        }
        Function::new(n, results, move |x| {
            custom.call(&(x[..n_active].to_vec(), Frozen(x[n_active..].to_vec())))
        })
    })
}

/// Makes `f`, which reads its inputs' values, work where functions are traced: it runs when its
/// results are needed, on inputs that were moved to the CPU.
///
/// `declare` takes the same inputs, and returns any arrays with the outputs' shapes, types and
/// devices; their elements are never computed. `f` must be pure, since it may be skipped or run
/// again. It has no derivative until `dc_custom` gives it one.
#[unsafe(no_mangle)]
pub extern "C" fn dc_opaque(declare: dc_function, f: dc_function) -> dc_function {
    function("dc_opaque", || opaque(declare, f, true))
}

/// `dc_opaque` that leaves the inputs on their devices, for a function with kernels of its own.
#[unsafe(no_mangle)]
pub extern "C" fn dc_opaque_on_device(declare: dc_function, f: dc_function) -> dc_function {
    function("dc_opaque_on_device", || opaque(declare, f, false))
}

fn compiled(f: dc_function, is_fused: bool) -> Result<Function> {
    let f = f.get()?;
    let (inputs, outputs) = (f.inputs, f.outputs);
    let compiled = dualcast::compile(move |x: &Vec<Array>| f.call(x));
    let compiled = if is_fused { compiled } else { compiled.unfused() };
    Function::new(inputs, outputs, move |x| compiled.call(&x.to_vec()))
}

fn opaque(declare: dc_function, f: dc_function, is_on_host: bool) -> Result<Function> {
    let (f, declare) = (f.get()?, declare.get()?);
    let (inputs, outputs) = (f.inputs, f.outputs);
    declare.expect_of("`declare`", inputs, outputs)?;
    let opaque = Opaque::new(move |x: &Vec<Array>| declare.call(x), move |x| f.call(x));
    let opaque = if is_on_host { opaque } else { opaque.on_device() };
    Function::new(inputs, outputs, move |x| opaque.call(&x.to_vec()))
}

fn mode(mode: dc_mode) -> Result<Mode> {
    const MODES: [(dc_mode, Mode); 4] = [
        (DC_MODE_MIXED, Mode::Mixed),
        (DC_MODE_STORED_DUALS, Mode::StoredDuals),
        (DC_MODE_REVERSE, Mode::Reverse),
        (DC_MODE_FORWARD, Mode::Forward),
    ];
    argument::constant(mode, &MODES, "dc_mode")
}

/// A function seen as one of its first few inputs.
pub(crate) struct Partial {
    pub whole: Arc<Function>,
    active: usize,
}

impl Partial {
    pub fn new(f: dc_function, active: usize) -> Result<Self> {
        let whole = f.get()?;
        let inputs = whole.inputs;
        ensure!(active <= inputs, Argument, "cannot take the first {active} of {inputs} inputs");
        Ok(Self { whole, active })
    }

    pub fn with_loss(self) -> Result<Self> {
        ensure!(self.whole.outputs > 0, Argument, "the function has no output to be its loss");
        Ok(self)
    }

    /// The active inputs, and the function of them that has the others fixed.
    pub fn bind(
        &self,
        inputs: &[Array],
    ) -> (Vec<Array>, impl Fn(&Vec<Array>) -> Result<Vec<Array>>) {
        let (active, rest) = inputs.split_at(self.active);
        (active.to_vec(), move |active| self.whole.call(&[active, rest].concat()))
    }
}
