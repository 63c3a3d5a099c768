//! Moves the totals of shared weights behind a reversed loop.
//!
//! A weight's cotangent is a sum of one thin product for each step. Stacking the factors makes that one
//! deep product, which is far quicker, and takes it off the path that each step must wait for.

use super::record::{Operands, repeat};
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Call, Control, Cost, Graph, Loops, Meta, Precision, Primitive, Reduction};
use crate::transform::trace::replay;
use crate::transform::vmap::batch_graph;

/// What a step adds to a total.
#[derive(Clone, Copy)]
enum Term {
    Product(Precision, [usize; 2]),
    Other(usize),
}

impl Term {
    fn values(&self) -> &[usize] {
        match self {
            Self::Product(_, factors) => factors,
            Self::Other(value) => std::slice::from_ref(value),
        }
    }
}

/// A step's graph, value by value.
struct Values<'g> {
    makers: Vec<Option<&'g Call>>,
    metas: Vec<&'g Meta>,
    uses: Vec<usize>,
}

impl<'g> Values<'g> {
    fn of(step: &'g Graph) -> Self {
        let mut makers = vec![None; step.inputs.len()];
        makers.extend(step.calls.iter().flat_map(|call| vec![Some(call); call.results.len()]));
        let mut uses = vec![0; makers.len()];
        let operands = step.calls.iter().flat_map(|call| &call.operands);
        operands.chain(&step.outputs).for_each(|&value| uses[value] += 1);
        Self { makers, metas: step.metas(), uses }
    }

    /// What `value` is computed from by calls that all pass `test`, and have one operand.
    fn behind(&self, mut value: usize, test: fn(&Primitive) -> bool) -> usize {
        while let Some(call) = self.makers[value].filter(|call| test(&call.primitive)) {
            value = call.operands[0];
        }
        value
    }

    /// What has to be stacked to compute `value` for all steps at once, at no cost in memory.
    fn source(&self, value: usize) -> usize {
        self.behind(value, |own| {
            own.traits().cost == Cost::View || *own == Primitive::Reduce(Reduction::Sum)
        })
    }

    /// What a step adds to a `carry` to make its `next`, if it does nothing else with either.
    fn terms(&self, carry: usize, next: usize) -> Option<Vec<Term>> {
        let (mut open, mut leaves) = (vec![next], Vec::new());
        while let Some(value) = open.pop() {
            let is_alike = |&operand: &usize| self.metas[operand] == self.metas[carry];
            match self.makers[value] {
                Some(Call { primitive: Primitive::Broadcast(program), operands, .. })
                    if program.is_sum()
                        && self.uses[value] == 1
                        && operands.iter().all(is_alike) =>
                {
                    open.extend(operands)
                }
                _ => leaves.push(value),
            }
        }
        leaves.remove(leaves.iter().position(|&leaf| leaf == carry && self.uses[carry] == 1)?);
        Some(leaves.into_iter().map(|leaf| self.term(leaf)).collect())
    }

    /// A product counts as one if its factors are smaller than it is.
    fn term(&self, value: usize) -> Term {
        let inner =
            self.behind(value, |own| matches!(own, Primitive::Reshape | Primitive::Identity));
        let count = |value: usize| self.metas[value].count();
        match self.makers[inner].map(|call| (&call.primitive, &call.operands[..])) {
            Some((&Primitive::Matmul(precision), &[a, b]))
                if self.metas[inner].shape.len() == 2 && count(a) + count(b) < count(inner) =>
            {
                Term::Product(precision, [a, b])
            }
            _ => Term::Other(value),
        }
    }
}

