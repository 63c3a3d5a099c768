//! The iterations of conjugate gradients and of GMRES. Each gives its last point, and its steps.

use super::{Map, dot};
use crate::{Array, DType, Result, Tree, while_loop};

pub(super) struct Problem<'a> {
    pub apply: &'a Map,
    pub preconditioner: Option<&'a Map>,
    pub b: &'a Array,
    /// For the residual's squared norm.
    pub goal: Array,
    pub max_steps: usize,
}

impl Problem<'_> {
    fn precondition(&self, x: &Array) -> Result<Array> {
        self.preconditioner.map_or_else(|| Ok(x.clone()), |map| map.call(x))
    }

    /// NaN ends an iteration too.
    fn goes_on(&self, squared_residual: &Array, steps: &Array) -> Array {
        squared_residual.gt(&self.goal) & steps.lt(self.max_steps)
    }
}

pub(super) fn conjugate_gradients(problem: &Problem<'_>) -> Result<(Array, Array)> {
    let step = |[x, residual, direction, energy, steps]: &[Array; 5]| {
        let image = problem.apply.call(direction)?;
        let length = energy / dot(direction, &image);
        let residual = residual - &length * image;
        let eased = problem.precondition(&residual)?;
        let next = dot(&residual, &eased);
        Ok([x + length * direction, residual, eased + &next / energy * direction, next, steps + 1])
    };
    let (b, eased) = (problem.b, problem.precondition(problem.b)?);
    let start = [b.zeros_like(), b.clone(), eased.clone(), dot(b, &eased), Array::scalar(0)];
    let goes_on =
        |[_, residual, .., steps]: &[Array; 5]| problem.goes_on(&dot(residual, residual), steps);
    let [x, .., steps] = while_loop(goes_on, step, &start)?;
    Ok((x, steps))
}

/// It is preconditioned on the right, so the residual that it minimises is the true one.
pub(super) fn gmres(problem: &Problem<'_>, restart: usize) -> Result<(Array, Array)> {
    let cycle = |[x, residual, _, steps]: &[Array; 4]| {
        let size = dot(residual, residual);
        let goes_on = |space: &Arnoldi| {
            let left = space.rotation.take(0, &space.len).slice(0).abs2() * &size;
            problem.goes_on(&left, &(steps + &space.len)) & space.len.lt(restart)
        };
        let start = Arnoldi::new(&(residual / size.sqrt()), restart)?;
        let space = while_loop(goes_on, |space| space.grown(problem), &start)?;
        let x = x + size.sqrt() * problem.precondition(&space.nearest()?)?;
        Ok([x.clone(), problem.b - problem.apply.call(&x)?, size, steps + space.len])
    };
    // A cycle that gains nothing would only be repeated.
    let goes_on = |[_, residual, before, steps]: &[Array; 4]| {
        let size = dot(residual, residual);
        problem.goes_on(&size, steps) & size.lt(before)
    };
    let b = problem.b;
    let start = [b.zeros_like(), b.clone(), Array::scalar(f64::INFINITY), Array::scalar(0)];
    let [x, .., steps] = while_loop(goes_on, cycle, &start)?;
    Ok((x, steps))
}

/// A Krylov space, and the QR factors of the Hessenberg matrix by which the function acts in it.
#[derive(Tree)]
struct Arnoldi {
    len: Array,
    /// Orthonormal rows, one more than `len`, and then zeros.
    basis: Array,
    /// `Qᵀ`, and beyond its size the identity.
    rotation: Array,
    /// `Rᵀ`, likewise.
    triangle: Array,
}

impl Arnoldi {
    fn new(first: &Array, capacity: usize) -> Result<Self> {
        let eye = |len| Ok::<_, crate::Error>(Array::eye(len, first.dtype()?, &first.device()?));
        let basis = first.unsqueeze(0).pad(0, 0, capacity, 0.0);
        Ok(Self {
            len: Array::scalar(0),
            basis,
            rotation: eye(capacity + 1)?,
            triangle: eye(capacity)?,
        })
    }

    fn places(&self) -> Result<Array> {
        Ok(Array::arange(self.basis.shape()?[0], DType::I64, &self.basis.device()?))
    }

    fn grown(&self, problem: &Problem<'_>) -> Result<Self> {
        let (Self { len, basis, rotation, triangle }, next) = (self, &self.len + 1);
        let image = problem.apply.call(&problem.precondition(&basis.take(0, len))?)?;
        // Gram and Schmidt's projection is stable if it is done twice.
        let shares = basis.matmul(&image);
        let rest = image - shares.matmul(basis);
        let more = basis.matmul(&rest);
        let rest = rest - more.matmul(basis);
        let (height, column) = (rest.norm(), rotation.matmul(shares + more));

        // One more rotation clears `height` from below the diagonal.
        let (places, corner) = (self.places()?, column.take(0, len));
        let radius = corner.hypot(&height);
        let (cos, sin) = (corner / &radius, &height / &radius);
        let (row, unit) = (rotation.take(0, len), places.eq(&next));
        let rotation = rotation.set_slice_at(0, len, &cos * &row + &sin * &unit);
        Ok(Self {
            basis: basis.set_slice_at(0, &next, height.eq(0.0).select(0.0, rest / &height)),
            rotation: rotation.set_slice_at(0, &next, cos * unit - sin * row),
            triangle: triangle.set_slice_at(
                0,
                len,
                places.eq(len).select(radius, column).slice(..-1),
            ),
            len: next,
        })
    }

    /// The point of the space whose image is nearest to the first vector.
    fn nearest(&self) -> Result<Array> {
        let target = self.places()?.lt(&self.len).select(self.rotation.slice((.., 0)), 0.0);
        Ok(self.triangle.transpose().solve_upper(target.slice(..-1)).matmul(self.basis.slice(..-1)))
    }
}
