//! What an array handle stands for: an array, or one element of each inside a fused function.
//!
//! Operations on elements are written in a formula, which is then replayed inside `broadcast_slice`.
//! So no `Var` outlives its closure in C's hands, and the arrays that a callback captures are known
//! before the broadcast begins. Numbers are such arrays, just as they are for Rust's closures.

use std::sync::Arc;

use dualcast::{Array, Result, Var, broadcast_slice};
use parking_lot::Mutex;

use crate::status::{ensure, error};

#[derive(Clone)]
pub(crate) enum Value {
    Array(Array),
    Element(Arc<Mutex<Formula>>, Place),
}

#[derive(Clone, Copy)]
pub(crate) enum Place {
    Array(usize),
    Step(usize),
}

type Rule = Box<dyn for<'t> Fn(&[Var<'t>]) -> Var<'t> + Send>;

#[derive(Default)]
pub(crate) struct Formula {
    /// The inputs, and then whatever was captured.
    arrays: Vec<Array>,
    steps: Vec<(Rule, Vec<Place>)>,
    is_finished: bool,
}

impl Value {
    /// Fails with the error that `array` carries, if any.
    pub fn of(array: Array) -> Result<Self> {
        array.dtype()?;
        Ok(Self::Array(array))
    }

    pub fn into_array(self) -> Result<Array> {
        let Self::Array(array) = self else {
            return Err(error!(
                Tracing,
                "only elementwise operations take a fused function's elements"
            ));
        };
        Ok(array)
    }

    /// An elementwise operation, in its form for arrays or its form for elements.
    pub fn apply<const N: usize>(
        operands: Vec<Self>,
        on_arrays: impl FnOnce([Array; N]) -> Array,
        on_elements: impl for<'t> Fn([Var<'t>; N]) -> Var<'t> + Send + 'static,
    ) -> Result<Self> {
        let shared = operands.iter().find_map(|operand| match operand {
            Self::Element(formula, _) => Some(formula.clone()),
            Self::Array(_) => None,
        });
        let Some(shared) = shared else {
            let mut arrays = operands.into_iter().map(Self::into_array);
            let next = |_| Array::from(arrays.next().expect("there is an operand for each place"));
            return Self::of(on_arrays(std::array::from_fn(next)));
        };
        let places = places(&shared, operands)?;
        let rule: Rule = Box::new(move |vars| on_elements(std::array::from_fn(|n| vars[n])));
        let mut formula = shared.lock();
        formula.steps.push((rule, places));
        Ok(Self::Element(shared.clone(), Place::Step(formula.steps.len() - 1)))
    }
}

/// Where `values` are in a formula, which takes in the arrays among them.
fn places(shared: &Arc<Mutex<Formula>>, values: Vec<Value>) -> Result<Vec<Place>> {
    let mut formula = shared.lock();
    ensure!(!formula.is_finished, Tracing, "an element was used after its fused function returned");
    let place = |value| match value {
        Value::Element(own, place) if Arc::ptr_eq(&own, shared) => Ok(place),
        Value::Element(..) => Err(error!(Tracing, "elements of two fused calls cannot meet")),
        Value::Array(array) => {
            formula.arrays.push(array);
            Ok(Place::Array(formula.arrays.len() - 1))
        }
    };
    values.into_iter().map(place).collect()
}

/// Runs `body` on an element of each array, and broadcasts what it did.
pub(crate) fn fuse(
    arrays: &[Array],
    body: impl FnOnce(Vec<Value>) -> Result<Vec<Value>>,
) -> Result<Vec<Array>> {
    let shared = Arc::new(Mutex::new(Formula { arrays: arrays.to_vec(), ..Formula::default() }));
    let inputs = (0..arrays.len()).map(|input| Value::Element(shared.clone(), Place::Array(input)));
    let outputs = body(inputs.collect()).and_then(|outputs| places(&shared, outputs));
    let formula =
        std::mem::replace(&mut *shared.lock(), Formula { is_finished: true, ..Formula::default() });
    let outputs = outputs?;
    broadcast_slice(&formula.arrays, |elements| {
        let find = |places: &[Place], results: &[_]| {
            let var = |place: &Place| match *place {
                Place::Array(array) => elements[array],
                Place::Step(step) => results[step],
            };
            places.iter().map(var).collect::<Vec<_>>()
        };
        let mut results = Vec::new();
        for (rule, operands) in &formula.steps {
            results.push(rule(&find(operands, &results)));
        }
        find(&outputs, &results)
    })
}

#[cfg(test)]
mod tests {
    use dualcast::{broadcast, grad, plan};

    use super::*;
    use crate::array::dc_scalar;
    use crate::elementwise::{dc_add, dc_mul, dc_powi};
    use crate::handle::dc_array;

    #[test]
    fn a_fused_function_has_the_kernel_of_the_same_broadcast_in_rust() {
        let source = |f: &dyn Fn(&Array) -> Array| {
            let plan = plan(|x| grad(|x| f(x).sum(), x), &Array::new([1.0; 100], [100])).unwrap();
            assert_eq!(plan.steps(), 1);
            plan.kernels()[0].cuda_source()
        };
        let in_c = |elements: Vec<Value>| {
            let x = dc_array::new(Ok(elements[0].clone()));
            Ok(vec![dc_powi(dc_add(dc_mul(x, dc_scalar(0.5)), dc_scalar(2.0)), 3).value()?])
        };
        assert_eq!(
            source(&|x| fuse(std::slice::from_ref(x), in_c).unwrap().remove(0)),
            source(&|x| broadcast([x], |[x]| (x * 0.5 + 2.0).powi(3)))
        );
    }
}
