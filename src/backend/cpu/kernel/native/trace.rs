//! Breaks a stage's program into single vector instructions, by running the formulas on lanes that
//! record what is done to them.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Sub};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::backend::cpu::kernel::stage::{Emit, Feed};
use crate::backend::cpu::kernel::tiling::Span;
use crate::backend::cpu::math::{self, Lane, binary_formulas, methods, unary_formulas};
use crate::graph::Reduction;
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Id, Instruction, Kind, Op, Program};
use crate::scalar::real::Compare;
use crate::scalar::table::{Binary, Unary};

/// One instruction. A truth is a lane of all ones or all zeros.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Code {
    Add,
    Sub,
    Mul,
    Div,
    /// `a` if `a < b`, and otherwise `b`.
    Min,
    /// `a` if `a > b`, and otherwise `b`.
    Max,
    Sqrt,
    Floor,
    And,
    /// `b` where `a` is false, and otherwise zero.
    AndNot,
    Or,
    Xor,
    AddBits,
    SubBits,
    ShiftLeft(u8),
    ShiftRight(u8),
    Compare(Compare),
    /// `c` where `a` is true, and otherwise `b`.
    Select,
    MulAdd,
    /// `a + b·c`, which the register allocator makes of a `MulAdd` whose term is dead afterwards.
    AddProduct,
    /// Adds the lanes of `a` that no earlier vector has covered to the accumulator `b`.
    Accumulate,
    /// From masks of 32 bits in memory to truths of 64.
    Widen,
    /// The reverse, into the low half of a register.
    Narrow,
    /// Gives up on the tile if either operand holds a NaN.
    Check,
}

/// Where a value lies in memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Address {
    /// By its index among the constants.
    Constant(usize),
    /// An input that is the same all along a line, by its index among those.
    Uniform(usize),
    /// By its index among the arguments.
    Tile(usize),
    /// The same, for masks that are half as wide as the lanes.
    Masks(usize),
    /// The same, for the partial results of a fold that keeps the lanes.
    Partials(usize),
    /// What a line has folded so far, by its index among such folds.
    Accumulator(usize),
    /// By its index among the spilled values.
    Spill(usize),
}

/// Operands are the positions of earlier nodes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Node {
    Read(Address),
    Compute(Code, SmallVec<[usize; 3]>),
    Write(Address, usize),
}

#[derive(Default)]
pub(super) struct Trace {
    pub nodes: Vec<Node>,
    /// The bits of each constant's lanes.
    pub constants: Vec<u64>,
    /// The bytes in a lane.
    pub lane: usize,
    /// The argument behind each uniform input, and its kind.
    pub uniforms: Vec<(usize, Kind)>,
    /// For each fold along a line: its argument, what joins two parts, and the constant it starts at.
    pub accumulators: Vec<(usize, Code, usize)>,
    /// Whether a NaN that calls for the interpreter may show in a sum alone.
    pub trusts_sums: bool,
    /// Equal nodes are shared, so that a sine and a cosine reduce their angle once.
    known: FxHashMap<Node, usize>,
}

// A formula makes its constants out of nothing, so lanes cannot carry the trace with them.
thread_local!(static TRACE: RefCell<Trace> = RefCell::default());

/// The precision of the loops that can compute `value`, which has floats among its operands or as
/// its result.
pub(in crate::backend::cpu::kernel) fn precision(program: &Program, value: Id) -> Option<Kind> {
    let op = program.instructions[value.index()].op;
    let kind = match op {
        Op::Unary(..) | Op::Binary(..) => is_partial(op).map(|_| program.kind(value))?,
        Op::Select(..) | Op::MulAdd(..) => program.kind(value),
        Op::Cast(from) if program.kind(from) == Kind::Bool => program.kind(value),
        Op::Compare(_, a, _) => program.kind(a),
        _ => return None,
    };
    kind.is_float().then_some(kind)
}

/// Whether a function's formula leaves some arguments out, if it has a formula.
fn is_partial(op: Op) -> Option<bool> {
    macro_rules! listed {
        (
            complete: $($complete:ident => $_:path),*;
            partial: $($partial:ident => $__:path),*;
        ) => {
            |function| match function {
                $(Function::$complete)|* => Some(false),
                $(Function::$partial)|* => Some(true),
                _ => None,
            }
        };
    }
    match op {
        Op::Binary(Binary::Chain, ..) => Some(true),
        Op::Unary(function, _) => {
            use Unary as Function;
            unary_formulas!(listed)(function)
        }
        Op::Binary(function, ..) => {
            use Binary as Function;
            binary_formulas!(listed)(function)
        }
        _ => None,
    }
}

/// The trace of a program whose floats all have the precision `float`. Its arguments are the inputs,
/// and then the outputs.
pub(super) fn trace(program: &Program, feeds: &[Feed], emits: &[Emit], float: Kind) -> Trace {
    let record = if float == Kind::F32 { record::<32> } else { record::<64> };
    let trusts_sums = record(program, feeds, emits);
    Trace { lane: float.dtype().size(), trusts_sums, ..TRACE.take() }
}

