//! When pending work runs though nobody has asked for it: once its chain is long, or once it keeps
//! much memory alive. A failure leaves it pending, so the read that needs it reports the error.

use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::keep::Values;
use super::{captures, evaluate};
use crate::graph::{Node, Walk, WeakNode};
use crate::scoped;

/// A chain that repeats itself is cut at about this depth, and any other at the most.
const DEPTH: usize = 1024;
const MAX_DEPTH: usize = 4 * DEPTH;

/// The bytes of stored values, held by no handle, that one thread's pending work may keep alive.
const MEMORY_BUDGET: usize = 32 << 20;

/// An operand of fewer bytes weighs little more than the operation that reads it.
const MIN_BYTES: usize = 4 << 10;

/// The pending results of this thread's operations on operands that are not small.
#[derive(Default)]
struct Backlog {
    nodes: Vec<WeakNode>,
    /// How many were pending when the others were last cleared out.
    pending: usize,
    /// The bytes that were stored, or first read by pending work, since the last review.
    growth: usize,
}

thread_local! {
    static IS_TENTATIVE: Cell<bool> = const { Cell::new(false) };
    static IS_WHOLE: Cell<bool> = const { Cell::new(false) };
    static BACKLOG: RefCell<Backlog> =
        const { RefCell::new(Backlog { nodes: Vec::new(), pending: 0, growth: 0 }) };
}

/// Records work that may never be due, as a branch's is. None of it runs unless it is read.
pub(crate) fn tentatively<T>(record: impl FnOnce() -> T) -> T {
    let _restore = scoped::set(&IS_TENTATIVE, true);
    record()
}

pub(crate) fn is_tentative() -> bool {
    IS_TENTATIVE.get()
}

/// Records work that is best planned whole, as a pullback's is. Only its depth cuts it.
pub(crate) fn as_a_whole<T>(record: impl FnOnce() -> T) -> T {
    let _restore = scoped::set(&IS_WHOLE, true);
    record()
}

/// Whether the work behind these nodes may run unasked: no transform will build on it, and it is
/// sure to be due.
pub(crate) fn may_start<'n>(nodes: impl IntoIterator<Item = &'n Node>) -> bool {
    !is_tentative() && !nodes.into_iter().any(Node::is_watched)
}

/// What an operation that is about to be recorded adds to the backlog: nothing if its operands are
/// small, and else the stored bytes that it is the first to read.
pub(super) fn burden(operands: &[Node]) -> Option<usize> {
    let large = operands.iter().filter(|operand| operand.meta().bytes() >= MIN_BYTES);
    let is_new = |node: &Node| node.outcome().is_some() && node.consumers() == 0;
    large
        .map(|node| if is_new(node) { node.meta().bytes() } else { 0 })
        .reduce(usize::saturating_add)
}

/// Takes note of one operation's new results, and runs pending work if there is too much.
pub(super) fn keep_within_budget(results: &[Node], burden: Option<usize>) {
    if results[0].depth().is_multiple_of(DEPTH) && may_start(results) {
        cut(results);
    }
    let Some(bytes) = burden.filter(|_| !is_tentative()) else { return };
    // Another thread-local's destructor may record work.
    let is_due = BACKLOG.try_with(|backlog| {
        let backlog = &mut *backlog.borrow_mut();
        if backlog.nodes.len() >= 2 * backlog.pending + DEPTH {
            backlog.pending_nodes();
        }
        backlog.nodes.extend(results.iter().map(Node::downgrade));
        backlog.growth = backlog.growth.saturating_add(bytes);
        backlog.growth >= MEMORY_BUDGET / 4 && !IS_WHOLE.get()
    });
    if is_due == Ok(true) {
        review();
    }
}

/// Takes note of newly stored bytes, which pending work may come to keep alive.
pub(crate) fn add_stored(bytes: usize) {
    _ = BACKLOG.try_with(|backlog| {
        let growth = &mut backlog.borrow_mut().growth;
        *growth = growth.saturating_add(bytes);
    });
}

impl Backlog {
    fn pending_nodes(&mut self) -> Vec<Node> {
        let nodes = self.nodes.iter().filter_map(WeakNode::upgrade);
        let nodes: Vec<Node> = nodes.filter(|node| node.outcome().is_none()).collect();
        (self.nodes, self.pending) = (nodes.iter().map(Node::downgrade).collect(), nodes.len());
        nodes
    }
}

