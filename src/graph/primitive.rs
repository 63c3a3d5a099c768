//! The few operations from which all others are composed.

/// How a reduction combines elements. `Min` and `Max` propagate NaN and take no complex numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    Min,
    Max,
}

/// A discrete Fourier transform without any scaling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FftKind {
    Forward,
    Inverse,
    /// Forward, keeping the first `n / 2 + 1` bins of the last axis.
    RealToComplex,
    /// Inverse, from those bins.
    ComplexToReal,
}
