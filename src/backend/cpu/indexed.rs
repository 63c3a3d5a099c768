//! Gathers and scatter-adds. Each fails with the first index that is out of range.

use std::ops::{Add, Range};

use num_complex::{Complex32, Complex64};

use super::kernel::Cursor;
use super::threads;
use crate::backend::interface::Frame;
use crate::dtype::DType;
use crate::plan::{Indexed, View};
use crate::shape::count;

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

/// Adds on one thread, in row-major order, so that repeated indices always round alike.
///
/// # Safety
/// As for `Executable::run`.
pub(super) unsafe fn scatter_add(step: &Indexed, frame: Frame<'_>) -> Result<(), i64> {
    unsafe fn add<T: Add<Output = T>>(step: &Indexed, frame: Frame<'_>) -> Result<(), i64> {
        // SAFETY: `walk` gives elements of the views.
        unsafe {
            let add = |dense: *mut T, table: *mut T| table.write(table.read() + dense.read());
            walk(step, frame, 0..count(&step.dims), add)
        }
    }
    // SAFETY: passed on to the caller.
    unsafe {
        match step.dtype {
            DType::F32 => add::<f32>(step, frame),
            DType::F64 => add::<f64>(step, frame),
            DType::C64 => add::<Complex32>(step, frame),
            DType::C128 => add::<Complex64>(step, frame),
            DType::I64 => add::<std::num::Wrapping<i64>>(step, frame),
            DType::Bool => unreachable!("masks are not summed"),
        }
    }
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
    let allowed = if step.wraps { -len..len } else { 0..len };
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
            if !allowed.contains(&index) {
                return Err(index);
            }
            let shift = if index < 0 { index + len } else { index } as isize * step.stride;
            visit(dense(column) as *mut T, (table(column) as *mut T).wrapping_offset(shift));
        }
        cursor.advance();
    }
    Ok(())
}
