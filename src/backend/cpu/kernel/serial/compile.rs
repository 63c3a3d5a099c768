//! Turns a serial kernel's statements into actions, and lays out its frame.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Action, BLOCK, Call, Head, Launch, Transfer};
use crate::backend::cpu::kernel::bytecode::lane_size;
use crate::backend::cpu::kernel::native::{Straight, precision, usual_float};
use crate::backend::cpu::kernel::routine;
use crate::backend::cpu::memory::CACHE_LINE;
use crate::backend::cpu::threads;
use crate::plan::serial::{Address, Repeat, Role, Serial, Statement};
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Id, Kind, Op};
use crate::shape::count;

const MAX_LANES: usize = 32;
/// A group has four vectors, to overlap their work, in a kernel of up to this many statements. A
/// longer one has two, so that its frame stays in the cache.
const MAX_OVERLAPPED: usize = 400;
/// Memory is fetched this many steps ahead, if a step moves on by at least this many bytes.
const FETCHED_STEPS: isize = 4;
const MIN_FETCHED_STRIDE: usize = 256;
/// The steps that a loop with a guard is taken to have.
const GUESSED_STEPS: usize = 64;

/// The statements of a block that are carried out together.
enum Stretch<'k> {
    Arithmetic(Kind, Vec<Id>),
    Loop(&'k Repeat, Vec<Stretch<'k>>),
    Single(&'k Statement),
}

impl Launch {
    pub fn new(kernel: &Serial) -> Self {
        let (members, float) =
            (count(&kernel.members), usual_float(&kernel.program).unwrap_or(Kind::F64));
        let vector = Straight::vector_bytes().map_or(BLOCK, |bytes| bytes / float.dtype().size());
        let ways = if kernel.statements().count() <= MAX_OVERLAPPED { 4 } else { 2 };
        let shared = (members / threads::available()).max(vector);
        let lanes = 1 << shared.min(vector * ways).min(MAX_LANES).ilog2();
        let lanes = members.next_power_of_two().clamp(BLOCK, lanes);

        let (offsets, escaping, counters, actions, scratch_bytes, frame_bytes) = Default::default();
        let mut compiler = Compiler {
            kernel,
            float,
            lanes,
            offsets,
            escaping,
            counters,
            actions,
            scratch_bytes,
            frame_bytes,
        };
        let stretches = compiler.sorted(&kernel.body);
        // The values that machine code keeps to itself come last, out of the caches' way.
        let mut escaping: Vec<Id> = compiler.escaping.iter().copied().collect();
        escaping.sort_unstable();
        escaping.into_iter().for_each(|id| _ = compiler.offset(id));
        let cycles = compiler.emit(stretches).saturating_mul(lanes.div_ceil(vector));

        let Compiler { actions, frame_bytes, scratch_bytes, .. } = compiler;
        let values = frame_bytes.next_multiple_of(CACHE_LINE);
        let (members, ports) = (kernel.members.clone(), kernel.ports.clone());
        Self {
            members,
            ports,
            lanes,
            actions,
            frame_bytes: [values, values + scratch_bytes],
            cycles,
        }
    }
}

struct Compiler<'k> {
    kernel: &'k Serial,
    /// The precision of the machine code that takes on work with masks.
    float: Kind,
    lanes: usize,
    offsets: FxHashMap<Id, usize>,
    /// The values that are used outside the stretch that computes them.
    escaping: FxHashSet<Id>,
    /// Each with the direction in which it counts.
    counters: FxHashMap<Id, isize>,
    actions: Vec<Action>,
    scratch_bytes: usize,
    frame_bytes: usize,
}

impl<'k> Compiler<'k> {
    fn place(&mut self) -> usize {
        self.frame_bytes += self.lanes * size_of::<u64>();
        self.frame_bytes - self.lanes * size_of::<u64>()
    }

    fn offset(&mut self, id: Id) -> usize {
        self.offsets.get(&id).copied().unwrap_or_else(|| {
            let place = self.place();
            self.offsets.insert(id, place);
            place
        })
    }

    fn op(&self, id: Id) -> Op {
        self.kernel.program.instructions[id.index()].op
    }

    /// The precision of the machine code that can carry out a statement.
    fn class(&self, statement: &Statement) -> Option<Kind> {
        let (&Statement::Compute(id), program) = (statement, &self.kernel.program) else {
            return None;
        };
        match self.op(id) {
            Op::Bitwise(Bitwise::And | Bitwise::Or | Bitwise::Xor, ..) | Op::Select(..)
                if program.kind(id) == Kind::Bool =>
            {
                Some(self.float)
            }
            _ => precision(program, id),
        }
    }

