//! Arrays in and out

use std::ffi::{c_char, c_void};
use std::slice;

use bytemuck::Pod;
use dualcast::{Array, Complex32, Complex64, DType, Element, Result};

use crate::argument;
use crate::device::dc_device;
use crate::element::Value;
use crate::handle::dc_array;
use crate::status::{dc_status, ensure, error, guard, status};

/// The type of an array's elements.
pub type dc_dtype = i32;

/// `float`.
pub const DC_F32: dc_dtype = 1;
/// `double`.
pub const DC_F64: dc_dtype = 2;
/// A complex number as two `float`s, the real part first.
pub const DC_C64: dc_dtype = 3;
/// A complex number as two `double`s, the real part first.
pub const DC_C128: dc_dtype = 4;
/// `int64_t`.
pub const DC_I64: dc_dtype = 5;
/// One byte, in which anything but zero is true.
pub const DC_BOOL: dc_dtype = 6;

/// An array with a copy of `data`, whose elements are in row-major order. `n_bytes` must be just
/// what the shape and the type need.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_array_new(
    data: *const c_void,
    n_bytes: usize,
    shape: *const i64,
    rank: usize,
    dtype: dc_dtype,
    device: dc_device,
) -> dc_array {
    fn copied<T: Element + Pod>(bytes: &[u8], shape: &[usize]) -> Array {
        match bytemuck::try_cast_slice::<u8, T>(bytes) {
            Ok(elements) => Array::new(elements, shape),
            Err(_unaligned) => Array::new(bytemuck::pod_collect_to_vec::<u8, T>(bytes), shape),
        }
    }

    operation("dc_array_new", || {
        // SAFETY: the pointer rule.
        let shape = unsafe { argument::lengths(shape, rank, "shape") }?;
        let (dtype, device) = (self::dtype(dtype)?, device.get()?);
        check_buffer(data, n_bytes, &shape, dtype)?;
        let bytes = match n_bytes {
            0 => &[],
            // SAFETY: the pointer is not null, and the pointer rule gives the rest.
            _ => unsafe { slice::from_raw_parts(data.cast::<u8>(), n_bytes) },
        };
        let array = match dtype {
            DType::F32 => copied::<f32>(bytes, &shape),
            DType::F64 => copied::<f64>(bytes, &shape),
            DType::C64 => copied::<Complex32>(bytes, &shape),
            DType::C128 => copied::<Complex64>(bytes, &shape),
            DType::I64 => copied::<i64>(bytes, &shape),
            _ => Array::new(bytes.iter().map(|&byte| byte != 0).collect::<Vec<_>>(), shape),
        };
        Ok(array.to(&device))
    })
}

/// A number, as a 0-d array. It joins operands on any device, and it is *weak*: it takes their
/// precision, so that it never turns `DC_F32` into `DC_F64`.
#[unsafe(no_mangle)]
pub extern "C" fn dc_scalar(value: f64) -> dc_array {
    operation("dc_scalar", || Ok(Array::scalar(value)))
}

/// `dc_scalar` for a complex number.
#[unsafe(no_mangle)]
pub extern "C" fn dc_scalar_complex(re: f64, im: f64) -> dc_array {
    operation("dc_scalar_complex", || Ok(Array::scalar(Complex64::new(re, im))))
}

/// `dc_scalar` for an integer.
#[unsafe(no_mangle)]
pub extern "C" fn dc_scalar_int(value: i64) -> dc_array {
    operation("dc_scalar_int", || Ok(Array::scalar(value)))
}

/// The same array on another device. Derivatives go the way back.
#[unsafe(no_mangle)]
pub extern "C" fn dc_to(x: dc_array, device: dc_device) -> dc_array {
    operation("dc_to", || Ok(x.get()?.to(&device.get()?)))
}

/// `x` with the type and on the device of `model`. Unlike a cast, it is weak if `model` is.
#[unsafe(no_mangle)]
pub extern "C" fn dc_convert_like(x: dc_array, model: dc_array) -> dc_array {
    operation("dc_convert_like", || Ok(x.get()?.convert_like(&model.get()?)))
}

