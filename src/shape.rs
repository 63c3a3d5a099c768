//! Shapes, strides and axes.

use smallvec::{SmallVec, smallvec};

use crate::dtype::DType;
use crate::error::{Result, ensure};

/// The most axes that an array can have. It keeps a kernel's strides within its 4 KiB of arguments.
pub(crate) const MAX_RANK: usize = 12;

pub(crate) type Shape = SmallVec<[usize; 4]>;

/// Steps between neighbours along each axis, in elements. Zero repeats, and negative runs backwards.
pub(crate) type Strides = SmallVec<[isize; 4]>;

pub(crate) fn count(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// Refuses a shape that has too many axes, or whose size in bytes overflows.
pub(crate) fn check(shape: &[usize], dtype: DType) -> Result<()> {
    let rank = shape.len();
    ensure!(rank <= MAX_RANK, Limit, "an array has at most {MAX_RANK} axes, but this has {rank}");
    // An empty axis counts as 1, so that every partial product, and so every stride, fits too.
    let bytes = shape.iter().try_fold(dtype.size(), |bytes, &n| bytes.checked_mul(n.max(1)));
    let fits = bytes.is_some_and(|bytes| bytes < isize::MAX as usize / 16);
    ensure!(fits, Limit, "shape {shape:?} of {dtype} is too large to address");
    Ok(())
}

/// The strides of a row-major array.
pub(crate) fn row_major(shape: &[usize]) -> Strides {
    let mut strides: Strides = smallvec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis] as isize;
    }
    strides
}

/// The shape that two shapes broadcast to, by NumPy's rule.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from_slice(long);
    for (n, &m) in shape.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(
            *n == m || *n == 1 || m == 1,
            Shape,
            "shapes {a:?} and {b:?} do not broadcast: counted from the right, lengths must be equal or 1"
        );
        if *n == 1 {
            *n = m;
        }
    }
    Ok(shape)
}

/// A position in `0..len`, from one that may count from the end.
pub(crate) fn wrap(position: isize, len: usize) -> Option<usize> {
    let wrapped = if position < 0 { len.checked_add_signed(position)? } else { position as usize };
    (wrapped < len).then_some(wrapped)
}

/// An axis of `shape`, from one that may count from the end.
pub(crate) fn axis(axis: isize, shape: &[usize]) -> Result<usize> {
    wrap(axis, shape.len()).ok_or_else(|| {
        crate::error::error!(Axis, "axis {axis} is out of range for shape {shape:?}")
    })
}

/// Distinct axes of `shape`, in the order given.
pub(crate) fn axes(axes: &[isize], shape: &[usize]) -> Result<Shape> {
    let mut resolved = Shape::new();
    for &given in axes {
        let next = axis(given, shape)?;
        ensure!(!resolved.contains(&next), Axis, "axes {axes:?} name axis {next} twice");
        resolved.push(next);
    }
    Ok(resolved)
}

/// The permutation that undoes this one.
pub(crate) fn inverse(order: &[usize]) -> Shape {
    let mut places: Shape = smallvec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &axis)| places[axis] = place);
    places
}

/// Whether an array of this shape is so much larger than `part` of its elements that work on those
/// should spare the rest, even at the price of a launch.
pub(crate) fn dwarfs(shape: &[usize], part: usize) -> bool {
    const MIN_COUNT: usize = 1 << 12;
    const MIN_RATIO: usize = 8;
    count(shape) >= MIN_COUNT.max(part.saturating_mul(MIN_RATIO))
}

/// Part number `part` of `0..items`, cut evenly into `parts`. The first ones are the larger.
#[inline]
pub(crate) fn share(items: usize, parts: usize, part: usize) -> std::ops::Range<usize> {
    let (size, larger) = (items / parts, items % parts);
    let start = |part: usize| part * size + part.min(larger);
    start(part)..start(part + 1)
}
