//! Fourier transforms: a pass along the rows, and one down the columns of each other axis.

mod line;

use num_complex::Complex;
use num_traits::Float;
use rustfft::{FftDirection, FftNum};

pub(super) use self::line::release_plans;
use self::line::{RealFft, complex_plan};
use super::memory::{CACHE_LINE, slice, slice_mut, with_scratch};
use super::threads;
use super::transpose::transpose;
use crate::backend::interface::Frame;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::FftKind;
use crate::plan::Fft;
use crate::shape::count;

/// How many neighbouring columns are transformed together: whole cache lines of each row.
const STRIP: usize = 16;

/// Short rows go to `rustfft` in runs of about this many elements. It may transform neighbours in
/// pairs, so the runs do not follow the tasks.
const RUN: usize = 256;

/// # Safety
/// As for `Executable::run`.
pub(super) unsafe fn run(fft: &Fft, frame: Frame<'_>) -> Result<()> {
    let transform = if fft.dtype == DType::C64 { transform::<f32> } else { transform::<f64> };
    // SAFETY: passed on to the caller.
    unsafe { transform(fft, frame.address(fft.input), frame.address(fft.output)) }
}

/// About how many cycles `lines` complex transforms take.
fn cycles(lines: usize, len: usize) -> usize {
    lines * len * (len.ilog2() as usize / 2 + 1)
}

unsafe fn transform<T: FftNum + Float>(fft: &Fft, input: usize, output: usize) -> Result<()> {
    let (&len, others) = fft.lengths.split_last().expect("a transform has an axis");
    let rows = fft.batch * count(others);
    let (direction, bins) = match fft.kind {
        FftKind::Forward => (FftDirection::Forward, len),
        FftKind::Inverse => (FftDirection::Inverse, len),
        FftKind::RealToComplex => (FftDirection::Forward, len / 2 + 1),
        FftKind::ComplexToReal => (FftDirection::Inverse, len / 2 + 1),
    };
    let other_axes = |data| {
        (0..others.len()).try_for_each(|axis| {
            let outer = fft.batch * count(&others[..axis]);
            let shape = [outer, others[axis], count(&others[axis + 1..]) * bins];
            // SAFETY: `data` is the complex side, which has this shape and may be overwritten.
            unsafe { columns::<T>(data, shape, direction) }
        })
    };
    // SAFETY: each side holds `rows` rows of its type and length.
    unsafe {
        match fft.kind {
            FftKind::Forward | FftKind::Inverse => {
                complex_rows::<T>(input, output, [rows, len], direction)?;
                other_axes(output)
            }
            FftKind::RealToComplex => {
                real_rows::<T>(input, output, [rows, len], direction)?;
                other_axes(output)
            }
            // The inverse transform of a plane's Hermitian part is the real part of the plane's
            // inverse transform, and the rows read only that part of their DC and Nyquist bins.
            FftKind::ComplexToReal => {
                other_axes(input)?;
                real_rows::<T>(output, input, [rows, len], direction)
            }
        }
    }
}

unsafe fn complex_rows<T: FftNum>(
    input: usize,
    output: usize,
    [rows, len]: [usize; 2],
    direction: FftDirection,
) -> Result<()> {
    let plan = complex_plan::<T>(len, direction)?;
    let in_place = input == output;
    let spare =
        if in_place { plan.get_inplace_scratch_len() } else { plan.get_immutable_scratch_len() };
    let size = size_of::<Complex<T>>();
    let (run, all) = (RUN.div_ceil(len) * len, rows * len);
    threads::for_ranges(all.div_ceil(run), cycles(rows, len), |runs| {
        // SAFETY: these rows are this task's alone, and the two sides coincide or are disjoint.
        with_scratch(spare * size, |scratch| unsafe {
            let scratch = slice_mut(scratch, spare);
            for (start, elements) in runs.map(|at| (at * run * size, run.min(all - at * run))) {
                let output = slice_mut(output + start, elements);
                if in_place {
                    plan.process_with_scratch(output, scratch);
                } else {
                    let input = slice(input + start, elements);
                    plan.process_immutable_with_scratch(input, output, scratch);
                }
            }
        })
    })
}

unsafe fn real_rows<T: FftNum + Float>(
    samples: usize,
    spectra: usize,
    [rows, len]: [usize; 2],
    direction: FftDirection,
) -> Result<()> {
    let plan = RealFft::<T>::plan(len, direction)?;
    let (bins, spare, size) = (len / 2 + 1, plan.scratch_len(), size_of::<Complex<T>>());
    threads::for_ranges(rows, cycles(rows, bins), |rows| {
        // SAFETY: these rows are this task's alone, and the two sides are disjoint.
        with_scratch(spare * size, |scratch| unsafe {
            let scratch = slice_mut(scratch, spare);
            for row in rows {
                let samples = samples + row * len * size_of::<T>();
                let spectrum = slice_mut(spectra + row * bins * size, bins);
                match direction {
                    FftDirection::Forward => plan.forward(slice(samples, len), spectrum, scratch),
                    FftDirection::Inverse => {
                        plan.inverse(spectrum, slice_mut(samples, len), scratch)
                    }
                }
            }
        })
    })
}

/// Transforms the middle axis in place, by turning strips of columns into rows and back.
unsafe fn columns<T: FftNum>(
    data: usize,
    [outer, len, inner]: [usize; 3],
    direction: FftDirection,
) -> Result<()> {
    let plan = complex_plan::<T>(len, direction)?;
    let (strips, spare) = (inner.div_ceil(STRIP), plan.get_inplace_scratch_len());
    // The padding keeps lines whose length is a power of two out of each other's cache sets.
    let pitch = len + CACHE_LINE / size_of::<Complex<T>>();
    let scratch_len = STRIP.min(inner) * pitch + spare;
    threads::for_ranges(outer * strips, cycles(outer * inner, len), |items| {
        // SAFETY: these strips are this task's alone, and the scratch holds one of them.
        with_scratch(scratch_len * size_of::<Complex<T>>(), |scratch| unsafe {
            let (lines, scratch) =
                slice_mut(scratch, scratch_len).split_at_mut(scratch_len - spare);
            for item in items {
                let column = item % strips * STRIP;
                let width = STRIP.min(inner - column);
                let strip = (data as *mut Complex<T>).add(item / strips * len * inner + column);
                transpose(strip, inner, lines.as_mut_ptr(), pitch, [len, width]);
                for line in lines.chunks_mut(pitch).take(width) {
                    plan.process_with_scratch(&mut line[..len], scratch);
                }
                transpose(lines.as_ptr(), pitch, strip, inner, [width, len]);
            }
        })
    })
}
