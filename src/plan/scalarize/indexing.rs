//! Gathers, scatters and updates on one member's values. They go through memory.

use smallvec::smallvec;

use super::Scalarizer;
use super::operations::joint_sums;
use super::values::{Backing, Form, Value, positions};
use crate::graph::{Gather, Update};
use crate::plan::Check;
use crate::scalar::program::{Id, Kind};
use crate::scalar::table::Binary;

impl Scalarizer<'_> {
    /// Every element of `indices`, checked against an axis of length `len`.
    fn checked(&mut self, indices: &Value, len: usize, gather: &Gather) -> Option<Vec<Id>> {
        (indices.summed == 0).then_some(())?;
        let check = Check::of(*gather, len);
        Some(self.elements(indices)?.iter().map(|index| self.code.check(index[0], check)).collect())
    }

    pub(super) fn gather(
        &mut self,
        gather: &Gather,
        operands: &[Value],
        form: &Form,
    ) -> Option<Value> {
        let (table, axis) = (&operands[0], gather.axis);
        let indices = self.checked(&operands[1], table.form.shape[axis], gather)?;
        let is_index = matches!(table.backing, Backing::Index(_));
        let table = if is_index { table.clone() } else { self.indexable(table, axis)? };
        let mut elements = Vec::new();
        for (mut position, index) in positions(&form.shape).zip(indices) {
            position[axis] = 0;
            elements.push(if is_index {
                let (first, builder) = (self.element(&table, &position)?[0], &self.code.builder);
                let stride = builder.integer(table.layout.strides[axis] as i64, Kind::I64);
                smallvec![builder.binary(
                    Binary::Add,
                    first,
                    builder.binary(Binary::Mul, index, stride)
                )]
            } else {
                self.element(&table.shifted(axis, index)?, &position)?
            });
        }
        Some(Value::of(form, elements, table.summed))
    }

    /// Members that add into a table which they share each add into a term of it.
    pub(super) fn scatter_add(
        &mut self,
        gather: &Gather,
        operands: &[Value],
        is_last_use: bool,
    ) -> Option<Value> {
        let ([table, indices, updates], axis) = (operands.first_chunk()?, gather.axis);
        let apart = updates.form.members() & !table.form.members();
        let summed = joint_sums([table, updates], &table.form)? | apart;
        let indices = self.checked(indices, table.form.shape[axis], gather)?;
        let terms = self.terms(updates, summed & !apart)?;
        let table = self.claim(table, is_last_use, summed)?;
        for ((mut position, index), term) in positions(&updates.form.shape).zip(indices).zip(terms)
        {
            position[axis] = 0;
            let place = table.shifted(axis, index)?;
            let before = self.element(&place, &position)?;
            self.store(&self.combine(Binary::Add, &before, &term), &place, &position);
        }
        Some(table)
    }

    pub(super) fn update(
        &mut self,
        &Update { axis, site }: &Update,
        operands: &[Value],
        is_last_use: bool,
    ) -> Option<Value> {
        let [table, starts, values] = operands.first_chunk()?;
        let summed = joint_sums([table, values], &table.form)?;
        let room = table.form.shape[axis] - values.form.shape[axis] + 1;
        let starts =
            self.checked(starts, room, &Gather { axis, wraps: false, are_classes: false, site })?;
        let terms = self.terms(values, summed)?;
        let (table, each) = (self.claim(table, is_last_use, summed)?, terms.len() / starts.len());
        for (number, (position, term)) in positions(&values.form.shape).zip(terms).enumerate() {
            self.store(&term, &table.shifted(axis, starts[number / each])?, &position);
        }
        Some(table)
    }
}
