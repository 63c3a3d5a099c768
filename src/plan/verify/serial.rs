//! Checks that a serial kernel uses only values that are known, and finds what it touches.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Access, Verdict, require};
use crate::device_id::DeviceId;
use crate::plan::serial::{Address, Carry, Port, Role, Serial, Statement};
use crate::scalar::program::{Id, Kind};

pub(super) fn accesses(kernel: &Serial, device: DeviceId) -> Verdict<Vec<Access>> {
    require!(!kernel.members.contains(&0), "a batch is empty");
    let reaches = vec![0; kernel.ports.len()];
    let mut walk =
        Walk { kernel, known: FxHashSet::default(), lengths: FxHashMap::default(), reaches };
    walk.block(&kernel.body, &[])?;
    let access = |(port, &reach): (&Port, &usize)| {
        Ok(match port.role {
            Role::Read => Access::read(port.slot, device, reach),
            Role::Number(bytes) => Access::read(port.slot, DeviceId::Cpu, reach.max(bytes)),
            Role::Written => Access::write(port.slot, device, reach),
        })
    };
    kernel.ports.iter().zip(&walk.reaches).map(access).collect()
}

struct Walk<'k> {
    kernel: &'k Serial,
    known: FxHashSet<Id>,
    /// What each index is below.
    lengths: FxHashMap<Id, usize>,
    /// For each port, the bytes up to the end of the last element that is touched.
    reaches: Vec<usize>,
}

impl Walk<'_> {
    fn uses(&self, values: impl IntoIterator<Item = Id>) -> Verdict {
        require!(values.into_iter().all(|id| self.known.contains(&id)), "a value is not known yet");
        Ok(())
    }

    /// `results` must be known at the block's end.
    fn block(&mut self, statements: &[Statement], results: &[Id]) -> Verdict {
        let program = &self.kernel.program;
        for statement in statements {
            let defined = match statement {
                &Statement::Compute(id) => {
                    let op = program.instructions[id.index()].op;
                    require!(op.input().is_none(), "an input is never defined");
                    self.uses(op.operands())?;
                    vec![id]
                }
                &Statement::Position { to, axis } => {
                    require!(axis < self.kernel.members.len(), "a batch lacks an axis");
                    vec![to]
                }
                Statement::Load { to, from } => {
                    let Port { role, strides, .. } = &self.kernel.ports[from.port];
                    let is_own = *role != Role::Written || strides.iter().all(|&stride| stride > 0);
                    require!(is_own, "a member reads what another writes");
                    self.access(*to, from).map(|()| vec![*to])?
                }
                Statement::Store { from, to } => {
                    require!(
                        self.kernel.ports[to.port].role == Role::Written,
                        "an input is written"
                    );
                    self.uses([*from])?;
                    self.access(*from, to).map(|()| vec![])?
                }
                &Statement::Check { to, from, check } => {
                    require!(
                        check.len > 0 && program.kind(from) == Kind::I64,
                        "a check is malformed"
                    );
                    self.uses([from])?;
                    self.lengths.insert(to, check.len);
                    vec![to]
                }
                Statement::Repeat(repeat) => {
                    let kinds = |c: &Carry| {
                        [c.first, c.next, c.last].map(|id| program.kind(id))
                            == [program.kind(c.current); 3]
                    };
                    require!(
                        repeat.steps > 0 && repeat.carries.iter().all(kinds),
                        "a loop is malformed"
                    );
                    self.uses(repeat.carries.iter().map(|carry| carry.first))?;
                    let outside = self.known.clone();
                    self.known.extend(repeat.carries.iter().map(|carry| carry.current));
                    self.known.insert(repeat.counter);
                    self.lengths.insert(repeat.counter, repeat.steps);
                    self.block(
                        &repeat.body,
                        &Vec::from_iter(repeat.carries.iter().map(|carry| carry.next)),
                    )?;
                    self.known = outside;
                    repeat.carries.iter().map(|carry| carry.last).collect()
                }
            };
            self.known.extend(defined);
        }
        self.uses(results.iter().copied())
    }

    fn access(&mut self, value: Id, Address { port, offset, indices }: &Address) -> Verdict {
        let Port { kind, strides, .. } = &self.kernel.ports[*port];
        require!(self.kernel.program.kind(value) == *kind, "a value is not of its memory's type");
        self.uses(indices.iter().map(|&(index, _)| index))?;
        let mut axes: Vec<(usize, isize)> =
            self.kernel.members.iter().copied().zip(strides.clone()).collect();
        for (index, stride) in indices {
            axes.push((*self.lengths.get(index).ok_or("an index is used unchecked")?, *stride));
        }
        let spans = axes.iter().map(|&(len, stride)| (len as isize - 1).saturating_mul(stride));
        let low = spans.clone().fold(*offset, |low, span| low.saturating_add(span.min(0)));
        let high = spans.fold(*offset, |high, span| high.saturating_add(span.max(0)));
        require!(low >= 0, "an access lies {} elements before its slot", -low);
        let reach = (high as usize + 1).saturating_mul(kind.dtype().size());
        self.reaches[*port] = self.reaches[*port].max(reach);
        Ok(())
    }
}
