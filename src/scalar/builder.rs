//! Builds scalar programs, sharing equal subexpressions and folding what is exact to fold.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::integer::Bitwise;
use super::program::{Id, Instruction, Kind, Literal, Op, Output, Parts, Program};
use super::real::{Compare, Real, Term};
use super::table::{Binary, Unary};
use crate::dtype::DType;

/// A growing, deduplicated list of instructions.
#[derive(Default)]
pub(crate) struct Builder {
    state: RefCell<State>,
    /// Whether functions that have a definition are replaced by it, as back ends need.
    expands: bool,
}

#[derive(Default)]
struct State {
    instructions: Vec<Instruction>,
    known: FxHashMap<Instruction, Id>,
}

impl Builder {
    /// A builder whose programs hold machine functions only.
    pub fn expanding() -> Self {
        Self { expands: true, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.state.borrow().instructions.len()
    }

    pub fn get(&self, id: Id) -> Instruction {
        self.state.borrow().instructions[id.index()]
    }

    pub fn kind(&self, id: Id) -> Kind {
        self.get(id).kind
    }

    pub fn term(&self, id: Id) -> Term<Traced<'_>> {
        Term(Traced { builder: self, id })
    }

    /// The parts of input `index`.
    pub fn input(&self, index: usize, dtype: DType) -> Parts {
        let part = |part| self.push(Op::Input { index: index as u32, part }, Kind::of(dtype));
        (0..dtype.parts() as u8).map(part).collect()
    }

    /// `value`, converted to `kind`.
    pub fn literal(&self, value: f64, kind: Kind) -> Id {
        let bits = match kind {
            Kind::F32 => f64::from(value as f32).to_bits(),
            Kind::F64 => value.to_bits(),
            Kind::I64 => value as i64 as u64,
            Kind::Bool => u64::from(value != 0.0),
        };
        self.push(Op::Literal(Literal(bits)), kind)
    }

    pub fn integer(&self, value: i64, kind: Kind) -> Id {
        self.push(Op::Literal(Literal(value as u64)), kind)
    }

    pub fn unary(&self, function: Unary, x: Id) -> Id {
        self.push(Op::Unary(function, x), self.kind(x))
    }

    pub fn binary(&self, function: Binary, a: Id, b: Id) -> Id {
        self.push(Op::Binary(function, a, b), self.kind(a))
    }

    pub fn bitwise(&self, function: Bitwise, a: Id, b: Id) -> Id {
        self.push(Op::Bitwise(function, a, b), self.kind(a))
    }

    pub fn compare(&self, comparison: Compare, a: Id, b: Id) -> Id {
        self.push(Op::Compare(comparison, a, b), Kind::Bool)
    }

    pub fn select(&self, mask: Id, then: Id, otherwise: Id) -> Id {
        self.push(Op::Select(mask, then, otherwise), self.kind(then))
    }

    pub fn cast(&self, x: Id, kind: Kind) -> Id {
        match self.kind(x) {
            from if from == kind => x,
            from if kind == Kind::Bool => self.compare(Compare::Ne, x, self.literal(0.0, from)),
            _ => self.push(Op::Cast(x), kind),
        }
    }

    /// The value of `op`: an earlier or simpler one if there is one, or else a new instruction.
    pub fn push(&self, op: Op, kind: Kind) -> Id {
        if let Some(id) = self.fold(op, kind).or_else(|| self.simplify(op, kind)) {
            return id;
        }
        let op = match op {
            Op::Binary(function @ (Binary::Add | Binary::Mul | Binary::Chain), a, b) => {
                Op::Binary(function, a.min(b), a.max(b))
            }
            other => other,
        };
        let State { instructions, known } = &mut *self.state.borrow_mut();
        *known.entry(Instruction { op, kind }).or_insert_with_key(|&instruction| {
            instructions.push(instruction);
            Id(instructions.len() as u32 - 1)
        })
    }

    pub fn as_literal(&self, id: Id) -> Option<Literal> {
        match self.get(id).op {
            Op::Literal(literal) => Some(literal),
            _ => None,
        }
    }

    fn as_float(&self, id: Id) -> Option<f64> {
        self.as_literal(id).filter(|_| self.kind(id).is_float()).map(Literal::float)
    }

