//! Pushes tangents along a tape, and pulls cotangents back. `None` stands for zero throughout.

use super::cotangent::Cotangent;
use super::tape::{Ends, Entry, Mode, Tape};
use super::vmap::map_batch;
use super::{checkpoint, custom};
use crate::array::Array;
use crate::error::{Error, Result, error};
use crate::graph::{Meta, Primitive};
use crate::ops::elementwise::{self, rules::Sweep};
use crate::ops::rules::rules;

pub(super) type Slopes = Vec<Option<Array>>;

/// Forward mode pushes at most this many tangents, of at most this many elements in all, at once.
const MAX_DIRECTIONS: usize = 256;
const MAX_BASIS_ELEMENTS: usize = 1 << 24;

impl Ends {
    /// Arrays with exactly these shapes, types and devices.
    pub fn fill(&self, slopes: Slopes) -> Vec<Array> {
        let fill = |(slope, meta): (Option<Array>, &Meta)| {
            slope.map_or_else(|| Array::filled(meta, 0.0), |slope| slope.retyped(meta.ty))
        };
        slopes.into_iter().zip(&self.metas).map(fill).collect()
    }

    fn pair(&self, slopes: Slopes) -> impl Iterator<Item = (usize, Array)> {
        self.values.iter().zip(slopes).filter_map(|(&value, slope)| value.zip(slope))
    }
}

impl Tape {
    /// The results' tangents, from the arguments'.
    pub fn push(&self, tangents: Slopes) -> Result<Slopes> {
        let mut uses = vec![0_usize; self.values];
        let sources = self.entries.iter().flat_map(|entry| &entry.sources);
        sources.chain(&self.results.values).flatten().for_each(|&value| uses[value] += 1);
        let mut known: Slopes = vec![None; self.values];
        self.arguments.pair(tangents).for_each(|(value, tangent)| known[value] = Some(tangent));
        // A tangent that is still held when its work runs would be kept in memory.
        let mut consume = |known: &mut Slopes, value: usize| {
            uses[value] -= 1;
            if uses[value] == 0 { known[value].take() } else { known[value].clone() }
        };
        for entry in &self.entries {
            let tangents: Slopes =
                entry.sources.iter().map(|&source| consume(&mut known, source?)).collect();
            if tangents.iter().any(Option::is_some) {
                let results = self.tangents(entry, tangents)?;
                entry
                    .targets
                    .iter()
                    .zip(results)
                    .for_each(|(&value, tangent)| known[value] = tangent);
            }
        }
        Ok(self.results.values.iter().map(|&value| consume(&mut known, value?)).collect())
    }

    /// The arguments' cotangents, from the results'.
    pub fn pull(&self, cotangents: Slopes) -> Result<Slopes> {
        if self.mode == Mode::Forward {
            return self.pull_by_tangents(&cotangents);
        }
        let mut sums: Vec<Cotangent> = (0..self.values).map(|_| Cotangent::default()).collect();
        self.results.pair(cotangents).for_each(|(value, cotangent)| sums[value].add(cotangent));
        for entry in self.entries.iter().rev() {
            let cotangents: Slopes =
                entry.targets.iter().map(|&value| sums[value].take()).collect();
            match (&entry.call.primitive, &*entry.sources, &*cotangents) {
                _ if cotangents.iter().all(Option::is_none) => {}
                (Primitive::Slice(region), &[Some(value)], [Some(piece)]) => {
                    sums[value].add_piece(entry.call.operand_meta(0), region, piece.clone());
                }
                _ => {
                    let terms = entry.sources.iter().zip(self.adjoints(entry, cotangents)?);
                    terms
                        .filter_map(|(&source, term)| source.zip(term))
                        .for_each(|(value, term)| sums[value].add(term));
                }
            }
        }
        Ok(self.arguments.values.iter().map(|&value| sums[value?].take()).collect())
    }

    fn tangents(&self, Entry { call, .. }: &Entry, tangents: Slopes) -> Result<Slopes> {
        match (&call.primitive, rules(&call.primitive)) {
            (_, Some(rules)) => Ok(vec![Some(rules.tangent(call, &tangents))]),
            (Primitive::Broadcast(program), _) => {
                elementwise::rules::tangents(program, call, &tangents)
            }
            (Primitive::Barrier, _) => Ok(tangents),
            (Primitive::Checkpoint(body), _) => {
                checkpoint::tangents(self.mode, body, call, tangents)
            }
            (Primitive::Custom(rules), _) => custom::tangents(rules, call, tangents),
            _ => Err(missing_rule()),
        }
    }

