//! Folds tiles into accumulators, which have 64 bits whatever the element type.

use std::marker::PhantomData;

use super::routine::BLOCK;
use super::tiling::Place;
use crate::backend::cpu::memory::{slice, slice_mut};
use crate::backend::cpu::transpose::transpose;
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

/// The kind of the accumulators for `kind`.
pub(super) fn wide(kind: Kind) -> Kind {
    if kind == Kind::F32 { Kind::F64 } else { kind }
}

/// One reduction of one type. The caller vouches for each method's addresses and lengths. An
/// extent is a width and a number of lines.
pub(super) trait Reducer: Sync {
    /// Empties accumulators.
    unsafe fn clear(&self, accumulators: usize, len: usize);
    /// Empties partial results, which have the elements' own type.
    unsafe fn clear_narrow(&self, partials: usize, len: usize);
    unsafe fn has_nan(&self, values: usize, len: usize) -> bool;
    /// Folds each line into the one accumulator that `accumulators` has for it.
    unsafe fn along(&self, accumulators: Place, values: Place, extent: [usize; 2]);
    /// Folds each lane into its own accumulator.
    unsafe fn down(&self, accumulators: usize, values: Place, extent: [usize; 2]);
    /// Turns accumulators into elements, which may start at the same address.
    unsafe fn narrow(&self, accumulators: usize, elements: usize, len: usize);
}

#[inline]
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

    unsafe fn clear_narrow(&self, partials: usize, len: usize) {
        // SAFETY: passed on to the caller.
        unsafe { slice_mut::<T>(partials, len) }.fill(Self::identity());
    }

    unsafe fn has_nan(&self, values: usize, len: usize) -> bool {
        // SAFETY: passed on to the caller.
        let values = unsafe { slice::<T>(values, len) };
        vectorized(
            #[inline(always)]
            || values.iter().fold(false, |found, x| found | x.partial_cmp(x).is_none()),
        )
    }

    unsafe fn along(&self, accumulators: Place, values: Place, [width, lines]: [usize; 2]) {
        vectorized(
            #[inline(always)]
            // SAFETY: passed on to the caller.
            move || unsafe {
                for line in 0..lines {
                    let own = accumulators.line(line) as *mut T::Wide;
                    *own = Self::combine(*own, Self::collapse(slice(values.line(line), width)));
                }
            },
        );
    }

    unsafe fn down(&self, accumulators: usize, values: Place, [width, lines]: [usize; 2]) {
        vectorized(
            #[inline(always)]
            // SAFETY: passed on to the caller.
            move || unsafe {
                let accumulators = slice_mut::<T::Wide>(accumulators, width);
                for line in 0..lines {
                    for (own, x) in
                        accumulators.iter_mut().zip(slice::<T>(values.line(line), width))
                    {
                        *own = Self::combine(*own, x.widen());
                    }
                }
            },
        );
    }

    unsafe fn narrow(&self, accumulators: usize, elements: usize, len: usize) {
        let (from, to) = (accumulators as *const T::Wide, elements as *mut T);
        vectorized(
            #[inline(always)]
            // SAFETY: passed on to the caller. An element never lies over a later accumulator.
            move || (0..len).for_each(|at| unsafe { to.add(at).write(T::narrow(*from.add(at))) }),
        );
    }
}

/// The inclusive running sums of a tile, along its lines if `is_along` and otherwise down its lanes.
///
/// # Safety
/// Both places hold the extent, and they do not overlap. The lines of `to` run forwards.
pub(super) unsafe fn running_sums<T: Summand>(
    [from, to]: [Place; 2],
    [width, lines]: [usize; 2],
    is_along: bool,
    reverse: bool,
) {
    /// Lines are summed in transposed blocks of this many lanes and lines, so that vectors run across them.
    const LONG: usize = 64;
    const TOGETHER: usize = 16;

    let advance = |sum: &mut T::Wide, lane: usize, line: usize| {
        // SAFETY: passed on to the caller.
        unsafe {
            *sum = sum.plus((*(from.line(line) as *const T).add(lane)).widen());
            (to.line(line) as *mut T).add(lane).write(T::narrow(*sum));
        }
    };
    let order = |len: usize| (0..len).map(move |at| if reverse { len - 1 - at } else { at });
    vectorized(
        #[inline(always)]
        move || {
            if is_along {
                let [from_pitch, to_pitch] = [from, to].map(|x| x.pitch / size_of::<T>() as isize);
                // A last group of a few lines is not worth transposing.
                let grouped = match lines % TOGETHER {
                    _ if from_pitch <= 0 => 0,
                    rest @ ..4 => lines - rest,
                    _ => lines,
                };
                for top in (0..grouped).step_by(TOGETHER) {
                    let (mut sums, mut block) =
                        ([T::Wide::ZERO; TOGETHER], [[T::ZERO; TOGETHER]; LONG]);
                    for left in order(width.div_ceil(LONG)).map(|at| at * LONG) {
                        let (len, together) = (LONG.min(width - left), TOGETHER.min(lines - top));
                        let [from, to] =
                            [from, to].map(|x| (x.line(top) as *mut T).wrapping_add(left));
                        // SAFETY: the block lies within the extent.
                        unsafe {
                            transpose(
                                from,
                                from_pitch as usize,
                                block.as_mut_ptr().cast(),
                                TOGETHER,
                                [together, len],
                            )
                        };
                        for lane in order(len) {
                            for (sum, x) in sums.iter_mut().zip(&mut block[lane]) {
                                *sum = sum.plus(x.widen());
                                *x = T::narrow(*sum);
                            }
                        }
                        // SAFETY: as above.
                        unsafe {
                            transpose(
                                block.as_ptr().cast(),
                                TOGETHER,
                                to,
                                to_pitch as usize,
                                [len, together],
                            )
                        };
                    }
                }
                for line in grouped..lines {
                    let mut sum = T::Wide::ZERO;
                    order(width).for_each(|lane| advance(&mut sum, lane, line));
                }
                return;
            }
            for left in (0..width).step_by(4 * BLOCK) {
                let sums = &mut [T::Wide::ZERO; 4 * BLOCK][..(4 * BLOCK).min(width - left)];
                for line in order(lines) {
                    for (at, sum) in sums.iter_mut().enumerate() {
                        advance(sum, left + at, line);
                    }
                }
            }
        },
    );
}
