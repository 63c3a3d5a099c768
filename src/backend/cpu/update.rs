//! Overwrites windows of a table.

use crate::backend::interface::Frame;
use crate::plan::Update;

/// # Safety
/// `frame` has the step's slots.
pub(super) unsafe fn run(step: &Update, frame: Frame<'_>) {
    let &Update { dtype, groups, outer, len, width, inner, .. } = step;
    let [table, starts, values] = [step.table, step.starts, step.values].map(|x| frame.address(x));
    let slice = inner * dtype.size();
    for line in 0..groups * outer {
        // SAFETY: the slots have the step's sizes, and the window is kept within its line.
        unsafe {
            let start = (starts as *const u64).add(line / outer).read().min((len - width) as u64);
            let to = (table as *mut u8).add((line * len + start as usize) * slice);
            (values as *const u8)
                .add(line * width * slice)
                .copy_to_nonoverlapping(to, width * slice);
        }
    }
}
