//! The arithmetic that matrix products may use, which each notes when it is recorded.

use std::cell::Cell;

use crate::scoped;

thread_local!(static ALLOWED: Cell<Precision> = const { Cell::new(Precision::Full) });

/// How far a GPU may round the factors of `F32` and `C64` products and convolutions, to use its
/// tensor cores. Arrays keep their types, and sums are still in 32 bits.
///
/// It is a permission. The CPU, and products that are too small or thin to gain, stay in full precision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// No rounding of the factors.
    #[default]
    Full,
    /// To TensorFloat-32, with a relative error of up to 2⁻¹⁰ in each factor.
    Tf32,
    /// To bfloat16, with a relative error of up to 2⁻⁷ in each factor.
    Bf16,
}

impl Precision {
    /// Calls `f`, and allows this precision in the products that it writes on this thread. Those
    /// keep it in their derivatives, whenever these are taken. The innermost call decides.
    ///
    /// The rules of [`Custom`](crate::Custom) and of linear algebra, and [`Opaque`](crate::Opaque)
    /// functions, start from full precision.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::ones([64, 64], DType::F32, &Device::best());
    /// let slope = grad(|w| Precision::Tf32.allow(|| x.matmul(w)).sum(), &x)?;
    /// assert_eq!(slope.max().item::<f32>()?, 64.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn allow<T>(self, f: impl FnOnce() -> T) -> T {
        let _restore = scoped::set(&ALLOWED, self);
        f()
    }

    pub(crate) fn allowed() -> Self {
        ALLOWED.get()
    }
}