/// Runs a user's function from within a plan. It gets a backlog of its own, so that it cannot start
/// the very work that it is a part of.
pub(crate) fn apart<T>(function: impl FnOnce() -> T) -> T {
    struct Restore(Backlog);
    impl Drop for Restore {
        fn drop(&mut self) {
            _ = BACKLOG.try_with(|backlog| backlog.replace(std::mem::take(&mut self.0)));
        }
    }
    let _restore = BACKLOG.try_with(|backlog| Restore(backlog.take()));
    function()
}

/// The part of the backlog that may start, in the order in which it was recorded.
fn backlog() -> Vec<Node> {
    let nodes = BACKLOG.try_with(|backlog| backlog.borrow_mut().pending_nodes());
    let mut nodes = nodes.unwrap_or_default();
    nodes.retain(|node| may_start([node]));
    if captures::check(&nodes).is_ok() { nodes } else { Vec::new() }
}

/// The work that goes on from what `walk` computes, as far as the next large values that are held.
/// Those would be stored in turn.
pub(super) fn readers(walk: &Walk) -> Vec<Node> {
    let (mut readers, mut goes_on) = (Vec::new(), FxHashMap::default());
    for node in backlog().into_iter().filter(|node| walk.find(node).is_none()) {
        let Some((operation, _)) = node.origin() else { continue };
        let is_open = |operand: &Node| match walk.find(operand) {
            Some(value) => (value >= walk.leaves.len()).then_some(true),
            None => goes_on.get(&operand.key()).copied(),
        };
        let Some(is_read) = operation.operands.iter().filter_map(is_open).min() else { continue };
        let is_end = node.handles() > 1 && node.meta().bytes() >= MIN_BYTES;
        goes_on.insert(node.key(), is_read && !is_end);
        readers.extend(is_read.then_some(node));
    }
    readers
}

/// Runs the whole backlog if it keeps more than the budget alive.
fn review() {
    BACKLOG.with_borrow_mut(|backlog| backlog.growth = 0);
    let walk = evaluate::pending(&backlog());
    let graph = walk.graph(Vec::new());
    if Values::new(&walk, &graph).unheld_bytes(0..walk.leaves.len()) > MEMORY_BUDGET {
        drop(walk);
        _ = evaluate::materialize(&backlog, &[], 0);
    }
}

/// Stores what `results` need, or themselves, if their chain is long enough.
///
/// What is stored gets a depth from which the next cut falls a whole number of periods later. A
/// loop is then cut at the same place in its body each time, and so finds its plan in the cache.
fn cut(results: &[Node]) {
    let (mut node, mut chain) = (results[0].clone(), Vec::new());
    let depth = node.depth();
    while let Some((operation, _)) = node.origin().filter(|_| node.computations() == 0) {
        let Some(next) = operation.operands.iter().max_by_key(|next| next.depth()) else { break };
        if next.depth() < node.depth() {
            chain.push(FxBuildHasher.hash_one(&operation.primitive));
        }
        node = next.clone();
    }
    drop(node);
    // The ends may belong to the loop's start, or to a branch off its body.
    let margin = chain.len() / 16;
    let length = match period(&chain[margin..chain.len() - margin]) {
        // The depth of a branch overstates its chain, once the trunk has been cut.
        _ if chain.len() < DEPTH / 2 => return,
        Some(period) if depth >= MAX_DEPTH || chain.len() >= DEPTH => {
            period * (DEPTH / period).max(1)
        }
        _ if depth >= MAX_DEPTH => chain.len(),
        _ => return,
    };
    if captures::check(results).is_ok() {
        _ = evaluate::materialize(&|| results.to_vec(), &[], MAX_DEPTH.saturating_sub(length));
    }
}

/// The shortest period of `items`, if they have it at least twice.
fn period(items: &[u64]) -> Option<usize> {
    // For each prefix, the length of the longest shorter one that it also ends with.
    let mut borders = vec![0; items.len()];
    for end in 1..items.len() {
        let mut border = borders[end - 1];
        while border > 0 && items[end] != items[border] {
            border = borders[border - 1];
        }
        borders[end] = border + usize::from(items[end] == items[border]);
    }
    Some(items.len() - borders.last()?).filter(|period| 2 * period <= items.len())
}
