//! Lowers reductions and running sums.

use std::collections::BTreeSet;

use super::Lowering;
use crate::device_id::DeviceId;
use crate::graph::{Meta, Reduction, Region, RunningSum};
use crate::plan::cost::Figures;
use crate::plan::fusion::{MAX_TINY, Request, Rows, Target, is_short};
use crate::plan::reindex::Reindex;
use crate::plan::{Fusion, Layout, Sink, SinkKind, Source, Step, View, step};
use crate::scalar::program::{Id, Parts};
use crate::shape::{Shape, count};

/// The most pieces along one axis that a total is split into.
const MAX_SUMMED_PIECES: usize = 8;

impl Lowering<'_> {
    /// `result` has the rank of `domain`, with length 1 along the axes to reduce.
    pub(super) fn reduce(
        &mut self,
        reduction: Reduction,
        mut parts: Parts,
        domain: &[usize],
        result: &Meta,
    ) -> Parts {
        if count(domain) == 0 {
            return self.zeros(result);
        }
        if result.count() == 1
            && let Some(total) = self.total_by_pieces(reduction, &parts, domain, result)
        {
            return total;
        }
        // A total is left to the kernel, which unrolls only where that lets it share work.
        let mut domain = Shape::from(domain);
        for axis in
            (0..domain.len()).rev().filter(|&at| result.shape[at] == 1 && result.count() > 1)
        {
            let unrolled =
                self.fuser.reduce_unrolled(result.device, reduction, &parts, (&domain, axis));
            if let Some(unrolled) = unrolled {
                (parts, domain[axis]) = (unrolled, 1);
            }
        }
        if domain == result.shape {
            return parts;
        }
        let (slot, mut layout) = (self.slot(result), Layout::row_major(&result.shape));
        let strides = layout.strides.iter_mut().zip(&result.shape);
        strides.for_each(|(stride, &n)| *stride *= isize::from(n > 1));
        let sink = Sink::new(View { slot, layout }, SinkKind::Reduce(reduction));
        let target = Target::new(parts, result.dtype(), sink);
        self.fuser.emit(Request::new(result.device, &domain, target), &[]);
        self.read(slot, result)
    }

    /// The total of terms that choose between pieces, from the totals of those. Each position
    /// then computes only its own, in a kernel that the piece's other users can join.
    fn total_by_pieces(
        &mut self,
        reduction: Reduction,
        parts: &[Id],
        domain: &[usize],
        result: &Meta,
    ) -> Option<Parts> {
        let (axis, seams) = self.seams(result.device, parts, domain)?;
        let piece = |ends: &[usize]| {
            let how = Reindex::slice(domain, Region::along(domain, axis, ends[0]..ends[1]));
            Some((self.fuser.expressions.reindex(result.device, parts, &how)?, how.to))
        };
        let pieces: Vec<(Parts, Shape)> = seams.windows(2).map(piece).collect::<Option<_>>()?;
        let total = |(parts, shape): (Parts, Shape)| self.reduce(reduction, parts, &shape, result);
        let totals: Vec<Parts> = pieces.into_iter().map(total).collect();
        totals.into_iter().reduce(|a, b| self.fuser.combine(reduction, &a, &b))
    }

    /// A long axis along which `parts` choose between a few pieces, and the ends of those.
    fn seams(
        &self,
        device: DeviceId,
        parts: &[Id],
        domain: &[usize],
    ) -> Option<(usize, Vec<usize>)> {
        let (expressions, positions) = (&self.fuser.expressions, count(domain));
        let cone = expressions.unordered_cone(device, parts);
        let is_under_way = |&id: &Id| {
            expressions.kernel(device, id).is_some() && count(expressions.shape(id)) == positions
        };
        if positions < Figures::of(device).small_domain || cone.members.iter().any(is_under_way) {
            return None;
        }
        let along = |axis: usize| {
            let len = domain[axis];
            let window = |&load: &usize| match &expressions.load(load).source {
                Source::Inside(layout) => Some(layout.with_rank(domain.len()).window(axis, len)),
                _ => None,
            };
            // A window that leaves out only a border wastes nothing.
            let narrow =
                cone.loads.iter().filter_map(window).filter(|own| own.len() < len - len / 8);
            let ends: BTreeSet<usize> =
                narrow.flat_map(|own| [0, own.start, own.end, len]).collect();
            (3..=MAX_SUMMED_PIECES + 1).contains(&ends.len()).then(|| (axis, Vec::from_iter(ends)))
        };
        (0..domain.len()).filter(|&axis| !is_short(domain, axis)).find_map(along)
    }

    pub(super) fn running_sum(
        &mut self,
        RunningSum { axis, reverse }: RunningSum,
        operand: usize,
        result: &Meta,
    ) -> Parts {
        let (Meta { shape, device, .. }, dtype) = (result, result.dtype());
        let (outer, len, inner) = (count(&shape[..axis]), shape[axis], count(&shape[axis + 1..]));
        if len == 1 {
            return self.values[operand].clone();
        }
        let output = self.slot(result);
        if self.fuser.fusion == Fusion::On
            && Rows::can_run_along(Figures::of(*device), shape, axis, inner > MAX_TINY)
        {
            let view = View { slot: output, layout: Layout::row_major(shape) };
            let terms =
                Target::new(self.values[operand].clone(), dtype, Sink::new(view, SinkKind::Store));
            self.fuser.emit(Request::new(*device, shape, terms).summed_along(axis, reverse), &[]);
            return self.read(output, result);
        }
        let input = self.in_slot(operand);
        let running = step::RunningSum { dtype, outer, len, inner, reverse, input, output };
        self.step(Step::RunningSum(running), output, result)
    }
}
