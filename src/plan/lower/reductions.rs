//! Lowers reductions and running sums.

use super::Lowering;
use crate::graph::{Meta, Reduction, Scan};
use crate::plan::cost::Figures;
use crate::plan::fusion::{MAX_TINY, Request, Rows, Target};
use crate::plan::{Fusion, Layout, Sink, SinkKind, Step, View, step};
use crate::scalar::program::Parts;
use crate::shape::{Shape, count};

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

    pub(super) fn scan(
        &mut self,
        Scan { axis, reverse }: Scan,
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
        let scan = step::Scan { dtype, outer, len, inner, reverse, input, output };
        self.step(Step::Scan(scan), output, result)
    }
}
