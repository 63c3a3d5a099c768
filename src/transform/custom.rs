//! Functions with a user's own derivative rules.
//!
//! The function runs as usual, and its results then pass through a `Custom` primitive. That is the
//! identity on them, but it sends derivatives through the rules straight to the arguments. Its
//! operands are the results, the arguments, the residuals, and the arrays that the function captured.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::nesting::transform;
use super::opaque;
use super::tape::Tape;
use super::trace::{ClosedGraph, replay};
use super::tree::{self, IntoTree, Structure, Tree, refill, template};
use super::vmap::map_active;
use crate::array::Array;
use crate::array::collectives::without_collectives;
use crate::error::{Error, ErrorKind, Result, Site, ensure, error};
use crate::graph::{Foreign, Graph, Level, Meta, Node, Primitive, Purpose, Walk};
use crate::ops::rules::{Applied, Batch, Derivatives, Mode, Rules, Terms, dense};

/// What a [`Custom`] rule knows of the call that it differentiates.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Saved<X, Y, S = ()> {
    /// What the function was given.
    pub argument: X,
    /// What it returned.
    pub result: Y,
    /// What it saved for its rules.
    pub residuals: S,
}

type Function<X, Y> = Arc<dyn Fn(&X) -> Result<Y> + Send + Sync>;
type Rule<Context, From, To> = Arc<dyn Fn(&Context, &From) -> Result<To> + Send + Sync>;

/// A function from `X` to `Y` with your own derivative rules.
///
/// Give it a [`tangent`](Self::tangent) rule, an [`adjoint`](Self::adjoint) rule, or both: a missing
/// one is the transpose of the other, which must then be linear in its seed and not read it. Rules
/// are ordinary array code, so higher derivatives follow from them, and they may call transforms or
/// the function itself.
///
/// Leaves of `X` that are frozen, integers or masks are not differentiated. Pass every other array
/// that may be differentiated as an argument: capturing one is an error.
///
/// Under a gradient, the function's steps are kept while it runs. One that iterates for long holds
/// flat memory if it starts from its argument's [`stop_gradient`](Array::stop_gradient), though
/// residuals that it makes that way are constants to higher derivatives.
///
/// ```
/// use dualcast::*;
///
/// // Rounds, but lets gradients straight through.
/// let round = Custom::new(|x: &Array| x.round()).adjoint(|_, cotangent| cotangent.clone());
/// let (y, slope) = value_and_grad(|x| Ok(3.0 * round.call(x)?), &Array::scalar(1.4))?;
/// assert_eq!((y.item::<f64>()?, slope.item::<f64>()?), (3.0, 3.0));
/// # Ok::<(), Error>(())
/// ```
///
/// Rules may run long after the call, so no closure here can borrow. `move` a clone of an array into
/// it, which is cheap. Code that must borrow can be traced into a [`TracedFn`](crate::TracedFn) first:
///
/// ```
/// use dualcast::*;
///
/// let (scale, x) = (Array::scalar(4.0), Array::scalar(0.3));
/// let traced = TracedFn::new(|x: &Array| (x * &scale).round(), &x)?;
/// let round = Custom::new(move |x| traced.call(x)).adjoint(|_, cotangent| cotangent.clone());
/// assert_eq!(grad(|x| round.call(x), &x)?.item::<f64>()?, 1.0);
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct Custom<X, Y, S = ()> {
    function: Function<X, (Y, S)>,
    tangent: Option<Rule<Saved<X, Y, S>, X, Y>>,
    adjoint: Option<Rule<Saved<X, Y, S>, Y, X>>,
}

impl<X: Tree + Send + Sync + 'static, Y: Tree + Send + Sync + 'static> Custom<X, Y> {
    /// A function that has no rules yet.
    pub fn new<R: IntoTree<Tree = Y>>(function: impl Fn(&X) -> R + Send + Sync + 'static) -> Self {
        Self::with_residuals(move |x| function(x).into_tree().map(|y| (y, ())))
    }
}