    /// Evaluates an operation whose operands are all literals.
    fn fold(&self, op: Op, kind: Kind) -> Option<Id> {
        let float = |id| self.as_float(id);
        let integer = |id| self.as_literal(id).map(Literal::integer);
        let is_float = self.kind(*op.operands().first()?).is_float();
        Some(match op {
            Op::Unary(f, x) if is_float => self.literal(f.value(float(x)?), kind),
            Op::Unary(f, x) => self.integer(f.integer_value(integer(x)?)?, kind),
            Op::Binary(f, a, b) if is_float => self.literal(f.value(float(a)?, float(b)?), kind),
            Op::Binary(f, a, b) => self.integer(f.integer_value(integer(a)?, integer(b)?)?, kind),
            Op::Bitwise(f, a, b) => self.integer(f.value(integer(a)?, integer(b)?), kind),
            Op::Compare(c, a, b) if is_float => {
                self.integer(c.holds(float(a)?, float(b)?).into(), kind)
            }
            Op::Compare(c, a, b) => self.integer(c.holds(integer(a)?, integer(b)?).into(), kind),
            Op::Select(mask, a, b) => [b, a][integer(mask)? as usize],
            Op::MulAdd(a, b, c) => self.literal(float(a)?.mul_add(float(b)?, float(c)?), kind),
            Op::Cast(x) if is_float => self.literal(float(x)?, kind),
            Op::Cast(x) if kind == Kind::I64 => self.integer(integer(x)?, kind),
            Op::Cast(x) => self.literal(integer(x)? as f64, kind),
            Op::Complex { function, part, operands } => {
                operands.into_iter().try_for_each(|id| float(id).map(drop))?;
                function.definition(self, part, operands)
            }
            Op::Refined(plain, value) => float(plain).and(float(value)).map(|_| value)?,
            Op::Input { .. } | Op::Derived { .. } | Op::Literal(_) => return None,
        })
    }

    /// Rewrites that change no result, NaN's payload and a chain product's sign of zero aside.
    fn simplify(&self, op: Op, kind: Kind) -> Option<Id> {
        let negated = |id| match self.get(id).op {
            Op::Unary(Unary::Neg, inner) => Some(inner),
            _ => None,
        };
        match op {
            Op::Unary(Unary::Neg, x) => negated(x),
            Op::Unary(f, x) if self.expands => f.definition(self.term(x)).map(|term| term.0.id),
            Op::Binary(f @ (Binary::LogAddExp | Binary::Xlogy | Binary::GammaDraw), a, b)
                if self.expands =>
            {
                f.definition(self.term(a), self.term(b)).map(|term| term.0.id)
            }
            Op::Complex { function, part, operands } if self.expands => {
                Some(function.definition(self, part, operands))
            }
            Op::Refined(_, value) if self.expands => Some(value),
            Op::Binary(f @ (Binary::Add | Binary::Mul), a, b) if kind == Kind::I64 => {
                let is_neutral =
                    |id| self.as_literal(id) == Some(Literal((f == Binary::Mul).into()));
                [(a, b), (b, a)].into_iter().find(|&(_, other)| is_neutral(other)).map(|(x, _)| x)
            }
            Op::Binary(Binary::Add, a, b) => match (negated(a), negated(b)) {
                (_, Some(b)) => Some(self.binary(Binary::Sub, a, b)),
                (Some(a), _) => Some(self.binary(Binary::Sub, b, a)),
                _ => None,
            },
            Op::Binary(Binary::Chain, a, b) if a == b => Some(self.binary(Binary::Mul, a, a)),
            Op::Binary(f @ (Binary::Mul | Binary::Chain), a, b) => self
                .simplify_product(f, a, b, kind)
                .or_else(|| self.simplify_product(f, b, a, kind)),
            Op::Select(_, a, b) if a == b => Some(a),
            _ => None,
        }
    }

