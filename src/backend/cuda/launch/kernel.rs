//! A kernel launch that is complete but for what each run brings: addresses and numbers.

use std::ffi::c_void;
use std::sync::Arc;

use smallvec::SmallVec;

use super::fault::Report;
use crate::backend::cuda::load::driver::{Configuration, EARLY_START, KernelNode, driver};
use crate::backend::cuda::load::modules::Function;
use crate::backend::cuda::source::MAX_BY_VALUE;
use crate::backend::cuda::source::sizes::THREADS;
use crate::backend::interface::Frame;
use crate::error::{Result, ensure};
use crate::plan::SlotId;

/// How many tickets a launch may use, to learn which of its blocks finishes last.
pub(crate) const TICKETS: usize = 2048;

/// Where a step runs, and the memory that it has there.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub frame: Frame<'a>,
    pub stream: usize,
    /// Memory of the step's own, with any contents, aligned to 256 bytes.
    pub scratch: usize,
    pub tickets: usize,
    pub report: Report,
    /// The `Guard` of kernels/scalar.cuh.
    pub guard: usize,
    /// Whether a kernel may be launched while the one before it runs.
    pub starts_early: bool,
}

impl Place<'_> {
    /// What the driver takes for a kernel's parameters, which points into both of these.
    pub fn parameters(&self, words: &Words) -> [*mut c_void; 2] {
        [words.as_ptr().cast_mut().cast(), (&raw const self.guard).cast_mut().cast()]
    }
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
    /// The address of the record of faults.
    Record,
    /// That of its flag.
    Raised,
    /// The key of a check, counted from the run's first.
    Key(usize),
}

pub(crate) type Words = SmallVec<[u64; 48]>;

/// A kernel's first parameter: a struct whose fields each fill whole 8-byte words.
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

    /// Whether they can change between runs on the same memory.
    pub fn has_numbers(&self) -> bool {
        self.late.iter().any(|(_, late)| matches!(late, Late::Number(..) | Late::Record))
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
                Late::Record => words[at] = place.report.record as u64,
                Late::Raised => words[at] = place.report.raised as u64,
                Late::Key(key) => words[at] = (place.report.first_key + key) as u64,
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

    /// Where in its scratch memory it takes its arguments, if they are too many to pass by value.
    pub fn spilled_at(&self) -> Option<usize> {
        (self.function.argument_bytes > MAX_BY_VALUE)
            .then(|| self.scratch_bytes.next_multiple_of(16))
    }

    pub fn all_scratch_bytes(&self) -> usize {
        self.spilled_at().map_or(self.scratch_bytes, |at| at + self.function.argument_bytes)
    }

    /// # Safety
    /// The context is current, and `place` has the memory that the launch was prepared for.
    pub unsafe fn submit(&self, place: &Place<'_>) -> Result<()> {
        let (KernelNode { function, grid, block, .. }, stream) =
            (self.as_node(std::ptr::null_mut()), place.stream);
        let (attributes, attribute_count) = (&EARLY_START, place.starts_early.into());
        let how =
            Configuration { grid, block, shared_bytes: 0, stream, attributes, attribute_count };
        // SAFETY: the caller's promise. The driver copies the words before it returns.
        unsafe {
            let mut words = self.arguments.fill(place);
            if let Some(address) = self.spilled_at().map(|at| place.scratch + at) {
                let bytes = self.function.argument_bytes;
                driver!(cuMemcpyHtoDAsync_v2(address, words.as_ptr().cast(), bytes, stream))?;
                words[0] = address as u64;
            }
            driver!(cuLaunchKernelEx(&how, function, place.parameters(&words).as_mut_ptr(), 0))
        }
    }

    /// This launch as a node of a graph. `arguments` points to its [parameters](Place::parameters).
    pub fn as_node(&self, arguments: *mut *mut c_void) -> KernelNode {
        KernelNode {
            function: self.function.handle,
            grid: [self.grid[0] as u32, self.grid[1] as u32, 1],
            block: [self.function.threads as u32, 1, 1],
            shared_bytes: 0,
            arguments,
            unused: [0; 3],
        }
    }
}
