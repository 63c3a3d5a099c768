//! What a kernel needs of the values that earlier kernels computed: its *history*. It computes
//! them again, unless that costs more than having those kernels store some.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Fuser;
use super::request::{Request, Target};
use crate::device_id::DeviceId;
use crate::plan::cost::Figures;
use crate::plan::schedule::TaskId;
use crate::plan::{Layout, Sink, SinkKind, View};
use crate::scalar::program::Id;
use crate::shape::count;

impl Fuser {
    /// How many arrays of about `positions` elements these loads bring in from memory.
    fn streams(
        &self,
        loads: impl IntoIterator<Item = usize>,
        positions: usize,
    ) -> FxHashSet<usize> {
        let stream = |index: usize| {
            let load = self.expressions.load(index);
            let stream = if load.is_field() { index } else { self.expressions.bundle(index) };
            load.is_whole(positions).then_some(stream)
        };
        loads.into_iter().filter_map(stream).collect()
    }

    /// Has earlier kernels store what they computed, where recomputing it would cost more.
    pub(super) fn spill_expensive_history(&mut self, request: &Request, partner: Option<TaskId>) {
        let (device, roots) = (request.device, request.roots());
        let heavy = self.heavy_frontier(request, partner);
        let has_stored = self.store_where_computed(device, heavy)
            || self.checkpoint_history(device, &roots, partner);
        if has_stored && request.targets.len() == 1 {
            self.make_room(device, &roots);
        }
    }

    fn is_history(&self, device: DeviceId, id: Id, partner: Option<TaskId>) -> bool {
        let partner = partner.and_then(|task| self.schedule.kernel(task));
        self.expressions.kernel(device, id).is_some() && !partner.is_some_and(|own| own.has(id))
    }

    /// The costly history that `request` uses directly, if storing all of that pays.
    fn heavy_frontier(&self, request: &Request, partner: Option<TaskId>) -> Vec<Id> {
        let (device, positions, roots) = (request.device, count(&request.domain), request.roots());
        let (expressions, round_trip) = (&self.expressions, Figures::of(device).round_trip);
        let is_heavy = |&id: &Id| {
            let cone = expressions.unordered_cone(device, &[id]);
            let is_costly = self.cost(device, &cone) > round_trip;
            (is_costly || self.streams(cone.loads, positions).len() > 2)
                && self.can_store_where_computed(device, id)
        };
        let cone = expressions.cone(device, &roots);
        let mut heavy =
            self.frontier(device, (&roots, &cone), |id| self.is_history(device, id, partner));
        heavy.retain(is_heavy);
        if heavy.is_empty() {
            return heavy;
        }

        // What the request would still need if they were stored. The rest is the saving.
        let mut needed: FxHashSet<Id> = roots.iter().copied().collect();
        let (mut saved_cost, mut kept_loads) = (0, Vec::new());
        for &id in cone.members.iter().rev() {
            if !needed.contains(&id) || heavy.contains(&id) {
                saved_cost += expressions.cost(device, id);
            } else if let Some((load, _)) = expressions.in_memory(device, id) {
                kept_loads.push(load);
            } else {
                needed.extend(expressions.op(id).operands());
            }
        }
        let [all, kept] =
            [cone.loads, kept_loads].map(|loads| self.streams(loads, positions).len());
        let pays = all - kept > 2 * heavy.len() || saved_cost > round_trip * heavy.len();
        if pays { heavy } else { Vec::new() }
    }

    /// Cuts a long history, such as an unrolled loop's, at the moment when storing the few values
    /// that were live saves the most. Says whether it stored any.
    pub(super) fn checkpoint_history(
        &mut self,
        device: DeviceId,
        roots: &[Id],
        partner: Option<TaskId>,
    ) -> bool {
        let (expressions, round_trip) = (&self.expressions, Figures::of(device).round_trip);
        let size = |id: Id| count(expressions.shape(id));
        let positions = roots.iter().map(|&id| size(id)).max().unwrap_or(0);
        let is_past = |id: Id| {
            !expressions.is_leaf(device, id)
                && size(id) == positions
                && self.is_history(device, id, partner)
        };
        // Expressions are numbered as they were made. What is not history comes after all that is.
        let members = expressions.cone(device, roots).members;
        let mut last_use: FxHashMap<Id, Id> = roots.iter().map(|&id| (id, Id(u32::MAX))).collect();
        for &id in members.iter().filter(|&&id| !expressions.is_leaf(device, id)) {
            let time = if is_past(id) { id } else { Id(u32::MAX) };
            for operand in expressions.op(id).operands() {
                last_use.entry(operand).and_modify(|last| *last = time.max(*last)).or_insert(time);
            }
        }
        let (mut live, mut saved, mut best) = (Vec::new(), 0_usize, (0, Vec::new()));
        for id in members.into_iter().filter(|&id| is_past(id)) {
            live.retain(|value| last_use[value] > id);
            live.push(id);
            saved += expressions.cost(device, id);
            let gain = saved.saturating_sub(round_trip * live.len());
            if gain > best.0 {
                best = (gain, live.clone());
            }
        }
        best.1.iter().all(|&id| self.can_store_where_computed(device, id))
            && self.store_where_computed(device, best.1)
    }

    /// Says whether there was room for any.
    fn store_where_computed(&mut self, device: DeviceId, values: Vec<Id>) -> bool {
        let mut has_stored = false;
        for id in values {
            if self.can_store_where_computed(device, id) {
                self.spill(device, id);
                has_stored = true;
            }
        }
        has_stored
    }

    /// Asks just what storing `id` will ask. A store that its kernel refused would have `id` as its
    /// own history, and so try to store it first, without end.
    fn can_store_where_computed(&self, device: DeviceId, id: Id) -> bool {
        let (shape, dtype) = (self.expressions.shape(id), self.expressions.kind(id).dtype());
        let sink = Sink::new(View { slot: 0, layout: Layout::row_major(shape) }, SinkKind::Store);
        let store = Request::new(device, shape, Target::new([id][..].into(), dtype, sink));
        !self.expressions.is_check(id) && self.kernel_with_all_of(&store, &[]).is_some()
    }
}
