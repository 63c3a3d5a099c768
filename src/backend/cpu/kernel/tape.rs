//! Translates a scalar program into calls of routines on registers, each of which holds a tile.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;

use super::routine::{self, BLOCK, Mask, Operand, Routine};
use super::tiling::SHORT;
use crate::backend::cpu::CPU;
use crate::backend::cpu::memory::{CACHE_LINE, prefetch, slice_mut};
use crate::cache::Cache;
use crate::scalar::program::{Id, Kind, Literal, Op, Program};
use crate::scalar::table::{Binary, Unary};

/// The total instructions that each cache keeps.
const CACHED_INSTRUCTIONS: usize = 1 << 18;

/// The bytes that a tile's values may fill: most of a first-level cache.
const WORKING_SET: usize = 24 << 10;

/// About how many cache lines a core can wait for at once.
const MAX_PREFETCHES: usize = 16;

/// For each input, whether it has one value throughout any tile.
pub(super) type Uniformity = SmallVec<[bool; 16]>;

type Variant = (Arc<Program>, Uniformity);
type Routines = Arc<[Option<&'static dyn Routine>]>;

/// A program as it runs on one tile.
///
/// A run keeps the address of each value in a table of *places*. These start out as the values'
/// registers, and are pointed at an operand's own memory for a tile that needs no copy.
pub(super) struct Tape {
    /// The most elements in a tile.
    pub capacity: usize,
    /// The offset of each value's register. One more, at the end, takes parts that nothing reads.
    pub registers: Vec<usize>,
    /// The bytes that the registers take.
    pub bytes: usize,
    /// The value of each part of each input.
    pub inputs: Vec<[usize; 2]>,
    /// Which inputs have registers of one block.
    pub uniform: Uniformity,
    /// Which values differ within a tile. Outputs count as such.
    pub varies: Vec<bool>,
    pub is_output: Vec<bool>,
    /// About how many cycles a block takes.
    pub cycles: usize,
    literals: Vec<Constant>,
    /// What depends on uniform inputs alone, and so is computed for one block.
    preamble: Vec<Call>,
    body: Vec<Call>,
}

struct Constant {
    value: usize,
    literal: Literal,
    kind: Kind,
    len: usize,
}

struct Call {
    routine: &'static dyn Routine,
    result: u32,
    operands: [Operand; 3],
}

impl Call {
    /// # Safety
    /// As for [`Routine::run`].
    unsafe fn run(&self, places: &[usize], blocks: usize) {
        // SAFETY: passed on to the caller.
        unsafe { self.routine.run(places[self.result as usize], &self.operands, places, blocks) };
    }
}

pub(super) fn lane_size(kind: Kind) -> usize {
    if kind == Kind::Bool { size_of::<Mask>() } else { kind.dtype().size() }
}

/// About how many cycles an instruction takes on a block of 4-byte lanes.
fn cycles(op: Op) -> usize {
    match op {
        Op::Literal(_) => 0,
        Op::Input { .. } => 10,
        Op::Unary(Unary::Neg | Unary::Abs, _) => 5,
        Op::Unary(..) | Op::Binary(Binary::Pow | Binary::Atan2 | Binary::Hypot, ..) => 40,
        _ => 6,
    }
}

impl Tape {
    pub fn cached(program: &Arc<Program>, uniform: Uniformity) -> Arc<Self> {
        static ROUTINES: LazyLock<Cache<Arc<Program>, Routines>> =
            LazyLock::new(|| Cache::new(CACHED_INSTRUCTIONS));
        static TAPES: LazyLock<Cache<Variant, Arc<Tape>>> =
            LazyLock::new(|| Cache::new(CACHED_INSTRUCTIONS));

        let key = (program.clone(), uniform);
        if let Some(tape) = TAPES.get(&key) {
            return tape;
        }
        let weight = program.instructions.len() + 32;
        let routines = ROUTINES.get(program).unwrap_or_else(|| {
            CPU.tally.compilations.fetch_add(1, Ordering::Relaxed);
            let select = |&instruction| routine::select(program, instruction);
            let routines: Routines = program.instructions.iter().map(select).collect();
            ROUTINES.insert(program.clone(), routines.clone(), weight);
            routines
        });
        let tape = Arc::new(Self::new(program, &routines, key.1.clone()));
        TAPES.insert(key, tape.clone(), weight);
        tape
    }

    fn new(program: &Program, routines: &Routines, mut uniform: Uniformity) -> Self {
        let values = program.instructions.len();
        let mut is_output = vec![false; values];
        let outputs = program.outputs.iter().flat_map(|output| &output.parts);
        outputs.for_each(|id| is_output[id.index()] = true);

        // An output fills its tile even if it is uniform, since that is what stores and sums read.
        let mut inputs = vec![[values; 2]; program.inputs.len()];
        for (value, instruction) in program.instructions.iter().enumerate() {
            if let Op::Input { index, part } = instruction.op {
                inputs[index as usize][usize::from(part)] = value;
                uniform[index as usize] &= !is_output[value];
            }
        }
        let mut varies = is_output.clone();
        for (value, instruction) in program.instructions.iter().enumerate() {
            varies[value] |= match instruction.op {
                Op::Input { index, .. } => !uniform[index as usize],
                op => op.operands().iter().any(|id| varies[id.index()]),
            };
        }

        let is_temporary = |value: usize| routines[value].is_some() && !is_output[value];
        let (columns, width) = allocate(program, &varies, is_temporary);
        // The extra block keeps registers from lying a power of two apart, and lets a tile take
        // the one further bin of a real FFT.
        let capacity = (WORKING_SET / width.max(1)).clamp(2 * SHORT, 1024);
        let capacity = (1 << capacity.ilog2()) + BLOCK;
        let mut bytes = width * capacity;
        let mut reserve = |size: usize| {
            bytes += size;
            bytes - size
        };
        let size = |value: usize| lane_size(program.instructions[value].kind);
        let mut registers: Vec<usize> = (0..values)
            .map(|value| match varies[value] {
                true => columns[value] * capacity,
                false => reserve(size(value) * BLOCK),
            })
            .collect();
        registers.push(reserve(size_of::<f64>() * capacity));

        let (mut literals, mut preamble, mut body, mut total) = (vec![], vec![], vec![], 0);
        for (value, instruction) in program.instructions.iter().enumerate() {
            if let Op::Literal(literal) = instruction.op {
                let len = if varies[value] { capacity } else { BLOCK };
                literals.push(Constant { value, literal, kind: instruction.kind, len });
            }
            if let Some(routine) = routines[value] {
                let mut operands = [Operand::default(); 3];
                for (operand, id) in operands.iter_mut().zip(instruction.op.operands()) {
                    *operand = Operand { value: id.0, step: varies[id.index()].into() };
                }
                let calls = if varies[value] { &mut body } else { &mut preamble };
                calls.push(Call { routine, result: value as u32, operands });
            }
            total += if varies[value] { cycles(instruction.op) * size(value) / 4 } else { 0 };
        }
        let cycles = total + 8 * program.outputs.len();
        Self {
            capacity,
            registers,
            bytes,
            inputs,
            uniform,
            varies,
            is_output,
            cycles,
            literals,
            preamble,
            body,
        }
    }

    /// Points `places` at the registers that start at `base`, and fills those of the literals.
    ///
    /// # Safety
    /// `base` is the address of `self.bytes` bytes for this run alone.
    pub unsafe fn start(&self, places: &mut [usize], base: usize) {
        places.iter_mut().zip(&self.registers).for_each(|(place, offset)| *place = base + offset);
        for &Constant { value, literal, kind, len } in &self.literals {
            // SAFETY: the literal's register holds `len` lanes.
            unsafe {
                match kind {
                    Kind::F32 => slice_mut(places[value], len).fill(literal.float() as f32),
                    Kind::F64 | Kind::I64 => slice_mut(places[value], len).fill(literal.0),
                    Kind::Bool => slice_mut(places[value], len).fill(-(literal.0 as Mask)),
                }
            }
        }
    }

    /// The values that are computed for each element, in order.
    pub fn body(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.body.iter().map(|call| call.result as usize)
    }

    /// Computes the uniform values.
    ///
    /// # Safety
    /// `places` was started, and the uniform inputs are loaded.
    pub unsafe fn refresh(&self, places: &[usize]) {
        // SAFETY: passed on to the caller.
        self.preamble.iter().for_each(|call| unsafe { call.run(places, 1) });
    }

    /// Computes a tile of `len` elements.
    ///
    /// Meanwhile it fetches the `upcoming` memory, a little after each call. Otherwise memory
    /// would be idle while a tile is computed, and the processor while the next one arrives.
    ///
    /// # Safety
    /// `places` was refreshed, the inputs are loaded, and each place holds `len` in whole blocks.
    pub unsafe fn run(&self, places: &[usize], len: usize, upcoming: &[Range<usize>]) {
        let bytes: usize = upcoming.iter().map(Range::len).sum();
        let share = (bytes / CACHE_LINE).div_ceil(self.body.len().max(1)).min(MAX_PREFETCHES);
        let mut lines = upcoming.iter().flat_map(|range| range.clone().step_by(CACHE_LINE));
        for call in &self.body {
            lines.by_ref().take(share).for_each(prefetch);
            // SAFETY: passed on to the caller.
            unsafe { call.run(places, len.div_ceil(BLOCK)) };
        }
    }
}

/// Gives each varying value a register, as an offset in bytes for each element of a tile, and
/// returns their total. Temporaries hand theirs on once they are dead.
fn allocate(
    program: &Program,
    varies: &[bool],
    is_temporary: impl Fn(usize) -> bool,
) -> (Vec<usize>, usize) {
    let mut last_use = vec![0; varies.len()];
    for (value, instruction) in program.instructions.iter().enumerate() {
        instruction.op.operands().iter().for_each(|id| last_use[id.index()] = value);
    }
    let is_wide = |id: Id| usize::from(lane_size(program.kind(id)) == 8);
    let (mut columns, mut width) = (vec![0; varies.len()], 0);
    let mut free = [vec![], vec![]];
    for (value, instruction) in program.instructions.iter().enumerate().filter(|x| varies[x.0]) {
        for id in instruction.op.operands() {
            let operand = id.index();
            if varies[operand] && is_temporary(operand) && last_use[operand] == value {
                last_use[operand] = 0;
                free[is_wide(id)].push(columns[operand]);
            }
        }
        let reused = is_temporary(value).then(|| free[is_wide(Id(value as u32))].pop()).flatten();
        columns[value] = reused.unwrap_or_else(|| {
            width += lane_size(instruction.kind);
            width - lane_size(instruction.kind)
        });
    }
    (columns, width)
}
