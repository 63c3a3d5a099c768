//! Builds the function around a loop's actions: a loop over lines, and within it two over lanes.
//!
//! It takes the arguments' places in `rdi`, its scratch in `rsi`, the bytes in a line in `rdx`, the
//! lines in `rcx` and the constants in `r8`. `r10` counts the bytes of the line that are done, `rax`
//! points into a tile, and `r11` at the mask of a vector's new lanes. It moves the places on from
//! line to line, and never touches the stack.
//!
//! A line holds at least one vector. Its last vector overlaps the one before, so no load or store is
//! masked: a result is written twice, and only a sum along the line must leave the repeated lanes
//! out. Partial results do not overlap, since a load that straddles two stores stalls: `r9` is their
//! offset.

use super::Vectors;
use super::allocate::{Action, Body, Location};
use super::encode::{Encoder, Operand};
use super::trace::{Address, Code, Trace};
use crate::backend::cpu::kernel::bytecode::lane_size;
use crate::backend::cpu::kernel::stage::{Emit, Feed, Stage};
use crate::backend::cpu::kernel::tiling::{Place, Span};
use crate::backend::cpu::memory::CACHE_LINE;

const RAX: usize = 0;
const RSI: usize = 6;
const R8: usize = 8;
const R11: usize = 11;

/// A vector of zeros and one of ones come before the trace's constants. Masks are cut from them.
const MASK_VECTORS: usize = 2;

/// A loop whose values have their registers.
pub(super) struct Loop<'a> {
    pub trace: &'a Trace,
    pub body: Body,
    pub vectors: Vectors,
    /// How many vectors go through the body side by side, each with its own share of the registers.
    pub ways: usize,
    /// How many accumulators have registers, which are the last of each share.
    pub pinned: usize,
}

