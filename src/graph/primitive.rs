//! The few operations from which all others are composed.
//!
//! An operation records its results' shapes and types, so a primitive holds only what those do
//! not tell.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::buffer::Buffer;
use super::convolution::Convolution;
use super::precision::Precision;
use super::recurrence::Recurrence;
use super::routine::Routine;
use super::structure::Graph;
use crate::error::{Result, Site};
use crate::scalar::program::Program;
use crate::shape::{Shape, Strides};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Primitive {
    Identity,
    /// The identity, as a constant to every transform that differentiates.
    Detach,
    /// The identity on its first operands, one for each result. The planner takes the results for
    /// new values that exist only once the other operands do.
    Barrier,
    /// The identity on its first operand. The others are *tokens*: a plan computes them too, and so makes
    /// the opaque calls behind them, though nothing reads them.
    After,
    /// A scalar program at every position of the results' shape. Operands broadcast to it, and
    /// may be 0-d CPU arrays whatever the results' device.
    Broadcast(Arc<Program>),
    /// The vector 0, 1, 2, …
    Iota,
    Reshape,
    /// Repeats along new leading axes and along axes of length 1.
    Expand,
    Permute(Permutation),
    Slice(Region),
    Roll(Roll),
    /// A vector of imported memory under its owner's layout. No transform reaches that vector.
    Strided(Strided),
    Overlay(Overlay),
    /// Interleaves real operands along a new last axis, as the fields of a packed dual.
    Pack,
    /// Along the axes on which the result has length 1.
    Reduce(Reduction),
    RunningSum(RunningSum),
    /// `[.., m, k]` times `[.., k, n]`, with equal leading axes.
    Matmul(Precision),
    Convolution(Convolution),
    Fft(Fft),
    Routine(Routine),
    /// `table[p with indices[p] on the axis]`, from the table and indices of the result's shape.
    Gather(Gather),
    /// The adjoint of `Gather`: from a table, indices, and updates to add into the table.
    ScatterAdd(ScatterAdd),
    /// From a table, the starts of windows along one of its axes, and what replaces those windows.
    Update(Update),
    Transfer,
    Loop(Arc<Recurrence>),
    /// A graph whose intermediate values a pullback recomputes.
    Checkpoint(Arc<Graph>),
    /// The identity on its first operands, one for each result, with a user's derivative rules.
    Custom(Foreign<dyn Any + Send + Sync>),
    /// A user's function of evaluated arrays.
    Opaque(Foreign<dyn OpaqueFunction>),
    /// An exchange with other processes. It is differentiated whatever its operand and its uses, as
    /// every rank must agree.
    Collective(Foreign<dyn OpaqueFunction>),
}

/// For each axis of the result, the operand's axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Permutation(pub Shape);

/// A regular grid of positions within an array: `start + step · i` for `i` in `0..shape`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Region {
    pub start: Shape,
    pub step: Strides,
    pub shape: Shape,
}

/// `result[i] = operand[(i − shift) mod len]` along `axis`, with `0 < shift < len`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Roll {
    pub axis: usize,
    pub shift: usize,
}

/// Position `i` of the result is element `offset + strides · i` of the operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Strided {
    pub offset: usize,
    pub strides: Strides,
}

/// The first operand, with each of these disjoint regions replaced by one of the other operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Overlay(pub Arc<[Region]>);

/// How a reduction combines elements. `Min` and `Max` propagate NaN and take no complex numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    Min,
    Max,
}

/// Inclusive running sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RunningSum {
    pub axis: usize,
    pub reverse: bool,
}

/// A discrete Fourier transform without any scaling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FftKind {
    Forward,
    Inverse,
    /// Forward, keeping the first `n / 2 + 1` bins of the last axis.
    RealToComplex,
    /// Inverse, from those bins. On one axis, the DC and Nyquist bins must be real.
    ComplexToReal,
}

/// A transform of the last one to three axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fft {
    pub kind: FftKind,
    pub axes: usize,
}

/// `site` is the call to blame for an index out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gather {
    pub axis: usize,
    /// Whether a negative index counts from the end, or is out of range.
    pub wraps: bool,
    /// Whether an error calls an index a class.
    pub are_classes: bool,
    pub site: Site,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ScatterAdd(pub Gather);

/// The starts have the shape of some first axes of the table, before `axis`. They have been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Update {
    pub axis: usize,
    pub site: Site,
}

pub(crate) trait OpaqueFunction: Any + Send + Sync {
    /// From one buffer for each operand to one for each result, of the recorded shapes and types.
    fn call(&self, operands: Vec<Buffer>) -> Result<Vec<Buffer>>;

    /// The user's call, if there is one to blame.
    fn site(&self) -> Option<Site> {
        None
    }
}

/// A user's code, carried by a primitive.
///
/// Plans do not depend on it, so only its number counts for equality. That is 0 until the planner
/// sets it, to tell the functions of one graph apart.
pub(crate) struct Foreign<T: ?Sized> {
    code: Option<Arc<T>>,
    pub number: usize,
}

impl<T: ?Sized> Foreign<T> {
    pub fn new(code: Arc<T>) -> Self {
        Self { code: Some(code), number: 0 }
    }

    pub(super) fn numbered(number: usize) -> Self {
        Self { code: None, number }
    }

    pub fn get(&self) -> &Arc<T> {
        self.code.as_ref().expect("only plans and their keys lack their users' code")
    }
}

impl<T: ?Sized> Clone for Foreign<T> {
    fn clone(&self) -> Self {
        Self { code: self.code.clone(), number: self.number }
    }
}

impl<T: ?Sized> PartialEq for Foreign<T> {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl<T: ?Sized> Eq for Foreign<T> {}

impl<T: ?Sized> Hash for Foreign<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}
