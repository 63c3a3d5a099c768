//! Trees: the arguments and results of transforms.

mod containers;
mod key;
mod structure;

pub use containers::Frozen;
/// Makes a struct or an enum a [`Tree`](trait@Tree), whose leaves are named after its fields.
///
/// Each field must be a tree, unless it is constant:
///
/// | attribute | for | effect |
/// | --- | --- | --- |
/// | `#[tree(frozen)]` | arrays that are not trained | Their gradients are zero, and optimisers leave them alone. They are still moved and saved. |
/// | `#[tree(rename = "name")]` | a field that files know by another name | It has that name in the paths of its leaves. |
/// | `#[tree(constant)]` | a `Clone + PartialEq` value without arrays | It is copied as it is. [`compile`](crate::compile) traces anew when it changes, as it does for an enum's variant. |
///
/// ```
/// use dualcast::*;
///
/// #[derive(Tree)]
/// struct Power {
///     scale: Array,
///     #[tree(frozen)]
///     base: Array,
///     #[tree(constant)]
///     exponent: i32,
/// }
///
/// let power = Power { scale: Array::scalar(5.0), base: Array::scalar(2.0), exponent: 3 };
/// let slopes = grad(|p| &p.scale * p.base.powi(p.exponent), &power)?;
/// assert_eq!((slopes.scale.item::<f64>()?, slopes.base.item::<f64>()?), (8.0, 0.0));
/// assert_eq!(power.leaf_names(), ["scale", "base"]);
/// # Ok::<(), Error>(())
/// ```
///
/// No field is skipped silently. A number must be marked constant, or be a 0-d array:
///
/// ```compile_fail,E0277
/// #[derive(dualcast::Tree)]
/// struct Decay {
///     rate: f64,
/// }
/// ```
///
/// Nor is a misspelt attribute ignored:
///
/// ```compile_fail
/// #[derive(dualcast::Tree)]
/// struct Table(#[tree(freeze)] dualcast::Array);
/// ```
pub use dualcast_derive::Tree;
pub(super) use structure::Structure;
pub use structure::Visitor;

use crate::array::Array;
use crate::backend::Device;
use crate::error::{Result, during, ensure};
use crate::graph::{Meta, Node};

/// A value that holds arrays, its *leaves*.
///
/// An [`Array`] is a tree, and so are tuples, `[T; N]`, `Vec`, `Option`, `Box` and maps of trees.
/// `#[derive(Tree)]` makes your own type one.
///
/// ```
/// use dualcast::*;
///
/// let model = (Array::scalar(1.0), vec![Array::scalar(2.0), Array::scalar(3.0)]);
/// let slopes = grad(|(a, rest)| a * &rest[0] + &rest[1], &model)?;
/// let stepped = model.zip_leaves(&slopes, |weight, slope| weight - 0.5 * slope)?;
/// assert_eq!(stepped.1[0].item::<f64>()?, 1.5);
/// assert_eq!(model.leaf_names(), ["0", "1.0", "1.1"]);
/// # Ok::<(), Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tree of arrays",
    note = "put `#[derive(Tree)]` on a type of your own, and `#[tree(constant)]` on a field without arrays",
    note = "a number that varies, or needs a gradient, travels as `Array::scalar(number)`"
)]
pub trait Tree: Sized {
    /// Shows each field to `visitor`, always in the same order.
    fn visit(&self, visitor: &mut Visitor);

    /// A copy in which each leaf is replaced, in the order of [`visit`](Self::visit).
    fn rebuild(&self, replace: &mut dyn FnMut(&Array) -> Array) -> Self;

    /// The leaves, in order.
    fn leaves(&self) -> Vec<Array> {
        Structure::of(self).1.into_vec()
    }

    /// The path to each leaf, such as `layers.0.weight`.
    fn leaf_names(&self) -> Vec<String> {
        Structure::of(self).0.names()
    }

    /// For each leaf, whether it gets a gradient: it holds floats, and is not frozen.
    fn trained_leaves(&self) -> Vec<bool> {
        let (structure, leaves) = Structure::of(self);
        structure.trained(&leaves)
    }

