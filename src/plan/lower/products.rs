//! Lowers convolutions, and matrix products: to BLAS or, if they are thin or tiny, to expressions.

use smallvec::smallvec;

use super::Lowering;
use super::matrices::layout_in_order;
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::graph::{Convolution, Meta, Precision, Reduction};
use crate::plan::fusion::{MAX_TINY, is_short};
use crate::plan::reindex::{Movement, Reindex};
use crate::plan::{Convolve, Fusion, Matmul, Matrices, Step, View};
use crate::scalar::program::Parts;
use crate::scalar::table::Binary;
use crate::shape::{Shape, count};

/// The longest side of the matrices in a long batch that is multiplied by scalar code.
const MAX_SMALL_MATRIX: usize = 6;

/// A GPU is full with about this many tiles of a product, each with this many rows and columns.
const FULL_TILES: usize = 256;
const TILE: usize = 128;

/// The shortest inner axis that is worth a tile's start and end.
const MIN_PIECE: usize = 128;

/// Into how many equal pieces a GPU cuts a long product with few results, such as a layer's
/// gradient over a large batch. They run as one batch, and a fused kernel adds them up, which beats
/// cuBLAS's own way of splitting.
fn pieces(m: usize, n: usize, k: usize) -> usize {
    let wanted = FULL_TILES / (m.div_ceil(TILE) * n.div_ceil(TILE));
    let fits = |&pieces: &usize| k.is_multiple_of(pieces) && k / pieces >= MIN_PIECE;
    (wanted / 2 + 1..=wanted).rev().find(fits).unwrap_or(1)
}

