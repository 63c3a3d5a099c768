//! Tensors from a producer that counts its deletions. examples/minimize.py trades with NumPy's.

use std::ffi::CStr;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use dualcast::{Complex32, DType, Device};

use super::layout::{DataType, Place, Tensor};
use super::*;
use crate::handle::{dc_check, dc_free};
use crate::status::*;

type Import = unsafe extern "C" fn(*mut DLManagedTensorVersioned, *mut c_void) -> dc_array;
type Change = fn(&mut DLManagedTensorVersioned);

const IMPORTS: [Import; 2] = [dc_from_dlpack, dc_from_dlpack_copy];
static ELEMENTS: [f64; 8] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];

/// Imports the first six elements as a 2 × 3 matrix, after a change to its description.
fn import(import: Import, change: Change, deletions: &AtomicUsize) -> dc_array {
    unsafe extern "C" fn count(tensor: *mut DLManagedTensorVersioned) {
        // SAFETY: the tensor was boxed below, and its counter outlives it.
        unsafe { &*Box::from_raw(tensor).context.cast::<AtomicUsize>() }.fetch_add(1, SeqCst);
    }
    let mut managed = DLManagedTensorVersioned {
        version: [1, 7],
        context: std::ptr::from_ref(deletions).cast_mut().cast(),
        deleter: Some(count),
        flags: READ_ONLY,
        tensor: Tensor {
            data: ELEMENTS.as_ptr().cast_mut().cast(),
            device: Place { kind: 1, ordinal: 0 },
            rank: 2,
            dtype: DataType { code: 2, bits: 64, lanes: 1 },
            shape: [2, 3].as_ptr(),
            strides: null(),
            byte_offset: 0,
        },
    };
    change(&mut managed);
    // SAFETY: the tensor describes constants, or else something that is refused.
    unsafe { import(Box::into_raw(Box::new(managed)), null_mut()) }
}

fn exported(x: dc_array) -> *mut DLManagedTensorVersioned {
    let mut tensor = null_mut();
    // SAFETY: the pointer is to a local.
    assert_eq!(unsafe { dc_to_dlpack(x, null_mut(), &mut tensor) }, DC_OK);
    tensor
}

#[test]
fn offsets_and_strides_pick_the_elements() {
    let cases: [(Change, &[f64]); 6] = [
        (|_| {}, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]),
        (|m| m.tensor.byte_offset = 8, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
        (|m| m.tensor.strides = [0, 3].as_ptr(), &[0.0, 3.0, 6.0, 0.0, 3.0, 6.0]),
        (
            |m| (m.tensor.byte_offset, m.tensor.strides) = (56, [-1, -2].as_ptr()),
            &[7.0, 5.0, 3.0, 6.0, 4.0, 2.0],
        ),
        (|m| (m.tensor.byte_offset, m.tensor.rank, m.tensor.shape) = (24, 0, null()), &[3.0]),
        (|m| (m.tensor.data, m.tensor.shape) = (null_mut(), [0, 3].as_ptr()), &[]),
    ];
    for function in IMPORTS {
        for (change, expected) in cases {
            let deletions = AtomicUsize::new(0);
            let x = import(function, change, &deletions);
            assert_eq!(x.get().unwrap().to_vec::<f64>().unwrap(), expected);
            dc_free(x);
            assert_eq!(deletions.into_inner(), 1);
        }
    }
}

#[test]
fn the_deleter_waits_for_pending_work_unless_the_import_is_a_copy() {
    for (function, early) in IMPORTS.into_iter().zip([0, 1]) {
        let deletions = AtomicUsize::new(0);
        let x = import(function, |_| {}, &deletions);
        let pending = x.get().unwrap().sum();
        dc_free(x);
        assert_eq!(deletions.load(SeqCst), early);
        assert_eq!(pending.item::<f64>().unwrap(), 15.0);
        assert_eq!(deletions.load(SeqCst), 1);
    }
}

