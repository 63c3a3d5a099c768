//! Finds the axes of a loop along which its positions do not meet, but in sums.
//!
//! Axes that calls line up with each other form a *class*. A reshape may fold more into an axis, so
//! a class stands for the leading factor that all its axes share.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::values::Form;
use crate::graph::{
    Call, Gather, Graph, Meta, Primitive, Reduction, Region, Roll, RunningSum, ScatterAdd,
};
use crate::plan::fusion::MAX_TINY;
use crate::shape::{Shape, count};

/// The most axes that a batch has.
const MAX_AXES: usize = 4;

/// The axes of one value, by number.
type Numbers = SmallVec<[usize; 4]>;

/// The axes of a graph's values, and those within its loops, by call.
#[derive(Default)]
pub(super) struct Scope {
    pub values: Vec<Numbers>,
    pub bodies: FxHashMap<usize, Scope>,
}

#[derive(Default)]
pub(super) struct Axes {
    pub top: Scope,
    lengths: Vec<usize>,
    /// Towards the first axis of each one's class.
    parents: Vec<usize>,
    /// The axes along which some call moves or combines elements.
    mixed: Vec<usize>,
    arrays: Vec<Numbers>,
}

/// The classes that make up a batch.
pub(super) struct Choice {
    pub counts: Shape,
    /// For each axis by number, the batch's.
    members: Vec<Option<usize>>,
}

