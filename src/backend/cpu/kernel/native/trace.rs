//! Breaks a tape's body into single vector instructions, by running the formulas on lanes that
//! record what is done to them.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Sub};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::backend::cpu::kernel::tape::Tape;
use crate::backend::cpu::math::{self, Lane, binary_formulas, methods, unary_formulas};
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Id, Kind, Op, Program};
use crate::scalar::real::Compare;
use crate::scalar::table::{Binary, Unary};

/// The longest body that is compiled. The code of a longer one would not stay in the caches.
const MAX_INSTRUCTIONS: usize = 1024;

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
    /// Gives up on the tile if either operand holds a NaN.
    Check,
}

/// Where a value lies in memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Home {
    /// By its index among the constants.
    Constant(usize),
    /// By the offset of its register in the tape.
    Uniform(usize),
    /// By its index among the places.
    Tile(usize),
    /// By its index among the spilled values.
    Spill(usize),
}

/// Operands are the positions of earlier nodes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Node {
    Read(Home),
    Compute(Code, SmallVec<[usize; 3]>),
    Write(Home, usize),
}

#[derive(Default)]
pub(super) struct Trace {
    pub nodes: Vec<Node>,
    /// The bits of each constant's lanes.
    pub constants: Vec<u64>,
    /// The bytes in a lane.
    pub lane: usize,
    /// Equal nodes are shared, so that a sine and a cosine reduce their angle once.
    known: FxHashMap<Node, usize>,
}

// A formula makes its constants out of nothing, so lanes cannot carry the trace with them.
thread_local!(static TRACE: RefCell<Trace> = RefCell::default());

/// The trace of the tape's body, if it has one precision and a formula for each instruction.
pub(super) fn trace(program: &Program, tape: &Tape) -> Option<Trace> {
    let kinds = || tape.body().map(|value| program.instructions[value].kind);
    let kind =
        kinds().find(|kind| kind.is_float()).filter(|_| kinds().count() <= MAX_INSTRUCTIONS)?;
    let record = if kind == Kind::F32 { record::<32> } else { record::<64> };
    let is_complete = record(program, tape, kind).is_some();
    let trace = TRACE.take();
    is_complete.then_some(Trace { lane: kind.dtype().size(), ..trace })
}

fn record<const BITS: u8>(program: &Program, tape: &Tape, float: Kind) -> Option<()> {
    // The interpreter's truths have 32 bits, so only a uniform one can be read as wider lanes.
    let fits = |value: usize| match program.instructions[value].kind {
        Kind::Bool => BITS == 32 || !tape.varies[value],
        kind => kind == float,
    };
    let watched = watched(program, tape);
    let mut lanes: Vec<Option<Traced<BITS>>> = vec![None; program.instructions.len()];
    // A NaN in any watched value reaches one of these two.
    let (mut earlier, mut latest) = (None, None);
    for value in tape.body() {
        let op = program.instructions[value].op;
        let operand = |id: &Id| match id.index() {
            value if lanes[value].is_some() => lanes[value],
            value if !fits(value) => None,
            value if tape.varies[value] => Some(Traced::push(Node::Read(Home::Tile(value)))),
            value => Some(Traced::push(Node::Read(Home::Uniform(tape.registers[value])))),
        };
        let operands = op.operands().iter().map(operand).collect::<Option<SmallVec<[_; 3]>>>()?;
        let kind = program.instructions[value].kind;
        let lane =
            formula(program, op, &operands).filter(|_| kind == float || kind == Kind::Bool)?;
        lanes[value] = Some(lane);
        if tape.is_output[value] {
            fits(value).then(|| Traced::<BITS>::push(Node::Write(Home::Tile(value), lane.0)))?;
        }
        if watched[value] {
            earlier = earlier.into_iter().chain(latest.replace(lane)).reduce(Add::add);
        }
    }
    latest.map(|latest| Traced::compute(Code::Check, [earlier.unwrap_or(latest), latest]));
    Some(())
}