    /// A copy with these leaves, in order.
    #[track_caller]
    fn with_leaves(&self, leaves: impl IntoIterator<Item = Array>) -> Result<Self> {
        let leaves: Vec<Array> = leaves.into_iter().collect();
        let (given, needed) = (leaves.len(), self.leaves().len());
        during("with_leaves", || {
            ensure!(
                given == needed,
                Structure,
                "the tree has {needed} leaves, but {given} were given"
            );
            refill(self, leaves)
        })
    }

    /// A copy with `f` applied to each leaf.
    #[must_use]
    fn map_leaves(&self, mut f: impl FnMut(&Array) -> Array) -> Self {
        self.rebuild(&mut f)
    }

    /// A copy with `f` applied to each [trained](Self::trained_leaves) leaf.
    #[must_use]
    fn map_trained(&self, mut f: impl FnMut(&Array) -> Array) -> Self {
        let mut flags = self.trained_leaves().into_iter();
        self.map_leaves(|leaf| if flags.next() == Some(true) { f(leaf) } else { leaf.clone() })
    }

    /// A copy with `f` applied to each leaf's [name](Self::leaf_names) and the leaf.
    #[must_use]
    fn map_named(&self, mut f: impl FnMut(&str, &Array) -> Array) -> Self {
        let mut names = self.leaf_names().into_iter();
        self.map_leaves(|leaf| f(&names.next().unwrap_or_default(), leaf))
    }

    /// A copy with `f` applied to each leaf and its counterpart in a tree of the same structure.
    #[track_caller]
    fn zip_leaves(&self, other: &Self, mut f: impl FnMut(&Array, &Array) -> Array) -> Result<Self> {
        let ((structure, leaves), (other, others)) = (Structure::of(self), Structure::of(other));
        during("zip_leaves", || structure.expect(&other))?;
        refill(self, leaves.iter().zip(&others).map(|(leaf, other)| f(leaf, other)))
    }

    /// A copy with every leaf on `device`.
    #[must_use]
    fn to(&self, device: &Device) -> Self {
        self.map_leaves(|leaf| leaf.to(device))
    }
}

/// What a transformed closure may return: a [`Tree`], or a `Result` of one. The trait is sealed.
pub trait IntoTree: sealed::Sealed {
    /// The tree.
    type Tree: Tree;

    /// The tree, or the closure's error.
    fn into_tree(self) -> Result<Self::Tree>;
}

impl<T: Tree> IntoTree for T {
    type Tree = T;

    fn into_tree(self) -> Result<T> {
        Ok(self)
    }
}

impl<T: Tree> IntoTree for Result<T> {
    type Tree = T;

    fn into_tree(self) -> Result<T> {
        self
    }
}

mod sealed {
    pub trait Sealed {}

    impl<T: super::Tree> Sealed for T {}
    impl<T: super::Tree> Sealed for super::Result<T> {}
}

/// A copy of `tree` with these leaves, one for each that it has.
pub(super) fn refill<T: Tree>(tree: &T, leaves: impl IntoIterator<Item = Array>) -> Result<T> {
    let (mut leaves, mut is_short) = (leaves.into_iter(), false);
    let tree = tree.rebuild(&mut |old| {
        leaves.next().unwrap_or_else(|| {
            is_short = true;
            old.clone()
        })
    });
    ensure!(
        !is_short && leaves.next().is_none(),
        Structure,
        "visit and rebuild of {} disagree on its number of leaves",
        std::any::type_name::<T>()
    );
    Ok(tree)
}

/// A copy of `tree` that serves to [`refill`], and keeps no memory alive.
pub(super) fn template<T: Tree>(tree: &T) -> T {
    tree.map_leaves(Array::unneeded)
}

/// The nodes of `leaves`, or the first error among them.
pub(super) fn nodes(leaves: &[Array]) -> Result<Vec<Node>> {
    leaves.iter().map(|leaf| leaf.node().cloned()).collect()
}

pub(super) fn metas(leaves: &[Array]) -> Result<Vec<Meta>> {
    leaves.iter().map(|leaf| leaf.meta().cloned()).collect()
}