impl Choice {
    pub fn form(&self, meta: &Meta, numbers: &Numbers) -> Form {
        let axes: super::MemberAxes = numbers.iter().map(|&number| self.members[number]).collect();
        let own =
            |(&len, axis): (&usize, &Option<usize>)| len / axis.map_or(1, |at| self.counts[at]);
        Form { shape: meta.shape.iter().zip(&axes).map(own).collect(), axes, meta: meta.clone() }
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Axes {
    /// `None` if the graph has a call that scalar code cannot do, or an empty array.
    pub fn of(graph: &Graph) -> Option<Self> {
        let mut axes = Self::default();
        axes.top = axes.scope(graph, true)?;
        (!axes.lengths.contains(&0)).then_some(axes)
    }

    fn class(&self, mut axis: usize) -> usize {
        while self.parents[axis] != axis {
            axis = self.parents[axis];
        }
        axis
    }

    /// An axis of length 1 is in no class, since it broadcasts.
    fn link(&mut self, a: usize, b: usize) {
        if self.lengths[a] > 1 && self.lengths[b] > 1 {
            let classes = [self.class(a), self.class(b)];
            let first = classes[0].min(classes[1]);
            [a, b].iter().chain(&classes).for_each(|&axis| self.parents[axis] = first);
        }
    }

    /// From the right, as in broadcasting.
    fn align(&mut self, a: &[usize], b: &[usize]) {
        a.iter().rev().zip(b.iter().rev()).for_each(|(&a, &b)| self.link(a, b));
    }

    /// All but `axis`, along which `a` is mixed.
    fn align_others(&mut self, a: &[usize], b: &[usize], axis: usize) {
        self.align(&a[..axis], &b[..axis]);
        self.align(&a[axis + 1..], &b[axis + 1..]);
        self.mixed.push(a[axis]);
    }

    fn align_part(&mut self, whole: &[usize], part: &[usize], region: &Region) {
        for (axis, (&whole, &part)) in whole.iter().zip(part).enumerate() {
            match region.step[axis] == 1 && self.lengths[whole] == self.lengths[part] {
                true => self.link(whole, part),
                false => self.mixed.extend([whole, part]),
            }
        }
    }

    /// Axes that start at the same place in row-major order share their leading factor.
    fn align_reshaped(&mut self, a: &[usize], b: &[usize]) {
        let [a, b] = [a, b].map(|axes| {
            let start = |at: usize| axes[..at].iter().map(|&axis| self.lengths[axis]).product();
            let long = (0..axes.len()).filter(|&at| self.lengths[axes[at]] > 1);
            long.map(|at| (start(at), axes[at])).collect::<Vec<(usize, usize)>>()
        });
        for (own, others) in [(&a, &b), (&b, &a)] {
            for &(start, axis) in own {
                match others.iter().find(|other| other.0 == start) {
                    Some(&(_, other)) => self.link(axis, other),
                    None => self.mixed.push(axis),
                }
            }
        }
    }

    fn scope(&mut self, graph: &Graph, is_top: bool) -> Option<Scope> {
        let mut scope = Scope::default();
        for meta in graph.metas() {
            let numbers = self.lengths.len()..self.lengths.len() + meta.shape.len();
            self.lengths.extend(&meta.shape);
            self.parents.extend(numbers.clone());
            scope.values.push(numbers.collect());
        }
        self.arrays.extend(scope.values.iter().cloned());
        for (position, (call, results)) in graph.numbered_calls().into_iter().enumerate() {
            let operands: Vec<&[usize]> =
                call.operands.iter().map(|&at| &*scope.values[at]).collect();
            let results = &scope.values[results];
            let Primitive::Loop(inner) = &call.primitive else {
                self.call(call, &operands, results)?;
                continue;
            };
            if inner.control.steps == 0 || inner.control.progress.is_some() && !is_top {
                return None;
            }
            let body = self.scope(&inner.body, false)?;
            let outputs = inner.body.outputs.iter().map(|&at| &body.values[at]);
            let inputs = operands.into_iter().zip(&body.values);
            let pairs: Vec<_> =
                inputs.chain(results.iter().map(|axes| &**axes).zip(outputs)).collect();
            for (outer, step) in pairs {
                self.align(outer, step);
                self.mixed.extend(&outer[..outer.len() - step.len()]);
            }
            (0..inner.carries).for_each(|at| self.align(&body.values[at], &results[at]));
            scope.bodies.insert(position, body);
        }
        Some(scope)
    }

    fn call(&mut self, call: &Call, operands: &[&[usize]], results: &[Numbers]) -> Option<()> {
        let result = &*results[0];
        match &call.primitive {
            Primitive::Broadcast(_) | Primitive::Expand | Primitive::Transfer | Primitive::Iota => {
                let others = operands.iter().copied().chain(results.iter().map(|axes| &**axes));
                others.for_each(|other| self.align(other, result));
            }
            Primitive::Barrier | Primitive::After => {
                operands.iter().zip(results).for_each(|(a, b)| self.align(a, b))
            }
            Primitive::Reshape => self.align_reshaped(operands[0], result),
            Primitive::Permute(order) => {
                order
                    .0
                    .iter()
                    .zip(result)
                    .for_each(|(&from, &to)| self.link(operands[0][from], to));
            }
            Primitive::Slice(region) => self.align_part(operands[0], result, region),
            &Primitive::Roll(Roll { axis, .. })
            | &Primitive::RunningSum(RunningSum { axis, .. }) => {
                self.align(operands[0], result);
                self.mixed.push(result[axis]);
            }
            Primitive::Overlay(overlay) => {
                self.align(operands[0], result);
                let pieces = operands[1..].iter().zip(overlay.0.iter());
                pieces.for_each(|(piece, region)| self.align_part(result, piece, region));
            }
            Primitive::Pack => {
                let (&fields, others) = result.split_last()?;
                operands.iter().for_each(|field| self.align(field, others));
                self.mixed.push(fields);
            }
            Primitive::Reduce(reduction) => {
                self.align(operands[0], result);
                let is_mixed =
                    |at: &usize| *reduction != Reduction::Sum && self.lengths[result[*at]] == 1;
                let mixed: Numbers =
                    (0..result.len()).filter(is_mixed).map(|at| operands[0][at]).collect();
                self.mixed.extend(mixed);
            }
            Primitive::Matmul(_) => {
                let (&[a, b, ..], rows) = (operands, result.len() - 2) else { return None };
                self.align(&a[..=rows], &result[..=rows]);
                self.align(&b[..rows], &result[..rows]);
                self.link(b[rows + 1], result[rows + 1]);
                self.link(a[rows + 1], b[rows]);
            }
            &Primitive::Gather(Gather { axis, .. }) => {
                self.align_others(operands[0], result, axis);
                self.align(operands[1], result);
            }
            &Primitive::ScatterAdd(ScatterAdd(Gather { axis, .. })) => {
                self.align(operands[0], result);
                self.align(operands[1], operands[2]);
                self.align_others(result, operands[2], axis);
            }
            Primitive::Update(update) => {
                self.align(operands[0], result);
                self.align(operands[1], &result[..operands[1].len()]);
                self.align_others(result, operands[2], update.axis);
                self.mixed.push(operands[2][update.axis]);
            }
            Primitive::Fft(_)
            | Primitive::Convolution(_)
            | Primitive::Routine(_)
            | Primitive::Opaque(_)
            | Primitive::Collective(_)
            | Primitive::Strided(_) => return None,
            Primitive::Identity
            | Primitive::Detach
            | Primitive::Custom(_)
            | Primitive::Checkpoint(_)
            | Primitive::Loop(_) => {
                unreachable!("flattening removes these, and a loop has a scope")
            }
        }
        Some(())
    }

    /// The batches to try, from the largest down to a single member.
    pub fn choices(&self) -> Vec<Choice> {
        let classes: Vec<usize> = (0..self.lengths.len()).map(|axis| self.class(axis)).collect();
        let mut counts = vec![0; classes.len()];
        for (&class, &len) in classes.iter().zip(&self.lengths) {
            counts[class] = gcd(counts[class], len);
        }
        self.mixed.iter().for_each(|&axis| counts[classes[axis]] = 0);
        let arrays: Vec<Numbers> = self
            .arrays
            .iter()
            .map(|axes| axes.iter().map(|&axis| classes[axis]).collect())
            .collect();
        for own in &arrays {
            (1..own.len())
                .filter(|&at| own[..at].contains(&own[at]))
                .for_each(|at| counts[own[at]] = 0);
        }

        let mut free: Vec<usize> =
            (0..counts.len()).filter(|&class| counts[class] > MAX_TINY).collect();
        free.sort_by_key(|&class| std::cmp::Reverse(counts[class]));
        // A class joins an axis of the batch that no array has beside it. If some array has it beside
        // all of them, it is a new one.
        let mut batch: Vec<Vec<usize>> = Vec::new();
        for class in free {
            let beside =
                |own: &Numbers, axis: &[usize]| axis.iter().any(|other| own.contains(other));
            let with = || arrays.iter().filter(|own| own.contains(&class));
            let is_apart = |axis: &Vec<usize>| {
                counts[axis[0]] == counts[class] && !with().any(|own| beside(own, axis))
            };
            if let Some(axis) = batch.iter().position(is_apart) {
                batch[axis].push(class);
            } else if batch.len() < MAX_AXES
                && with().any(|own| batch.iter().all(|axis| beside(own, axis)))
            {
                batch.push(vec![class]);
            }
        }

        let choice = |subset: usize| {
            let mut axes: Vec<&Vec<usize>> =
                (0..batch.len()).filter(|at| subset >> at & 1 == 1).map(|at| &batch[at]).collect();
            // Neighbouring members had best be neighbours in memory.
            axes.sort_by_key(|axis| axis[0]);
            let member = |class: &usize| axes.iter().position(|axis| axis.contains(class));
            let counts = axes.iter().map(|axis| counts[axis[0]]).collect();
            Choice { counts, members: classes.iter().map(member).collect() }
        };
        let mut choices: Vec<Choice> = (0..1 << batch.len()).map(choice).collect();
        choices.retain(|choice| {
            choice.counts.iter().try_fold(1_usize, |all, &n| all.checked_mul(n)).is_some()
        });
        choices.sort_by_key(|choice| std::cmp::Reverse(count(&choice.counts)));
        choices
    }
}
