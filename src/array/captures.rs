//! Catches an opaque function that uses an array which it captured while that was differentiated.
//!
//! No derivative can follow the array into the closure, so its gradient would silently be zero. The
//! closure runs later, with the plan, so this is checked whenever it asks for a value.

use std::cell::Cell;

use crate::error::{Result, ensure};
use crate::graph::{Flow, Node, Walk};
use crate::scoped;

thread_local! {
    /// When the call was recorded whose function this thread is running.
    static RECORDED: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Runs the function of an opaque call that was recorded as the operation `serial`.
pub(crate) fn watch<T>(serial: u64, function: impl FnOnce() -> T) -> T {
    let _outer = scoped::set(&RECORDED, Some(serial));
    let reason = "an opaque function may be skipped or run again, so it cannot communicate: call \
                  the collective outside it";
    super::collectives::without_collectives(reason, || super::unasked::apart(function))
}

/// Fails inside such a function, if a derivative should have passed through one of `nodes`.
pub(crate) fn check<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Result<()> {
    let Some(serial) = RECORDED.get() else { return Ok(()) };
    let walk = Walk::new(nodes, |node| {
        node.meta().dtype().is_float()
            && node
                .origin()
                .is_some_and(|(operation, _)| operation.primitive.traits().flow != Flow::Nothing)
    });
    ensure!(
        !walk.nodes().flatten().any(|node| node.was_differentiated_at(serial)),
        Rule,
        "captured an array that is being differentiated: pass that array as an argument, or \
         capture its stop_gradient()"
    );
    Ok(())
}

pub(crate) fn is_in_opaque_function() -> bool {
    RECORDED.get().is_some()
}
