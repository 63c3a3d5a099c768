//! Orders a card's stream against other code's streams, and checks other code's addresses.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUresult};

use crate::backend::cuda::launch::gpu::Gpu;
use crate::backend::cuda::load::context::{check, driver};
use crate::backend::interface::Sharing;
use crate::error::Result;

impl Sharing for Gpu {
    fn stream(&self) -> usize {
        self.context.stream.0 as usize
    }

    unsafe fn order(&self, earlier: usize, later: usize) -> Result<()> {
        if earlier == later {
            return Ok(());
        }
        let _bound = self.context.bind()?;
        let mut event = null_mut();
        // SAFETY: the caller's promise, and the context is current. A wait outlives its event.
        unsafe {
            driver!(cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
            let ordered = driver!(cuEventRecord(event, earlier as sys::CUstream))
                .and_then(|()| driver!(cuStreamWaitEvent(later as sys::CUstream, event, 0)));
            sys::cuEventDestroy_v2(event);
            ordered
        }
    }

    fn can_read(&self, address: usize) -> Result<bool> {
        let _bound = self.context.bind()?;
        let attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
        let mut mapped = 0u64;
        // SAFETY: the context is current, the attribute is an address, and any may be asked about.
        let status = unsafe {
            sys::cuPointerGetAttribute((&raw mut mapped).cast(), attribute, address as u64)
        };
        if status == CUresult::CUDA_ERROR_INVALID_VALUE {
            return Ok(false);
        }
        check(status, "cuPointerGetAttribute")?;
        Ok(mapped == address as u64)
    }

    fn synchronize_all(&self) -> Result<()> {
        let _bound = self.context.bind()?;
        // The call fails while a graph is being captured.
        let _submitting = self.context.submission.lock();
        // SAFETY: the context is current.
        unsafe { driver!(cuCtxSynchronize()) }
    }

    fn retire(&self, owner: Box<dyn Send>) {
        self.context.retire(|| drop(owner));
    }
}
