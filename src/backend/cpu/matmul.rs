//! Matrix products. The output is cut into panels by its shape alone, and the `gemm` crate
//! computes each on one thread, so the bits do not depend on how many threads there are.

use num_complex::{Complex32, Complex64};
use num_traits::One;

use super::memory::with_scratch;
use super::threads;
use super::transpose::transpose;
use crate::backend::interface::Frame;
use crate::dtype::DType;
use crate::error::Result;
use crate::plan::{Matmul, Matrices};

/// Panels start at multiples of this, to keep whole vectors together.
const ALIGNMENT: usize = 16;

/// The columns of a transposed right operand that are turned at once: whole microkernels.
const STRIP: usize = 48;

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

/// The first element of a matrix, and its row and column strides.
#[derive(Clone, Copy)]
struct Matrix<T>(*mut T, [usize; 2]);

impl<T> Matrix<T> {
    /// The part that starts at this element.
    fn at(self, row: usize, column: usize) -> Self {
        Self(self.0.wrapping_add(row * self.1[0] + column * self.1[1]), self.1)
    }
}

unsafe fn multiply<T: Copy + One + 'static>(product: &Matmul, frame: Frame<'_>) -> Result<()> {
    let &Matmul { batch, m, n, k, left, right, accumulate, .. } = product;
    let output = Matrices {
        slot: product.output,
        offset: 0,
        batch_stride: m * n,
        row_stride: n,
        column_stride: 1,
    };
    let (height, width) = panel(product);
    let (down, across) = (m.div_ceil(height), n.div_ceil(width));
    let cycles = ((m * n).saturating_mul(k) / 8 + 200).saturating_mul(batch);
    // `gemm` packs a transposed right operand one element at a time, which shows unless the panel
    // is tall.
    let turns_right = right.column_stride != 1
        && (16..=128).contains(&height)
        && width >= 16
        && (16..=4096).contains(&k);
    threads::for_ranges(batch * down * across, cycles, |panels| {
        for panel in panels {
            let (row, column) = (panel / across % down * height, panel % across * width);
            let [left, right, output] = [left, right, output].map(|of| {
                let start = of.offset + panel / (down * across) * of.batch_stride;
                let first = (frame.address(of.slot) as *mut T).wrapping_add(start);
                Matrix(first, [of.row_stride, of.column_stride])
            });
            let (left, right, output) =
                (left.at(row, 0), right.at(0, column), output.at(row, column));
            let (m, n) = (height.min(m - row), width.min(n - column));
            if !turns_right {
                // SAFETY: the panel lies within the output, and is this task's alone.
                unsafe { gemm([m, n, k], left, right, output, accumulate) };
                continue;
            }
            // SAFETY: as above, and the scratch holds one strip of the right operand.
            with_scratch(k * STRIP * size_of::<T>(), |scratch| unsafe {
                for column in (0..n).step_by(STRIP) {
                    let (strip, n) = (Matrix(scratch as *mut T, [STRIP, 1]), STRIP.min(n - column));
                    transpose(right.at(0, column).0, right.1[1], strip.0, STRIP, [n, k]);
                    gemm([m, n, k], left, strip, output.at(0, column), accumulate);
                }
            })?;
        }
        Ok(())
    })
}

/// # Safety
/// The matrices have these sizes, and nothing else uses `output`.
unsafe fn gemm<T: One + 'static>(
    [m, n, k]: [usize; 3],
    left: Matrix<T>,
    right: Matrix<T>,
    output: Matrix<T>,
    accumulate: bool,
) {
    let strides = |matrix: &Matrix<T>| matrix.1.map(|stride| stride as isize);
    let [[a_row, a_column], [b_row, b_column], [c_row, c_column]] =
        [&left, &right, &output].map(strides);
    // SAFETY: passed on to the caller.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            m, n, k,
            output.0, c_column, c_row, accumulate,
            left.0, a_column, a_row,
            right.0, b_column, b_row,
            T::one(), T::one(),
            false, false, false,
            gemm::Parallelism::None,
        );
    };
}
