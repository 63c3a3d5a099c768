//! Decides which kernel computes each expression, and which expressions reach memory.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Fusion;
use super::expressions::{Cone, Expressions, Load, Size};
use super::layout::trimmed;
use super::open_kernel::{Draft, Request};
use super::schedule::{Schedule, TaskId};
use super::{Layout, Sink, SinkKind, SlotId, Source, View};
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::scalar::program::{Id, Parts};
use crate::shape::count;

/// The most that one lazy expression may take. An instruction that some kernel already computes
/// counts 1 and a new one [`NEW_INSTRUCTION`], so that a pullback has room to recompute a forward
/// kernel. The bound on arrays also bounds what laziness keeps alive.
const EXPRESSION_LIMIT: Size = Size { instructions: 1024, arrays: 24, numbers: 56 };
const NEW_INSTRUCTION: usize = 3;

/// The most that merging may put in one kernel, and the most that any kernel holds. The gap
/// leaves room to store more of its values later.
const MERGE_LIMIT: Size = Size { instructions: 1024, arrays: 28, numbers: 64 };
const KERNEL_LIMIT: Size = Size { instructions: usize::MAX, arrays: 32, numbers: 64 };

/// About as many additions as take the time to write an element and read it back.
const ROUND_TRIP_COST: usize = 64;

/// Below this many positions, a launch costs more than repeating work within it.
const SMALL_DOMAIN: usize = 1 << 15;

pub(super) struct Fuser {
    pub schedule: Schedule,
    pub fusion: Fusion,
    /// The latest kernel to compute each expression.
    homes: FxHashMap<(DeviceId, Id), TaskId>,
    /// The latest kernel to make each load.
    readers: FxHashMap<usize, TaskId>,
    /// For each expression, a cheap upper bound on its size when it was made.
    estimates: Vec<Size>,
}

impl Fuser {
    pub fn new(fusion: Fusion) -> Self {
        let (homes, readers, estimates) = Default::default();
        Self { schedule: Schedule::new(), fusion, homes, readers, estimates }
    }

    fn expressions(&self) -> &Expressions {
        &self.schedule.expressions
    }

    /// The parts of a row-major array that fills `slot`.
    pub fn read(&mut self, slot: SlotId, shape: &[usize], dtype: DType, epoch: usize) -> Parts {
        let source = if self.schedule.extent(slot).device == DeviceId::Cpu && count(shape) == 1 {
            Source::Number(slot)
        } else {
            Source::Array(View { slot, layout: Layout::row_major(shape) })
        };
        self.schedule.expressions.read(Load { source, shape: shape.into(), dtype, epoch })
    }

    /// Stores operands of the expressions made since the last call, until each fits the limit.
    pub fn bound_new_expressions(&mut self, device: DeviceId) {
        while self.estimates.len() < self.expressions().len() {
            let id = Id(self.estimates.len() as u32);
            let operands = self.expressions().op(id).operands();
            let estimate = |&operand: &Id| match self.expressions().in_memory(device, operand) {
                Some((load, _)) => self.expressions().size(1, [load]),
                None => self.estimates[operand.index()],
            };
            let own = Size { instructions: NEW_INSTRUCTION, ..Size::default() };
            let mut estimate = operands.iter().map(estimate).fold(own, Size::plus);
            if !estimate.fits(EXPRESSION_LIMIT) {
                estimate = own.plus(self.shrink(device, &operands));
            }
            self.estimates.push(estimate);
        }
    }

    fn size(&self, device: DeviceId, roots: &[Id]) -> Size {
        let cone = self.expressions().cone(device, roots);
        let weight = |&id| if self.homes.contains_key(&(device, id)) { 1 } else { NEW_INSTRUCTION };
        self.expressions().size(cone.members.iter().map(weight).sum(), cone.loads)
    }

    /// Stores the largest of `roots` until together they fit the limit, or all are stored.
    /// Returns their size.
    fn shrink(&mut self, device: DeviceId, roots: &[Id]) -> Size {
        loop {
            let size = self.size(device, roots);
            if size.fits(EXPRESSION_LIMIT) {
                return size;
            }
            let lazy = roots.iter().copied().filter(|&id| !self.expressions().is_leaf(device, id));
            match lazy.max_by_key(|&id| self.size(device, &[id]).instructions) {
                Some(largest) => self.spill(device, largest),
                None => return size,
            }
        }
    }

    /// Whether one kernel can compute all of `roots`, after storing some of them if need be.
    pub fn make_room(&mut self, device: DeviceId, roots: &[Id]) -> bool {
        if self.size(device, roots).fits(EXPRESSION_LIMIT) {
            return true;
        }
        // Each expression fitted when it was made, but storing values within it adds loads.
        for id in self.expressions().cone(device, roots).members {
            if !self.expressions().is_leaf(device, id) {
                self.shrink(device, &self.expressions().op(id).operands());
            }
        }
        // What one last instruction adds is within the slack of the kernel limits.
        roots.len() == 1 || self.shrink(device, roots).fits(EXPRESSION_LIMIT)
    }

