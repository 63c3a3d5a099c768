//! A loop's pullback by dual numbers: a tangent for each differentiated number goes through the
//! loop in registers, and meets the cotangents afterwards.
//!
//! Members of a loop do not meet, so one tangent serves the same number of every member.

use super::pullback::Pullback;
use super::tangents;
use crate::array::Array;
use crate::dtype::{DType, Type};
use crate::error::Result;
use crate::graph::{Meta, places};
use crate::ops::rules::{Derivatives, Mode};
use crate::plan::{MemberAxes, Members};
use crate::shape::{Shape, count};
use crate::transform::custom::has_adjoint_rule;

/// Each tangent costs up to twice the values, and a reversed loop three times them and its memory.
const MAX_TANGENTS: usize = 4;
/// A loop that must be reversed from checkpoints runs forwards several times more.
const MAX_TANGENTS_FOR_CHECKPOINTS: usize = 16;

/// The differentiated numbers of one member.
pub(super) struct Seeds<'m> {
    members: &'m Members,
    /// For each operand, the axes along which its numbers belong to different members.
    axes: Vec<MemberAxes>,
    all: Vec<Seed>,
}

struct Seed {
    operand: usize,
    element: usize,
    is_imaginary: bool,
}

/// `shape` with length 1 along the axes that `keeps` refuses.
fn narrowed(shape: &[usize], axes: &MemberAxes, keeps: impl Fn(Option<usize>) -> bool) -> Shape {
    shape.iter().zip(axes).map(|(&len, &member)| if keeps(member) { len } else { 1 }).collect()
}

impl<'m> Seeds<'m> {
    /// `None` if the mode forbids duals, they would bypass a user's adjoint rule, or a reversed loop
    /// would cost less.
    pub fn few(pullback: &Pullback<'_>, members: &'m Members) -> Option<Self> {
        let Pullback { recurrence, call, mode, active, cotangents, .. } = pullback;
        let control = &recurrence.control;
        let state: usize = call.results[..recurrence.carries].iter().map(Meta::bytes).sum();
        let most = match control.steps {
            _ if *mode == Mode::Reverse || has_adjoint_rule(&call.primitive) => return None,
            ..=1 => return None,
            steps if recurrence.has_while() || steps.saturating_mul(state) > control.budget => {
                MAX_TANGENTS_FOR_CHECKPOINTS
            }
            _ => MAX_TANGENTS,
        };
        // The loop with its tangents must still be one kernel.
        let most = most.min(members.room / 3);

        let mut seeds = Self { members, axes: members.operands.clone(), all: Vec::new() };
        // A result that sums over the members has no tangent for each.
        let results = || members.results.iter().zip(cotangents).filter(|(_, seen)| seen.is_some());
        let is_apart = |member: &usize| results().all(|(axes, _)| axes.contains(&Some(*member)));
        for operand in places(active) {
            let meta = call.operand_meta(operand);
            seeds.axes[operand].iter_mut().for_each(|member| *member = member.filter(is_apart));
            let elements = count(&narrowed(&meta.shape, &seeds.axes[operand], |x| x.is_none()));
            let parts = &[false, true][..meta.dtype().parts()];
            if seeds.all.len() + elements * parts.len() > most {
                return None;
            }
            let both = |element| {
                parts.iter().map(move |&is_imaginary| Seed { operand, element, is_imaginary })
            };
            seeds.all.extend((0..elements).flat_map(both));
        }
        Some(seeds)
    }

    /// A constant mask that picks a seed's element in every member.
    fn mask(&self, seed: &Seed, meta: &Meta) -> Array {
        let own = narrowed(&meta.shape, &self.axes[seed.operand], |member| member.is_none());
        let number =
            Meta { shape: Shape::new(), ty: Type::strong(DType::I64), device: meta.device };
        let elements = Array::iota(count(&own), meta.device).reshaped(&own);
        elements.eq(Array::filled(&number, seed.element as f64))
    }

    pub fn pull(&self, pullback: &Pullback<'_>) -> Result<Derivatives> {
        let Pullback { recurrence, call, mode, cotangents, .. } = pullback;
        let tangent = |direction: usize, operand: usize| {
            let seed = Some(&self.all[direction]).filter(|seed| seed.operand == operand)?;
            let meta = call.operand_meta(operand);
            let unit = self.mask(seed, meta).retyped(meta.ty.real());
            let unit = if seed.is_imaginary { unit.zeros_like().with_im(unit) } else { unit };
            Some(unit.retyped(meta.ty).expanded(&meta.shape))
        };
        let pushed = tangents::push(recurrence, &call.operands, *mode, self.all.len(), &tangent)?;

        let mut parts: Vec<[Option<Array>; 2]> = vec![[None, None]; call.operands.len()];
        for (seed, tangents) in self.all.iter().zip(pushed) {
            let meta = call.operand_meta(seed.operand);
            let real = meta.with_type(meta.ty.real());
            let pairs = cotangents.iter().zip(tangents).enumerate();
            let terms = pairs.filter_map(|(result, (cotangent, tangent))| {
                let (c, t) = (cotangent.as_ref()?, tangent?);
                let product = match call.results[result].dtype().is_complex() {
                    true => c.re().chain(t.re()) + c.im().chain(t.im()),
                    false => c.chain(t),
                };
                Some(
                    self.for_each_member(&product, result, seed.operand, meta)
                        .converted_like(&real),
                )
            });
            if let Some(cotangent) = terms.reduce(|sum, term| sum + term) {
                let part = &mut parts[seed.operand][usize::from(seed.is_imaginary)];
                let others = part.take().unwrap_or_else(|| Array::filled(&real, 0.0));
                *part = Some(self.mask(seed, meta).select(cotangent, others));
            }
        }
        let join = |[re, im]: [Option<Array>; 2]| match im {
            Some(im) => Some(re.unwrap_or_else(|| im.zeros_like()).with_im(im)),
            None => re,
        };
        Ok(parts.into_iter().map(join).collect())
    }

    /// The sums of an array like a result, one for each member of an operand, on that one's axes.
    fn for_each_member(&self, terms: &Array, result: usize, operand: usize, meta: &Meta) -> Array {
        let (from, to) = (&self.members.results[result], &self.axes[operand]);
        let place =
            |member: Option<usize>| to.iter().position(|&own| own.is_some() && own == member);
        let mut order: Shape = (0..from.len()).collect();
        order.sort_by_key(|&axis| place(from[axis]));
        terms.then(|Meta { shape, .. }| {
            let sums = terms.summed_to(&narrowed(shape, from, |member| place(member).is_some()));
            sums.permuted(&order).reshaped(&narrowed(&meta.shape, to, |member| member.is_some()))
        })
    }
}
