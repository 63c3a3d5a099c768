//! Checks indices, looks elements up in tables, and adds into them.

use std::ops::Range;

use super::access::{Access, Target};
use super::reduce::Summand;
use super::stage::{Feed, Input};
use super::tiling::{Place, Tile};
use super::transfer::{Field, Patch, Stored};
use crate::backend::cpu::memory::{CACHE_LINE, prefetch, slice, slice_mut};
use crate::backend::cpu::vectorized;
use crate::plan::Check;
use crate::scalar::program::Kind;

/// The most fields that one loop moves.
const MAX_FIELDS: usize = 4;

/// How many lines ahead a table's rows are fetched, and how much of each.
const FETCHED_LINES: usize = 8;
const FETCHED_BYTES: usize = 512;

/// The index that `index` stands for, unless it is a fault.
#[inline(always)]
pub(super) fn checked(check: &Check, index: i64) -> Option<i64> {
    let shift = if check.wraps { check.len as i64 } else { 0 };
    let index = index.wrapping_add(shift & (index >> 63));
    ((index as u64) < check.len as u64).then_some(index)
}

/// Brings a tile of indices into range. Returns whether all were valid.
///
/// # Safety
/// Both places hold the extent, and they do not overlap.
pub(super) unsafe fn check(
    check: &Check,
    [from, to]: [Place; 2],
    [width, lines]: [usize; 2],
) -> bool {
    let check = *check;
    vectorized(
        #[inline(always)]
        move || {
            let mut faults = 0u64;
            for line in 0..lines {
                // SAFETY: passed on to the caller.
                let (from, to) =
                    unsafe { (slice(from.line(line), width), slice_mut(to.line(line), width)) };
                for (&from, to) in from.iter().zip(to) {
                    let index = checked(&check, from);
                    faults |= u64::from(index.is_none());
                    *to = index.unwrap_or(0);
                }
            }
            faults == 0
        },
    )
}

/// The indices to keep to, if not all.
type Owned<'a> = Option<&'a Range<usize>>;

/// Fields of a table that one checked index names.
pub(super) struct Indexed {
    pub access: Access,
    pub index: Input,
    /// The bytes from one index's element to the next.
    pub stride: isize,
}

impl Indexed {
    /// Takes in the field of `other`, if one loop can move both.
    pub fn absorb(&mut self, other: &Self) -> bool {
        (self.index.buffer, self.stride) == (other.index.buffer, other.stride)
            && self.access.fields.len() < MAX_FIELDS
            && self.access.absorb(&other.access, usize::MAX)
    }

    pub fn slot(&self) -> usize {
        let Target::Slot(slot) = self.access.target else { unreachable!("a table is in memory") };
        slot
    }

    /// Fills the fields' places from the table, whose access starts at `base`.
    ///
    /// # Safety
    /// The table is valid, the indices are checked, and the places hold the tile.
    pub unsafe fn look_up(&self, base: usize, tile: &Tile<'_>, places: &[Place]) {
        unsafe fn of<T: Stored>(this: &Indexed, base: usize, tile: &Tile<'_>, places: &[Place]) {
            // SAFETY: passed on to the caller.
            unsafe {
                let copy = |element: *mut T, lane: *mut T::Lane| lane.write((*element).unpack());
                this.for_each::<_, _, false>(base, tile, places, None, copy);
            }
        }
        // SAFETY: passed on to the caller.
        unsafe {
            match self.access.kind {
                Kind::Bool => of::<u8>(self, base, tile, places),
                Kind::F32 => of::<u32>(self, base, tile, places),
                Kind::F64 | Kind::I64 => of::<u64>(self, base, tile, places),
            }
        }
    }

    /// Adds the fields' places into the table, whose access starts at `base`. It may be kept to the
    /// indices in `own`.
    ///
    /// # Safety
    /// As for `look_up`, and no other task uses these elements.
    pub unsafe fn scatter(&self, base: usize, tile: &Tile<'_>, places: &[Place], own: Owned<'_>) {
        unsafe fn of<T: Summand>(
            this: &Indexed,
            base: usize,
            tile: &Tile<'_>,
            places: &[Place],
            own: Owned<'_>,
        ) {
            // SAFETY: passed on to the caller.
            unsafe {
                let add = |element: *mut T, lane: *mut T| *element = (*element).plus(*lane);
                this.for_each::<_, _, true>(base, tile, places, own, add);
            }
        }
        // SAFETY: passed on to the caller.
        unsafe {
            match self.access.kind {
                Kind::F32 => of::<f32>(self, base, tile, places, own),
                Kind::F64 => of::<f64>(self, base, tile, places, own),
                Kind::I64 => of::<i64>(self, base, tile, places, own),
                Kind::Bool => unreachable!("masks are not summed"),
            }
        }
    }

    /// Calls `visit` with the element and the lane of each field at each position of the tile. It
    /// changes the element if it `WRITES`, and otherwise the lane.
    unsafe fn for_each<T: Copy, L: Copy, const WRITES: bool>(
        &self,
        base: usize,
        tile: &Tile<'_>,
        places: &[Place],
        own: Owned<'_>,
        visit: impl Fn(*mut T, *mut L) + Copy,
    ) {
        let fields = &self.access.fields[..];
        // SAFETY: passed on to the caller.
        self.access.for_each_patch(base, tile, |patch, _| unsafe {
            match (self.index.feed, fields.len()) {
                (Feed::Scalar | Feed::PerLine, _) => {
                    self.by_lines::<_, _, WRITES>(patch, places, own, visit)
                }
                (_, 1) => self.by_lanes::<_, _, 1>(patch, places, own, visit),
                (_, 2) => self.by_lanes::<_, _, 2>(patch, places, own, visit),
                (_, 3) => self.by_lanes::<_, _, 3>(patch, places, own, visit),
                _ => self.by_lanes::<_, _, MAX_FIELDS>(patch, places, own, visit),
            }
        });
    }

