//! Gradients, pullbacks and directional derivatives of functions over trees.

use std::fmt;

use super::evaluate::evaluate_if_outermost;
use super::nesting::transform;
use super::opaque::checked_against;
use super::tape::Tape;
use super::trace::Body;
use super::tree::{IntoTree, Structure, Tree, refill, template};
use crate::array::Array;
use crate::error::{Result, ensure};
use crate::graph::Meta;
use crate::ops::Mode;

/// The gradient of a real scalar loss, as a tree like `x`.
///
/// Each gradient has its leaf's shape, type and device. At a complex leaf `a + ib` it is
/// `∂L/∂a + i·∂L/∂b`. Leaves that are unused, frozen, integers or masks get zeros. Arrays that the
/// closure captures are constants to it, and it may read values to branch on them.
///
/// ```
/// use dualcast::*;
///
/// let x = Array::new([1.0, 2.0], [2]);
/// assert_eq!(grad(|x| x.powi(3).sum(), &x)?.to_vec::<f64>()?, [3.0, 12.0]);
///
/// let second = grad(|x| Ok(grad(|x| x.powi(3).sum(), x)?.sum()), &x)?;
/// assert_eq!(second.to_vec::<f64>()?, [6.0, 12.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn grad<X: Tree, R: IntoTree<Tree = Array>>(f: impl FnOnce(&X) -> R, x: &X) -> Result<X> {
    Mode::default().grad(f, x)
}

/// The loss and its [gradient](grad), computed together.
#[track_caller]
pub fn value_and_grad<X: Tree, R: IntoTree<Tree = Array>>(
    f: impl FnOnce(&X) -> R,
    x: &X,
) -> Result<(Array, X)> {
    Mode::default().value_and_grad(f, x)
}

/// [`value_and_grad`] for a closure that returns its loss and a tree of auxiliary results, which
/// are not differentiated.
///
/// ```
/// use dualcast::*;
///
/// let x = Array::new([3.0, 4.0], [2]);
/// let ((loss, largest), slope) = value_and_grad_with_aux(|x| (x.abs2().sum(), x.max()), &x)?;
/// assert_eq!((loss.item::<f64>()?, largest.item::<f64>()?), (25.0, 4.0));
/// assert_eq!(slope.to_vec::<f64>()?, [6.0, 8.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn value_and_grad_with_aux<X: Tree, A: Tree, R: IntoTree<Tree = (Array, A)>>(
    f: impl FnOnce(&X) -> R,
    x: &X,
) -> Result<((Array, A), X)> {
    Mode::default().value_and_grad_with_aux(f, x)
}

/// `f(x)` and its pullback, which maps a cotangent of the result to a cotangent of `x`.
///
/// ```
/// use dualcast::*;
///
/// let (y, back) = vjp(|x| x * x, &Array::new([1.0, 2.0], [2]))?;
/// assert_eq!(back.call(&y.ones_like())?.to_vec::<f64>()?, [2.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn vjp<X: Tree, Y: Tree, R: IntoTree<Tree = Y>>(
    f: impl FnOnce(&X) -> R,
    x: &X,
) -> Result<(Y, Pullback<X, Y>)> {
    Mode::default().vjp(f, x)
}

/// `f(x)` and its derivative in the direction `tangent`, which is a tree like `x`.
///
/// ```
/// use dualcast::*;
///
/// let x = Array::new([1.0, 2.0], [2]);
/// let (_, slope) = jvp(|x| x * x, &x, &Array::new([1.0, 0.5], [2]))?;
/// assert_eq!(slope.to_vec::<f64>()?, [2.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn jvp<X: Tree, R: IntoTree>(
    f: impl FnOnce(&X) -> R,
    x: &X,
    tangent: &X,
) -> Result<(R::Tree, R::Tree)> {
    Mode::default().jvp(f, x, tangent)
}

impl Mode {
    /// [`grad`] in this mode.
    #[track_caller]
    pub fn grad<X: Tree, R: IntoTree<Tree = Array>>(
        self,
        f: impl FnOnce(&X) -> R,
        x: &X,
    ) -> Result<X> {
        transform("grad", || {
            let (_, gradients) = self.loss_and_gradients(|x| Ok((f(x).into_tree()?, ())), x)?;
            evaluate_if_outermost(&gradients)?;
            refill(x, gradients)
        })
    }

    /// [`value_and_grad`] in this mode.
    #[track_caller]
    pub fn value_and_grad<X: Tree, R: IntoTree<Tree = Array>>(
        self,
        f: impl FnOnce(&X) -> R,
        x: &X,
    ) -> Result<(Array, X)> {
        let ((loss, ()), gradient) =
            self.value_and_grad_with_aux(|x| f(x).into_tree().map(|loss| (loss, ())), x)?;
        Ok((loss, gradient))
    }

    /// [`value_and_grad_with_aux`] in this mode.
    #[track_caller]
    pub fn value_and_grad_with_aux<X: Tree, A: Tree, R: IntoTree<Tree = (Array, A)>>(
        self,
        f: impl FnOnce(&X) -> R,
        x: &X,
    ) -> Result<((Array, A), X)> {
        transform("value_and_grad", || {
            let (value, gradients) = self.loss_and_gradients(|x| f(x).into_tree(), x)?;
            evaluate_if_outermost(&[value.leaves(), gradients.clone()].concat())?;
            Ok((value, refill(x, gradients)?))
        })
    }

