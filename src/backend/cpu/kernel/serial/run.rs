//! Runs a serial kernel's actions for each group of members.

use std::array::from_fn;

use super::{Action, BLOCK, Call, Head, Launch, Transfer};
use crate::backend::cpu::kernel::routine::{Mask, Operand};
use crate::backend::cpu::memory::{CACHE_LINE, prefetch, with_scratch};
use crate::backend::cpu::{threads, vectorized};
use crate::backend::interface::{Fault, Frame};
use crate::plan::Check;
use crate::plan::serial::Role;
use crate::scalar::program::Kind;
use crate::shape::{self, count};

const OPERANDS: [Operand; 3] =
    [Operand { value: 0, step: 1 }, Operand { value: 1, step: 1 }, Operand { value: 2, step: 1 }];

impl Launch {
    /// # Safety
    /// `frame` has the kernel's slots, and nothing else uses those that it writes.
    pub unsafe fn run(&self, frame: Frame<'_>) -> Result<(), Fault> {
        let groups = count(&self.members).div_ceil(self.lanes);
        threads::for_ranges(groups, groups.saturating_mul(self.cycles), |groups| {
            let run = match self.lanes {
                4 => Group::<4>::run_all,
                8 => Group::<8>::run_all,
                16 => Group::<16>::run_all,
                _ => Group::<32>::run_all,
            };
            // SAFETY: the caller's promise. The scratch has a frame's size, and groups write apart.
            with_scratch(self.frame_bytes[1], |values| unsafe { run(self, frame, values, groups) })?
        })
    }
}

/// Where each lane's member has its part of a port.
#[derive(Clone, Copy)]
struct Parts<const W: usize> {
    addresses: [usize; W],
    is_shared: bool,
    is_dense: bool,
    /// Which lanes write to it.
    writes: [bool; W],
}

/// `W` members. In the last group, spare lanes repeat the last member, and store nothing.
struct Group<'l, const W: usize> {
    launch: &'l Launch,
    /// The address of the frame.
    values: usize,
    first: usize,
    live: usize,
    parts: Vec<Parts<W>>,
}

/// An element in memory, and as a lane.
trait Element: Copy {
    type Lane: Copy;
    fn widen(self) -> Self::Lane;
    fn narrow(lane: Self::Lane) -> Self;
}

macro_rules! elements {
    ($($element:ty => $lane:ty: $widen:expr, $narrow:expr;)*) => {$(
        impl Element for $element {
            type Lane = $lane;

            #[inline(always)]
            fn widen(self) -> $lane {
                $widen(self)
            }

            #[inline(always)]
            fn narrow(lane: $lane) -> Self {
                $narrow(lane)
            }
        }
    )*};
}
elements! {
    u8 => Mask: |truth| -Mask::from(truth), |mask| mask as u8 & 1;
    u32 => u32: std::convert::identity, std::convert::identity;
    u64 => u64: std::convert::identity, std::convert::identity;
}

/// Each method here needs a frame of the launch's size, whose values it reads have been written.
impl<'l, const W: usize> Group<'l, W> {
    unsafe fn run_all(
        launch: &'l Launch,
        frame: Frame<'_>,
        values: usize,
        groups: std::ops::Range<usize>,
    ) -> Result<(), Fault> {
        let mut group = Self { launch, values, first: 0, live: 0, parts: Vec::new() };
        for number in groups {
            group.start(frame, number * W);
            vectorized(
                #[inline(always)]
                // SAFETY: the caller's promise, and the plan's verifier has bounded every access.
                || unsafe { group.run() },
            )?;
        }
        Ok(())
    }

    fn positions(&self, axis: usize) -> [usize; W] {
        let (members, first) = (&self.launch.members, self.first);
        let (stride, len) = (shape::row_major(members)[axis] as usize, members[axis]);
        match stride == 1 && first % len + W <= len {
            true => from_fn(|lane| first % len + lane),
            false => from_fn(|lane| (first + lane.min(self.live - 1)) / stride % len),
        }
    }

