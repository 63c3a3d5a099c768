//! Compiles a stage to one x86-64 loop, whose values and sums stay in vector registers.
//!
//! The program is traced through the interpreter's own formulas, so both give the same numbers.
//! The loop covers the common case only: it takes a chain product for a plain one, and gives up on
//! a tile where that, or a partial formula, yields NaN. The interpreter runs such tiles, the
//! instructions that have no formula, and everything on other processors.

mod allocate;
mod assemble;
mod encode;
mod straight;
#[cfg(test)]
mod tests;
mod trace;

use std::cmp::Reverse;
use std::sync::{Arc, LazyLock};

use memmap2::{Mmap, MmapMut};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use self::allocate::{Action, Location, allocate};
use self::assemble::Loop;
pub(super) use self::straight::Straight;
pub(super) use self::trace::precision;
use self::trace::{Address, Node, Trace};
use super::stage::{Emit, Feed, Fetch, Stage};
use super::tiling::Place;
use crate::cache::Cache;
use crate::plan::Kernel;
use crate::scalar::program::{Instruction, Kind, Program};
use crate::shape::count;

/// The total bytes of code that are kept.
const CACHED_BYTES: usize = 16 << 20;
const PAGE: usize = 4096;

/// The most terms that a lane sums in its own precision, before its sum is widened.
pub(super) const MAX_TERMS: usize = 64;

/// The vectors that code is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "nothing is compiled there"))]
enum Vectors {
    Avx2,
    Avx512,
}

impl Vectors {
    fn available() -> Option<Self> {
        // CI runs the tests this way too, as processors without the emitter would.
        if cfg!(debug_assertions) && std::env::var_os("DUALCAST_TEST_INTERPRET").is_some() {
            return None;
        }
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
pub(in crate::backend::cpu) struct Budget<'a> {
    chosen: FxHashSet<&'a Program>,
}

impl<'a> Budget<'a> {
    /// In instructions: about 20 milliseconds' worth.
    const LIMIT: usize = 16_384;
    /// The fewest positions that are worth a compiled loop, and those at which one run pays for it.
    const SMALL: usize = 512;
    const LARGE: usize = 1 << 17;

    /// Chooses among a plan's programs, those with the most positions first.
    pub fn new(kernels: impl Iterator<Item = &'a Kernel>) -> Self {
        let mut programs: FxHashMap<&Program, (Reverse<usize>, usize)> = FxHashMap::default();
        for (number, kernel) in kernels.enumerate().filter(|x| count(&x.1.dims) >= Self::SMALL) {
            let (Reverse(positions), _) =
                programs.entry(&kernel.program).or_insert((Reverse(0), number));
            *positions = positions.saturating_add(count(&kernel.dims));
        }
        let mut programs: Vec<_> = programs.into_iter().collect();
        programs.sort_unstable_by_key(|&(_, rank)| rank);
        let mut spent = 0;
        programs.retain(|&(program, (Reverse(positions), _))| {
            let is_chosen = spent < Self::LIMIT || positions >= Self::LARGE;
            spent += program.instructions.len() + 32;
            is_chosen
        });
        Self { chosen: programs.into_iter().map(|(program, _)| program).collect() }
    }

    pub(super) fn allows(&self, kernel: &Kernel) -> bool {
        Vectors::available().is_some()
            && count(&kernel.dims) >= Self::SMALL
            && self.chosen.contains(&*kernel.program)
    }
}

/// The precision of most of a program's arithmetic, if it has any floats.
pub(super) fn usual_float(program: &Program) -> Option<Kind> {
    let floats = program.instructions.iter().filter(|x| x.kind.is_float());
    let weight = |x: &Instruction| if x.op.operands().is_empty() { 1 } else { 2 };
    let lead = |x: &Instruction| if x.kind == Kind::F32 { weight(x) } else { -weight(x) };
    let lead: isize = floats.map(lead).reduce(|a, b| a + b)?;
    Some(if lead >= 0 { Kind::F32 } else { Kind::F64 })
}

/// A compiled loop.
pub(super) struct Native {
    /// The constants, and then the code.
    memory: Mmap,
    entry: usize,
    /// The bytes in a lane.
    lane: usize,
    /// The lanes in a vector, and so the fewest in a line.
    pub min_width: usize,
    /// The most lanes in a line, if the loop sums along it.
    pub max_folded_width: usize,
    pub scratch_bytes: usize,
    /// Whether a NaN in a sum means that the loop has given up.
    pub trusts_sums: bool,
}

/// All that a loop's code depends on.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    program: Arc<Program>,
    feeds: Vec<Feed>,
    emits: Vec<Emit>,
    /// The bytes in an element of each operand that is fetched ahead.
    fetches: SmallVec<[usize; 4]>,
    most_ways: usize,
    vectors: Vectors,
}

