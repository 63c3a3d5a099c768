//! The records in which kernels/fault.cuh reports a bad index, and the keys that name its check.
//!
//! The runs of a loop's steps share a record and take ever higher keys, so the host need not wait for
//! each to learn which failed first.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::backend::cuda::load::context::Context;
use crate::backend::interface::{Checking, Fault};
use crate::error::Result;
use crate::plan::Check;

type Words = [u64; size_of::<i64>()];

/// A record has 56 bits for a key, and each run takes some of the host's memory.
const MAX_KEY: usize = 1 << 55;
const MAX_RUNS: usize = 1 << 14;

/// The header's `Fault`.
#[derive(Clone, Copy)]
struct Record {
    address: usize,
    raised: &'static AtomicU32,
}

/// A card's records that are clear, and that no run has.
pub(crate) struct Records {
    context: &'static Context,
    idle: Mutex<Vec<Record>>,
}

impl Records {
    /// It starts with one, which there may be no room for later.
    pub fn new(context: &'static Context) -> Result<Self> {
        Ok(Self { context, idle: vec![Self::allocate(context)?].into() })
    }

    fn allocate(context: &Context) -> Result<Record> {
        let raised = context.new_flag()?;
        let contents = [&Words::default()[..], &[raised.as_ptr() as u64]].concat();
        let address = context.allocate(size_of_val(&contents[..]))?;
        // SAFETY: the memory was just allocated, with this length.
        unsafe { context.upload(address, bytemuck::cast_slice(&contents))? };
        Ok(Record { address, raised })
    }

    pub fn open(&'static self) -> Result<Ledger> {
        let idle = self.idle.lock().pop();
        let record = idle.map_or_else(|| Self::allocate(self.context), Ok)?;
        Ok(Ledger { records: self, record, runs: Vec::new(), next_key: 0, is_screened: false })
    }
}

/// The checks of some steps, in order. Each has a key for every position of its kernel's domain.
#[derive(Default)]
pub(crate) struct Checks {
    /// Each with the key that follows its last.
    all: Vec<(Check, usize)>,
}

impl Checks {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn next_key(&self) -> usize {
        self.all.last().map_or(0, |&(_, end)| end)
    }

    /// Returns the key of the first position.
    pub(super) fn add(&mut self, check: Check, positions: usize) -> usize {
        let first = self.next_key();
        self.all.push((check, first + positions));
        first
    }
}

/// Where one run reports.
#[derive(Clone, Copy, Default)]
pub(crate) struct Report {
    /// The record's address, or 0 if there are no checks.
    pub record: usize,
    pub raised: usize,
    pub first_key: usize,
}

/// The runs that share a record, each with its first key.
pub(crate) struct Ledger {
    records: &'static Records,
    record: Record,
    runs: Vec<(usize, Arc<Checks>)>,
    next_key: usize,
    /// Whether all its indices are [screened](super::screen) by the time that the side stream is idle.
    pub is_screened: bool,
}

impl Ledger {
    /// Whether a later run on the card of `records` may share it.
    pub fn has_room(&self, records: &Records) -> bool {
        std::ptr::eq(self.records, records)
            && self.record.raised.load(Relaxed) == 0
            && self.next_key < MAX_KEY
            && self.runs.len() < MAX_RUNS
    }

    pub fn enter(&mut self, checks: &Arc<Checks>) -> Report {
        let first_key = self.next_key;
        if !checks.is_empty() {
            self.runs.push((first_key, checks.clone()));
            self.next_key += checks.next_key();
            self.is_screened = false;
        }
        let Record { address, raised } = self.record;
        Report { record: address, raised: raised.as_ptr() as usize, first_key }
    }
}

impl Checking for Ledger {
    fn wait(self: Box<Self>) -> Result<(), Fault> {
        let (Records { context, idle }, Record { address, raised }) = (self.records, self.record);
        if self.is_screened {
            // SAFETY: the stream is never destroyed.
            unsafe { context.wait_for(context.side_stream)? };
        }
        if !self.is_screened || raised.load(Relaxed) != 0 {
            context.synchronize()?;
        }
        let mut words = Words::default();
        if raised.swap(0, Relaxed) != 0 {
            // SAFETY: the record on the device starts with these words.
            unsafe {
                context.download(address, bytemuck::bytes_of_mut(&mut words))?;
                context.clear(address, size_of::<Words>())?;
            }
        }
        idle.lock().push(self.record);
        if words[0] == 0 {
            return Ok(());
        }
        let key = (!words[0] >> 8) as usize;
        let (first, checks) = &self.runs[self.runs.partition_point(|run| run.0 <= key) - 1];
        let (check, _) = &checks.all[checks.all.partition_point(|&(_, end)| first + end <= key)];
        Err(Fault::checked(check, i64::from_le_bytes(words.map(|word| word as u8))))
    }
}
