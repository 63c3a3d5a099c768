//! Matrix products. The output is cut into panels by its shape alone, and the `gemm` crate
//! computes each on one thread, so the bits do not depend on how many threads there are.

use num_complex::{Complex32, Complex64};
use num_traits::One;

use super::threads;
use crate::backend::interface::Frame;
use crate::dtype::DType;
use crate::error::Result;
use crate::plan::{Matmul, Matrices};

/// Panels start at multiples of this, to keep whole vectors together.
const ALIGNMENT: usize = 16;

/// # Safety
/// As for `Executable::run`.
pub(super) unsafe fn run(product: &Matmul, frame: Frame<'_>) -> Result<()> {
    let multiply = match product.dtype {
        DType::F32 => multiply::<f32>,
        DType::F64 => multiply::<f64>,
        DType::C64 => multiply::<Complex32>,
        DType::C128 => multiply::<Complex64>,
        DType::I64 | DType::Bool => unreachable!("matrix products are of floats"),
    };
    // SAFETY: passed on to the caller.
    unsafe { multiply(product, frame) }
}

/// The height and width of a panel.
///
/// Each panel packs its own operands, so beyond the first cut panels stay large.
fn panel(&Matmul { batch, m, n, k, .. }: &Matmul) -> (usize, usize) {
    let (mut height, mut width) = (m, n);
    loop {
        let panels = batch * m.div_ceil(height) * n.div_ceil(width);
        let (min_side, min_work) = if panels == 1 { (32, 1 << 19) } else { (256, 1 << 22) };
        let work = (height * width).saturating_mul(k);
        let side = if height > width { &mut height } else { &mut width };
        if *side < min_side || work < min_work || panels >= 32 {
            return (height, width);
        }
        *side = side.div_ceil(2).next_multiple_of(ALIGNMENT);
    }
}

unsafe fn multiply<T: One + 'static>(product: &Matmul, frame: Frame<'_>) -> Result<()> {
    let &Matmul { batch, m, n, k, left, right, .. } = product;
    let (height, width) = panel(product);
    let (down, across) = (m.div_ceil(height), n.div_ceil(width));
    let cycles = ((m * n).saturating_mul(k) / 8 + 200).saturating_mul(batch);
    threads::for_ranges(batch * down * across, cycles, |panels| {
        for panel in panels {
            let matrix = panel / (down * across);
            let (row, column) = (panel / across % down * height, panel % across * width);
            let element = |of: Matrices, row: usize, column: usize| {
                let within = row * of.row_stride + column * of.column_stride;
                (frame.address(of.slot) as *const T)
                    .wrapping_add(of.offset + matrix * of.batch_stride + within)
            };
            let output = frame.address(product.output) as *mut T;
            // SAFETY: the panel lies within the output, which no other task's does, and the rows
            // and columns that it reads lie within the operands.
            unsafe {
                gemm::gemm(
                    height.min(m - row),
                    width.min(n - column),
                    k,
                    output.add((matrix * m + row) * n + column),
                    1,
                    n as isize,
                    product.accumulate,
                    element(left, row, 0),
                    left.column_stride as isize,
                    left.row_stride as isize,
                    element(right, 0, column),
                    right.column_stride as isize,
                    right.row_stride as isize,
                    T::one(),
                    T::one(),
                    false,
                    false,
                    false,
                    gemm::Parallelism::None,
                );
            }
        }
        Ok(())
    })
}
