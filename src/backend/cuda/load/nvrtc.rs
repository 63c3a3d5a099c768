//! Compiles CUDA text to machine code for one architecture.

use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};

use cudarc::nvrtc::sys::{self, nvrtcResult};

use super::context::missing_library;
use crate::error::{Result, ensure, error};

pub(crate) struct Compiler {
    options: [CString; 3],
    /// Everything but the text that the machine code depends on.
    pub identity: String,
    /// As in 12030 for 12.3.
    pub version: i32,
    pub architecture: i32,
}

impl Compiler {
    /// `architecture` is 90 for `sm_90`.
    pub fn load(architecture: i32) -> Result<Self> {
        let missing = || missing_library("NVRTC", "nvrtc", "nvidia-cuda-nvrtc");
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: no function is called unless the library is there and is recent enough to have
        // it. The pointers are to locals, and the list has the length that NVRTC asked for.
        let supported = unsafe {
            if !sys::is_culib_present() {
                return Err(missing());
            }
            check(sys::nvrtcVersion(&mut major, &mut minor))?;
            if major < 12 {
                return Err(missing());
            }
            check(sys::nvrtcGetNumSupportedArchs(&mut count))?;
            let mut supported = vec![0; count as usize];
            check(sys::nvrtcGetSupportedArchs(supported.as_mut_ptr()))?;
            supported
        };
        ensure!(
            supported.contains(&architecture),
            Unavailable,
            "NVRTC {major}.{minor} cannot compile for this card (sm_{architecture}): install a \
             version of CUDA that supports it"
        );
        let target = c_string(&format!("--gpu-architecture=sm_{architecture}"))?;
        // Contraction would let an expression round differently in each kernel that holds it.
        let options = [target, c"--fmad=false".into(), c"--std=c++17".into()];
        let identity = format!("NVRTC {major}.{minor} {options:?}");
        Ok(Self { identity, options, version: 1000 * major + 10 * minor, architecture })
    }

    /// A driver loads no machine code from a later major version of CUDA than its own.
    pub fn check_driver(&self, driver_version: i32) -> Result<()> {
        let (own, driver) = (self.version / 1000, driver_version / 1000);
        ensure!(
            own <= driver,
            Unavailable,
            "NVRTC is of CUDA {own}, but the NVIDIA driver supports CUDA {driver} only: update the \
             driver, or put the libraries of CUDA {driver} in the place of these"
        );
        Ok(())
    }

    /// The cubin of `text`.
    pub fn compile(&self, text: &str) -> Result<Vec<u8>> {
        let text = c_string(text)?;
        let options = self.options.each_ref().map(|option| option.as_ptr());
        let mut program = Program(null_mut());
        // SAFETY: `load` found the library, the strings outlive the calls, and each getter is
        // paired with its own size.
        unsafe {
            let name = c"dualcast.cu".as_ptr();
            check(sys::nvrtcCreateProgram(&mut program.0, text.as_ptr(), name, 0, null(), null()))?;
            let status =
                sys::nvrtcCompileProgram(program.0, options.len() as i32, options.as_ptr());
            if let Err(cause) = check(status) {
                let log = program.fetch(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?;
                let log = String::from_utf8_lossy(&log);
                return Err(error!(Backend, "{cause}\n{}", log.trim_end_matches(['\0', '\n'])));
            }
            program.fetch(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)
        }
    }
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|cause| error!(Backend, "NVRTC cannot be given this text: {cause}"))
}

fn check(status: nvrtcResult) -> Result<()> {
    if status == nvrtcResult::NVRTC_SUCCESS {
        return Ok(());
    }
    // SAFETY: NVRTC gave the status, and has a static string for every one.
    let reason = unsafe { CStr::from_ptr(sys::nvrtcGetErrorString(status)) };
    Err(error!(Backend, "NVRTC failed: {}", reason.to_string_lossy()))
}

struct Program(sys::nvrtcProgram);

impl Program {
    /// # Safety
    /// `size` gives the number of bytes that `get` writes.
    unsafe fn fetch(
        &self,
        size: unsafe fn(sys::nvrtcProgram, *mut usize) -> nvrtcResult,
        get: unsafe fn(sys::nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Result<Vec<u8>> {
        let mut length = 0;
        // SAFETY: the caller's promise.
        unsafe {
            check(size(self.0, &mut length))?;
            let mut bytes = vec![0u8; length];
            check(get(self.0, bytes.as_mut_ptr().cast()))?;
            Ok(bytes)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own, or null, which NVRTC refuses with a status.
        unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}
