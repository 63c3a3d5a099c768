//! Finds the strides and edges that the loads of a stencil have in common.
//!
//! The compiler cannot know that two arguments are equal. Where each load reads the first one's, it
//! computes their offset once, and tests each edge once.

use smallvec::SmallVec;

use super::operands::{InputKind, Operands};
use crate::plan::{Kernel, Layout};

/// For each number of a layout in kernels/domain.cuh: the input that has it first, and its place there.
pub(super) type Aliases = SmallVec<[(usize, usize); 8]>;

/// One for each input. It is empty unless the input shares a number with an earlier one.
pub(super) fn aliases(kernel: &Kernel, operands: &Operands) -> Vec<Aliases> {
    let layouts: Vec<Option<&Layout>> = (operands.inputs.iter())
        .map(|input| match input.kind {
            InputKind::Load { .. } | InputKind::Inside { .. } => {
                kernel.sources[input.fields[0]].layout()
            }
            _ => None,
        })
        .collect();
    let (rank, all) =
        (kernel.dims.len(), || (0..).zip(&layouts).filter_map(|(at, own)| Some((at, (*own)?))));
    let is_stencil = all().any(|(_, layout)| !layout.edges.is_empty());
    let of = |(input, own): (usize, &Option<&Layout>)| {
        let own = own.filter(|_| is_stencil)?;
        let first = all().find(|(_, other)| other.strides == own.strides)?.0;
        let mut aliases: Aliases = (0..rank).map(|axis| (first, axis)).collect();
        for edge in &own.edges {
            let place = |(at, other): (usize, &Layout)| {
                Some((at, other.edges.iter().position(|x| x == edge)?))
            };
            let (first, number) = all().find_map(place)?;
            aliases.extend([0, 1].map(|part| (first, rank + 2 * number + part)));
        }
        aliases.iter().any(|alias| alias.0 != input).then_some(aliases)
    };
    layouts.iter().enumerate().map(|each| of(each).unwrap_or_default()).collect()
}
