//! One thread's part of a product, in blocks that fit its caches.
//!
//! A block of the left operand stays in the second-level cache while strips of the right one, each
//! as wide as a tile, pass by. A complex product is two real ones: `Re A · B + Im A · iB`.

use fearless_simd::{Simd, SimdBase, dispatch};

use super::STRIP;
use super::microkernel::{Matrix, Prefetch, ROWS, SimdReal, Tile, width};
use crate::backend::cpu::level;
use crate::backend::cpu::memory::{CACHE_LINE, slice, slice_mut, with_scratch};
use crate::backend::cpu::transpose::transpose;
use crate::error::Result;

/// The most terms that are summed before they are added to the output. A strip of this depth about
/// fills a first-level cache.
const BLOCK_DEPTH: usize = 192;

/// The most bytes in a column of a block of the left operand.
const BLOCK_HEIGHT: usize = 1536;

/// The rows of the left operand that are fetched at once: whole tiles, and whole cache lines if
/// the operand is transposed.
const BAND: usize = 48;

/// Rows more than this many bytes apart may share too few cache sets to stay there unpacked.
const NEAR: usize = 1024;

/// `output[m, n] = left[m, k] · right[k, n]`. The output's column stride is 2 if they are complex.
#[derive(Clone, Copy)]
pub(super) struct Panel<T> {
    pub sizes: [usize; 3],
    pub left: Matrix<T>,
    pub right: Matrix<T>,
    pub output: Matrix<T>,
    pub accumulate: bool,
}

/// Where operands are packed, and where a tile that ends inside a vector is summed.
#[derive(Clone, Copy)]
struct Scratch<T> {
    block: Matrix<T>,
    strip: *mut T,
    tile: *mut T,
}

impl<T: SimdReal> Panel<T> {
    /// Computes this panel of each of so many `matrices`, whose operands and outputs lie `steps` apart.
    ///
    /// # Safety
    /// The matrices have these sizes, and nothing else uses the outputs.
    pub unsafe fn multiply(self, matrices: usize, steps: [usize; 3]) -> Result<()> {
        let ([m, n, k], parts) = (self.sizes, self.parts());
        let even = |len: usize, most: usize| {
            if len <= most { len } else { len.div_ceil(len.div_ceil(most)) }
        };
        let size = parts * size_of::<T>();
        let height = even(m, BLOCK_HEIGHT / size).next_multiple_of(ROWS);
        let depth = even(k, BLOCK_DEPTH);
        // An odd number of lines keeps the rows out of each other's cache sets.
        let pitch = (depth * size).next_multiple_of(CACHE_LINE) | CACHE_LINE;
        with_scratch((ROWS + depth) * STRIP + height * pitch, |address| {
            let [tile, strip, first] =
                [0, ROWS, ROWS + depth].map(|rows| (address + rows * STRIP) as *mut T);
            let block = Matrix { first, strides: [pitch / size_of::<T>(), parts] };
            let scratch = Scratch { block, strip, tile };
            dispatch!(level(), simd => for matrix in 0..matrices {
                let left = self.left.shifted(matrix * steps[0]);
                let right = self.right.shifted(matrix * steps[1]);
                let output = self.output.shifted(matrix * steps[2]);
                for (row, height) in pieces(m, height) {
                    for (inner, depth) in pieces(k, depth) {
                        let part = Self {
                            sizes: [height, n, depth],
                            left: left.at(row, inner),
                            right: right.at(inner, 0),
                            output: output.at(row, 0),
                            accumulate: self.accumulate || inner > 0,
                        };
                        // SAFETY: the block lies within the panel, and the scratch fits it.
                        unsafe { part.block(simd, scratch, k - inner - depth) };
                    }
                }
            })
        })
    }

    #[inline(always)]
    fn parts(&self) -> usize {
        self.output.strides[1]
    }

    /// Computes a panel that is one block. `rest` more rows of the right operand come after it.
    #[inline(always)]
    unsafe fn block<S: Simd>(self, simd: S, scratch: Scratch<T>, rest: usize) {
        let ([m, n, k], parts) = (self.sizes, self.parts());
        let most = width::<S, T>() >> (parts - 1);
        let is_far = |stride: usize| stride * size_of::<T>() > NEAR;
        // Packing the left operand pays if several strips read it, or if its columns lie far apart.
        let packs = match self.left.strides {
            [pitch, step] if step == parts => is_far(pitch / 2) && n > 4 * most,
            [_, step] => m > ROWS && (is_far(step) || n > most),
        };
        let left = if packs { scratch.block } else { self.left };
        for (column, columns) in pieces(n, most) {
            let mut next_strip = match n - column - columns {
                0 => footprint(self.right.at(k, 0), [rest.min(k), n.min(most)], parts),
                more => footprint(self.right.at(0, column + columns), [k, more.min(most)], parts),
            };
            // SAFETY: every part lies within its matrix, or within the scratch.
            unsafe {
                let right = self.strip::<S>(column, columns, scratch.strip);
                for part in 0..parts {
                    if part == 1 {
                        let numbers = k * right.strides[0];
                        for z in slice_mut::<[T; 2]>(right.first as usize, numbers / 2) {
                            *z = [-z[1], z[0]];
                        }
                    }
                    // The first strip brings the left operand in, one band ahead of its use.
                    for (row, rows) in pieces(m, if column + part == 0 { BAND } else { m }) {
                        if packs && column + part == 0 {
                            pack::<S, T>(self.left.at(row, 0), left.at(row, 0), [rows, k]);
                        }
                        let (next, sizes) = match m - row - rows {
                            0 if column + columns == n => (self.left.at(0, k), [m, rest.min(k)]),
                            more => (self.left.at(row + rows, 0), [more, k]),
                        };
                        let mut next_band = footprint(next, [sizes[0].min(BAND), sizes[1]], parts);
                        let band = Self {
                            sizes: [rows, columns, k],
                            left: left.at(row, 0).shifted(part),
                            right,
                            output: self.output.at(row, column),
                            accumulate: self.accumulate || part == 1,
                        };
                        band.tiles(simd, scratch.tile, [&mut next_band, &mut next_strip]);
                    }
                }
            }
        }
    }

