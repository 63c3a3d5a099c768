//! What a primitive tells the transforms.
//!
//! Nearly every primitive but a broadcast is linear, so it is its own tangent rule and needs only
//! an adjoint. Broadcasts have their rules in `elementwise`, and primitives that carry a user's
//! function have theirs in `transform`.

use smallvec::SmallVec;

use super::{matmul, slice, transfer, view};
use crate::array::Array;
use crate::graph::{Meta, Primitive};
use crate::shape::Shape;

/// A primitive as it was applied.
pub(crate) struct Applied {
    pub primitive: Primitive,
    /// One whose value the rules do not [need](Rules::needs) may be a placeholder.
    pub operands: SmallVec<[Array; 3]>,
    pub results: SmallVec<[Meta; 1]>,
}

impl Applied {
    pub fn operand_meta(&self, operand: usize) -> &Meta {
        self.operands[operand].meta().expect("a recorded operand has not failed")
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
}

/// The rules of a primitive that has one result.
pub(crate) trait Rules {
    /// Whether the derivatives use this operand's value.
    fn needs(&self, _operand: usize) -> bool {
        false
    }

    /// The result's tangent. By default, the primitive is linear in the operands that it does not need.
    fn tangent(&self, call: &Applied, tangents: &[Option<Array>]) -> Array {
        let operand = |(operand, tangent): (usize, &Option<Array>)| match tangent {
            Some(tangent) => tangent.clone(),
            None if self.needs(operand) => call.operands[operand].clone(),
            None => Array::filled(call.operand_meta(operand), 0.0),
        };
        let operands: Vec<Array> = tangents.iter().enumerate().map(operand).collect();
        Array::record(call.primitive.clone(), &operands, call.results[0].clone())
    }

    /// What the result's cotangent adds to one operand's.
    fn adjoint(&self, call: &Applied, operand: usize, cotangent: &Array) -> Array;

    /// The results for a whole batch. By default, the primitive ignores leading axes.
    fn batch(&self, batch: &Batch<'_>) -> Array {
        batch.record(batch.primitive.clone())
    }
}

/// The rules of a primitive, if it has one result and carries neither a program nor a function.
pub(crate) fn rules(primitive: &Primitive) -> Option<&dyn Rules> {
    Some(match primitive {
        // A detached value has no level of differentiation, so only its batching is ever used.
        Primitive::Identity | Primitive::Detach | Primitive::Reshape => &view::Reshape,
        Primitive::Expand => &view::Expand,
        Primitive::Permute(permutation) => permutation,
        Primitive::Slice(region) => region,
        Primitive::Overlay(overlay) => overlay,
        Primitive::Pack => &slice::Pack,
        Primitive::Reduce(reduction) => reduction,
        Primitive::Scan(scan) => scan,
        Primitive::Matmul => &matmul::Matmul,
        Primitive::Fft(fft) => fft,
        Primitive::Gather(gather) => gather,
        Primitive::ScatterAdd(scatter) => scatter,
        Primitive::Transfer => &transfer::Transfer,
        Primitive::Iota
        | Primitive::Strided(_)
        | Primitive::Broadcast(_)
        | Primitive::Barrier
        | Primitive::Checkpoint(_)
        | Primitive::Custom(_)
        | Primitive::Opaque(_) => return None,
    })
}
