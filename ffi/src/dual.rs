//! Dual numbers as plain data
//!
//! A value and its partial derivatives, laid out as Rust's `Dual<T, N>` and its twin in CUDA C++. n
//! of them with N partials are also an array of shape `[n, N + 1]`. `DC_DUAL` spells other widths.

use std::mem::offset_of;

use dualcast::Dual;

/// A `float` and its derivative.
#[repr(C)]
pub struct dc_dual1_f32 {
    pub value: f32,
    pub partials: [f32; 1],
}

/// A `float` and its derivatives in two directions.
#[repr(C)]
pub struct dc_dual2_f32 {
    pub value: f32,
    pub partials: [f32; 2],
}

/// A `double` and its derivative.
#[repr(C)]
pub struct dc_dual1_f64 {
    pub value: f64,
    pub partials: [f64; 1],
}

/// A `double` and its derivatives in two directions.
#[repr(C)]
pub struct dc_dual2_f64 {
    pub value: f64,
    pub partials: [f64; 2],
}

macro_rules! assert_twins {
    ($($c:ty = $rust:ty),*) => {$(
        const _: () = assert!(
            size_of::<$c>() == size_of::<$rust>()
                && align_of::<$c>() == align_of::<$rust>()
                && offset_of!($c, value) == offset_of!($rust, value)
                && offset_of!($c, partials) == offset_of!($rust, partials)
        );
    )*};
}

assert_twins!(dc_dual1_f32 = Dual<f32, 1>, dc_dual2_f32 = Dual<f32, 2>);
assert_twins!(dc_dual1_f64 = Dual<f64, 1>, dc_dual2_f64 = Dual<f64, 2>);
