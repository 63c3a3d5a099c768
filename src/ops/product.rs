//! Products and running products.
//!
//! Both take a logarithmic number of plain multiplications of slices. No derivative of those
//! divides by an element, so each order is right at zeros.

use super::arguments::{Axes, Reduced};
use super::reduce::reductions;
use super::slice::Slice;
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Meta, Region};
use crate::shape;

reductions! {
    /// The product of all elements, or 1 if there are none. Its derivatives are right at zeros.
    /// Neighbours are multiplied first, so the result overflows if the product of some of them does.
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
    let along = |x, &axis: &usize| pairwise(x, axis as isize, meta.shape[axis]);
    Ok(axes.axes.iter().fold(x.retyped(ty), along).reshaped(&axes.result))
}

/// Multiplies neighbours until `axis`, of length `len`, has length 1.
fn pairwise(x: Array, axis: isize, len: usize) -> Array {
    if len == 1 {
        return x;
    }
    let paired = len - len % 2;
    let [even, odd] = [0, 1].map(|first| x.slice_axis(axis, Slice::step(first..paired, 2)));
    let product = pairwise(even * odd, axis, len / 2);
    if paired == len { product } else { product * x.slice_axis(axis, paired..) }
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
