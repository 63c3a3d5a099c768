//! Chooses which values of a run to store, besides those that it was asked for.
//!
//! A value is *wanted* if a handle holds it, or work outside the run reads it. A wanted view or fill
//! stays pending, and so does a large formula while its sources cost less to keep than it does: their
//! operands are wanted instead. So the temporaries of a statement take no memory.

use smallvec::SmallVec;

use crate::graph::{Call, Cost, Graph, Node, Primitive, Walk};

/// A wanted value of fewer bytes is always stored.
const LARGE: usize = 1 << 20;

/// A value that was computed this often without being stored is stored the next time.
const MAX_COMPUTATIONS: u8 = 2;

/// The longest chain of calls that may be computed again, and the longest where the result is
/// [`WIDENING`] times as large as every source.
const MAX_DEPTH: usize = 32;
const MAX_WIDENING_DEPTH: usize = 1024;
const WIDENING: usize = 16;

/// The most sources that a formula may keep alive.
const MAX_PINNED: usize = 16;

/// What it takes to compute a value again from stored ones, its sources.
#[derive(Clone, Default)]
struct Formula {
    depth: usize,
    /// The bytes of the largest source.
    widest: usize,
    /// The sources that no handle holds, so that the formula would keep them alive.
    pinned: SmallVec<[usize; 4]>,
}

/// The values of a walk, by number. It must be their only holder within this crate.
pub(super) struct Values<'w> {
    walk: &'w Walk,
    pub nodes: Vec<Option<&'w Node>>,
    /// How often the walk's own calls read each.
    uses: Vec<usize>,
    /// The bytes of each one's excerpts that are held or awaited.
    excerpted: Vec<usize>,
}

impl<'w> Values<'w> {
    pub fn new(walk: &'w Walk, graph: &Graph) -> Self {
        let nodes: Vec<Option<&Node>> = walk.nodes().collect();
        let mut uses = vec![0; nodes.len()];
        graph.calls.iter().flat_map(|call| &call.operands).for_each(|&value| uses[value] += 1);
        let mut values = Self { walk, excerpted: vec![0; nodes.len()], nodes, uses };
        for (call, results) in graph.numbered_calls() {
            let part = results.start;
            if call.primitive.traits().cost == Cost::Excerpt
                && (values.is_held(part) || values.is_awaited(part))
            {
                let whole = call.operands[0];
                values.excerpted[whole] =
                    values.excerpted[whole].saturating_add(values.bytes(part));
            }
        }
        values
    }

    fn is_held(&self, value: usize) -> bool {
        self.nodes[value].is_some_and(|node| node.handles() > 1)
    }

    /// Whether work outside the walk reads `value`.
    pub fn is_awaited(&self, value: usize) -> bool {
        self.nodes[value].is_some_and(|node| node.consumers() > self.uses[value])
    }

    pub fn bytes(&self, value: usize) -> usize {
        self.nodes[value].map_or(0, |node| node.meta().bytes())
    }

    /// The bytes among `values` that no handle holds.
    pub fn unheld_bytes(&self, values: impl Iterator<Item = usize>) -> usize {
        let unheld = values.filter(|&value| !self.is_held(value));
        unheld.map(|value| self.bytes(value)).fold(0, usize::saturating_add)
    }

    /// The values to store, in order, with all that are `asked` for among them. Also says of each
    /// value whether it must be computed for those.
    pub fn to_store(&self, graph: &Graph, asked: &[Node]) -> (Vec<usize>, Vec<bool>) {
        let mut is_asked = vec![false; self.nodes.len()];
        asked
            .iter()
            .filter_map(|node| self.walk.find(node))
            .for_each(|value| is_asked[value] = true);
        let mut formulas: Vec<Option<Formula>> = vec![None; graph.inputs.len()];
        let calls = graph.numbered_calls();
        for (call, results) in &calls {
            for value in results.clone() {
                let formula = self.formula(call, value, &formulas, &is_asked);
                formulas.push(formula);
            }
        }

        let (mut stored, mut is_wanted) = (Vec::new(), is_asked);
        let mut is_computed = vec![false; formulas.len()];
        for (call, results) in calls.into_iter().rev() {
            let is_costly = call.primitive.traits().cost == Cost::Costly;
            for value in results.clone().rev() {
                let Some(node) = self.nodes[value] else { continue };
                let is_wanted_here = is_wanted[value]
                    || self.is_held(value)
                    || self.is_awaited(value)
                    || is_costly && node.is_watched();
                if is_wanted_here && formulas[value].is_none() {
                    stored.push(value);
                    is_computed[value] = true;
                } else if is_wanted_here {
                    call.operands.iter().for_each(|&operand| is_wanted[operand] = true);
                }
            }
            if is_computed[results].contains(&true) {
                call.operands.iter().for_each(|&operand| is_computed[operand] = true);
            }
        }
        stored.reverse();
        (stored, is_computed)
    }

    /// The formula of a result of `call`, if that is better kept than the result.
    fn formula(
        &self,
        call: &Call,
        value: usize,
        earlier: &[Option<Formula>],
        asked: &[bool],
    ) -> Option<Formula> {
        let (node, bytes) = (self.nodes[value].filter(|_| !asked[value])?, self.bytes(value));
        let is_sum = matches!(call.primitive, Primitive::Reduce(_) | Primitive::RunningSum(_));
        let is_view = match call.primitive.traits().cost {
            Cost::View => true,
            Cost::Formula if call.primitive.is_fill() => true,
            // Parts that are small together are copied, unless the whole is kept anyway.
            Cost::Excerpt => {
                let whole = call.operands[0];
                let is_kept = self.is_held(whole) && earlier[whole].is_none();
                (is_kept || self.excerpted[whole].max(bytes) > self.bytes(whole) / 2)
                    .then_some(true)?
            }
            _ if bytes < LARGE || node.computations() >= MAX_COMPUTATIONS => return None,
            Cost::Formula => false,
            Cost::Cheap if is_sum => false,
            Cost::Cheap | Cost::Costly => return None,
        };
        let mut formula = Formula::default();
        for &operand in &call.operands {
            let source = || {
                let is_pinned = !self.is_held(operand) && self.bytes(operand) >= LARGE / MAX_PINNED;
                let pinned = is_pinned.then_some(operand).into_iter().collect();
                Formula { depth: 0, widest: self.bytes(operand), pinned }
            };
            let own = earlier[operand].clone().unwrap_or_else(source);
            formula.depth = formula.depth.max(own.depth + 1);
            formula.widest = formula.widest.max(own.widest);
            formula.pinned.extend(own.pinned);
        }
        formula.pinned.sort_unstable();
        formula.pinned.dedup();

        let widens = formula.widest <= bytes / WIDENING;
        let is_short = formula.depth <= if widens { MAX_WIDENING_DEPTH } else { MAX_DEPTH };
        let is_lighter = (!is_sum || formula.widest < bytes)
            && formula.pinned.len() <= MAX_PINNED
            && self.unheld_bytes(formula.pinned.iter().copied()) < bytes;
        let is_endless = formula.depth > MAX_WIDENING_DEPTH;
        (is_view && !is_endless || is_short && is_lighter).then_some(formula)
    }
}
