//! What the planner hands a back end: steps, and the slots of memory between them.
//!
//! No step is empty: every length in it is at least 1.

use std::sync::Arc;

use super::kernel::Kernel;
use super::serial::Serial;
use crate::dtype::DType;
use crate::graph::{Convolution, FftKind, Precision, Routine};
use crate::shape::Shape;

/// An index into a plan's slots.
pub(crate) type SlotId = usize;

/// A range of bytes within one of the buffers, the *bases*, that a run is given.
///
/// Temporaries share one base for each device, the arena, and overlap there once they are dead.
/// Every slot is aligned to at least 16 bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub base: usize,
    pub offset: usize,
    pub bytes: usize,
    /// Whether only one stage of the plan uses it, so that its back end may put it elsewhere.
    pub temporary: bool,
}

/// A batch of matrices as BLAS takes them: one of `row_stride` and `column_stride` is 1, and the
/// other is at least as large as the line that it steps over.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrices {
    pub slot: SlotId,
    pub offset: usize,
    /// From one group of members to the next, and from one member to the next within it. Either may be zero.
    pub batch_strides: [usize; 2],
    pub row_stride: usize,
    pub column_stride: usize,
}

impl Matrices {
    /// Matrices that fill a slot, one after another, in groups of so many `members`.
    pub fn row_major(slot: SlotId, members: usize, [rows, columns]: [usize; 2]) -> Self {
        let batch_strides = [members * rows * columns, rows * columns];
        Self { slot, offset: 0, batch_strides, row_stride: columns, column_stride: 1 }
    }

    /// Whether each matrix of a group starts where the one before it ends.
    pub fn lie_in_turn(&self, batch: usize, [rows, columns]: [usize; 2]) -> bool {
        batch == 1 || self.batch_strides[1] == rows * columns
    }

    /// The element at which matrix `at` starts, in groups of so many `members`.
    pub fn start(&self, at: usize, members: usize) -> usize {
        self.offset + at / members * self.batch_strides[0] + at % members * self.batch_strides[1]
    }
}

/// `output[batch, m, n] = left[batch, m, k] · right[batch, k, n]`, in floats or complex floats.
#[derive(Clone, Debug)]
pub(crate) struct Matmul {
    pub dtype: DType,
    /// Full, unless the type has 32-bit parts.
    pub precision: Precision,
    pub batch: usize,
    /// How many of the batch make a group. Groups let heads, say, stay between their rows and columns.
    pub members: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub left: Matrices,
    pub right: Matrices,
    /// Fills its slot, and has contiguous rows.
    pub output: Matrices,
    /// Whether the product is added to what `output` holds.
    pub accumulate: bool,
}

/// A convolution of row-major arrays: its two operands, and then its result.
#[derive(Clone, Debug)]
pub(crate) struct Convolve {
    pub kind: Convolution,
    pub dtype: DType,
    pub shapes: [Shape; 3],
    pub slots: [SlotId; 3],
}

/// Unscaled transforms of the last one to three axes of row-major data.
///
/// A complex-to-complex transform may be in place. `ComplexToReal` may destroy its input. On one
/// axis, that input's DC and Nyquist bins are already real. On several, the back end first
/// replaces the DC and Nyquist planes of the last axis by their Hermitian parts,
/// `(Z[k] + conj Z[−k]) / 2`, which gives NumPy's result.
#[derive(Clone, Debug)]
pub(crate) struct Fft {
    pub kind: FftKind,
    /// `C64` or `C128`.
    pub dtype: DType,
    pub batch: usize,
    /// The logical lengths: those of the real side, if there is one.
    pub lengths: Shape,
    pub input: SlotId,
    pub output: SlotId,
}

/// Inclusive running sums along the middle axis of row-major `[outer, len, inner]` data, not `Bool`.
#[derive(Clone, Debug)]
pub(crate) struct RunningSum {
    pub dtype: DType,
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    /// Whether the sums run from the end.
    pub reverse: bool,
    pub input: SlotId,
    pub output: SlotId,
}

/// Overwrites a window of each line in row-major `[groups, outer, len, inner]` data with row-major
/// `[groups, outer, width, inner]` values.
#[derive(Clone, Debug)]
pub(crate) struct Update {
    pub dtype: DType,
    pub groups: usize,
    pub outer: usize,
    pub len: usize,
    pub width: usize,
    pub inner: usize,
    /// An `I64` for each group. One outside `0..=len - width` has failed a check, and counts as the last.
    pub starts: SlotId,
    pub values: SlotId,
    pub table: SlotId,
}

/// A [`Routine`] for each member of a batch. `dtype`, `columns` and `rows` are the first operand's.
#[derive(Clone, Debug)]
pub(crate) struct Routines {
    pub routine: Routine,
    pub dtype: DType,
    pub batch: usize,
    pub columns: usize,
    pub rows: usize,
    /// Whether any result but the second is read: vectors, or sorted elements.
    pub wants_vectors: bool,
    pub operands: Vec<SlotId>,
    /// The first is the first operand, if the routine is in place.
    pub results: Vec<SlotId>,
}

impl Routines {
    /// The operands and the results, each with the bytes of one member.
    pub fn member_bytes(&self) -> [Vec<(SlotId, usize)>; 2] {
        let first = (self.dtype, [self.columns, self.rows]);
        let sides = [
            (&self.operands, self.routine.operands(first)),
            (&self.results, self.routine.results(first)),
        ];
        sides.map(|(slots, members)| {
            let bytes =
                members.iter().map(|(dtype, [columns, rows])| dtype.size() * columns * rows);
            slots.iter().copied().zip(bytes).collect()
        })
    }
}

/// One unit of work on one device.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Kernel(Kernel),
    Serial(Arc<Serial>),
    Update(Update),
    Matmul(Matmul),
    Convolve(Convolve),
    Fft(Fft),
    RunningSum(RunningSum),
    Routines(Routines),
}

impl Step {
    /// The slots that this step reads, those that it updates included.
    pub fn reads(&self) -> Vec<SlotId> {
        match self {
            Self::Kernel(kernel) => kernel.reads(),
            Self::Serial(kernel) => kernel.slots(false),
            Self::Update(update) => vec![update.starts, update.values, update.table],
            Self::Convolve(step) => step.slots[..2].to_vec(),
            Self::Routines(step) => step.operands.clone(),
            Self::Matmul(product) => {
                let sum = product.accumulate.then_some(product.output.slot);
                [product.left.slot, product.right.slot].into_iter().chain(sum).collect()
            }
            Self::Fft(Fft { input, .. }) | Self::RunningSum(RunningSum { input, .. }) => {
                vec![*input]
            }
        }
    }

    /// The slots that this step writes, in whole or in part, or destroys.
    pub fn writes(&self) -> Vec<SlotId> {
        match self {
            Self::Kernel(kernel) => kernel.sinks.iter().map(|sink| sink.view.slot).collect(),
            Self::Serial(kernel) => kernel.slots(true),
            Self::Update(update) => vec![update.table],
            Self::Convolve(step) => vec![step.slots[2]],
            Self::Routines(step) => step.results.clone(),
            Self::Fft(fft) if fft.kind == FftKind::ComplexToReal => vec![fft.output, fft.input],
            Self::Matmul(product) => vec![product.output.slot],
            Self::Fft(Fft { output, .. }) | Self::RunningSum(RunningSum { output, .. }) => {
                vec![*output]
            }
        }
    }
}
