//! Compiles a tape's body to one x86-64 loop, whose values stay in vector registers.
//!
//! The program is traced through the interpreter's own formulas, so both give the same numbers.
//! The loop covers the common case only: it takes a chain product for a plain one, and gives up on
//! a tile where that, or a partial formula, yields NaN. The interpreter runs such tiles, programs
//! that hold an instruction with no formula, and everything on other processors.

mod allocate;
mod encode;
#[cfg(test)]
mod tests;
mod trace;

use std::sync::{Arc, LazyLock};

use memmap2::{Mmap, MmapMut};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::routine::BLOCK;
use super::tape::{Tape, Uniformity};
use crate::cache::Cache;
use crate::scalar::program::Program;

/// The total bytes of code that are kept.
const CACHED_BYTES: usize = 16 << 20;
const PAGE: usize = 4096;

/// The bytes in an element of each operand whose next tile is fetched during this one.
pub(super) type Fetches = SmallVec<[usize; 12]>;

/// The vectors that code is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "nothing is compiled there"))]
enum Vectors {
    Avx2,
    Avx512,
}

impl Vectors {
    fn available() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        {
            let level = crate::backend::cpu::level();
            level.as_avx512().map(|_| Self::Avx512).or(level.as_avx2().map(|_| Self::Avx2))
        }
        #[cfg(not(target_arch = "x86_64"))]
        None
    }

    fn bytes(self) -> usize {
        if self == Self::Avx512 { 64 } else { 32 }
    }

    fn registers(self) -> usize {
        if self == Self::Avx512 { 32 } else { 16 }
    }
}

/// Bounds the time that one plan spends on compiling. It never looks at what is cached, so that a
/// plan always runs the same way.
#[derive(Default)]
pub(in crate::backend::cpu) struct Budget {
    chosen: FxHashSet<Arc<Program>>,
    spent: usize,
}

impl Budget {
    /// In instructions: about 20 milliseconds' worth.
    const LIMIT: usize = 8192;

    /// Whether to compile `program` for a kernel of this many elements.
    pub(super) fn allows(&mut self, program: &Arc<Program>, elements: usize) -> bool {
        match elements {
            ..512 => false,
            // One run pays for it.
            131_072.. => true,
            _ if self.spent >= Self::LIMIT => self.chosen.contains(program),
            _ => {
                if self.chosen.insert(program.clone()) {
                    self.spent += program.instructions.len() + 32;
                }
                true
            }
        }
    }
}

/// A compiled loop.
pub(super) struct Native {
    /// The constants, and then the code.
    memory: Mmap,
    entry: usize,
    /// The bytes in a lane.
    lane: usize,
    /// The bytes of scratch that it needs for values that outnumber the registers.
    pub spill_bytes: usize,
}

impl Native {
    pub fn cached(program: &Arc<Program>, tape: &Tape, fetches: Fetches) -> Option<Arc<Self>> {
        type Key = (Arc<Program>, Uniformity, Fetches, Vectors);
        static LOOPS: LazyLock<Cache<Key, Option<Arc<Native>>>> =
            LazyLock::new(|| Cache::new(CACHED_BYTES));

        let key = (program.clone(), tape.uniform.clone(), fetches, Vectors::available()?);
        LOOPS.get(&key).unwrap_or_else(|| {
            let native = Self::new(program, tape, &key.2, key.3).map(Arc::new);
            let code = native.as_ref().map_or(0, |native| native.memory.len());
            let weight = code + size_of_val(&program.instructions[..]) + PAGE;
            LOOPS.insert(key, native.clone(), weight);
            native
        })
    }

    fn new(program: &Program, tape: &Tape, fetches: &[usize], vectors: Vectors) -> Option<Self> {
        let trace = trace::trace(program, tape)?;
        // Several vectors go through the loop side by side, to hide each other's latency, unless
        // too few registers would be left for each.
        let allocate = |ways: usize| (ways, allocate::allocate(&trace, vectors.registers() / ways));
        let (ways, body) = [4, 2]
            .into_iter()
            .map(allocate)
            .find(|(_, body)| body.spills <= trace.nodes.len() / 12)
            .unwrap_or_else(|| allocate(1));
        let (code, entry) = encode::assemble(&trace, &body.actions, ways, fetches, vectors);
        let mut memory = MmapMut::map_anon(code.len()).ok()?;
        memory.copy_from_slice(&code);
        let spill_bytes = body.spills * ways * vectors.bytes();
        Some(Self { memory: memory.make_exec().ok()?, entry, lane: trace.lane, spill_bytes })
    }

    /// Computes a tile of `len` elements as [`Tape::run`] does, or gives up and returns `false`.
    ///
    /// # Safety
    /// As for [`Tape::run`], where `places` was started at `registers`. No output lies over an
    /// input, `spills` holds `self.spill_bytes`, and `upcoming` has an address for each fetch.
    pub unsafe fn run(
        &self,
        places: &[usize],
        registers: usize,
        spills: usize,
        len: usize,
        upcoming: &[usize],
    ) -> bool {
        #[cfg(target_arch = "x86_64")]
        type Entry = unsafe extern "sysv64" fn(usize, usize, usize, usize, usize, usize) -> bool;
        #[cfg(not(target_arch = "x86_64"))]
        type Entry = unsafe fn(usize, usize, usize, usize, usize, usize) -> bool;

        let (places, upcoming) = (places.as_ptr() as usize, upcoming.as_ptr() as usize);
        let (constants, bytes) = (self.memory.as_ptr(), len.next_multiple_of(BLOCK) * self.lane);
        // SAFETY: `assemble` put a function with these arguments at `entry`, for this processor.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(constants.add(self.entry));
            entry(places, registers, upcoming, bytes, constants as usize, spills)
        }
    }
}
