//! Records [routines](Routine), and has their rules.
//!
//! Only a solve has derivatives of its own. The factorisations are constants here, and `linalg`
//! gives them theirs in terms of solves and products.

use super::rules::{Applied, Batch, Derivatives, Mode, Rules, Term, Terms};
use crate::array::Array;
use crate::dtype::Type;
use crate::error::{Result, error};
use crate::graph::{Meta, Node, Primitive, Routine, Solve};
use crate::shape::{self, Shape};

fn with_batch(batch: &[usize], member: &[usize]) -> Shape {
    [batch, member].concat().into()
}

impl Array {
    /// The `N` results of a routine of one operand. All are column-major, as this array is.
    pub(crate) fn routine<const N: usize>(&self, routine: Routine) -> Result<[Self; N]> {
        let meta = self.meta()?;
        let (batch, ..) = meta.matrices()?;
        let result = |(dtype, member): (_, [usize; 2])| {
            let ty = if meta.ty.weak { Type::weak(dtype) } else { Type::strong(dtype) };
            Meta { shape: with_batch(batch, &member), ty, device: meta.device }
        };
        let results = routine.results(meta.member()).into_iter().map(result);
        let results = Self::record_many(Primitive::Routine(routine), [self], results)?;
        Ok(std::array::from_fn(|result| results[result].clone()))
    }

    /// Solves for each vector along this array's last axis. `system` has the other operands of the
    /// routine, which share their leading axes. Those broadcast with this array's.
    pub(crate) fn solved(&self, solve: Solve, system: &[Self]) -> Result<Self> {
        let (meta, routine) = (self.meta()?, Routine::Solve(solve));
        let ((sides, count, len), (own, ..)) = (meta.matrices()?, system[0].meta()?.matrices()?);
        let batch = shape::broadcast(own, sides).map_err(|_| {
            error!(Shape, "the leading axes {own:?} and {sides:?} do not broadcast")
        })?;
        let whole = self.expanded(&with_batch(&batch, &[count, len]));

        // Along the first axes, which the matrices lack, the sides join so that no factor is copied.
        let lacking = batch.len() - own.iter().skip_while(|&&len| len == 1).count();
        let (shared, rest) = batch.split_at(if routine.unrolls(len) { 0 } else { lacking });
        let sides = whole.reshaped(&[&[shape::count(shared)], rest, &[count, len]].concat());
        let sides = if shared.is_empty() { whole } else { sides.with_axis_moved(0, rest.len()) };
        let result = meta.with_shape(with_batch(rest, &[shape::count(shared) * count, len]));

        let mut operands = vec![sides.reshaped(&result.shape)];
        for operand in system {
            let (own, rows, columns) = operand.meta()?.matrices()?;
            let own = with_batch(&own[own.len().saturating_sub(rest.len())..], &[rows, columns]);
            operands.push(operand.reshaped(&own).expanded(&with_batch(rest, &[rows, columns])));
        }
        let solution = Self::record(Primitive::Routine(routine), &operands, result);
        if shared.is_empty() {
            return Ok(solution);
        }
        let apart = solution.reshaped(sides.shape()?).with_axis_moved(rest.len(), 0);
        Ok(apart.reshaped(&with_batch(&batch, &[count, len])))
    }
}

impl Routine {
    fn as_solve(self) -> Result<Solve> {
        match self {
            Self::Solve(solve) => Ok(solve),
            _ => Err(error!(Rule, "a transform reached the operand of a constant")),
        }
    }
}

fn solution(solve: Solve, call: &Applied) -> Result<Array> {
    let again = || call.operands[0].solved(solve, &call.operands[1..]);
    call.result(0).cloned().map_or_else(again, Ok)
}

/// With the vectors as rows, a solve is `Y·Aᵀ = B`, or `Y·A = B` if it is transposed.
impl Rules for Routine {
    fn needs_operand(&self, _: usize) -> bool {
        true
    }

    fn keeps_result(&self, _: usize, _: &Node) -> bool {
        true
    }

    fn tangents(&self, call: &Applied, _: Mode, tangents: Derivatives) -> Result<Derivatives> {
        let (solve, mut sides) = (self.as_solve()?, tangents[0].clone());
        if let Some(change) = &tangents[tangents.len() - 1] {
            let change = if solve.transposed { change.clone() } else { change.transpose() };
            let term = -solution(solve, call)?.matmul(change);
            sides = Some(sides.into_iter().fold(term, |term, own| own + term));
        }
        Ok(vec![sides.map(|sides| sides.solved(solve, &call.operands[1..])).transpose()?])
    }

    fn adjoints(
        &self,
        call: &Applied,
        _: Mode,
        active: &[bool],
        cotangents: Derivatives,
    ) -> Result<Terms> {
        let (solve, matrix) = (self.as_solve()?, active.len() - 1);
        let mut terms: Terms = active.iter().map(|_| None).collect();
        let Some(cotangent) = &cotangents[0] else { return Ok(terms) };
        let flipped = Solve { transposed: !solve.transposed, ..solve };
        let sides = cotangent.conj().solved(flipped, &call.operands[1..])?.conj();
        if active[matrix] {
            let (y, z) = (solution(solve, call)?.conj(), -&sides);
            let (left, right) = if solve.transposed { (y, z) } else { (z, y) };
            terms[matrix] = Some(Term::Dense(left.transpose().matmul(right)));
        }
        terms[0] = active[0].then_some(Term::Dense(sides));
        Ok(terms)
    }

    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        if let (&Self::Solve(solve), [(sides, true), system @ ..]) = (self, batch.operands)
            && system.iter().all(|(_, is_batched)| !is_batched)
        {
            let system: Vec<Array> = system.iter().map(|(operand, _)| operand.clone()).collect();
            return Ok(vec![sides.solved(solve, &system)?]);
        }
        Array::record_many(batch.primitive.clone(), &batch.all_operands(), batch.batched_results())
    }
}