    /// Stores one real expression, over just the axes along which it varies.
    pub fn spill(&mut self, device: DeviceId, id: Id) {
        if !self.expressions().is_leaf(device, id) {
            let shape = self.expressions().shape(id).clone();
            self.store(device, &shape, [id][..].into(), self.expressions().kind(id).dtype());
        }
    }

    /// Writes `parts` to a new row-major slot, from which later work may read them.
    pub fn store(
        &mut self,
        device: DeviceId,
        shape: &[usize],
        parts: Parts,
        dtype: DType,
    ) -> SlotId {
        let slot = self.store_privately(device, shape, parts.clone(), dtype);
        let loads = self.read(slot, shape, dtype, 0);
        // A part that only broadcasts to this shape is cheaper to compute than to read back.
        for (id, load) in parts.into_iter().zip(loads) {
            if self.expressions().shape(id)[..] == *trimmed(shape) {
                self.schedule.expressions.set_stored(device, id, load);
            }
        }
        slot
    }

    /// Writes `parts` to a new row-major slot that only the caller knows of, and may overwrite.
    pub fn store_privately(
        &mut self,
        device: DeviceId,
        shape: &[usize],
        parts: Parts,
        dtype: DType,
    ) -> SlotId {
        let slot = self.schedule.slot(device, count(shape) * dtype.real().size() * parts.len());
        let sink = Sink::new(View { slot, layout: Layout::row_major(shape) }, SinkKind::Store);
        self.emit(Request { device, domain: shape.into(), parts, dtype, sink }, &[]);
        slot
    }

    /// Has some kernel carry out `request`, later than the tasks `after`.
    pub fn emit(&mut self, mut request: Request, after: &[TaskId]) {
        request.domain = trimmed(&request.domain).into();
        request.sink.view.layout = request.sink.view.layout.with_rank(request.domain.len());
        if count(&request.domain) == 0 {
            return;
        }
        let device = request.device;
        if after.is_empty()
            && let Some(home) = self.common_home(&request)
        {
            return self.place(home, &Cone::default(), request, after);
        }
        self.spill_repeated_work(&request);
        self.make_room(device, &request.parts);

        let cone = self.expressions().cone(device, &request.parts);
        let partner = self.partner(&request, &cone, after);
        self.spill_expensive_history(&request, &cone, partner);
        let cone = self.expressions().cone(device, &request.parts);
        let task = partner.filter(|&task| self.can_join(task, &request, &cone, after));
        let task = task
            .unwrap_or_else(|| self.schedule.add_draft(device, Draft::new(request.domain.clone())));
        self.place(task, &cone, request, after);
    }

    fn place(&mut self, task: TaskId, cone: &Cone, request: Request, after: &[TaskId]) {
        let (device, slot) = (request.device, request.sink.view.slot);
        let providers = self.providers(task, device, cone, after);
        if providers.iter().any(|&provider| self.schedule.time(provider) > self.schedule.time(task))
        {
            self.schedule.delay(task);
        }
        self.schedule.await_tasks(providers);
        self.schedule.edit_draft(task, |draft, expressions| draft.add(expressions, cone, request));
        self.schedule.set_writer(slot, task);
        self.readers.extend(cone.loads.iter().map(|&load| (load, task)));
        let computed =
            cone.members.iter().filter(|&&id| !self.schedule.expressions.is_leaf(device, id));
        self.homes.extend(computed.map(|&id| ((device, id), task)));
    }

    /// A kernel that has all of `request` in registers already, and room for one more sink.
    fn common_home(&self, request: &Request) -> Option<TaskId> {
        let home = *self
            .homes
            .get(&(request.device, request.parts[0]))
            .filter(|_| self.fusion == Fusion::On)?;
        let draft = self.schedule.draft(home, request.device)?;
        let has_room = draft
            .size_with(self.expressions(), request.device, &Cone::default())
            .fits(KERNEL_LIMIT);
        (has_room && draft.suits(request) && request.parts.iter().all(|&id| draft.has(id)))
            .then_some(home)
    }

    /// The tasks that must finish before `task` can compute `cone`.
    fn providers(
        &self,
        task: TaskId,
        device: DeviceId,
        cone: &Cone,
        after: &[TaskId],
    ) -> Vec<TaskId> {
        let draft = self.schedule.draft(task, device).expect("only kernels take on expressions");
        let loads = draft.missing_loads(self.expressions(), device, cone);
        loads
            .into_iter()
            .flat_map(|load| self.schedule.providers(load))
            .chain(after)
            .copied()
            .collect()
    }

    /// The latest kernel that `request` can join, among those that share work or memory with it.
    fn partner(&self, request: &Request, cone: &Cone, after: &[TaskId]) -> Option<TaskId> {
        let positions = count(&request.domain);
        let homes = cone.members.iter().filter_map(|&id| self.homes.get(&(request.device, id)));
        let is_whole = |&&load: &&usize| {
            let load = self.expressions().load(load);
            matches!(load.source, Source::Array(_)) && count(&load.shape) == positions
        };
        let readers = cone.loads.iter().filter(is_whole).filter_map(|load| self.readers.get(load));
        let neighbour = self.schedule.writers(request.sink.view.slot).last();
        let mut related: Vec<TaskId> = homes.chain(readers).chain(neighbour).copied().collect();
        related.sort_unstable_by_key(|&task| std::cmp::Reverse(self.schedule.time(task)));
        related.dedup();
        related
            .into_iter()
            .find(|&task| self.fusion == Fusion::On && self.can_join(task, request, cone, after))
    }

