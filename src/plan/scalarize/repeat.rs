//! A loop on one member's values. Carries are in registers, but for those that it updates in place.

use super::Scalarizer;
use super::axes::Scope;
use super::values::{Backing, Form, MAX_ELEMENTS, Memory, Value};
use crate::graph::{Exit, Recurrence};
use crate::plan::serial::{Carry, Repeat};
use crate::plan::{Bound, Check};
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Id, Kind, Op, Parts};
use crate::scalar::table::Binary;

/// How many additions in one step a running total may go through, and still be kept in `F64`.
const MAX_WIDENED_DEPTH: usize = 6;

impl Scalarizer<'_> {
    /// `is_last` says which operands nothing else will read. Results that need memory go to
    /// `places`, if those are given.
    pub(super) fn repeat(
        &mut self,
        recurrence: &Recurrence,
        scope: &Scope,
        mut operands: Vec<Value>,
        is_last: &[bool],
        forms: &[Form],
        places: Option<&[Value]>,
    ) -> Option<Vec<Value>> {
        let (Recurrence { body, carries, control, .. }, number) = (recurrence, self.loops);
        self.loops += 1;
        let is_buffer = |at: usize| {
            let is_updated = recurrence.only_updates(at) && (at > 0 || !control.is_guarded());
            forms[at].count() > MAX_ELEMENTS || is_updated
        };
        let is_buffer: Vec<bool> = (0..*carries).map(is_buffer).collect();

        let mut firsts = Vec::new();
        for (at, value) in operands[..*carries].iter_mut().enumerate() {
            let summed = value.summed | self.sums.get(&(number, at)).unwrap_or(&0);
            *value = match (is_buffer[at], places) {
                (false, _) => Value::of(&forms[at], self.terms(value, summed)?, summed),
                (true, None) => self.claim(value, is_last[at], summed)?,
                (true, Some(places)) => {
                    self.copy(value, &places[at], summed)?;
                    Value { summed, ..places[at].clone() }
                }
            };
            firsts.extend(self.scalars(value));
        }
        let guard = |this: &Self, carries: &[Value]| {
            let any = |a, b| this.code.builder.bitwise(Bitwise::Or, a, b);
            let all = this.scalars(carries.first().filter(|_| control.is_guarded())?);
            all.into_iter().reduce(any)
        };
        // A guard of one element is the first carry already.
        let has_own_guard = control.is_guarded() && forms[0].count() > 1;
        (!control.is_guarded() || !is_buffer[0]).then_some(())?;
        firsts.splice(..0, guard(self, &operands).filter(|_| has_own_guard));
        self.code.compute(&firsts);
        for at in recurrence.sequence_places() {
            operands[at] = self.indexable(&operands[at], 0)?;
        }
        let stacks = (*carries..forms.len())
            .map(|at| places.map_or_else(|| self.scratch(&forms[at]), |all| all[at].clone()));
        let mut stacks: Vec<Value> = stacks.collect();

        let counter = self.code.open(control.steps == 1);
        let variable = |&first: &Id| self.code.variable(self.code.builder.kind(first));
        let currents: Vec<Id> = firsts.iter().map(variable).collect();
        let mut inputs =
            self.rebound(&operands[..*carries], &currents[usize::from(has_own_guard)..]);
        for (at, operand) in operands.iter().enumerate().skip(*carries) {
            let form = self.choice.form(&body.inputs[at], &scope.values[at]);
            let is_sliced = recurrence.sequence_places().contains(&at);
            inputs.push(if is_sliced {
                operand.slice_at(counter, &form)?
            } else {
                operand.clone()
            });
        }
        let outputs = self.graph(body, scope, inputs.clone())?;

        let mut is_settled = true;
        for (at, (input, output)) in inputs.iter().zip(&outputs).take(*carries).enumerate() {
            *self.sums.entry((number, at)).or_default() |= output.summed;
            is_settled &= output.summed & !input.summed == 0;
            // Members that stop on their own cannot share a carry.
            let own = input.form.members() | input.summed | output.summed;
            (!control.is_guarded() || forms[0].members() & !own == 0).then_some(())?;
        }
        for (at, output) in outputs.iter().enumerate().skip(*carries).filter(|_| places.is_some()) {
            let known = self.sums.entry((number, at)).or_default();
            is_settled &= output.summed & !*known == 0;
            *known |= output.summed;
        }
        (is_settled && (!control.is_guarded() || inputs[0].summed == 0)).then_some(())?;
        for (stack, output) in stacks.iter_mut().zip(&outputs[*carries..]) {
            self.copy(output, &stack.slice_at(counter, &output.form)?, output.summed)?;
            stack.summed = output.summed;
        }
        let (mut nexts, mut carried) = (Vec::new(), Vec::new());
        for ((input, output), &is_buffer) in inputs.iter().zip(&outputs).zip(&is_buffer) {
            let is_current = |memory: &Memory| memory.version == self.versions[memory.port];
            carried.push(match is_buffer {
                true if output.is_at(input) && output.memory().is_some_and(is_current) => {
                    output.clone()
                }
                true => return None,
                false => Value::of(&input.form, self.terms(output, input.summed)?, input.summed),
            });
            nexts.extend(self.scalars(&carried[carried.len() - 1]));
        }
        nexts.splice(..0, guard(self, &carried).filter(|_| has_own_guard));

        let carry = |((first, current), next)| Carry { first, current, next, last: current };
        let lasts = self.code.close(Repeat {
            steps: control.steps,
            counter,
            reverse: control.reverse,
            is_guarded: control.is_guarded(),
            carries: firsts.into_iter().zip(currents).zip(nexts).map(carry).collect(),
            body: Vec::new(),
        });
        if let Exit::Limit(limit) = control.exit {
            let check = Check {
                len: 1,
                wraps: false,
                bound: Bound::Steps(limit),
                site: control.site,
                call: 0,
            };
            self.code.check(self.code.builder.cast(lasts[0], Kind::I64), check);
        }
        let mut results = self.rebound(&carried, &lasts[usize::from(has_own_guard)..]);
        results.append(&mut stacks);
        Some(results)
    }

    /// The carries on the other side of a loop's start or end, where their registers are `scalars`.
    fn rebound(&mut self, carries: &[Value], scalars: &[Id]) -> Vec<Value> {
        let mut scalars = scalars.iter().copied();
        let rebound = |value: &Value| {
            let mut value = value.clone();
            if let Backing::Registers(elements) = &mut value.backing {
                let builder = &self.code.builder;
                let part = |(&old, new): (&Id, Id)| builder.cast(new, builder.kind(old));
                let element = |old: &Parts| old.iter().zip(scalars.by_ref()).map(part).collect();
                *elements = elements.iter().map(element).collect();
            }
            self.renew(&mut value);
            value
        };
        carries.iter().map(rebound).collect()
    }

    /// What a loop carries of a value in registers. Terms of a sum go in double precision: each
    /// member's own may grow large where the whole sum does not.
    fn scalars(&self, value: &Value) -> Vec<Id> {
        let Backing::Registers(elements) = &value.backing else { return Vec::new() };
        let is_widened = value.summed != 0 && Kind::of(value.form.meta.dtype()) == Kind::F32;
        let carried = |&id: &Id| if is_widened { self.widened(id, MAX_WIDENED_DEPTH) } else { id };
        elements.iter().flatten().map(carried).collect()
    }

    /// An `F32` as an `F64`, in which the last few additions that made it are done.
    fn widened(&self, id: Id, depth: usize) -> Id {
        let (builder, wide) = (&self.code.builder, |id| self.widened(id, depth - 1));
        match builder.get(id).op {
            Op::Cast(from) if builder.kind(from) == Kind::F64 => from,
            Op::Binary(sum @ (Binary::Add | Binary::Sub), a, b) if depth > 0 => {
                builder.binary(sum, wide(a), wide(b))
            }
            Op::Select(mask, a, b) if depth > 0 => builder.select(mask, wide(a), wide(b)),
            _ => builder.cast(id, Kind::F64),
        }
    }
}
