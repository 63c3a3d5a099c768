//! The optimiser trait: its rule sees one real array, and the rest here carries that over a tree.

use std::collections::BTreeMap;
use std::fmt;

use super::parameters::{fitted, real_parts, with_real_parts};
use crate::error::{during, ensure, error};
use crate::{Array, DType, Device, Result, Tree};

/// A rule that steps parameters along their gradients.
///
/// To write your own, say what it remembers of one real array, and how it updates one. The provided
/// [`init`](Self::init) and [`update`](Self::update) do the rest: they walk the model, skip what is
/// not trained, split complex leaves, count steps, and keep types and devices. This is AdaGrad:
///
/// ```
/// use dualcast::{optim::Optimizer, *};
///
/// struct AdaGrad;
///
/// impl Optimizer for AdaGrad {
///     /// The sum of squared gradients.
///     type Memory = Array;
///
///     fn blank(&self, parameter: &Array) -> Array {
///         parameter.zeros_like()
///     }
///
///     fn rule(&self, rate: Array, _step: Array) -> impl Fn(&Array, &Array, &Array) -> (Array, Array) {
///         move |parameter, gradient, squares| {
///             let squares = squares + gradient.abs2();
///             (parameter - &rate * gradient / squares.sqrt().maximum(1e-10), squares)
///         }
///     }
/// }
///
/// let x = Array::new([2.0, -8.0], [2]);
/// let gradient = grad(|x| x.abs2().sum(), &x)?;
/// let (x, state) = AdaGrad.update(&x, &gradient, &AdaGrad.init(&x)?, 0.5)?;
/// assert_eq!(x.to_vec::<f64>()?, [1.5, -7.5]);
/// assert_eq!(state.steps().item::<i64>()?, 1);
/// # Ok::<(), Error>(())
/// ```
pub trait Optimizer: Sized {
    /// What is remembered of one parameter between steps.
    type Memory: Tree;

    /// The memory of a real parameter before the first step.
    fn blank(&self, parameter: &Array) -> Self::Memory;

    /// The function from a real parameter, its gradient and its memory to the new parameter and the
    /// new memory, for one step. Work that all parameters share goes outside the function.
    ///
    /// `step` is an `I64` that counts from 1, and `rate` a weak number. Both are 0-d and can join
    /// the parameters. They have no values while a step is compiled, so do not read them.
    fn rule(
        &self,
        rate: Array,
        step: Array,
    ) -> impl Fn(&Array, &Array, &Self::Memory) -> (Array, Self::Memory);

    /// The state before the first step, on the model's device.
    #[track_caller]
    fn init(&self, model: &impl Tree) -> Result<State<Self>> {
        during("Optimizer::init", || State::new(self, model))
    }

    /// The model and the state after one step. The rate is a number or a real 0-d array.
    #[track_caller]
    fn update<M: Tree>(
        &self,
        model: &M,
        gradient: &M,
        state: &State<Self>,
        rate: impl Into<Array>,
    ) -> Result<(M, State<Self>)> {
        // Outside the closure, the operations within a step get the caller's line too.
        let updated = state.advance(self, model, gradient, &rate.into());
        during("Optimizer::update", || updated)
    }
}

/// An optimiser's count of steps, and its memory of each parameter under that parameter's name.
#[derive(Tree)]
pub struct State<O: Optimizer> {
    steps: Array,
    memory: BTreeMap<String, O::Memory>,
}

impl<O: Optimizer> State<O> {
    /// How many steps have been taken, as a 0-d `I64` array.
    pub fn steps(&self) -> &Array {
        &self.steps
    }

    fn new(optimizer: &O, model: &impl Tree) -> Result<Self> {
        let (mut memory, mut device) = (BTreeMap::new(), Device::cpu());
        for (name, parameter) in real_parts(model)? {
            ensure!(!memory.contains_key(&name), Structure, "two parameters are named `{name}`");
            memory.insert(name, optimizer.blank(&parameter));
            if device == Device::cpu() {
                device = parameter.device()?;
            }
        }
        Ok(Self { steps: Array::zeros([], DType::I64, &device), memory })
    }

    #[track_caller]
    fn advance<M: Tree>(
        &self,
        optimizer: &O,
        model: &M,
        gradient: &M,
        rate: &Array,
    ) -> Result<(M, Self)> {
        let (shape, dtype) = (rate.shape()?, rate.dtype()?);
        ensure!(shape.is_empty(), Shape, "the rate must be one number, but has shape {shape:?}");
        ensure!(!dtype.is_complex(), Type, "the rate must be real, but is {dtype}");
        let (steps, mut rules) = (&self.steps + 1, Vec::new());
        let (mut parts, mut memory) = (Vec::new(), BTreeMap::new());

        let gradients = real_parts(&fitted(gradient, model)?)?;
        for ((name, parameter), (_, gradient)) in real_parts(model)?.into_iter().zip(gradients) {
            let device = parameter.device()?;
            let place = rules.iter().position(|(known, _)| *known == device).unwrap_or_else(|| {
                let weak = Array::scalar(0.0).to(&device);
                let rule = optimizer.rule(rate.convert_like(&weak), steps.to(&device));
                rules.push((device, rule));
                rules.len() - 1
            });
            let old = self.memory_of(&name, &optimizer.blank(&parameter))?;
            let (part, new) = rules[place].1(&parameter, &gradient, old);
            let (before, after) = (parameter.shape()?, part.shape()?);
            ensure!(after == before, Shape, "the rule turns `{name}` from {before:?} to {after:?}");
            parts.push(part);
            memory.insert(name, old.zip_leaves(&new, |old, new| new.convert_like(old))?);
        }
        if let Some(name) = self.memory.keys().find(|&name| !memory.contains_key(name)) {
            return Err(error!(
                Structure,
                "the state has `{name}`, which the model lacks: {REMEDY}"
            ));
        }
        Ok((with_real_parts(model, parts)?, Self { steps, memory }))
    }

    /// The memory of one parameter, which must be laid out like a `blank` one.
    fn memory_of(&self, name: &str, blank: &O::Memory) -> Result<&O::Memory> {
        let shapes = |memory: &O::Memory| -> Result<Vec<Vec<usize>>> {
            memory.leaves().iter().map(|leaf| Ok(leaf.shape()?.to_vec())).collect()
        };
        let lacking = || error!(Structure, "the state lacks the parameter `{name}`: {REMEDY}");
        let memory = self.memory.get(name).ok_or_else(lacking)?;
        let (found, needed) = (shapes(memory)?, shapes(blank)?);
        ensure!(
            found == needed,
            Shape,
            "the state of `{name}` has the shapes {found:?}, but needs {needed:?}: {REMEDY}"
        );
        Ok(memory)
    }
}

const REMEDY: &str = "make it with this optimiser's init, from this model";

impl<O: Optimizer> Clone for State<O> {
    fn clone(&self) -> Self {
        self.map_leaves(Array::clone)
    }
}

impl<O: Optimizer> fmt::Debug for State<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State").field("leaves", &self.leaf_names()).finish_non_exhaustive()
    }
}
