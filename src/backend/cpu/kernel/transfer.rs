//! Copies a tile between memory and registers, which hold one part of each element, side by side.

use super::routine::{BLOCK, Mask};
use super::tiling::Pattern;
use crate::backend::cpu::memory::slice_mut;
use crate::backend::cpu::vectorized;
use crate::scalar::program::Kind;

/// Takes the address of the tile's first element, the registers of its one or two parts, and the
/// tile's pattern and length.
///
/// # Safety
/// The pattern stays within the operand, and the registers hold that length.
pub(super) type Transfer = unsafe fn(usize, [usize; 2], &Pattern, usize);

/// The load and the store for elements of one or two parts.
pub(super) fn select(kind: Kind, parts: usize) -> (Transfer, Transfer) {
    match (kind, parts) {
        (Kind::Bool, _) => (load::<u8, 1>, store::<u8, 1>),
        (Kind::F32, 1) => (load::<u32, 1>, store::<u32, 1>),
        (Kind::F32, _) => (load::<u32, 2>, store::<u32, 2>),
        (Kind::F64 | Kind::I64, 1) => (load::<u64, 1>, store::<u64, 1>),
        (Kind::F64 | Kind::I64, _) => (load::<u64, 2>, store::<u64, 2>),
    }
}

/// How memory holds a part.
trait Stored: Copy {
    type Lane;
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

macro_rules! transfer {
    ($name:ident: |$part:ident, $lane:ident| $copy:expr) => {
        unsafe fn $name<T: Stored, const PARTS: usize>(
            first: usize,
            registers: [usize; 2],
            pattern: &Pattern,
            len: usize,
        ) {
            vectorized(
                #[inline(always)]
                move || {
                    let (first, registers) = (first as *mut T, registers);
                    pattern.for_each(
                        len,
                        #[inline(always)]
                        |index, offset| {
                            for part in 0..PARTS {
                                // SAFETY: the caller vouches for both sides.
                                unsafe {
                                    let $part = first.offset(offset * PARTS as isize).add(part);
                                    let $lane = (registers[part] as *mut T::Lane).add(index);
                                    $copy
                                }
                            }
                        },
                    );
                },
            );
        }
    };
}
transfer!(load: |part, lane| lane.write(part.read().unpack()));
transfer!(store: |part, lane| part.write(T::pack(lane.read())));

/// Fills the rest of a register's last block with its first lane. What was left there could be NaN
/// or subnormal, and so slow the tile down.
///
/// # Safety
/// The register holds `len` lanes of `size` bytes, in whole blocks.
#[inline]
pub(super) unsafe fn pad(register: usize, size: usize, len: usize) {
    fn fill<T: Copy>(lanes: &mut [T], len: usize) {
        let first = lanes[0];
        lanes[len..].fill(first);
    }
    // SAFETY: passed on to the caller.
    unsafe {
        match size {
            4 => fill::<u32>(slice_mut(register, len.next_multiple_of(BLOCK)), len),
            _ => fill::<u64>(slice_mut(register, len.next_multiple_of(BLOCK)), len),
        }
    }
}

/// The load of an index: each element is its own offset, counted from `first`.
pub(super) unsafe fn enumerate(first: usize, registers: [usize; 2], pattern: &Pattern, len: usize) {
    let lanes = registers[0] as *mut i64;
    // SAFETY: the register holds `len` integers.
    pattern.for_each(len, |index, offset| unsafe {
        lanes.add(index).write(first as isize as i64 + offset as i64);
    });
}
