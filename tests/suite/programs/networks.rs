//! Steps of convolution, pooling and resizing.

use dualcast::nn::*;
use dualcast::*;

use super::kinds::Takes::{Floats, RealFloats};
use super::kinds::{Kind, kind};
use super::propose::{Proposer, Step, step};

/// The sizes of a window over the last axes but one, and options under which it fits.
fn window(p: &mut Proposer<'_>) -> Option<(Vec<usize>, Sliding)> {
    (p.own.len() > 1 && p.size() > 0).then_some(())?;
    let sizes =
        Vec::from_iter((0..1 + p.dice.below(p.own.len().min(3) - 1)).map(|_| 1 + p.dice.below(3)));
    Some((sizes, Sliding::default().same_padding().stride(1 + p.dice.below(2))))
}

/// A weight of this shape, from the elements of `x`.
fn weight(x: &Array, front: [usize; 2], sizes: &[usize]) -> Array {
    let shape = [&front, sizes].concat();
    let count: usize = shape.iter().product();
    x.flatten().pad_with(0, 0, count, Boundary::Wrap).slice(..count).reshape(shape) / count as f64
}

fn convolution(p: &mut Proposer<'_>) -> Option<Step> {
    let ((sizes, sliding), channels) =
        (window(p)?, p.own.last().copied().filter(|&len| len < 100)?);
    let groups = p.dice.pick(&[1, channels]);
    step!(x = p.x; sizes, sliding, groups, back = p.dice.one_in(3) => {
        let (w, sliding) = (weight(x, [2 * groups, channels / groups], &sizes), sliding.clone().groups(groups));
        let (y, shape) = (conv(x, &w, &sliding), x.shape().unwrap());
        if back { conv_transpose(&y, &w, &shape[shape.len() - 1 - sizes.len()..shape.len() - 1], &sliding) } else { y }
    })
}

/// TF32, but where it would round and so hide other faults.
fn lenient(x: &Array) -> Precision {
    let is_double = matches!(x.dtype(), Ok(DType::F64 | DType::C128));
    if is_double || x.device().unwrap() == Device::cpu() {
        Precision::Tf32
    } else {
        Precision::Full
    }
}

pub fn networks() -> Vec<Kind> {
    vec![
        kind("conv and conv_transpose", Floats, convolution),
        kind("matmul that allows TF32", Floats, |p| {
            (p.own.len() > 1 && p.own[p.own.len() - 2] < 100).then_some(())?;
            step!(x = p.x => lenient(x).allow(|| x.matmul(x.transpose())))
        }),
        kind(
            "max_pool",
            RealFloats,
            |p| step!(x = p.x; how = window(p)? => max_pool(x, &how.0, &how.1)),
        ),
        kind(
            "mean_pool",
            Floats,
            |p| step!(x = p.x; how = window(p)? => mean_pool(x, &how.0, &how.1)),
        ),
        kind(
            "resize",
            Floats,
            |p| step!(x = p.x; to = window(p)?.0 => resize(x, &to, Resampling::Linear)),
        ),
    ]
}