    /// For an index that is constant along each line.
    unsafe fn by_lines<T: Copy, L: Copy, const WRITES: bool>(
        &self,
        patch: Patch,
        places: &[Place],
        own: Owned<'_>,
        visit: impl Fn(*mut T, *mut L),
    ) {
        let indices = self.index.at(places, patch.corner[0], patch.corner[1]);
        let ([width, lines], step) = (patch.extent, patch.step / size_of::<T>() as isize);
        vectorized(
            #[inline(always)]
            // SAFETY: passed on to the caller.
            move || unsafe {
                let shift = |line: usize| {
                    let index = *(indices.line(line) as *const usize);
                    own.is_none_or(|own| own.contains(&index))
                        .then_some(index as isize * self.stride)
                };
                let fetched =
                    if step == 1 { (width * size_of::<T>()).min(FETCHED_BYTES) } else { 0 };
                for line in 0..lines {
                    if line + FETCHED_LINES < lines
                        && let Some(shift) = shift(line + FETCHED_LINES)
                    {
                        let later =
                            patch.memory.line(line + FETCHED_LINES).wrapping_add_signed(shift);
                        (0..fetched).step_by(CACHE_LINE).for_each(|at| prefetch(later + at));
                    }
                    let Some(shift) = shift(line) else { continue };
                    for &Field { offset, buffer } in &self.access.fields {
                        let first = patch.memory.line(line).wrapping_add_signed(shift + offset);
                        let lanes = patch.within::<L>(places[buffer]).line(line) as *mut L;
                        let first = first as *mut T;
                        if step == 1 {
                            // Short blocks keep a short row in vectors, with no test for overlap.
                            let whole = width - width % 8;
                            for at in (0..whole).step_by(8) {
                                let (mut a, mut b) = (
                                    first.add(at).cast::<[T; 8]>().read(),
                                    lanes.add(at).cast::<[L; 8]>().read(),
                                );
                                (0..8).for_each(|at| visit(&raw mut a[at], &raw mut b[at]));
                                if WRITES {
                                    first.add(at).cast::<[T; 8]>().write(a)
                                } else {
                                    lanes.add(at).cast::<[L; 8]>().write(b)
                                }
                            }
                            (whole..width).for_each(|at| visit(first.add(at), lanes.add(at)));
                        } else {
                            let element = |at: usize| first.offset(at as isize * step);
                            (0..width).for_each(|at| visit(element(at), lanes.add(at)));
                        }
                    }
                }
            },
        );
    }

    unsafe fn by_lanes<T, L, const N: usize>(
        &self,
        patch: Patch,
        places: &[Place],
        own: Owned<'_>,
        visit: impl Fn(*mut T, *mut L),
    ) {
        let (indices, stride) =
            (self.index.at(places, patch.corner[0], patch.corner[1]), self.stride);
        for line in 0..patch.extent[1] {
            let fields: [_; N] = std::array::from_fn(|at| {
                let Field { offset, buffer } = self.access.fields[at];
                (offset, patch.within::<L>(places[buffer]).line(line) as *mut L)
            });
            // SAFETY: passed on to the caller.
            let indices = unsafe { slice::<usize>(indices.line(line), patch.extent[0]) };
            let (first, step) = (patch.memory.line(line), patch.step);
            let visit = |at: usize, index: usize| {
                let element =
                    first.wrapping_add_signed(at as isize * step + index as isize * stride);
                for (offset, lanes) in fields {
                    visit(element.wrapping_add_signed(offset) as *mut T, lanes.wrapping_add(at));
                }
            };
            let Some(own) = own else {
                indices.iter().enumerate().for_each(|(at, &index)| visit(at, index));
                continue;
            };
            for (start, indices) in
                (0..).step_by(u64::BITS as usize).zip(indices.chunks(u64::BITS as usize))
            {
                let mut hits = within(own, indices);
                while hits != 0 {
                    let at = hits.trailing_zeros() as usize;
                    visit(start + at, indices[at]);
                    hits &= hits - 1;
                }
            }
        }
    }
}

/// One bit for each of at most 64 indices, which says whether it is in `range`.
fn within(range: &Range<usize>, indices: &[usize]) -> u64 {
    let (start, len) = (range.start, range.len());
    let bit = move |(at, index): (usize, &usize)| u64::from(index.wrapping_sub(start) < len) << at;
    vectorized(
        #[inline(always)]
        move || indices.iter().enumerate().map(bit).fold(0, |bits, bit| bits | bit),
    )
}

/// Adds the bytes `range` of the table at `from` to those of the one at `to`.
///
/// # Safety
/// Both tables hold the range, and they do not overlap.
pub(super) unsafe fn add_table(kind: Kind, from: usize, to: usize, range: Range<usize>) {
    unsafe fn of<T: Summand>(from: usize, to: usize, bytes: usize) {
        let len = bytes / size_of::<T>();
        // SAFETY: passed on to the caller.
        let (from, to) = unsafe { (slice::<T>(from, len), slice_mut::<T>(to, len)) };
        vectorized(
            #[inline(always)]
            || to.iter_mut().zip(from).for_each(|(sum, &term)| *sum = sum.plus(term)),
        );
    }
    let add = match kind {
        Kind::F32 => of::<f32>,
        Kind::F64 => of::<f64>,
        Kind::I64 => of::<i64>,
        Kind::Bool => unreachable!("masks are not summed"),
    };
    // SAFETY: passed on to the caller.
    unsafe { add(from + range.start, to + range.start, range.len()) };
}