    /// Some columns of the right operand, as rows of whole vectors: in place, or else in `scratch`.
    #[inline(always)]
    unsafe fn strip<S: Simd>(&self, column: usize, columns: usize, scratch: *mut T) -> Matrix<T> {
        let ([m, _, k], strip) = (self.sizes, self.right.at(0, column));
        let numbers = columns * self.parts();
        let pitch = numbers.next_multiple_of(T::Vector::<S>::LEN);
        let is_near = strip.strides[0] * size_of::<T>() <= NEAR;
        let is_reused = m > if is_near { 2 * BAND } else { 2 * ROWS };
        if strip.strides[1] == 1 && numbers == pitch && !is_reused {
            return strip;
        }
        let packed = Matrix { first: scratch, strides: [pitch, self.parts()] };
        // SAFETY: the caller gives the columns, and room for them.
        unsafe {
            if numbers < pitch {
                // The spare lanes are dropped, but a subnormal number in one would slow them all.
                slice_mut(scratch as usize, k * pitch).fill(T::default());
            }
            pack::<S, T>(strip, packed, [k, columns]);
        }
        packed
    }

    /// Computes a panel that is one tile wide, by way of `scratch` if it ends inside a vector.
    /// Meanwhile it fetches `first`, and `then`.
    #[inline(always)]
    unsafe fn tiles<S: Simd>(self, simd: S, scratch: *mut T, [first, then]: [&mut Prefetch; 2]) {
        let Self { sizes: [m, n, depth], left, right, output, accumulate } = self;
        let (numbers, lanes) = (n * self.parts(), T::Vector::<S>::LEN);
        let is_ragged = !numbers.is_multiple_of(lanes);
        let mut row = 0;
        while row < m {
            let (left, output) = (left.at(row, 0), output.at(row, 0));
            let mut tile = Tile { left, right, output, depth, accumulate };
            if is_ragged {
                (tile.output, tile.accumulate) = (Matrix { first: scratch, ..right }, false);
            }
            let ahead = if first.runs > 0 { &mut *first } else { &mut *then };
            // SAFETY: the tile lies within the panel, or within the scratch.
            unsafe {
                let rows = tile.multiply(simd, [m - row, numbers.div_ceil(lanes)], ahead);
                if is_ragged {
                    unpack(tile.output, output, [rows, numbers], accumulate);
                }
                row += rows;
            }
        }
    }
}

/// The start and the length of each piece of `0..len`.
#[inline(always)]
fn pieces(len: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    let starts = std::iter::successors(Some(0), move |start| Some(start + most));
    starts.take_while(move |&start| start < len).map(move |start| (start, most.min(len - start)))
}

/// The memory of a matrix.
#[inline(always)]
fn footprint<T>(matrix: Matrix<T>, [rows, columns]: [usize; 2], parts: usize) -> Prefetch {
    let (runs, len, pitch) = match matrix.strides {
        [pitch, step] if step == parts => (rows, columns, pitch),
        [_, pitch] => (columns, rows, pitch),
    };
    let (len, pitch) = (len * parts * size_of::<T>(), pitch * size_of::<T>());
    Prefetch {
        address: matrix.first as usize,
        runs: if len > 0 { runs } else { 0 },
        len,
        pitch,
        done: 0,
    }
}

/// Copies a matrix whose rows or columns are contiguous to one whose rows are.
#[inline(always)]
unsafe fn pack<S: Simd, T: SimdReal>(from: Matrix<T>, to: Matrix<T>, [rows, columns]: [usize; 2]) {
    let ([_, step], [pitch, parts]) = (from.strides, to.strides);
    let len = columns * parts;
    // SAFETY: the caller gives both matrices.
    unsafe {
        if step == parts {
            for row in 0..rows {
                let (from, to) = (from.at(row, 0).first, to.at(row, 0).first);
                // A known length is copied without a call.
                if len == width::<S, T>() {
                    from.copy_to_nonoverlapping(to, width::<S, T>());
                } else {
                    from.copy_to_nonoverlapping(to, len);
                }
            }
        } else if parts == 1 {
            transpose(from.first, step, to.first, pitch, [columns, rows]);
        } else {
            let (from, to) = (from.first.cast::<[T; 2]>(), to.first.cast());
            transpose(from, step / 2, to, pitch / 2, [columns, rows]);
        }
    }
}

/// Copies or adds the first `len` numbers of each row.
#[inline(always)]
unsafe fn unpack<T: SimdReal>(
    from: Matrix<T>,
    to: Matrix<T>,
    [rows, len]: [usize; 2],
    accumulate: bool,
) {
    for row in 0..rows {
        let [from, to] = [from.at(row, 0).first as usize, to.at(row, 0).first as usize];
        // SAFETY: the caller gives both matrices.
        let (terms, sums) = unsafe { (slice::<T>(from, len), slice_mut::<T>(to, len)) };
        if accumulate {
            sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term);
        } else {
            sums.copy_from_slice(terms);
        }
    }
}
