//! Copies rectangles of elements between memory and buffers, which hold one field of each element.

use fearless_simd::{Simd, SimdBase, dispatch, f32x4, f64x4};

use super::routine::Mask;
use super::tiling::Place;
use crate::backend::cpu::transpose::transpose;
use crate::backend::cpu::{level, vectorized};
use crate::scalar::program::Kind;

/// A real value that is moved with others: its distance in bytes from the element's address, and
/// its buffer.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub offset: isize,
    pub buffer: usize,
}

/// A part of a tile whose elements are evenly spaced along both sides.
#[derive(Clone, Copy)]
pub(super) struct Patch {
    /// Its first element, and the bytes from one line to the next.
    pub memory: Place,
    /// The bytes from one lane to the next.
    pub step: isize,
    /// Its first lane and line in the tile.
    pub corner: [usize; 2],
    /// Its width and its lines.
    pub extent: [usize; 2],
}

impl Patch {
    /// Where it starts in a buffer of `T`.
    #[inline(always)]
    pub fn within<T>(&self, buffer: Place) -> Place {
        Place { address: buffer.line(self.corner[1]) + self.corner[0] * size_of::<T>(), ..buffer }
    }
}

/// Moves some fields of a patch. They are in order of their offsets, the first of which is 0.
///
/// # Safety
/// The patch lies within its operand, and the fields' places hold it.
pub(super) type Transfer = unsafe fn(Patch, &[Field], &[Place]);

/// The load and the store.
pub(super) fn select(kind: Kind) -> [Transfer; 2] {
    match kind {
        Kind::Bool => [transfer::<u8, true>, transfer::<u8, false>],
        Kind::F32 => [transfer::<u32, true>, transfer::<u32, false>],
        Kind::F64 | Kind::I64 => [transfer::<u64, true>, transfer::<u64, false>],
    }
}

/// How memory holds a field.
pub(super) trait Stored: Copy {
    type Lane: Copy;
    fn unpack(self) -> Self::Lane;
    fn pack(lane: Self::Lane) -> Self;
}

macro_rules! stored {
    ($($stored:ty as $lane:ty: |$x:ident| $unpack:expr, $pack:expr;)*) => {$(
        impl Stored for $stored {
            type Lane = $lane;

            #[inline(always)]
            fn unpack(self) -> $lane {
                let $x = self;
                $unpack
            }
            #[inline(always)]
            fn pack($x: $lane) -> Self {
                $pack
            }
        }
    )*};
}
stored! {
    u8 as Mask: |x| -Mask::from(x != 0), (x & 1) as u8;
    u32 as u32: |x| x, x;
    u64 as u64: |x| x, x;
}

unsafe fn transfer<T: Stored, const LOADS: bool>(patch: Patch, fields: &[Field], places: &[Place]) {
    let size = size_of::<T>() as isize;
    let is_at = |(field, at): (&Field, isize)| field.offset == at * size;
    let is_packed = patch.step == fields.len() as isize * size && fields.iter().zip(0..).all(is_at);
    // SAFETY: passed on to the caller.
    unsafe {
        match fields.len() {
            2 if is_packed => packed::<T, 2, LOADS>(patch, fields, places),
            3 if is_packed => packed::<T, 3, LOADS>(patch, fields, places),
            4 if is_packed => packed::<T, 4, LOADS>(patch, fields, places),
            _ => {
                for run in fields.chunk_by(|a, b| b.offset == a.offset + size) {
                    if run.len() >= SIDE && size > 1 && patch.extent[0] >= SIDE {
                        in_squares::<T, LOADS>(patch, run, places);
                        continue;
                    }
                    for field in run {
                        let address = patch.memory.address.wrapping_add_signed(field.offset);
                        let buffer = patch.within::<T::Lane>(places[field.buffer]);
                        strided::<T, LOADS>(
                            Place { address, ..patch.memory },
                            patch.step / size,
                            buffer,
                            patch.extent,
                        );
                    }
                }
            }
        }
    }
}