/// Returns whether it trusts the sums.
fn record<const BITS: u8>(program: &Program, feeds: &[Feed], emits: &[Emit]) -> bool {
    let (watched, trusts_sums) = watched(program, emits);
    let mut results: Vec<_> = program.outputs.iter().map(|x| x.parts[0].index()).zip(0..).collect();
    results.sort_unstable();
    let mut results = results.into_iter().peekable();
    let mut lanes: Vec<Symbol<BITS>> = Vec::with_capacity(program.instructions.len());
    // A NaN in any watched value reaches one of these two.
    let (mut earlier, mut latest) = (None, None);
    for (value, &Instruction { op, kind }) in program.instructions.iter().enumerate() {
        let lane = match (op, op.input()) {
            (Op::Literal(bits), _) if kind == Kind::Bool => Lane::with_bits(bits.0.wrapping_neg()),
            (Op::Literal(literal), _) => Lane::of(literal.float()),
            (_, Some(input)) => Symbol::read(input, kind, feeds[input]),
            _ => {
                let operands = op.operands().into_iter().map(|id| lanes[id.index()]);
                formula(op, &operands.collect::<SmallVec<[_; 3]>>())
            }
        };
        lanes.push(lane);
        while let Some((_, output)) = results.next_if(|result| result.0 == value) {
            lane.emit(feeds.len() + output, kind, emits[output]);
        }
        if watched[value] {
            earlier = earlier.into_iter().chain(latest.replace(lane)).reduce(Add::add);
        }
    }
    latest.map(|latest| Symbol::compute(Code::Check, [earlier.unwrap_or(latest), latest]));
    trusts_sums
}

/// `op` on lanes of one precision.
fn formula<const BITS: u8>(op: Op, x: &[Symbol<BITS>]) -> Symbol<BITS> {
    macro_rules! unary {
        ($($_:ident: $($function:ident => $formula:path),*;)*) => {
            match op {
                $($(Op::Unary(Unary::$function, _) => $formula(x[0]),)*)*
                _ => unreachable!("{op:?} has no formula"),
            }
        };
    }
    macro_rules! binary {
        ($($_:ident: $($function:ident => $formula:path),*;)*) => {
            match op {
                $($(Op::Binary(Binary::$function, ..) => $formula(x[0], x[1]),)*)*
                _ => unreachable!("{op:?} has no formula"),
            }
        };
    }
    match op {
        Op::Unary(..) => unary_formulas!(unary),
        Op::Binary(Binary::Chain, ..) => x[0] * x[1],
        Op::Binary(..) => binary_formulas!(binary),
        Op::Bitwise(Bitwise::And, ..) => x[0] & x[1],
        Op::Bitwise(Bitwise::Or, ..) => x[0] | x[1],
        Op::Bitwise(Bitwise::Xor, ..) => x[0].xor(x[1]),
        Op::Compare(comparison, ..) => x[0].is(comparison, x[1]),
        Op::Select(..) if x[2].0 == Symbol::<BITS>::of(0.0).0 => x[0] & x[1],
        Op::Select(..) if x[1].0 == Symbol::<BITS>::of(0.0).0 => {
            Symbol::compute(Code::AndNot, [x[0], x[2]])
        }
        Op::Select(..) => Lane::select(x[0], x[1], x[2]),
        Op::MulAdd(..) => x[0].fma(x[1], x[2]),
        Op::Complex { .. } | Op::Refined(..) => unreachable!("the planner expands these"),
        Op::Cast(_) => x[0] & Lane::of(1.0),
        Op::Bitwise(..) | Op::Derived { .. } | Op::Input { .. } | Op::Literal(_) => {
            unreachable!("{op:?} has no formula")
        }
    }
}

/// The values to test for NaN: those whose formula is partial, unless a NaN in them is sure to
/// reach a sum or another that is tested, and those whose extremes are wanted, since the processor's
/// minimum drops a NaN. Also returns whether the sums may have to be tested.
fn watched(program: &Program, emits: &[Emit]) -> (Vec<bool>, bool) {
    use Binary::{Add, Chain, Div, Mul, Sub};

    let mut watched = vec![false; program.instructions.len()];
    let (mut is_covered, mut trusts_sums) = (watched.clone(), false);
    for (&emit, result) in emits.iter().zip(&program.outputs) {
        if let Emit::Fold(reduction, _) = emit {
            is_covered[result.parts[0].index()] = true;
            watched[result.parts[0].index()] |= reduction != Reduction::Sum;
        }
    }
    for (value, &Instruction { op, .. }) in program.instructions.iter().enumerate().rev() {
        let is_partial = is_partial(op) == Some(true);
        watched[value] |= is_partial && !is_covered[value];
        trusts_sums |= is_partial && is_covered[value];
        if (is_partial || is_covered[value])
            && let Op::Binary(Add | Sub | Mul | Div | Chain, a, b) = op
        {
            (is_covered[a.index()], is_covered[b.index()]) = (true, true);
        }
    }
    (watched, trusts_sums)
}

