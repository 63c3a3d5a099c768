//! Folds tiles into accumulators, which have 64 bits whatever the element type.

use std::marker::PhantomData;

use super::routine::BLOCK;
use super::tiling::Pattern;
use crate::backend::cpu::memory::{slice, slice_mut};
use crate::backend::cpu::vectorized;
use crate::graph::Reduction;
use crate::scalar::program::Kind;

/// The bytes in one accumulator.
pub(super) const ACCUMULATOR: usize = 8;

/// A number that can be reduced.
pub(in crate::backend::cpu) trait Summand:
    Copy + PartialOrd + 'static
{
    /// The type of its accumulators.
    type Wide: Summand;
    const ZERO: Self;
    const LEAST: Self;
    const GREATEST: Self;

    fn plus(self, other: Self) -> Self;
    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide) -> Self;
}

macro_rules! summands {
    ($($number:ty as $wide:ty: $least:ident..=$greatest:ident, $plus:path;)*) => {$(
        impl Summand for $number {
            type Wide = $wide;
            const ZERO: Self = 0 as Self;
            const LEAST: Self = Self::$least;
            const GREATEST: Self = Self::$greatest;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
            #[inline(always)]
            fn widen(self) -> $wide {
                self.into()
            }
            #[inline(always)]
            fn narrow(wide: $wide) -> Self {
                wide as Self
            }
        }
    )*};
}
summands! {
    f32 as f64: NEG_INFINITY..=INFINITY, std::ops::Add::add;
    f64 as f64: NEG_INFINITY..=INFINITY, std::ops::Add::add;
    i64 as i64: MIN..=MAX, i64::wrapping_add;
}

/// The smaller of two numbers, or NaN if either is.
#[inline(always)]
#[expect(clippy::eq_op, reason = "the test for NaN that integers have too")]
fn minimum<T: PartialOrd>(a: T, b: T) -> T {
    if (a < b) | (a != a) { a } else { b }
}

/// The larger of two numbers, or NaN if either is.
#[inline(always)]
#[expect(clippy::eq_op, reason = "the test for NaN that integers have too")]
fn maximum<T: PartialOrd>(a: T, b: T) -> T {
    if (a > b) | (a != a) { a } else { b }
}

/// One reduction of one type. Each method works on `len` elements, at addresses that the caller
/// vouches for.
pub(super) trait Reducer: Sync {
    /// Empties accumulators.
    unsafe fn clear(&self, accumulators: usize, len: usize);
    /// Folds each of `values` into the accumulator that `pattern` gives it.
    unsafe fn fold(&self, accumulators: usize, values: usize, pattern: &Pattern, len: usize);
    /// Folds `others` into `accumulators`, one for one.
    unsafe fn merge(&self, accumulators: usize, others: usize, len: usize);
    /// Writes accumulators to the elements that `pattern` gives them.
    unsafe fn finish(&self, accumulators: usize, first: usize, pattern: &Pattern, len: usize);
}

pub(super) fn select(kind: Kind, reduction: Reduction) -> &'static dyn Reducer {
    fn of<T: Summand>(reduction: Reduction) -> &'static dyn Reducer {
        match reduction {
            Reduction::Sum => &Fold::<T, { Reduction::Sum as u8 }>(PhantomData),
            Reduction::Min => &Fold::<T, { Reduction::Min as u8 }>(PhantomData),
            Reduction::Max => &Fold::<T, { Reduction::Max as u8 }>(PhantomData),
        }
    }
    match kind {
        Kind::F32 => of::<f32>(reduction),
        Kind::F64 => of::<f64>(reduction),
        Kind::I64 => of::<i64>(reduction),
        Kind::Bool => unreachable!("masks are not reduced"),
    }
}

struct Fold<T, const REDUCTION: u8>(PhantomData<fn(T)>);

impl<T: Summand, const REDUCTION: u8> Fold<T, REDUCTION> {
    const KIND: Reduction = [Reduction::Sum, Reduction::Min, Reduction::Max][REDUCTION as usize];

