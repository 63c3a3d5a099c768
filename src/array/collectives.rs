//! Keeps calls that communicate in the order of the program, and runs each exactly once.
//!
//! Ranks record different graphs, so nothing about such a call may depend on what else a graph holds.
//! Outside a trace it runs as soon as it is recorded. Within one it is a part of the traced graph, used
//! or not. It is also on every tape, since another rank's loss may need its adjoint.

use std::cell::{Cell, RefCell};

use smallvec::SmallVec;

use super::evaluate;
use crate::backend::ranks;
use crate::error::{Error, Result, ensure, error};
use crate::graph::{Level, Mark, Meta, Node, Nodes, Primitive, Purpose};
use crate::scoped;

/// A running trace or derivative, and the results of the calls that it must take in.
struct Scope {
    mark: Mark,
    results: Vec<Node>,
}

thread_local! {
    static SCOPES: RefCell<Vec<Scope>> = const { RefCell::new(Vec::new()) };
    /// What is running that cannot communicate, and what to do instead.
    static REFUSAL: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Runs the `body` of a transform, and also returns the results of the calls in it that communicate.
pub(crate) fn gathered<T>(level: &Level, body: impl FnOnce() -> T) -> (T, Vec<Node>) {
    struct Close(usize);
    impl Drop for Close {
        fn drop(&mut self) {
            _ = SCOPES.try_with(|scopes| scopes.borrow_mut().split_off(self.0));
        }
    }
    let open = |scopes: &RefCell<Vec<Scope>>| {
        scopes.borrow_mut().push(Scope { mark: level.mark(), results: Vec::new() });
        Close(scopes.borrow().len() - 1)
    };
    let (close, value) = (SCOPES.try_with(open), body());
    let take =
        |close: Close| SCOPES.with_borrow_mut(|all| std::mem::take(&mut all[close.0].results));
    (value, close.map(take).unwrap_or_default())
}

/// Runs a user's function that would give wrong numbers if it communicated, for this `reason`.
pub(crate) fn without_collectives<T>(reason: &'static str, function: impl FnOnce() -> T) -> T {
    let _restore = scoped::set(&REFUSAL, Some(reason));
    function()
}

/// Fails where no collective may be called, in a world of any size.
pub(crate) fn check_allowed() -> Result<()> {
    REFUSAL.get().map_or(Ok(()), |reason| Err(error!(Collective, "{reason}")))
}

/// How many transforms would take in a call that this thread recorded now.
pub(crate) fn depth() -> usize {
    SCOPES.try_with(|scopes| scopes.borrow().len()).unwrap_or(0)
}

pub(super) fn record(
    primitive: Primitive,
    operands: Nodes,
    results: SmallVec<[Meta; 1]>,
) -> Result<Nodes> {
    let nodes = checked(&results).map(|()| recorded(primitive, operands, results));
    nodes
        .and_then(|(nodes, is_traced)| if is_traced { Ok(nodes) } else { run(nodes) })
        .inspect_err(ranks::announce)
}

fn checked(results: &[Meta]) -> Result<()> {
    check_allowed()?;
    ensure!(!results.is_empty(), Collective, "a function that communicates must return an array");
    Ok(())
}

/// Also says whether a trace has taken the call in.
fn recorded(primitive: Primitive, operands: Nodes, results: SmallVec<[Meta; 1]>) -> (Nodes, bool) {
    SCOPES.with_borrow_mut(|scopes| {
        let trace = scopes.iter().rposition(|scope| scope.mark.purpose() == Purpose::Trace);
        let takers = &mut scopes[trace.unwrap_or(0)..];
        let marks: Vec<&Mark> = takers.iter().map(|scope| &scope.mark).collect();
        let nodes = Node::apply_within(primitive, operands, results, &marks);
        takers.iter_mut().for_each(|scope| scope.results.extend(nodes.iter().cloned()));
        (nodes, trace.is_some())
    })
}

/// The operands go first, since a fault among them would start their run again.
fn run(results: Nodes) -> Result<Nodes> {
    let settled = |nodes: &[Node]| {
        evaluate::evaluate(nodes)?;
        nodes
            .iter()
            .flat_map(Node::outcome)
            .try_for_each(|x| x.as_ref().map(drop).map_err(Error::clone))
    };
    let (operation, _) = results[0].origin().expect("it was just recorded");
    settled(&operation.operands).and_then(|()| settled(&results)).map(|()| results)
}
