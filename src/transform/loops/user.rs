//! The loops and the branch as users write them: over trees, and with their mistakes named.

use std::fmt;
use std::sync::Arc;

use super::branch;
use super::chunks::in_chunks;
use super::record::{Operands, record, repeat};
use super::steps::{Reporter, as_guard, joint, length, settle};
use crate::array::Array;
use crate::array::unasked::tentatively;
use crate::backend;
use crate::error::{Result, Site, ensure};
use crate::graph::{Control, Exit, Foreign, Progress, Recurrence, Scale, UNBOUNDED};
use crate::plan::Members;
use crate::transform::evaluate::evaluate_if_outermost;
use crate::transform::nesting::{is_outermost, transform};
use crate::transform::trace::{ClosedGraph, replay};
use crate::transform::tree::{self, IntoTree, Structure, Tree, refill, template};

/// The most steps that one kernel takes between two reports.
const MAX_STRIDE: usize = 1 << 12;

/// Carries a state along the first axis that all leaves of `xs` share. `step` maps the carry and
/// one slice to the next carry and an output. Returns the last carry, and the outputs stacked.
///
/// The closure is traced, so it cannot read values, and a loop's cost to build does not grow with
/// its steps. A carry keeps its structure, shapes and types, but a weak number such as
/// `Array::scalar(0.0)` takes the type and device of what is added to it. Arrays that the closure
/// captures get their gradients. [`Loop`] has the options.
///
/// ```
/// use dualcast::*;
///
/// let xs = Array::new([1.0, 2.0, 3.0], [3]);
/// let (total, before) = scan(|sum, x| (sum + x, sum.clone()), &Array::scalar(0.0), &xs)?;
/// assert_eq!(total.item::<f64>()?, 6.0);
/// assert_eq!(before.to_vec::<f64>()?, [0.0, 1.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn scan<C: Tree, X: Tree, Y: Tree, R: IntoTree<Tree = (C, Y)>>(
    step: impl FnMut(&C, &X) -> R,
    init: &C,
    xs: &X,
) -> Result<(C, Y)> {
    Loop::default().scan(step, init, xs)
}

/// Applies `step` so many times: a [`scan`] without slices or outputs.
///
/// ```
/// use dualcast::*;
///
/// let grown = |rate: &Array| iterate(3, |x| x * rate, &Array::scalar(1.0));
/// assert_eq!(grad(grown, &Array::scalar(2.0))?.item::<f64>()?, 12.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn iterate<C: Tree, R: IntoTree<Tree = C>>(
    steps: usize,
    step: impl FnMut(&C) -> R,
    init: &C,
) -> Result<C> {
    Loop::default().iterate(steps, step, init)
}

/// Applies `step` for as long as `condition`, which returns one `Bool`, holds.
///
/// It is differentiable in every mode, with no bound on its steps. Under [`vmap`](crate::vmap) each
/// member stops at its own step. [`Loop::limit`] makes a loop that does not end an error.
///
/// ```
/// use dualcast::*;
///
/// let halved = |x: &Array| while_loop(|x| x.gt(1.0), |x| 0.5 * x, x);
/// let slopes = vmap(|x| grad(halved, x), &Array::new([5.0, 1.5], [2]))?;
/// assert_eq!(slopes.to_vec::<f64>()?, [0.125, 0.5]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn while_loop<C: Tree, M: IntoTree<Tree = Array>, R: IntoTree<Tree = C>>(
    condition: impl FnMut(&C) -> M,
    step: impl FnMut(&C) -> R,
    init: &C,
) -> Result<C> {
    Loop::default().while_loop(condition, step, init)
}

