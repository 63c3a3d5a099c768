//! The definitions of the special functions, and of their derivatives of every order.
//!
//! Written in the functions themselves, these slopes would be 0/0 at the origin or cancel in the
//! tails. So each order of derivative is a function of its own, whose slope is the next one.

mod bessel;
pub(crate) mod draws;
mod fits;
mod gamma;
mod machine;
mod normal;
mod taylor;

pub(crate) use self::machine::Machine;
pub(super) use self::normal::{
    erfinv, erfinv_slope, gelu, log_ndtr, log_ndtr_slope, ndtr, ndtri, ndtri_slope, normal_density,
    normal_distribution,
};
use super::real::Term;

/// A function together with all its derivatives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    Lgamma,
    Erfcx,
    BesselI0,
    BesselI0e,
    BesselI1e,
    BesselJ0,
    Sinc,
}

impl Family {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Lgamma => "lgamma",
            Self::Erfcx => "erfcx",
            Self::BesselI0 => "bessel_i0",
            Self::BesselI0e => "bessel_i0e",
            Self::BesselI1e => "bessel_i1e",
            Self::BesselJ0 => "bessel_j0",
            Self::Sinc => "sinc",
        }
    }

    /// The derivative of that order, in machine functions. Order 0 is the function itself.
    #[inline(never)]
    pub(crate) fn definition<R: Machine>(self, order: u16, x: Term<R>) -> Term<R> {
        match (self, order) {
            (Self::Lgamma, 0) => gamma::lgamma(x),
            (Self::Lgamma, 1) => gamma::digamma(x),
            (Self::Lgamma, _) => gamma::polygamma(order - 1, x),
            (Self::Erfcx, 0) => normal::erfcx(x),
            (Self::Erfcx, _) => normal::erfcx_derivative(order, x),
            (Self::BesselI0, _) => bessel::i0_derivative(order, x),
            (Self::BesselI0e, _) => bessel::scaled_derivative(0, order, x),
            (Self::BesselI1e, _) => bessel::scaled_derivative(1, order, x),
            (Self::BesselJ0, _) => bessel::j0_derivative(order, x),
            (Self::Sinc, _) => taylor::sinc_derivative(order, x),
        }
    }
}
