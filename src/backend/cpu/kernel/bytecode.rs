//! Translates a scalar program into calls of routines on registers, each of which holds some blocks.

use super::routine::{self, BLOCK, Mask, Operand, Routine};
use crate::backend::cpu::memory::{CACHE_LINE, slice_mut};
use crate::scalar::program::{Id, Kind, Literal, Op, Program};

/// The bytes that the registers may fill: most of a first-level cache.
const WORKING_SET: usize = 24 << 10;

/// A program as the interpreter runs it. Each of its inputs and outputs is one real value.
///
/// A run keeps the address of each value in a table. These start out as the values' registers, and
/// are pointed at an operand's own memory where that needs no copy.
pub(super) struct Bytecode {
    /// The lanes in a register.
    pub capacity: usize,
    /// The offset of each value's register. The table comes before them.
    pub registers: Vec<usize>,
    /// The bytes that the table and the registers take.
    pub bytes: usize,
    /// The value of each input, and of each output.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    /// Which values have full registers. The others are uniform, and have one block.
    pub varies: Vec<bool>,
    pub is_computed: Vec<bool>,
    literals: Vec<(usize, Literal, Kind)>,
    calls: Vec<Call>,
}

struct Call {
    routine: &'static dyn Routine,
    result: u32,
    operands: [Operand; 3],
}

#[inline(always)]
pub(super) fn lane_size(kind: Kind) -> usize {
    match kind {
        Kind::Bool => size_of::<Mask>(),
        Kind::F32 => 4,
        Kind::F64 | Kind::I64 => 8,
    }
}

impl Bytecode {
    pub fn new(program: &Program, is_uniform: impl Fn(usize) -> bool) -> Self {
        let values = program.instructions.len();
        let outputs: Vec<_> =
            program.outputs.iter().map(|output| output.parts[0].index()).collect();
        let mut is_output = vec![false; values];
        outputs.iter().for_each(|&value| is_output[value] = true);

        // An output fills its register even if it is uniform, since stores and sums read that.
        let mut varies = is_output.clone();
        let mut is_computed = vec![false; values];
        let (mut inputs, mut literals, mut calls) = (vec![0; program.inputs.len()], vec![], vec![]);
        for (value, &instruction) in program.instructions.iter().enumerate() {
            if let Op::Literal(literal) = instruction.op {
                literals.push((value, literal, instruction.kind));
            } else if let Some(input) = instruction.op.input() {
                inputs[input] = value;
                varies[value] |= !is_uniform(input);
            } else {
                (varies[value], is_computed[value]) = (true, true);
                let mut operands = [Operand::default(); 3];
                for (operand, id) in operands.iter_mut().zip(instruction.op.operands()) {
                    *operand = Operand { value: id.0, step: varies[id.index()].into() };
                }
                let routine = routine::select::<BLOCK>(program, instruction);
                calls.push(Call { routine, result: value as u32, operands });
            }
        }

        let is_temporary = |value: usize| is_computed[value] && !is_output[value];
        let (columns, width) = allocate(program, &varies, is_temporary);
        // The extra block keeps registers from lying a power of two apart.
        let capacity = (1 << (WORKING_SET / width.max(1)).clamp(256, 1024).ilog2()) + BLOCK;
        let table = (values * size_of::<usize>()).next_multiple_of(CACHE_LINE);
        let mut bytes = table + width * capacity;
        let register = |value: usize| {
            if varies[value] {
                return table + columns[value] * capacity;
            }
            let size = lane_size(program.instructions[value].kind) * BLOCK;
            bytes += size;
            bytes - size
        };
        let registers = (0..values).map(register).collect();
        Self { capacity, registers, bytes, inputs, outputs, varies, is_computed, literals, calls }
    }

    /// Makes the table at `base`, and fills the literals' registers for runs of `len` lanes.
    ///
    /// # Safety
    /// `base` is the address of `self.bytes` bytes for this run alone.
    pub unsafe fn start<'a>(&self, base: usize, len: usize) -> &'a mut [usize] {
        // SAFETY: the table and the registers are laid out in `new`.
        unsafe {
            let table = slice_mut(base, self.registers.len());
            table.iter_mut().zip(&self.registers).for_each(|(at, offset)| *at = base + offset);
            for &(value, literal, kind) in &self.literals {
                let len = if self.varies[value] { len } else { BLOCK };
                match kind {
                    Kind::F32 => slice_mut(table[value], len).fill(literal.float() as f32),
                    Kind::F64 | Kind::I64 => slice_mut(table[value], len).fill(literal.0),
                    Kind::Bool => slice_mut(table[value], len).fill(-(literal.0 as Mask)),
                }
            }
            table
        }
    }

    /// # Safety
    /// `table` was started, the inputs are loaded, and each value that varies has `blocks` blocks.
    pub unsafe fn run(&self, table: &[usize], blocks: usize) {
        for call in &self.calls {
            // SAFETY: passed on to the caller.
            unsafe { call.routine.run(table[call.result as usize], &call.operands, table, blocks) };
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