    fn simplify_product(&self, product: Binary, x: Id, factor: Id, kind: Kind) -> Option<Id> {
        let guarded = product == Binary::Chain;
        if guarded && let Op::Select(mask, a, b) = self.get(factor).op {
            // The slope of a branch is 0 or 1, and multiplying by it is choosing.
            let is_switch =
                |id| self.as_float(id).is_some_and(|value| value == 0.0 || value == 1.0);
            let arm = |id| self.binary(Binary::Chain, x, id);
            return (is_switch(a) && is_switch(b)).then(|| self.select(mask, arm(a), arm(b)));
        }
        match self.as_float(factor)? {
            1.0 => Some(x),
            -1.0 => Some(self.unary(Unary::Neg, x)),
            0.0 if guarded => Some(self.literal(0.0, kind)),
            value if guarded && value.is_finite() => Some(self.binary(Binary::Mul, x, factor)),
            _ => None,
        }
    }

    /// Copies `program` in, applied to `inputs`, and returns what each of its values became.
    pub fn splice(&self, program: &Program, inputs: &[Parts]) -> Vec<Id> {
        let mut values: Vec<Id> = Vec::with_capacity(program.instructions.len());
        for &Instruction { op, kind } in &program.instructions {
            values.push(match op {
                Op::Input { index, part } => inputs[index as usize][usize::from(part)],
                _ => self.push(op.map(|id| values[id.index()]), kind),
            });
        }
        values
    }

    /// Copies `program` in, applied to `inputs`, and returns its outputs.
    pub fn call(&self, program: &Program, inputs: &[Parts]) -> Vec<Parts> {
        let values = self.splice(program, inputs);
        let parts = |output: &Output| output.parts.iter().map(|id| values[id.index()]).collect();
        program.outputs.iter().map(parts).collect()
    }

    /// The program that computes `outputs`, and which of `inputs` it still takes.
    pub fn finish(&self, inputs: &[DType], mut outputs: Vec<Output>) -> (Program, Vec<usize>) {
        let all = &self.state.borrow().instructions;
        let mut live = vec![false; all.len()];
        let mut used = vec![false; inputs.len()];
        outputs.iter().flat_map(|output| &output.parts).for_each(|id| live[id.index()] = true);
        for (position, instruction) in all.iter().enumerate().rev() {
            if live[position] {
                instruction.op.input().into_iter().for_each(|index| used[index] = true);
                instruction.op.operands().iter().for_each(|id| live[id.index()] = true);
            }
        }

        let kept: Vec<usize> = (0..inputs.len()).filter(|&index| used[index]).collect();
        let mut renamed = vec![Id(0); all.len()];
        let mut instructions = Vec::new();
        for (position, &Instruction { op, kind }) in
            all.iter().enumerate().filter(|(p, _)| live[*p])
        {
            renamed[position] = Id(instructions.len() as u32);
            let mut op = op.map(|id| renamed[id.index()]);
            if let Op::Input { index, .. } | Op::Derived { index, .. } = &mut op {
                *index = kept.partition_point(|&k| k < *index as usize) as u32;
            }
            instructions.push(Instruction { op, kind });
        }
        outputs
            .iter_mut()
            .flat_map(|output| &mut output.parts)
            .for_each(|id| *id = renamed[id.index()]);
        let inputs = kept.iter().map(|&index| inputs[index]).collect();
        (Program::new(inputs, instructions, outputs), kept)
    }
}

/// A value under construction, on which the rule table's formulas add instructions.
#[derive(Clone, Copy)]
pub(crate) struct Traced<'b> {
    pub builder: &'b Builder,
    pub id: Id,
}

impl Real for Traced<'_> {
    type Truth = Id;

    fn literal(like: Self, value: f64) -> Self {
        Self { id: like.builder.literal(value, like.builder.kind(like.id)), ..like }
    }

    fn unary(function: Unary, x: Self) -> Self {
        Self { id: x.builder.unary(function, x.id), ..x }
    }

    fn binary(function: Binary, a: Self, b: Self) -> Self {
        Self { id: a.builder.binary(function, a.id, b.id), ..a }
    }

    fn compare(comparison: Compare, a: Self, b: Self) -> Id {
        a.builder.compare(comparison, a.id, b.id)
    }

    fn choose(truth: Id, then: Self, otherwise: Self) -> Self {
        Self { id: then.builder.select(truth, then.id, otherwise.id), ..then }
    }
}
