//! Arrays and the standard containers as trees.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::hash::{BuildHasher, Hash};

use super::{Tree, Visitor};
use crate::array::Array;

type Replace<'a> = &'a mut dyn FnMut(&Array) -> Array;

/// Marks a tree's leaves as not trained: their gradients are zero, and optimisers leave them alone.
///
/// ```
/// use dualcast::*;
///
/// let pair = (Array::scalar(2.0), Frozen(Array::scalar(3.0)));
/// let (da, Frozen(db)) = grad(|(a, Frozen(b))| a * b, &pair)?;
/// assert_eq!((da.item::<f64>()?, db.item::<f64>()?), (3.0, 0.0));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Frozen<T>(pub T);

impl<T: Tree> Tree for Frozen<T> {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.freezing(|visitor| self.0.visit(visitor));
    }

    fn rebuild(&self, replace: Replace<'_>) -> Self {
        Self(self.0.rebuild(replace))
    }
}

impl Tree for Array {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.leaf(self);
    }

    fn rebuild(&self, replace: Replace<'_>) -> Self {
        replace(self)
    }
}

impl<T: Tree> Tree for Box<T> {
    fn visit(&self, visitor: &mut Visitor) {
        T::visit(self, visitor);
    }

    fn rebuild(&self, replace: Replace<'_>) -> Self {
        Self::new(T::rebuild(self, replace))
    }
}

impl<T: Tree> Tree for Option<T> {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.constant(&self.is_some());
        self.iter().for_each(|tree| tree.visit(visitor));
    }

    fn rebuild(&self, replace: Replace<'_>) -> Self {
        self.as_ref().map(|tree| tree.rebuild(replace))
    }
}

impl<T: Tree> Tree for Vec<T> {
    fn visit(&self, visitor: &mut Visitor) {
        self.iter().enumerate().for_each(|(index, tree)| visitor.item(index, tree));
    }

    fn rebuild(&self, replace: Replace<'_>) -> Self {
        self.iter().map(|tree| tree.rebuild(replace)).collect()
    }
}

impl<T: Tree, const N: usize> Tree for [T; N] {
    fn visit(&self, visitor: &mut Visitor) {
        self.iter().enumerate().for_each(|(index, tree)| visitor.item(index, tree));
    }

    fn rebuild(&self, replace: Replace<'_>) -> Self {
        self.each_ref().map(|tree| tree.rebuild(replace))
    }
}

impl<K: Clone + Ord + Display, T: Tree> Tree for BTreeMap<K, T> {
    fn visit(&self, visitor: &mut Visitor) {
        self.iter().for_each(|(key, tree)| visitor.entry(key, tree));
    }

    fn rebuild(&self, replace: Replace<'_>) -> Self {
        self.iter().map(|(key, tree)| (key.clone(), tree.rebuild(replace))).collect()
    }
}

/// Its leaves come in the order of their keys.
impl<K: Clone + Ord + Hash + Display, T: Tree, S: BuildHasher + Default> Tree for HashMap<K, T, S> {
    fn visit(&self, visitor: &mut Visitor) {
        BTreeMap::from_iter(self).into_iter().for_each(|(key, tree)| visitor.entry(key, tree));
    }

    fn rebuild(&self, replace: Replace<'_>) -> Self {
        BTreeMap::from_iter(self)
            .into_iter()
            .map(|(key, tree)| (key.clone(), tree.rebuild(replace)))
            .collect()
    }
}

impl Tree for () {
    fn visit(&self, _: &mut Visitor) {}

    fn rebuild(&self, _: Replace<'_>) -> Self {}
}

/// Implements `Tree` for the tuple of the members in brackets, and for each longer one.
macro_rules! tuples {
    ([$($name:ident $index:tt)+] $($next:ident $next_index:tt $($rest:tt)*)?) => {
        impl<$($name: Tree),+> Tree for ($($name,)+) {
            fn visit(&self, visitor: &mut Visitor) {
                $(visitor.item($index, &self.$index);)+
            }

            fn rebuild(&self, replace: Replace<'_>) -> Self {
                ($(self.$index.rebuild(replace),)+)
            }
        }
        tuples!(@longer [$($name $index)+] $($next $next_index $($rest)*)?);
    };
    (@longer [$($done:tt)+]) => {};
    (@longer [$($done:tt)+] $next:ident $index:tt $($rest:tt)*) => {
        tuples!([$($done)+ $next $index] $($rest)*);
    };
}
tuples!([A 0] B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