/// The side of a square of elements and fields that is transposed in registers.
const SIDE: usize = 4;

/// Fields that lie side by side, of as many elements: at least [`SIDE`] of each. The last square
/// each way overlaps the one before it.
unsafe fn in_squares<T, const LOADS: bool>(patch: Patch, fields: &[Field], places: &[Place]) {
    let starts = |len: usize| (0..len).step_by(SIDE).map(move |at| at.min(len - SIDE));
    dispatch!(level(), simd => {
        for (line, first) in (0..patch.extent[1]).flat_map(|x| starts(fields.len()).map(move |at| (x, at))) {
            let start = patch.memory.line(line).wrapping_add_signed(fields[first].offset);
            let buffers: [usize; SIDE] =
                std::array::from_fn(|at| patch.within::<T>(places[fields[first + at].buffer]).line(line));
            for lane in starts(patch.extent[0]) {
                let elements = [0, 1, 2, 3].map(|at| start.wrapping_add_signed((lane + at) as isize * patch.step));
                let lanes = buffers.map(|buffer| buffer + lane * size_of::<T>());
                let (from, to) = if LOADS { (elements, lanes) } else { (lanes, elements) };
                // SAFETY: passed on to the caller.
                unsafe { transpose_square::<_, T>(simd, from, to) };
            }
        }
    });
}

/// Copies four rows of four numbers, each of four or eight bytes, to the rows of their transpose.
#[inline(always)]
unsafe fn transpose_square<S: Simd, T>(simd: S, from: [usize; SIDE], to: [usize; SIDE]) {
    // SAFETY: the caller gives the rows, and a vector's lanes have the size of a number.
    unsafe {
        macro_rules! shuffle {
            ($vector:ident, $lane:ty) => {{
                macro_rules! row {
                    ($row:literal) => {
                        $vector::load_array(
                            simd,
                            (from[$row] as *const [$lane; SIDE]).read_unaligned(),
                        )
                    };
                }
                let ((ac, ca), (bd, db)) =
                    (row!(0).interleave(row!(2)), row!(1).interleave(row!(3)));
                let ((a, b), (c, d)) = (ac.interleave(bd), ca.interleave(db));
                for (to, column) in to.into_iter().zip([a, b, c, d]) {
                    (to as *mut [$lane; SIDE]).write_unaligned(*column);
                }
            }};
        }
        if size_of::<T>() == 4 { shuffle!(f32x4, f32) } else { shuffle!(f64x4, f64) }
    }
}

#[inline(always)]
unsafe fn copy<T: Stored, const LOADS: bool>(element: *mut T, lane: *mut T::Lane) {
    // SAFETY: passed on to the caller.
    unsafe {
        if LOADS {
            lane.write(element.read().unpack())
        } else {
            element.write(T::pack(lane.read()))
        }
    }
}

/// Elements of exactly `N` fields, side by side. With `N` constant, this compiles to shuffles.
unsafe fn packed<T: Stored, const N: usize, const LOADS: bool>(
    patch: Patch,
    fields: &[Field],
    places: &[Place],
) {
    let buffers: [Place; N] =
        std::array::from_fn(|at| patch.within::<T::Lane>(places[fields[at].buffer]));
    vectorized(
        #[inline(always)]
        move || {
            for line in 0..patch.extent[1] {
                let elements = patch.memory.line(line) as *mut T;
                let lanes: [_; N] =
                    std::array::from_fn(|at| buffers[at].line(line) as *mut T::Lane);
                for at in 0..patch.extent[0] {
                    for (field, lanes) in lanes.iter().enumerate() {
                        // SAFETY: passed on to the caller.
                        unsafe { copy::<T, LOADS>(elements.add(at * N + field), lanes.add(at)) };
                    }
                }
            }
        },
    );
}

