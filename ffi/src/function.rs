//! Your own functions

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use dualcast::{Array, Error, ErrorKind, Result};

use crate::argument;
use crate::array::{self, operation, operation_many};
use crate::element::{self, Value};
use crate::handle::{dc_array, dc_function};
use crate::registry::{self, Object};
use crate::status::{self, DC_OK, dc_status, ensure, error, guard, guard_run, status};

/// Computes `outputs` from `inputs`, in the numbers given to `dc_function_new`.
///
/// It runs in a scope of its own, so it frees nothing. It sets every output and returns `DC_OK`: an
/// error that an output carries goes on to the caller. Or it returns the status of a call that
/// failed, or of `dc_fail`. It must not be left by `longjmp` or by an exception.
pub type dc_callback = Option<
    unsafe extern "C" fn(
        inputs: *const dc_array,
        outputs: *mut dc_array,
        payload: *mut c_void,
    ) -> dc_status,
>;

/// Fails a callback with a message of your own: `return dc_fail("no convergence");`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_fail(message: *const c_char) -> dc_status {
    status("dc_fail", || {
        // SAFETY: the pointer rule.
        Err(Error::new(ErrorKind::User, unsafe { argument::text(message, "message") }?))
    })
}

/// Frees a payload.
pub type dc_destructor = Option<unsafe extern "C" fn(payload: *mut c_void)>;

/// A function that runs `callback` with `payload`, on whichever thread needs its results.
///
/// Functions that are made from this one, and arrays that they return, may hold it after its handle
/// is freed. When the last of them goes, `destructor` is called, once and on any thread, even if
/// this call failed. It may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_function_new(
    callback: dc_callback,
    n_inputs: usize,
    n_outputs: usize,
    payload: *mut c_void,
    destructor: dc_destructor,
) -> dc_function {
    let callback = Callback { callback, payload: Payload::new(payload, destructor) };
    dc_function::new(guard("dc_function_new", || {
        ensure!(callback.callback.is_some(), Argument, "`callback` is a null pointer");
        Function::checked(n_inputs, n_outputs, Body::Callback(callback))
    }))
}

/// Calls a function. Both counts must be the function's own. If it fails, each output carries the
/// error, so the status can be left for a later read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_call(
    f: dc_function,
    inputs: *const dc_array,
    n_inputs: usize,
    outputs: *mut dc_array,
    n_outputs: usize,
) -> dc_status {
    // SAFETY: the pointer rule.
    unsafe {
        operation_many("dc_call", outputs, n_outputs, || {
            f.get()?.expect(n_inputs, n_outputs)?.call(&array::list(inputs, n_inputs, "inputs")?)
        })
    }
}

/// `dc_call` for a function with one output, in a form that nests.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_apply(
    f: dc_function,
    inputs: *const dc_array,
    n_inputs: usize,
) -> dc_array {
    // SAFETY: the pointer rule.
    let inputs = || unsafe { array::list(inputs, n_inputs, "inputs") };
    operation("dc_apply", || Ok(f.get()?.expect(n_inputs, 1)?.call(&inputs()?)?.remove(0)))
}

/// Makes a scalar function into one kernel, which is differentiated by dual numbers.
///
/// `f` comes straight from `dc_function_new`. Its callback runs once for each call, on handles that
/// stand for one element of each input, and only the elementwise operations take those. It branches
/// with `dc_select`. Its numbers are arguments of the kernel, so new values compile nothing. The
/// inputs, and any arrays that it captures, broadcast to the shape of every output.
#[unsafe(no_mangle)]
pub extern "C" fn dc_fuse(f: dc_function) -> dc_function {
    function("dc_fuse", || {
        let f = f.get()?;
        ensure!(
            matches!(f.body, Body::Callback(_)),
            Argument,
            "takes a function straight from dc_function_new: fuse first, then transform"
        );
        Function::new(f.inputs, f.outputs, move |x| element::fuse(x, |elements| f.run(elements)))
    })
}

/// The steps that a call would run, as text for people. The function is traced as by `dc_compile`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_plan(
    f: dc_function,
    inputs: *const dc_array,
    n_inputs: usize,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_plan", || unsafe {
        argument::write_text(&plan(f, inputs, n_inputs)?.to_string(), text, capacity, length)
    })
}

/// The CUDA C++ of the fused kernels in `dc_plan`, one after another. It needs no GPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_plan_cuda_source(
    f: dc_function,
    inputs: *const dc_array,
    n_inputs: usize,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_plan_cuda_source", || unsafe {
        let plan = plan(f, inputs, n_inputs)?;
        let sources: Vec<String> =
            plan.kernels().iter().map(|kernel| kernel.cuda_source()).collect();
        argument::write_text(&sources.join("\n"), text, capacity, length)
    })
}

