//! Scalar programs: straight-line code over real machine types, in SSA form.
//!
//! A complex number is a pair of real values here, so real dual numbers differentiate everything,
//! and a back end needs no complex arithmetic.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};

use super::complex::Holomorphic;
use super::integer::Bitwise;
use super::real::Compare;
use super::table::{Binary, Unary};
use crate::dtype::DType;

/// The type of one value in a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    F32,
    F64,
    I64,
    Bool,
}

impl Kind {
    /// The type of each part of a `dtype` element.
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::F32 | DType::C64 => Self::F32,
            DType::F64 | DType::C128 => Self::F64,
            DType::I64 => Self::I64,
            DType::Bool => Self::Bool,
        }
    }

    pub fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::F64 => DType::F64,
            Self::I64 => DType::I64,
            Self::Bool => DType::Bool,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }
}

/// A value, by the position of the instruction that computes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(pub u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A constant's bits: an `f64` for both float kinds (exact in `F32`), an `i64`, or 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Literal(pub u64);

impl Literal {
    pub fn float(self) -> f64 {
        f64::from_bits(self.0)
    }

    pub fn integer(self) -> i64 {
        self.0 as i64
    }
}

/// Operands have the instruction's own kind, except those of `Compare` and `Cast` and the mask of
/// `Select`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// Part 0 (real) or 1 (imaginary) of an input.
    Input {
        index: u32,
        part: u8,
    },
    /// A part of an input that a kernel finds from the value `from`, such as the element that an
    /// index names or the sum of a row. Only the planner makes these.
    Derived {
        index: u32,
        part: u8,
        from: Id,
    },
    Literal(Literal),
    /// On floats, or on `I64` where the function has an integer value.
    Unary(Unary, Id),
    /// On floats, or on `I64` where the function has an integer value.
    Binary(Binary, Id, Id),
    Bitwise(Bitwise, Id, Id),
    /// Of two floats or two integers.
    Compare(Compare, Id, Id),
    Select(Id, Id, Id),
    /// `a * b + c` on floats, rounded once. Nothing else may be contracted.
    MulAdd(Id, Id, Id),
    /// Rust's `as`, to a kind other than `Bool`.
    Cast(Id),
    /// Part 0 or 1 of a function of two complex numbers, from their parts. No back end meets it.
    Complex {
        function: Holomorphic,
        part: u8,
        operands: [Id; 4],
    },
    /// The second operand with the derivatives of the first, which is a plainer formula for the
    /// same number. No back end meets it.
    Refined(Id, Id),
}

impl Op {
    /// The input that this is a part of, derived or not.
    pub fn input(self) -> Option<usize> {
        match self {
            Self::Input { index, .. } | Self::Derived { index, .. } => Some(index as usize),
            _ => None,
        }
    }

    pub fn operands(self) -> SmallVec<[Id; 4]> {
        match self {
            Self::Input { .. } | Self::Literal(_) => smallvec![],
            Self::Unary(_, a) | Self::Cast(a) | Self::Derived { from: a, .. } => smallvec![a],
            Self::Binary(_, a, b)
            | Self::Bitwise(_, a, b)
            | Self::Compare(_, a, b)
            | Self::Refined(a, b) => smallvec![a, b],
            Self::Complex { operands, .. } => operands.into(),
            Self::Select(a, b, c) | Self::MulAdd(a, b, c) => smallvec![a, b, c],
        }
    }