    /// Either all that `request` needs is ready before `task`, or `task` can wait for it.
    fn can_join(&self, task: TaskId, request: &Request, cone: &Cone, after: &[TaskId]) -> bool {
        let Some(draft) = self.schedule.draft(task, request.device) else { return false };
        if !draft.suits(request)
            || !draft.size_with(self.expressions(), request.device, cone).fits(MERGE_LIMIT)
        {
            return false;
        }
        let providers = self.providers(task, request.device, cone, after);
        let is_ready = providers
            .iter()
            .all(|&provider| self.schedule.time(provider) < self.schedule.time(task));
        is_ready || !self.schedule.is_awaited(task) && !providers.contains(&task)
    }

    fn cost(&self, device: DeviceId, cone: &Cone) -> usize {
        cone.members.iter().map(|&id| self.expressions().cost(device, id)).sum()
    }

    /// The members of `cone` that satisfy `is_inside` and are used from outside.
    fn frontier(&self, request: &Request, cone: &Cone, is_inside: impl Fn(Id) -> bool) -> Vec<Id> {
        let is_lazy = |&id: &Id| !self.expressions().is_leaf(request.device, id);
        let outside = cone.members.iter().copied().filter(is_lazy).filter(|&id| !is_inside(id));
        let used = outside
            .flat_map(|id| self.expressions().op(id).operands())
            .chain(request.parts.iter().copied());
        let mut frontier: Vec<Id> = used.filter(is_lazy).filter(|&id| is_inside(id)).collect();
        frontier.sort_unstable();
        frontier.dedup();
        frontier
    }

    /// Stores costly values of a small shape, which broadcasting would compute over and over.
    /// Back ends hoist those that do not vary at all.
    fn spill_repeated_work(&mut self, request: &Request) {
        let (device, positions) = (request.device, count(&request.domain));
        if positions < SMALL_DOMAIN {
            return;
        }
        let cone = self.expressions().cone(device, &request.parts);
        let elements = |fuser: &Self, id| count(fuser.expressions().shape(id));
        for id in self.frontier(request, &cone, |id| elements(self, id) <= positions / 8) {
            if elements(self, id) > 1
                && self.cost(device, &self.expressions().cone(device, &[id])) > 8
            {
                self.spill(device, id);
            }
        }
    }

    /// Has earlier kernels store what they computed, where recomputing it would cost more.
    fn spill_expensive_history(&mut self, request: &Request, cone: &Cone, partner: Option<TaskId>) {
        let (device, positions) = (request.device, count(&request.domain));
        let partner = partner.and_then(|task| self.schedule.draft(task, device));
        let is_history = |id| {
            self.homes.contains_key(&(device, id)) && !partner.is_some_and(|draft| draft.has(id))
        };
        let expressions = self.expressions();
        let is_whole = |&load: &usize| {
            let load = expressions.load(load);
            matches!(load.source, Source::Array(_)) && count(&load.shape) * 2 > positions
        };
        let is_heavy = |&id: &Id| {
            let cone = expressions.cone(device, &[id]);
            let is_costly = self.cost(device, &cone) > ROUND_TRIP_COST;
            let is_wide = cone.loads.iter().copied().filter(is_whole).count() > 2;
            (is_wide || is_costly) && self.can_store_at_home(device, id)
        };
        let heavy: Vec<Id> =
            self.frontier(request, cone, is_history).into_iter().filter(is_heavy).collect();
        if heavy.is_empty() {
            return;
        }

        // What the request would still need if they were stored. The rest is the saving.
        let mut needed: FxHashSet<Id> = request.parts.iter().copied().collect();
        let (mut saved_cost, mut saved_loads) = (0, FxHashSet::default());
        for &id in cone.members.iter().rev() {
            let load = expressions.in_memory(device, id).map(|(load, _)| load);
            if !needed.contains(&id) || heavy.contains(&id) {
                saved_cost += expressions.cost(device, id);
                saved_loads.extend(load.filter(is_whole));
            } else if load.is_none() {
                needed.extend(expressions.op(id).operands());
            }
        }
        if saved_loads.len() > 2 * heavy.len() || saved_cost > ROUND_TRIP_COST * heavy.len() {
            for id in heavy {
                if self.can_store_at_home(device, id) {
                    self.spill(device, id);
                }
            }
            self.make_room(device, &request.parts);
        }
    }

    fn can_store_at_home(&self, device: DeviceId, id: Id) -> bool {
        let home =
            self.homes.get(&(device, id)).and_then(|&task| self.schedule.draft(task, device));
        home.filter(|_| self.fusion == Fusion::On).is_some_and(|draft| {
            draft.domain == *self.expressions().shape(id)
                && draft.size_with(self.expressions(), device, &Cone::default()).fits(KERNEL_LIMIT)
        })
    }
}
