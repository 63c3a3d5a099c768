//! Traces a function once for each signature, and then replays its plan.

use std::fmt;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::evaluate::{is_pending_fill, start};
use super::inspect::Plan;
use super::nesting::transform;
use super::recent::Recent;
use super::trace::{ClosedGraph, replay};
use super::tree::{self, IntoTree, Structure, Tree, refill};
use crate::array::{Array, captures, collectives, unasked};
use crate::backend::{Prepared, ranks};
use crate::error::Result;
use crate::graph::{Buffer, Graph, Meta, Node, OpaqueFunction, Precision, Primitive, notes};
use crate::plan::Fusion;

/// About how much memory a call takes in a trace and its plan.
const CALL_BYTES: usize = 512;

/// Makes a function that builds no graph when it is called again.
///
/// The closure is traced once for each *signature*: the argument's structure and constant fields,
/// its leaves' shapes, types and devices, and the [`Precision`] that the caller allows. While it is
/// traced, its arrays have no values to read.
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
    traces: Arc<Mutex<Recent<Arc<Trace<Y>>>>>,
}

struct Trace<Y> {
    structure: Structure,
    arguments: Vec<Meta>,
    precision: Precision,
    traced: ClosedGraph,
    result: Y,
    /// Each with its primitive if it is a fill, which the plan leaves out so that it takes no memory.
    results: Vec<(Meta, Option<Primitive>)>,
    /// For each of the graph's inputs, whether the graph uses it.
    is_used: Vec<bool>,
    opaque: Vec<Arc<dyn OpaqueFunction>>,
    communicates: bool,
    /// Made by the first call that runs it.
    prepared: std::sync::OnceLock<Arc<Prepared>>,
}

impl<Y: Tree> Trace<Y> {
    fn new(structure: Structure, arguments: Vec<Meta>, traced: ClosedGraph, result: Y) -> Self {
        let Graph { inputs, calls, outputs } = &traced.graph;
        let mut is_used = vec![false; inputs.len()];
        let used = calls.iter().flat_map(|call| &call.operands).chain(outputs);
        used.filter(|&&value| value < inputs.len()).for_each(|&input| is_used[input] = true);
        let made = calls.iter().flat_map(|call| call.results.iter().map(move |x| (x, Some(call))));
        let values: Vec<_> = inputs.iter().map(|meta| (meta, None)).chain(made).collect();
        let describe = |&output: &usize| {
            let (meta, call) = values[output];
            (meta.clone(), call.map(|call| &call.primitive).filter(|x| x.is_fill()).cloned())
        };
        let (results, opaque) =
            (outputs.iter().map(describe).collect(), traced.graph.opaque_functions());
        let communicates = !traced.graph.exchanges().is_empty();
        let (precision, prepared) = (Precision::allowed(), Default::default());
        Self {
            structure,
            arguments,
            precision,
            traced,
            result,
            results,
            is_used,
            opaque,
            communicates,
            prepared,
        }
    }

    /// The graph with only the outputs that its plan computes.
    fn planned(&self) -> Graph {
        let mut graph = self.traced.graph.clone();
        let mut fills = self.results.iter().map(|(_, fill)| fill.is_some());
        graph.outputs.retain(|_| fills.next() == Some(false));
        graph
    }

    /// About how much memory it alone keeps alive.
    fn bytes(&self) -> usize {
        let captured = self.traced.captured.iter().flat_map(Array::node);
        let own = captured.filter(|node| node.handles() == 1).map(|node| node.meta().bytes());
        own.fold(self.traced.graph.size() * CALL_BYTES, usize::saturating_add)
    }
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
            let mut inputs = SmallVec::<[&Node; 8]>::new();
            for input in leaves.iter().chain(&trace.traced.captured) {
                inputs.push(input.node()?);
            }
            let is_part = trace.communicates
                && (collectives::depth() > 0 || captures::is_in_opaque_function());
            if is_part || !unasked::may_start(inputs.iter().copied()) {
                return refill(
                    &trace.result,
                    replay(&trace.traced.graph, trace.traced.inputs(&leaves))?,
                );
            }
            let outcome = self.run(&trace, &inputs);
            outcome.as_ref().err().filter(|_| trace.communicates).map(ranks::announce);
            let mut buffers = outcome?.into_iter();
            let result = |(meta, fill): &(Meta, Option<Primitive>)| match fill {
                Some(fill) => Array::record(fill.clone(), [], meta.clone()),
                None => {
                    let buffer = buffers.next().expect("the plan has each result but the fills");
                    unasked::add_stored(meta.bytes());
                    Array::of(Node::evaluated(meta.clone(), buffer))
                }
            };
            refill(&trace.result, trace.results.iter().map(result))
        })
    }

    /// The plan that a call with `x` runs.
    #[track_caller]
    pub fn plan(&self, x: &X) -> Result<Plan> {
        transform("plan", || {
            let (structure, leaves) = Structure::of(x);
            Plan::new(&self.trace(x, structure, &leaves)?.planned(), self.fusion)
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
            trace.structure == structure
                && trace.precision == Precision::allowed()
                && leaves.iter().zip(&trace.arguments).all(is_like)
        };
        let key = || leaves.iter().flat_map(Array::meta).collect::<Vec<_>>();
        if let Some(trace) = self.traces.lock().get(key, fits) {
            return Ok(trace.clone());
        }
        // The function may call this again, so it runs unlocked.
        let arguments = tree::metas(leaves)?;
        let (traced, result) = ClosedGraph::of_tree(&*self.function, x, &arguments)?;
        let trace = Arc::new(Trace::new(structure, arguments, traced, result));
        self.traces.lock().insert(key(), trace.clone(), trace.bytes());
        Ok(trace)
    }

    fn run(&self, trace: &Trace<Y>, inputs: &[&Node]) -> Result<Vec<Buffer>> {
        captures::check(inputs.iter().copied())?;
        static UNUSED: LazyLock<Buffer> =
            LazyLock::new(|| Buffer { address: 0, owner: Arc::new(()) });
        let is_needed = |&at: &usize| trace.is_used[at] || !is_pending_fill(inputs[at]);
        let buffer =
            |at| if is_needed(&at) { inputs[at].outcome()?.as_ref().ok() } else { Some(&*UNUSED) };
        let ready = || (0..inputs.len()).map(buffer).collect::<Option<SmallVec<[&Buffer; 8]>>>();
        let buffers = match ready() {
            Some(buffers) => buffers,
            None => {
                let needed = (0..inputs.len()).filter(is_needed).map(|at| inputs[at].clone());
                start(&needed.collect::<Vec<_>>())?;
                ready().expect("every input was just evaluated")
            }
        };
        let prepared = match trace.prepared.get() {
            Some(prepared) => prepared,
            None => {
                let prepared = Prepared::of(trace.planned(), self.fusion)?;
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
