//! Compiles straight-line arithmetic on one vector of each value, for a serial kernel.
//!
//! The function takes the values' memory in `rdi`, its scratch in `rsi`, the memory of masks that are
//! half as wide as the lanes in `rdx`, and the constants in `rcx`.

use memmap2::Mmap;

use super::allocate::{Action, Location, allocate};
use super::assemble::leave;
use super::encode::{Encoder, Operand};
use super::trace::{Address, trace};
use super::{Vectors, executable};
use crate::backend::cpu::kernel::stage::{Emit, Feed};
use crate::scalar::program::{Kind, Program};

const RCX: usize = 1;
const RDX: usize = 2;
const RSI: usize = 6;
const RDI: usize = 7;

pub(in crate::backend::cpu::kernel) struct Straight {
    memory: Mmap,
    entry: usize,
    /// The bytes in a vector, and how many vectors each value has.
    bytes: usize,
    vectors: usize,
    pub scratch_bytes: usize,
}

impl Straight {
    /// The bytes in this processor's widest vectors, if code can be made for it.
    pub fn vector_bytes() -> Option<usize> {
        Vectors::available().map(Vectors::bytes)
    }

    /// For values of `lanes` lanes, which is a power of two from 4 on. `offsets` says where each
    /// input lies, and then each output.
    pub fn new(program: &Program, float: Kind, lanes: usize, offsets: &[usize]) -> Option<Self> {
        let (vectors, lane) = (Vectors::available()?, float.dtype().size());
        let (feeds, emits) =
            (vec![Feed::Tile; program.inputs.len()], vec![Emit::Write; program.outputs.len()]);
        let trace = trace(program, &feeds, &emits, float);
        let (body, bytes) =
            (allocate(&trace, vectors.registers()), vectors.bytes().min(lanes * lane));

        let mut code = Vec::new();
        for bits in &trace.constants {
            code.extend(bits.to_le_bytes()[..lane].iter().cycle().take(bytes));
        }
        let to = &mut Encoder { give_up: code.len(), code, vectors, width: bytes, lane };
        leave(to, false);
        let entry = to.code.len();
        let operand = |location| match location {
            Location::Register(register) => Operand::Register(register),
            Location::Memory(Address::Constant(index)) => Operand::Memory(RCX, index * bytes),
            Location::Memory(Address::Tile(argument)) => Operand::Memory(RDI, offsets[argument]),
            Location::Memory(Address::Masks(argument)) => Operand::Memory(RDX, offsets[argument]),
            Location::Memory(Address::Spill(index)) => Operand::Memory(RSI, index * bytes),
            Location::Memory(_) => unreachable!("nothing here is uniform or summed"),
        };
        for &action in &body.actions {
            match action {
                Action::Move { to: register, from } => to.load(register, operand(from)),
                Action::Store { to: address @ Address::Masks(_), from } => {
                    to.store_half(operand(Location::Memory(address)), from)
                }
                Action::Store { to: address, from } => {
                    to.store(operand(Location::Memory(address)), from)
                }
                Action::Compute { code, to: register, a, b } => {
                    to.compute(code, register, a, operand(b))
                }
            }
        }
        leave(to, true);
        let (memory, scratch_bytes) = (executable(&to.code)?, body.spills * bytes);
        Some(Self { memory, entry, bytes, vectors: lanes * lane / bytes, scratch_bytes })
    }

    /// Computes the outputs, or gives up and returns `false`.
    ///
    /// # Safety
    /// `values` has the lanes of every input and output at its offset, and no two overlap.
    /// `scratch` holds `self.scratch_bytes`.
    #[inline(always)]
    pub unsafe fn run(&self, values: usize, scratch: usize) -> bool {
        #[cfg(target_arch = "x86_64")]
        type Entry = unsafe extern "sysv64" fn(usize, usize, usize, *const u8) -> bool;
        #[cfg(not(target_arch = "x86_64"))]
        type Entry = unsafe fn(usize, usize, usize, *const u8) -> bool;
        let constants = self.memory.as_ptr();
        // SAFETY: `new` put a function with these arguments at `entry`, for this processor.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(constants.add(self.entry));
            let mut offsets = (0..self.vectors).map(|vector| vector * self.bytes);
            offsets.all(|offset| entry(values + offset, scratch, values + offset / 2, constants))
        }
    }
}
