//! Traces a function once for each signature, and then replays its plan.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::evaluate::start;
use super::inspect::Plan;
use super::nesting::transform;
use super::trace::{ClosedGraph, replay};
use super::tree::{self, IntoTree, Structure, Tree, refill};
use crate::array::{Array, captures, unasked};
use crate::backend::Prepared;
use crate::error::Result;
use crate::graph::{Buffer, Meta, Node, OpaqueFunction, notes};
use crate::plan::Fusion;

/// The most signatures whose traces one compiled function keeps.
const MAX_TRACES: usize = 32;

/// Makes a function that builds no graph when it is called again.
///
/// The closure is traced once for each *signature*: the argument's structure and constant fields,
/// and its leaves' shapes, types and devices. While it is traced, its arrays have no values to read.
/// Rust numbers that it captures are frozen then, so pass a rate or a step count as a 0-d array.
/// Transforms work inside it and around it, and arrays that it captures get their gradients.
///
/// ```
/// use dualcast::*;
///
/// let step = compile(|(x, rate): &(Array, Array)| Ok(x - rate * grad(|x| x.abs2().sum(), x)?));
/// let mut x = Array::new([8.0], [1]);
/// for rate in [0.25, 0.125] {
///     x = step.call(&(x, Array::scalar(rate)))?;
/// }
/// assert_eq!(x.item::<f64>()?, 3.0);
/// # Ok::<(), Error>(())
/// ```
pub fn compile<'f, X: Tree, R: IntoTree>(
    f: impl Fn(&X) -> R + Send + Sync + 'f,
) -> Compiled<'f, X, R::Tree> {
    Compiled {
        function: Arc::new(move |x| f(x).into_tree()),
        fusion: Fusion::On,
        traces: Arc::default(),
    }
}

type Function<'f, X, Y> = Arc<dyn Fn(&X) -> Result<Y> + Send + Sync + 'f>;

/// A function from `X` to `Y` that [`compile`] made. Threads may share it, and its clones share
/// its traces.
#[must_use = "the function runs only when it is called"]
pub struct Compiled<'f, X, Y> {
    function: Function<'f, X, Y>,
    fusion: Fusion,
    /// The most recently used comes first.
    traces: Arc<Mutex<Vec<Arc<Trace<Y>>>>>,
}

struct Trace<Y> {
    structure: Structure,
    arguments: Vec<Meta>,
    traced: ClosedGraph,
    result: Y,
    results: Vec<Meta>,
    opaque: Vec<Arc<dyn OpaqueFunction>>,
    /// Made by the first call that runs it.
    prepared: std::sync::OnceLock<Arc<Prepared>>,
}

impl<X: Tree, Y: Tree> Compiled<'_, X, Y> {
    /// Calls the function, and starts its work at once.
    #[track_caller]
    pub fn call(&self, x: &X) -> Result<Y> {
        transform("compiled call", || {
            if notes::site().is_some() {
                // A trace does not know the user's lines, which an audit needs.
                return (self.function)(x);
            }
            let (structure, leaves) = Structure::of(x);
            let trace = self.trace(x, structure, &leaves)?;
            let inputs = leaves.iter().chain(&trace.traced.captured).map(Array::node);
            let inputs: SmallVec<[&Node; 8]> = inputs.collect::<Result<_>>()?;
            if !unasked::may_start(inputs.iter().copied()) {
                return refill(
                    &trace.result,
                    replay(&trace.traced.graph, trace.traced.inputs(&leaves))?,
                );
            }
            let buffers = self.run(&trace, &inputs)?.into_iter().zip(&trace.results);
            refill(
                &trace.result,
                buffers.map(|(buffer, meta)| Array::of(Node::evaluated(meta.clone(), buffer))),
            )
        })
    }

    /// The plan that a call with `x` runs.
    #[track_caller]
    pub fn plan(&self, x: &X) -> Result<Plan> {
        transform("plan", || {
            let (structure, leaves) = Structure::of(x);
            Plan::new(&self.trace(x, structure, &leaves)?.traced.graph, self.fusion)
        })
    }

    /// The same function with one kernel for each scalar operation: a baseline to measure fusion
    /// against, and to test it with.
    pub fn unfused(self) -> Self {
        Self { fusion: Fusion::Off, traces: Arc::default(), ..self }
    }

    fn trace(&self, x: &X, structure: Structure, leaves: &[Array]) -> Result<Arc<Trace<Y>>> {
        let fits = |trace: &Arc<Trace<Y>>| {
            let is_like = |(leaf, meta): (&Array, &Meta)| leaf.meta().is_ok_and(|own| own == meta);
            trace.structure == structure && leaves.iter().zip(&trace.arguments).all(is_like)
        };
        let mut traces = self.traces.lock();
        if let Some(place) = traces.iter().position(fits) {
            traces[..=place].rotate_right(1);
            return Ok(traces[0].clone());
        }
        // The function may call this again, so it runs unlocked.
        drop(traces);
        let arguments = tree::metas(leaves)?;
        let (traced, result) = ClosedGraph::of_tree(&*self.function, x, &arguments)?;
        let (results, opaque) = (tree::metas(&result.leaves())?, traced.graph.opaque_functions());
        let trace = Arc::new(Trace {
            structure,
            arguments,
            traced,
            result,
            results,
            opaque,
            prepared: Default::default(),
        });
        let mut traces = self.traces.lock();
        traces.insert(0, trace.clone());
        traces.truncate(MAX_TRACES);
        Ok(trace)
    }

    fn run(&self, trace: &Trace<Y>, inputs: &[&Node]) -> Result<Vec<Buffer>> {
        captures::check(inputs.iter().copied())?;
        let ready = || {
            inputs
                .iter()
                .map(|input| input.outcome()?.as_ref().ok())
                .collect::<Option<SmallVec<[&Buffer; 8]>>>()
        };
        let buffers = match ready() {
            Some(buffers) => buffers,
            None => {
                start(&inputs.iter().copied().cloned().collect::<Vec<_>>())?;
                ready().expect("every input was just evaluated")
            }
        };
        let prepared = match trace.prepared.get() {
            Some(prepared) => prepared,
            None => {
                let prepared = Prepared::of(trace.traced.graph.clone(), self.fusion)?;
                trace.prepared.get_or_init(|| prepared)
            }
        };
        prepared.run(&buffers, &trace.opaque).map_err(|failure| failure.error)
    }
}

impl<X, Y> Clone for Compiled<'_, X, Y> {
    fn clone(&self) -> Self {
        Self { function: self.function.clone(), fusion: self.fusion, traces: self.traces.clone() }
    }
}

impl<X, Y> fmt::Debug for Compiled<'_, X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled")
            .field("traces", &self.traces.lock().len())
            .finish_non_exhaustive()
    }
}
