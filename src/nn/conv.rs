//! Convolution, as a product of patches with the weights or by cuDNN, and its transpose.

use super::named;
use super::sliding::{Sliding, Way, parts, patches};
use crate::error::ensure;
use crate::{Array, DType, Device, Key, Result, Tree, grad};

/// Slides `weight` over `x`, without flipping it, in 1, 2 or 3 dimensions.
///
/// `x` has the shape `[.., lengths.., inputs]`, with its channels last. The weight has PyTorch's shape,
/// `[outputs, inputs / groups, sizes..]`. The result has `[.., windows.., outputs]`.
///
/// ```
/// use dualcast::{nn::Sliding, *};
///
/// let (x, weight) = (Array::new([1.0, 2.0, 4.0, 8.0], [4, 1]), Array::new([-1.0, 1.0], [1, 1, 2]));
/// assert_eq!(nn::conv(&x, &weight, &Sliding::default()).to_vec::<f64>()?, [1.0, 2.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn conv(x: &Array, weight: &Array, sliding: &Sliding) -> Array {
    named("conv", || convolved(x, weight, sliding))
}

/// A weight's outputs, inputs for each group, and sizes.
fn layout(weight: &Array, groups: usize) -> Result<(usize, usize, &[usize])> {
    let shape = weight.shape()?;
    let [outputs, inputs, sizes @ ..] = shape else {
        return Err(crate::error::error!(
            Shape,
            "the weight's shape {shape:?} is not [outputs, inputs, sizes..]"
        ));
    };
    ensure!(
        groups > 0 && outputs % groups == 0,
        Shape,
        "a weight of shape {shape:?} does not split into {groups} groups"
    );
    Ok((*outputs, *inputs, sizes))
}

fn convolved(x: &Array, weight: &Array, sliding: &Sliding) -> Result<Array> {
    let groups = sliding.groups;
    let (outputs, inputs, sizes) = layout(weight, groups)?;
    let (batch, lengths, channels) = parts(x, sizes.len())?;
    ensure!(
        channels == inputs * groups,
        Shape,
        "the weight of shape {:?} takes {} channels, which must be last, but got shape {:?}",
        weight.shape()?,
        inputs * groups,
        x.shape()?
    );
    let ways = sliding.ways(lengths, sizes, false)?;
    let windows = [batch, &Vec::from_iter(ways.iter().map(|way| way.count))].concat();
    let (rows, taps, each) = (windows.iter().product(), sizes.iter().product(), outputs / groups);
    let (shape, sweeps) =
        ([&windows[..], &[outputs]].concat(), Vec::from_iter(ways.iter().map(Way::sweep)));
    let (flat, turned) = (
        x.reshape([&[batch.iter().product()], lengths, &[channels]].concat()),
        weight.move_axes(1, -1),
    );
    if let Some(y) =
        flat.convolved_by_library(&turned, (&sweeps, &windows[batch.len()..]), groups)?
    {
        return Ok(y.reshape(shape));
    }
    let patches = patches(x, &ways, &Array::scalar(0))?;
    let grouped = || weight.reshape([groups, each, inputs, taps]).permute([0, 3, 2, 1]);
    let y = if groups == 1 {
        // Each output's weights are rearranged among themselves, which stays within a cache.
        let weight = turned.reshape([outputs, taps * inputs]).transpose();
        patches.reshape([rows, taps * inputs]).matmul(weight)
    } else if inputs == 1 {
        // Products of one channel are too thin for a matrix product.
        (patches.reshape([rows, taps, groups, 1]) * grouped().squeeze(2).swap_axes(0, 1))
            .sum_axes(1)
    } else {
        let patches = patches.reshape([rows, taps, groups, inputs]).permute([2, 0, 1, 3]);
        let weight = grouped().reshape([groups, taps * inputs, each]);
        patches.reshape([groups, rows, taps * inputs]).matmul(weight).swap_axes(0, 1)
    };
    Ok(y.reshape(shape))
}

