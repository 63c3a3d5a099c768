//! cust's buffers and streams.

use cust::launch;
use cust::prelude::{Context, DeviceBuffer, Module, Stream, StreamFlags};
use dualcast::*;

use super::streams::{DELAY, SLOW_COPY};

fn open() -> (Context, Stream, Device) {
    let context = cust::quick_init().unwrap();
    (context, Stream::new(StreamFlags::NON_BLOCKING, None).unwrap(), Device::cuda(0).unwrap())
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_buffer_of_duals_becomes_an_array_at_the_same_address() {
    let (_context, stream, card) = open();
    let buffer = DeviceBuffer::from_slice(&Dual::variables([3.0f32, 4.0])).unwrap();
    let address = buffer.as_device_ptr().as_raw();
    let x = Array::from_device_buffer(buffer, [2], &card, &stream);
    assert_eq!(x.shape().unwrap(), [2, 3]);
    assert_eq!(x.to_vec::<f32>().unwrap(), [3.0, 1.0, 0.0, 4.0, 0.0, 1.0]);
    assert_eq!(x.lend_to::<Dual<f32, 2>>(&stream).unwrap().as_device_ptr().as_raw(), address);
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_slow_launch_is_in_order_with_the_arrays_on_both_sides() {
    let (_context, stream, card) = open();
    let ptx = cudarc::nvrtc::compile_ptx(SLOW_COPY).unwrap();
    let module = Module::from_ptx(ptx.to_src(), &[]).unwrap();
    for value in [1.0, 2.0, 3.0] {
        let x = Array::full([1], value, DType::F64, &card);
        let (to, loan) = (DeviceBuffer::from_slice(&[0.0]).unwrap(), x.lend_to::<f64>(&stream));
        let from = loan.as_ref().unwrap().as_device_ptr();
        // SAFETY: both addresses hold one number.
        unsafe { launch!(module.slow_copy<<<1, 1, 0, stream>>>(from, to.as_device_ptr(), DELAY)) }
            .unwrap();
        drop(loan);
        let y = Array::from_device_buffer::<f64>(to, [1], &card, &stream);
        assert_eq!((y + x).item::<f64>().unwrap(), 2.0 * value);
    }
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_wrong_length_type_or_device_is_refused() {
    let (_context, stream, card) = open();
    let import = |len, device| {
        let buffer = DeviceBuffer::from_slice(&[Complex32::ONE; 4]).unwrap();
        Array::from_device_buffer(buffer, [len], device, &stream).size().map_err(|e| e.kind())
    };
    let cpu = Device::cpu();
    assert_eq!(import(4, &card), Ok(4));
    assert_eq!(import(5, &card), Err(ErrorKind::Shape));
    assert_eq!(import(4, &cpu), Err(ErrorKind::Device));

    let x = Array::ones([4], DType::F32, &card);
    assert_eq!(x.lend_to::<f64>(&stream).unwrap_err().kind(), ErrorKind::Type);
    assert_eq!(x.lend_to::<Dual<f32, 1>>(&stream).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(x.to(&cpu).lend_to::<f32>(&stream).unwrap_err().kind(), ErrorKind::Device);
}
