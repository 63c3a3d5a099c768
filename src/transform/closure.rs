//! A function as a tree, whose leaves are the arrays that it captured.

use std::fmt;
use std::sync::Arc;

use super::nesting::transform;
use super::trace::{ClosedGraph, replay};
use super::tree::{self, IntoTree, Structure, Tree, Visitor, refill, template};
use crate::array::Array;
use crate::error::{Result, ensure};
use crate::graph::{Graph, Meta};

/// A closure that has been traced, and so borrows nothing any more.
///
/// It is a [`Tree`] of the arrays that it captured. So it can be an argument of a
/// [`Custom`](crate::Custom) function, whose rules may then call it and differentiate it.
///
/// ```
/// use dualcast::*;
///
/// // Applies any function, but halves the slopes in what that captured.
/// let damped = Custom::new(|(f, x): &(TracedFn<Array, Array>, Array)| f.call(x))
///     .tangent(|saved, (df, dx)| {
///         let halved = (df.map_leaves(|leaf| 0.5 * leaf), dx.clone());
///         Ok(jvp(|(f, x)| f.call(x), &saved.argument, &halved)?.1)
///     });
/// let x = Array::scalar(3.0);
/// let loss = |rate: &Array| damped.call(&(TracedFn::new(|x| rate * x, &x)?, x.clone()));
/// assert_eq!(grad(loss, &Array::scalar(1.0))?.item::<f64>()?, 1.5);
/// # Ok::<(), Error>(())
/// ```
pub struct TracedFn<X, Y> {
    graph: Arc<Graph>,
    /// Templates of the argument and the result.
    signature: Arc<(X, Y)>,
    /// Each with whether some transform may differentiate it.
    captured: Vec<(Array, bool)>,
}

impl<X: Tree, Y: Tree> TracedFn<X, Y> {
    /// Traces `f` for arguments with the structure, shapes, types and devices of `like`.
    #[track_caller]
    pub fn new<R: IntoTree<Tree = Y>>(f: impl FnOnce(&X) -> R, like: &X) -> Result<Self> {
        transform("TracedFn::new", || {
            let metas = tree::metas(&like.leaves())?;
            let (ClosedGraph { graph, captured }, y) =
                ClosedGraph::of_tree(|x| f(x).into_tree(), like, &metas)?;
            let flagged = |leaf: Array| Ok((leaf.clone(), leaf.node()?.is_watched()));
            Ok(Self {
                graph: Arc::new(graph),
                signature: Arc::new((template(like), y)),
                captured: captured.into_iter().map(flagged).collect::<Result<_>>()?,
            })
        })
    }

    /// Records the function's work on `x`, which is converted to the traced types and devices.
    #[track_caller]
    pub fn call(&self, x: &X) -> Result<Y> {
        transform("TracedFn::call", || {
            let (graph, (structure, arguments)) = (&*self.graph, Structure::of(x));
            Structure::of(&self.signature.0).0.expect(&structure)?;
            let fitted = |(leaf, traced): (&Array, &Meta)| {
                let (own, given) = (&traced.shape, leaf.shape()?);
                ensure!(**own == *given, Shape, "was traced for shape {own:?}, but got {given:?}");
                Ok(leaf.converted_like(traced))
            };
            let inputs = arguments.iter().chain(self.captured.iter().map(|(leaf, _)| leaf));
            let inputs = inputs.zip(&graph.inputs).map(fitted).collect::<Result<_>>()?;
            refill(&self.signature.1, replay(graph, inputs)?)
        })
    }
}

impl<X, Y> Tree for TracedFn<X, Y> {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.constant(&Identity(self.graph.clone()));
        for (index, (leaf, is_watched)) in self.captured.iter().enumerate() {
            match is_watched {
                true => visitor.item(index, leaf),
                false => visitor.item(index, &tree::Frozen(leaf.clone())),
            }
        }
    }

    fn rebuild(&self, replace: &mut dyn FnMut(&Array) -> Array) -> Self {
        let captured = self.captured.iter().map(|(leaf, is_watched)| (replace(leaf), *is_watched));
        Self {
            graph: self.graph.clone(),
            signature: self.signature.clone(),
            captured: captured.collect(),
        }
    }
}

impl<X, Y> Clone for TracedFn<X, Y> {
    fn clone(&self) -> Self {
        self.map_leaves(Array::clone)
    }
}

impl<X, Y> fmt::Debug for TracedFn<X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TracedFn").field("captured", &self.captured.len()).finish_non_exhaustive()
    }
}

/// Tells graphs apart by their addresses, so that `compile` traces anew for another function.
#[derive(Clone)]
struct Identity(Arc<Graph>);

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
