//! Pooling and resizing, over the axes before the channels.

use super::named;
use super::sliding::{Sliding, Way, parts, patches};
use crate::error::ensure;
use crate::{Array, DType, Result};

/// The largest element in each window of these sizes, for each channel. Shapes are as for
/// [`conv`](super::conv). NaN wins, and ties share the slope evenly.
///
/// ```
/// use dualcast::{nn::Sliding, *};
///
/// let x = Array::new([1.0, 5.0, 4.0, 2.0], [4, 1]);
/// assert_eq!(nn::max_pool(&x, [2], &Sliding::default()).to_vec::<f64>()?, [5.0, 4.0]);
/// assert_eq!(nn::mean_pool(&x, [2], &Sliding::default()).to_vec::<f64>()?, [3.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn max_pool(x: &Array, sizes: impl AsRef<[usize]>, sliding: &Sliding) -> Array {
    named("max_pool", || {
        let least = match x.dtype()? {
            DType::I64 => Array::scalar(i64::MIN),
            DType::Bool => Array::scalar(false),
            _ => Array::scalar(f64::NEG_INFINITY),
        };
        Ok(patches(x, &ways(x, sizes.as_ref(), sliding)?, &least)?.max_axes(-2))
    })
}

/// [`max_pool`] for the mean. Padding does not count, so a window at an end has fewer terms.
#[track_caller]
pub fn mean_pool(x: &Array, sizes: impl AsRef<[usize]>, sliding: &Sliding) -> Array {
    named("mean_pool", || {
        let (ways, zero) = (ways(x, sizes.as_ref(), sliding)?, Array::scalar(0));
        let sums = patches(x, &ways, &zero)?.sum_axes(-2);
        let inside =
            Array::ones([parts(x, ways.len())?.1, &[1]].concat(), DType::I64, &x.device()?);
        Ok(sums / patches(&inside, &ways, &zero)?.sum_axes(-2))
    })
}

fn ways(x: &Array, sizes: &[usize], sliding: &Sliding) -> Result<Vec<Way>> {
    ensure!(sliding.groups == 1, Argument, "a pooling has no groups");
    sliding.ways(parts(x, sizes.len())?.1, sizes, true)
}

/// How [`resize`] reads between the old positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resampling {
    /// The one whose cell holds the new cell's centre: PyTorch's `nearest-exact`.
    Nearest,
    /// Linear along each axis. To shrink by more than half without aliasing, [`mean_pool`] first.
    Linear,
}

/// Stretches the 1 to 3 axes before the channels to these lengths. The outer edges of the first and
/// last cells stay in place, as with PyTorch's `align_corners=False`.
///
/// ```
/// use dualcast::{nn::Resampling, *};
///
/// let y = nn::resize(&Array::new([0.0, 4.0], [2, 1]), [4], Resampling::Linear);
/// assert_eq!(y.to_vec::<f64>()?, [0.0, 1.0, 3.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn resize(x: &Array, lengths: impl AsRef<[usize]>, resampling: Resampling) -> Array {
    named("resize", || {
        let (lengths, device) = (lengths.as_ref(), x.device()?);
        let ((batch, old, _), mut y) = (parts(x, lengths.len())?, x.clone());
        ensure!(!old.contains(&0), Shape, "the lengths {old:?} have nothing to stretch");
        for (at, (&old, &new)) in
            old.iter().zip(lengths).enumerate().filter(|(_, (old, new))| old != new)
        {
            // In these units, an old cell is 2·new wide, and all is exact.
            let (axis, width) = ((batch.len() + at) as isize, 2 * new);
            let centres = (Array::arange(new, DType::I64, &device) * 2 + 1) * old;
            if resampling == Resampling::Nearest {
                y = y.take(axis, centres.floor_divide(width));
                continue;
            }
            let position = (centres - new).clamp(0, (old - 1) * width);
            let (low, rest) = (position.floor_divide(width), position % width);
            let column: Vec<usize> = [new].into_iter().chain(vec![1; lengths.len() - at]).collect();
            let (share, high) = ((&rest / width).reshape(column), &low + rest.gt(0));
            let (below, above) = (y.take(axis, low), y.take(axis, high));
            y = share.eq(0.0).select(&below, (1.0 - &share) * &below + share * above);
        }
        Ok(y)
    })
}
