//! Jacobians and Hessians as matrices over ravelled trees, and Hessian-vector products.

use super::custom::has_adjoint_rule;
use super::evaluate::evaluate_if_outermost;
use super::nesting::transform;
use super::opaque::checked_against;
use super::ravel::flatten;
use super::sweeps::basis;
use super::tape::Tape;
use super::tree::{IntoTree, Tree, refill};
use super::vmap::map_batch;
use crate::array::Array;
use crate::error::Result;
use crate::graph::Meta;
use crate::ops::Mode;

/// The matrix whose `[i, j]` is the slope of number `i` of `f(x)` in number `j` of `x`, both
/// counted as [`ravel`](crate::ravel) lays them out.
///
/// The closure runs once. Batched tangents then give the columns if those are fewer than the rows,
/// and else batched pullbacks give the rows. A function with a [`Custom`](crate::Custom) adjoint
/// rule goes by rows, which take that rule. For a function of plain numbers, see
/// [`scalar::jacobian`](crate::scalar::jacobian).
///
/// With [collectives](crate::ranks) in `f`, `x` counts as shared: a column moves it on all ranks at once.
///
/// ```
/// use dualcast::*;
///
/// let x = Array::new([2.0, 3.0], [2]);
/// let matrix = jacobian(|x| (x.abs2(), x.prod()), &x)?;
/// assert_eq!(matrix.shape()?, [3, 2]);
/// assert_eq!(matrix.to_vec::<f64>()?, [4.0, 0.0, 0.0, 6.0, 3.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn jacobian<X: Tree, R: IntoTree>(f: impl FnOnce(&X) -> R, x: &X) -> Result<Array> {
    Mode::default().jacobian(f, x)
}

/// The second derivatives of a real scalar loss, as one square matrix over the numbers of `x` as
/// [`ravel`](crate::ravel) lays them out.
///
/// ```
/// use dualcast::*;
///
/// let point = (Array::scalar(2.0), Array::scalar(3.0));
/// let matrix = hessian(|(a, b)| a * a * b, &point)?;
/// assert_eq!(matrix.to_vec::<f64>()?, [6.0, 4.0, 4.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn hessian<X: Tree, R: IntoTree<Tree = Array>>(
    f: impl FnOnce(&X) -> R,
    x: &X,
) -> Result<Array> {
    Mode::default().hessian(f, x)
}

/// The [`hessian`] times `direction`, as a tree like `x`, without forming the matrix. It is the
/// gradient's derivative in that direction, and costs about as much as two gradients.
///
/// ```
/// use dualcast::*;
///
/// let (x, direction) = (Array::new([1.0, 2.0], [2]), Array::new([1.0, -1.0], [2]));
/// assert_eq!(hvp(|x| x.powi(3).sum(), &x, &direction)?.to_vec::<f64>()?, [6.0, -12.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn hvp<X: Tree, R: IntoTree<Tree = Array>>(
    f: impl FnOnce(&X) -> R,
    x: &X,
    direction: &X,
) -> Result<X> {
    Mode::default().hvp(f, x, direction)
}

/// How a Jacobian is put together.
#[derive(Clone, Copy)]
pub(super) enum Way {
    Rows,
    Columns,
    /// By whichever are fewer.
    Shorter,
}

impl Mode {
    /// [`jacobian`] in this mode. [`Mode::Mixed`] chooses by shape, [`Mode::Forward`] goes by
    /// columns, and the others by rows.
    #[track_caller]
    pub fn jacobian<X: Tree, R: IntoTree>(self, f: impl FnOnce(&X) -> R, x: &X) -> Result<Array> {
        let way = match self {
            Self::Mixed => Way::Shorter,
            Self::Forward => Way::Columns,
            Self::StoredDuals | Self::Reverse => Way::Rows,
        };
        transform("jacobian", || self.matrix(way, |x| f(x).into_tree(), x))
    }

    /// [`hessian`] as the forward Jacobian of the gradient in this mode.
    #[track_caller]
    pub fn hessian<X: Tree, R: IntoTree<Tree = Array>>(
        self,
        f: impl FnOnce(&X) -> R,
        x: &X,
    ) -> Result<Array> {
        transform("hessian", || Self::Forward.matrix(Way::Columns, |x| self.gradient(f, x), x))
    }

    /// [`hvp`] as the forward derivative of the gradient in this mode.
    #[track_caller]
    pub fn hvp<X: Tree, R: IntoTree<Tree = Array>>(
        self,
        f: impl FnOnce(&X) -> R,
        x: &X,
        direction: &X,
    ) -> Result<X> {
        transform("hvp", || {
            let (_, product) = Self::Forward.directional(|x| self.gradient(f, x), x, direction)?;
            evaluate_if_outermost(&product)?;
            refill(x, product)
        })
    }

    fn gradient<X: Tree, R: IntoTree<Tree = Array>>(
        self,
        f: impl FnOnce(&X) -> R,
        x: &X,
    ) -> Result<X> {
        refill(x, self.loss_and_gradients(|x| Ok((f(x).into_tree()?, ())), x)?.1)
    }

    pub(super) fn matrix<X: Tree, Y: Tree>(
        self,
        way: Way,
        f: impl FnOnce(&X) -> Result<Y>,
        x: &X,
    ) -> Result<Array> {
        let (vector, unravel) = flatten(x)?;
        let body = |marked: Vec<Array>| Ok(vec![flatten(&f(&unravel.call(&marked[0])?)?)?.0]);
        let (_, tape) = Tape::record(self, &[vector], &[true], body)?;
        matrix_of(tape, way)
    }
}

/// The Jacobian of a tape from one vector to another.
fn matrix_of(tape: Tape, way: Way) -> Result<Array> {
    let (argument, result) = (&tape.arguments.metas[0], &tape.results.metas[0]);
    let common = argument.with_type(argument.ty.promote(result.ty));
    let columns = || {
        let column = |seed| Ok(tape.results.fill(tape.push(vec![Some(seed)])?));
        let turned = images(argument, &common.with_shape(result.shape.clone()), column);
        turned.map(|turned| turned.transpose())
    };
    let rows =
        || images(result, &common, |seed| Ok(tape.arguments.fill(tape.pull(vec![Some(seed)])?)));
    let suits_columns = || {
        argument.count() < result.count()
            && !tape.entries.iter().any(|entry| has_adjoint_rule(&entry.call.primitive))
    };
    let matrix = match way {
        // A row would add up all ranks' results.
        _ if tape.communicates() => columns(),
        Way::Columns => columns(),
        // A tangent rule may itself call a function that only a pullback gets through.
        Way::Shorter if suits_columns() => columns().or_else(|_| rows()),
        Way::Shorter | Way::Rows => rows(),
    }?;
    let matrix = checked_against(tape.into_opaque_results(), vec![matrix])?.remove(0);
    evaluate_if_outermost(std::slice::from_ref(&matrix))?;
    Ok(matrix)
}

/// The matrix whose rows, each like `to`, are what `map` makes of the basis vectors like `from`.
fn images(from: &Meta, to: &Meta, map: impl Fn(Array) -> Result<Vec<Array>>) -> Result<Array> {
    let stretch = |basis: Array| {
        let rows = map_batch(&[basis.retyped(from.ty)], |mut seeds| map(seeds.remove(0)))?;
        Ok(rows[0].converted_like(to))
    };
    let stretches = basis(from).map(stretch).collect::<Result<Vec<_>>>()?;
    Ok(Array::joined(&to.with_shape(&[from.count(), to.count()][..]), 0, stretches))
}
