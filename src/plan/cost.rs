//! The one cost model, with each back end's figures as data. The unit is an addition.

use crate::device_id::DeviceId;
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Instruction, Kind, Op};
use crate::scalar::table::{Binary, Unary};

/// What work costs on one kind of device, and how long the rows of its kernels may be.
pub(crate) struct Figures {
    /// A lookup, or a term of a row's sum.
    derived: usize,
    /// A division or a square root.
    division: usize,
    /// An exponential, a logarithm and their like.
    function: usize,
    /// A function with a long reduction of its argument, such as a sine or a power.
    long_function: usize,
    random_bits: usize,
    /// How many times as much any of those five costs in `F64`.
    double: usize,
    /// Writing an element to memory and reading it back.
    pub round_trip: usize,
    /// Below this many positions, a launch costs more than repeating work within it.
    pub small_domain: usize,
    /// The fewest rows that keep the device busy, unless the domain is small.
    pub min_rows: usize,
    /// The longest row of a kernel with phases, or with sinks for each row.
    pub max_row: usize,
    /// The longest such row, if the kernel also has running sums or sums across rows.
    pub max_held_row: usize,
    /// The longest such row, if memory is contiguous across the rows and not along them.
    pub max_strided_row: usize,
    /// The most statements of a serial kernel, whose compilation takes time in proportion.
    pub max_serial: usize,
}

pub(crate) const CPU: Figures = Figures {
    derived: 4,
    division: 4,
    function: 10,
    long_function: 12,
    random_bits: 64,
    double: 2,
    round_trip: 64,
    small_domain: 1 << 15,
    min_rows: 16,
    max_row: 1 << 16,
    max_held_row: 1 << 14,
    max_serial: 1 << 14,
    max_strided_row: 1 << 10,
};

pub(crate) const CUDA: Figures = Figures {
    derived: 8,
    division: 13,
    function: 8,
    long_function: 40,
    random_bits: 40,
    double: 3,
    round_trip: 64,
    small_domain: 1 << 15,
    min_rows: 96,
    max_row: 1 << 18,
    max_held_row: 1 << 12,
    max_serial: 1 << 12,
    max_strided_row: 1 << 10,
};

impl Figures {
    pub fn of(device: DeviceId) -> &'static Self {
        match device {
            DeviceId::Cpu => &CPU,
            DeviceId::Cuda(_) => &CUDA,
        }
    }

    /// Of computing one value from its operands. Loads are not counted.
    pub fn cost(&self, Instruction { op, kind }: Instruction) -> usize {
        let in_single = match op {
            Op::Input { .. } | Op::Literal(_) => return 0,
            Op::Unary(Unary::Neg | Unary::Abs | Unary::Sign, _) => return 1,
            Op::Unary(Unary::Sqrt, _) | Op::Binary(Binary::Div, ..) => self.division,
            Op::Derived { .. } => self.derived,
            Op::Unary(Unary::Sin | Unary::Cos | Unary::Tan, _)
            | Op::Binary(Binary::Pow | Binary::Atan2 | Binary::Rem, ..)
            | Op::Bitwise(Bitwise::Quotient, ..) => self.long_function,
            Op::Unary(..) | Op::Binary(Binary::Hypot, ..) => self.function,
            Op::Bitwise(Bitwise::Threefry, ..) => self.random_bits,
            _ => return 1,
        };
        if kind == Kind::F64 { self.double * in_single } else { in_single }
    }
}
