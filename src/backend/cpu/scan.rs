//! Running sums, which are carried in 64 bits whatever the element type.

use super::kernel::Summand;
use super::threads;
use crate::backend::interface::Frame;
use crate::error::Result;
use crate::plan::Scan;
use crate::scalar::program::Kind;

/// How many neighbouring sums advance together.
const STRIP: usize = 128;

/// # Safety
/// As for `Executable::run`.
pub(super) unsafe fn run(scan: &Scan, frame: Frame<'_>) -> Result<()> {
    let sum = match Kind::of(scan.dtype) {
        Kind::F32 => sum::<f32>,
        Kind::F64 => sum::<f64>,
        Kind::I64 => sum::<i64>,
        Kind::Bool => unreachable!("masks are not summed"),
    };
    // SAFETY: passed on to the caller.
    unsafe { sum(scan, frame) }
}

unsafe fn sum<T: Summand>(scan: &Scan, frame: Frame<'_>) -> Result<()> {
    let &Scan { outer, len, reverse, .. } = scan;
    let inner = scan.inner * scan.dtype.parts();
    let strips = inner.div_ceil(STRIP);
    threads::for_ranges(outer * strips, 2 * outer * len * inner, |items| {
        let input = frame.address(scan.input) as *const T;
        let output = frame.address(scan.output) as *mut T;
        let advance = |sum: &mut T::Wide, at: usize| {
            // SAFETY: `at` is in this task's strip of the data.
            unsafe {
                *sum = T::Wide::plus(*sum, input.add(at).read().widen());
                output.add(at).write(T::narrow(*sum));
            }
        };
        for item in items {
            let column = item % strips * STRIP;
            let first = item / strips * len * inner + column;
            let rows = (0..len).map(|i| first + inner * if reverse { len - 1 - i } else { i });
            if inner == 1 {
                let mut sum = T::Wide::ZERO;
                rows.for_each(|row| advance(&mut sum, row));
            } else {
                let sums = &mut [T::Wide::ZERO; STRIP][..STRIP.min(inner - column)];
                rows.for_each(|row| (row..).zip(&mut *sums).for_each(|(at, sum)| advance(sum, at)));
            }
        }
        Ok(())
    })
}
