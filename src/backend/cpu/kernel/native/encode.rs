//! Turns a loop's actions into x86-64 machine code.
//!
//! The function takes the places in `rdi`, the tape's registers in `rsi`, the upcoming tiles in
//! `rdx`, the bytes in a tile in `rcx`, the constants in `r8` and room for spills in `r9`. `r10`
//! counts the bytes that are done, and `rax` points into a tile. It never touches the stack.

use super::Vectors;
use super::allocate::{Action, Location};
use super::trace::{Code, Home, Trace};
use crate::backend::cpu::memory::CACHE_LINE;
use crate::scalar::real::Compare;

const RAX: usize = 0;
const RSI: usize = 6;
const R8: usize = 8;
const R9: usize = 9;

/// The mask register that AVX-512 compares into.
const K1: usize = 1;

/// An opcode's legacy prefix (none, 66, F3) and its map (0F, 0F38, 0F3A), as VEX numbers them, and
/// its last byte.
#[derive(Clone, Copy, PartialEq)]
struct Opcode(u8, u8, u8);

/// `vblendvps` and `vtestps`. Both halves of a wide truth agree, so these serve either precision.
const BLEND: Opcode = Opcode(1, 3, 0x4A);
const TEST: Opcode = Opcode(1, 2, 0x0E);

/// `vfmadd213`, the one VEX instruction here that takes its precision from the `W` bit.
const FMA: Opcode = Opcode(1, 2, 0xA8);

/// An instruction's last operand.
#[derive(Clone, Copy)]
enum Operand {
    Register(usize),
    /// A general register, and an offset from it.
    Memory(usize, usize),
}

/// The constants and the code, and the offset of the function in them. Each pass through its main
/// loop takes `ways` vectors, and a second loop takes those that remain.
pub(super) fn assemble(
    trace: &Trace,
    actions: &[Action],
    ways: usize,
    fetches: &[usize],
    vectors: Vectors,
) -> (Vec<u8>, usize) {
    let mut code = Vec::new();
    for bits in &trace.constants {
        code.extend(bits.to_le_bytes()[..trace.lane].iter().cycle().take(vectors.bytes()));
    }
    let give_up = code.len();
    let mut assembler = Assembler { code, vectors, lane: trace.lane, ways, give_up };
    assembler.leave(false);
    let entry = assembler.code.len();
    assembler.bytes(&[0x45, 0x31, 0xD2]); // xor r10d, r10d
    assembler.repeat(actions, fetches);
    if ways > 1 {
        assembler.ways = 1;
        assembler.repeat(actions, &[]);
    }
    assembler.leave(true);
    (assembler.code, entry)
}

struct Assembler {
    code: Vec<u8>,
    vectors: Vectors,
    lane: usize,
    ways: usize,
    /// The offset of the code that returns `false`.
    give_up: usize,
}

impl Assembler {
    fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    /// An instruction that ends in a 32-bit number.
    fn with_number(&mut self, bytes: &[u8], number: usize) {
        self.bytes(bytes);
        self.bytes(&(number as u32).to_le_bytes());
    }

    fn jump(&mut self, opcode: &[u8], target: usize) {
        self.with_number(opcode, target.wrapping_sub(self.code.len() + opcode.len() + 4));
    }

    fn leave(&mut self, result: bool) {
        self.with_number(&[0xB8], result.into()); // mov eax, result
        self.bytes(&[0xC5, 0xF8, 0x77, 0xC3]); // vzeroupper; ret
    }

    /// A loop that runs while `self.ways` vectors remain.
    fn repeat(&mut self, actions: &[Action], fetches: &[usize]) {
        let (top, step) = (self.code.len(), self.ways * self.vectors.bytes());
        self.with_number(&[0x49, 0x8D, 0x82], step); // lea rax, [r10 + step]
        self.bytes(&[0x48, 0x39, 0xC8]); // cmp rax, rcx
        self.with_number(&[0x0F, 0x87], 0); // ja end
        let start = self.code.len();
        // Fetches are spread over the body, since a burst of them would stall it.
        let mut pending = fetches.iter().enumerate().peekable();
        for (position, &action) in actions.iter().enumerate() {
            let is_due =
                |(index, _): &(usize, _)| index * actions.len() / fetches.len() <= position;
            while let Some((index, size)) = pending.next_if(is_due) {
                self.fetch(index, size / self.lane, step);
            }
            self.action(action);
        }
        self.with_number(&[0x49, 0x81, 0xC2], step); // add r10, step
        self.jump(&[0xE9], top); // jmp top
        let distance = (self.code.len() - start) as u32;
        self.code[start - 4..start].copy_from_slice(&distance.to_le_bytes());
    }

    /// Fetches this pass's part of an upcoming tile, each of whose elements has `lanes` lanes.
    fn fetch(&mut self, index: usize, lanes: usize, step: usize) {
        self.with_number(&[0x48, 0x8B, 0x82], index * 8); // mov rax, [rdx + 8·index]
        (0..lanes).for_each(|_| self.bytes(&[0x4C, 0x01, 0xD0])); // add rax, r10
        for offset in (0..lanes * step).step_by(CACHE_LINE) {
            self.with_number(&[0x0F, 0x18, 0x90], offset); // prefetcht1 [rax + offset]
        }
    }