impl Loop<'_> {
    /// The scratch holds the uniform inputs, and then each way's accumulators and spills.
    pub fn scratch_bytes(&self) -> usize {
        let each = self.trace.accumulators.len() + self.body.spills;
        (self.trace.uniforms.len() + each * self.ways) * self.vectors.bytes()
    }

    /// The constants and the code, and the offset of the function in them. `fetches` has the size
    /// of an element of each argument after the stage's own.
    pub fn assemble(&self, stage: &Stage, fetches: &[usize]) -> (Vec<u8>, usize) {
        let (lane, vectors) = (self.trace.lane, self.vectors);
        let mut code = Vec::with_capacity(12 * (self.ways + 1) * self.body.actions.len() + 4096);
        for bits in [0, u64::MAX].iter().chain(&self.trace.constants) {
            code.extend(bits.to_le_bytes()[..lane].iter().cycle().take(vectors.bytes()));
        }
        let to = &mut Encoder { give_up: code.len(), code, vectors, width: vectors.bytes(), lane };
        leave(to, false);
        let entry = to.code.len();
        self.spread(to, stage, Feed::Scalar);
        let top = to.code.len();
        self.spread(to, stage, Feed::PerLine);
        self.line(to, fetches, stage.inputs.len() + stage.outputs.len());
        to.bytes(&[0x48, 0xFF, 0xC9]); // dec rcx
        let done = to.leap(&[0x0F, 0x84]); // jz
        let inputs = stage.inputs.iter().map(|x| matches!(x.feed, Feed::Tile | Feed::PerLine));
        let outputs = stage.outputs.iter().map(|x| !matches!(x.emit, Emit::Fold(_, Span::Lanes)));
        let moves = inputs.chain(outputs).chain(fetches.iter().map(|_| true));
        for (argument, _) in moves.enumerate().filter(|x| x.1) {
            to.with_number(&[0x48, 0x8B, 0x87], address(argument) + 8); // mov rax, [pitch]
            to.with_number(&[0x48, 0x01, 0x87], address(argument)); // add [address], rax
        }
        to.jump(&[0xE9], top); // jmp
        to.land(done);
        leave(to, true);
        (std::mem::take(&mut to.code), entry)
    }

    /// Makes whole vectors of the uniform inputs that have this feed.
    fn spread(&self, to: &mut Encoder, stage: &Stage, feed: Feed) {
        for (index, &(argument, kind)) in self.trace.uniforms.iter().enumerate() {
            if stage.inputs[argument].feed == feed {
                point_at(to, argument);
                to.broadcast(0, RAX, lane_size(kind));
                to.store(self.operand(Location::Memory(Address::Uniform(index)), 0), 0);
            }
        }
    }

    /// `first_fetch` is the number of the first argument that is fetched.
    fn line(&self, to: &mut Encoder, fetches: &[usize], first_fetch: usize) {
        let (actions, size) = (&self.body.actions, self.vectors.bytes());
        let at = |address, way| self.operand(Location::Memory(address), way);
        for (index, &(_, _, identity)) in self.trace.accumulators.iter().enumerate() {
            to.load(0, at(Address::Constant(identity), 0));
            (0..self.ways).for_each(|way| to.store(at(Address::Accumulator(index), way), 0));
        }
        to.bytes(&[0x45, 0x31, 0xD2]); // xor r10d, r10d

        let (top, step) = (to.code.len(), self.ways * size);
        to.with_number(&[0x49, 0x8D, 0x82], step); // lea rax, [r10 + step]
        to.bytes(&[0x48, 0x39, 0xD0]); // cmp rax, rdx
        let end = to.leap(&[0x0F, 0x87]); // ja
        // Fetches are spread over the body, since a burst of them would stall it.
        let mut pending = fetches.iter().enumerate().peekable();
        for (position, &action) in actions.iter().enumerate() {
            let is_due =
                |(index, _): &(usize, _)| index * actions.len() / fetches.len() <= position;
            while let Some((index, size)) = pending.next_if(is_due) {
                fetch(to, first_fetch + index, size / self.trace.lane, step);
            }
            self.action(to, action, false);
        }
        to.with_number(&[0x49, 0x81, 0xC2], step); // add r10, step
        to.jump(&[0xE9], top); // jmp
        to.land(end);

        let top = to.code.len();
        to.bytes(&[0x49, 0x89, 0xD3, 0x4D, 0x29, 0xD3]); // mov r11, rdx; sub r11, r10
        let end = to.leap(&[0x0F, 0x84]); // jz
        to.with_number(&[0xB8], size); // mov eax, size
        to.bytes(&[0x49, 0x39, 0xC3, 0x4C, 0x0F, 0x47, 0xD8]); // cmp r11, rax; cmova r11, rax
        to.bytes(&[0x4D, 0x89, 0xD1]); // mov r9, r10
        to.bytes(&[0x4D, 0x01, 0xDA, 0x49, 0x29, 0xC2]); // add r10, r11; sub r10, rax
        to.bytes(&[0x4D, 0x01, 0xC3]); // add r11, r8
        actions.iter().for_each(|&action| self.action(to, action, true));
        to.with_number(&[0x49, 0x81, 0xC2], size); // add r10, size
        to.jump(&[0xE9], top); // jmp
        to.land(end);

        for (index, &(argument, join, _)) in self.trace.accumulators.iter().enumerate() {
            to.load(0, at(Address::Accumulator(index), 0));
            (1..self.ways)
                .for_each(|way| to.compute(join, 0, 0, at(Address::Accumulator(index), way)));
            point_at(to, argument);
            to.collapse(join);
        }
    }

    /// Where a way has a value. For one in a tile, `rax` must point at the first way's.
    fn operand(&self, location: Location, way: usize) -> Operand {
        let (trace, size) = (self.trace, self.vectors.bytes());
        let own = |index: usize| index * self.ways + way;
        let scratch =
            |index: usize| Operand::Memory(RSI, (trace.uniforms.len() + own(index)) * size);
        match location {
            Location::Register(register) => Operand::Register(own(register)),
            Location::Memory(address) => match address {
                Address::Constant(index) => Operand::Memory(R8, (MASK_VECTORS + index) * size),
                Address::Uniform(index) => Operand::Memory(RSI, index * size),
                Address::Tile(_) | Address::Partials(_) => Operand::Memory(RAX, way * size),
                Address::Masks(_) => Operand::Memory(RAX, way * size / 2),
                Address::Accumulator(index) if index < self.pinned => {
                    Operand::Register(own(self.vectors.registers() / self.ways - 1 - index))
                }
                Address::Accumulator(index) => scratch(index),
                Address::Spill(index) => scratch(trace.accumulators.len() + index),
            },
        }
    }

    /// Carries out `action` for each way, or for the first alone in the loop that ends a line.
    fn action(&self, encoder: &mut Encoder, action: Action, is_last: bool) {
        let location = match action {
            Action::Move { from, .. } => from,
            Action::Store { to, .. } => Location::Memory(to),
            Action::Compute { b, .. } => b,
        };
        match location {
            Location::Memory(Address::Partials(argument)) if is_last => {
                point_at(encoder, argument);
                encoder.bytes(&[0x4C, 0x01, 0xC8]); // add rax, r9
            }
            Location::Memory(Address::Tile(argument) | Address::Partials(argument)) => {
                point_at(encoder, argument);
                encoder.bytes(&[0x4C, 0x01, 0xD0]); // add rax, r10
            }
            Location::Memory(Address::Masks(argument)) => {
                encoder.bytes(&[0x4C, 0x89, 0xD0, 0x48, 0xD1, 0xE8]); // mov rax, r10; shr rax, 1
                encoder.with_number(&[0x48, 0x03, 0x87], address(argument)); // add rax, [address]
            }
            _ => {}
        }
        for way in 0..if is_last { 1 } else { self.ways } {
            let (own, operand) = (|at: usize| at * self.ways + way, self.operand(location, way));
            match action {
                Action::Move { to, .. } => encoder.load(own(to), operand),
                Action::Store { to: Address::Masks(_), from } => {
                    encoder.store_half(operand, own(from))
                }
                Action::Store { from, .. } => encoder.store(operand, own(from)),
                Action::Compute { code: Code::Accumulate, to, a, .. } if is_last => {
                    encoder.compute(Code::And, own(to), own(a), Operand::Memory(R11, 0));
                    encoder.compute(Code::Add, own(to), own(to), operand);
                }
                Action::Compute { code, to, a, .. } => {
                    encoder.compute(code, own(to), own(a), operand)
                }
            }
        }
    }
}