impl<X, Y, S> Custom<X, Y, S>
where
    X: Tree + Send + Sync + 'static,
    Y: Tree + Send + Sync + 'static,
    S: Tree + Send + Sync + 'static,
{
    /// A function that returns its result and the *residuals* that its rules need. Higher derivatives
    /// go through the operations that made the residuals.
    pub fn with_residuals<R: IntoTree<Tree = (Y, S)>>(
        function: impl Fn(&X) -> R + Send + Sync + 'static,
    ) -> Self {
        Self { function: Arc::new(move |x| function(x).into_tree()), tangent: None, adjoint: None }
    }

    /// Sets the rule that maps the argument's tangent, linearly, to the result's.
    pub fn tangent<R: IntoTree<Tree = Y>>(
        self,
        rule: impl Fn(&Saved<X, Y, S>, &X) -> R + Send + Sync + 'static,
    ) -> Self {
        Self {
            tangent: Some(Arc::new(move |saved, tangent| rule(saved, tangent).into_tree())),
            ..self
        }
    }

    /// Sets the rule that maps the result's cotangent, linearly, to the argument's.
    pub fn adjoint<R: IntoTree<Tree = X>>(
        self,
        rule: impl Fn(&Saved<X, Y, S>, &Y) -> R + Send + Sync + 'static,
    ) -> Self {
        Self {
            adjoint: Some(Arc::new(move |saved, cotangent| rule(saved, cotangent).into_tree())),
            ..self
        }
    }

    /// Calls the function.
    #[track_caller]
    pub fn call(&self, x: &X) -> Result<Y> {
        let site = Site::here("custom function");
        transform(site.operation, || {
            let (structure, arguments) = Structure::of(x);
            let level = Level::open(Purpose::Mark);
            // A mark keeps all that is built on it, and a constant cannot pass for a capture.
            let mark = |node: Node| if node.is_watched() { node.marked(&level) } else { node };
            let marked: Vec<Node> = tree::nodes(&arguments)?.into_iter().map(mark).collect();
            let given = refill(x, marked.iter().cloned().map(Array::of))?;
            let (y, residuals) = without_collectives(ALONE, || (self.function)(&given))?;
            drop(given);
            let (results, saved) = (y.leaves(), residuals.leaves());
            let captured = captured(&tree::nodes(&results)?, &marked, &level);
            drop(level);

            let templates = Arc::new(Saved {
                argument: template(x),
                result: template(&y),
                residuals: template(&residuals),
            });
            let rules =
                CustomRules {
                    site,
                    results: results.len(),
                    trained: structure.trained(&arguments),
                    residuals: saved.len(),
                    tangent: self.tangent.clone().map(|rule| {
                        erase(rule, &templates, |saved| (&saved.argument, &saved.result))
                    }),
                    adjoint: self.adjoint.clone().map(|rule| {
                        erase(rule, &templates, |saved| (&saved.result, &saved.argument))
                    }),
                };
            let operands = [&results, &*arguments, &saved, &captured].concat();
            refill(&y, rules.record(&operands, tree::metas(&results)?)?)
        })
    }
}

impl<X, Y, S> Clone for Custom<X, Y, S> {
    fn clone(&self) -> Self {
        Self {
            function: self.function.clone(),
            tangent: self.tangent.clone(),
            adjoint: self.adjoint.clone(),
        }
    }
}

impl<X, Y, S> fmt::Debug for Custom<X, Y, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Custom").finish_non_exhaustive()
    }
}

/// The arrays besides the `marked` arguments that `results` depend on, and that some transform
/// does or may differentiate.
fn captured(results: &[Node], marked: &[Node], level: &Level) -> Vec<Array> {
    let marks: FxHashSet<usize> = marked.iter().map(Node::key).collect();
    let walk = Walk::new(results, |node| node.has_level(level) && !marks.contains(&node.key()));
    walk.leaves
        .into_iter()
        .filter(|leaf| !leaf.has_level(level) && leaf.is_watched())
        .map(Array::of)
        .collect()
}

/// A rank skips the rules of a call whose result it ignores, while the others would wait in them.
const ALONE: &str = "a custom function and its rules cannot communicate: call the collective outside \
                     them, where it has rules of its own";

/// A rule over leaves: from the results, arguments and residuals, and from its seeds.
type LeafRule = Arc<dyn Fn(&[Array], Vec<Array>) -> Result<Vec<Array>> + Send + Sync>;

