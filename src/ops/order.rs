//! Sorting, and the statistics of order.

use crate::array::Array;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::graph::{Meta, Routine};
use crate::shape::{self, Shape};

pub(super) fn check_order(dtype: DType) -> Result<()> {
    ensure!(
        !dtype.is_complex(),
        Type,
        "{dtype} numbers have no order: take re(), im() or abs() first"
    );
    Ok(())
}

/// The axis of an array that must have an order.
pub(super) fn ordered_axis(axis: isize, meta: &Meta) -> Result<usize> {
    check_order(meta.dtype())?;
    shape::axis(axis, &meta.shape)
}

impl Array {
    /// The `I64` positions that [`sort`](Self::sort) the elements along `axis`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([2.0, f64::NAN, -1.0, 2.0], [4]);
    /// assert_eq!(x.argsort(0).to_vec::<i64>()?, [2, 0, 3, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn argsort(&self, axis: isize) -> Self {
        Self::operation("argsort", [self], |_| self.sorted(axis).map(|[_, positions]| positions))
    }

    /// The elements as constant numbers, and their positions.
    fn sorted(&self, axis: isize) -> Result<[Self; 2]> {
        let meta = self.meta()?;
        let (axis, last) = (ordered_axis(axis, meta)?, meta.shape.len() - 1);
        let lines = self.retyped(meta.ty.numeric()).with_axis_moved(axis, last);
        let both = lines.unsqueeze(-2).routine(Routine::Sort)?;
        Ok(both.map(|each| each.squeeze(-2).with_axis_moved(last, axis)))
    }

    /// The elements along `axis` in ascending order, with NaN last. Equal ones, such as 0 and −0, keep
    /// their order, and each takes its own slope along.
    #[track_caller]
    pub fn sort(&self, axis: isize) -> Self {
        Self::operation("sort", [self], |[meta]| {
            let [elements, positions] = self.sorted(axis)?;
            Ok(match meta.dtype().is_float() {
                true => self.gather(axis, positions).refined(&elements),
                false => elements.retyped(meta.ty),
            })
        })
    }

    /// The `count` largest elements along `axis` in descending order, and their `I64` positions. The
    /// first of equal ones comes first, and NaN beats every number.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (values, positions) = Array::new([1.0, 7.0, 3.0, 7.0], [4]).top_k(0, 3);
    /// assert_eq!(values.to_vec::<f64>()?, [7.0, 7.0, 3.0]);
    /// assert_eq!(positions.to_vec::<i64>()?, [1, 3, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn top_k(&self, axis: isize, count: usize) -> (Self, Self) {
        let positions = Self::operation("top_k", [self], |[meta]| {
            let len = meta.shape[ordered_axis(axis, meta)?];
            ensure!(count <= len, Argument, "cannot take {count} of the {len} along axis {axis}");
            let top = self.flip(axis).argsort(axis).flip(axis).slice_axis(axis, ..count);
            Ok(-top + (len as i64 - 1))
        });
        let values = |_: [&Meta; 1]| Ok(self.gather(axis, &positions));
        (Self::operation("top_k", [&positions], values), positions)
    }

    /// The median along `axis`, which is dropped: the [`quantile`](Self::quantile) of ½.
    #[track_caller]
    pub fn median(&self, axis: isize) -> Self {
        Self::operation("median", [self], |_| Ok(self.quantile(axis, 0.5)))
    }

    /// The quantiles along `axis` at `fractions`, a number or an array, whose axes replace `axis`.
    ///
    /// They are linear between the sorted elements, as NumPy's are by default. The result is NaN for a
    /// line that has a NaN, and for a fraction outside `[0, 1]`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([4.0, 1.0, 2.0, 8.0], [4]);
    /// assert_eq!(x.median(0).item::<f64>()?, 3.0);
    /// assert_eq!(x.quantile(0, Array::new([0.0, 0.75], [2])).to_vec::<f64>()?, [1.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn quantile(&self, axis: isize, fractions: impl Into<Self>) -> Self {
        let fractions = fractions.into();
        Self::operation("quantile", [self, &fractions], |[meta, given]| {
            // With axes, a number would no longer join an array on a card.
            let fractions =
                if given.is_number() { fractions.moved(meta.device) } else { fractions.clone() };
            let (place, shape) = (ordered_axis(axis, meta)?, &meta.shape);
            let len = shape[place];
            ensure!(len > 0, Shape, "there is no quantile along an empty axis of shape {shape:?}");
            let sorted = self.retyped(meta.ty.float()).sort(axis);
            let beside = |x: Self| {
                let trailing = std::iter::repeat_n(1, shape.len() - 1 - place);
                x.reshaped(&given.shape.iter().copied().chain(trailing).collect::<Shape>())
            };
            // Positions are exact in double precision, whatever the elements' own.
            let position = fractions.cast(DType::F64) * (len - 1);
            let low = position.cast(DType::I64).clamp(0, len.max(2) - 2);
            let high = (&low + 1).minimum(len - 1);
            let [below, above, last] =
                [&low, &high, &low.full_like(len - 1)].map(|at| sorted.take(axis, at));
            let weight = beside(position - low).retyped(meta.ty.float());
            let is_valid = beside(fractions.ge(0.0) & fractions.le(1.0)) & !last.is_nan();
            Ok(below.blend(&above, &weight) * is_valid.select(1.0, f64::NAN))
        })
    }

    /// The point that lies `weight` of the way to `other`. An end whose share is zero may be infinite.
    pub(super) fn blend(&self, other: &Self, weight: &Self) -> Self {
        let line = (1.0 - weight) * self + weight * other;
        let exact = weight.eq(1.0).select(other, &line);
        line.refined(&(weight.eq(0.0) | self.eq(other) & !weight.is_nan()).select(self, exact))
    }

    /// The running maxima along `axis`. A NaN stays, and the last of tied elements takes the slope.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 3.0, 2.0, 5.0], [4]);
    /// assert_eq!(x.cummax(0).to_vec::<f64>()?, [1.0, 3.0, 3.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cummax(&self, axis: isize) -> Self {
        Self::operation("cummax", [self], |[meta]| self.records(meta, axis, Self::gt))
    }

    /// [`cummax`](Self::cummax) for the minima.
    #[track_caller]
    pub fn cummin(&self, axis: isize) -> Self {
        Self::operation("cummin", [self], |[meta]| self.records(meta, axis, Self::lt))
    }

    /// In each round, an element meets the best of the stretch before its own, which so doubles.
    fn records(&self, meta: &Meta, axis: isize, beats: fn(&Self, Self) -> Self) -> Result<Self> {
        let place = ordered_axis(axis, meta)?;
        let (len, mut line) = (meta.shape[place], Shape::from_elem(1, meta.shape.len()));
        line[place] = len;
        let own = Self::iota(len, meta.device).reshaped(&line);
        let (mut best, mut positions) = (self.stop_gradient(), own.expanded(&meta.shape));
        for reach in (0..len.next_power_of_two().ilog2()).map(|round| 1_isize << round) {
            let earlier = best.roll(axis, reach);
            let wins = (beats(&earlier, best.clone()) | earlier.is_nan()) & own.ge(reach);
            positions = wins.select(positions.roll(axis, reach), positions);
            best = wins.select(earlier, best);
        }
        Ok(self.gather(axis, positions))
    }
}
