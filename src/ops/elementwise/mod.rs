//! Elementwise operations. Each is a *broadcast*: a scalar program applied at every position.

pub(crate) mod rules;

use std::sync::Arc;

use smallvec::SmallVec;

use super::transfer::common_device;
use crate::array::Array;
use crate::dtype::{DType, Type};
use crate::error::{Result, Site};
use crate::graph::{Meta, Primitive, notes};
use crate::scalar::discrete::Discrete;
use crate::scalar::function::Function;
use crate::scalar::integer::Bitwise;
use crate::scalar::methods::{elementwise_methods, elementwise_operators};
use crate::scalar::real::Compare;
use crate::scalar::table::{Binary, Unary};
use crate::scalar::var::{self, Var};
use crate::shape::{self, Shape};

/// Applies a scalar function at every position of some arrays, which broadcast to one shape.
///
/// The closure runs once, on a [`Var`] for each array, and becomes one kernel that is differentiated
/// by dual numbers. The Rust numbers in it are arguments of that kernel, so that new values compile
/// nothing.
///
/// ```
/// use dualcast::*;
///
/// let (x, slope) = (Array::new([-2.0, 3.0], [2]), Array::scalar(0.25));
/// let leaky = broadcast([&x, &slope], |[x, slope]| x.gt(0.0).select(x, slope * x));
/// assert_eq!(leaky.to_vec::<f64>()?, [-0.5, 3.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn broadcast<const N: usize>(
    arrays: [&Array; N],
    f: impl for<'t> FnOnce([Var<'t>; N]) -> Var<'t>,
) -> Array {
    let [result] = broadcast_many(arrays, |scalars| [f(scalars)]);
    result
}

/// [`broadcast`] with several results, which one kernel computes together.
///
/// ```
/// use dualcast::*;
///
/// let z = Array::new([Complex64::new(3.0, 4.0)], [1]);
/// let [radius, _angle] = broadcast_many([&z], |[z]| [z.abs(), z.arg()]);
/// assert_eq!(radius.item::<f64>()?, 5.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn broadcast_many<const N: usize, const M: usize>(
    arrays: [&Array; N],
    f: impl for<'t> FnOnce([Var<'t>; N]) -> [Var<'t>; M],
) -> [Array; M] {
    let results = broadcast_slice(&arrays.map(Array::clone), |scalars| {
        f(std::array::from_fn(|n| scalars[n])).into()
    });
    std::array::from_fn(|m| {
        results.as_ref().map(|results| results[m].clone()).map_err(Clone::clone).into()
    })
}

/// [`broadcast_many`] for numbers of arrays and results that are known only at run time.
#[track_caller]
pub fn broadcast_slice(
    arrays: &[Array],
    f: impl for<'t> FnOnce(&[Var<'t>]) -> Vec<Var<'t>>,
) -> Result<Vec<Array>> {
    let site = Site::here("broadcast");
    let _scope = notes::enter(site);
    let metas: Vec<&Meta> = arrays.iter().map(Array::meta).collect::<Result<_>>()?;
    let record = || {
        let domain = domain(&metas)?;
        let trace = var::trace(&metas.iter().map(|meta| meta.ty).collect::<Vec<_>>(), f)?;
        let operand = |&input: &usize| match arrays.get(input) {
            Some(array) => array.clone(),
            None => Array::from_constant(trace.numbers[input - arrays.len()]),
        };
        let operands: Vec<Array> = trace.inputs.iter().map(operand).collect();
        let results = trace.types.iter().map(|&ty| domain.with_type(ty));
        Array::record_many(Primitive::Broadcast(Arc::new(trace.program)), &operands, results)
    };
    record().map_err(|error| error.at(site))
}

/// The shape and the device of a broadcast of these operands. Its type is yet to be set.
fn domain(operands: &[&Meta]) -> Result<Meta> {
    let shape = operands
        .iter()
        .try_fold(Shape::new(), |shape, meta| shape::broadcast(&shape, &meta.shape))?;
    Ok(Meta { shape, ty: Type::BOOL, device: common_device(operands)? })
}

impl Array {
    #[track_caller]
    pub(crate) fn elementwise<const N: usize>(
        name: &'static str,
        function: Function,
        operands: [Self; N],
    ) -> Self {
        Self::operation(name, operands.each_ref(), |metas| {
            let (program, kept, ty) = function.program(&metas.map(|meta| meta.ty))?;
            let is_identity = match function {
                Function::Cast(_) | Function::Re => ty == metas[0].ty,
                Function::Conj => !ty.dtype.is_complex(),
                _ => false,
            };
            if is_identity {
                return Ok(operands[0].clone());
            }
            let kept: SmallVec<[&Self; 3]> =
                kept.into_iter().map(|operand| &operands[operand]).collect();
            Ok(Self::record(Primitive::Broadcast(program), kept, Meta { ty, ..domain(&metas)? }))
        })
    }

    /// [`Self::cast`] to a type that may be weak.
    pub(crate) fn retyped(&self, ty: Type) -> Self {
        Self::elementwise("cast", Function::Cast(ty), [self.clone()])
    }

    /// The product of the chain rule, of real numbers, in which an exact zero beats Inf and NaN.
    pub(crate) fn chain(&self, other: impl Into<Self>) -> Self {
        Self::elementwise("chain", Function::Binary(Binary::Chain), [self.clone(), other.into()])
    }

    /// `value` with the derivatives of this array, which is a plainer formula for the same numbers.
    pub(crate) fn refined(&self, value: &Self) -> Self {
        Self::elementwise("refined", Function::Refined, [self.clone(), value.stop_gradient()])
    }

    elementwise_methods!(&Self);
}

elementwise_operators!(Array => Array);
elementwise_operators!(&'a Array => Array);
elementwise_operators!(assign Array);

/// The elementwise sum of an iterator's arrays. That of none is the number 0.
impl<A: Into<Array>> std::iter::Sum<A> for Array {
    fn sum<I: Iterator<Item = A>>(terms: I) -> Self {
        terms.map(Into::into).reduce(|sum, term| sum + term).unwrap_or_else(|| Self::scalar(0.0))
    }
}

/// The elementwise product of an iterator's arrays. That of none is the number 1.
impl<A: Into<Array>> std::iter::Product<A> for Array {
    fn product<I: Iterator<Item = A>>(factors: I) -> Self {
        factors
            .map(Into::into)
            .reduce(|all, factor| all * factor)
            .unwrap_or_else(|| Self::scalar(1.0))
    }
}