    fn adjoints(&self, entry: &Entry, cotangents: Slopes) -> Result<Slopes> {
        let call = &entry.call;
        match (&call.primitive, rules(&call.primitive)) {
            (_, Some(rules)) => {
                let term = |(operand, source): (usize, &Option<usize>)| {
                    Some(rules.adjoint(call, operand, source.and(cotangents[0].as_ref())?))
                };
                Ok(entry.sources.iter().enumerate().map(term).collect())
            }
            (Primitive::Broadcast(program), _) => {
                let sweep = if self.mode == Mode::Reverse { Sweep::Reverse } else { Sweep::Duals };
                elementwise::rules::adjoints(program, call, &entry.active(), &cotangents, sweep)
            }
            (Primitive::Barrier, _) => Ok(cotangents),
            (Primitive::Checkpoint(body), _) => {
                checkpoint::adjoints(self.mode, body, call, &entry.active(), cotangents)
            }
            (Primitive::Custom(rules), _) => custom::adjoints(rules, call, cotangents),
            _ => Err(missing_rule()),
        }
    }

    /// Each element of an argument's cotangent is ⟨cotangents, the tangents of its basis vector⟩.
    fn pull_by_tangents(&self, cotangents: &Slopes) -> Result<Slopes> {
        let slope = |argument: usize, direction: Array| {
            let mut tangents = vec![None; self.arguments.values.len()];
            tangents[argument] = Some(direction);
            let own = &self.arguments.metas[argument];
            let total = Meta { shape: Default::default(), ty: own.ty.real(), device: own.device };
            let pairs =
                cotangents.iter().zip(self.push(tangents)?).filter_map(|(c, t)| c.as_ref().zip(t));
            let products = pairs.map(|(c, t)| {
                (c.re().chain(t.re()) + c.im().chain(t.im())).sum().converted_like(&total)
            });
            Ok(vec![products.fold(Array::filled(&total, 0.0), |sum, product| sum + product)])
        };
        let cotangent = |argument: usize, meta: &Meta| {
            let along = |unit: &dyn Fn(Array) -> Array| {
                let stretches = basis(meta).map(|basis| {
                    let slopes = map_batch(&[unit(basis)], |mut direction| {
                        slope(argument, direction.remove(0))
                    });
                    slopes.map(|mut slopes| slopes.remove(0))
                });
                let flat = Meta {
                    shape: [meta.count()][..].into(),
                    ty: meta.ty.real(),
                    device: meta.device,
                };
                Ok::<_, Error>(
                    Array::joined(&flat, 0, stretches.collect::<Result<Vec<_>>>()?)
                        .reshaped(&meta.shape),
                )
            };
            let real = along(&|basis| basis.retyped(meta.ty))?;
            if !meta.dtype().is_complex() {
                return Ok(real);
            }
            Ok(real.with_im(along(&|basis| Array::scalar(0.0).with_im(basis).retyped(meta.ty))?))
        };
        let arguments = self.arguments.values.iter().zip(&self.arguments.metas).enumerate();
        arguments
            .map(|(argument, (value, meta))| value.map(|_| cotangent(argument, meta)).transpose())
            .collect()
    }
}

/// The standard basis of arrays like `meta`, as masks, in stretches along a new first axis.
pub(super) fn basis(meta: &Meta) -> impl Iterator<Item = Array> {
    let count = meta.count();
    let stretch = (MAX_BASIS_ELEMENTS / count.max(1)).clamp(1, MAX_DIRECTIONS);
    (0..count).step_by(stretch).map(move |first| {
        let len = stretch.min(count - first);
        let hot = (Array::iota(len, meta.device) + first)
            .reshaped(&[len, 1])
            .eq(Array::iota(count, meta.device));
        hot.reshaped(&[&[len], &*meta.shape].concat())
    })
}

fn missing_rule() -> Error {
    error!(
        Rule,
        "an opaque function has no derivative: give it one with Custom, or call it on stop_gradient()"
    )
}
