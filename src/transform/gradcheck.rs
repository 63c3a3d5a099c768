//! Checks derivatives against finite differences.

use super::jacobian::Way;
use super::nesting::transform;
use super::ravel::flatten;
use super::tree::{IntoTree, Tree};
use crate::array::Array;
use crate::array::collectives::without_collectives;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::ops::Mode;

/// About the cube root of `f64::EPSILON`, where the errors of rounding and of truncation balance.
const STEP: f64 = 1.0 / (1 << 17) as f64;
/// Steps shrink with a number's size, down to this one.
const SMALLEST_SCALE: f64 = 0.1;
const RELATIVE_TOLERANCE: f64 = 1e-5;
const ABSOLUTE_TOLERANCE: f64 = 1e-8;

/// Checks the whole [`jacobian`](crate::jacobian) of `f` at `x`, by pullbacks and by tangents,
/// against central differences. A mismatch is a [`Rule`](crate::ErrorKind::Rule) error that names
/// the first slope that differs.
///
/// `x` is raised to double precision, and `f` must keep it there. Slopes agree within 10⁻⁵ of their
/// size plus 10⁻⁸, or within what rounding `f`'s value does to its differences. Choose a point away
/// from kinks, and a small one: `f` runs twice for each number of `x`. To check second derivatives,
/// check a closure that calls [`grad`](crate::grad). Since this reads values, it cannot be traced.
///
/// ```
/// use dualcast::*;
///
/// let x = Array::new([1.0, 2.0], [2]);
/// gradcheck(|x| x.softmax(0), &x)?;
///
/// let square = Custom::new(|x: &Array| x * x).adjoint(|saved, g| g * &saved.argument);
/// let error = gradcheck(|x| square.call(x), &x).unwrap_err();
/// assert!(error.message().starts_with("the slope of f(x)[0] in x[0] is 1.0000000e0 by pullback"));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn gradcheck<X: Tree, R: IntoTree>(f: impl Fn(&X) -> R, x: &X) -> Result<()> {
    let local = |x: &X| without_collectives(LOCAL, || f(x)).into_tree();
    transform("gradcheck", || compare(&local, x.map_leaves(doubled)))
}

fn compare<X: Tree, Y: Tree>(f: &dyn Fn(&X) -> Result<Y>, x: X) -> Result<()> {
    let ((point, arguments), y) = (flatten(&x)?, f(&x)?);
    let (value, results) = flatten(&y)?;
    let (columns, rows) = (point.size()?, value.size()?);
    ensure!(columns > 0, Argument, "x has no number that gets a gradient: nothing to check");
    ensure!(rows > 0, Argument, "f(x) has no number that has a derivative: nothing to check");
    let is_single = |leaf: &Array| leaf.dtype().is_ok_and(|dtype| dtype.real() == DType::F32);
    ensure!(
        !y.leaves().iter().any(is_single),
        Type,
        "f(x) has single precision, too little for finite differences: keep the type of x"
    );

    let (point, mut differences) = (point.to_vec::<f64>()?, Vec::new());
    for column in 0..columns {
        let step = STEP * point[column].abs().max(SMALLEST_SCALE);
        let value = |offset: f64| {
            let mut moved = point.clone();
            moved[column] += offset;
            flatten(&f(&arguments.call(&Array::new(moved, [columns]))?)?)?.0.to_vec::<f64>()
        };
        let (above, below) = (value(step)?, value(-step)?);
        ensure!(
            above.len() == rows && below.len() == rows,
            Shape,
            "the size of f(x) changes with {}",
            arguments.describe("x", column)
        );
        differences.extend(above.into_iter().zip(below).map(|(a, b)| difference(a, b, step)));
    }

    let ways = [(Mode::Mixed, Way::Rows, "pullback"), (Mode::Forward, Way::Columns, "tangent")];
    for (mode, way, method) in ways {
        let slopes = mode.matrix(way, f, &x)?.transpose().to_vec::<f64>()?;
        let is_wrong = |&entry: &usize| !differences[entry].admits(slopes[entry]);
        let wrong: Vec<usize> = (0..slopes.len()).filter(is_wrong).collect();
        ensure!(
            wrong.is_empty(),
            Rule,
            "the slope of {} in {} is {:.7e} by {method}, but {:.7e} by finite differences; {} \
                 of {} slopes differ: a rule is wrong, or f is not smooth here",
            results.describe("f(x)", wrong[0] % rows),
            arguments.describe("x", wrong[0] / rows),
            slopes[wrong[0]],
            differences[wrong[0]].slope,
            wrong.len(),
            slopes.len()
        );
    }
    Ok(())
}

fn doubled(leaf: &Array) -> Array {
    match leaf.dtype() {
        Ok(DType::F32 | DType::F64) => leaf.cast(DType::F64),
        Ok(DType::C64 | DType::C128) => leaf.cast(DType::C128),
        _ => leaf.clone(),
    }
}

/// A slope by central differences.
struct Difference {
    slope: f64,
    /// How far the rounding of the function's values may have moved it.
    noise: f64,
}

fn difference(above: f64, below: f64, step: f64) -> Difference {
    let noise = 8.0 * f64::EPSILON * (above.abs() + below.abs()) / step;
    Difference { slope: (above - below) / (2.0 * step), noise }
}

impl Difference {
    /// A difference that is not finite confirms nothing.
    fn admits(&self, slope: f64) -> bool {
        let tolerance = RELATIVE_TOLERANCE * self.slope.abs() + ABSOLUTE_TOLERANCE + self.noise;
        self.slope.is_finite() && (slope - self.slope).abs() <= tolerance
    }
}

const LOCAL: &str = "gradcheck moves one rank's numbers, so its function cannot communicate: check it \
                     without the collectives";
