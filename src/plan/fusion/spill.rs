//! Chooses between keeping an expression lazy, and storing it: when it grows too large, and where
//! broadcasting would repeat its work.

use super::Fuser;
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::plan::cost::Figures;
use crate::plan::expressions::{Cone, Expressions, Load};
use crate::plan::layout::trimmed;
use crate::plan::size::Size;
use crate::scalar::program::{Id, Kind, Op, Parts};
use crate::shape::{self, Shape, count};

/// What a load from the caches costs, in additions.
const LOAD_COST: usize = 3;

/// Work that costs no more than this is never worth a kernel of its own.
const TRIVIAL_COST: usize = 8;

impl Fuser {
    /// The value of `op`. Operands are stored if it would otherwise be too large.
    pub fn push(&mut self, device: DeviceId, op: Op, kind: Kind) -> Id {
        self.bounded(device, |expressions| expressions.push(op, kind))
    }

    /// [`Self::push`] for the parts of a check or a lookup.
    pub fn derive(&mut self, device: DeviceId, load: Load, from: Id) -> Parts {
        self.bounded(device, |expressions| expressions.derive(load, from))
    }

    fn bounded<T>(&mut self, device: DeviceId, build: impl FnOnce(&mut Expressions) -> T) -> T {
        let first = self.expressions.len();
        let result = build(&mut self.expressions);
        for id in (first..self.expressions.len()).map(|position| Id(position as u32)) {
            let (operands, own) =
                (self.expressions.op(id).operands(), self.expressions.own_size(id));
            let estimates = operands.iter().map(|&id| self.expressions.estimate(device, id));
            let mut estimate = estimates.fold(own, Size::plus);
            if !estimate.fits(Size::EXPRESSION) {
                estimate = own.plus(self.shrink(device, &operands));
            }
            self.expressions.set_estimate(id, estimate);
        }
        result
    }

    pub(super) fn size(&self, device: DeviceId, roots: &[Id]) -> Size {
        let Cone { members, loads } = self.expressions.unordered_cone(device, roots);
        let weight = |id| self.expressions.kernel(device, id).map_or(Size::NEW_INSTRUCTION, |_| 1);
        Size::of(&self.expressions, members.into_iter().map(weight).sum(), loads)
    }

    /// What to store in order to make `id` cheap, if it is not.
    fn storable(&self, device: DeviceId, mut id: Id) -> Option<Id> {
        while self.expressions.is_check(id) {
            id = self.expressions.op(id).operands()[0];
        }
        (!self.expressions.is_leaf(device, id)).then_some(id)
    }

    /// Stores the largest of `roots` until together they fit the limit, or all are stored.
    /// Returns their size.
    fn shrink(&mut self, device: DeviceId, roots: &[Id]) -> Size {
        loop {
            let size = self.size(device, roots);
            if size.fits(Size::EXPRESSION) {
                return size;
            }
            if self.checkpoint_history(device, roots, None) {
                continue;
            }
            let lazy = roots.iter().filter_map(|&id| self.storable(device, id));
            match lazy.max_by_key(|&id| self.size(device, &[id]).instructions) {
                Some(largest) => self.spill(device, largest),
                None => return size,
            }
        }
    }

    /// Whether one kernel can compute all of `roots`, after storing some of them if need be.
    pub fn make_room(&mut self, device: DeviceId, roots: &[Id]) -> bool {
        if self.size(device, roots).fits(Size::EXPRESSION) {
            return true;
        }
        // Each expression fitted when it was made, but storing values within it adds loads.
        for id in self.expressions.cone(device, roots).members {
            if !self.expressions.is_leaf(device, id) {
                self.shrink(device, &self.expressions.op(id).operands());
            }
        }
        // What one last instruction adds is within the slack of the kernel limits.
        roots.len() == 1 || self.shrink(device, roots).fits(Size::EXPRESSION)
    }

    /// Stores one real expression, over just the axes along which it varies.
    pub fn spill(&mut self, device: DeviceId, id: Id) {
        if let Some(id) = self.storable(device, id) {
            self.stored(device, [id][..].into(), self.expressions.kind(id).dtype());
        }
    }

