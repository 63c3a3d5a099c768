//! What a convolution means, as plain loops, so that its rules can be tested without cuDNN.

use crate::backend::interface::Frame;
use crate::dtype::DType;
use crate::graph::{Role, Sweep};
use crate::plan::Convolve;
use crate::shape::count;

/// # Safety
/// As for `Executable::run`.
pub unsafe fn run(step: &Convolve, frame: Frame<'_>) {
    assert_eq!(step.dtype, DType::F64);
    let (kind, roles) = (&step.kind, step.kind.roles());
    let shape = |role| &step.shapes[roles.iter().position(|&own| own == role).unwrap()];
    let [x, w, y] = [Role::Input, Role::Weight, Role::Output].map(shape);
    let [a, b, result] = step.slots.map(|slot| frame.address(slot) as *mut f64);
    let last = x.len() - 1;
    let position =
        |flat: usize, shape: &[usize], axis: usize| flat / count(&shape[axis + 1..]) % shape[axis];
    // SAFETY: the caller's promise, and each place is within its array's shape.
    unsafe {
        result.write_bytes(0, count(&step.shapes[2]));
        for (output, tap) in
            (0..count(y)).flat_map(|at| (0..count(&w[1..])).map(move |tap| (at, tap)))
        {
            let step =
                |flat: usize, (axis, &Sweep { stride, dilation, padding }): (usize, &Sweep)| {
                    let padded =
                        position(output, y, axis) * stride + position(tap, w, axis) * dilation;
                    Some(flat * x[axis] + padded.checked_sub(padding).filter(|&at| at < x[axis])?)
                };
            let Some(pixel) = (1..).zip(&kind.sweeps).try_fold(position(output, y, 0), step) else {
                continue;
            };
            let (channel, each) = (output % y[last], y[last] / kind.groups);
            let input = pixel * x[last] + channel / each * w[last] + tap % w[last];
            let [i, j, k] =
                roles.map(|role| [input, channel * count(&w[1..]) + tap, output][role as usize]);
            *result.add(k) += *a.add(i) * *b.add(j);
        }
    }
}
