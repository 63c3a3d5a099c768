//! A serial kernel, as the planner hands it to a back end: a whole loop, as scalar code that each
//! member of a batch runs alone.
//!
//! Its arithmetic is one straight-line program. Statements say when each value of that is computed,
//! and define the program's inputs. A value is known from there to the end of the enclosing loop.

use std::sync::Arc;

use smallvec::SmallVec;

use super::kernel::Check;
use super::step::SlotId;
use crate::scalar::program::{Id, Kind, Program};
use crate::shape::{Shape, Strides};

#[derive(Clone, Debug)]
pub(crate) struct Serial {
    /// The axes of the batch. Without any, there is one member.
    pub members: Shape,
    /// Machine functions only. It has no outputs, and each input is one real value.
    pub program: Arc<Program>,
    pub ports: Vec<Port>,
    pub body: Vec<Statement>,
}

/// A slot, as real values.
#[derive(Clone, Debug)]
pub(crate) struct Port {
    pub slot: SlotId,
    pub kind: Kind,
    /// For each axis of the batch. Members that share a written element have one value for it, which
    /// the first of them writes, and none reads.
    pub strides: Strides,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Read,
    /// One element of so many bytes in host memory, whatever the device: passed by value.
    Number(usize),
    /// Written in full, and perhaps read after that.
    Written,
}

/// A member's element `offset + Σ index · stride`. Each index is a counter, or has been checked.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub port: usize,
    pub offset: isize,
    pub indices: SmallVec<[(Id, isize); 2]>,
}

#[derive(Clone, Debug)]
pub(crate) enum Statement {
    /// A literal, or an instruction whose operands are known.
    Compute(Id),
    /// The member's position along an axis of the batch.
    Position {
        to: Id,
        axis: usize,
    },
    Load {
        to: Id,
        from: Address,
    },
    Store {
        from: Id,
        to: Address,
    },
    /// A member that fails a check may stop there, or go on with the index 0.
    Check {
        to: Id,
        from: Id,
        check: Check,
    },
    Repeat(Box<Repeat>),
}

#[derive(Clone, Debug)]
pub(crate) struct Repeat {
    pub steps: usize,
    /// Counts up from 0, or if `reverse` down to it.
    pub counter: Id,
    pub reverse: bool,
    /// Whether a member may stop once its first carry, a `Bool`, is false. Further steps would not
    /// change it.
    pub is_guarded: bool,
    pub carries: Vec<Carry>,
    pub body: Vec<Statement>,
}

/// One scalar that goes from step to step. The loop defines `current` and `last`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Carry {
    pub first: Id,
    pub current: Id,
    pub next: Id,
    pub last: Id,
}

impl Serial {
    pub fn slots(&self, is_written: bool) -> Vec<SlotId> {
        let ports = self.ports.iter().filter(|port| (port.role == Role::Written) == is_written);
        ports.map(|port| port.slot).collect()
    }

    /// Every statement, each loop before its body.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        let mut open = vec![self.body.iter()];
        std::iter::from_fn(move || {
            loop {
                let Some(statement) = open.last_mut()?.next() else {
                    open.pop();
                    continue;
                };
                if let Statement::Repeat(repeat) = statement {
                    open.push(repeat.body.iter());
                }
                return Some(statement);
            }
        })
    }
}
