//! Launches kernels/product.cuh and small_product.cuh.

use std::sync::Arc;

use super::kernel::{Arguments, Late, Launch};
use crate::backend::cuda::load::modules::Function;
use crate::backend::cuda::source::tiling::{Tiling, leading, small_grid};
use crate::plan::Matmul;

pub(crate) fn launch(step: &Matmul, tiling: Tiling, function: Arc<Function>) -> Launch {
    let mut arguments = Arguments::default();
    for array in [step.left, step.right, step.output] {
        arguments.late(Late::Address(array.slot, (array.offset * step.dtype.size()) as isize));
        arguments.sizes(&[array.batch_strides[0], array.batch_strides[1], leading(array)]);
    }
    arguments.sizes(&[step.members, step.m, step.n, step.k, step.accumulate.into()]);
    let grid = [tiling.blocks(step), 1];
    Launch { function, grid, arguments, scratch_bytes: 0, takes_tickets: false }
}

pub(crate) fn launch_small(step: &Matmul, function: Arc<Function>) -> Launch {
    let (Matmul { left, right, .. }, mut arguments) = (step, Arguments::default());
    for (factor, lines, [along, across]) in [
        (left, step.m, [left.row_stride, left.column_stride]),
        (right, step.n, [right.column_stride, right.row_stride]),
    ] {
        arguments.late(Late::Address(factor.slot, (factor.offset * step.dtype.size()) as isize));
        arguments.sizes(&[lines, factor.batch_strides[1], along, across]);
    }
    arguments.late(Late::Address(step.output.slot, 0));
    arguments.sizes(&[step.k, step.accumulate.into()]);
    Launch { function, grid: small_grid(step), arguments, scratch_bytes: 0, takes_tickets: false }
}