/// `then(x)` if `mask`, which is one `Bool`, is true, and else `otherwise(x)`.
///
/// Both closures are traced, and must return the same structure, shapes and types. Unlike with
/// [`select`](Array::select), only one of them runs. Under [`vmap`](crate::vmap), the branch that a
/// member does not take cannot make it fail, hang, or get a NaN in a derivative.
///
/// ```
/// use dualcast::*;
///
/// let f = |x: &Array| cond(&x.gt(0.5), |x| x.ln(), |x| 3.0 * x, x);
/// let slopes = grad(|x| Ok(vmap(f, x)?.sum()), &Array::new([0.0, 2.0], [2]))?;
/// assert_eq!(slopes.to_vec::<f64>()?, [3.0, 0.5]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn cond<X: Tree, Y: Tree, A: IntoTree<Tree = Y>, B: IntoTree<Tree = Y>>(
    mask: &Array,
    then: impl FnOnce(&X) -> A,
    otherwise: impl FnOnce(&X) -> B,
    x: &X,
) -> Result<Y> {
    let site = Site::here("cond");
    transform("cond", || {
        let (mask, arguments) = (as_guard(mask)?, x.leaves());
        let given = tree::metas(&arguments)?;
        let (first, y) = tentatively(|| ClosedGraph::of_tree(|x| then(x).into_tree(), x, &given))?;
        let (second, other) =
            tentatively(|| ClosedGraph::of_tree(|x| otherwise(x).into_tree(), x, &given))?;
        let control = Loop::default().control(site, 1, Exit::Guard, &first);
        let results =
            branch::either(&control, &mask, [first, second], &arguments, &joint(&y, &other)?)?;
        refill(&y, finished(results)?)
    })
}

/// The options of a loop, as in `Loop::default().reverse().scan(step, &init, &xs)`.
#[derive(Clone, Default)]
#[must_use]
pub struct Loop {
    reverse: bool,
    limit: Option<usize>,
    memory: Option<usize>,
    progress: Option<Arc<Reporter>>,
}

impl Loop {
    /// Makes a scan go from the last slice to the first. Each output stays in its slice's place.
    pub fn reverse(self) -> Self {
        Self { reverse: true, ..self }
    }

    /// Makes it an error to need more than this many steps.
    pub fn limit(self, steps: usize) -> Self {
        Self { limit: Some(steps), ..self }
    }