impl Lowering<'_> {
    pub(super) fn matmul(
        &mut self,
        operands: &[usize],
        value: usize,
        precision: Precision,
    ) -> Parts {
        let result = self.meta(value);
        let &[ref batch @ .., m, n] = &*result.shape else {
            unreachable!("a product has two axes")
        };
        let k = self.meta(operands[0]).shape[batch.len() + 1];
        let total = operands.get(2).copied();
        if k == 0 {
            return total
                .map(|total| self.values[total].clone())
                .unwrap_or_else(|| self.zeros(result));
        }
        if self.is_elementwise(operands, [count(batch), m, n, k]) {
            return self.elementwise_matmul(operands, result, k);
        }
        let dtype = result.dtype();
        let precision =
            if let DType::F32 | DType::C64 = dtype { precision } else { Precision::Full };
        let (groups, order) = self.arrangement(operands, value);
        let [left, right] = [0, 1].map(|side| self.matrices(operands[side], groups));
        let (batch, members, accumulate) = (count(batch), count(batch) / groups, total.is_some());
        let product = |output| Matmul {
            dtype,
            precision,
            batch,
            members,
            m,
            n,
            k,
            left,
            right,
            output,
            accumulate,
        };
        let pieces = if batch == 1 && result.device != DeviceId::Cpu { pieces(m, n, k) } else { 1 };
        if pieces > 1 {
            let (k, partial) = (k / pieces, result.with_shape(&[pieces, m, n][..]));
            let left = Matrices { batch_strides: [0, k * left.column_stride], ..left };
            let right = Matrices { batch_strides: [0, k * right.row_stride], ..right };
            let output = self.slot(&partial);
            let whole = product(Matrices::row_major(output, pieces, [m, n]));
            let cut = Matmul {
                batch: pieces,
                members: pieces,
                k,
                left,
                right,
                accumulate: false,
                ..whole
            };
            let parts = self.step(Step::Matmul(cut), output, &partial);
            let kept = result.with_shape(&[1, m, n][..]);
            let sum = self.reduce(Reduction::Sum, parts, &partial.shape, &kept);
            return self.plus(result, sum, total);
        }
        if let Some(order) = order {
            let (slot, layout) = (self.slot(result), layout_in_order(&result.shape, order));
            let output = Matrices::of(&View { slot, layout }, &result.shape, groups);
            let product = product(output.expect("this order suits")).with_contiguous_rows();
            return self.step_in_order(Step::Matmul(product), slot, result, order);
        }
        let output = match total {
            None => self.slot(result),
            // A thin or empty product is an expression, which others may share.
            Some(total) if self.products.remove(&total) => self.in_slot(total),
            Some(total) if total < self.flat.inputs => self.claimed(total),
            Some(total) => self.in_private_slot(total),
        };
        self.products.insert(value);
        let product = product(Matrices::row_major(output, members, [m, n]));
        self.step(Step::Matmul(product), output, result)
    }

    pub(super) fn convolve(
        &mut self,
        kind: &Convolution,
        operands: &[usize],
        result: &Meta,
    ) -> Parts {
        let slots = [self.in_slot(operands[0]), self.in_slot(operands[1]), self.slot(result)];
        let shapes =
            [self.meta(operands[0]), self.meta(operands[1]), result].map(|x| x.shape.clone());
        let step = Convolve { kind: kind.clone(), dtype: result.dtype(), shapes, slots };
        self.step(Step::Convolve(step), slots[2], result)
    }

    /// Whether a product has too few terms for each element read to be worth a call of BLAS.
    fn is_elementwise(&self, factors: &[usize], sizes @ [batch, m, n, k]: [usize; 4]) -> bool {
        let is_tiny = |axis: usize| sizes[axis] <= MAX_TINY && is_short(&sizes, axis);
        let are_small = m.max(n).max(k) <= MAX_SMALL_MATRIX && is_short(&[batch, k], 1);
        // A few columns are so many products with a vector, which spare a lazy factor its storing. A
        // few rows may take a pass each, which only a factor that fills no memory can afford.
        let is_thin = is_tiny(2) && (is_tiny(1) || self.existing_view(factors[0]).is_none())
            || is_tiny(1) && self.is_outer(factors[1]);
        let unrolls = is_tiny(3) || is_thin || are_small;
        unrolls && self.fuser.fusion == Fusion::On
            || !self.meta(factors[0]).dtype().is_complex() && [m, n, k].contains(&1)
    }

    /// Whether a value is computed from smaller ones alone, as one for each pair of points is.
    fn is_outer(&self, value: usize) -> bool {
        let (meta, expressions) = (self.meta(value), &self.fuser.expressions);
        let is_whole = |&load: &usize| expressions.load(load).is_whole(meta.count());
        self.existing_view(value).is_none()
            && !expressions
                .unordered_cone(meta.device, &self.values[value])
                .loads
                .iter()
                .any(is_whole)
    }

    /// The sum along `k` of terms over `[.., m, k, n]`, which fuses like any other.
    fn elementwise_matmul(&mut self, operands: &[usize], result: &Meta, k: usize) -> Parts {
        let (device, rank) = (result.device, result.shape.len());
        let with_axis = |shape: &Shape, axis: usize, len: usize| {
            let mut shape = shape.clone();
            shape.insert(axis, len);
            shape
        };
        let [a, b] = [(0, rank), (1, rank - 2)].map(|(side, axis)| {
            self.reshaped(operands[side], &with_axis(&self.meta(operands[side]).shape, axis, 1))
        });
        let mut product = |i: usize, j: usize| self.binary(device, Binary::Mul, a[i], b[j]);
        let terms = if result.dtype().is_complex() {
            let [rr, ii, ri, ir] = [product(0, 0), product(1, 1), product(0, 1), product(1, 0)];
            smallvec![
                self.binary(device, Binary::Sub, rr, ii),
                self.binary(device, Binary::Add, ri, ir)
            ]
        } else {
            smallvec![product(0, 0)]
        };
        let [domain, kept] = [k, 1].map(|len| with_axis(&result.shape, rank - 1, len));
        let sums = self.reduce(Reduction::Sum, terms, &domain, &result.with_shape(kept.clone()));
        let squeeze = Reindex::new(&kept, &result.shape, Movement::Reshape);
        let sums = self.fuser.expressions.reindex(device, &sums, &squeeze);
        self.plus(result, sums.expect("any layout can be squeezed"), operands.get(2).copied())
    }

    fn plus(&mut self, result: &Meta, parts: Parts, total: Option<usize>) -> Parts {
        match total {
            Some(total) => self.sum(result.device, &parts, &self.values[total].clone()),
            None => parts,
        }
    }
}