/// The transpose of [`conv`] with the same weight and options, which spreads each position of `x` over
/// a window.
///
/// The weight has the shape `[inputs, outputs / groups, sizes..]`, as in PyTorch. `lengths` are the
/// result's, and must be some that `conv` maps to those of `x`: with a stride, there are several.
///
/// ```
/// use dualcast::{nn::Sliding, *};
///
/// let (x, weight) = (Array::new([1.0, 2.0], [2, 1]), Array::new([3.0, 4.0, 5.0], [1, 1, 3]));
/// let y = nn::conv_transpose(&x, &weight, [5], &Sliding::default().stride(2));
/// assert_eq!(y.to_vec::<f64>()?, [3.0, 4.0, 11.0, 8.0, 10.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn conv_transpose(
    x: &Array,
    weight: &Array,
    lengths: impl AsRef<[usize]>,
    sliding: &Sliding,
) -> Array {
    let spread = crate::error::on_behalf("conv_transpose", || {
        let (lengths, (inputs, outputs, sizes)) =
            (lengths.as_ref(), layout(weight, sliding.groups)?);
        let ((batch, ..), given) = (parts(x, sizes.len())?, x.shape()?);
        ensure!(
            lengths.len() == sizes.len(),
            Shape,
            "the lengths {lengths:?} are not for {} axes",
            sizes.len()
        );
        let counts =
            Vec::from_iter(sliding.ways(lengths, sizes, false)?.iter().map(|way| way.count));
        let needed = [batch, &counts, &[inputs]].concat();
        ensure!(
            given == needed,
            Shape,
            "for the lengths {lengths:?} it takes shape {needed:?}, but got {given:?}"
        );
        let zero = (x.sum() * weight.sum() * 1.0).zeros_like();
        let origin = zero.broadcast_to([batch, lengths, &[outputs * sliding.groups]].concat());
        grad(|y| Ok((convolved(y, &weight.conj(), sliding)?.conj() * x).re().sum()), &origin)
    });
    spread.into()
}

/// A [convolution](conv), and then a bias if it has one.
///
/// ```
/// use dualcast::{nn::{Conv, Sliding}, *};
///
/// let device = Device::best();
/// let layer = Conv::new(&Key::new(0), 3, 16, [3, 3], Sliding::default().same_padding(), DType::F32, &device);
/// assert_eq!(layer.apply(&Array::ones([2, 9, 9, 3], DType::F32, &device)).shape()?, [2, 9, 9, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Conv {
    /// Of shape `[outputs, inputs / groups, sizes..]`.
    pub weight: Array,
    /// Of shape `[outputs]`.
    pub bias: Option<Array>,
    /// The stride, padding and so on.
    #[tree(constant)]
    pub sliding: Sliding,
}

impl Conv {
    /// A layer with a bias of zero, and weights uniform in `±√(6 / n)`, where each output sums n terms.
    #[track_caller]
    pub fn new(
        key: &Key,
        inputs: usize,
        outputs: usize,
        sizes: impl AsRef<[usize]>,
        sliding: Sliding,
        dtype: DType,
        device: &Device,
    ) -> Self {
        let weight = named("Conv::new", || {
            let groups = sliding.groups;
            ensure!(
                groups > 0 && inputs.is_multiple_of(groups),
                Shape,
                "{inputs} inputs do not split into {groups} groups"
            );
            let shape = [&[outputs, inputs / groups], sizes.as_ref()].concat();
            let bound = (6.0 / shape[1..].iter().map(|&len| len as f64).product::<f64>()).sqrt();
            Ok(key.uniform(shape, dtype, device).mul_add(2.0 * bound, -bound))
        });
        Self {
            weight,
            bias: Some(named("Conv::new", || Ok(Array::zeros([outputs], dtype, device)))),
            sliding,
        }
    }

    /// Maps the shape `[.., lengths.., inputs]` to `[.., windows.., outputs]`.
    #[track_caller]
    pub fn apply(&self, x: &Array) -> Array {
        named("Conv::apply", || {
            Ok(self
                .bias
                .iter()
                .fold(convolved(x, &self.weight, &self.sliding)?, |y, bias| y + bias))
        })
    }
}