    /// [`vjp`] in this mode.
    #[track_caller]
    pub fn vjp<X: Tree, Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        f: impl FnOnce(&X) -> R,
        x: &X,
    ) -> Result<(Y, Pullback<X, Y>)> {
        transform("vjp", || {
            let (y, tape) = self.linearize(|x| f(x).into_tree(), x, Tree::leaves)?;
            evaluate_if_outermost(&[y.leaves(), tape.duals.clone()].concat())?;
            let pullback = Pullback { tape, argument: template(x), result: template(&y) };
            Ok((y, pullback))
        })
    }

    /// [`jvp`] in this mode.
    #[track_caller]
    pub fn jvp<X: Tree, R: IntoTree>(
        self,
        f: impl FnOnce(&X) -> R,
        x: &X,
        tangent: &X,
    ) -> Result<(R::Tree, R::Tree)> {
        transform("jvp", || {
            let (y, tangents) = self.directional(|x| f(x).into_tree(), x, tangent)?;
            evaluate_if_outermost(&[y.leaves(), tangents.clone()].concat())?;
            let tangent = refill(&y, tangents)?;
            Ok((y, tangent))
        })
    }

    /// `f(x)`, and the tangents of its leaves.
    pub(super) fn directional<X: Tree, Y: Tree>(
        self,
        f: impl FnOnce(&X) -> Result<Y>,
        x: &X,
        tangent: &X,
    ) -> Result<(Y, Vec<Array>)> {
        let (y, mut tape) = self.linearize(f, x, Tree::leaves)?;
        let tangents = Structure::of(x).0.conform(&tape.arguments.metas, tangent, "tangent")?;
        let tangents = tape.push_once(tangents)?;
        let tangents = tape.results.fill(tangents);
        Ok((y, checked_against(tape.into_opaque_results(), tangents)?))
    }

    /// `f(x)`, and the tape from `x` to those of its leaves that `select` gives.
    fn linearize<X: Tree, Y>(
        self,
        f: impl FnOnce(&X) -> Result<Y>,
        x: &X,
        select: impl FnOnce(&Y) -> Vec<Array>,
    ) -> Result<(Y, Tape)> {
        let mut y = None;
        let body = |marked| Ok(select(y.insert(f(&refill(x, marked)?)?)));
        let tape = self.tape(x, Box::new(body))?;
        Ok((y.expect("a tape is recorded by running its function"), tape))
    }

    fn tape<X: Tree>(self, x: &X, body: Body<'_>) -> Result<Tape> {
        let (structure, leaves) = Structure::of(x);
        Ok(Tape::record(self, &leaves, &structure.trained(&leaves), body)?.1)
    }

    pub(super) fn loss_and_gradients<X: Tree, A>(
        self,
        f: impl FnOnce(&X) -> Result<(Array, A)>,
        x: &X,
    ) -> Result<((Array, A), Vec<Array>)> {
        let (value, tape) = self.linearize(f, x, |(loss, _)| vec![loss.clone()])?;
        Ok((value, gradients(tape)?))
    }
}

/// The gradients of a tape's one result, which must be a loss.
fn gradients(tape: Tape) -> Result<Vec<Array>> {
    let loss = &tape.results.metas[0];
    check_loss(loss)?;
    let gradients = tape.arguments.fill(tape.pull(vec![Some(Array::filled(loss, 1.0))])?);
    checked_against(tape.into_opaque_results(), gradients)
}

pub(super) fn check_loss(loss: &Meta) -> Result<()> {
    let (shape, dtype) = (&loss.shape, loss.dtype());
    ensure!(
        shape.is_empty(),
        Shape,
        "a loss must be a scalar, but this has shape {shape:?}: take its sum() or use vjp"
    );
    ensure!(
        !dtype.is_complex(),
        Type,
        "a loss must be real, but this is {dtype}: take its re() or abs2()"
    );
    ensure!(
        dtype.is_float(),
        Type,
        "a loss must be a float, but this is {dtype}, which has no derivative"
    );
    Ok(())
}

/// The pullback that [`vjp`] returns. It keeps the intermediate values that it needs alive.
#[must_use = "a pullback runs only when it is called"]
pub struct Pullback<X, Y> {
    tape: Tape,
    argument: X,
    result: Y,
}

impl<X: Tree, Y: Tree> Pullback<X, Y> {
    /// The argument's cotangent, from a tree like the result. It can be called any number of times.
    #[track_caller]
    pub fn call(&self, cotangent: &Y) -> Result<X> {
        transform("pullback", || {
            let cotangents = Structure::of(&self.result).0.conform(
                &self.tape.results.metas,
                cotangent,
                "cotangent",
            )?;
            let cotangents = self.tape.arguments.fill(self.tape.pull(cotangents)?);
            let cotangents = checked_against(self.tape.opaque_results.clone(), cotangents)?;
            evaluate_if_outermost(&cotangents)?;
            refill(&self.argument, cotangents)
        })
    }
}

impl<X, Y> fmt::Debug for Pullback<X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pullback").field("mode", &self.tape.mode).finish_non_exhaustive()
    }
}
