//! Short axes become that many scalars, so that the lanes of a kernel run along its long axes.

use smallvec::SmallVec;

use super::request::{Request, Target};
use super::{Fuser, Fusion};
use crate::device_id::DeviceId;
use crate::graph::Reduction;
use crate::plan::expressions::Cone;
use crate::plan::reindex::{Movement, Reindex};
use crate::plan::size::Size;
use crate::plan::{Layout, SinkKind, Source};
use crate::scalar::program::{Id, Op, Parts};
use crate::scalar::table::Binary;
use crate::shape::{Shape, count};

/// An axis of up to `MAX_TINY` elements is short anywhere, and one of up to `MAX_SHORT` behind a
/// long one. In front, that would more likely be a small batch, whose size should compile nothing.
pub(in crate::plan) const MAX_TINY: usize = 4;
const MAX_SHORT: usize = 16;

/// Fewer positions than this would leave a device idle, and not repay a long program's compilation.
const LONG: usize = 512;

/// The most scalars that one request becomes.
const MAX_TARGETS: usize = 64;

/// Whether `axis` may be unrolled: it is short, and the rest of `domain` is not.
pub(in crate::plan) fn is_short(domain: &[usize], axis: usize) -> bool {
    let len = domain[axis];
    match len {
        2..=MAX_TINY => count(domain) / len > MAX_SHORT,
        ..=MAX_SHORT => len > 1 && count(&domain[..axis]) >= LONG,
        _ => false,
    }
}

impl Fuser {
    /// `parts`, over `domain`, reduced along a short axis by scalar code, unless that is too long.
    pub fn reduce_unrolled(
        &mut self,
        device: DeviceId,
        reduction: Reduction,
        parts: &[Id],
        (domain, axis): (&[usize], usize),
    ) -> Option<Parts> {
        if self.fusion == Fusion::Off || !is_short(domain, axis) {
            return None;
        }
        self.spill_repeated_work(device, domain, parts);
        let layer = |at| self.expressions.reindex(device, parts, &Reindex::layer(domain, axis, at));
        let layers: Vec<Parts> = (0..domain[axis]).map(layer).collect::<Option<_>>()?;
        let result = layers.into_iter().reduce(|a, b| self.combine(reduction, &a, &b))?;
        self.size(device, &result).fits(Size::EXPRESSION).then_some(result)
    }

    pub fn combine(&mut self, reduction: Reduction, a: &[Id], b: &[Id]) -> Parts {
        let function = match reduction {
            Reduction::Sum => Binary::Add,
            Reduction::Min => Binary::Minimum,
            Reduction::Max => Binary::Maximum,
        };
        let expressions = &mut self.expressions;
        let part = |(&a, &b)| expressions.push(Op::Binary(function, a, b), expressions.kind(a));
        a.iter().zip(b).map(part).collect()
    }

    /// Unrolls the axes of `request` that gain by it, and says whether there were any.
    pub(super) fn unroll(&mut self, request: &mut Request) -> bool {
        let rank = request.domain.len();
        while let Some(unrolled) = self.with_one_axis_unrolled(request) {
            *request = unrolled;
        }
        request.domain.len() < rank
    }

    /// The same work over `domain`, if the request's domain is that with a short axis folded into one
    /// of its axes. A scatter by the corners of a mesh's cells has such a domain.
    pub(super) fn unfolded(&mut self, request: &Request, domain: &[usize]) -> Option<Request> {
        let axis = request.domain.iter().zip(domain).position(|(own, other)| own != other)?;
        let (len, mut apart) = (request.domain[axis] / domain[axis], Shape::from(domain));
        apart.insert(axis + 1, len);
        let fits = len * domain[axis] == request.domain[axis]
            && request.domain[axis + 1..] == domain[axis + 1..];
        (fits && is_short(&apart, axis + 1)).then_some(())?;
        let split = Reindex::new(&request.domain, &apart, Movement::Reshape);
        let request = request.reindexed(&mut self.expressions, &split)?;
        self.may_unroll(&request, axis + 1).then(|| self.unrolled_along(&request, axis + 1))?
    }

    fn may_unroll(&self, request: &Request, axis: usize) -> bool {
        let taken = || [request.row(), request.targets[0].reduced()];
        self.fusion == Fusion::On
            && is_short(&request.domain, axis)
            && request.targets.len() * request.domain[axis] <= MAX_TARGETS
            && taken().iter().flatten().all(|axes| !axes[axis])
    }

    fn with_one_axis_unrolled(&mut self, request: &Request) -> Option<Request> {
        let free = (0..request.domain.len()).filter(|&axis| self.may_unroll(request, axis));
        let free: SmallVec<[usize; 4]> = free.collect();
        free.first()?;
        let cone = self.expressions.cone(request.device, &request.roots());
        let axis = free.into_iter().rfind(|&axis| self.gains_by_unrolling(request, &cone, axis))?;
        self.unrolled_along(request, axis)
    }

    fn unrolled_along(&mut self, request: &Request, axis: usize) -> Option<Request> {
        let (device, domain) = (request.device, &request.domain);
        let layer =
            |at| request.reindexed(&mut self.expressions, &Reindex::layer(domain, axis, at));
        let layers: Vec<Request> = (0..domain[axis]).map(layer).collect::<Option<_>>()?;
        let mut unrolled = Request { targets: SmallVec::new(), ..layers[0].clone() };
        for target in layers.into_iter().flat_map(|layer| layer.targets) {
            let twin = unrolled.targets.iter_mut().find(|other| other.sink == target.sink);
            match (target.sink.kind, twin) {
                (SinkKind::Total(reduction), Some(Target { parts, .. })) => {
                    *parts = self.combine(reduction, parts, &target.parts);
                }
                _ => unrolled.targets.push(target),
            }
        }
        let unrolled = unrolled.squeezed(&mut self.expressions);
        let Cone { members, loads } = self.expressions.cone(device, &unrolled.roots());
        let sinks = Size { arrays: 1, fields: unrolled.targets.len(), ..Size::default() };
        let size = Size::of(&self.expressions, members.len(), loads).plus(sinks);
        size.fits(Size::MERGED).then_some(unrolled)
    }

    fn gains_by_unrolling(&self, request: &Request, cone: &Cone, axis: usize) -> bool {
        let domain = &request.domain;
        // The bundles that are read here without running along the axis.
        let mut bundles = Vec::new();
        let mut layouts: Vec<Layout> = vec![request.targets[0].sink.view.layout.clone()];
        for &index in &cone.loads {
            let load = self.expressions.load(index);
            let Some(layout) = load.source.layout().map(|at| at.with_rank(domain.len())) else {
                continue;
            };
            let is_packed = load.source.slot().is_some_and(|slot| self.packed.contains(&slot));
            // Edges fold away, and related work is unrolled already.
            if layout.edges_on(axis).next().is_some() || is_packed && layout.varies(axis) {
                return true;
            } else if !layout.varies(axis) && !load.shape.is_empty() {
                let bundle = self.expressions.bundle(index);
                if bundles.contains(&bundle) && matches!(load.source, Source::Array(_)) {
                    return true;
                }
                bundles.push(bundle);
            }
            layouts.push(layout);
        }
        // A tiny axis near the end would be the lanes' own, unless it merges with the one before.
        let is_inner = axis > 0 && domain[axis] <= MAX_TINY && count(&domain[axis..]) <= MAX_SHORT;
        is_inner && !layouts.iter().all(|layout| layout.merges(axis - 1, axis, domain[axis]))
            || domain[axis] <= MAX_TINY
                && self.repeats_work_along(request.device, (domain, axis), cone)
    }
}
