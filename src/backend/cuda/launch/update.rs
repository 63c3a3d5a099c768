//! Launches kernels/update.cuh.

use std::sync::Arc;

use super::kernel::{Arguments, Late, Launch};
use crate::backend::cuda::load::modules::Function;
use crate::plan::Update;

pub(crate) fn launch(step: &Update, function: Arc<Function>) -> Launch {
    let &Update { groups, outer, len, width, inner, .. } = step;
    let (mut arguments, count) = (Arguments::default(), groups * outer * width * inner);
    for slot in [step.table, step.starts, step.values] {
        arguments.late(Late::Address(slot, 0));
    }
    arguments.sizes(&[outer, len, width, inner, count]);
    Launch::over(count, function, arguments)
}