    /// Carries out `action` for each way, in that way's own registers.
    fn action(&mut self, action: Action) {
        let location = match action {
            Action::Move { from, .. } => from,
            Action::Store { to, .. } => Location::Memory(to),
            Action::Compute { b, .. } => b,
        };
        if let Location::Memory(Home::Tile(place)) = location {
            self.with_number(&[0x48, 0x8B, 0x87], place * 8); // mov rax, [rdi + 8·place]
            self.bytes(&[0x4C, 0x01, 0xD0]); // add rax, r10
        }
        let (ways, size) = (self.ways, self.vectors.bytes());
        for way in 0..ways {
            let own = |register: usize| register * ways + way;
            let operand = match location {
                Location::Register(register) => Operand::Register(own(register)),
                Location::Memory(Home::Constant(index)) => Operand::Memory(R8, index * size),
                Location::Memory(Home::Uniform(offset)) => Operand::Memory(RSI, offset),
                Location::Memory(Home::Tile(_)) => Operand::Memory(RAX, way * size),
                Location::Memory(Home::Spill(index)) => Operand::Memory(R9, own(index) * size),
            };
            match action {
                Action::Move { to, .. } => self.vector(self.float(0x10), own(to), 0, operand),
                Action::Store { from, .. } => self.vector(self.float(0x11), own(from), 0, operand),
                Action::Compute { code, to, a, .. } => self.compute(code, own(to), own(a), operand),
            }
        }
    }

    /// The `ps` or `pd` form of a basic float instruction.
    fn float(&self, byte: u8) -> Opcode {
        Opcode(u8::from(self.lane == 8), 1, byte)
    }

    fn compute(&mut self, code: Code, to: usize, a: usize, b: Operand) {
        let (is_evex, wide) = (self.vectors == Vectors::Avx512, u8::from(self.lane == 8));
        let integer = |single, double| Opcode(1, 1, if wide == 1 { double } else { single });
        let truth = if is_evex { K1 } else { to };
        let (opcode, [first, second], immediate) = match code {
            Code::Add => (self.float(0x58), [to, a], None),
            Code::Sub => (self.float(0x5C), [to, a], None),
            Code::Mul => (self.float(0x59), [to, a], None),
            Code::Div => (self.float(0x5E), [to, a], None),
            Code::Min => (self.float(0x5D), [to, a], None),
            Code::Max => (self.float(0x5F), [to, a], None),
            Code::And => (self.float(0x54), [to, a], None),
            Code::Or => (self.float(0x56), [to, a], None),
            Code::Xor => (self.float(0x57), [to, a], None),
            Code::Sqrt => (self.float(0x51), [to, 0], None),
            // vround or vrndscale: downwards, with no exception.
            Code::Floor => (Opcode(1, 3, 0x08 + wide), [to, 0], Some(9)),
            Code::AddBits => (integer(0xFE, 0xD4), [to, a], None),
            Code::SubBits => (integer(0xFA, 0xFB), [to, a], None),
            // A shift's first field is part of its opcode.
            Code::ShiftLeft(by) => (integer(0x72, 0x73), [6, to], Some(by)),
            Code::ShiftRight(by) => (integer(0x72, 0x73), [2, to], Some(by)),
            Code::MulAdd => (FMA, [to, a], None),
            // vpternlog with the truth table of a choice, or vblendv.
            Code::Select if is_evex => (Opcode(1, 3, 0x25), [to, a], Some(0xAC)),
            Code::Select => (BLEND, [to, a], Some((to as u8) << 4)),
            Code::Compare(Compare::Eq) => (self.float(0xC2), [truth, a], Some(0)),
            Code::Compare(Compare::Lt) => (self.float(0xC2), [truth, a], Some(1)),
            Code::Compare(Compare::Le) => (self.float(0xC2), [truth, a], Some(2)),
            Code::Check => (self.float(0xC2), [truth, a], Some(3)), // unordered
            Code::Compare(Compare::Ne) => (self.float(0xC2), [truth, a], Some(4)),
        };
        self.vector(opcode, first, second, b);
        self.code.extend(immediate);
        match code {
            Code::Compare(_) if is_evex => {
                self.vector(Opcode(2, 2, 0x38), to, 0, Operand::Register(K1)); // vpmovm2d or q
            }
            Code::Check => {
                match is_evex {
                    true => self.bytes(&[0xC5, 0xF8, 0x98, 0xC9]), // kortestw k1, k1
                    false => self.vector(TEST, to, 0, Operand::Register(to)),
                }
                self.jump(&[0x0F, 0x85], self.give_up); // jnz
            }
            _ => {}
        }
    }

    /// One VEX or EVEX instruction on whole vectors, with its `reg`, `vvvv` and `r/m` fields.
    fn vector(&mut self, opcode: Opcode, reg: usize, vvvv: usize, rm: Operand) {
        let Opcode(prefix, map, byte) = opcode;
        let (Operand::Register(base) | Operand::Memory(base, _)) = rm;
        let inverted = |number: usize, bit: u8| !(number >> bit) as u8 & 1;
        let high = inverted(reg, 3) << 7 | inverted(base, 4) << 6 | inverted(base, 3) << 5 | map;
        let wide = self.lane == 8 && (self.vectors == Vectors::Avx512 || opcode == FMA);
        let middle = u8::from(wide) << 7 | (!vvvv as u8 & 15) << 3 | 4 | prefix;
        match self.vectors {
            Vectors::Avx2 => self.bytes(&[0xC4, high, middle]),
            Vectors::Avx512 => {
                let last = 0x40 | inverted(vvvv, 4) << 3;
                self.bytes(&[0x62, high | inverted(reg, 4) << 4, middle, last]);
            }
        }
        let fields = ((reg & 7) << 3 | base & 7) as u8;
        match rm {
            Operand::Register(_) => self.bytes(&[byte, 0xC0 | fields]),
            Operand::Memory(_, offset) => self.with_number(&[byte, 0x80 | fields], offset),
        }
    }
}
