//! Which products and solves the kernels in kernels/ do faster than cuBLAS, and in what tiles.

use crate::dtype::DType;
use crate::graph::{Form, Precision, Routine, Solve};
use crate::plan::{Matmul, Matrices, Routines};

/// product.cuh's `WARPS` and `LINES`.
const WARPS: usize = 4;
const LINES: usize = 32;

pub(super) const THREADS: usize = WARPS * 32;

/// With fewer blocks than this the card is not full, and cuBLAS's smaller tiles win.
const MIN_BLOCKS: usize = 256;

/// Whether a card's tensor cores multiply doubles as fast as its other cores multiply floats. The
/// architecture does not tell: the H800 and the H20 share it, with slow doubles.
pub(crate) fn suits(card: &str) -> bool {
    ["H100", "H200"].iter().any(|model| card.contains(model))
}

/// The header's three parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tiling {
    pub down: usize,
    pub left_along_k: bool,
    pub right_along_k: bool,
}

impl Tiling {
    /// `None` leaves the product to cuBLAS.
    pub fn of(step: &Matmul) -> Option<Self> {
        let &Matmul { dtype, m, n, k, left, right, output, .. } = step;
        let has_quads = |factor: Matrices| {
            (factor.offset | factor.batch_strides[0] | factor.batch_strides[1] | leading(factor))
                .is_multiple_of(4)
        };
        let fits = dtype == DType::F32
            && step.precision == Precision::Full
            && [m, n, k].iter().all(|&len| len.is_multiple_of(4) && len < 1 << 30)
            && [left, right, output].into_iter().all(has_quads);
        let (left_along_k, right_along_k) = (left.column_stride == 1, right.row_stride == 1);
        // A square tile reads the least, so it comes first and wins ties.
        let tilings = [2, 1, 4].map(|down| Self { down, left_along_k, right_along_k });
        let tiling = tilings.into_iter().min_by_key(|tiling| tiling.blocks(step))?;
        let blocks = tiling.blocks(step);
        let is_mostly_used = 3 * step.batch * m * n >= 2 * blocks * WARPS * LINES * LINES;
        (fits && blocks >= MIN_BLOCKS && is_mostly_used).then_some(tiling)
    }

    pub fn blocks(self, step: &Matmul) -> usize {
        step.batch * step.m.div_ceil(self.down * LINES) * step.n.div_ceil(WARPS / self.down * LINES)
    }

    pub fn constants(self) -> String {
        let Self { down, left_along_k, right_along_k } = self;
        format!(
            "constexpr int DOWN = {down};\n\
             constexpr bool LEFT_ALONG_K = {left_along_k};\n\
             constexpr bool RIGHT_ALONG_K = {right_along_k};\n"
        )
    }
}

/// The stride that is not 1.
pub(crate) fn leading(factor: Matrices) -> usize {
    factor.row_stride.max(factor.column_stride)
}

/// The blocks of kernels/small_product.cuh for one member, and the members.
pub(crate) fn small_grid(step: &Matmul) -> [usize; 2] {
    [step.m.div_ceil(8) * step.n.div_ceil(8), step.batch]
}

/// Whether that kernel ends within the few microseconds that the host takes to call cuBLAS.
pub(super) fn is_small(step: &Matmul) -> bool {
    let blocks: usize = small_grid(step).iter().product();
    let &Matmul { batch, members, m, n, output, .. } = step;
    let is_plain = members == batch && output.lie_in_turn(batch, [m, n]);
    matches!(step.dtype, DType::F32 | DType::F64)
        && is_plain
        && step.precision == Precision::Full
        && blocks <= 1 << 10
        && step.k <= 1 << 9
        && blocks * step.k <= 1 << 15
}

/// The rows and the right-hand sides that a block of kernels/triangle.cuh takes.
pub(crate) const TRIANGLE_SIDE: usize = 64;
pub(crate) const TRIANGLE_COLUMNS: usize = 32;

/// Whether a step is a few large real triangular solves, with enough sides to fill such a block.
pub(super) fn is_large_solve(
    &Routines { routine, dtype, batch, rows, columns, .. }: &Routines,
) -> bool {
    matches!(routine, Routine::Solve(Solve { form: Form::Lower, .. }))
        && !dtype.is_complex()
        && rows > 4 * TRIANGLE_SIDE * batch
        && columns >= TRIANGLE_COLUMNS
}