/// The offset from `rdi` of an argument's address, which its pitch follows.
fn address(argument: usize) -> usize {
    argument * size_of::<Place>()
}

/// `mov rax, [address]`
fn point_at(to: &mut Encoder, argument: usize) {
    match address(argument) {
        offset @ ..128 => to.bytes(&[0x48, 0x8B, 0x47, offset as u8]),
        offset => to.with_number(&[0x48, 0x8B, 0x87], offset),
    }
}

pub(super) fn leave(to: &mut Encoder, result: bool) {
    to.with_number(&[0xB8], result.into()); // mov eax, result
    to.bytes(&[0xC5, 0xF8, 0x77, 0xC3]); // vzeroupper; ret
}

/// Fetches `step` lanes' worth of an upcoming tile, each of whose elements has `lanes` lanes.
fn fetch(to: &mut Encoder, argument: usize, lanes: usize, step: usize) {
    to.with_number(&[0x49, 0x69, 0xC2], lanes); // imul rax, r10, lanes
    to.with_number(&[0x48, 0x03, 0x87], address(argument)); // add rax, [address]
    for offset in (0..lanes * step).step_by(CACHE_LINE) {
        to.with_number(&[0x0F, 0x18, 0x90], offset); // prefetcht1 [rax + offset]
    }
}
