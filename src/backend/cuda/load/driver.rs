//! The driver's functions, their errors, and the cards that it finds.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null;
use std::sync::OnceLock;

use super::library::{Library, Search, Status, Verdict, functions};
use crate::error::{Error, ErrorKind, Result, ensure, error};

pub(crate) const INVALID_VALUE: Status = 1;
const OUT_OF_MEMORY: Status = 2;
const STUB_LIBRARY: Status = 34;

/// Pascal, the first with an atomic addition of doubles.
const OLDEST_ARCHITECTURE: i32 = 60;

/// `CUDA_KERNEL_NODE_PARAMS`.
#[repr(C)]
pub(crate) struct KernelNode {
    pub function: usize,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub arguments: *mut *mut c_void,
    pub unused: [usize; 3],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(crate) struct Configuration {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: usize,
    pub attributes: &'static [u64; 9],
    pub attribute_count: u32,
}

/// The `CUlaunchAttribute` that lets a kernel start before the one in front of it has ended.
pub(crate) const EARLY_START: [u64; 9] = [6, 1, 0, 0, 0, 0, 0, 0, 0];

functions!(Driver {
    cuInit(u32);
    cuGetErrorString(Status, &mut *const c_char);
    cuDeviceGetCount(&mut i32);
    cuDeviceGet(&mut i32, i32);
    cuDeviceGetAttribute(&mut i32, i32, i32);
    cuDeviceGetName(*mut c_char, i32, i32);
    cuDeviceTotalMem_v2(&mut usize, i32);
    cuDevicePrimaryCtxGetState(i32, &mut u32, &mut i32);
    cuDevicePrimaryCtxRetain(&mut usize, i32);
    cuCtxGetCurrent(&mut usize);
    cuCtxSetCurrent(usize);
    cuCtxSynchronize();
    cuStreamCreate(&mut usize, u32);
    cuStreamSynchronize(usize);
    cuStreamWaitEvent(usize, usize, u32);
    cuEventCreate(&mut usize, u32);
    cuEventRecord(usize, usize);
    cuEventDestroy_v2(usize);
    cuMemAlloc_v2(&mut usize, usize);
    cuMemFree_v2(usize);
    cuMemHostAlloc(&mut *mut c_void, usize, u32);
    cuMemsetD8Async(usize, u8, usize, usize);
    cuMemcpyHtoDAsync_v2(usize, *const u8, usize, usize);
    cuMemcpyDtoHAsync_v2(*mut u8, usize, usize, usize);
    cuMemcpyDtoDAsync_v2(usize, usize, usize, usize);
    cuPointerGetAttribute(*mut c_void, i32, usize);
    cuPointerGetAttributes(u32, &i32, &*mut c_void, usize);
    cuModuleLoadData(&mut usize, *const u8);
    cuModuleGetFunction(&mut usize, usize, *const c_char);
    cuModuleUnload(usize);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut i32, usize, i32, usize);
    cuLaunchKernelEx(&Configuration, usize, *mut *mut c_void, usize);
    cuGraphCreate(&mut usize, u32);
    cuGraphAddKernelNode_v2(&mut usize, usize, *const usize, usize, &KernelNode);
    cuGraphInstantiateWithFlags(&mut usize, usize, u64);
    cuGraphExecKernelNodeSetParams_v2(usize, usize, &KernelNode);
    cuGraphLaunch(usize, usize);
    cuGraphExecDestroy(usize);
    cuGraphDestroy(usize);
    cuStreamBeginCapture_v2(usize, i32);
    cuStreamEndCapture(usize, &mut usize);
});

functions!(
    /// What sets the order of captured calls, from CUDA 12.3 on.
    Capturing {
        cuStreamUpdateCaptureDependencies_v2(usize, *const usize, usize, usize, u32);
        cuStreamGetCaptureInfo_v3(usize, &mut i32, usize, usize, &mut *const usize, &mut usize, &mut usize);
    }
);

pub(crate) struct Loaded {
    pub functions: Driver,
    pub capturing: Option<Capturing>,
    /// The CUDA version that it supports, as in 12030 for 12.3.
    pub version: i32,
}

static DRIVER: OnceLock<Result<Loaded>> = OnceLock::new();

/// The driver of a card that has been found.
#[inline]
pub(crate) fn loaded() -> &'static Loaded {
    DRIVER.get().and_then(|found| found.as_ref().ok()).expect("a card has a driver")
}