    /// The values that a statement uses, and those that it defines.
    fn ends(&self, statement: &Statement) -> (Vec<Id>, Vec<Id>) {
        let indices =
            |address: &Address| Vec::from_iter(address.indices.iter().map(|index| index.0));
        match statement {
            &Statement::Compute(id) => (self.op(id).operands().to_vec(), vec![id]),
            &Statement::Position { to, .. } => (vec![], vec![to]),
            Statement::Load { to, from } => (indices(from), vec![*to]),
            Statement::Store { from, to } => ([indices(to), vec![*from]].concat(), vec![]),
            &Statement::Check { to, from, .. } => (vec![from], vec![to]),
            Statement::Repeat(repeat) => {
                let inner = repeat.body.iter().flat_map(|statement| self.ends(statement).0);
                let own = repeat.carries.iter().flat_map(|carry| [carry.first, carry.next]);
                (
                    inner.chain(own).collect(),
                    repeat.carries.iter().map(|carry| carry.last).collect(),
                )
            }
        }
    }

    /// Phases take turns: other statements, then arithmetic in double, then in single precision.
    /// Each statement goes in the first that it can.
    fn sorted(&mut self, block: &'k [Statement]) -> Vec<Stretch<'k>> {
        let (mut ready, mut last_effect) = (FxHashMap::default(), 0);
        let mut phased = Vec::with_capacity(block.len());
        for statement in block {
            let (uses, defines) = self.ends(statement);
            let is_ordered = match statement {
                Statement::Compute(_) | Statement::Position { .. } => false,
                Statement::Load { from, .. } => self.kernel.ports[from.port].role == Role::Written,
                Statement::Store { .. } | Statement::Check { .. } | Statement::Repeat(_) => true,
            };
            let after = uses.iter().filter_map(|id| ready.get(id).copied());
            let earliest: usize = after.fold(if is_ordered { last_effect } else { 0 }, usize::max);
            let turn =
                self.class(statement).map_or(0, |kind| if kind == Kind::F64 { 1 } else { 2 });
            let phase = earliest + (turn + 3 - earliest % 3) % 3;
            last_effect = if is_ordered { phase } else { last_effect };
            ready.extend(defines.into_iter().map(|id| (id, phase)));
            phased.push((phase, statement));
        }
        phased.sort_by_key(|&(phase, _)| phase);

        let mut stretches = Vec::new();
        for together in phased.chunk_by(|a, b| a.0 == b.0 && a.0 % 3 != 0) {
            let statement = together[0].1;
            stretches.push(match (statement, self.class(statement)) {
                (Statement::Repeat(repeat), _) => {
                    self.escaping
                        .extend(repeat.carries.iter().flat_map(|c| [c.first, c.current, c.next]));
                    for carry in &repeat.carries {
                        let place = self.offset(carry.current);
                        self.offsets.insert(carry.last, place);
                    }
                    self.counters.insert(repeat.counter, if repeat.reverse { -1 } else { 1 });
                    Stretch::Loop(repeat, self.sorted(&repeat.body))
                }
                (_, Some(kind)) => {
                    let own: Vec<Id> =
                        together.iter().flat_map(|(_, each)| self.ends(each).1).collect();
                    let inside: FxHashSet<&Id> = own.iter().collect();
                    let uses: Vec<Id> = own.iter().flat_map(|&id| self.op(id).operands()).collect();
                    self.escaping.extend(uses.into_iter().filter(|id| !inside.contains(id)));
                    Stretch::Arithmetic(kind, own)
                }
                (_, None) => {
                    self.escaping.extend(self.ends(statement).0);
                    Stretch::Single(statement)
                }
            });
        }
        stretches
    }

    /// Returns about how many cycles they take.
    fn emit(&mut self, stretches: Vec<Stretch<'_>>) -> usize {
        let mut cycles = 0_usize;
        for stretch in stretches {
            cycles = cycles.saturating_add(match stretch {
                Stretch::Arithmetic(kind, values) => {
                    let (native, calls) = (
                        self.native(kind, &values),
                        values.iter().map(|&id| self.call(id)).collect(),
                    );
                    self.actions.push(Action::Compute { native, calls });
                    values.len()
                }
                Stretch::Loop(repeat, body) => {
                    let (start, head) = (self.actions.len(), self.head(repeat, false));
                    self.actions.push(Action::Enter { head, end: 0 });
                    let (step, head, last) =
                        (self.emit(body), self.head(repeat, true), self.actions.len());
                    self.actions.push(Action::Again { head, start });
                    if let Action::Enter { end, .. } = &mut self.actions[start] {
                        *end = last;
                    }
                    step.saturating_mul(if repeat.is_guarded {
                        repeat.steps.min(GUESSED_STEPS)
                    } else {
                        repeat.steps
                    })
                }
                Stretch::Single(statement) => {
                    self.single(statement);
                    8
                }
            });
        }
        cycles
    }

    fn native(&mut self, kind: Kind, values: &[Id]) -> Option<Straight> {
        let inside: FxHashSet<&Id> = values.iter().collect();
        let results: Vec<Id> =
            values.iter().copied().filter(|id| self.escaping.contains(id)).collect();
        let (program, inputs) = self.kernel.program.excerpt(&results, |id| !inside.contains(&id));
        let offsets: Vec<usize> =
            inputs.into_iter().chain(results).map(|id| self.offset(id)).collect();
        let native = Straight::new(&program, kind, self.lanes, &offsets)?;
        self.scratch_bytes = self.scratch_bytes.max(native.scratch_bytes);
        Some(native)
    }

    fn call(&mut self, id: Id) -> Call {
        let (program, mut operands) = (&self.kernel.program, [0; 3]);
        operands.iter_mut().zip(self.op(id).operands()).for_each(|(at, id)| *at = self.offset(id));
        let routine = routine::select::<BLOCK>(program, program.instructions[id.index()]);
        Call { routine, result: self.offset(id), operands }
    }

    fn head(&mut self, repeat: &Repeat, is_again: bool) -> Head {
        let mut moves = [Vec::new(), Vec::new()];
        for carry in &repeat.carries {
            let source = if is_again { carry.next } else { carry.first };
            let moves = &mut moves[usize::from(lane_size(self.kernel.program.kind(source)) == 8)];
            let (to, mut from) = (self.offset(carry.current), self.offset(source));
            // One carry may become another, which is overwritten too.
            if to != from && repeat.carries.iter().any(|other| other.current == source) {
                moves.insert(0, (self.place(), from));
                from = moves[0].0;
            }
            moves.extend((to != from).then_some((to, from)));
        }
        let steps = repeat.steps as i64;
        let [first, stride, end] = if repeat.reverse { [steps - 1, -1, -1] } else { [0, 1, steps] };
        let guard = repeat.is_guarded.then(|| self.offset(repeat.carries[0].current));
        Head { moves, counter: self.offset(repeat.counter), first, stride, end, guard }
    }

    fn single(&mut self, statement: &Statement) {
        let action = match *statement {
            Statement::Compute(id) => match self.op(id) {
                Op::Literal(literal) => Action::Literal {
                    to: self.offset(id),
                    literal,
                    kind: self.kernel.program.kind(id),
                },
                _ => Action::Compute { native: None, calls: vec![self.call(id)] },
            },
            Statement::Position { to, axis } => Action::Position { to: self.offset(to), axis },
            Statement::Load { to, ref from } => Action::Load(self.transfer(to, from)),
            Statement::Store { from, ref to } => Action::Store(self.transfer(from, to)),
            Statement::Check { to, from, check } => {
                Action::Check { to: self.offset(to), from: self.offset(from), check }
            }
            Statement::Repeat(_) => unreachable!("a loop is a stretch of its own"),
        };
        match (self.actions.last_mut(), action) {
            (Some(Action::Load(last)), Action::Load(own))
            | (Some(Action::Store(last)), Action::Store(own))
                if (last.port, &last.counters, &last.indices)
                    == (own.port, &own.counters, &own.indices) =>
            {
                last.values.extend(own.values);
            }
            (
                Some(Action::Compute { native: None, calls: last }),
                Action::Compute { calls, .. },
            ) => last.extend(calls),
            (_, action) => self.actions.push(action),
        }
    }

    fn transfer(&mut self, value: Id, Address { port, offset, indices }: &Address) -> Transfer {
        let size = self.kernel.ports[*port].kind.dtype().size() as isize;
        let mut terms = [SmallVec::new(), SmallVec::new()];
        for &(index, stride) in indices {
            terms[usize::from(self.counters.contains_key(&index))]
                .push((self.offset(index), stride * size));
        }
        let step =
            indices.iter().rev().find_map(|(id, by)| Some(self.counters.get(id)? * by * size));
        let ahead = step
            .filter(|step| step.unsigned_abs() >= MIN_FETCHED_STRIDE)
            .map(|step| FETCHED_STEPS * step);
        let [indices, counters] = terms;
        Transfer {
            port: *port,
            ahead,
            counters,
            indices,
            values: vec![(self.offset(value), offset * size)],
        }
    }
}
