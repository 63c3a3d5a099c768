//! Expressions that must reach memory, and the same work over other domains.

use smallvec::{SmallVec, smallvec};

use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::plan::expressions::Expressions;
use crate::plan::layout::{AxisMask, trimmed};
use crate::plan::reindex::{Movement, Reindex};
use crate::plan::{Layout, Sink, SinkKind, SlotId};
use crate::scalar::program::{Id, Parts};
use crate::shape::{Shape, count};

/// One output of a kernel.
#[derive(Clone)]
pub(in crate::plan) struct Target {
    pub parts: Parts,
    pub dtype: DType,
    pub sink: Sink,
    /// A scatter's checked index.
    pub index: Option<Id>,
}

impl Target {
    pub fn new(parts: Parts, dtype: DType, sink: Sink) -> Self {
        Self { parts, dtype, sink, index: None }
    }

    /// The axes that a partial reduction runs along.
    pub(super) fn reduced(&self) -> Option<AxisMask> {
        let strides = self.sink.view.layout.strides.iter();
        matches!(self.sink.kind, SinkKind::Reduce(_)).then(|| strides.map(|&s| s == 0).collect())
    }
}

/// Outputs that one kernel computes together, all into one slot.
#[derive(Clone)]
pub(in crate::plan) struct Request {
    pub device: DeviceId,
    pub domain: Shape,
    /// There are several once a short axis is unrolled.
    pub(super) targets: SmallVec<[Target; 1]>,
    /// If the targets are summed along an axis first: a layout that varies along just that axis,
    /// and whether the sums run from the end.
    pub(super) running: Option<(Layout, bool)>,
    /// The axes of a row, if the targets are wanted once for each row.
    pub(super) per_row: Option<AxisMask>,
}

impl Request {
    pub fn new(device: DeviceId, domain: &[usize], target: Target) -> Self {
        let (domain, targets) = (domain.into(), smallvec![target]);
        Self { device, domain, targets, running: None, per_row: None }
    }

    /// Asks for the running sums of the target along `axis` instead.
    pub fn summed_along(self, axis: usize, reverse: bool) -> Self {
        Self { running: Some((Layout::positions(self.domain.len(), axis), reverse)), ..self }
    }

    pub(super) fn slot(&self) -> SlotId {
        self.targets[0].sink.view.slot
    }

    pub(super) fn roots(&self) -> Vec<Id> {
        self.targets.iter().flat_map(|t| t.parts.iter().copied().chain(t.index)).collect()
    }

    /// The axes that it needs a kernel's rows to run along.
    pub(super) fn row(&self) -> Option<AxisMask> {
        let axis = |(marker, _): &(Layout, bool)| marker.strides.iter().map(|&s| s != 0).collect();
        self.running.as_ref().map(axis).or_else(|| self.per_row.clone())
    }

    pub(super) fn reindexed(&self, expressions: &mut Expressions, how: &Reindex) -> Option<Self> {
        let mut request = Self { domain: how.to.clone(), ..self.clone() };
        let markers = request.running.iter_mut().map(|(marker, _)| marker);
        for layout in markers.chain(request.targets.iter_mut().map(|t| &mut t.sink.view.layout)) {
            *layout = how.apply(layout, true).layout()?;
        }
        if request.row().is_some_and(|row| row.iter().filter(|&&on| on).count() > 1) {
            return None;
        }
        // Leading axes of length 1 mean nothing to an expression.
        if how.how == Movement::Reshape && trimmed(&how.from) == trimmed(&how.to) {
            return Some(request);
        }
        let mut images = expressions.reindex(self.device, &self.roots(), how)?.into_iter();
        for target in &mut request.targets {
            target
                .parts
                .iter_mut()
                .chain(&mut target.index)
                .zip(&mut images)
                .for_each(|(a, b)| *a = b);
        }
        Some(request)
    }

    /// The same without axes of length 1: the form in which requests meet.
    pub(super) fn squeezed(mut self, expressions: &mut Expressions) -> Self {
        if self.domain.contains(&1) {
            let long: Shape = self.domain.iter().copied().filter(|&n| n != 1).collect();
            let squeeze = Reindex::new(&self.domain, &long, Movement::Reshape);
            self = self.reindexed(expressions, &squeeze).expect("any layout can be squeezed");
        }
        for sink in self.targets.iter_mut().map(|target| &mut target.sink) {
            if let SinkKind::Reduce(reduction) = sink.kind
                && sink.view.layout.strides.iter().all(|&stride| stride == 0)
            {
                sink.kind = SinkKind::Total(reduction);
            }
        }
        self
    }

    /// The same work over `domain`, with its axes in another order or regrouped.
    pub(super) fn rearranged(&self, expressions: &mut Expressions, domain: &[usize]) -> Vec<Self> {
        // Matching from the far end turns a square around.
        let mut axes = Shape::new();
        for &len in domain {
            let fits = |axis: &usize| self.domain[*axis] == len && !axes.contains(axis);
            axes.extend((0..self.domain.len()).rfind(fits));
        }
        let is_permutation = axes.len() == domain.len() && !axes.is_sorted();
        let regrouped = (*self.domain != *domain).then_some(Movement::Reshape);
        let ways = regrouped.into_iter().chain(is_permutation.then_some(Movement::Permute(axes)));
        ways.filter_map(|how| self.reindexed(expressions, &Reindex::new(&self.domain, domain, how)))
            .collect()
    }

    /// The same work, once for each row of `domain`.
    pub(super) fn lifted(
        &self,
        expressions: &mut Expressions,
        domain: &[usize],
        row: AxisMask,
    ) -> Option<Self> {
        let rows: Shape = domain.iter().zip(&row).map(|(&n, &on)| if on { 1 } else { n }).collect();
        let is_plain = self.running.is_none() && self.targets[0].reduced().is_none();
        if !is_plain || count(&rows) != count(&self.domain) {
            return None;
        }
        let lift = Reindex::new(&self.domain, &rows, Movement::Reshape);
        let mut request = self.reindexed(expressions, &lift)?;
        request.targets.iter_mut().for_each(|target| target.sink.per_row = true);
        Some(Self { domain: domain.into(), per_row: Some(row), ..request })
    }

    /// Undoes [`Self::lifted`].
    pub(super) fn unlifted(mut self, expressions: &mut Expressions) -> Self {
        let row = self.per_row.take().unwrap_or_default();
        self.domain.iter_mut().zip(row).filter(|(_, on)| *on).for_each(|(n, _)| *n = 1);
        self.targets.iter_mut().for_each(|target| target.sink.per_row = false);
        self.squeezed(expressions)
    }
}