    /// The bytes that a pullback may keep of the loop's steps. Past that, it keeps checkpoints and
    /// computes the steps between them again. The default is 1 GiB, or an eighth of a card's memory if
    /// that is more.
    ///
    /// A counted loop of n steps needs about 4·∜n carries however small this is, and a `while_loop` 2.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Has `report` told how many steps are done, while the loop runs.
    ///
    /// A counted loop reports about a hundred times, and its pullback then counts down again, in
    /// longer strides if it has checkpoints. A `while_loop` reports only on its way forwards: after
    /// each step, or each 4,096 if its state is small, of which the last may not all be taken.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let watched = Loop::default().progress(|done| eprint!("\r{done} steps"));
    /// let x = watched.iterate(100_000, |x| x.cos(), &Array::scalar(1.0))?;
    /// assert!((x.item::<f64>()? - 0.739085).abs() < 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn progress(self, report: impl Fn(usize) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(Reporter(Box::new(report)))), ..self }
    }

    /// [`scan`] with these options.
    #[track_caller]
    pub fn scan<C: Tree, X: Tree, Y: Tree, R: IntoTree<Tree = (C, Y)>>(
        &self,
        mut step: impl FnMut(&C, &X) -> R,
        init: &C,
        xs: &X,
    ) -> Result<(C, Y)> {
        let site = Site::here("scan");
        transform("scan", || {
            self.counted(site, length(xs)?, |c, x| step(c, x).into_tree(), init, xs)
        })
    }

    /// [`iterate`] with these options.
    #[track_caller]
    pub fn iterate<C: Tree, R: IntoTree<Tree = C>>(
        &self,
        steps: usize,
        mut step: impl FnMut(&C) -> R,
        init: &C,
    ) -> Result<C> {
        let site = Site::here("iterate");
        transform("iterate", || {
            ensure!(steps < UNBOUNDED, Limit, "{steps} steps are too many to count");
            Ok(self
                .counted(site, steps, |carry, ()| Ok((step(carry).into_tree()?, ())), init, &())?
                .0)
        })
    }

    /// [`while_loop`] with these options.
    #[track_caller]
    pub fn while_loop<C: Tree, M: IntoTree<Tree = Array>, R: IntoTree<Tree = C>>(
        &self,
        mut condition: impl FnMut(&C) -> M,
        mut step: impl FnMut(&C) -> R,
        init: &C,
    ) -> Result<C> {
        let site = Site::here("while_loop");
        let (steps, exit) = match self.limit {
            Some(limit) => (limit.min(UNBOUNDED), Exit::Limit(limit)),
            None => (UNBOUNDED, Exit::Guard),
        };
        transform("while_loop", || {
            let step = &mut |carry: &C, _: &[Array]| Ok((step(carry).into_tree()?, Vec::new()));
            let (Operands { carries, .. }, body) = settle(init, Vec::new(), step)?;
            let test = |carry: &C| as_guard(&condition(carry).into_tree()?);
            let (test, _) = ClosedGraph::of_tree(|x| { test }(x), init, &tree::metas(&carries)?)?;
            let guarded = |carries: Vec<Array>| {
                Ok([replay(&test.graph, test.inputs(&carries))?, carries].concat())
            };
            let operands = Operands::carrying(guarded(carries)?);
            let traced = operands
                .trace(|step| guarded(replay(&body.graph, body.inputs(&step.carries[1..]))?))?;
            let control = self.control(site, steps, exit, &traced);
            refill(init, run(&control, &operands, &traced)?.split_off(1))
        })
    }

    fn counted<C: Tree, X: Tree, Y: Tree>(
        &self,
        site: Site,
        steps: usize,
        mut step: impl FnMut(&C, &X) -> Result<(C, Y)>,
        init: &C,
        xs: &X,
    ) -> Result<(C, Y)> {
        let limit = self.limit.unwrap_or(steps);
        ensure!(steps <= limit, Limit, "the loop has {steps} steps, and its limit is {limit}");
        let mut output = None;
        let (operands, traced) =
            settle(init, Structure::of(xs).1.into_vec(), &mut |carry, slices| {
                let (next, y) = step(carry, &refill(xs, slices.iter().cloned())?)?;
                output = Some(template(&y));
                Ok((next, y.leaves()))
            })?;
        let mut last = run(&self.control(site, steps, Exit::Never, &traced), &operands, &traced)?;
        let stacked = last.split_off(operands.carries.len());
        Ok((refill(init, last)?, refill(&output.expect("tracing runs the step"), stacked)?))
    }

    fn control(&self, site: Site, steps: usize, exit: Exit, body: &ClosedGraph) -> Control {
        let cards = body.graph.inputs.iter().filter_map(|meta| backend::memory_bytes(meta.device));
        // Ranks may have different cards.
        let cards = cards.filter(|_| body.graph.exchanges().is_empty());
        let budget =
            self.memory.unwrap_or_else(|| cards.map(|bytes| bytes / 8).fold(1 << 30, usize::max));
        let scale = Scale { first: 0, stride: 1, counts_down: false };
        let progress =
            self.progress.clone().map(|report| Progress { report: Foreign::new(report), scale });
        let reverse = self.reverse && exit == Exit::Never;
        Control { steps, reverse, exit, budget, progress, site }
    }
}

impl fmt::Debug for Loop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reverse, limit, memory, .. } = self;
        let mut fields = f.debug_struct("Loop");
        fields.field("reverse", reverse).field("limit", limit).field("memory", memory);
        fields.finish_non_exhaustive()
    }
}

/// Records a loop. One kernel cannot report, so a small loop that must is cut into several.
fn run(control: &Control, operands: &Operands, traced: &ClosedGraph) -> Result<Vec<Array>> {
    let (carries, sequences) = (operands.carries.len(), operands.sequences.len());
    let whole = || Recurrence {
        body: Arc::new(traced.graph.clone()),
        carries,
        sequences,
        control: control.clone(),
    };
    let stride = (control.steps / Progress::REPORTS).min(MAX_STRIDE);
    if control.progress.is_none() || stride <= 1 || Members::of(&whole()).is_none() {
        return finished(record(control, operands, traced)?);
    }
    let step = |step: Operands| replay(&traced.graph, traced.inputs(&step.all()));
    finished(in_chunks(control, operands, stride, &step, |inner, chunk| {
        repeat(inner, chunk, step)
    })?)
}

/// A loop runs at once, so that its call returns its errors, unless it is part of another
/// transform, which may merge it with its derivative.
fn finished(results: Vec<Array>) -> Result<Vec<Array>> {
    if is_outermost() {
        evaluate_if_outermost(&results)?;
    }
    Ok(results)
}
