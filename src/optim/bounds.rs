//! A box around a tree's trained numbers.

use crate::error::ensure;
use crate::{Array, ErrorKind, Result, Tree, ravel};

/// The names and leaves of the lower and the upper tree.
#[derive(Clone, Debug)]
pub(super) struct Bounds([(Vec<String>, Vec<Array>); 2]);

/// The same as vectors, for one model.
pub(super) struct Limits {
    pub lower: Array,
    pub upper: Array,
    pub are_ordered: Array,
}

impl Bounds {
    pub fn new<M: Tree>(lower: &M, upper: &M) -> Self {
        Self([lower, upper].map(|tree| (tree.leaf_names(), tree.leaves())))
    }

    /// If the bounds can be read, it is an error that they cross.
    pub fn around<M: Tree>(&self, model: &M) -> Result<Limits> {
        let names = model.leaf_names();
        let [lower, upper] = self.0.each_ref().map(|(given, leaves)| {
            ensure!(
                *given == names,
                Structure,
                "the bounds have the leaves {given:?}, but the start {names:?}"
            );
            let fitted = |(bound, leaf): (&Array, Array)| {
                Ok(bound.convert_like(&leaf).broadcast_to(leaf.shape()?))
            };
            let leaves =
                leaves.iter().zip(model.leaves()).map(fitted).collect::<Result<Vec<_>>>()?;
            Ok(ravel(&model.with_leaves(leaves)?)?.0)
        });
        let (lower, upper) = (lower?, upper?);
        let is_ordered = lower.le(&upper) & lower.lt(f64::INFINITY) & upper.gt(f64::NEG_INFINITY);
        let are_ordered = is_ordered.all();
        match are_ordered.item::<bool>() {
            Err(error) if error.kind() == ErrorKind::Tracing => {}
            Ok(false) => {
                let at = (!is_ordered).argmax(0).item::<i64>()?;
                let [low, high] = [&lower, &upper]
                    .map(|side| side.stop_gradient().slice(at as usize).item::<f64>());
                let (low, high) = (low?, high?);
                ensure!(
                    false,
                    Argument,
                    "the bounds of number {at} leave it no room: {low} to {high}"
                );
            }
            read => drop(read?),
        }
        Ok(Limits { lower, upper, are_ordered })
    }
}

impl Limits {
    pub fn clamp(&self, x: &Array) -> Array {
        x.clamp(&self.lower, &self.upper)
    }

    /// Where moving along `direction` would leave the box at once.
    pub fn blocks(&self, x: &Array, direction: &Array) -> Array {
        x.le(&self.lower) & direction.le(0.0) | x.ge(&self.upper) & direction.ge(0.0)
    }
}
