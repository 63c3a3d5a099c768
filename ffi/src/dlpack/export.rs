//! Describes an array's memory in a new tensor.

use std::ptr::null_mut;

use dualcast::foreign::Loan;
use dualcast::{Array, Result};

use super::layout::{DLManagedTensor, DLManagedTensorVersioned, Tensor, VERSION};
use crate::argument;
use crate::status::guard;

/// An exported tensor, in front of all that it points to.
#[repr(C)]
struct Exported<T> {
    managed: T,
    shape: Vec<i64>,
    strides: Vec<i64>,
    loan: Loan,
}

pub(super) fn versioned(
    x: &Array,
    loan: Loan,
    flags: u64,
) -> Result<*mut DLManagedTensorVersioned> {
    let (version, context) = (VERSION, null_mut());
    export(x, loan, |tensor| DLManagedTensorVersioned {
        version,
        context,
        deleter: Some(delete),
        flags,
        tensor,
    })
}

pub(super) fn unversioned(x: &Array, loan: Loan) -> Result<*mut DLManagedTensor> {
    export(x, loan, |tensor| DLManagedTensor { tensor, context: null_mut(), deleter: Some(delete) })
}

fn export<T>(x: &Array, loan: Loan, manage: impl FnOnce(Tensor) -> T) -> Result<*mut T> {
    let shape: Vec<i64> = x.shape()?.iter().map(|&length| length as i64).collect();
    let strides: Vec<i64> = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
    let managed = manage(Tensor {
        data: if x.size()? == 0 { null_mut() } else { loan.address().cast_mut() },
        device: x.device()?.into(),
        rank: shape.len() as i32,
        dtype: x.dtype()?.try_into()?,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
    });
    Ok(Box::into_raw(Box::new(Exported { managed, shape, strides, loan })).cast())
}

/// A garbage collector may call this at any time, even while its library captures a graph.
unsafe extern "C" fn delete<T>(tensor: *mut T) {
    // A deleter has no way to report.
    _ = guard("deleter", || {
        argument::check(tensor, 1, "tensor")?;
        // SAFETY: `export` made this tensor, whose consumer deletes it once.
        unsafe { Box::from_raw(tensor.cast::<Exported<T>>()) }.loan.end_later();
        Ok(())
    });
}