#[test]
fn a_bad_tensor_gets_a_status_and_a_message_and_is_deleted_once() {
    let cases: [(Change, dc_status, &str); 15] = [
        (|m| m.version = [2, 0], DC_ERROR_ARGUMENT, "this is 2.0"),
        (|m| m.tensor.data = null_mut(), DC_ERROR_ARGUMENT, "null"),
        (|m| (m.tensor.data, m.tensor.byte_offset) = (null_mut(), 64), DC_ERROR_ARGUMENT, "null"),
        (|m| m.tensor.shape = null(), DC_ERROR_ARGUMENT, "`shape` is a null pointer"),
        (|m| m.tensor.shape = [2, -3].as_ptr(), DC_ERROR_ARGUMENT, "-3"),
        (|m| m.tensor.rank = -1, DC_ERROR_ARGUMENT, "-1"),
        (|m| m.tensor.rank = i32::MAX, DC_ERROR_LIMIT, "limit"),
        (|m| m.tensor.shape = [i64::MAX, 3].as_ptr(), DC_ERROR_LIMIT, "too large"),
        (|m| m.tensor.strides = [i64::MIN, 1].as_ptr(), DC_ERROR_LIMIT, "beyond any address"),
        (|m| m.tensor.byte_offset = u64::MAX, DC_ERROR_LIMIT, "beyond any address"),
        (|m| m.tensor.dtype.bits = 16, DC_ERROR_TYPE, "16 bits"),
        (|m| m.tensor.dtype.lanes = 4, DC_ERROR_TYPE, "4 lanes"),
        (|m| m.tensor.dtype.code = 1, DC_ERROR_TYPE, "code 1"),
        (|m| m.tensor.device.kind = 10, DC_ERROR_DEVICE, "(10, 0)"),
        (|m| m.tensor.device = Place { kind: 2, ordinal: 9999 }, DC_ERROR_UNAVAILABLE, ""),
    ];
    for function in IMPORTS {
        for (change, status, words) in cases {
            let deletions = AtomicUsize::new(0);
            let found = dc_check(import(function, change, &deletions));
            // SAFETY: the message is a C string, and no call comes between.
            let message = unsafe { CStr::from_ptr(dc_message()) }.to_string_lossy();
            assert!(found == status && message.contains(words), "{found}: {message}");
            assert_eq!(deletions.into_inner(), 1);
        }
        // SAFETY: null is refused.
        assert_eq!(dc_check(unsafe { function(null_mut(), null_mut()) }), DC_ERROR_ARGUMENT);
    }
}

#[test]
fn an_export_is_read_only_and_outlives_its_handle() {
    let x = operation("dc_test", || Ok(Array::new([Complex32::I; 6], [3, 2]).transpose() + 2.0));
    let managed = exported(x);
    dc_free(x);
    // SAFETY: the tensor is as it is asserted to be, and is deleted last.
    unsafe {
        let DLManagedTensorVersioned { version, flags, ref tensor, deleter, .. } = *managed;
        assert_eq!((version[0], flags, tensor.device.kind, tensor.rank), (1, 1, 1, 2));
        assert_eq!((tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes), (5, 64, 1));
        let [shape, strides] = [tensor.shape, tensor.strides].map(|list| *list.cast::<[i64; 2]>());
        assert_eq!((shape, strides), ([2, 3], [3, 1]));
        assert_eq!(*tensor.data.cast::<[[f32; 2]; 6]>(), [[2.0, 1.0]; 6]);
        deleter.unwrap()(managed);
    }
}

#[test]
fn a_write_to_a_copying_export_leaves_the_array_as_it_was() {
    let x = operation("dc_test", || Ok(Array::new([1.0, 2.0], [2])));
    let (mut versioned, mut unversioned) = (null_mut(), null_mut());
    // SAFETY: the pointers are to locals, and each tensor has two f64s until it is deleted.
    unsafe {
        assert_eq!(dc_to_dlpack_copy(x, null_mut(), &mut versioned), DC_OK);
        assert_eq!(dc_to_dlpack_unversioned_copy(x, null_mut(), &mut unversioned), DC_OK);
        assert_eq!((*versioned).flags, IS_COPIED);
        for data in [(*versioned).tensor.data, (*unversioned).tensor.data] {
            assert_eq!(data.cast::<[f64; 2]>().replace([0.0; 2]), [1.0, 2.0]);
        }
        (*versioned).deleter.unwrap()(versioned);
        (*unversioned).deleter.unwrap()(unversioned);
    }
    assert_eq!(x.get().unwrap().to_vec::<f64>().unwrap(), [1.0, 2.0]);
}

#[test]
fn every_type_goes_out_and_comes_back() {
    for dtype in [DType::F32, DType::F64, DType::C64, DType::C128, DType::I64, DType::Bool] {
        let own = Array::arange(3, dtype, &Device::cpu());
        let tensor = exported(operation("dc_test", || Ok(own.clone())));
        // SAFETY: the tensor is new.
        let back = unsafe { dc_from_dlpack(tensor, null_mut()) }.get().unwrap();
        assert_eq!(back.dtype().unwrap(), dtype);
        assert_eq!(back.eq(own).to_vec::<bool>().unwrap(), [true; 3]);
    }
}

#[test]
fn a_failed_export_leaves_a_null_tensor() {
    let mut tensor = std::ptr::dangling_mut();
    let x = operation("dc_test", || Ok(Array::scalar(1.0)));
    // SAFETY: the pointers are to a local, or null.
    unsafe {
        assert_eq!(dc_to_dlpack(dc_array { id: 0 }, null_mut(), &mut tensor), DC_ERROR_ARGUMENT);
        assert_eq!(dc_to_dlpack(x, null_mut(), null_mut()), DC_ERROR_ARGUMENT);
    }
    assert!(tensor.is_null());
}
