//! Lowers gathers to lookups, and scatters to sinks, both at checked indices.

use smallvec::smallvec;

use super::Lowering;
use crate::dtype::DType;
use crate::graph::{Gather, Meta};
use crate::plan::expressions::Load;
use crate::plan::flatten::Entry;
use crate::plan::fusion::{Request, Target};
use crate::plan::reindex::{Movement, Reindex};
use crate::plan::{Check, Fusion, Layout, Sink, SinkKind, Source, Table, View};
use crate::scalar::program::{Id, Kind, Op, Parts};
use crate::scalar::real::Compare;

/// A gather takes few elements if its table has this many times more.
const FEW: usize = 2;

impl Lowering<'_> {
    /// The checked indices of a gather or a scatter. A lookup and its adjoint share their check.
    fn checked(&mut self, gather: Gather, entry: &Entry) -> Id {
        let (table, index) =
            (self.meta(entry.call.operands[0]), self.values[entry.call.operands[1]][0]);
        let check = Check::of(gather, table.shape[gather.axis]);
        let call = *self.checks.entry((index, check)).or_insert(entry.origin);
        let load = Load::new(Source::Checked(Check { call, ..check }), &[], DType::I64);
        self.fuser.derive(table.device, load, index)[0]
    }

    pub(super) fn gather(&mut self, gather: Gather, entry: &Entry) -> Parts {
        let (table, result) = (entry.call.operands[0], &entry.call.results[0]);
        let (index, rank) = (self.checked(gather, entry), result.shape.len());
        let load = self.fuser.expressions.as_load(result.device, &self.values[table]);
        if let Some(Load { source: Source::Index(layout), .. }) = load
            && layout.with_rank(rank) == Layout::positions(rank, gather.axis)
        {
            return smallvec![index];
        }
        if self.is_body
            && self.usage[table].is_scattered_into
            && let Some(whole) = self.whole_slot(table)
        {
            // What is read now lets the table be overwritten in place.
            let parts = self.looked_up(table, result, gather.axis, index);
            let slot = self.fuser.store(result.device, &result.shape, parts, result.dtype());
            self.readers.entry(whole).or_default().push(slot);
            return self.read(slot, result);
        }
        if let Some(parts) = self.picked(table, result, gather.axis, index) {
            return parts;
        }
        let parts = self.looked_up(table, result, gather.axis, index);
        match self.fuser.fusion {
            Fusion::On => parts,
            Fusion::Off => self.fuser.stored(result.device, parts, result.dtype()),
        }
    }

    fn looked_up(&mut self, table: usize, result: &Meta, axis: usize, index: Id) -> Parts {
        let source = Source::Lookup(Table::along(self.store(table), axis));
        self.fuser.derive(result.device, Load::new(source, &result.shape, result.dtype()), index)
    }

    /// A few elements of a lazy table, computed from lookups into what it is made of.
    fn picked(&mut self, table: usize, result: &Meta, axis: usize, index: Id) -> Option<Parts> {
        let (whole, device) = (self.meta(table), result.device);
        if self.fuser.fusion == Fusion::Off || result.count() > whole.count() / FEW {
            return None;
        }
        // A bad index within the table must fail even where it is not picked.
        self.store_lookups(table, |own| own == axis);
        let pick = Reindex::new(&whole.shape, &result.shape, Movement::Pick { axis, index });
        let parts = self.fuser.expressions.reindex(device, &self.values[table], &pick)?;
        let checks = |&id: &Id| {
            self.fuser.expressions.unordered_cone(device, &[id]).members.contains(&index)
        };
        parts.iter().all(checks).then_some(parts)
    }

    /// Stores what a value looks up by indices that vary along an axis that `is_changed`, so that
    /// exactly those indices are checked, whichever positions of the value are then computed.
    pub(super) fn store_lookups(&mut self, value: usize, is_changed: impl Fn(usize) -> bool) {
        let (Meta { shape, device, .. }, expressions) = (self.meta(value), &self.fuser.expressions);
        let parts = &self.values[value];
        if !parts.iter().any(|&id| expressions.has_check(id)) {
            return;
        }
        let is_affected = |&id: &Id| {
            let own = (0..shape.len()).rev().zip(expressions.shape(id).iter().rev());
            expressions.is_check(id) && own.into_iter().any(|(axis, &n)| n > 1 && is_changed(axis))
        };
        if parts.iter().any(is_affected) {
            self.store(value);
            return;
        }
        let mut lookups = expressions.cone(*device, parts).members;
        lookups.retain(|&id| expressions.op(id).operands().iter().any(is_affected));
        // The outermost go first, since they may take inner ones with them.
        lookups.into_iter().rev().for_each(|id| self.fuser.spill(*device, id));
    }

    pub(super) fn scatter_add(&mut self, gather: Gather, entry: &Entry) -> Parts {
        let (&[table, indices, updates], result) = (&*entry.call.operands, &entry.call.results[0])
        else {
            unreachable!("a scatter has three operands")
        };
        let (domain, device) = (&self.meta(indices).shape, result.device);
        if domain.contains(&0) {
            return self.values[table].clone();
        }
        let (index, updates) = (self.checked(gather, entry), self.values[updates].clone());
        let earlier = self.tables.remove(&table).filter(|_| self.usage[table].uses == 1);

        // With one index for each line of the table, an element can find its own update.
        let is_alone = earlier.is_none() && !self.usage[entry.first].is_scattered_into;
        let is_in_place = self.is_body && self.whole_slot(table).is_some()
            || self.usage[table].overwritten_by == Some(entry.first);
        if domain[gather.axis] == 1 && is_alone && !is_in_place && self.fuser.fusion == Fusion::On {
            let own = self.index(Layout::positions(domain.len(), gather.axis), &result.shape)[0];
            let is_named =
                self.fuser.push(device, Op::Compare(Compare::Eq, own, index), Kind::Bool);
            let before = self.values[table].clone();
            let after = self.sum(device, &before, &updates);
            return self.select(device, is_named, &after, &before);
        }

        if let Some((slot, _)) = &earlier {
            self.readers.remove(slot);
        }
        let (slot, filled) = earlier.unwrap_or_else(|| {
            let slot = if is_in_place { self.claimed(table) } else { self.in_private_slot(table) };
            (slot, self.fuser.schedule.writers(slot).to_vec())
        });
        let whole = View { slot, layout: Layout::row_major(&result.shape) };
        let Table { view, stride } = Table::along(whole, gather.axis);
        let sink = Sink::new(view, SinkKind::Scatter { stride, index: 0 });
        let target = Target { index: Some(index), ..Target::new(updates, result.dtype(), sink) };
        self.fuser.emit(Request::new(device, domain, target), &filled);
        self.tables.insert(entry.first, (slot, filled));
        self.read(slot, result)
    }
}
