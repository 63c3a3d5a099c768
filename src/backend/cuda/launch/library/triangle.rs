//! Large triangular solves, as products by cuBLAS between the blocks of kernels/triangle.cuh. cuBLAS's own
//! solve works the same way, but spends nearly half of its time in those blocks.

use std::ops::Range;
use std::sync::Arc;

use super::Libraries;
use super::blas::Columns;
use crate::backend::cuda::launch::kernel::{Arguments, Late, Launch, Place};
use crate::backend::cuda::load::modules::Function;
use crate::backend::cuda::source::tiling::{TRIANGLE_COLUMNS, TRIANGLE_SIDE};
use crate::error::Result;
use crate::graph::{Routine, Solve};
use crate::plan::Routines;

pub(crate) struct Substitution {
    step: Routines,
    blocks: Vec<Launch>,
}

fn is_transposed(step: &Routines) -> bool {
    matches!(step.routine, Routine::Solve(Solve { transposed: true, .. }))
}

impl Substitution {
    pub fn new(libraries: &Libraries, step: &Routines, function: &Arc<Function>) -> Result<Self> {
        libraries.blas()?;
        let &Routines { batch, rows, columns, .. } = step;
        let block = |first: usize| {
            let mut arguments = Arguments::default();
            arguments.late(Late::Address(step.operands[1], 0));
            arguments.late(Late::Address(step.results[0], 0));
            let len = TRIANGLE_SIDE.min(rows - first);
            arguments.sizes(&[rows, columns, first, len, is_transposed(step).into()]);
            let grid = [columns.div_ceil(TRIANGLE_COLUMNS), batch];
            let launch = Launch { grid, ..Launch::over(1, function.clone(), arguments) };
            launch.verify().map(|()| launch)
        };
        let blocks = (0..rows).step_by(TRIANGLE_SIDE).map(block).collect::<Result<_>>()?;
        Ok(Self { step: step.clone(), blocks })
    }

    /// # Safety
    /// `place` has the step's memory.
    pub unsafe fn submit(&self, libraries: &Libraries, place: &Place<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.solve(libraries, place, 0..self.blocks.len()) }
    }

    /// Solves for the rows of some `blocks`, from which all earlier unknowns have been taken.
    unsafe fn solve(
        &self,
        libraries: &Libraries,
        place: &Place<'_>,
        blocks: Range<usize>,
    ) -> Result<()> {
        if blocks.len() == 1 {
            // SAFETY: the caller's promise.
            return unsafe { self.blocks[blocks.start].submit(place) };
        }
        let Routines { dtype, batch, rows, columns, ref operands, ref results, .. } = self.step;
        let (middle, transposed) = (blocks.start.midpoint(blocks.end), is_transposed(&self.step));
        let (upper, lower) = (blocks.start..middle, middle..blocks.end);
        let span = |of: &Range<usize>| of.start * TRIANGLE_SIDE..rows.min(of.end * TRIANGLE_SIDE);
        let corner = span(&upper).start * rows + span(&lower).start;
        let [earlier, later] = if transposed { [lower, upper] } else { [upper, lower] };
        let (known, unknown) = (span(&earlier), span(&later));
        let part = |slot, offset: usize| Columns {
            address: place.frame.address(slot) + offset * dtype.size(),
            stride: rows,
        };
        // SAFETY: the caller's promise, and each part lies within its member.
        unsafe {
            self.solve(libraries, place, earlier)?;
            for member in 0..batch {
                let between = part(operands[1], member * rows * rows + corner);
                let [solved, rest] = [known.start, unknown.start]
                    .map(|row| part(results[0], member * rows * columns + row));
                let sizes = [unknown.len(), columns, known.len()];
                let factors = ([between, solved], transposed);
                libraries.blas()?.subtract(place.stream, dtype, factors, rest, sizes)?;
            }
            self.solve(libraries, place, later)
        }
    }
}
