//! Functions that need their arguments' values, as steps of a plan.

use std::fmt;
use std::sync::Arc;

use super::evaluate::{eval, start, without_fills};
use super::nesting::transform;
use super::tree::{self, IntoTree, Structure, Tree, refill, template};
use crate::array::{Array, captures, evaluate, unasked};
use crate::backend::Device;
use crate::error::{Error, Result, Site, blaming, ensure, error};
use crate::graph::{Buffer, Foreign, Meta, Node, OpaqueFunction, Operation, Precision, Primitive};
use crate::ops::rules::{Applied, Batch, Derivatives, Mode, Rules, Terms};

/// What errors name a call.
pub(super) const OPERATION: &str = "opaque function";

type Function<X, Y> = Arc<dyn Fn(&X) -> Result<Y> + Send + Sync>;

/// `derivatives`, which now fail if the `values` that they belong to do.
///
/// Only running an opaque call shows whether it captured an array that is being differentiated, and
/// the derivatives alone may not need it to run.
pub(super) fn checked_against(values: Vec<Array>, derivatives: Vec<Array>) -> Result<Vec<Array>> {
    if values.is_empty() {
        return Ok(derivatives);
    }
    if !unasked::is_tentative() {
        eval(&(values.clone(), without_fills(&derivatives)))?;
    }
    let is_pending = |value: &&Array| value.node().is_ok_and(|node| node.outcome().is_none());
    let tokens: Vec<&Array> = values.iter().filter(is_pending).collect();
    if tokens.is_empty() {
        return Ok(derivatives);
    }
    let after = |derivative: &Array| {
        let operands = [derivative].into_iter().chain(tokens.iter().copied());
        derivative.then(|meta| Array::record(Primitive::After, operands, meta.clone()))
    };
    Ok(derivatives.iter().map(after).collect())
}

/// A function from `X` to `Y` that reads its argument's values: a solver from another crate, say.
///
/// Unlike plain code that reads values, it works inside [`compile`](crate::compile),
/// [`vmap`](crate::vmap) and [`checkpoint`](crate::checkpoint), because it runs when the plan does.
/// It must be pure, since a plan may skip it or run it again. It has no derivative until
/// [`Custom`](crate::Custom) gives it one. Pass every array that may be differentiated as an
/// argument: using one that it captured is an error, unless only a thread that the function starts
/// reads it, which cannot be told from any other thread.
///
/// ```
/// use dualcast::*;
///
/// let sort = Opaque::new(Array::zeros_like, |x: &Array| {
///     let mut values = x.to_vec::<f64>()?;
///     values.sort_by(f64::total_cmp);
///     Ok(Array::new(values, x.shape()?))
/// });
/// let rows = Array::new([3.0, 1.0, 2.0, 0.0], [2, 2]);
/// assert_eq!(vmap(|row| sort.call(row), &rows)?.to_vec::<f64>()?, [1.0, 3.0, 0.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct Opaque<X, Y> {
    declare: Function<X, Y>,
    function: Function<X, Y>,
    is_on_host: bool,
}

impl<X: Tree + Send + Sync + 'static, Y: Tree + Send + Sync + 'static> Opaque<X, Y> {
    /// `declare` returns any arrays, such as zeros, with the shapes, types and devices of the
    /// results; their elements are never computed. `function` gets the argument on the CPU, and its
    /// results are moved to the declared devices.
    pub fn new<D: IntoTree<Tree = Y>, R: IntoTree<Tree = Y>>(
        declare: impl Fn(&X) -> D + Send + Sync + 'static,
        function: impl Fn(&X) -> R + Send + Sync + 'static,
    ) -> Self {
        Self {
            declare: Arc::new(move |x| declare(x).into_tree()),
            function: Arc::new(move |x| function(x).into_tree()),
            is_on_host: true,
        }
    }

    /// Leaves the argument on its devices, for a function that launches its own kernels.
    pub fn on_device(self) -> Self {
        Self { is_on_host: false, ..self }
    }

    /// Records a call, which runs when its results are needed.
    #[track_caller]
    pub fn call(&self, x: &X) -> Result<Y> {
        let site = Site::here(OPERATION);
        transform(site.operation, || {
            let declared = (self.declare)(x)?;
            let [argument, result] = [x.leaves(), declared.leaves()].map(|leaves| {
                leaves
                    .into_iter()
                    .map(|leaf| if self.is_on_host { leaf.to(&Device::cpu()) } else { leaf })
                    .collect::<Vec<_>>()
            });
            let results = tree::metas(&result)?;
            let call = Call {
                function: self.function.clone(),
                argument: template(&refill(x, argument.clone())?),
                result: template(&refill(&declared, result)?),
                site,
                serial: Operation::next_serial(),
            };
            let results = Array::record_many(
                Primitive::Opaque(Foreign::new(Arc::new(call))),
                &argument,
                results,
            )?;
            let devices = tree::metas(&declared.leaves())?.into_iter().map(|meta| meta.device);
            refill(
                &declared,
                results.iter().zip(devices).map(|(result, device)| result.moved(device)),
            )
        })
    }
}

