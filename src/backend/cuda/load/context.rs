//! The driver: loading it, its errors, and one card's context, stream and memory.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use parking_lot::Mutex;

use crate::backend::pool::Allocator;
use crate::error::{Error, ErrorKind, Result, ensure, error};

/// Calls a function of the driver, and turns its status into a `Result` that names it.
macro_rules! driver {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::backend::cuda::load::context::check(
            cudarc::driver::sys::$function($($argument),*),
            stringify!($function),
        )
    };
}
pub(crate) use driver;

#[inline]
pub(crate) fn check(status: CUresult, function: &str) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(failure(status, function)) }
}

#[cold]
fn failure(status: CUresult, function: &str) -> Error {
    let mut text = null();
    // SAFETY: the driver gives a static string, or leaves null for a status that it does not know.
    let reason = unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }.to_string_lossy()
    };
    let is_memory = status == CUresult::CUDA_ERROR_OUT_OF_MEMORY;
    let kind = if is_memory { ErrorKind::OutOfMemory } else { ErrorKind::Backend };
    Error::new(kind, format!("{function} failed: {reason} (CUDA error {})", status as u32))
}

/// The error for one of the toolkit's libraries, whose `stem` is as in `libstem.so`.
pub(crate) fn missing_library(name: &str, stem: &str, package: &str) -> Error {
    error!(
        Unavailable,
        "{name} (lib{stem}) of CUDA 12 or 13 was not found: install the CUDA toolkit, or run \
         `pip install {package}` (for CUDA 12, `{package}-cu12`) and add the folder that holds the \
         library to LD_LIBRARY_PATH"
    )
}

/// A handle of the driver or of a library.
#[derive(Clone, Copy)]
pub(crate) struct Handle<T>(pub T);

// SAFETY: a handle is not tied to a thread. Where calls on one must not overlap, its owner says
// which lock is held.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<*mut T> {}

/// A card's primary context, which is the one that other CUDA code in the process uses too.
pub(crate) struct Context {
    handle: Handle<sys::CUcontext>,
    /// All work goes here. It does not synchronise with the default stream.
    pub stream: Handle<sys::CUstream>,
    /// Held while a run is submitted. It guards the state of cuBLAS and of cuFFT's plans, the
    /// stream that graphs are captured on, and the fault record.
    ///
    /// Also held by whatever loads code onto the card, as the libraries do when they plan. Under
    /// compute-sanitizer, two such calls at once deadlock in the driver.
    pub submission: Mutex<()>,
    pub name: String,
    pub multiprocessors: usize,
    /// The CUDA version that the driver supports, as in 12030 for 12.3.
    pub driver_version: i32,
}

/// A card that the driver has found.
pub(crate) struct Card {
    device: sys::CUdevice,
    pub driver_version: i32,
}

impl Card {
    pub fn find(ordinal: usize) -> Result<Self> {
        let (mut driver_version, mut count, mut device) = (0, 0, 0);
        // SAFETY: loading the driver has no conditions, and no function of it is called unless it
        // is there. The pointers are to locals.
        unsafe {
            ensure!(
                sys::is_culib_present(),
                Unavailable,
                "the NVIDIA driver (libcuda) was not found: install it, or in a container, pass \
                 the GPU through"
            );
            driver!(cuInit(0)).map_err(|cause| {
                error!(Unavailable, "the NVIDIA driver found no card that it can use: {cause}")
            })?;
            driver!(cuDriverGetVersion(&mut driver_version))?;
            ensure!(
                driver_version >= 12000,
                Unavailable,
                "the NVIDIA driver supports CUDA {} only: update it to one for CUDA 12 or later",
                driver_version / 1000
            );
            driver!(cuDeviceGetCount(&mut count))?;
            ensure!(
                ordinal < count as usize,
                Unavailable,
                "there is no CUDA card number {ordinal}: the driver found {count}, counted from 0"
            );
            driver!(cuDeviceGet(&mut device, ordinal as i32))?;
        }
        Ok(Self { device, driver_version })
    }

    fn attribute(&self, attribute: Attribute) -> Result<i32> {
        let mut value = 0;
        // SAFETY: the driver gave this device, and the pointer is to a local.
        unsafe { driver!(cuDeviceGetAttribute(&mut value, attribute, self.device))? };
        Ok(value)
    }

    /// The compute capability: 90 for `sm_90`.
    pub fn architecture(&self) -> Result<i32> {
        let major = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(10 * major + minor)
    }

