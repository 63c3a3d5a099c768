//! A tree's trained numbers as one real vector, and back.

use std::fmt;

use super::nesting::transform;
use super::tree::{Tree, refill, template};
use crate::array::Array;
use crate::device_id::DeviceId;
use crate::dtype::{DType, Type};
use crate::error::{Result, ensure};
use crate::graph::Meta;

/// The numbers of `tree` that get gradients, as one real vector, and the way back.
///
/// Leaves follow each other in order, each of them row-major. A complex number takes two places,
/// its real part and then its imaginary part, so a ravelled gradient is the vector's gradient.
/// Frozen, integer and `Bool` leaves take none, and come back as they are.
///
/// The vector has the precision in which the leaves meet, and lies on the first GPU that holds
/// one, if any does. Each leaf gets its own type and device back. Both ways are differentiable.
///
/// ```
/// use dualcast::*;
///
/// let tree = (Array::new([1.0, 2.0], [2]), Array::scalar(Complex64::new(3.0, 4.0)));
/// let (vector, unravel) = ravel(&tree)?;
/// assert_eq!(vector.to_vec::<f64>()?, [1.0, 2.0, 3.0, 4.0]);
/// let (_, z) = unravel.call(&(2.0 * vector))?;
/// assert_eq!(z.item::<Complex64>()?, Complex64::new(6.0, 8.0));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn ravel<T: Tree>(tree: &T) -> Result<(Array, Unravel<T>)> {
    transform("ravel", || flatten(tree))
}

/// [`ravel`] within another transform, which takes the blame for errors.
pub(super) fn flatten<T: Tree>(tree: &T) -> Result<(Array, Unravel<T>)> {
    let (mut places, mut pieces, mut len) = (Vec::new(), Vec::new(), 0);
    for (leaf, is_trained) in tree.leaves().into_iter().zip(tree.trained_leaves()) {
        let meta = leaf.meta()?.clone();
        if !is_trained {
            places.push(Place::Kept(leaf));
            continue;
        }
        let piece = match meta.dtype().is_complex() {
            true => Array::stack(&[leaf.re().flatten(), leaf.im().flatten()], 1).flatten(),
            false => leaf.flatten(),
        };
        let start = len;
        len += piece.size()?;
        places.push(Place::Within(start..len, meta));
        pieces.push(piece);
    }
    let mut whole =
        Meta { shape: [len][..].into(), ty: Type::weak(DType::F64), device: DeviceId::Cpu };
    for meta in pieces.iter().flat_map(Array::meta) {
        whole.ty = whole.ty.promote(meta.ty);
        if whole.device == DeviceId::Cpu {
            whole.device = meta.device;
        }
    }
    let vector = match &*pieces {
        [only] => only.clone(),
        _ => Array::joined(&whole, 0, pieces.iter().map(|piece| piece.converted_like(&whole))),
    };
    vector.node()?;
    Ok((vector, Unravel { template: template(tree), places, len }))
}

/// The way from a vector back to a tree, which [`ravel`] returns.
#[derive(Clone)]
pub struct Unravel<T> {
    template: T,
    places: Vec<Place>,
    len: usize,
}

/// Where a leaf comes from.
#[derive(Clone)]
enum Place {
    Kept(Array),
    Within(std::ops::Range<usize>, Meta),
}

impl<T: Tree> Unravel<T> {
    /// A tree like the ravelled one, with the numbers of `vector`.
    #[track_caller]
    pub fn call(&self, vector: &Array) -> Result<T> {
        transform("unravel", || {
            let (shape, dtype, len) = (vector.shape()?, vector.dtype()?, self.len);
            ensure!(shape == [len], Shape, "needs a vector of shape [{len}], but got {shape:?}");
            ensure!(!dtype.is_complex(), Type, "needs a real vector, but got {dtype}");
            let leaf = |place: &Place| match place {
                Place::Kept(leaf) => leaf.clone(),
                Place::Within(range, meta) => {
                    let mut numbers = vector.slice(range.clone());
                    if meta.dtype().is_complex() {
                        let pairs = numbers.reshaped(&[meta.count(), 2]);
                        numbers = pairs.slice((.., 0)).with_im(pairs.slice((.., 1)));
                    }
                    numbers.reshaped(&meta.shape).converted_like(meta)
                }
            };
            refill(&self.template, self.places.iter().map(leaf))
        })
    }

    /// Names the number at `position` of the vector, in a tree called `root`: `x.weight[1, 0].re`.
    pub(super) fn describe(&self, root: &str, position: usize) -> String {
        let mut text = root.to_owned();
        for (place, name) in self.places.iter().zip(self.template.leaf_names()) {
            let Place::Within(range, meta) = place else { continue };
            if !range.contains(&position) {
                continue;
            }
            if !name.is_empty() {
                text += &format!(".{name}");
            }
            let (offset, parts) = (position - range.start, meta.dtype().parts());
            if !meta.shape.is_empty() {
                let strides = crate::shape::row_major(&meta.shape);
                let along =
                    |(stride, len): (&isize, &usize)| offset / parts / *stride as usize % len;
                text +=
                    &format!("{:?}", Vec::from_iter(strides.iter().zip(&meta.shape).map(along)));
            }
            if parts == 2 {
                text += [".re", ".im"][offset % 2];
            }
        }
        text
    }
}

impl<T> fmt::Debug for Unravel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unravel").field("len", &self.len).finish_non_exhaustive()
    }
}
