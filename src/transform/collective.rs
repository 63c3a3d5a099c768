//! The two linear primitives from which all collectives are composed, and their rules.
//!
//! The function that is differentiated is the sum of all ranks' losses. So a sum is its own adjoint,
//! and the adjoint of a route sends every piece back.

use std::any::Any;
use std::sync::Arc;

use crate::array::Array;
use crate::backend::ranks::{Pattern, Ranks};
use crate::error::{Result, Site};
use crate::graph::{Buffer, Foreign, Meta, OpaqueFunction, Primitive};
use crate::ops::rules::{Applied, Batch, Derivatives, Mode, Rules, Terms, dense};

/// One exchange of an array with an axis, of a numeric type if it is summed.
#[derive(Clone)]
pub(crate) struct Collective {
    pub ranks: &'static Ranks,
    pub pattern: Pattern,
    /// What all ranks must agree that they are doing, in words.
    pub label: String,
    pub site: Site,
}

struct Call {
    collective: Collective,
    /// The operand, and the result.
    metas: [Meta; 2],
}

impl Collective {
    pub fn of(&self, x: &Array) -> Result<Array> {
        let (operand, mut result) = (x.meta()?.clone(), x.meta()?.clone());
        if let Pattern::Route { receives, .. } = &self.pattern {
            result.shape[0] = receives.iter().map(|&(_, len)| len).sum();
        }
        let call = Arc::new(Call { collective: self.clone(), metas: [operand, result.clone()] });
        let primitive = Primitive::Collective(Foreign::new(call));
        Ok(Array::record_many(primitive, [x], [result])?.remove(0))
    }

    pub(super) fn carried(call: &Foreign<dyn OpaqueFunction>) -> &Self {
        let call: &dyn Any = &**call.get();
        &call.downcast_ref::<Call>().expect("a collective carries its call").collective
    }

    fn named(&self, label: String) -> Self {
        Self { label, ..self.clone() }
    }
}

impl OpaqueFunction for Call {
    fn call(&self, operands: Vec<Buffer>) -> Result<Vec<Buffer>> {
        let Collective { ranks, pattern, label, site } = &self.collective;
        Ok(vec![ranks.carry(label, pattern, &self.metas, &operands[0]).map_err(|x| x.at(*site))?])
    }
}

/// A rank takes part even if its own derivative is zero.
fn or_zeros(mut derivatives: Derivatives, like: &Meta) -> Array {
    derivatives
        .remove(0)
        .map_or_else(|| Array::filled(like, 0.0), |derivative| derivative.converted_like(like))
}

impl Rules for Collective {
    fn needs_operand(&self, _: usize) -> bool {
        false
    }

    fn tangents(&self, call: &Applied, _: Mode, tangents: Derivatives) -> Result<Derivatives> {
        let own = self.named(format!("the tangent of {}", self.label));
        Ok(vec![Some(own.of(&or_zeros(tangents, call.operand_meta(0)))?)])
    }

    fn adjoints(&self, call: &Applied, _: Mode, _: &[bool], seeds: Derivatives) -> Result<Terms> {
        let mut adjoint = self.named(format!("the adjoint of {}", self.label));
        if let Pattern::Route { sends, receives } = &mut adjoint.pattern {
            std::mem::swap(sends, receives);
        }
        Ok(dense([Some(adjoint.of(&or_zeros(seeds, &call.results[0]))?)]))
    }

    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        let own = self.named(format!("a batch of {} of {}", batch.size, self.label));
        Ok(vec![own.of(&batch.operand(0).with_axis_moved(0, 1))?.with_axis_moved(1, 0)])
    }
}
