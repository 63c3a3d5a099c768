//! Gives a trace's values registers. When none is free, the value that is needed last goes.

use smallvec::SmallVec;

use super::trace::{Address, Code, Node, Trace};

#[derive(Clone, Copy)]
pub(super) enum Location {
    Register(usize),
    Memory(Address),
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Move {
        to: usize,
        from: Location,
    },
    Store {
        to: Address,
        from: usize,
    },
    /// An instruction of three operands finds the first in `to`. One of a single operand has it as
    /// both `a` and `b`.
    Compute {
        code: Code,
        to: usize,
        a: usize,
        b: Location,
    },
}

#[derive(Default)]
pub(super) struct Body {
    pub actions: Vec<Action>,
    /// How many values are spilled at once, at most.
    pub spills: usize,
}

/// The actions that carry out `trace` with this many registers, at least 4.
pub(super) fn allocate(trace: &Trace, registers: usize) -> Body {
    let mut uses = vec![SmallVec::new(); trace.nodes.len()];
    for (position, node) in trace.nodes.iter().enumerate().rev() {
        match node {
            Node::Read(_) => {}
            Node::Compute(_, operands) => operands.iter().for_each(|&x| uses[x].push(position)),
            Node::Write(_, value) => uses[*value].push(position),
        }
    }
    let addresses = vec![None; uses.len()];
    let held = vec![None; registers];
    let mut state = Allocator { body: Body::default(), held, addresses, uses, free: Vec::new() };
    for (position, node) in trace.nodes.iter().enumerate() {
        match *node {
            Node::Read(address) => state.addresses[position] = Some(address),
            Node::Compute(code, ref operands) => match operands[..] {
                // A sum of products stays in its register, and one factor need not have any.
                [a, b, term] if code == Code::MulAdd && state.dies_in_register(term, position) => {
                    let factors = if state.register(a).is_some() { [a, b] } else { [b, a] };
                    state.compute(position, Code::AddProduct, &[term, factors[0], factors[1]]);
                }
                _ => state.compute(position, code, operands),
            },
            Node::Write(address, value) => {
                let from = state.fetch(value, &[]);
                state.body.actions.push(Action::Store { to: address, from });
                if let Address::Tile(_) = address {
                    state.addresses[value].get_or_insert(address);
                }
                state.release(&[value]);
            }
        }
    }
    state.body
}

struct Allocator {
    body: Body,
    /// The value in each register.
    held: Vec<Option<usize>>,
    /// For each value, where memory has a copy.
    addresses: Vec<Option<Address>>,
    /// For each value, the nodes that have yet to read it, the nearest last.
    uses: Vec<SmallVec<[usize; 2]>>,
    /// The spill slots whose values are dead.
    free: Vec<usize>,
}

impl Allocator {
    fn compute(&mut self, position: usize, code: Code, operands: &[usize]) {
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let (to, a, b);
        if let &[_, second, _] = operands {
            // The first operand is overwritten, so it had better be dead, or still in memory.
            let is_swapped = code == Code::MulAdd && self.is_kept(first, position);
            let (first, second) = if is_swapped { (second, first) } else { (first, second) };
            a = self.fetch(second, operands);
            b = self.locate(last);
            to = match self.locate(first) {
                Location::Register(register) if !self.is_kept(first, position) => register,
                from => {
                    let to = self.vacate(operands);
                    self.body.actions.push(Action::Move { to, from });
                    to
                }
            };
            self.release(operands);
        } else {
            // Only the second operand can be read from memory.
            let commutes = matches!(code, Code::Add | Code::Mul | Code::And | Code::Or | Code::Xor);
            let is_swapped = commutes && self.register(first).is_none();
            let (first, last) = if is_swapped { (last, first) } else { (first, last) };
            a = if code == Code::Widen { 0 } else { self.fetch(first, operands) };
            b = self.locate(last);
            // A spill must not take the slot of an operand that is about to be read.
            let free = self.free.len();
            self.release(operands);
            let freed = self.free.split_off(free);
            to = self.vacate(&[]);
            self.free.extend(freed);
        }
        self.body.actions.push(Action::Compute { code, to, a, b });
        self.held[to] = (!self.uses[position].is_empty()).then_some(position);
    }

    fn register(&self, value: usize) -> Option<usize> {
        self.held.iter().position(|&held| held == Some(value))
    }

    /// Whether `value` is in a register, and is read again after `position`.
    fn is_kept(&self, value: usize, position: usize) -> bool {
        self.register(value).is_some() && self.uses[value][0] > position
    }

    fn dies_in_register(&self, value: usize, position: usize) -> bool {
        self.register(value).is_some() && !self.is_kept(value, position)
    }

    fn locate(&self, value: usize) -> Location {
        let address =
            || Location::Memory(self.addresses[value].expect("a live value is somewhere"));
        self.register(value).map_or_else(address, Location::Register)
    }

    /// Brings `value` into a register.
    fn fetch(&mut self, value: usize, pinned: &[usize]) -> usize {
        self.register(value).unwrap_or_else(|| {
            let (from, to) = (self.locate(value), self.vacate(pinned));
            self.body.actions.push(Action::Move { to, from });
            self.held[to] = Some(value);
            to
        })
    }

    /// An empty register, made by evicting a value that is not `pinned` if need be.
    fn vacate(&mut self, pinned: &[usize]) -> usize {
        let worth = |held: Option<usize>| match held {
            None => (3, None),
            Some(value) if pinned.contains(&value) => (0, None),
            Some(value) => (1 + u8::from(self.addresses[value].is_some()), self.uses[value].last()),
        };
        let registers = 0..self.held.len();
        let register = registers.max_by_key(|&at| worth(self.held[at])).expect("there are some");
        if let Some(value) = self.held[register].take().filter(|&x| self.addresses[x].is_none()) {
            let slot = self.free.pop().unwrap_or(self.body.spills);
            self.body.spills = self.body.spills.max(slot + 1);
            let address = Address::Spill(slot);
            self.body.actions.push(Action::Store { to: address, from: register });
            self.addresses[value] = Some(address);
        }
        register
    }

    /// Notes that the current node has read its operands.
    fn release(&mut self, operands: &[usize]) {
        for &value in operands {
            self.uses[value].pop();
            if !self.uses[value].is_empty() {
                continue;
            }
            if let Some(register) = self.register(value) {
                self.held[register] = None;
            }
            if let Some(Address::Spill(slot)) = self.addresses[value] {
                self.free.push(slot);
            }
        }
    }
}
