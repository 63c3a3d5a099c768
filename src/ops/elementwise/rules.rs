//! The derivatives of a broadcast, each of which is a broadcast again, and its batching.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;

use crate::array::Array;
use crate::cache::Cache;
use crate::dtype::Type;
use crate::error::Result;
use crate::graph::{Meta, Primitive};
use crate::ops::rules::{Applied, Batch, Derivatives, Mode, Rules, Terms, dense};
use crate::scalar::differentiate::{self, Derivative, Stored};
use crate::scalar::program::Program;

type Flags = SmallVec<[bool; 16]>;

/// How a broadcast's pullback is formed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sweep {
    Duals,
    Reverse,
}

/// A program, which of its inputs are active, and for a pullback which outputs have cotangents.
type Request = (Arc<Program>, Flags, Option<(Flags, Sweep)>);

fn derivative(request: Request) -> Arc<Derivative> {
    static DERIVATIVES: LazyLock<Cache<Request, Arc<Derivative>>> =
        LazyLock::new(|| Cache::new(4096));
    let Ok(derivative) = DERIVATIVES.get_or_make(request, |(program, active, pullback)| {
        Ok::<_, Infallible>(Arc::new(match pullback {
            None => differentiate::pushforward(program, active),
            Some((has_cotangent, Sweep::Duals)) => {
                differentiate::mixed_pullback(program, active, has_cotangent)
            }
            Some((has_cotangent, Sweep::Reverse)) => {
                differentiate::pullback(program, active, has_cotangent, 0)
            }
        }))
    });
    derivative
}

/// Whether a program's slopes do not depend on its `active` inputs.
pub(crate) fn is_linear(program: &Arc<Program>, active: &[bool]) -> bool {
    let pushforward = derivative((program.clone(), active.into(), None));
    !pushforward.inputs.iter().any(|&input| active.get(input) == Some(&true))
}

fn presence(arrays: &[Option<Array>]) -> Flags {
    arrays.iter().map(Option::is_some).collect()
}

/// Applies a derivative to a call's operands and to `seeds`, its tangents or cotangents. `types`
/// has the type of each place that a result may belong to.
fn apply(
    derivative: &Derivative,
    call: &Applied,
    seeds: &[Option<Array>],
    types: &[Type],
) -> Result<Derivatives> {
    let operand = |&input: &usize| match input.checked_sub(call.operands.len()) {
        Some(seed) => seeds[seed].as_ref().expect("a derivative takes only the seeds that exist"),
        None => &call.operands[input],
    };
    let results = derivative.outputs.iter().map(|&place| call.results[0].with_type(types[place]));
    let primitive = Primitive::Broadcast(derivative.program.clone());
    let results = Array::record_many(primitive, derivative.inputs.iter().map(operand), results)?;
    let mut placed = vec![None; types.len()];
    derivative
        .outputs
        .iter()
        .zip(results)
        .for_each(|(&place, result)| placed[place] = Some(result));
    Ok(placed)
}

impl Rules for Arc<Program> {
    fn needs_operand(&self, _: usize) -> bool {
        true
    }

    fn tangents(&self, call: &Applied, _: Mode, tangents: Derivatives) -> Result<Derivatives> {
        let types: SmallVec<[Type; 4]> = call.results.iter().map(|meta| meta.ty).collect();
        apply(&derivative((self.clone(), presence(&tangents), None)), call, &tangents, &types)
    }

    fn adjoints(
        &self,
        call: &Applied,
        mode: Mode,
        active: &[bool],
        cotangents: Derivatives,
    ) -> Result<Terms> {
        let metas: SmallVec<[&Meta; 8]> =
            (0..call.operands.len()).map(|operand| call.operand_meta(operand)).collect();
        let types: SmallVec<[Type; 8]> = metas.iter().map(|meta| meta.ty).collect();
        let sweep = if mode == Mode::Reverse { Sweep::Reverse } else { Sweep::Duals };
        let pullback =
            derivative((self.clone(), active.into(), Some((presence(&cotangents), sweep))));
        let spread = apply(&pullback, call, &cotangents, &types)?;
        let unbroadcast = |(spread, meta): (Option<Array>, &Meta)| {
            Some(spread?.summed_to(&meta.shape).moved(meta.device))
        };
        Ok(dense(spread.into_iter().zip(metas).map(unbroadcast)))
    }

    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        let Meta { shape, device, .. } = &batch.results[0];
        // A batch of numbers is a vector, which no longer joins other devices.
        let align = |(operand, is_batched): &(Array, bool)| {
            if *is_batched {
                operand.with_member_rank(shape.len()).moved(*device)
            } else {
                operand.clone()
            }
        };
        let operands: Vec<Array> = batch.operands.iter().map(align).collect();
        Array::record_many(batch.primitive.clone(), &operands, batch.batched_results())
    }
}

/// A broadcast whose derivatives are read from memory.
pub(crate) struct StoredDuals {
    /// Arrays of packed `Dual`s, whose fields lie along the last axis.
    pub duals: Vec<Array>,
    /// A linear broadcast with the original's derivatives.
    pub linear: Applied,
    /// For each of its operands, the original's operand that it stands for, if it is no partial.
    pub operands: Vec<Option<usize>>,
    /// For each of its results, the original's.
    pub results: Vec<usize>,
}

pub(crate) fn store_duals(
    program: &Arc<Program>,
    call: &Applied,
    active: &[bool],
) -> Result<StoredDuals> {
    type Key = (Arc<Program>, Flags);
    static SPLITS: LazyLock<Cache<Key, Arc<Stored>>> = LazyLock::new(|| Cache::new(1024));
    let split = |_: &Key| Ok::<_, Infallible>(Arc::new(differentiate::stored(program, active)));
    let Ok(stored) = SPLITS.get_or_make((program.clone(), active.into()), split);
    let Stored { forward, inputs, fields, linear } = &*stored;

    let metas =
        forward.outputs.iter().map(|output| call.results[0].with_type(Type::strong(output.dtype)));
    let operands = inputs.iter().map(|&input| &call.operands[input]);
    let mut computed =
        Array::record_many(Primitive::Broadcast(forward.clone()), operands, metas)?.into_iter();
    let pack = |&count: &usize| Array::packed(&computed.by_ref().take(count).collect::<Vec<_>>());
    let duals: Vec<Array> = fields.iter().map(pack).collect();

    let places: Vec<(&Array, usize)> = duals
        .iter()
        .zip(fields)
        .flat_map(|(dual, &count)| (0..count).map(move |field| (dual, field)))
        .collect();
    let operand = |&input: &usize| match input.checked_sub(call.operands.len()) {
        Some(field) => places[field].0.field(places[field].1),
        None => call.operands[input].unneeded(),
    };
    let operands: SmallVec<[Array; 3]> = linear.inputs.iter().map(operand).collect();
    operands.iter().try_for_each(|operand| operand.node().map(drop))?;
    let results = linear.outputs.iter().map(|&output| call.results[output].clone()).collect();
    Ok(StoredDuals {
        linear: Applied {
            primitive: Primitive::Broadcast(linear.program.clone()),
            operands,
            results,
            kept: Vec::new(),
        },
        operands: linear
            .inputs
            .iter()
            .map(|&input| (input < call.operands.len()).then_some(input))
            .collect(),
        results: linear.outputs.clone(),
        duals,
    })
}