/// Runs the work behind an array, and copies its elements to `data` in row-major order. `dtype` is
/// the array's own type, or a floating-point type that holds it without loss. `n_bytes` must be
/// just what the elements take in that type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_read(
    x: dc_array,
    dtype: dc_dtype,
    data: *mut c_void,
    n_bytes: usize,
) -> dc_status {
    status("dc_read", || {
        let (x, dtype) = (x.get()?, self::dtype(dtype)?);
        check_buffer(data, n_bytes, x.shape()?, dtype)?;
        // SAFETY: the elements take `n_bytes`, for which the pointer rule gives room.
        let write = |bytes: &[u8]| unsafe { argument::write_list(data.cast(), bytes, "data") };
        match dtype {
            DType::F32 => write(bytemuck::cast_slice(&x.to_vec::<f32>()?)),
            DType::F64 => write(bytemuck::cast_slice(&x.to_vec::<f64>()?)),
            DType::C64 => write(bytemuck::cast_slice(&x.to_vec::<Complex32>()?)),
            DType::C128 => write(bytemuck::cast_slice(&x.to_vec::<Complex64>()?)),
            DType::I64 => write(bytemuck::cast_slice(&x.to_vec::<i64>()?)),
            _ => write(bytemuck::cast_slice(&x.to_vec::<bool>()?)),
        }
    })
}

/// Reads the one element of a real, integer or boolean array of size 1, as the nearest `double`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_item(x: dc_array, value: *mut f64) -> dc_status {
    status("dc_item", || {
        let x = x.get()?;
        let (shape, dtype) = (x.shape()?, x.dtype()?);
        ensure!(
            x.size()? == 1,
            Shape,
            "needs one element, but the shape is {shape:?}: use dc_read"
        );
        ensure!(!dtype.is_complex(), Type, "cannot read {dtype} as a double: use dc_read");
        let x = if dtype.is_float() { x } else { x.cast(DType::F64) };
        // SAFETY: the pointer rule.
        unsafe { argument::write(value, x.item()?, "value") }
    })
}

/// Reads an array as text, for people.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_format(
    x: dc_array,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> dc_status {
    status("dc_format", || {
        let x = x.get()?;
        dualcast::eval(&x)?;
        // SAFETY: the pointer rule.
        unsafe { argument::write_text(&format!("{x}"), text, capacity, length) }
    })
}

/// The number of axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_get_rank(x: dc_array, rank: *mut usize) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_get_rank", || unsafe { argument::write(rank, x.get()?.shape()?.len(), "rank") })
}

/// The length of each axis. `rank` must be the array's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_get_shape(x: dc_array, shape: *mut i64, rank: usize) -> dc_status {
    status("dc_get_shape", || {
        let lengths: Vec<i64> = x.get()?.shape()?.iter().map(|&length| length as i64).collect();
        ensure!(lengths.len() == rank, Argument, "shape {lengths:?} does not have rank {rank}");
        // SAFETY: there is room, by the pointer rule.
        unsafe { argument::write_list(shape, &lengths, "shape") }
    })
}

/// The number of elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_get_size(x: dc_array, size: *mut usize) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_get_size", || unsafe { argument::write(size, x.get()?.size()?, "size") })
}

/// The type of the elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_get_dtype(x: dc_array, dtype: *mut dc_dtype) -> dc_status {
    status("dc_get_dtype", || {
        let own = x.get()?.dtype()?;
        let row = DTYPES.iter().find(|row| row.1 == own);
        let (code, _) = row.ok_or_else(|| error!(Type, "{own} has no dc_dtype"))?;
        // SAFETY: the pointer rule.
        unsafe { argument::write(dtype, *code, "dtype") }
    })
}

/// Where the elements are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_get_device(x: dc_array, device: *mut dc_device) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_get_device", || unsafe {
        argument::write(device, x.get()?.device()?.into(), "device")
    })
}

