//! Running sums, which are carried in 64 bits whatever the element type.

use super::kernel::Summand;
use super::threads;
use crate::backend::interface::Frame;
use crate::error::Result;
use crate::plan::RunningSum;
use crate::scalar::program::Kind;

/// How many neighbouring sums advance together.
const STRIP: usize = 128;

/// # Safety
/// As for `Executable::run`.
pub(super) unsafe fn run(step: &RunningSum, frame: Frame<'_>) -> Result<()> {
    let sum = match Kind::of(step.dtype) {
        Kind::F32 => sum::<f32>,
        Kind::F64 => sum::<f64>,
        Kind::I64 => sum::<i64>,
        Kind::Bool => unreachable!("masks are not summed"),
    };
    // SAFETY: passed on to the caller.
    unsafe { sum(step, frame) }
}

unsafe fn sum<T: Summand>(step: &RunningSum, frame: Frame<'_>) -> Result<()> {
    let &RunningSum { outer, len, reverse, .. } = step;
    let inner = step.inner * step.dtype.parts();
    let strips = inner.div_ceil(STRIP);
    threads::for_ranges(outer * strips, 2 * outer * len * inner, |items| {
        let input = frame.address(step.input) as *const T;
        let output = frame.address(step.output) as *mut T;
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