    /// Stores an element's parts, over just the axes along which they vary, and reads them back.
    pub fn stored(&mut self, device: DeviceId, parts: Parts, dtype: DType) -> Parts {
        let join = |shape: Shape, &id: &Id| {
            shape::broadcast(&shape, self.expressions.shape(id)).expect("parts broadcast")
        };
        let shape = parts.iter().fold(Shape::new(), join);
        let slot = self.store(device, &shape, parts, dtype);
        self.read(slot, &shape, dtype, 0)
    }

    pub(super) fn cost(&self, device: DeviceId, cone: &Cone) -> usize {
        cone.members.iter().map(|&id| self.expressions.cost(device, id)).sum()
    }

    /// What each further copy of `parts` in a kernel costs, beyond what reading them back would.
    pub fn cost_of_copy(&self, device: DeviceId, parts: &[Id]) -> usize {
        let Cone { members, loads } = self.expressions.cone(device, parts);
        let varying = members.into_iter().filter(|&id| !self.expressions.shape(id).is_empty());
        let work: usize = varying.map(|id| self.expressions.cost(device, id)).sum();
        let reads = loads.iter().filter(|&&load| !self.expressions.load(load).shape.is_empty());
        (work + LOAD_COST * reads.count().saturating_sub(1)) / parts.len()
    }

    /// The members of `cone` that satisfy `is_inside` and are used from outside.
    pub(super) fn frontier(
        &self,
        device: DeviceId,
        (roots, cone): (&[Id], &Cone),
        is_inside: impl Fn(Id) -> bool,
    ) -> Vec<Id> {
        let is_lazy = |&id: &Id| !self.expressions.is_leaf(device, id);
        let outside = cone.members.iter().copied().filter(is_lazy).filter(|&id| !is_inside(id));
        let used = outside.flat_map(|id| self.expressions.op(id).operands()).chain(roots.to_vec());
        let mut frontier: Vec<Id> = used.filter(is_lazy).filter(|&id| is_inside(id)).collect();
        frontier.sort_unstable();
        frontier.dedup();
        frontier
    }

    /// Whether `cone` has costly work that varies along all of a large `domain` but `axis`.
    pub(super) fn repeats_work_along(
        &self,
        device: DeviceId,
        (domain, axis): (&[usize], usize),
        cone: &Cone,
    ) -> bool {
        let mut rest = Shape::from(domain);
        rest[axis] = 1;
        let is_repeated = |&&id: &&Id| {
            !self.expressions.is_leaf(device, id)
                && self.expressions.shape(id)[..] == *trimmed(&rest)
        };
        let work =
            cone.members.iter().filter(is_repeated).map(|&id| self.expressions.cost(device, id));
        count(domain) >= Figures::of(device).small_domain && work.sum::<usize>() > TRIVIAL_COST
    }

    /// Stores costly values of a small shape, which broadcasting would compute over and over.
    /// Back ends hoist those that do not vary at all, and unrolling shares those that lack only
    /// short axes.
    pub(super) fn spill_repeated_work(&mut self, device: DeviceId, domain: &[usize], roots: &[Id]) {
        let positions = count(domain);
        if positions < Figures::of(device).small_domain {
            return;
        }
        let is_repeated = |fuser: &Self, id| {
            let shape = fuser.expressions.shape(id);
            let lacks = |axis: usize| {
                (axis + shape.len()).checked_sub(domain.len()).is_none_or(|own| shape[own] == 1)
            };
            let lacks_long = (0..domain.len())
                .any(|axis| domain[axis] > 1 && lacks(axis) && !super::is_short(domain, axis));
            lacks_long && count(shape) <= positions / 8
        };
        let cone = self.expressions.cone(device, roots);
        for id in self.frontier(device, (roots, &cone), |id| is_repeated(self, id)) {
            if count(self.expressions.shape(id)) > 1
                && self.cost(device, &self.expressions.cone(device, &[id])) > TRIVIAL_COST
            {
                self.spill(device, id);
            }
        }
    }
}
