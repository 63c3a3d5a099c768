//! Solvers that differentiate, written on the public API alone.
//!
//! | solver | finds | its derivatives |
//! | --- | --- | --- |
//! | [`Ode`] | the states of a differential equation | go through its steps |
//! | [`Linear`] | the solution of a linear system that is given as a function | are [`implicit`] |
//! | [`Root`] | a root, or a fixed point | are [`implicit`] |
//!
//! Unknowns are any tree, whose trained leaves count as one real vector, as for [`ravel`].
//! Functions are traced, so they cannot read values. Arrays that they capture get their gradients.
//! Every solver works under every transform, and under [`vmap`](crate::vmap) each member takes its
//! own steps.
//!
//! What a solver could not find is NaN. Its `run` method also gives a [`Status`] that says why. Its
//! `solve` method gives the values alone, and outside any transform makes a failure an error.

mod implicit;
mod krylov;
mod linear;
mod ode;
mod root;
mod status;

pub use implicit::implicit;
pub use linear::Linear;
pub use ode::Ode;
pub use root::Root;
pub use status::{Outcome, Solution, Status};

pub(crate) use status::{RUNNING, first_of};

use crate::error::{ensure, on_behalf};
use crate::{Array, DType, IntoTree, Result, TracedFn, Tree, Unravel, ravel};

/// A function between real vectors.
pub(crate) type Map = TracedFn<Array, Array>;

/// The gap between 1 and the next number of an array's type.
pub(crate) fn epsilon(x: &Array) -> Result<f64> {
    Ok(x.dtype()?.epsilon())
}

pub(crate) fn dot(a: &Array, b: &Array) -> Array {
    (a * b).sum()
}

/// A vector like `x` within ±1, with no pattern that a problem is likely to share.
fn scrambled(x: &Array) -> Result<Array> {
    let turns =
        (Array::arange(x.size()?, DType::F64, &x.device()?) + 1.0).abs2() * 0.618_033_988_749_895;
    let share = &turns - turns.floor() - 0.5;
    Ok((share.sign() * 0.5 + share).convert_like(x))
}

/// Refuses a relative tolerance that numbers like `x` cannot meet.
pub(crate) fn check_relative(tolerance: f64, x: &Array) -> Result<f64> {
    let (least, dtype) = (epsilon(x)?, x.dtype()?);
    ensure!(
        (least..1.0).contains(&tolerance),
        Argument,
        "the relative tolerance must be below 1, and in {dtype} at least {least:.1e}, but is {tolerance:e}"
    );
    Ok(tolerance)
}

fn check_absolute(tolerance: f64) -> Result<f64> {
    let is_sound = tolerance > 0.0 && tolerance.is_finite();
    ensure!(is_sound, Argument, "the absolute tolerance must be positive, but is {tolerance:e}");
    Ok(tolerance)
}

/// `unknowns` as a vector, once each leaf has the type and device that adding its `image` gives it.
fn vector_of<Y: Tree>(unknowns: &Y, image: &Y) -> Result<(Array, Unravel<Y>)> {
    let settled = unknowns.zip_leaves(image, |leaf, image| leaf.convert_like(&(leaf + image)))?;
    let pairs = unknowns.leaves().into_iter().zip(image.leaves());
    for (name, (leaf, image)) in unknowns.leaf_names().iter().zip(pairs) {
        let (own, given) = (leaf.shape()?, image.shape()?);
        let name = if name.is_empty() { String::new() } else { format!(" in `{name}`") };
        ensure!(own == given, Shape, "the function maps shape {own:?} to {given:?}{name}");
    }
    let (vector, unravel) = ravel(&settled)?;
    ensure!(vector.size()? > 0, Argument, "there is nothing to solve for: no unfrozen floats");
    Ok((vector, unravel))
}

/// `image` as a vector that is laid out as that of `unknowns`.
fn image_vector<Y: Tree>(unknowns: &Y, image: &Y) -> Result<Array> {
    Ok(ravel(&unknowns.zip_leaves(image, |leaf, image| image.convert_like(leaf))?)?.0)
}

/// A function from trees to like trees, as one between their vectors.
struct System<Y> {
    map: Map,
    vector: Array,
    unravel: Unravel<Y>,
}

impl<Y: Tree> System<Y> {
    fn new<R: IntoTree<Tree = Y>>(mut f: impl FnMut(&Y) -> R, at: &Y) -> Result<Self> {
        let (vector, unravel) = vector_of(at, &TracedFn::new(&mut f, at)?.call(at)?)?;
        Ok(Self { map: flattened(f, &vector, &unravel)?, vector, unravel })
    }
}

fn flattened<Y: Tree, R: IntoTree<Tree = Y>>(
    f: impl FnOnce(&Y) -> R,
    like: &Array,
    unravel: &Unravel<Y>,
) -> Result<Map> {
    let flat = |vector: &Array| {
        let tree = unravel.call(vector)?;
        image_vector(&tree, &f(&tree).into_tree()?)
    };
    TracedFn::new(flat, like)
}

/// [`on_behalf`] for a solver that judges its steps by one process's numbers.
#[track_caller]
pub(crate) fn on_one_rank<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    on_behalf(name, || crate::without_collectives(LOCAL, body))
}

const LOCAL: &str = "this solver sees one rank's numbers, so its function cannot communicate: use \
                     `Lbfgs`, an explicit `Ode::fixed_step`, or a `while_loop` of your own";
