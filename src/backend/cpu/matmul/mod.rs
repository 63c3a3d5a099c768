//! Matrix products, cut into panels of the output for threads to share.
//!
//! An element's terms are added in an order that the product's shape alone decides, whichever panel
//! it falls in. So the panels may suit the number of threads, and the bits stay the same.

mod microkernel;
mod panel;
#[cfg(test)]
mod tests;

use self::microkernel::{Matrix, ROWS, SimdReal};
use self::panel::Panel;
use super::memory::{CACHE_LINE, slice, slice_mut};
use super::{CPU, threads, vectorized};
use crate::backend::interface::Frame;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::plan::{Matmul, Matrices};

/// The bytes of a row that the widest microkernel covers. Panels start at multiples of this.
const STRIP: usize = 4 * CACHE_LINE;

/// The side of the smallest square panel that is worth the reading of its operands.
const MIN_SIDE: usize = 64;

/// The inner axis is cut too if the output has fewer such panels than this.
const MIN_PANELS: usize = 16;

/// The shortest slice of the inner axis that is worth an output of its own.
const MIN_DEPTH: usize = 128;

/// Fetching an element of an operand takes about as long as this many multiply-adds.
const FETCH: usize = 16;

/// A thread's work is cut finer, so that others can take some over, while each panel keeps this
/// many cycles, into at most this many panels. Their fetches may add an eighth to its time.
const BALANCED: usize = 60_000;
const MAX_ROUNDS: usize = 4;

/// # Safety
/// As for `Executable::run`.
pub(super) unsafe fn run(product: &Matmul, frame: Frame<'_>) -> Result<()> {
    let multiply = match product.dtype {
        DType::F32 | DType::C64 => multiply::<f32>,
        DType::F64 | DType::C128 => multiply::<f64>,
        DType::I64 | DType::Bool => unreachable!("matrix products are of floats"),
    };
    // SAFETY: passed on to the caller.
    unsafe { multiply(product, frame) }
}

/// About how long one thread takes.
fn cycles(&Matmul { dtype, batch, m, n, k, .. }: &Matmul) -> usize {
    let vectors = (n * dtype.size()).div_ceil(CACHE_LINE) * dtype.parts();
    ((m + ROWS) * vectors).saturating_mul(k).div_ceil(2).saturating_add(100).saturating_mul(batch)
}

/// Into how many slices the inner axis is cut. Their sums round apart, so this never looks at the
/// number of threads.
fn slices(product @ &Matmul { batch, m, n, k, .. }: &Matmul) -> usize {
    let panels = batch * m.div_ceil(MIN_SIDE) * n.div_ceil(MIN_SIDE);
    if panels >= MIN_PANELS {
        return 1;
    }
    let tasks = threads::task_count(usize::MAX, cycles(product) / 4);
    let wanted = tasks.min(MIN_PANELS).max(tasks / 2) / panels;
    1 << wanted.min(k / MIN_DEPTH).max(1).ilog2()
}

/// Into how many parts the rows and the `strips` of each of `matrices` outputs are cut.
fn grid(product: &Matmul, matrices: usize, strips: usize) -> [usize; 2] {
    let (m, n, cycles, threads) = (product.m, product.n, cycles(product), threads::available());
    let time = |&[down, across]: &[usize; 2]| {
        let (height, width) = (m.div_ceil(down), n.div_ceil(strips) * strips.div_ceil(across));
        let rounds = (matrices * down * across).div_ceil(threads);
        // A thread's next panel usually has the same rows, so those are fetched more cheaply.
        rounds * (height * width + FETCH * (height + 2 * width))
    };
    let best = |rounds: usize| {
        let wanted = threads::free_task_count(threads * rounds, cycles).div_ceil(matrices);
        let with_rows = |across: usize| [wanted.div_ceil(across).min(m.div_ceil(ROWS)), across];
        (1..=strips.min(wanted)).map(with_rows).min_by_key(time).expect("no product is empty")
    };
    let (coarse, rounds) = (best(1), (cycles / threads / BALANCED).min(MAX_ROUNDS));
    let is_cheap = |fine: &[usize; 2]| 8 * time(fine) <= 9 * time(&coarse);
    (2..=rounds).rev().map(best).find(is_cheap).unwrap_or(coarse)
}

unsafe fn multiply<T: SimdReal>(product: &Matmul, frame: Frame<'_>) -> Result<()> {
    let &Matmul { dtype, batch, members, m, n, k, left, right, accumulate, .. } = product;
    let (parts, strip, bytes) = (dtype.parts(), STRIP / dtype.size(), batch * m * n * dtype.size());
    let (slices, strips) = (slices(product), n.div_ceil(strip));
    let [down, across] = grid(product, slices * batch, strips);
    // The first slice goes to the output, and each other one to an output of its own.
    let spare = (slices > 1).then(|| CPU.pool.allocate((slices - 1) * bytes)).transpose()?;
    let output = |slice: usize| match &spare {
        Some(spare) if slice > 0 => spare.address + (slice - 1) * bytes,
        _ => frame.address(product.output.slot),
    };
    // A panel is of several matrices only if there are more of those than tasks.
    let shares =
        if down * across > 1 { batch } else { threads::free_task_count(batch, cycles(product)) };
    threads::for_each(shares * down * across * slices, |task| {
        let (slice, panel) = (task % slices, task / slices);
        let matrices = threads::share(batch, shares, panel / (down * across));
        let rows = threads::share(m, down, panel / across % down);
        let columns = threads::share(strips, across, panel % across);
        let columns = columns.start * strip..n.min(columns.end * strip);
        let inner = threads::share(k, slices, slice);
        let matrix = |of: &Matrices, address: usize, at: usize| Matrix {
            first: (address + of.start(at, members) * dtype.size()) as *mut T,
            strides: [of.row_stride * parts, of.column_stride * parts],
        };
        let steps = [left, right, product.output].map(|of| of.batch_strides[1] * parts);
        let mut at = matrices.start;
        while at < matrices.end {
            let len = (matrices.end - at).min(members - at % members);
            let panel = Panel {
                sizes: [rows.len(), columns.len(), inner.len()],
                left: matrix(&left, frame.address(left.slot), at).at(rows.start, inner.start),
                right: matrix(&right, frame.address(right.slot), at).at(inner.start, columns.start),
                output: matrix(&product.output, output(slice), at).at(rows.start, columns.start),
                accumulate: accumulate && slice == 0,
            };
            // SAFETY: the panel lies within each matrix's output, and is this task's alone.
            unsafe { panel.multiply(len, steps)? };
            at += len;
        }
        Ok::<_, Error>(())
    })?;
    if slices == 1 {
        return Ok(());
    }
    threads::for_ranges(bytes / size_of::<T>(), slices * bytes / 4, |elements| {
        let (start, len) = (elements.start * size_of::<T>(), elements.len());
        // SAFETY: every slice's output is complete, and these elements are this task's alone.
        let sums = unsafe { slice_mut::<T>(output(0) + start, len) };
        for address in (1..slices).map(output) {
            // SAFETY: as above.
            let terms = unsafe { slice::<T>(address + start, len) };
            vectorized(
                #[inline(always)]
                || sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term),
            );
        }
        Ok::<_, Error>(())
    })
}
