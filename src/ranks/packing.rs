//! Packs the leaves of a tree into few messages, and names what they hold.

use super::World;
use crate::backend::ranks::Pattern;
use crate::error::Site;
use crate::transform::Collective;
use crate::{Array, Result, Tree};

/// A leaf of this many bytes is summed alone, which spares it two copies.
const LARGE: usize = 1 << 20;

/// What goes to a rank, or comes from it: one item for each leaf.
pub(super) type Parcel<T> = (usize, Vec<T>);

/// As in "a sum of `bias` [3] F32, `weight` [2, 3] F32", with shapes that all ranks know.
pub(super) fn label(what: &str, x: &impl Tree, shapes: &[Vec<usize>]) -> Result<String> {
    let leaf = |((name, leaf), shape): ((String, Array), &Vec<usize>)| {
        let name = if name.is_empty() { name } else { format!("`{name}` ") };
        Ok(format!("{name}{shape:?} {}", leaf.dtype()?))
    };
    let leaves = x.leaf_names().into_iter().zip(x.leaves()).zip(shapes).map(leaf);
    Ok(format!("{what} of {}", leaves.collect::<Result<Vec<_>>>()?.join(", ")))
}

/// The numbers of the leaves that have one type and device, but for those that go `alone`.
fn groups(leaves: &[Array], alone: impl Fn(&Array) -> bool) -> Result<Vec<Vec<usize>>> {
    let mut groups = Vec::<(_, Vec<usize>)>::new();
    for (at, leaf) in leaves.iter().enumerate() {
        let key = (leaf.dtype()?, leaf.device()?, alone(leaf).then_some(at));
        match groups.iter_mut().find(|group| group.0 == key) {
            Some(group) => group.1.push(at),
            None => groups.push((key, vec![at])),
        }
    }
    Ok(groups.into_iter().map(|group| group.1).collect())
}

impl World {
    /// Exchanges `pieces` as one vector, and cuts the result to `shapes`.
    fn exchanged(
        self,
        label: &str,
        pattern: Pattern,
        pieces: &[Array],
        shapes: &[&[usize]],
    ) -> Result<Vec<Array>> {
        let collective = Collective {
            ranks: self.0,
            pattern,
            label: label.into(),
            site: Site::here("collective"),
        };
        let all =
            collective.of(&Array::concat(&Vec::from_iter(pieces.iter().map(Array::flatten)), 0))?;
        let parts =
            all.split_lengths(0, Vec::from_iter(shapes.iter().map(|own| own.iter().product())))?;
        Ok(parts.iter().zip(shapes).map(|(part, shape)| part.reshape(*shape)).collect())
    }

    pub(super) fn summed<T: Tree>(self, what: &str, x: &T) -> Result<T> {
        let mut leaves = x.leaves();
        let shapes =
            leaves.iter().map(|leaf| Ok(leaf.shape()?.to_vec())).collect::<Result<Vec<_>>>()?;
        let is_large = |leaf: &Array| leaf.meta().is_ok_and(|meta| meta.bytes() >= LARGE);
        let label = label(what, x, &shapes)?;
        for group in groups(&leaves, is_large)?.iter().filter(|_| self.size() > 1) {
            let (pieces, shapes): (Vec<_>, Vec<_>) =
                group.iter().map(|&at| (leaves[at].clone(), &shapes[at][..])).unzip();
            let sums = self.exchanged(&label, Pattern::Sum, &pieces, &shapes)?;
            for (&at, sum) in group.iter().zip(sums) {
                leaves[at] = sum.retyped(leaves[at].meta()?.ty);
            }
        }
        x.with_leaves(leaves)
    }

    /// For each leaf, the pieces that arrive with the shapes in `receives`. Neither list is empty.
    pub(super) fn routed(
        self,
        label: &str,
        sends: &[Parcel<Array>],
        receives: &[Parcel<Vec<usize>>],
    ) -> Result<Vec<Vec<Array>>> {
        let leaves = &sends[0].1;
        let mut arrived = vec![Vec::new(); leaves.len()];
        if self.size() == 1 {
            let own = sends.iter().flat_map(|(_, pieces)| pieces.iter().enumerate());
            own.for_each(|(at, piece)| arrived[at].push(piece.clone()));
            return Ok(arrived);
        }
        for group in groups(leaves, |_| false)? {
            let pieces = Vec::from_iter(
                sends.iter().flat_map(|own| group.iter().map(|&at| own.1[at].clone())),
            );
            let shapes = Vec::from_iter(
                receives.iter().flat_map(|own| group.iter().map(|&at| &own.1[at][..])),
            );
            let sent = |own: &Parcel<Array>| {
                Ok((own.0, group.iter().map(|&at| own.1[at].size()).sum::<Result<usize>>()?))
            };
            let due = |own: &Parcel<Vec<usize>>| {
                (own.0, group.iter().map(|&at| own.1[at].iter().product::<usize>()).sum())
            };
            let pattern = Pattern::Route {
                sends: sends.iter().map(sent).collect::<Result<_>>()?,
                receives: receives.iter().map(due).collect(),
            };
            let parts = self.exchanged(label, pattern, &pieces, &shapes)?;
            for (&at, part) in group.iter().cycle().zip(parts) {
                arrived[at].push(part.retyped(leaves[at].meta()?.ty));
            }
        }
        Ok(arrived)
    }
}
