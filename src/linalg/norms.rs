//! Norms other than the Euclidean.

use super::floats;
use crate::array::Array;
use crate::error::{ensure, error};
use crate::ops::{Axes, Reduced};

impl Array {
    /// `(Σ|x|ᵖ)^(1/p)` along some axes, without overflow. A `p` of ∞ or −∞ gives the largest or the
    /// smallest modulus, and 0 counts the elements that are not zero.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([3.0, -4.0], [2]);
    /// assert_eq!(x.vector_norm(1.0, 0).item::<f64>()?, 7.0);
    /// assert_eq!(x.vector_norm(f64::INFINITY, 0).item::<f64>()?, 4.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn vector_norm(&self, p: f64, axes: impl Axes) -> Self {
        Self::operation("vector_norm", [self], |[meta]| {
            ensure!(!p.is_nan(), Argument, "the order of a norm cannot be NaN");
            let Reduced { axes, kept, result } = Reduced::new(axes, &meta.shape)?;
            let sizes = self.retyped(meta.ty.float()).abs();
            let extreme = || match p > 0.0 {
                true => sizes.peak(&kept),
                false => sizes.min_axes(&axes[..]).reshaped(&kept),
            };
            let norm = match p {
                0.0 => sizes.stop_gradient().sign().summed_to(&kept),
                1.0 => sizes.summed_to(&kept),
                2.0 => self.norm_axes(&axes[..]),
                _ if p.is_infinite() => extreme(),
                _ => {
                    let scale = extreme().stop_gradient();
                    let scale = (scale.is_finite() & scale.gt(0.0)).select(&scale, 1.0);
                    (&sizes / &scale).powf(p).summed_to(&kept).powf(p.recip()) * scale
                }
            };
            Ok(norm.reshaped(&result))
        })
    }

    /// For each matrix, the largest sum of moduli in a column (`p` = 1) or in a row (∞), or its largest
    /// singular value (2). A negative `p` gives the smallest.
    ///
    /// The Frobenius norm is `a.norm_axes([-2, -1])`, and the nuclear norm `a.svd().1.sum_axes(-1)`.
    #[track_caller]
    pub fn matrix_norm(&self, p: f64) -> Self {
        Self::operation("matrix_norm", [self], |_| {
            let (a, ..) = floats(self)?;
            let sizes = match p.abs() {
                1.0 => a.abs().sum_axes(-2),
                2.0 => a.svd().1,
                f64::INFINITY => a.abs().sum_axes(-1),
                _ => return Err(error!(Argument, "the order must be ±1, ±2 or ±∞, but is {p}")),
            };
            Ok(sizes.vector_norm(p * f64::INFINITY, -1))
        })
    }
}
