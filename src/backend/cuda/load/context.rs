//! One card's context, stream and memory.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;

use super::driver::{Card, driver};
use crate::backend::pool::Allocator;
use crate::error::{ErrorKind, Result};

/// A card's primary context, which is the one that other CUDA code in the process uses too.
pub(crate) struct Context {
    handle: usize,
    pub card: Card,
    /// All work goes here. It does not synchronise with the default stream.
    pub stream: usize,
    /// Lets the host wait for an earlier point of that stream than its end.
    pub side_stream: usize,
    /// Held while a run is submitted. It guards the state of the libraries' handles and plans, and
    /// the stream that graphs are captured on.
    ///
    /// Also held by whatever loads code onto the card, as the libraries do when they plan. Under
    /// compute-sanitizer, two such calls at once deadlock in the driver.
    pub submission: Mutex<()>,
    /// Whether other code is known to use it: it opened it first, or has traded memory or streams.
    pub is_shared: AtomicBool,
}

/// Keeps a context current on this thread.
pub(crate) struct Bound {
    /// Another context or none, which is current again afterwards.
    displaced: Option<usize>,
}

impl Drop for Bound {
    fn drop(&mut self) {
        if let Some(context) = self.displaced {
            // SAFETY: it was current on this thread a moment ago.
            _ = unsafe { driver!(cuCtxSetCurrent(context)) };
        }
    }
}

impl Context {
    pub fn open(card: Card) -> Result<Self> {
        let (mut handle, mut flags, mut is_active) = (0, 0, 0);
        // SAFETY: the driver gave this device.
        unsafe {
            driver!(cuDevicePrimaryCtxGetState(card.device, &mut flags, &mut is_active))?;
            driver!(cuDevicePrimaryCtxRetain(&mut handle, card.device))?;
        }
        let (submission, is_shared) = (Mutex::new(()), AtomicBool::new(is_active != 0));
        let mut context = Self { handle, card, stream: 0, side_stream: 0, submission, is_shared };
        (context.stream, context.side_stream) = (context.new_stream()?, context.new_stream()?);
        Ok(context)
    }

    pub fn bind(&self) -> Result<Bound> {
        let mut current = 0;
        // SAFETY: this context is never released.
        unsafe {
            driver!(cuCtxGetCurrent(&mut current))?;
            if current != self.handle {
                driver!(cuCtxSetCurrent(self.handle))?;
            }
        }
        Ok(Bound { displaced: (current != self.handle).then_some(current) })
    }

    /// A stream that lasts as long as the process.
    pub fn new_stream(&self) -> Result<usize> {
        const NON_BLOCKING: u32 = 1;
        let (_bound, mut stream) = (self.bind()?, 0);
        // SAFETY: the context is current.
        unsafe { driver!(cuStreamCreate(&mut stream, NON_BLOCKING))? };
        Ok(stream)
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is never destroyed.
        unsafe { self.wait_for(self.stream) }
    }

    /// # Safety
    /// The stream is live.
    pub unsafe fn wait_for(&self, stream: usize) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the caller's promise.
        unsafe { driver!(cuStreamSynchronize(stream)) }
    }

    /// Runs `destroy` in this context once submitted work has finished. If that fails, the context
    /// is lost or the process is ending, and nothing is left to destroy.
    pub fn retire<T>(&self, destroy: impl FnOnce() -> T) {
        if let Ok(_bound) = self.bind()
            && self.synchronize().is_ok()
        {
            destroy();
        }
    }

    /// New memory, aligned to 256 bytes.
    pub fn allocate(&self, bytes: usize) -> Result<usize> {
        let (_bound, mut address) = (self.bind()?, 0);
        // SAFETY: the context is current.
        unsafe { driver!(cuMemAlloc_v2(&mut address, bytes))? };
        Ok(address)
    }

    /// A zero in host memory, which kernels can write at the same address. It is never freed.
    pub fn new_flag(&self) -> Result<&'static AtomicU32> {
        const DEVICE_MAP: u32 = 2;
        let (_bound, mut address) = (self.bind()?, null_mut());
        // SAFETY: the context is current, and the new memory is aligned and large enough.
        unsafe {
            driver!(cuMemHostAlloc(&mut address, size_of::<u32>(), DEVICE_MAP))?;
            address.cast::<u32>().write(0);
            Ok(AtomicU32::from_ptr(address.cast()))
        }
    }

    /// # Safety
    /// The range is this device's memory.
    pub unsafe fn clear(&self, address: usize, bytes: usize) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the caller's promise.
        unsafe { driver!(cuMemsetD8Async(address, 0, bytes, self.stream)) }
    }

    /// # Safety
    /// `address` is this device's memory, of at least that length.
    pub unsafe fn upload(&self, address: usize, bytes: &[u8]) -> Result<()> {
        const MEMORY_TYPE: i32 = 2;
        let (_bound, host, mut memory_type) = (self.bind()?, bytes.as_ptr(), 0u32);
        let answer = (&raw mut memory_type).cast();
        // SAFETY: the caller's promise, and the attribute is an unsigned int. The driver stages
        // ordinary memory before it returns, but reads memory that it has pinned later.
        unsafe {
            driver!(cuPointerGetAttributes(1, &MEMORY_TYPE, &answer, host as usize))?;
            driver!(cuMemcpyHtoDAsync_v2(address, host, bytes.len(), self.stream))?;
        }
        if memory_type == 0 { Ok(()) } else { self.synchronize() }
    }

    /// # Safety
    /// `address` is this device's memory, of at least that length.
    pub unsafe fn download(&self, address: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.download_in(self.stream, address, bytes) }
    }

    /// # Safety
    /// As for `download`, and the stream is live.
    pub unsafe fn download_in(
        &self,
        stream: usize,
        address: usize,
        bytes: &mut [u8],
    ) -> Result<()> {
        let (_bound, len) = (self.bind()?, bytes.len());
        // SAFETY: the caller's promise, and the copy ends before the borrow does.
        unsafe {
            driver!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), address, len, stream))?;
            self.wait_for(stream)
        }
    }
}

impl Allocator for &'static Context {
    fn allocate(&self, bytes: usize) -> Result<Option<usize>> {
        match Context::allocate(self, bytes) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => Ok(None),
            other => other.map(Some),
        }
    }

    unsafe fn free(&self, address: usize, _bytes: usize) {
        // SAFETY: the address came from `cuMemAlloc`, and the work that used it has finished.
        self.retire(|| unsafe { driver!(cuMemFree_v2(address)) });
    }
}
