//! The choice between forward and reverse differentiation, which every rule may consult.

/// How one transform differentiates elementwise work, as in `Mode::Reverse.grad(f, &x)`.
///
/// The modes agree up to rounding wherever all intermediate values and slopes are finite. The free
/// functions, such as [`grad`](crate::grad), use the default.
///
/// ```
/// use dualcast::*;
///
/// for mode in [Mode::Mixed, Mode::StoredDuals, Mode::Reverse, Mode::Forward] {
///     let slope = mode.grad(|x| x.powi(3), &Array::scalar(2.0))?;
///     assert_eq!(slope.item::<f64>()?, 12.0);
/// }
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// By dual numbers held in registers, and recomputed in the pullback where that saves memory
    /// traffic. All other operations go in reverse.
    #[default]
    Mixed,
    /// By dual numbers that the forward kernel writes to memory, and that the pullback reads.
    StoredDuals,
    /// By one adjoint for each scalar operation, without dual numbers.
    Reverse,
    /// By tangents through the whole program. A gradient takes one for each real number in the
    /// arguments, so this suits few of them.
    Forward,
}
