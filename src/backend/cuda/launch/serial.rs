//! Launches a serial kernel, with a thread for each member.

use std::sync::Arc;

use super::fault::Checks;
use super::kernel::{Arguments, Late, Launch};
use crate::backend::cuda::load::modules::Function;
use crate::backend::cuda::source::serial::{THREADS, Text};
use crate::plan::serial::{Role, Serial, Statement};
use crate::shape::count;

pub(super) fn launch(kernel: &Serial, function: Arc<Function>, checks: &mut Checks) -> Launch {
    let (mut arguments, members) = (Arguments::default(), count(&kernel.members));
    arguments.late(Late::Record);
    arguments.late(Late::Key(checks.next_key()));
    arguments.sizes(&[members]);
    for statement in kernel.statements() {
        if let Statement::Check { check, .. } = statement {
            checks.add(*check, members);
        }
    }
    for port in &kernel.ports {
        arguments.late(match port.role {
            Role::Number(bytes) => Late::Number(port.slot, bytes),
            Role::Read | Role::Written => Late::Address(port.slot, 0),
        });
    }
    arguments.strides(&Text::of(kernel).1);
    let grid = [members.div_ceil(THREADS), 1];
    Launch { function, grid, arguments, scratch_bytes: 0, takes_tickets: false }
}