/// The results of a loop over `step`, which may stack `spare_bytes` more than it does now.
pub(super) fn repeat_deferring(
    control: &Control,
    operands: &Operands,
    step: &Graph,
    spare_bytes: usize,
) -> Result<Vec<Array>> {
    let (values, carries, given) = (Values::of(step), operands.carries.len(), operands.all());
    let sums: Vec<_> = (0..carries).map(|at| values.terms(at, step.outputs[at])).collect();
    let sources = |term: &Term| Vec::from_iter(term.values().iter().map(|&x| values.source(x)));

    // Any other term, such as a bias's, goes along if what it sums is stacked anyway.
    let products = sums.iter().flatten().flatten().filter(|term| matches!(term, Term::Product(..)));
    let mut stacked =
        [&step.outputs[carries..], &Vec::from_iter(products.flat_map(sources))].concat();
    let is_free = |terms: &Vec<Term>| terms.iter().flat_map(sources).all(|x| stacked.contains(&x));
    let sums: Vec<_> = sums.into_iter().map(|terms| terms.filter(is_free)).collect();
    let mut needed = Vec::from_iter(sums.iter().flatten().flatten().flat_map(sources));
    needed.sort_unstable();
    needed.dedup();

    stacked.truncate(step.outputs.len() - carries);
    let is_new =
        |value: &&usize| !(carries..given.len()).contains(value) && !stacked.contains(value);
    let more: Vec<usize> = needed.iter().filter(is_new).copied().collect();
    let bytes: usize = more.iter().map(|&value| values.metas[value].bytes()).sum();
    if needed.is_empty() || bytes.saturating_mul(control.steps) > spare_bytes {
        return repeat(control, operands, |own| replay(step, own.all()));
    }

    stacked.extend(&more);
    let kept: Vec<usize> = (0..carries).filter(|&at| sums[at].is_none()).collect();
    let inputs: Vec<usize> = kept.iter().copied().chain(carries..given.len()).collect();
    let outputs = [Vec::from_iter(kept.iter().map(|&at| step.outputs[at])), stacked.clone()];
    let lean = step.excerpt_with(&inputs, &outputs.concat(), &step.exchanges(), Loops::Whole);
    let fewer = kept.iter().map(|&at| given[at].clone()).collect();
    let mut lasts = repeat(control, &Operands { carries: fewer, ..operands.clone() }, |x| {
        replay(&lean, x.all())
    })?;
    let stacks = lasts.split_off(kept.len());

    let whole = |&value: &usize| match stacked.iter().position(|&own| own == value) {
        Some(at) => (stacks[at].clone(), true),
        None => (given[value].clone(), value < carries + operands.sequences.len()),
    };
    let known: Vec<(Array, bool)> = needed.iter().map(whole).collect();
    let over_steps = |total: Array, term: &Term| {
        let part = step.excerpt(&needed, term.values(), Loops::Whole);
        let all = batch_graph(&part, known.clone(), control.steps, None)?;
        let sum = match *term {
            Term::Product(precision, _) => summed_products(&all[0], &all[1], precision)?,
            Term::Other(_) => all[0].sum_axes(0),
        };
        Ok(&total + sum.reshaped(total.shape()?))
    };
    let mut lasts = lasts.into_iter();
    let last = |(terms, first): (&Option<Vec<Term>>, &Array)| match terms {
        Some(terms) => terms.iter().try_fold(first.clone(), over_steps),
        None => Ok(lasts.next().expect("the loop has a result for each carry that it keeps")),
    };
    let totals: Vec<Array> = sums.iter().zip(&given).map(last).collect::<Result<_>>()?;
    Ok([&totals, &stacks[..stacks.len() - more.len()]].concat())
}

/// `Σ a[i]·b[i]`, as one product.
fn summed_products(a: &Array, b: &Array, precision: Precision) -> Result<Array> {
    let (&[steps, m, k], n) = (a.shape()?, b.shape()?[2]) else {
        unreachable!("these are matrices")
    };
    let factors =
        [a.transpose().reshaped(&[steps * k, m]).transpose(), b.reshaped(&[steps * k, n])];
    Ok(Array::record(Primitive::Matmul(precision), &factors, a.meta()?.with_shape(&[m, n][..])))
}