    fn start(&mut self, frame: Frame<'_>, first: usize) {
        (self.first, self.live) = (first, W.min(count(&self.launch.members) - first));
        let positions: smallvec::SmallVec<[_; 4]> =
            (0..self.launch.members.len()).map(|axis| self.positions(axis)).collect();
        self.parts.clear();
        for port in &self.launch.ports {
            let (size, mut addresses) = (port.kind.dtype().size(), [frame.address(port.slot); W]);
            let mut writes = from_fn(|lane| lane < self.live);
            for (own, &stride) in positions.iter().zip(&port.strides) {
                (0..W).for_each(|lane| writes[lane] &= stride != 0 || own[lane] == 0);
                (0..W).for_each(|lane| addresses[lane] += own[lane] * stride as usize * size);
            }
            let has_step =
                |step: usize| (0..W).all(|lane| addresses[lane] == addresses[0] + lane * step);
            let is_dense = has_step(size) && (port.role != Role::Written || writes == [true; W]);
            self.parts.push(Parts { addresses, is_shared: has_step(0), is_dense, writes });
        }
    }

    #[inline(always)]
    unsafe fn get<T: Copy>(&self, value: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { ((self.values + value) as *const T).read() }
    }

    #[inline(always)]
    unsafe fn set<T>(&self, value: usize, lanes: T) {
        // SAFETY: the caller's promise.
        unsafe { ((self.values + value) as *mut T).write(lanes) }
    }

    #[inline(always)]
    unsafe fn run(&self) -> Result<(), Fault> {
        let Launch { actions, ports, frame_bytes, .. } = self.launch;
        let mut next = 0;
        while let Some(action) = actions.get(next) {
            // SAFETY: the caller's promise, and each action comes after those that it depends on.
            unsafe {
                match action {
                    Action::Compute { native: Some(native), .. }
                        if native.run(self.values, self.values + frame_bytes[0]) => {}
                    Action::Compute { calls, .. } => self.interpret(calls),
                    Action::Load(from) => match ports[from.port].kind {
                        Kind::Bool => self.load::<u8>(from),
                        Kind::F32 => self.load::<u32>(from),
                        Kind::F64 | Kind::I64 => self.load::<u64>(from),
                    },
                    Action::Store(to) => match ports[to.port].kind {
                        Kind::Bool => self.store::<u8>(to),
                        Kind::F32 => self.store::<u32>(to),
                        Kind::F64 | Kind::I64 => self.store::<u64>(to),
                    },
                    Action::Enter { head, end } if !self.goes_on(head, head.first) => next = *end,
                    Action::Again { head, start }
                        if self.goes_on(head, self.get::<i64>(head.counter) + head.stride) =>
                    {
                        next = *start
                    }
                    Action::Enter { .. } | Action::Again { .. } => {}
                    &Action::Check { to, from, ref check } => {
                        self.set(to, checked::<W>(self.get(from), check)?)
                    }
                    &Action::Position { to, axis } => {
                        self.set(to, self.positions(axis).map(|at| at as i64))
                    }
                    &Action::Literal { to, literal, kind } => match kind {
                        Kind::Bool => self.set(to, [-(literal.0 as Mask); W]),
                        Kind::F32 => self.set(to, [literal.float() as f32; W]),
                        Kind::F64 | Kind::I64 => self.set(to, [literal.0; W]),
                    },
                }
            }
            next += 1;
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn interpret(&self, calls: &[Call]) {
        for &Call { routine, result, operands } in calls {
            let places = operands.map(|operand| self.values + operand);
            // SAFETY: the caller's promise.
            unsafe { routine.run(self.values + result, &OPERANDS, &places, W / BLOCK) };
        }
    }

    /// Prepares the step with this counter, and says whether it is taken.
    #[inline(always)]
    unsafe fn goes_on(&self, head: &Head, counter: i64) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            for &(to, from) in &head.moves[0] {
                self.set(to, self.get::<[u32; W]>(from));
            }
            for &(to, from) in &head.moves[1] {
                self.set(to, self.get::<[u64; W]>(from));
            }
            self.set(head.counter, counter);
            let any = |guard| self.get::<[Mask; W]>(guard).iter().fold(0, |any, lane| any | lane);
            counter != head.end && head.guard.is_none_or(|guard| any(guard) != 0)
        }
    }

