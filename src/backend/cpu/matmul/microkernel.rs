//! The innermost loop of a product: a tile of the output, summed in registers.
//!
//! Each step broadcasts a few numbers of the left operand against a few vectors of the right one.
//! So every element of the tile is the same chain of multiply-adds, whatever the tile's size.

use std::ops::Neg;

use fearless_simd::{Simd, SimdBase, SimdFloat, SimdFloatElement};

use crate::backend::cpu::memory::{CACHE_LINE, prefetch};

/// The most rows of a tile.
pub(super) const ROWS: usize = 6;

/// The steps of the inner axis between two prefetches.
const UNROLL: usize = 4;

pub(super) trait SimdReal: SimdFloatElement + Neg<Output = Self> + 'static {
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
}

impl SimdReal for f32 {
    type Vector<S: Simd> = S::f32s;
}

impl SimdReal for f64 {
    type Vector<S: Simd> = S::f64s;
}

/// The most numbers in a row of a tile, whose sums fill three quarters of the registers.
pub(super) const fn width<S: Simd, T: SimdReal>() -> usize {
    T::Vector::<S>::LEN * if is_wide::<S>() { 4 } else { 2 }
}

/// Whether there are 32 vector registers, as with NEON and AVX-512, and not 16.
const fn is_wide<S: Simd>() -> bool {
    cfg!(target_arch = "aarch64") || size_of::<S::f32s>() == CACHE_LINE
}

/// The strides, of rows and of columns, count real numbers.
#[derive(Clone, Copy)]
pub(super) struct Matrix<T> {
    pub first: *mut T,
    pub strides: [usize; 2],
}

impl<T: Copy> Matrix<T> {
    /// The part that starts at this element.
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> Self {
        self.shifted(row * self.strides[0] + column * self.strides[1])
    }

    #[inline(always)]
    pub fn shifted(self, numbers: usize) -> Self {
        Self { first: self.first.wrapping_add(numbers), ..self }
    }
}

/// Evenly spaced runs of bytes, which tiles fetch into the cache bit by bit while they compute.
#[derive(Clone, Copy, Default)]
pub(super) struct Prefetch {
    pub address: usize,
    pub runs: usize,
    pub len: usize,
    pub pitch: usize,
    /// The bytes of the first run that have been fetched.
    pub done: usize,
}

impl Prefetch {
    #[inline(always)]
    fn advance(&mut self) {
        if self.runs > 0 {
            prefetch(self.address + self.done);
            prefetch(self.address + self.done + CACHE_LINE);
            self.done += 2 * CACHE_LINE;
            if self.done >= self.len {
                (self.address, self.runs, self.done) =
                    (self.address + self.pitch, self.runs - 1, 0);
            }
        }
    }
}

/// A product of real matrices. The rows of `right` and `output` are whole vectors.
#[derive(Clone, Copy)]
pub(super) struct Tile<T> {
    pub left: Matrix<T>,
    pub right: Matrix<T>,
    pub output: Matrix<T>,
    pub depth: usize,
    pub accumulate: bool,
}

impl<T: SimdReal> Tile<T> {
    /// Computes the first few of `rows`, and returns their number. Meanwhile it fetches `ahead`.
    ///
    /// # Safety
    /// The matrices have these sizes, and nothing else uses the output.
    #[inline(always)]
    pub unsafe fn multiply<S: Simd>(
        self,
        simd: S,
        [rows, vectors]: [usize; 2],
        ahead: &mut Prefetch,
    ) -> usize {
        macro_rules! sum {
            ($rows:expr, $vectors:literal) => {
                // Each size is a function of its own, which keeps an unoptimised stack frame small.
                simd.vectorize(
                    #[inline(always)]
                    // SAFETY: passed on to the caller.
                    || unsafe { self.sum::<S, { $rows }, $vectors>(simd, ahead) },
                )
            };
            ($rows:expr) => {
                match vectors {
                    4 if const { is_wide::<S>() } => sum!($rows, 4),
                    3 if const { is_wide::<S>() } => sum!($rows, 3),
                    2 => sum!($rows, 2),
                    _ => sum!($rows, 1),
                }
            };
        }
        // Two rows leave the multipliers waiting, so eight are cut in halves.
        match rows {
            1 => sum!(1),
            2 | 3 => sum!(2),
            4 | 5 | 8 => sum!(4),
            _ => sum!(ROWS),
        }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain counts unroll into registers")]
    unsafe fn sum<S: Simd, const HEIGHT: usize, const VECTORS: usize>(
        self,
        simd: S,
        ahead: &mut Prefetch,
    ) -> usize {
        let Self { mut left, mut right, output, depth, accumulate } = self;
        let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::splat(simd, T::default()));
        let place = |of: Matrix<T>, row: usize, vector: usize| {
            of.at(row, 0)
                .shifted(vector * lanes)
                .first
                .cast::<<T::Vector<S> as SimdBase<S>>::Array>()
        };
        let (mut sums, mut next) = ([[zero; VECTORS]; HEIGHT], *ahead);
        // SAFETY: the caller gives the matrices.
        unsafe {
            macro_rules! step {
                () => {
                    let mut factors = [zero; VECTORS];
                    for vector in 0..VECTORS {
                        factors[vector] = SimdBase::load_array(simd, *place(right, 0, vector));
                    }
                    for row in 0..HEIGHT {
                        let factor = T::Vector::splat(simd, *left.at(row, 0).first);
                        for vector in 0..VECTORS {
                            sums[row][vector] = factor.mul_add(factors[vector], sums[row][vector]);
                        }
                    }
                    (left, right) = (left.at(0, 1), right.at(1, 0));
                };
            }
            for row in 0..HEIGHT {
                for vector in 0..VECTORS {
                    prefetch(place(output, row, vector) as usize);
                }
            }
            for _ in 0..depth / UNROLL {
                next.advance();
                for _ in 0..UNROLL {
                    step!();
                }
            }
            for _ in 0..depth % UNROLL {
                step!();
            }
            for row in 0..HEIGHT {
                for vector in 0..VECTORS {
                    let (place, mut sum) = (place(output, row, vector), sums[row][vector]);
                    if accumulate {
                        sum += T::Vector::load_array(simd, *place);
                    }
                    *place = *sum;
                }
            }
        }
        *ahead = next;
        HEIGHT
    }
}
