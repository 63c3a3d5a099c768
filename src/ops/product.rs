//! Products and running products.
//!
//! Both take a logarithmic number of plain multiplications of slices. No derivative of those
//! divides by an element, so each order is right at zeros.

use std::ops::Range;

use super::arguments::{Axes, Reduced};
use super::elementwise::{broadcast, broadcast_many};
use super::reduce::reductions;
use super::slice::Slice;
use crate::array::Array;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Meta, Region};
use crate::scalar::Var;
use crate::shape;

reductions! {
    /// The product of all elements, or 1 if there are none. Its derivatives are right at zeros.
    /// It overflows or underflows only if the whole product does.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([3.0, 0.0, 5.0], [3]);
    /// assert_eq!(grad(|x| x.prod(), &x)?.to_vec::<f64>()?, [0.0, 15.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    prod, prod_axes = product;
}

fn product(x: &Array, meta: &Meta, axes: &Reduced) -> Result<Array> {
    let ty = meta.ty.numeric();
    if meta.count() == 0 {
        return Ok(Array::filled(&meta.with_type(ty).with_shape(axes.result.clone()), 1.0));
    }
    let lines = || axes.axes.iter().map(|&axis| (axis as isize, meta.shape[axis]));
    let multiply = |x| {
        let [product] = lines().fold([x], |x, line| pairwise(x, line, &|[a], [b]| [a * b]));
        product
    };
    let plain = multiply(x.retyped(ty));
    if !ty.dtype.is_float() || axes.count(&meta.shape) <= 2 {
        return Ok(plain.reshaped(&axes.result));
    }

    // The ordinary factors are multiplied as constants `m·base^e`, which gives the plain tree's bits
    // unless a part of that left the range. Derivatives then come from each factor over itself.
    let base = 2.0_f64.powi(if ty.dtype.real() == DType::F32 { 64 } else { 512 });
    let fixed = x.stop_gradient();
    let is_ordinary = fixed.is_finite() & fixed.ne(0.0);
    let factors = is_ordinary.select(&fixed, 1.0);
    let split = broadcast_many([&factors], |[x]| {
        let zero = Var::from(0.0).cast(ty.dtype.real());
        rescaled(rescaled([x, zero], base), base)
    });
    let times = |[a, i]: [Array; 2], [b, j]: [Array; 2]| {
        broadcast_many([&a, &b, &i, &j], |[a, b, i, j]| rescaled([a * b, i + j], base))
    };
    let [mantissa, exponent] = lines().fold(split, |x, line| pairwise(x, line, &times));
    let size = broadcast([&mantissa, &exponent], |[mantissa, exponent]| {
        [0.5, 1.5, 2.5].into_iter().fold(mantissa, |m, bound| {
            exponent.gt(bound).select(m * base, exponent.lt(-bound).select(m * base.recip(), m))
        })
    });
    let ratio = multiply((x / factors).refined(&is_ordinary.select(1.0, &fixed)));
    let wide = (&size * &ratio).refined(&ratio.eq(1.0).select(&size, mantissa * &ratio));
    Ok(plain.eq(&wide).select(&plain, &wide).retyped(ty).reshaped(&axes.result))
}

/// The number `m·base^e`, with `m` one factor of `base` nearer to 1 if that brings it any nearer.
fn rescaled([m, e]: [Var<'_>; 2], base: f64) -> [Var<'_>; 2] {
    let size = m.re().abs() + m.im().abs();
    let (is_large, is_small) = (size.gt(base.sqrt()), size.lt(base.sqrt().recip()));
    [
        is_large.select(m * base.recip(), is_small.select(m * base, m)),
        is_large.select(e + 1.0, is_small.select(e - 1.0, e)),
    ]
}

/// Multiplies neighbours until `axis`, of length `len`, has length 1. A factor is `N` arrays.
fn pairwise<const N: usize>(
    x: [Array; N],
    (axis, len): (isize, usize),
    times: &impl Fn([Array; N], [Array; N]) -> [Array; N],
) -> [Array; N] {
    if len == 1 {
        return x;
    }
    let paired = len - len % 2;
    let part = |range: Range<usize>, step| {
        x.each_ref().map(|x| x.slice_axis(axis, Slice::step(range.clone(), step)))
    };
    let product = pairwise(times(part(0..paired, 2), part(1..paired, 2)), (axis, len / 2), times);
    if paired == len { product } else { times(product, part(paired..len, 1)) }
}

impl Array {
    /// The running products along `axis`, each with its own element included. Their derivatives
    /// are right at zeros. The order of the factors is a tree's, so a result overflows if the
    /// product of some stretch of them does.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([2.0, 3.0, 4.0], [3]);
    /// assert_eq!(x.cumprod(0).to_vec::<f64>()?, [2.0, 6.0, 24.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cumprod(&self, axis: isize) -> Self {
        Self::operation("cumprod", [self], |[meta]| {
            let axis = shape::axis(axis, &meta.shape)?;
            let (len, part) = (meta.shape[axis], |range| Region::along(&meta.shape, axis, range));
            // Each element holds the product of the `window` elements that end with it.
            let (mut products, mut window) = (self.retyped(meta.ty.numeric()), 1);
            while window < len {
                let (earlier, later) = (part(0..len - window), part(window..len));
                let doubled = products.region(earlier) * products.region(later.clone());
                products = products.overlaid([(later, doubled)]);
                window *= 2;
            }
            Ok(products)
        })
    }
}