/// `op` on lanes of one precision.
fn formula<const BITS: u8>(program: &Program, op: Op, x: &[Traced<BITS>]) -> Option<Traced<BITS>> {
    macro_rules! unary {
        ($($_:ident: $($function:ident => $formula:path),*;)*) => {
            match op {
                $($(Op::Unary(Unary::$function, _) => $formula(x[0]),)*)*
                _ => return None,
            }
        };
    }
    macro_rules! binary {
        ($($_:ident: $($function:ident => $formula:path),*;)*) => {
            match op {
                $($(Op::Binary(Binary::$function, ..) => $formula(x[0], x[1]),)*)*
                _ => return None,
            }
        };
    }
    Some(match op {
        Op::Unary(..) => unary_formulas!(unary),
        Op::Binary(Binary::Chain, ..) => x[0] * x[1],
        Op::Binary(..) => binary_formulas!(binary),
        Op::Bitwise(Bitwise::And, ..) => x[0] & x[1],
        Op::Bitwise(Bitwise::Or, ..) => x[0] | x[1],
        Op::Bitwise(Bitwise::Xor, ..) => x[0].xor(x[1]),
        Op::Compare(comparison, ..) => x[0].is(comparison, x[1]),
        Op::Select(..) => Lane::select(x[0], x[1], x[2]),
        Op::MulAdd(..) => x[0].fma(x[1], x[2]),
        Op::Cast(from) if program.kind(from) == Kind::Bool => x[0] & Lane::of(1.0),
        Op::Cast(_) | Op::Bitwise(..) | Op::Derived { .. } | Op::Input { .. } | Op::Literal(_) => {
            return None;
        }
    })
}

/// The values to test for NaN: those whose formula is partial, unless a NaN in them is sure to
/// reach another that is tested.
fn watched(program: &Program, tape: &Tape) -> Vec<bool> {
    use Binary::{Add, Chain, Div, Mul, Sub};

    let mut watched = vec![false; program.instructions.len()];
    let mut is_covered = watched.clone();
    for value in tape.body().rev() {
        let op = program.instructions[value].op;
        macro_rules! is_partial {
            (complete: $($_:ident => $__:path),*; partial: $($name:ident => $___:path),*;) => {
                |function| [$(Function::$name),*].contains(&function)
            };
        }
        let is_partial = match op {
            Op::Unary(function, _) => {
                use Unary as Function;
                unary_formulas!(is_partial)(function)
            }
            Op::Binary(function, ..) => {
                use Binary as Function;
                function == Chain || binary_formulas!(is_partial)(function)
            }
            _ => false,
        };
        watched[value] = is_partial && !is_covered[value];
        if (is_partial || is_covered[value])
            && let Op::Binary(Add | Sub | Mul | Div | Chain, a, b) = op
        {
            (is_covered[a.index()], is_covered[b.index()]) = (true, true);
        }
    }
    watched
}

/// The position of a node in this thread's trace.
#[derive(Clone, Copy)]
struct Traced<const BITS: u8>(usize);

impl<const BITS: u8> Traced<BITS> {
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
        let index = TRACE.with_borrow_mut(|Trace { constants, .. }| {
            constants.iter().position(|&known| known == bits).unwrap_or_else(|| {
                constants.push(bits);
                constants.len() - 1
            })
        });
        Self::push(Node::Read(Home::Constant(index)))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $code:ident),*) => {$(
        impl<const BITS: u8> $operator for Traced<BITS> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::compute(Code::$code, [self, other])
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or);

impl<const BITS: u8> Neg for Traced<BITS> {
    type Output = Self;

    fn neg(self) -> Self {
        self.xor(Self::of(-0.0))
    }
}

impl<const BITS: u8> Lane for Traced<BITS> {
    type Truth = Self;
    const BITS: u8 = BITS;

    methods! {
        fn of(value: f64) -> Self = Self::constant(
            if BITS == 32 { (value as f32).to_bits().into() } else { value.to_bits() }
        );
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
