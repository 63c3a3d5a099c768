//! How a launch reaches an operand: the values that share one index map, and their tiles.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::bytecode::lane_size;
use super::routine::Mask;
use super::tiling::{Place, Side, Span, Tile, Walk};
use super::transfer::{self, Field, Patch, Stored, fill};
use crate::backend::interface::Frame;
use crate::plan::{Layout, SlotId, View};
use crate::scalar::program::Kind;

/// What an index map leads to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Slot(SlotId),
    /// Its own offsets.
    Index,
    /// Whether a position is in its window.
    Inside,
}

/// A *bundle*: fields at fixed distances from each other, which move together. These are the parts
/// of a complex number or a packed dual, and the elements of an axis that the planner unrolled.
pub(super) struct Access {
    pub target: Target,
    pub kind: Kind,
    pub span: Span,
    /// In bytes, as are the walks, if the target is a slot.
    pub offset: isize,
    /// Along the sides of `span`. Equal ones are shared, so that a launch takes few cache lines.
    pub walks: Arc<[Walk; 2]>,
    /// In order of their offsets, the first of which is 0.
    pub fields: SmallVec<[Field; 2]>,
    /// Whether stages work on the operand's own memory, for a tile that meets no edge.
    pub is_direct: bool,
    pub piece: Option<Box<Piece>>,
}

/// How to read an operand in place where masks hide what lies beyond its window.
pub(super) struct Piece {
    /// Without the edges that the masks stand for.
    pub walks: [Walk; 2],
    /// The size of the slot, outside which nothing may be read.
    pub bytes: usize,
}

impl Access {
    /// Of one buffer, where each step of `layout` counts `scale` times.
    pub fn new(
        sides: &[Side; 3],
        target: Target,
        (layout, scale): (&Layout, usize),
        (buffer, kind, span): (usize, Kind, Span),
    ) -> Self {
        let walks = span.sides().map(|side| Walk::new(&sides[side], layout, scale as isize));
        let is_contiguous = walks[0].step == lane_size(kind) as isize || span == Span::Neither;
        let is_direct = matches!(target, Target::Slot(_))
            && kind != Kind::Bool
            && is_contiguous
            && walks.iter().all(|walk| walk.is_even);
        let (offset, fields) =
            (layout.offset * scale as isize, smallvec![Field { offset: 0, buffer }]);
        Self { target, kind, span, offset, walks: Arc::new(walks), fields, is_direct, piece: None }
    }

    /// Of part number `part` of the elements of `view`, which have `parts`.
    pub fn of_part(
        sides: &[Side; 3],
        view: &View,
        [part, parts]: [usize; 2],
        buffer: (usize, Kind, Span),
    ) -> Self {
        let size = buffer.1.dtype().size();
        let access =
            Self::new(sides, Target::Slot(view.slot), (&view.layout, size * parts), buffer);
        Self { offset: access.offset + (part * size) as isize, ..access }
    }

    /// Takes in the one field of `other`, if that has the same map and leaves the fields fewer
    /// than `reach` bytes apart.
    pub fn absorb(&mut self, other: &Self, reach: usize) -> bool {
        let (offset, last) =
            (other.offset - self.offset, self.fields[self.fields.len() - 1].offset);
        let fits = (self.target, self.kind, self.span) == (other.target, other.kind, other.span)
            && last.max(offset).abs_diff(offset.min(0)) < reach
            && self.walks == other.walks;
        if fits {
            let at = self.fields.partition_point(|field| field.offset <= offset);
            self.fields.insert(at, Field { offset, ..other.fields[0] });
            self.fields.iter_mut().for_each(|field| field.offset -= offset.min(0));
            self.offset += offset.min(0);
        }
        fits
    }

    /// The address to which the walks' offsets are added.
    #[inline]
    pub fn base(&self, frame: Frame<'_>) -> usize {
        let start = if let Target::Slot(slot) = self.target { frame.address(slot) } else { 0 };
        start.wrapping_add_signed(self.offset)
    }

    /// Where the tile starts, if there are no edges.
    #[inline]
    pub fn place(&self, base: usize, tile: &Tile<'_>) -> Place {
        let offset = |which: usize| self.walks[which].offset(&tile.cuts[self.span.sides()[which]]);
        let offset = match self.span {
            Span::Neither => 0,
            Span::Lanes | Span::Lines => offset(0),
            Span::Both => offset(0) + offset(1),
        };
        Place { address: base.wrapping_add_signed(offset), pitch: self.walks[1].step }
    }

    /// Where stages can read the tile without a copy, if they can.
    #[inline(always)]
    fn in_place(&self, base: usize, tile: &Tile<'_>) -> Option<Place> {
        let [across, down] = match &self.piece {
            Some(piece) => &piece.walks,
            None => self.is_direct.then_some(&*self.walks)?,
        };
        let [lanes, lines] = self.span.sides().map(|side| &tile.cuts[side]);
        let offset = across.interior(lanes)? + down.interior(lines)?;
        if let Some(piece) = &self.piece {
            let (start, last) = (self.offset + offset, (lines.len as isize - 1) * down.step);
            let end = start + last.max(0) + lanes.len as isize * across.step;
            (start + last.min(0) >= 0 && end as usize <= piece.bytes).then_some(())?;
        }
        Some(Place { address: base.wrapping_add_signed(offset), pitch: down.step })
    }