unsafe fn plan(f: dc_function, inputs: *const dc_array, len: usize) -> Result<dualcast::Plan> {
    let f = f.get()?;
    f.expect(len, f.outputs)?;
    // SAFETY: the pointer rule.
    dualcast::plan(|x| f.call(x), &unsafe { array::list(inputs, len, "inputs") }?)
}

/// The frame of a function that returns a function, whose errors then bear its name too.
pub(crate) fn function(name: &'static str, make: impl FnOnce() -> Result<Function>) -> dc_function {
    dc_function::new(guard(name, make).map(|function| Function { name, ..function }))
}

pub(crate) struct Function {
    pub inputs: usize,
    pub outputs: usize,
    name: &'static str,
    body: Body,
}

type Closure = Box<dyn Fn(&[Array]) -> Result<Vec<Array>> + Send + Sync>;

enum Body {
    Callback(Callback),
    Closure(Closure),
}

impl Function {
    pub fn new(
        inputs: usize,
        outputs: usize,
        body: impl Fn(&[Array]) -> Result<Vec<Array>> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::checked(inputs, outputs, Body::Closure(Box::new(body)))
    }

    fn checked(inputs: usize, outputs: usize, body: Body) -> Result<Self> {
        let (inputs, outputs) =
            (argument::count(inputs, "inputs")?, argument::count(outputs, "outputs")?);
        Ok(Self { inputs, outputs, name: "dc_callback", body })
    }

    pub fn expect(&self, inputs: usize, outputs: usize) -> Result<&Self> {
        self.expect_of("the function", inputs, outputs)
    }

    /// Refuses a function, in the role `what`, whose counts are not these.
    pub fn expect_of(&self, what: &str, inputs: usize, outputs: usize) -> Result<&Self> {
        ensure!(
            (self.inputs, self.outputs) == (inputs, outputs),
            Argument,
            "{what} maps {} arrays to {}, but is used to map {inputs} to {outputs}",
            self.inputs,
            self.outputs
        );
        Ok(self)
    }

    pub fn call(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        guard_run(self.name, || match &self.body {
            Body::Closure(closure) => closure(inputs),
            Body::Callback(_) => {
                let inputs = inputs.iter().cloned().map(Value::of).collect::<Result<_>>()?;
                self.run(inputs)?.into_iter().map(Value::into_array).collect()
            }
        })
    }

    /// Runs the callback of a function that has one.
    fn run(&self, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let Body::Callback(Callback { callback: Some(callback), payload }) = &self.body else {
            unreachable!("only a callback takes values");
        };
        assert_eq!(inputs.len(), self.inputs, "a callback reads as many inputs as it declared");
        registry::scoped(|| {
            let inputs: Vec<dc_array> = inputs.into_iter().map(Ok).map(dc_array::new).collect();
            let mut outputs = vec![dc_array { id: 0 }; self.outputs];
            // An older error must not be taken for this callback's.
            status::take_latest();
            // SAFETY: both lists are as long as the callback declared, and the payload is its own.
            let code = unsafe { callback(inputs.as_ptr(), outputs.as_mut_ptr(), payload.get()) };
            if code != DC_OK {
                let passed_on = status::take_latest().filter(|error| status::code(error) == code);
                return Err(
                    passed_on.unwrap_or_else(|| error!(User, "the callback returned {code}"))
                );
            }
            let value = |(n, output): (usize, dc_array)| {
                ensure!(output.id != 0, User, "the callback did not set output {n}");
                output.value()
            };
            outputs.into_iter().enumerate().map(value).collect()
        })
    }
}

struct Callback {
    callback: dc_callback,
    payload: Payload,
}

/// A caller's pointer, which its destructor gets when this is dropped.
pub(crate) struct Payload {
    pointer: *mut c_void,
    destructor: dc_destructor,
}

impl Payload {
    pub fn new(pointer: *mut c_void, destructor: dc_destructor) -> Self {
        Self { pointer, destructor }
    }

    pub fn get(&self) -> *mut c_void {
        self.pointer
    }
}

// SAFETY: each function that takes a payload tells its caller that any thread may use and free it.
unsafe impl Send for Payload {}
// SAFETY: as for `Send`.
unsafe impl Sync for Payload {}

impl Drop for Payload {
    fn drop(&mut self) {
        if let Some(destructor) = self.destructor {
            // SAFETY: the payload is the destructor's own, and nothing will use it again.
            unsafe { destructor(self.pointer) };
        }
    }
}

impl dc_function {
    pub(crate) fn new(function: Result<Function>) -> Self {
        let object = function.map_or_else(Object::Failed, |own| Object::Function(Arc::new(own)));
        Self { id: registry::insert(object) }
    }

    pub(crate) fn get(self) -> Result<Arc<Function>> {
        match registry::get(self.id)? {
            Object::Function(function) => Ok(function.downcast().expect("`new` stored it")),
            other => Err(other.given_for("a function")),
        }
    }
}
