//! Elementwise operations
//!
//! Operands broadcast as in NumPy, and types promote upwards. Neighbouring operations merge into
//! one kernel. All of these also take the elements inside `dc_fuse`.

use dualcast::{Array, Result, Var};

use crate::array::{self, dc_dtype};
use crate::element::Value;
use crate::handle::dc_array;
use crate::status::guard;

fn apply<const N: usize>(
    operands: [dc_array; N],
    on_arrays: impl FnOnce([Array; N]) -> Array,
    on_elements: impl for<'t> Fn([Var<'t>; N]) -> Var<'t> + Send + 'static,
) -> Result<Value> {
    let operands = operands.into_iter().map(dc_array::value).collect::<Result<_>>()?;
    Value::apply(operands, on_arrays, on_elements)
}

/// The body of an operation, from one expression that serves both arrays and elements.
macro_rules! elementwise {
    ($name:expr, $(let $checked:ident = $check:expr;)? |$($operand:ident),+| $result:expr) => {
        dc_array::new(guard($name, || {
            $(let $checked = $check;)?
            apply([$($operand),+], |[$($operand),+]| $result, move |[$($operand),+]| $result)
        }))
    };
}

/// `x + other`.
#[unsafe(no_mangle)]
pub extern "C" fn dc_add(x: dc_array, other: dc_array) -> dc_array {
    elementwise!("dc_add", |x, other| x + other)
}

/// `x - other`.
#[unsafe(no_mangle)]
pub extern "C" fn dc_sub(x: dc_array, other: dc_array) -> dc_array {
    elementwise!("dc_sub", |x, other| x - other)
}

/// `x * other`.
#[unsafe(no_mangle)]
pub extern "C" fn dc_mul(x: dc_array, other: dc_array) -> dc_array {
    elementwise!("dc_mul", |x, other| x * other)
}

/// `x / other`.
#[unsafe(no_mangle)]
pub extern "C" fn dc_div(x: dc_array, other: dc_array) -> dc_array {
    elementwise!("dc_div", |x, other| x / other)
}

/// The remainder of `x / other`, with the sign of `x`.
#[unsafe(no_mangle)]
pub extern "C" fn dc_rem(x: dc_array, other: dc_array) -> dc_array {
    elementwise!("dc_rem", |x, other| x % other)
}

/// Logical and of booleans, or bitwise and of integers.
#[unsafe(no_mangle)]
pub extern "C" fn dc_and(x: dc_array, other: dc_array) -> dc_array {
    elementwise!("dc_and", |x, other| x & other)
}

/// Logical or of booleans, or bitwise or of integers.
#[unsafe(no_mangle)]
pub extern "C" fn dc_or(x: dc_array, other: dc_array) -> dc_array {
    elementwise!("dc_or", |x, other| x | other)
}

/// Exclusive or of booleans or of the bits of integers.
#[unsafe(no_mangle)]
pub extern "C" fn dc_xor(x: dc_array, other: dc_array) -> dc_array {
    elementwise!("dc_xor", |x, other| x ^ other)
}

/// Logical not of booleans, or bitwise not of integers.
#[unsafe(no_mangle)]
pub extern "C" fn dc_not(x: dc_array) -> dc_array {
    elementwise!("dc_not", |x| !x)
}

/// Shifts integers left, and wraps. A count that is negative or over 63 gives 0.
#[unsafe(no_mangle)]
pub extern "C" fn dc_shl(x: dc_array, count: dc_array) -> dc_array {
    elementwise!("dc_shl", |x, count| x << count)
}

/// Shifts integers right, and keeps their signs. A count that is negative or over 63 gives 0 or -1.
#[unsafe(no_mangle)]
pub extern "C" fn dc_shr(x: dc_array, count: dc_array) -> dc_array {
    elementwise!("dc_shr", |x, count| x >> count)
}

/// `-x`.
#[unsafe(no_mangle)]
pub extern "C" fn dc_neg(x: dc_array) -> dc_array {
    elementwise!("dc_neg", |x| -x)
}

/// Raises `x` to an integer power. Unlike other numbers, the exponent is compiled into the kernel.
#[unsafe(no_mangle)]
pub extern "C" fn dc_powi(x: dc_array, exponent: i32) -> dc_array {
    elementwise!("dc_powi", |x| x.powi(exponent))
}

/// The derivative of `dc_digamma` of that order, which is compiled into the kernel.
#[unsafe(no_mangle)]
pub extern "C" fn dc_polygamma(x: dc_array, order: u8) -> dc_array {
    elementwise!("dc_polygamma", |x| x.polygamma(order))
}

/// Converts to `dtype`. Floats become integers by rounding towards zero and saturating, and
/// anything but zero becomes true. Complex numbers convert only to complex types.
#[unsafe(no_mangle)]
pub extern "C" fn dc_cast(x: dc_array, dtype: dc_dtype) -> dc_array {
    elementwise!("dc_cast", let dtype = array::dtype(dtype)?; |x| x.cast(dtype))
}

/// Exports `dc_method(x, operands...)` for each row of a table. tests/header declares the same
/// rows.
macro_rules! export {
    (unary $($(#[$doc:meta])* $variant:ident $method:ident,)*) => {
        export!(rows $($method() = ();)*);
    };
    (binary $($(#[$doc:meta])* $variant:ident $method:ident,)*) => {
        export!(rows $($method(other) = ();)*);
    };
    (rows $($(#[$doc:meta])* $method:ident($($operand:ident),*) = $function:expr;)*) => {$(
        #[unsafe(export_name = concat!("dc_", stringify!($method)))]
        extern "C" fn $method(x: dc_array $(, $operand: dc_array)*) -> dc_array {
            elementwise!(concat!("dc_", stringify!($method)), |x $(, $operand)*| x.$method($($operand),*))
        }
    )*};
}

dualcast::__unary_functions!(export unary);
dualcast::__binary_functions!(export binary);
dualcast::__composed_functions!(export rows);