    #[inline(always)]
    fn identity<U: Summand>() -> U {
        match Self::KIND {
            Reduction::Sum => U::ZERO,
            Reduction::Min => U::GREATEST,
            Reduction::Max => U::LEAST,
        }
    }

    #[inline(always)]
    fn combine<U: Summand>(a: U, b: U) -> U {
        match Self::KIND {
            Reduction::Sum => a.plus(b),
            Reduction::Min => minimum(a, b),
            Reduction::Max => maximum(a, b),
        }
    }

    /// Reduces a part of one tile. Each lane takes a few dozen terms at most before it is widened.
    #[inline(always)]
    fn collapse(values: &[T]) -> T::Wide {
        let (blocks, rest) = values.as_chunks::<BLOCK>();
        let mut result = Self::identity();
        if let Some((&(mut lanes), blocks)) = blocks.split_first() {
            for block in blocks {
                for lane in 0..BLOCK {
                    lanes[lane] = Self::combine(lanes[lane], block[lane]);
                }
            }
            // Passing the lanes through memory keeps the loop above in whole vectors.
            let mut wide = [result; 4];
            for quad in std::hint::black_box(&lanes).as_chunks::<4>().0 {
                for lane in 0..4 {
                    wide[lane] = Self::combine(wide[lane], quad[lane].widen());
                }
            }
            let [a, b, c, d] = wide;
            result = Self::combine(Self::combine(a, c), Self::combine(b, d));
        }
        for value in rest {
            result = Self::combine(result, value.widen());
        }
        result
    }
}

impl<T: Summand, const REDUCTION: u8> Reducer for Fold<T, REDUCTION> {
    unsafe fn clear(&self, accumulators: usize, len: usize) {
        // SAFETY: passed on to the caller.
        unsafe { slice_mut::<T::Wide>(accumulators, len) }.fill(Self::identity());
    }

    unsafe fn fold(&self, accumulators: usize, values: usize, pattern: &Pattern, len: usize) {
        vectorized(
            #[inline(always)]
            // SAFETY: passed on to the caller.
            move || unsafe {
                let (accumulators, values) = (accumulators as *mut T::Wide, values as *const T);
                let (pitch, width) = match *pattern {
                    Pattern::Line(0) => (0, len),
                    Pattern::Repeats { pitch, width } => (pitch, width),
                    // A few long columns: each is summed in a register.
                    Pattern::Table { pitch: 0, ref offsets } if offsets.len() < 8 => {
                        let values = slice::<T>(values as usize, len);
                        for (column, &offset) in offsets.iter().enumerate() {
                            let accumulator = accumulators.offset(offset);
                            let column = values[column..].iter().step_by(offsets.len());
                            *accumulator =
                                column.map(|x| x.widen()).fold(*accumulator, Self::combine);
                        }
                        return;
                    }
                    _ => {
                        return pattern.for_each(len, |index, offset| {
                            let accumulator = accumulators.offset(offset);
                            *accumulator =
                                Self::combine(*accumulator, (*values.add(index)).widen());
                        });
                    }
                };
                for (row, values) in slice(values as usize, len).chunks(width).enumerate() {
                    let accumulator = accumulators.offset(row as isize * pitch);
                    *accumulator = Self::combine(*accumulator, Self::collapse(values));
                }
            },
        );
    }

    unsafe fn merge(&self, accumulators: usize, others: usize, len: usize) {
        // SAFETY: passed on to the caller.
        let (ours, theirs) = unsafe { (slice_mut(accumulators, len), slice(others, len)) };
        ours.iter_mut().zip(theirs).for_each(|(a, b)| *a = Self::combine::<T::Wide>(*a, *b));
    }

    unsafe fn finish(&self, accumulators: usize, first: usize, pattern: &Pattern, len: usize) {
        let (accumulators, first) = (accumulators as *const T::Wide, first as *mut T);
        // SAFETY: passed on to the caller.
        pattern.for_each(len, |index, offset| unsafe {
            first.offset(offset).write(T::narrow(accumulators.add(index).read()));
        });
    }
}
