//! Gathers and scatter-adds. Each fails with the first index that is out of range.

use std::ops::{Add, Range};

use num_complex::{Complex32, Complex64};

use super::kernel::Cursor;
use super::memory::{slice, slice_mut, with_scratch};
use super::threads;
use crate::backend::interface::{Fault, Frame};
use crate::dtype::DType;
use crate::error::Result;
use crate::plan::{Indexed, Layout, View};
use crate::shape::count;

/// The most terms that one element takes in single precision. Errors grow with their number, until
/// at 2²⁴ equal terms the sum stops growing.
const MAX_NARROW_TERMS: usize = 1024;

/// # Safety
/// As for `Executable::run`.
pub(super) unsafe fn gather(step: &Indexed, frame: Frame<'_>) -> Result<(), i64> {
    unsafe fn copy<T>(step: &Indexed, frame: Frame<'_>) -> Result<(), i64> {
        let positions = count(&step.dims);
        // SAFETY: `walk` gives elements of the views, and tasks write different positions.
        threads::for_ranges(positions, 2 * positions, |positions| unsafe {
            walk::<T>(step, frame, positions, |dense, table| dense.write(table.read()))
        })
    }
    let copy = match step.dtype {
        DType::Bool => copy::<u8>,
        DType::F32 => copy::<f32>,
        DType::F64 | DType::I64 | DType::C64 => copy::<u64>,
        DType::C128 => copy::<Complex64>,
    };
    // SAFETY: passed on to the caller.
    unsafe { copy(step, frame) }
}

/// Adds on one thread, in row-major order, so that repeated indices always round alike. `number` is
/// the step's, for its fault.
///
/// # Safety
/// As for `Executable::run`.
pub(super) unsafe fn scatter_add(
    step: &Indexed,
    number: usize,
    frame: Frame<'_>,
) -> Result<(), Fault> {
    unsafe fn add<T: Add<Output = T>>(step: &Indexed, frame: Frame<'_>) -> Result<(), i64> {
        // SAFETY: `walk` gives elements of the views.
        unsafe {
            let add = |dense: *mut T, table: *mut T| table.write(table.read() + dense.read());
            walk(step, frame, 0..count(&step.dims), add)
        }
    }
    let shared = step.dims.iter().zip(&step.table.layout.strides).filter(|axis| *axis.1 == 0);
    let is_crowded = shared.map(|axis| axis.0).product::<usize>() > MAX_NARROW_TERMS;
    // SAFETY: passed on to the caller.
    let outcome = unsafe {
        match step.dtype {
            DType::F32 if is_crowded => add_widened::<1>(step, frame)?,
            DType::C64 if is_crowded => add_widened::<2>(step, frame)?,
            DType::F32 => add::<f32>(step, frame),
            DType::F64 => add::<f64>(step, frame),
            DType::C64 => add::<Complex32>(step, frame),
            DType::C128 => add::<Complex64>(step, frame),
            DType::I64 => add::<std::num::Wrapping<i64>>(step, frame),
            DType::Bool => unreachable!("masks are not summed"),
        }
    };
    outcome.map_err(|index| Fault::index(number, step, index))
}

/// Adds elements of `PARTS` `f32`s into an `f64` copy of the table, and then rounds that once.
unsafe fn add_widened<const PARTS: usize>(
    step: &Indexed,
    frame: Frame<'_>,
) -> Result<Result<(), i64>> {
    let Layout { offset, strides } = &step.table.layout;
    let (mut low, mut high) = (*offset as isize, *offset as isize);
    for (&len, &stride) in step.dims.iter().zip(strides).chain([(&step.len, &step.stride)]) {
        let reach = len.saturating_sub(1) as isize * stride;
        (low, high) = (low + reach.min(0), high + reach.max(0));
    }
    let first = frame.address(step.table.slot) + low as usize * size_of::<[f32; PARTS]>();
    let len = if step.len == 0 { 0 } else { (high - low + 1) as usize * PARTS };
    // SAFETY: the table's slot holds all from its lowest element to its highest, the scratch has a
    // sum for each part of those, and `walk` gives elements of the views.
    with_scratch(len * size_of::<f64>(), |sums| unsafe {
        for (sum, &start) in slice_mut::<f64>(sums, len).iter_mut().zip(slice::<f32>(first, len)) {
            *sum = start.into();
        }
        walk::<[f32; PARTS]>(step, frame, 0..count(&step.dims), |dense, table| {
            let sums = slice_mut::<f64>(sums + 2 * (table as usize - first), PARTS);
            sums.iter_mut().zip(dense.read()).for_each(|(sum, term)| *sum += f64::from(term));
        })?;
        for (part, &sum) in slice_mut::<f32>(first, len).iter_mut().zip(slice::<f64>(sums, len)) {
            *part = sum as f32;
        }
        Ok(())
    })
}

/// Calls `visit` with the dense element and the table's element at each of `positions`.
unsafe fn walk<T>(
    step: &Indexed,
    frame: Frame<'_>,
    positions: Range<usize>,
    visit: impl Fn(*mut T, *mut T),
) -> Result<(), i64> {
    let last = step.dims.len() - 1;
    let (width, len) = (step.dims[last], step.len as i64);
    let mut cursor = Cursor::new(&step.dims[..last], positions.start / width);
    for row in positions.start / width..positions.end.div_ceil(width) {
        let start = row * width;
        let columns = positions.start.saturating_sub(start)..width.min(positions.end - start);
        let line = |view: &View, size: usize| {
            let offset = view.layout.offset as isize + cursor.offset(&view.layout.strides);
            let first = frame.address(view.slot).wrapping_add_signed(offset * size as isize);
            let stride = view.layout.strides[last] * size as isize;
            move |column: usize| first.wrapping_add_signed(column as isize * stride)
        };
        let (dense, table) = (line(&step.dense, size_of::<T>()), line(&step.table, size_of::<T>()));
        let indices = line(&step.indices, size_of::<i64>());
        for column in columns {
            // SAFETY: the position is in the domain, which the view covers.
            let index = unsafe { (indices(column) as *const i64).read() };
            if !(-len..len).contains(&index) {
                return Err(index);
            }
            let shift = if index < 0 { index + len } else { index } as isize * step.stride;
            visit(dense(column) as *mut T, (table(column) as *mut T).wrapping_offset(shift));
        }
        cursor.advance();
    }
    Ok(())
}