/// One field, whose elements are `step` apart.
unsafe fn strided<T: Stored, const LOADS: bool>(
    memory: Place,
    step: isize,
    buffer: Place,
    [width, lines]: [usize; 2],
) {
    const BACKWARDS: isize = -1;
    let size = size_of::<T>();
    let is_plain = size == size_of::<T::Lane>();
    if is_plain && step > 1 && memory.pitch == size as isize && buffer.pitch > 0 && lines >= 4 {
        let (elements, lanes) = (memory.address as *mut T, buffer.address as *mut T);
        let (step, pitch) = (step as usize, buffer.pitch as usize / size);
        // SAFETY: passed on to the caller.
        return unsafe {
            match LOADS {
                true => transpose(elements, step, lanes, pitch, [width, lines]),
                false => transpose(lanes, pitch, elements, step, [lines, width]),
            }
        };
    }
    vectorized(
        #[inline(always)]
        move || {
            // Each regular step has a loop of its own, which is vectorised.
            macro_rules! each {
                ($step:expr) => {
                    for line in 0..lines {
                        let elements = memory.line(line) as *mut T;
                        let lanes = buffer.line(line) as *mut T::Lane;
                        for at in 0..width {
                            copy::<T, LOADS>(elements.offset(at as isize * $step), lanes.add(at));
                        }
                    }
                };
            }
            // SAFETY: passed on to the caller.
            unsafe {
                match step {
                    1 if is_plain => {
                        let (from, to) = if LOADS { (memory, buffer) } else { (buffer, memory) };
                        for line in 0..lines {
                            copy_lanes(from.line(line), to.line(line), width * size);
                        }
                    }
                    0 if LOADS => {
                        for line in 0..lines {
                            let lane = (memory.line(line) as *const T).read().unpack();
                            fill(buffer.line(line), width, lane);
                        }
                    }
                    1 => each!(1),
                    BACKWARDS => each!(BACKWARDS),
                    _ => each!(step),
                }
            }
        },
    );
}

/// Copies a multiple of four bytes. The last piece overlaps the one before it, so that a short
/// line needs no loop over what remains.
///
/// # Safety
/// Both ranges are valid, and they do not overlap.
#[inline(always)]
pub(super) unsafe fn copy_lanes(from: usize, to: usize, bytes: usize) {
    #[inline(always)]
    unsafe fn piece<const N: usize>(from: usize, to: usize, at: usize) {
        // SAFETY: passed on to the caller.
        unsafe { ((from + at) as *const u8).copy_to_nonoverlapping((to + at) as *mut u8, N) };
    }
    macro_rules! ends {
        ($size:literal) => {{
            piece::<$size>(from, to, 0);
            piece::<$size>(from, to, bytes - $size);
        }};
    }
    // SAFETY: each piece lies within the ranges.
    unsafe {
        match bytes {
            ..8 => piece::<4>(from, to, 0),
            8..16 => ends!(8),
            16..32 => ends!(16),
            32..=64 => ends!(32),
            65..=1024 => {
                // The opaque offset keeps this loop from becoming a call.
                (0..bytes - 64)
                    .step_by(64)
                    .for_each(|at| piece::<64>(from, to, std::hint::black_box(at)));
                piece::<64>(from, to, bytes - 64);
            }
            _ => (from as *const u8).copy_to_nonoverlapping(to as *mut u8, bytes),
        }
    }
}

/// # Safety
/// `to` holds `len` lanes.
#[inline(always)]
pub(super) unsafe fn fill<T: Copy>(to: usize, len: usize, lane: T) {
    // SAFETY: passed on to the caller.
    (0..len).for_each(|at| unsafe { (to as *mut T).add(at).write(lane) });
}

/// Repeats the lane of `size` bytes at `from`.
///
/// # Safety
/// `to` holds `len` such lanes.
#[inline(always)]
pub(super) unsafe fn fill_lanes(from: usize, to: usize, size: usize, len: usize) {
    // SAFETY: passed on to the caller.
    unsafe {
        match size {
            4 => fill(to, len, *(from as *const u32)),
            _ => fill(to, len, *(from as *const u64)),
        }
    }
}
