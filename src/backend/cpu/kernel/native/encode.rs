//! Spells x86-64 instructions, in VEX for AVX2 and in EVEX for AVX-512.

use super::Vectors;
use super::trace::Code;
use crate::scalar::real::Compare;

/// The mask register that AVX-512 compares into.
const K1: usize = 1;

/// An opcode's legacy prefix (none, 66, F3) and its map (0F, 0F38, 0F3A), as VEX numbers them, and
/// its last byte.
#[derive(Clone, Copy, PartialEq)]
struct Opcode(u8, u8, u8);

/// `vblendvps` and `vtestps`. Both halves of a wide truth agree, so these serve either precision.
const BLEND: Opcode = Opcode(1, 3, 0x4A);
const TEST: Opcode = Opcode(1, 2, 0x0E);

/// `vfmadd213`, `vfmadd231` and `vpermpd`, the only VEX instructions here that take their precision from the `W` bit.
const FMA: Opcode = Opcode(1, 2, 0xA8);
const FMA_INTO: Opcode = Opcode(1, 2, 0xB8);
const GATHER_HALVES: Opcode = Opcode(1, 3, 0x01);

/// `vpmovsxdq`, whose operand is half a vector.
const WIDEN: Opcode = Opcode(1, 2, 0x25);

/// An instruction's last operand.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(usize),
    /// A general register other than `rsp` and `r12`, and an offset from it.
    Memory(usize, usize),
}

/// Machine code, for vectors of `width` bytes whose lanes have `lane` bytes.
pub(super) struct Encoder {
    pub code: Vec<u8>,
    pub vectors: Vectors,
    pub width: usize,
    pub lane: usize,
    /// The offset that a failed [`Code::Check`] jumps to.
    pub give_up: usize,
}

impl Encoder {
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    /// An instruction that ends in a 32-bit number.
    pub fn with_number(&mut self, bytes: &[u8], number: usize) {
        self.bytes(bytes);
        self.bytes(&(number as u32).to_le_bytes());
    }

    pub fn jump(&mut self, opcode: &[u8], target: usize) {
        self.with_number(opcode, target.wrapping_sub(self.code.len() + opcode.len() + 4));
    }

    /// A jump forwards. Returns what [`Self::land`] needs.
    pub fn leap(&mut self, opcode: &[u8]) -> usize {
        self.with_number(opcode, 0);
        self.code.len()
    }

    /// Makes a leap end here.
    pub fn land(&mut self, leap: usize) {
        let distance = (self.code.len() - leap) as u32;
        self.code[leap - 4..leap].copy_from_slice(&distance.to_le_bytes());
    }

    pub fn load(&mut self, to: usize, from: Operand) {
        self.vector(self.float(0x10), to, 0, from);
    }

    pub fn store(&mut self, to: Operand, from: usize) {
        self.vector(self.float(0x11), from, 0, to);
    }

    /// Stores the low half of a register.
    pub fn store_half(&mut self, to: Operand, from: usize) {
        self.sized(self.float(0x11), [from, 0], to, self.width / 2, self.lane == 8);
    }

    /// Fills a register with the `size` bytes in memory at `from`.
    pub fn broadcast(&mut self, to: usize, from: usize, size: usize) {
        let (opcode, bytes) = (Opcode(1, 2, 0x17 + size as u8 / 4), self.width);
        self.sized(opcode, [to, 0], Operand::Memory(from, 0), bytes, size == 8);
    }

    /// Joins all the lanes of register 0 by `code`, and stores the result as an `f64` at `rax`.
    pub fn collapse(&mut self, code: Code) {
        // Each shuffle swaps neighbouring groups of lanes: vshuff32x4 or vperm2f128, then vshufps or pd.
        let halves: &[_] = match self.vectors {
            Vectors::Avx512 => &[(Opcode(1, 3, 0x23), 0x4E), (Opcode(1, 3, 0x23), 0xB1)],
            Vectors::Avx2 => &[(Opcode(1, 3, 0x06), 1)],
        };
        let within: &[u8] = if self.lane == 8 { &[0x55] } else { &[0x4E, 0xB1] };
        let shuffle = self.float(0xC6);
        for (opcode, order) in halves.iter().copied().chain(within.iter().map(|&x| (shuffle, x))) {
            self.vector(opcode, 1, 0, Operand::Register(0));
            self.code.push(order);
            self.compute(code, 0, 0, Operand::Register(1));
        }
        if self.lane == 4 {
            self.bytes(&[0xC5, 0xFA, 0x5A, 0xC0]); // vcvtss2sd xmm0, xmm0, xmm0
        }
        self.bytes(&[0xC5, 0xFB, 0x11, 0x00]); // vmovsd [rax], xmm0
    }

