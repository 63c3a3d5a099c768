//! Records a [convolution](Convolution) for a device's library, and has its rules.

#[cfg(test)]
mod tests;

use super::rules::{Applied, Batch, Derivatives, Mode, Rules, Term, Terms, each_active};
use crate::array::Array;
use crate::backend;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Convolution, Meta, Precision, Primitive, Role, Sweep};
use crate::shape::{Shape, count};

/// With fewer products than this, a library's call costs more than it can save.
const MIN_PRODUCTS: usize = 1 << 24;

/// Patches of more bytes than this are not worth their speed.
const MAX_PATCH_BYTES: usize = 1 << 30;

impl Array {
    /// This `[batch, lengths.., channels]` under the weight `[outputs, sizes.., inputs / groups]`, which
    /// has these `windows` along each axis. `None` if a product of patches serves better, or alone.
    ///
    /// `sweeps` have each axis's stride, dilation and padding at the start.
    pub(crate) fn convolved_by_library(
        &self,
        weight: &Self,
        (sweeps, windows): (&[[usize; 3]], &[usize]),
        groups: usize,
    ) -> Result<Option<Self>> {
        let metas = [self.meta()?, weight.meta()?];
        let (common, [x, w]) = (super::common_meta(&metas)?, metas.map(|meta| &meta.shape));
        let result = common.with_shape([&[x[0]], windows, &[w[0]]].concat());
        let (rows, taps) = (x[0] * count(windows), count(&w[1..]));
        let precision = Precision::allowed();
        let patch_bytes = rows.saturating_mul(taps * groups * common.dtype().size());
        let prefers_patches =
            groups > 1 || precision == Precision::Full && backend::has_fast_products(common.device);
        // With the channels last, cuDNN has no gradients in `F64`.
        let is_wanted = common.dtype() == DType::F32
            && rows.saturating_mul(count(w)) >= MIN_PRODUCTS
            && count(x).max(result.count()) < 1 << 30
            && (!prefers_patches || patch_bytes > MAX_PATCH_BYTES);
        if !is_wanted || !backend::can_convolve(common.device) {
            return Ok(None);
        }
        // The last window may reach further beyond the end than the first does before the start.
        let mut input = self.converted_like(&common);
        for (axis, (&[stride, dilation, padding], len)) in (1..).zip(sweeps.iter().zip(windows)) {
            let span = (len - 1) * stride + (w[axis] - 1) * dilation + 1;
            input = input.pad(axis as isize, 0, span.saturating_sub(x[axis] + 2 * padding), 0);
        }
        let sweep = |&[stride, dilation, padding]: &[usize; 3]| Sweep { stride, dilation, padding };
        let sweeps = sweeps.iter().map(sweep).collect();
        let kind = Convolution { result: Role::Output, sweeps, groups, precision };
        Ok(Some(kind.of([&input, &weight.converted_like(&common)], &result)))
    }
}

impl Convolution {
    fn of(&self, operands: [&Array; 2], result: &Meta) -> Array {
        Array::record(Primitive::Convolution(self.clone()), operands, result.clone())
    }
}

impl Rules for Convolution {
    fn needs_operand(&self, _: usize) -> bool {
        true
    }

    fn tangents(&self, call: &Applied, _: Mode, tangents: Derivatives) -> Result<Derivatives> {
        let term = |(at, tangent): (usize, &Option<Array>)| {
            let mut operands = [&call.operands[0], &call.operands[1]];
            operands[at] = tangent.as_ref()?;
            Some(self.of(operands, &call.results[0]))
        };
        Ok(vec![tangents.iter().enumerate().filter_map(term).reduce(|a, b| a + b)])
    }

    fn adjoints(
        &self,
        call: &Applied,
        _: Mode,
        active: &[bool],
        cotangents: Derivatives,
    ) -> Result<Terms> {
        Ok(each_active(active, &cotangents, |at, seed| {
            let (roles, other) = (self.roles(), &call.operands[1 - at]);
            let operands = if roles[1 - at] < self.result { [other, seed] } else { [seed, other] };
            let adjoint = Self { result: roles[at], ..self.clone() };
            Term::Dense(adjoint.of(operands, call.operand_meta(at)))
        }))
    }

    /// Members that share a weight join the batch. Any others become groups.
    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        let (roles, size, result) = (self.roles(), batch.size, &batch.results[0]);
        let shape = batch.shape(&result.shape);
        if size == 0 {
            return Ok(vec![Array::filled(&result.with_shape(shape), 0.0)]);
        }
        let is_shared = (0..2).any(|at| roles[at] == Role::Weight && !batch.operands[at].1);
        // The axis that the members join, from in front.
        let axis = |role| if is_shared || role == Role::Weight { 0 } else { self.sweeps.len() + 1 };
        let joined = |role, member: &[usize]| {
            let mut shape = Shape::from(member);
            shape[axis(role)] *= size;
            shape
        };
        let operand = |at: usize| -> Result<Array> {
            if is_shared && roles[at] == Role::Weight {
                return Ok(batch.operands[at].0.clone());
            }
            let all = batch.operand(at);
            Ok(all
                .with_axis_moved(0, axis(roles[at]))
                .reshaped(&joined(roles[at], &all.shape()?[1..])))
        };
        let kind = Self { groups: self.groups * if is_shared { 1 } else { size }, ..self.clone() };
        let whole = result.with_shape(joined(self.result, &result.shape));
        let mut apart = result.shape.clone();
        apart.insert(axis(self.result), size);
        let all = kind.of([&operand(0)?, &operand(1)?], &whole).reshaped(&apart);
        Ok(vec![all.with_axis_moved(axis(self.result), 0)])
    }
}