/// The position of a node in this thread's trace.
#[derive(Clone, Copy)]
struct Symbol<const BITS: u8>(usize);

impl<const BITS: u8> Symbol<BITS> {
    fn push(node: Node) -> Self {
        TRACE.with_borrow_mut(|Trace { nodes, known, .. }| {
            Self(*known.entry(node).or_insert_with_key(|node| {
                nodes.push(node.clone());
                nodes.len() - 1
            }))
        })
    }

    fn compute<const N: usize>(code: Code, operands: [Self; N]) -> Self {
        Self::push(Node::Compute(code, operands.iter().map(|lane| lane.0).collect()))
    }

    fn constant(bits: u64) -> Self {
        Self::push(Node::Read(Address::Constant(constant_index(bits))))
    }

    fn read(argument: usize, kind: Kind, feed: Feed) -> Self {
        let read = |address| Self::push(Node::Read(address));
        match feed {
            Feed::Scalar | Feed::PerLine => read(TRACE.with_borrow_mut(|trace| {
                trace.uniforms.push((argument, kind));
                Address::Uniform(trace.uniforms.len() - 1)
            })),
            _ if kind == Kind::Bool && BITS == 64 => {
                Self::compute(Code::Widen, [read(Address::Masks(argument))])
            }
            _ => read(Address::Tile(argument)),
        }
    }

    fn emit(self, argument: usize, kind: Kind, emit: Emit) {
        let (address, value) = match emit {
            Emit::Write if kind == Kind::Bool && BITS == 64 => {
                (Address::Masks(argument), Self::compute(Code::Narrow, [self]))
            }
            Emit::Write => (Address::Tile(argument), self),
            Emit::Fold(reduction, kept) => {
                let (code, join, identity) = match reduction {
                    Reduction::Sum => (Code::Accumulate, Code::Add, 0.0),
                    Reduction::Min => (Code::Min, Code::Min, f64::INFINITY),
                    Reduction::Max => (Code::Max, Code::Max, f64::NEG_INFINITY),
                };
                let identity = constant_index(bits::<BITS>(identity));
                let (address, code) = match kept {
                    Span::Lanes => (Address::Partials(argument), join),
                    _ => TRACE.with_borrow_mut(|trace| {
                        trace.accumulators.push((argument, join, identity));
                        (Address::Accumulator(trace.accumulators.len() - 1), code)
                    }),
                };
                (address, Self::compute(code, [self, Self::push(Node::Read(address))]))
            }
        };
        Self::push(Node::Write(address, value.0));
    }
}

fn bits<const BITS: u8>(value: f64) -> u64 {
    if BITS == 32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

fn constant_index(bits: u64) -> usize {
    TRACE.with_borrow_mut(|Trace { constants, .. }| {
        constants.iter().position(|&known| known == bits).unwrap_or_else(|| {
            constants.push(bits);
            constants.len() - 1
        })
    })
}

macro_rules! operators {
    ($($operator:ident $method:ident $code:ident),*) => {$(
        impl<const BITS: u8> $operator for Symbol<BITS> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::compute(Code::$code, [self, other])
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or);

impl<const BITS: u8> Neg for Symbol<BITS> {
    type Output = Self;

    fn neg(self) -> Self {
        self.xor(Self::of(-0.0))
    }
}

impl<const BITS: u8> Lane for Symbol<BITS> {
    type Truth = Self;
    const BITS: u8 = BITS;

    methods! {
        fn of(value: f64) -> Self = Self::constant(bits::<BITS>(value));
        fn fma(self: Self, factor: Self, term: Self) -> Self =
            Self::compute(Code::MulAdd, [self, factor, term]);
        fn root(self: Self) -> Self = Self::compute(Code::Sqrt, [self]);
        fn round_down(self: Self) -> Self = Self::compute(Code::Floor, [self]);
        fn at_most(self: Self, limit: Self) -> Self = Self::compute(Code::Min, [limit, self]);
        fn at_least(self: Self, limit: Self) -> Self = Self::compute(Code::Max, [limit, self]);
        fn is(self: Self, comparison: Compare, other: Self) -> Self =
            Self::compute(Code::Compare(comparison), [self, other]);
        fn select(truth: Self, then: Self, otherwise: Self) -> Self =
            Self::compute(Code::Select, [truth, otherwise, then]);
        fn with_bits(bits: u64) -> Self = Self::constant(bits);
        fn and(self: Self, other: Self) -> Self = self & other;
        fn xor(self: Self, other: Self) -> Self = Self::compute(Code::Xor, [self, other]);
        fn add_bits(self: Self, other: Self) -> Self = Self::compute(Code::AddBits, [self, other]);
        fn sub_bits(self: Self, other: Self) -> Self = Self::compute(Code::SubBits, [self, other]);
        fn shift_left(self: Self, by: u8) -> Self = Self::compute(Code::ShiftLeft(by), [self]);
        fn shift_right(self: Self, by: u8) -> Self = Self::compute(Code::ShiftRight(by), [self]);
    }
}
