//! Matrix products. The work is cut into panels by its shape alone, and the `gemm` crate
//! computes each on one thread, so the bits do not depend on how many threads there are.

use num_complex::{Complex32, Complex64};
use num_traits::{NumAssign, One};

use super::memory::{ensure_room, slice, slice_mut, with_scratch};
use super::transpose::transpose;
use super::{CPU, threads};
use crate::backend::interface::Frame;
use crate::dtype::DType;
use crate::error::Result;
use crate::plan::Matmul;

/// Panels start at multiples of this, to keep whole vectors together.
const ALIGNMENT: usize = 16;

/// The columns of a transposed right operand that are turned at once: whole microkernels.
const STRIP: usize = 64;

/// Enough panels for many cores.
const MAX_PANELS: usize = 32;

/// The shortest slice of the inner axis that is worth an output of its own.
const MIN_DEPTH: usize = 1024;

/// Bounds on what `gemm` allocates: it packs this much of the inner axis at once, for a panel's
/// rows and columns and some more, and each thread keeps a slab as large as a second-level cache.
const PACKED_DEPTH: usize = 1024;
const PACKED_MARGIN: usize = 768;
const SLAB: usize = 4 << 20;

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

/// The length of the slices into which the inner axis is cut, if it is much the longest.
fn depth(&Matmul { batch, m, n, k, .. }: &Matmul) -> usize {
    let worthwhile = (m * n).saturating_mul(k) >> 20;
    let slices = (k / MIN_DEPTH.max(4 * m.max(n))).min(worthwhile).min(MAX_PANELS / batch);
    k.div_ceil(1 << slices.max(1).ilog2())
}

/// The height and width of a panel.
///
/// Each panel packs its own operands, so beyond the first cut panels stay large.
fn panel(&Matmul { batch, m, n, k, .. }: &Matmul, depth: usize) -> (usize, usize) {
    let (mut height, mut width) = (m, n);
    loop {
        let panels = batch * k.div_ceil(depth) * m.div_ceil(height) * n.div_ceil(width);
        let (min_side, min_work) = if panels == 1 { (32, 1 << 19) } else { (256, 1 << 22) };
        let work = (height * width).saturating_mul(depth);
        let side = if height > width { &mut height } else { &mut width };
        if *side < min_side || work < min_work || panels >= MAX_PANELS {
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

unsafe fn multiply<T: Copy + NumAssign + 'static>(
    product: &Matmul,
    frame: Frame<'_>,
) -> Result<()> {
    let &Matmul { batch, m, n, k, left, right, accumulate, .. } = product;
    let depth = depth(product);
    let (height, width) = panel(product, depth);
    let (down, across) = (m.div_ceil(height), n.div_ceil(width));
    let (panels, len) = (batch * down * across, batch * m * n);
    // The first slice goes to the output, and each other one to an output of its own.
    let slices = k.div_ceil(depth);
    let spare = (slices > 1).then(|| CPU.pool.allocate((slices - 1) * len * size_of::<T>()));
    let spare = spare.transpose()?;
    let output = |slice: usize| match &spare {
        Some(spare) if slice > 0 => spare.address + (slice - 1) * len * size_of::<T>(),
        _ => frame.address(product.output),
    };
    let cycles = ((m * n).saturating_mul(k) / 8 + 200).saturating_mul(batch);
    threads::for_ranges(slices * panels, cycles, |parts| -> Result<()> {
        let packed = (height + width + PACKED_MARGIN) * depth.min(PACKED_DEPTH) * size_of::<T>();
        ensure_room(packed + SLAB, "multiply matrices")?;
        for (slice, panel) in parts.map(|part| (part / panels, part % panels)) {
            let (matrix, inner) = (panel / (down * across), slice * depth);
            let (row, column) = (panel / across % down * height, panel % across * width);
            let [left, right] = [left, right].map(|of| {
                let start = of.offset + matrix * of.batch_stride;
                let first = (frame.address(of.slot) as *mut T).wrapping_add(start);
                Matrix(first, [of.row_stride, of.column_stride])
            });
            let output = Matrix(output(slice) as *mut T, [n, 1]).at(matrix * m + row, column);
            let sizes = [height.min(m - row), width.min(n - column), depth.min(k - inner)];
            let (left, right) = (left.at(row, inner), right.at(inner, column));
            // SAFETY: the panel lies within its output, and is this task's alone.
            unsafe { multiply_panel(sizes, left, right, output, accumulate && slice == 0)? };
        }
        Ok(())
    })?;
    for part in (1..slices).map(output) {
        // SAFETY: both outputs hold `len` elements, and every task has ended.
        let (sums, terms) = unsafe { (slice_mut::<T>(output(0), len), slice::<T>(part, len)) };
        sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term);
    }
    Ok(())
}

/// # Safety
/// As for [`gemm`].
unsafe fn multiply_panel<T: Copy + One + 'static>(
    [m, n, k]: [usize; 3],
    left: Matrix<T>,
    right: Matrix<T>,
    output: Matrix<T>,
    accumulate: bool,
) -> Result<()> {
    // `gemm` packs a transposed right operand one element at a time, which shows unless the panel
    // is tall.
    if right.1[1] == 1 || !(16..=128).contains(&m) || n < 16 || !(16..=4096).contains(&k) {
        // SAFETY: passed on to the caller.
        unsafe { gemm([m, n, k], left, right, output, accumulate) };
        return Ok(());
    }
    // SAFETY: as above, and the scratch holds one strip of the right operand.
    with_scratch(k * STRIP * size_of::<T>(), |scratch| unsafe {
        for column in (0..n).step_by(STRIP) {
            let (strip, n) = (Matrix(scratch as *mut T, [STRIP, 1]), STRIP.min(n - column));
            transpose(right.at(0, column).0, right.1[1], strip.0, STRIP, [n, k]);
            gemm([m, n, k], left, strip, output.at(0, column), accumulate);
        }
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
