//! Finds the strides by which a product can read its factors where they lie, and write its result as it is used.

use super::Lowering;
use crate::device_id::DeviceId;
use crate::graph::Meta;
use crate::plan::reindex::{Movement, Reindex};
use crate::plan::{Layout, Matmul, Matrices, SlotId, Step, View};
use crate::scalar::program::Parts;
use crate::shape::{Shape, count, inverse};

/// The fewest terms for which a call of cuBLAS on a part of a batch beats a copy that lets it take all.
const MIN_CALL: usize = 1 << 26;

/// A product is not turned over if that would leave it fewer columns than this, and than it has.
const MIN_COLUMNS: usize = 32;

impl Matrices {
    fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    /// A view of this shape as so many `groups` of matrices, if BLAS can take it as it lies.
    pub(super) fn of(View { slot, layout }: &View, shape: &[usize], groups: usize) -> Option<Self> {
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

impl Matmul {
    /// The same product, as `(AB)ᵀ = BᵀAᵀ` if its output's columns are contiguous and its rows are not.
    pub(super) fn with_contiguous_rows(self) -> Self {
        if self.output.column_stride == 1 {
            return self;
        }
        let [left, right, output] = [self.right, self.left, self.output].map(Matrices::transposed);
        Self { m: self.n, n: self.m, left, right, output, ..self }
    }
}

/// Where the elements of `shape` lie, if its axes are stored in this `order`.
pub(super) fn layout_in_order(shape: &[usize], order: &[usize]) -> Layout {
    let (mut strides, mut size) = (vec![0; shape.len()], 1);
    for &axis in order.iter().rev() {
        (strides[axis], size) = (size, size * shape[axis] as isize);
    }
    Layout::new(0, &strides[..])
}

impl<'f> Lowering<'f> {
    /// Into how many groups a product's batch is cut, so that the most of its arrays need no copy. Also the
    /// order in which its result's axes are used, if it can write them so.
    pub(super) fn arrangement(
        &self,
        operands: &[usize],
        value: usize,
    ) -> (usize, Option<&'f [usize]>) {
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
            let is_plain = output.lie_in_turn(batch, [m, n]);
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
    pub(super) fn step_in_order(
        &mut self,
        step: Step,
        output: SlotId,
        result: &Meta,
        order: &[usize],
    ) -> Parts {
        let turned = result.with_shape(order.iter().map(|&at| result.shape[at]).collect::<Shape>());
        let parts = self.step(step, output, &turned);
        let back = Reindex::new(&turned.shape, &result.shape, Movement::Permute(inverse(order)));
        let parts = self.fuser.expressions.reindex(result.device, &parts, &back);
        parts.expect("any layout can be permuted")
    }

    fn matrices_as_they_lie(&self, value: usize, groups: usize) -> Option<Matrices> {
        Matrices::of(&self.existing_view(value)?, &self.meta(value).shape, groups)
    }

    /// A value as BLAS takes it: as it lies if it can, or else stored anew.
    pub(super) fn matrices(&mut self, value: usize, groups: usize) -> Matrices {
        self.matrices_as_they_lie(value, groups).unwrap_or_else(|| {
            let shape = &self.meta(value).shape;
            let view = View { slot: self.in_slot(value), layout: Layout::row_major(shape) };
            Matrices::of(&view, shape, groups).expect("BLAS takes row-major matrices")
        })
    }
}
