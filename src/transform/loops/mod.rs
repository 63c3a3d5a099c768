//! Loops and branches, each of which is one node that holds its body.
//!
//! `user` traces a user's closures, which `steps` checks, and `record` makes the node. A `branch` is
//! two of them. Every rule yields loops again:
//!
//! | module | rule |
//! | --- | --- |
//! | `tangents` | carries tangents beside the values |
//! | `duals` | a pullback from a few such tangents, which stores nothing |
//! | `reverse` | a pullback by a reversed loop over `saved` values, in `chunks` past its budget |
//! | `deferred` | makes one product, behind that loop, of a weight's products in all its steps |
//! | `unwind` | the same for a loop with a guard, from a stack of checkpoints |
//! | `batch` | one loop for a whole batch, in which members that have left are inert |

mod batch;
mod branch;
mod chunks;
mod deferred;
mod duals;
mod pullback;
mod record;
mod reverse;
mod saved;
mod steps;
mod tangents;
mod unwind;
mod user;

pub(super) use batch::neutralized;
pub use user::{Loop, cond, iterate, scan, while_loop};

use crate::array::Array;
use crate::error::Result;
use crate::graph::{Exit, Recurrence};
use crate::ops::rules::{Applied, Batch, Derivatives, Mode, Rules, Terms, dense};
use crate::plan::Members;

impl Rules for Recurrence {
    fn needs_operand(&self, _: usize) -> bool {
        true
    }

    fn tangents(&self, call: &Applied, mode: Mode, tangents: Derivatives) -> Result<Derivatives> {
        let seed = |_, operand: usize| tangents[operand].clone();
        Ok(tangents::push(self, &call.operands, mode, 1, &seed)?.remove(0))
    }

    fn adjoints(
        &self,
        call: &Applied,
        mode: Mode,
        active: &[bool],
        cotangents: Derivatives,
    ) -> Result<Terms> {
        self.adjoints_onto(call, mode, active, cotangents, &mut |_| None)
    }

    fn adjoints_onto(
        &self,
        call: &Applied,
        mode: Mode,
        active: &[bool],
        cotangents: Derivatives,
        take_total: &mut dyn FnMut(usize) -> Option<Array>,
    ) -> Result<Terms> {
        let members = Members::of(self);
        let mut pullback = pullback::Pullback::new(self, call, mode, active, cotangents);
        if let Some(seeds) =
            members.as_ref().and_then(|members| duals::Seeds::few(&pullback, members))
        {
            return seeds.pull(&pullback).map(dense);
        }
        pullback.start_from(take_total);
        Ok(dense(match (self.control.exit, self.control.steps) {
            (Exit::Never, _) => reverse::pull(&pullback, members.is_some())?,
            (Exit::Guard, 1) => reverse::pull_branch(&pullback, members.is_some())?,
            (Exit::Guard | Exit::Limit(_), _) => unwind::pull(&pullback)?,
        }))
    }

    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        batch::batched(self, batch)
    }
}
