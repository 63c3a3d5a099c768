//! Orders a card's stream against other code's streams, and checks other code's addresses.

use std::sync::atomic::Ordering::Relaxed;

use crate::backend::cuda::launch::gpu::Gpu;
use crate::backend::cuda::load::driver::{INVALID_VALUE, check, driver, loaded};
use crate::backend::interface::Sharing;
use crate::error::Result;

impl Sharing for Gpu {
    fn stream(&self) -> usize {
        self.context.is_shared.store(true, Relaxed);
        self.context.stream
    }

    unsafe fn order(&self, earlier: usize, later: usize) -> Result<()> {
        const NO_TIMING: u32 = 2;
        if earlier == later {
            return Ok(());
        }
        let (_bound, mut event) = (self.context.bind()?, 0);
        // SAFETY: the caller's promise, and the context is current. A wait outlives its event.
        unsafe {
            driver!(cuEventCreate(&mut event, NO_TIMING))?;
            let ordered = driver!(cuEventRecord(event, earlier))
                .and_then(|()| driver!(cuStreamWaitEvent(later, event, 0)));
            ordered.and(driver!(cuEventDestroy_v2(event)))
        }
    }

    fn can_read(&self, address: usize) -> Result<bool> {
        const DEVICE_POINTER: i32 = 3;
        let (_bound, mut mapped) = (self.context.bind()?, 0_usize);
        let ask = loaded().functions.cuPointerGetAttribute;
        // SAFETY: the context is current, the attribute is an address, and any may be asked about.
        match unsafe { ask((&raw mut mapped).cast(), DEVICE_POINTER, address) } {
            INVALID_VALUE => Ok(false),
            status => check(status, "cuPointerGetAttribute").map(|()| mapped == address),
        }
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
