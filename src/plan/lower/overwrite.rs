//! Lowers changes to a part of an array so that they can reuse its memory.

use super::Lowering;
use crate::graph::{self, Meta};
use crate::plan::schedule::Work;
use crate::plan::{SlotId, Step, step};
use crate::scalar::program::Parts;
use crate::shape::{self, count};

impl Lowering<'_> {
    /// Starts to note what is read from a value's slot, if that will be overwritten.
    pub(super) fn watch_readers(&mut self, value: usize) {
        if self.usage[value].overwritten_by.is_some()
            && let Some(slot) = self.whole_slot(value)
        {
            self.readers.entry(slot).or_default();
        }
    }

    /// `parts`, an excerpt of `whole`. A small one is stored now if it reads a slot that will be
    /// overwritten, since reading it later would cost a copy of all that slot.
    pub(super) fn copied_out(&mut self, whole: usize, parts: Parts, excerpt: &Meta) -> Parts {
        if self.readers.is_empty() || !shape::dwarfs(&self.meta(whole).shape, excerpt.count()) {
            return parts;
        }
        let expressions = &self.fuser.expressions;
        let loads = expressions.unordered_cone(excerpt.device, &parts).loads;
        let slots = loads.into_iter().filter_map(|load| expressions.load(load).source.slot());
        let watched: Vec<SlotId> = slots.filter(|slot| self.readers.contains_key(slot)).collect();
        if watched.is_empty() {
            return parts;
        }
        let copy = self.fuser.store(excerpt.device, &excerpt.shape, parts, excerpt.dtype());
        watched.into_iter().for_each(|slot| self.readers.entry(slot).or_default().push(copy));
        self.read(copy, excerpt)
    }

    /// A slot that holds a value and may be overwritten. If the value fills a slot already, a run
    /// takes that one over where nothing else needs it, which spares a loop a pass in each step.
    pub(super) fn claimed(&mut self, value: usize) -> SlotId {
        let Some(from) = self.whole_slot(value) else { return self.in_private_slot(value) };
        let to = self.slot(self.meta(value));
        let readers = self.readers.remove(&from).unwrap_or_default();
        self.fuser.schedule.add_after(Work::Donate { from, to }, readers);
        to
    }

    pub(super) fn update(
        &mut self,
        graph::Update { axis, .. }: graph::Update,
        operands: &[usize],
    ) -> Parts {
        let [result, starts, values] = [0, 1, 2].map(|at| self.meta(operands[at]));
        let (shape, groups) = (&result.shape, starts.count());
        let update = step::Update {
            dtype: result.dtype(),
            groups,
            outer: count(&shape[..axis]) / groups,
            len: shape[axis],
            width: values.shape[axis],
            inner: count(&shape[axis + 1..]),
            starts: self.in_slot(operands[1]),
            values: self.in_slot(operands[2]),
            table: self.claimed(operands[0]),
        };
        let table = update.table;
        self.step(Step::Update(update), table, result)
    }
}
