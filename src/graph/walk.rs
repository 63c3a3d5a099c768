//! Gathers the operations behind some nodes, without recursion.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::node::{Node, Operation};
use super::structure::{Call, Graph};

/// An operation, and those of its results that the walk met.
pub(crate) struct Visit {
    pub operation: Arc<Operation>,
    pub results: SmallVec<[Option<Node>; 1]>,
}

/// The operations between some roots and the leaves at which the walk stopped.
///
/// Values are numbered as in the [`Graph`] that it yields. It holds each node exactly once.
pub(crate) struct Walk {
    pub leaves: Vec<Node>,
    /// In the order in which they were recorded.
    pub visits: Vec<Visit>,
    numbers: FxHashMap<usize, usize>,
}

impl Walk {
    /// Walks through the nodes that have an origin and that `enter` accepts.
    pub fn new<'n>(
        roots: impl IntoIterator<Item = &'n Node>,
        enter: impl Fn(&Node) -> bool,
    ) -> Self {
        Self::from(roots.into_iter().cloned().collect(), &enter)
    }

    fn from(mut stack: Vec<Node>, enter: &dyn Fn(&Node) -> bool) -> Self {
        stack.reverse();
        let mut numbers = FxHashMap::default();
        let mut entered = FxHashSet::default();
        let (mut leaves, mut interior) = (Vec::new(), Vec::new());
        while let Some(node) = stack.pop() {
            let Entry::Vacant(number) = numbers.entry(node.key()) else { continue };
            number.insert(leaves.len());
            let Some((operation, index)) = enter(&node).then(|| node.origin()).flatten() else {
                leaves.push(node);
                continue;
            };
            if operation.results.len() == 1 || entered.insert(operation.serial) {
                stack.extend(operation.operands.iter().rev().cloned());
                stack.extend(operation.siblings().filter(enter));
            }
            interior.push((operation, index, node));
        }

        interior.sort_unstable_by_key(|(operation, ..)| operation.serial);
        let mut visits: Vec<Visit> = Vec::with_capacity(interior.len());
        let (mut first, mut next) = (0, leaves.len());
        for (operation, index, node) in interior {
            if visits.last().is_none_or(|last| last.operation.serial != operation.serial) {
                (first, next) = (next, next + operation.results.len());
                visits.push(Visit { results: smallvec![None; operation.results.len()], operation });
            }
            numbers.insert(node.key(), first + index);
            visits.last_mut().expect("one was just pushed").results[index] = Some(node);
        }
        Self { leaves, visits, numbers }
    }

    /// The number of a node that the walk met.
    pub fn number(&self, node: &Node) -> usize {
        self.numbers[&node.key()]
    }

    /// The number of any node, if the walk met it.
    pub fn find(&self, node: &Node) -> Option<usize> {
        self.numbers.get(&node.key()).copied()
    }

    /// Every value's node, by number. A result that nothing holds has none.
    pub fn nodes(&self) -> impl Iterator<Item = Option<&Node>> {
        let results = self.visits.iter().flat_map(|visit| &visit.results).map(Option::as_ref);
        self.leaves.iter().map(Some).chain(results)
    }

    /// The function from the leaves to the values numbered `outputs`.
    pub fn graph(&self, outputs: Vec<usize>) -> Graph {
        let call = |Visit { operation, .. }: &Visit| Call {
            primitive: operation.primitive.clone(),
            operands: operation.operands.iter().map(|operand| self.number(operand)).collect(),
            results: operation.results.clone(),
            site: operation.site,
        };
        Graph {
            inputs: self.leaves.iter().map(|leaf| leaf.meta().clone()).collect(),
            calls: self.visits.iter().map(call).collect(),
            outputs,
        }
    }
}