impl<X, Y> Clone for Opaque<X, Y> {
    fn clone(&self) -> Self {
        Self {
            declare: self.declare.clone(),
            function: self.function.clone(),
            is_on_host: self.is_on_host,
        }
    }
}

impl<X, Y> fmt::Debug for Opaque<X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Opaque").finish_non_exhaustive()
    }
}

/// One call, with templates of what it takes and must return.
struct Call<X, Y> {
    function: Function<X, Y>,
    argument: X,
    result: Y,
    site: Site,
    serial: u64,
}

impl<X: Tree, Y: Tree> Call<X, Y> {
    fn run(&self, operands: Vec<Buffer>) -> Result<Vec<Buffer>> {
        let metas = tree::metas(&self.argument.leaves())?;
        let arguments = metas
            .into_iter()
            .zip(operands)
            .map(|(meta, buffer)| Array::of(Node::evaluated(meta, buffer)));
        let (structure, returned) =
            Structure::of(&(self.function)(&refill(&self.argument, arguments)?)?);
        let (expected, declared) = Structure::of(&self.result);
        expected.expect(&structure)?;
        let check = |(leaf, declared): (&Array, Meta)| {
            let (found, shape, dtype) = (leaf.meta()?, &declared.shape, declared.dtype());
            ensure!(
                found.shape == *shape,
                Shape,
                "returned shape {:?}, but declared {shape:?}",
                found.shape
            );
            let is_as_declared = found.dtype() == dtype
                || found.ty.weak && found.ty.promote(declared.ty) == declared.ty;
            ensure!(is_as_declared, Type, "returned {}, but declared {dtype}", found.dtype());
            ensure!(
                !leaf.node()?.is_traced(),
                Tracing,
                "returned an array that it captured while that is being traced"
            );
            leaf.converted_like(&declared).node().cloned()
        };
        let nodes: Vec<Node> =
            returned.iter().zip(tree::metas(&declared)?).map(check).collect::<Result<_>>()?;
        start(&nodes)?;
        nodes.iter().map(|node| evaluate::buffer(node).cloned()).collect()
    }
}

impl<X: Tree + Send + Sync + 'static, Y: Tree + Send + Sync + 'static> OpaqueFunction
    for Call<X, Y>
{
    fn call(&self, operands: Vec<Buffer>) -> Result<Vec<Buffer>> {
        let run = || blaming(None, || Precision::Full.allow(|| self.run(operands)));
        captures::watch(self.serial, run).map_err(|error| error.at(self.site))
    }

    fn site(&self) -> Option<Site> {
        Some(self.site)
    }
}

fn missing_rule<T>(function: &Foreign<dyn OpaqueFunction>) -> Result<T> {
    let error = error!(
        Rule,
        "an opaque function has no derivative: give it one with Custom, or call it on stop_gradient()"
    );
    Err(function.get().site().into_iter().fold(error, Error::at))
}

impl Rules for Foreign<dyn OpaqueFunction> {
    fn needs_operand(&self, _: usize) -> bool {
        false
    }

    fn tangents(&self, _: &Applied, _: Mode, _: Derivatives) -> Result<Derivatives> {
        missing_rule(self)
    }

    fn adjoints(&self, _: &Applied, _: Mode, _: &[bool], _: Derivatives) -> Result<Terms> {
        missing_rule(self)
    }

    /// One call for each member of the batch.
    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        let call = |member: usize| {
            let operand = |(array, is_batched): &(Array, bool)| {
                if *is_batched { array.slice(member) } else { array.clone() }
            };
            let operands: Vec<Array> = batch.operands.iter().map(operand).collect();
            Array::record_many(batch.primitive.clone(), &operands, batch.results.iter().cloned())
        };
        let calls: Vec<Vec<Array>> = (0..batch.size).map(call).collect::<Result<_>>()?;
        let stack = |(result, meta): (usize, Meta)| {
            Array::joined(&meta, 0, calls.iter().map(|call| call[result].unsqueeze(0)))
        };
        Ok(batch.batched_results().enumerate().map(stack).collect())
    }
}
