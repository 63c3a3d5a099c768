//! Derivatives of ordinary Rust functions, by running them on dual numbers.
//!
//! A dual's width is fixed when compiling and a slice's length is not, so the inputs take turns:
//! each pass seeds one chunk of them and holds the rest constant.

use std::ops::Range;

use super::dual::Dual;
use super::number::Number;
use super::tagged::{Over, Tagged};
use crate::error::{Result, error};

/// Inputs seeded in one pass of a gradient or Jacobian. Wider duals no longer fit in registers.
const CHUNK: usize = 8;
/// The side of the block of a Hessian that one pass yields.
const BLOCK: usize = 4;

type FirstOrder<'t, T> = Tagged<'t, T, Dual<T, CHUNK>>;
type SecondOrder<'t, T> = Tagged<'t, T, Dual<Dual<T, BLOCK>, BLOCK>>;

/// The derivative of `f` at `x`.
///
/// `f` gets a [`Tagged`] number, which is a `Float` and a [`Scalar`](super::Scalar). Pass a generic
/// function as `|x| function(x)`, since it has to serve every brand. Calls nest.
///
/// ```
/// use dualcast::derivative;
/// use num_traits::Float;
///
/// fn ramp<T: Float>(x: T) -> T {
///     if x > T::zero() { x.powi(3) } else { T::zero() }
/// }
///
/// assert_eq!(derivative(|x| ramp(x), 2.0), 12.0);
/// assert_eq!(derivative(|x| derivative(|y| ramp(y), x), 3.0), 18.0);
/// ```
#[inline]
pub fn derivative<T: Number>(f: impl for<'t> FnOnce(Tagged<'t, T>) -> Tagged<'t, T>, x: T) -> T {
    f(Tagged::new(Dual::new(x, [T::one()]))).dual.partials[0]
}

/// The gradient of `f` at `x`.
///
/// `f` runs once for every 8 inputs, so with many inputs reverse mode over arrays is faster. That
/// width may change, here and in [`jacobian`] and [`hessian`]: leave `f`'s number type to inference.
///
/// ```
/// let slopes = dualcast::gradient(|x| x[0] * x[1] + x[2].sin(), &[2.0, 3.0, 0.0]);
/// assert_eq!(slopes, [3.0, 2.0, 1.0]);
/// ```
pub fn gradient<T: Number>(
    mut f: impl for<'t> FnMut(&[FirstOrder<'t, T>]) -> FirstOrder<'t, T>,
    x: &[T],
) -> Vec<T> {
    let mut inputs = Inputs::new(x);
    let mut slopes = Vec::with_capacity(x.len());
    for chunk in chunks(x.len(), CHUNK) {
        let seed = |value, index| Dual::seeded(value, index, chunk.start);
        let output = inputs.run(&mut f, chunk.clone(), seed);
        slopes.extend(&output.dual.partials[..chunk.len()]);
    }
    slopes
}

/// The Jacobian of `f` at `x`, with a row for each output and a column for each input.
///
/// `f` runs once for every 8 inputs, and at least once.
///
/// ```
/// use dualcast::scalar::jacobian;
///
/// let rows = jacobian(|x| vec![x[0] * x[1], x[0] + 1.0, x[1].abs2()], &[2.0, 3.0])?;
/// assert_eq!(rows, [[3.0, 2.0], [1.0, 0.0], [0.0, 6.0]]);
/// # Ok::<(), dualcast::Error>(())
/// ```
///
/// # Errors
///
/// If `f` does not return as many outputs each time.
#[track_caller]
pub fn jacobian<T: Number>(
    mut f: impl for<'t> FnMut(&[FirstOrder<'t, T>]) -> Vec<FirstOrder<'t, T>>,
    x: &[T],
) -> Result<Vec<Vec<T>>> {
    let mut inputs = Inputs::new(x);
    if x.is_empty() {
        return Ok(vec![Vec::new(); f(&[]).len()]);
    }
    let mut rows: Vec<Vec<T>> = Vec::new();
    for chunk in chunks(x.len(), CHUNK) {
        let seed = |value, index| Dual::seeded(value, index, chunk.start);
        let outputs = inputs.run(&mut f, chunk.clone(), seed);
        if chunk.start == 0 {
            rows.resize_with(outputs.len(), || Vec::with_capacity(x.len()));
        } else if outputs.len() != rows.len() {
            let (first, later) = (rows.len(), outputs.len());
            let error = error!(
                Shape,
                "the function returned {first} outputs and then {later} at the same point; \
                 it runs once for every {CHUNK} inputs and must give the same result each time"
            );
            return Err(error.during("jacobian"));
        }
        for (row, output) in rows.iter_mut().zip(outputs) {
            row.extend(&output.dual.partials[..chunk.len()]);
        }
    }
    Ok(rows)
}

/// The matrix of second derivatives of `f` at `x`, which is exactly symmetric.
///
/// `f` runs once for every 4 × 4 block on or above the diagonal.
///
/// ```
/// let rows = dualcast::scalar::hessian(|x| x[0].powi(3) * x[1], &[2.0, 5.0]);
/// assert_eq!(rows, [[60.0, 12.0], [12.0, 0.0]]);
/// ```
pub fn hessian<T: Number>(
    mut f: impl for<'t> FnMut(&[SecondOrder<'t, T>]) -> SecondOrder<'t, T>,
    x: &[T],
) -> Vec<Vec<T>> {
    let mut inputs = Inputs::new(x);
    let mut matrix = vec![vec![T::zero(); x.len()]; x.len()];
    for (block, rows) in chunks(x.len(), BLOCK).enumerate() {
        for columns in chunks(x.len(), BLOCK).skip(block) {
            let seed = |value, index| {
                Dual::seeded(Dual::seeded(value, index, columns.start), index, rows.start)
            };
            let output = inputs.run(&mut f, rows.clone().chain(columns.clone()), seed);
            for (i, slope) in rows.clone().zip(output.dual.partials) {
                for (j, entry) in columns.clone().zip(slope.partials) {
                    (matrix[i][j], matrix[j][i]) = (entry, entry);
                }
            }
        }
    }
    matrix
}

fn chunks(length: usize, width: usize) -> impl Iterator<Item = Range<usize>> {
    (0..length).step_by(width).map(move |start| start..length.min(start + width))
}

/// A point as duals, all constant between passes, so that a pass touches only those it seeds.
struct Inputs<'x, T, D> {
    point: &'x [T],
    duals: Vec<Tagged<'x, T, D>>,
}

impl<'x, T: Number, D: Over<T>> Inputs<'x, T, D> {
    fn new(point: &'x [T]) -> Self {
        Self { point, duals: point.iter().copied().map(Tagged::lift).collect() }
    }

    /// Runs `f` with each input of `active` replaced by `seed(value, index)`.
    fn run<R>(
        &mut self,
        f: impl FnOnce(&[Tagged<'x, T, D>]) -> R,
        active: impl Iterator<Item = usize> + Clone,
        seed: impl Fn(T, usize) -> D,
    ) -> R {
        active.clone().for_each(|i| self.duals[i] = Tagged::new(seed(self.point[i], i)));
        let result = f(&self.duals);
        active.for_each(|i| self.duals[i] = Tagged::lift(self.point[i]));
        result
    }
}
