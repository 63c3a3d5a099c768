//! Derivatives by the implicit function theorem: where `F(y, θ) = 0`, `∂F/∂y · dy = −∂F/∂θ · dθ`.
//!
//! That linear system's own solution is implicit again, which gives every order.

use super::{Linear, Map, System};
use crate::solve::on_one_rank;
use crate::{Array, Custom, Frozen, IntoTree, Mode, Result, TracedFn, Tree, jvp, vjp};

/// Makes a `solution` that you found in any way differentiable, to any order, in what `residual`
/// captures. The residual must be zero there, and its Jacobian regular.
///
/// No derivative goes through your solver, so it may read values or be [`Opaque`](crate::Opaque).
/// [`Linear::implicit`] lets you choose how the derivatives' linear systems are solved.
///
/// ```
/// use dualcast::*;
///
/// let cube_root = |x: &Array| {
///     let found = Array::scalar(x.stop_gradient().item::<f64>()?.cbrt());
///     solve::implicit(|y| y.powi(3) - x, &found)
/// };
/// assert_eq!(grad(cube_root, &Array::scalar(8.0))?.item::<f64>()?, 1.0 / 12.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn implicit<Y: Tree, R: IntoTree<Tree = Y>>(
    residual: impl FnMut(&Y) -> R,
    solution: &Y,
) -> Result<Y> {
    Linear::default().implicit(residual, solution)
}

/// The residual, the preconditioner and the root.
type Arguments = (Map, Frozen<(Option<Map>, Array)>);

impl Linear {
    /// [`implicit`], with this solver for the derivatives. They are NaN where it fails.
    #[track_caller]
    pub fn implicit<Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        residual: impl FnMut(&Y) -> R,
        solution: &Y,
    ) -> Result<Y> {
        on_one_rank("implicit", || {
            let System { map, vector, unravel } = System::new(residual, solution)?;
            unravel.call(&self.attach(map, None, &vector)?)
        })
    }

    /// `root` as a function of what `residual` captured.
    pub(crate) fn attach(
        self,
        residual: Map,
        preconditioner: Option<Map>,
        root: &Array,
    ) -> Result<Array> {
        self.goal(root)?;
        let is_dense = self.is_dense(root)?;
        let identity = Custom::new(|(_, Frozen((_, root))): &Arguments| root.clone());
        let rules = identity.tangent(move |saved, (change, _)| {
            let ((f, Frozen((preconditioner, _))), y) = (&saved.argument, &saved.result);
            let push = -jvp(|f| f.call(y), f, change)?.1;
            if is_dense {
                return Ok(Mode::Forward.jacobian(|y| f.call(y), y)?.solve(push));
            }
            let jacobian = TracedFn::new(|dy| Ok(jvp(|y| f.call(y), y, dy)?.1), y)?;
            Ok(self.differentiable(&jacobian, preconditioner.clone(), &push)?.value)
        });
        // A dense solve can be transposed, and without an adjoint rule duals can go through it.
        let rules = match is_dense {
            true => rules,
            false => rules.adjoint(move |saved, cotangent| {
                let ((f, constants), y) = (&saved.argument, &saved.result);
                let transposed = |f: &Map| TracedFn::new(|w| vjp(|y| f.call(y), y)?.1.call(w), y);
                let preconditioner = constants.0.0.as_ref().map(transposed).transpose()?;
                let weights =
                    self.differentiable(&transposed(f)?, preconditioner, &-cotangent)?.value;
                Ok((vjp(|f| f.call(y), f)?.1.call(&weights)?, constants.clone()))
            }),
        };
        rules.call(&(residual, Frozen((preconditioner, root.stop_gradient()))))
    }
}