    pub fn has_edges(&self) -> bool {
        self.walks.iter().any(Walk::has_edges)
    }

    /// Calls `visit` with each patch of the tile, and whether it is in the window.
    #[inline(always)]
    pub fn for_each_patch(&self, base: usize, tile: &Tile<'_>, mut visit: impl FnMut(Patch, bool)) {
        let ([inner, outer], [across, down]) = (self.span.sides(), &*self.walks);
        let runs = across.runs(&tile.sides[inner], &tile.cuts[inner]);
        for lines in &down.runs(&tile.sides[outer], &tile.cuts[outer]) {
            for lanes in &runs {
                let offset = lanes.offset.zip(lines.offset).map(|(a, b)| a + b);
                let address = base.wrapping_add_signed(offset.unwrap_or(0));
                let patch = Patch {
                    memory: Place { address, pitch: down.step },
                    step: across.step,
                    corner: [lanes.start, lines.start],
                    extent: [lanes.len, lines.len],
                };
                visit(patch, offset.is_some());
            }
        }
    }

    /// Brings the tile to `places`. `own` gives a buffer's own memory.
    ///
    /// # Safety
    /// The frame holds the operand, and each field's own memory holds a tile.
    #[inline]
    pub unsafe fn load(
        &self,
        frame: Frame<'_>,
        tile: &Tile<'_>,
        places: &mut [Place],
        own: impl Fn(usize) -> Place,
    ) {
        let (base, first) = (self.base(frame), self.fields[0].buffer);
        if let Some(place) = self.in_place(base, tile) {
            return places[first] = place;
        }
        places[first] = own(first);
        self.for_each_patch(base, tile, |patch, is_inside| {
            let lines = |buffer: Place| (0..patch.extent[1]).map(move |line| buffer.line(line));
            let width = patch.extent[0];
            // SAFETY: a patch in the window lies within the operand.
            unsafe {
                match self.target {
                    _ if !is_inside => self.fields.iter().for_each(|field| {
                        let buffer = places[field.buffer];
                        match lane_size(self.kind) {
                            4 => lines(patch.within::<u32>(buffer))
                                .for_each(|x| fill(x, width, 0u32)),
                            _ => lines(patch.within::<u64>(buffer))
                                .for_each(|x| fill(x, width, 0u64)),
                        }
                    }),
                    Target::Slot(_) => transfer::select(self.kind)[0](patch, &self.fields, places),
                    Target::Inside => {
                        let lines = lines(patch.within::<Mask>(places[first]));
                        lines.for_each(|line| fill::<Mask>(line, width, -1));
                    }
                    Target::Index => {
                        for (line, to) in lines(patch.within::<i64>(places[first])).enumerate() {
                            let mut index = patch.memory.line(line) as isize as i64;
                            for at in 0..width {
                                (to as *mut i64).add(at).write(index);
                                index = index.wrapping_add(patch.step as i64);
                            }
                        }
                    }
                }
            }
        });
    }

    /// Copies the tile from `places`.
    ///
    /// # Safety
    /// The frame holds the operand, whose tile is this task's, and each field's place holds a tile.
    pub unsafe fn store(
        &self,
        frame: Frame<'_>,
        tile: &Tile<'_>,
        fields: &[Field],
        places: &[Place],
    ) {
        let store = transfer::select(self.kind)[1];
        // SAFETY: passed on to the caller.
        self.for_each_patch(self.base(frame), tile, |patch, _| unsafe {
            store(patch, fields, places)
        });
    }
}

/// A part of a number that is the same at every position.
pub(super) struct Number {
    pub slot: SlotId,
    /// In bytes.
    pub offset: usize,
    /// As memory holds it.
    pub kind: Kind,
    /// Whether its buffer takes it as an `f32`.
    pub is_narrowed: bool,
    pub buffer: usize,
}

impl Number {
    /// # Safety
    /// The frame holds the number, and `to` holds a lane.
    #[inline]
    pub unsafe fn load(&self, frame: Frame<'_>, to: usize) {
        let from = frame.address(self.slot) + self.offset;
        // SAFETY: passed on to the caller.
        unsafe {
            match self.kind {
                _ if self.is_narrowed => *(to as *mut f32) = *(from as *const f64) as f32,
                Kind::Bool => *(to as *mut Mask) = (*(from as *const u8)).unpack(),
                Kind::F32 => *(to as *mut u32) = *(from as *const u32),
                Kind::F64 | Kind::I64 => *(to as *mut u64) = *(from as *const u64),
            }
        }
    }
}

/// Adds `access` to a bundle in `list` that it can be moved with, or else as a new one.
pub(super) fn bundle(list: &mut Vec<Access>, mut access: Access) {
    let may_join =
        |x: &Access| matches!(x.target, Target::Slot(_)) && !x.is_direct && x.piece.is_none();
    let reach = access.walks[0].step.unsigned_abs();
    if !(may_join(&access) && list.iter_mut().any(|x| may_join(x) && x.absorb(&access, reach))) {
        if let Some(other) = list.iter().rfind(|x| x.walks == access.walks) {
            access.walks = other.walks.clone();
        }
        list.push(access);
    }
}
