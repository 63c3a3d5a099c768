//! The statements of a serial kernel while it is being built. A value is computed when some statement
//! needs it, in the outermost loop that knows its operands.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::dtype::DType;
use crate::plan::Check;
use crate::plan::serial::{Address, Repeat, Statement};
use crate::scalar::builder::Builder;
use crate::scalar::program::{Id, Kind, Op, Program};

pub(super) struct Code {
    pub builder: Builder,
    inputs: Vec<DType>,
    /// The kernel's own statements, and then those of each loop that is open.
    blocks: Vec<Block>,
    /// The block in which each value is known.
    depths: FxHashMap<Id, usize>,
    /// What would define the inputs that can be had at any time.
    pending: FxHashMap<Id, Statement>,
    reads: FxHashMap<Address, Id>,
    positions: FxHashMap<usize, Id>,
    checks: FxHashMap<(Id, Check), Id>,
    effects: usize,
}

#[derive(Default)]
struct Block {
    statements: Vec<Statement>,
    /// Whether it runs at most once each time that it is reached.
    is_branch: bool,
}

impl Code {
    pub fn new() -> Self {
        let (inputs, depths, pending, reads, positions, checks, effects) = Default::default();
        let (builder, blocks) = (Builder::expanding(), vec![Block::default()]);
        Self { builder, inputs, blocks, depths, pending, reads, positions, checks, effects }
    }

    /// About how many statements there are.
    pub fn len(&self) -> usize {
        self.builder.len() + self.effects
    }

    /// The number of open loops.
    pub fn depth(&self) -> usize {
        self.blocks.len() - 1
    }

    fn input(&mut self, kind: Kind) -> Id {
        self.inputs.push(kind.dtype());
        self.builder.input(self.inputs.len() - 1, kind.dtype())[0]
    }

    /// A new value, which is known from here on.
    pub fn variable(&mut self, kind: Kind) -> Id {
        let id = self.input(kind);
        self.depths.insert(id, self.depth());
        id
    }

    fn push(&mut self, statement: Statement) {
        self.effects += 1;
        self.blocks.last_mut().expect("the kernel has a block").statements.push(statement);
    }

    pub fn position(&mut self, axis: usize) -> Id {
        self.positions.get(&axis).copied().unwrap_or_else(|| {
            let to = self.input(Kind::I64);
            self.positions.insert(axis, to);
            self.pending.insert(to, Statement::Position { to, axis });
            to
        })
    }

    /// An element of memory that the kernel never writes.
    pub fn read(&mut self, from: Address, kind: Kind) -> Id {
        self.reads.get(&from).copied().unwrap_or_else(|| {
            let to = self.input(kind);
            self.reads.insert(from.clone(), to);
            self.pending.insert(to, Statement::Load { to, from });
            to
        })
    }

    /// An element of memory as it is now.
    pub fn load(&mut self, from: Address, kind: Kind) -> Id {
        let to = self.variable(kind);
        self.push(Statement::Load { to, from });
        to
    }

    pub fn store(&mut self, from: Id, to: Address) {
        self.compute(&[from]);
        self.push(Statement::Store { from, to });
    }

    pub fn check(&mut self, from: Id, check: Check) -> Id {
        let known = self.checks.get(&(from, check)).copied();
        known.filter(|to| self.depths.contains_key(to)).unwrap_or_else(|| {
            self.compute(&[from]);
            let to = self.variable(Kind::I64);
            self.checks.insert((from, check), to);
            self.push(Statement::Check { to, from, check });
            to
        })
    }

    /// Makes `roots` known.
    pub fn compute(&mut self, roots: &[Id]) {
        let (mut missing, mut stack) = (BTreeSet::new(), roots.to_vec());
        while let Some(id) = stack.pop() {
            if !self.depths.contains_key(&id) && missing.insert(id) {
                stack.extend(self.builder.get(id).op.operands());
            }
        }
        // Work leaves a branch only if that takes it out of a loop too.
        let settled = |blocks: &[Block], depth: usize| {
            let last_loop = blocks.iter().rposition(|block| !block.is_branch).unwrap_or(0);
            if depth < last_loop { depth } else { blocks.len() - 1 }
        };
        for id in missing {
            let statement = self.pending.get(&id).cloned().unwrap_or(Statement::Compute(id));
            let depth = match (&statement, self.builder.get(id).op) {
                (Statement::Load { from, .. }, _) => {
                    from.indices.iter().map(|(index, _)| self.depths[index]).max().unwrap_or(0)
                }
                (_, Op::Literal(_) | Op::Input { .. }) => 0,
                (_, op) => settled(
                    &self.blocks,
                    op.operands().iter().map(|id| self.depths[id]).fold(0, usize::max),
                ),
            };
            self.depths.insert(id, depth);
            self.blocks[depth].statements.push(statement);
        }
    }

    /// Starts the body of a loop, and returns its counter.
    pub fn open(&mut self, is_branch: bool) -> Id {
        self.blocks.push(Block { statements: Vec::new(), is_branch });
        self.variable(Kind::I64)
    }

    /// Ends the body of `repeat`. The carries' first values were known before it started, and their
    /// last ones, which this returns, are made here.
    pub fn close(&mut self, mut repeat: Repeat) -> Vec<Id> {
        self.compute(&repeat.carries.iter().map(|carry| carry.next).collect::<Vec<_>>());
        repeat.body = self.blocks.pop().expect("a loop is open").statements;
        let depth = self.depth();
        self.depths.retain(|_, own| *own <= depth);
        for carry in &mut repeat.carries {
            carry.last = self.variable(self.builder.kind(carry.current));
        }
        let last = repeat.carries.iter().map(|carry| carry.last).collect();
        self.push(Statement::Repeat(Box::new(repeat)));
        last
    }

    pub fn finish(mut self) -> (Arc<Program>, Vec<Statement>) {
        let instructions =
            (0..self.builder.len()).map(|id| self.builder.get(Id(id as u32))).collect();
        let program = Program::new(self.inputs, instructions, Vec::new());
        (Arc::new(program), self.blocks.swap_remove(0).statements)
    }
}