    pub fn open(&self) -> Result<Context> {
        let multiprocessors =
            self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let mut name = [0 as c_char; 256];
        let mut handle = null_mut();
        // SAFETY: the pointers are to locals, and the name's last byte stays zero.
        let name = unsafe {
            driver!(cuDeviceGetName(name.as_mut_ptr(), 255, self.device))?;
            driver!(cuDevicePrimaryCtxRetain(&mut handle, self.device))?;
            CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned()
        };
        let mut context = Context {
            handle: Handle(handle),
            stream: Handle(null_mut()),
            submission: Mutex::new(()),
            name,
            multiprocessors: multiprocessors as usize,
            driver_version: self.driver_version,
        };
        context.stream = context.new_stream()?;
        Ok(context)
    }
}

/// Keeps a context current on this thread.
pub(crate) struct Bound {
    /// Another context, which is made current again afterwards.
    displaced: sys::CUcontext,
}

impl Drop for Bound {
    fn drop(&mut self) {
        if !self.displaced.is_null() {
            // SAFETY: it was current on this thread a moment ago.
            unsafe { sys::cuCtxSetCurrent(self.displaced) };
        }
    }
}

impl Context {
    pub fn bind(&self) -> Result<Bound> {
        let mut current = null_mut();
        // SAFETY: the pointer is to a local, and this context is never released.
        unsafe {
            driver!(cuCtxGetCurrent(&mut current))?;
            if current == self.handle.0 {
                return Ok(Bound { displaced: null_mut() });
            }
            driver!(cuCtxSetCurrent(self.handle.0))?;
        }
        Ok(Bound { displaced: current })
    }

    /// A stream that lasts as long as the process.
    pub fn new_stream(&self) -> Result<Handle<sys::CUstream>> {
        let _bound = self.bind()?;
        let mut stream = null_mut();
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the context is current, and the pointer is to a local.
        unsafe { driver!(cuStreamCreate(&mut stream, flags))? };
        Ok(Handle(stream))
    }

    pub fn synchronize(&self) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the stream is never destroyed.
        unsafe { driver!(cuStreamSynchronize(self.stream.0)) }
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
        let _bound = self.bind()?;
        let mut address = 0;
        // SAFETY: the context is current, and the pointer is to a local.
        unsafe { driver!(cuMemAlloc_v2(&mut address, bytes))? };
        Ok(address as usize)
    }

    /// A zero in host memory, which kernels can write at the same address. It is never freed.
    pub fn new_flag(&self) -> Result<&'static AtomicU32> {
        let _bound = self.bind()?;
        let mut address = null_mut();
        // SAFETY: the context is current, and the new memory is aligned and large enough.
        unsafe {
            driver!(cuMemHostAlloc(
                &mut address,
                size_of::<u32>(),
                sys::CU_MEMHOSTALLOC_DEVICEMAP
            ))?;
            address.cast::<u32>().write(0);
            Ok(AtomicU32::from_ptr(address.cast()))
        }
    }

    /// # Safety
    /// The context is current, and the range is this device's memory.
    pub unsafe fn clear(&self, address: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { driver!(cuMemsetD8Async(address as u64, 0, bytes, self.stream.0)) }
    }

    /// # Safety
    /// `address` is this device's memory, of at least that length.
    pub unsafe fn upload(&self, address: usize, bytes: &[u8]) -> Result<()> {
        let _bound = self.bind()?;
        let host = bytes.as_ptr();
        let mut attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
        let mut memory_type = 0u32;
        let mut answer = (&raw mut memory_type).cast();
        // SAFETY: the caller's promise, and the attribute is an unsigned int. The driver stages
        // ordinary memory before it returns, but reads memory that it has pinned later.
        unsafe {
            driver!(cuPointerGetAttributes(1, &mut attribute, &mut answer, host as u64))?;
            driver!(cuMemcpyHtoDAsync_v2(address as u64, host.cast(), bytes.len(), self.stream.0))?;
        }
        if memory_type == 0 { Ok(()) } else { self.synchronize() }
    }

    /// # Safety
    /// `address` is this device's memory, of at least that length.
    pub unsafe fn download(&self, address: usize, bytes: &mut [u8]) -> Result<()> {
        let _bound = self.bind()?;
        let host = bytes.as_mut_ptr().cast();
        // SAFETY: the caller's promise, and the copy ends before the borrow does.
        unsafe { driver!(cuMemcpyDtoHAsync_v2(host, address as u64, bytes.len(), self.stream.0))? };
        self.synchronize()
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
        self.retire(|| unsafe { sys::cuMemFree_v2(address as u64) });
    }
}
