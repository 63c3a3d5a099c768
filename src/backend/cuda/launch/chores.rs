//! Launches of kernels/chores.cuh.

use std::sync::Arc;

use super::kernel::{Arguments, Late, Launch};
use crate::backend::cuda::load::modules::Function;

/// The header's `Chore`.
#[derive(Clone, Copy)]
pub(super) enum Chore {
    Point,
    Copy,
    Widen,
    Fail,
    Clamp,
}

impl Chore {
    pub fn launch(
        self,
        function: &Arc<Function>,
        [from, to]: [Late; 2],
        [count, width, stride]: [usize; 3],
    ) -> Launch {
        let mut arguments = Arguments::default();
        [from, to].into_iter().for_each(|address| arguments.late(address));
        arguments.sizes(&[self as usize, count, width, stride]);
        Launch::over(count, function.clone(), arguments)
    }
}