/// `sides` picks the trees that the rule's seed and its result are like.
fn erase<X, Y, S, From, To>(
    rule: Rule<Saved<X, Y, S>, From, To>,
    templates: &Arc<Saved<X, Y, S>>,
    sides: fn(&Saved<X, Y, S>) -> (&From, &To),
) -> LeafRule
where
    Saved<X, Y, S>: Send + Sync + 'static,
    X: Tree,
    Y: Tree,
    S: Tree,
    From: Tree + 'static,
    To: Tree + 'static,
{
    let templates = templates.clone();
    Arc::new(move |saved, seeds| {
        let mut saved = saved.iter();
        let mut next = |leaf: &Array| saved.next().unwrap_or(leaf).clone();
        let result = templates.result.rebuild(&mut next);
        let saved = Saved {
            result,
            argument: templates.argument.rebuild(&mut next),
            residuals: templates.residuals.rebuild(&mut next),
        };
        let (from, to) = sides(&templates);
        let (structure, expected) = Structure::of(to);
        let (metas, returned) = (tree::metas(&expected)?, rule(&saved, &refill(from, seeds)?)?);
        Ok(zero_filled(
            structure.conform(&metas, &returned, "derivative from a custom rule")?,
            &metas,
        ))
    })
}

fn zero_filled(derivatives: impl IntoIterator<Item = Option<Array>>, metas: &[Meta]) -> Vec<Array> {
    derivatives
        .into_iter()
        .zip(metas)
        .map(|(derivative, meta)| derivative.unwrap_or_else(|| Array::filled(meta, 0.0)))
        .collect()
}

/// What the primitive carries.
#[derive(Clone)]
pub(super) struct CustomRules {
    site: Site,
    results: usize,
    /// One for each argument.
    trained: Vec<bool>,
    residuals: usize,
    tangent: Option<LeafRule>,
    adjoint: Option<LeafRule>,
}

impl CustomRules {
    pub fn of(carried: &Foreign<dyn Any + Send + Sync>) -> &Self {
        carried.get().downcast_ref().expect("a custom primitive carries its rules")
    }

    fn record(self, operands: &[Array], results: Vec<Meta>) -> Result<Vec<Array>> {
        Array::record_many(Primitive::Custom(Foreign::new(Arc::new(self))), operands, results)
    }

    fn arguments(&self) -> Range<usize> {
        self.results..self.results + self.trained.len()
    }

    /// How many operands the rules see.
    fn saved(&self) -> usize {
        self.arguments().end + self.residuals
    }

    /// Applies `rule` to `seeds`, which are like `from`, or else the transpose of `other`, whose
    /// seeds are like `to`.
    fn apply(
        &self,
        call: &Applied,
        [rule, other]: [&Option<LeafRule>; 2],
        seeds: Derivatives,
        [from, to]: [&[Meta]; 2],
    ) -> Result<Derivatives> {
        let apply = || {
            // The rules see results that have these rules, so that outer derivatives use them too.
            let mut saved =
                Array::record_many(call.primitive.clone(), &call.operands, call.results.clone())?;
            saved.extend_from_slice(&call.operands[self.results..self.saved()]);
            if let Some(rule) = rule {
                return Ok(rule(&saved, zero_filled(seeds, from))?.into_iter().map(Some).collect());
            }
            let other = other.as_ref().ok_or_else(|| {
                error!(Rule, "the function has neither a tangent nor an adjoint rule: give it one")
            })?;
            self.transpose(other, &saved, to, seeds)
        };
        // The frame's own error would name this line.
        let site = Site { operation: "custom rule", ..self.site };
        let framed = transform(site.operation, || Ok(without_collectives(ALONE, apply)));
        framed.map_err(|error| error.moved_to(site))?.map_err(|error| error.at(site))
    }

