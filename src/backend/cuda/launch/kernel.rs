//! A kernel launch that is complete but for what each run brings: addresses and numbers.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys;
use smallvec::SmallVec;

use crate::backend::cuda::load::context::driver;
use crate::backend::cuda::load::modules::Function;
use crate::backend::cuda::source::signature::THREADS;
use crate::backend::interface::Frame;
use crate::error::{Result, ensure};
use crate::plan::SlotId;

/// How many tickets a launch may use, to learn which of its blocks finishes last.
pub(crate) const TICKETS: usize = 2048;

/// Where a step runs, and the memory that it has there.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub frame: Frame<'a>,
    pub stream: sys::CUstream,
    /// Memory of the step's own, with any contents, aligned to 256 bytes.
    pub scratch: usize,
    pub tickets: usize,
}

/// An argument that is known only at run time.
#[derive(Clone, Copy)]
pub(crate) enum Late {
    /// So many bytes into a slot. Where a window starts late, that may be before the slot.
    Address(SlotId, isize),
    /// So many bytes from the start of a slot on the host.
    Number(SlotId, usize),
    /// So many bytes into the scratch memory.
    Scratch(usize),
    Tickets,
}

pub(crate) type Words = SmallVec<[u64; 48]>;

/// A kernel's one argument: a struct whose fields each fill whole 8-byte words.
#[derive(Clone, Default)]
pub(crate) struct Arguments {
    words: Vec<u64>,
    late: Vec<(usize, Late)>,
}

impl Arguments {
    pub fn sizes(&mut self, sizes: &[usize]) {
        self.words.extend(sizes.iter().map(|&size| size as u64));
    }

    pub fn strides(&mut self, strides: &[isize]) {
        self.words.extend(strides.iter().map(|&stride| stride as u64));
    }

    /// Two 32-bit fields.
    pub fn halves(&mut self, first: u32, second: u32) {
        self.words.push(bytemuck::cast([first, second]));
    }

    pub fn late(&mut self, late: Late) {
        let length = if let Late::Number(_, bytes) = late { bytes.div_ceil(8) } else { 1 };
        self.late.push((self.words.len(), late));
        self.words.resize(self.words.len() + length, 0);
    }

    pub fn append(&mut self, others: &Self) {
        self.late.extend(others.late.iter().map(|&(at, late)| (self.words.len() + at, late)));
        self.words.extend(&others.words);
    }

    pub fn has_numbers(&self) -> bool {
        self.late.iter().any(|(_, late)| matches!(late, Late::Number(..)))
    }

    /// # Safety
    /// The frame's slots that hold numbers are live host memory.
    pub unsafe fn fill(&self, place: &Place<'_>) -> Words {
        let mut words = Words::from_slice(&self.words);
        for &(at, late) in &self.late {
            match late {
                Late::Address(slot, bytes) => {
                    words[at] = place.frame.address(slot).wrapping_add_signed(bytes) as u64
                }
                Late::Scratch(bytes) => words[at] = (place.scratch + bytes) as u64,
                Late::Tickets => words[at] = place.tickets as u64,
                Late::Number(slot, bytes) => {
                    let address = place.frame.address(slot) as *const u8;
                    // SAFETY: the caller's promise, and the slot holds at least one element.
                    let number = unsafe { std::slice::from_raw_parts(address, bytes) };
                    bytemuck::cast_slice_mut(&mut words[at..])[..bytes].copy_from_slice(number);
                }
            }
        }
        words
    }
}

#[derive(Clone)]
pub(crate) struct Launch {
    pub function: Arc<Function>,
    /// Blocks along x and y.
    pub grid: [usize; 2],
    pub arguments: Arguments,
    pub scratch_bytes: usize,
    pub takes_tickets: bool,
}

impl Launch {
    /// For a kernel whose threads stride over `count` items.
    pub fn over(count: usize, function: Arc<Function>, arguments: Arguments) -> Self {
        let grid = [count.div_ceil(THREADS).min(4 * function.resident_blocks), 1];
        Self { function, grid, arguments, scratch_bytes: 0, takes_tickets: false }
    }

    /// The driver copies as many bytes as the kernel declares, whatever it is given.
    pub fn verify(&self) -> Result<()> {
        let (given, declared) =
            (size_of_val(&self.arguments.words[..]), self.function.argument_bytes);
        ensure!(
            given == declared,
            Backend,
            "dualcast made an unsound plan, which is a bug: a kernel declares {declared} bytes of \
             arguments, and is given {given}"
        );
        Ok(())
    }

    /// # Safety
    /// The context is current, and `place` has the memory that the launch was prepared for.
    pub unsafe fn submit(&self, place: &Place<'_>) -> Result<()> {
        let [x, y] = self.grid.map(|blocks| blocks as u32);
        let (function, threads) = (self.function.handle.0, self.function.threads as u32);
        // SAFETY: the caller's promise. The driver copies the words before it returns.
        unsafe {
            let mut words = self.arguments.fill(place);
            let mut list = words.as_mut_ptr().cast();
            let (stream, extra) = (place.stream, null_mut());
            driver!(cuLaunchKernel(function, x, y, 1, threads, 1, 1, 0, stream, &mut list, extra))
        }
    }

    /// This launch as a node of a graph. `list` points to the address of its words.
    pub fn as_node(&self, list: *mut *mut c_void) -> sys::CUDA_KERNEL_NODE_PARAMS {
        sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.function.handle.0,
            gridDimX: self.grid[0] as u32,
            gridDimY: self.grid[1] as u32,
            gridDimZ: 1,
            blockDimX: self.function.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            kernelParams: list,
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        }
    }
}
