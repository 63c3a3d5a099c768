//! Pushes tangents along a tape, and pulls cotangents back. `None` stands for zero throughout.
//!
//! Rules run at full precision, since a product's rule carries the precision of its own call.

use std::borrow::Borrow;

use super::cotangent::Cotangent;
use super::rules::rules;
use super::tape::{Endpoints, Entry, Tape};
use super::vmap::map_batch;
use crate::array::{Array, unasked};
use crate::error::{Error, Result};
use crate::graph::Meta;
use crate::graph::Precision;
use crate::ops::rules::{Derivatives, Mode, Term};

/// Forward mode pushes at most this many tangents, of at most this many elements in all, at once.
const MAX_DIRECTIONS: usize = 256;
const MAX_BASIS_ELEMENTS: usize = 1 << 24;

impl Endpoints {
    /// Arrays with exactly these shapes, types and devices.
    pub fn fill(&self, derivatives: Derivatives) -> Vec<Array> {
        let fill = |(derivative, meta): (Option<Array>, &Meta)| {
            derivative
                .map_or_else(|| Array::filled(meta, 0.0), |derivative| derivative.retyped(meta.ty))
        };
        derivatives.into_iter().zip(&self.metas).map(fill).collect()
    }

    fn pair(&self, derivatives: Derivatives) -> impl Iterator<Item = (usize, Array)> {
        self.values.iter().zip(derivatives).filter_map(|(&value, derivative)| value.zip(derivative))
    }
}

impl Tape {
    /// How often the entries and the results read each value.
    fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.values];
        let sources = self.entries.iter().flat_map(|entry| &entry.sources);
        sources.chain(&self.results.values).flatten().for_each(|&value| uses[value] += 1);
        uses
    }

    /// The results' tangents, from the arguments'.
    pub fn push(&self, tangents: Derivatives) -> Result<Derivatives> {
        unasked::as_a_whole(|| self.push_along(&self.entries, self.uses(), tangents))
    }

    /// [`Self::push`] for the last time. Each entry's values are dropped as soon as it is passed.
    pub fn push_once(&mut self, tangents: Derivatives) -> Result<Derivatives> {
        let (uses, entries) = (self.uses(), std::mem::take(&mut self.entries));
        unasked::as_a_whole(|| self.push_along(entries, uses, tangents))
    }

    fn push_along(
        &self,
        entries: impl IntoIterator<Item: Borrow<Entry>>,
        mut uses: Vec<usize>,
        tangents: Derivatives,
    ) -> Result<Derivatives> {
        let mut known: Derivatives = vec![None; self.values];
        self.arguments.pair(tangents).for_each(|(value, tangent)| known[value] = Some(tangent));
        // A tangent that is still held when its work runs would be kept in memory.
        let mut consume = |known: &mut Derivatives, value: usize| {
            uses[value] -= 1;
            if uses[value] == 0 { known[value].take() } else { known[value].clone() }
        };
        for entry in entries {
            let entry = entry.borrow();
            let tangents: Derivatives =
                entry.sources.iter().map(|&source| consume(&mut known, source?)).collect();
            if entry.communicates || tangents.iter().any(Option::is_some) {
                let results = Precision::Full.allow(|| {
                    rules(&entry.call.primitive).tangents(&entry.call, self.mode, tangents)
                })?;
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
    pub fn pull(&self, cotangents: Derivatives) -> Result<Derivatives> {
        if self.mode == Mode::Forward && !self.communicates() {
            return self.pull_by_tangents(&cotangents);
        }
        let sums = (0..self.values).map(|_| Cotangent::default()).collect();
        unasked::as_a_whole(|| self.sweep(sums, cotangents))
    }

    /// [`Self::pull`] as a step of a reversed loop, which adds to the arguments' `totals` so far.
    pub fn pull_onto(&self, totals: Derivatives, cotangents: Derivatives) -> Result<Derivatives> {
        let mut sums: Vec<Cotangent> = (0..self.values).map(|_| Cotangent::in_place()).collect();
        self.arguments.pair(totals).for_each(|(value, total)| sums[value].total = Some(total));
        self.sweep(sums, cotangents)
    }

    fn sweep(&self, mut sums: Vec<Cotangent>, cotangents: Derivatives) -> Result<Derivatives> {
        self.results.pair(cotangents).for_each(|(value, cotangent)| sums[value].add(cotangent));
        for entry in self.entries.iter().rev() {
            let cotangents: Derivatives =
                entry.targets.iter().map(|&value| sums[value].take()).collect();
            if !entry.communicates && cotangents.iter().all(Option::is_none) {
                continue;
            }
            let (call, mut taken) = (&entry.call, Vec::new());
            let mut take_total = |operand: usize| {
                sums[entry.sources[operand]?].total.take().inspect(|_| taken.push(operand))
            };
            let terms = Precision::Full.allow(|| {
                rules(&call.primitive).adjoints_onto(
                    call,
                    self.mode,
                    &entry.active(),
                    cotangents,
                    &mut take_total,
                )
            })?;
            for (operand, term) in terms.into_iter().enumerate() {
                match entry.sources[operand].zip(term) {
                    Some((value, Term::Dense(total))) if taken.contains(&operand) => {
                        sums[value].total = Some(total)
                    }
                    Some((value, term)) => sums[value].add_term(call.operand_meta(operand), term),
                    None => {}
                }
            }
        }
        Ok(self.arguments.values.iter().map(|&value| sums[value?].take()).collect())
    }

    /// Each element of an argument's cotangent is ⟨cotangents, the tangents of its basis vector⟩.
    fn pull_by_tangents(&self, cotangents: &Derivatives) -> Result<Derivatives> {
        let element = |argument: usize, direction: Array| {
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
                    let elements = map_batch(&[unit(basis)], |mut direction| {
                        element(argument, direction.remove(0))
                    });
                    elements.map(|mut elements| elements.remove(0))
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
        let uses = self.uses();
        let values = self.arguments.values.iter().map(|value| value.filter(|&at| uses[at] > 0));
        let arguments = values.zip(&self.arguments.metas).enumerate();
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
        // Without a run-time number, the planner can fold a small basis to constants.
        let places = Array::iota(len, meta.device);
        let places = if first == 0 { places } else { places + first };
        let hot = places.reshaped(&[len, 1]).eq(Array::iota(count, meta.device));
        hot.reshaped(&[&[len], &*meta.shape].concat())
    })
}
