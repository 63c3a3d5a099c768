//! Sums, extremes and their positions, and running sums.

use smallvec::smallvec;

use super::arguments::{Axes, Keep, Reduced};
use super::order::check_order;
use super::rules::{Applied, Batch, Derivatives, Linear, Mode, Rules, Term, Terms, each_active};
use crate::array::Array;
use crate::dtype::{DType, Type};
use crate::error::{Result, ensure};
use crate::graph::{Meta, Node, Primitive, Reduction, RunningSum};
use crate::shape::{self, Shape};

/// Defines each reduction's two methods, over all axes and over some, from a function of the
/// array, its [`Meta`] and the [`Reduced`] axes.
macro_rules! reductions {
    ($($(#[$doc:meta])* $all:ident, $some:ident = $reduce:expr;)*) => {
        impl Array {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $all(&self) -> Self {
                Self::operation(stringify!($all), [self], |[meta]| $reduce(self, meta, &Reduced::all(&meta.shape)))
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along some axes.")]
            #[track_caller]
            pub fn $some(&self, axes: impl Axes) -> Self {
                Self::operation(stringify!($some), [self], |[meta]| {
                    $reduce(self, meta, &Reduced::new(axes, &meta.shape)?)
                })
            }
        )*}
    };
}
pub(super) use reductions;

reductions! {
    /// The sum of all elements. A `Bool` counts as 0 or 1. As with `+`, it overflows if a sum of
    /// some of them does.
    sum, sum_axes = sum;
    /// The mean of all elements, even where their sum overflows.
    mean, mean_axes = mean;
    /// The largest element, or NaN if there is one. Ties share the slope evenly.
    max, max_axes = |x, meta, axes| extreme(Reduction::Max, x, meta, axes);
    /// The smallest element, or NaN if there is one. Ties share the slope evenly.
    min, min_axes = |x, meta, axes| extreme(Reduction::Min, x, meta, axes);
}

fn sum(x: &Array, meta: &Meta, axes: &Reduced) -> Result<Array> {
    Ok(x.retyped(meta.ty.numeric()).reduced(Reduction::Sum, &axes.kept).reshaped(&axes.result))
}

fn mean(x: &Array, meta: &Meta, axes: &Reduced) -> Result<Array> {
    let (x, count) = (x.retyped(meta.ty.float()), axes.count(&meta.shape));
    if !meta.dtype().is_float() {
        return Ok(x.reduced(Reduction::Sum, &axes.kept).reshaped(&axes.result) / count as f64);
    }
    Ok(average(&x, |scale| &x * (scale * scale), axes, count))
}

/// `Σ terms / divisor`, where `shrunk(s)` is `s²·terms`.
///
/// Small terms would underflow if they were divided first, and large ones overflow if they are not.
/// So one pass takes both sums, and the shrunk one stands in where the other is not finite.
pub(super) fn average(
    terms: &Array,
    shrunk: impl FnOnce(f64) -> Array,
    axes: &Reduced,
    divisor: usize,
) -> Array {
    let total = |terms: &Array| terms.reduced(Reduction::Sum, &axes.kept);
    let scale = 1.0 / (divisor.isqrt() + 1).next_power_of_two() as f64;
    let plain = total(terms) / divisor as f64;
    let safe = total(&shrunk(scale)) / (divisor as f64 * scale * scale);
    plain.refined(&plain.is_finite().select(&plain, safe)).reshaped(&axes.result)
}

fn extreme(reduction: Reduction, x: &Array, meta: &Meta, axes: &Reduced) -> Result<Array> {
    let shape = &meta.shape;
    check_order(meta.dtype())?;
    ensure!(
        axes.count(shape) > 0,
        Shape,
        "there is no element to choose along an empty axis of shape {shape:?}"
    );
    Ok(x.retyped(meta.ty.numeric())
        .reduced(reduction, &axes.kept)
        .retyped(meta.ty)
        .reshaped(&axes.result))
}

fn position(reduction: Reduction, x: &Array, meta: &Meta, axis: isize) -> Result<Array> {
    let (x, along) = (x.stop_gradient(), Reduced::new(Keep(axis), &meta.shape)?);
    let is_reached = x.eq(extreme(reduction, &x, meta, &along)?) | x.is_nan();
    let (place, len) = (along.axes[0], along.count(&meta.shape));
    let mut line: Shape = smallvec![1; meta.shape.len()];
    line[place] = len;
    Ok(is_reached.select(Array::iota(len, meta.device).reshaped(&line), len).min_axes(axis))
}

impl Array {
    /// The `I64` position of the largest element along `axis`, which is dropped. The first of ties
    /// wins, and NaN beats every number.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 7.0, 7.0, 4.0, 2.0, 3.0], [2, 3]);
    /// assert_eq!(x.argmax(-1).to_vec::<i64>()?, [1, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn argmax(&self, axis: isize) -> Self {
        Self::operation("argmax", [self], |[meta]| position(Reduction::Max, self, meta, axis))
    }

    /// [`argmax`](Self::argmax) for the smallest element. NaN wins here too.
    #[track_caller]
    pub fn argmin(&self, axis: isize) -> Self {
        Self::operation("argmin", [self], |[meta]| position(Reduction::Min, self, meta, axis))
    }

    /// The running sums along `axis`, each with its own element included.
    #[track_caller]
    pub fn cumsum(&self, axis: isize) -> Self {
        Self::operation("cumsum", [self], |[meta]| {
            let sums = RunningSum { axis: shape::axis(axis, &meta.shape)?, reverse: false };
            Ok(self.retyped(meta.ty.numeric()).summed_along(sums))
        })
    }

    /// `kept` is this array's shape with length 1 on the axes to reduce.
    pub(crate) fn reduced(&self, reduction: Reduction, kept: &[usize]) -> Self {
        self.then(|meta| {
            if *meta.shape == *kept {
                return self.clone();
            }
            Self::record(Primitive::Reduce(reduction), [self], meta.with_shape(kept))
        })
    }

    /// Undoes a broadcast from `shape`, by summing.
    pub(crate) fn summed_to(&self, shape: &[usize]) -> Self {
        self.then(|meta| {
            let new_axes = std::iter::repeat_n(1, meta.shape.len() - shape.len());
            let kept: Shape = new_axes.chain(shape.iter().copied()).collect();
            self.reduced(Reduction::Sum, &kept).reshaped(shape)
        })
    }

    /// The largest real elements, or 0 if there are none.
    pub(crate) fn peak(&self, kept: &[usize]) -> Self {
        self.then(|meta| match meta.count() {
            0 => Self::filled(&meta.with_shape(kept), 0.0),
            _ => self.reduced(Reduction::Max, kept),
        })
    }

    fn summed_along(&self, sums: RunningSum) -> Self {
        self.then(|meta| Self::record(Primitive::RunningSum(sums), [self], meta.clone()))
    }
}

pub(crate) struct Sum;

impl Linear for Sum {
    fn adjoint(&self, call: &Applied, _: usize, cotangent: &Array) -> Term {
        Term::Dense(cotangent.expanded(&call.operand_meta(0).shape))
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        batch.record_unchanged()
    }
}

/// A minimum or a maximum.
pub(crate) struct Extreme;

/// The derivative of an extreme by each element: 1 over the number of ties where it is reached.
fn shares(call: &Applied) -> Array {
    let (x, result) = (&call.operands[0], &call.results[0]);
    let recompute = || Array::record(call.primitive.clone(), [x], result.clone());
    let is_reached = x.eq(call.result(0).cloned().unwrap_or_else(recompute));
    let ties = is_reached.retyped(Type::strong(DType::I64)).reduced(Reduction::Sum, &result.shape);
    is_reached.retyped(result.ty) / ties
}

impl Rules for Extreme {
    fn needs_operand(&self, _: usize) -> bool {
        true
    }

    /// An extreme that was read before the tape held its operand may equal none of the elements:
    /// those are computed again, and a GPU's scatter-add rounds differently each time.
    fn keeps_result(&self, _: usize, result: &Node) -> bool {
        result.outcome().is_none()
    }

    fn tangents(&self, call: &Applied, _: Mode, tangents: Derivatives) -> Result<Derivatives> {
        let total = |tangent: Array| {
            tangent.chain(shares(call)).reduced(Reduction::Sum, &call.results[0].shape)
        };
        Ok(tangents.into_iter().map(|tangent| tangent.map(total)).collect())
    }

    fn adjoints(
        &self,
        call: &Applied,
        _: Mode,
        active: &[bool],
        cotangents: Derivatives,
    ) -> Result<Terms> {
        Ok(each_active(active, &cotangents, |_, seed| Term::Dense(seed.chain(shares(call)))))
    }

    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        Ok(vec![batch.record_unchanged()])
    }
}

impl Linear for RunningSum {
    fn adjoint(&self, _: &Applied, _: usize, cotangent: &Array) -> Term {
        Term::Dense(cotangent.summed_along(Self { reverse: !self.reverse, ..*self }))
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        batch.operand(0).summed_along(Self { axis: self.axis + 1, ..*self })
    }
}