    /// Where each lane's offsets count from. This also asks for a later step's memory.
    #[inline(always)]
    unsafe fn addresses(&self, transfer: &Transfer) -> [usize; W] {
        let (parts, mut shift) = (&self.parts[transfer.port], 0);
        for &(counter, stride) in &transfer.counters {
            // SAFETY: the caller's promise.
            shift += unsafe { self.get::<i64>(counter) } as isize * stride;
        }
        let mut addresses: [usize; W] =
            from_fn(|at| parts.addresses[at].wrapping_add_signed(shift));
        if let Some(ahead) = transfer.ahead {
            let step =
                if parts.is_dense || parts.is_shared { CACHE_LINE / size_of::<u64>() } else { 1 };
            for &(_, offset) in transfer.values.iter().step_by(CACHE_LINE / size_of::<u64>()) {
                for lane in (0..self.live.min(W)).step_by(step) {
                    prefetch(addresses[lane].wrapping_add_signed(offset + ahead));
                }
            }
        }
        for &(index, stride) in &transfer.indices {
            // SAFETY: the caller's promise.
            let index: [i64; W] = unsafe { self.get(index) };
            (0..W).for_each(|at| {
                addresses[at] = addresses[at].wrapping_add_signed(index[at] as isize * stride)
            });
        }
        addresses
    }

    #[inline(always)]
    unsafe fn load<T: Element>(&self, from: &Transfer) {
        let (parts, is_even) = (&self.parts[from.port], from.indices.is_empty());
        // SAFETY: the caller's promise, which covers the elements of every lane's member.
        unsafe {
            let addresses = self.addresses(from);
            let at = |lane: usize, offset: isize| {
                addresses[lane].wrapping_add_signed(offset) as *const T
            };
            for &(value, offset) in &from.values {
                let lanes: [T; W] = if self.live == 1 || is_even && parts.is_shared {
                    [at(0, offset).read(); W]
                } else if is_even && parts.is_dense {
                    at(0, offset).cast::<[T; W]>().read()
                } else {
                    from_fn(|lane| at(lane, offset).read())
                };
                self.set::<[T::Lane; W]>(value, from_fn(|lane| lanes[lane].widen()));
            }
        }
    }

    #[inline(always)]
    unsafe fn store<T: Element>(&self, to: &Transfer) {
        let Parts { is_dense, writes, .. } = &self.parts[to.port];
        let is_dense = to.indices.is_empty() && *is_dense;
        // SAFETY: the caller's promise, and no other member writes these elements.
        unsafe {
            let addresses = self.addresses(to);
            let at =
                |lane: usize, offset: isize| addresses[lane].wrapping_add_signed(offset) as *mut T;
            for &(value, offset) in &to.values {
                let own = |lane: usize| T::narrow(self.get(value + lane * size_of::<T::Lane>()));
                if is_dense {
                    at(0, offset).cast::<[T; W]>().write(from_fn(own));
                } else {
                    let lanes = (0..self.live.min(W)).filter(|&lane| writes[lane]);
                    lanes.for_each(|lane| at(lane, offset).write(own(lane)));
                }
            }
        }
    }
}

#[inline(always)]
fn checked<const W: usize>(given: [i64; W], check: &Check) -> Result<[i64; W], Fault> {
    let wrap = if check.wraps { check.len as i64 } else { 0 };
    let indices: [i64; W] = from_fn(|lane| given[lane] + if given[lane] < 0 { wrap } else { 0 });
    match indices.iter().position(|&index| index as u64 >= check.len as u64) {
        Some(lane) => Err(Fault::checked(check, given[lane])),
        None => Ok(indices),
    }
}