/// Starts the pending work behind some arrays, as one plan, and copies nothing to the host. The CPU
/// finishes it before this returns, and a GPU goes on with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_eval(arrays: *const dc_array, n_arrays: usize) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_eval", || dualcast::eval(&unsafe { list(arrays, n_arrays, "arrays") }?))
}

/// `dc_eval`, and then waits until the devices have finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_wait(arrays: *const dc_array, n_arrays: usize) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_wait", || dualcast::wait(&unsafe { list(arrays, n_arrays, "arrays") }?))
}

const DTYPES: [(dc_dtype, DType); 6] = [
    (DC_F32, DType::F32),
    (DC_F64, DType::F64),
    (DC_C64, DType::C64),
    (DC_C128, DType::C128),
    (DC_I64, DType::I64),
    (DC_BOOL, DType::Bool),
];

pub(crate) fn dtype(dtype: dc_dtype) -> Result<DType> {
    argument::constant(dtype, &DTYPES, "dc_dtype")
}

/// The frame of a function that returns an array.
pub(crate) fn operation(name: &'static str, body: impl FnOnce() -> Result<Array>) -> dc_array {
    dc_array::new(guard(name, || Value::of(body()?)))
}

/// Exports a function for each `name(parameters) => array;` row. One that takes pointers starts with
/// `unsafe`, and may read them by the pointer rule. tests/header declares the same rows.
macro_rules! operations {
    () => {};
    ($(#[$doc:meta])* unsafe $name:ident($($parameter:ident: $type:ty),*) => $result:expr; $($rest:tt)*) => {
        $(#[$doc])*
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($parameter: $type),*) -> dc_array {
            // SAFETY: the pointer rule.
            $crate::array::operation(stringify!($name), || Ok(unsafe { $result }))
        }
        $crate::array::operations! { $($rest)* }
    };
    ($(#[$doc:meta])* $name:ident($($parameter:ident: $type:ty),*) => $result:expr; $($rest:tt)*) => {
        $(#[$doc])*
        #[unsafe(no_mangle)]
        pub extern "C" fn $name($($parameter: $type),*) -> dc_array {
            $crate::array::operation(stringify!($name), || Ok($result))
        }
        $crate::array::operations! { $($rest)* }
    };
}
pub(crate) use operations;

/// The arrays behind a list of handles, by the pointer rule.
pub(crate) unsafe fn list(handles: *const dc_array, len: usize, name: &str) -> Result<Vec<Array>> {
    // SAFETY: the pointer rule.
    unsafe { argument::list(handles, len, name) }?.into_iter().map(dc_array::get).collect()
}

/// The frame of a function that writes `len` arrays, by the pointer rule. If it fails, they all
/// carry its error.
pub(crate) unsafe fn operation_many(
    name: &'static str,
    outputs: *mut dc_array,
    len: usize,
    body: impl FnOnce() -> Result<Vec<Array>>,
) -> dc_status {
    status(name, || {
        argument::check(outputs, argument::count(len, "outputs")?, "outputs")?;
        let values = guard(name, || body()?.into_iter().map(Value::of).collect::<Result<Vec<_>>>());
        let value =
            |n: usize| values.as_ref().map(|values| values[n].clone()).map_err(Clone::clone);
        let handles: Vec<dc_array> = (0..len).map(value).map(dc_array::new).collect();
        // SAFETY: there is room for `len`, by the pointer rule.
        unsafe { argument::write_list(outputs, &handles, "outputs") }?;
        values.map(drop)
    })
}

fn check_buffer(data: *const c_void, n_bytes: usize, shape: &[usize], dtype: DType) -> Result<()> {
    let needed = shape.iter().try_fold(dtype.size(), |bytes, &length| bytes.checked_mul(length));
    let needed = needed
        .filter(|&bytes| isize::try_from(bytes).is_ok())
        .ok_or_else(|| error!(Limit, "shape {shape:?} of {dtype} is too large to address"))?;
    ensure!(
        n_bytes == needed,
        Argument,
        "shape {shape:?} of {dtype} takes {needed} bytes, but `n_bytes` is {n_bytes}"
    );
    argument::check(data.cast::<u8>(), n_bytes, "data")
}
