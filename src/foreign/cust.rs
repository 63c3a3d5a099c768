//! Trades memory with cust, for users who launch their own kernels.

use std::fmt;
use std::marker::PhantomData;

use cust::memory::{DeviceBuffer, DeviceCopy, DevicePointer};

use super::{Memory, Stream};
use crate::array::Array;
use crate::backend::{Device, foreign};
use crate::device_id::DeviceId;
use crate::dtype::{DType, Element};
use crate::error::{Result, during, ensure};
use crate::graph::Buffer;
use crate::scalar::Dual;
use crate::shape::{self, Shape};

// SAFETY: a dual holds `T`s and nothing else.
unsafe impl<T: DeviceCopy, const N: usize> DeviceCopy for Dual<T, N> {}

/// What a cust buffer can hold to be an array: an [`Element`], or a [`Dual`] of `f32` or `f64`.
///
/// To an array, a `Dual<T, N>` is a last axis of `N + 1` numbers: the value, then the partials. The
/// trait is sealed.
pub trait DeviceElement: sealed::Packed + DeviceCopy + Send + 'static {}

impl<T: sealed::Packed + DeviceCopy + Send + 'static> DeviceElement for T {}

mod sealed {
    use super::{DType, Dual, Element};

    pub trait Packed {
        const DTYPE: DType;
        /// The length of the last axis, if this takes one up.
        const FIELDS: Option<usize>;
    }

    impl<T: Element> Packed for T {
        const DTYPE: DType = T::DTYPE;
        const FIELDS: Option<usize> = None;
    }

    impl<T: Element + crate::scalar::Number, const N: usize> Packed for Dual<T, N> {
        const DTYPE: DType = T::DTYPE;
        const FIELDS: Option<usize> = Some(N + 1);
    }
}

fn named(stream: &cust::stream::Stream) -> Stream {
    Stream(stream.as_inner() as usize)
}

fn ensure_card(device: DeviceId) -> Result<()> {
    ensure!(device != DeviceId::Cpu, Device, "cust works on a CUDA card, but this is on {device}");
    Ok(())
}

impl Array {
    /// An array that takes `buffer` over, without a copy. `device` is the card that it is on.
    ///
    /// The array's readers wait for what `stream`, and the default stream that cust's own copies
    /// use, have been given so far. `shape` counts the buffer's items, and duals add an axis to it.
    ///
    /// ```no_run
    /// use cust::prelude::{DeviceBuffer, Stream, StreamFlags};
    /// use dualcast::*;
    ///
    /// let (_context, card) = (cust::quick_init()?, Device::cuda(0)?);
    /// let stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;
    /// let duals = DeviceBuffer::from_slice(&Dual::variables([3.0f32, 4.0]))?;
    /// let x = Array::from_device_buffer(duals, [2], &card, &stream);
    /// assert_eq!(x.shape()?, [2, 3]);
    /// assert_eq!(x.to_vec::<f32>()?, [3.0, 1.0, 0.0, 4.0, 0.0, 1.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn from_device_buffer<T: DeviceElement>(
        buffer: DeviceBuffer<T>,
        shape: impl AsRef<[usize]>,
        device: &Device,
        stream: &cust::stream::Stream,
    ) -> Self {
        Self::operation("from_device_buffer", [], |[]| {
            ensure_card(device.0)?;
            let items = shape.as_ref();
            let shape: Shape = items.iter().copied().chain(T::FIELDS).collect();
            shape::check(&shape, T::DTYPE)?;
            let (given, needed) = (buffer.len(), shape::count(items));
            ensure!(
                given == needed,
                Shape,
                "shape {items:?} has {needed} elements, but the buffer has {given}"
            );
            let address = buffer.as_device_ptr().as_ptr().cast();
            let memory = Memory::new(address, shape, T::DTYPE, device).stream(named(stream));
            // SAFETY: both streams are live. The buffer has those elements, and is given up.
            unsafe {
                foreign::follow(device.0, Stream::default().0)?;
                Ok(memory.import(buffer))
            }
        })
    }

    /// Lets kernels that are launched on `stream` read this array in place, as items of type `T`.
    ///
    /// The stream waits for the work behind the array. Keep the loan until the launch has been
    /// made: the kernel need not have finished. The example `cust_kernel` shows a whole operation.
    #[track_caller]
    pub fn lend_to<'s, T: DeviceElement>(
        &self,
        stream: &'s cust::stream::Stream,
    ) -> Result<DeviceLoan<'s, T>> {
        let (device, buffer) = during("lend_to", || {
            let meta = self.meta()?;
            let (own, shape) = (meta.dtype(), &meta.shape);
            ensure_card(meta.device)?;
            ensure!(
                own == T::DTYPE,
                Type,
                "cannot lend {own} elements as {}: cast first",
                T::DTYPE
            );
            if let Some(fields) = T::FIELDS {
                ensure!(
                    shape.last() == Some(&fields),
                    Shape,
                    "these duals need a last axis of length {fields}, but the shape is {shape:?}"
                );
            }
            self.lent(named(stream))
        })?;
        Ok(DeviceLoan { device, buffer, stream, items: PhantomData })
    }
}

/// Keeps an array's elements where kernels on one stream can read them. See [`Array::lend_to`].
///
/// After it is dropped, the memory lasts until the stream has done what it was given before that.
pub struct DeviceLoan<'s, T> {
    device: DeviceId,
    buffer: Buffer,
    stream: &'s cust::stream::Stream,
    items: PhantomData<T>,
}

impl<T: DeviceElement> DeviceLoan<'_, T> {
    /// The first item, with the rest behind it in row-major order. Nothing may be written there.
    pub fn as_device_ptr(&self) -> DevicePointer<T> {
        DevicePointer::from_raw(self.buffer.address as u64)
    }
}

impl<T> Drop for DeviceLoan<'_, T> {
    fn drop(&mut self) {
        // SAFETY: the stream is borrowed. After a failure the card runs nothing any more.
        _ = unsafe { foreign::follow(self.device, named(self.stream).0) };
    }
}

impl<T> fmt::Debug for DeviceLoan<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceLoan({:#x} on {})", self.buffer.address, self.device)
    }
}