    /// The `ps` or `pd` form of a basic float instruction.
    fn float(&self, byte: u8) -> Opcode {
        Opcode(u8::from(self.lane == 8), 1, byte)
    }

    pub fn compute(&mut self, code: Code, to: usize, a: usize, b: Operand) {
        let (is_evex, wide) = (self.vectors == Vectors::Avx512, u8::from(self.lane == 8));
        let integer = |single, double| Opcode(1, 1, if wide == 1 { double } else { single });
        let truth = if is_evex { K1 } else { to };
        let (opcode, [first, second], immediate) = match code {
            Code::Add | Code::Accumulate => (self.float(0x58), [to, a], None),
            Code::Sub => (self.float(0x5C), [to, a], None),
            Code::Mul => (self.float(0x59), [to, a], None),
            Code::Div => (self.float(0x5E), [to, a], None),
            Code::Min => (self.float(0x5D), [to, a], None),
            Code::Max => (self.float(0x5F), [to, a], None),
            Code::And => (self.float(0x54), [to, a], None),
            Code::AndNot => (self.float(0x55), [to, a], None),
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
            Code::Widen => (WIDEN, [to, 0], None),
            // vpmovqd, whose operands are the other way round.
            Code::Narrow if is_evex => {
                let (opcode, to) = (Opcode(2, 2, 0x35), Operand::Register(to));
                return self.sized(opcode, [a, 0], to, self.width, false);
            }
            // vshufps takes every other mask, and vpermpd brings them together.
            Code::Narrow => {
                self.vector(Opcode(0, 1, 0xC6), to, a, b);
                self.code.push(0x88);
                self.vector(GATHER_HALVES, to, 0, Operand::Register(to));
                return self.code.push(0x08);
            }
            Code::MulAdd => (FMA, [to, a], None),
            Code::AddProduct => (FMA_INTO, [to, a], None),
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

    /// One instruction on whole vectors, with its `reg`, `vvvv` and `r/m` fields.
    fn vector(&mut self, opcode: Opcode, reg: usize, vvvv: usize, rm: Operand) {
        self.sized(opcode, [reg, vvvv], rm, self.width, self.lane == 8 && opcode != WIDEN);
    }

    /// The same, on vectors of `bytes` bytes whose lanes may be wide.
    fn sized(
        &mut self,
        opcode: Opcode,
        [reg, vvvv]: [usize; 2],
        rm: Operand,
        bytes: usize,
        is_wide: bool,
    ) {
        let Opcode(prefix, map, byte) = opcode;
        let (Operand::Register(base) | Operand::Memory(base, _)) = rm;
        let is_evex = self.vectors == Vectors::Avx512;
        let inverted = |number: usize, bit: u8| !(number >> bit) as u8 & 1;
        let high = inverted(reg, 3) << 7 | inverted(base, 4) << 6 | inverted(base, 3) << 5 | map;
        let is_wide = is_wide && (is_evex || [FMA, FMA_INTO, GATHER_HALVES].contains(&opcode));
        let middle = u8::from(is_wide) << 7 | (!vvvv as u8 & 15) << 3 | prefix;
        let length = bytes as u8 / 32;
        if is_evex {
            let last = length << 5 | inverted(vvvv, 4) << 3;
            self.bytes(&[0x62, high | inverted(reg, 4) << 4, middle | 4, last]);
        } else {
            self.bytes(&[0xC4, high, middle | length << 2]);
        }
        let fields = ((reg & 7) << 3 | base & 7) as u8;
        // In EVEX, an offset of one byte counts operands and not bytes.
        let unit = if is_evex { bytes >> u8::from(opcode == WIDEN) } else { 1 };
        match rm {
            Operand::Register(_) => self.bytes(&[byte, 0xC0 | fields]),
            Operand::Memory(_, offset) if offset % unit == 0 && offset / unit < 128 => {
                self.bytes(&[byte, 0x40 | fields, (offset / unit) as u8]);
            }
            Operand::Memory(_, offset) => self.with_number(&[byte, 0x80 | fields], offset),
        }
    }
}
