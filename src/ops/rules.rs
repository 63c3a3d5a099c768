//! The contract between a primitive and the transforms: its tangent, adjoint and batching.
//!
//! Most primitives declare that they are [`Linear`], and give only an adjoint and a batching rule.
//! Those that carry a body or a user's function have their [`Rules`] in `transform`.

use smallvec::SmallVec;

pub(crate) use super::mode::Mode;
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Gather, Meta, Node, Primitive, Region};
use crate::shape::Shape;

/// A tangent or a cotangent for each operand or result. `None` stands for zero.
pub(crate) type Derivatives = Vec<Option<Array>>;

/// What an adjoint adds to an operand's cotangent. Sparse terms stay sparse, so that those of one
/// operand can share an array.
pub(crate) enum Term {
    Dense(Array),
    /// A result's cotangent, changed in a part at most. Sparse terms are best added into it.
    Table(Array),
    /// Zero outside the region.
    Piece(Box<Region>, Array),
    /// Zero, with `updates` added where the gather read.
    Scatter {
        gather: Gather,
        indices: Array,
        updates: Array,
    },
}

/// A term for each operand. `None` stands for zero, as does a missing tail.
pub(crate) type Terms = Vec<Option<Term>>;

pub(crate) fn dense(cotangents: impl IntoIterator<Item = Option<Array>>) -> Terms {
    cotangents.into_iter().map(|cotangent| cotangent.map(Term::Dense)).collect()
}

/// A primitive as it was applied.
pub(crate) struct Applied {
    pub primitive: Primitive,
    /// One whose value the rules do not [need](Rules::needs_operand) may be a placeholder.
    pub operands: SmallVec<[Array; 3]>,
    pub results: SmallVec<[Meta; 1]>,
    /// The results that the rules [keep](Rules::keeps_result), each with its position.
    pub kept: Vec<(usize, Array)>,
}

impl Applied {
    pub fn operand_meta(&self, operand: usize) -> &Meta {
        self.operands[operand].meta().expect("a recorded operand has not failed")
    }

    /// A result's value, if it was kept. One that the program dropped never is.
    pub fn result(&self, result: usize) -> Option<&Array> {
        self.kept.iter().find(|(position, _)| *position == result).map(|(_, value)| value)
    }
}

/// A primitive to be applied to a whole batch at once.
pub(crate) struct Batch<'a> {
    pub primitive: &'a Primitive,
    /// The results for one member of the batch.
    pub results: &'a [Meta],
    /// Each operand, and whether it has the batch as its first axis. At least one does.
    pub operands: &'a [(Array, bool)],
    pub size: usize,
    /// Which members count, in the body of a loop that some may have left. At least one does.
    pub active: Option<&'a Array>,
}

impl Batch<'_> {
    /// A member's shape behind the batch axis.
    pub fn shape(&self, member: &[usize]) -> Shape {
        std::iter::once(self.size).chain(member.iter().copied()).collect()
    }

    /// An operand with a batch axis, along which it is repeated if it had none.
    pub fn operand(&self, operand: usize) -> Array {
        let (array, is_batched) = &self.operands[operand];
        if *is_batched {
            array.clone()
        } else {
            array.then(|meta| array.expanded(&self.shape(&meta.shape)))
        }
    }

    pub fn all_operands(&self) -> Vec<Array> {
        (0..self.operands.len()).map(|operand| self.operand(operand)).collect()
    }

    pub fn batched_results(&self) -> impl Iterator<Item = Meta> {
        self.results.iter().map(|meta| meta.with_shape(self.shape(&meta.shape)))
    }

    /// Applies a primitive of one result to operands that all have the batch axis.
    pub fn record(&self, primitive: Primitive) -> Array {
        let result = &self.results[0];
        Array::record(primitive, &self.all_operands(), result.with_shape(self.shape(&result.shape)))
    }

    /// The whole rule of a primitive of one result that ignores leading axes.
    pub fn record_unchanged(&self) -> Array {
        self.record(self.primitive.clone())
    }
}

/// How a primitive is differentiated and batched. Every rule builds ordinary operations.
pub(crate) trait Rules {
    /// Whether the derivatives use this operand's value. The tape keeps no other.
    fn needs_operand(&self, operand: usize) -> bool;

    /// Whether the tape should keep this result for [`Applied::result`].
    fn keeps_result(&self, _position: usize, _result: &Node) -> bool {
        false
    }

    /// Clears the operands that derivatives do not pass through, among those that have one.
    fn restrict_sources(&self, _sources: &mut [Option<usize>]) -> Result<()> {
        Ok(())
    }

    /// The results' tangents, from the operands', of which at least one is not zero.
    fn tangents(&self, call: &Applied, mode: Mode, tangents: Derivatives) -> Result<Derivatives>;

    /// The terms of the `active` operands' cotangents, from the results' cotangents, of which at
    /// least one is not zero.
    fn adjoints(
        &self,
        call: &Applied,
        mode: Mode,
        active: &[bool],
        cotangents: Derivatives,
    ) -> Result<Terms>;

    /// The same within a reversed loop. A rule that can add in place may take an operand's total so
    /// far, which its term must then include.
    fn adjoints_onto(
        &self,
        call: &Applied,
        mode: Mode,
        active: &[bool],
        cotangents: Derivatives,
        _take_total: &mut dyn FnMut(usize) -> Option<Array>,
    ) -> Result<Terms> {
        self.adjoints(call, mode, active, cotangents)
    }

    /// The results for a whole batch. Each has the batch as a new first axis, or else serves all.
    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>>;
}

/// A primitive of one result that is linear in all its operands together, and so is its own
/// tangent rule.
pub(crate) trait Linear {
    /// The operand that holds indices, and is fixed instead.
    const INDICES: Option<usize> = None;

    /// What the result's cotangent adds to one operand's.
    fn adjoint(&self, call: &Applied, operand: usize, cotangent: &Array) -> Term;

    fn batched(&self, batch: &Batch<'_>) -> Array;
}

impl<L: Linear> Rules for L {
    fn needs_operand(&self, operand: usize) -> bool {
        L::INDICES == Some(operand)
    }

    fn tangents(&self, call: &Applied, _: Mode, tangents: Derivatives) -> Result<Derivatives> {
        let operand = |(operand, tangent)| match tangent {
            Some(tangent) => tangent,
            None if self.needs_operand(operand) => call.operands[operand].clone(),
            None => Array::filled(call.operand_meta(operand), 0.0),
        };
        let operands: Vec<Array> = tangents.into_iter().enumerate().map(operand).collect();
        Ok(vec![Some(Array::record(call.primitive.clone(), &operands, call.results[0].clone()))])
    }

    fn adjoints(
        &self,
        call: &Applied,
        _: Mode,
        active: &[bool],
        cotangents: Derivatives,
    ) -> Result<Terms> {
        Ok(each_active(active, &cotangents, |operand, seed| self.adjoint(call, operand, seed)))
    }

    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        Ok(vec![self.batched(batch)])
    }
}

/// The adjoints of a primitive of one result, from the `term` of an operand and that cotangent.
pub(super) fn each_active(
    active: &[bool],
    cotangents: &Derivatives,
    term: impl Fn(usize, &Array) -> Term,
) -> Terms {
    let cotangent = |operand: usize| cotangents[0].as_ref().filter(|_| active[operand]);
    // The first operand goes last: its term may overwrite the cotangent, which the others read.
    let terms = (0..active.len()).rev().map(|operand| Some(term(operand, cotangent(operand)?)));
    let mut terms: Terms = terms.collect();
    terms.reverse();
    terms
}
