//! Where a row kernel computes each of its values, and what it must hold from there on.

use std::collections::BTreeSet;

use super::operands::{InputKind, Operands, OutputKind, Scope};
use crate::plan::Level;
use crate::scalar::program::{Id, Kind, Op, Program};
use crate::scalar::table::Unary;

/// What one phase does at each position of a row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Phase {
    /// The input operands that it feeds for the next phase, with the value for each field.
    pub feeds: Vec<(usize, Vec<Id>)>,
    /// The output operands that it fills.
    pub outputs: Vec<usize>,
    /// The output operands that it fills once for the row.
    pub row_outputs: Vec<usize>,
    /// The values behind `feeds` and `outputs`.
    roots: Vec<Id>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Phases {
    pub(super) levels: Vec<Level>,
    pub(super) all: Vec<Phase>,
    /// Whether each value can be had from its operand at any time, and so is never copied.
    is_leaf: Vec<bool>,
}

/// The values that vary along a row, in one loop over its positions.
#[derive(Default)]
pub(super) struct Pass {
    /// Those that an earlier pass left in registers.
    pub recalled: BTreeSet<Id>,
    pub computed: BTreeSet<Id>,
}

impl Phases {
    pub(super) fn new(program: &Program, operands: &Operands, levels: Vec<Level>) -> Self {
        let count = levels.iter().map(|level| level.phase + 1).max().unwrap_or(1);
        let mut all = vec![Phase::default(); count];
        let mut is_leaf = vec![false; levels.len()];
        let mut derived = vec![None; program.inputs.len()];
        for (id, instruction) in program.instructions.iter().enumerate() {
            match instruction.op {
                Op::Input { .. } => is_leaf[id] = true,
                Op::Derived { index, from, .. } => derived[index as usize] = Some((id, from)),
                _ => {}
            }
        }
        for (number, input) in operands.inputs.iter().enumerate() {
            if let InputKind::Row(_) | InputKind::Running { .. } = input.kind {
                let fields = || input.fields.iter().filter_map(|&source| derived[source]);
                fields().for_each(|(id, _)| is_leaf[id] = true);
                let values: Vec<Id> = fields().map(|(_, from)| from).collect();
                let phase = &mut all[levels[values[0].index()].phase];
                phase.roots.extend(&values);
                phase.feeds.push((number, values));
            }
        }
        for (number, output) in operands.outputs.iter().enumerate() {
            let parts = output.fields.iter().flat_map(|&sink| &program.outputs[sink].parts);
            let mut values: Vec<Id> = parts.copied().collect();
            if let OutputKind::Scatter { index } = output.kind {
                values.push(index);
            }
            let latest = values.iter().map(|id| levels[id.index()].phase).max().unwrap_or(0);
            if output.per_row {
                all[latest].row_outputs.push(number);
            } else {
                all[latest].outputs.push(number);
                all[latest].roots.extend(values);
            }
        }
        Self { levels, all, is_leaf }
    }

    /// The values whose level is `wanted`.
    pub(super) fn values(&self, wanted: impl Fn(Level) -> bool) -> BTreeSet<Id> {
        (0..).map(Id).zip(&self.levels).filter(|(_, at)| wanted(**at)).map(|(id, _)| id).collect()
    }

    /// A pass over what does not vary across rows, and then one for each phase. A row that is
    /// `held` has each value computed once. Otherwise every phase starts anew from memory.
    pub(super) fn passes(&self, program: &Program, held: bool) -> Vec<Pass> {
        let columns = self.values(|level| held && level.along && !level.across);
        let mut passes = vec![Pass { computed: columns.clone(), ..Pass::default() }];
        let mut known = columns;
        for phase in &self.all {
            let (mut pass, mut stack) = (Pass::default(), phase.roots.clone());
            while let Some(id) = stack.pop() {
                let op = program.instructions[id.index()].op;
                // A negation is free wherever it is used, and so is not worth a register.
                let is_free = matches!(op, Op::Unary(Unary::Neg, _));
                if !self.levels[id.index()].along {
                    continue;
                } else if self.is_leaf[id.index()] {
                    pass.computed.insert(id);
                } else if held && !is_free && known.contains(&id) {
                    pass.recalled.insert(id);
                } else if pass.computed.insert(id) {
                    stack.extend(op.operands());
                }
            }
            known.extend(&pass.computed);
            passes.push(pass);
        }
        passes
    }

    /// The most registers that one position of a held row takes, from one pass to the next.
    pub(super) fn registers(&self, program: &Program, operands: &Operands) -> usize {
        let passes = self.passes(program, true);
        let is_free = |source: usize| {
            let input = operands.inputs.iter().find(|input| input.fields.contains(&source));
            input.is_some_and(|input| {
                matches!(input.kind, InputKind::Index { .. } | InputKind::Inside { .. })
            })
        };
        let mut alive = vec![0; self.all.len()];
        for id in self.values(|level| level.along) {
            let (op, level) = (program.instructions[id.index()].op, self.levels[id.index()]);
            let uses = |pass: &Pass| pass.computed.contains(&id) || pass.recalled.contains(&id);
            let (Some(first), Some(last)) =
                (passes[1..].iter().position(uses), passes[1..].iter().rposition(uses))
            else {
                continue;
            };
            let phases = match op {
                Op::Unary(Unary::Neg, _) => 0..0,
                _ if op.input().is_some_and(is_free) => 0..0,
                _ if !level.across => 0..alive.len(),
                _ if self.is_leaf[id.index()] => level.phase..last + 1,
                _ => first + 1..last + 1,
            };
            let words = if matches!(program.kind(id), Kind::F64 | Kind::I64) { 2 } else { 1 };
            alive[phases].iter_mut().for_each(|count| *count += words);
        }
        let sums = operands.outputs.iter().map(|output| match output.kind {
            OutputKind::Reduce(_, Scope::Across) => output.fields.len() * output.size / 4,
            _ => 0,
        });
        alive.into_iter().fold(1, usize::max) + sums.sum::<usize>()
    }
}
