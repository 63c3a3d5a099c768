//! A model as optimisers see it: a list of real arrays, from its trained leaves.

use crate::error::ensure;
use crate::{Array, Result, Tree};

/// Each trained leaf under its name. A complex one gives its two parts, as `name.re` and `name.im`.
pub(super) fn real_parts(model: &impl Tree) -> Result<Vec<(String, Array)>> {
    let mut parts = Vec::new();
    let leaves = model.leaf_names().into_iter().zip(model.leaves());
    for ((name, leaf), is_trained) in leaves.zip(model.trained_leaves()) {
        match (is_trained, leaf.dtype()?.is_complex()) {
            (false, _) => {}
            (true, false) => parts.push((name, leaf)),
            (true, true) => {
                parts.extend([(name.clone() + ".re", leaf.re()), (name + ".im", leaf.im())])
            }
        }
    }
    Ok(parts)
}

/// `gradient` with the types and devices of `model`, whose structure and shapes it must have.
#[track_caller]
pub(super) fn fitted<M: Tree>(gradient: &M, model: &M) -> Result<M> {
    let gradient = model.zip_leaves(gradient, |leaf, part| part.convert_like(leaf))?;
    let pairs = model.leaves().into_iter().zip(gradient.leaves());
    for (name, (leaf, part)) in model.leaf_names().iter().zip(pairs) {
        let (needed, found) = (leaf.shape()?, part.shape()?);
        ensure!(
            found == needed,
            Shape,
            "the parameter `{name}` has shape {needed:?}, but its gradient {found:?}"
        );
    }
    Ok(gradient)
}

/// `model` with new [`real_parts`]. Each leaf keeps its type and device.
pub(super) fn with_real_parts<M: Tree>(model: &M, parts: Vec<Array>) -> Result<M> {
    let (mut parts, mut leaves) = (parts.into_iter(), model.leaves());
    let mut next = || parts.next().expect("there is a new part for each old one");
    for (leaf, _) in leaves.iter_mut().zip(model.trained_leaves()).filter(|pair| pair.1) {
        let new = if leaf.dtype()?.is_complex() { next().with_im(next()) } else { next() };
        *leaf = new.convert_like(leaf);
    }
    model.with_leaves(leaves)
}
