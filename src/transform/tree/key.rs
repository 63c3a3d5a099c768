//! A random key as a tree.

use super::{Tree, Visitor};
use crate::array::Array;
use crate::ops::Key;

/// Its one leaf is `I64`, so it is never trained.
impl Tree for Key {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.leaf(&self.0);
    }

    fn rebuild(&self, replace: &mut dyn FnMut(&Array) -> Array) -> Self {
        Self(replace(&self.0))
    }
}