    /// The same operation on other operands.
    pub fn map(self, mut f: impl FnMut(Id) -> Id) -> Self {
        match self {
            Self::Input { .. } | Self::Literal(_) => self,
            Self::Derived { index, part, from } => Self::Derived { index, part, from: f(from) },
            Self::Unary(function, a) => Self::Unary(function, f(a)),
            Self::Binary(function, a, b) => Self::Binary(function, f(a), f(b)),
            Self::Bitwise(function, a, b) => Self::Bitwise(function, f(a), f(b)),
            Self::Compare(comparison, a, b) => Self::Compare(comparison, f(a), f(b)),
            Self::Select(a, b, c) => Self::Select(f(a), f(b), f(c)),
            Self::MulAdd(a, b, c) => Self::MulAdd(f(a), f(b), f(c)),
            Self::Cast(a) => Self::Cast(f(a)),
            Self::Complex { function, part, operands } => {
                Self::Complex { function, part, operands: operands.map(f) }
            }
            Self::Refined(a, b) => Self::Refined(f(a), f(b)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Instruction {
    pub op: Op,
    pub kind: Kind,
}

/// The real values that make up one element, in the order in which memory holds them.
pub(crate) type Parts = SmallVec<[Id; 2]>;

/// One result. It has two parts if `dtype` is complex. A real `dtype` with `N + 1` parts is a
/// packed `Dual<T, N>`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Output {
    pub dtype: DType,
    pub parts: Parts,
}

/// A function from one element of each input to one element of each output.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Program {
    /// Computed once, because programs are keys of every cache.
    hash: u64,
    pub inputs: Vec<DType>,
    /// Each after its operands, and each needed by some output.
    pub instructions: Vec<Instruction>,
    pub outputs: Vec<Output>,
}

impl Program {
    /// Whether it only adds its two inputs, part by part.
    pub fn is_sum(&self) -> bool {
        let op = |id: Id| self.instructions[id.index()].op;
        let adds_part = |(part, &id): (usize, _)| {
            let input = |index| Op::Input { index, part: part as u8 };
            matches!(op(id), Op::Binary(Binary::Add, a, b) if [op(a), op(b)] == [input(0), input(1)])
        };
        matches!(&*self.outputs, [output] if output.parts.iter().enumerate().all(adds_part))
    }

    pub fn new(inputs: Vec<DType>, instructions: Vec<Instruction>, outputs: Vec<Output>) -> Self {
        let hash = FxBuildHasher.hash_one((&inputs, &instructions, &outputs));
        Self { hash, inputs, instructions, outputs }
    }

    pub fn kind(&self, id: Id) -> Kind {
        self.instructions[id.index()].kind
    }

    /// The part of this program that computes `results` from the nearest values that are `given`.
    /// Each of its inputs and outputs is one real value. Also returns the value behind each input.
    ///
    /// Inputs, derived or not, always count as given, and literals never do.
    pub fn excerpt(&self, results: &[Id], given: impl Fn(Id) -> bool) -> (Self, Vec<Id>) {
        let is_given = |id: Id| match self.instructions[id.index()].op {
            Op::Literal(_) => false,
            op => op.input().is_some() || given(id),
        };
        let (mut needed, mut stack) = (BTreeSet::new(), results.to_vec());
        while let Some(id) = stack.pop() {
            if needed.insert(id) && !is_given(id) {
                stack.extend(self.instructions[id.index()].op.operands());
            }
        }
        let needed: Vec<Id> = needed.into_iter().collect();
        let renamed = |id: Id| Id(needed.partition_point(|&earlier| earlier < id) as u32);
        let mut inputs = Vec::new();
        let copy = |&id: &Id| {
            let Instruction { op, kind } = self.instructions[id.index()];
            if !is_given(id) {
                return Instruction { op: op.map(renamed), kind };
            }
            inputs.push(id);
            Instruction { op: Op::Input { index: inputs.len() as u32 - 1, part: 0 }, kind }
        };
        let instructions = needed.iter().map(copy).collect();
        let dtype = |&id: &Id| self.kind(id).dtype();
        let output = |id: &Id| Output { dtype: dtype(id), parts: smallvec![renamed(*id)] };
        let outputs = results.iter().map(output).collect();
        (Self::new(inputs.iter().map(dtype).collect(), instructions, outputs), inputs)
    }
}

impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list =
            |ids: &[Id]| ids.iter().map(|id| format!("v{}", id.0)).collect::<Vec<_>>().join(", ");
        for (position, &Instruction { op, kind }) in self.instructions.iter().enumerate() {
            let call = |name: &str| format!("{}({})", name.to_lowercase(), list(&op.operands()));
            let text = match op {
                Op::Input { index, part } if self.inputs[index as usize].is_complex() => {
                    format!("in{index}.{}", ["re", "im"][usize::from(part)])
                }
                Op::Input { index, .. } => format!("in{index}"),
                Op::Derived { index, part, from } if self.inputs[index as usize].is_complex() => {
                    format!("in{index}(v{}).{}", from.0, ["re", "im"][usize::from(part)])
                }
                Op::Derived { index, from, .. } => format!("in{index}(v{})", from.0),
                Op::Literal(literal) if kind.is_float() => format!("{:?}", literal.float()),
                Op::Literal(literal) => literal.integer().to_string(),
                Op::Unary(function, _) => call(&function.to_string()),
                Op::Binary(function, ..) => call(function.name()),
                Op::Bitwise(function, ..) => call(&format!("{function:?}")),
                Op::Compare(comparison, ..) => call(&format!("{comparison:?}")),
                Op::Select(..) => call("select"),
                Op::MulAdd(..) => call("mul_add"),
                Op::Cast(_) => call("cast"),
                Op::Complex { function, part, .. } => {
                    call(&format!("{function:?}.{}", ["re", "im"][usize::from(part)]))
                }
                Op::Refined(..) => call("refined"),
            };
            writeln!(f, "v{position}: {kind:?} = {text}")?;
        }
        for (index, output) in self.outputs.iter().enumerate() {
            writeln!(f, "out{index}: {} = {}", output.dtype, list(&output.parts))?;
        }
        Ok(())
    }
}