    /// Applies the transpose of the only `rule`, whose own seeds are like `domain`.
    fn transpose(
        &self,
        rule: &LeafRule,
        saved: &[Array],
        domain: &[Meta],
        seeds: Derivatives,
    ) -> Result<Derivatives> {
        let refusal = |why: &str| {
            let [given, needed] = match self.tangent {
                Some(_) => ["a tangent", "an adjoint"],
                None => ["an adjoint", "a tangent"],
            };
            error!(
                Rule,
                "the function has only {given} rule, which cannot be transposed because it {why}, \
                 so give it both: add {needed} rule"
            )
        };
        // On placeholders, a rule that reads its seeds fails. On zeros it would pass for a constant.
        let traced = ClosedGraph::new(domain, |seeds| rule(saved, seeds));
        let origin: Vec<Array> = domain.iter().map(|meta| Array::filled(meta, 0.0)).collect();
        let active: Vec<bool> = domain.iter().map(|meta| meta.dtype().is_float()).collect();
        let traced = traced.map_err(|error| match error.kind() {
            ErrorKind::Tracing => refusal("reads its seed"),
            _ => error,
        })?;
        let linear = |seeds: Vec<Array>| replay(&traced.graph, traced.inputs(&seeds));
        let explain = |error: Error| match error.kind() {
            ErrorKind::Rule if error.operation() == Some(opaque::OPERATION) => {
                refusal("passes its seed to an opaque function")
            }
            ErrorKind::Limit if self.recurs_in(&traced.graph) => {
                refusal("passes its seed to the function itself")
            }
            _ => error,
        };
        Tape::record(Mode::Mixed, &origin, &active, linear)?.1.pull(seeds).map_err(explain)
    }

    /// Whether pulling back through `graph` has to transpose a rule again.
    fn recurs_in(&self, graph: &Graph) -> bool {
        let lacks_adjoint = |rules: &Self| rules.adjoint.is_none();
        graph.calls.iter().any(|call| has_rules(&call.primitive, &lacks_adjoint))
    }
}

/// Whether `primitive`, or one in its bodies, is a custom one whose rules pass `test`.
fn has_rules(primitive: &Primitive, test: &dyn Fn(&CustomRules) -> bool) -> bool {
    let mut calls = primitive.traits().bodies.iter().flat_map(|body| &body.calls);
    matches!(primitive, Primitive::Custom(rules) if test(CustomRules::of(rules)))
        || calls.any(|call| has_rules(&call.primitive, test))
}

/// Whether a pullback through `primitive` may take a user's adjoint rule.
pub(super) fn has_adjoint_rule(primitive: &Primitive) -> bool {
    has_rules(primitive, &|rules| rules.adjoint.is_some())
}

impl Rules for CustomRules {
    fn needs_operand(&self, _: usize) -> bool {
        true
    }

    /// Leaves derivatives only the way through the trained arguments.
    fn restrict_sources(&self, sources: &mut [Option<usize>]) -> Result<()> {
        ensure!(
            sources[self.saved()..].iter().all(Option::is_none),
            Rule,
            "a custom function captured an array that is being differentiated, so its rules would miss \
             it: pass that array as an argument"
        );
        for (operand, source) in sources.iter_mut().enumerate() {
            if !self.arguments().contains(&operand) || !self.trained[operand - self.results] {
                *source = None;
            }
        }
        Ok(())
    }

    fn tangents(&self, call: &Applied, _: Mode, tangents: Derivatives) -> Result<Derivatives> {
        let arguments = tree::metas(&call.operands[self.arguments()])?;
        self.apply(
            call,
            [&self.tangent, &self.adjoint],
            tangents[self.arguments()].to_vec(),
            [&arguments, &call.results],
        )
    }

    fn adjoints(
        &self,
        call: &Applied,
        _: Mode,
        _: &[bool],
        cotangents: Derivatives,
    ) -> Result<Terms> {
        let arguments = tree::metas(&call.operands[self.arguments()])?;
        let terms = self.apply(
            call,
            [&self.adjoint, &self.tangent],
            cotangents,
            [&call.results, &arguments],
        )?;
        Ok(dense(std::iter::repeat_n(None, self.results).chain(terms)))
    }

    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        // In a loop that members may leave, which of them are active is one more residual.
        let masks = usize::from(batch.active.is_some());
        let mapped = |rule: LeafRule| -> LeafRule {
            Arc::new(move |saved, seeds| {
                let (saved, active) = saved.split_at(saved.len() - masks);
                map_active(&[saved, &seeds].concat(), active.first(), |mut members| {
                    let seeds = members.split_off(saved.len());
                    rule(&members, seeds)
                })
            })
        };
        let rules = self.clone();
        let rules = Self {
            tangent: rules.tangent.map(mapped),
            adjoint: rules.adjoint.map(mapped),
            residuals: rules.residuals + masks,
            ..rules
        };
        let mut operands = batch.all_operands();
        operands.splice(self.saved()..self.saved(), batch.active.cloned());
        rules.record(&operands, batch.batched_results().collect())
    }
}
