//! Lowers convolutions, and matrix products: to BLAS or, if they are thin or tiny, to expressions.

use smallvec::smallvec;

use super::Lowering;
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::graph::{Convolution, Meta, Precision, Reduction};
use crate::plan::fusion::{MAX_TINY, is_short};
use crate::plan::reindex::{Movement, Reindex};
use crate::plan::{Convolve, Fusion, Layout, Matmul, Matrices, SlotId, Step, View};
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

/// The fewest terms for which a call of cuBLAS on a part of a batch beats a copy that lets it take all.
const MIN_CALL: usize = 1 << 26;

/// A product is not turned over if that would leave it fewer columns than this, and than it has.
const MIN_COLUMNS: usize = 32;

impl Matrices {
    fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    /// A view of this shape as so many `groups` of matrices, if BLAS can take it as it lies.
    fn of(View { slot, layout }: &View, shape: &[usize], groups: usize) -> Option<Self> {
        let &[ref batch @ .., rows, columns] = shape else { unreachable!("a factor has two axes") };
        let Layout { offset, strides, .. } =
            layout.reshape(shape, &[groups, count(batch) / groups, rows, columns])?;
        let stride = |axis: usize| usize::try_from(strides[axis]).ok();
        // An axis of length 1 has no stride of its own, so it takes one that suits BLAS.
        let (row_stride, column_stride) = match (stride(2)?, stride(3)?) {
            (_, step) if rows == 1 && (step == 1 || columns == 1) => (columns, 1),
            (_, step) if rows == 1 => (1, step),
            (step, _) if columns == 1 => (step, 1),
            steps => steps,
        };
        let is_blas =
            column_stride == 1 && row_stride >= columns || row_stride == 1 && column_stride >= rows;
        let (slot, offset, batch_strides) = (*slot, offset as usize, [stride(0)?, stride(1)?]);
        is_blas.then_some(Self { slot, offset, batch_strides, row_stride, column_stride })
    }
}

/// Where the elements of `shape` lie, if its axes are stored in this `order`.
fn layout_in_order(shape: &[usize], order: &[usize]) -> Layout {
    let (mut strides, mut size) = (vec![0; shape.len()], 1);
    for &axis in order.iter().rev() {
        (strides[axis], size) = (size, size * shape[axis] as isize);
    }
    Layout::new(0, &strides[..])
}

impl<'f> Lowering<'f> {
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
        if self.is_elementwise(operands[0], [count(batch), m, n, k]) {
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
            let view =
                View { slot: self.slot(result), layout: layout_in_order(&result.shape, order) };
            let output = Matrices::of(&view, &result.shape, groups).expect("this order suits");
            let mut product = product(output);
            if output.column_stride != 1 {
                // (AB)ᵀ = BᵀAᵀ
                let [left, right, output] = [right, left, output].map(Matrices::transposed);
                product = Matmul { m: n, n: m, left, right, output, ..product };
            }
            return self.step_in_order(Step::Matmul(product), view.slot, result, order);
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

    /// Into how many groups a product's batch is cut, so that the most of its arrays need no copy. Also the
    /// order in which its result's axes are used, if it can write them so.
    fn arrangement(&self, operands: &[usize], value: usize) -> (usize, Option<&'f [usize]>) {
        let (result, usage) = (self.meta(value), self.usage);
        let (shape, rank) = (&result.shape, result.shape.len());
        let (batch, [m, n]) = (count(&shape[..rank - 2]), [shape[rank - 2], shape[rank - 1]]);
        let terms = result.count().saturating_mul(self.meta(operands[0]).shape[rank - 1]);
        let is_large = |groups: usize| {
            result.device == DeviceId::Cpu || terms / groups.min(batch / groups) >= MIN_CALL
        };
        let order = |groups: usize| {
            let order = usage[value].order.as_deref().filter(|_| operands.len() == 2)?;
            let view = View { slot: 0, layout: layout_in_order(shape, order) };
            let output = Matrices::of(&view, shape, groups)?;
            let is_plain = batch == 1 || output.batch_strides[1] == m * n;
            let is_wide = output.column_stride == 1 || m >= n.min(MIN_COLUMNS);
            (is_wide && (is_plain || is_large(groups))).then_some(order)
        };
        let spared = |&groups: &usize| {
            let factors =
                operands[..2].iter().filter_map(|&at| self.matrices_as_they_lie(at, groups));
            factors.count() + usize::from(order(groups).is_some())
        };
        let cuts = (1..rank - 2).rev().map(|axis| count(&shape[..axis])).filter(|&at| is_large(at));
        let groups = cuts.chain([1]).max_by_key(spared).unwrap_or(1);
        (groups, order(groups))
    }

    /// Adds a step that fills `output` with the result's axes in this `order`, and reads the result.
    fn step_in_order(
        &mut self,
        step: Step,
        output: SlotId,
        result: &Meta,
        order: &[usize],
    ) -> Parts {
        let turned = result.with_shape(order.iter().map(|&at| result.shape[at]).collect::<Shape>());
        let parts = self.step(step, output, &turned);
        let mut inverse = Shape::from(order);
        order.iter().enumerate().for_each(|(place, &axis)| inverse[axis] = place);
        let back = Reindex::new(&turned.shape, &result.shape, Movement::Permute(inverse));
        let parts = self.fuser.expressions.reindex(result.device, &parts, &back);
        parts.expect("any layout can be permuted")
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
    fn is_elementwise(&self, left: usize, sizes @ [batch, m, n, k]: [usize; 4]) -> bool {
        let is_tiny = |axis: usize| sizes[axis] <= MAX_TINY && is_short(&sizes, axis);
        let are_small = m.max(n).max(k) <= MAX_SMALL_MATRIX && is_short(&[batch, k], 1);
        // A few columns are so many products with a vector, which spare a lazy factor its storing.
        let is_thin = is_tiny(2) && (is_tiny(1) || self.existing_view(left).is_none());
        let unrolls = is_tiny(3) || is_thin || are_small;
        unrolls && self.fuser.fusion == Fusion::On
            || !self.meta(left).dtype().is_complex() && [m, n, k].contains(&1)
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

    fn matrices_as_they_lie(&self, value: usize, groups: usize) -> Option<Matrices> {
        Matrices::of(&self.existing_view(value)?, &self.meta(value).shape, groups)
    }

    /// A value as BLAS takes it: as it lies if it can, or else stored anew.
    fn matrices(&mut self, value: usize, groups: usize) -> Matrices {
        self.matrices_as_they_lie(value, groups).unwrap_or_else(|| {
            let shape = &self.meta(value).shape;
            let view = View { slot: self.in_slot(value), layout: Layout::row_major(shape) };
            Matrices::of(&view, shape, groups).expect("BLAS takes row-major matrices")
        })
    }
}
