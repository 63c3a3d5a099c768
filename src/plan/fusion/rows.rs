//! Which axes of an open kernel make up its rows, and whether the device can hold them.

use crate::plan::cost::Figures;
use crate::plan::layout::AxisMask;
use crate::shape::count;

/// A kernel splits its axes into two sets at most once, and may reduce along either.
#[derive(Clone, Default)]
pub(in crate::plan) struct Rows {
    /// One of the sets: the row, if that is fixed.
    pub(super) axes: Option<AxisMask>,
    pub(super) is_fixed: bool,
    /// Whether it reduces along the other set too.
    is_crossed: bool,
    pub(super) has_running_sums: bool,
}

pub(super) fn complement(axes: &AxisMask) -> AxisMask {
    axes.iter().map(|on| !on).collect()
}

impl Rows {
    /// Whether a kernel of its own can take running sums along one axis of `domain`.
    pub fn can_run_along(
        figures: &Figures,
        domain: &[usize],
        axis: usize,
        is_strided: bool,
    ) -> bool {
        let axes = Some((0..domain.len()).map(|at| at == axis).collect());
        let rows = Self { axes, is_fixed: true, is_crossed: false, has_running_sums: true };
        rows.fit(figures, domain, is_strided)
    }

    pub(super) fn reducing(mut self, axes: AxisMask) -> Option<Self> {
        let own = self.axes.get_or_insert_with(|| axes.clone());
        let crosses = *own != axes;
        self.is_crossed |= crosses;
        (!crosses || complement(own) == axes).then_some(self)
    }

    /// The same, with its rows along `axes` for good.
    pub(super) fn along(self, axes: AxisMask) -> Option<Self> {
        if self.is_fixed {
            return (self.axes == Some(axes)).then_some(self);
        }
        Some(Self { axes: Some(axes.clone()), is_fixed: true, ..self.reducing(axes)? })
    }

    /// The rows are strided if memory is contiguous along another axis.
    pub(super) fn fit(&self, figures: &Figures, domain: &[usize], is_strided: bool) -> bool {
        let Some(axes) = self.axes.as_ref().filter(|_| self.is_fixed) else { return true };
        let len: usize = domain.iter().zip(axes).filter(|(_, on)| **on).map(|(n, _)| n).product();
        let is_held = self.is_crossed || self.has_running_sums;
        (count(domain) / len >= figures.min_rows || len <= figures.small_domain / 8)
            && len <= if is_held { figures.max_held_row } else { figures.max_row }
            && (len <= figures.max_strided_row || !is_strided)
    }
}