impl Native {
    /// For lines of about `width` lanes.
    pub fn cached(stage: &Stage, width: usize, fetches: &[Fetch]) -> Option<Arc<Self>> {
        static LOOPS: LazyLock<Cache<Key, Option<Arc<Native>>>> =
            LazyLock::new(|| Cache::new(CACHED_BYTES));

        let (float, vectors) = (stage.precision?, Vectors::available()?);
        let key = Key {
            program: stage.program.clone(),
            feeds: stage.inputs.iter().map(|input| input.feed).collect(),
            emits: stage.outputs.iter().map(|output| output.emit).collect(),
            fetches: fetches.iter().map(|fetch| fetch.size).collect(),
            most_ways: 1
                << (width * float.dtype().size() / vectors.bytes()).checked_ilog2()?.min(2),
            vectors,
        };
        LOOPS.get(&key).unwrap_or_else(|| {
            let trace = trace::trace(&stage.program, &key.feeds, &key.emits, float);
            let native = Self::new(stage, &trace, &key).map(Arc::new);
            let code = native.as_ref().map_or(0, |native| native.memory.len());
            let weight = code + size_of_val(&stage.program.instructions[..]) + PAGE;
            LOOPS.insert(key, native.clone(), weight);
            native
        })
    }

    fn new(stage: &Stage, trace: &Trace, key: &Key) -> Option<Self> {
        let vectors = key.vectors;
        let with_ways = |ways: usize| {
            let registers = vectors.registers() / ways;
            let pinned = trace.accumulators.len().min((registers - 4) / 2);
            Loop { trace, body: allocate(trace, registers - pinned), vectors, ways, pinned }
        };
        // Several vectors go through the loop side by side, to hide each other's latency, unless
        // their spills would cost more.
        let latency = latency(trace);
        let mut best = with_ways(key.most_ways);
        while best.ways > 1 && best.body.spills > 0 {
            let fewer = with_ways(best.ways / 2);
            if fewer.cycles(latency) >= best.cycles(latency) {
                break;
            }
            best = fewer;
        }
        let (code, entry) = best.assemble(stage, &key.fetches);

        let min_width = vectors.bytes() / trace.lane;
        Some(Self {
            memory: executable(&code)?,
            entry,
            lane: trace.lane,
            min_width,
            max_folded_width: MAX_TERMS * best.ways * min_width,
            scratch_bytes: best.scratch_bytes(),
            trusts_sums: trace.trusts_sums,
        })
    }

    /// Computes `lines` lines of `width` lanes, or gives up and returns `false`.
    ///
    /// `arguments` has the places of the inputs, the outputs and the fetches, and is left spoilt. A
    /// fold that keeps the lanes goes on from the partial results in its place, which have the
    /// lanes' precision and fill whole vectors: the last has those of the line's last vector. Any
    /// other fold writes one `f64` for each line.
    ///
    /// # Safety
    /// The places hold the extent, which is at least `self.min_width` wide. No output lies over an
    /// input, and `scratch` holds `self.scratch_bytes`.
    pub unsafe fn run(
        &self,
        arguments: &mut [Place],
        scratch: usize,
        [width, lines]: [usize; 2],
    ) -> bool {
        #[cfg(target_arch = "x86_64")]
        type Entry = unsafe extern "sysv64" fn(*mut Place, usize, usize, usize, *const u8) -> bool;
        #[cfg(not(target_arch = "x86_64"))]
        type Entry = unsafe fn(*mut Place, usize, usize, usize, *const u8) -> bool;

        let constants = self.memory.as_ptr();
        // SAFETY: `assemble` put a function with these arguments at `entry`, for this processor.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(constants.add(self.entry));
            entry(arguments.as_mut_ptr(), scratch, width * self.lane, lines, constants)
        }
    }
}

/// `None` where the system forbids new code.
fn executable(code: &[u8]) -> Option<Mmap> {
    let mut memory = MmapMut::map_anon(code.len()).ok()?;
    memory.copy_from_slice(code);
    memory.make_exec().ok()
}

/// The cycles along a trace's longest chain of instructions.
fn latency(trace: &Trace) -> usize {
    let mut ready: Vec<usize> = Vec::with_capacity(trace.nodes.len());
    for node in &trace.nodes {
        ready.push(match node {
            Node::Compute(_, operands) => operands.iter().map(|&x| ready[x] + 4).max().unwrap_or(0),
            _ => 0,
        });
    }
    ready.into_iter().max().unwrap_or(0)
}

impl Loop<'_> {
    /// About how many quarters of a cycle a vector takes.
    fn cycles(&self, latency: usize) -> usize {
        /// The instructions within which a processor finds work that can overlap.
        const WINDOW: usize = 100;
        let cost = |action: &Action| match action {
            Action::Store { to: Address::Spill(_), .. } | Action::Compute { .. } => 2,
            Action::Move { from: Location::Register(_), .. } => 0,
            Action::Store { .. } | Action::Move { .. } => 1,
        };
        let overlapping = self.ways + WINDOW / self.body.actions.len();
        self.body.actions.iter().map(cost).sum::<usize>() + 2 * latency / overlapping
    }
}
