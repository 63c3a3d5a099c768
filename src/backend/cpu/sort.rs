//! A stable sort. Each element becomes an unsigned key in the wanted order, beside its position.

use rayon::prelude::*;

use super::memory::{slice, slice_mut, with_scratch};
use super::threads;
use crate::backend::interface::Frame;
use crate::dtype::DType;
use crate::error::Result;
use crate::plan::Routines;

/// The shortest line that threads share.
const MIN_SHARED: usize = 1 << 14;

fn is_shared(len: usize) -> bool {
    len >= MIN_SHARED && threads::available() > 1
}

/// Zeros tie, and so do NaNs, above all else.
fn float_key(x: f64) -> u64 {
    let bits = (x + 0.0).to_bits();
    if x.is_nan() { u64::MAX } else { bits ^ ((bits as i64 >> 63) as u64 | 1 << 63) }
}

fn single_key(x: f32) -> u32 {
    let bits = (x + 0.0).to_bits();
    if x.is_nan() { u32::MAX } else { bits ^ ((bits as i32 >> 31) as u32 | 1 << 31) }
}

/// # Safety
/// As for `Executable::run`.
pub(super) unsafe fn run(step: &Routines, frame: Frame<'_>) -> Result<()> {
    let (len, size) = (step.rows, step.dtype.size());
    let line = |line: usize| {
        let keys = frame.address(step.operands[0]) + line * len * size;
        // SAFETY: the caller's promise, and this line is this task's alone.
        unsafe {
            let order = slice_mut(frame.address(step.results[1]) + line * len * 8, len);
            match step.dtype {
                DType::F32 if len >> 32 == 0 => {
                    narrow(slice(keys, len), order);
                    Ok(())
                }
                DType::F32 => wide(slice(keys, len), order, |x: f32| float_key(x.into())),
                DType::F64 => wide(slice(keys, len), order, float_key),
                _ => wide(slice(keys, len), order, |x: i64| x as u64 ^ 1 << 63),
            }?;
            let sorted = frame.address(step.results[0]) + line * len * size;
            match (step.wants_vectors, size) {
                (false, _) => {}
                (true, 4) => gather::<u32>(slice(keys, len), order, slice_mut(sorted, len)),
                (true, _) => gather::<u64>(slice(keys, len), order, slice_mut(sorted, len)),
            }
            Ok(())
        }
    };
    if len >= MIN_SHARED {
        return (0..step.batch).try_for_each(line);
    }
    let cycles = 8 * step.batch * len * len.ilog2() as usize;
    threads::for_ranges(step.batch, cycles, |mut lines| lines.try_for_each(line))
}

/// No two items are equal, so any sort is stable, and threads cannot change its result.
fn sort<T: Ord + Send>(items: &mut [T]) {
    if is_shared(items.len()) { items.par_sort_unstable() } else { items.sort_unstable() }
}

fn gather<T: Copy + Send + Sync>(elements: &[T], order: &[u64], sorted: &mut [T]) {
    let fill = |(sorted, order): (&mut [T], &[u64])| {
        sorted.iter_mut().zip(order).for_each(|(x, &at)| *x = elements[at as usize]);
    };
    match is_shared(order.len()) {
        true => sorted.par_chunks_mut(MIN_SHARED).zip(order.par_chunks(MIN_SHARED)).for_each(fill),
        false => fill((sorted, order)),
    }
}

/// A key and a position fit the result's own 64 bits.
fn narrow(elements: &[f32], order: &mut [u64]) {
    for (position, (item, &x)) in (0..).zip(order.iter_mut().zip(elements)) {
        *item = u64::from(single_key(x)) << 32 | position;
    }
    sort(order);
    order.iter_mut().for_each(|item| *item &= u64::from(u32::MAX));
}

fn wide<T: Copy>(elements: &[T], order: &mut [u64], key: impl Fn(T) -> u64) -> Result<()> {
    with_scratch(elements.len() * size_of::<u128>(), |scratch| {
        // SAFETY: the scratch memory has this size, and is lent to this call.
        let items: &mut [u128] = unsafe { slice_mut(scratch, elements.len()) };
        for (position, (item, &x)) in (0..).zip(items.iter_mut().zip(elements)) {
            *item = u128::from(key(x)) << 64 | position;
        }
        sort(items);
        order.iter_mut().zip(items).for_each(|(position, item)| *position = *item as u64);
    })
}
