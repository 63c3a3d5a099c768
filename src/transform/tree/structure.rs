//! A tree without its leaves: where they sit, and its fields that are not arrays.

use std::any::Any;
use std::fmt;

use smallvec::SmallVec;

use super::Tree;
use crate::array::Array;
use crate::error::{Result, ensure, error};
use crate::graph::Meta;

pub(crate) type Leaves = SmallVec<[Array; 4]>;

/// Is shown a tree's fields by [`Tree::visit`].
///
/// ```
/// use dualcast::*;
///
/// struct Layer {
///     weight: Array,
///     training: bool,
/// }
///
/// impl Tree for Layer {
///     fn visit(&self, visitor: &mut Visitor) {
///         visitor.field("weight", &self.weight);
///         visitor.constant(&self.training);
///     }
///
///     fn rebuild(&self, replace: &mut dyn FnMut(&Array) -> Array) -> Self {
///         Self { weight: self.weight.rebuild(replace), training: self.training }
///     }
/// }
///
/// assert_eq!(Layer { weight: Array::scalar(1.0), training: true }.leaf_names(), ["weight"]);
/// ```
pub struct Visitor {
    structure: Structure,
    leaves: Leaves,
    is_frozen: bool,
}

impl Visitor {
    /// A named field.
    pub fn field(&mut self, name: &'static str, tree: &impl Tree) {
        self.branch(Name::Field(name), tree);
    }

    /// A named field whose leaves are not trained: their gradients are zero.
    pub fn frozen(&mut self, name: &'static str, tree: &impl Tree) {
        self.freezing(|visitor| visitor.field(name, tree));
    }

    /// A member of a sequence.
    pub fn item(&mut self, index: usize, tree: &impl Tree) {
        self.branch(Name::Index(index), tree);
    }

    /// A member of a map.
    pub fn entry(&mut self, key: impl fmt::Display, tree: &impl Tree) {
        self.branch(Name::Key(key.to_string().into()), tree);
    }

    /// The variant of an enum, whose fields `visit` shows. Its name is part of their paths.
    pub fn variant(&mut self, name: &'static str, visit: impl FnOnce(&mut Self)) {
        self.within(Name::Field(name), visit);
    }

    /// A field that holds no array. [`compile`](crate::compile) traces anew when it changes.
    pub fn constant<T: Clone + PartialEq + Send + Sync + 'static>(&mut self, value: &T) {
        self.structure.0.push(Token::Constant(Box::new(value.clone())));
    }

    pub(super) fn leaf(&mut self, leaf: &Array) {
        self.structure.0.push(Token::Leaf { is_frozen: self.is_frozen });
        self.leaves.push(leaf.clone());
    }

    pub(super) fn freezing(&mut self, visit: impl FnOnce(&mut Self)) {
        let was_frozen = std::mem::replace(&mut self.is_frozen, true);
        visit(self);
        self.is_frozen = was_frozen;
    }

    fn branch(&mut self, name: Name, tree: &impl Tree) {
        self.within(name, |visitor| tree.visit(visitor));
    }

    fn within(&mut self, name: Name, visit: impl FnOnce(&mut Self)) {
        self.structure.0.push(Token::Enter(name));
        visit(self);
        self.structure.0.push(Token::Leave);
    }
}

impl fmt::Debug for Visitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Visitor").finish_non_exhaustive()
    }
}

#[derive(PartialEq)]
pub(crate) struct Structure(Vec<Token>);

#[derive(PartialEq)]
enum Token {
    Enter(Name),
    Leave,
    Leaf { is_frozen: bool },
    Constant(Box<dyn Constant>),
}

#[derive(PartialEq)]
enum Name {
    Field(&'static str),
    Index(usize),
    Key(Box<str>),
}

trait Constant: Any + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: PartialEq + Any + Send + Sync> Constant for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl PartialEq for dyn Constant {
    fn eq(&self, other: &Self) -> bool {
        self.equals(other)
    }
}

impl Structure {
    pub fn of(tree: &impl Tree) -> (Self, Leaves) {
        let mut visitor = Visitor {
            structure: Self(Vec::with_capacity(16)),
            leaves: Leaves::new(),
            is_frozen: false,
        };
        tree.visit(&mut visitor);
        (visitor.structure, visitor.leaves)
    }

    pub fn trained(&self, leaves: &[Array]) -> Vec<bool> {
        self.frozen()
            .zip(leaves)
            .map(|(is_frozen, leaf)| !is_frozen && leaf.dtype().is_ok_and(|dtype| dtype.is_float()))
            .collect()
    }

    pub fn frozen(&self) -> impl Iterator<Item = bool> {
        self.0.iter().filter_map(|token| match token {
            Token::Leaf { is_frozen } => Some(*is_frozen),
            _ => None,
        })
    }

    pub fn names(&self) -> Vec<String> {
        let (mut path, mut names) = (Vec::<String>::new(), Vec::new());
        for token in &self.0 {
            match token {
                Token::Enter(Name::Field(name)) => path.push((*name).into()),
                Token::Enter(Name::Index(index)) => path.push(index.to_string()),
                Token::Enter(Name::Key(key)) => path.push(key.to_string()),
                Token::Leave => _ = path.pop(),
                Token::Leaf { .. } => names.push(path.join(".")),
                Token::Constant(_) => {}
            }
        }
        names
    }

    /// Checks that `other` has its leaves in the same places. Constants may differ.
    pub fn expect(&self, other: &Self) -> Result<()> {
        if self == other {
            return Ok(());
        }
        let (ours, theirs) = (self.names(), other.names());
        let place = ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
        Err(match (ours.get(place), theirs.get(place)) {
            (None, None) => return Ok(()),
            (Some(expected), Some(found)) => {
                error!(Structure, "expected the leaf `{expected}`, but found `{found}`")
            }
            (Some(expected), None) => error!(Structure, "the leaf `{expected}` is missing"),
            (None, Some(found)) => error!(Structure, "the leaf `{found}` is not expected"),
        })
    }

    /// The leaves of `tree`, which holds a tangent or cotangent (`what`) for each of the leaves
    /// that `metas` describe, converted to their types. Those of integers and masks are dropped.
    pub fn conform(
        &self,
        metas: &[Meta],
        tree: &impl Tree,
        what: &str,
    ) -> Result<Vec<Option<Array>>> {
        let (structure, leaves) = Self::of(tree);
        self.expect(&structure)?;
        let conform = |(index, (leaf, expected)): (usize, (&Array, &Meta))| {
            let found = leaf.meta()?;
            if !expected.dtype().is_float() {
                return Ok(None);
            }
            let it = || match &*self.names()[index] {
                "" => format!("the {what}"),
                name => format!("the {what} of `{name}`"),
            };
            let (shape, dtype, device) = (&expected.shape, expected.dtype(), expected.device);
            ensure!(
                found.shape == *shape,
                Shape,
                "{} has shape {:?}, but needs {shape:?}",
                it(),
                found.shape
            );
            let is_real_enough = dtype.is_complex() || !found.dtype().is_complex();
            ensure!(is_real_enough, Type, "{} is {}, but needs to be {dtype}", it(), found.dtype());
            let is_there = found.device == device || found.is_number();
            ensure!(
                is_there,
                Device,
                "{} is on {}, but needs to be on {device}",
                it(),
                found.device
            );
            Ok(Some(leaf.converted_like(expected)))
        };
        leaves.iter().zip(metas).enumerate().map(conform).collect()
    }
}