/// Calls a function of the driver, and turns its status into a `Result` that names it.
macro_rules! driver {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        use $crate::backend::cuda::load::driver::{check, loaded};
        check((loaded().functions.$function)($($argument),*), stringify!($function))
    }};
}
pub(crate) use driver;

#[inline]
pub(crate) fn check(status: Status, function: &str) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(failure(status, function)) }
}

#[cold]
fn failure(status: Status, function: &str) -> Error {
    let mut text = null();
    // SAFETY: the driver gives a static string, or leaves null for a status that it does not know.
    let reason = unsafe {
        (loaded().functions.cuGetErrorString)(status, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }.to_string_lossy()
    };
    let kind = if status == OUT_OF_MEMORY { ErrorKind::OutOfMemory } else { ErrorKind::Backend };
    Error::new(kind, format!("{function} failed: {reason} (CUDA error {status})"))
}

fn load() -> Result<Loaded> {
    let files = if cfg!(windows) { &["nvcuda.dll"][..] } else { &["libcuda.so.1", "libcuda.so"] };
    let search = Search {
        name: "the NVIDIA driver",
        files: files.iter().map(ToString::to_string).collect(),
        symbol: "cuDriverGetVersion",
        remedy: "install a driver for CUDA 12 or later or, in a container, pass the GPU through. \
                 Keep the toolkit's stubs out of LD_LIBRARY_PATH"
            .into(),
    };
    search.first(|library: &Library| -> Verdict<_> {
        let mut version = 0;
        // SAFETY: the function has this type.
        let status = unsafe {
            library.symbol::<unsafe extern "C" fn(&mut i32) -> Status>(search.symbol)?(&mut version)
        };
        let (major, minor) = (version / 1000, version % 1000 / 10);
        match status {
            STUB_LIBRARY => Err("is a stub, which is only for linking".into()),
            _ if major < 12 => Err(format!("supports CUDA {major}.{minor} only")),
            _ => Ok(Loaded {
                functions: Driver::of(library, str::to_owned)?,
                capturing: Capturing::of(library, str::to_owned).ok(),
                version,
            }),
        }
    })
}

/// Loads and starts the driver, and counts its cards.
pub(crate) fn count() -> Result<usize> {
    DRIVER.get_or_init(load).as_ref().map_err(Error::clone)?;
    let mut count = 0;
    // SAFETY: the driver is loaded.
    unsafe {
        driver!(cuInit(0)).map_err(|cause| {
            error!(Unavailable, "the NVIDIA driver found no card that it can use: {cause}")
        })?;
        driver!(cuDeviceGetCount(&mut count)).map(|()| count as usize)
    }
}

/// A card that the driver has found.
pub(crate) struct Card {
    pub device: i32,
    pub name: String,
    /// The compute capability: 90 for `sm_90`.
    pub architecture: i32,
    pub multiprocessors: usize,
    pub memory_bytes: usize,
}

impl Card {
    pub fn find(ordinal: usize) -> Result<Self> {
        // The two parts of the compute capability, and the count of multiprocessors.
        const ATTRIBUTES: [i32; 3] = [75, 76, 16];
        let (count, mut device, mut memory_bytes) = (count()?, 0, 0);
        ensure!(
            ordinal < count,
            Unavailable,
            "there is no CUDA card number {ordinal}: the driver found {count}, counted from 0"
        );
        let (mut name, mut values) = ([0 as c_char; 256], [0; 3]);
        // SAFETY: the driver is loaded, and the name's last byte stays zero.
        let name = unsafe {
            driver!(cuDeviceGet(&mut device, ordinal as i32))?;
            for (value, attribute) in values.iter_mut().zip(ATTRIBUTES) {
                driver!(cuDeviceGetAttribute(value, attribute, device))?;
            }
            driver!(cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
            driver!(cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
            CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned()
        };
        let [major, minor, multiprocessors] = values;
        let (architecture, multiprocessors) = (10 * major + minor, multiprocessors as usize);
        ensure!(
            architecture >= OLDEST_ARCHITECTURE,
            Unavailable,
            "{name} has compute capability {major}.{minor}, and 6.0 (Pascal) is the oldest that serves"
        );
        Ok(Self { device, name, architecture, multiprocessors, memory_bytes })
    }
}
