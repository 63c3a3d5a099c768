//! Launches kernels/product.cuh.

use std::sync::Arc;

use super::kernel::{Arguments, Late, Launch};
use crate::backend::cuda::load::modules::Function;
use crate::backend::cuda::source::tiling::{Tiling, leading};
use crate::plan::Matmul;

pub(crate) fn launch(step: &Matmul, tiling: Tiling, function: Arc<Function>) -> Launch {
    let mut arguments = Arguments::default();
    for factor in [step.left, step.right] {
        arguments.late(Late::Address(factor.slot, (factor.offset * step.dtype.size()) as isize));
        arguments.sizes(&[factor.batch_stride, leading(factor)]);
    }
    arguments.late(Late::Address(step.output, 0));
    arguments.sizes(&[step.m, step.n, step.k, step.accumulate.into()]);
    let grid = [tiling.blocks(step), 1];
    Launch { function, grid, arguments, scratch_bytes: 0, takes_tickets: false }
}
